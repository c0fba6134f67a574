#include "relay.h"

#include "base/clock.h"
#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/queue.h>
#include <unistd.h>

/* A longer line is passed on in pieces, and may then mix with others. */
#define LINE_MOST (16 * MIB)
#define READ_SIZE (64 * KIB)
/* On a terminal, an unfinished line this old is a prompt or a progress mark, and is shown. */
#define PROMPT_AGE (200 * MILLISECOND)

struct relay {
    int source, sink;
    char *text;
    size_t used, size;
    int64_t since; /* when the unfinished line last grew */
    LIST_ENTRY(relay) entry;
};

static LIST_HEAD(, relay) relays;
static int events = -1;
static int open_line[STDERR_FILENO + 1]; /* the source whose line the sink stands in, or 0 */

int relay_descriptor(void)
{
    if (events < 0)
        events = epoll_create1(EPOLL_CLOEXEC);
    return events;
}

void relay_add(int source, int sink)
{
    struct relay *relay = error_calloc(1, sizeof *relay, "oshrun");
    *relay = (struct relay){.source = source, .sink = sink};
    LIST_INSERT_HEAD(&relays, relay, entry);
    fcntl(source, F_SETFL, O_NONBLOCK);
    epoll_ctl(relay_descriptor(), EPOLL_CTL_ADD, source, &(struct epoll_event){EPOLLIN, {relay}});
}

static bool write_all(int sink, const char *text, size_t bytes)
{
    while (bytes) {
        ssize_t written = write(sink, text, bytes);
        if (written < 0 && errno != EAGAIN && errno != EINTR)
            return false;
        if (written < 0) {
            poll(&(struct pollfd){sink, POLLOUT, 0}, 1, -1);
            continue;
        }
        text += written;
        bytes -= (size_t)written;
    }
    return true;
}

static bool relay_pass(struct relay *relay, size_t bytes)
{
    if (!bytes)
        return true;
    int *open = &open_line[relay->sink];
    bool passed = (!*open || *open == relay->source || write_all(relay->sink, "\n", 1)) &&
                  write_all(relay->sink, relay->text, bytes);
    *open = relay->text[bytes - 1] == '\n' ? 0 : relay->source;
    relay->used -= bytes;
    memmove(relay->text, relay->text + bytes, relay->used);
    return passed;
}

static void relay_close(struct relay *relay)
{
    relay_pass(relay, relay->used);
    epoll_ctl(events, EPOLL_CTL_DEL, relay->source, NULL);
    close(relay->source);
    LIST_REMOVE(relay, entry);
    free(relay->text);
    free(relay);
}

/* Returns the bytes read; 0 if the pipe has ended or nobody reads our output; -1 if it is empty. */
static ssize_t relay_read(struct relay *relay)
{
    static char fresh[READ_SIZE];
    ssize_t got = read(relay->source, fresh, sizeof fresh);
    if (got <= 0)
        return got < 0 && errno == EAGAIN ? -1 : 0;
    if (relay->used + (size_t)got > relay->size) {
        relay->size = 2 * (relay->used + (size_t)got);
        if (!(relay->text = realloc(relay->text, relay->size)))
            error_fatal("oshrun", "no memory is left for a line of %zu bytes", relay->used);
    }
    memcpy(relay->text + relay->used, fresh, (size_t)got);
    relay->used += (size_t)got;
    relay->since = clock_now();
    const char *end = memrchr(fresh, '\n', (size_t)got);
    size_t unfinished = end ? (size_t)(fresh + got - end) - 1 : relay->used % LINE_MOST;
    return relay_pass(relay, relay->used - unfinished) ? got : 0;
}

int64_t relay_serve(void)
{
    struct epoll_event ready[64];
    int count = epoll_wait(relay_descriptor(), ready, COUNT_OF(ready), 0);
    for (int i = 0; i < count; i++)
        if (!relay_read(ready[i].data.ptr))
            relay_close(ready[i].data.ptr);

    int64_t again = NEVER;
    struct relay *relay;
    LIST_FOREACH (relay, &relays, entry) {
        if (!relay->used || !isatty(relay->sink))
            continue;
        if (clock_now() - relay->since >= PROMPT_AGE)
            relay_pass(relay, relay->used);
        else
            again = clock_deadline(PROMPT_AGE);
    }
    return again;
}

void relay_finish(void)
{
    for (struct relay *relay = LIST_FIRST(&relays), *next; relay; relay = next) {
        next = LIST_NEXT(relay, entry);
        /* A pipe holds at most 1 MiB; more comes from a process that outlived its PE. */
        for (size_t i = 0; i < MIB / READ_SIZE && relay_read(relay) > 0; i++) {}
        relay_close(relay);
    }
    if (open_line[STDERR_FILENO])
        write_all(STDERR_FILENO, "\n", 1);
}
