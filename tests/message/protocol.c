/* Messages over the packet transport, between PEs of this one process. Their wire is a list from
 * which the test delivers packets in a random order, reading each body only then. As TCP does, it
 * may ask for a body's destination some time before the body has arrived. */
#include "base/error.h"
#include "transport/packets.h"

#include "listed.h"
#include "mock.h"

#include <errno.h>
#include <malloc.h>

#define PES MOCK_PES
#define OFFERED (MIB + 1) /* too long to be sent whole before its receive */
#define KEY 7

static struct {
    struct packets *packets;
    struct instance instance;
} pes[PES];

static struct flight {
    struct packets *from;
    struct wire_message message;
    bool has_asked;
    void *destination;
} flights[1 << 16];
static size_t flight_count, bytes_in_place;

static void wire_send(struct wire *wire, const struct wire_message *message)
{
    assert_true(flight_count < COUNT_OF(flights));
    flights[flight_count++] = (struct flight){.from = (struct packets *)wire, .message = *message};
}

static bool wire_progress(struct wire *wire) { return !wire; }

static void wire_close(struct wire *wire)
{
    for (size_t i = flight_count; i--;)
        if (flights[i].from == (struct packets *)wire)
            flights[i] = flights[--flight_count];
        else if (pes[flights[i].message.pe].packets == (struct packets *)wire)
            flights[i].destination = NULL;
}

static void open_all(void)
{
    static const struct wire_operations operations = {
        .send = wire_send, .progress = wire_progress, .close = wire_close};
    for (int pe = 0; pe < PES; pe++) {
        struct transport_plan plan = mock_open(&pes[pe].instance, pe);
        struct packets *packets = pes[pe].packets = packets_create(&plan);
        packets->operations = &operations;
        packets->wire = (struct wire *)packets;
        for (int peer = 0; peer < PES; peer++)
            packets_add_peer(packets, peer)->address =
                error_calloc(1, sizeof packets->token, "test");
        pes[pe].instance.transport = &packets->base;
    }
}

static void close_all(void)
{
    for (int pe = 0; pe < PES; pe++) {
        transport_close(pes[pe].instance.transport);
        mock_close(&pes[pe].instance);
    }
}

/* Returns false if nothing was left to do. */
static bool deliver_one(void)
{
    for (int pe = 0; pe < PES; pe++)
        transport_progress(pes[pe].instance.transport);
    if (!flight_count)
        return false;
    size_t i = draw(size_min(flight_count, 4));
    struct flight flight = flights[i];
    struct wire_message *sent = &flight.message;
    struct packets *target = pes[sent->pe].packets;
    if (!flight.has_asked && sent->bytes && draw(2)) {
        flights[i].has_asked = true;
        flights[i].destination =
            packets_destination(target, sent->header, sent->header_bytes, sent->bytes);
        return true;
    }
    memmove(flights + i, flights + i + 1, (--flight_count - i) * sizeof flight);
    if (flight.destination) {
        sent->body = memcpy(flight.destination, sent->body, sent->bytes);
        bytes_in_place += sent->bytes;
    }
    packets_on_received(target, sent->header, sent->header_bytes, sent->body, sent->bytes);
    packets_on_sent(flight.from, sent->cookie);
    return true;
}

static void deliver_all(void)
{
    while (deliver_one()) {}
}

static char pattern[4 * MIB];

static void fill_pattern(void)
{
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (char)(i * i >> 7);
}

static struct messages *locked(int pe)
{
    assert_false(messages_lock(pes[pe].instance.messages));
    return pes[pe].instance.messages;
}

static void start(int pe, __typeof__(message_send) *how, struct message *message)
{
    struct messages *messages = locked(pe);
    how(messages, message);
    messages_unlock(messages);
}

static void start_send(struct message *send, int from, int to, int tag, const void *data,
                       size_t bytes)
{
    message_of(send, to, KEY, tag, buffer_private(data), bytes);
    start(from, message_send, send);
}

static void start_receive(struct message *receive, int from, int to, int tag, void *data,
                          size_t bytes)
{
    message_of(receive, from, KEY, tag, buffer_private(data), bytes);
    start(to, message_receive, receive);
}

#define MESSAGES 300

struct exchange {
    struct message send, receive;
    int from, to, tag, completions;
    size_t bytes;
    char *buffer; /* NULL if the receive borrows */
    char note[MESSAGE_NOTE_BYTES];
};

static void count_completion(struct message *receive)
{
    CONTAINER_OF(receive, struct exchange, receive)->completions++;
}

/* Sends and receives are each posted in the order of the list, so each must meet its own. */
LISTED_TEST(messages_of_any_size_meet_their_receives_in_order)
{
    static struct exchange list[MESSAGES];
    fill_pattern();
    open_all();
    for (size_t i = 0; i < MESSAGES; i++) {
        struct exchange *it = &list[i];
        *it = (struct exchange){.from = (int)draw(PES),
                                .to = (int)draw(PES),
                                .tag = (int)draw(3),
                                .bytes = draw((size_t)3 << draw(21))};
        it->buffer = draw(3) ? calloc(it->bytes + 1, 1) : NULL;
        message_of(&it->send, it->to, KEY, it->tag, buffer_private(pattern + i), it->bytes);
        message_of(&it->receive, it->from, KEY, it->tag, buffer_private(it->buffer),
                   it->bytes + draw(2));
        it->send.note = i % 2 ? pattern + 2 * i : NULL;
        it->receive.note = it->note;
        it->receive.completed = count_completion;
    }
    for (struct exchange *sent = list, *posted = list;
         sent < list + MESSAGES || posted < list + MESSAGES;) {
        uint64_t what = draw(4);
        if (what == 0 && sent < list + MESSAGES) {
            start(sent->from, message_send, &sent->send);
            sent++;
        } else if (what == 1 && posted < list + MESSAGES) {
            start(posted->to, message_receive, &posted->receive);
            posted++;
        } else {
            deliver_one();
        }
    }
    deliver_all();
    for (size_t i = 0; i < MESSAGES; i++) {
        struct exchange *it = &list[i];
        assert_true(it->send.done && it->completions == 1 && !it->receive.is_too_long);
        assert_int_equal(it->receive.total, it->bytes);
        assert_false(it->send.note && memcmp(it->note, it->send.note, sizeof it->note) != 0);
        assert_false(it->bytes && memcmp(it->receive.data, pattern + i, it->bytes) != 0);
        assert_true(!it->buffer || (it->receive.data == it->buffer && !it->buffer[it->bytes]));
        start(it->to, message_give_back, &it->receive);
        free(it->buffer);
    }
    assert_true(bytes_in_place > MIB);
    close_all();
}

static size_t memory_in_use(void) { return mallinfo2().uordblks + mallinfo2().hblkhd; }

LISTED_TEST(unexpected_messages_take_bounded_memory)
{
    static struct message sends[2000];
    static char buffer[100 * KIB];
    fill_pattern();
    open_all();
    size_t before = memory_in_use(), left = 0;
    for (size_t i = 0; i < COUNT_OF(sends); i++) {
        start_send(&sends[i], 0, 1, 0, pattern + i, sizeof buffer);
        deliver_all();
        left += sends[i].done;
    }
    assert_in_range(left * sizeof buffer, MIB, 4 * MIB);
    assert_true(memory_in_use() < before + 10 * MIB);

    for (size_t i = 0; i < COUNT_OF(sends); i++) {
        struct message receive;
        start_receive(&receive, MESSAGE_ANY_PE, 1, 0, buffer, sizeof buffer);
        deliver_all();
        assert_true(receive.done && sends[i].done && receive.pe == 0);
        assert_false(memcmp(buffer, pattern + i, sizeof buffer));
    }
    /* The credit has come back. */
    start_send(sends, 0, 1, 0, pattern, sizeof buffer);
    deliver_all();
    assert_true(sends->done);
    close_all();
}

LISTED_TEST(a_receive_takes_over_a_message_that_has_partly_arrived)
{
    fill_pattern();
    open_all();
    for (int steps = 0; steps < 24; steps++) {
        struct message send, receive;
        size_t bytes = steps % 2 ? MIB : MIB / 2;
        memset(pattern + MIB, 0, MIB);
        start_send(&send, 0, 1, 0, pattern, bytes);
        for (int i = 0; i < steps / 2; i++)
            deliver_one();
        start_receive(&receive, 0, 1, 0, pattern + MIB, bytes);
        deliver_all();
        assert_true(send.done && receive.done);
        assert_false(memcmp(pattern, pattern + MIB, bytes));
    }
    close_all();
}

/* The second offer may have found its receive, while the rest of its first packet is still on the
 * way, when the first gets one too. */
LISTED_TEST(offers_that_are_cleared_out_of_order_keep_their_data)
{
    fill_pattern();
    open_all();
    for (int round = 0; round < 40; round++) {
        struct message sends[2], receives[2];
        char *dests[] = {calloc(1, OFFERED), calloc(1, OFFERED)};
        start_send(&sends[0], 0, 1, 0, pattern, OFFERED);
        deliver_all();
        start_receive(&receives[1], 0, 1, 1, dests[1], OFFERED);
        start_send(&sends[1], 0, 1, 1, pattern + 1000, OFFERED);
        deliver_one();
        start_receive(&receives[0], 0, 1, 0, dests[0], OFFERED);
        deliver_all();
        for (int i = 0; i < 2; i++) {
            assert_true(sends[i].done && receives[i].done);
            assert_false(memcmp(dests[i], sends[i].buffer.at, OFFERED));
            free(dests[i]);
        }
    }
    close_all();
}

LISTED_TEST(a_message_that_is_too_long_is_dropped)
{
    open_all();
    memset(pattern, 1, sizeof pattern);
    char *buffer = calloc(OFFERED, 1);
    for (int i = 0; i < 6; i++) {
        size_t bytes = (size_t[]){8, MIB / 2, OFFERED}[i / 2];
        struct message send, receive;
        start_send(&send, 0, 1, 0, pattern, bytes);
        if (i % 2)
            deliver_all();
        start_receive(&receive, 0, 1, 0, buffer, bytes - 1);
        deliver_all();
        assert_true(send.done && receive.done && receive.is_too_long && !buffer[0]);
        assert_int_equal(receive.total, bytes);
    }
    free(buffer);
    close_all();
}

static bool cancel(int pe, struct message *receive)
{
    struct messages *messages = locked(pe);
    bool was_posted = message_cancel(messages, receive);
    messages_unlock(messages);
    return was_posted;
}

LISTED_TEST(a_cancelled_receive_leaves_the_message_to_the_next)
{
    struct message send, first, second;
    char got = 0;
    open_all();
    start_receive(&first, 0, 1, 0, NULL, 1);
    start_receive(&second, 0, 1, 0, &got, 1);
    assert_true(cancel(1, &first));
    start_send(&send, 0, 1, 0, "a", 1);
    deliver_all();
    assert_false(cancel(1, &second) || first.done);
    assert_int_equal(got, 'a');
    close_all();
}

/* All is freed after the halt, so a sanitizer sees any later use. */
LISTED_TEST(after_a_halt_no_message_or_buffer_is_touched)
{
    for (int steps = 0; steps < 50; steps++) {
        open_all();
        struct message *ours = calloc(2, sizeof *ours), theirs[2];
        char *dest = malloc(3 * MIB), *source = calloc(MIB, 1), *sink = malloc(MIB);
        start_receive(&ours[0], 1, 0, 0, dest, 3 * MIB);
        start_send(&ours[1], 0, 1, 0, source, MIB);
        start_send(&theirs[0], 1, 0, 0, pattern, steps % 2 ? MIB / 2 : 3 * MIB);
        start_receive(&theirs[1], 0, 1, 0, sink, MIB);
        for (int i = 0; i < steps; i++)
            deliver_one();

        pes[0].instance.policy.status = -ESRCH;
        assert_int_equal(messages_lock(pes[0].instance.messages), -ESRCH);
        free(ours);
        free(dest);
        free(source);
        deliver_all();
        uint64_t fetched = 1;
        assert_int_equal(transport_atomic(&pes[0].packets->context, 1, 0,
                                          &(struct atomic_op){.bytes = 8}, &fetched, 0, "test"),
                         -ESRCH);
        assert_int_equal(fetched, 0);
        close_all();
        free(sink);
    }
}
