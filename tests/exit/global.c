/* A global exit ends every PE as exit() would, whatever that PE is doing. */
#include "exits.h"

#include <sys/stat.h>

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
