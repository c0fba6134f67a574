/* What a team keeps in the control segment. Each member takes a slot of its own, and finds those of
 * the other members on its machine by the team's key. */
#pragma once

#include "memory/space.h"
#include "team/signature.h"

#define SYNC_LINE_DATA 32
/* Pages that no collective has used cost no memory, so every slot has room for one buffer of the
 * first size, if its team is a pair, or for three of the second. */
#define PAIR_STAGING_BYTES (64 * KIB)
#define STAGING_BYTES (8 * KIB)
/* Up to here all members read all lines, which takes one transfer's time instead of three. */
#define SYNC_FLAT_MOST 6

/* What a member writes when it arrives at a sync: one cache line. */
struct sync_line {
    _Alignas(CACHE_LINE) _Atomic uint32_t round;
    uint32_t step;
    uint64_t values[2];
    _Alignas(16) char data[SYNC_LINE_DATA];
};

/* Two members do better on one line, which the later of them finds complete as it writes its part
 * (peerbench: barrier). Each entry stands for a sync line, which is then read only if needed. */
struct pair_entry {
    _Atomic uint64_t digest; /* a hash of the signature, and the round in the low 16 bits */
    uint64_t data;           /* the first bytes of the line's data */
};

struct team_slot {
    /* Rounds alternate, so that a line can still be read while its owner enters the next. */
    struct {
        _Alignas(CACHE_PAIR) struct sync_line line;
    } rounds[2];
    /* A slot may also hold a branch of the tree. */
    _Alignas(CACHE_PAIR) _Atomic uint32_t arrived;
    _Atomic uint32_t departed; /* members that have left the team */
    _Atomic bool was_found;    /* by another member, which may then go on using it */
    char call[CALL_NAME_MAX];
    _Alignas(CACHE_PAIR) union {
        struct sync_line branch;
        struct pair_entry pair[2][2]; /* by member and round */
    };
};

/* The slots of all PEs of this machine. */
struct slot_table {
    _Atomic uint64_t *keys;
    struct team_slot *slots; /* by slot number, and then by local rank */
    char *staging;
    size_t local_ranks, count; /* the second is of each PE's slots */
};

/* One slot, with its staging buffers, which lie one after the other: two, and one for a branch. */
struct slot_view {
    struct team_slot *slot;
    _Atomic uint64_t *key;
    char *staging;
    size_t number;
};

/* How many teams a PE can belong to at once, active sets and the predefined ones included. They are
 * fewer where the size of files or the address space is capped. */
size_t slots_that_fit(int local_ranks);

size_t slot_table_control_bytes(int local_ranks, size_t count);
void slot_table_open(struct slot_table *table, struct space *space, size_t count);

/* These return false if no slot is free, or none has the key. Members mostly take the same number,
 * so a search begins at the `likely` one. */
bool slot_take(const struct slot_table *table, int local_rank, uint64_t key,
               struct slot_view *view);
bool slot_find(const struct slot_table *table, int local_rank, uint64_t key, size_t likely,
               struct slot_view *view);

/* No other member may read the slot any more. */
void slot_release(const struct slot_view *view);

/* For an owner that has never used its slot. One that another member has found stays taken. */
void slot_withdraw(const struct slot_view *view);
