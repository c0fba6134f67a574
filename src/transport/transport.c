#include "transport/transport.h"

#include "base/error.h"
#include "transport/network.h"
#include "transport/packets.h"
#include "transport/rdma.h"
#include "transport/shuffle.h"

#include <stdio.h>

int transport_open(struct transport **transport, const struct transport_plan *plan)
{
    const struct settings *settings = plan->settings;
    bool uses_ucx;
    *transport = NULL;
    int status = network_choose(plan, &uses_ucx);
    if (!status)
        status = packets_open(transport, plan, uses_ucx);
    if (!status && uses_ucx)
        status = rdma_open(transport);
    else if (!status && settings->debug)
        error_warn("network", "puts and gets go by messages on TCP sockets: %s",
                   settings->network.kind == NETWORK_TCP ? "ISOMEM_NETWORK asks for it"
                                                         : "no machine has an RDMA device");
    if (!status && settings->shuffle_seed)
        status = shuffle_open(transport, (unsigned)settings->shuffle_seed,
                              settings->shuffle_ignores_fences);
    return status;
}

static const void *describe_request(const void *subject, char *text, size_t room)
{
    const struct transport_request *request = subject;
    int pe = request->state.peer;
    if (request->state.is_send)
        snprintf(text, room, "PE %d, on another machine, has not taken the message", pe);
    else if (pe == TRANSPORT_ANY_PE)
        snprintf(text, room, "nothing has come from any PE");
    else
        snprintf(text, room, "nothing has come from PE %d, on another machine", pe);
    return NULL;
}

int transport_wait(struct transport *transport, struct transport_request *request, const char *call)
{
    struct wait wait = wait_begin(transport->plan.policy, call);
    wait_describe(&wait, describe_request, request);
    if (WAIT_UNTIL(&wait, request->done))
        transport_cancel(transport, request);
    return request->status;
}
