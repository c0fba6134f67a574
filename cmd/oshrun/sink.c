#include "sink.h"

#include "buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Writing in pieces lets us see that a slow reader is still reading. */
#define WRITE_MOST (64 * KIB)
/* What Linux lets any user's pipe hold. */
#define PIPE_MOST MIB

struct sink {
    int stream, changed;
    bool started;
    pthread_mutex_t lock;
    pthread_cond_t queued;
    struct text_buffer queue;
    struct sink_state state;
};

/* Returns the bytes written, or -errno. */
static ssize_t write_some(int stream, const char *text, size_t bytes)
{
    ssize_t written;
    while ((written = write(stream, text, bytes < WRITE_MOST ? bytes : WRITE_MOST)) < 0) {
        if (errno != EAGAIN && errno != EINTR)
            return -errno;
        if (poll(&(struct pollfd){stream, POLLOUT, 0}, 1, -1) < 0 && errno != EINTR)
            return -errno;
    }
    return written;
}

static struct text_buffer sink_take(struct sink *sink)
{
    pthread_mutex_lock(&sink->lock);
    while (!sink->queue.used)
        pthread_cond_wait(&sink->queued, &sink->lock);
    struct text_buffer batch = sink->queue;
    sink->queue = (struct text_buffer){0};
    pthread_mutex_unlock(&sink->lock);
    return batch;
}

static void sink_account(struct sink *sink, ssize_t result)
{
    pthread_mutex_lock(&sink->lock);
    if (result < 0) {
        sink->state.error = (int)-result;
        sink->state.pending = 0;
        buffer_drop(&sink->queue, sink->queue.used);
    } else {
        sink->state.pending -= (size_t)result;
        sink->state.written += (size_t)result;
    }
    pthread_mutex_unlock(&sink->lock);
    eventfd_write(sink->changed, 1);
}

static void *sink_run(void *argument)
{
    struct sink *sink = argument;
    for (ssize_t result = 0; result >= 0;) {
        struct text_buffer batch = sink_take(sink);
        for (size_t done = 0; done < batch.used && result >= 0; done += (size_t)result) {
            result = write_some(sink->stream, batch.text + done, batch.used - done);
            sink_account(sink, result);
        }
        free(batch.text);
    }
    return NULL;
}

struct sink *sink_open(int stream, int changed)
{
    struct sink *sink = error_calloc(1, sizeof *sink, "oshrun");
    *sink = (struct sink){stream, changed, .lock = PTHREAD_MUTEX_INITIALIZER,
                          .queued = PTHREAD_COND_INITIALIZER};
    return sink;
}

void sink_write(struct sink *sink, const char *text, size_t bytes)
{
    if (!sink->started) {
        /* It inherits our mask, and so takes no signal that is for the PEs. */
        pthread_t thread;
        int error = pthread_create(&thread, NULL, sink_run, sink);
        if (error)
            error_fatal("oshrun", "cannot start a thread for the output: %s; check 'ulimit -u'",
                        strerror(error));
        pthread_detach(thread);
        sink->started = true;
    }
    pthread_mutex_lock(&sink->lock);
    if (!sink->state.error) {
        buffer_append(&sink->queue, text, bytes);
        sink->state.pending += bytes;
    }
    pthread_mutex_unlock(&sink->lock);
    pthread_cond_signal(&sink->queued);
}

struct sink_state sink_state(struct sink *sink)
{
    pthread_mutex_lock(&sink->lock);
    struct sink_state state = sink->state;
    pthread_mutex_unlock(&sink->lock);
    return state;
}

void sink_enlarge(struct sink *sink)
{
    int size = fcntl(sink->stream, F_GETPIPE_SZ);
    if (size > 0 && (size_t)size < PIPE_MOST && sink_state(sink).pending)
        fcntl(sink->stream, F_SETPIPE_SZ, (int)PIPE_MOST);
}
