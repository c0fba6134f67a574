/* What the tests of PEs that leave share. */
#pragma once

#include "common.h"

#include <sys/syscall.h>
#include <unistd.h>

#define WORLD SHMEM_TEAM_WORLD
#define NOTE 77
#define PES_MOST 20

static const shmemx_init_attr_t leaving = {.flags =
                                               SHMEMX_INIT_RETURN_ERRORS | SHMEMX_INIT_MAY_LEAVE};
static shmemx_instance_t instance;
static pid_t processes[PES_MOST];

/* Gives the attributes of the next instance. The launcher's instance only carries the id. */
static inline shmemx_init_attr_t agree_on_start(uint64_t flags)
{
    static shmemx_uniqueid_t id;
    init_returning(0);
    shmemx_init_attr_t attr = leaving;
    attr.flags |= flags;
    attr.my_pe = shmem_my_pe();
    attr.n_pes = shmem_n_pes();
    attr.id = &id;
    CHECK(!shmemx_get_uniqueid(&id));
    CHECK(!shmemx_team_broadcast(WORLD, &id, &id, sizeof id, 0, NULL));
    return attr;
}

static inline shmemx_init_attr_t agree_and_share_pids(void)
{
    bool outlives = getenv("OUTLIVE") && number_in("OUTLIVE");
    shmemx_init_attr_t attr = agree_on_start(outlives ? SHMEMX_INIT_OUTLIVE : 0);
    pid_t own = getpid();
    CHECK(!shmemx_team_allgather(WORLD, processes, &own, sizeof own, NULL, NULL));
    return attr;
}

static inline int start_agreed(shmemx_init_attr_t attr)
{
    shmem_finalize();
    CHECK(!shmemx_init_attr(&attr));
    instance = shmemx_instance_current();
    return attr.my_pe;
}

static inline int start_with(uint64_t flags) { return start_agreed(agree_on_start(flags)); }
static inline int start(void) { return start_with(0); }

static inline void leave_and_exit(void)
{
    CHECK_EQUAL(shmemx_instance_leave(instance, NOTE, 0), 0);
    CHECK_EQUAL(shmemx_instance_status(), -ECONNABORTED);
    CHECK_EQUAL(shmemx_instance_lost_pes(NULL, 0), 0);
    /* ThreadSanitizer would take _exit() for a leak of the instance's threads. */
    syscall(SYS_exit_group, 0);
}

static inline void await_leaving(int pe)
{
    uint64_t note = 0;
    while (!shmemx_instance_has_left(instance, pe, &note))
        usleep(1000);
    CHECK_EQUAL(note, NOTE);
}

static inline void await_end(pid_t process)
{
    while (!kill(process, 0))
        usleep(1000);
}
