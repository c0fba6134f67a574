/* Callers that lack the address, or that send nonsense, get nowhere and harm nobody. */
#include "support.h"

#undef COUNT_OF
#undef KIB
#undef MIB
#include "endpoint/format.h"
#include "endpoint/protocol.h"
#include "transport/wire_tcp.h"

#include <sys/socket.h>

static struct {
    shmemx_endpoint_t endpoint;
    struct endpoint_address address;
    struct descriptor descriptor;
    char memory[3][64]; /* the region is the middle one */
} owner;

static void open_owner(void)
{
    shmemx_region_t region;
    owner.endpoint = endpoint_on(WAY_TCP);
    CHECK_OK(shmemx_region_register(owner.endpoint, owner.memory[1], 64, SHMEMX_REGION_WRITABLE,
                                    &region));
    memcpy(&owner.address, shmemx_endpoint_address(owner.endpoint, NULL), sizeof owner.address);
    memcpy(&owner.descriptor, shmemx_region_descriptor(region, NULL), sizeof owner.descriptor);
}

static void close_owner(void)
{
    struct blob address = address_of(owner.endpoint);
    CHECK_OK(shmemx_peer_notify(connect_to(owner.endpoint, &address), "", 0, NULL));
    shmemx_endpoint_destroy(owner.endpoint);
    CHECK(all_are(owner.memory, sizeof owner.memory, 0));
}

static int call(uint64_t secret)
{
    int caller = socket(AF_INET, SOCK_STREAM, 0);
    struct tcp_hello hello = {.secret = secret};
    CHECK(!connect(caller, &owner.address.link.socket.any, sizeof(struct sockaddr_in)));
    TELL(caller, hello);
    return caller;
}

/* Gives the refusal of a write of 8 bytes, or -1 if the owner has hung up. */
static int try_write(int caller, uint64_t key, uint64_t offset, uint32_t header_bytes)
{
    struct link_request request = {.kind = REQUEST_WRITE, .key = key, .ranges = {{offset, 8}}};
    struct prefix prefix = {header_bytes, 8};
    struct iovec parts[] = {{&prefix, sizeof prefix}, {&request, header_bytes}, {"12345678", 8}};
    sendmsg(caller, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 3}, MSG_NOSIGNAL);
    struct {
        struct prefix prefix;
        struct link_reply reply;
    } frame;
    return recv(caller, &frame, sizeof frame, MSG_WAITALL) == sizeof frame
               ? (int)frame.reply.refusal
               : -1;
}

LISTED_TEST(the_owner_checks_each_request_itself)
{
    const uint32_t whole = REQUEST_START + sizeof(struct remote_range);
    open_owner();
    uint64_t key = owner.descriptor.key;
    int caller = call(owner.address.link.secret + 1);
    CHECK_EQUAL(try_write(caller, key, 0, whole), -1);
    close(caller);
    caller = call(owner.address.link.secret);
    CHECK_EQUAL(try_write(caller, key + 1, 0, whole), REFUSAL_STALE);
    CHECK_EQUAL(try_write(caller, key, 57, whole), REFUSAL_OUT_OF_RANGE);
    CHECK_EQUAL(try_write(caller, key, (uint64_t)-4, whole), REFUSAL_OUT_OF_RANGE);
    for (uint32_t bytes = 0; bytes < whole; bytes++)
        CHECK_EQUAL(try_write(caller, key, 0, bytes), REFUSAL_CUT_SHORT);
    close(caller);
    close_owner();
}

LISTED_TEST(random_frames_do_no_harm)
{
    open_owner();
    for (int round = 0; round < 200; round++) {
        int caller = call(owner.address.link.secret);
        unsigned char noise[8192];
        for (int frame = 0; frame < 8; frame++) {
            struct prefix prefix = {(uint32_t)draw(draw(8) ? 100 : 4500),
                                    (uint32_t)draw(draw(8) ? 3 : 2 * MIB)};
            size_t bytes = size_min(prefix.header_bytes + prefix.bytes, sizeof noise);
            for (size_t i = 0; i < bytes; i++)
                noise[i] = (unsigned char)(draw(2) ? 0 : draw(8));
            send(caller, &prefix, sizeof prefix, MSG_NOSIGNAL);
            send(caller, noise, bytes, MSG_NOSIGNAL);
        }
        shutdown(caller, SHUT_WR);
        while (read(caller, noise, sizeof noise) > 0) {}
        close(caller);
    }
    close_owner();
}
