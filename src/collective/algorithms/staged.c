#include "collective/algorithms/staged.h"

#include "collective/algorithms/algorithms.h"

#define GLANCE_WORDS 8

void staged_combine_branch(struct sync *sync, int level, const void *user)
{
    const struct exchange *what = user;
    const struct branch *branch = &sync->way[level];
    size_t widest = reducer_widened(what->reducer, what->longest),
           bytes = level ? widest : what->longest;
    const char *inputs[SPAN_BRANCHES];
    for (int i = 0; i < branch->count; i++)
        inputs[i] = level ? sync_branch_data(sync, branch->children[i], widest)
                          : staged_part(sync, what, branch->children[i]);
    sync->lines +=
        bytes <= SYNC_LINE_DATA ? 0 : (size_t)branch->count * size_divide_up(bytes, CACHE_LINE);
    reducer_fold(&(struct fold){what->reducer, sync_branch_data(sync, branch->holder, widest),
                                inputs, branch->count, what->longest, .from_partials = level > 0,
                                .to_partial = true});
}

/* A hash of the part's address and of a few of its words. Only speed depends on it. */
static uint64_t glance_at(const char *part, size_t bytes)
{
    uint64_t hash = (uintptr_t)part, word;
    for (size_t i = 0; i < GLANCE_WORDS; i++) {
        memcpy(&word, part + bytes / GLANCE_WORDS * i, sizeof word);
        hash = (hash ^ hash >> 32 ^ word) * HASH_SPREAD;
    }
    return hash;
}

int staged_run_or_lend(const struct operation *operation)
{
    const struct exchange *what = &operation->exchange;
    struct team *team = operation->team;
    struct sync *sync = &team->sync;
    const struct space *space = &team->instance->space;
    int me = sync->me, other = 1 - me;
    const char *part = layout_at(&what->source, other);
    size_t bytes = layout_bytes(&what->source, other);
    uint64_t glance = glance_at(part, bytes), theirs;
    uint64_t ours = glance == team->last_part ? space_export(space, part, bytes) : SYMADDR_NONE;
    team->last_part = glance;

    sync->turn++;
    if (ours == SYMADDR_NONE)
        memcpy(sync_staging(sync, me, sync->turn), part, bytes);
    memcpy(sync_data(sync), &ours, sizeof ours);
    int status = sync_arrive(sync, &operation->signature, operation->call, NULL, NULL);
    staged_copy(layout_at(&what->dest, me), layout_at(&what->source, me), bytes);
    if (UNLIKELY(status || (status = sync_await(sync))))
        return status;

    memcpy(&theirs, sync_data_of(sync, other, sizeof theirs), sizeof theirs);
    memcpy(layout_at(&what->dest, other),
           theirs == SYMADDR_NONE ? sync_staging(sync, other, sync->turn)
                                  : space_import(space, theirs),
           bytes);
    staged_count(sync, bytes, bytes);
    return ours == SYMADDR_NONE && theirs == SYMADDR_NONE
               ? 0
               : sync_run(sync, &(struct signature){.step = STEP_FINISH}, operation->call);
}

static void plan(struct schedule *schedule, struct segment_range segment)
{
    (void)segment;
    schedule_stage(schedule, &schedule->operation->exchange);
}

const struct algorithm algorithm_staged = {plan, .is_agreement = true};
