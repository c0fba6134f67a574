#include "check/happens_before.h"

#include "base/hash.h"

#include <string.h>

#define OBJECTS 4096
#define PROBES 8
#define RECORDS 32768
#define SNAPSHOTS 512
#define ACTOR_BITS 11
#define STAMP_BITS 4
/* Fences may use only so many of a record's stamps, which leaves the rest for completions. */
#define FENCE_STAMPS 2

struct object {
    uint64_t key;
    unsigned round;
};

struct hb_pe {
    uint64_t record_count, snapshot_count;
    struct clock all; /* the join of all its snapshots, which stands in for one that is gone */
    struct clock snapshots[SNAPSHOTS];
    struct op_record records[RECORDS];
};

struct hb_control {
    unsigned actors;
    uint16_t pes_of_actors[ACTORS_MAX];
    struct object objects[OBJECTS];
    struct clock clocks[OBJECTS];
    struct hb_pe pes[];
};

size_t hb_control_bytes(int count)
{
    return sizeof(struct hb_control) + (size_t)count * sizeof(struct hb_pe);
}

bool hb_add_actor(const struct happens_before *hb, struct actor *actor)
{
    if (hb->control->actors == ACTORS_MAX)
        return false;
    *actor = (struct actor){.id = hb->control->actors++};
    actor->clock.ticks[actor->id] = 1;
    hb->control->pes_of_actors[actor->id] = (uint16_t)hb->pe;
    return true;
}

int hb_pe_of(const struct happens_before *hb, unsigned actor)
{
    return hb->control->pes_of_actors[actor];
}

static bool clock_join(const struct happens_before *hb, struct clock *into,
                       const struct clock *from)
{
    bool changed = false;
    for (unsigned i = 0, count = hb->control->actors; i < count; i++) {
        if (from->ticks[i] > into->ticks[i]) {
            into->ticks[i] = from->ticks[i];
            changed = true;
        }
    }
    return changed;
}

static void actor_changed(struct actor *actor)
{
    actor->snapshot = 0;
    actor->changes++;
}

void hb_join(const struct happens_before *hb, struct actor *actor, const struct clock *clock)
{
    if (clock_join(hb, &actor->clock, clock))
        actor_changed(actor);
}

/* A key whose slots are all taken shares the first of them. Returns OBJECTS if the key has no slot
 * and `take` is false. */
static size_t object_find(struct hb_control *control, uint64_t key, bool take)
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

void hb_release(const struct happens_before *hb, struct actor *actor, uint64_t key)
{
    clock_join(hb, &hb->control->clocks[object_find(hb->control, key, true)], &actor->clock);
    actor->clock.ticks[actor->id]++;
}

void hb_acquire(const struct happens_before *hb, struct actor *actor, uint64_t key)
{
    size_t object = object_find(hb->control, key, false);
    if (object < OBJECTS)
        hb_join(hb, actor, &hb->control->clocks[object]);
}

static uint64_t round_key(uint64_t key, unsigned round) { return round % 2 ? ~key : key; }

unsigned hb_arrive(const struct happens_before *hb, struct actor *actor, uint64_t key,
                   bool releases)
{
    unsigned round = hb->control->objects[object_find(hb->control, key, true)].round;
    if (releases)
        hb_release(hb, actor, round_key(key, round));
    return round;
}

void hb_leave(const struct happens_before *hb, struct actor *actor, uint64_t key, unsigned round)
{
    struct object *object = &hb->control->objects[object_find(hb->control, key, true)];
    /* A barrier that shares its slot cannot count its rounds, and stays in the first. */
    if (object->key == key && object->round == round)
        object->round++;
    hb_acquire(hb, actor, round_key(key, round));
    if (object->key != key)
        hb_acquire(hb, actor, round_key(key, round + 1));
}

static struct hb_pe *table_of(const struct happens_before *hb, uint64_t name)
{
    return &hb->control->pes[name % (1U << PE_BITS)];
}

/* The skips form a skew-binary list: two skips of one length merge into the next. */
static void lane_append(const struct happens_before *hb, struct op_record *record, uint64_t *lane)
{
    const struct op_record *last = hb_find(hb, *lane), *far = last ? hb_find(hb, last->skip) : NULL;
    bool merges = far && far->skip_level == last->skip_level;
    record->previous = *lane;
    record->skip = merges ? far->skip : *lane;
    record->skip_level = merges ? last->skip_level + 1 : 0;
    *lane = record->name;
}

struct op_record *hb_record(const struct happens_before *hb, struct actor *actor, uint64_t *lane)
{
    struct hb_pe *table = &hb->control->pes[hb->pe];
    if (!actor->snapshot || table->snapshot_count - actor->snapshot >= SNAPSHOTS / 2) {
        actor->snapshot = ++table->snapshot_count;
        memcpy(&table->snapshots[actor->snapshot % SNAPSHOTS], &actor->clock,
               hb->control->actors * sizeof *actor->clock.ticks);
        clock_join(hb, &table->all, &actor->clock);
    }
    uint64_t number = ++table->record_count;
    struct op_record *record = &table->records[number % RECORDS];
    *record = (struct op_record){.name = number << PE_BITS | (uint64_t)hb->pe,
                                 .snapshot = actor->snapshot,
                                 .tick = actor->clock.ticks[actor->id]++,
                                 .actor = (uint16_t)actor->id};
    table->all.ticks[actor->id] = record->tick;
    lane_append(hb, record, lane);
    return record;
}

struct op_record *hb_find(const struct happens_before *hb, uint64_t name)
{
    struct op_record *record = &table_of(hb, name)->records[(name >> PE_BITS) % RECORDS];
    return name && record->name == name ? record : NULL;
}

/* Here and below, a NULL actor stands for every actor. */
static bool is_known(const struct op_record *record, const struct actor *actor, unsigned scopes)
{
    for (size_t i = 0; actor && i < COUNT_OF(record->stamps) && record->stamps[i]; i++) {
        uint64_t stamp = record->stamps[i], who = (stamp >> STAMP_BITS) % ACTORS_MAX;
        if (stamp & scopes && stamp >> (STAMP_BITS + ACTOR_BITS) <= actor->clock.ticks[who])
            return true;
    }
    return record->overflowed & scopes;
}

/* Returns the actor, or NULL if the record has no free stamp. The scope then holds for every actor,
 * so the caller must stamp the operations that it covers for every actor too. */
static const struct actor *stamp(struct op_record *record, const struct actor *actor,
                                 enum stamp_scope scope)
{
    if (is_known(record, actor, scope))
        return actor;
    unsigned scopes = scope == STAMP_FENCE ? scope : scope | STAMP_SELF;
    size_t room = scope == STAMP_FENCE ? FENCE_STAMPS : COUNT_OF(record->stamps);
    for (size_t i = 0; actor && i < room; i++) {
        uint64_t now = actor->clock.ticks[actor->id] << ACTOR_BITS | actor->id;
        if (!record->stamps[i] || record->stamps[i] >> STAMP_BITS == now) {
            record->stamps[i] |= now << STAMP_BITS | scopes;
            return actor;
        }
    }
    record->overflowed |= scopes;
    return NULL;
}

bool hb_knows(const struct happens_before *hb, const struct actor *actor, uint64_t name,
              unsigned scopes)
{
    const struct op_record *record = hb_find(hb, name);
    return !record || is_known(record, actor, scopes);
}

/* Stamps an operation and all earlier ones of its lane. `scope` is STAMP_LANE or STAMP_FENCE. */
static void stamp_lane(const struct happens_before *hb, const struct actor *actor, uint64_t name,
                       enum stamp_scope scope)
{
    for (struct op_record *record;
         (record = hb_find(hb, name)) && !is_known(record, actor, scope | STAMP_LANE);
         name = record->previous)
        actor = stamp(record, actor, scope);
}

/* Stamps as complete what hb_add_fenced() has named. */
static void stamp_fenced(const struct happens_before *hb, const struct actor *actor, uint64_t name)
{
    for (struct op_record *record;
         (record = hb_find(hb, name)) && record->joined && !is_known(record, actor, STAMP_LANE);
         name = record->previous) {
        actor = stamp(record, actor, STAMP_LANE);
        stamp_lane(hb, actor, record->joined, STAMP_LANE);
    }
    stamp_lane(hb, actor, name, STAMP_LANE);
}

static bool knows_fence(const struct actor *actor, const struct op_record *record)
{
    return is_known(record, actor, STAMP_FENCE | STAMP_LANE);
}

/* The last record of a lane for which `knows` holds. It then holds for all earlier ones. */
static uint64_t lane_search(const struct happens_before *hb, const struct actor *actor,
                            uint64_t name,
                            bool (*knows)(const struct actor *, const struct op_record *))
{
    for (const struct op_record *record; (record = hb_find(hb, name)) && !knows(actor, record);) {
        const struct op_record *far = hb_find(hb, record->skip);
        name = far && !knows(actor, far) ? record->skip : record->previous;
    }
    return name;
}

void hb_quiet(const struct happens_before *hb, struct actor *actor, uint64_t lane)
{
    stamp_lane(hb, actor, lane_search(hb, actor, lane, hb_knows_call), STAMP_LANE);
}

void hb_fence(const struct happens_before *hb, struct actor *actor, uint64_t lane)
{
    stamp_lane(hb, actor, lane_search(hb, actor, lane, hb_knows_call), STAMP_FENCE);
    actor->changes++;
}

uint64_t hb_add_fenced(const struct happens_before *hb, struct actor *actor, uint64_t fenced,
                       uint64_t lane)
{
    uint64_t last = lane_search(hb, actor, lane, knows_fence);
    if (hb_knows(hb, actor, last, STAMP_LANE))
        return fenced;
    if (!fenced)
        return last;
    hb_record(hb, actor, &fenced)->joined = last;
    return fenced;
}

void hb_learn_fenced(const struct happens_before *hb, struct actor *actor, uint64_t fenced)
{
    stamp_fenced(hb, actor, fenced);
}

/* The actor learns all that the update's thread had done before the call. */
static void join_issuer(const struct happens_before *hb, struct actor *actor, uint64_t name)
{
    const struct hb_pe *table = table_of(hb, name);
    const struct op_record *record = hb_find(hb, name);
    if (record && hb_knows_call(actor, record))
        return;
    if (!record || table->snapshot_count - record->snapshot >= SNAPSHOTS) {
        hb_join(hb, actor, &table->all);
        return;
    }
    hb_join(hb, actor, &table->snapshots[record->snapshot % SNAPSHOTS]);
    actor->clock.ticks[record->actor] = record->tick;
    actor_changed(actor);
}

/* The oldest update on a word that is still held back, or NULL. */
static const struct op_record *find_oldest_held(const struct happens_before *hb,
                                                const struct actor *actor, uint64_t name)
{
    const struct op_record *oldest = NULL;
    for (const struct op_record *record;
         (record = hb_find(hb, name)) && !is_known(record, actor, STAMP_WORD);
         name = record->on_word)
        oldest = record->held ? record : oldest;
    return oldest;
}

void hb_learn_update(const struct happens_before *hb, struct actor *actor, uint64_t name,
                     bool chain)
{
    const struct actor *stamper = actor;
    /* A held update has not been seen, so the updates after it say nothing about the word. */
    const struct op_record *held = chain ? find_oldest_held(hb, actor, name) : NULL;
    join_issuer(hb, actor, name);
    for (struct op_record *record; (record = hb_find(hb, name)); name = record->on_word) {
        if (is_known(record, stamper, STAMP_WORD))
            break;
        join_issuer(hb, actor, name);
        if (!record->held || (chain && !held)) {
            stamper = stamp(record, stamper, chain && !held ? STAMP_WORD : STAMP_SELF);
            struct op_record *payload = hb_find(hb, record->payload);
            if (payload)
                stamp(payload, stamper, STAMP_SELF);
        }
        stamp_fenced(hb, stamper, record->fenced);
        held = record == held ? NULL : held;
        if (!chain)
            break;
    }
}
