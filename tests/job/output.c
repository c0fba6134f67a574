/* Lines that a PE has printed survive its end, when they go to a file or a pipe. */
#include "jobs.h"

#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio_ext.h>
#include <sys/socket.h>

#define FLOOD_LINES 20000

SCENARIO(prints_and_dies)
{
    puts("before init");
    shmem_init();
    printf("PE %d has a line\n", shmem_my_pe());
    puts("and another");
    shmem_barrier_all();
    if (shmem_my_pe() == 1)
        raise(number_in("DEATH"));
    shmem_finalize();
}

#define NO_HANDLERS "ASAN_OPTIONS=handle_segv=0", "TSAN_OPTIONS=handle_segv=0"

LISTED_TEST(the_last_lines_survive_a_crash)
{
    static const int deaths[] = {SIGSEGV, SIGABRT, SIGKILL};
    for (size_t i = 0; i < sizeof deaths / sizeof *deaths; i++) {
        const char *const *death = WORDS(text_of("DEATH=%d", deaths[i]), NO_HANDLERS);
        const struct process *job = job_run(2, "prints_and_dies", death);
        assert_int_equal(job->status, 128 + deaths[i]);
        assert_contains(job->out, "PE 1 has a line\n");
        assert_int_equal(count_text(job->out, "and another\n"), 2);
        struct process *pes[2];
        by_hand_run(pes, 2, "prints_and_dies", death);
        assert_string_equal(pes[1]->out, "before init\nPE 1 has a line\nand another\n");
    }
}

SCENARIO(prints_and_computes)
{
    shmem_init();
    CHECK(!isatty(STDOUT_FILENO));
    printf("PE %d is at work\n", shmem_my_pe());
    compute_for_ever();
}

LISTED_TEST(lines_are_in_the_log_before_any_time_limit)
{
    struct process *job = job_start(2, "prints_and_computes", NULL);
    process_await_output(job, "PE 0 is at work\n");
    process_await_output(job, "PE 1 is at work\n");
    kill(job->pid, SIGTERM);
    assert_int_equal(process_finish(job)->status, 128 + SIGTERM);
}

static void *print_to_a_full_pipe(void *end)
{
    dprintf(*(int *)end, "%*s", 1 << 24, "");
    return NULL;
}

SCENARIO(fails_beside_dprintf)
{
    static int ends[2];
    pthread_t printer;
    shmem_init();
    CHECK(!pipe(ends) && !pthread_create(&printer, NULL, print_to_a_full_pipe, &ends[1]));
    CHECK(read(ends[0], &(char){0}, 1) == 1);
    printf("an unfinished line");
    shmem_int_p(ends, 0, 99);
}

/* Before glibc 2.37, dprintf() puts a stream that has no lock on the list of all streams. */
LISTED_TEST(a_failure_flushes_the_output_while_a_thread_is_in_dprintf)
{
    const struct process *alone = process_run(WORDS(self_path(), "fails_beside_dprintf"), NULL);
    assert_int_equal(alone->status, EXIT_FAILURE);
    assert_contains(alone->out, "an unfinished line");
}

static sem_t is_held, flush_has_begun;

static ssize_t note_flush(void *unused, const char *bytes, size_t count)
{
    (void)unused, (void)bytes;
    sem_post(&flush_has_begun);
    return (ssize_t)count;
}

/* A flush of all streams takes the newest first: one that tells of it, then one that `holder` has
 * locked, then a log, and at last stdout. */
static void open_streams(void *(*holder)(void *))
{
    pthread_t thread;
    CHECK(!sem_init(&is_held, 0, 0) && !sem_init(&flush_has_begun, 0, 0));
    FILE *log = fdopen(dup(STDOUT_FILENO), "w"), *held = fopen("/dev/null", "w");
    FILE *first = fopencookie(NULL, "w", (cookie_io_functions_t){.write = note_flush});
    CHECK(log && held && first);
    fputs("the log, ", log);
    fputs("pending", held);
    fputs("pending", first);
    printf("an unfinished line");
    CHECK(!pthread_create(&thread, NULL, holder, held) && !sem_wait(&is_held));
}

static void assert_fails_with_all_output(const char *scenario)
{
    const struct process *alone = process_run(WORDS(self_path(), scenario), NULL);
    assert_int_equal(alone->status, EXIT_FAILURE);
    assert_string_equal(alone->out, "the log, an unfinished line");
}

static void *close_during_flush(void *stream)
{
    static void *volatile reused;
    size_t size = malloc_usable_size(stream);
    flockfile(stream);
    sem_post(&is_held);
    sem_wait(&flush_has_begun);
    usleep(20000);
    funlockfile(stream);
    fclose(stream);
    reused = malloc(size);
    memset(reused, 0x55, size);
    return NULL;
}

SCENARIO(fails_beside_fclose)
{
    static int word;
    shmem_init();
    open_streams(close_during_flush);
    shmem_int_p(&word, 0, 99);
}

LISTED_TEST(a_failure_flushes_the_output_while_a_thread_closes_a_stream)
{
    assert_fails_with_all_output("fails_beside_fclose");
}

/* A thread that waits in fgets() holds its stream in the same way. */
static void *hold_for_ever(void *stream)
{
    flockfile(stream);
    sem_post(&is_held);
    for (;;)
        pause();
    return NULL;
}

static void *flush_all(void *unused)
{
    fflush(NULL);
    return unused;
}

static void start_a_stuck_fflush(void)
{
    pthread_t flusher;
    shmem_init();
    open_streams(hold_for_ever);
    CHECK(!pthread_create(&flusher, NULL, flush_all, NULL) && !sem_wait(&flush_has_begun));
}

SCENARIO(fails_beside_a_stuck_fflush)
{
    static int word;
    start_a_stuck_fflush();
    shmem_int_p(&word, 0, 99);
}

SCENARIO(exits_beside_a_stuck_fflush)
{
    start_a_stuck_fflush();
    shmem_global_exit(EXIT_FAILURE);
}

LISTED_TEST(a_failure_flushes_the_output_while_a_thread_holds_the_list_of_streams)
{
    assert_fails_with_all_output("fails_beside_a_stuck_fflush");
}

LISTED_TEST(a_global_exit_ends_a_lone_pe_while_a_thread_holds_the_list_of_streams)
{
    assert_fails_with_all_output("exits_beside_a_stuck_fflush");
}

/* Fast printers write to the buffer without taking the stream's lock. */
SCENARIO(floods_and_dies)
{
    shmem_init();
    for (long line = 0; line < FLOOD_LINES; line++) {
        printf("%ld ", line);
        for (int i = 0; i < 100; i++)
            putchar_unlocked('x');
        putchar_unlocked('\n');
    }
    raise(SIGKILL);
}

LISTED_TEST(no_line_of_a_flood_is_lost_or_doubled)
{
    const char *script = "\"$0\" -np 1 \"$@\" | "
                         "awk '$1 == NR - 1 && length($2) == 100 { n++ } END { print n, NR }'";
    assert_string_equal(
        process_run(WORDS("sh", "-c", script, OSHRUN, self_path(), "floods_and_dies"), NULL)->out,
        text_of("%d %d\n", FLOOD_LINES, FLOOD_LINES));
}

SCENARIO(floods)
{
    shmem_init();
    for (long line = 0; line < FLOOD_LINES; line++)
        printf("PE %d has line %ld\n", shmem_my_pe(), line);
    shmem_finalize();
}

LISTED_TEST(pes_that_flood_one_file_do_not_split_each_others_lines)
{
    const char *script = "log=$(mktemp); for pe in 0 1; do ISOMEM_PE=$pe \"$0\" floods & done "
                         ">>$log; wait; grep -cx 'PE . has line [0-9]*' $log; rm $log";
    const struct process *job =
        process_run(WORDS("sh", "-c", script, self_path()),
                    WORDS("ISOMEM_NPES=2", text_of("ISOMEM_ADDRESS=%s", free_address())));
    assert_string_equal(job->out, text_of("%d\n", 2 * FLOOD_LINES));
}

SCENARIO(keeps_its_choice)
{
    static char own[1 << 16];
    int mode = number_in("MODE");
    char *buffer = number_in("OWN") ? own : NULL;
    if (number_in("LATE"))
        shmem_init();
    CHECK(!setvbuf(stdout, buffer, mode, sizeof own));
    size_t size = __fbufsize(stdout);
    shmem_init();
    for (int inits = 1 + number_in("LATE"); inits; inits--)
        shmem_finalize();
    shmem_init();
    CHECK_EQUAL(!!__flbf(stdout), mode == _IOLBF);
    CHECK_EQUAL(__fbufsize(stdout), size);
    shmem_finalize();
}

LISTED_TEST(a_program_keeps_its_own_buffering)
{
    static const int modes[] = {_IOFBF, _IOLBF, _IONBF};
    for (int i = 0; i < 12; i++)
        assert_clean(job_run(1, "keeps_its_choice",
                             WORDS(text_of("MODE=%d", modes[i / 4]), text_of("OWN=%d", i % 2),
                                   text_of("LATE=%d", i / 2 % 2))));
}

/* Each write becomes one datagram. */
SCENARIO(prints_after_finalize)
{
    int ends[2];
    char line[64];
    CHECK(!socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) && dup2(ends[0], STDOUT_FILENO) >= 0);
    shmem_init();
    for (int i = 0; i < 2; i++) {
        printf("line %d\n", i);
        fflush(stdout);
        CHECK_EQUAL(recv(ends[1], line, sizeof line, 0), strlen("line 0\n"));
        if (!i)
            shmem_finalize();
    }
}

LISTED_TEST(a_line_after_finalize_is_written_in_one_piece)
{
    assert_clean(job_run(1, "prints_after_finalize", NULL));
}
