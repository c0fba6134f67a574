/* Tells the connection of a PE that is lost from that of one whose instance has failed.
 *
 * Both break alike, and once PE 0 has left with the hub, nobody else may know which it was. So
 * where PEs may leave, one whose instance fails sends the cause to all before it closes its wire.
 */
#include "transport/packets.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>

/* A broken connection is reported only after this long. If the PE has died or the job is ending,
 * the start-up service says so sooner, and more exactly. */
#define LOSS_GRACE SECOND
/* How long a PE waits until the others have heard its cause, in case one of them is stopped. */
#define TELLING_TIME (500 * MILLISECOND)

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
    packets_single(packets, peer, (struct packet_record){.kind = PACKET_CAUSE_HEARD}, NULL);
}

bool packets_hear_cause(struct packets *packets, struct peer *peer,
                        const struct received_packet *packet)
{
    if (packet->header->record.kind == PACKET_CAUSE_HEARD)
        peer->needs_cause = false;
    else if (packet->header->record.kind == PACKET_CAUSE && packet->bytes == sizeof(struct cause))
        take_cause(packets, peer, packet->body);
    else
        return false;
    return true;
}

/* ---- What follows from it ---- */

/* This PE sees the end of one on its own machine for itself. */
static void note_losses(const struct packets *packets)
{
    const struct transport_plan *plan = &packets->base.plan;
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
    pthread_mutex_lock(packets->lock);
    if (is_without_hub(packets))
        note_losses(packets);
    bool is_explained = packets->peers[packets->lost.pe]->has_failed;
    pthread_mutex_unlock(packets->lock);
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
    cause->code = -packets_status(packets);
    snprintf(cause->text, sizeof cause->text, "%s", text);
    for (int pe = 0; pe < plan->npes && cause->lost_count < CAUSE_LOST_MOST; pe++)
        if (bootstrap_pe_state(plan->bootstrap, pe) == PE_LOST)
            cause->lost[cause->lost_count++] = (uint32_t)pe;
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
    if (!is_without_hub(packets))
        return;
    await_hearers(packets);
    note_losses(packets);
}
