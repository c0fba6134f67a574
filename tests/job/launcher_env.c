/* A process that a launcher with neither PMIx nor PMI-1 started as one of several does not run
 * alone in silence.
 */
#include "jobs.h"

static struct process *run_with(const char *variables, const char *start)
{
    const char *script = text_of("exec env %s %s \"$0\" ring", variables, start);
    return process_run(WORDS("sh", "-c", script, self_path(), OSHRUN), NULL);
}

LISTED_TEST(one_of_several_processes_is_refused_with_the_remedy)
{
    static const char *const cases[][2] = {
        {"SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=0", "--mpi=pmi2"},
        {"SLURM_STEP_NUM_TASKS=2 SLURM_PTY_PORT=9 SLURM_TASK_PID=$$", "srun --mpi=pmix"},
        {"PMI_SIZE=2 PMI_RANK=0", "oshrun"},
        {"PMI_PORT=host:9 PMI_ID=0 MPI_LOCALNRANKS=2", "-pmi-port"},
        {"PMI_PORT=host:9 PMI_ID=1 MPI_LOCALNRANKS=1", "MPICH"},
        {"OMPI_COMM_WORLD_SIZE=2", "oshrun"},
        {"PALS_RANKID=3 PMI_RANK=3 PMI_SIZE=4", "PALS_PMI=pmix"},
        {"FLUX_JOB_SIZE=2 FLUX_TASK_RANK=0", "pmi=simple"},
        {"WORLD_SIZE=2 RANK=0 LOCAL_RANK=0", "ISOMEM_NPES"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_reported(run_with(cases[i][0], ""), "one of several", cases[i][1],
                        "ISOMEM_RUN_ALONE");
        assert_clean(run_with(cases[i][0], "ISOMEM_RUN_ALONE=on"));
        assert_clean(run_with(cases[i][0], "\"$1\" -np 2"));
    }
    assert_clean(run_with("PMIX_RANK=1", "ISOMEM_RUN_ALONE=on"));
}

LISTED_TEST(the_only_process_of_a_launcher_runs)
{
    static const char *const cases[] = {
        "SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1 SLURM_NTASKS=1",
        "SLURM_JOB_ID=7 SLURM_NTASKS=4 SLURM_PROCID=0",
        "SLURM_STEP_ID=4294967290 SLURM_STEP_NUM_TASKS=4",
        "SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=9 SLURM_PROCID=0 SLURM_TASK_PID=1",
        "PMI_SIZE=1 PMI_RANK=0 PMI_ID=0 MPI_LOCALNRANKS=1",
        "WORLD_SIZE=1 RANK=0",
        "WORLD_SIZE=8"};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_clean(run_with(cases[i], ""));
}
