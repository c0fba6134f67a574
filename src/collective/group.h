/* The members of a team that share this machine, and how they meet.
 *
 * Each member has a seat on the board. To meet, it writes a note there: one cache line with the
 * round, its signature and a little data. A few members simply read each other's notes. More climb
 * a tree, in which the last to arrive at a branch merges the notes below it and goes on, and all
 * wait for the top. Nobody waits twice, so it also suits more PEs than cores. */
#pragma once

#include "collective/reducer.h"
#include "collective/signature.h"
#include "core/instance.h"

/* Teams that a PE can belong to at once, active sets and the predefined ones included. */
#define SEATS_PER_PE 2048
#define NOTE_DATA 32

struct note {
    _Alignas(CACHE_LINE) _Atomic uint32_t round;
    uint32_t step;
    uint64_t values[2];
    _Alignas(16) char data[NOTE_DATA];
};

/* Two members do better on one line, which the later of them finds complete as it writes its part
 * (peerbench: barrier). A stamp stands for a note, and the note itself is read only if needed. */
struct stamp {
    _Atomic uint64_t mark; /* a hash of the signature, and the round in the low 16 bits */
    uint64_t data;         /* the note's first bytes */
};

struct seat {
    /* Rounds alternate, so that a note can still be read while its owner enters the next. */
    struct {
        _Alignas(CACHE_PAIR) struct note note;
    } rounds[2];
    /* Seat i also holds branch i of the tree. */
    _Alignas(CACHE_PAIR) _Atomic uint32_t arrived;
    _Atomic uint32_t departed; /* never reset */
    char call[CALL_NAME_MAX];
    _Alignas(CACHE_PAIR) union {
        struct note merged;
        struct stamp stamps[2][2]; /* by member and round */
    };
};

/* All seats of the machine. A member finds another's seat by the key that names their team. */
struct seating {
    _Atomic uint64_t *keys;
    struct seat *seats; /* [seat][rank] */
    int local_ranks;
};

struct member {
    int pe;         /* in the job */
    int index;      /* in the team */
    int local_rank; /* on this machine */
    struct seat *seat;
};

struct group {
    struct instance *instance;
    int count, me;
    struct member *members; /* in the team's order */
    uint32_t round;
    const char *call;
    uint64_t key;
    _Atomic uint64_t *key_slot;
};

size_t seating_control_bytes(int local_ranks);
void seating_open(struct seating *seating, struct space *space);

/* Takes a seat under a nonzero key, once all but the seats are filled in. False if none is free. */
bool group_sit(struct group *group, const struct seating *seating, uint64_t key);

/* Waits until every member sits. */
void group_find_others(struct group *group, const struct seating *seating, const char *call);

/* Gives up a seat that no other member has looked for. */
void group_stand(struct group *group);

/* Collective: gives up the seats. */
void group_disband(struct group *group, const char *call);

/* How to merge the members' data: `count` elements, in the members' order. */
struct merge {
    combine_function *combine;
    size_t count, bytes; /* `bytes` of all elements together */
    void *result;        /* NOTE_DATA bytes, aligned for any element */
};

/* Where to put our data for the next meeting. */
static inline void *group_data(const struct group *group)
{
    return group->members[group->me].seat->rounds[(group->round + 1) % 2].note.data;
}

/* The two halves of group_meet(), for a member that has work of its own to do in between. */
void group_arrive(struct group *group, const struct signature *signature, const char *call);
void group_await(const struct group *group, const struct signature *signature,
                 const struct merge *merge);

/* Returns when all members have come, and ends the job if their signatures differ. Stores before
 * it are visible to all after it. `merge` may be NULL. */
static inline void group_meet(struct group *group, const struct signature *signature,
                              const struct merge *merge, const char *call)
{
    group_arrive(group, signature, call);
    group_await(group, signature, merge);
}

static inline void group_finish(struct group *group, const char *call)
{
    group_meet(group, &(struct signature){.step = STEP_FINISH}, NULL, call);
}

/* A member's data at the last meeting. */
static inline const void *group_data_of(const struct group *group, int member)
{
    return group->members[member].seat->rounds[group->round % 2].note.data;
}
