/* Two endpoints of one process: what the calls move, and what they refuse. */
#include "support.h"

#include <math.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define BYTES (3 * MIB + 77)

static struct {
    shmemx_endpoint_t owner, initiator;
    shmemx_peer_t peer;
    shmemx_region_t region;
    struct blob descriptor;
    unsigned char *remote, *local;
} two;

static void scramble(unsigned char *memory)
{
    uint64_t state = draw(UINT64_MAX);
    for (size_t i = 0; i + 8 <= BYTES; i += 8) {
        state = state * 6364136223846793005U + 1;
        memcpy(memory + i, &state, 8);
    }
}

static void open_two(enum way way)
{
    shmemx_region_t local;
    two.owner = endpoint_on(way);
    two.initiator = endpoint_on(way);
    two.remote = calloc(BYTES, 1);
    two.local = calloc(BYTES, 1);
    CHECK_OK(
        shmemx_region_register(two.owner, two.remote, BYTES, SHMEMX_REGION_WRITABLE, &two.region));
    CHECK_OK(shmemx_region_register(two.initiator, two.local, BYTES, 0, &local));
    two.descriptor = descriptor_of(two.region);
    struct blob address = address_of(two.owner);
    two.peer = connect_to(two.initiator, &address);
}

static void close_two(void)
{
    shmemx_endpoint_destroy(two.initiator);
    shmemx_endpoint_destroy(two.owner);
    free(two.remote);
    free(two.local);
}

/* Ranges of any length, also 0, that do not overlap on either side. */
static void draw_access(shmemx_access_t *access, shmemx_range_t *ranges, size_t count)
{
    access->repeats = draw(4);
    access->offset = draw(50);
    access->local_stride = access->remote_stride = (BYTES - 64) / (access->repeats ?: 1);
    access->remote_stride -= draw(2) * 4;
    size_t room = (access->remote_stride - 4) / count, turn = draw(count);
    bool is_dense = !draw(3);
    for (size_t i = 0; i < count; i++) {
        uint64_t bytes = is_dense ? room : draw(room + 1);
        ranges[i] = (shmemx_range_t){i * room + draw(room - bytes + 1),
                                     (i + turn) % count * room + draw(room - bytes + 1), bytes};
    }
    access->ranges = ranges;
    access->range_count = count;
}

static void move_by_model(const shmemx_access_t *access, bool writes, unsigned char *expected)
{
    for (uint64_t repeat = 0; repeat < (access->repeats ?: 1); repeat++) {
        for (size_t i = 0; i < access->range_count; i++) {
            shmemx_range_t range = access->ranges[i];
            size_t local = range.local_offset + repeat * access->local_stride;
            size_t remote = access->offset + range.remote_offset + repeat * access->remote_stride;
            memcpy(expected + (writes ? remote : local),
                   writes ? two.local + local : two.remote + remote, range.bytes);
        }
    }
}

TEST_ON_EACH_WAY(ranges_move_as_in_a_model)
{
    static const size_t counts[] = {1, 2, 7, 255, 256, 257, 1000, 150000};
    static shmemx_range_t ranges[150000];
    static unsigned char expected[BYTES];
    shmemx_notification_t notification;
    shmemx_peer_info_t info;
    open_two(way);
    for (size_t round = 0; round < 2 * (COUNT_OF(counts) - (way == WAY_RDMA)); round++) {
        bool writes = round % 2;
        scramble(writes ? two.local : two.remote);
        shmemx_access_t access = access_of(two.local, BYTES, &two.descriptor);
        draw_access(&access, ranges, counts[round / 2]);
        access.notification = &round;
        access.notification_bytes = sizeof round;
        memcpy(expected, writes ? two.remote : two.local, BYTES);
        move_by_model(&access, writes, expected);
        /* ThreadSanitizer cannot see that a ring orders two threads, but this takes their lock. */
        shmemx_region_t unused;
        CHECK_OK(shmemx_region_register(two.owner, NULL, 0, 0, &unused));
        shmemx_transfer_t transfer;
        CHECK_OK((writes ? shmemx_peer_write : shmemx_peer_read)(two.peer, &access, &transfer));
        /* Nobody waits for the transfer, so the endpoints' threads must finish it. */
        CHECK_OK(shmemx_endpoint_receive(two.owner, &notification, 0));
        CHECK(notification.sender == shmemx_endpoint_id(two.initiator));
        CHECK(notification.bytes == sizeof round && !memcmp(notification.data, &round, 8));
        CHECK(!writes || !memcmp(expected, two.remote, BYTES));
        CHECK_OK(shmemx_transfer_wait(transfer, 0));
        CHECK(writes || !memcmp(expected, two.local, BYTES));
        CHECK_OK(shmemx_transfer_cancel(transfer));
        shmemx_transfer_free(transfer);
    }
    CHECK_OK(shmemx_peer_info(two.peer, &info));
    CHECK(info.id == shmemx_endpoint_id(two.owner));
    assert_string_equal(info.path, way == WAY_RDMA  ? "rdma"
                                   : way == WAY_TCP ? "tcp"
                                                    : "shared memory");
    close_two();
}

static shmemx_atomic_t atomic_of(size_t offset, size_t bytes, shmemx_atomic_op_t op, uint64_t value)
{
    return (shmemx_atomic_t){
        two.descriptor.data, two.descriptor.bytes, offset, bytes, op, value, 0};
}

#define THREADS 4
#define STEPS 200

static void *work_beside_others(void *argument)
{
    size_t index = (uintptr_t)argument, bytes = 20000;
    unsigned char *own = malloc(2 * bytes);
    shmemx_atomic_t add = atomic_of(0, 8, SHMEMX_ATOMIC_ADD, 1);
    for (int step = 0; step < STEPS; step++) {
        shmemx_region_t region;
        shmemx_transfer_t transfer;
        CHECK_OK(shmemx_region_register(two.owner, two.remote + (index + 1) * bytes, bytes,
                                        SHMEMX_REGION_WRITABLE, &region));
        struct blob descriptor = descriptor_of(region);
        shmemx_access_t out = access_of(memset(own, step, bytes), bytes, &descriptor);
        shmemx_access_t back = access_of(own + bytes, bytes, &descriptor);
        CHECK_OK(shmemx_peer_write(two.peer, &out, NULL));
        CHECK_OK(shmemx_peer_read(two.peer, &back, &transfer));
        CHECK_OK(shmemx_peer_atomic(two.peer, &add, NULL, NULL));
        __atomic_fetch_add((uint64_t *)two.remote, 1, __ATOMIC_RELAXED);
        while (shmemx_transfer_test(transfer) == -EINPROGRESS)
            sched_yield();
        CHECK(!shmemx_transfer_test(transfer) && all_are(own + bytes, bytes, step));
        shmemx_transfer_free(transfer);
        CHECK_OK(shmemx_peer_write(two.peer, &out, &transfer));
        shmemx_region_revoke(region);
        shmemx_transfer_free(transfer);
    }
    free(own);
    return NULL;
}

TEST_ON_EACH_WAY(threads_share_a_peer)
{
    pthread_t threads[THREADS];
    open_two(way);
    for (uintptr_t i = 0; i < THREADS; i++)
        CHECK(!pthread_create(&threads[i], NULL, work_beside_others, (void *)i));
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    CHECK_EQUAL(__atomic_load_n((uint64_t *)two.remote, __ATOMIC_RELAXED), 2 * THREADS * STEPS);
    close_two();
}

LISTED_TEST(atomics_give_the_old_word)
{
    static const uint64_t values[] = {0, 12, 99, 5, 0x19, 6, 3};
    static const uint64_t olds[] = {0, 0, 12, 99, 104, 8, 14, 13};
    open_two(WAY_RING);
    for (size_t bytes = 4; bytes <= 8; bytes += 4) {
        for (size_t op = 0; op < COUNT_OF(olds); op++) {
            shmemx_atomic_t atomic = atomic_of(bytes, bytes, op % 7, values[op % 7]);
            uint64_t old = 1;
            atomic.expected = 12;
            CHECK_OK(shmemx_peer_atomic(two.peer, &atomic, &old, NULL));
            CHECK_EQUAL(old, olds[op]);
        }
    }
    shmemx_atomic_t atomic = atomic_of(4, 8, SHMEMX_ATOMIC_ADD, 1);
    CHECK_REFUSED(shmemx_peer_atomic(two.peer, &atomic, NULL, NULL), EINVAL, "not aligned");
    atomic.offset = BYTES - 5;
    CHECK_REFUSED(shmemx_peer_atomic(two.peer, &atomic, NULL, NULL), ERANGE, "outside");
    atomic.bytes = 2;
    CHECK_REFUSED(shmemx_peer_atomic(two.peer, &atomic, NULL, NULL), EINVAL, "4 or 8");
    close_two();
}

TEST_ON_EACH_WAY(a_stale_descriptor_moves_nothing)
{
    open_two(way);
    shmemx_access_t access = access_of(two.local, BYTES, &two.descriptor);
    CHECK_OK(shmemx_peer_write(two.peer, &access, NULL));
    CHECK_OK(shmemx_peer_read(two.peer, &access, NULL));
    shmemx_region_revoke(two.region);
    memset(two.remote, 1, BYTES);
    memset(two.local, 2, BYTES);
    /* The same memory takes the same slot, and a card may give it the same key. */
    CHECK_OK(
        shmemx_region_register(two.owner, two.remote, BYTES, SHMEMX_REGION_WRITABLE, &two.region));
    CHECK_REFUSED(shmemx_peer_write(two.peer, &access, NULL), ESTALE, "revoked");
    CHECK_REFUSED(shmemx_peer_read(two.peer, &access, NULL), ESTALE, "revoked");
    shmemx_atomic_t add = atomic_of(0, 8, SHMEMX_ATOMIC_ADD, 1);
    CHECK_REFUSED(shmemx_peer_atomic(two.peer, &add, NULL, NULL), ESTALE, "revoked");
    CHECK(all_are(two.remote, BYTES, 1) && all_are(two.local, BYTES, 2));

    two.descriptor = descriptor_of(two.region);
    CHECK_OK(shmemx_peer_read(two.peer, &access, NULL));
    CHECK(all_are(two.local, BYTES, 1));

    struct blob old_address = address_of(two.owner);
    shmemx_endpoint_destroy(two.owner);
    CHECK_REFUSED(shmemx_peer_read(two.peer, &access, NULL), ECONNRESET, "closed its endpoint");
    CHECK_REFUSED(shmemx_peer_info(two.peer, NULL), ECONNRESET, "closed its endpoint");
    shmemx_peer_drop(two.peer);
    CHECK(shmemx_endpoint_connect(two.initiator, old_address.data, old_address.bytes, &two.peer,
                                  NULL));
    assert_contains(shmemx_error_text(), "get its new address");
    two.owner = endpoint_on(way);
    struct blob address = address_of(two.owner);
    two.peer = connect_to(two.initiator, &address);
    CHECK_REFUSED(shmemx_peer_read(two.peer, &access, NULL), ESTALE, "started anew");
    close_two();
}

LISTED_TEST(ranges_outside_are_refused_before_anything_moves)
{
    open_two(WAY_RING);
    memset(two.local, 2, BYTES);
    shmemx_range_t ranges[] = {{0, 0, 8}, {0, BYTES - 7, 8}};
    shmemx_access_t access = access_of(two.local, 100, &two.descriptor);
    access.ranges = ranges;
    access.range_count = 2;
    CHECK_REFUSED(shmemx_peer_write(two.peer, &access, NULL), ERANGE, "range 1 reaches outside");
    ranges[1] = (shmemx_range_t){(uint64_t)-4, 0, 8};
    CHECK_REFUSED(shmemx_peer_write(two.peer, &access, NULL), ERANGE, "offset -4");
    ranges[1] = (shmemx_range_t){8, 8, (uint64_t)-8};
    CHECK_REFUSED(shmemx_peer_read(two.peer, &access, NULL), ERANGE, "local memory");
    access.range_count = 1;
    access.repeats = 3;
    access.remote_stride = UINT64_C(1) << 63;
    CHECK_REFUSED(shmemx_peer_write(two.peer, &access, NULL), ERANGE, "outside of the region");
    access.range_count = 0;
    CHECK_OK(shmemx_peer_write(two.peer, &access, NULL));

    shmemx_region_t region;
    shmemx_region_info_t info;
    CHECK_OK(shmemx_region_register(two.owner, two.remote, 100, 0, &region));
    struct blob read_only = descriptor_of(region);
    CHECK_OK(shmemx_region_info(read_only.data, read_only.bytes, &info));
    CHECK(info.bytes == 100 && !info.flags && info.owner == shmemx_endpoint_id(two.owner));
    access = access_of(two.local, 100, &read_only);
    CHECK_REFUSED(shmemx_peer_write(two.peer, &access, NULL), EACCES, "only for reading");
    CHECK(all_are(two.remote, BYTES, 0));
    close_two();
}

LISTED_TEST(damaged_addresses_and_descriptors_are_named)
{
    open_two(WAY_TCP);
    struct blob good = address_of(two.owner), bad = good;
    shmemx_peer_t peer;
#define CONNECT(blob, bytes) shmemx_endpoint_connect(two.initiator, (blob).data, bytes, &peer, NULL)
    for (size_t bytes = 0; bytes < good.bytes; bytes++)
        CHECK_REFUSED(CONNECT(good, bytes), EINVAL, "cut short");
    CHECK_REFUSED(CONNECT(good, good.bytes + 1), EINVAL, "too long");
    CHECK_REFUSED(CONNECT(two.descriptor, good.bytes), EINVAL, "descriptor was given in place");
    for (size_t i = 0; i < good.bytes; i++, bad = good) {
        bad.data[i] ^= 4;
        CHECK_REFUSED(CONNECT(bad, bad.bytes), EINVAL,
                      i < 6   ? "no address"
                      : i < 8 ? "version"
                              : "damaged");
    }
    for (size_t i = 0; i < two.descriptor.bytes; i++) {
        bad = two.descriptor;
        bad.data[i] ^= 4;
        CHECK_REFUSED(shmemx_region_info(bad.data, bad.bytes, NULL), EINVAL, "descriptor");
        CHECK_REFUSED(shmemx_region_info(two.descriptor.data, i, NULL), EINVAL, "cut short");
    }
    close_two();
}

LISTED_TEST(misuse_is_named)
{
    shmemx_endpoint_t endpoint;
    shmemx_region_t region;
    shmemx_notification_t notification;
    shmemx_endpoint_attr_t attr = {.interface = "nowhere9"};
    CHECK_REFUSED(shmemx_endpoint_create(&attr, &endpoint), ENETDOWN, "'nowhere9'");
    attr = (shmemx_endpoint_attr_t){.flags = 6};
    CHECK_REFUSED(shmemx_endpoint_create(&attr, &endpoint), EINVAL, "flags");
    open_two(WAY_ONE_COPY);
    size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, 3 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(pages + page, page);
    CHECK_REFUSED(shmemx_region_register(two.owner, pages, 3 * page, 0, &region), EFAULT, "mapped");
    CHECK(!mprotect(pages + 2 * page, page, PROT_NONE));
    CHECK_REFUSED(shmemx_region_register(two.owner, pages + 2 * page, 9, 0, &region), EFAULT,
                  "read");
    CHECK_REFUSED(shmemx_region_register(two.owner, pages, 9, SHMEMX_REGION_WRITABLE, &region),
                  EFAULT, "only for reading");
    CHECK_REFUSED(shmemx_peer_read(NULL, NULL, NULL), EINVAL, "null");
    CHECK_REFUSED(shmemx_peer_notify(two.peer, two.local, 4097, NULL), EMSGSIZE, "4096");
    CHECK_REFUSED(shmemx_endpoint_receive(two.owner, &notification, NAN), EINVAL, "timeout");
    CHECK_REFUSED(shmemx_endpoint_receive(two.owner, &notification, 0.001), ETIME, "");
    pid_t child = fork();
    if (!child) {
        CHECK_REFUSED(shmemx_peer_notify(two.peer, "", 0, NULL), EBADF, "forked");
        shmemx_region_revoke(two.region);
        shmemx_endpoint_destroy(two.owner);
        _exit(0);
    }
    int status = 1;
    CHECK(waitpid(child, &status, 0) == child && !status);
    CHECK_OK(shmemx_peer_notify(two.peer, NULL, 0, NULL));
    close_two();
}

TEST_ON_EACH_WAY(local_memory_that_cannot_be_accessed_is_named)
{
    open_two(way);
    size_t half = 128 * KIB;
    /* Once it is unmapped, other threads' mappings fill it from an end, and not in the middle. */
    char *room = mmap(NULL, 256 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *pages = room + 128 * MIB;
    CHECK(!mprotect(pages, half, PROT_READ));
    shmemx_region_t region;
    CHECK_OK(shmemx_region_register(two.initiator, pages, half, 0, &region));
    shmemx_access_t access = access_of(pages, 8, &two.descriptor);
    CHECK_REFUSED(shmemx_peer_read(two.peer, &access, NULL), EFAULT, "cannot be written");
    access.local_bytes = 2 * half;
    CHECK_REFUSED(shmemx_peer_write(two.peer, &access, NULL), EFAULT, "cannot be read");
    /* Only what the ranges span counts, and the connection has survived. */
    access.ranges = (shmemx_range_t[]){{0, 0, half}, {2 * half, 0, 0}};
    access.range_count = 2;
    CHECK_OK(shmemx_peer_write(two.peer, &access, NULL));
    shmemx_region_revoke(region);
    munmap(room, 256 * MIB);
    CHECK_REFUSED(shmemx_peer_write(two.peer, &access, NULL), EFAULT, "mapped");
    close_two();
}

LISTED_TEST(a_full_inbox_refuses_and_loses_nothing)
{
    shmemx_notification_t notification;
    size_t *sent = NULL;
    open_two(WAY_RING);
    for (sent = (size_t *)two.local; !shmemx_peer_notify(two.peer, sent, 4096, NULL); ++*sent) {}
    CHECK_REFUSED(shmemx_peer_notify(two.peer, sent, 4096, NULL), ENOBUFS, "16 MiB");
    CHECK(*sent > 4000);
    for (size_t i = 0; i < *sent; i++) {
        CHECK_OK(shmemx_endpoint_receive(two.owner, &notification, -1));
        CHECK(notification.bytes == 4096 && !memcmp(notification.data, &i, sizeof i));
    }
    CHECK_REFUSED(shmemx_endpoint_receive(two.owner, &notification, -1), ETIME, "");
    CHECK_OK(shmemx_peer_notify(two.peer, sent, 4096, NULL));
    close_two();
}
