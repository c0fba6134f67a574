#include "workout.h"

#include <pthread.h>
#include <sys/wait.h>

static int initialised = 42;
static unsigned char zeroed[8 * MIB];

void start_again(const char *program, const char *scenario)
{
    execl(program, program, scenario, NULL);
    perror(program);
    _exit(CHECK_FAILED);
}

int status_of(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static bool all_are(const char *bytes, size_t count, char value)
{
    return *bytes == value && !memcmp(bytes, bytes + 1, count - 1);
}

static void check_reuse(void)
{
    const size_t bytes = MIB + 100;
    shmem_free(memset(shmem_malloc(bytes), 7, bytes));
    char *block = shmem_calloc(bytes, 1);
    CHECK(all_are(block, bytes, 0));
    shmem_free(memset(block, 7, bytes));
    for (int round = 0; round < 2; round++) {
        block = shmem_malloc_with_hints(bytes, SHMEMX_MALLOC_SPARSE);
        CHECK(all_are(block, bytes, 0));
        shmem_free(memset(block, 7, bytes));
    }
}

static void check_move_and_discard(void)
{
    char *block = shmem_calloc(8 * MIB, 1), *behind = shmem_malloc(16 * MIB);
    memset(block + 10, 9, MIB);
    block[5 * MIB - 1] = block[8 * MIB - 1] = 3;
    char *moved = shmem_realloc(block, 9 * MIB);
    CHECK(moved != block && all_are(moved, 10, 0) && all_are(moved + 10, MIB, 9));
    CHECK(all_are(moved + 2 * MIB, 3 * MIB - 1, 0));
    CHECK(moved[5 * MIB - 1] == 3 && moved[8 * MIB - 1] == 3);
    CHECK(!shmemx_heap_discard(moved + 100, 200000));
    CHECK(moved[99] == 9 && all_are(moved + 100, 200000, 0) && moved[200100] == 9);
    shmemx_heap_usage_t usage = shmemx_heap_usage();
    CHECK(usage.committed >= MIB / 2 && usage.committed <= usage.peak && usage.peak <= 64 * MIB);
    shmem_free(moved);
    shmem_free(behind);
}

static void check_fork(void)
{
    int *block = shmem_malloc(sizeof *block);
    zeroed[5 * MIB] = 5;
    *block = 6;
    pid_t child = fork();
    if (!child) {
        CHECK(initialised == 42 && zeroed[5 * MIB] == 5 && !zeroed[MIB] && *block == 6);
        initialised = *block = zeroed[MIB] = 9;
        _exit(0);
    }
    CHECK(status_of(child) == 0 && initialised == 42 && !zeroed[MIB] && *block == 6);
    shmem_free(block);
}

static void count_block(void *counter) { shmem_int_atomic_inc(counter, 0); }

/* One PE comes late, so that the others spin, yield and sleep. */
static void check_waits(void)
{
    static int counter;
    int me = shmem_my_pe(), npes = shmem_n_pes();
    char *from = memset(shmem_malloc(MIB), me + 1, MIB), *to = shmem_malloc(MIB);
    if (!me)
        usleep(5000);
    shmem_putmem_nbi(to, from, MIB, (me + 1) % npes);
    shmemx_launch(NULL, 4, count_block, &counter, 0);
    shmem_barrier_all();
    CHECK(all_are(to, MIB, (char)((me + npes - 1) % npes + 1)) && counter == (me ? 0 : 4 * npes));
    shmem_free(to);
    shmem_free(from);
}

void workout(void)
{
    for (int pe = 0; pe < shmem_n_pes(); pe++)
        CHECK(shmem_ptr(&initialised, pe) && shmem_int_g(&initialised, pe) == 42);
    ring_check();
    check_reuse();
    check_move_and_discard();
    check_fork();
    check_waits();
}

SCENARIO(workout)
{
    shmem_init();
    workout();
    shmem_finalize();
}

/* `make test-gvisor` runs the tests named "here_", where the kernel itself refuses. */
LISTED_TEST(here_the_pes_share_a_machine_and_all_results_are_right)
{
    assert_works(3, "workout", WORDS("ISOMEM_ENGINE_THREAD=on"));
}

static void *outlive_main(void *unused)
{
    /* The library looks for the program's threads several times meanwhile. */
    usleep(300000);
    SAY("done\n");
    if (setting_is("THEN", "exit"))
        exit(0);
    return unused;
}

SCENARIO(last_thread)
{
    static int counter;
    shmem_init();
    shmemx_launch(NULL, 3, count_block, &counter, 0);
    shmem_finalize();
    CHECK(!pthread_create(&(pthread_t){0}, NULL, outlive_main, NULL));
    pthread_exit(NULL);
}

LISTED_TEST(here_a_process_ends_with_the_last_thread_of_its_program)
{
    struct process *process = process_run(WORDS(self_path(), "last_thread"), NULL);
    assert_clean(process);
    assert_string_equal(process->out, "done\n");
}
