/* Late delivery shows a missing fence or quiet, and lets correct programs finish. */
#include "listed.h"

#include <math.h>
#include <shmem.h>
#include <stdlib.h>
#include <string.h>

#define COUNT 16
#define CHECKED WORDS("ISOMEM_CHECK=on")

static double values[COUNT];
static long flag, words[COUNT];

static int start(void)
{
    shmem_init();
    return shmem_my_pe();
}

static void finish(bool wrong)
{
    if (wrong)
        puts("wrong");
    shmem_finalize();
}

SCENARIO(missing_fence)
{
    if (start() == 0) {
        shmem_long_p(&words[0], 1, 1);
        shmem_long_p(&flag, 1, 1);
        shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1);
        finish(false);
        return;
    }
    shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1);
    bool wrong = words[0] != 1;
    shmem_long_p(&flag, 1, 0);
    finish(wrong);
}

SCENARIO(missing_quiet)
{
    /* The old values equal the new, so only the poison can show. */
    shmem_double_put(values, (double[COUNT]){0}, COUNT, !start());
    shmem_sync_all();
    bool wrong = isnan(values[3]);
    shmem_sync_all();
    finish(wrong);
}

SCENARIO(early_result)
{
    double result = 0;
    shmem_double_get_nbi(&result, values, 1, !start());
    bool wrong = isnan(result);
    shmem_quiet();
    CHECK_EQUAL(result, 0);
    finish(wrong);
}

/* A count of signals does not say which of the puts have arrived. */
SCENARIO(counting_signal)
{
    static uint64_t count;
    static const long one = 1;
    bool sends = start() == 0, wrong = false;
    shmem_signal_wait_until(&count, SHMEM_CMP_EQ, 0);
    shmem_sync_all();
    for (int i = 0; i < 2; i++) {
        if (sends)
            shmem_long_put_signal_nbi(&words[i], &one, 1, &count, 1, SHMEM_SIGNAL_ADD, 1);
        else
            wrong |= shmem_signal_wait_until(&count, SHMEM_CMP_GE, i + 1) && words[i] != 1;
    }
    finish(wrong);
}

/* Nothing is held for over a tenth of a second, and a loaded machine may stall a PE so long. */
static bool goes_wrong(const char *scenario, const char *const *environment, int tries)
{
    for (int i = 0; i < tries; i++) {
        struct process *job = job_run(2, scenario, environment);
        assert_clean(job);
        if (strstr(job->out, "wrong"))
            return true;
    }
    return false;
}

LISTED_TEST(mistakes_that_shared_memory_hides_show)
{
    for (const char *const *name =
             WORDS("missing_fence", "missing_quiet", "early_result", "counting_signal");
         *name; name++) {
        assert_true(goes_wrong(*name, CHECKED, 5));
        assert_false(goes_wrong(*name, WORDS("ISOMEM_CHECK=on", "ISOMEM_CHECK_SEED=0"), 1));
    }
}

SCENARIO(order)
{
    start();
    for (int word = 0; word < 4; word++)
        for (long value = 0; value < 12; value++)
            shmem_long_p(&words[word], value, 0);
    shmem_quiet();
    printf("%ld %ld %ld %ld\n", words[0], words[1], words[2], words[3]);
    shmem_finalize();
}

LISTED_TEST(a_seed_gives_one_order)
{
    const char *first = job_run(1, "order", WORDS("ISOMEM_CHECK=on", "ISOMEM_CHECK_SEED=7"))->out;
    assert_string_equal(job_run(1, "order", WORDS("ISOMEM_CHECK=on", "ISOMEM_CHECK_SEED=7"))->out,
                        first);
    assert_string_not_equal(job_run(1, "order", CHECKED)->out, first);
}

/* The flag is read by a load, so the checker cannot know that it is awaited. */
SCENARIO(unseen_wait)
{
    int me = start();
    for (long round = 1; round <= 50; round++) {
        if (me == round % 2)
            shmem_long_p(&flag, round, !me);
        while (me != round % 2 && __atomic_load_n(&flag, __ATOMIC_ACQUIRE) != round)
            usleep(10);
    }
    shmem_finalize();
}

SCENARIO(wait_for_the_inside_of_a_put)
{
    long ones[COUNT];
    for (int i = 0; i < COUNT; i++)
        ones[i] = 1;
    shmem_long_put(words, ones, COUNT, !start());
    shmem_long_wait_until(&words[5], SHMEM_CMP_NE, 0);
    CHECK_EQUAL(words[5], 1);
    shmem_finalize();
}

/* Random puts, atomics and fences on two contexts, against a model of what a quiet must leave. */
SCENARIO(model)
{
    int me = start();
    shmem_ctx_t contexts[2] = {SHMEM_CTX_DEFAULT};
    shmem_ctx_create(0, &contexts[1]);
    long model[COUNT] = {0}, found[COUNT];
    bool unfenced[COUNT] = {0};
    unsigned seed = 1;
    for (int step = 0; step < 20000; step++) {
        int word = rand_r(&seed) % COUNT, choice = rand_r(&seed) % 100;
        shmem_ctx_t ctx = contexts[word % 2];
        if (unfenced[word]) {
            shmem_ctx_fence(ctx);
            for (int i = word % 2; i < COUNT; i += 2)
                unfenced[i] = false;
        }
        unfenced[word] = true;
        if (choice < 50) {
            shmem_ctx_long_p(ctx, &words[word], model[word] = step, !me);
        } else if (choice < 95) {
            shmem_ctx_long_atomic_add(ctx, &words[word], choice, !me);
            model[word] += choice;
        } else if (choice < 99) {
            CHECK_EQUAL(shmem_ctx_long_atomic_fetch_inc(ctx, &words[word], !me), model[word]++);
        } else {
            shmem_quiet();
            shmem_ctx_quiet(contexts[1]);
            shmem_long_get(found, words, COUNT, !me);
            CHECK(!memcmp(found, model, sizeof model));
        }
    }
    shmem_finalize();
}

LISTED_TEST(correct_programs_finish)
{
    assert_clean(job_run(2, "unseen_wait", CHECKED));
    assert_clean(job_run(2, "wait_for_the_inside_of_a_put", CHECKED));
    assert_clean(job_run(2, "model", CHECKED));
    assert_clean(job_run(2, "model", WORDS("ISOMEM_CHECK=on", "ISOMEM_CHECK_SEED=2")));
}
