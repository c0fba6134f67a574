/* Endpoints in processes that are kept apart, that come and go, or that have nothing to do. */
#include "../sandbox/filter.h"
#include "support.h"

#include <dirent.h>
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/uio.h>

#define BYTES (2 * MIB + 5)
#define NOBODY 65534

static unsigned char exposed[BYTES], copy[BYTES];

struct card {
    struct blob address, descriptor;
};

static struct card expose(shmemx_endpoint_t endpoint, int value)
{
    shmemx_region_t region;
    memset(exposed, value, BYTES);
    CHECK_OK(shmemx_region_register(endpoint, exposed, BYTES, SHMEMX_REGION_WRITABLE, &region));
    return (struct card){address_of(endpoint), descriptor_of(region)};
}

/* Each of two processes reads the other's memory, and then writes it. */
static void exchange(int socket, int own, int others)
{
    shmemx_endpoint_t endpoint = endpoint_on(WAY_ONE_COPY);
    struct card card = expose(endpoint, own);
    TELL(socket, card);
    CHECK(HEAR(socket, card));
    shmemx_peer_t peer = connect_to(endpoint, &card.address);
    shmemx_access_t access = access_of(copy, BYTES, &card.descriptor);
    CHECK_OK(shmemx_peer_read(peer, &access, NULL));
    CHECK(all_are(copy, BYTES, others));
    memset(copy, own + 2, BYTES);
    access.notification = "";
    CHECK_OK(shmemx_peer_write(peer, &access, NULL));
    shmemx_notification_t notification;
    CHECK_OK(shmemx_endpoint_receive(endpoint, &notification, 60));
    CHECK(all_are(exposed, BYTES, others + 2));
    shmemx_peer_info_t info;
    CHECK_OK(shmemx_peer_info(peer, &info));
    CHECK(!strcmp(info.path, "shared memory"));
    TELL(socket, own);
    CHECK(HEAR(socket, own));
    shmemx_endpoint_destroy(endpoint);
}

/* These skip the leak checker, which needs to trace its own process. */
SCENARIO(as_it_is)
{
    exchange(PARENT, 2, 1);
    _exit(0);
}

SCENARIO(as_nobody)
{
    CHECK(!setgid(NOBODY) && !setuid(NOBODY));
    scenario_as_it_is();
}

SCENARIO(in_a_sandbox)
{
    refuse((struct refusal){SYS_process_vm_readv, EPERM, ALWAYS});
    scenario_as_it_is();
}

static void exchange_with(const char *scenario, const char *const *wrapper)
{
    struct child child = child_start(scenario, wrapper);
    exchange(child.socket, 1, 2);
    child_finish(child);
}

#define NEW_PIDS "unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"

LISTED_TEST(it_works_between_pid_namespaces)
{
    SKIP_IF(process_run(WORDS(NEW_PIDS, "true"), NULL)->status, "namespaces cannot be made here");
    exchange_with("as_it_is", WORDS(NEW_PIDS));
}

SCENARIO(call_from_afar)
{
    struct blob address;
    shmemx_endpoint_t endpoint;
    shmemx_peer_t peer;
    CHECK(HEAR(PARENT, address));
    CHECK_OK(shmemx_endpoint_create(NULL, &endpoint));
    CHECK_REFUSED(shmemx_endpoint_connect(endpoint, address.data, address.bytes, &peer, NULL),
                  EHOSTUNREACH, "loopback");
    _exit(0);
}

#define NEW_NETWORK "unshare", "--map-root-user", "--net"

/* The caller's own loopback would give the secret to whoever has that port there. */
static void another_machines_loopback_is_not_called(enum way way)
{
    SKIP_IF(process_run(WORDS(NEW_NETWORK, "true"), NULL)->status,
            "namespaces cannot be made here");
    shmemx_endpoint_t endpoint = endpoint_on(way);
    struct blob address = address_of(endpoint);
    struct child child = child_start("call_from_afar", WORDS(NEW_NETWORK));
    TELL(child.socket, address);
    child_finish(child);
    shmemx_endpoint_destroy(endpoint);
}

TEST_ON(WAY_RING, by_ring, another_machines_loopback_is_not_called)
TEST_ON(WAY_TCP, by_tcp, another_machines_loopback_is_not_called)

LISTED_TEST(it_works_between_users)
{
    SKIP_IF(process_run(WORDS("setpriv", "--reuid=65534", "true"), NULL)->status,
            "only root can become another user");
    exchange_with("as_nobody", NULL);
}

LISTED_TEST(it_works_where_process_vm_readv_is_forbidden)
{
    SKIP_WITHOUT_FILTERS();
    exchange_with("in_a_sandbox", NULL);
}

/* ---- Peers that stop, die, come and go ---- */

SCENARIO(own_memory)
{
    enum way way;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    CHECK(HEAR(PARENT, way));
    shmemx_endpoint_t endpoint = endpoint_on(way);
    struct card card = expose(endpoint, 7);
    TELL(PARENT, card);
    CHECK(!HEAR(PARENT, way));
    shmemx_endpoint_destroy(endpoint);
}

static struct child start_owner(enum way way, struct card *card)
{
    struct child child = child_start("own_memory", NULL);
    TELL(child.socket, way);
    CHECK(HEAR(child.socket, *card));
    return child;
}

static void read_from_a_stopped_owner(enum way way)
{
    struct card card;
    struct child child = start_owner(way, &card);
    shmemx_endpoint_t endpoint = endpoint_on(way);
    shmemx_peer_t peer = connect_to(endpoint, &card.address);
    shmemx_region_t region;
    CHECK_OK(shmemx_region_register(endpoint, copy, BYTES, 0, &region));
    shmemx_access_t access = access_of(copy, BYTES, &card.descriptor);
    CHECK_OK(shmemx_peer_read(peer, &access, NULL));
    child_stop(child);
    int value = way == WAY_RDMA ? 8 : 7;
    memset(copy, 8, BYTES);
    if (way == WAY_RDMA)
        CHECK_OK(shmemx_peer_write(peer, &access, NULL));
    memset(copy, 0, BYTES);
    CHECK_OK(shmemx_peer_read(peer, &access, NULL));
    CHECK(all_are(copy, BYTES, value));
    child_kill(child);
    shmemx_endpoint_destroy(endpoint);
}

LISTED_TEST(one_copy_needs_nothing_of_the_owner)
{
    char byte = 0;
    struct iovec part = {&byte, 1};
    SKIP_IF(process_vm_readv(getpid(), &part, 1, &part, 1, 0) != 1 ||
                (geteuid() && !access("/proc/sys/kernel/yama", F_OK)),
            "process_vm_readv may be forbidden here");
    read_from_a_stopped_owner(WAY_ONE_COPY);
}

TEST_ON(WAY_RDMA, by_rdma, read_from_a_stopped_owner)

TEST_ON_EACH_WAY(a_death_fails_only_its_own_transfers)
{
    struct card cards[2];
    struct child children[2];
    shmemx_peer_t peers[2];
    shmemx_transfer_t transfers[2];
    shmemx_endpoint_t endpoint = endpoint_on(way);
    for (size_t i = 0; i < 2; i++) {
        children[i] = start_owner(way, &cards[i]);
        peers[i] = connect_to(endpoint, &cards[i].address);
        child_stop(children[i]);
        shmemx_access_t access = access_of(copy, BYTES, &cards[i].descriptor);
        CHECK_OK(shmemx_peer_write(peers[i], &access, &transfers[i]));
    }
    CHECK_REFUSED(shmemx_transfer_wait(transfers[0], 0.01), ETIME, "under way");
    child_kill(children[0]);
    CHECK_REFUSED(shmemx_transfer_wait(transfers[0], 60), ECONNRESET, "has died");
    CHECK_EQUAL(shmemx_transfer_test(transfers[1]), -EINPROGRESS);
    kill(children[1].pid, SIGCONT);
    CHECK_OK(shmemx_transfer_wait(transfers[1], 60));

    child_stop(children[1]);
    CHECK_OK(shmemx_peer_notify(peers[1], "", 0, &transfers[1]));
    shmemx_peer_drop(peers[1]);
    CHECK_REFUSED(shmemx_transfer_test(transfers[1]), ECANCELED, "dropped");
    child_kill(children[1]);
    shmemx_endpoint_destroy(endpoint);
}

static void come_and_go(enum way way, const struct card *card, int count)
{
    for (int i = 0; i < count; i++) {
        shmemx_endpoint_t visitor = endpoint_on(way);
        shmemx_peer_t peer = connect_to(visitor, &card->address);
        shmemx_access_t access = access_of(copy, 5000, &card->descriptor);
        shmemx_transfer_t transfer;
        CHECK_OK(shmemx_peer_write(peer, &access, NULL));
        CHECK_OK(shmemx_peer_read(peer, &access, &transfer));
        shmemx_endpoint_destroy(visitor);
    }
}

static void a_thousand_peers_leave_nothing(enum way way)
{
    shmemx_endpoint_t owner = endpoint_on(way), resident = endpoint_on(way);
    struct card card = expose(owner, 1);
    int descriptors = count_entries("/proc/self/fd");
    come_and_go(way, &card, 20);
    AWAIT(count_entries("/proc/self/fd") == descriptors);
    size_t allocated = mallinfo2().uordblks;
    come_and_go(way, &card, 1000);
    for (int i = 0; i < 1000; i++)
        shmemx_peer_drop(connect_to(resident, &card.address));
    AWAIT(count_entries("/proc/self/fd") == descriptors && !count_mappings("isomem-link"));
    /* The C library's caches hold a little. Under a sanitizer, the leak checker looks instead. */
    print_message("allocated: %zu bytes before, %zu after\n", allocated, mallinfo2().uordblks);
    AWAIT(mallinfo2().uordblks < allocated + 64 * KIB);
    shmemx_endpoint_destroy(resident);
    shmemx_endpoint_destroy(owner);
}

TEST_ON(WAY_ONE_COPY, on_one_machine, a_thousand_peers_leave_nothing)
TEST_ON(WAY_TCP, by_tcp, a_thousand_peers_leave_nothing)

LISTED_TEST(a_caller_is_served_once_descriptors_are_free_again)
{
    struct card card;
    struct child child = start_owner(WAY_TCP, &card);
    struct rlimit limit, none;
    CHECK(!prlimit(child.pid, RLIMIT_NOFILE, NULL, &limit));
    none = (struct rlimit){4, limit.rlim_max};
    CHECK(!prlimit(child.pid, RLIMIT_NOFILE, &none, NULL));
    shmemx_endpoint_t endpoint = endpoint_on(WAY_TCP);
    shmemx_peer_t peer;
    shmemx_transfer_t hello;
    CHECK_OK(
        shmemx_endpoint_connect(endpoint, card.address.data, card.address.bytes, &peer, &hello));
    CHECK_REFUSED(shmemx_transfer_wait(hello, 0.05), ETIME, "");
    CHECK(!prlimit(child.pid, RLIMIT_NOFILE, &limit, NULL));
    CHECK_OK(shmemx_transfer_wait(hello, 60));
    shmemx_endpoint_destroy(endpoint);
    child_finish(child);
}

LISTED_TEST(an_owner_without_descriptors_is_not_called_stale)
{
    struct card card;
    struct child child = start_owner(WAY_RING, &card);
    struct rlimit limit;
    CHECK(!prlimit(child.pid, RLIMIT_NOFILE, NULL, &limit));
    CHECK(!prlimit(child.pid, RLIMIT_NOFILE, &(struct rlimit){64, limit.rlim_max}, NULL));
    shmemx_endpoint_t endpoint = endpoint_on(WAY_RING);
    shmemx_peer_t peer;
    int status = 0;
    for (int i = 0; i < 64 && !status; i++)
        status =
            shmemx_endpoint_connect(endpoint, card.address.data, card.address.bytes, &peer, NULL);
    CHECK_REFUSED(status, ECONNREFUSED, "ulimit -n");
    shmemx_endpoint_destroy(endpoint);
    child_kill(child);
}

/* How often the endpoints' threads have left a core, or -1 if one is not asleep. */
static long count_switches(void)
{
    DIR *threads = opendir("/proc/self/task");
    long sum = 0;
    for (struct dirent *entry; threads && sum >= 0 && (entry = readdir(threads));) {
        char text[8192] = "";
        FILE *file = fopen(text_of("/proc/self/task/%s/status", entry->d_name), "r");
        if (file && fread(text, 1, sizeof text - 1, file) && strstr(text, "Name:\tisomem-")) {
            const char *count = strstr(text, "\nvoluntary_ctxt_switches:");
            sum = count && strstr(text, "State:\tS") ? sum + strtol(strchr(count, ':') + 1, 0, 10)
                                                     : -1;
        }
        if (file)
            fclose(file);
    }
    if (threads)
        closedir(threads);
    return sum;
}

static bool stays_asleep(void)
{
    long before = count_switches();
    usleep(300000);
    return before > 0 && count_switches() == before;
}

TEST_ON_EACH_WAY(an_idle_endpoint_never_wakes)
{
    shmemx_endpoint_t owner = endpoint_on(way), initiator = endpoint_on(way);
    struct card card = expose(owner, 1);
    shmemx_access_t access = access_of(copy, BYTES, &card.descriptor);
    CHECK_OK(shmemx_peer_write(connect_to(initiator, &card.address), &access, NULL));
    for (int tries = 0; !stays_asleep(); tries++)
        CHECK(tries < 100);
    shmemx_endpoint_destroy(initiator);
    shmemx_endpoint_destroy(owner);
}

LISTED_TEST(ranges_that_change_under_way_lead_nowhere)
{
    struct card card;
    struct child child = start_owner(WAY_TCP, &card);
    shmemx_endpoint_t endpoint = endpoint_on(WAY_TCP);
    shmemx_peer_t peer = connect_to(endpoint, &card.address);
    shmemx_range_t range = {0, 0, BYTES};
    shmemx_access_t access = access_of(copy, BYTES, &card.descriptor);
    shmemx_transfer_t transfer;
    access.ranges = &range;
    access.range_count = 1;
    access.repeats = 100;
    child_stop(child);
    CHECK_OK(shmemx_peer_read(peer, &access, &transfer));
    range.local_offset = 1000 * BYTES;
    kill(child.pid, SIGCONT);
    CHECK_REFUSED(shmemx_transfer_wait(transfer, 60), EINVAL, "ranges were changed");
    shmemx_endpoint_destroy(endpoint);
    child_finish(child);
}
