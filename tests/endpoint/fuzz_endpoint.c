/* An endpoint's parsers: addresses, descriptors, requests and replies. A mock takes the place of
 * the wire, and checks that no packet makes the endpoint name memory that it should not. */
#include "../network/fuzz.h"

#undef KIB
#undef MIB
#include "endpoint/endpoint.h"
#include "transport/network.h"

#include <stdlib.h>

#define BYTES 256
#define READ_BYTES 64

enum target { ADDRESS, DESCRIPTOR, REQUEST, REPLY, TARGETS };

long fuzz_accepted, fuzz_rejected;

static shmemx_endpoint_t endpoint;
static shmemx_region_t regions[2]; /* only the second is writable */
static _Alignas(8) char memory[2][BYTES], local[READ_BYTES];

/* ---- The mock ---- */

struct tcp_connection {
    const struct wire_handlers *handlers;
    void *user;
    bool is_rejected;
    void *unsent;
    union {
        struct link_reply reply;
        uint64_t id; /* of a request */
    } latest;
};

static struct link_plan serving;
static struct tcp_connection caller, callee;

static bool lies_in(struct wire_list list, const char *start, size_t bytes)
{
    for (size_t i = 0; i < list.count; i++)
        if (!range_fits((uintptr_t)list.parts[i].iov_base - (uintptr_t)start, list.parts[i].iov_len,
                        bytes))
            return false;
    return true;
}

int wire_links_open(const struct link_plan *plan, struct wire **wire, struct link_address *address)
{
    (void)wire;
    if (address)
        serving = *plan;
    return 0;
}

int wire_links_arm(struct wire *wire, bool *needs_polls)
{
    (void)wire;
    *needs_polls = false;
    return INT_MAX;
}

int wire_link_call(struct wire *wire, const struct link_address *address,
                   const struct wire_handlers *handlers, void *user, struct tcp_connection **link)
{
    (void)wire, (void)address;
    callee = (struct tcp_connection){.handlers = handlers, .user = user};
    *link = &callee;
    return 0;
}

void wire_link_send(struct wire *wire, struct tcp_connection *link, const void *header,
                    size_t header_bytes, struct wire_list body, void *cookie)
{
    (void)wire;
    CHECK(lies_in(body, memory[0], BYTES) || lies_in(body, memory[1], BYTES));
    CHECK(!link->unsent);
    memcpy(&link->latest, header, size_min(header_bytes, sizeof link->latest));
    link->unsent = cookie;
}

static void send_out(struct tcp_connection *link)
{
    if (link->unsent)
        link->handlers->sent(link->user, link->unsent);
    link->unsent = NULL;
}

void wire_link_close(struct wire *wire, struct tcp_connection *link) { (void)wire, send_out(link); }
void wire_link_reject(struct tcp_connection *link) { link->is_rejected = true; }
void wire_link_discard(struct tcp_connection *link) { (void)link; }
void wire_links_close(struct wire *wire) { (void)wire; }
bool wire_links_progress(struct wire *wire) { return (void)wire, false; }
bool wire_links_flush(struct wire *wire) { return (void)wire, false; }
bool wire_link_is_local(const struct tcp_connection *link) { return (void)link, false; }
bool network_has_rdma_device(void) { return false; }
void *wire_link_board(const struct tcp_connection *link) { return (void)link, NULL; }
pid_t wire_link_process(const struct tcp_connection *link) { return (void)link, 0; }

bool wire_link_withdraw(struct wire *wire, struct tcp_connection *link, void *cookie)
{
    return (void)wire, (void)link, (void)cookie, false;
}

/* Hands over a frame as the wire would. Its body may go only to these bytes. */
static void deliver(struct pump *pump, struct tcp_connection *link, const void *header,
                    size_t header_bytes, size_t bytes, char *start, size_t room)
{
    void *exact = memcpy(malloc(header_bytes + 1), header, header_bytes);
    pump_lock(pump);
    send_out(link);
    if (bytes) {
        struct wire_list list = link->handlers->scatter(link->user, exact, header_bytes, bytes);
        CHECK(lies_in(list, start, room));
        for (size_t i = 0, left = bytes; i < list.count; i++) {
            left -= list.parts[i].iov_len;
            CHECK(i + 1 < list.count || !left);
        }
    }
    if (!link->is_rejected)
        link->handlers->received(link->user, exact, header_bytes, NULL, bytes);
    send_out(link);
    pump_unlock(pump);
    free(exact);
}

/* ---- The targets ---- */

static bool take_request(struct input *input, size_t bytes)
{
    union {
        struct link_request request;
        char room[LINK_HEADER_MAX];
    } header;
    size_t header_bytes = size_min(input->left, sizeof header);
    input_take(input, &header, sizeof header);
    /* The fuzzer could never guess a key, so 0 stands for the right one. */
    bool has_key = !header.request.key;
    header.request.key ^= regions[header.request.slot % 2]->descriptor.key;
    deliver(&endpoint->server.pump, &caller, &header, header_bytes, bytes, memory[1],
            has_key ? BYTES : 0);
    CHECK(!memcmp(memory[0], (char[BYTES]){0}, BYTES));
    shmemx_endpoint_receive(endpoint, &(shmemx_notification_t){0}, -1);
    return !caller.latest.reply.refusal;
}

static bool take_reply(struct input *input, size_t bytes)
{
    struct pump *pump = &endpoint->client.pump;
    shmemx_peer_t peer;
    shmemx_transfer_t hello, transfer;
    CHECK(!shmemx_endpoint_connect(endpoint, &endpoint->address, sizeof endpoint->address, &peer,
                                   &hello));
    struct link_reply greeting = {.id = callee.latest.id, .value = endpoint->address.id};
    deliver(pump, &callee, &greeting, sizeof greeting, 0, NULL, 0);
    shmemx_access_t access = {.local = local,
                              .local_bytes = sizeof local,
                              .descriptor = &regions[0]->descriptor,
                              .descriptor_bytes = sizeof(struct descriptor)};
    CHECK(!shmemx_transfer_test(hello));
    CHECK(!shmemx_peer_read(peer, &access, &transfer));
    deliver(pump, &callee, input->data, input->left, bytes, local, sizeof local);
    int status = shmemx_transfer_test(transfer);
    CHECK(status == -EINPROGRESS ? callee.is_rejected : status || bytes == sizeof local);
    shmemx_peer_drop(peer);
    shmemx_transfer_free(hello);
    shmemx_transfer_free(transfer);
    return !status;
}

/* With `restamps`, the checksum is made right, so that the later checks are reached. */
static bool take_record(const struct input *input, enum target target, bool restamps)
{
    struct endpoint_address address;
    struct descriptor descriptor;
    void *exact = memcpy(malloc(input->left + 1), input->data, input->left);
    if (restamps && target == ADDRESS && input->left == sizeof address)
        endpoint_address_stamp(exact);
    if (restamps && target == DESCRIPTOR && input->left == sizeof descriptor)
        descriptor_stamp(exact);
    int status = target == ADDRESS ? endpoint_address_parse(exact, input->left, &address)
                                   : descriptor_parse(exact, input->left, &descriptor);
    free(exact);
    return !status;
}

static void set_up(void)
{
    if (endpoint)
        return;
    CHECK(!shmemx_endpoint_create(&(shmemx_endpoint_attr_t){.interface = "lo"}, &endpoint));
    /* Only this thread takes turns. */
    struct pump *pumps[] = {&endpoint->server.pump, &endpoint->client.pump};
    for (uint64_t i = 0; i < 2; i++) {
        pump_stop(pumps[i]);
        CHECK(!shmemx_region_register(endpoint, memory[i], BYTES, i, &regions[i]));
    }
    caller.handlers = serving.handlers;
    caller.user = serving.accepted(serving.user, &caller);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    set_up();
    if (size < 2)
        return 0;
    struct input input = {data, size};
    enum target target = input_byte(&input) % TARGETS;
    size_t bytes = input_byte(&input);
    bool is_accepted = target == REQUEST ? take_request(&input, bytes)
                       : target == REPLY ? take_reply(&input, bytes)
                                         : take_record(&input, target, bytes % 2);
    ++*(is_accepted ? &fuzz_accepted : &fuzz_rejected);
    return 0;
}

static uint8_t *example_request(uint8_t *out, unsigned *seed, uint8_t *body_bytes)
{
    struct link_request request = {.id = 1, .kind = rand_r(seed) % REQUEST_GRANT, .slot = 1};
    size_t rest = sizeof request.sender;
    *body_bytes = 0;
    request.kind -= request.kind == REQUEST_TAKE;
    if (request.kind == REQUEST_ATOMIC) {
        request.word = (struct word_access){BYTES - 8, {rand_r(seed) % ATOMIC_KINDS, 8, 1, 2}};
        rest = sizeof request.word;
    } else if (request.kind == REQUEST_READ || request.kind == REQUEST_WRITE) {
        size_t count = 1 + (size_t)rand_r(seed) % 5;
        for (size_t i = 0; i < count; i++)
            request.ranges[i] = (struct remote_range){(size_t)rand_r(seed) % (BYTES - 19), 20};
        rest = count * sizeof *request.ranges;
        *body_bytes = request.kind == REQUEST_WRITE ? (uint8_t)(20 * count) : 0;
    }
    return output_add(out, &request, REQUEST_START + rest);
}

size_t fuzz_example(uint8_t *out, unsigned *seed)
{
    set_up();
    uint8_t *end = out + 2;
    out[0] = (uint8_t)(rand_r(seed) % TARGETS);
    out[1] = out[0] == REPLY ? READ_BYTES : (uint8_t)rand_r(seed);
    switch (out[0]) {
    case ADDRESS: end = output_add(end, &endpoint->address, sizeof endpoint->address); break;
    case DESCRIPTOR:
        end = output_add(end, &regions[1]->descriptor, sizeof(struct descriptor));
        break;
    case REQUEST: end = example_request(end, seed, &out[1]); break;
    default: end = output_add(end, &(struct link_reply){.id = 2}, sizeof(struct link_reply));
    }
    return (size_t)(end - out);
}
