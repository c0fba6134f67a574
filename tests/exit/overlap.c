/* A global exit meets a PE that is exiting by itself, and cuts none of its handlers short. */
#include "exits.h"

#include <gnu/libc-version.h>

#define WHOLE "[handler ended][last]"

static long counter;

static void start_thread(void *(*run)(void *))
{
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, run, NULL) && !pthread_detach(thread));
}

static void run_thread(void *(*run)(void *))
{
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, run, NULL) && !pthread_join(thread, NULL));
}

/* Only the last PE returns. The other calls the global exit when it is told to. */
static void start(void)
{
    CHECK(!shmem_init_thread(SHMEM_THREAD_MULTIPLE, &(int){0}));
    if (shmem_my_pe() < shmem_n_pes() - 1) {
        shmem_long_wait_until(&counter, SHMEM_CMP_EQ, 1);
        shmem_global_exit(5);
    }
}

static void ask_for_global_exit(void)
{
    shmem_long_atomic_set(&counter, 1, 0);
    shmem_quiet();
}

static void *poll_for_ever(void *unused)
{
    while (shmem_long_atomic_fetch(&counter, shmem_my_pe()) >= 0) {}
    return unused;
}

static void *exit_all(void *unused)
{
    shmem_global_exit(5);
    return unused;
}

static void say_last_word(void) { printf("[last]"); }

static int ends[2];

static void *write_late(void *unused)
{
    usleep(300000);
    CHECK(write(ends[1], "", 1) == 1);
    return unused;
}

/* A signal that did not restart the read would make it fail. */
static void read_slowly(void)
{
    CHECK(!pipe(ends));
    start_thread(write_late);
    CHECK(read(ends[0], &(char){0}, 1) == 1);
}

/* It takes longer than a PE may before a global exit interrupts it. */
static void end_slowly(void)
{
    if (setting_is("ENDER", "thread"))
        start_thread(exit_all);
    else
        ask_for_global_exit();
    if (setting_is("HOW", "join"))
        run_thread(poll_for_ever);
    if (setting_is("HOW", "poll"))
        poll_for_ever(NULL);
    while (setting_is("HOW", "poll slowly") && !shmem_long_g(&counter, 1))
        usleep(600000);
    if (setting_is("HOW", "read"))
        read_slowly();
    if (setting_is("HOW", "sleep"))
        CHECK(!usleep(300000));
    /* This is longer than a handler may keep calling. */
    if (setting_is("HOW", "linger")) {
        CHECK(!usleep(1500000));
        shmem_quiet();
    }
    for (clock_t end = clock() + CLOCKS_PER_SEC / 3;
         setting_is("HOW", "compute") && clock() < end;) {}
    printf("[handler ended]");
}

static void *leave(void *unused)
{
    sigset_t all;
    sigfillset(&all);
    if (setting_is("WHO", "masked"))
        pthread_sigmask(SIG_BLOCK, &all, NULL);
    if (setting_is("WHO", "quick")) {
        setbuf(stdout, NULL);
        at_quick_exit(say_last_word);
        at_quick_exit(end_slowly);
        quick_exit(0);
    }
    exit(0);
    return unused;
}

/* The child leaves a return address in exit() so deep on its parent's stack that it lasts. */
__attribute__((noinline)) static void exit_in_vforked_child(void)
{
    volatile char room[1 << 16];
    room[0] = 0;
    /* NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork) */
    if (!vfork())
        exit(room[0]); /* NOLINT(clang-analyzer-unix.Vfork) */
}

SCENARIO(exits_before_a_global_exit)
{
    start();
    if (setting_is("WHO", "vforker"))
        exit_in_vforked_child();
    if (setting_is("ENDER", "poller"))
        start_thread(poll_for_ever);
    atexit(say_last_word);
    atexit(end_slowly);
    if (setting_is("WHO", "thread") || setting_is("WHO", "masked"))
        run_thread(leave);
    leave(NULL);
}

static void assert_prints(const char *expected, struct process *job)
{
    assert_string_equal(process_finish(job)->err, "");
    assert_string_equal(job->out, expected);
    assert_int_equal(job->status, 5);
}

static void assert_handlers_print(const char *expected, const char *who, const char *how,
                                  const char *ender)
{
    SKIP_UNLESS_HANDLERS_MAY_EXIT;
    struct process *jobs[PLACEMENTS];
    for (int i = 0; i < PLACEMENTS; i++)
        jobs[i] = job_start(2, "exits_before_a_global_exit", WORDS(who, how, ender, PLACEMENT(i)));
    for (int i = 0; i < PLACEMENTS; i++)
        assert_prints(expected, jobs[i]);
}

LISTED_TEST(a_running_handler_of_any_thread_goes_on)
{
    const char *const threads[] = {"WHO=main", "WHO=thread", "WHO=masked"};
    for (int i = 0; i < 2 * 3; i++)
        assert_handlers_print(WHOLE, threads[i / 2], i % 2 ? "HOW=compute" : "HOW=sleep",
                              "ENDER=signal");
    assert_handlers_print(WHOLE, "WHO=vforker", "HOW=read", "ENDER=signal");
    assert_handlers_print(WHOLE, "WHO=quick", "HOW=sleep", "ENDER=signal");
}

LISTED_TEST(another_thread_of_the_pe_waits_for_a_running_handler)
{
    assert_handlers_print(WHOLE, "WHO=thread", "HOW=linger", "ENDER=poller");
    for (int i = 0; i < 2; i++) {
        const char *who = i ? "WHO=thread" : "WHO=main";
        assert_handlers_print(WHOLE, who, "HOW=sleep", "ENDER=poller");
        assert_handlers_print(WHOLE, who, "HOW=sleep", "ENDER=thread");
        assert_prints(WHOLE, process_start(WORDS(self_path(), "exits_before_a_global_exit"),
                                           WORDS(who, "HOW=sleep", "ENDER=thread")));
    }
}

LISTED_TEST(a_handler_that_waits_for_another_pe_is_cut_short)
{
    assert_handlers_print("[last]", "WHO=main", "HOW=poll", "ENDER=signal");
    assert_handlers_print("[last]", "WHO=thread", "HOW=poll slowly", "ENDER=poller");
}

#define SKIP_UNLESS_THREADS_MAY_END_UNSEEN                                                         \
    SKIP_IF(*SANITIZE, "the leak checker misses the end of the thread, and says so")

LISTED_TEST(a_handler_may_join_a_thread_that_has_stopped)
{
    SKIP_UNLESS_THREADS_MAY_END_UNSEEN;
    assert_handlers_print(WHOLE, "WHO=main", "HOW=join", "ENDER=signal");
    assert_handlers_print(WHOLE, "WHO=masked", "HOW=join", "ENDER=signal");
}

static pthread_t worker;

static void join_worker(void)
{
    CHECK(!pthread_join(worker, NULL));
    say_last_word();
}

/* The worker is the first to hear of the end, and could not join itself. */
SCENARIO(has_a_worker_to_join)
{
    start();
    CHECK(!pthread_create(&worker, NULL, poll_for_ever, NULL));
    atexit(join_worker);
    ask_for_global_exit();
    compute_for_ever();
}

LISTED_TEST(a_handler_may_join_the_thread_that_has_obeyed)
{
    SKIP_UNLESS_THREADS_MAY_END_UNSEEN;
    assert_prints("[last]", job_start(2, "has_a_worker_to_join", NULL));
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void take_lock(void) { pthread_mutex_lock(&lock); }

static void *poll_with_lock(void *unused)
{
    take_lock();
    shmem_long_atomic_set(&counter, 1, 0);
    return poll_for_ever(unused);
}

SCENARIO(needs_a_lock_that_is_held_for_good)
{
    start();
    atexit(say_last_word);
    atexit(take_lock);
    if (shmem_n_pes() == 1) {
        start_thread(poll_with_lock);
        shmem_long_wait_until(&counter, SHMEM_CMP_EQ, 1);
        shmem_global_exit(5);
    }
    take_lock();
    ask_for_global_exit();
    compute_for_ever();
}

LISTED_TEST(a_handler_that_nobody_can_wake_is_cut_short_and_named)
{
    SKIP_UNLESS_HANDLERS_MAY_EXIT;
    const char *scenario = "needs_a_lock_that_is_held_for_good";
    struct process *jobs[] = {job_start(2, scenario, NULL),
                              process_start(WORDS(self_path(), scenario), NULL)};
    for (int i = 0; i < 2; i++) {
        assert_reported(process_finish(jobs[i]), "is cut short", "shmem_global_exit");
        assert_string_equal(jobs[i]->out, "[last]");
        assert_int_equal(jobs[i]->status, 5);
    }
}

static void finalize_with_watchdog(void)
{
    if (shmem_my_pe() == 0)
        return;
    start_thread(exit_all);
    shmem_finalize();
    say_last_word();
}

SCENARIO(ends_the_job_amid_its_last_handler)
{
    atexit(finalize_with_watchdog);
    CHECK(!shmem_init_thread(SHMEM_THREAD_MULTIPLE, &(int){0}));
    if (shmem_my_pe() == 0)
        compute_for_ever();
    exit(0);
}

LISTED_TEST(a_global_exit_counts_while_its_own_pe_is_exiting)
{
    SKIP_UNLESS_HANDLERS_MAY_EXIT;
    assert_prints("[last]", job_start(2, "ends_the_job_amid_its_last_handler", NULL));
}

static _Atomic int handlers_begun;

static void await_handlers(int count)
{
    while (handlers_begun < count)
        usleep(1000);
}

static void wait_for_second_handler(void)
{
    handlers_begun++;
    await_handlers(2);
}

static void be_second_handler(void)
{
    handlers_begun++;
    CHECK(!usleep(300000));
    printf("[handler ended]");
}

static void *exit_second(void *unused)
{
    await_handlers(1);
    exit(0);
    return unused;
}

/* Handlers that were registered before init run after the library's first. */
SCENARIO(exits_after_a_global_exit)
{
    if (setting_is("HOW", "after init"))
        start();
    atexit(be_second_handler);
    atexit(wait_for_second_handler);
    if (!setting_is("HOW", "after init")) {
        CHECK(!shmem_init_thread(SHMEM_THREAD_MULTIPLE, &(int){0}));
        handlers_begun = shmem_my_pe() ? 0 : 2;
        start();
    }
    start_thread(exit_second);
    ask_for_global_exit();
    poll_for_ever(NULL);
}

LISTED_TEST(a_thread_that_exits_later_may_end_the_handler_that_it_has_taken)
{
    SKIP_UNLESS_HANDLERS_MAY_EXIT;
    SKIP_IF(strverscmp(gnu_get_libc_version(), "2.41") >= 0,
            "this glibc blocks a second thread that calls exit()");
    assert_prints("[handler ended]",
                  job_start(2, "exits_after_a_global_exit", WORDS("HOW=after init")));
    struct process *job = job_run(2, "exits_after_a_global_exit", WORDS("HOW=before init"));
    assert_int_equal(count_text(job->out, "[handler ended]"), 2);
}

SCENARIO(only_seems_to_exit)
{
    start();
    exit_in_vforked_child();
    atexit(say_last_word);
    ask_for_global_exit();
    compute_for_ever();
}

LISTED_TEST(a_thread_that_only_seems_to_exit_ends_with_the_job)
{
    SKIP_UNLESS_HANDLERS_MAY_EXIT;
    assert_prints("[last]", job_start(2, "only_seems_to_exit", NULL));
}
