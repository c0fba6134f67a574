/* oshrun's output, when the reader is slow, stalled, gone or out of room. */
#include "jobs.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

/* Runs `script` with oshrun as $0. */
#define SCRIPT(script) process_run(WORDS("bash", "-c", script, OSHRUN), NULL)

LISTED_TEST(output_that_cannot_be_written_is_an_error)
{
    static const char *const cases[][2] = {
        {"$0 -np 2 echo text >/dev/full", "No space left"},
        {"$0 -np 1 printf unfinished >/dev/full", "No space left"},
        {"$0 -np 2 yes >/dev/full", "No space left"},
        {"$0 -np 2 echo text >&-", "Bad file descriptor"},
        {"f=$(mktemp); exec >$f; rm $f; ulimit -f 1; $0 -np 1 seq 1000", "File too large"},
        {"exec > >(true); wait $!; $0 -np 2 echo text", "Broken pipe"},
        {"$0 --help >/dev/full", "No space left"},
        {"$0 --version >/dev/full", "No space left"},
        {"${0%run}cc --showme:link >/dev/full", "No space left"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct process *job = SCRIPT(cases[i][0]);
        assert_int_not_equal(job->status, 0);
        assert_int_equal(count_text(job->err, "cannot write to standard output"), 1);
        assert_contains(job->err, cases[i][1]);
    }
    assert_int_equal(SCRIPT("$0 -np 2 sh -c 'echo text >&2' 2>/dev/full")->status, 1);
    assert_int_equal(SCRIPT("$0 -np 1 sh -c 'echo text; exit 7' >/dev/full")->status, 7);
    assert_clean(SCRIPT("$0 -np 2 true >/dev/full 2>/dev/full"));
    assert_clean(SCRIPT("$0 -np 2 sh -c 'echo text >&2' 2>&-"));
}

/* A job that writes into a pipe or socket, which the test reads when it pleases. */
struct piped {
    struct process *job;
    int reader;
};

/* `streams` is shell text, in which $out is the writing end. */
static struct piped piped_start(bool by_socket, const char *streams, const char *npes,
                                const char *script)
{
    int ends[2];
    assert_false(by_socket ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends));
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    const char *start = text_of("out=%d; exec \"$@\" %s", ends[1], streams);
    struct process *job = process_start(
        WORDS("bash", "-c", start, "bash", OSHRUN, "-np", npes, "sh", "-c", script), NULL);
    close(ends[1]);
    return (struct piped){job, ends[0]};
}

/* Waits until the reader has text, and no more comes. */
static void await_stall(struct piped piped)
{
    for (int before = -1, now = 0; !now || now != before; usleep(50000)) {
        before = now;
        assert_false(ioctl(piped.reader, FIONREAD, &now));
    }
}

/* Reads to the end, or until the text ends in `last`. */
static const char *piped_read(struct piped piped, const char *last)
{
    static char text[4 * MIB];
    size_t used = 0;
    for (ssize_t got = 1; got > 0; text[used += (size_t)got] = '\0') {
        if (last && used >= strlen(last) && !strcmp(text + used - strlen(last), last))
            break;
        assert_int_equal(poll(&(struct pollfd){piped.reader, POLLIN, 0}, 1, 20000), 1);
        assert_true((got = read(piped.reader, text + used, sizeof text - 1 - used)) >= 0);
    }
    return text;
}

static struct process *piped_finish(struct piped piped)
{
    process_finish(piped.job);
    close(piped.reader);
    return piped.job;
}

static size_t peak_memory(pid_t pid)
{
    const char *status = process_run(WORDS("cat", text_of("/proc/%d/status", pid)), NULL)->out;
    return strtoul(strstr(status, "VmHWM:") + strlen("VmHWM:"), NULL, 10) * KIB;
}

LISTED_TEST(a_stalled_reader_delays_neither_a_crash_nor_a_signal)
{
    static const struct {
        bool by_socket;
        const char *streams, *flood;
    } ways[] = {{false, ">&$out", "exec yes"},
                {true, ">&$out", "exec yes"},
                {false, "2>&$out", "exec yes >&2"},
                {false, ">&$out 2>&1", "exec yes"}};
    struct piped crashed[4], stopped[4];
    for (int i = 0; i < 4; i++) {
        const char *script =
            text_of("[ $ISOMEM_PE = 1 ] && exec sleep 100; trap '' USR1; %s", ways[i].flood);
        crashed[i] = piped_start(ways[i].by_socket, ways[i].streams, "2", script);
        stopped[i] = piped_start(ways[i].by_socket, ways[i].streams, "2", script);
    }
    for (int i = 0; i < 4; i++) {
        await_stall(crashed[i]);
        await_stall(stopped[i]);
        assert_true(*SANITIZE || peak_memory(stopped[i].job->pid) < 16 * MIB);
        kill(crashed[i].job->pid, SIGUSR1); /* which only PE 1 dies of */
        kill(stopped[i].job->pid, SIGTERM);
    }
    for (int i = 0; i < 4; i++) {
        assert_int_equal(piped_finish(crashed[i])->status, 128 + SIGUSR1);
        assert_int_equal(piped_finish(stopped[i])->status, 128 + SIGTERM);
    }
    assert_contains(crashed[0].job->err, "PE 1 was killed by signal", "reader has stalled");
}

LISTED_TEST(a_late_reader_loses_nothing)
{
    struct piped plenty = piped_start(false, ">&$out", "3", "yes | head -n 500000");
    struct piped failed = piped_start(false, ">&$out", "1", "yes | head -n 100000; kill -9 $$");
    assert_reported(process_finish(failed.job), "PE 0", "signal 9");
    assert_int_equal(strlen(piped_read(failed, NULL)), 200000);
    close(failed.reader);
    await_stall(plenty);
    assert_int_equal(strlen(piped_read(plenty, NULL)), 3000000);
    assert_clean(piped_finish(plenty));
}

LISTED_TEST(a_signal_ends_the_wait_for_a_reader)
{
    struct piped piped = piped_start(true, ">&$out", "1", "yes | head -n 200000");
    await_stall(piped);
    kill(piped.job->pid, SIGTERM);
    assert_int_equal(piped_finish(piped)->status, 128 + SIGTERM);
}

LISTED_TEST(a_prompt_into_a_pipe_is_shown)
{
    static const char *const cases[][3] = {
        {">&$out", "[ $ISOMEM_PE = 0 ] && printf 'menu\\nname? '; exec sleep 100", "name? "},
        {"2>&$out", "printf 'name? ' >&2; exec sleep 100", "name? "},
        {">&$out", "[ $ISOMEM_PE = 0 ] && exec sleep 100; while printf .; do sleep .05; done",
         "."}};
    struct piped piped[3];
    for (int i = 0; i < 3; i++)
        piped[i] = piped_start(false, cases[i][0], "2", cases[i][1]);
    for (int i = 0; i < 3; i++) {
        assert_contains(piped_read(piped[i], cases[i][2]), cases[i][2]);
        kill(piped[i].job->pid, SIGTERM);
        piped_finish(piped[i]);
    }
}

/* PE 0's buffer fills in mid-line, and PE 1 prints before the rest follows. */
SCENARIO(full_buffer)
{
    shmem_init();
    for (int line = 0; shmem_my_pe() == 0 && line < 500; line++)
        puts("012345678");
    usleep(1400000);
    if (shmem_my_pe() == 1)
        SAY("012345678\n");
    usleep(50000);
    shmem_finalize();
}

LISTED_TEST(a_line_that_stdio_cut_is_no_prompt)
{
    struct piped piped =
        piped_start(false, ">&$out", "2", text_of("exec '%s' full_buffer", self_path()));
    const char *text = piped_read(piped, NULL);
    assert_int_equal(count_text(text, "012345678\n"), 501);
    assert_int_equal(strlen(text), 5010);
    assert_clean(piped_finish(piped));
}

LISTED_TEST(lines_without_end_take_bounded_memory)
{
    SKIP_IF(*SANITIZE, "sanitizers hold on to freed memory");
    const char *script = "head -c 15000000 /dev/zero; echo written >&2; exec sleep 100";
    struct process *job = process_start(WORDS("sh", "-c", "exec \"$@\" 2>&1 >/dev/null", "sh",
                                              OSHRUN, "-np", "16", "sh", "-c", script),
                                        NULL);
    char all[16 * sizeof "written\n"] = "";
    for (int pe = 0; pe < 16; pe++)
        memcpy(strchr(all, '\0'), "written\n", sizeof "written\n");
    process_await_output(job, all);
    size_t peak = peak_memory(job->pid);
    kill(job->pid, SIGTERM);
    process_finish(job);
    assert_in_range(peak, 1, 160 * MIB);
}
