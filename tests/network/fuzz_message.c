/* A peer's packets for the layer of messages, into receives with guards behind them. The input is a
 * series of packets, each two lengths, a header and a body. */
#include "../message/mock.h"
#include "fuzz.h"
#include "message/protocol.h"

#define RECEIVES 4
#define ROOM 24
#define GUARD 256
#define FAR_TOO_MUCH (4 * MIB)

long fuzz_accepted, fuzz_rejected;

static char source[FAR_TOO_MUCH];

static void check_send(struct transport *transport, const struct transport_packet *packet)
{
    (void)transport;
    CHECK(!packet->bytes || range_holds((struct range){(uintptr_t)source, sizeof source},
                                        (uintptr_t)packet->body, packet->bytes));
}

static void dispatch_nothing(struct transport *transport) { (void)transport; }

static bool handle_next(const struct transport_receiver *receiver, struct input *input)
{
    struct header header = {0};
    size_t header_bytes = size_min(input_byte(input), sizeof header), bytes = input_byte(input);
    char *body = malloc(bytes + !bytes); /* exact, so that a sanitizer sees a read past it */
    input_take(input, &header, header_bytes);
    input_take(input, body, bytes);
    struct transport_packet packet = {1, &header, body, header_bytes, bytes, NULL};
    void *place = bytes % 16 ? receiver->destination(receiver->user, &packet) : NULL;
    if (place)
        packet.body = memcpy(place, body, bytes);
    bool is_sound = receiver->received(receiver->user, &packet);
    free(body);
    return is_sound;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct transport_ops ops = {.send = check_send, .dispatch = dispatch_nothing};
    static struct instance instance;
    static const char zeros[GUARD];
    char dests[RECEIVES][ROOM + GUARD] = {{0}};
    struct message receives[RECEIVES], send;
    struct transport transport = {&ops, mock_open(&instance, 0)};
    instance.transport = &transport;
    CHECK(!messages_lock(instance.messages));
    message_of(&send, 1, 0, 0, buffer_private(source), sizeof source);
    message_send(instance.messages, &send);
    for (int i = 0; i < RECEIVES; i++)
        message_of(&receives[i], 1, 0, 0, buffer_private(dests[i]), ROOM);
    /* The last receive comes after its message. */
    for (int i = 0; i < RECEIVES - 1; i++)
        message_receive(instance.messages, &receives[i]);
    bool is_sound = true;
    for (struct input input = {data, size}; is_sound && input.left;)
        is_sound = handle_next(&transport.plan.receiver, &input);
    if (is_sound)
        message_receive(instance.messages, &receives[RECEIVES - 1]);
    ++*(is_sound ? &fuzz_accepted : &fuzz_rejected);
    messages_unlock(instance.messages);
    mock_close(&instance);
    for (int i = 0; i < RECEIVES; i++)
        CHECK(!memcmp(dests[i] + ROOM, zeros, GUARD));
    return 0;
}

static uint8_t *add_packet(uint8_t *at, struct header header, size_t header_bytes, size_t bytes)
{
    *at++ = (uint8_t)header_bytes;
    *at++ = (uint8_t)bytes;
    return output_add(output_add(at, &header, header_bytes), "twenty-four bytes of data", bytes);
}

size_t fuzz_example(uint8_t *out, unsigned *seed)
{
    size_t first = 1 + (size_t)rand_r(seed) % (ROOM - 1);
    uint8_t *at = add_packet(out, (struct header){.type = PACKET_WHOLE}, HEADER_SHORT, first);
    for (uint32_t offer = 0; offer < 2; offer++) {
        at = add_packet(at, (struct header){PACKET_START, .total = ROOM, .offer = offer},
                        HEADER_START, first);
        at = add_packet(at, (struct header){.type = offer ? PACKET_DATA : PACKET_MORE},
                        HEADER_SHORT, ROOM - first);
    }
    at = add_packet(at, (struct header){PACKET_START, .total = ROOM}, sizeof(struct header), first);
    at = add_packet(at, (struct header){PACKET_CLEAR, .key = 1}, HEADER_SHORT, 0);
    at = add_packet(at, (struct header){PACKET_CREDIT, .key = 1}, HEADER_SHORT, 0);
    return (size_t)(at - out);
}
