#include "check/vector_clock.h"

#include "base/hash.h"

#include <string.h>

#define OBJECTS 4096
#define PROBES 8
#define RECORDS 32768
#define SNAPSHOTS 512
#define ACTOR_BITS 11
#define REACH_BITS 3

struct object {
    uint64_t key;
    unsigned round;
};

struct order_pe {
    uint64_t record_count, snapshot_count;
    struct clock all; /* all that its operations have ever published */
    struct clock snapshots[SNAPSHOTS];
    struct record records[RECORDS];
};

struct order_control {
    unsigned actors;
    uint16_t local_ranks[ACTORS_MAX];
    struct object objects[OBJECTS];
    struct clock clocks[OBJECTS];
    struct order_pe pes[];
};

size_t order_control_bytes(int count)
{
    return sizeof(struct order_control) + (size_t)count * sizeof(struct order_pe);
}

bool order_enlist(const struct order *order, struct actor *actor)
{
    if (order->control->actors == ACTORS_MAX)
        return false;
    *actor = (struct actor){.id = order->control->actors++};
    actor->clock.ticks[actor->id] = 1;
    order->control->local_ranks[actor->id] = (uint16_t)order->local_rank;
    return true;
}

int order_rank_of(const struct order *order, unsigned actor)
{
    return order->control->local_ranks[actor];
}

static bool clock_join(const struct order *order, struct clock *into, const struct clock *from)
{
    bool changed = false;
    for (unsigned i = 0, count = order->control->actors; i < count; i++) {
        if (from->ticks[i] > into->ticks[i]) {
            into->ticks[i] = from->ticks[i];
            changed = true;
        }
    }
    return changed;
}

void order_join(const struct order *order, struct actor *actor, const struct clock *clock)
{
    if (clock_join(order, &actor->clock, clock))
        actor->snapshot = 0;
}

/* When its places are all taken, a key shares the first of them. Returns OBJECTS if it has none
 * and is not to `take` one. */
static size_t object_find(struct order_control *control, uint64_t key, bool take)
{
    size_t first = (key * HASH_SPREAD >> 32) % OBJECTS;
    for (size_t probe = 0; probe < PROBES; probe++) {
        struct object *object = &control->objects[(first + probe) % OBJECTS];
        if (!object->key && !take)
            return OBJECTS;
        if (!object->key || object->key == key) {
            object->key = key;
            return (first + probe) % OBJECTS;
        }
    }
    return first;
}

void order_release(const struct order *order, struct actor *actor, uint64_t key)
{
    clock_join(order, &order->control->clocks[object_find(order->control, key, true)],
               &actor->clock);
    actor->clock.ticks[actor->id]++;
}

void order_acquire(const struct order *order, struct actor *actor, uint64_t key)
{
    size_t object = object_find(order->control, key, false);
    if (object < OBJECTS)
        order_join(order, actor, &order->control->clocks[object]);
}

static uint64_t round_key(uint64_t key, unsigned round) { return round % 2 ? ~key : key; }

unsigned order_arrive(const struct order *order, struct actor *actor, uint64_t key, bool tells)
{
    unsigned round = order->control->objects[object_find(order->control, key, true)].round;
    if (tells)
        order_release(order, actor, round_key(key, round));
    return round;
}

void order_leave(const struct order *order, struct actor *actor, uint64_t key, unsigned round)
{
    struct object *object = &order->control->objects[object_find(order->control, key, true)];
    /* A barrier that shares its place cannot count its rounds, and stays in the first. */
    if (object->key == key && object->round == round)
        object->round++;
    order_acquire(order, actor, round_key(key, round));
    if (object->key != key)
        order_acquire(order, actor, round_key(key, round + 1));
}

static struct order_pe *pe_of(const struct order *order, uint64_t name)
{
    return &order->control->pes[name % (1U << RANK_BITS)];
}

struct record *order_record(const struct order *order, struct actor *actor)
{
    struct order_pe *pe = &order->control->pes[order->local_rank];
    if (!actor->snapshot || pe->snapshot_count - actor->snapshot >= SNAPSHOTS / 2) {
        actor->snapshot = ++pe->snapshot_count;
        memcpy(&pe->snapshots[actor->snapshot % SNAPSHOTS], &actor->clock,
               order->control->actors * sizeof *actor->clock.ticks);
        clock_join(order, &pe->all, &actor->clock);
    }
    uint64_t number = ++pe->record_count;
    struct record *record = &pe->records[number % RECORDS];
    *record = (struct record){.name = number << RANK_BITS | (uint64_t)order->local_rank,
                              .snapshot = actor->snapshot,
                              .tick = actor->clock.ticks[actor->id]++,
                              .actor = (uint16_t)actor->id};
    pe->all.ticks[actor->id] = record->tick;
    return record;
}

struct record *order_find(const struct order *order, uint64_t name)
{
    struct record *record = &pe_of(order, name)->records[(name >> RANK_BITS) % RECORDS];
    return name && record->name == name ? record : NULL;
}

/* No actor stands for all of them, here and below. */
static bool is_known(const struct record *record, const struct actor *actor, enum reach reach)
{
    for (size_t i = 0; actor && i < COUNT_OF(record->stamps) && record->stamps[i]; i++) {
        uint64_t stamp = record->stamps[i], who = (stamp >> REACH_BITS) % ACTORS_MAX;
        if (stamp & reach && stamp >> (REACH_BITS + ACTOR_BITS) <= actor->clock.ticks[who])
            return true;
    }
    return record->forgotten & reach;
}

/* Returns the actor, or NULL if the record had to be forgotten. All that the stamp would have
 * vouched for must then be forgotten too. */
static const struct actor *stamp(struct record *record, const struct actor *actor, enum reach reach)
{
    if (is_known(record, actor, reach))
        return actor;
    for (size_t i = 0; actor && i < COUNT_OF(record->stamps); i++) {
        uint64_t now = actor->clock.ticks[actor->id] << ACTOR_BITS | actor->id;
        if (!record->stamps[i] || record->stamps[i] >> REACH_BITS == now) {
            record->stamps[i] |= now << REACH_BITS | reach | REACH_SELF;
            return actor;
        }
    }
    record->forgotten |= reach | REACH_SELF;
    return NULL;
}

bool order_knows(const struct order *order, const struct actor *actor, uint64_t name)
{
    const struct record *record = order_find(order, name);
    return !record || is_known(record, actor, REACH_SELF);
}

static void stamp_lane(const struct order *order, const struct actor *actor, uint64_t name)
{
    for (struct record *record;
         (record = order_find(order, name)) && !is_known(record, actor, REACH_LANE);
         name = record->in_lane)
        actor = stamp(record, actor, REACH_LANE);
}

void order_learn_lane(const struct order *order, struct actor *actor, uint64_t name)
{
    stamp_lane(order, actor, name);
}

/* All that the update's thread had done before the call. */
static void join_issuer(const struct order *order, struct actor *actor, uint64_t name)
{
    const struct order_pe *pe = pe_of(order, name);
    const struct record *record = order_find(order, name);
    if (record && actor->clock.ticks[record->actor] >= record->tick)
        return;
    if (!record || pe->snapshot_count - record->snapshot >= SNAPSHOTS) {
        order_join(order, actor, &pe->all);
        return;
    }
    order_join(order, actor, &pe->snapshots[record->snapshot % SNAPSHOTS]);
    actor->clock.ticks[record->actor] = record->tick;
    actor->snapshot = 0;
}

void order_learn_update(const struct order *order, struct actor *actor, uint64_t name, bool chain)
{
    const struct actor *stamper = actor;
    join_issuer(order, actor, name);
    for (struct record *record; (record = order_find(order, name)); name = record->on_word) {
        if (is_known(record, stamper, REACH_WORD))
            break;
        join_issuer(order, actor, name);
        stamper = stamp(record, stamper, chain ? REACH_WORD : REACH_SELF);
        struct record *payload = order_find(order, record->payload);
        if (payload)
            stamp(payload, stamper, REACH_SELF);
        stamp_lane(order, stamper, record->fenced);
        if (!chain)
            break;
    }
}
