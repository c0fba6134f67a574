/* The members of a team that share this machine, and how they sync.
 *
 * To sync, each member writes a sync line in its team slot: the round, its signature and a little
 * data. A few members simply read each other's lines. More climb a tree, in which the last to
 * arrive at a branch compares the lines below it and goes on, and all wait for the top. Nobody
 * waits twice, so it also suits more PEs than cores. */
#pragma once

#include "core/instance.h"
#include "team/slot.h"
#include "team/span.h"

/* Of a sync, or anything else that moves on without waiting. A negative result is an errno, with
 * which the instance has failed. */
enum advance {
    ADVANCE_DONE = 0,
    ADVANCE_WAITING, /* nothing could be done */
    ADVANCE_MOVED,   /* something was done, and more remains */
};

#define SYNC_LEVELS_MAX 4

struct member {
    int pe;         /* in the job */
    int local_rank; /* on this machine */
    struct slot_view view;
};

/* A branch of the tree on this member's way up. Each lies in the slot of some member. */
struct branch {
    int holder;
    int count,
        children[SPAN_BRANCHES]; /* members at the lowest level, and else holders of branches */
};

struct sync {
    struct instance *instance;
    int count, me;
    struct member *members; /* in the team's order */
    int found;              /* members whose slots are known; all must be before a sync */
    bool is_pair;           /* two members that share one line */
    int levels;             /* of the tree; 0 if all read all lines */
    uint32_t round;
    uint32_t turn; /* rounds that have used the staging buffers */
    int seen;      /* members whose lines of this round have been compared */
    /* For a pair: our digest of this round, and the data of the other member's entry. */
    uint64_t digest, pair_data;
    const char *call;
    uint64_t lines; /* read from other members so far, for the tests that count */
    struct branch way[SYNC_LEVELS_MAX];
};

/* Takes a slot for those of `pes` that share this machine. Returns false if none is free. */
bool sync_open(struct sync *sync, struct instance *instance, const int *pes, int size,
               const struct slot_table *table, uint64_t key, const char *call);

/* Looks for the other members' slots, and returns true once all are found. */
bool sync_connect(struct sync *sync, const struct slot_table *table, uint64_t key);

/* Says that we read no slot any more. Each is released when all members have said so, or at once
 * if there never was a sync. */
void sync_leave(struct sync *sync);

/* Runs in the member that completes a branch, before that is published. */
typedef void sync_combiner(struct sync *sync, int level, const void *user);

/* A sync has two halves, so that a member can work in between. Stores before any member's arrival
 * are visible to all after the sync. If signatures differ, the instance fails. `combine` may be
 * NULL.
 */
int sync_arrive(struct sync *sync, const struct signature *signature, const char *call,
                sync_combiner *combine, const void *user);
int sync_await(struct sync *sync);

/* Instead of waiting: ADVANCE_DONE if the sync is complete, or ADVANCE_WAITING, or an error. */
int sync_test(struct sync *sync);

/* Both halves. */
int sync_run(struct sync *sync, const struct signature *signature, const char *call);

/* Who is missing. */
wait_describer sync_describe;
wait_dependencies sync_depends;

static inline struct team_slot *sync_slot(const struct sync *sync, int member)
{
    return sync->members[member].view.slot;
}

/* Where to put a few bytes for the next sync. */
static inline char *sync_data(const struct sync *sync)
{
    return sync_slot(sync, sync->me)->rounds[(sync->round + 1) % 2].line.data;
}

/* The first `bytes` that a member gave to the last sync. They stay until we arrive at the next. */
static inline const char *sync_data_of(const struct sync *sync, int member, size_t bytes)
{
    if (sync->is_pair && bytes <= sizeof(uint64_t) && member != sync->me)
        return (const char *)&sync->pair_data;
    return sync_slot(sync, member)->rounds[sync->round % 2].line.data;
}

/* The staging buffer that a member writes in the team's `turn`th use of them. Each member
 * alternates between its two. A pair swaps one each instead, so that a member writes where it has
 * just read, which is quicker (cache.h). */
static inline char *sync_staging(const struct sync *sync, int member, uint32_t turn)
{
    if (sync->is_pair)
        return sync->members[((uint32_t)member + turn) % 2].view.staging;
    return sync->members[member].view.staging + turn % 2 * STAGING_BYTES;
}

/* Where a branch keeps so many bytes. Those of the top stay until we arrive at the next sync. */
static inline char *sync_branch_data(const struct sync *sync, int holder, size_t bytes)
{
    return bytes <= SYNC_LINE_DATA ? sync_slot(sync, holder)->branch.data
                                   : sync->members[holder].view.staging + 2 * STAGING_BYTES;
}
