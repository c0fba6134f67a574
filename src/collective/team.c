#include "collective/team.h"

#include "base/hash.h"
#include "collective/span.h"
#include "core/block.h"
#include "core/context.h"

#include <errno.h>
#include <stdlib.h>

enum { KEY_WORLD = 1, KEY_SHARED, KEY_ACTIVE_SET };

int team_index(const struct team *team, int pe)
{
    bool ascending = team->pes[0] <= team->pes[team->size - 1];
    int low = 0, high = team->size - 1;
    while (low < high) {
        int middle = (low + high) / 2;
        if (ascending ? team->pes[middle] < pe : team->pes[middle] > pe)
            low = middle + 1;
        else
            high = middle;
    }
    return team->pes[low] == pe ? low : -1;
}

static void team_empty(struct team *team)
{
    span_close(team->span);
    free(team->group.members);
    free(team->pes);
}

static void team_free(struct team *team)
{
    team_empty(team);
    free(team);
}

/* Takes over `pes`, which includes us. Returns NULL if no seat is free. */
static struct team *team_make(struct instance *instance, int *pes, int size, uint64_t key,
                              const char *call)
{
    struct team *team = error_calloc(1, sizeof *team, call);
    *team = (struct team){.instance = instance, .size = size, .pes = pes, .key = key};
    team->me = team_index(team, instance->pe);
    struct group *group = &team->group;
    group->instance = instance;
    group->members = error_calloc(size_min((size_t)size, (size_t)instance->space.count),
                                  sizeof *group->members, call);
    for (int i = 0; i < size; i++) {
        if (i == team->me)
            group->me = group->count;
        if (instance->local_ranks[pes[i]] >= 0)
            group->members[group->count++] =
                (struct member){pes[i], i, instance->local_ranks[pes[i]], NULL};
    }
    if (group->count < size)
        team->span = span_open(team, call);
    if (group_sit(group, &instance->teams->seating, key))
        return team;
    team_free(team);
    return NULL;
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

static void team_connect(struct team *team, bool active_set, const char *call)
{
    struct teams *teams = team->instance->teams;
    group_find_others(&team->group, &teams->seating, call);
    pthread_mutex_lock(&teams->lock);
    if (active_set)
        LIST_INSERT_HEAD(&teams->active_sets, team, entry);
    else
        LIST_INSERT_HEAD(&teams->all, team, entry);
    pthread_mutex_unlock(&teams->lock);
}

void teams_open(struct instance *instance)
{
    struct teams *teams = instance->teams = error_calloc(1, sizeof *teams, "init");
    pthread_mutex_init(&teams->lock, NULL);
    seating_open(&teams->seating, &instance->space);
    teams->world =
        team_make_strided(instance, NULL, (struct triple){0, 1, instance->npes}, KEY_WORLD, "init");
    int *neighbours = error_calloc((size_t)instance->space.count, sizeof *neighbours, "init");
    for (int pe = 0; pe < instance->npes; pe++)
        if (instance->local_ranks[pe] >= 0)
            neighbours[instance->local_ranks[pe]] = pe;
    teams->shared = team_make(instance, neighbours, instance->space.count, KEY_SHARED, "init");
    teams->shared->shared_domain = true;
}

void teams_connect(struct instance *instance)
{
    group_find_others(&instance->teams->world->group, &instance->teams->seating, "init");
    group_find_others(&instance->teams->shared->group, &instance->teams->seating, "init");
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
    team_free_list(teams->world);
    team_free_list(teams->shared);
    team_free_list(LIST_FIRST(&teams->all));
    team_free_list(LIST_FIRST(&teams->active_sets));
    free(teams);
}

int team_meet_direct(struct team *team, const struct signature *signature,
                     const struct merge *merge, const char *call)
{
    if (UNLIKELY(team->span))
        span_meet(team, signature, merge, call);
    else
        group_meet(&team->group, signature, merge, call);
    return instance_status(team->instance);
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

static void team_agree(struct team *parent, struct triple triple, const char *call)
{
    block_refuse(call);
    uint64_t range = (uint64_t)(uint32_t)triple.start << 32 | (uint32_t)triple.stride;
    team_meet(parent, &(struct signature){STEP_SPLIT, {(uint32_t)triple.size, range}}, NULL, call);
}

/* Each member of the parent names the teams that it wants to be in. */
static int team_spawn(struct team *parent, const struct triple *triples, struct team **made,
                      int count, const char *call)
{
    uint8_t seated = true;
    for (int i = 0; i < count; i++) {
        uint64_t key = hash_add(parent->key, &parent->splits, sizeof parent->splits);
        parent->splits++;
        made[i] = NULL;
        if (triple_holds(triples[i], parent->me)) {
            made[i] = team_make_strided(parent->instance, parent->pes, triples[i], key, call);
            seated &= made[i] != NULL;
        }
    }
    _Alignas(16) uint8_t all_seated[NOTE_DATA];
    memcpy(group_data(&parent->group), &seated, 1);
    team_meet(
        parent, &(struct signature){.step = STEP_FINISH},
        &(struct merge){reducer_find(REDUCE_UINT8, REDUCE_AND, call).combine, 1, 1, all_seated},
        call);
    for (int i = 0; i < count; i++) {
        if (made[i] && all_seated[0]) {
            made[i]->shared_domain = parent->shared_domain;
            team_connect(made[i], false, call);
        } else if (made[i]) {
            group_stand(&made[i]->group);
            team_free(made[i]);
            made[i] = NULL;
        }
    }
    return all_seated[0]
               ? 0
               : error_set(ENOSPC, "a PE already belongs to %d teams; destroy some", SEATS_PER_PE);
}

int team_split(struct team *parent, struct triple triple, struct team **team, const char *call)
{
    *team = NULL;
    team_agree(parent, triple, call);
    if (!triple_fits(triple, parent->size))
        return error_set(EINVAL, "start %d, stride %d and size %d do not fit in a team of %d PEs",
                         triple.start, triple.stride, triple.size, parent->size);
    return team_spawn(parent, &triple, team, 1, call);
}

int team_split_2d(struct team *parent, int width, struct team **row, struct team **column,
                  const char *call)
{
    *row = *column = NULL;
    team_agree(parent, (struct triple){0, 1, width}, call);
    if (width < 1)
        return error_set(EINVAL, "xrange is %d; it must be at least 1", width);
    width = width < parent->size ? width : parent->size;
    int x = parent->me % width, first = parent->me - x, rest = parent->size - first;
    struct triple triples[] = {{first, 1, rest < width ? rest : width},
                               {x, width, (parent->size - x + width - 1) / width}};
    struct team *made[2];
    int status = team_spawn(parent, triples, made, 2, call);
    *row = made[0];
    *column = made[1];
    return status;
}

void team_destroy(struct team *team, const char *call)
{
    struct teams *teams = team->instance->teams;
    block_refuse(call);
    if (team == teams->world || team == teams->shared)
        error_fatal(call, "a predefined team cannot be destroyed; finalize does that");
    context_destroy_team(&team->live_contexts, call);
    group_disband(&team->group, call);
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
                    SEATS_PER_PE);
    team_connect(team, true, call);
    return team;
}

struct team *team_of_active_set(int start, int log_stride, int size, const char *call)
{
    struct instance *instance = instance_current(call);
    bool sane = size == 1 || (log_stride >= 0 && log_stride < 31);
    struct triple triple = {start, sane && size > 1 ? 1 << log_stride : 1, size};
    struct team *team = instance->teams->last_active_set;
    if (LIKELY(sane && team && team_is(team, triple)) && !block_has_company())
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
