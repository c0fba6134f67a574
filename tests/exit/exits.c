/* Every way in which a program can end works, and loses no output. */
#include "../job/jobs.h"
#include "files.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/time.h>

/* The settings for one machine, for TCP and for UCX. A PE that exits without finalize leaves UCX
 * open, which the leak checker would report. */
#define PLACEMENTS (2 + WITH_UCX)
#define PLACEMENT(i)                                                                               \
    (i) ? "ISOMEM_NODE_SIZE=1" : "ISOMEM_NODE_SIZE=0",                                             \
        (i) == 2 ? "ISOMEM_NETWORK=ucx" : "ISOMEM_NETWORK=tcp",                                    \
        (i) == 2 ? "ASAN_OPTIONS=detect_leaks=0" : "ASAN_OPTIONS=detect_leaks=1"

#define SKIP_UNLESS_HANDLERS_MAY_EXIT                                                              \
    SKIP_IF(strstr(SANITIZE, "thread"),                                                            \
            "ThreadSanitizer holds back the signal, or reports the exit")

static long counter;

LISTED_TEST(a_global_exit_runs_handlers_and_destructors)
{
    for (int i = 0; i < PLACEMENTS; i++) {
        const char *path = text_of("result.%d.txt", getpid());
        struct process *job = process_run(
            WORDS(OSHRUN, "-np", "2", CXX_PROGRAM, "global_exit", path), WORDS(PLACEMENT(i)));
        assert_int_equal(job->status, 5);
        assert_string_equal(job->err, "");
        assert_contains(job->out, "cout of PE 0", "cout of PE 1", "handler of PE 0");
        assert_null(strstr(job->out, "went on"));
        assert_string_equal(take_file(path), "answer 42\n");
    }
}

/* The lines count up from 0, and the last may be cut short. */
static void assert_counts_up(const char *path)
{
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    long count = 0;
    for (char line[32]; fgets(line, sizeof line, file) && strchr(line, '\n'); count++)
        if (strtol(line, NULL, 10) != count)
            fail_msg("line %ld is %s", count, line);
    assert_true(count > 0 && feof(file));
    fclose(file);
    unlink(path);
}

LISTED_TEST(a_global_exit_flushes_file_streams_whatever_a_pe_is_doing)
{
    SKIP_UNLESS_HANDLERS_MAY_EXIT;
    static const char *const works[] = {"compute", "write", "allocate", "copy",
                                        "sleep",   "join",  "assembly", "wait"};
    const char *path = text_of("interrupted.%d.txt", getpid());
    for (int i = 0; i < 2 * 8; i++) {
        /* The joined thread goes on to read a destroyed vector, which a sanitizer would report. */
        if (*SANITIZE && !strcmp(works[i % 8], "join"))
            continue;
        struct process *job =
            process_run(WORDS(OSHRUN, "-np", "2", CXX_PROGRAM, "interrupted", path, works[i % 8]),
                        WORDS(PLACEMENT(i / 8)));
        assert_string_equal(job->err, "");
        assert_null(strstr(job->out, "went on"));
        assert_int_equal(job->status, 5);
        assert_counts_up(path);
    }
}

LISTED_TEST(a_global_exit_flushes_the_file_streams_of_a_pe_that_seldom_runs)
{
    SKIP_IF(*SANITIZE, "a sanitizer would take the signal outside the C library, or hold it back");
    const char *path = text_of("starved.%d.txt", getpid());
    struct process *job =
        process_run(WORDS(OSHRUN, "-np", "2", CXX_PROGRAM, "interrupted", path, "starve"), NULL);
    assert_string_equal(job->err, "");
    assert_int_equal(job->status, 5);
    assert_string_equal(take_file(path), "0\n");
}

LISTED_TEST(a_pe_whose_stack_cannot_be_walked_ends_with_the_status_too)
{
    SKIP_UNLESS_HANDLERS_MAY_EXIT;
    struct process *job = process_run(WORDS(OSHRUN, "-np", "2", "sh", "-c", "\"$@\"; echo $?", "sh",
                                            CXX_PROGRAM, "interrupted", "/dev/null", "wait"),
                                      NULL);
    assert_string_equal(job->out, "5\n5\n");
}

LISTED_TEST(a_crash_in_an_interrupted_pe_leaves_the_status_alone)
{
    SKIP_UNLESS_HANDLERS_MAY_EXIT;
    struct process *job = process_run(
        WORDS(OSHRUN, "-np", "2", CXX_PROGRAM, "interrupted", "/dev/null", "crash"), NULL);
    assert_reported(job, "crashed after shmem_global_exit");
    assert_int_equal(job->status, 5);
}

LISTED_TEST(a_static_destructor_may_finalize)
{
    struct process *jobs[2];
    for (int i = 0; i < 2; i++)
        jobs[i] = process_start(WORDS(OSHRUN, "-np", "3", CXX_PROGRAM), WORDS(PLACEMENT(i)));
    for (int i = 0; i < 2; i++) {
        assert_clean(process_finish(jobs[i]));
        assert_string_equal(jobs[i]->out, "ok\n");
    }
}

static void on_alarm(int number)
{
    (void)number;
    /* NOLINTBEGIN(bugprone-signal-handler): real programs do this. */
    if (setting_is("HOW", "global_exit"))
        shmem_global_exit(0);
    if (setting_is("HOW", "finalize"))
        shmem_finalize();
    exit(0);
    /* NOLINTEND(bugprone-signal-handler) */
}

SCENARIO(ends_in_a_signal_handler)
{
    shmem_init();
    printf("[PE %d]", shmem_my_pe());
    shmem_long_atomic_fetch_add(&counter, 1, 1 - shmem_my_pe());
    shmem_barrier_all();
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20000}, NULL);
    for (;;)
        shmem_long_atomic_fetch_add(&counter, 1, 1 - shmem_my_pe());
}

LISTED_TEST(a_signal_handler_may_end_a_pe_that_communicates)
{
    SKIP_UNLESS_HANDLERS_MAY_EXIT;
    const char *const ways[] = {"HOW=exit", "HOW=global_exit", "HOW=finalize"};
    for (int round = 0; round < 6 * PLACEMENTS; round++) {
        struct process *job = job_run(2, "ends_in_a_signal_handler",
                                      WORDS(ways[round % 3], PLACEMENT(round / 3 % PLACEMENTS)));
        assert_clean(job);
        assert_contains(job->out, "[PE 0]", "[PE 1]");
    }
}

/* PE 0's handler is nearly sure to interrupt the library, where it cannot meet the others. */
SCENARIO(one_pe_finalizes_in_a_signal_handler)
{
    shmem_init();
    int me = shmem_my_pe();
    if (me == 0) {
        signal(SIGALRM, on_alarm);
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20000}, NULL);
        shmem_long_wait_until(&counter, SHMEM_CMP_EQ, -1);
    }
    /* These are more than an inbox holds, so PE 1's finalize has to send the rest. */
    long message = 0;
    for (int i = 0; me == 1 && i < 2000 + setting_is("OTHERS", "send more"); i++)
        CHECK(!shmemx_team_send(SHMEM_TEAM_WORLD, &message, sizeof message, 2, 0, NULL));
    if (me == 2) {
        usleep(500000);
        shmem_long_atomic_fetch_add(&counter, 1, 1);
        for (int i = 0; i < 2000; i++)
            CHECK(!shmemx_team_recv(SHMEM_TEAM_WORLD, &message, sizeof message, 1, 0, NULL, NULL));
    }
    if (setting_is("OTHERS", "wait"))
        shmem_barrier_all();
    shmem_finalize();
    printf("[PE %d has %ld]", me, counter);
}

LISTED_TEST(a_finalize_in_a_signal_handler_counts_for_the_other_pes)
{
    SKIP_UNLESS_HANDLERS_MAY_EXIT;
    const char *scenario = "one_pe_finalizes_in_a_signal_handler";
    for (int i = 0; i < PLACEMENTS; i++) {
        struct process *job = job_run(3, scenario, WORDS("HOW=finalize", PLACEMENT(i)));
        assert_clean(job);
        assert_contains(job->out, "[PE 1 has 1]", "[PE 2 has 0]");
    }
    assert_clean(job_run(3, scenario, WORDS("HOW=finalize", "ISOMEM_CHECK=1")));
    assert_reported(job_run(3, scenario, WORDS("HOW=finalize", "OTHERS=send more", PLACEMENT(1))),
                    "1 message was sent to this PE and never received");
    assert_reported(job_run(3, scenario, WORDS("HOW=finalize", "OTHERS=wait", PLACEMENT(1))),
                    "PE 0 finalized in a signal handler");
}

static void signal_self(void)
{
    raise(SIGALRM);
    printf("[handler ended]");
}

SCENARIO(is_signalled_after_a_global_exit)
{
    shmem_init();
    signal(SIGALRM, on_alarm);
    if (shmem_my_pe() == 1)
        atexit(signal_self);
    shmem_barrier_all();
    if (shmem_my_pe() == 0)
        shmem_global_exit(0);
    shmem_barrier_all();
}

LISTED_TEST(no_signal_handler_interrupts_an_exit_that_another_pe_caused)
{
    struct process *job = job_run(2, "is_signalled_after_a_global_exit", WORDS("HOW=exit"));
    assert_clean(job);
    assert_string_equal(job->out, "[handler ended]");
}

static void *poll_for_ever(void *unused)
{
    while (!shmem_long_atomic_fetch(&counter, 1)) {}
    return unused;
}

static void say_last_word(void) { printf("[last]"); }

static void *exit_all(void *unused)
{
    shmem_global_exit(5);
    return unused;
}

static void *write_late(void *descriptor)
{
    usleep(300000);
    CHECK(write(*(int *)descriptor, "", 1) == 1);
    return NULL;
}

/* A signal that did not restart the read would make it fail. */
static void read_slowly(void)
{
    static int ends[2];
    pthread_t thread;
    CHECK(!pipe(ends));
    CHECK(!pthread_create(&thread, NULL, write_late, &ends[1]));
    CHECK(read(ends[0], &(char){0}, 1) == 1);
    pthread_join(thread, NULL);
}

/* It takes longer than a PE may before a global exit interrupts it. */
static void end_slowly(void)
{
    pthread_t thread;
    bool joins = setting_is("HOW", "join"), ends_job = setting_is("HOW", "global_exit");
    CHECK(!joins || !pthread_create(&thread, NULL, poll_for_ever, NULL));
    if (ends_job)
        CHECK(!pthread_create(&thread, NULL, exit_all, NULL) && !pthread_detach(thread));
    else
        shmem_long_atomic_set(&counter, 1, 0);
    shmem_quiet();
    if (joins)
        pthread_join(thread, NULL);
    if (setting_is("HOW", "poll"))
        poll_for_ever(NULL);
    if (getenv("UNSEEN"))
        read_slowly();
    else
        CHECK(!usleep(300000));
    printf("[handler ended]");
}

static void *start_and_arm(void *unused)
{
    CHECK(!shmem_init_thread(SHMEM_THREAD_MULTIPLE, &(int){0}));
    if (shmem_my_pe() < shmem_n_pes() - 1) {
        shmem_long_wait_until(&counter, SHMEM_CMP_EQ, 1);
        shmem_global_exit(5);
    }
    /* NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork) */
    if (setting_is("HOW", "vfork") && !vfork())
        exit(0); /* NOLINT(clang-analyzer-unix.Vfork) */
    atexit(say_last_word);
    atexit(end_slowly);
    if (setting_is("HOW", "thread"))
        exit(0);
    return unused;
}

/* With `UNSEEN`, the thread that exits has not called init. */
SCENARIO(exits_before_a_global_exit)
{
    pthread_t thread;
    if (getenv("UNSEEN") || setting_is("HOW", "thread"))
        CHECK(!pthread_create(&thread, NULL, start_and_arm, NULL) && !pthread_join(thread, NULL));
    else
        start_and_arm(NULL);
    exit(0);
}

static void assert_handlers_print(int npes, const char *const *settings, const char *expected)
{
    struct process *job = job_run(npes, "exits_before_a_global_exit", settings);
    assert_string_equal(job->err, "");
    assert_string_equal(job->out, expected);
    assert_int_equal(job->status, 5);
}

LISTED_TEST(a_global_exit_lets_a_handler_end_that_is_running_already)
{
    SKIP_IF(*SANITIZE, "under a sanitizer, only a signal shows that an exit has begun");
    const char *const ways[] = {"HOW=sleep", "HOW=thread", "HOW=vfork", "HOW=global_exit"};
    for (int i = 0; i < 4 * PLACEMENTS; i++)
        assert_handlers_print(2, WORDS(ways[i % 4], PLACEMENT(i / 4)), "[handler ended][last]");
    assert_handlers_print(1, WORDS("HOW=global_exit"), "[handler ended][last]");
    /* Only a handler that would wait for ever is cut short. */
    for (int i = 0; i < 2 * PLACEMENTS; i++)
        assert_handlers_print(2, WORDS(i % 2 ? "HOW=join" : "HOW=poll", PLACEMENT(i / 2)),
                              "[last]");
}

LISTED_TEST(the_signal_of_a_global_exit_lets_a_handler_go_on)
{
    SKIP_UNLESS_HANDLERS_MAY_EXIT;
    for (int i = 0; i < PLACEMENTS; i++)
        assert_handlers_print(2, WORDS("HOW=sleep", "UNSEEN=1", PLACEMENT(i)),
                              "[handler ended][last]");
}

static void *finish_alone(void *unused)
{
    usleep(50000);
    ring_check();
    printf("[PE %d]", shmem_my_pe());
    if (setting_is("HOW", "exit"))
        exit(0);
    if (setting_is("HOW", "global_exit"))
        shmem_barrier_all(), shmem_global_exit(0);
    if (setting_is("HOW", "finalize"))
        shmem_finalize();
    return unused;
}

SCENARIO(ends_in_another_thread)
{
    int provided;
    pthread_t thread;
    CHECK(!shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided));
    CHECK(!pthread_create(&thread, NULL, finish_alone, NULL));
    if (setting_is("HOW", "exit") || setting_is("HOW", "global_exit"))
        compute_for_ever();
    pthread_exit(NULL);
}

LISTED_TEST(any_thread_may_end_a_pe_and_ours_do_not_keep_it)
{
    SKIP_IF(strstr(SANITIZE, "thread"), "ThreadSanitizer's own thread would keep the PE");
    const char *const ways[] = {"HOW=exit", "HOW=global_exit", "HOW=finalize", "HOW=return"};
    for (int round = 0; round < 4 * PLACEMENTS; round++) {
        const char *const *settings =
            WORDS(ways[round % 4], PLACEMENT(round / 4), "ISOMEM_ENGINE_THREAD=on");
        struct process *pes[2], *job = job_start(2, "ends_in_another_thread", settings);
        by_hand_run(pes, 2, "ends_in_another_thread", settings);
        assert_clean(process_finish(job));
        assert_contains(job->out, "[PE 0]", "[PE 1]");
        assert_clean(pes[0]);
        assert_clean(pes[1]);
    }
}

/* PE 0 holds the lock of a stream for good. */
SCENARIO(reads_while_the_job_ends)
{
    int pipe_ends[2];
    char line[8];
    CHECK(!pipe(pipe_ends));
    FILE *input = fdopen(pipe_ends[0], "r");
    shmem_init();
    printf("[PE %d]", shmem_my_pe());
    shmem_barrier_all();
    if (shmem_my_pe() == 0)
        CHECK(fgets(line, sizeof line, input));
    usleep(50000);
    if (setting_is("HOW", "global_exit"))
        shmem_global_exit(3);
    raise(SIGKILL);
}

LISTED_TEST(a_pe_that_is_reading_ends_with_the_job)
{
    struct process *pes[2];
    by_hand_run(pes, 2, "reads_while_the_job_ends", WORDS("HOW=kill"));
    assert_reported(pes[0], "PE 1");
    assert_contains(pes[0]->out, "[PE 0]");
    by_hand_run(pes, 2, "reads_while_the_job_ends", WORDS("HOW=global_exit"));
    assert_int_equal(pes[0]->status, 3);
    assert_contains(pes[0]->out, "[PE 0]");
}

static void hang(void) { compute_for_ever(); }

SCENARIO(has_a_stuck_handler)
{
    /* The handler is not waiting for this stream, which no flush can get rid of. */
    int ends[2];
    CHECK(!pipe2(ends, O_NONBLOCK));
    while (write(ends[1], "12345678", 8) > 0) {}
    fputs("pending", fdopen(ends[1], "w"));
    atexit(hang);
    shmem_init();
    shmem_global_exit(3);
}

LISTED_TEST(a_stuck_exit_handler_does_not_keep_the_job)
{
    const char *const *limit = WORDS("ISOMEM_HANG_TIMEOUT=0.2");
    struct process *jobs[] = {job_run(2, "has_a_stuck_handler", limit),
                              process_run(WORDS(self_path(), "has_a_stuck_handler"), limit)};
    for (int i = 0; i < 2; i++) {
        assert_int_equal(jobs[i]->status, 3);
        assert_contains(jobs[i]->err, "exit handlers are still running", "ISOMEM_HANG_TIMEOUT");
    }
}

static void *sleep_for_ever(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static void say_late(int status, void *unused)
{
    (void)status, (void)unused;
    CHECK(write(STDOUT_FILENO, ".", 1) == 1);
}

/* These are registered as early as those of a library's constructor, so they run after all
 * destructors. They fill most of the C library's first table of handlers. */
#define LATE_HANDLERS 20

static void register_late_handlers(int argc, char **argv)
{
    for (int i = 0;
         argc > 1 && !*SANITIZE && strstr(argv[1], "ends_in_the_midst") && i < LATE_HANDLERS; i++)
        on_exit(say_late, NULL);
}

__attribute__((section(".preinit_array"),
               used)) static void (*const early)(int, char **) = register_late_handlers;

/* malloc() takes a lock only once there is a second thread. */
SCENARIO(ends_in_the_midst_of_malloc)
{
    sigset_t all, before;
    sigfillset(&all);
    shmem_init();
    pthread_sigmask(SIG_BLOCK, &all, &before);
    CHECK(!pthread_create(&(pthread_t){0}, NULL, sleep_for_ever, NULL));
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 2000}, NULL);
    for (;;) {
        void *volatile block = malloc(5000);
        free(block);
    }
}

LISTED_TEST(a_global_exit_from_a_signal_handler_needs_no_malloc)
{
    SKIP_IF(*SANITIZE, "a sanitizer's own exit needs its allocator");
    for (int round = 0; round < 20; round++) {
        struct process *alone = process_run(WORDS(self_path(), "ends_in_the_midst_of_malloc"),
                                            WORDS("HOW=global_exit"));
        assert_clean(alone);
        assert_int_equal(count_text(alone->out, "."), LATE_HANDLERS);
    }
}

static void take_a_while(void)
{
    for (int i = 0; i < 3; i++)
        usleep(100000);
    CHECK(write(STDOUT_FILENO, "done", 4) == 4);
}

SCENARIO(ends_on_a_small_stack)
{
    static char stack[24 << 10];
    shmem_init();
    atexit(take_a_while);
    CHECK(!sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL));
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGALRM);
}

LISTED_TEST(no_alarm_interrupts_an_exit_on_a_small_signal_stack)
{
    SKIP_IF(*SANITIZE, "a sanitizer needs a larger stack");
    struct process *alone = process_run(WORDS(self_path(), "ends_on_a_small_stack"),
                                        WORDS("HOW=global_exit", "ISOMEM_HANG_TIMEOUT=0.05"));
    assert_clean(alone);
    assert_string_equal(alone->out, "done");
}

/* A little more than a pipe holds, so that the rest is soon written on a busy machine too. */
#define BUFFERED_LINES 15000

static void print_lines(void)
{
    for (int line = 0; line < BUFFERED_LINES; line++)
        printf("%d\n", line);
}

static void finish_output(void)
{
    if (setting_is("HOW", "unbuffered"))
        print_lines();
    if (setting_is("HOW", "fflush"))
        fflush(NULL);
    if (setting_is("HOW", "fclose"))
        fclose(stdout);
}

SCENARIO(ends_with_more_than_a_pipe_holds)
{
    static char buffer[1 << 20];
    bool is_unbuffered = setting_is("HOW", "unbuffered");
    shmem_init();
    CHECK(freopen(getenv("LOG"), "w", stdout));
    CHECK(!setvbuf(stdout, buffer, is_unbuffered ? _IONBF : _IOFBF, sizeof buffer));
    atexit(finish_output);
    if (!is_unbuffered)
        print_lines();
    shmem_global_exit(0);
}

LISTED_TEST(a_slow_reader_gets_each_line_once_after_a_global_exit)
{
    const char *path = text_of("slow.%d.fifo", getpid());
    assert_false(mkfifo(path, 0600));
    const char *const *command =
        WORDS(OSHRUN, "-np", "1", self_path(), "ends_with_more_than_a_pipe_holds");
    static const char *const ways[] = {"HOW=exit", "HOW=fflush", "HOW=fclose", "HOW=unbuffered"};
    for (int i = 0; i < 2 * 4; i++) {
        bool is_alone = i % 2;
        struct process *job =
            process_start(is_alone ? command + 3 : command,
                          WORDS(text_of("LOG=%s", path), "ISOMEM_HANG_TIMEOUT=0.5", ways[i / 2]));
        FILE *log = fopen(path, "r");
        assert_non_null(log);
        usleep(900000);
        long count = 0;
        for (char line[32]; fgets(line, sizeof line, log); count++)
            assert_int_equal(strtol(line, NULL, 10), count);
        fclose(log);
        assert_int_equal(count, BUFFERED_LINES);
        assert_clean(process_finish(job));
    }
    unlink(path);
}

SCENARIO(closes_all_descriptors)
{
    shmem_init();
    for (int descriptor = STDERR_FILENO + 1; descriptor < 1024; descriptor++)
        close(descriptor);
    if (setting_is("HOW", "finalize"))
        shmem_finalize();
}

LISTED_TEST(a_pe_that_closed_its_connection_says_so)
{
    for (int i = 0; i < 2; i++) {
        struct process *job =
            job_run(1, "closes_all_descriptors", WORDS(i ? "HOW=finalize" : NULL));
        assert_contains(job->err, "the program closed descriptor");
        assert_int_not_equal(job->status, 0);
    }
}

SCENARIO(finalizes_twice)
{
    atexit(shmem_finalize);
    shmem_init();
    shmem_finalize();
    shmem_finalize();
}

LISTED_TEST(a_second_finalize_is_harmless_and_the_checker_reports_it)
{
    assert_works(2, "finalizes_twice", NULL);
    struct process *job = job_run(2, "finalizes_twice", WORDS("ISOMEM_CHECK=1"));
    assert_contains(job->err, "PE 1: shmem_finalize", "called again");
    assert_int_not_equal(job->status, 0);
}

SCENARIO(traced_until_a_global_exit)
{
    shmem_init();
    ring_check();
    if (shmem_my_pe() == 0)
        shmem_global_exit(0);
    if (shmem_my_pe() == 1)
        shmem_barrier_all();
    compute_for_ever();
}

LISTED_TEST(a_trace_is_valid_json_after_a_global_exit)
{
    const char *path = text_of("trace.%d.json", getpid());
    const char *setting = text_of("ISOMEM_TRACE=%s", path);
    assert_int_equal(job_run(3, "traced_until_a_global_exit", WORDS(setting))->status, 0);
    struct process *parser = process_run(WORDS("python3", "-m", "json.tool", path), NULL);
    assert_contains(take_file(path), "shmem_barrier_all");
    assert_clean(parser);
}
