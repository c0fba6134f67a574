/* The algorithms of collectives. Each only writes what this PE must do for one segment of its
 * operation. select.c has the table that chooses among them. */
#pragma once

#include "collective/schedule.h"

struct algorithm {
    void (*plan)(struct schedule *schedule, struct segment_range segment);
    /* How much of each part a segment has, in whole elements of any type. NULL means all. */
    size_t (*segment_bytes)(const struct operation *operation);
    bool is_agreement; /* it compares the signatures of all members by itself */
    bool meets_all;    /* its first messages are one to and one from each, if team_greets_all() */
};

#define GREETED_MOST 7

/* True if the members are few, and each is alone on its machine. If all send to all, their first
 * messages can compare the signatures, and no barrier is needed (moebench: one token). */
static inline bool team_greets_all(const struct team *team)
{
    return team->machines->most == 1 && team->size > 1 && team->size - 1 <= GREETED_MOST;
}

extern const struct algorithm algorithm_staged, algorithm_butterfly, algorithm_transpose,
    algorithm_pairwise, algorithm_relay, algorithm_halving, algorithm_doubling;

const struct algorithm *algorithm_choose(const struct operation *operation);

/* Writes a barrier that compares the signatures. */
void algorithm_agree(struct schedule *schedule);

/* Writes an exchange among `count` members of one machine, or among any if it has no reducer. The
 * exchange numbers them from 0, and `members` gives their numbers in the team. */
void pairwise_among(struct schedule *schedule, const struct exchange *exchange, const int *members,
                    int count, int me, struct segment_range segment);

/* The segment of a reduction in which each member gets so much from another at a time. */
size_t pairwise_segment_bytes(const struct operation *operation);

/* The same for two members of one machine. */
size_t pair_segment_bytes(const struct operation *operation);
