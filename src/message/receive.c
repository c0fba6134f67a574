/* The receiver's side of messages: matching, unexpected messages, and taking in the data. */
#include "message/protocol.h"

/* Beyond this much of messages that nobody has asked for, neighbours keep even small ones. */
#define NEAR_HELD_MOST (8 * MIB)
/* Credit goes back once this part of a window is owed. */
#define FAR_CREDIT_PARTS 2
#define NEAR_CREDIT_PARTS 9
/* The lock is held for no longer than a copy of this size takes. */
#define READ_MOST MIB
/* Nor for longer than this, a few microseconds, while a message is awaited. */
#define SPINS_MOST 128

/* A message that no receive has asked for yet. */
struct unexpected_message {
    struct message message;
    char note[MESSAGE_NOTE_BYTES];
    char small[INBOX_HEADER_MAX];
};

/* ---- Where the data goes ---- */

static bool is_borrowing(const struct message *receive) { return !receive->buffer.at; }

static void keep_in_scratch(struct messages *messages, struct message *receive, size_t bytes)
{
    receive->data = messages_need_scratch(messages, bytes);
    receive->state.keeping = KEEPS_SCRATCH;
}

/* Takes over the buffer in which a whole message has just come, if there is one. */
static bool keep_in_place(struct messages *messages, struct message *receive,
                          const struct transport_packet *packet)
{
    if (!packet || messages->keepable == INBOX_NO_BUFFER || packet->bytes != receive->total)
        return false;
    receive->data = (char *)packet->body;
    receive->state.keeping = KEEPS_BUFFER;
    receive->state.kept = messages->keepable;
    messages->keepable = INBOX_NO_BUFFER;
    return true;
}

void message_give_back(struct messages *messages, struct message *receive)
{
    struct message_state *state = &receive->state;
    if (state->keeping == KEEPS_SCRATCH)
        messages_give_scratch(messages, receive->data);
    else if (state->keeping == KEEPS_BUFFER)
        inbox_free_buffer(&messages->inboxes, state->kept);
    else if (state->keeping == KEEPS_LOAN)
        wire_notify(messages, messages->correspondents[receive->pe], PACKET_TAKEN, state->offer);
    state->keeping = KEEPS_NOTHING;
}

/* Where an offer's data lies in our own address space, or NULL. */
static char *lent_data(const struct messages *messages, const struct message_state *state)
{
    const struct space *space = &messages->instance->space;
    return state->way == WAY_MAPPED  ? space_import(space, state->address)
           : state->way == WAY_SHELF ? space->control.start + state->address
                                     : NULL;
}

static void store(struct message *receive, const char *data, size_t bytes)
{
    char *place = bytes_after(receive->data, receive->state.moved);
    receive->state.moved += bytes;
    if (!bytes || receive->is_too_long || data == place)
        return;
    if (UNLIKELY(receive->streams || receive->total >= COPY_STREAM_FROM))
        copy_streaming(place, data, bytes);
    else
        copy_bytes(place, data, bytes);
}

/* ---- Matching ---- */

static void count_held(struct messages *messages, const struct correspondent *from,
                       ptrdiff_t change)
{
    if (from->local_rank < 0)
        return;
    bool is_saturated = (messages->held_bytes += (size_t)change) > NEAR_HELD_MOST;
    if (messages->inboxes.own->is_saturated != is_saturated)
        messages->inboxes.own->is_saturated = is_saturated;
}

static void return_credit(struct messages *messages, struct correspondent *from, size_t bytes)
{
    from->credit_owed += bytes;
    if (LIKELY(from->credit_owed < (from->local_rank < 0 ? from->window / FAR_CREDIT_PARTS
                                                         : from->window / NEAR_CREDIT_PARTS)))
        return;
    wire_notify(messages, from, PACKET_CREDIT, from->credit_owed);
    from->credit_lent -= from->credit_owed;
    from->credit_owed = 0;
}

static size_t credit_of(const struct transport_packet *packet)
{
    const struct header *header = packet->header;
    if (header->type == PACKET_WHOLE)
        return CREDIT_OVERHEAD + packet->bytes;
    return !header->offer  ? CREDIT_OVERHEAD + header->total
           : packet->bytes ? CREDIT_OVERHEAD + packet->bytes
                           : 0;
}

static bool is_sound(const struct correspondent *from, const struct transport_packet *packet)
{
    const struct header *header = packet->header;
    if (header->type != PACKET_WHOLE &&
        (header->type != PACKET_START || packet->header_bytes < HEADER_START ||
         packet->bytes > header->total ||
         (header->offer && packet->bytes && packet->bytes == header->total) ||
         header->total > BUFFER_BYTES_MOST || (header->way != WAY_PIECES && from->local_rank < 0)))
        return false;
    return from->credit_lent + credit_of(packet) <= from->window;
}

/* The owner of a receive from one PE may read that number without the lock. */
static void name_sender(struct message *receive, int pe)
{
    if (receive->pe == MESSAGE_ANY_PE)
        receive->pe = pe;
}

/* Notes what a message's first packet says. */
static void introduce(struct message *receive, const struct transport_packet *packet)
{
    const struct header *header = packet->header;
    bool is_whole = header->type == PACKET_WHOLE;
    name_sender(receive, packet->pe);
    receive->total = is_whole ? packet->bytes : header->total;
    receive->state.offer = is_whole ? 0 : header->offer;
    receive->state.way = is_whole ? WAY_PIECES : (uint8_t)header->way;
    receive->state.address = is_whole ? 0 : header->address;
    receive->state.credit = credit_of(packet);
    receive->state.moved = 0;
    receive->state.keeping = KEEPS_NOTHING;
    if (receive->note && packet->header_bytes == sizeof *header)
        memcpy(receive->note, header->note, sizeof header->note);
}

/* The pieces come in the order of these answers, so the receive takes its place in line at once,
 * even if the body of its first packet is still on the way. */
static void clear_offer(struct messages *messages, struct correspondent *from,
                        struct message *receive)
{
    if (receive->total)
        TAILQ_INSERT_TAIL(&from->cleared, receive, state.entry);
    wire_notify(messages, from, PACKET_CLEAR, receive->state.offer);
}

/* Gives a receive that has been matched a place for the data, and answers an offer. */
static void accept_message(struct messages *messages, struct correspondent *from,
                           struct message *receive, const struct transport_packet *packet)
{
    struct message_state *state = &receive->state;
    receive->is_too_long = receive->total > receive->bytes;
    if (state->keeping == KEEPS_NOTHING)
        receive->data = receive->buffer.at;
    if (UNLIKELY(receive->is_too_long)) {
        if (state->offer)
            wire_notify(messages, from, PACKET_TAKEN, state->offer);
    } else if (lent_data(messages, state) && (is_borrowing(receive) || receive->may_borrow)) {
        receive->data = lent_data(messages, state);
        state->keeping = KEEPS_LOAN;
    } else {
        if (!receive->data && receive->total && !keep_in_place(messages, receive, packet))
            keep_in_scratch(messages, receive, receive->total);
        if (state->offer && state->way == WAY_PIECES)
            clear_offer(messages, from, receive);
    }
    return_credit(messages, from, state->credit);
}

/* An accepted receive has the data of the first packet. It completes, or begins to read the rest,
 * unless that comes in pieces. */
static void await_rest(struct messages *messages, struct message *receive)
{
    struct message_state *state = &receive->state;
    if (state->moved == receive->total || state->keeping == KEEPS_LOAN ||
        (receive->is_too_long && state->offer)) {
        message_complete(receive);
    } else if (state->way != WAY_PIECES) {
        TAILQ_INSERT_TAIL(&messages->reading, receive, state.entry);
        atomic_store_explicit(&messages->has_work, true, memory_order_relaxed);
    }
}

static bool has_more(const struct message *receive)
{
    return !receive->state.offer && receive->state.moved < receive->total;
}

static struct message *match(struct messages *messages, struct correspondent *from,
                             const struct transport_packet *packet)
{
    const struct header *header = packet->header;
    struct message *receive =
        matcher_take_posted(&messages->matcher, header->key, header->tag, from->pe);
    if (receive) {
        introduce(receive, packet);
        accept_message(messages, from, receive, packet);
    }
    return receive;
}

static struct message *hold(struct messages *messages, struct correspondent *from,
                            const struct transport_packet *packet)
{
    const struct header *header = packet->header;
    struct unexpected_message *record = messages_need_scratch(messages, sizeof *record);
    struct message *held = &record->message;
    message_of(held, from->pe, header->key, header->tag, buffer_private(NULL), SIZE_MAX);
    held->note = packet->header_bytes == sizeof *header ? record->note : NULL;
    held->data = record->small;
    held->is_too_long = false;
    held->state.is_held = true;
    introduce(held, packet);
    size_t bytes = held->state.offer ? packet->bytes : held->total;
    if (bytes > sizeof record->small && !keep_in_place(messages, held, packet))
        keep_in_scratch(messages, held, bytes);
    matcher_hold(&messages->matcher, held);
    count_held(messages, from, (ptrdiff_t)held->state.credit);
    return held;
}

static void take_held(struct messages *messages, struct message *receive, struct message *held)
{
    struct correspondent *from = messages->correspondents[held->pe];
    struct message_state *state = &receive->state;
    bool takes_over =
        is_borrowing(receive) && !held->state.offer && held->state.keeping != KEEPS_NOTHING;
    name_sender(receive, held->pe);
    receive->total = held->total;
    receive->data = held->data;
    *state = held->state;
    state->is_held = false;
    state->moved = 0;
    (takes_over ? &held->state : state)->keeping = KEEPS_NOTHING;
    if (receive->note && held->note)
        memcpy(receive->note, held->note, MESSAGE_NOTE_BYTES);
    count_held(messages, from, -(ptrdiff_t)state->credit);
    accept_message(messages, from, receive, NULL);
    store(receive, held->data, held->state.moved);
    if (has_more(held)) {
        TAILQ_INSERT_BEFORE(held, receive, state.entry);
        TAILQ_REMOVE(&from->following, held, state.entry);
    }
    message_give_back(messages, held);
    messages_give_scratch(messages, held);
    await_rest(messages, receive);
}

void message_receive(struct messages *messages, struct message *receive)
{
    struct message *held = matcher_take_held(&messages->matcher, receive);
    receive->state.is_held = false;
    if (held)
        take_held(messages, receive, held);
    else
        matcher_post(&messages->matcher, receive);
}

bool message_receive_now(struct messages *messages, int pe, uint64_t key, int tag, void *dest,
                         size_t *bytes)
{
    struct correspondent *from = correspondent_of(messages, pe);
    if (messages->matcher.queue_count || messages->has_work)
        return false;
    const struct inbox_cell *cell;
    for (int spins = node_is_crowded(&messages->instance->node) || scheduler_core_is_shared
                         ? 0
                         : SPINS_MOST;
         !(cell = inbox_peek(&messages->inboxes)) && spins; spins--)
        cpu_relax();
    const struct header *header = cell ? (const struct header *)cell->header : NULL;
    if (!cell || header->type != PACKET_WHOLE || cell->sender != from->local_rank ||
        header->key != key || header->tag != tag || cell->bytes > *bytes)
        return false;
    const char *body = inbox_body(&messages->inboxes, cell);
    if ((*bytes = cell->bytes))
        copy_bytes(dest, body, *bytes);
    messages->activity++;
    wire_consume(messages, cell, body, cell->buffer);
    from->credit_lent += CREDIT_OVERHEAD + *bytes;
    return_credit(messages, from, CREDIT_OVERHEAD + *bytes);
    return true;
}

bool message_cancel(struct messages *messages, struct message *receive)
{
    bool is_posted = receive->state.queue;
    if (is_posted)
        matcher_unpost(&messages->matcher, receive);
    return is_posted;
}

static bool take_out_of(struct message_list *list, struct message *receive)
{
    struct message *at = TAILQ_FIRST(list);
    while (at && at != receive)
        at = TAILQ_NEXT(at, state.entry);
    if (at)
        TAILQ_REMOVE(list, at, state.entry);
    return at;
}

bool receive_cut(struct messages *messages, struct correspondent *from, struct message *receive)
{
    if (message_cancel(messages, receive))
        return true;
    if (!take_out_of(&from->following, receive) && !take_out_of(&from->cleared, receive) &&
        from->arriving != receive)
        return false;
    if (from->arriving == receive)
        from->arriving = NULL;
    message_give_back(messages, receive);
    return true;
}

/* ---- Dropping ---- */

/* A receive with no room, so that the message is answered and its data is dropped. */
struct discarding_receive {
    struct message message;
    struct messages *messages;
    struct discarding_receive *next;
};

static void sink_end(struct message *message)
{
    messages_give_scratch(((struct discarding_receive *)message)->messages, message);
}

static struct discarding_receive *sink_for(struct messages *messages, const struct message *held)
{
    struct discarding_receive *sink = messages_need_scratch(messages, sizeof *sink);
    message_of(&sink->message, held->pe, held->key, held->tag, buffer_private(sink), 0);
    sink->message.completed = sink_end;
    sink->messages = messages;
    return sink;
}

struct dropping {
    struct messages *messages;
    uint64_t key;
    struct discarding_receive *sinks;
};

static void add_sink(const struct message *held, void *user)
{
    struct dropping *dropping = user;
    if (held->key != dropping->key)
        return;
    struct discarding_receive *sink = sink_for(dropping->messages, held);
    sink->next = dropping->sinks;
    dropping->sinks = sink;
}

void receive_drop_held(struct messages *messages, uint64_t key)
{
    struct dropping dropping = {messages, key, NULL};
    matcher_visit_held(&messages->matcher, add_sink, &dropping);
    for (struct discarding_receive *sink = dropping.sinks, *next; sink; sink = next) {
        next = sink->next;
        message_receive(messages, &sink->message);
    }
}

/* ---- Packets ---- */

/* NULL unless a piece of that size is due. */
static struct message *owner_of_piece(struct correspondent *from,
                                      const struct transport_packet *packet)
{
    const struct header *header = packet->header;
    struct message *receive =
        TAILQ_FIRST(header->type == PACKET_MORE ? &from->following : &from->cleared);
    return receive && packet->bytes && packet->bytes <= receive->total - receive->state.moved
               ? receive
               : NULL;
}

static bool is_piece(const struct transport_packet *packet)
{
    const struct header *header = packet->header;
    return header->type == PACKET_MORE || header->type == PACKET_DATA;
}

/* Never the memory of a held message, which a receive may free before the body is there. */
void *receive_destination(struct messages *messages, struct correspondent *from,
                          const struct transport_packet *packet)
{
    struct message *receive = is_piece(packet) ? owner_of_piece(from, packet)
                              : is_sound(from, packet)
                                  ? from->arriving = match(messages, from, packet)
                                  : NULL;
    return receive && !receive->state.is_held && !receive->is_too_long
               ? receive->data + receive->state.moved
               : NULL;
}

static bool take_piece(struct correspondent *from, const struct transport_packet *packet)
{
    struct message *receive = owner_of_piece(from, packet);
    if (!receive)
        return false;
    store(receive, packet->body, packet->bytes);
    if (receive->state.moved < receive->total)
        return true;
    TAILQ_REMOVE(receive->state.offer ? &from->cleared : &from->following, receive, state.entry);
    if (!receive->state.is_held)
        message_complete(receive);
    return true;
}

bool receive_on_packet(struct messages *messages, struct correspondent *from,
                       const struct transport_packet *packet)
{
    if (is_piece(packet))
        return take_piece(from, packet);
    if (!from->arriving && !is_sound(from, packet))
        return false;
    struct message *receive = from->arriving ?: match(messages, from, packet);
    if (!receive)
        receive = hold(messages, from, packet);
    from->arriving = NULL;
    from->credit_lent += receive->state.credit;
    store(receive, packet->body, packet->bytes);
    if (has_more(receive))
        TAILQ_INSERT_TAIL(&from->following, receive, state.entry);
    if (!receive->state.is_held)
        await_rest(messages, receive);
    else if (UNLIKELY(!LIST_EMPTY(&messages->failed)) &&
             isolation_has_failed(messages, receive->key))
        message_receive(messages, &sink_for(messages, receive)->message);
    return true;
}

void receive_read(struct messages *messages)
{
    struct message *receive = TAILQ_FIRST(&messages->reading);
    struct message_state *state = &receive->state;
    struct correspondent *from = messages->correspondents[receive->pe];
    size_t bytes = size_min(receive->total - state->moved, READ_MOST);
    const char *lent = lent_data(messages, state);
    messages->activity++;
    if (lent) {
        store(receive, lent + state->moved, bytes);
    } else if (inbox_read_process(&messages->inboxes, from->local_rank,
                                  receive->data + state->moved, state->address + state->moved,
                                  bytes)) {
        state->moved += bytes;
    } else {
        TAILQ_REMOVE(&messages->reading, receive, state.entry);
        state->moved = 0;
        clear_offer(messages, from, receive);
        return;
    }
    if (state->moved < receive->total)
        return;
    TAILQ_REMOVE(&messages->reading, receive, state.entry);
    wire_notify(messages, from, PACKET_TAKEN, state->offer);
    message_complete(receive);
}
