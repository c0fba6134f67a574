/* A PE's children get copies of its memory, and are not PEs. */
#include "jobs.h"

#include <spawn.h>
#include <sys/wait.h>

/* LeakSanitizer warns in a child about the threads that it does not have. */
#define NO_LEAK_CHECK WORDS("LSAN_OPTIONS=detect_leaks=0")

static int global = 1;
static unsigned char zeroed[8 * MIB];

static int status_of(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void fork_and_scribble(int *block)
{
    int go[2];
    CHECK(!pipe(go));
    global = zeroed[5 * MIB] = 5;
    *block = 6;
    pid_t child = fork();
    if (!child) {
        CHECK(read(go[0], &(char){0}, 1) == 1);
        CHECK(global == 5 && zeroed[5 * MIB] == 5 && !zeroed[MIB] && *block == 6);
        global = zeroed[MIB] = *block = 9;
        setenv("SET_BY_THE_CHILD", "1", true);
        pid_t grandchild = fork();
        if (!grandchild)
            _exit(global++);
        CHECK(status_of(grandchild) == 9 && global == 9);
        exit(0);
    }
    global = 7;
    CHECK(write(go[1], "", 1) == 1 && status_of(child) == 0);
    CHECK(global == 7 && !zeroed[MIB] && *block == 6 && !getenv("SET_BY_THE_CHILD"));
}

SCENARIO(fork)
{
    fork_and_scribble(&(int){0});
    shmem_init();
    fork_and_scribble(shmem_malloc(sizeof(int)));
    pid_t child;
    CHECK(!posix_spawnp(&child, "true", NULL, NULL, (char *[]){"true", NULL}, environ));
    CHECK(status_of(child) == 0);
    ring_check();
    shmem_finalize();
    fork_and_scribble(&(int){0});
}

LISTED_TEST(a_child_shares_no_writes_with_its_parent) { assert_works(2, "fork", NO_LEAK_CHECK); }

SCENARIO(child_calls)
{
    shmem_init();
    pid_t child = fork();
    if (!child)
        shmem_int_p(&global, 2, 0);
    CHECK(status_of(child) != 0 && global == 1);
    ring_check();
    shmem_finalize();
}

LISTED_TEST(a_call_from_a_child_ends_only_the_child)
{
    struct process *job = job_run(2, "child_calls", NULL);
    assert_contains(job->err, "PE 1: shmem_int_p", "forked child");
    assert_int_equal(job->status, 0);
}

static void count_block(void *counter) { shmem_int_atomic_inc(counter, 0); }

SCENARIO(fork_a_job)
{
    static shmemx_uniqueid_t id;
    static int counter;
    shmem_init();
    shmemx_launch(NULL, 3, count_block, &global, 0);
    shmem_finalize();
    CHECK(!shmemx_get_uniqueid(&id));
    pid_t child = fork();
    CHECK(!shmemx_init_attr(&(shmemx_init_attr_t){!child, 2, .id = &id}));
    ring_check();
    shmemx_launch(NULL, 3, count_block, &counter, 0);
    shmem_finalize();
    CHECK(child ? counter == 6 && status_of(child) == 0 : counter == 0);
}

LISTED_TEST(a_program_can_fork_its_own_pes)
{
    SKIP_IF(strstr(SANITIZE, "thread"), "ThreadSanitizer lets no such child start threads");
    assert_clean(process_run(WORDS(self_path(), "fork_a_job"), NO_LEAK_CHECK));
}
