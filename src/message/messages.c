/* What sends and receives share: scratch memory, the lock, the way out to each PE, and progress. */
#include "message/cache.h"
#include "message/protocol.h"
#include "message/request.h"

#include <stdio.h>
#include <stdlib.h>

/* From other machines, a PE holds at most this much of unmatched messages. It is shared evenly
 * among the senders, though each has a window between the next two sizes. */
#define FAR_WINDOWS_TOTAL (64 * MIB)
#define FAR_WINDOW_LEAST (8 * KIB)
#define FAR_WINDOW_MOST (4 * MIB)
/* Neighbours also see how much a PE holds in all, so each may have a large window. */
#define NEAR_WINDOW (9 * MIB)

_Static_assert(sizeof(struct header) <= TRANSPORT_HEADER_MAX && HEADER_START <= INBOX_HEADER_MAX,
               "each wire takes the headers that are sent on it");

/* ---- Scratch ---- */

struct scratch {
    LIST_ENTRY(scratch) entry;
    size_t bytes;
    _Alignas(CACHE_LINE) char data[];
};

void *messages_take_scratch(struct messages *messages, size_t bytes)
{
    struct scratch *scratch =
        bytes < PTRDIFF_MAX ? pool_try(&messages->pool, sizeof *scratch + bytes) : NULL;
    if (UNLIKELY(!scratch))
        return NULL;
    scratch->bytes = bytes;
    LIST_INSERT_HEAD(&messages->scratch, scratch, entry);
    return scratch->data;
}

void *messages_need_scratch(struct messages *messages, size_t bytes)
{
    void *scratch = messages_take_scratch(messages, bytes);
    if (UNLIKELY(!scratch))
        pool_fail(bytes);
    return scratch;
}

void messages_give_scratch(struct messages *messages, void *data)
{
    struct scratch *scratch = CONTAINER_OF(data, struct scratch, data);
    LIST_REMOVE(scratch, entry);
    pool_give(&messages->pool, scratch, sizeof *scratch + scratch->bytes);
}

void *messages_take_shelf(struct messages *messages, size_t bytes)
{
    return bytes > INBOX_BODY_MAX && !(messages->instance->settings.flipped & SHORTCUT_LENDING)
               ? shelf_take(&messages->inboxes, bytes)
               : NULL;
}

void messages_give_shelf(struct messages *messages, const void *at, size_t bytes)
{
    shelf_give(&messages->inboxes, at, bytes);
}

int messages_refuse_scratch(struct messages *messages, size_t bytes, const char *call)
{
    return failure_raise(
        messages->instance, ENOMEM, call,
        "there is no memory for a work buffer of %zu bytes; make several smaller calls", bytes);
}

void *messages_lock_for_scratch(struct messages *messages, size_t bytes, const char *call)
{
    if (messages_lock(messages))
        return NULL;
    void *scratch = messages_take_scratch(messages, bytes);
    messages_unlock(messages);
    if (!scratch)
        messages_refuse_scratch(messages, bytes, call);
    return scratch;
}

int messages_lock_to_give(struct messages *messages, void *scratch)
{
    int status = messages_lock(messages);
    if (!status) {
        messages_give_scratch(messages, scratch);
        messages_unlock(messages);
    }
    return status;
}

/* ---- Writing to the wires ---- */

struct queued_packet {
    STAILQ_ENTRY(queued_packet) entry;
    struct transport_packet packet;
    char header[INBOX_HEADER_MAX];
    char body[];
};

struct correspondent *correspondent_add(struct messages *messages, int pe)
{
    const struct instance *instance = messages->instance;
    struct correspondent *added = messages->correspondents[pe] =
        error_calloc(1, sizeof *added, "send");
    added->pe = pe;
    added->local_rank = instance->local_ranks[pe];
    added->window =
        added->local_rank >= 0
            ? NEAR_WINDOW
            : size_max(size_min(FAR_WINDOWS_TOTAL / (size_t)instance->npes, FAR_WINDOW_MOST),
                       FAR_WINDOW_LEAST);
    if (instance->settings.flipped & SHORTCUT_UNASKED)
        added->window = 0;
    TAILQ_INIT(&added->sending);
    TAILQ_INIT(&added->following);
    TAILQ_INIT(&added->cleared);
    STAILQ_INIT(&added->backlog);
    return added;
}

static bool write_to_neighbour(struct messages *messages, const struct transport_packet *packet)
{
    if (!inbox_write(&messages->inboxes, packet))
        return false;
    doorbell_ring(node_doorbell(&messages->instance->node, packet->pe));
    return true;
}

void wire_mark_busy(struct messages *messages, struct correspondent *neighbour)
{
    if (!neighbour->is_busy)
        LIST_INSERT_HEAD(&messages->busy, neighbour, busy);
    neighbour->is_busy = true;
    atomic_store_explicit(&messages->has_work, true, memory_order_relaxed);
}

/* A packet that nobody waits for gets a copy of its body. */
__attribute__((noinline)) static bool add_to_backlog(struct messages *messages,
                                                     struct correspondent *to,
                                                     const struct transport_packet *packet)
{
    if (to->is_gone)
        return true;
    size_t copied = packet->cookie ? 0 : packet->bytes;
    struct queued_packet *queued = messages_need_scratch(messages, sizeof *queued + copied);
    queued->packet = *packet;
    queued->packet.header = memcpy(queued->header, packet->header, packet->header_bytes);
    if (copied)
        queued->packet.body = memcpy(queued->body, packet->body, copied);
    STAILQ_INSERT_TAIL(&to->backlog, queued, entry);
    messages->backlog++;
    wire_mark_busy(messages, to);
    return !packet->cookie;
}

bool wire_send(struct messages *messages, struct correspondent *to, struct transport_packet packet,
               bool waits)
{
    messages->activity += ((const struct header *)packet.header)->type != PACKET_PROBE;
    if (to->local_rank < 0) {
        packet.pe = to->pe;
        transport_send(messages->instance->transport, &packet);
        messages->must_dispatch = true;
        return false;
    }
    packet.pe = to->local_rank;
    return LIKELY(STAILQ_EMPTY(&to->backlog) && write_to_neighbour(messages, &packet)) ||
           (waits && add_to_backlog(messages, to, &packet));
}

void wire_notify(struct messages *messages, struct correspondent *to, enum packet_type type,
                 uint64_t value)
{
    struct header header;
    header.type = type;
    header.tag = 0;
    header.key = value;
    wire_send(messages, to,
              (struct transport_packet){.header = &header, .header_bytes = HEADER_SHORT}, true);
}

void wire_send_copy(struct messages *messages, struct correspondent *to,
                    const struct header *header, const void *body, size_t bytes)
{
    struct transport_packet packet = {
        .header = header, .header_bytes = HEADER_SHORT, .body = body, .bytes = bytes};
    if (to->local_rank < 0) {
        /* The transport sends from where the body lies, so it gets a copy, which is the cookie. */
        struct message *copy = messages_need_scratch(messages, sizeof *copy + bytes);
        copy->state.is_held = true;
        packet.body = memcpy(copy + 1, body, bytes);
        packet.cookie = copy;
    }
    wire_send(messages, to, packet, header->type != PACKET_PROBE);
}

void wire_pass_on(struct correspondent *neighbour, const struct message *from, struct message *to)
{
    struct queued_packet *queued;
    STAILQ_FOREACH (queued, &neighbour->backlog, entry) {
        if (queued->packet.cookie != from)
            continue;
        queued->packet.cookie = to;
        queued->packet.body = to->buffer.at;
    }
}

static void end_first_of_backlog(struct messages *messages, struct correspondent *to)
{
    struct queued_packet *queued = STAILQ_FIRST(&to->backlog);
    STAILQ_REMOVE_HEAD(&to->backlog, entry);
    messages->backlog--;
    if (queued->packet.cookie)
        send_on_sent(messages, queued->packet.cookie, queued->packet.bytes);
    messages_give_scratch(messages, queued);
}

static bool write_backlog(struct messages *messages, struct correspondent *to)
{
    bool moved = false;
    for (struct queued_packet *queued;
         (queued = STAILQ_FIRST(&to->backlog)) && write_to_neighbour(messages, &queued->packet);
         moved = true)
        end_first_of_backlog(messages, to);
    return moved;
}

void wire_drop_backlog(struct messages *messages, struct correspondent *neighbour)
{
    while (!STAILQ_EMPTY(&neighbour->backlog))
        end_first_of_backlog(messages, neighbour);
}

/* ---- Reading from them ---- */

static bool on_packet(void *user, const struct transport_packet *packet)
{
    struct messages *messages = user;
    struct correspondent *from = correspondent_of(messages, packet->pe);
    const struct header *header = packet->header;
    if (UNLIKELY(packet->header_bytes < HEADER_SHORT))
        return false;
    if (UNLIKELY(from->is_gone))
        return true;
    messages->activity += header->type != PACKET_PROBE;
    switch (header->type) {
    case PACKET_CLEAR:
    case PACKET_TAKEN:
    case PACKET_CREDIT: return send_on_answer(messages, from, header);
    case PACKET_FLUSH: wire_notify(messages, from, PACKET_FLUSHED, 0); return true;
    case PACKET_FLUSHED: return messages->flushes-- > 0;
    case PACKET_PROBE:
        if (messages->on_probe)
            messages->on_probe(messages->probe_user, packet->pe, packet->body, packet->bytes);
        return true;
    case PACKET_FAREWELL:
        if (!messages->instance->may_leave)
            return false;
        bootstrap_note_left(messages->instance->bootstrap, packet->pe, header->key);
        wire_notify(messages, from, PACKET_FAREWELL_HEARD, 0);
        return true;
    case PACKET_FAREWELL_HEARD: return from->has_heard_farewell = true;
    case PACKET_FAILED: return isolation_on_packet(messages, packet);
    default: return receive_on_packet(messages, from, packet);
    }
}

static void *on_header(void *messages, const struct transport_packet *packet)
{
    struct correspondent *from = correspondent_of(messages, packet->pe);
    return packet->header_bytes < HEADER_SHORT || from->is_gone
               ? NULL
               : receive_destination(messages, from, packet);
}

void wire_consume(struct messages *messages, const struct inbox_cell *cell, const char *body,
                  uint16_t buffer)
{
    struct inboxes *inboxes = &messages->inboxes;
    if (buffer != INBOX_NO_BUFFER)
        inbox_free_buffer(inboxes, buffer);
    inbox_consume(inboxes, cell, body);
    if (LIKELY(!inboxes->own->blocked) || inbox_peek(inboxes))
        return;
    const struct instance *instance = messages->instance;
    for (uint64_t bits = atomic_exchange(&inboxes->own->blocked, 0); bits; bits &= bits - 1)
        for (int rank = __builtin_ctzl(bits); rank < instance->space.count; rank += 64)
            doorbell_ring(node_doorbell(&instance->node, rank));
}

/* Returns false if it was only a probe, which is no reason for a waiter to stay awake. */
static bool read_cell(struct messages *messages, const struct inbox_cell *cell)
{
    bool matters = ((const struct header *)cell->header)->type != PACKET_PROBE;
    const char *body = inbox_body(&messages->inboxes, cell);
    int pe = messages->instance->neighbours[cell->sender];
    messages->keepable = cell->buffer;
    on_packet(messages, &(struct transport_packet){pe, cell->header, body, cell->header_bytes,
                                                   cell->bytes, NULL});
    wire_consume(messages, cell, body, messages->keepable);
    messages->keepable = INBOX_NO_BUFFER;
    return matters;
}

/* ---- Progress ---- */

int messages_lock(struct messages *messages)
{
    mutex_lock(&messages->lock);
    if (LIKELY(!instance_status(messages->instance)))
        return 0;
    mutex_unlock(&messages->lock);
    return messages_halt(messages);
}

void messages_unlock(struct messages *messages)
{
    if (messages->must_dispatch && !messages->instance->policy.status) {
        messages->must_dispatch = false;
        transport_dispatch(messages->instance->transport);
    }
    mutex_unlock(&messages->lock);
    if (UNLIKELY(messages_have_backlog(messages)))
        requests_stir(messages->instance->requests);
}

int messages_halt(struct messages *messages)
{
    if (messages->instance->transport)
        transport_progress(messages->instance->transport);
    mutex_lock(&messages->lock);
    mutex_unlock(&messages->lock);
    return instance_status(messages->instance);
}

bool messages_have_backlog(const struct messages *messages)
{
    return atomic_load_explicit(&messages->backlog, memory_order_relaxed);
}

static bool do_work(struct messages *messages)
{
    bool moved = false;
    for (struct correspondent *at = LIST_FIRST(&messages->busy), *next; at; at = next) {
        next = LIST_NEXT(at, busy);
        moved |= write_backlog(messages, at);
        moved |= send_pieces(messages, at);
        if (!(at->is_busy = !STAILQ_EMPTY(&at->backlog) || !TAILQ_EMPTY(&at->sending)))
            LIST_REMOVE(at, busy);
    }
    if (!TAILQ_EMPTY(&messages->reading) && (moved = true))
        receive_read(messages);
    atomic_store_explicit(&messages->has_work,
                          !LIST_EMPTY(&messages->busy) || !TAILQ_EMPTY(&messages->reading),
                          memory_order_relaxed);
    return moved;
}

__attribute__((noinline)) static bool take_turn(struct messages *messages)
{
    if (!mutex_try(&messages->lock))
        return false;
    /* One cell may be all that the caller needs, and the next may have no receive yet. */
    const struct inbox_cell *cell = inbox_peek(&messages->inboxes);
    bool moved = cell && !messages->instance->policy.status && read_cell(messages, cell);
    moved |= messages->has_work && !messages->instance->policy.status && do_work(messages);
    messages_unlock(messages);
    /* Another thread of this PE may be waiting for what has just been done. */
    if (moved)
        doorbell_ring(messages->instance->policy.doorbell);
    return moved;
}

bool messages_progress(struct messages *messages)
{
    return (inbox_peek(&messages->inboxes) ||
            atomic_load_explicit(&messages->has_work, memory_order_relaxed)) &&
           take_turn(messages);
}

int messages_flush(struct messages *messages, const char *call)
{
    int status = messages_lock(messages);
    if (status)
        return status;
    for (int pe = 0; pe < messages->instance->npes; pe++) {
        struct correspondent *to = messages->correspondents[pe];
        if (to && to->needs_flush) {
            messages->flushes++;
            wire_notify(messages, to, PACKET_FLUSH, 0);
        }
    }
    messages_unlock(messages);
    struct wait wait = instance_wait(messages->instance, call);
    return WAIT_UNTIL(&wait, !messages->flushes);
}

/* ---- For reports ---- */

struct listing {
    char *text;
    size_t room, count;
};

static void list_unmatched(const struct message *held, void *user)
{
    enum { NAMED_MOST = 4 };
    struct listing *listing = user;
    size_t used = strlen(listing->text);
    if (held->tag >= 0 && listing->count++ < NAMED_MOST)
        snprintf(listing->text + used, listing->room - used, "%s%zu bytes from PE %d with tag %d",
                 used ? ", " : "", held->total, held->pe, held->tag);
    else if (held->tag >= 0 && listing->count == NAMED_MOST + 1)
        snprintf(listing->text + used, listing->room - used, ", and more");
}

size_t messages_describe_unmatched(struct messages *messages, char *text, size_t room)
{
    struct listing listing = {text, room, 0};
    *text = '\0';
    matcher_visit_held(&messages->matcher, list_unmatched, &listing);
    return listing.count;
}

void messages_handle_probes(struct messages *messages, probe_handler *handler, void *user)
{
    mutex_lock(&messages->lock);
    messages->on_probe = handler;
    messages->probe_user = user;
    mutex_unlock(&messages->lock);
}

void messages_send_probe(struct messages *messages, int pe, const void *probe, size_t bytes)
{
    struct correspondent *to = correspondent_of(messages, pe);
    if (to->local_rank < 0 || !inbox_is_behind(&messages->inboxes, to->local_rank))
        wire_send_copy(messages, to, &(struct header){.type = PACKET_PROBE}, probe, bytes);
}

uint64_t messages_activity(struct messages *messages)
{
    return messages->activity += messages->has_work;
}

/* ---- Opening and closing ---- */

size_t messages_control_bytes(int local_ranks) { return inboxes_control_bytes(local_ranks); }

void messages_open(struct instance *instance, struct transport_plan *plan)
{
    struct messages *messages = instance->messages = error_calloc(1, sizeof *messages, "init");
    mutex_init(&messages->lock);
    messages->instance = instance;
    messages->keepable = INBOX_NO_BUFFER;
    TAILQ_INIT(&messages->reading);
    inboxes_open(&messages->inboxes, &instance->space, cache_wants_dirtying(&instance->settings));
    messages->inboxes.own->cannot_read = instance->settings.flipped & SHORTCUT_READING;
    messages->correspondents = error_calloc((size_t)instance->npes, sizeof(void *), "init");
    plan->lock = &messages->lock;
    plan->receiver = (struct transport_receiver){on_header, on_packet, send_on_sent, messages};
}

void messages_close(struct instance *instance)
{
    struct messages *messages = instance->messages;
    if (!messages)
        return;
    isolations_close(messages);
    while (!LIST_EMPTY(&messages->scratch))
        messages_give_scratch(messages, LIST_FIRST(&messages->scratch)->data);
    for (int pe = 0; pe < instance->npes; pe++)
        free(messages->correspondents[pe]);
    pool_clear(&messages->pool);
    matcher_close(&messages->matcher);
    inboxes_close(&messages->inboxes);
    free(messages->correspondents);
    free(messages->offers);
    free(messages);
}
