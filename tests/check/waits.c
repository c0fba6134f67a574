/* The table of long waits, waits with a deadline, and the status after a report. */
#include "listed.h"

#include <errno.h>
#include <shmemx.h>
#include <stdlib.h>

static int flags[3];
static long counter;
static uint64_t signal_word;

#define ABORT_SOON "ISOMEM_HANG_TIMEOUT=2.5", "ISOMEM_HANG_ABORT=on"

SCENARIO(sleeper)
{
    shmem_init();
    flags[1] = -4;
    flags[0] = 7;
    if (shmem_my_pe() == 2)
        pause();
    if (shmem_my_pe() == 3)
        shmem_int_wait_until_all(flags, 3, NULL, SHMEM_CMP_GT, 6);
    shmem_barrier_all();
}

LISTED_TEST(one_table_says_who_waits_for_what)
{
    struct process *job = job_run(4, "sleeper", WORDS(ABORT_SOON));
    assert_int_not_equal(job->status, 0);
    assert_int_equal(count_text(job->err, "has waited for"), 1);
    assert_contains(job->err, "PEs 0-1: shmem_barrier_all at ", "not arrived: PE 2, 3",
                    "PE 2: not in a long wait", "PE 3: shmem_int_wait_until_all at ",
                    "is -4, and must be > 6; 1 more of the 3 words", "ISOMEM_HANG_ABORT");
}

SCENARIO(slow)
{
    shmem_init();
    if (shmem_my_pe() == 0)
        sleep(2);
    shmem_finalize();
}

LISTED_TEST(a_slow_job_goes_on_after_the_table)
{
    struct process *job = job_run(3, "slow", WORDS("ISOMEM_HANG_TIMEOUT=0.1", "ISOMEM_CHECK=on"));
    assert_int_equal(job->status, 0);
    assert_int_equal(count_text(job->err, "isomem: "), 1);
    assert_contains(job->err, "goes on waiting", "shmem_finalize");
}

SCENARIO(timed)
{
    shmem_init();
    int small = 0;
    long large = 0;
    uint64_t seen = 0;
    flags[0] = -3;
    CHECK_EQUAL(shmemx_int_wait_until_timed(flags, SHMEM_CMP_GT, 0, 0.01, &small), -ETIME);
    CHECK_EQUAL(small, -3);
    /* Neither a long wait nor a deadlock, as it ends by itself. */
    CHECK_EQUAL(shmemx_signal_wait_until_timed(&signal_word, SHMEM_CMP_NE, 0, 0.9, NULL), -ETIME);
    shmem_barrier_all();
    shmem_long_atomic_add(&counter, 1L << 40, !shmem_my_pe());
    shmem_signal_set(&signal_word, 5, !shmem_my_pe());
    CHECK_EQUAL(shmemx_long_wait_until_timed(&counter, SHMEM_CMP_GT, 0, 50, &large), 0);
    CHECK_EQUAL(shmemx_signal_wait_until_timed(&signal_word, SHMEM_CMP_GE, 2, 0, &seen), 0);
    CHECK_EQUAL(large, 1L << 40);
    CHECK_EQUAL(seen, 5);
    shmem_finalize();
}

LISTED_TEST(timed_waits_return) { assert_clean(job_run(2, "timed", WORDS("ISOMEM_CHECK=on"))); }

SCENARIO(negative_timeout)
{
    shmem_init();
    shmemx_int_wait_until_timed(flags, SHMEM_CMP_EQ, 1, -1, NULL);
}

LISTED_TEST(a_negative_timeout_is_refused)
{
    assert_reported(job_run(1, "negative_timeout", NULL), "shmemx_int_wait_until_timed", "-1");
}

static void overrun(void)
{
    shmem_init();
    char *block = shmem_malloc(8);
    for (int i = 0; i < 100; i++)
        shmem_char_p(block + 8, 1, 0);
    shmem_barrier_all();
}

SCENARIO(overrun_and_exit)
{
    overrun();
    shmem_global_exit(0);
}

/* As a program does that returns its count of errors. */
SCENARIO(overrun_and_return_256)
{
    overrun();
    shmem_finalize();
    exit(256);
}

LISTED_TEST(a_place_is_reported_once_and_fails_the_job)
{
    assert_reported(job_run(3, "overrun_and_exit", WORDS("ISOMEM_CHECK= On")), "past the end");
    assert_reported(job_run(1, "overrun_and_return_256", WORDS("ISOMEM_CHECK=1")), "past the end");
    assert_clean(job_run(3, "overrun_and_exit", NULL));
}

LISTED_TEST(bad_settings_are_named)
{
    assert_reported(job_run(2, "slow", WORDS("ISOMEM_CHECK_CHIP=A9")), "'A9'", "Ascend950");
    const char *address = free_address();
    struct process *first = hand_start(0, 2, address, "slow", WORDS("ISOMEM_CHECK=on"));
    process_finish(hand_start(1, 2, address, "slow", NULL));
    assert_reported(process_finish(first), "PE 1", "ISOMEM_CHECK");
}
