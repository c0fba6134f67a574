#include "collective/message.h"

#include "collective/buffers.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

/* The first cell carries this much. The rest of a longer message waits for the receiver's answer,
 * which comes while that is being copied (collbench: roundtrip_64k). */
#define EAGER_MOST (16 * KIB)
/* The receiver copies one fragment while the sender copies the next. */
#define FRAGMENT_LEAST (16 * KIB)
#define FRAGMENT_MOST INBOX_BUFFER_BYTES
/* Beyond this much of messages that nobody has asked for, senders keep even small ones. */
#define UNEXPECTED_MOST (8 * MIB)
#define CELLS_PER_TURN 8

enum cell_kind { CELL_EAGER, CELL_READY_TO_SEND, CELL_CLEAR_TO_SEND, CELL_FRAGMENT };

struct message {
    struct request request;
    struct team *team;
    struct message_call what;
    int pe;        /* in the job, or MESSAGE_ANY_PE */
    size_t total;  /* bytes, as sent */
    size_t moved;  /* of those */
    void *partner; /* the other side's record, once it is known */
    enum cell_kind next_cell;
    bool is_posted;
    _Atomic bool is_networked;
    TAILQ_ENTRY(message) entry;
    struct transport_request *network; /* has room even if it is not used */
};

/* The messages that have a cell to write into one PE's inbox. */
struct outbox {
    struct message_list queue;
    uint64_t consumed;
    LIST_ENTRY(outbox) entry;
};

/* The first cell of a message. */
struct envelope {
    uint64_t key;
    int tag, pe;
    size_t bytes, carried; /* the whole message, and what has come along */
    void *send;            /* NULL if the sender needs no answer */
};

struct unexpected {
    TAILQ_ENTRY(unexpected) entry;
    struct envelope envelope;
    char data[];
};

size_t messages_control_bytes(int local_ranks)
{
    return (size_t)local_ranks * sizeof(struct inbox);
}

struct messages *messages_open(struct progress *progress)
{
    struct space *space = &progress->instance->space;
    struct messages *messages = error_calloc(1, sizeof *messages, "init");
    messages->progress = progress;
    inboxes_open(&messages->inboxes, space);
    messages->outboxes = error_calloc((size_t)space->count, sizeof(struct outbox), "init");
    for (int i = 0; i < space->count; i++)
        TAILQ_INIT(&messages->outboxes[i].queue);
    TAILQ_INIT(&messages->posted);
    TAILQ_INIT(&messages->unexpected);
    return messages;
}

void messages_close(struct messages *messages)
{
    for (struct unexpected *held = TAILQ_FIRST(&messages->unexpected), *next; held; held = next) {
        next = TAILQ_NEXT(held, entry);
        free(held);
    }
    inboxes_close(&messages->inboxes);
    free(messages->outboxes);
    free(messages);
}

static void finish(struct message *message)
{
    if (message->what.info)
        *message->what.info =
            (struct message_info){team_index(message->team, message->pe), message->total};
    message->team->messages--;
    request_complete(&message->request, 0);
}

static void reject_length(const struct message *message)
{
    failure_raise(message->request.instance, EMSGSIZE, message->what.call,
                  "PE %d sent %zu bytes with tag %d, and dest holds only %zu; give a larger buffer",
                  message->pe, message->total, message->what.tag, message->what.bytes);
}

/* ---- Writing ---- */

static size_t fragment_bytes(size_t total)
{
    return size_max(FRAGMENT_LEAST, size_min(size_round_down(total / 8, KIB), FRAGMENT_MOST));
}

/* Writes the message's next cell. Returns false if there is no room. */
static bool write_cell(struct messages *messages, struct message *message, int local_rank)
{
    const struct instance *instance = message->request.instance;
    struct inbox *inbox = &messages->inboxes.all[local_rank];
    bool may_be_held = message->next_cell <= CELL_READY_TO_SEND;
    bool is_refused =
        may_be_held && atomic_load_explicit(&inbox->is_saturated, memory_order_relaxed);
    if (is_refused)
        message->next_cell = CELL_READY_TO_SEND;
    enum cell_kind kind = message->next_cell;
    size_t most = may_be_held ? EAGER_MOST : fragment_bytes(message->total);
    size_t bytes = is_refused || kind == CELL_CLEAR_TO_SEND
                       ? 0
                       : size_min(message->total - message->moved, most);
    uint32_t position;
    struct cell *cell = inbox_write(
        &messages->inboxes, local_rank, &messages->outboxes[local_rank].consumed,
        bytes_after(message->what.buffer, message->moved), bytes, kind == CELL_EAGER, &position);
    if (!cell)
        return false;
    cell->kind = (uint8_t)kind;
    cell->sender = (uint16_t)instance->space.local_rank;
    cell->key = message->team->key;
    cell->tag = message->what.tag;
    cell->pe = instance->pe;
    if (kind != CELL_EAGER) {
        cell->total = message->total;
        cell->send = message->what.is_send ? message : message->partner;
        cell->receive = message->what.is_send ? message->partner : message;
    }
    inbox_publish(cell, position);
    doorbell_ring(node_doorbell(&instance->node, local_rank));
    message->moved += bytes;
    return true;
}

static bool has_more_cells(const struct message *message)
{
    return message->next_cell == CELL_FRAGMENT && message->moved < message->total;
}

/* A message that has written its last cell is finished, or waits for the other side. */
static void after_last_cell(struct message *message)
{
    if (message->next_cell == CELL_EAGER || message->next_cell == CELL_FRAGMENT)
        finish(message);
}

static void send_cells(struct messages *messages, struct message *message, enum cell_kind kind)
{
    int local_rank = message->request.instance->local_ranks[message->pe];
    struct outbox *outbox = &messages->outboxes[local_rank];
    bool idle = TAILQ_EMPTY(&outbox->queue);
    message->next_cell = kind;
    if (idle && write_cell(messages, message, local_rank) && !has_more_cells(message)) {
        after_last_cell(message);
        return;
    }
    /* An answer goes first, so that two large messages can cross. */
    if (kind == CELL_CLEAR_TO_SEND)
        TAILQ_INSERT_HEAD(&outbox->queue, message, entry);
    else
        TAILQ_INSERT_TAIL(&outbox->queue, message, entry);
    if (idle)
        LIST_INSERT_HEAD(&messages->busy_outboxes, outbox, entry);
    messages->has_outgoing = true;
}

static bool outbox_advance(struct messages *messages, struct outbox *outbox)
{
    struct message *message = TAILQ_FIRST(&outbox->queue);
    if (!write_cell(messages, message, (int)(outbox - messages->outboxes)))
        return false;
    if (has_more_cells(message))
        return true;
    TAILQ_REMOVE(&outbox->queue, message, entry);
    if (TAILQ_EMPTY(&outbox->queue))
        LIST_REMOVE(outbox, entry);
    messages->has_outgoing = !LIST_EMPTY(&messages->busy_outboxes);
    after_last_cell(message);
    return true;
}

/* ---- Reading and matching ---- */

static bool matches(const struct message *receive, const struct envelope *envelope)
{
    return receive->team->key == envelope->key && receive->what.tag == envelope->tag &&
           (receive->pe == envelope->pe || receive->pe == MESSAGE_ANY_PE);
}

static void deliver(struct messages *messages, struct message *receive,
                    const struct envelope *envelope, const void *data)
{
    receive->pe = envelope->pe;
    receive->total = envelope->bytes;
    receive->partner = envelope->send;
    if (envelope->bytes > receive->what.bytes) {
        reject_length(receive);
        return;
    }
    receive->moved = envelope->carried;
    if (envelope->send)
        send_cells(messages, receive, CELL_CLEAR_TO_SEND);
    if (envelope->carried)
        copy_bytes(receive->what.buffer, data, envelope->carried);
    if (!envelope->send)
        finish(receive);
}

static size_t held_bytes(const struct envelope *envelope)
{
    return sizeof(struct unexpected) + envelope->carried;
}

static void count_unexpected(struct messages *messages, size_t bytes)
{
    messages->unexpected_bytes = bytes;
    if (messages->inboxes.own->is_saturated != (bytes > UNEXPECTED_MOST))
        messages->inboxes.own->is_saturated = bytes > UNEXPECTED_MOST;
}

static void unpost(struct messages *messages, struct message *receive)
{
    TAILQ_REMOVE(&messages->posted, receive, entry);
    receive->is_posted = false;
}

static void arrive(struct messages *messages, const struct envelope *envelope, const void *data)
{
    for (struct message *receive = TAILQ_FIRST(&messages->posted), *next; receive; receive = next) {
        next = TAILQ_NEXT(receive, entry);
        if (!matches(receive, envelope))
            continue;
        unpost(messages, receive);
        /* A receive from any PE is posted to the transport as well, which may have been first. */
        if (!receive->is_networked ||
            transport_cancel(receive->request.instance->transport, receive->network)) {
            receive->is_networked = false;
            deliver(messages, receive, envelope, data);
            return;
        }
    }
    struct unexpected *held = error_calloc(1, held_bytes(envelope), "receive");
    held->envelope = *envelope;
    memcpy(held->data, data, held_bytes(envelope) - sizeof *held);
    TAILQ_INSERT_TAIL(&messages->unexpected, held, entry);
    count_unexpected(messages, messages->unexpected_bytes + held_bytes(envelope));
}

static void read_cell(struct messages *messages, const struct cell *cell)
{
    const void *data = inbox_data(&messages->inboxes, cell, cell->kind == CELL_EAGER);
    if (cell->kind == CELL_EAGER) {
        arrive(messages,
               &(struct envelope){cell->key, cell->tag, cell->pe, cell->bytes, cell->bytes, NULL},
               data);
    } else if (cell->kind == CELL_READY_TO_SEND) {
        arrive(messages,
               &(struct envelope){cell->key, cell->tag, cell->pe, cell->total, cell->bytes,
                                  cell->send},
               data);
    } else if (cell->kind == CELL_CLEAR_TO_SEND) {
        struct message *send = cell->send;
        send->partner = cell->receive;
        send_cells(messages, send, CELL_FRAGMENT);
    } else {
        struct message *receive = cell->receive;
        if (cell->bytes)
            memcpy((char *)receive->what.buffer + receive->moved, data, cell->bytes);
        if ((receive->moved += cell->bytes) == receive->total)
            finish(receive);
    }
    inbox_consume(&messages->inboxes, cell, data);
}

bool messages_advance(struct messages *messages)
{
    const struct instance *instance = messages->progress->instance;
    int read = 0;
    for (const struct cell *cell;
         read < CELLS_PER_TURN && (cell = inbox_peek(messages->inboxes.own)); read++) {
        int sender = cell->sender;
        read_cell(messages, cell);
        doorbell_ring(node_doorbell(&instance->node, sender));
    }
    bool moved = read;
    for (struct outbox *outbox = LIST_FIRST(&messages->busy_outboxes), *next; outbox;
         outbox = next) {
        next = LIST_NEXT(outbox, entry);
        moved |= outbox_advance(messages, outbox);
    }
    return moved;
}

/* ---- Starting and ending ---- */

static void start_networked(struct message *message)
{
    const struct message_call *what = &message->what;
    struct transport *transport = message->request.instance->transport;
    struct transport_tag tag = {message->team->key, TAG_MESSAGES + (uint64_t)what->tag};
    *message->network = (struct transport_request){0};
    message->is_networked = true;
    if (what->is_send)
        transport_send(transport, message->pe, tag, NULL, 0, what->buffer, what->bytes,
                       message->network);
    else
        transport_receive(transport, message->pe == MESSAGE_ANY_PE ? TRANSPORT_ANY_PE : message->pe,
                          tag, what->buffer, what->bytes, message->network);
}

static void start_receive(struct messages *messages, struct message *receive)
{
    struct unexpected *held;
    TAILQ_FOREACH (held, &messages->unexpected, entry)
        if (matches(receive, &held->envelope))
            break;
    if (held) {
        TAILQ_REMOVE(&messages->unexpected, held, entry);
        count_unexpected(messages, messages->unexpected_bytes - held_bytes(&held->envelope));
        deliver(messages, receive, &held->envelope, held->data);
        free(held);
        return;
    }
    TAILQ_INSERT_TAIL(&messages->posted, receive, entry);
    receive->is_posted = true;
    if (receive->pe == MESSAGE_ANY_PE && receive->team->leaders)
        start_networked(receive);
}

static void start(struct messages *messages, struct message *message)
{
    message->team->messages++;
    if (message->pe != MESSAGE_ANY_PE && message->request.instance->local_ranks[message->pe] < 0)
        start_networked(message);
    else if (message->what.is_send)
        send_cells(messages, message,
                   message->total <= EAGER_MOST ? CELL_EAGER : CELL_READY_TO_SEND);
    else
        start_receive(messages, message);
}

/* The transport moves a message by itself, so only its owner needs to notice the end. */
static void poll_network(struct request *request)
{
    struct message *message = (struct message *)request;
    struct progress *progress = &request->instance->teams->progress;
    if (!message->is_networked || !message->network->done)
        return;
    pthread_mutex_lock(&progress->lock);
    if (message->is_networked && !instance_status(request->instance)) {
        if (message->is_posted)
            unpost(progress->messages, message);
        message->pe = message->network->pe;
        message->total = message->network->bytes;
        if (message->network->status)
            reject_length(message);
        else
            finish(message);
    }
    pthread_mutex_unlock(&progress->lock);
}

static void abandon(struct request *request)
{
    struct message *message = (struct message *)request;
    if (message->is_networked)
        transport_cancel(request->instance->transport, message->network);
    message->team->messages--;
}

static const void *describe(const struct request *request, char *text, size_t room)
{
    const struct message *message = (const struct message *)request;
    if (message->pe == MESSAGE_ANY_PE)
        snprintf(text, room, "no PE has sent a message with tag %d", message->what.tag);
    else
        snprintf(text, room, "PE %d has not %s a message with tag %d", message->pe,
                 message->what.is_send ? "received" : "sent", message->what.tag);
    return NULL;
}

int message_check(const struct team *team, const struct message_call *what)
{
    if ((unsigned)what->pe >= (unsigned)team->size && (what->is_send || what->pe != MESSAGE_ANY_PE))
        return failure_raise(team->instance, EINVAL, what->call,
                             "PE %d is out of range; the team has PEs 0 to %d", what->pe,
                             team->size - 1);
    if (what->tag < 0)
        return failure_raise(team->instance, EINVAL, what->call, "the tag is %d; give 0 or more",
                             what->tag);
    return buffers_check(team->instance, what->buffer, what->bytes,
                         what->is_send ? "source" : "dest", what->call);
}

bool messages_are_under_way(const struct team *team)
{
    struct progress *progress = &team->instance->teams->progress;
    pthread_mutex_lock(&progress->lock);
    bool any = team->messages;
    pthread_mutex_unlock(&progress->lock);
    return any;
}

int message_run_direct(struct team *team, const struct message_call *what)
{
    static const struct request_ops ops = {poll_network, abandon, describe};
    struct progress *progress = &team->instance->teams->progress;
    int status = instance_status(team->instance);
    if (status || (status = message_check(team, what)))
        return status;
    struct record {
        struct message message;
        struct transport_request network;
    } on_stack, *record = what->request ? error_calloc(1, sizeof *record, what->call) : &on_stack;
    struct message *message = &record->message;
    *message = (struct message){{&ops, team->instance, what->call, .status = 0},
                                team,
                                *what,
                                .pe = what->pe == MESSAGE_ANY_PE ? what->pe : team->pes[what->pe],
                                .total = what->bytes,
                                .network = &record->network};
    pthread_mutex_lock(&progress->lock);
    if (!(status = instance_status(team->instance)) && what->request)
        status = request_publish(&message->request);
    if (!status)
        start(progress->messages, message);
    pthread_mutex_unlock(&progress->lock);
    if (!what->request)
        return status || message->request.done ? status
                                               : request_wait(&message->request, 0, what->call);
    if (status)
        free(record);
    else
        *what->request = &message->request;
    return status;
}
