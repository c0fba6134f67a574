/* A round is one collective of a team. All members number the rounds alike, and all leave a round
 * at about the same time, so the member with the shortest span came last. That needs no common
 * clock.
 *
 * A team has a fixed number of buckets. Each begins with one round, and whenever they are used up,
 * neighbours are merged. */
#pragma once

#include "profile/profiler.h"
#include "team/team.h"

#define ROUND_BUCKETS 512

/* Finds the value that has most of the weight, if one has, by the vote of Boyer and Moore. */
struct majority {
    uint32_t value;
    float lead;
};

static inline void majority_add(struct majority *majority, uint32_t value, float weight)
{
    majority->lead += majority->value == value ? weight : -weight;
    if (majority->lead < 0)
        *majority = (struct majority){value, -majority->lead};
}

/* Times are nanoseconds. */
struct bucket {
    float span;   /* from the rounds' starts to their ends; NaN if recording was paused in one */
    float waited; /* the part of that which was spent in the library */
    struct majority place;
};

struct rounds {
    struct rounds *next;
    uint64_t team_key;
    int team_size;
    unsigned shift; /* a bucket has 2^shift rounds */
    _Atomic uint64_t count;
    struct bucket buckets[ROUND_BUCKETS];
};

struct round {
    struct rounds *rounds; /* NULL for a team that is not followed */
    uint64_t number;
};

/* Both give the team's next round, and the second moves on. */
struct round rounds_coming(struct profiler *profiler, struct team *team);
struct round rounds_next(struct profiler *profiler, struct team *team);

/* `place` is NULL while recording is paused. */
void rounds_add(struct profiler *profiler, struct round round, const struct place *place,
                int64_t waited, int64_t span);

/* Needs the profiler's lock. Makes room for so many rounds, and returns how many buckets they use.
 */
size_t rounds_fit(struct rounds *rounds, uint64_t count);

void rounds_free(struct profiler *profiler);
