/* Tells the connection of a PE that is lost from that of one whose instance has failed.
 *
 * Both break alike, and once PE 0 has left with the hub, nobody else may know which it was. So
 * where PEs may leave, one whose instance fails sends the cause to all before it closes its wire.
 * Data may block the way, as when the other PE is stopped. The cause then goes on a second wire,
 * over TCP. Its kernel keeps that for the other PE, which looks there before it blames anybody.
 */
#include "base/system.h"
#include "transport/packets.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>

/* A broken connection is reported only after this long. If the PE has died or the job is ending,
 * the start-up service says so sooner, and more exactly. */
#define LOSS_GRACE SECOND
/* How long a PE waits until the others have heard its cause, before and after it has turned to the
 * side wire. */
#define TELLING_TIME (250 * MILLISECOND)

static bool is_without_hub(const struct packets *packets)
{
    const struct transport_plan *plan = &packets->base.plan;
    return plan->cause && bootstrap_hub_has_left(plan->bootstrap);
}

/* ---- What is heard ---- */

static void schedule_report(struct packets *packets, int pe, const char *why, bool is_silent,
                            int64_t grace)
{
    if (packets->lost.due)
        return;
    packets->lost.pe = pe;
    packets->lost.is_silent = is_silent;
    packets->lost.due = clock_now() + grace;
    snprintf(packets->lost.why, sizeof packets->lost.why, "%s", why);
}

void packets_on_lost(void *user, int pe, const char *why, bool is_silent)
{
    struct packets *packets = user;
    packets_peer(packets, pe)->needs_cause = false;
    if (!bootstrap_excuses(packets->base.plan.bootstrap, pe, is_silent))
        schedule_report(packets, pe, why, is_silent, is_silent ? 0 : LOSS_GRACE);
}

static void take_cause(struct packets *packets, struct peer *peer, const char *body)
{
    const struct transport_plan *plan = &packets->base.plan;
    struct cause cause;
    memcpy(&cause, body, sizeof cause);
    cause.text[sizeof cause.text - 1] = '\0';
    if (!packets->heard.code)
        packets->heard = cause;
    for (size_t i = 0; i < size_min(cause.lost_count, CAUSE_LOST_MOST); i++)
        if (cause.lost[i] < (uint32_t)plan->npes)
            packets_peer(packets, (int)cause.lost[i])->is_said_lost = true;
    peer->has_failed = true;
    if (is_without_hub(packets) && !bootstrap_excuse_end(plan->bootstrap, peer->pe))
        schedule_report(packets, peer->pe, "its instance has failed", false, 0);
}

bool packets_hear_cause(struct packets *packets, struct peer *peer,
                        const struct received_packet *packet)
{
    if (packet->header->record.kind == PACKET_CAUSE_HEARD) {
        peer->needs_cause = false;
        return true;
    }
    if (packet->header->record.kind != PACKET_CAUSE || packet->bytes != sizeof(struct cause))
        return false;
    take_cause(packets, peer, packet->body);
    packets_single(packets, peer, (struct packet_record){.kind = PACKET_CAUSE_HEARD}, NULL);
    return true;
}

/* ---- The side wire. The header of a frame is the number of its sender. ---- */

static void on_side_received(void *user, const void *header, size_t header_bytes, const void *body,
                             size_t bytes)
{
    struct packets *packets = user;
    int pe = -1;
    if (header_bytes == sizeof pe && bytes == sizeof(struct cause))
        memcpy(&pe, header, sizeof pe);
    if (pe >= 0 && pe < packets->base.plan.npes)
        take_cause(packets, packets_peer(packets, pe), body);
}

static void on_side_sent(void *user, void *cookie) { (void)user, (void)cookie; }

/* The main wire tells of losses. */
static void on_side_lost(void *user, int pe, const char *why, bool is_silent)
{
    (void)user, (void)pe, (void)why, (void)is_silent;
}

static void *side_destination(void *user, const void *header, size_t header_bytes, size_t bytes)
{
    (void)user, (void)header, (void)header_bytes, (void)bytes;
    return NULL;
}

int packets_open_side_wire(struct packets *packets, struct wire_plan plan)
{
    static const struct wire_handlers handlers = {on_side_received, on_side_sent, on_side_lost,
                                                  side_destination, NULL};
    if (!packets->base.plan.cause)
        return 0;
    system_reserve_descriptors(4 * plan.npes);
    plan.kind = WIRE_TCP;
    plan.handlers = &handlers;
    return wire_tcp_open(&plan, &packets->side_operations, &packets->side_wire);
}

/* The limit on the rounds is for strangers that keep calling. */
static void serve_side_wire(struct packets *packets)
{
    for (int i = 0; i < 2 * packets->base.plan.npes && packets->side_wire &&
                    packets->side_operations->progress(packets->side_wire);
         i++) {}
}

/* ---- What follows from it ---- */

/* This PE sees the end of one on its own machine for itself. */
static void note_losses(struct packets *packets)
{
    const struct transport_plan *plan = &packets->base.plan;
    serve_side_wire(packets);
    for (int pe = 0; pe < plan->npes; pe++) {
        const struct peer *peer = packets->peers[pe];
        if (peer && !peer->has_failed && plan->machines[pe] != plan->machines[plan->pe] &&
            (peer->is_said_lost || bootstrap_pe_state(plan->bootstrap, pe) == PE_BROKEN))
            bootstrap_note_lost(plan->bootstrap, pe);
    }
}

void packets_report_loss(struct packets *packets)
{
    const struct transport_plan *plan = &packets->base.plan;
    mutex_lock(packets->lock);
    if (is_without_hub(packets))
        note_losses(packets);
    bool is_explained = packets->peers[packets->lost.pe]->has_failed;
    mutex_unlock(packets->lock);
    if (is_explained)
        plan->failed(plan->user, packets->heard.code, packets->heard.text);
    else
        plan->lost(plan->user, packets->lost.pe, packets->lost.why, packets->lost.is_silent);
}

/* ---- What is told ---- */

static void send_cause(struct packets *packets, const char *text)
{
    const struct transport_plan *plan = &packets->base.plan;
    struct cause *cause = &packets->told;
    cause_describe(cause, plan->bootstrap, -packets_status(packets), text);
    for (int pe = 0; pe < plan->npes; pe++) {
        struct peer *peer = packets->peers[pe];
        enum pe_state state = bootstrap_pe_state(plan->bootstrap, pe);
        if (!peer || !peer->address || (state != PE_PRESENT && state != PE_ENDED))
            continue;
        peer->needs_cause = true;
        packets_single(packets, peer, (struct packet_record){0, sizeof *cause, PACKET_CAUSE, 0},
                       cause);
    }
    packets_dispatch(packets);
}

static void send_cause_aside(struct packets *packets)
{
    const struct transport_plan *plan = &packets->base.plan;
    for (int pe = 0; pe < plan->npes; pe++) {
        const struct peer *peer = packets->peers[pe];
        if (peer && peer->needs_cause)
            packets->side_operations->send(
                packets->side_wire,
                &(struct wire_message){pe, &peer->address->side_wire, &plan->pe, &packets->told,
                                       sizeof plan->pe, sizeof packets->told, NULL, false});
    }
}

static bool all_have_heard(const struct packets *packets)
{
    for (int pe = 0; pe < packets->base.plan.npes; pe++)
        if (packets->peers[pe] && packets->peers[pe]->needs_cause)
            return false;
    return true;
}

/* The cause may be behind much data, and a socket that closes drops what it has not sent. */
static void await_hearers(struct packets *packets)
{
    for (int64_t deadline = clock_deadline(TELLING_TIME);
         !all_have_heard(packets) && clock_now() < deadline;) {
        if (!packets->operations->progress(packets->wire)) {
            int descriptor = packets->operations->arm(packets->wire, &(bool){false});
            poll(&(struct pollfd){descriptor, POLLIN, 0}, 1, descriptor >= 0);
        }
        packets_dispatch(packets);
        serve_side_wire(packets);
    }
}

void packets_tell_cause(struct packets *packets)
{
    const struct transport_plan *plan = &packets->base.plan;
    const char *text = plan->cause ? plan->cause(plan->user) : NULL;
    if (!text)
        return;
    packets->is_halting = true;
    send_cause(packets, text);
    /* After PE 0's farewell, the hub may go before it has passed on the failure. */
    if (!is_without_hub(packets) && bootstrap_pe_state(plan->bootstrap, 0) != PE_LEFT)
        return;
    await_hearers(packets);
    send_cause_aside(packets);
    await_hearers(packets);
    if (is_without_hub(packets))
        note_losses(packets);
}
