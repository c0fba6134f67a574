/* Teams: ordered sets of PEs, each with its own state for collectives. */
#pragma once

#include "collective/execution.h"
#include "collective/leaders.h"
#include "collective/request.h"
#include "core/context.h"

/* The numbers of a team's tags in the transport. The program's tags count up from the second. */
enum { TAG_COLLECTIVE, TAG_MESSAGES };

struct team {
    struct instance *instance;
    int size, me;
    int *pes;     /* the job's numbers */
    int *sorted;  /* the team's numbers, in the order of the job's */
    uint64_t key; /* the same on all members, and on no other team */
    uint64_t splits;
    void *lists;                   /* a search tree: how many teams were made of each list of PEs */
    int contexts;                  /* the number asked for at its creation */
    bool shared_domain;            /* it is the shared team, or descends from it */
    bool is_listed;                /* it was made of a list, by its members alone */
    _Atomic unsigned meeting_site; /* for a tool: of the collective under way, plus one */
    struct context_list live_contexts;
    struct node_team node_team;
    struct leaders *leaders; /* NULL if all members share this machine */
    struct execution execution;
    uint64_t last_sample; /* of the source of a direct collective (direct.c) */
    LIST_ENTRY(team) entry;

    /* The lock of `progress` guards the rest. */
    STAILQ_HEAD(, queued) queue; /* collectives that were started with a request */
    _Atomic int queued;          /* their number */
    int messages;                /* sends and receives under way */
    LIST_ENTRY(team) busy_entry;
};

struct teams {
    struct team *world, *shared;
    struct slot_table slots;
    struct progress progress;
    pthread_mutex_t lock;
    LIST_HEAD(, team) all, active_sets;
    struct team *_Atomic last_active_set;
};

size_t teams_control_bytes(int local_ranks);
void teams_open(struct instance *instance);

/* Ends the thread that moves requests on. It comes before the transport stops. */
void teams_stop(struct instance *instance);
void teams_close(struct instance *instance);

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

/* Returns true once the members on this machine have all made the team. */
static inline bool team_connect(struct team *team)
{
    return team->node_team.found == team->node_team.count ||
           node_team_connect(&team->node_team, &team->instance->teams->slots, team->key);
}

static inline bool team_is_ready(const struct team *team)
{
    return !team->queued && team->node_team.found == team->node_team.count;
}

int team_await_turn(struct team *team, const char *call);

/* Comes before a collective that blocks. Waits for that, and for the team's earlier collectives. */
static inline int team_ready(struct team *team, const char *call)
{
    return LIKELY(team_is_ready(team)) ? instance_status(team->instance)
                                       : team_await_turn(team, call);
}

/* Syncs all members. If their signatures differ, the instance fails. */
static inline int team_meet(struct team *team, const struct signature *signature, const char *call)
{
    return team->instance->ops->team_meet(team, signature, call);
}

__typeof__(team_meet) team_meet_direct;

/* For the library's own use, inside a collective call: the least of all members' values. */
int team_minimum(struct team *team, int32_t *value, const char *call);

/* The same for `bytes` from each member, in the team's order. */
int team_allgather(struct team *team, void *all, const void *own, size_t bytes, const char *call);
