#include "collective/team.h"

#include "base/hash.h"
#include "collective/message.h"
#include "core/block.h"
#include "core/context.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>

enum { KEY_WORLD = 1, KEY_SHARED, KEY_ACTIVE_SET, KEY_LIST };

int team_index(const struct team *team, int pe)
{
    int low = 0, high = team->size - 1;
    while (low < high) {
        int middle = (low + high) / 2;
        if (team->pes[team->sorted[middle]] < pe)
            low = middle + 1;
        else
            high = middle;
    }
    return team->pes[team->sorted[low]] == pe ? team->sorted[low] : -1;
}

static void team_empty(struct team *team)
{
    execution_close(&team->execution);
    tdestroy(team->lists, free);
    free(team->leaders);
    free(team->node_team.members);
    free(team->sorted);
    free(team->pes);
}

static void team_free(struct team *team)
{
    team_empty(team);
    free(team);
}

static int by_pe(const void *left, const void *right, void *pes)
{
    return ((const int *)pes)[*(const int *)left] - ((const int *)pes)[*(const int *)right];
}

/* Takes over `pes`, which includes us. Returns NULL if no slot is free. */
static struct team *team_make(struct instance *instance, int *pes, int size, uint64_t key,
                              const char *call)
{
    struct team *team = error_calloc(1, sizeof *team, call);
    *team = (struct team){.instance = instance, .size = size, .pes = pes, .key = key};
    STAILQ_INIT(&team->queue);
    team->sorted = error_calloc((size_t)size, sizeof *team->sorted, call);
    for (int i = 0; i < size; i++)
        team->sorted[i] = i;
    qsort_r(team->sorted, (size_t)size, sizeof *team->sorted, by_pe, pes);
    team->me = team_index(team, instance->pe);
    if (!node_team_open(&team->node_team, instance, pes, size, &instance->teams->slots, key,
                        call)) {
        team_free(team);
        return NULL;
    }
    if (team->node_team.count < size)
        team->leaders = leaders_create(pes, size, instance->machines, instance->npes, call);
    return team;
}

static int no_free_slot(void)
{
    return error_set(ENOSPC, "a PE already belongs to %d teams; destroy some", TEAM_SLOTS);
}

/* `parent` gives the job's numbers; NULL stands for the job itself. */
static struct team *team_make_strided(struct instance *instance, const int *parent,
                                      struct triple triple, uint64_t key, const char *call)
{
    int *pes = error_calloc((size_t)triple.size, sizeof *pes, call);
    for (int i = 0; i < triple.size; i++) {
        int index = triple.start + i * triple.stride;
        pes[i] = parent ? parent[index] : index;
    }
    return team_make(instance, pes, triple.size, hash_add(key, &triple, sizeof triple), call);
}

static void team_register(struct team *team, bool active_set)
{
    struct teams *teams = team->instance->teams;
    pthread_mutex_lock(&teams->lock);
    if (active_set)
        LIST_INSERT_HEAD(&teams->active_sets, team, entry);
    else
        LIST_INSERT_HEAD(&teams->all, team, entry);
    pthread_mutex_unlock(&teams->lock);
}

size_t teams_control_bytes(int local_ranks)
{
    return slot_table_control_bytes(local_ranks) + messages_control_bytes(local_ranks);
}

void teams_open(struct instance *instance)
{
    struct teams *teams = instance->teams = error_calloc(1, sizeof *teams, "init");
    pthread_mutex_init(&teams->lock, NULL);
    slot_table_open(&teams->slots, &instance->space);
    progress_open(&teams->progress, instance);
    teams->world =
        team_make_strided(instance, NULL, (struct triple){0, 1, instance->npes}, KEY_WORLD, "init");
    int *neighbours = error_calloc((size_t)instance->space.count, sizeof *neighbours, "init");
    for (int pe = 0; pe < instance->npes; pe++)
        if (instance->local_ranks[pe] >= 0)
            neighbours[instance->local_ranks[pe]] = pe;
    teams->shared = team_make(instance, neighbours, instance->space.count, KEY_SHARED, "init");
    teams->shared->shared_domain = true;
}

void teams_stop(struct instance *instance)
{
    if (instance->teams)
        progress_stop(&instance->teams->progress);
}

static void team_free_list(struct team *first)
{
    for (struct team *team = first, *next; team; team = next) {
        next = LIST_NEXT(team, entry);
        team_free(team);
    }
}

void teams_close(struct instance *instance)
{
    struct teams *teams = instance->teams;
    if (!teams)
        return;
    progress_close(&teams->progress);
    team_free_list(teams->world);
    team_free_list(teams->shared);
    team_free_list(LIST_FIRST(&teams->all));
    team_free_list(LIST_FIRST(&teams->active_sets));
    free(teams);
}

static bool triple_fits(struct triple triple, int size)
{
    long last = triple.start + (long)triple.stride * ((long)triple.size - 1);
    return triple.size > 0 && (triple.stride || triple.size == 1) && triple.start >= 0 &&
           triple.start < size && last >= 0 && last < size;
}

static bool triple_holds(struct triple triple, int index)
{
    int distance = index - triple.start;
    if (!distance || triple.size == 1)
        return !distance;
    return distance % triple.stride == 0 && distance / triple.stride > 0 &&
           distance / triple.stride < triple.size;
}

static int team_agree(struct team *parent, struct triple triple, const char *call)
{
    block_refuse(call);
    uint64_t range = (uint64_t)(uint32_t)triple.start << 32 | (uint32_t)triple.stride;
    return team_meet(parent, &(struct signature){STEP_SPLIT, {(uint32_t)triple.size, range}}, call);
}

/* Each member of the parent names the teams that it wants to be in. */
static int team_spawn(struct team *parent, const struct triple *triples, struct team **made,
                      int count, const char *call)
{
    int32_t have_slots = true;
    for (int i = 0; i < count; i++) {
        uint64_t key = hash_add(parent->key, &parent->splits, sizeof parent->splits);
        parent->splits++;
        made[i] = NULL;
        if (triple_holds(triples[i], parent->me)) {
            made[i] = team_make_strided(parent->instance, parent->pes, triples[i], key, call);
            have_slots &= made[i] != NULL;
        }
    }
    int status = team_minimum(parent, &have_slots, call);
    if (!status && !have_slots)
        status = no_free_slot();
    for (int i = 0; i < count; i++) {
        if (made[i] && !status) {
            made[i]->shared_domain = parent->shared_domain;
            /* All have their slots by now, so no later call pays for the search. */
            team_connect(made[i]);
            team_register(made[i], false);
        } else if (made[i]) {
            node_team_leave(&made[i]->node_team);
            team_free(made[i]);
            made[i] = NULL;
        }
    }
    return status;
}

int team_split(struct team *parent, struct triple triple, struct team **team, const char *call)
{
    *team = NULL;
    int status = team_agree(parent, triple, call);
    if (status)
        return status;
    if (!triple_fits(triple, parent->size))
        return error_set(EINVAL, "start %d, stride %d and size %d do not fit in a team of %d PEs",
                         triple.start, triple.stride, triple.size, parent->size);
    return team_spawn(parent, &triple, team, 1, call);
}

int team_split_2d(struct team *parent, int width, struct team **row, struct team **column,
                  const char *call)
{
    *row = *column = NULL;
    int status = team_agree(parent, (struct triple){0, 1, width}, call);
    if (status)
        return status;
    if (width < 1)
        return error_set(EINVAL, "xrange is %d; it must be at least 1", width);
    width = width < parent->size ? width : parent->size;
    int x = parent->me % width, first = parent->me - x, rest = parent->size - first;
    struct triple triples[] = {{first, 1, rest < width ? rest : width},
                               {x, width, (parent->size - x + width - 1) / width}};
    struct team *made[2];
    status = team_spawn(parent, triples, made, 2, call);
    *row = made[0];
    *column = made[1];
    return status;
}

static int check_list(const struct team *parent, const int *members, int size, const char *call)
{
    if (size < 1 || !members)
        return error_set(EINVAL, "pes is %p and n_pes is %d; list at least the caller",
                         (const void *)members, size);
    bool *listed = error_calloc((size_t)parent->size, sizeof *listed, call);
    int status = 0;
    for (int i = 0; !status && i < size; i++) {
        if ((unsigned)members[i] >= (unsigned)parent->size)
            status = error_set(EINVAL, "pes[%d] is %d; the parent team has PEs 0 to %d", i,
                               members[i], parent->size - 1);
        else if (listed[members[i]])
            status = error_set(EINVAL, "pes[%d] lists PE %d again; list each once", i, members[i]);
        else
            listed[members[i]] = true;
    }
    if (!status && !listed[parent->me])
        status = error_set(EINVAL, "the caller, PE %d, is not listed; only members make a team",
                           parent->me);
    free(listed);
    return status;
}

/* The key of a team that is made of a list is a hash of this record. */
struct list_use {
    uint64_t hash, teams;
};

static int by_hash(const void *left, const void *right)
{
    const struct list_use *a = left, *b = right;
    return (a->hash > b->hash) - (a->hash < b->hash);
}

static struct list_use *list_use_of(struct team *parent, uint64_t hash, const char *call)
{
    struct list_use *use = error_calloc(1, sizeof *use, call);
    use->hash = hash;
    struct list_use **found = tsearch(use, &parent->lists, by_hash);
    if (!found)
        error_fatal(call, "out of memory");
    if (*found != use)
        free(use);
    return *found;
}

int team_create(struct team *parent, const int *members, int size, struct team **team,
                const char *call)
{
    struct instance *instance = parent->instance;
    *team = NULL;
    block_refuse(call);
    int status = instance_status(instance);
    if (status || (status = check_list(parent, members, size, call)))
        return status;
    int *pes = error_calloc((size_t)size, sizeof *pes, call);
    for (int i = 0; i < size; i++)
        pes[i] = parent->pes[members[i]];
    pthread_mutex_lock(&instance->teams->lock);
    struct list_use *use =
        list_use_of(parent, hash_add(parent->key, pes, (size_t)size * sizeof *pes), call);
    *team = team_make(instance, pes, size, hash_add(KEY_LIST, use, sizeof *use), call);
    use->teams += *team != NULL;
    pthread_mutex_unlock(&instance->teams->lock);
    if (!*team)
        return no_free_slot();
    (*team)->is_listed = true;
    (*team)->shared_domain = parent->shared_domain;
    team_register(*team, false);
    return 0;
}

/* Members that are in another collective find the mismatch. A listed team does not wait for them.
 */
static int team_leave(struct team *team, const char *call)
{
    static const struct signature destroy = {.step = STEP_DESTROY};
    struct node_team *node_team = &team->node_team;
    bool was_used = !team->is_listed || team->queued || node_team->round;
    int status = was_used ? team_ready(team, call) : instance_status(team->instance);
    if (was_used && !status)
        status = (team->is_listed ? node_team_arrive : node_team_sync)(node_team, &destroy, call);
    if (!status)
        node_team_leave(node_team);
    return status;
}

void team_destroy(struct team *team, const char *call)
{
    struct teams *teams = team->instance->teams;
    block_refuse(call);
    if (team == teams->world || team == teams->shared)
        error_fatal(call, "a predefined team cannot be destroyed; finalize does that");
    context_destroy_team(&team->live_contexts, call);
    /* Requests may still refer to the team. It then stays until the instance is closed. */
    if (team_leave(team, call) || messages_are_under_way(team))
        return;
    pthread_mutex_lock(&teams->lock);
    LIST_REMOVE(team, entry);
    pthread_mutex_unlock(&teams->lock);
    team_empty(team);
    team->instance->ops->free_handle(team->instance, team, "team", call);
}

static bool team_is(const struct team *team, struct triple triple)
{
    return team->size == triple.size && team->pes[0] == triple.start &&
           (triple.size == 1 || team->pes[1] == triple.start + triple.stride);
}

static struct team *active_set_find(struct instance *instance, struct triple triple,
                                    const char *call)
{
    struct teams *teams = instance->teams;
    struct team *team;
    pthread_mutex_lock(&teams->lock);
    LIST_FOREACH (team, &teams->active_sets, entry)
        if (team_is(team, triple))
            break;
    pthread_mutex_unlock(&teams->lock);
    if (team)
        return team;
    if (!(team = team_make_strided(instance, NULL, triple, KEY_ACTIVE_SET, call)))
        error_fatal(call,
                    "this PE already belongs to %d teams and active sets; use teams, and "
                    "destroy those that are done",
                    TEAM_SLOTS);
    team_register(team, true);
    return team;
}

struct team *team_of_active_set(int start, int log_stride, int size, const char *call)
{
    struct instance *instance = instance_current(call);
    bool sane = size == 1 || (log_stride >= 0 && log_stride < 31);
    struct triple triple = {start, sane && size > 1 ? 1 << log_stride : 1, size};
    struct team *team = instance->teams->last_active_set;
    if (LIKELY(sane && team && team_is(team, triple)) && !block_has_siblings())
        return team;
    if (!sane || !triple_fits(triple, instance->npes) || !triple_holds(triple, instance->pe))
        error_fatal(call,
                    "the active set with PE_start %d, logPE_stride %d and PE_size %d must lie "
                    "within the %d PEs and include the caller",
                    start, log_stride, size, instance->npes);
    if (block_lead(call))
        instance->teams->last_active_set = active_set_find(instance, triple, call);
    block_rejoin(call);
    return active_set_find(instance, triple, call);
}
