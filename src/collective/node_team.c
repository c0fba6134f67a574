#include "collective/node_team.h"

#include "base/hash.h"

#include <stdio.h>

/* Up to here all read all lines, which takes one transfer's time instead of three. */
#define FLAT_MOST 6
#define BRANCHING 8

static void ring_others(const struct node_team *team)
{
    for (int i = 0; i < team->count; i++)
        if (i != team->me)
            doorbell_ring(node_doorbell(&team->instance->node, team->members[i].local_rank));
}

bool node_team_open(struct node_team *team, struct instance *instance, const int *pes, int size,
                    const struct slot_table *table, uint64_t key, const char *call)
{
    team->instance = instance;
    team->members =
        error_calloc(size_min((size_t)size, table->local_ranks), sizeof *team->members, call);
    for (int i = 0; i < size; i++) {
        if (pes[i] == instance->pe)
            team->me = team->count;
        if (instance->local_ranks[pes[i]] >= 0)
            team->members[team->count++] =
                (struct member){.pe = pes[i], .local_rank = instance->local_ranks[pes[i]]};
    }
    if (!slot_take(table, instance->space.local_rank, key, &team->members[team->me].view))
        return false;
    ring_others(team);
    return true;
}

bool node_team_connect(struct node_team *team, const struct slot_table *table, uint64_t key)
{
    for (; team->found < team->count; team->found++) {
        struct member *member = &team->members[team->found];
        if (team->found != team->me && !slot_find(table, member->local_rank, key, &member->view))
            return false;
        if (!team->found || member->view.staging_bytes < team->staging_bytes)
            team->staging_bytes = member->view.staging_bytes;
    }
    return true;
}

static struct team_slot *slot_of(const struct node_team *team, int member)
{
    return team->members[member].view.slot;
}

void node_team_leave(struct node_team *team)
{
    if (!team->round)
        slot_release(&team->members[team->me].view);
    for (int i = 0; team->round && i < team->count; i++)
        if (++slot_of(team, i)->departed == (uint32_t)team->count)
            slot_release(&team->members[i].view);
}

static struct sync_line *line_of(const struct node_team *team, int member)
{
    return &slot_of(team, member)->rounds[team->round % 2].line;
}

static bool line_is_written(const struct node_team *team, const struct sync_line *line)
{
    /* Pairs with the release in line_write(). */
    return atomic_load_explicit(&line->round, memory_order_acquire) == team->round;
}

static void line_write(struct sync_line *line, uint32_t round, const struct signature *signature)
{
    line->step = signature->step;
    line->values[0] = signature->values[0];
    line->values[1] = signature->values[1];
    atomic_store_explicit(&line->round, round, memory_order_release);
}

static bool line_agrees(const struct node_team *team, const struct sync_line *line)
{
    const struct sync_line *ours = line_of(team, team->me);
    return line->step == ours->step && line->values[0] == ours->values[0] &&
           line->values[1] == ours->values[1];
}

static struct claim claim_of(const struct node_team *team, int member)
{
    const struct sync_line *line = line_of(team, member);
    return (struct claim){team->members[member].pe,
                          {line->step, {line->values[0], line->values[1]}},
                          slot_of(team, member)->call};
}

__attribute__((cold, noinline)) static int reject(const struct node_team *team)
{
    int other = 0;
    while (other < team->count - 1 && (!line_is_written(team, line_of(team, other)) ||
                                       line_agrees(team, line_of(team, other))))
        other++;
    return signature_reject(team->instance, claim_of(team, team->me), claim_of(team, other));
}

const void *node_team_describe(const void *subject, char *text, size_t room)
{
    enum { NAMED_MOST = 12 };
    const struct node_team *team = subject;
    if (team->found < team->count) {
        snprintf(text, room, "PE %d has not arrived, or has not made this team",
                 team->members[team->found].pe);
        return NULL;
    }
    int absent = 0, used = snprintf(text, room, "not arrived: PE");
    for (int i = 0; i < team->count; i++)
        if (!line_is_written(team, line_of(team, i)) && absent++ < NAMED_MOST)
            used += snprintf(text + used, room - (size_t)used, "%s %d", absent > 1 ? "," : "",
                             team->members[i].pe);
    if (absent > NAMED_MOST)
        snprintf(text + used, room - (size_t)used, " and %d more", absent - NAMED_MOST);
    return NULL;
}

static struct pair_entry *entry_of(const struct node_team *team, int member)
{
    return &slot_of(team, 0)->pair[member][team->round % 2];
}

static void pair_arrive(struct node_team *team, const struct signature *signature)
{
    uint64_t hash = (signature->step * HASH_SPREAD ^ signature->values[0]) * HASH_SPREAD;
    hash = (hash ^ hash >> 32 ^ signature->values[1]) * HASH_SPREAD;
    team->digest = (hash & ~(uint64_t)UINT16_MAX) | (uint16_t)team->round;
    struct pair_entry *entry = entry_of(team, team->me);
    memcpy(&entry->data, line_of(team, team->me)->data, sizeof entry->data);
    atomic_store_explicit(&entry->digest, team->digest, memory_order_release);
}

ALWAYS_INLINE int pair_test(struct node_team *team)
{
    const struct pair_entry *theirs = entry_of(team, 1 - team->me);
    /* Pairs with the release in pair_arrive(). */
    uint64_t digest = atomic_load_explicit(&theirs->digest, memory_order_acquire);
    if ((uint16_t)digest != (uint16_t)team->digest)
        return ADVANCE_WAITING;
    team->pair_data = theirs->data;
    return LIKELY(digest == team->digest) ? 0 : reject(team);
}

ALWAYS_INLINE int flat_test(struct node_team *team)
{
    for (; team->seen < team->count; team->seen++) {
        if (!line_is_written(team, line_of(team, team->seen)))
            return ADVANCE_WAITING;
        if (UNLIKELY(!line_agrees(team, line_of(team, team->seen))))
            return reject(team);
    }
    return 0;
}

/* Branches are numbered level by level from the bottom, so the top is the last. */
__attribute__((noinline)) static int tree_arrive(struct node_team *team,
                                                 const struct signature *signature)
{
    bool climbing = true;
    int below = -1, level = 0, position = team->me; /* `below` and `level` are first branches */
    for (int width = team->count; width > 1; width = (width + BRANCHING - 1) / BRANCHING) {
        int first = position / BRANCHING * BRANCHING;
        int children = width - first < BRANCHING ? width - first : BRANCHING;
        position /= BRANCHING;
        struct team_slot *slot = slot_of(team, level + position);
        climbing = climbing && ++slot->arrived == (uint32_t)children;
        for (int i = first; climbing && i < first + children; i++)
            if (!line_agrees(team,
                             below < 0 ? line_of(team, i) : &slot_of(team, below + i)->branch))
                return reject(team);
        if (climbing) {
            atomic_store_explicit(&slot->arrived, 0, memory_order_relaxed);
            line_write(&slot->branch, team->round, signature);
        }
        below = level;
        level += (width + BRANCHING - 1) / BRANCHING;
    }
    team->top = &slot_of(team, below)->branch;
    if (climbing)
        ring_others(team);
    return 0;
}

__attribute__((flatten)) int node_team_arrive(struct node_team *team,
                                              const struct signature *signature, const char *call)
{
    if (UNLIKELY(call != team->call)) {
        team->call = call;
        memcpy(slot_of(team, team->me)->call, call, strnlen(call, CALL_NAME_MAX - 1) + 1);
    }
    team->round++;
    team->seen = 0;
    line_write(line_of(team, team->me), team->round, signature);
    if (team->count > FLAT_MOST)
        return tree_arrive(team, signature);
    if (team->count == 2)
        pair_arrive(team, signature);
    ring_others(team);
    return 0;
}

ALWAYS_INLINE int test(struct node_team *team)
{
    return team->count == 2                   ? pair_test(team)
           : team->count <= FLAT_MOST         ? flat_test(team)
           : line_is_written(team, team->top) ? 0
                                              : ADVANCE_WAITING;
}

int node_team_test(struct node_team *team) { return test(team); }

int node_team_await(struct node_team *team)
{
    int result = 0;
    struct wait wait = instance_wait(team->instance, team->call);
    wait_describe(&wait, node_team_describe, team);
    int status = WAIT_UNTIL(&wait, (result = test(team)) != ADVANCE_WAITING);
    return UNLIKELY(status) ? status : result;
}

__attribute__((flatten)) int node_team_sync(struct node_team *team,
                                            const struct signature *signature, const char *call)
{
    int status = node_team_arrive(team, signature, call);
    return UNLIKELY(status) ? status : node_team_await(team);
}
