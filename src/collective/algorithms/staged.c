#include "collective/algorithms/staged.h"

#include "collective/algorithms/algorithms.h"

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

static void plan(struct schedule *schedule, struct segment_range segment)
{
    (void)segment;
    schedule_stage(schedule, &schedule->operation->exchange);
}

const struct algorithm algorithm_staged = {plan, .is_agreement = true};
