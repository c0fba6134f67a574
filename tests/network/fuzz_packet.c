/* Packets from a peer, carried out on a small heap with guards on both sides. The input is a series
 * of packets, each a length, a record and a body. */
#include "fuzz.h"
#include "transport/post.h"

#include <stdlib.h>

#define HEAP (32 * KIB)
#define GUARD 256

long fuzz_accepted, fuzz_rejected;

static _Alignas(16) char memory[GUARD + HEAP + GUARD];
static char answer[8 + GUARD];

static bool is_zero(const char *bytes, size_t count)
{
    return !bytes[0] && !memcmp(bytes, bytes + 1, count - 1);
}

/* Answers come from the heap, or from the batch that they were copied to. */
static void send_nowhere(struct wire *wire, const struct wire_message *message)
{
    const struct parcel *parcel = message->cookie;
    CHECK(message->body == parcel->records ||
          range_holds((struct range){(uintptr_t)memory + GUARD, HEAP}, (uintptr_t)message->body,
                      message->bytes));
    post_sent(wire, message->cookie);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct wire_operations operations = {.send = send_nowhere};
    static char cards[2 * sizeof(uint64_t)];
    struct space space = {.heap_range = {(uintptr_t)memory + GUARD, HEAP}};
    struct remote remote = {.plan = {.npes = 2, .space = &space},
                            .operations = &operations,
                            .cards = cards,
                            .card_bytes = sizeof(uint64_t)};
    remote.wire = (struct wire *)&remote;
    remote.peers = calloc(2, sizeof(void *));
    STAILQ_INIT(&remote.outbox);
    struct peer *peer = post_peer(&remote, 1);
    struct question *question = malloc(sizeof *question);
    *question = (struct question){.dest = answer, .bytes = 8, .ticket = 1};
    STAILQ_INSERT_TAIL(&peer->questions, question, entry);

    for (struct input input = {data, size}; input.left;) {
        struct record record;
        size_t bytes = input_byte(&input);
        char *body = malloc(bytes + !bytes); /* exact, so that a sanitizer sees a read past it */
        input_take(&input, &record, sizeof record);
        input_take(&input, body, bytes);
        ++*(inbox_handle(&remote, peer, &record, body, bytes) ? &fuzz_accepted : &fuzz_rejected);
        post_dispatch(&remote);
        free(body);
    }
    post_free_all(&remote);
    CHECK(is_zero(memory, GUARD) && is_zero(memory + GUARD + HEAP, GUARD) &&
          is_zero(answer + 8, GUARD));
    return 0;
}

static struct record example_record(unsigned *seed)
{
    static const uint16_t kinds[] = {RECORD_PUT,   RECORD_GET,   RECORD_ATOMIC,
                                     RECORD_FETCH, RECORD_FLUSH, RECORD_LETTER};
    uint16_t kind = kinds[(size_t)rand_r(seed) % COUNT_OF(kinds)];
    uint32_t size =
        kind == RECORD_ATOMIC || kind == RECORD_FETCH ? 8 : 8 * (1 + (uint32_t)rand_r(seed) % 4);
    return (struct record){rand_r(seed) % 2 ? HEAP - size : 0, size, kind,
                           (uint16_t)(rand_r(seed) % ATOMIC_KINDS)};
}

size_t fuzz_example(uint8_t *out, unsigned *seed)
{
    static const char filler[] = "thirty-two bytes of data, and more";
    uint8_t *at = out;
    for (int packet = 0; packet < 4; packet++) {
        uint8_t *length = at++;
        if (packet)
            at = output_add(at, &(struct record){.kind = RECORD_BATCH}, sizeof(struct record));
        for (int i = 0; i < packet + !packet; i++) {
            struct record record =
                packet ? example_record(seed) : (struct record){0, 8, RECORD_ANSWER, 0};
            at = output_add(output_add(at, &record, sizeof record), filler,
                            record_data_bytes(&record));
        }
        *length = (uint8_t)((size_t)(at - length) - 1 - sizeof(struct record));
    }
    return (size_t)(at - out);
}
