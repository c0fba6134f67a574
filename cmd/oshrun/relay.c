#include "relay.h"

#include "base/clock.h"
#include "buffer.h"
#include "sink.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_SIZE (64 * KIB)
/* We stop reading while this much waits for the reader; the larger once the job is ending. */
#define QUEUE_MOST (256 * KIB)
#define QUEUE_MOST_AT_END (16 * MIB)
/* Beyond these, for one pipe and for all, lines are passed on in pieces and may mix. */
#define LINE_MOST (16 * MIB)
#define HELD_MOST (64 * MIB)
/* An unfinished line this old is a prompt or a progress mark, and is shown. */
#define PROMPT_AGE (200 * MILLISECOND)
/* Other lines then wait for its end: while it grows within the first span, up to the second. */
#define OPEN_LINE_IDLE SECOND
#define OPEN_LINE_MOST (5 * SECOND)
/* stdio writes a full buffer in multiples of this, wherever in a line that ends. */
#define STDIO_BLOCK 4096
/* In a hurry, a reader that takes nothing for this long has stalled. */
#define STALL SECOND

/* One of our streams, or both if they lead to the same file. */
struct output {
    const char *name;
    struct sink *sink;
    int stream;
    int sources; /* an epoll set of its relays' pipes */
    bool listening, is_file, is_terminal, failed;
    int writers;             /* how many relays have had text for it */
    struct relay *open_line; /* whose unfinished line it stands in, or NULL */
    LIST_HEAD(, relay) relays;
};

struct relay {
    int pe, source; /* -1 once the pipe has ended */
    struct output *output;
    struct text_buffer held;
    size_t finished;     /* the bytes of `held` that are whole lines */
    size_t last_read;    /* 0 before the first */
    int64_t since, grew; /* when the oldest and the newest held byte came */
    LIST_ENTRY(relay) entry;
};

static struct output outputs[2], *errors;
static int events, changed, status;
static size_t held_total, queue_most = QUEUE_MOST;

static bool output_open(struct output *output, int stream, const char *name)
{
    struct stat file;
    bool is_file = !fstat(stream, &file) && S_ISREG(file.st_mode);
    *output = (struct output){name,
                              sink_open(stream, changed),
                              stream,
                              epoll_create1(EPOLL_CLOEXEC),
                              .is_file = is_file,
                              .is_terminal = isatty(stream)};
    output->listening = true;
    return output->sources >= 0 &&
           !epoll_ctl(events, EPOLL_CTL_ADD, output->sources, &(struct epoll_event){EPOLLIN, {0}});
}

static bool is_one_file(int first, int second)
{
    struct stat a, b;
    return !fstat(first, &a) && !fstat(second, &b) && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino && fcntl(first, F_GETFL) == fcntl(second, F_GETFL);
}

/* Writing to a closed standard output stays an error. Closing standard error asks for quiet. */
static int fill_closed_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0 &&
            open("/dev/null", stream == STDERR_FILENO ? O_WRONLY : O_RDONLY) != stream)
            return error_set_errno("cannot open /dev/null for the closed descriptor %d", stream);
    return 0;
}

int relay_open(void)
{
    int error = fill_closed_streams();
    if (error)
        return error;
    if ((events = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
        (changed = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0 ||
        epoll_ctl(events, EPOLL_CTL_ADD, changed, &(struct epoll_event){EPOLLIN, {0}}) ||
        !output_open(errors = outputs, STDOUT_FILENO, "standard output") ||
        (!is_one_file(STDOUT_FILENO, STDERR_FILENO) &&
         !output_open(++errors, STDERR_FILENO, "standard error")))
        return error_set_errno("cannot watch the PEs' output; check 'ulimit -n'");
    return 0;
}

void relay_require(bool succeeded)
{
    if (succeeded || errno == EINTR)
        return;
    dprintf(STDERR_FILENO, "oshrun: cannot wait for the job's events: %s\n", strerror(errno));
    _exit(EXIT_FAILURE);
}

int relay_descriptor(void) { return events; }
int relay_status(void) { return status; }
void relay_expect_end(void) { queue_most = QUEUE_MOST_AT_END; }

int relay_add(int pe, int source, int stream)
{
    struct output *output = stream == STDOUT_FILENO ? outputs : errors;
    struct relay *relay = error_calloc(1, sizeof *relay, "oshrun");
    *relay = (struct relay){pe, source, .output = output};
    LIST_INSERT_HEAD(&output->relays, relay, entry);
    if (fcntl(source, F_SETFL, O_NONBLOCK) ||
        epoll_ctl(output->sources, EPOLL_CTL_ADD, source, &(struct epoll_event){EPOLLIN, {relay}}))
        return error_set_errno("cannot watch the output of PE %d", pe);
    return 0;
}

static void output_end_line(struct output *output)
{
    if (output->open_line)
        sink_write(output->sink, "\n", 1);
    output->open_line = NULL;
}

void relay_say(const char *format, ...)
{
    char line[3 * ERROR_TEXT_MAX];
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof line - 1, format, values);
    va_end(values);
    size_t bytes = strlen(line);
    line[bytes] = '\n';
    output_end_line(errors);
    sink_write(errors->sink, line, bytes + 1);
}

/* Passes on the whole lines that are held, or with `all` everything. */
static void relay_pass(struct relay *relay, bool all)
{
    struct output *output = relay->output;
    size_t bytes = all ? relay->held.used : relay->finished;
    if (!bytes)
        return;
    if (output->open_line != relay)
        output_end_line(output);
    sink_write(output->sink, relay->held.text, bytes);
    output->open_line = bytes > relay->finished ? relay : NULL;
    buffer_drop(&relay->held, bytes);
    held_total -= bytes;
    relay->finished = 0;
    relay->since = relay->grew;
}

/* When the relay may write, which another's unfinished line puts off. */
static int64_t relay_turn(const struct relay *relay)
{
    const struct relay *other = relay->output->open_line;
    if (!other || other == relay || other->source < 0)
        return 0;
    return clock_earlier(other->grew + OPEN_LINE_IDLE, relay->since + OPEN_LINE_MOST);
}

/* When to show an unfinished line. That risks having to break it for another PE's lines, so it is
 * done only if somebody may be waiting to see it. */
static int64_t relay_prompt_time(const struct relay *relay)
{
    const struct output *output = relay->output;
    if (relay->source < 0)
        return 0;
    if (!output->is_terminal) {
        if (relay->last_read % STDIO_BLOCK == 0)
            return NEVER;
        if (output->writers > 1 && (output->is_file || relay->last_read > STDIO_BLOCK))
            return NEVER;
        if (relay->pe != 0 && output->open_line && output->open_line != relay &&
            output->open_line->source >= 0)
            return NEVER;
    }
    /* PE 0 goes first, as only it can read an answer. */
    return relay->since + (relay->pe == 0 ? PROMPT_AGE : 2 * PROMPT_AGE);
}

/* Passes on what is due, and returns when more will be. */
static int64_t relay_advance(struct relay *relay, int64_t now)
{
    if (!relay->held.used)
        return NEVER;
    if (relay_turn(relay) > now)
        return relay_turn(relay);
    relay_pass(relay, false);
    if (relay_prompt_time(relay) <= now)
        relay_pass(relay, true);
    return relay->held.used ? relay_prompt_time(relay) : NEVER;
}

static void relay_close(struct relay *relay)
{
    if (relay->source < 0)
        return;
    epoll_ctl(relay->output->sources, EPOLL_CTL_DEL, relay->source, NULL);
    close(relay->source);
    relay->source = -1;
}

/* Returns false if the pipe is empty or has ended. */
static bool relay_read(struct relay *relay)
{
    static char fresh[READ_SIZE];
    ssize_t got = read(relay->source, fresh, sizeof fresh);
    if (got <= 0) {
        int error = got ? errno : 0;
        if (error == EAGAIN || error == EINTR)
            return false;
        relay_close(relay);
        /* A terminal's end reads as EIO. */
        if (error && error != EIO) {
            relay_say("oshrun: cannot read the output of PE %d: %s", relay->pe, strerror(error));
            status = status ? status : EXIT_FAILURE;
        }
        return false;
    }
    relay->output->writers += !relay->last_read;
    relay->last_read = (size_t)got;
    relay->grew = clock_now();
    if (!relay->held.used)
        relay->since = relay->grew;
    const char *end = memrchr(fresh, '\n', (size_t)got);
    if (end)
        relay->finished = relay->held.used + (size_t)(end - fresh) + 1;
    buffer_append(&relay->held, fresh, (size_t)got);
    held_total += (size_t)got;
    if (!relay_turn(relay) || relay->finished > QUEUE_MOST || held_total > HELD_MOST)
        relay_pass(relay, false);
    if (relay->held.used >= LINE_MOST || held_total > HELD_MOST)
        relay_pass(relay, true);
    return true;
}

/* Closing the pipes gives each PE what a writer to a broken pipe gets: SIGPIPE, at its next write.
 * A stream that was closed from the start ends no job. */
static void output_fail(struct output *output, int error)
{
    if (output->failed)
        return;
    output->failed = true;
    if (!status)
        status = error == EPIPE ? 128 + SIGPIPE : EXIT_FAILURE;
    relay_say("oshrun: cannot write to %s: %s", output->name, strerror(error));
    struct relay *relay;
    LIST_FOREACH (relay, &output->relays, entry)
        if (error != EBADF)
            relay_close(relay);
}

static struct sink_state output_check(struct output *output)
{
    struct sink_state state = sink_state(output->sink);
    if (state.error)
        output_fail(output, state.error);
    return state;
}

static int64_t output_serve(struct output *output)
{
    struct epoll_event ready[64];
    int count = epoll_wait(output->sources, ready, COUNT_OF(ready), 0);
    relay_require(count >= 0);
    /* All that are ready get a turn, so that none starves behind a slow reader. */
    if (output_check(output).pending < queue_most)
        for (int i = 0; i < count; i++)
            relay_read(ready[i].data.ptr);

    int64_t now = clock_now(), again = NEVER;
    struct relay *relay;
    LIST_FOREACH (relay, &output->relays, entry)
        again = clock_earlier(again, relay_advance(relay, now));

    bool listening = sink_state(output->sink).pending < queue_most;
    if (listening != output->listening)
        relay_require(!epoll_ctl(events, EPOLL_CTL_MOD, output->sources,
                                 &(struct epoll_event){listening ? EPOLLIN : 0, {0}}));
    output->listening = listening;
    return again;
}

int64_t relay_serve(void)
{
    int64_t again = NEVER;
    eventfd_read(changed, &(eventfd_t){0});
    for (struct output *output = outputs; output <= errors; output++)
        again = clock_earlier(again, output_serve(output));
    return again;
}

static void relay_finish(struct relay *relay)
{
    /* A pipe holds at most 1 MiB; more comes from a process that outlived its PE. */
    for (size_t i = 0; i < MIB / READ_SIZE && relay->source >= 0 && relay_read(relay); i++) {}
    relay_close(relay);
    relay_pass(relay, true);
}

void relay_drain(void)
{
    for (struct output *output = outputs; output <= errors; output++) {
        if (output->open_line)
            relay_finish(output->open_line);
        struct relay *relay;
        LIST_FOREACH (relay, &output->relays, entry)
            relay_finish(relay);
    }
}

static void output_abandon(struct output *output, size_t bytes)
{
    output->failed = true;
    status = status ? status : EXIT_FAILURE;
    if (output != errors)
        relay_say("oshrun: up to %zu bytes of %s are lost, as its reader has stalled", bytes,
                  output->name);
}

static bool output_flush(struct output *output, int interrupt, bool hurry)
{
    if (hurry)
        sink_enlarge(output->sink);
    size_t written = SIZE_MAX;
    for (int64_t deadline = NEVER; !output->failed;) {
        eventfd_read(changed, &(eventfd_t){0});
        struct sink_state state = output_check(output);
        if (!state.pending)
            break;
        if (hurry && state.written != written)
            deadline = clock_deadline(STALL);
        written = state.written;
        struct pollfd sources[] = {{changed, POLLIN, 0}, {interrupt, POLLIN, 0}};
        int ready = poll(sources, COUNT_OF(sources), clock_poll_timeout(deadline));
        relay_require(ready >= 0);
        if (!ready)
            output_abandon(output, state.pending);
        if (sources[1].revents)
            return false;
    }
    /* A network file system may report a full disk only at a close. */
    int copy = output->is_file ? dup(output->stream) : -1;
    if (copy >= 0 && close(copy))
        output_fail(output, errno);
    return true;
}

bool relay_flush(int interrupt, bool hurry)
{
    for (struct output *output = outputs; output <= errors; output++)
        if (!output_flush(output, interrupt, hurry))
            return false;
    return true;
}
