/* The members of a team that share this machine, and how they sync.
 *
 * To sync, each member writes a sync line in its team slot: the round, its signature and a little
 * data. A few members simply read each other's lines. More climb a tree, in which the last to
 * arrive at a branch compares the lines below it and goes on, and all wait for the top. Nobody
 * waits twice, so it also suits more PEs than cores. */
#pragma once

#include "collective/advance.h"
#include "collective/team_slot.h"
#include "core/instance.h"

struct member {
    int pe;         /* in the job */
    int local_rank; /* on this machine */
    struct slot_view view;
};

struct node_team {
    struct instance *instance;
    int count, me;
    struct member *members; /* in the team's order */
    int found;              /* members whose slots are known; all must be before a sync */
    size_t staging_bytes;   /* the least of theirs */
    uint32_t round;
    uint32_t turn; /* rounds that have used the staging buffers */
    int seen;      /* members whose lines of this round have been compared */
    /* For a pair: our digest of this round, and the data of the other member's entry. */
    uint64_t digest, pair_data;
    const struct sync_line *top; /* of the tree */
    const char *call;
};

/* Takes a slot for those of `pes` that share this machine. Returns false if none is free. */
bool node_team_open(struct node_team *team, struct instance *instance, const int *pes, int size,
                    const struct slot_table *table, uint64_t key, const char *call);

/* Looks for the other members' slots, and returns true once all are found. */
bool node_team_connect(struct node_team *team, const struct slot_table *table, uint64_t key);

/* Says that we read no slot any more. Each is released when all members have said so, or at once
 * if there never was a sync. */
void node_team_leave(struct node_team *team);

/* A sync has two halves, so that a member can work in between. Stores before any member's arrival
 * are visible to all after the sync. If signatures differ, the instance fails. */
int node_team_arrive(struct node_team *team, const struct signature *signature, const char *call);
int node_team_await(struct node_team *team);

/* Instead of waiting: 0 if the sync is complete, or ADVANCE_WAITING, or an error. */
int node_team_test(struct node_team *team);

/* Both halves. */
int node_team_sync(struct node_team *team, const struct signature *signature, const char *call);

/* For wait_describe(): who is missing. */
const void *node_team_describe(const void *subject, char *text, size_t room);

/* Where to put a few bytes for the next sync. */
static inline void *node_team_data(const struct node_team *team)
{
    return team->members[team->me].view.slot->rounds[(team->round + 1) % 2].line.data;
}

/* The first `bytes` that a member gave to the last sync. They stay until we arrive at the next. */
static inline const void *node_team_data_of(const struct node_team *team, int member, size_t bytes)
{
    if (team->count == 2 && bytes <= sizeof(uint64_t) && member != team->me)
        return &team->pair_data;
    return team->members[member].view.slot->rounds[team->round % 2].line.data;
}

/* The staging buffer that a member writes in the team's `turn`th use of them. Each member
 * alternates between its two. A pair swaps one each instead, so that a member writes where it has
 * just read, which is quicker (cache.h). */
static inline char *node_team_staging(const struct node_team *team, int member, uint32_t turn)
{
    if (team->count == 2)
        return team->members[((uint32_t)member + turn) % 2].view.staging;
    return team->members[member].view.staging + turn % 2 * team->staging_bytes;
}
