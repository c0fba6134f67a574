/* With SHMEMX_INIT_RETURN_ERRORS, each kind of call that waits for a stopped PE returns when that
 * PE is killed, when the deadline passes, and when the instance is interrupted. */
#include "listed.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <shmemx.h>
#include <signal.h>
#include <sys/mman.h>
#if WITH_CCU
#include <ccu.h>
#endif

#define LARGE (8 << 20)

static long word, lock, words[4];
static uint64_t signal_word;
static int own_pid, peer_pid, me;
static char *source, *dest;
static shmemx_stream_t stream;
static shmemx_notify_t notify;

/* The status that PE 0's calls must give. */
static int expected;

/* ---- What PE 0 waits in. Each returns the call's status, if it has one. ---- */

static int wait_one(void) { return shmem_long_wait_until(&word, SHMEM_CMP_EQ, 1), expected; }

static int wait_any(void)
{
    CHECK(shmem_long_wait_until_any(words, 4, NULL, SHMEM_CMP_EQ, 1) == SIZE_MAX);
    return expected;
}

static void hold_lock(void)
{
    if (me == 1)
        shmem_set_lock(&lock);
}

static int set_lock(void) { return shmem_set_lock(&lock), expected; }

static int quiet(void)
{
    shmem_putmem_nbi(dest, source, LARGE, 1);
    shmem_quiet();
    return expected;
}

static int put(void)
{
    while (!shmemx_instance_status())
        shmem_putmem(dest, source, LARGE, 1);
    return expected;
}

static int put_by_engine(void)
{
    while (!shmemx_instance_status())
        quiet();
    return expected;
}

static int get(void) { return shmem_long_g(&word, 1) ? 0 : expected; }
static int get_strided(void) { return shmem_long_iget(words, words, 2, 2, 2, 1), expected; }
static int atomic(void) { return shmem_long_atomic_fetch_inc(&word, 1) ? 0 : expected; }
static int allocate(void) { return shmem_malloc(64) ? 0 : expected; }
static int resize(void) { return shmem_realloc(dest, 64) ? 0 : expected; }
static int release(void) { return shmem_free(dest), expected; }
static int await_notify(void) { return shmemx_notify_wait(notify, 0, NULL); }

static int await_notified_put(void)
{
    shmem_long_p(&word, 1, 1);
    shmemx_notify_record(notify, SHMEM_CTX_DEFAULT);
    return await_notify();
}

static int synchronize_stream(void)
{
    shmemx_signal_wait_until_on_stream(&signal_word, SHMEM_CMP_EQ, 1, stream);
    shmemx_barrier_all_on_stream(stream);
    return shmemx_stream_synchronize(stream);
}

/* One block waits for the other PE and then returns early; the rest wait for that block. */
static void kernel(void *unused)
{
    (void)unused;
    if (shmemx_block_index() == 1)
        wait_one();
    else
        shmemx_block_sync();
}

static int launch(void)
{
    shmemx_launch(NULL, 3, kernel, NULL, 0);
    return shmemx_stream_synchronize(NULL);
}

static void stop_self(int signal)
{
    (void)signal;
    for (;;)
        raise(SIGSTOP);
}

/* PE 1 helps with PE 0's copies while it waits, and stops at the first byte of a chunk. */
static void stop_in_a_chunk(void)
{
    if (me != 1)
        return;
    signal(SIGSEGV, stop_self);
    CHECK(!mprotect(shmem_ptr(source, 0), LARGE, PROT_NONE));
}

#if WITH_CCU
static EndpointHandle endpoint;
static ChannelHandle channel;
static CcuKernelHandle schedule;

static CcuResult record_wait(CcuKernelArg unused)
{
    (void)unused;
    return CcuNotifyWait(channel, 0);
}

static void open_channel(void)
{
    if (!HcommEndpointCreate(0, &endpoint) && !HcommChannelCreate(endpoint, !me, &channel))
        HcommCcuKernelRegister(record_wait, NULL, &schedule);
}

static int run_schedule(void)
{
    CHECK_EQUAL(HcommCcuKernelLaunch(schedule, NULL, 0, NULL), CCU_E_FAILED);
    CHECK_EQUAL(HcommCcuKernelLaunch(schedule, NULL, 0, stream), CCU_E_FAILED);
    return expected;
}
#endif

#define MAPPED "ISOMEM_NODE_SIZE=0"
#define NETWORK "ISOMEM_NODE_SIZE=1"

static const struct kind {
    const char *name, *setting;
    int (*wait)(void);
    void (*prepare)(void); /* on both PEs, or NULL */
} kinds[] = {
    {"wait", MAPPED, wait_one, NULL},
    {"wait_any", MAPPED, wait_any, NULL},
    {"ticket_lock", MAPPED, set_lock, hold_lock},
    {"queue_lock", NETWORK, set_lock, hold_lock},
    {"quiet", NETWORK, quiet, NULL},
    {"put", NETWORK, put, NULL},
    {"get", NETWORK, get, NULL},
    {"strided_get", NETWORK, get_strided, NULL},
    {"atomic", NETWORK, atomic, NULL},
    {"shared_copy", "ISOMEM_ENGINE_THREAD=off", put, stop_in_a_chunk},
    {"engine", "ISOMEM_ENGINE_THREAD=on", put_by_engine, stop_in_a_chunk},
    {"notify", MAPPED, await_notify, NULL},
    {"notified_put", NETWORK, await_notified_put, NULL},
    {"stream", MAPPED, synchronize_stream, NULL},
    {"kernel", MAPPED, launch, NULL},
    {"allocate", MAPPED, allocate, NULL},
    {"resize", NETWORK, resize, NULL},
    {"free", MAPPED, release, NULL},
#if WITH_CCU
    {"ccu", MAPPED, run_schedule, open_channel},
#endif
};
#define KINDS (sizeof kinds / sizeof *kinds)

/* ---- The job ---- */

static void await_peer_stopped(void)
{
    char path[64], text[512] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", peer_pid);
    while (!strstr(text, ") T ") && !shmemx_instance_status()) {
        FILE *file = fopen(path, "r");
        bool exists = file && fgets(text, sizeof text, file);
        if (file)
            fclose(file);
        /* The other thread may have seen it stop, and killed it. */
        if (!exists)
            return;
        usleep(1000);
    }
}

static void *cause_failure(void *instance)
{
    await_peer_stopped();
    usleep(20000);
    if (expected == -ESRCH)
        kill(peer_pid, SIGKILL);
    if (expected == -EINTR)
        CHECK(!shmemx_instance_interrupt(instance, NULL));
    return NULL;
}

/* None may wait or end the process, even with the null results of the calls before it. */
static void check_later_calls(void)
{
    long *none = shmem_malloc(sizeof *none);
    CHECK(!none);
    shmem_team_t team;
    shmem_ctx_t ctx;
    CHECK_EQUAL(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, 2, NULL, 0, &team), expected);
    CHECK(shmem_team_create_ctx(team, 0, &ctx));
    CHECK_EQUAL(shmem_team_sync(team), expected);
    int no_pe = shmem_team_my_pe(team);
    shmem_ctx_long_p(ctx, none, 1, no_pe);
    shmem_long_put_signal(none, &word, 1, (uint64_t *)none, 1, SHMEM_SIGNAL_SET, 1);
    shmemx_putmem_signal_on_stream(none, &word, 1, (uint64_t *)none, 1, SHMEM_SIGNAL_SET, 1, NULL);
    CHECK(!shmem_long_g(none, 1) && !shmem_long_atomic_fetch_inc(none, 1));
    shmem_pe_quiet(&no_pe, 1);
    shmem_long_wait_until(none, SHMEM_CMP_EQ, 1);
    CHECK_EQUAL(shmem_long_test(&word, SHMEM_CMP_EQ, 1), expected);
    CHECK_EQUAL(shmemx_long_wait_until_timed(&word, SHMEM_CMP_EQ, 1, 100, NULL), expected);
    CHECK_EQUAL(shmem_long_fcollect(SHMEM_TEAM_WORLD, none, none, 1), expected);
    shmem_set_lock(none);
    shmem_clear_lock(none);
    CHECK_EQUAL(shmem_test_lock(&lock), expected);
    CHECK_EQUAL(shmemx_notify_wait(notify, 0, stream), expected);
    CHECK_EQUAL(shmemx_stream_synchronize(stream), expected);
    CHECK_EQUAL(launch(), expected);
}

static int number_in(const char *variable)
{
    const char *text = getenv(variable);
    CHECK(text);
    return (int)strtol(text, NULL, 10);
}

SCENARIO(waits_for_a_stopped_pe)
{
    const struct kind *kind = &kinds[number_in("KIND")];
    own_pid = getpid();
    expected = -number_in("ERROR");
    CHECK(!shmemx_init_attr(&(shmemx_init_attr_t){
        .flags = SHMEMX_INIT_RETURN_ERRORS,
        .wait_timeout = expected == -ETIME ? number_in("DEADLINE_MS") / 1e3 : 0}));
    me = shmem_my_pe();
    source = shmem_align(1 << 21, LARGE);
    dest = shmem_malloc(LARGE);
    peer_pid = shmem_int_g(&own_pid, !me);
    CHECK(!shmemx_stream_create(&stream) && !shmemx_notify_create(&notify));
    if (kind->prepare && dest)
        kind->prepare();
    /* On a busy machine the deadline may pass too soon. The test then tries a longer one. */
    if (shmem_team_sync(SHMEM_TEAM_WORLD)) {
        puts("too soon");
        if (me == 0 && peer_pid)
            kill(peer_pid, SIGKILL);
        exit(0);
    }
    bool stops_in_a_chunk = kind->prepare == stop_in_a_chunk;
    if (me == 1) {
        if (stops_in_a_chunk)
            wait_one();
        stop_self(0);
    }

    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, cause_failure, shmemx_instance_current()));
    if (!stops_in_a_chunk)
        await_peer_stopped();
    CHECK_EQUAL(kind->wait(), expected);
    CHECK_EQUAL(shmemx_instance_status(), expected);
    pthread_join(thread, NULL);
    check_later_calls();
    CHECK(!shmemx_instance_abort());
    CHECK(!shmemx_stream_destroy(stream));
    shmemx_notify_destroy(notify);
    if (expected != -ESRCH)
        kill(peer_pid, SIGKILL);
    puts("returned");
}

static struct process *start_kind(size_t kind, int error, int deadline_ms, const char *check)
{
    return job_start(2, "waits_for_a_stopped_pe",
                     WORDS(text_of("KIND=%zu", kind), text_of("ERROR=%d", error),
                           text_of("DEADLINE_MS=%d", deadline_ms), kinds[kind].setting, check));
}

static void run_kinds(int error, const char *check)
{
    cpu_set_t cpus;
    assert_int_equal(sched_getaffinity(0, sizeof cpus, &cpus), 0);
    struct process *jobs[KINDS] = {0};
    for (size_t i = 0; i < KINDS; i++) {
        if (kinds[i].prepare == stop_in_a_chunk && CPU_COUNT(&cpus) < 2)
            print_message("skipped %s: copies are shared only with two CPUs\n", kinds[i].name);
        else
            jobs[i] = start_kind(i, error, 400, check);
    }
    for (size_t i = 0; i < KINDS; i++) {
        const struct process *job = jobs[i] ? process_finish(jobs[i]) : NULL;
        if (job && strstr(job->out, "too soon"))
            job = process_finish(start_kind(i, error, 5000, check));
        if (job && (job->status || !strstr(job->out, "returned") || strstr(job->err, "isomem: ")))
            fail_msg("%s gave status %d:\n%s%s", kinds[i].name, job->status, job->out, job->err);
    }
}

LISTED_TEST(calls_return_when_a_pe_is_lost) { run_kinds(ESRCH, "ISOMEM_CHECK=off"); }
LISTED_TEST(calls_return_at_the_deadline) { run_kinds(ETIME, "ISOMEM_CHECK=off"); }
LISTED_TEST(calls_return_when_interrupted) { run_kinds(EINTR, "ISOMEM_CHECK=off"); }
LISTED_TEST(checked_calls_return_when_a_pe_is_lost) { run_kinds(ESRCH, "ISOMEM_CHECK=on"); }
LISTED_TEST(checked_calls_return_at_the_deadline) { run_kinds(ETIME, "ISOMEM_CHECK=on"); }
LISTED_TEST(checked_calls_return_when_interrupted) { run_kinds(EINTR, "ISOMEM_CHECK=on"); }

SCENARIO(all_wait)
{
    CHECK(!shmemx_init_attr(&(shmemx_init_attr_t){.flags = SHMEMX_INIT_RETURN_ERRORS}));
    wait_one();
    CHECK_EQUAL(shmemx_instance_status(), -ETIME);
    CHECK(!shmemx_instance_shrink());
    shmem_finalize();
}

LISTED_TEST(a_deadlock_or_a_hang_fails_only_the_instance)
{
    struct process *deadlock = job_start(2, "all_wait", WORDS("ISOMEM_CHECK=on"));
    struct process *hang =
        job_run(2, "all_wait", WORDS("ISOMEM_HANG_TIMEOUT=1", "ISOMEM_HANG_ABORT=on"));
    assert_int_equal(process_finish(deadlock)->status, 0);
    assert_contains(deadlock->err, "deadlock", "shmem_long_wait_until");
    assert_int_equal(hang->status, 0);
    assert_contains(hang->err, "has waited for");
}

/* The wait must not use the context, which is gone. */
SCENARIO(notify_outlives_its_context)
{
    shmem_init();
    shmem_ctx_t ctx;
    CHECK(!shmem_ctx_create(0, &ctx) && !shmemx_notify_create(&notify));
    shmem_ctx_long_p(ctx, &word, 7, !shmem_my_pe());
    shmemx_notify_record(notify, ctx);
    shmem_ctx_destroy(ctx);
    CHECK(!await_notify());
    CHECK_EQUAL(shmem_long_g(&word, !shmem_my_pe()), 7);
    shmemx_notify_destroy(notify);
    shmem_finalize();
}

LISTED_TEST(a_notify_may_outlive_its_context)
{
    assert_clean(job_run(2, "notify_outlives_its_context", WORDS(NETWORK, "MALLOC_PERTURB_=165")));
}
