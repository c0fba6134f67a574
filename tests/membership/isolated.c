/* An isolated team fails by itself, and the library then lets go of its buffers. */
#include "common.h"

#include <pthread.h>
#include <sys/mman.h>

static shmem_team_t make_isolated(double timeout)
{
    int pes[8];
    shmem_team_t team;
    for (int i = 0; i < shmem_n_pes(); i++)
        pes[i] = i;
    CHECK(!shmemx_team_create(SHMEM_TEAM_WORLD, pes, shmem_n_pes(), &team));
    CHECK(!shmemx_team_isolate(team, timeout));
    return team;
}

static void check_works(shmem_team_t team)
{
    static long values[50000];
    for (long i = 0; i < 50000; i++)
        values[i] = i + shmem_my_pe();
    long npes = shmem_n_pes(), pairs = npes * (npes - 1) / 2;
    CHECK(!shmemx_team_allreduce(team, values, values, 50000, SHMEMX_TYPE_INT64, SHMEMX_OP_SUM,
                                 NULL));
    for (long i = 0; i < 50000; i++)
        CHECK_EQUAL(values[i], i * npes + pairs);
}

/* Any use after the second call is a fault. */
static char *buffer_make(size_t bytes, int value)
{
    char *buffer = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(buffer != MAP_FAILED);
    return memset(buffer, value, bytes);
}

static void buffer_forbid(char *buffer, size_t bytes)
{
    CHECK(mmap(buffer, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == buffer);
}

enum { ALLREDUCE, ALLGATHER, ALLTOALL, BROADCAST, RING, KINDS };

/* A call that succeeds must have the right result, whatever has become of the others. */
static int call(shmem_team_t team, int kind, size_t bytes, bool blocks)
{
    int me = shmem_my_pe(), npes = shmem_n_pes(), before = (me + npes - 1) % npes;
    size_t room = bytes * (size_t)npes;
    char *source = buffer_make(room, me + 1), *dest = buffer_make(room, 0);
    shmemx_request_t requests[2] = {NULL, NULL}, *request = blocks ? NULL : requests;
    if (kind == RING)
        shmemx_team_send(team, source, bytes, (me + 1) % npes, 5, &requests[1]);
    int status =
        kind == ALLREDUCE   ? shmemx_team_allreduce(team, dest, source, bytes, SHMEMX_TYPE_INT8,
                                                    SHMEMX_OP_MAX, request)
        : kind == ALLGATHER ? shmemx_team_allgather(team, dest, source, bytes, NULL, request)
        : kind == ALLTOALL  ? shmemx_team_alltoall(team, dest, source, bytes, NULL, NULL, request)
        : kind == BROADCAST ? shmemx_team_broadcast(team, dest, source, bytes, 0, request)
                            : shmemx_team_recv(team, dest, bytes, before, 5, NULL, request);
    status = shmemx_request_wait(&requests[0], 0) ?: status;
    int sent = shmemx_request_wait(&requests[1], 0);
    for (size_t i = 0; !status && i < (kind == ALLGATHER || kind == ALLTOALL ? room : bytes);
         i += 61)
        CHECK_EQUAL(dest[i], kind == ALLREDUCE   ? npes
                             : kind == BROADCAST ? 1
                             : kind == RING      ? before + 1
                                                 : (int)(i / bytes) + 1);
    buffer_forbid(source, room);
    buffer_forbid(dest, room);
    return status ?: sent;
}

static void *interrupt_soon(void *team)
{
    usleep((useconds_t)(clock() % 3000));
    CHECK(!shmemx_team_interrupt(team, "enough"));
    return NULL;
}

enum { ABSENT, LATE, MISMATCH, INTERRUPT, CAUSES };

static void fail_a_team(int cause, int kind, size_t bytes, bool blocks, bool is_odd_one)
{
    static const int expected[CAUSES] = {-ETIME, -ETIME, -EPROTO, -EINTR};
    shmem_team_t team = make_isolated(cause <= LATE ? 0.02 : 0);
    bool interrupts = is_odd_one && cause == INTERRUPT;
    pthread_t thread;
    if (interrupts)
        CHECK(!pthread_create(&thread, NULL, interrupt_soon, team));
    if (is_odd_one && cause == LATE)
        usleep(40000);
    int status = 0;
    if (!is_odd_one || cause != ABSENT)
        while (!(status = call(team, kind, bytes + (is_odd_one && cause == MISMATCH), blocks)))
            usleep(is_odd_one && cause == LATE ? 40000 : 0);
    if (interrupts)
        pthread_join(thread, NULL);
    /* The one that is absent waits here meanwhile, which must not count as a deadlock. */
    CHECK(!shmemx_team_barrier(SHMEM_TEAM_WORLD, NULL));
    int wanted = kind == RING && cause == MISMATCH ? -EMSGSIZE : expected[cause];
    CHECK_EQUAL(status ?: wanted, wanted);
    CHECK_EQUAL(shmemx_team_recv(team, NULL, 0, SHMEMX_ANY_PE, 99, NULL, NULL), wanted);
    CHECK_EQUAL(shmemx_team_barrier(team, NULL), wanted);
    CHECK(strstr(shmemx_team_error_text(team), cause == INTERRUPT  ? "enough"
                                               : cause == MISMATCH ? "bytes"
                                                                   : "team's timeout of 0.02 s"));
    shmem_team_destroy(team);
}

SCENARIO(fails_many_teams)
{
    static const size_t sizes[] = {8, 3000, 40000, 300000, 3000000};
    init_returning(0);
    shmem_team_t healthy = make_isolated(0);
    srand48(number_in("SEED"));
    for (int round = 0; round < (getenv("ROUNDS") ? number_in("ROUNDS") : 24); round++) {
        int kind = (int)(lrand48() % KINDS);
        size_t bytes = sizes[lrand48() % 5];
        bool blocks = lrand48() % 2, is_odd_one = lrand48() % shmem_n_pes() == shmem_my_pe();
        fail_a_team(round % CAUSES, kind, bytes, blocks, is_odd_one);
        check_works(round % 2 ? healthy : SHMEM_TEAM_WORLD);
    }
    CHECK(!shmemx_instance_status() && !shmemx_team_status(healthy));
    shmem_finalize();
}

LISTED_TEST(a_team_fails_alone_on_one_machine)
{
    assert_clean(job_run(2, "fails_many_teams", WORDS("SEED=1")));
    assert_clean(job_run(7, "fails_many_teams", WORDS("SEED=2")));
}

LISTED_TEST(a_team_fails_alone_across_machines)
{
    assert_clean(job_run(2, "fails_many_teams", WORDS("SEED=3", "ISOMEM_NODE_SIZE=1")));
    assert_clean(job_run(5, "fails_many_teams", WORDS("SEED=4", "ISOMEM_NODE_SIZE=3")));
}

SCENARIO(deadlocks_on_a_team)
{
    int word;
    init_returning(0);
    shmem_team_t team = make_isolated(0);
    CHECK_EQUAL(shmemx_team_recv(team, &word, sizeof word, !shmem_my_pe(), 0, NULL, NULL), -ETIME);
    check_works(SHMEM_TEAM_WORLD);
    shmem_finalize();
}

LISTED_TEST(a_deadlock_fails_only_its_team_and_is_reported_if_nobody_asks)
{
    SKIP_IF(strstr(SANITIZE, "thread"), "ThreadSanitizer's own thread might act");
    struct process *job = job_run(2, "deadlocks_on_a_team", NULL);
    assert_int_equal(job->status, 0);
    assert_contains(job->err, "deadlock", "a team has failed, and the program never asked why");
}

/* Only the last PE makes the team's call, and the others begin to wait before it does. */
SCENARIO(deadlocks_across_teams)
{
    init_returning(0);
    shmem_team_t team = make_isolated(0);
    if (shmem_my_pe() == shmem_n_pes() - 1) {
        usleep(50000);
        CHECK_EQUAL(shmemx_team_barrier(team, NULL), -ETIME);
        CHECK(strstr(shmemx_team_error_text(team), "can never end"));
    }
    check_works(SHMEM_TEAM_WORLD);
    shmem_finalize();
    SAY("went on\n");
}

LISTED_TEST(a_deadlock_that_involves_the_world_fails_only_the_team)
{
    SKIP_IF(strstr(SANITIZE, "thread"), "ThreadSanitizer's own thread might act");
    assert_outlived(job_run(3, "deadlocks_across_teams", NULL), "went on", 3);
    assert_outlived(job_run(2, "deadlocks_across_teams", WORDS("ISOMEM_CHECK=1")), "went on", 2);
}

/* The new team of PE 0 must not get the slot that PE 1 still looks at. */
SCENARIO(destroys_a_team_that_another_uses)
{
    long value = 1, other = 100;
    shmemx_request_t request;
    init_returning(0);
    shmem_team_t old = make_isolated(0.1);
    shmem_barrier_all();
    if (shmem_my_pe())
        CHECK(!shmemx_team_allreduce(old, &other, &other, 1, SHMEMX_TYPE_INT64, SHMEMX_OP_SUM,
                                     &request));
    shmem_barrier_all();
    if (!shmem_my_pe())
        shmem_team_destroy(old);
    CHECK(!shmemx_team_allreduce(make_isolated(0), &value, &value, 1, SHMEMX_TYPE_INT64,
                                 SHMEMX_OP_SUM, NULL));
    CHECK_EQUAL(value, 2);
    if (shmem_my_pe())
        CHECK_EQUAL(shmemx_request_wait(&request, 0), -ETIME);
    shmem_finalize();
}

LISTED_TEST(a_team_that_one_member_has_destroyed_gives_no_result)
{
    assert_clean(job_run(2, "destroys_a_team_that_another_uses", NULL));
}

SCENARIO(polls_a_status)
{
    init_returning(0);
    shmem_team_t team = make_isolated(0);
    if (!shmem_my_pe())
        CHECK(!shmemx_team_interrupt(team, NULL));
    while (!shmemx_team_status(team))
        usleep(1000);
    shmem_finalize();
}

LISTED_TEST(a_member_that_only_asks_hears_of_the_failure)
{
    assert_clean(job_run(3, "polls_a_status", WORDS("ISOMEM_NODE_SIZE=2")));
}

SCENARIO(isolates_wrongly)
{
    shmem_team_t team;
    init_returning(0);
    CHECK_EQUAL(shmemx_team_isolate(SHMEM_TEAM_WORLD, 0), -EINVAL);
    CHECK_EQUAL(shmemx_team_interrupt(SHMEM_TEAM_WORLD, NULL), -EINVAL);
    CHECK_EQUAL(shmemx_team_isolate(make_isolated(0), 0), -EINVAL);
    CHECK(!shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, 1, NULL, 0, &team) &&
          !shmem_team_sync(team));
    CHECK_EQUAL(shmemx_team_isolate(team, 0), -EINVAL);
    shmem_finalize();
}

LISTED_TEST(mistakes_with_isolation_are_named)
{
    struct process *job = job_run(1, "isolates_wrongly", NULL);
    assert_int_equal(job->status, 0);
    assert_contains(job->err, "a predefined team", "call shmemx_team_isolate first",
                    "isolated already", "before its first use");
}
