#include "team/tagged.h"

#include "message/farewell.h"

#include <errno.h>
#include <stdio.h>

struct tagged {
    struct request request;
    struct message message;
    struct team *team;
    struct message_info *info;
    int pe; /* in the job, as the call gave it */
    bool is_send;
};

static void complete(struct tagged *tagged, int status)
{
    if (tagged->request.record_bytes)
        tagged->team->messages--;
    request_complete(&tagged->request, status);
}

__attribute__((cold, noinline)) static void reject_length(struct tagged *tagged)
{
    const struct message *message = &tagged->message;
    const struct request *request = &tagged->request;
    error_set(EMSGSIZE,
              "PE %d sent %zu bytes with tag %d, and dest holds only %zu; give a larger buffer",
              message->pe, message->total, message->tag, message->bytes);
    if (request->isolation)
        complete(tagged, isolation_fail(request->isolation, EMSGSIZE, request->call, error_text()));
    else
        failure_raise(request->instance, EMSGSIZE, request->call, "%s", error_text());
}

static void on_completed(struct message *message)
{
    struct tagged *tagged = CONTAINER_OF(message, struct tagged, message);
    if (UNLIKELY(message->is_cut)) {
        complete(tagged, -ESRCH);
        return;
    }
    if (UNLIKELY(!tagged->is_send && message->is_too_long)) {
        reject_length(tagged);
        return;
    }
    if (tagged->info)
        *tagged->info =
            (struct message_info){team_index(tagged->team, message->pe), message->total};
    complete(tagged, 0);
}

static void abandon(struct request *request)
{
    struct tagged *tagged = (struct tagged *)request;
    struct messages *messages = request->instance->messages;
    if (messages_lock(messages))
        return;
    if (!request->done && isolation_abandon(request->isolation, &tagged->message, tagged->is_send))
        complete(tagged, isolation_meet(request->isolation));
    messages_unlock(messages);
}

static bool may_be_cut(const struct tagged *tagged)
{
    const struct team *team = tagged->team;
    for (int member = 0; tagged->pe == MESSAGE_ANY_PE && member < team->size; member++)
        if (instance_pe_has_left(team->instance, team->pes[member], NULL))
            return true;
    return tagged->pe != MESSAGE_ANY_PE && instance_pe_has_left(team->instance, tagged->pe, NULL);
}

static bool all_others_are_gone(const struct team *team)
{
    for (int member = 0; member < team->size; member++)
        if (member != team->me && !farewell_is_final(team->instance->messages, team->pes[member]))
            return false;
    return true;
}

/* A receive from any PE has that of its message once it is matched. */
static void cut(struct request *request)
{
    struct tagged *tagged = (struct tagged *)request;
    struct message *message = &tagged->message;
    struct messages *messages = request->instance->messages;
    if (!may_be_cut(tagged) || messages_lock(messages))
        return;
    if (!request->done &&
        (message->pe == MESSAGE_ANY_PE
             ? all_others_are_gone(tagged->team) && message_cancel(messages, message)
             : farewell_is_final(messages, message->pe) && !tagged->is_send &&
                   farewell_cut_receive(messages, message)))
        complete(tagged, -ESRCH);
    messages_unlock(messages);
}

static const void *describe(const void *subject, char *text, size_t room)
{
    const struct tagged *tagged = subject;
    if (tagged->pe == MESSAGE_ANY_PE)
        snprintf(text, room, "no PE has sent a message with tag %d", tagged->message.tag);
    else
        snprintf(text, room, "PE %d has not %s a message with tag %d", tagged->pe,
                 tagged->is_send ? "received" : "sent", tagged->message.tag);
    return NULL;
}

static void depends(const void *subject, struct dependencies *dependencies)
{
    const struct tagged *tagged = subject;
    dependencies->team = tagged->team;
    for (int member = 0; tagged->pe == MESSAGE_ANY_PE && member < tagged->team->size; member++)
        dependencies->add(dependencies, tagged->team->pes[member]);
    if (tagged->pe != MESSAGE_ANY_PE)
        dependencies->add(dependencies, tagged->pe);
}

static const struct request_ops ops = {describe, depends, abandon, cut, NULL};

ALWAYS_INLINE int check(const struct team *team, const struct message_call *what,
                        struct buffer *buffer)
{
    if (UNLIKELY((unsigned)what->pe >= (unsigned)team->size) &&
        (what->is_send || what->pe != MESSAGE_ANY_PE))
        return failure_raise(team->instance, EINVAL, what->call,
                             "PE %d is out of range; the team has PEs 0 to %d", what->pe,
                             team->size - 1);
    if (UNLIKELY(what->tag < 0))
        return failure_raise(team->instance, EINVAL, what->call, "the tag is %d; give 0 or more",
                             what->tag);
    buffer->at = what->buffer;
    return buffer_check(team->instance, buffer, what->bytes, what->is_send ? "source" : "dest",
                        what->call);
}

int tagged_check(const struct team *team, const struct message_call *what, struct buffer *buffer)
{
    return check(team, what, buffer);
}

ALWAYS_INLINE void fill(struct tagged *tagged, struct team *team, const struct message_call *what)
{
    tagged->team = team;
    tagged->request.isolation = team->isolation;
    tagged->info = what->info;
    tagged->is_send = what->is_send;
    tagged->pe = what->pe == MESSAGE_ANY_PE ? what->pe : team->pes[what->pe];
}

ALWAYS_INLINE int start(struct tagged *tagged, struct team *team, const struct message_call *what,
                        struct buffer buffer)
{
    struct messages *messages = team->instance->messages;
    message_of(&tagged->message, tagged->pe, team->identity.key, what->tag, buffer, what->bytes);
    tagged->message.completed = on_completed;
    tagged->message.never_lends = team->isolation;
    int status = messages_lock(messages);
    if (UNLIKELY(status))
        return status;
    (what->is_send ? message_send : message_receive)(messages, &tagged->message);
    messages_unlock(messages);
    return 0;
}

static bool run_now(struct team *team, const struct message_call *what)
{
    struct messages *messages = team->instance->messages;
    if (what->pe == MESSAGE_ANY_PE || team->instance->local_ranks[team->pes[what->pe]] < 0 ||
        team->instance->settings.flipped & SHORTCUT_SMALL || messages_lock(messages))
        return false;
    size_t bytes = what->bytes;
    int pe = team->pes[what->pe];
    bool is_done = what->is_send ? message_send_now(messages, pe, team->identity.key, what->tag,
                                                    what->buffer, bytes)
                                 : message_receive_now(messages, pe, team->identity.key, what->tag,
                                                       what->buffer, &bytes);
    messages_unlock(messages);
    if (is_done && what->info)
        *what->info = (struct message_info){what->pe, bytes};
    return is_done;
}

/* Makes the handle, if the call has one, and checks that no other request writes the buffer. */
static int claim(struct team *team, const struct message_call *what, struct tagged **handle)
{
    struct requests *requests = team->instance->requests;
    mutex_lock(&requests->lock);
    struct request *request =
        what->request ? request_make(requests, &ops, sizeof **handle, 1, what->call) : NULL;
    int status = what->is_send ? 0
                               : request_claim(requests, request, what->buffer, what->bytes, NULL,
                                               what->call);
    if (request && status) {
        request_discard(request);
    } else if (request) {
        request->source = (struct range){(uintptr_t)what->buffer, what->is_send ? what->bytes : 0};
        fill((struct tagged *)request, team, what);
    }
    mutex_unlock(&requests->lock);
    *handle = (struct tagged *)request;
    return status;
}

int tagged_run_direct(struct team *team, const struct message_call *what)
{
    struct instance *instance = team->instance;
    struct tagged on_stack, *handle = NULL;
    struct buffer buffer;
    int status = team_status(team) ?: check(team, what, &buffer);
    if (UNLIKELY(instance->outlives) && !status && what->is_send &&
        instance_pe_has_left(instance, team->pes[what->pe], NULL))
        return error_set(ESRCH, "PE %d has left or is lost", team->pes[what->pe]);
    if (!status && (what->request || UNLIKELY(instance->requests->claims && !what->is_send)))
        status = claim(team, what, &handle);
    if (UNLIKELY(status))
        return status;
    if (handle) {
        /* If the instance has just failed, the request gives that status. */
        team->messages++;
        *what->request = &handle->request;
        start(handle, team, what, buffer);
        return 0;
    }
    if (run_now(team, what))
        return 0;
    on_stack.request.ops = &ops;
    on_stack.request.instance = instance;
    on_stack.request.call = what->call;
    on_stack.request.record_bytes = 0;
    atomic_init(&on_stack.request.done, false);
    fill(&on_stack, team, what);
    status = start(&on_stack, team, what, buffer);
    if (!status)
        status = on_stack.request.done ? on_stack.request.status
                                       : request_wait(&on_stack.request, 0, what->call);
    return UNLIKELY(status) ? team_status(team) ?: request_result(&on_stack.request) : 0;
}
