/* What is known to come before what: vector clocks for threads, and stamps for operations.
 *
 * An operation outlives its call, so it has no place in its thread's time. Its record instead gets
 * a stamp from each thread that learns that it is complete: by a quiet, or by seeing a signal that
 * came behind it. It comes before whatever knows one of those stamps.
 *
 * All tables have fixed sizes. What falls out of them counts as ordered, so that a race may be
 * missed but none is made up. One lock, the detector's, guards everything here. */
#pragma once

#include "base/platform.h"

#define ACTORS_MAX 2048
#define RANK_BITS 10

struct clock {
    uint64_t ticks[ACTORS_MAX];
};

/* A thread, or a context that records notifies. */
struct actor {
    unsigned id;
    uint64_t snapshot; /* of the clock, unless that has learnt something since */
    struct clock clock;
};

/* What a stamp vouches for. */
enum reach { REACH_SELF = 1, REACH_LANE = 2, REACH_WORD = 4 };

/* Records are named by a number that grows, above their PE's rank. 0 names none. */
struct record {
    uint64_t name;
    uint64_t in_lane; /* the one before it to the same PE on the same context */
    uint64_t fenced;  /* the last of those that must take effect before it */
    uint64_t payload; /* of a signal */
    uint64_t on_word; /* the update whose place it took in the shadow */
    uint64_t value;   /* if it sets a word */
    uint64_t snapshot, tick;
    const void *lane;
    uint16_t actor;
    uint8_t forgotten; /* enum reach: it had no room for a stamp, and counts as known to all */
    bool sets;
    uint64_t stamps[6];
};

struct order {
    struct order_control *control;
    int local_rank;
};

size_t order_control_bytes(int count);

/* Returns false if there are too many. */
bool order_enlist(const struct order *order, struct actor *actor);
int order_rank_of(const struct order *order, unsigned actor);

void order_join(const struct order *order, struct actor *actor, const struct clock *clock);

/* Objects are named by keys that are not 0. */
void order_release(const struct order *order, struct actor *actor, uint64_t key);
void order_acquire(const struct order *order, struct actor *actor, uint64_t key);

/* A barrier has two objects, so that a thread that is quick to its next round tells nothing to one
 * that is slow to leave this one. */
unsigned order_arrive(const struct order *order, struct actor *actor, uint64_t key, bool tells);
void order_leave(const struct order *order, struct actor *actor, uint64_t key, unsigned round);

/* Makes a record of an operation that the actor issues now. */
struct record *order_record(const struct order *order, struct actor *actor);

/* NULL if it is too old. */
struct record *order_find(const struct order *order, uint64_t name);

bool order_knows(const struct order *order, const struct actor *actor, uint64_t name);

/* The actor learns that an operation is complete, and all before it in its lane. */
void order_learn_lane(const struct order *order, struct actor *actor, uint64_t name);

/* The actor has seen the effect of an update; with `chain`, of those before it on its word too. */
void order_learn_update(const struct order *order, struct actor *actor, uint64_t name, bool chain);
