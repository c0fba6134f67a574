/* The advice for a job whose figures are made up, so that no clock has a say. */
#include "listed.h"

#include "base/clock.h"
#include "profile/report.h"

#include <stdlib.h>

#define PES 8

static struct job_pe target(uint64_t calls, uint64_t bytes, int callers, int64_t time)
{
    return (struct job_pe){.calls_to = calls,
                           .bytes_to = bytes,
                           .callers = callers,
                           .time_to = time,
                           .time_to_most = time / callers};
}

static void assert_advises(struct job_pe pes[PES], const char *wanted)
{
    for (int pe = 0; pe < PES; pe++) {
        pes[pe].has_come = true;
        pes[pe].elapsed = SECOND;
    }
    const struct job job = {.npes = PES, .pes_come = PES, .elapsed = SECOND, .pes = pes};
    char *sentences[ADVICE_MOST];
    assert_int_equal(advice_find(&job, sentences), 1);
    assert_contains(sentences[0], wanted);
    free(sentences[0]);
}

LISTED_TEST(a_stall_towards_another_pe_does_not_hide_a_hot_target)
{
    struct job_pe pes[PES] = {[1] = target(900, 7200, 3, 300 * MILLISECOND),
                              [2] = target(100, 800, 2, 900 * MILLISECOND)};
    assert_advises(pes, "PE 1 is a hot target: 3 PEs aim 90% of the job's calls");
    pes[1] = target(3, 9 * MIB, 3, 300 * MILLISECOND);
    pes[2].bytes_to = MIB;
    assert_advises(pes, "PE 1 is a hot target: 3 PEs aim 90% of the job's bytes");
}

LISTED_TEST(of_two_hot_targets_the_slower_is_named)
{
    struct job_pe pes[PES] = {[0] = target(600, 4800, 3, 300 * MILLISECOND),
                              [5] = target(400, 3200, 2, 600 * MILLISECOND)};
    assert_advises(pes, "PE 5 is a hot target: 2 PEs aim 40% of the job's calls");
}

LISTED_TEST(a_pe_with_one_caller_is_not_a_hot_target)
{
    struct job_pe pes[PES] = {[1] = target(900, 9 * MIB, 1, 300 * MILLISECOND)};
    assert_advises(pes, "Nothing in the communication stands out");
}
