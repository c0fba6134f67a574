/* Seeded rounds of revoking, cancelling, stopping and killing in mid-transfer. Memory that has been
 * given up is filled with POISON at once. It must stay so, and POISON must never arrive as data.
 *
 * ENDPOINT_ROUNDS and ENDPOINT_SEED change the rounds of each test, and their seed. */
#include "support.h"

#include <signal.h>
#include <sys/prctl.h>

#define BYTES (4 * MIB)
#define POISON 0xee
#define OLD 0x11
#define DATA 0x77

/* The other process is the owner in some rounds, and the initiator in others. */
enum verb { OPEN, OFFER, REVOKE, CHECK_REGION, START, FINISH };

struct order {
    enum verb verb;
    enum way way;
    bool writes;
    size_t pieces;
    struct blob blob;
};

static struct side {
    shmemx_endpoint_t endpoint;
    shmemx_peer_t peer;
    shmemx_region_t region;
    shmemx_transfer_t transfer;
    unsigned char *memory;
    shmemx_range_t ranges[4096];
} self;

static struct child other;
static struct blob others_address;
static int cut_off;

static void side_open(enum way way)
{
    self.endpoint = endpoint_on(way);
    self.memory = malloc(BYTES);
}

static struct blob offer(bool is_written)
{
    memset(self.memory, is_written ? OLD : DATA, BYTES);
    CHECK_OK(shmemx_region_register(self.endpoint, self.memory, BYTES, SHMEMX_REGION_WRITABLE,
                                    &self.region));
    return descriptor_of(self.region);
}

static void revoke_and_poison(void)
{
    shmemx_region_revoke(self.region);
    CHECK(!memchr(self.memory, POISON, BYTES));
    memset(self.memory, POISON, BYTES);
}

static void start(const struct order *order)
{
    shmemx_access_t access = access_of(self.memory, BYTES, &order->blob);
    size_t each = BYTES / order->pieces;
    for (size_t i = 0; i < order->pieces; i++)
        self.ranges[i] = (shmemx_range_t){i * each, BYTES - (i + 1) * each, each};
    access.ranges = self.ranges;
    access.range_count = order->pieces;
    memset(self.memory, order->writes ? DATA : OLD, BYTES);
    CHECK_OK(
        (order->writes ? shmemx_peer_write : shmemx_peer_read)(self.peer, &access, &self.transfer));
}

/* A reply to this comes behind all that is still on the link. */
static void drain(void) { CHECK_OK(shmemx_peer_notify(self.peer, "", 0, NULL)); }

static int finish(void)
{
    int status = shmemx_transfer_wait(self.transfer, 60);
    CHECK(status ? !memchr(self.memory, POISON, BYTES) : all_are(self.memory, BYTES, DATA));
    shmemx_transfer_free(self.transfer);
    return status;
}

SCENARIO(obey)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (struct order order; HEAR(PARENT, order);) {
        struct blob answer = {0};
        switch (order.verb) {
        case OPEN:
            side_open(order.way);
            self.peer = connect_to(self.endpoint, &order.blob);
            answer = address_of(self.endpoint);
            break;
        case OFFER: answer = offer(order.writes); break;
        case REVOKE: revoke_and_poison(); break;
        case CHECK_REGION: CHECK(all_are(self.memory, BYTES, POISON)); break;
        case START: start(&order); break;
        case FINISH: answer.bytes = (size_t)-finish(); drain();
        }
        TELL(PARENT, answer);
    }
    shmemx_endpoint_destroy(self.endpoint);
    free(self.memory);
}

static struct blob ask(enum verb verb, struct order order)
{
    struct blob answer;
    order.verb = verb;
    TELL(other.socket, order);
    CHECK(HEAR(other.socket, answer));
    return answer;
}

static void start_other(enum way way)
{
    other = child_start("obey", NULL);
    others_address = ask(OPEN, (struct order){.way = way, .blob = address_of(self.endpoint)});
    shmemx_peer_drop(self.peer);
    self.peer = connect_to(self.endpoint, &others_address);
}

static void let_it_run(enum way way)
{
    if (draw(2))
        usleep((useconds_t)draw(way == WAY_RDMA ? 300000 : 400));
}

enum mishap { NONE, STOPPED_EARLY, STOPPED, KILLED };

/* We own the memory, and revoke it under the other's transfer. */
static void revoke_round(struct order order, enum mishap mishap)
{
    order.blob = offer(order.writes);
    order.verb = START;
    TELL(other.socket, order);
    if (mishap != STOPPED_EARLY)
        CHECK(HEAR(other.socket, order.blob));
    let_it_run(order.way);
    if (mishap == KILLED)
        child_kill(other);
    else if (mishap)
        child_stop(other);
    revoke_and_poison();
    if (mishap == KILLED) {
        start_other(order.way);
    } else {
        kill(other.pid, SIGCONT);
        if (mishap == STOPPED_EARLY)
            CHECK(HEAR(other.socket, order.blob));
        size_t error = ask(FINISH, order).bytes;
        CHECK(!error || error == ESTALE);
        cut_off += error != 0;
    }
    CHECK(all_are(self.memory, BYTES, POISON));
}

/* We start a transfer, and cancel it or drop its peer. */
static void cancel_round(struct order order, enum mishap mishap)
{
    order.blob = ask(OFFER, order);
    if (mishap == STOPPED_EARLY)
        child_stop(other);
    start(&order);
    let_it_run(order.way);
    if (mishap == STOPPED)
        child_stop(other);
    bool drops = !draw(8);
    if (drops)
        shmemx_peer_drop(self.peer);
    int status = shmemx_transfer_cancel(self.transfer);
    CHECK(!status || status == -ECANCELED);
    cut_off += status != 0;
    CHECK(status || all_are(self.memory, BYTES, DATA));
    memset(self.memory, POISON, BYTES);
    kill(other.pid, SIGCONT);
    if (drops)
        self.peer = connect_to(self.endpoint, &others_address);
    drain();
    ask(REVOKE, order);
    CHECK(all_are(self.memory, BYTES, POISON));
    shmemx_transfer_free(self.transfer);
    ask(CHECK_REGION, order);
}

/* The owner dies under our transfer, and starts anew. */
static void death_round(struct order order)
{
    order.blob = ask(OFFER, order);
    if (draw(2))
        child_stop(other);
    start(&order);
    let_it_run(order.way);
    child_kill(other);
    int status = finish();
    CHECK(!status || status == -ECONNRESET);
    cut_off += status != 0;
    memset(self.memory, POISON, BYTES);
    AWAIT(shmemx_peer_info(self.peer, NULL) == -ECONNRESET);
    start_other(order.way);
    shmemx_access_t stale = access_of(self.memory, BYTES, &order.blob);
    CHECK_REFUSED(shmemx_peer_read(self.peer, &stale, NULL), ESTALE, "started anew");
    CHECK(all_are(self.memory, BYTES, POISON));
}

static long setting(const char *name, long fallback)
{
    const char *text = getenv(name);
    return text ? strtol(text, NULL, 10) : fallback;
}

TEST_ON_EACH_WAY(no_byte_changes_afterwards)
{
    long rounds = setting("ENDPOINT_ROUNDS", way == WAY_RDMA ? 40 : ROUNDS);
    for (long i = setting("ENDPOINT_SEED", 0) * 4 + way; i > 0; i--)
        draw(2);
    /* The verbs library keeps what it first opens. */
    shmemx_endpoint_destroy(endpoint_on(way));
    int descriptors = count_entries("/proc/self/fd");
    self = (struct side){0};
    cut_off = 0;
    side_open(way);
    start_other(way);
    for (long round = 0; round < rounds; round++) {
        struct order order = {.way = way, .writes = draw(2)};
        order.pieces = (size_t)1 << draw(13);
        uint64_t kind = draw(16);
        if (kind < 8)
            revoke_round(order, kind ? draw(KILLED) : KILLED);
        else if (kind < 15)
            cancel_round(order, draw(KILLED));
        else
            death_round(order);
    }
    print_message("%d of %ld transfers were cut off\n", cut_off, rounds);
    CHECK(cut_off);
    child_finish(other);
    shmemx_peer_drop(self.peer);
    AWAIT(!count_mappings("isomem-link"));
    shmemx_endpoint_destroy(self.endpoint);
    free(self.memory);
    CHECK_EQUAL(count_entries("/proc/self/fd"), descriptors);
}
