/* When small puts leave. The wire only counts. */
#include "base/error.h"
#include "transport/packets.h"

#include "listed.h"

#define PES 3

static struct packets *packets;
static size_t packets_sent;

static void wire_send(struct wire *wire, const struct wire_message *message)
{
    (void)wire, (void)message;
    packets_sent++;
}

static bool wire_progress(struct wire *wire) { return !wire; }
static void wire_close(struct wire *wire) { (void)wire; }

static void open_packets(void)
{
    static const struct wire_operations operations = {
        .send = wire_send, .progress = wire_progress, .close = wire_close};
    static struct space space;
    static struct doorbell doorbell;
    static struct wait_policy policy = {.doorbell = &doorbell};
    static struct mutex lock = MUTEX_INITIALIZER;
    packets = packets_create(
        &(struct transport_plan){.npes = PES, .space = &space, .policy = &policy, .lock = &lock});
    packets->operations = &operations;
    packets->wire = (struct wire *)packets;
    for (int pe = 0; pe < PES; pe++)
        packets_add_peer(packets, pe)->address = error_calloc(1, sizeof packets->token, "test");
}

/* Returns true if a packet has left for it. */
static bool put_leaves(int pe)
{
    size_t before = packets_sent;
    transport_put(&packets->context, pe, 0, "8 bytes", 8, 0, "test");
    return packets_sent > before;
}

LISTED_TEST(a_flag_before_a_computation_leaves_at_once)
{
    open_packets();
    for (int round = 0; round < 40; round++) {
        for (int i = 0; i < 50; i++)
            put_leaves(1);
        transport_fence(&packets->context, 1, "test");
        assert_true(put_leaves(1));
        usleep(100);
        assert_true(put_leaves(2));
        usleep(100);
    }
    transport_close(&packets->base);
}

LISTED_TEST(a_stream_of_puts_shares_packets)
{
    open_packets();
    size_t left = 0;
    for (int i = 0; i < 1000; i++)
        left += put_leaves(1);
    assert_in_range(left, 1, 50); /* more than the first few if this thread was preempted */
    transport_close(&packets->base);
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
