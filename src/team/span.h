/* The one tree over a run of members or machines: each run splits into halves, the first of which
 * is the larger. Syncs climb it, and every reduction combines in its order, which is why the bits
 * of a result do not depend on the algorithm. */
#pragma once

#include "base/platform.h"

/* A level of an algorithm takes this many halvings at once, and so has up to 8 branches. */
#define SPAN_LEVEL_BITS 3
#define SPAN_BRANCHES (1 << SPAN_LEVEL_BITS)

struct span {
    int first, count;
};

static inline struct span span_half(struct span span, bool second)
{
    int left = (span.count + 1) / 2;
    return second ? (struct span){span.first + left, span.count - left}
                  : (struct span){span.first, left};
}

static inline bool span_holds(struct span span, int index)
{
    return (unsigned)(index - span.first) < (unsigned)span.count;
}

/* Of the groups that `depth` halvings make of `count`, the one with this number. */
static inline struct span span_group(int count, int depth, int group)
{
    struct span span = {0, count};
    while (depth--)
        span = span_half(span, group >> depth & 1);
    return span;
}

/* The number of the group that holds `index`. */
static inline int span_group_of(int count, int depth, int index)
{
    struct span span = {0, count};
    int group = 0;
    while (depth--) {
        group = 2 * group + span_holds(span_half(span, true), index);
        span = span_half(span, group & 1);
    }
    return group;
}

/* The fewest halvings after which no group has more than `most`. */
static inline int span_depth(int count, int most)
{
    int depth = 0;
    for (; count > most; depth++)
        count = (count + 1) / 2;
    return depth;
}
