#include "transport/packets.h"

#include "base/cancel.h"
#include "base/error.h"
#include "base/system.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

struct peer *packets_add_peer(struct packets *packets, int pe)
{
    struct peer *peer = packets->peers[pe] = error_calloc(1, sizeof *peer, "network");
    peer->pe = pe;
    STAILQ_INIT(&peer->replies);
    TAILQ_INIT(&peer->early);
    return peer;
}

#define FREE_ALL(list, KIND)                                                                       \
    do {                                                                                           \
        for (__typeof__(KIND##_FIRST(list)) at = KIND##_FIRST(list), next; at; at = next) {        \
            next = KIND##_NEXT(at, entry);                                                         \
            free(at);                                                                              \
        }                                                                                          \
        KIND##_INIT(list);                                                                         \
    } while (0)

/* Closes the wire, and frees every packet. */
static void drop_traffic(struct packets *packets)
{
    struct wire *wire = packets->wire;
    if (wire)
        packets_tell_cause(packets);
    packets->wire = NULL; /* which makes the wire's handlers do nothing */
    if (wire)
        packets->operations->close(wire);
    if (packets->side_wire)
        packets->side_operations->close(packets->side_wire);
    packets->side_wire = NULL;
    packets_seal_all(packets);
    FREE_ALL(&packets->ready, TAILQ);
    FREE_ALL(&packets->in_flight, TAILQ);
    for (int pe = 0; pe < packets->base.plan.npes; pe++) {
        struct peer *peer = packets->peers[pe];
        if (peer) {
            FREE_ALL(&peer->replies, STAILQ);
            FREE_ALL(&peer->early, TAILQ);
        }
    }
    packets->backlog = 0;
    if (packets->base.plan.cause)
        packets->base.plan.halted(packets->base.plan.user);
}

int packets_halt(struct packets *packets)
{
    DEFER_CANCELLATION;
    int status = packets_status(packets);
    mutex_lock(packets->lock);
    if (packets->wire)
        drop_traffic(packets);
    mutex_unlock(packets->lock);
    return status;
}

static void packets_stop(struct transport *transport)
{
    struct packets *packets = packets_of(transport);
    if (!packets->running)
        return;
    packets->running = false;
    packets->stopping = true;
    packets_wake(packets);
    pthread_join(packets->thread, NULL);
}

static void packets_close(struct transport *transport)
{
    struct packets *packets = packets_of(transport);
    packets_stop(transport);
    drop_traffic(packets);
    for (int pe = 0; pe < transport->plan.npes; pe++) {
        free(packets->peers[pe] ? packets->peers[pe]->address : NULL);
        free(packets->peers[pe]);
    }
    system_descriptor_close(packets->alarm);
    system_descriptor_close(packets->timer);
    free(packets->peers);
    pool_clear(&packets->pool);
    free(packets);
}

static struct transport_context *packets_context_open(struct transport *transport, bool is_private)
{
    (void)is_private;
    return &packets_of(transport)->context;
}

static void packets_context_close(struct transport_context *context) { (void)context; }

static void packets_send(struct transport *transport, const struct transport_packet *packet)
{
    packets_carry(packets_of(transport), PORT_MESSAGES, packet);
}

static void packets_dispatch_sent(struct transport *transport)
{
    struct packets *packets = packets_of(transport);
    packets_dispatch(packets);
    if (UNLIKELY(packets->state == THREAD_SLEEPS) && (packets->backlog || packets->lost.due))
        packets_remind(packets);
}

static const struct transport_ops packets_ops = {
    .put = packets_put,
    .put_signal = packets_put_signal,
    .get = packets_get,
    .atomic = packets_atomic,
    .fence = packets_fence,
    .flush = packets_flush,
    .send = packets_send,
    .dispatch = packets_dispatch_sent,
    .push = packets_push,
    .progress = packets_progress,
    .hand_over = packets_hand_over,
    .context_open = packets_context_open,
    .context_close = packets_context_close,
    .stop = packets_stop,
    .close = packets_close,
};

struct packets *packets_create(const struct transport_plan *plan)
{
    struct packets *packets = error_calloc(1, sizeof *packets, "init");
    packets->base = (struct transport){&packets_ops, *plan};
    packets->context = (struct transport_context){&packets_ops, &packets->base};
    packets->peers = error_calloc((size_t)plan->npes, sizeof(void *), "init");
    packets->lock = plan->lock;
    packets->receivers[PORT_MESSAGES] = plan->receiver;
    packets->alarm = packets->timer = -1;
    TAILQ_INIT(&packets->ready);
    TAILQ_INIT(&packets->in_flight);
    return packets;
}

static int publish_address(const struct packets *packets)
{
    size_t bytes;
    const void *address = packets->operations->address(packets->wire, &bytes);
    struct peer_address *value = error_calloc(sizeof *value + bytes, 1, "init");
    value->token = packets->token;
    memcpy(value->wire, address, bytes);
    if (packets->side_wire)
        memcpy(&value->side_wire,
               packets->side_operations->address(packets->side_wire, &(size_t){0}),
               sizeof value->side_wire);
    int status = bootstrap_put(packets->base.plan.bootstrap, packets->address_key, value,
                               sizeof *value + bytes);
    free(value);
    return status;
}

int packets_open(struct transport **transport, const struct transport_plan *plan,
                 enum wire_kind kind)
{
    static const struct wire_handlers handlers = {packets_on_received, packets_on_sent,
                                                  packets_on_lost, packets_destination, NULL};
    struct packets *packets = packets_create(plan);
    *transport = &packets->base;
    packets->address_key = kind == WIRE_TCP ? "socket address" : "UCX address";
    packets->on_trial = kind == WIRE_UCX_RDMA;
    system_random(&packets->token, sizeof packets->token);
    if ((packets->alarm = system_descriptor_own(eventfd(0, EFD_CLOEXEC))) < 0)
        return error_set_errno("cannot create an event descriptor");
    packets->timer =
        system_descriptor_own(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
    if (packets->timer < 0)
        return error_set_errno("cannot create a timer");

    /* Connections are made on first use, so a low limit may never be met. */
    system_reserve_descriptors(2 * plan->npes);
    struct wire_plan wire = {.pe = plan->pe,
                             .npes = plan->npes,
                             .kind = kind,
                             .handlers = &handlers,
                             .user = packets,
                             .own_address = plan->own_address,
                             .link_timeout = plan->link_timeout,
                             .returns_errors = plan->returns_errors,
                             .settings = plan->settings};
    int status = (kind == WIRE_TCP ? wire_tcp_open : wire_ucx_open)(&wire, &packets->operations,
                                                                    &packets->wire);
    if (!status)
        status = packets_open_side_wire(packets, wire) ?: publish_address(packets);
    if (!status)
        status =
            system_thread_start(&packets->thread, "isomem-network", packets_run_thread, packets);
    packets->running = !status;
    return status;
}
