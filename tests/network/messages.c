/* The packet transport's messages, between PEs of this one process. Their wire is a list from which
 * the test delivers packets in a random order, reading each body only then. As TCP does, it may ask
 * for a body's destination some time before the body has arrived. */
#include "base/error.h"
#include "transport/packets.h"

#include "listed.h"

#include <errno.h>
#include <malloc.h>

#define PES 3
#define OFFERED (MIB + 1) /* too long to be sent whole before its receive */
#define TAG(number) ((struct transport_tag){7, (uint64_t)(number)})

static struct {
    struct packets *packets;
    struct transport *transport;
    struct doorbell doorbell;
    struct wait_policy policy;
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
    static struct space space;
    for (int pe = 0; pe < PES; pe++) {
        pes[pe].policy = (struct wait_policy){.doorbell = &pes[pe].doorbell};
        struct packets *packets = pes[pe].packets = packets_create(&(struct transport_plan){
            .pe = pe, .npes = PES, .space = &space, .policy = &pes[pe].policy});
        packets->operations = &operations;
        packets->wire = (struct wire *)packets;
        for (int peer = 0; peer < PES; peer++)
            packets_add_peer(packets, peer)->address =
                error_calloc(1, sizeof packets->token, "test");
        pes[pe].transport = &packets->base;
    }
}

static void close_all(void)
{
    for (int pe = 0; pe < PES; pe++)
        transport_close(pes[pe].transport);
}

/* Returns false if nothing was left to do. */
static bool deliver_one(void)
{
    for (int pe = 0; pe < PES; pe++)
        transport_progress(pes[pe].transport);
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

#define MESSAGES 300

struct exchange {
    struct transport_request send, receive;
    int from, to, tag, callbacks;
    size_t bytes, read;
    char *buffer;
};

static void count_callback(struct transport_request *request)
{
    assert_true(request->done);
    ((struct exchange *)request->user)->callbacks++;
}

static void read_in_order(struct transport_request *request, size_t offset, const void *data,
                          size_t bytes)
{
    struct exchange *it = request->user;
    assert_int_equal(offset, it->read);
    assert_int_equal(offset % 64, 0);
    memcpy(it->buffer + offset, data, bytes);
    it->read += bytes;
}

/* Sends and receives are each posted in the order of the list, so each must meet its own. */
LISTED_TEST(messages_of_any_size_meet_their_receives_in_order)
{
    static struct exchange list[MESSAGES];
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (char)(i * i >> 7);
    open_all();
    for (struct exchange *it = list; it < list + MESSAGES; it++) {
        *it = (struct exchange){.from = (int)draw(PES),
                                .to = (int)draw(PES),
                                .tag = (int)draw(3),
                                .bytes = draw((size_t)3 << draw(21))};
        it->buffer = calloc(it->bytes + 1, 1);
        it->send.user = it->receive.user = it;
        it->send.callback = it->receive.callback = count_callback;
        it->receive.read = draw(2) ? read_in_order : NULL;
    }
    for (size_t sent = 0, posted = 0; sent < MESSAGES || posted < MESSAGES;) {
        uint64_t what = draw(4);
        if (what == 0 && sent < MESSAGES) {
            struct exchange *it = &list[sent];
            assert_false(transport_send(pes[it->from].transport, it->to, TAG(it->tag),
                                        pattern + sent, sent % 129, pattern + sent, it->bytes,
                                        &it->send));
            assert_false(it->send.done);
            sent++;
        } else if (what == 1 && posted < MESSAGES) {
            struct exchange *it = &list[posted++];
            assert_false(transport_receive(pes[it->to].transport, it->from, TAG(it->tag),
                                           it->buffer, it->bytes + draw(2), &it->receive));
        } else {
            deliver_one();
        }
    }
    deliver_all();
    for (size_t i = 0; i < MESSAGES; i++) {
        const struct exchange *it = &list[i];
        assert_int_equal(it->callbacks, 2);
        assert_false(it->send.status || it->receive.status || it->buffer[it->bytes]);
        assert_int_equal(it->receive.bytes, it->bytes);
        assert_int_equal(it->receive.header_bytes, i % 129);
        assert_false(memcmp(it->receive.header, pattern + i, i % 129));
        assert_false(memcmp(it->buffer, pattern + i, it->bytes));
        free(it->buffer);
    }
    assert_true(bytes_in_place > MIB);
    close_all();
}

LISTED_TEST(unexpected_messages_take_bounded_memory)
{
    static struct transport_request sends[2000];
    static char buffer[100 * KIB];
    open_all();
    size_t before = mallinfo2().uordblks + mallinfo2().hblkhd, left = 0;
    for (size_t i = 0; i < COUNT_OF(sends); i++) {
        transport_send(pes[0].transport, 1, TAG(0), &i, sizeof i, pattern, sizeof buffer,
                       &sends[i]);
        deliver_all();
        left += sends[i].done;
    }
    assert_in_range(left * sizeof buffer, MIB, 4 * MIB);
    assert_true(mallinfo2().uordblks + mallinfo2().hblkhd < before + 6 * MIB);

    struct transport_request receive = {0};
    for (size_t i = 0; i < COUNT_OF(sends); i++) {
        transport_receive(pes[1].transport, TRANSPORT_ANY_PE, TAG(0), buffer, sizeof buffer,
                          &receive);
        deliver_all();
        assert_true(receive.done && sends[i].done && receive.pe == 0);
        assert_memory_equal(receive.header, &i, sizeof i);
    }
    /* The credit has come back. */
    transport_send(pes[0].transport, 1, TAG(0), NULL, 0, pattern, sizeof buffer, sends);
    deliver_all();
    assert_true(sends->done);
    close_all();
}

LISTED_TEST(a_receive_takes_over_a_message_that_has_partly_arrived)
{
    for (size_t i = 0; i < MIB; i++)
        pattern[i] = (char)(i * i >> 7);
    open_all();
    for (int steps = 0; steps < 12; steps++) {
        struct transport_request send = {0}, receive = {0};
        memset(pattern + MIB, 0, MIB);
        transport_send(pes[0].transport, 1, TAG(0), NULL, 0, pattern, MIB, &send);
        for (int i = 0; i < steps; i++)
            deliver_one();
        transport_receive(pes[1].transport, 0, TAG(0), pattern + MIB, MIB, &receive);
        deliver_all();
        assert_true(send.done && receive.done && !receive.status);
        assert_false(memcmp(pattern, pattern + MIB, MIB));
    }
    close_all();
}

static bool refuse(struct transport_request *request) { return request->header[0] != 'x'; }

LISTED_TEST(a_refused_or_long_message_is_dropped)
{
    open_all();
    memset(pattern, 1, sizeof pattern);
    char *buffer = calloc(OFFERED, 1);
    for (int i = 0; i < 6; i++) {
        size_t bytes = (size_t[]){8, MIB, OFFERED}[i / 2];
        struct transport_request send = {0}, receive = {.accept = refuse};
        transport_send(pes[0].transport, 1, TAG(0), i % 2 ? "x" : "y", 1, pattern, bytes, &send);
        transport_receive(pes[1].transport, 0, TAG(0), buffer, bytes - !(i % 2), &receive);
        deliver_all();
        assert_true(send.done && receive.done && !send.status && !buffer[0]);
        assert_int_equal(receive.status, i % 2 ? -EPROTO : -EMSGSIZE);
        assert_int_equal(receive.bytes, bytes);
    }
    free(buffer);
    close_all();
}

LISTED_TEST(a_cancelled_receive_leaves_the_message_to_the_next)
{
    struct transport_request send = {0}, first = {0}, second = {0};
    char got = 0;
    open_all();
    transport_receive(pes[1].transport, 0, TAG(0), NULL, 1, &first);
    transport_receive(pes[1].transport, 0, TAG(0), &got, 1, &second);
    assert_true(transport_cancel(pes[1].transport, &first));
    assert_true(first.done && first.status == -ECANCELED);
    transport_send(pes[0].transport, 1, TAG(0), NULL, 0, "a", 1, &send);
    deliver_all();
    assert_false(transport_cancel(pes[1].transport, &second));
    assert_int_equal(got, 'a');
    close_all();
}

/* The buffers are freed after the first failed call, so a sanitizer sees any later use. */
LISTED_TEST(a_failure_ends_every_request_and_frees_every_buffer)
{
    for (int steps = 0; steps < 50; steps++) {
        open_all();
        struct exchange it = {.buffer = malloc(3 * MIB), .send = {count_callback, .user = &it}};
        struct transport_request unmatched = {0}, theirs[2] = {0};
        char *source = calloc(MIB, 1), *sink = malloc(MIB);
        transport_receive(pes[0].transport, 2, TAG(1), NULL, 0, &unmatched);
        transport_receive(pes[0].transport, 1, TAG(0), it.buffer, 3 * MIB, &it.receive);
        transport_send(pes[0].transport, 1, TAG(0), NULL, 0, source, MIB, &it.send);
        transport_send(pes[1].transport, 0, TAG(0), NULL, 0, pattern, steps % 2 ? MIB : 3 * MIB,
                       &theirs[0]);
        transport_receive(pes[1].transport, 0, TAG(0), sink, MIB, &theirs[1]);
        for (int i = 0; i < steps; i++)
            deliver_one();

        pes[0].policy.status = -ESRCH;
        assert_int_equal(transport_wait(pes[0].transport, &unmatched, "test"), -ESRCH);
        assert_true(it.receive.done);
        free(it.buffer);
        free(source);
        deliver_all();
        assert_int_equal(it.callbacks, 1);
        uint64_t fetched = 1;
        assert_int_equal(transport_atomic(&pes[0].packets->context, 1, 0,
                                          &(struct atomic_op){.bytes = 8}, &fetched, 0, "test"),
                         -ESRCH);
        assert_int_equal(fetched, 0);
        close_all();
        free(sink);
    }
}

/* The first receive is matched by a packet that has not all arrived, and the second meanwhile. */
LISTED_TEST(a_failure_in_mid_packet_ends_each_request_once)
{
    open_all();
    struct exchange first = {.receive = {count_callback, .user = &first}};
    struct exchange second = {.receive = {count_callback, .user = &second}};
    transport_send(pes[0].transport, 1, TAG(1), NULL, 0, pattern, OFFERED, &second.send);
    deliver_all();
    transport_receive(pes[1].transport, 0, TAG(0), pattern + MIB, OFFERED, &first.receive);
    transport_send(pes[0].transport, 1, TAG(0), NULL, 0, pattern, OFFERED, &first.send);
    const struct wire_message *sent = &flights[0].message;
    assert_ptr_equal(
        packets_destination(pes[1].packets, sent->header, sent->header_bytes, sent->bytes),
        pattern + MIB);
    transport_receive(pes[1].transport, 0, TAG(1), pattern + 2 * MIB, OFFERED, &second.receive);
    pes[1].policy.status = -ESRCH;
    transport_progress(pes[1].transport);
    assert_true(first.callbacks == 1 && second.callbacks == 1);
    close_all();
}

/* ---- When small puts leave ---- */

/* Returns true if a packet has left for it. None is ever delivered. */
static bool put_leaves(int pe)
{
    size_t before = flight_count;
    transport_put(&pes[0].packets->context, pe, 0, pattern, 8, 0, "test");
    return flight_count > before;
}

LISTED_TEST(a_flag_before_a_computation_leaves_at_once)
{
    open_all();
    for (int round = 0; round < 40; round++) {
        for (int i = 0; i < 50; i++)
            put_leaves(1);
        transport_fence(&pes[0].packets->context, 1, "test");
        assert_true(put_leaves(1));
        usleep(100);
        assert_true(put_leaves(2));
        usleep(100);
    }
    close_all();
}

LISTED_TEST(a_stream_of_puts_shares_packets)
{
    open_all();
    size_t packets = 0;
    for (int i = 0; i < 1000; i++)
        packets += put_leaves(1);
    assert_in_range(packets, 1, 50); /* more than the first few if this thread was preempted */
    ;
    close_all();
}

LISTED_TEST(a_put_is_held_where_no_pause_has_lately_followed)
{
    struct burst burst = {0};
    for (int i = 0; i < 3 * BURST_PATIENCE; i++) {
        assert_true(burst_is_candidate(&burst, 1, false));
        assert_int_equal(burst_add_candidate(&burst, 1), i % (2 * BURST_PATIENCE) < BURST_PATIENCE);
        burst.since = 1;
        burst_learn(&burst, i == 2 * BURST_PATIENCE - 1 ? 1 + BURST_PAUSE : 2);
        burst_end(&burst);
    }
}
