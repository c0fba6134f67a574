#include "core/poll.h"

#include "base/cancel.h"
#include "base/hash.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>

/* So often a tool is told, and the time between two polls is looked at. */
#define SAMPLE_PERIOD (10 * MILLISECOND)
/* The program has not computed between two polls if they are this close, or if it has used less
 * than this part of the time. An interrupt can spoil one sample, so it takes several in a row. */
#define IDLE_GAP_MOST (5 * MICROSECOND)
#define IDLE_PARTS 4
#define BUSY_SAMPLES 3
/* This is more than a sleep or the loss of the core costs. So less is no work after a sleep,
 * however short. More is work without one, since the rest of the time then went to other threads.
 */
#define WORK_LEAST (50 * MICROSECOND)
/* A round of the loop may have many polls, so a sample goes on to the first gap that is longer than
 * all the polling before it. It finds the loop idle once that has taken this much processor time.
 */
#define POLLING_MOST (300 * MICROSECOND)
/* A sleep costs far less than a quarter of this. */
#define LONG_GAP (500 * MICROSECOND)
#define FETCH_BITS 6

static THREAD_LOCAL struct loop {
    int64_t since, latest; /* the first is 0 if there is no loop */
    int64_t sampled;
    int64_t used;       /* processor time at the latest poll during a sample, and otherwise 0 */
    int64_t used_first; /* at the sample's start */
    long sleeps;        /* up to the latest poll */
    int busy_samples;
    /* The processor time when the period began, the time that polls and short gaps have taken
     * since, and the sum of what the earlier periods have used besides. */
    int64_t period_used, polled, worked;
    bool was_idle;       /* at the latest sample */
    bool any_pe_may_end; /* one of its polls has no dependencies */
} loop;

void poll_end(void)
{
    loop.since = 0;
    wait_poll_end();
}

static bool loop_reaches(int64_t time)
{
    return loop.since && time - loop.latest < POLL_GAP_LONGEST;
}

static long count_sleeps(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

/* Of a poll that has waited, the processor time is not known apart from that before it. */
static bool has_computed(int64_t began, bool has_waited)
{
    int64_t gap = began - loop.latest;
    int64_t used = clock_read(CLOCK_THREAD_CPUTIME_ID) - loop.used;
    used -= has_waited ? clock_now() - began : 0;
    bool has_slept = count_sleeps() != loop.sleeps;
    if (used > gap / IDLE_PARTS)
        return used > WORK_LEAST || !has_slept || has_waited;
    return used > WORK_LEAST && !has_slept;
}

static void tell_tool(struct instance *instance, const struct wait *wait, int64_t now)
{
    DEFER_CANCELLATION;
    struct wait whole = *wait;
    whole.polls = true;
    whole.idle_since = loop.since;
    whole.tested_after = loop.sampled;
    whole.shown = NULL;
    if (loop.any_pe_may_end)
        whole.depends = NULL;
    loop.sampled = now;
    OPS_EVENT(instance->ops, sleeping, instance, &whole, now);
}

static void end_sample(bool was_idle)
{
    loop.was_idle = was_idle;
    loop.busy_samples = was_idle ? 0 : loop.busy_samples + 1;
    loop.used = 0;
}

static void judge_gap(int64_t began, bool has_waited)
{
    int64_t gap = began - loop.latest;
    if (loop.used && loop_reaches(began) && gap > IDLE_GAP_MOST &&
        gap > loop.used - loop.used_first)
        end_sample(!has_computed(began, has_waited));
}

static void read_usage(void)
{
    loop.sleeps = count_sleeps();
    loop.used = clock_read(CLOCK_THREAD_CPUTIME_ID);
    loop.latest = clock_now();
}

/* In a short time the thread has not lost its core, which saves the system calls. */
static void extend_sample(int64_t elapsed)
{
    if (elapsed <= IDLE_GAP_MOST)
        loop.used += elapsed;
    else
        read_usage();
    if (loop.used - loop.used_first > POLLING_MOST)
        end_sample(true);
}

/* Samples miss the work of a round that polls for long, or also sleeps. The sums show it. */
static void end_period(int64_t now)
{
    int64_t worked = clock_read(CLOCK_THREAD_CPUTIME_ID) - loop.period_used - loop.polled;
    if (loop.period_used && worked > 0)
        loop.worked += worked;
    loop.polled = 0;
    if (loop.worked > (now - loop.since) / IDLE_PARTS)
        loop = (struct loop){.since = now, .latest = now};
}

static void note(struct instance *instance, const struct wait *wait, int64_t began, int64_t now)
{
    judge_gap(began, began < now);
    if (!loop_reaches(began) || loop.busy_samples == BUSY_SAMPLES)
        loop = (struct loop){.since = began, .latest = began, .sampled = began};
    loop.any_pe_may_end |= !wait->depends;
    int64_t elapsed = now - loop.latest;
    loop.polled += began - loop.latest > LONG_GAP ? now - began : elapsed;
    loop.latest = now;
    if (UNLIKELY(loop.used))
        extend_sample(elapsed);
    if (LIKELY(now - loop.sampled < SAMPLE_PERIOD))
        return;
    end_period(now);
    /* On a busy machine a few polls may take very long, which alone says nothing of the loop. */
    if (loop.was_idle)
        tell_tool(instance, wait, now);
    loop.sampled = now;
    bool is_open = loop.used;
    read_usage();
    loop.period_used = loop.used;
    if (!is_open)
        loop.used_first = loop.used;
}

void poll_failed(struct instance *instance, const struct wait *wait)
{
    int64_t began = loop.used ? clock_now() : 0;
    /* On a busy machine the yield below takes far longer than the program's own work. */
    judge_gap(began, false);
    if (!(instance->transport && transport_progress(instance->transport)))
        wait_poll(&instance->policy);
    int64_t now = clock_now();
    if (UNLIKELY(instance_has_departure(instance))) {
        static THREAD_LOCAL int64_t since, latest;
        since = now - latest > DEPARTURE_GRACE ? now : since;
        latest = now;
        instance_judge_departure(instance, since, now, wait->call);
    }
    note(instance, wait, began ?: now, now);
}

void poll_timed_out(struct instance *instance, const struct wait *wait, int64_t began)
{
    note(instance, wait, began, clock_now());
}

bool poll_goes_on(struct instance *instance, const struct wait *wait, int64_t now)
{
    if (!loop_reaches(wait->idle_since))
        return false;
    if (now - loop.sampled >= SAMPLE_PERIOD)
        tell_tool(instance, wait, now);
    return true;
}

struct fetch {
    const void *word;
    int pe;
    uint64_t value;
};

static const void *describe_fetch(const void *subject, char *text, size_t room)
{
    const struct fetch *fetch = subject;
    snprintf(text, room, "stays %" PRId64 " on PE %d", (int64_t)fetch->value, fetch->pe);
    return fetch->word;
}

/* A loop may look at several words in turn, so a thread remembers a hash of some. */
void poll_fetched(struct instance *instance, const void *word, int pe, uint64_t value,
                  int64_t began, const char *call)
{
    static THREAD_LOCAL uint16_t seen[1 << FETCH_BITS];
    uint64_t place = ((uintptr_t)word ^ (uint64_t)pe << 48) * HASH_SPREAD;
    uint16_t *entry = &seen[place >> (64 - FETCH_BITS)];
    uint16_t hash = (uint16_t)((place ^ value) * HASH_SPREAD >> 48);
    if (*entry != hash) {
        *entry = hash;
        loop.since = 0;
        return;
    }
    if (!began && instance->transport) {
        began = loop.used ? clock_now() : 0;
        transport_progress(instance->transport);
    }
    struct wait wait = instance_wait(instance, call);
    wait_describe(&wait, describe_fetch, &(struct fetch){word, pe, value});
    int64_t now = clock_now();
    note(instance, &wait, began ?: now, now);
}
