/* The collectives that the library makes for itself. */
#include "collective/team.h"

#include <stdio.h>

static const void *describe_turn(const void *subject, char *text, size_t room)
{
    const struct team *team = subject;
    struct progress *progress = &team->instance->teams->progress;
    pthread_mutex_lock(&progress->lock);
    int used = team->queued ? snprintf(text, room, "an earlier request of the team: ") : 0;
    execution_describe(team, text + used, room - (size_t)used);
    pthread_mutex_unlock(&progress->lock);
    return NULL;
}

int team_await_turn(struct team *team, const char *call)
{
    struct wait wait = instance_wait(team->instance, call);
    wait_describe(&wait, describe_turn, team);
    WAIT_UNTIL(&wait, !team->queued && team_connect(team));
    return instance_status(team->instance);
}

__attribute__((noinline)) static int
meet_across_machines(struct team *team, const struct signature *signature, const char *call)
{
    static const struct exchange nothing = {EXCHANGE_MOVE, .sender = 0, .receiver = EXCHANGE_ALL};
    return execution_run(team, &nothing, NULL, &(struct call_state){*signature, .call = call});
}

int team_meet_direct(struct team *team, const struct signature *signature, const char *call)
{
    int status = team_ready(team, call);
    if (UNLIKELY(status))
        return status;
    if (LIKELY(!team->leaders))
        return node_team_sync(&team->node_team, signature, call);
    return meet_across_machines(team, signature, call);
}

static int run_inside_call(struct team *team, const struct exchange *what, const char *call)
{
    struct call_state state = {{.step = STEP_FINISH}, .call = call};
    int status = team_ready(team, call);
    return status ? status : execution_run(team, what, NULL, &state);
}

int team_minimum(struct team *team, int32_t *value, const char *call)
{
    struct reducer reducer;
    reducer_find(&reducer, REDUCE_INT32, REDUCE_MIN);
    struct layout layout = {.base = (char *)value, .bytes = sizeof *value};
    return run_inside_call(team,
                           &(struct exchange){EXCHANGE_REDUCE, EXCHANGE_ALL, EXCHANGE_ALL,
                                              .dest = layout, .source = layout,
                                              .longest = sizeof *value, .reducer = &reducer},
                           call);
}

int team_allgather(struct team *team, void *all, const void *own, size_t bytes, const char *call)
{
    return run_inside_call(team,
                           &(struct exchange){EXCHANGE_MOVE, EXCHANGE_ALL, EXCHANGE_ALL,
                                              .dest = {all, bytes, bytes, NULL},
                                              .source = {.base = (char *)own, .bytes = bytes},
                                              .longest = bytes},
                           call);
}
