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
    for (int pe = 0; pe < messages->instance->npes; pe++)
        if (messages->instance->local_ranks[pe] < 0 &&
            is_present(messages, leaving->awaited = pe) &&
            !messages->correspondents[pe]->has_heard_farewell)
            return -ETIME;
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

bool farewell_has_come(struct messages *messages, int pe, uint64_t *note)
{
    if (!instance_pe_has_left(messages->instance, pe, note))
        return false;
    /* The lock also waits for a thread that is in the middle of a packet. */
    for (int i = 0; i < CELLS_READ_MOST && !messages_lock(messages); i++) {
        bool has_more = inbox_peek(&messages->inboxes);
        messages_unlock(messages);
        if (!has_more)
            break;
        messages_progress(messages);
    }
    return true;
}
