/* The happens-before relation: vector clocks for threads, and stamps for operations.
 *
 * An operation goes on after its call returns, so its thread's clock cannot say when it ends. Its
 * record instead gets a stamp, which is a thread and a time, from each thread that learns that it
 * is complete: by a quiet, or by seeing a signal that followed it. The operation happens before
 * everything that one of its stamps happens before. A fence leaves a stamp of its own kind.
 *
 * All tables have fixed sizes. What no longer fits counts as ordered, so a race may be missed but
 * no false one is reported. One lock, the detector's, guards everything here. */
#pragma once

#include "base/platform.h"

#define ACTORS_MAX 2048
#define PE_BITS 10

struct clock {
    uint64_t ticks[ACTORS_MAX];
};

/* A thread, or a context that records notifies. */
struct actor {
    unsigned id;
    uint64_t snapshot; /* the number of a shared copy of the clock; 0 if that is out of date */
    uint64_t changes;  /* counts its fences, and the times that it learnt of another actor */
    struct clock clock;
};

/* What a stamp says. */
enum stamp_scope {
    STAMP_SELF = 1,  /* the operation is complete */
    STAMP_LANE = 2,  /* so are all earlier ones of its lane */
    STAMP_WORD = 4,  /* so are all earlier updates of its word */
    STAMP_FENCE = 8, /* a fence has followed it */
};

/* What the program must call to complete an operation. */
enum context_kind { CONTEXT_DEFAULT, CONTEXT_CREATED, CONTEXT_QUEUE_PAIR };

/* A record's name is a growing number, shifted above its PE. The name 0 means none.
 * A lane is the list of one thread's puts and atomics, or of its gets, to one PE on one context. */
struct op_record {
    uint64_t name;
    uint64_t previous; /* in its lane */
    uint64_t skip;     /* further back in its lane, so that a search takes logarithmic time */
    uint64_t joined;   /* if the record only joins lanes: the last record of the second one */
    uint64_t fenced;   /* the last of the operations that must take effect before this one */
    uint64_t payload;  /* of a signal: the record of its put */
    uint64_t on_word;  /* the update that it replaced in the shadow */
    uint64_t value;    /* if it sets a word */
    uint64_t snapshot, tick;
    const void *endpoint; /* identifies its context and target PE; NULL for a get */
    uint16_t actor;
    uint8_t skip_level;   /* `skip` goes back 2^(level + 1) - 1 records */
    uint8_t overflowed;   /* the scopes that found no free stamp, and so hold for every actor */
    uint8_t context_kind; /* enum context_kind */
    bool sets;
    _Atomic bool held; /* delay.c has not delivered it yet; written without the lock */
    uint64_t stamps[8];
};

struct happens_before {
    struct hb_control *control;
    int pe;
};

size_t hb_control_bytes(int count);

/* Returns false if there are too many. */
bool hb_add_actor(const struct happens_before *hb, struct actor *actor);
int hb_pe_of(const struct happens_before *hb, unsigned actor);

void hb_join(const struct happens_before *hb, struct actor *actor, const struct clock *clock);

/* Objects are named by keys that are not 0. */
void hb_release(const struct happens_before *hb, struct actor *actor, uint64_t key);
void hb_acquire(const struct happens_before *hb, struct actor *actor, uint64_t key);

/* A barrier uses two objects in turn. With one, a thread that is slow to leave a round would
 * acquire what a quick one has released for the next. */
unsigned hb_arrive(const struct happens_before *hb, struct actor *actor, uint64_t key,
                   bool releases);
void hb_leave(const struct happens_before *hb, struct actor *actor, uint64_t key, unsigned round);

/* Makes a record of an operation that the actor issues now, and appends it to the lane whose last
 * record is `*lane`. */
struct op_record *hb_record(const struct happens_before *hb, struct actor *actor, uint64_t *lane);

/* NULL if it is too old. */
struct op_record *hb_find(const struct happens_before *hb, uint64_t name);

/* True if the operation's call happens before what the actor does now. */
static inline bool hb_knows_call(const struct actor *actor, const struct op_record *record)
{
    return record->tick <= actor->clock.ticks[record->actor];
}

/* True if the actor knows a stamp of the operation with one of the `scopes`. */
bool hb_knows(const struct happens_before *hb, const struct actor *actor, uint64_t name,
              unsigned scopes);

/* The actor calls a quiet or a fence. That covers the operations of the lane whose calls it knows
 * of, and not those that another thread issues concurrently. */
void hb_quiet(const struct happens_before *hb, struct actor *actor, uint64_t lane);
void hb_fence(const struct happens_before *hb, struct actor *actor, uint64_t lane);

/* Returns a name for `fenced` together with the part of the lane that the actor knows is fenced. */
uint64_t hb_add_fenced(const struct happens_before *hb, struct actor *actor, uint64_t fenced,
                       uint64_t lane);

/* The actor learns that the operations with such a name are complete. */
void hb_learn_fenced(const struct happens_before *hb, struct actor *actor, uint64_t fenced);

/* The actor has seen the effect of an update; with `chain`, of those before it on its word too. */
void hb_learn_update(const struct happens_before *hb, struct actor *actor, uint64_t name,
                     bool chain);
