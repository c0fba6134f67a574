/* Limits on memory, and output that cannot be written at once or at all. */
#include "workout.h"

#include <sys/resource.h>

#define GIB (1024 * MIB)

static void limit_data(size_t bytes)
{
    CHECK(!setrlimit(RLIMIT_DATA, &(struct rlimit){bytes, bytes}));
}

SCENARIO(limited_data)
{
    limit_data(GIB);
    shmem_init();
    /* An object that is gone does not count against the child. */
    shmem_free(shmem_malloc(2 * GIB));
    int *block = shmem_malloc(sizeof *block);
    *block = 6;
    pid_t child = fork();
    if (!child)
        _exit(++*(volatile int *)block);
    CHECK(status_of(child) == 7 && *block == 6);
    shmem_finalize();
}

LISTED_TEST(a_child_can_use_the_heap_under_a_limit_on_data)
{
    SKIP_IF(WITH_SANITIZER, "a sanitizer's own mappings exceed any limit");
    assert_clean(job_run(2, "limited_data", NULL));
}

SCENARIO(objects_beyond_the_limit)
{
    limit_data(GIB);
    shmem_init();
    char *block = shmem_malloc(2 * GIB);
    block[2 * GIB - 1] = 6;
    pid_t child = fork();
    if (!child)
        _exit(block[2 * GIB - 1]);
    CHECK(status_of(child) == 6);
    shmem_finalize();
}

LISTED_TEST(beyond_the_limit_a_child_still_reads_and_is_told_why_it_cannot_write)
{
    SKIP_IF(WITH_SANITIZER, "a sanitizer's own mappings exceed any limit");
    struct process *job = job_run(1, "objects_beyond_the_limit", NULL);
    assert_int_equal(job->status, 0);
    assert_contains(job->err, "PE 0: fork", "only read the heap", "2147483648", "'ulimit -d'");
}

LISTED_TEST(oshinfo_reports_a_full_disk)
{
    static const char oshinfo[] = BIN_DIR "/oshinfo";
    for (const char *const *option = WORDS("--help", "--version", ""); *option; option++) {
        struct process *process =
            process_run(WORDS("sh", "-c", "\"$0\" $1 >/dev/full", oshinfo, *option), NULL);
        assert_int_equal(process->status, 1);
        assert_contains(process->err, "standard output", "No space left");
    }
}

LISTED_TEST(the_performance_test_reports_a_full_disk)
{
    static const char perftest[] = BIN_DIR "/mte_perftest";
    static const char script[] = "cd \"$(mktemp -d)\" && trap 'rm -r \"$PWD\"' EXIT && "
                                 "\"$0\" -ipport \"$1\" -e 3 --loop-count 2 >/dev/full";
    SKIP_IF(access(perftest, X_OK), "the performance test is not built");
    struct process *process =
        process_run(WORDS("sh", "-c", script, perftest, free_address()), NULL);
    assert_int_equal(process->status, 1);
    assert_contains(process->err, "cannot write the table", "output/");
}
