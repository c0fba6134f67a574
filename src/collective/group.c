#include "collective/group.h"

#include "base/hash.h"

/* Up to here all read all notes, which takes one transfer's time instead of three. */
#define FLAT_MOST 6
#define BRANCHING 8

size_t seating_control_bytes(int local_ranks)
{
    return (size_t)local_ranks * SEATS_PER_PE * (sizeof(uint64_t) + sizeof(struct seat));
}

void seating_open(struct seating *seating, struct space *space)
{
    size_t seats = (size_t)space->count * SEATS_PER_PE;
    seating->keys = space_take_control(space, seats * sizeof *seating->keys);
    seating->seats = space_take_control(space, seats * sizeof *seating->seats);
    seating->local_ranks = space->count;
}

/* Keys lie in blocks of one cache line for each rank, so the first teams touch few pages. */
static _Atomic uint64_t *seating_key(const struct seating *seating, int local_rank, size_t seat)
{
    const size_t per_line = CACHE_LINE / sizeof(uint64_t);
    return &seating->keys[(seat / per_line * (size_t)seating->local_ranks + (size_t)local_rank) *
                              per_line +
                          seat % per_line];
}

static struct seat *seating_seat(const struct seating *seating, int local_rank, size_t seat)
{
    return &seating->seats[seat * (size_t)seating->local_ranks + (size_t)local_rank];
}

static void group_ring_all(const struct group *group)
{
    for (int i = 0; i < group->count; i++)
        doorbell_ring(node_doorbell(&group->instance->node, group->members[i].local_rank));
}

/* Real keys are odd. 0 is a seat that was never used, and ends a search. */
#define KEY_VACATED 2
#define KEY_RESERVED 4

bool group_sit(struct group *group, const struct seating *seating, uint64_t key)
{
    struct member *me = &group->members[group->me];
    for (size_t seat = 0; seat < SEATS_PER_PE; seat++) {
        _Atomic uint64_t *slot = seating_key(seating, me->local_rank, seat);
        uint64_t found = *slot;
        if ((found && found != KEY_VACATED) ||
            !atomic_compare_exchange_strong(slot, &found, KEY_RESERVED))
            continue;
        me->seat = seating_seat(seating, me->local_rank, seat);
        me->seat->rounds[0].note.round = me->seat->rounds[1].note.round = 0;
        memset(me->seat->stamps, 0, sizeof me->seat->stamps);
        group->key_slot = slot;
        *slot = group->key = key | 1;
        return true;
    }
    return false;
}

static struct seat *seating_find(const struct seating *seating, int local_rank, uint64_t key)
{
    for (size_t seat = 0; seat < SEATS_PER_PE; seat++) {
        uint64_t found = *seating_key(seating, local_rank, seat);
        if (found == key)
            return seating_seat(seating, local_rank, seat);
        if (!found)
            break;
    }
    return NULL;
}

static const void *member_describe(const void *subject, char *text, size_t room)
{
    snprintf(text, room, "PE %d has not arrived", ((const struct member *)subject)->pe);
    return NULL;
}

void group_find_others(struct group *group, const struct seating *seating, const char *call)
{
    for (struct member *member = group->members; member < group->members + group->count; member++) {
        struct wait wait = instance_wait(group->instance, call);
        wait_describe(&wait, member_describe, member);
        WAIT_UNTIL(&wait, member->seat = seating_find(seating, member->local_rank, group->key));
    }
}

void group_stand(struct group *group) { *group->key_slot = KEY_VACATED; }

void group_disband(struct group *group, const char *call)
{
    /* A seat can be reused only when nobody reads it any more, which a meeting cannot tell. */
    _Atomic uint32_t *departed = &group->members[0].seat->departed;
    uint32_t before = *departed;
    group_meet(group, &(struct signature){.step = STEP_DESTROY}, NULL, call);
    if (++*departed - before == (uint32_t)group->count)
        group_ring_all(group);
    struct wait wait = instance_wait(group->instance, call);
    WAIT_UNTIL(&wait, *departed - before >= (uint32_t)group->count);
    group_stand(group);
}

static struct note *member_note(const struct group *group, int member)
{
    return &group->members[member].seat->rounds[group->round % 2].note;
}

static bool notes_agree(const struct note *a, const struct note *b)
{
    return a->step == b->step && a->values[0] == b->values[0] && a->values[1] == b->values[1];
}

static struct claim member_claim(const struct group *group, int member)
{
    const struct note *note = member_note(group, member);
    return (struct claim){group->members[member].pe,
                          {note->step, {note->values[0], note->values[1]}},
                          group->members[member].seat->call};
}

static _Noreturn void group_reject(const struct group *group)
{
    int other = 0;
    while (other < group->count - 1 &&
           (member_note(group, other)->round != group->round ||
            notes_agree(member_note(group, other), member_note(group, group->me))))
        other++;
    signature_reject(member_claim(group, group->me), member_claim(group, other));
}

static const void *group_describe(const void *subject, char *text, size_t room)
{
    enum { NAMED_MOST = 12 };
    const struct group *group = subject;
    int absent = 0, used = snprintf(text, room, "not arrived: PE");
    for (int i = 0; i < group->count; i++)
        if (member_note(group, i)->round != group->round && absent++ < NAMED_MOST)
            used += snprintf(text + used, room - (size_t)used, "%s %d", absent > 1 ? "," : "",
                             group->members[i].pe);
    if (absent > NAMED_MOST)
        snprintf(text + used, room - (size_t)used, " and %d more", absent - NAMED_MOST);
    return NULL;
}

ALWAYS_INLINE void note_await(const struct group *group, const struct note *note)
{
    /* Pairs with the release in note_post(). */
    struct wait wait = instance_wait(group->instance, group->call);
    wait_describe(&wait, group_describe, group);
    WAIT_UNTIL(&wait, atomic_load_explicit(&note->round, memory_order_acquire) == group->round);
}

static void note_post(struct note *note, uint32_t round, const struct signature *signature)
{
    note->step = signature->step;
    note->values[0] = signature->values[0];
    note->values[1] = signature->values[1];
    atomic_store_explicit(&note->round, round, memory_order_release);
}

static void note_merge(const struct merge *merge, void *into, const struct note *note, bool first)
{
    if (first)
        memcpy(into, note->data, NOTE_DATA);
    else
        merge->combine(into, into, note->data, merge->count);
}

static struct stamp *member_stamp(const struct group *group, int member)
{
    return &group->members[0].seat->stamps[member][group->round % 2];
}

static uint64_t stamp_mark(const struct group *group, const struct signature *signature)
{
    uint64_t hash = (signature->step * HASH_SPREAD ^ signature->values[0]) * HASH_SPREAD;
    hash = (hash ^ hash >> 32 ^ signature->values[1]) * HASH_SPREAD;
    return (hash & ~(uint64_t)UINT16_MAX) | (uint16_t)group->round;
}

static void stamp_post(const struct group *group, const struct signature *signature)
{
    struct stamp *stamp = member_stamp(group, group->me);
    memcpy(&stamp->data, member_note(group, group->me)->data, sizeof stamp->data);
    atomic_store_explicit(&stamp->mark, stamp_mark(group, signature), memory_order_release);
}

static void meet_pair(const struct group *group, const struct signature *signature,
                      const struct merge *merge)
{
    const struct stamp *theirs = member_stamp(group, 1 - group->me);
    uint64_t mark, expected = stamp_mark(group, signature);
    struct wait wait = instance_wait(group->instance, group->call);
    wait_describe(&wait, group_describe, group);
    /* Pairs with the release in stamp_post(). */
    WAIT_UNTIL(&wait, (uint16_t)(mark = atomic_load_explicit(
                                     &theirs->mark, memory_order_acquire)) == (uint16_t)expected);
    if (UNLIKELY(mark != expected))
        group_reject(group);
    if (!merge)
        return;
    _Alignas(16) uint64_t small = theirs->data;
    const void *data[2];
    data[group->me] = group_data_of(group, group->me);
    data[1 - group->me] =
        merge->bytes <= sizeof small ? &small : group_data_of(group, 1 - group->me);
    merge->combine(merge->result, data[0], data[1], merge->count);
}

static void meet_flat(const struct group *group, const struct merge *merge)
{
    const struct note *mine = member_note(group, group->me);
    for (int i = 0; i < group->count; i++) {
        const struct note *note = member_note(group, i);
        note_await(group, note);
        if (UNLIKELY(!notes_agree(note, mine)))
            group_reject(group);
        if (merge)
            note_merge(merge, merge->result, note, i == 0);
    }
}

/* Branches are numbered level by level from the bottom, so the top is the last. */
static void meet_tree(const struct group *group, const struct signature *signature,
                      const struct merge *merge)
{
    const struct member *members = group->members;
    bool climbing = true;
    int below = -1, level = 0, position = group->me; /* `below` and `level` are first branches */
    for (int width = group->count; width > 1; width = (width + BRANCHING - 1) / BRANCHING) {
        int first = position / BRANCHING * BRANCHING;
        int children = width - first < BRANCHING ? width - first : BRANCHING;
        position /= BRANCHING;
        struct seat *branch = members[level + position].seat;
        climbing = climbing && ++branch->arrived == (uint32_t)children;
        for (int i = first; climbing && i < first + children; i++) {
            const struct note *note =
                below < 0 ? member_note(group, i) : &members[below + i].seat->merged;
            if (UNLIKELY(!notes_agree(note, member_note(group, group->me))))
                group_reject(group);
        }
        /* Only the top combines, so the order is the team's, as it is for larger arrays. */
        for (int i = 0; climbing && merge && width <= BRANCHING && i < group->count; i++)
            note_merge(merge, branch->merged.data, member_note(group, i), i == 0);
        if (climbing) {
            atomic_store_explicit(&branch->arrived, 0, memory_order_relaxed);
            note_post(&branch->merged, group->round, signature);
        }
        below = level;
        level += (width + BRANCHING - 1) / BRANCHING;
    }
    const struct note *top = &members[below].seat->merged;
    if (climbing)
        group_ring_all(group);
    note_await(group, top);
    if (merge)
        note_merge(merge, merge->result, top, true);
}

void group_arrive(struct group *group, const struct signature *signature, const char *call)
{
    if (UNLIKELY(call != group->call)) {
        group->call = call;
        memcpy(group->members[group->me].seat->call, call, strnlen(call, CALL_NAME_MAX - 1) + 1);
    }
    group->round++;
    note_post(member_note(group, group->me), group->round, signature);
    if (group->count == 2)
        stamp_post(group, signature);
    if (group->count <= FLAT_MOST)
        group_ring_all(group);
}

void group_await(const struct group *group, const struct signature *signature,
                 const struct merge *merge)
{
    if (group->count == 2)
        meet_pair(group, signature, merge);
    else if (group->count <= FLAT_MOST)
        meet_flat(group, merge);
    else
        meet_tree(group, signature, merge);
}
