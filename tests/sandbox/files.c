/* Jobs and commands without /proc and /sys. */
#include "hide.h"
#include "workout.h"

#include <gnu/libc-version.h>
#include <sys/mman.h>

SCENARIO(hidden)
{
    const char *program = self_path();
    CHECK(hide_system_files());
    start_again(getenv("PROGRAM") ?: program, getenv("ARGUMENT"));
}

static struct process *run_hidden(int npes, const char *const *environment)
{
    SKIP_IF(WITH_SANITIZER, "sanitizers need /proc");
    SKIP_UNLESS_FILES_CAN_BE_HIDDEN();
    return job_run(npes, "hidden", environment);
}

LISTED_TEST(a_job_needs_neither_proc_nor_sys)
{
    assert_clean(run_hidden(3, WORDS("ARGUMENT=workout")));
}

SCENARIO(large_array)
{
    static _Alignas(64 * KIB) char array[64 * MIB];
    static unsigned char resident[sizeof array / (4 * KIB)];
    CHECK(!mincore(array, sizeof array, resident));
    size_t pages = 0;
    for (size_t i = 0; i < sizeof resident; i++)
        pages += resident[i] & 1;
    CHECK(pages * (size_t)getpagesize() <= 4 * MIB);
}

LISTED_TEST(without_proc_an_untouched_array_still_costs_nothing)
{
    assert_clean(run_hidden(1, WORDS("ARGUMENT=large_array")));
}

LISTED_TEST(without_proc_a_process_ends_with_its_last_thread_or_is_told_of_exit)
{
    bool can_count = strverscmp(gnu_get_libc_version(), "2.34") >= 0;
    struct process *job =
        run_hidden(2, WORDS("ARGUMENT=last_thread", can_count ? "THEN=return" : "THEN=exit"));
    if (can_count)
        assert_clean(job);
    else
        assert_contains(job->err, "pthread_exit", "call exit()", "/proc");
    assert_string_equal(job->out, "done\ndone\n");
}

LISTED_TEST(without_proc_oshcc_finds_its_files)
{
    struct process *job = run_hidden(1, WORDS("PROGRAM=" BIN_DIR "/oshcc", "ARGUMENT=--showme"));
    assert_clean(job);
    assert_string_equal(job->out, process_run(WORDS(BIN_DIR "/oshcc", "--showme"), NULL)->out);
}
