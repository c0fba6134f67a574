#include "collective/team_slot.h"

#include <string.h>

/* A team's key is made odd. 0 marks a slot that was never used, and ends a search. */
#define KEY_RELEASED 2
#define KEY_RESERVED 4

/* Slots are taken from the front, and most programs have few teams. So the first slots have large
 * staging buffers and the rest small ones, which bounds the address space. Pages that no collective
 * has used cost no memory. */
static const struct {
    size_t slots, bytes;
} tiers[] = {{24, 128 * KIB}, {104, 16 * KIB}, {TEAM_SLOTS - 128, KIB}};

#define STAGING_ALIGNMENT (4 * KIB)

/* An alltoall needs some room for each member. */
static size_t tier_bytes(size_t tier, size_t local_ranks)
{
    return size_max(tiers[tier].bytes, size_round_up(32 * local_ranks, KIB));
}

static size_t staging_total(size_t local_ranks)
{
    size_t total = STAGING_ALIGNMENT;
    for (size_t tier = 0; tier < COUNT_OF(tiers); tier++)
        total += tiers[tier].slots * local_ranks * 2 * tier_bytes(tier, local_ranks);
    return total;
}

size_t slot_table_control_bytes(int local_ranks)
{
    return (size_t)local_ranks * TEAM_SLOTS * (sizeof(uint64_t) + sizeof(struct team_slot)) +
           staging_total((size_t)local_ranks);
}

void slot_table_open(struct slot_table *table, struct space *space)
{
    table->local_ranks = (size_t)space->count;
    size_t slots = table->local_ranks * TEAM_SLOTS;
    table->keys = space_take_control(space, slots * sizeof *table->keys);
    table->slots = space_take_control(space, slots * sizeof *table->slots);
    table->staging = (char *)size_round_up(
        (uintptr_t)space_take_control(space, staging_total(table->local_ranks)), STAGING_ALIGNMENT);
}

/* Keys lie in blocks of one cache line for each PE, so the first teams touch few pages. */
static _Atomic uint64_t *key_of(const struct slot_table *table, int local_rank, size_t number)
{
    const size_t per_line = CACHE_LINE / sizeof(uint64_t);
    size_t line = number / per_line * table->local_ranks + (size_t)local_rank;
    return &table->keys[line * per_line + number % per_line];
}

static struct slot_view view_of(const struct slot_table *table, int local_rank, size_t number)
{
    size_t ranks = table->local_ranks, tier = 0, in_tier = number;
    char *staging = table->staging;
    for (; in_tier >= tiers[tier].slots; in_tier -= tiers[tier++].slots)
        staging += tiers[tier].slots * ranks * 2 * tier_bytes(tier, ranks);
    size_t bytes = tier_bytes(tier, ranks);
    return (struct slot_view){&table->slots[number * ranks + (size_t)local_rank],
                              key_of(table, local_rank, number),
                              staging + (in_tier * ranks + (size_t)local_rank) * 2 * bytes, bytes};
}

bool slot_take(const struct slot_table *table, int local_rank, uint64_t key, struct slot_view *view)
{
    for (size_t number = 0; number < TEAM_SLOTS; number++) {
        _Atomic uint64_t *held = key_of(table, local_rank, number);
        uint64_t found = *held;
        if ((found && found != KEY_RELEASED) ||
            !atomic_compare_exchange_strong(held, &found, KEY_RESERVED))
            continue;
        *view = view_of(table, local_rank, number);
        /* The exchange shows ThreadSanitizer that the slot's last user has left, even if another
         * process released it. */
        atomic_exchange(&view->slot->departed, 0);
        view->slot->rounds[0].line.round = view->slot->rounds[1].line.round = 0;
        memset(view->slot->pair, 0, sizeof view->slot->pair);
        *held = key | 1;
        return true;
    }
    return false;
}

bool slot_find(const struct slot_table *table, int local_rank, uint64_t key, struct slot_view *view)
{
    uint64_t found = KEY_RELEASED;
    for (size_t number = 0; found && number < TEAM_SLOTS; number++) {
        if ((found = *key_of(table, local_rank, number)) == (key | 1)) {
            *view = view_of(table, local_rank, number);
            return true;
        }
    }
    return false;
}

void slot_release(const struct slot_view *view) { *view->key = KEY_RELEASED; }
