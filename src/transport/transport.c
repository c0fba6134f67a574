#include "transport/transport.h"

#include "transport/network.h"
#include "transport/shuffle.h"

int transport_open(struct transport **transport, const struct transport_plan *plan)
{
    const struct settings *settings = plan->settings;
    *transport = NULL;
    int status = network_open(transport, plan);
    if (!status && settings->shuffle_seed)
        status = shuffle_open(transport, (unsigned)settings->shuffle_seed,
                              settings->shuffle_ignores_fences);
    return status;
}
