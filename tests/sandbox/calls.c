/* Jobs in which one system call after another is refused. */
#include "filter.h"
#include "workout.h"

#include <fcntl.h>
#include <time.h>

static const struct {
    const char *name;
    struct refusal refusal;
    bool spares_sanitizers; /* they need the call themselves */
} harmless[] = {
    {"SEEK_DATA", {SYS_lseek, EINVAL, 2, SEEK_DATA, SEEK_DATA}, false},
    {"SEEK_HOLE", {SYS_lseek, EINVAL, 2, SEEK_HOLE, SEEK_HOLE}, false},
    {"MADV_REMOVE", {SYS_madvise, ENOSYS, 2, MADV_REMOVE, MADV_REMOVE}, false},
    {"madvise", {SYS_madvise, EPERM, ALWAYS}, true},
    {"mincore", {SYS_mincore, ENOSYS, ALWAYS}, false},
    {"F_SETSIG and F_GETSIG", {SYS_fcntl, EINVAL, 1, F_SETSIG, F_GETSIG}, false},
    {"masks of 1,024 CPUs", {SYS_sched_getaffinity, EINVAL, 1, 0, 1024 / 8}, false},
    {"sched_getaffinity", {SYS_sched_getaffinity, EPERM, ALWAYS}, true},
    {"sched_setaffinity", {SYS_sched_setaffinity, EPERM, ALWAYS}, false},
    {"sched_yield", {SYS_sched_yield, ENOSYS, ALWAYS}, false},
    {"clocks of CPU time",
     {SYS_clock_gettime, EINVAL, 0, CLOCK_PROCESS_CPUTIME_ID, CLOCK_THREAD_CPUTIME_ID},
     false},
    {"getrusage", {SYS_getrusage, EPERM, ALWAYS}, false},
    {"sysinfo", {SYS_sysinfo, EPERM, ALWAYS}, false},
    {"statfs", {SYS_statfs, EPERM, ALWAYS}, false},
    {"prlimit64", {SYS_prlimit64, EPERM, ALWAYS}, true},
};

static struct refusal chosen(void) { return harmless[number_in("REFUSAL")].refusal; }

SCENARIO(refused_from_the_start)
{
    refuse(chosen());
    start_again(self_path(), "workout");
}

/* Some programs lock themselves in once they run. */
SCENARIO(refused_after_loading)
{
    refuse(chosen());
    shmem_init();
    workout();
    shmem_finalize();
}

static void refuse_each_in_turn(const char *scenario)
{
    SKIP_WITHOUT_FILTERS();
    for (size_t i = 0; i < sizeof harmless / sizeof *harmless; i++) {
        if (WITH_SANITIZER && harmless[i].spares_sanitizers)
            continue;
        print_message("refusing %s\n", harmless[i].name);
        assert_clean(
            job_run(2, scenario, WORDS(text_of("REFUSAL=%zu", i), "ISOMEM_ENGINE_THREAD=on")));
    }
}

LISTED_TEST(calls_that_are_refused_from_the_start_cost_only_time)
{
    refuse_each_in_turn("refused_from_the_start");
}

LISTED_TEST(calls_that_are_refused_after_loading_cost_only_time)
{
    refuse_each_in_turn("refused_after_loading");
}

SCENARIO(no_holes_and_no_reads)
{
    refuse_holes();
    refuse((struct refusal){SYS_pread64, EIO, ALWAYS});
    shmem_init();
    workout();
    shmem_finalize();
}

LISTED_TEST(memory_that_cannot_be_examined_at_all_counts_as_data)
{
    SKIP_WITHOUT_FILTERS();
    assert_clean(job_run(2, "no_holes_and_no_reads", NULL));
}

SCENARIO(large_without_holes)
{
    const size_t bytes = 256 * MIB;
    refuse_holes();
    shmem_init();
    for (int sparse = 0; sparse < 2; sparse++) {
        char *block =
            sparse ? shmem_malloc_with_hints(bytes, SHMEMX_MALLOC_SPARSE) : shmem_calloc(bytes, 1);
        CHECK(shmem_malloc(2 * bytes) && !block[bytes / 2]);
        block[bytes / 2] = 1;
        block = shmem_realloc(block, bytes + MIB);
        CHECK(block[bytes / 2] == 1 && !shmemx_heap_discard(block, bytes) && !block[bytes / 2]);
        shmem_free(block);
    }
    CHECK(shmemx_heap_usage().peak <= 16 * MIB);
    shmem_finalize();
}

LISTED_TEST(untouched_memory_costs_nothing_though_holes_are_hidden)
{
    SKIP_WITHOUT_FILTERS();
    assert_clean(job_run(1, "large_without_holes", NULL));
}

SCENARIO(needed_call_refused)
{
    refuse((struct refusal){(unsigned)number_in("CALL"), EPERM, ALWAYS});
    shmem_init();
    workout();
}

static struct process *run_without(int call)
{
    return job_run(1, "needed_call_refused", WORDS(text_of("CALL=%d", call)));
}

LISTED_TEST(a_refused_call_that_nothing_replaces_is_an_error)
{
    SKIP_WITHOUT_FILTERS();
    assert_reported(run_without(SYS_memfd_create), "isomem-heap", "not permitted");
    assert_reported(run_without(SYS_ftruncate), "isomem-heap", "not permitted");
    assert_reported(run_without(SYS_pwrite64), "fork", "not permitted");
    /* Telling the launcher of this one needs random bytes again. */
    assert_contains(run_without(SYS_getrandom)->err, "getrandom()", "not permitted");
}

SCENARIO(connection_refused_by_the_system)
{
    refuse((struct refusal){(unsigned)number_in("CALL"), (unsigned)number_in("ERROR"), ALWAYS});
    shmem_init();
}

LISTED_TEST(a_forbidden_connection_is_not_taken_for_another_user_or_key)
{
    SKIP_WITHOUT_FILTERS();
    static const int cases[][2] = {
        {SYS_socket, EPERM}, {SYS_connect, EPERM}, {SYS_connect, EACCES}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_reported(
            job_run(1, "connection_refused_by_the_system",
                    WORDS(text_of("CALL=%d", cases[i][0]), text_of("ERROR=%d", cases[i][1]))),
            "a sandbox or a firewall forbids");
}

SCENARIO(threads_cannot_be_listed)
{
    refuse((struct refusal){SYS_getdents64, EPERM, ALWAYS});
    start_again(self_path(), getenv("SCENARIO"));
}

/* The leak checker lists threads too. */
#define UNLISTED(scenario) "SCENARIO=" scenario, "LSAN_OPTIONS=detect_leaks=0"

LISTED_TEST(threads_that_cannot_be_listed_have_not_ended)
{
    SKIP_WITHOUT_FILTERS();
    struct process *job = job_run(1, "threads_cannot_be_listed", WORDS(UNLISTED("last_thread")));
    assert_clean(job);
    assert_string_equal(job->out, "done\n");
}

/* PE 1 is busy elsewhere for much longer than a deadlock takes to be reported. */
SCENARIO(one_is_late)
{
    shmem_init();
    if (shmem_my_pe())
        usleep(800000);
    shmem_finalize();
}

LISTED_TEST(threads_that_cannot_be_listed_are_not_in_a_deadlock)
{
    SKIP_WITHOUT_FILTERS();
    assert_clean(
        job_run(2, "threads_cannot_be_listed", WORDS(UNLISTED("one_is_late"), "ISOMEM_CHECK=1")));
}

/* Enough to fill each PE's buffer several times. */
#define TRACED_PUTS 10000

SCENARIO(traced)
{
    static long word;
    refuse((struct refusal){(unsigned)number_in("CALL"), ENOSYS, ALWAYS});
    shmem_init();
    for (int i = 0; i < TRACED_PUTS; i++)
        shmem_long_p(&word, i, shmem_my_pe());
    shmem_finalize();
}

static struct process *trace_without(int call, const char *path)
{
    return job_run(4, "traced", WORDS(text_of("CALL=%d", call), text_of("ISOMEM_TRACE=%s", path)));
}

/* Lustre and NFS are often mounted without locks. */
LISTED_TEST(a_trace_is_whole_without_file_locks_or_says_that_it_is_not)
{
    SKIP_WITHOUT_FILTERS();
    char path[] = "trace-XXXXXX";
    close(mkstemp(path));
    const struct process *job = trace_without(SYS_flock, path);
    const char *count = process_run(WORDS("grep", "-c", "^{.*shmem_long_p.*},$", path), NULL)->out;
    const struct process *without_seeks = trace_without(SYS_lseek, path);
    unlink(path);
    assert_int_equal(job->status, 0);
    assert_int_equal(strtol(count, NULL, 10), 4 * TRACED_PUTS);
    assert_contains(without_seeks->err, "the rest is lost", "not implemented");
}
