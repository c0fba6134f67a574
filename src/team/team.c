#include "team/team.h"

#include "base/hash.h"
#include "core/block.h"
#include "core/context.h"
#include "core/stale.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

enum { KEY_WORLD = 1, KEY_SHARED, KEY_ACTIVE_SET };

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
    free(team->machines);
    free(team->sync.members);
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

struct team *team_make(struct instance *instance, int *pes, int size, struct team_identity identity,
                       const char *call)
{
    struct team *team = error_calloc(1, sizeof *team, call);
    *team = (struct team){.instance = instance, .size = size, .pes = pes, .identity = identity};
    STAILQ_INIT(&team->queue);
    team->sorted = error_calloc((size_t)size, sizeof *team->sorted, call);
    for (int i = 0; i < size; i++)
        team->sorted[i] = i;
    qsort_r(team->sorted, (size_t)size, sizeof *team->sorted, by_pe, pes);
    team->me = team_index(team, instance->pe);
    if (!sync_open(&team->sync, instance, pes, size, &instance->teams->slots, identity.key, call)) {
        team_free(team);
        return NULL;
    }
    team->machines = machines_create(pes, size, instance->machines, call);
    return team;
}

int team_refuse_slot(const struct instance *instance)
{
    return error_set(ENOSPC, "a PE already belongs to %zu teams; destroy some",
                     instance->teams->slots.count);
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
    struct team_identity identity = {hash_add(key, &triple, sizeof triple), parent ? TEAM_SPLIT : 0,
                                     0};
    return team_make(instance, pes, triple.size, identity, call);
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

static void team_unregister(struct team *team)
{
    pthread_mutex_lock(&team->instance->teams->lock);
    LIST_REMOVE(team, entry);
    pthread_mutex_unlock(&team->instance->teams->lock);
}

void teams_open(struct instance *instance, size_t slots)
{
    struct teams *teams = instance->teams = error_calloc(1, sizeof *teams, "init");
    pthread_mutex_init(&teams->lock, NULL);
    slot_table_open(&teams->slots, &instance->space, slots);
    teams->world =
        team_make_strided(instance, NULL, (struct triple){0, 1, instance->npes}, KEY_WORLD, "init");
    int *neighbours = error_calloc((size_t)instance->space.count, sizeof *neighbours, "init");
    memcpy(neighbours, instance->neighbours, (size_t)instance->space.count * sizeof *neighbours);
    teams->shared = team_make(instance, neighbours, instance->space.count,
                              (struct team_identity){.key = KEY_SHARED}, "init");
    teams->shared->shared_domain = true;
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
    for (struct team *team = LIST_FIRST(&teams->all), *next; team; team = next) {
        next = LIST_NEXT(team, entry);
        team_empty(team);
        if (team->is_destroyed)
            free(team);
        else
            stale_bury(instance, team);
    }
    team_free_list(LIST_FIRST(&teams->active_sets));
    free(teams->sets);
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
        uint64_t key = hash_add(parent->identity.key, &parent->splits, sizeof parent->splits);
        parent->splits++;
        made[i] = NULL;
        if (triple_holds(triples[i], parent->me)) {
            made[i] = team_make_strided(parent->instance, parent->pes, triples[i], key, call);
            have_slots &= made[i] != NULL;
            if (made[i])
                team_register(made[i], false);
        }
    }
    int status = parent->instance->ops->team_minimum(parent, &have_slots, call);
    if (!status && !have_slots)
        status = team_refuse_slot(parent->instance);
    for (int i = 0; i < count; i++) {
        if (made[i] && !status) {
            made[i]->shared_domain = parent->shared_domain;
            /* All have their slots by now, so no later call pays for the search. */
            team_connect(made[i]);
        } else if (made[i]) {
            team_unregister(made[i]);
            sync_leave(&made[i]->sync);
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

static const void *describe_turn(const void *subject, char *text, size_t room)
{
    const struct team *team = subject;
    struct requests *requests = team->instance->requests;
    mutex_lock(&requests->lock);
    if (team->queued && !team->instance->policy.status) {
        int used = snprintf(text, room, "an earlier request of the team: ");
        requests->queues->describe(team, text + used, room - (size_t)used);
    } else if (team->sync.found < team->sync.count) {
        sync_describe(&team->sync, text, room);
    }
    mutex_unlock(&requests->lock);
    return NULL;
}

static void turn_depends(const void *subject, struct dependencies *dependencies)
{
    const struct team *team = subject;
    if (!team->queued)
        sync_depends(&team->sync, dependencies);
}

int team_await_turn(struct team *team, const char *call)
{
    struct wait wait = team_wait(team, call);
    wait_describe(&wait, describe_turn, team);
    wait.depends = turn_depends;
    WAIT_UNTIL(&wait, !team->queued && team_connect(team));
    return team_status(team);
}

/* Members that are in another collective find the mismatch. A listed team does not wait for them.
 */
static int team_leave(struct team *team, const char *call)
{
    static const struct signature destroy = {.step = STEP_DESTROY};
    struct sync *sync = &team->sync;
    bool is_listed = team->identity.set != TEAM_SPLIT,
         was_used = !is_listed || team->queued || sync->round;
    if (isolation_status(team->isolation))
        was_used = false;
    int status = was_used ? team_ready(team, call) : instance_status(team->instance);
    if (was_used && !status)
        status = sync_arrive(sync, &destroy, call, NULL, NULL) ?: is_listed ? 0 : sync_await(sync);
    if (!status && !isolation_status(team->isolation))
        sync_leave(sync);
    /* A team that has failed keeps its slot, which members that do not know yet may still use. */
    struct wait wait = instance_wait(team->instance, call);
    wait.has_deadline = true;
    return WAIT_UNTIL(&wait, !team->queued) ?: instance_status(team->instance);
}

/* The lock waits for a thread that is asking what those requests depend on. */
static bool has_open_messages(const struct team *team)
{
    mutex_lock(&team->instance->requests->lock);
    bool has_any = team->messages;
    mutex_unlock(&team->instance->requests->lock);
    return has_any;
}

void team_destroy(struct team *team, const char *call)
{
    struct teams *teams = team->instance->teams;
    block_refuse(call);
    if (team == teams->world || team == teams->shared)
        error_fatal(call, "a predefined team cannot be destroyed; finalize does that");
    context_destroy_team(&team->live_contexts, call);
    /* Requests may still refer to the team. It then stays until the instance is closed. */
    if ((team->is_destroyed = team_leave(team, call) || has_open_messages(team)))
        return;
    if (team->isolation)
        isolation_leave(team->isolation);
    team_unregister(team);
    team_empty(team);
    instance_free_handle(team->instance, team, "team", call);
}

int team_isolate(struct team *team, int64_t timeout)
{
    struct instance *instance = team->instance;
    if (team == instance->teams->world || team == instance->teams->shared)
        return error_set(EINVAL,
                         "a predefined team fails with its instance; make a team of the same PEs");
    if (team->isolation || team->sync.round || team->queued || team->messages)
        return error_set(EINVAL, "the team has been %s; isolate it once, before its first use",
                         team->isolation ? "isolated already" : "used");
    team->isolation =
        isolation_enter(instance->messages, team->identity.key, team->pes, team->size, timeout);
    return instance_status(instance);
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
                    "this PE already belongs to %zu teams and active sets; use teams, and "
                    "destroy those that are done",
                    teams->slots.count);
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
