#include "team/sync.h"

#include "base/hash.h"
#include "team/team.h"

#include <stdio.h>

static void ring_others(const struct sync *sync)
{
    for (int i = 0; i < sync->count; i++)
        if (i != sync->me)
            doorbell_ring(node_doorbell(&sync->instance->node, sync->members[i].local_rank));
}

/* A branch lies in the slot of the first member of its second half, which no other branch shares.
 */
static int holder_of(const struct sync *sync, int depth, int group)
{
    return span_half(span_group(sync->count, depth, group), true).first;
}

static void find_way(struct sync *sync)
{
    int depth = span_depth(sync->count, SPAN_BRANCHES),
        group = span_group_of(sync->count, depth, sync->me);
    struct span lowest = span_group(sync->count, depth, group);
    struct branch *branch = sync->way;
    *branch = (struct branch){holder_of(sync, depth, group), .count = lowest.count};
    for (int i = 0; i < lowest.count; i++)
        branch->children[i] = lowest.first + i;
    for (int bits; (bits = depth < SPAN_LEVEL_BITS ? depth : SPAN_LEVEL_BITS); depth -= bits) {
        group >>= bits;
        *++branch = (struct branch){holder_of(sync, depth - bits, group), .count = 1 << bits};
        for (int i = 0; i < branch->count; i++)
            branch->children[i] = holder_of(sync, depth, group << bits | i);
    }
    sync->levels = (int)(branch - sync->way) + 1;
}

bool sync_open(struct sync *sync, struct instance *instance, const int *pes, int size,
               const struct slot_table *table, uint64_t key, const char *call)
{
    sync->instance = instance;
    sync->members =
        error_calloc(size_min((size_t)size, table->local_ranks), sizeof *sync->members, call);
    for (int i = 0; i < size; i++) {
        if (pes[i] == instance->pe)
            sync->me = sync->count;
        if (instance->local_ranks[pes[i]] >= 0)
            sync->members[sync->count++] =
                (struct member){.pe = pes[i], .local_rank = instance->local_ranks[pes[i]]};
    }
    sync->is_pair = sync->count == 2 && !(instance->settings.flipped & SHORTCUT_PAIR);
    if (sync->count > SYNC_FLAT_MOST)
        find_way(sync);
    if (!slot_take(table, instance->space.local_rank, key, &sync->members[sync->me].view))
        return false;
    ring_others(sync);
    return true;
}

bool sync_connect(struct sync *sync, const struct slot_table *table, uint64_t key)
{
    for (; sync->found < sync->count; sync->found++) {
        struct member *member = &sync->members[sync->found];
        if (sync->found != sync->me &&
            !slot_find(table, member->local_rank, key, sync->members[sync->me].view.number,
                       &member->view))
            return false;
    }
    return true;
}

void sync_leave(struct sync *sync)
{
    if (!sync->round)
        slot_withdraw(&sync->members[sync->me].view);
    for (int i = 0; sync->round && i < sync->count; i++)
        if (++sync_slot(sync, i)->departed == (uint32_t)sync->count)
            slot_release(&sync->members[i].view);
}

static struct sync_line *line_of(const struct sync *sync, int member)
{
    return &sync_slot(sync, member)->rounds[sync->round % 2].line;
}

static bool line_is_written(const struct sync *sync, const struct sync_line *line)
{
    /* Pairs with the release in line_write(). */
    return atomic_load_explicit(&line->round, memory_order_acquire) == sync->round;
}

static void line_write(struct sync_line *line, uint32_t round, const struct signature *signature)
{
    line->step = signature->step;
    line->values[0] = signature->values[0];
    line->values[1] = signature->values[1];
    atomic_store_explicit(&line->round, round, memory_order_release);
}

static bool line_agrees(const struct sync *sync, const struct sync_line *line)
{
    const struct sync_line *ours = line_of(sync, sync->me);
    return line->step == ours->step && line->values[0] == ours->values[0] &&
           line->values[1] == ours->values[1];
}

static struct mismatch_side claim_of(const struct sync *sync, int member)
{
    const struct sync_line *line = line_of(sync, member);
    return (struct mismatch_side){sync->members[member].pe,
                                  {line->step, {line->values[0], line->values[1]}},
                                  sync_slot(sync, member)->call};
}

__attribute__((cold, noinline)) static int reject(const struct sync *sync)
{
    int other = 0;
    while (other < sync->count - 1 && (!line_is_written(sync, line_of(sync, other)) ||
                                       line_agrees(sync, line_of(sync, other))))
        other++;
    return signature_reject(CONTAINER_OF(sync, struct team, sync), claim_of(sync, sync->me),
                            claim_of(sync, other));
}

const void *sync_describe(const void *subject, char *text, size_t room)
{
    enum { NAMED_MOST = 12 };
    const struct sync *sync = subject;
    if (sync->found < sync->count) {
        snprintf(text, room, "PE %d has not arrived, or has not made this team",
                 sync->members[sync->found].pe);
        return NULL;
    }
    int absent = 0, used = snprintf(text, room, "not arrived: PE");
    for (int i = 0; i < sync->count; i++)
        if (!line_is_written(sync, line_of(sync, i)) && absent++ < NAMED_MOST)
            used += snprintf(text + used, room - (size_t)used, "%s %d", absent > 1 ? "," : "",
                             sync->members[i].pe);
    if (absent > NAMED_MOST)
        snprintf(text + used, room - (size_t)used, " and %d more", absent - NAMED_MOST);
    return NULL;
}

/* The sync needs all who are missing, so any of them will do. The choice varies, in case some of
 * them are only slow. */
void sync_depends(const void *subject, struct dependencies *dependencies)
{
    const struct sync *sync = subject;
    int start = (int)((uint64_t)clock_now() * HASH_SPREAD >> 40), missing = sync->found;
    for (int i = 0; i < sync->count && missing == sync->count; i++)
        if (!line_is_written(sync, line_of(sync, (start + i) % sync->count)))
            missing = (start + i) % sync->count;
    dependencies->team = CONTAINER_OF(sync, struct team, sync);
    /* With nobody missing, a member is on its way up the tree. */
    dependencies->add(dependencies,
                      missing < sync->count ? sync->members[missing].pe : DEPENDS_ON_NOBODY);
}

static struct pair_entry *entry_of(const struct sync *sync, int member)
{
    return &sync_slot(sync, 0)->pair[member][sync->round % 2];
}

static void pair_arrive(struct sync *sync, const struct signature *signature)
{
    sync->digest = (signature_hash(signature) & ~(uint64_t)UINT16_MAX) | (uint16_t)sync->round;
    struct pair_entry *entry = entry_of(sync, sync->me);
    memcpy(&entry->data, line_of(sync, sync->me)->data, sizeof entry->data);
    atomic_store_explicit(&entry->digest, sync->digest, memory_order_release);
}

ALWAYS_INLINE int pair_test(struct sync *sync)
{
    const struct pair_entry *theirs = entry_of(sync, 1 - sync->me);
    /* Pairs with the release in pair_arrive(). */
    uint64_t digest = atomic_load_explicit(&theirs->digest, memory_order_acquire);
    if ((uint16_t)digest != (uint16_t)sync->digest)
        return ADVANCE_WAITING;
    sync->pair_data = theirs->data;
    return LIKELY(digest == sync->digest) ? 0 : reject(sync);
}

ALWAYS_INLINE int flat_test(struct sync *sync)
{
    for (; sync->seen < sync->count; sync->seen++) {
        if (!line_is_written(sync, line_of(sync, sync->seen)))
            return ADVANCE_WAITING;
        if (UNLIKELY(!line_agrees(sync, line_of(sync, sync->seen))))
            return reject(sync);
    }
    return 0;
}

__attribute__((noinline)) static int climb(struct sync *sync, const struct signature *signature,
                                           sync_combiner *combine, const void *user)
{
    for (int level = 0; level < sync->levels; level++) {
        const struct branch *branch = &sync->way[level];
        struct team_slot *slot = sync_slot(sync, branch->holder);
        sync->lines++;
        if (++slot->arrived < (uint32_t)branch->count)
            return 0;
        for (const int *child = branch->children; child < branch->children + branch->count; child++)
            if (!line_agrees(sync,
                             level ? &sync_slot(sync, *child)->branch : line_of(sync, *child)))
                return reject(sync);
        sync->lines += (uint64_t)branch->count - 1;
        if (combine)
            combine(sync, level, user);
        atomic_store_explicit(&slot->arrived, 0, memory_order_relaxed);
        line_write(&slot->branch, sync->round, signature);
    }
    ring_others(sync);
    return 0;
}

__attribute__((flatten)) int sync_arrive(struct sync *sync, const struct signature *signature,
                                         const char *call, sync_combiner *combine, const void *user)
{
    if (UNLIKELY(call != sync->call)) {
        sync->call = call;
        memcpy(sync_slot(sync, sync->me)->call, call, strnlen(call, CALL_NAME_MAX - 1) + 1);
    }
    sync->round++;
    sync->seen = 0;
    line_write(line_of(sync, sync->me), sync->round, signature);
    sync->lines += sync->levels ? 1 : (uint64_t)sync->count - 1;
    if (sync->levels)
        return climb(sync, signature, combine, user);
    if (sync->is_pair)
        pair_arrive(sync, signature);
    ring_others(sync);
    return 0;
}

ALWAYS_INLINE int test(struct sync *sync)
{
    if (sync->is_pair)
        return pair_test(sync);
    if (!sync->levels)
        return flat_test(sync);
    return line_is_written(sync, &sync_slot(sync, sync->way[sync->levels - 1].holder)->branch)
               ? ADVANCE_DONE
               : ADVANCE_WAITING;
}

int sync_test(struct sync *sync) { return test(sync); }

int sync_await(struct sync *sync)
{
    int result = test(sync);
    if (result != ADVANCE_WAITING)
        return result;
    struct wait wait = team_wait(CONTAINER_OF(sync, struct team, sync), sync->call);
    wait_describe(&wait, sync_describe, sync);
    wait.depends = sync_depends;
    int status = WAIT_UNTIL(&wait, (result = test(sync)) != ADVANCE_WAITING);
    return UNLIKELY(status) ? status : result;
}

__attribute__((flatten)) int sync_run(struct sync *sync, const struct signature *signature,
                                      const char *call)
{
    int status = sync_arrive(sync, signature, call, NULL, NULL);
    return UNLIKELY(status) ? status : sync_await(sync);
}
