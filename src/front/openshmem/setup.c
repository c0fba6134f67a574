/* Starting, stopping and asking. */
#include "front/openshmem/define.h"
#include "profile/profile.h"
#include "runtime/ending.h"
#include "runtime/runtime.h"

#include <stdlib.h>

ROUTINE(void, shmem_init, (void))
{
    if (runtime_enter(CALL))
        exit(EXIT_FAILURE);
}

ROUTINE(int, shmem_init_thread, (int requested, int *provided))
{
    (void)requested;
    if (provided)
        *provided = SHMEM_THREAD_MULTIPLE;
    return runtime_enter(CALL);
}

ROUTINE(void, shmem_finalize, (void)) { runtime_leave(CALL); }
ROUTINE(void, shmem_global_exit, (int status)) { ending_exit_all(status, CALL); }
ROUTINE(void, shmem_query_initialized, (int *initialized))
{
    *initialized = instance_find() != NULL;
}

ROUTINE(void, shmem_query_thread, (int *provided))
{
    instance_current(CALL);
    *provided = SHMEM_THREAD_MULTIPLE;
}

ROUTINE(int, shmem_my_pe, (void)) { return instance_current(CALL)->pe; }
ROUTINE(int, shmem_n_pes, (void)) { return instance_current(CALL)->npes; }

ROUTINE(void, shmem_info_get_version, (int *major, int *minor))
{
    *major = SHMEM_MAJOR_VERSION;
    *minor = SHMEM_MINOR_VERSION;
}

ROUTINE(void, shmem_info_get_name, (char *name))
{
    memcpy(name, SHMEM_VENDOR_STRING, sizeof SHMEM_VENDOR_STRING);
}

/* It exists for profilers to replace. */
ROUTINE(void, shmem_pcontrol, (int level, ...)) { profile_control(level); }
