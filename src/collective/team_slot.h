/* What a team keeps in the control segment. Each member takes a slot of its own, and finds those of
 * the other members on its machine by the team's key. */
#pragma once

#include "collective/signature.h"
#include "memory/space.h"

/* Teams that a PE can belong to at once, active sets and the predefined ones included. */
#define TEAM_SLOTS 2048
#define SYNC_LINE_DATA 32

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
    /* Member i's slot also holds branch i of the tree. */
    _Alignas(CACHE_PAIR) _Atomic uint32_t arrived;
    _Atomic uint32_t departed; /* members that have left the team */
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
    size_t local_ranks;
};

/* One slot, with its two staging buffers, which lie one after the other. */
struct slot_view {
    struct team_slot *slot;
    _Atomic uint64_t *key;
    char *staging;
    size_t staging_bytes; /* of each */
};

size_t slot_table_control_bytes(int local_ranks);
void slot_table_open(struct slot_table *table, struct space *space);

/* These return false if no slot is free, or none has the key. */
bool slot_take(const struct slot_table *table, int local_rank, uint64_t key,
               struct slot_view *view);
bool slot_find(const struct slot_table *table, int local_rank, uint64_t key,
               struct slot_view *view);

/* No other member may read the slot any more. */
void slot_release(const struct slot_view *view);
