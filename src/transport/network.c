/* UCX's TCP listens on every interface and trusts whoever calls, so it is used only where
 * ISOMEM_NETWORK asks for UCX. By default, UCX serves a job only if every machine has an RDMA
 * device and a packet gets through on it. */
#include "transport/network.h"

#include "base/error.h"
#include "boot/bootstrap.h"
#include "transport/packets.h"
#include "transport/rdma.h"

#include <errno.h>
#include <glob.h>

#define NOBODY UINT64_MAX
/* A device that is not wired to the other machines may take minutes to say so. */
#define TRIAL_TIME (10 * SECOND)

/* A container may see the devices in /sys and have none to open. */
bool network_has_rdma_device(void)
{
    glob_t found;
    bool has = !glob("/dev/infiniband/uverbs*", 0, NULL, &found);
    globfree(&found);
    return has;
}

static bool insists_on_ucx(const struct settings *settings)
{
    return settings->network.kind == NETWORK_UCX || settings->rdma == CHOICE_ON;
}

const char *network_why_not_ucx(const struct settings *settings)
{
    if (settings->network.kind == NETWORK_TCP)
        return "ISOMEM_NETWORK asks for sockets";
    return insists_on_ucx(settings) || settings->emulates_rdma || network_has_rdma_device()
               ? NULL
               : "this machine has no RDMA device";
}

/* The first PE of each machine tries the first of the next. */
static int try_next_machine(struct transport *transport)
{
    const struct transport_plan *plan = &transport->plan;
    int next = plan->pe;
    if (plan->machines[next] != next)
        return 0;
    do
        next = (next + 1) % plan->npes;
    while (plan->machines[next] != next);
    int status =
        packets_try(transport, next,
                    clock_earlier(clock_deadline(TRIAL_TIME), clock_deadline(plan->link_timeout)));
    return status ? error_set(-status, "RDMA %s", error_text()) : 0;
}

/* Collective. A job that must outlive a broken connection makes them all now, if its wire cannot
 * outlive one that breaks while it is being made. So does one whose hub may go early. */
static int connect_early(struct transport *transport, enum wire_kind kind)
{
    const struct transport_plan *plan = &transport->plan;
    if (!plan->connects_all && !(kind == WIRE_UCX && plan->returns_errors))
        return 0;
    uint64_t may_wait = !plan->connects_all && !packets_of(transport)->operations->is_fragile();
    int status = bootstrap_fence(plan->bootstrap, &may_wait, 1);
    for (int i = 1; i < plan->npes && !status && !may_wait; i++) {
        int pe = (plan->pe + i) % plan->npes;
        if (plan->machines[pe] != plan->machines[plan->pe] &&
            (status = packets_try(transport, pe, clock_deadline(plan->link_timeout))))
            return error_set(-status, "%s %s", kind == WIRE_TCP ? "TCP" : "UCX", error_text());
    }
    return status;
}

/* Collective. `status` says how a step went here, with an error text. Sets `failed` if it went
 * wrong anywhere, and then the first such PE says why, if that is worth telling. */
static int agree_on_step(const struct transport_plan *plan, int status, bool is_worth_telling,
                         bool *failed)
{
    uint64_t pe = (uint64_t)plan->pe;
    uint64_t first[] = {status ? pe : NOBODY, status && is_worth_telling ? pe : NOBODY};
    if ((status = bootstrap_fence(plan->bootstrap, first, COUNT_OF(first))))
        return status;
    *failed = first[0] != NOBODY;
    if (first[plan->settings->debug ? 0 : 1] == pe)
        error_warn("network", "using TCP, because %s", error_text());
    return 0;
}

/* Leaves the transport NULL if the job should use sockets after all. */
static int open_on_rdma(struct transport **transport, const struct transport_plan *plan,
                        bool is_required)
{
    bool failed = false;
    int status = packets_open(transport, plan, WIRE_UCX_RDMA);
    if (status && is_required)
        return error_set(-status, "ISOMEM_RDMA is on, but %s", error_text());
    status = agree_on_step(plan, status, status == -WIRE_LACKS_LOCKED_MEMORY, &failed);
    if (!status && !failed) {
        if ((status = try_next_machine(*transport)) && is_required)
            return error_set(-status, "ISOMEM_RDMA is on, but %s", error_text());
        status = agree_on_step(plan, status, true, &failed);
    }
    if (status)
        return status;
    if (!failed) {
        packets_end_trial(*transport);
        return connect_early(*transport, WIRE_UCX_RDMA) ?: rdma_open(transport);
    }
    transport_close(*transport);
    *transport = NULL;
    return 0;
}

int network_open(struct transport **transport, const struct transport_plan *plan)
{
    const struct settings *settings = plan->settings;
    const char *why_not_ucx = network_why_not_ucx(settings);
    if (settings->rdma == CHOICE_ON && settings->network.kind == NETWORK_TCP)
        return error_set(EINVAL, "ISOMEM_RDMA is on, but ISOMEM_NETWORK is tcp; unset one of them");
    enum { ASKS_FOR_UCX, INSISTS, ASKS_FOR_TCP, DECLINES, KINDS };
    uint64_t pe = (uint64_t)plan->pe;
    uint64_t first[KINDS] = {[ASKS_FOR_UCX] = settings->network.kind == NETWORK_UCX ? pe : NOBODY,
                             [INSISTS] = insists_on_ucx(settings) ? pe : NOBODY,
                             [ASKS_FOR_TCP] = settings->network.kind == NETWORK_TCP ? pe : NOBODY,
                             [DECLINES] = why_not_ucx ? pe : NOBODY};
    int status = bootstrap_fence(plan->bootstrap, first, KINDS);
    if (status)
        return status;
    bool is_required = first[INSISTS] != NOBODY;
    if (is_required && first[ASKS_FOR_TCP] != NOBODY)
        return error_set(EINVAL,
                         "PE %d has ISOMEM_NETWORK=tcp, but PE %d would use UCX; give all PEs the "
                         "same ISOMEM_NETWORK",
                         (int)first[ASKS_FOR_TCP], (int)first[INSISTS]);
    if (first[ASKS_FOR_UCX] != NOBODY) {
        status = packets_open(transport, plan, WIRE_UCX) ?: connect_early(*transport, WIRE_UCX);
        return status ?: rdma_open(transport);
    }
    if ((is_required || first[DECLINES] == NOBODY) &&
        ((status = open_on_rdma(transport, plan, is_required)) || *transport))
        return status;
    if (settings->debug)
        error_warn("network", "puts and gets go by messages on TCP sockets, from %s: %s",
                   ip_text(&plan->own_address).text, why_not_ucx ?: "not all PEs can use RDMA");
    return packets_open(transport, plan, WIRE_TCP) ?: connect_early(*transport, WIRE_TCP);
}
