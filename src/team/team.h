/* Teams: ordered sets of PEs, each with its own state for collectives. */
#pragma once

#include "core/context.h"
#include "message/request.h"
#include "team/machines.h"
#include "team/sync.h"

/* In place of a set, which is odd: the team was made by a split. */
#define TEAM_SPLIT 2

/* The same on all members. */
struct team_identity {
    uint64_t key; /* no other team has it */
    /* For a team of a list: a hash of its PEs in any order, and how many teams of them came before.
     * The set is 0 for a team that lasts until finalize. */
    uint64_t set, number;
};

struct team {
    struct instance *instance;
    int size, me;
    int *pes;    /* the job's numbers */
    int *sorted; /* the team's numbers, in the order of the job's */
    struct machines *machines;
    struct team_identity identity;
    struct isolation *isolation; /* NULL unless its failures stay with it */
    uint64_t splits;
    _Atomic uint32_t routings;     /* of experts, made so far */
    int contexts;                  /* the number asked for at its creation */
    bool shared_domain;            /* it is the shared team, or descends from it */
    bool is_destroyed;             /* but requests may still refer to it */
    _Atomic unsigned meeting_site; /* for a tool: of the collective under way, plus one */
    struct rounds *rounds;         /* for the profiler, which owns them */
    struct context_list live_contexts;
    struct sync sync;
    uint64_t last_part; /* a hash of what this member last gave in staged_run_or_lend() */
    struct {
        uint64_t messages, near_bytes, far_bytes;
    } received; /* by its collectives so far, for the tests that count */
    LIST_ENTRY(team) entry;
    _Atomic int messages; /* requests of sends and receives that are under way */

    /* The lock of the instance's requests guards the rest. */
    STAILQ_HEAD(, queued) queue; /* collectives that were started with a request */
    _Atomic int queued;          /* their number */
    LIST_ENTRY(team) busy_entry;
};

struct teams {
    struct team *world, *shared;
    struct slot_table slots;
    struct team *_Atomic last_active_set;
    pthread_mutex_t lock; /* for the rest */
    LIST_HEAD(, team) all, active_sets;
    struct set_count *sets; /* a hash table of listed.c */
    size_t set_count, set_room;
};

void teams_open(struct instance *instance, size_t slots);
void teams_close(struct instance *instance);

/* Takes over `pes`, which includes us. Returns NULL if no slot is free, and the next says that. */
struct team *team_make(struct instance *instance, int *pes, int size, struct team_identity identity,
                       const char *call);
int team_refuse_slot(const struct instance *instance);

/* True if this PE has destroyed the team, or has made another in its place. */
bool team_is_gone(struct teams *teams, const struct team_identity *identity);

/* Members of a parent team. */
struct triple {
    int start, stride, size;
};

/* These are collective over the parent, and fail on all its members or on none. A PE outside the
 * new team gets NULL. */
int team_split(struct team *parent, struct triple triple, struct team **team, const char *call);
int team_split_2d(struct team *parent, int width, struct team **row, struct team **column,
                  const char *call);

/* Only the listed members of the parent call this, and it waits for none of them. */
int team_create(struct team *parent, const int *members, int size, struct team **team,
                const char *call);

void team_destroy(struct team *team, const char *call);

/* The team that stands for an active set. It is made on first use and kept until finalize. */
struct team *team_of_active_set(int start, int log_stride, int size, const char *call);

/* A PE's number in the team, or -1. */
int team_index(const struct team *team, int pe);

/* From now on, a mismatch or a timeout fails only this team. A timeout of 0 is the instance's.
 * Returns 0, the instance's status, or an error with a text. */
int team_isolate(struct team *team, int64_t timeout);

/* 0 until the instance or the team fails, and then what all its calls give. */
static inline int team_status(const struct team *team)
{
    return instance_status(team->instance)
               ?: UNLIKELY(team->isolation) ? isolation_meet(team->isolation)
                                            : 0;
}

static inline struct wait team_wait(const struct team *team, const char *call)
{
    struct wait wait = instance_wait(team->instance, call);
    wait.scope = isolation_scope(team->isolation);
    return wait;
}

/* Returns true once the members on this machine have all made the team. */
static inline bool team_connect(struct team *team)
{
    return team->sync.found == team->sync.count ||
           sync_connect(&team->sync, &team->instance->teams->slots, team->identity.key);
}

static inline bool team_is_ready(const struct team *team)
{
    return !team->queued && team->sync.found == team->sync.count;
}

int team_await_turn(struct team *team, const char *call);

/* Comes before a collective that blocks. Waits for that, and for the team's earlier collectives. */
static inline int team_ready(struct team *team, const char *call)
{
    return LIKELY(team_is_ready(team)) ? team_status(team) : team_await_turn(team, call);
}

/* Syncs all members. If their signatures differ, the instance or the team fails. */
static inline int team_meet(struct team *team, const struct signature *signature, const char *call)
{
    return team->instance->ops->team_meet(team, signature, call);
}

__typeof__(team_meet) team_meet_direct;
