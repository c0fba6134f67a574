/* Scans. In each step a member combines what it has with what the member so many places before it
 * has, and the distance doubles. No type whose partial results are wider has a scan. */
#include "collective/algorithms/algorithms.h"

#define SEGMENT_BYTES (128 * KIB)

/* Sends `ours` on, and gives it combined with what comes; or with `replaces`, only what comes. */
static struct buffer step(struct schedule *schedule, struct buffer ours, size_t bytes, int distance,
                          int first, bool replaces)
{
    const struct team *team = schedule->operation->team;
    if (team->me + distance < team->size)
        schedule_send(schedule, team->me + distance, ours, bytes);
    if (team->me - distance < first)
        return ours;
    struct buffer combined = schedule_scratch(schedule, bytes);
    const char **inputs = schedule_table(schedule, 2, sizeof *inputs);
    inputs[1] = ours.at;
    schedule_borrow(schedule, team->me - distance, inputs, bytes);
    schedule_fold(schedule, (struct fold){schedule->operation->exchange.reducer, combined.at,
                                          inputs, replaces ? 1 : 2, .bytes = bytes});
    return combined;
}

/* An exclusive scan is an inclusive one of the sources moved on by one member. */
static void plan(struct schedule *schedule, struct segment_range segment)
{
    const struct exchange *what = &schedule->operation->exchange;
    const struct team *team = schedule->operation->team;
    size_t bytes = segment_bytes(segment, what->longest);
    struct buffer ours = buffer_after(what->source.base, segment.start);
    int first = what->pattern == EXSCAN;
    if (first)
        ours = step(schedule, ours, bytes, 1, 0, true);
    for (int distance = 1; team->me >= first && distance < team->size - first; distance *= 2)
        ours = step(schedule, ours, bytes, distance, first, false);
    schedule_wait(schedule);
    schedule_copy(schedule, bytes_after(what->dest.base.at, segment.start),
                  team->me < first ? NULL : ours.at, bytes);
}

static size_t segment_of(const struct operation *operation)
{
    (void)operation;
    return SEGMENT_BYTES;
}

const struct algorithm algorithm_doubling = {plan, .segment_bytes = segment_of};
