/* Which wire a job gets, and how the wires behave in a process that is not theirs. */
#include "../job/jobs.h"
#include "folders.h"

#include <errno.h>
#include <glob.h>
#include <netinet/in.h>
#include <poll.h>

#define APART "ISOMEM_NODE_SIZE=1"
#define TCP "ISOMEM_NETWORK=tcp"
#define NUMBERS 640 /* above any descriptor of these jobs */

static long word;

static int count_mappings(const char *text)
{
    char line[1024];
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "re");
    while (fgets(line, sizeof line, maps))
        count += strstr(line, text) != NULL;
    fclose(maps);
    return count;
}

static int next_pe(void) { return (shmem_my_pe() + 1) % shmem_n_pes(); }

/* ---- Choosing ---- */

SCENARIO(which)
{
    shmem_init();
    ring_check();
    SAY("%s\n", count_mappings("libucp") ? "ucx" : "tcp");
    shmem_finalize();
}

static void assert_wire(const char *setting, const char *both_say)
{
    const struct process *job = job_run(2, "which", WORDS(APART, setting));
    assert_clean(job);
    assert_string_equal(job->out, both_say);
}

LISTED_TEST(tcp_is_chosen_however_it_is_typed)
{
    assert_wire("ISOMEM_NETWORK= TCP\r", "tcp\ntcp\n");
    assert_wire("ISOMEM_NETWORK=Tcp: lo", "tcp\ntcp\n");
    glob_t devices;
    bool has_rdma = !glob("/dev/infiniband/uverbs*", 0, NULL, &devices);
    globfree(&devices);
    assert_wire("ISOMEM_NETWORK=auto", has_rdma ? "ucx\nucx\n" : "tcp\ntcp\n");
}

LISTED_TEST(only_our_own_setting_opens_the_tcp_of_ucx)
{
    SKIP_IF(!WITH_UCX || !access("/dev/infiniband", F_OK), "this needs UCX, and no RDMA device");
    assert_wire("ISOMEM_NETWORK=UCX", "ucx\nucx\n");
    assert_wire("UCX_TLS=tcp", "tcp\ntcp\n");
    assert_wire("UCX_NET_DEVICES=lo", "tcp\ntcp\n");
    assert_wire("UCX_TCP_NODELAY=y", "tcp\ntcp\n");
}

LISTED_TEST(one_pe_that_needs_ucx_decides_for_all)
{
    SKIP_IF(!WITH_UCX, "built without UCX");
    const char *address = free_address();
    struct process *second = hand_start(1, 2, address, "which", WORDS(APART, "ISOMEM_NETWORK=ucx"));
    assert_string_equal(process_finish(hand_start(0, 2, address, "which", WORDS(APART)))->out,
                        "ucx\n");
    assert_clean(process_finish(second));
}

LISTED_TEST(a_bad_choice_is_named)
{
    static const char *const values[] = {"udp", "tcp:", "tcpx", "ucx:lo",
                                         "tcp:a_name_far_too_long"};
    for (size_t i = 0; i < sizeof values / sizeof *values; i++)
        assert_reported(job_run(1, "which", WORDS(text_of("ISOMEM_NETWORK=%s", values[i]))),
                        values[i], "tcp:INTERFACE");
    assert_reported(job_run(2, "which", WORDS(APART, "ISOMEM_NETWORK=tcp:none_such")),
                    "'none_such'", "has no address");

    const char *address = free_address();
    struct process *second = hand_start(1, 2, address, "which", WORDS(APART, TCP));
    assert_reported(
        process_finish(hand_start(0, 2, address, "which", WORDS(APART, "ISOMEM_NETWORK=ucx"))),
        "PE 1 has ISOMEM_NETWORK=tcp", "PE 0 would use UCX");
    assert_reported(process_finish(second), "the same ISOMEM_NETWORK");
}

LISTED_TEST(ports_are_read_as_people_type_them)
{
    static const char *const good[] = {"20000-29999", " 20000 - 29999\r", "20000:29999",
                                       "20000..29999"};
    static const char *const bad[] = {"0-10",      "7999-7001", "7001-", "7001-70000",
                                      "7001,7002", "7.001",     "any"};
    for (size_t i = 0; i < sizeof good / sizeof *good; i++)
        assert_clean(job_run(2, "which", WORDS(APART, text_of("ISOMEM_PORTS=%s", good[i]))));
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        assert_reported(job_run(1, "which", WORDS(text_of("ISOMEM_PORTS=%s", bad[i]))), bad[i],
                        "7001-7999");
}

/* ---- Connections ---- */

static int socket_option(int descriptor, int name)
{
    int value = 0;
    getsockopt(descriptor, SOL_SOCKET, name, &value, &(socklen_t){sizeof value});
    return value;
}

/* Under oshrun, only the wire has TCP sockets. */
static bool is_tcp(int descriptor, bool listens)
{
    return socket_option(descriptor, SO_DOMAIN) == AF_INET &&
           socket_option(descriptor, SO_ACCEPTCONN) == listens;
}

static int count_connections(void)
{
    int count = 0;
    for (int i = 0; i < NUMBERS; i++)
        count += is_tcp(i, false);
    return count;
}

/* A barrier connects a PE to 2 log2(16) others at most. A pair that calls each other at once keeps
 * one of its two connections. */
SCENARIO(first_use)
{
    shmem_init();
    shmem_barrier_all();
    CHECK(count_connections() <= 8);
    shmem_barrier_all();
    for (int pe = 0; pe < shmem_n_pes(); pe++)
        shmem_atomic_inc(&word, pe);
    shmem_barrier_all();
    CHECK_EQUAL(word, shmem_n_pes());
    for (int tries = 0; count_connections() >= shmem_n_pes() && tries < 10000; tries++)
        usleep(1000);
    CHECK_EQUAL(count_connections(), shmem_n_pes() - 1);
    shmem_finalize();
}

LISTED_TEST(a_pair_has_one_connection_from_its_first_use)
{
    assert_clean(job_run(16, "first_use", WORDS(APART, TCP)));
}

static int call_own_listener(void)
{
    struct sockaddr_in where = {0};
    int listener = 0;
    while (!is_tcp(listener, true))
        CHECK(++listener < NUMBERS);
    CHECK(!getsockname(listener, (struct sockaddr *)&where, &(socklen_t){sizeof where}));
    CHECK_EQUAL(ntohl(where.sin_addr.s_addr), INADDR_LOOPBACK);
    int connection = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(!connect(connection, (struct sockaddr *)&where, sizeof where));
    return connection;
}

static void check_refused(int connection)
{
    CHECK_EQUAL(poll(&(struct pollfd){connection, POLLIN, 0}, 1, 30000), 1);
    CHECK(recv(connection, &(char){0}, 1, 0) <= 0);
}

/* Each PE is a stranger to its own wire: silent, with garbage, and as PE 0 without the secret. */
SCENARIO(strangers)
{
    shmem_init();
    int oldest = call_own_listener();
    for (int i = 0; i < 100; i++)
        call_own_listener();
    check_refused(oldest);
    static const char garbage[] = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", zeros[64] = "";
    int callers[] = {call_own_listener(), call_own_listener()};
    CHECK(send(callers[0], garbage, sizeof garbage, MSG_NOSIGNAL) > 0);
    CHECK(send(callers[1], zeros, sizeof zeros, MSG_NOSIGNAL) > 0);
    check_refused(callers[0]);
    check_refused(callers[1]);
    for (int pe = 0; pe < shmem_n_pes(); pe++)
        shmem_atomic_inc(&word, pe);
    shmem_barrier_all();
    CHECK_EQUAL(word, shmem_n_pes());
    shmem_finalize();
}

LISTED_TEST(strangers_are_refused_and_the_job_goes_on)
{
    assert_clean(job_run(4, "strangers", WORDS(APART, TCP)));
}

/* ---- Operations that are held ---- */

/* PE 0 has always gone on to wait after a small operation, so its last one is held. It then makes
 * no call. */
SCENARIO(held_put)
{
    static long warm_up, answer;
    shmem_init();
    shmem_barrier_all();
    if (shmem_my_pe() == 0) {
        for (int i = 0; i < 100; i++) {
            shmem_p(&warm_up, i, 1);
            shmem_quiet();
        }
        usleep(50000);
        shmem_atomic_set(&word, -1, 1);
        for (int naps = 0; !__atomic_load_n(&answer, __ATOMIC_ACQUIRE); usleep(1000))
            CHECK(++naps < 20000);
    } else {
        shmem_wait_until(&word, SHMEM_CMP_EQ, -1);
        shmem_atomic_set(&answer, 1, 0);
    }
    shmem_finalize();
}

LISTED_TEST(a_held_put_leaves_though_the_network_thread_was_asleep)
{
    assert_clean(job_run(2, "held_put", WORDS(APART, TCP)));
}

/* ---- Descriptors that the program closes ---- */

static bool is_of_kind(int descriptor, const char *kind)
{
    char name[64] = "";
    if (!strcmp(kind, "connection"))
        return is_tcp(descriptor, false);
    return readlink(text_of("/proc/self/fd/%d", descriptor), name, sizeof name - 1) > 0 &&
           strstr(name, kind);
}

/* PE 0 puts the test's socket under the numbers of one kind, and goes on. */
SCENARIO(replaced)
{
    const char *kind = getenv("KIND"), *number = getenv("SOCKET");
    CHECK(kind && number);
    shmem_init();
    for (int i = 0; i < 100; i++)
        shmem_g(&word, next_pe());
    usleep(50000);
    for (int i = 0; i < NUMBERS && shmem_my_pe() == 0; i++)
        if (is_of_kind(i, kind))
            dup2((int)strtol(number, NULL, 10), i);
    for (int i = 0; i < 100; i++, usleep(1000))
        shmem_g(&word, next_pe());
    /* The timer is used only to wake a network thread that has had the time to fall asleep. */
    for (int i = 0; i < 400 && shmem_my_pe() == 0 && !strcmp(kind, "timerfd"); i++) {
        usleep(50000);
        shmem_g(&word, next_pe());
    }
    shmem_finalize();
}

LISTED_TEST(nothing_is_written_to_a_descriptor_that_the_program_replaced)
{
    static const char *const kinds[] = {"connection", "eventfd", "timerfd", "eventpoll"};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        int ends[2];
        assert_false(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
        struct process *pes[2];
        by_hand_run(pes, 2, "replaced",
                    WORDS(APART, TCP, text_of("KIND=%s", kinds[i]), text_of("SOCKET=%d", ends[0])));
        assert_reported(pes[0], "the program closed descriptor");
        assert_true(recv(ends[1], &(char){0}, 1, 0) < 0 && errno == EAGAIN);
        close(ends[0]);
        close(ends[1]);
    }
}

/* ---- What an instance leaves behind ---- */

struct holdings {
    int threads, descriptors, shared_mappings;
};

static struct holdings holdings(void)
{
    return (struct holdings){count_entries("/proc/self/task"), count_entries("/proc/self/fd"),
                             count_mappings("-s ")};
}

static void run_instance(int pe, const char *address, bool fails)
{
    CHECK(!shmemx_init_attr(&(shmemx_init_attr_t){
        .my_pe = pe, .n_pes = 2, .address = address, .flags = SHMEMX_INIT_RETURN_ERRORS}));
    long *flag = shmem_calloc(1, sizeof *flag);
    char *block = shmem_malloc(16 * MIB);
    shmem_putmem_nbi(block, block + 4 * MIB, 4 * MIB, 1 - pe);
    shmem_getmem_nbi(block + 8 * MIB, block + 12 * MIB, 4 * MIB, 1 - pe);
    if (!fails) {
        shmem_finalize();
        return;
    }
    if (pe == 1)
        shmem_atomic_set(flag, 1, 0);
    shmem_wait_until(flag, SHMEM_CMP_EQ, 1);
    if (pe == 0)
        shmemx_instance_interrupt(shmemx_instance_current(), NULL);
    CHECK(shmemx_instance_status());
    CHECK(!shmemx_instance_abort());
}

/* The first instance loads what stays. The later ones end with transfers under way. */
SCENARIO(instances)
{
    const char *number = getenv("ISOMEM_PE");
    CHECK(number);
    struct holdings first = {0}, now = {0};
    for (int i = 0; i < 4; i++) {
        run_instance(*number - '0', getenv(text_of("AT%d", i)), i % 2);
        /* A thread that has been joined stays in /proc for a moment. */
        for (int tries = 0; tries < (i ? 5000 : 20); tries++, usleep(1000))
            if ((now = holdings()).threads <= first.threads)
                break;
        first = i ? first : now;
        CHECK(now.threads <= first.threads);
        CHECK_EQUAL(now.descriptors, first.descriptors);
        CHECK_EQUAL(now.shared_mappings, first.shared_mappings);
    }
}

static void assert_nothing_is_left(const char *wire)
{
    const char *at[4];
    for (int i = 0; i < 4; i++)
        at[i] = text_of("AT%d=%s", i, free_address());
    struct process *pes[2];
    by_hand_run(pes, 2, "instances", WORDS(APART, wire, at[0], at[1], at[2], at[3]));
    assert_clean(pes[0]);
    assert_clean(pes[1]);
}

LISTED_TEST(tcp_leaves_nothing_after_a_close_or_a_failure) { assert_nothing_is_left(TCP); }

LISTED_TEST(ucx_leaves_nothing_after_a_close_or_a_failure)
{
    SKIP_IF(!WITH_UCX, "built without UCX");
    assert_nothing_is_left("ISOMEM_NETWORK=ucx");
}
