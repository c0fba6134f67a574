/* Packets from a peer, carried out on a small heap with guards on both sides. The input is a series
 * of packets, each two lengths, a header from its record on, and a body. */
#include "base/error.h"
#include "fuzz.h"
#include "transport/packets.h"

#include <stdlib.h>

#define HEAP (32 * KIB)
#define GUARD 256

long fuzz_accepted, fuzz_rejected;

static _Alignas(16) char memory[GUARD + HEAP + GUARD];
static char fetched[8 + GUARD];

static bool is_zero(const char *bytes, size_t count)
{
    return !bytes[0] && !memcmp(bytes, bytes + 1, count - 1);
}

static struct packets *packets;

/* Replies come from the heap, or from the batch that they were copied to. */
static void send_nowhere(struct wire *wire, const struct wire_message *message)
{
    (void)wire;
    const struct outgoing *packet = message->cookie;
    CHECK(!message->bytes || message->body == packet->records ||
          range_holds((struct range){(uintptr_t)memory + GUARD, HEAP}, (uintptr_t)message->body,
                      message->bytes));
    packets_on_sent(packets, message->cookie);
}

static bool take_carried(void *user, const struct transport_packet *packet)
{
    (void)user;
    CHECK(packet->header_bytes <= TRANSPORT_HEADER_MAX);
    return true;
}

static void close_nothing(struct wire *wire) { (void)wire; }

#define HEADER_START offsetof(struct packet_header, record)

static void handle_next(struct input *input)
{
    struct packet_header header = {.from = 1};
    size_t header_bytes = size_min(PACKET_HEADER_SHORT + input_byte(input), sizeof header);
    size_t bytes = input_byte(input);
    char *body = malloc(bytes + !bytes); /* exact, so that a sanitizer sees a read past it */
    input_take(input, &header.record, header_bytes - HEADER_START);
    input_take(input, body, bytes);
    struct received_packet packet = {&header, body, header_bytes, bytes};
    ++*(packets_handle(packets, packets_peer(packets, 1), &packet) ? &fuzz_accepted
                                                                   : &fuzz_rejected);
    packets_dispatch(packets);
    free(body);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct wire_operations operations = {.send = send_nowhere, .close = close_nothing};
    struct space space = {.segments[SEGMENT_HEAP].range = {(uintptr_t)memory + GUARD, HEAP}};
    static struct mutex lock = MUTEX_INITIALIZER;
    struct wait_policy policy = {0};
    packets = packets_create(&(struct transport_plan){.npes = 2,
                                                      .space = &space,
                                                      .policy = &policy,
                                                      .lock = &lock,
                                                      .receiver.received = take_carried});
    packets->operations = &operations;
    packets->wire = (struct wire *)packets;
    for (int pe = 0; pe < 2; pe++)
        packets_add_peer(packets, pe)->address = error_calloc(1, sizeof packets->token, "test");
    transport_get(&packets->context, 1, 0, fetched, 8, TRANSPORT_NBI, "test");

    for (struct input input = {data, size}; input.left;)
        handle_next(&input);
    transport_close(&packets->base);
    CHECK(is_zero(memory, GUARD) && is_zero(memory + GUARD + HEAP, GUARD) &&
          is_zero(fetched + 8, GUARD));
    return 0;
}

static const char filler[] = "thirty-two bytes of data, and more";

static uint8_t *add_packet(uint8_t *at, const struct packet_header *header, size_t header_bytes,
                           const void *body, size_t bytes)
{
    *at++ = (uint8_t)(header_bytes - PACKET_HEADER_SHORT);
    *at++ = (uint8_t)bytes;
    return output_add(output_add(at, &header->record, header_bytes - HEADER_START), body, bytes);
}

static uint8_t *add_batch(uint8_t *at, int count, unsigned *seed)
{
    static const uint16_t kinds[] = {PACKET_PUT, PACKET_GET, PACKET_ATOMIC, PACKET_FETCH,
                                     PACKET_FLUSH};
    uint8_t body[UINT8_MAX], *end = body;
    for (int i = 0; i < count; i++) {
        uint16_t kind = kinds[(size_t)rand_r(seed) % COUNT_OF(kinds)];
        uint32_t size = kind == PACKET_ATOMIC || kind == PACKET_FETCH
                            ? 8
                            : 8 * (1 + (uint32_t)rand_r(seed) % 4);
        struct packet_record record = {rand_r(seed) % 2 ? HEAP - size : 0, size, kind,
                                       (uint16_t)(rand_r(seed) % ATOMIC_KINDS)};
        end =
            output_add(output_add(end, &record, sizeof record), filler, packet_data_bytes(&record));
    }
    return add_packet(at, &(struct packet_header){.record.kind = PACKET_BATCH}, PACKET_HEADER_SHORT,
                      body, (size_t)(end - body));
}

size_t fuzz_example(uint8_t *out, unsigned *seed)
{
    uint8_t *at = out;
    struct packet_header header = {.record = {0, 8, PACKET_REPLY, 0}};
    at = add_packet(at, &header, PACKET_HEADER_SHORT, filler, 8);
    header.record.kind = PACKET_CARRIED;
    at = add_packet(at, &header, PACKET_HEADER_SHORT + 16, filler, 8);
    for (int count = 1; count < 4; count++)
        at = add_batch(at, count, seed);
    return (size_t)(at - out);
}
