/* What callers say to a hub of two PEs. The input is a series of actions, each a byte that picks a
 * caller and what it does, and then that action's values. */
#include "base/clock.h"
#include "base/system.h"
#include "boot/hub.h"
#include "fuzz.h"

#include <poll.h>
#include <stdlib.h>

#define CALLERS 3

enum action { SAY_HELLO, SEND_MESSAGE, SEND_BYTES, HANG_UP, ACTIONS };

long fuzz_accepted, fuzz_rejected;

static void serve(struct hub *hub)
{
    while (poll(&(struct pollfd){hub_descriptor(hub), POLLIN, 0}, 1, 0) > 0)
        hub_serve(hub);
}

static void listen_in(int socket)
{
    static char body[2 * NOTICE_BODY_MAX];
    struct notice header;
    while (recv(socket, &header, sizeof header, MSG_DONTWAIT) == sizeof header) {
        CHECK(header.type >= NOTICE_CHALLENGE && header.type <= NOTICE_LAST &&
              header.length <= sizeof body);
        CHECK(!notice_read(socket, body, header.length, NEVER));
        fuzz_accepted += header.type == NOTICE_RELEASE;
        fuzz_rejected += header.type == NOTICE_REFUSE || header.type == NOTICE_END;
    }
}

static void say_hello(int socket, struct secret challenge, struct input *input)
{
    struct hub_hello hello = {.protocol = input_byte(input)};
    hello.returns_errors = input->left % 3 == 0;
    input_take(input, &hello.pe, sizeof hello.pe);
    input_take(input, &hello.npes, sizeof hello.npes);
    hello.proof = notice_client_proof(secret_from_text(""), challenge, &hello);
    notice_send(socket, (struct notice){NOTICE_HELLO, .length = sizeof hello}, &hello);
}

static void send_bytes(int socket, bool as_message, struct input *input)
{
    char body[UINT8_MAX];
    struct notice header = {.length = input_byte(input)};
    if (as_message) {
        header.type = NOTICE_CHALLENGE + input_byte(input) % 24U;
        input_take(input, &header.value, sizeof header.value);
    }
    input_take(input, body, header.length);
    if (as_message)
        notice_send(socket, header, body);
    else
        send(socket, body, header.length, MSG_NOSIGNAL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct address address;
    struct resolved_address resolved;
    struct hub *hub;
    address_random(&address);
    CHECK(!address_resolve(&address, &resolved));
    struct listener *listener;
    CHECK(!listener_open(&listener, &(struct listener_options){&address, "", 0}));
    CHECK(!hub_open(&hub, listener, 2, size % 2));
    int sockets[CALLERS];
    struct {
        struct notice header;
        struct secret challenge;
    } greetings[CALLERS];
    for (int i = 0; i < CALLERS; i++) {
        sockets[i] = resolved_connect_local(&resolved, NEVER);
        serve(hub);
        CHECK(!notice_read(sockets[i], &greetings[i], sizeof greetings[i], NEVER));
    }

    bool anyone_proved = false;
    for (struct input input = {data, size}; input.left;) {
        uint8_t choice = input_byte(&input);
        int caller = choice / ACTIONS % CALLERS, action = choice % ACTIONS;
        anyone_proved |= action == SAY_HELLO;
        if (action == SAY_HELLO)
            say_hello(sockets[caller], greetings[caller].challenge, &input);
        else if (action == HANG_UP)
            shutdown(sockets[caller], SHUT_WR);
        else
            send_bytes(sockets[caller], action == SEND_MESSAGE, &input);
        serve(hub);
        for (int i = 0; i < CALLERS; i++)
            listen_in(sockets[i]);
    }
    CHECK(anyone_proved || (!hub_outcome(hub) && !hub_is_done(hub)));
    hub_close(hub);
    for (int i = 0; i < CALLERS; i++)
        system_descriptor_close(sockets[i]);
    return 0;
}

/* A whole life: hello, one gather, and leaving. */
size_t fuzz_example(uint8_t *out, unsigned *seed)
{
    uint8_t *at = out, part = (uint8_t)(rand_r(seed) % 8);
    for (int32_t pe = 0; pe < 2; pe++) {
        *at++ = (uint8_t)(pe * ACTIONS + SAY_HELLO);
        *at++ = NOTICE_PROTOCOL;
        at = output_add(at, (int32_t[]){pe, 2}, 2 * sizeof pe);
    }
    for (int step = 0; step < 4; step++) {
        *at++ = (uint8_t)(step % 2 * ACTIONS + SEND_MESSAGE);
        *at++ = part;
        *at++ = (step < 2 ? NOTICE_GATHER : NOTICE_LEAVE) - NOTICE_CHALLENGE;
        at = output_add(output_add(at, &(int32_t){LEAVE_FINALIZED}, sizeof(int32_t)), "any data",
                        part);
    }
    return (size_t)(at - out);
}
