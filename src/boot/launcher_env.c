#include "boot/launcher_env.h"

#include "base/error.h"
#include "base/settings.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define USE_SRUN "use srun --mpi=pmix or --mpi=pmi2, or oshrun inside the allocation"
#define USE_PMI "use oshrun, Open MPI's mpirun, MPICH's mpiexec, or srun --mpi=pmix or --mpi=pmi2"
#define USE_PMI_FD "leave out -pmi-port, or use oshrun"
#define USE_PALS "set PALS_PMI=pmix for mpiexec or ALPS_PMI=pmix for aprun, or use oshrun"
#define USE_SETTINGS                                                                               \
    "use oshrun, or give each process ISOMEM_PE, ISOMEM_NPES and ISOMEM_ADDRESS, or call "         \
    "shmemx_init_attr"

/* A count above 1, or a rank above 0, shows that there are other processes. Where only a rank is
 * known, the first process cannot tell, but the others fail. */
enum { RANK = 1, COUNT = 2 };

static const struct sign {
    const char *variable;
    int least;
    const char *also; /* must be set too, where the name alone says little */
    const char *launcher, *remedy;
} signs[] = {
    {"PALS_LOCAL_SIZE", COUNT, NULL, "HPE's PALS", USE_PALS},
    {"PALS_RANKID", RANK, NULL, "HPE's PALS", USE_PALS},
    {"ALPS_APP_PE", RANK, NULL, "aprun", USE_PALS},
    {"MPI_LOCALNRANKS", COUNT, "PMI_PORT", "MPICH's mpiexec", USE_PMI_FD},
    {"PMI_ID", RANK, "MPI_LOCALNRANKS", "MPICH's mpiexec", USE_PMI_FD},
    {"MV2_COMM_WORLD_SIZE", COUNT, NULL, "MVAPICH's launcher", USE_PMI},
    {"MPIRUN_NPROCS", COUNT, NULL, "MVAPICH's launcher", USE_PMI},
    {"PMI_SIZE", COUNT, NULL, "a launcher", USE_PMI},
    {"PMI_RANK", RANK, NULL, "a launcher", USE_PMI},
    {"PMI_ID", RANK, NULL, "a launcher", USE_PMI},
    {"MPI_LOCALNRANKS", COUNT, NULL, "MPICH's mpiexec", USE_PMI},
    {"OMPI_COMM_WORLD_SIZE", COUNT, NULL, "Open MPI's mpirun", USE_PMI},
    {"JSM_NAMESPACE_SIZE", COUNT, NULL, "jsrun", USE_PMI},
    {"FLUX_JOB_SIZE", COUNT, "FLUX_TASK_RANK", "Flux", "use flux run -o pmi=simple, or oshrun"},
    {"PBS_VNODENUM", RANK, NULL, "pbsdsh", "use oshrun --hostfile $PBS_NODEFILE"},
    {"HOROVOD_SIZE", COUNT, "HOROVOD_RANK", "horovodrun", USE_SETTINGS},
    {"WORLD_SIZE", COUNT, "RANK", "torchrun or its like", USE_SETTINGS},
    {"WORLD_SIZE", COUNT, "LOCAL_RANK", "torchrun or its like", USE_SETTINGS},
};

static bool is_at_least(const char *variable, int least)
{
    return settings_variable_int(variable, least, -1) >= 0;
}

bool launcher_env_is_slurm_task(void)
{
    /* Only srun sets these two; a batch script has SLURM_NTASKS. The shell that salloc starts is a
     * step with an id beyond int. */
    if (!is_at_least("SLURM_STEP_NUM_TASKS", COUNT) ||
        (getenv("SLURM_STEP_ID") && !is_at_least("SLURM_STEP_ID", 0)))
        return false;
    /* A command typed into the shell of srun --pty runs once. */
    const char *task = getenv("SLURM_TASK_PID");
    return !getenv("SLURM_PTY_PORT") || is_at_least("SLURM_PROCID", RANK) ||
           (task && settings_parse_int(task, getpid(), getpid(), &(int){0}));
}

static int refuse(const struct sign *sign)
{
    return error_set(
        ENOTSUP,
        "%s started this process as one of several (%s=%.20s) but without PMIx or "
        "PMI-1, so they cannot find each other; %s. To run each as a job of one PE, set "
        "ISOMEM_RUN_ALONE=on",
        sign->launcher, sign->variable, getenv(sign->variable), sign->remedy);
}

int launcher_env_check(void)
{
    if (launcher_env_is_slurm_task())
        return refuse(&(struct sign){"SLURM_STEP_NUM_TASKS", COUNT, NULL, "srun", USE_SRUN});
    for (const struct sign *sign = signs; sign < signs + COUNT_OF(signs); sign++)
        if (is_at_least(sign->variable, sign->least) && (!sign->also || getenv(sign->also)))
            return refuse(sign);
    return 0;
}

uint64_t launcher_env_hash(void)
{
    uint64_t hash =
        settings_hash_variable(settings_hash_variable(0, "SLURM_STEP_NUM_TASKS"), "SLURM_STEP_ID");
    for (const struct sign *sign = signs; sign < signs + COUNT_OF(signs); sign++)
        hash = settings_hash_variable(hash, sign->variable);
    return hash;
}
