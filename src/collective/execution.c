#include "collective/execution.h"

#include "base/sanitizer.h"
#include "collective/algorithms.h"
#include "collective/team.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

/* What every message of a collective carries. The call's name ends with the header. */
struct header {
    struct signature signature;
    uint64_t arrays;
    char call[CALL_NAME_MAX];
};

struct transfer {
    struct transport_request request;
    const struct action *action;
    struct call_state *state;
    bool is_settled;
};

/* Makes room for the most transfers that lie between two waits. */
static void reserve_transfers(struct execution *execution)
{
    int most = 0, run = 0;
    for (size_t i = 0; i < execution->actions.count; i++) {
        enum action_kind kind = execution->actions.list[i].kind;
        run = kind == ACTION_WAIT ? 0 : run + (kind == ACTION_SEND || kind == ACTION_RECEIVE);
        most = run > most ? run : most;
    }
    if (most <= execution->room)
        return;
    free(execution->transfers);
    execution->transfers =
        error_calloc((size_t)most, sizeof(struct transfer), execution->state->call);
    execution->room = most;
}

int execution_begin(struct team *team, const struct exchange *what, const struct strides *shape,
                    struct call_state *state)
{
    struct execution *execution = &team->execution;
    struct actions *actions = &execution->actions;
    execution->state = state;
    execution->next = 0;
    execution->is_staging = !team->leaders;
    if (!team->leaders) {
        staged_begin(&execution->staged, &team->node_team, what, state);
        return 0;
    }
    actions->call = state->call;
    if (shape)
        algorithm_plan_strided(actions, team->leaders, team->me, what, shape);
    else
        algorithm_plan(actions, team->leaders, team->me, what);
    reserve_transfers(execution);
    if (actions->lacking)
        return failure_raise(team->instance, ENOMEM, state->call,
                             "there is no memory for a work buffer of %zu bytes; make several "
                             "smaller calls",
                             actions->lacking);
    return 0;
}

static struct header header_of(const struct transport_request *request)
{
    struct header header = {0};
    memcpy(&header, request->header, size_min(request->header_bytes, sizeof header));
    return header;
}

static bool accept_if_agreed(struct transport_request *request)
{
    const struct transfer *transfer = request->user;
    struct header header = header_of(request);
    return request->bytes == transfer->action->bytes &&
           signatures_agree(&header.signature, &transfer->state->signature);
}

static void read_by_combining(struct transport_request *request, size_t offset, const void *data,
                              size_t bytes)
{
    const struct combination *how = &((const struct transfer *)request->user)->action->how;
    size_t size = reducer_element_bytes(how->reducer, how->theirs_partial);
    reducer_combine(how, offset / size, data, bytes / size);
}

static int start_transfer(struct team *team, const struct action *action)
{
    struct execution *execution = &team->execution;
    struct transfer *transfer = &execution->transfers[execution->started++];
    struct transport *transport = team->instance->transport;
    struct transport_tag tag = {team->key, TAG_COLLECTIVE};
    int pe = team->pes[action->peer];
    *transfer =
        (struct transfer){.request.user = transfer, .action = action, .state = execution->state};
    if (action->kind == ACTION_RECEIVE) {
        transfer->request.accept = accept_if_agreed;
        transfer->request.read = action->how.reducer ? read_by_combining : NULL;
        return transport_receive(transport, pe, tag, action->data, action->bytes,
                                 &transfer->request);
    }
    struct header header = {execution->state->signature, execution->state->arrays, ""};
    size_t length = strnlen(execution->state->call, CALL_NAME_MAX - 1);
    memcpy(header.call, execution->state->call, length);
    return transport_send(transport, pe, tag, &header, offsetof(struct header, call) + length,
                          action->data, action->bytes, &transfer->request);
}

static int settle_transfer(struct team *team, const struct transfer *transfer)
{
    const struct transport_request *request = &transfer->request;
    struct instance *instance = team->instance;
    struct call_state *state = transfer->state;
    if (transfer->action->kind == ACTION_SEND || instance_status(instance))
        return request->status;
    struct header header = header_of(request);
    if (!signatures_agree(&header.signature, &state->signature))
        return signature_reject(instance,
                                (struct claim){instance->pe, state->signature, state->call},
                                (struct claim){request->pe, header.signature, header.call});
    if (request->status)
        return signature_reject_length(instance, request->pe, request->bytes,
                                       transfer->action->bytes, state->call);
    if (transfer->action->peer < team->me)
        state->arrays = header.arrays;
    return 0;
}

/* Looks at every transfer that is done, since a mismatch may keep the others from ever being. */
static int settle_transfers(struct team *team)
{
    struct execution *execution = &team->execution;
    int result = ADVANCE_DONE;
    for (int i = 0; i < execution->started; i++) {
        struct transfer *transfer = &execution->transfers[i];
        if (!transfer->request.done) {
            result = ADVANCE_WAITING;
        } else if (!transfer->is_settled) {
            int status = settle_transfer(team, transfer);
            if (status)
                return status;
            transfer->is_settled = true;
        }
    }
    if (result == ADVANCE_DONE)
        execution->started = 0;
    return result;
}

static int perform(struct team *team, const struct action *action)
{
    struct execution *execution = &team->execution;
    switch (action->kind) {
    case ACTION_SEND:
    case ACTION_RECEIVE: return start_transfer(team, action);
    case ACTION_WAIT: return settle_transfers(team);
    case ACTION_COPY:
        if (action->copy.shape.count == 1)
            memmove(action->copy.dest, action->copy.source, action->copy.shape.bytes);
        else
            copy_strided(action->copy.dest, action->copy.source, &action->copy.shape);
        break;
    case ACTION_ZERO: memset(action->data, 0, action->bytes); break;
    case ACTION_COMBINE:
        reducer_combine(&action->how, 0, action->data, action->bytes / action->how.reducer->bytes);
        break;
    case ACTION_LOCAL:
        staged_begin(&execution->staged, &team->node_team, &action->local, execution->state);
        execution->is_staging = true;
        break;
    }
    return ADVANCE_DONE;
}

int execution_advance(struct team *team)
{
    struct execution *execution = &team->execution;
    size_t before = execution->next;
    int result = ADVANCE_DONE;
    while (!result && (execution->is_staging || execution->next < execution->actions.count)) {
        if (execution->is_staging)
            execution->is_staging = (result = staged_advance(&execution->staged)) > 0;
        else
            execution->next += !(result = perform(team, &execution->actions.list[execution->next]));
    }
    if (result == ADVANCE_DONE)
        actions_clear(&execution->actions);
    return result == ADVANCE_WAITING && execution->next != before ? ADVANCE_MOVED : result;
}

void execution_abandon(struct team *team)
{
    struct execution *execution = &team->execution;
    while (execution->started)
        transport_cancel(team->instance->transport,
                         &execution->transfers[--execution->started].request);
    actions_clear(&execution->actions);
}

const void *execution_describe(const void *subject, char *text, size_t room)
{
    const struct team *team = subject;
    const struct execution *execution = &team->execution;
    for (int i = execution->started - 1; i >= 0; i--) {
        if (!execution->transfers[i].request.done) {
            snprintf(text, room, "waits for PE %d, on another machine",
                     team->pes[execution->transfers[i].action->peer]);
            return NULL;
        }
    }
    if (team->leaders && team->node_team.count == 1)
        snprintf(text, room, "waits for other machines");
    else
        node_team_describe(&team->node_team, text, room);
    return NULL;
}

int execution_run(struct team *team, const struct exchange *what, const struct strides *shape,
                  struct call_state *state)
{
    if (LIKELY(!team->leaders))
        return staged_run(&team->node_team, what, state);
    int result = execution_begin(team, what, shape, state);
    for (result = result ? result : ADVANCE_MOVED; result == ADVANCE_MOVED;) {
        struct wait wait = instance_wait(team->instance, state->call);
        wait_describe(&wait, execution_describe, team);
        int status = WAIT_UNTIL(&wait, (result = execution_advance(team)) != ADVANCE_WAITING);
        result = status ? status : result;
    }
    if (result)
        execution_abandon(team);
    sanitizer_follow_network();
    return result;
}

void execution_close(struct execution *execution)
{
    actions_free(&execution->actions);
    free(execution->transfers);
}
