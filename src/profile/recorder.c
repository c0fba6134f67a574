#include "profile/recorder.h"

#include "base/cancel.h"
#include "check/caller.h"
#include "check/hooks.h"
#include "profile/text.h"
#include "profile/trace.h"

#include <stdlib.h>

/* A site that misses its first slot costs some nanoseconds more, so the table is sparse. */
#define SLOTS_PER_SITE 16
#define SITE_SLOTS_FIRST 1024
/* A site's first calls are all timed, and so is each call after one that is not quick. */
#define TIMED_FIRST 64
#define QUICK (2 * MICROSECOND)
/* Two readings of the clock then add about 1 ns to a call (profilebench). */
#define UNTIMED_BITS 7
/* What a timed call takes beyond this is an accident, and does not stand for the untimed ones. */
#define TYPICAL_MOST (50 * MICROSECOND)
/* With no more than this between two polls, the program does nothing but poll. */
#define POLL_GAP_TIGHT 250
#define POLL_USE_PERIOD (100 * MICROSECOND)
/* A longer run is cut, so that the trace of a job that is killed shows it. */
#define POLL_RUN_LONGEST SECOND

THREAD_LOCAL struct recent_recorder recorder_recent;

/* ---- Threads and their sites ---- */

/* A thread that has ended leaves its recorder to the next one with the same stack. */
struct recorder *recorder_find(struct profiler *profiler)
{
    pthread_mutex_lock(&profiler->lock);
    struct recorder *recorder = profiler->recorders;
    while (recorder && recorder->thread != &recorder_recent)
        recorder = recorder->next;
    if (!recorder) {
        recorder = error_calloc(1, sizeof *recorder, "profile");
        recorder->sites = error_calloc(SITE_SLOTS_FIRST, sizeof(struct site *), "profile");
        recorder->site_mask = SITE_SLOTS_FIRST - 1;
        recorder->peers =
            error_calloc((size_t)profiler->instance->npes, sizeof *recorder->peers, "profile");
        recorder->profiler = profiler;
        recorder->thread = &recorder_recent;
        recorder->next = profiler->recorders;
        recorder->number = recorder->next ? recorder->next->number + 1 : 1;
        recorder->track = trace_track_of_thread(recorder->number);
        profiler->recorders = recorder;
    }
    recorder->is_in_call = false;
    pthread_mutex_unlock(&profiler->lock);
    recorder_recent = (struct recent_recorder){profiler->serial, recorder, NULL};
    return recorder;
}

static struct place *place_create(const struct recorder *recorder, uintptr_t key, const char *call,
                                  enum kind kind)
{
    struct place *place = error_calloc(1, sizeof *place, "profile");
    *place = (struct place){.key = key, .library_call = call, .kind = kind};
    char path[PATH_MAX] = "";
    if (key && call_site.file) {
        place->is_line = true;
        place->offset = (uint64_t)call_site.line;
    } else if (key) {
        /* The last call of a kernel or a handler may return straight into the library. */
        uintptr_t address = isomem_race_is_library(key) ? (uintptr_t)recorder->launched_at : key;
        uintptr_t bias;
        if (address && caller_module(address, path, sizeof path, &bias))
            place->offset = address - bias;
    }
    place->call = text_format("%s", place->is_line ? call_site.call : call);
    place->file = text_format("%s", place->is_line ? call_site.file : path);
    place->event_fields = recorder->profiler->trace ? trace_describe(place) : NULL;
    return place;
}

static void place_free(struct place *place)
{
    free(place->call);
    free(place->file);
    free(place->event_fields);
    free(place);
}

/* The lock is held. */
static struct place *place_find(struct profiler *profiler, uintptr_t key, const char *call,
                                enum kind kind)
{
    struct place *place = profiler->places;
    while (place && (place->key != key || place->library_call != call || place->kind != kind))
        place = place->next;
    return place;
}

/* Finding a line may load a plugin, so a place is made without the lock. */
static const struct place *place_get(struct recorder *recorder, uintptr_t key, const char *call,
                                     enum kind kind)
{
    struct profiler *profiler = recorder->profiler;
    pthread_mutex_lock(&profiler->lock);
    struct place *place = place_find(profiler, key, call, kind);
    pthread_mutex_unlock(&profiler->lock);
    if (place)
        return place;
    struct place *made = place_create(recorder, key, call, kind);
    pthread_mutex_lock(&profiler->lock);
    if ((place = place_find(profiler, key, call, kind))) {
        place_free(made);
    } else {
        made->number = profiler->place_count++;
        made->next = profiler->places;
        place = profiler->places = made;
    }
    pthread_mutex_unlock(&profiler->lock);
    return place;
}

static struct site **slot_of(const struct recorder *recorder, uintptr_t key, const char *call,
                             enum kind kind)
{
    for (size_t hash = site_hash(key, kind);; hash++) {
        struct site **slot = &recorder->sites[hash & recorder->site_mask], *site = *slot;
        if (!site || site_is(site, key, call, kind))
            return slot;
    }
}

static void sites_grow(struct recorder *recorder)
{
    struct site **old = recorder->sites;
    size_t slots = recorder->site_mask + 1;
    recorder->sites = error_calloc(2 * slots, sizeof(struct site *), "profile");
    recorder->site_mask = 2 * slots - 1;
    for (size_t i = 0; i < slots; i++)
        if (old[i])
            *slot_of(recorder, old[i]->key, old[i]->library_call, old[i]->kind) = old[i];
    free(old);
}

static struct site *site_get(struct recorder *recorder, uintptr_t key, const char *call,
                             enum kind kind)
{
    struct site *site = *slot_of(recorder, key, call, kind);
    if (site)
        return site;
    DEFER_CANCELLATION;
    site = error_calloc(1, sizeof *site, "profile");
    *site = (struct site){key,
                          call,
                          kind,
                          .weight = 1,
                          .totals = TOTALS_EMPTY,
                          .place = place_get(recorder, key, call, kind)};
    pthread_mutex_lock(&recorder->profiler->lock);
    if (SLOTS_PER_SITE * ++recorder->site_count > recorder->site_mask)
        sites_grow(recorder);
    *slot_of(recorder, key, call, kind) = site;
    pthread_mutex_unlock(&recorder->profiler->lock);
    return site;
}

struct site *recorder_find_site(struct recorder *recorder, const char *call, enum kind kind)
{
    if (!call_site.file)
        return site_get(recorder, (uintptr_t)call_return_address, call, kind);
    uint64_t key = hash_add((uint64_t)call_site.line, call_site.file, strlen(call_site.file));
    key = hash_add(key, call_site.call, strlen(call_site.call));
    return site_get(recorder, key, call, kind);
}

void recorders_free(struct profiler *profiler)
{
    for (struct recorder *recorder = profiler->recorders, *next; recorder; recorder = next) {
        next = recorder->next;
        for (size_t i = 0; i <= recorder->site_mask; i++)
            free(recorder->sites[i]);
        free(recorder->sites);
        free(recorder->peers);
        free(recorder);
    }
    for (struct place *place = profiler->places, *next; place; place = next) {
        next = place->next;
        place_free(place);
    }
}

/* ---- Loops of polls ---- */

void recorder_end_polls(struct recorder *recorder)
{
    struct poll_run *run = &recorder->polls;
    if (run->site && recorder->profiler->trace)
        trace_add(recorder, &(struct trace_event){run->site->place, run->began, run->latest,
                                                  run->pe, run->bytes, .polls = run->count});
    run->site = NULL;
}

/* How long the thread has slept, or has been kept from its core, since this was last asked. */
static int64_t time_away(struct poll_run *run, int64_t now)
{
    if (now - run->used_at < POLL_USE_PERIOD)
        return 0;
    int64_t used = clock_read(CLOCK_THREAD_CPUTIME_ID);
    int64_t away = run->used ? now - run->used_at - (used - run->used) : 0;
    run->used = used;
    run->used_at = now;
    return away;
}

/* The time between two polls is waiting too, unless the program has computed in it. Returns how
 * much has been waited since the last timed poll. */
static int64_t polls_go_on(struct poll_run *run, struct site *site, int64_t took, int64_t estimate,
                           int64_t now)
{
    int64_t gap = now - run->latest, away = time_away(run, now);
    int64_t polls = time_max((int64_t)(run->count - run->count_at_latest), 1);
    if (gap > polls * QUICK)
        site->untimed = 0, site->weight = 1;
    if (gap <= took + polls * (clock_earlier(took, QUICK) + POLL_GAP_TIGHT))
        return gap;
    return clock_earlier(gap, estimate + time_max(away, 0));
}

/* ---- Timing ---- */

static void plan_next_timing(struct recorder *recorder, struct site *site, int64_t took)
{
    bool samples = took < QUICK && site->totals.calls >= TIMED_FIRST &&
                   !atomic_load_explicit(&recorder->profiler->traces_all, memory_order_relaxed);
    site->untimed = samples ? (uint32_t)(random_next(&recorder->random) >> (64 - UNTIMED_BITS)) : 0;
    site->weight = site->untimed + 1;
}

static void note_target(const struct instance *instance, struct totals *totals,
                        const struct outcome *outcome)
{
    uint64_t address = outcome->word && outcome->word_bytes
                           ? space_symaddr(&instance->space, outcome->word, outcome->word_bytes)
                           : SYMADDR_NONE;
    int pe = outcome->pe == NO_PE ? instance->pe : outcome->pe;
    if (address != SYMADDR_NONE)
        totals_add(totals, &(struct totals){.address_first = address,
                                            .address_last = address + outcome->word_bytes - 1,
                                            .pe_first = pe,
                                            .pe_last = pe});
}

static void note_time(struct recorder *recorder, struct site *site, const struct outcome *outcome,
                      int64_t time)
{
    site->totals.time += time;
    note_target(recorder->profiler->instance, &site->totals, outcome);
    if (outcome->pe == NO_PE)
        return;
    recorder->peers[outcome->pe].time += outcome->kind == KIND_RECEIVE ? 0 : time;
    if (outcome->waits_for_pe) {
        recorder->peers[outcome->pe].waited += time;
        site->totals.blamed += time;
    }
}

int64_t recorder_time(struct call_span span, const struct outcome *outcome)
{
    struct recorder *recorder = span.recorder;
    struct site *site = span.site;
    struct poll_run *run = &recorder->polls;
    int64_t start = span.start ?: wait_idled_at;
    bool is_in_run = run->site && (outcome->is_poll || run->site == site);
    if (!is_in_run)
        recorder_end_polls(recorder);
    if (!is_in_run && !start)
        return 0;

    int64_t now = clock_now();
    start = start ?: now;
    int64_t aside = recorder->profiler->clock_cost + recorder->handled - span.handled;
    int64_t took = time_max(now - start - aside, 0), time = took;
    if (span.start && !site->untimed) {
        int64_t busy = wait_idled_at ? time_max(wait_idled_at - start - aside, 0) : took;
        time += outcome->bytes < ALWAYS_TIMED_BYTES
                    ? (site->weight - 1) * clock_earlier(busy, TYPICAL_MOST)
                    : 0;
        plan_next_timing(recorder, site, took);
    }
    if (is_in_run)
        time = polls_go_on(run, site, took, time, now);
    else if (outcome->is_poll)
        *run = (struct poll_run){site, outcome->pe, 1, outcome->bytes, start, .used_at = now};
    note_time(recorder, site, outcome, time);
    if (is_in_run || outcome->is_poll) {
        site->totals.polled += time;
        run->latest = outcome->is_poll ? now : start;
        run->count_at_latest = run->count;
        if (outcome->is_poll && now - run->began < POLL_RUN_LONGEST)
            return time;
        recorder_end_polls(recorder);
        took = time;
    }
    if (recorder->profiler->trace && !outcome->is_poll)
        trace_add(recorder, &(struct trace_event){site->place, start, now, outcome->pe,
                                                  outcome->bytes, .team_size = outcome->team_size});
    return took;
}

void recorder_note(struct profiler *profiler, const char *name, struct outcome outcome)
{
    if (recorder_is_paused())
        return;
    struct recorder *recorder = recorder_of(profiler);
    struct site *site = site_get(recorder, 0, name, outcome.kind);
    recorder_count(recorder, site, &outcome);
    recorder_aim(recorder, flow_of(outcome.kind), outcome.pe, false, outcome.bytes);
    if (profiler->trace) {
        int64_t now = clock_now();
        trace_add(recorder,
                  &(struct trace_event){site->place, now, now, outcome.pe, .bytes = outcome.bytes});
    }
}

void recorder_run_program(struct recorder *recorder, const char *name, struct outcome outcome,
                          void (*run)(void *), void *argument)
{
    bool was_in_call = recorder->is_in_call;
    int64_t idled_at = wait_idled_at, handled = recorder->handled, start = clock_now();
    recorder_end_polls(recorder);
    recorder->is_in_call = false;
    run(argument);
    recorder_end_polls(recorder);
    recorder->is_in_call = was_in_call;
    int64_t now = clock_now();
    recorder->handled = handled + now - start;
    /* The call that runs a handler is timed from here on at the latest. */
    wait_idled_at = idled_at ?: start;
    if (recorder->profiler->trace && !recorder_is_paused())
        trace_add(recorder, &(struct trace_event){site_get(recorder, 0, name, outcome.kind)->place,
                                                  start, now, outcome.pe, .bytes = outcome.bytes});
}
