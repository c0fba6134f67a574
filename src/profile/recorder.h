/* Counts and times the calls of one thread. A wrapper begins a span, passes the call on, and ends
 * it.
 *
 * Every call is counted. Reading the clock takes longer than a small put, so once a site has had
 * its first calls, one that is quick lets a random number of the next go untimed. The next timed
 * call stands for those too. Two kinds of call are timed regardless: a large one, and one that has
 * to wait, from the moment when it stops spinning. */
#pragma once

#include "base/hash.h"
#include "profile/profiler.h"

#define NO_PE (-1)
#define ALWAYS_TIMED_BYTES (64 * KIB)

/* One thread's record of a place. */
struct site {
    uintptr_t key;
    const char *library_call;
    enum kind kind;
    uint32_t untimed; /* so many of the next calls are */
    uint32_t weight;  /* how many calls the next timed one stands for */
    uint64_t fetched; /* a hash of the last fetch's word, PE and value */
    struct totals totals;
    const struct place *place;
};

/* Polls that follow each other, with no other call in between. */
struct poll_run {
    struct site *site; /* of the first; NULL if there is no run */
    int pe;
    uint64_t count, bytes;
    int64_t began;
    int64_t latest; /* when the last timed poll ended */
    uint64_t count_at_latest;
    int64_t used, used_at; /* the thread's processor time, and when that was read */
};

struct recorder {
    bool is_in_call;     /* what the library does within a call is part of that call */
    struct site **sites; /* a hash table */
    size_t site_mask, site_count;
    struct peer_totals *peers; /* by PE */
    struct poll_run polls;
    int64_t handled; /* the time in the program's handlers so far */
    uint64_t random;
    struct profiler *profiler;
    struct recorder *next;
    const void *thread;
    unsigned number, track, named_track;
    const void *launched_at; /* in a kernel: the return address of its launch */
    uint64_t sizes[FLOWS][SIZE_CLASSES];
};

struct call_span {
    struct recorder *recorder;
    struct site *site; /* NULL while recording is paused */
    int64_t start;     /* 0 unless it is timed */
    int64_t handled;   /* as the recorder's, at the start */
};

/* What a call has turned out to be. */
struct outcome {
    enum kind kind;
    size_t bytes;
    int pe;       /* the other end, in the job; or NO_PE */
    bool is_poll; /* it has found nothing new */
    bool waits_for_pe;
    const void *word; /* the symmetric object that it has written or awaited; may be NULL */
    size_t word_bytes;
    int team_size; /* of a collective */
};

extern THREAD_LOCAL struct recent_recorder {
    uint64_t serial;
    struct recorder *recorder;
    struct site *site; /* of that recorder; may be NULL */
} recorder_recent;

struct recorder *recorder_find(struct profiler *profiler);
struct site *recorder_find_site(struct recorder *recorder, const char *call, enum kind kind);

/* Accounts for a span that was timed or has waited. Returns what it has taken, handlers aside. */
int64_t recorder_time(struct call_span span, const struct outcome *outcome);

void recorder_end_polls(struct recorder *recorder);
void recorders_free(struct profiler *profiler);

ALWAYS_INLINE struct recorder *recorder_of(struct profiler *profiler)
{
    return LIKELY(recorder_recent.serial == profiler->serial) ? recorder_recent.recorder
                                                              : recorder_find(profiler);
}

ALWAYS_INLINE size_t site_hash(uintptr_t key, enum kind kind)
{
    return (key + kind) * HASH_SPREAD >> 40;
}

ALWAYS_INLINE bool site_is(const struct site *site, uintptr_t key, const char *call, enum kind kind)
{
    return site && site->key == key && site->library_call == call && site->kind == kind;
}

/* NULL unless it is the thread's latest site, or in its first slot of the table. An atomic waits
 * for all loads before it, so the shorter way matters (profilebench: add). */
ALWAYS_INLINE struct site *recorder_glance(struct recorder *recorder, const char *call,
                                           enum kind kind)
{
    uintptr_t key = (uintptr_t)call_return_address;
    struct site *site = recorder_recent.site;
    if (UNLIKELY(call_site.file))
        return NULL;
    if (LIKELY(site_is(site, key, call, kind)))
        return site;
    site = recorder->sites[site_hash(key, kind) & recorder->site_mask];
    return LIKELY(site_is(site, key, call, kind)) ? recorder_recent.site = site : NULL;
}

ALWAYS_INLINE bool recorder_is_paused(void)
{
    return UNLIKELY(atomic_load_explicit(&profile_is_paused, memory_order_relaxed));
}

/* The site of a call that needs only counting, if it cannot wait; or NULL. */
ALWAYS_INLINE struct site *recorder_untimed_site(struct recorder *recorder, const char *call,
                                                 enum kind kind)
{
    struct site *site = recorder_glance(recorder, call, kind);
    return LIKELY(site && site->untimed && !recorder->is_in_call && !recorder_is_paused()) ? site
                                                                                           : NULL;
}

/* A span within another has no recorder. */
ALWAYS_INLINE struct call_span span_begin(struct profiler *profiler, enum kind kind,
                                          const char *call, size_t bytes)
{
    struct recorder *recorder = recorder_of(profiler);
    if (UNLIKELY(recorder->is_in_call))
        return (struct call_span){0};
    recorder->is_in_call = true;
    if (recorder_is_paused())
        return (struct call_span){.recorder = recorder};
    struct site *site =
        recorder_glance(recorder, call, kind) ?: recorder_find_site(recorder, call, kind);
    struct call_span span = {recorder, site, 0, recorder->handled};
    wait_idled_at = 0;
    if (LIKELY(span.site->untimed && bytes < ALWAYS_TIMED_BYTES))
        span.site->untimed--;
    else
        span.start = clock_now();
    return span;
}

/* For a call that has not been made after all. */
ALWAYS_INLINE void span_cancel(struct call_span span)
{
    if (span.recorder)
        span.recorder->is_in_call = false;
    if (span.site && !span.start)
        span.site->untimed++;
}

ALWAYS_INLINE void recorder_count(struct recorder *recorder, struct site *site,
                                  const struct outcome *outcome)
{
    site->totals.calls++;
    site->totals.bytes += outcome->bytes;
    if (outcome->bytes && outcome->kind != KIND_WAIT && outcome->kind != KIND_RECEIVE &&
        outcome->kind != KIND_QUEUE)
        recorder->sizes[flow_of(outcome->kind)][64 - __builtin_clzll(outcome->bytes)]++;
}

ALWAYS_INLINE void recorder_count_poll(struct recorder *recorder, struct site *site, size_t bytes)
{
    site->totals.polls++;
    recorder->polls.count++;
    recorder->polls.bytes += bytes;
}

/* Bytes that go to a PE of the job, or come from it. */
ALWAYS_INLINE void recorder_aim(struct recorder *recorder, enum flow flow, int pe, bool is_inbound,
                                size_t bytes)
{
    recorder->peers[pe].bytes[flow][is_inbound] += bytes;
    recorder->peers[pe].calls += flow != FLOW_COLLECTIVES;
}

/* Returns the time that the call has taken, or 0 if it was quick and untimed. */
ALWAYS_INLINE int64_t span_end(struct call_span span, struct outcome outcome)
{
    struct recorder *recorder = span.recorder;
    if (UNLIKELY(!span.site)) {
        if (recorder)
            recorder->is_in_call = false;
        return 0;
    }
    recorder->is_in_call = false;
    recorder_count(recorder, span.site, &outcome);
    if (outcome.is_poll)
        recorder_count_poll(recorder, span.site, outcome.bytes);
    if (LIKELY(!(span.start | wait_idled_at) && (outcome.is_poll || !recorder->polls.site)))
        return 0;
    /* Only this copy needs to be in memory. */
    struct outcome copy = outcome;
    return recorder_time(span, &copy);
}

/* For what takes no time, and belongs to no place: a queue's batch. It may be within a span. */
void recorder_note(struct profiler *profiler, const char *name, struct outcome outcome);

/* Runs the program's own code, whose calls are spans even within a call of the library. */
void recorder_run_program(struct recorder *recorder, const char *name, struct outcome outcome,
                          void (*run)(void *), void *argument);
