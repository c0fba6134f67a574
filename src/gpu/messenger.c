#include "gpu/messenger.h"

#include "gpu/gpu.h"

/* Teams' keys are hashes, so any constant keeps our tags apart from the program's. */
#define KEY UINT64_C(0x6770752d70726f78)

struct doorbell messenger_doorbell;

static void on_completed(struct message *message)
{
    struct messenger_request *request = CONTAINER_OF(message, struct messenger_request, message);
    if (request->is_receive)
        request->info =
            (struct message_info){message->pe, message->is_too_long ? 0 : message->total};
    /* Pairs with the load in messenger_is_done(). The request may be gone after this. */
    request->busy = false;
    doorbell_ring(&messenger_doorbell);
}

static void start(struct messenger *messenger, struct messenger_request *request, bool is_receive,
                  int pe, int tag, const void *buffer, size_t bytes)
{
    struct messages *messages = messenger->instance->messages;
    request->is_receive = is_receive;
    message_of(&request->message, pe, KEY, tag, buffer_private(buffer), bytes);
    request->message.completed = on_completed;
    request->message.never_lends = true; /* the driver may have pinned the buffer */
    if (messages_lock(messages))
        return;
    request->busy = true;
    (is_receive ? message_receive : message_send)(messages, &request->message);
    messages_unlock(messages);
}

void messenger_send(struct messenger *messenger, struct messenger_request *request, int pe, int tag,
                    const void *data, size_t bytes)
{
    start(messenger, request, false, pe, tag, data, bytes);
}

void messenger_receive(struct messenger *messenger, struct messenger_request *request, int pe,
                       int tag, void *buffer, size_t bytes)
{
    start(messenger, request, true, pe, tag, buffer, bytes);
}

bool messenger_progress(struct messenger *messenger, bool with_network)
{
    struct instance *instance = messenger->instance;
    return messages_progress(instance->messages) ||
           (with_network && instance->transport && transport_progress(instance->transport));
}

void messenger_finish(struct messenger *messenger, struct messenger_request *request)
{
    struct messages *messages = messenger->instance->messages;
    if (messenger_is_done(request) || messages_lock(messages))
        return;
    if (request->busy && request->is_receive && message_cancel(messages, &request->message))
        request->busy = false;
    messages_unlock(messages);
    struct wait wait = instance_wait(messenger->instance, PROXY_CALL);
    if (WAIT_UNTIL(&wait, !request->busy))
        messages_halt(messages);
}
