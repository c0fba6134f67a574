/* The sender's side of messages: offering the data, and acting on the receiver's answer. */
#include "message/protocol.h"

#include <stdlib.h>

/* To another machine, a message that takes up to one such part of the window is sent eagerly. A
 * lower limit slows collbench's allreduce_1m, and a higher one slows its allgather_1m. */
#define FAR_PARTS_OF_WINDOW 8
/* This much of a longer message is sent eagerly too, to keep the wire busy until the answer comes.
 */
#define FAR_START (32 * KIB)
/* The most of one message that is in flight, and so the most that other packets wait behind. */
#define FAR_IN_FLIGHT_MOST (600 * KIB)

/* The same towards a neighbour, which copies one piece while we copy the next (collbench:
 * roundtrip_64k). */
#define NEAR_UNASKED_MOST (256 * KIB)
#define NEAR_PIECES 8
#define NEAR_PIECE_LEAST (8 * KIB)
/* A send of the program's up to this size is one packet, and is copied if the inbox is full. */
#define NEAR_COPIED_MOST (16 * KIB)

/* The kernel copies at half our speed (collbench, with 4 PEs: roundtrip_256k and roundtrip_4m). */
#define READ_LEAST MIB

/* ---- Offers ---- */

static uint32_t offer_make(struct messages *messages, struct message *send)
{
    if (UNLIKELY(!messages->free_offer)) {
        uint32_t first = messages->offer_room ?: 1, room = 2 * first + CACHE_LINE;
        if (!(messages->offers = reallocarray(messages->offers, room, sizeof *messages->offers)))
            pool_fail(room * sizeof *messages->offers);
        for (uint32_t i = first; i < room; i++)
            messages->offers[i] = (struct offer){NULL, (i + 1) % room};
        messages->free_offer = first;
        messages->offer_room = room;
    }
    uint32_t number = messages->free_offer;
    messages->free_offer = messages->offers[number].next;
    messages->offers[number].send = send;
    return number;
}

/* NULL unless we have made that offer to that PE. */
static struct message *offer_end(struct messages *messages, uint64_t number, int pe)
{
    struct message *send =
        number && number < messages->offer_room ? messages->offers[number].send : NULL;
    if (!send || send->pe != pe)
        return NULL;
    messages->offers[number] = (struct offer){NULL, messages->free_offer};
    messages->free_offer = (uint32_t)number;
    send->state.offer = 0;
    return send;
}

/* One copy, by the receiver, beats two only if the message is large or the sender lacks a core. */
static enum way choose_way(const struct messages *messages, const struct correspondent *to,
                           struct message *send)
{
    const struct instance *instance = messages->instance;
    if (to->local_rank < 0 || send->bytes <= INBOX_BODY_MAX || send->never_lends)
        return WAY_PIECES;
    if (send->buffer.memory == MEMORY_SHELF) {
        send->state.address = (uint64_t)(send->buffer.at - instance->space.control.start);
        return WAY_SHELF;
    }
    /* A PE that has given up may reuse its memory, and the reader would not learn of that. */
    if (instance->outlives)
        return WAY_PIECES;
    bool is_crowded = node_is_crowded(&instance->node);
    if (send->buffer.memory == MEMORY_MAPPED && !(instance->settings.flipped & SHORTCUT_LENDING) &&
        (is_crowded || send->is_one_of_many || send->bytes >= MESSAGE_LENT_LEAST) &&
        (send->state.address = space_export(&instance->space, send->buffer.at, send->bytes)) !=
            SYMADDR_NONE)
        return WAY_MAPPED;
    send->state.address = (uintptr_t)send->buffer.at;
    return is_crowded && send->bytes >= READ_LEAST &&
                   !messages->inboxes.all[to->local_rank].cannot_read
               ? WAY_PROCESS
               : WAY_PIECES;
}

/* ---- Pieces ---- */

/* Data is cut into equal pieces, so that none is small. */
static size_t piece_of(const struct correspondent *to, const struct message *send, size_t left)
{
    size_t most =
        to->local_rank < 0 ? TRANSPORT_BODY_MAX
        : send->is_exchanged || (send->tag >= 0 && send->bytes <= NEAR_COPIED_MOST)
            ? INBOX_BODY_MAX
            : size_min(size_max(send->bytes / NEAR_PIECES, NEAR_PIECE_LEAST), INBOX_BODY_MAX);
    return LIKELY(left <= most)
               ? left
               : size_min(size_round_up(left / ((left - 1) / most + 1), CACHE_LINE), most);
}

static void complete_if_sent(struct message *send)
{
    if (!send->state.in_flight && !send->state.offer && send->state.moved == send->bytes)
        message_complete(send);
}

/* Returns false if a neighbour's inbox has no room. */
static bool send_piece(struct messages *messages, struct correspondent *to, struct message *send)
{
    struct header header;
    header.type = send->state.credit == CREDIT_OVERHEAD + send->bytes ? PACKET_MORE : PACKET_DATA;
    header.tag = 0;
    header.key = 0;
    size_t bytes = piece_of(to, send, send->bytes - send->state.moved);
    bool is_copied =
        wire_send(messages, to,
                  (struct transport_packet){0, &header, send->buffer.at + send->state.moved,
                                            HEADER_SHORT, bytes, send},
                  false);
    if (!is_copied && to->local_rank >= 0)
        return false;
    send->state.in_flight += is_copied ? 0 : CREDIT_OVERHEAD + bytes;
    if ((send->state.moved += bytes) == send->bytes) {
        TAILQ_REMOVE(&to->sending, send, state.entry);
        complete_if_sent(send);
    }
    return true;
}

/* A neighbour gets one piece at a time, so that two large messages can cross. */
bool send_pieces(struct messages *messages, struct correspondent *to)
{
    bool moved = false;
    for (struct message *send;
         (send = TAILQ_FIRST(&to->sending)) && !(moved && to->local_rank >= 0) &&
         send->state.in_flight < FAR_IN_FLIGHT_MOST && send_piece(messages, to, send);)
        moved = true;
    return moved;
}

static void begin_pieces(struct messages *messages, struct correspondent *to, struct message *send)
{
    bool is_short = send->bytes <= NEAR_UNASKED_MOST;
    TAILQ_INSERT_TAIL(&to->sending, send, state.entry);
    if (to->local_rank < 0) {
        send_pieces(messages, to);
        return;
    }
    while (is_short && send_pieces(messages, to)) {}
    if (!TAILQ_EMPTY(&to->sending))
        wire_mark_busy(messages, to);
}

/* The transport also reports as sent what it has dropped with a connection. */
static bool drops_packets(const struct instance *instance, const struct correspondent *to)
{
    uint64_t note;
    return to->local_rank >= 0 ? to->is_gone
                               : instance_pe_has_left(instance, to->pe, &note) && note == NOTE_LOST;
}

void send_on_sent(void *user, void *cookie, size_t bytes)
{
    struct messages *messages = user;
    struct message *send = cookie;
    if (UNLIKELY(send->state.is_held)) {
        messages_give_scratch(messages, send); /* of wire_send_copy() */
        return;
    }
    struct correspondent *to = messages->correspondents[send->pe];
    send->state.in_flight -= CREDIT_OVERHEAD + bytes;
    if (UNLIKELY(messages->instance->outlives) && drops_packets(messages->instance, to))
        send->is_cut = true;
    complete_if_sent(send);
    if (to->local_rank < 0)
        send_pieces(messages, to);
}

bool send_on_answer(struct messages *messages, struct correspondent *from,
                    const struct header *header)
{
    if (header->type == PACKET_CREDIT) {
        bool is_sound = header->key <= from->credit_used;
        from->credit_used -= is_sound ? header->key : 0;
        return is_sound;
    }
    struct message *send = offer_end(messages, header->key, from->pe);
    if (!send)
        return false;
    if (header->type == PACKET_TAKEN)
        send->state.moved = send->bytes;
    if (send->state.moved < send->bytes)
        begin_pieces(messages, from, send);
    else
        complete_if_sent(send);
    return true;
}

/* ---- Starting ---- */

static bool has_credit(const struct messages *messages, const struct correspondent *to,
                       size_t bytes)
{
    return to->credit_used + CREDIT_OVERHEAD + bytes <= to->window &&
           (to->local_rank < 0 ||
            !atomic_load_explicit(&messages->inboxes.all[to->local_rank].is_saturated,
                                  memory_order_relaxed));
}

/* How much leaves before the receiver has asked; or SIZE_MAX if not even an empty message may. */
static size_t unasked_bytes(const struct messages *messages, const struct correspondent *to,
                            const struct message *send)
{
    bool is_near = to->local_rank >= 0;
    size_t most = is_near ? NEAR_UNASKED_MOST
                          : size_max(TRANSPORT_BODY_MAX, to->window / FAR_PARTS_OF_WINDOW);
    size_t bytes = send->bytes <= most ? send->bytes : is_near ? INBOX_BODY_MAX : FAR_START;
    return send->state.way == WAY_PIECES && LIKELY(has_credit(messages, to, bytes)) ? bytes
                                                                                    : SIZE_MAX;
}

bool message_send_now(struct messages *messages, int pe, uint64_t key, int tag, const void *source,
                      size_t bytes)
{
    struct correspondent *to = correspondent_of(messages, pe);
    if (bytes > NEAR_COPIED_MOST || !has_credit(messages, to, bytes))
        return false;
    struct header header;
    header.type = PACKET_WHOLE;
    header.tag = tag;
    header.key = key;
    to->needs_flush = true;
    to->credit_used += CREDIT_OVERHEAD + bytes;
    return wire_send(messages, to,
                     (struct transport_packet){0, &header, source, HEADER_SHORT, bytes, NULL},
                     true);
}

void message_send(struct messages *messages, struct message *send)
{
    struct correspondent *to = correspondent_of(messages, send->pe);
    struct message_state *state = &send->state;
    to->needs_flush |= send->tag >= 0;
    state->is_held = false;
    state->address = 0;
    state->way = (uint8_t)choose_way(messages, to, send);
    size_t unasked = unasked_bytes(messages, to, send);
    bool is_offer = unasked != send->bytes;
    to->credit_used += state->credit = unasked == SIZE_MAX ? 0 : CREDIT_OVERHEAD + unasked;
    state->moved = !is_offer ? piece_of(to, send, unasked) : state->credit ? unasked : 0;
    state->offer = is_offer ? offer_make(messages, send) : 0;

    struct header header;
    bool is_whole = !is_offer && state->moved == send->bytes && !send->note;
    header.type = is_whole ? PACKET_WHOLE : PACKET_START;
    header.tag = send->tag;
    header.key = send->key;
    header.total = send->bytes;
    header.offer = state->offer;
    header.way = state->way;
    header.address = state->address;
    if (send->note)
        memcpy(header.note, send->note, sizeof header.note);
    /* The program's small sends do not wait for a neighbour that is busy elsewhere. */
    bool waits = to->local_rank < 0 || send->tag < 0 || !is_whole;
    bool is_copied = wire_send(messages, to,
                               (struct transport_packet){0, &header, send->buffer.at,
                                                         is_whole     ? HEADER_SHORT
                                                         : send->note ? sizeof header
                                                                      : HEADER_START,
                                                         state->moved, waits ? send : NULL},
                               true);
    state->in_flight = is_copied ? 0 : CREDIT_OVERHEAD + state->moved;
    if (!is_offer && state->moved < send->bytes)
        begin_pieces(messages, to, send);
    else
        complete_if_sent(send);
}

/* ---- Abandoning ---- */

static void cut(struct message *send)
{
    send->is_cut = true;
    send->state.moved = send->bytes;
    complete_if_sent(send);
}

void send_cut_all(struct messages *messages, struct correspondent *to)
{
    struct message *send;
    wire_drop_backlog(messages, to);
    while ((send = TAILQ_FIRST(&to->sending))) {
        TAILQ_REMOVE(&to->sending, send, state.entry);
        cut(send);
    }
    for (uint32_t number = 1; number < messages->offer_room; number++)
        if ((send = offer_end(messages, number, to->pe)))
            cut(send);
}

/* The receiver may already count on the rest, so a copy of the send goes on in its place. */
struct orphan {
    struct message message;
    struct messages *messages;
    char data[];
};

static void orphan_end(struct message *message)
{
    struct messages *messages = ((struct orphan *)message)->messages;
    messages->backlog--;
    messages_give_scratch(messages, message);
}

bool send_abandon(struct messages *messages, struct message *send)
{
    struct correspondent *to = messages->correspondents[send->pe];
    size_t copied = send->state.way == WAY_SHELF ? 0 : send->bytes;
    struct orphan *orphan = to->local_rank < 0 && send->state.in_flight
                                ? NULL
                                : messages_take_scratch(messages, sizeof *orphan + copied);
    if (!orphan)
        return false;
    struct message *heir = memcpy(&orphan->message, send, sizeof *send);
    orphan->messages = messages;
    heir->completed = orphan_end;
    if (copied)
        heir->buffer = buffer_private(memcpy(orphan->data, send->buffer.at, copied));
    if (send->state.offer) {
        messages->offers[send->state.offer].send = heir;
    } else if (send->state.moved < send->bytes) {
        TAILQ_INSERT_BEFORE(send, heir, state.entry);
        TAILQ_REMOVE(&to->sending, send, state.entry);
    }
    wire_pass_on(to, send, heir);
    messages->backlog++;
    return true;
}
