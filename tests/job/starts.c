/* Starting without the launcher, and every way in which a start is refused. */
#include "jobs.h"

#include <errno.h>
#include <netinet/in.h>
#include <sys/un.h>
#include <sys/wait.h>

#define REFUSED 42
#define NOBODY 65534

static int port_of(const char *address) { return (int)strtol(strrchr(address, ':') + 1, NULL, 10); }

static struct sockaddr_in loopback(const char *address)
{
    return (struct sockaddr_in){
        AF_INET, htons((uint16_t)port_of(address)), {htonl(INADDR_LOOPBACK)}, {0}};
}

/* The error is returned, and leaves the library stopped. */
SCENARIO(try)
{
    int provided, initialized;
    int status = shmem_init_thread(SHMEM_THREAD_SINGLE, &provided);
    shmem_query_initialized(&initialized);
    CHECK(initialized == !status);
    if (status)
        exit(REFUSED);
    ring_check();
    shmem_finalize();
}

#define assert_refused(process, ...) assert_refused_words(process, WORDS(__VA_ARGS__))

static void assert_refused_words(struct process *process, const char *const *words)
{
    assert_reported_words(process_finish(process), words);
    assert_int_equal(process->status, REFUSED);
}

LISTED_TEST(a_program_alone_is_a_job_of_one)
{
    assert_clean(process_run(WORDS(self_path(), "ring"), NULL));
}

LISTED_TEST(an_address_may_be_written_in_several_ways)
{
    int port = port_of(free_address());
    struct process *first =
        hand_start(0, 3, text_of(" TCP://localhost:%d/\r\n", port), "try", NULL);
    struct process *second = hand_start(1, 3, text_of("127.0.0.1:%d", port), "try", NULL);
    struct process *third = hand_start(2, 3, text_of("tcp://127.0.0.1:%d", port), "try", NULL);
    assert_clean(process_finish(first));
    assert_clean(process_finish(second));
    assert_clean(process_finish(third));
}

LISTED_TEST(a_busy_port)
{
    const char *address = free_address();
    struct sockaddr_in where = loopback(address);
    int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_false(setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)));
    assert_false(bind(holder, (struct sockaddr *)&where, sizeof where) || listen(holder, 1));
    assert_refused(hand_start(0, 2, address, "try", NULL), "PE 0: shmem_init_thread", address,
                   "in use");
    close(holder);
}

LISTED_TEST(a_malformed_address)
{
    assert_refused(hand_start(1, 2, "tcp://127.0.0.1", "try", NULL), "PE 1: shmem_init_thread",
                   "'tcp://127.0.0.1'", "port is missing");
}

LISTED_TEST(a_peer_that_never_comes)
{
    const char *const *hurried = WORDS("ISOMEM_INIT_TIMEOUT=0.5");
    const char *address = free_address();
    assert_refused(hand_start(1, 2, address, "try", hurried), "PE 0 did not answer", address);
    assert_refused(hand_start(0, 3, address, "try", hurried), "2 of 3", "PE 1, PE 2");
}

LISTED_TEST(a_duplicate_number)
{
    const char *address = free_address();
    struct process *pes[3];
    for (int i = 0; i < 3; i++)
        pes[i] = hand_start(i > 0, 3, address, "try", NULL);
    for (int i = 0; i < 3; i++)
        assert_refused(pes[i], "two processes", "PE 1");
}

LISTED_TEST(pes_that_disagree)
{
    const char *address = free_address();
    /* Sometimes PE 1 is at the door before PE 0 itself. */
    for (int round = 0; round < 20; round++) {
        struct process *second = hand_start(1, 3, address, "try", NULL);
        assert_refused(hand_start(0, 2, address, "try", NULL), "PE 1 expects 3", "expects 2");
        assert_refused(second, "PE 1 expects 3");
    }

    struct process *first = hand_start(0, 2, address, "try", WORDS("SHMEM_SYMMETRIC_SIZE=1M"));
    assert_refused(hand_start(1, 2, address, "try", WORDS("SHMEM_SYMMETRIC_SIZE=2M")),
                   "1048576 on PE 0", "2097152 on PE 1");
    assert_refused(first, "1048576 on PE 0");
}

LISTED_TEST(numbers_that_are_missing_or_out_of_range)
{
    assert_refused(hand_start(2, 2, free_address(), "try", NULL), "PE 2 is out of range");
    assert_refused(hand_start(0, 0, free_address(), "try", NULL), "0 PEs");
    assert_refused(process_start(WORDS(self_path(), "try"), WORDS("ISOMEM_PE=1", "ISOMEM_NPES=2")),
                   "ISOMEM_ADDRESS is not set");
}

LISTED_TEST(a_wrong_key_is_refused_and_the_job_goes_on)
{
    const char *address = free_address();
    struct process *first = hand_start(0, 2, address, "try", WORDS("ISOMEM_JOB_KEY=right"));
    assert_refused(hand_start(1, 2, address, "try", WORDS("ISOMEM_JOB_KEY=wrong")), "another key");
    assert_refused(hand_start(1, 2, address, "try", NULL), "another key");

    /* Nor do a caller that talks nonsense and one that says nothing hold it up. */
    struct sockaddr_in where = loopback(address);
    int callers[2];
    for (int i = 0; i < 2; i++) {
        callers[i] = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        assert_false(connect(callers[i], (struct sockaddr *)&where, sizeof where));
    }
    assert_true(dprintf(callers[0], "GET / HTTP/1.0\r\nHost: localhost\r\n\r\n") > 0);
    assert_clean(process_finish(hand_start(1, 2, address, "try", WORDS("ISOMEM_JOB_KEY=right"))));
    assert_clean(process_finish(first));
    close(callers[0]);
    close(callers[1]);
}

SCENARIO(try_as_nobody)
{
    int provided;
    CHECK(!setuid(NOBODY));
    _exit(shmem_init_thread(SHMEM_THREAD_SINGLE, &provided) ? REFUSED : 0);
}

/* The library's own client hangs up on another user's job, so this one checks the job's side: it
 * gets one short answer and no descriptor. */
SCENARIO(call_as_nobody)
{
    CHECK(!setuid(NOBODY));
    const char *address = getenv("ISOMEM_ADDRESS");
    CHECK(address);
    struct sockaddr_un where = {.sun_family = AF_UNIX};
    int length = sprintf(where.sun_path + 1, "isomem/127.0.0.1:%d", port_of(address));
    int caller = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK(
        !connect(caller, (struct sockaddr *)&where, sizeof where.sun_family + 1 + (size_t)length));
    char answer[256];
    struct msghdr parcel = {.msg_iov = &(struct iovec){answer, sizeof answer}, .msg_iovlen = 1};
    CHECK(recvmsg(caller, &parcel, MSG_WAITALL) <= 16 && !(parcel.msg_flags & MSG_CTRUNC));
    _exit(0);
}

LISTED_TEST(another_user_cannot_join)
{
    pid_t child = fork();
    if (!child)
        _exit(geteuid() || setuid(NOBODY));
    int status;
    SKIP_IF(waitpid(child, &status, 0) < 0 || status, "only root can become another user");
    const char *address = free_address();
    struct process *first = hand_start(0, 2, address, "try", NULL);
    assert_refused(hand_start(1, 2, address, "try_as_nobody", NULL), "another user's");
    assert_clean(process_finish(hand_start(1, 2, address, "call_as_nobody", NULL)));
    assert_clean(process_finish(hand_start(1, 2, address, "try", NULL)));
    assert_clean(process_finish(first));
}

SCENARIO(by_attributes)
{
    const char *pe = getenv("NUMBER");
    CHECK(pe);
    shmemx_init_attr_t attr = {*pe - '0', 2, "no address", .heap_size = MIB};
    CHECK(shmemx_init_attr(NULL) < 0 && shmemx_init_attr(&attr) < 0);
    attr.id = &(shmemx_uniqueid_t){{0}};
    CHECK(shmemx_init_attr(&attr) < 0 && !shmemx_instance_current());
    CHECK(strstr(shmemx_error_text(), "the unique id is not one"));
    CHECK_EQUAL(shmemx_get_uniqueid_at(&(shmemx_uniqueid_t){{0}}, "no port"), -EINVAL);
    attr.id = NULL;
    attr.address = getenv("WHERE");
    for (int round = 0; round < 20; round++) {
        CHECK(!shmemx_init_attr(&attr));
        ring_check();
        CHECK(shmem_malloc(MIB) && (round || !shmem_malloc(1)));
        shmem_finalize();
    }
}

LISTED_TEST(a_start_by_attributes_works_after_failures_and_again_and_again)
{
    const char *where = text_of("WHERE=%s", free_address());
    const char *const *command = WORDS(self_path(), "by_attributes");
    struct process *first = process_start(command, WORDS("NUMBER=0", where));
    struct process *second = process_run(command, WORDS("NUMBER=1", where));
    assert_contains(second->err, "null pointer", "malformed", "unique id is not one");
    assert_int_equal(second->status, 0);
    assert_int_equal(process_finish(first)->status, 0);
}

static shmemx_instance_t group_start(int pe, int npes, const shmemx_uniqueid_t *id)
{
    CHECK(!shmemx_init_attr(&(shmemx_init_attr_t){pe, npes, .id = id, .heap_size = MIB}));
    CHECK(shmem_my_pe() == pe && shmem_n_pes() == npes);
    return shmemx_instance_current();
}

SCENARIO(several_instances)
{
    static shmemx_uniqueid_t ids[4];
    shmem_init();
    int me = shmem_my_pe();
    for (int i = 0; i < 4; i++)
        CHECK(!shmemx_get_uniqueid(&ids[i]));
    shmem_broadcastmem(SHMEM_TEAM_WORLD, ids, ids, sizeof ids, 0);
    shmem_finalize();

    shmemx_instance_t pair = group_start(me % 2, 2, &ids[me / 2]),
                      all = group_start(me, 4, &ids[2]);
    for (int round = 0; round < 4; round++) {
        shmemx_instance_use(round % 2 ? pair : all);
        CHECK_EQUAL(shmem_n_pes(), round % 2 ? 2 : 4);
        ring_check();
    }
    shmem_finalize();
    ring_check();
    shmem_finalize();
    if (me == 0)
        return;
    group_start(me - 1, 3, &ids[3]);
    ring_check();
    shmem_finalize();
}

LISTED_TEST(groups_of_different_sizes_share_processes)
{
    assert_works(4, "several_instances", NULL);
}
