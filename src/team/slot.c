#include "team/slot.h"

#include <string.h>

/* A team's key is made odd. 0 marks a slot that was never used, and ends a search. */
#define KEY_RELEASED 2
#define KEY_RESERVED 4

#define SLOTS_MOST 2048
#define SLOTS_LEAST 16
/* The slots take no more than this part of the address space. */
#define ADDRESS_SPACE_PARTS 8
#define STAGING_ALIGNMENT (4 * KIB)

static size_t staging_total(size_t local_ranks, size_t count)
{
    return STAGING_ALIGNMENT + count * local_ranks * PAIR_STAGING_BYTES;
}

size_t slot_table_control_bytes(int local_ranks, size_t count)
{
    return (size_t)local_ranks * count * (sizeof(uint64_t) + sizeof(struct team_slot)) +
           staging_total((size_t)local_ranks, count);
}

size_t slots_that_fit(int local_ranks)
{
    size_t count = SLOTS_MOST;
    for (size_t bytes; count > SLOTS_LEAST; count /= 2)
        if ((bytes = slot_table_control_bytes(local_ranks, count)) <= memfd_largest() / 2 &&
            window_fits(ADDRESS_SPACE_PARTS * bytes))
            break;
    return count;
}

void slot_table_open(struct slot_table *table, struct space *space, size_t count)
{
    table->local_ranks = (size_t)space->count;
    table->count = count;
    size_t slots = table->local_ranks * count;
    table->keys = space_take_control(space, slots * sizeof *table->keys);
    table->slots = space_take_control(space, slots * sizeof *table->slots);
    table->staging = (char *)size_round_up(
        (uintptr_t)space_take_control(space, staging_total(table->local_ranks, count)),
        STAGING_ALIGNMENT);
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
    size_t index = number * table->local_ranks + (size_t)local_rank;
    return (struct slot_view){&table->slots[index], key_of(table, local_rank, number),
                              table->staging + index * PAIR_STAGING_BYTES, number};
}

bool slot_take(const struct slot_table *table, int local_rank, uint64_t key, struct slot_view *view)
{
    for (size_t number = 0; number < table->count; number++) {
        _Atomic uint64_t *held = key_of(table, local_rank, number);
        uint64_t found = *held;
        if ((found && found != KEY_RELEASED) ||
            !atomic_compare_exchange_strong(held, &found, KEY_RESERVED))
            continue;
        *view = view_of(table, local_rank, number);
        /* The exchange shows ThreadSanitizer that the slot's last user has left, even if another
         * process released it. */
        atomic_exchange(&view->slot->departed, 0);
        view->slot->was_found = false;
        view->slot->rounds[0].line.round = view->slot->rounds[1].line.round = 0;
        memset(view->slot->pair, 0, sizeof view->slot->pair);
        *held = key | 1;
        return true;
    }
    return false;
}

/* Either this sees that the key has gone, or slot_withdraw() sees the mark. */
static bool mark_found(const struct slot_view *view, uint64_t key)
{
    /* The load shows ThreadSanitizer what the exchange in slot_take() does for the owner. */
    (void)atomic_load(&view->slot->departed);
    if (!view->slot->was_found)
        view->slot->was_found = true;
    return *view->key == (key | 1);
}

bool slot_find(const struct slot_table *table, int local_rank, uint64_t key, size_t likely,
               struct slot_view *view)
{
    *view = view_of(table, local_rank, likely);
    if (*view->key == (key | 1))
        return mark_found(view, key);
    uint64_t found = KEY_RELEASED;
    for (size_t number = 0; found && number < table->count; number++) {
        if ((found = *key_of(table, local_rank, number)) == (key | 1)) {
            *view = view_of(table, local_rank, number);
            return mark_found(view, key);
        }
    }
    return false;
}

void slot_release(const struct slot_view *view) { *view->key = KEY_RELEASED; }

void slot_withdraw(const struct slot_view *view)
{
    *view->key = KEY_RESERVED;
    if (!view->slot->was_found)
        slot_release(view);
}
