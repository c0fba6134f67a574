#include "message/farewell.h"

#include "message/protocol.h"
#include "message/request.h"

#include <stdio.h>

/* More than an inbox holds, so that other senders cannot keep a reader there for ever. */
#define CELLS_READ_MOST (1 << 16)

struct leaving {
    struct messages *messages;
    uint64_t note;
    int awaited; /* the PE that must act next; negative for any member of a collective */
};

static bool is_present(const struct messages *messages, int pe)
{
    return !instance_pe_has_left(messages->instance, pe, NULL);
}

/* ---- With the lock held. These give what farewell_say() would, if its time were up. ---- */

static int check_sends(struct leaving *leaving)
{
    const struct messages *messages = leaving->messages;
    leaving->awaited = -1;
    if (messages->instance->requests->queued)
        return -EBUSY;
    for (uint32_t i = 1; i < messages->offer_room; i++) {
        const struct message *send = messages->offers[i].send;
        if (send && is_present(messages, leaving->awaited = send->pe) &&
            !isolation_has_failed(messages, send->key))
            return -EBUSY;
    }
    for (int pe = 0; pe < messages->instance->npes; pe++) {
        const struct correspondent *to = messages->correspondents[pe];
        if (to && !(STAILQ_EMPTY(&to->backlog) && TAILQ_EMPTY(&to->sending)) &&
            is_present(messages, leaving->awaited = pe))
            return -ETIME;
    }
    return 0;
}

static void tell_all(struct leaving *leaving)
{
    struct messages *messages = leaving->messages;
    struct instance *instance = messages->instance;
    messages->has_said_farewell = true;
    bootstrap_begin_leaving(instance->bootstrap);
    node_leave(&instance->node, instance->space.local_rank, leaving->note);
    for (int pe = 0; pe < instance->npes; pe++)
        if (instance->local_ranks[pe] < 0 && is_present(messages, pe))
            wire_notify(messages, correspondent_of(messages, pe), PACKET_FAREWELL, leaving->note);
}

static int check_answers(struct leaving *leaving)
{
    const struct messages *messages = leaving->messages;
    const struct instance *instance = messages->instance;
    for (int pe = 0; pe < instance->npes; pe++)
        if (instance->local_ranks[pe] < 0 && is_present(messages, leaving->awaited = pe) &&
            !messages->correspondents[pe]->has_heard_farewell &&
            bootstrap_pe_state(instance->bootstrap, pe) != PE_ENDED)
            return instance->outlives ? -EINPROGRESS : -ETIME;
    return 0;
}

/* ---- Without it ---- */

static int step(struct leaving *leaving)
{
    struct messages *messages = leaving->messages;
    int status = messages_lock(messages);
    if (status)
        return status;
    if (!messages->has_said_farewell && !(status = check_sends(leaving)))
        tell_all(leaving);
    status = status ?: check_answers(leaving);
    messages_unlock(messages);
    return status;
}

static const void *describe(const void *subject, char *text, size_t room)
{
    const struct leaving *leaving = subject;
    if (leaving->awaited < 0)
        snprintf(text, room, "a collective of this PE is not complete");
    else
        snprintf(text, room, "PE %d has not received all that this PE has sent", leaving->awaited);
    return NULL;
}

int farewell_say(struct messages *messages, uint64_t note, int64_t deadline, const char *call)
{
    struct leaving leaving = {messages, note, -1};
    struct wait wait = instance_wait(messages->instance, call);
    wait_describe(&wait, describe, &leaving);
    wait.has_deadline = deadline != NEVER;
    int status = 0;
    int failure = WAIT_UNTIL(&wait, !(status = step(&leaving)) || clock_now() >= deadline);
    if (failure || !status)
        return failure;
    char missing[ERROR_TEXT_MAX / 2];
    describe(&leaving, missing, sizeof missing);
    return error_set(-status, "%s", missing);
}

/* ---- The farewells of others ---- */

/* The PE has left, and the lock is held. A cell that is still being written may hide later ones. */
static bool inbox_has_more_from(struct messages *messages, struct correspondent *from)
{
    if (from->local_rank < 0 || from->is_gone)
        return false;
    if (!from->has_last_cell)
        from->last_cell = inbox_end(&messages->inboxes);
    from->has_last_cell = true;
    return !inbox_has_reached(&messages->inboxes, from->last_cell);
}

bool farewell_is_final(struct messages *messages, int pe)
{
    const struct instance *instance = messages->instance;
    if (!instance->outlives || pe == MESSAGE_ANY_PE || is_present(messages, pe))
        return false;
    struct correspondent *other = correspondent_of(messages, pe);
    /* The news of a death may overtake data that is still on its way to a receive's buffer. */
    if (other->local_rank < 0 ? bootstrap_pe_state(instance->bootstrap, pe) != PE_LEFT
                              : inbox_has_more_from(messages, other))
        return false;
    other->is_gone = true;
    send_cut_all(messages, other);
    return true;
}

bool farewell_cut_receive(struct messages *messages, struct message *receive)
{
    return receive_cut(messages, messages->correspondents[receive->pe], receive);
}

bool farewell_has_come(struct messages *messages, int pe, uint64_t *note)
{
    if (!instance_pe_has_left(messages->instance, pe, note))
        return false;
    /* The lock also waits for a thread that is in the middle of a packet. */
    for (int i = 0; i < CELLS_READ_MOST; i++) {
        if (messages_lock(messages))
            return true;
        bool has_more = inbox_has_more_from(messages, correspondent_of(messages, pe));
        farewell_is_final(messages, pe);
        messages_unlock(messages);
        if (!has_more)
            return true;
        if (!messages_progress(messages) && messages->instance->has_outlived)
            farewell_mend_inbox(messages);
    }
    return false;
}

static bool has_died(void *user, int local_rank)
{
    const struct instance *instance = user;
    return bootstrap_pe_state(instance->bootstrap, instance->neighbours[local_rank]) == PE_LOST;
}

bool farewell_mend_inbox(struct messages *messages)
{
    struct instance *instance = messages->instance;
    if (inbox_has_reached(&messages->inboxes, inbox_end(&messages->inboxes)) ||
        !mutex_try(&messages->lock))
        return false;
    bool was_stuck =
        !instance->policy.status &&
        inbox_skip_unfinished(&messages->inboxes, instance->space.count, has_died, instance);
    mutex_unlock(&messages->lock);
    return was_stuck;
}
