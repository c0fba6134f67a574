#include "gpu/messenger.h"

#include "gpu/gpu.h"

/* Teams' keys are hashes, so any constant will do. */
#define KEY UINT64_C(0x6770752d70726f78)

struct doorbell messenger_doorbell;

void messenger_open(struct messenger *messenger, struct instance *instance)
{
    *messenger = (struct messenger){instance,
                                    {.instance = instance,
                                     .size = instance->npes,
                                     .me = instance->pe,
                                     .pes = instance->teams->world->pes,
                                     .sorted = instance->teams->world->sorted,
                                     .key = KEY}};
}

static void on_done(struct transport_request *network)
{
    struct messenger_request *request = CONTAINER_OF(network, struct messenger_request, network);
    request->info = (struct message_info){network->pe, network->status ? 0 : network->bytes};
    /* Pairs with the load in messenger_is_done(). The request may be gone after this. */
    request->busy = false;
    doorbell_ring(&messenger_doorbell);
}

static void start(struct messenger *messenger, struct messenger_request *request, bool is_receive,
                  int pe, int tag, void *buffer, size_t bytes)
{
    struct transport *transport = messenger->instance->transport;
    *request = (struct messenger_request){true, is_receive, tag, .network.callback = on_done};
    struct transport_tag full = {KEY, (uint64_t)tag};
    int status;
    if (!transport)
        status = message_run_direct(
            &messenger->team, &(struct message_call){PROXY_CALL, !is_receive, buffer, bytes, pe,
                                                     tag, &request->info, &request->local});
    else if (is_receive)
        status = transport_receive(transport, pe == MESSAGE_ANY_PE ? TRANSPORT_ANY_PE : pe, full,
                                   buffer, bytes, &request->network);
    else
        status = transport_send(transport, pe, full, NULL, 0, buffer, bytes, &request->network);
    if (status)
        request->busy = false;
}

void messenger_send(struct messenger *messenger, struct messenger_request *request, int pe, int tag,
                    const void *data, size_t bytes)
{
    start(messenger, request, false, pe, tag, (void *)data, bytes);
}

void messenger_receive(struct messenger *messenger, struct messenger_request *request, int pe,
                       int tag, void *buffer, size_t bytes)
{
    start(messenger, request, true, pe, tag, buffer, bytes);
}

bool messenger_is_done(struct messenger_request *request)
{
    if (request->local && request->local->done) {
        request_finish_direct(&request->local, 0, PROXY_CALL);
        request->busy = false;
    }
    return !request->busy;
}

bool messenger_progress(struct messenger *messenger)
{
    struct instance *instance = messenger->instance;
    return instance->transport ? transport_progress(instance->transport) : instance->help(instance);
}

void messenger_finish(struct messenger *messenger, struct messenger_request *request)
{
    struct instance *instance = messenger->instance;
    if (messenger_is_done(request))
        return;
    if (request->local) {
        /* Such a receive cannot be withdrawn, so it is given an empty message. */
        if (request->is_receive)
            message_run_direct(
                &messenger->team,
                &(struct message_call){PROXY_CALL, true, .pe = instance->pe, request->tag});
        request_finish_direct(&request->local, 0, PROXY_CALL);
        return;
    }
    struct wait wait = instance_wait(instance, PROXY_CALL);
    wait.outlasts_failure = true;
    WAIT_UNTIL(&wait, !request->busy || transport_cancel(instance->transport, &request->network));
}
