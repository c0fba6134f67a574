#include "jobs.h"

void by_hand_start(struct process **pes, int npes, const char *scenario,
                   const char *const *environment)
{
    const char *address = free_address();
    for (int pe = npes - 1; pe >= 0; pe--)
        pes[pe] = hand_start(pe, npes, address, scenario, environment);
}

void by_hand_run(struct process **pes, int npes, const char *scenario,
                 const char *const *environment)
{
    by_hand_start(pes, npes, scenario, environment);
    for (int pe = 0; pe < npes; pe++)
        process_finish(pes[pe]);
}

void assert_works(int npes, const char *scenario, const char *const *environment)
{
    struct process *pes[BY_HAND_MOST];
    assert_clean(job_run(npes, scenario, environment));
    by_hand_run(pes, npes, scenario, environment);
    for (int pe = 0; pe < npes; pe++)
        assert_clean(pes[pe]);
}

void ring_check(void)
{
    static int global;
    int me = shmem_my_pe(), npes = shmem_n_pes();
    global = -1;
    int *block = shmem_malloc(sizeof *block);
    shmem_int_p(block, me, (me + 1) % npes);
    shmem_int_p(&global, me, (me + 1) % npes);
    shmem_barrier_all();
    CHECK((*block + 1) % npes == me && global == *block);
    shmem_free(block);
}

SCENARIO(ring)
{
    shmem_init();
    ring_check();
    shmem_finalize();
}

bool setting_is(const char *name, const char *value)
{
    return getenv(name) && !strcmp(getenv(name), value);
}

int number_in(const char *variable)
{
    const char *text = getenv(variable);
    CHECK(text);
    return (int)strtol(text, NULL, 10);
}

void await_process_state(pid_t process, char wanted)
{
    for (char state = 0; state != wanted; usleep(1000)) {
        FILE *file = fopen(text_of("/proc/%d/stat", process), "r");
        CHECK(file && fscanf(file, "%*[^)]) %c", &state) == 1);
        fclose(file);
    }
}

void compute_for_ever(void)
{
    for (;;)
        usleep(1000);
}
