#include "check/trace.h"

#include "base/cancel.h"
#include "base/error.h"
#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define BUFFER_BYTES (256 * KIB)
#define EVENT_BYTES_MOST 512
/* An event that changes nothing, as JSON allows no comma before the bracket. */
#define CLOSING                                                                                    \
    "{\"ph\":\"M\",\"name\":\"process_labels\",\"pid\":1,\"args\":{\"labels\":\"\"}}\n]\n"
/* A launching thread's blocks have the tracks that follow its own. */
#define TRACKS_PER_THREAD 2048

struct trace_control {
    char path[SETTING_TEXT_MAX + 32];
    int64_t start;
    _Atomic int ended;
    _Atomic bool file_lock;   /* for a file system that has no locks, as Lustre and NFS may not */
    _Atomic uint64_t bytes[]; /* [rank][inbound][PE] */
};

struct trace {
    struct trace_control *control;
    int file;
    bool failed, ended;
    pthread_mutex_t lock;
    size_t used;
    char buffer[BUFFER_BYTES + sizeof CLOSING];
};

static size_t control_bytes(int npes, int count)
{
    return sizeof(struct trace_control) + 2 * (size_t)npes * (size_t)count * sizeof(uint64_t);
}

size_t trace_control_bytes(int npes, int count)
{
    return space_control_piece(control_bytes(npes, count));
}

static _Atomic uint64_t *counter(const struct checker *checker, int local_rank, bool inbound,
                                 int pe)
{
    return &checker->trace->control
                ->bytes[(2 * (size_t)local_rank + inbound) * (size_t)checker->npes + (size_t)pe];
}

/* Every write replaces the file's last lines and adds them again, so that the file is valid JSON
 * however the job ends. A pipe cannot be rewritten, and gets them from the last PE to end. */
static bool file_write(struct trace *trace)
{
    const off_t closing = sizeof CLOSING - 1, end = lseek(trace->file, 0, SEEK_END);
    if (end < 0)
        return errno == ESPIPE && system_write(trace->file, trace->buffer, trace->used);
    memcpy(trace->buffer + trace->used, CLOSING, sizeof CLOSING);
    return (end < closing || lseek(trace->file, end - closing, SEEK_SET) >= 0) &&
           system_write(trace->file, trace->buffer, trace->used + (size_t)closing);
}

static bool file_append(struct trace *trace)
{
    if (!system_descriptor_is_ours(trace->file))
        return false;
    bool locked = !TEMP_FAILURE_RETRY(flock(trace->file, LOCK_EX));
    if (!locked)
        spinlock_acquire(&trace->control->file_lock);
    bool whole = file_write(trace);
    if (locked)
        flock(trace->file, LOCK_UN);
    else
        spinlock_release(&trace->control->file_lock);
    return whole;
}

static void buffer_write(struct trace *trace)
{
    errno = EBADF;
    if (trace->used && !trace->failed && !trace->ended && !file_append(trace)) {
        trace->failed = true;
        error_report("trace", error_set_errno("the rest is lost, as %s cannot be written",
                                              trace->control->path));
    }
    trace->used = 0;
}

static PRINTF_LIKE(2, 3) void buffer_add(struct trace *trace, const char *format, ...)
{
    if (trace->used > BUFFER_BYTES - EVENT_BYTES_MOST)
        buffer_write(trace);
    va_list values;
    va_start(values, format);
    int length = vsnprintf(trace->buffer + trace->used, EVENT_BYTES_MOST, format, values);
    va_end(values);
    trace->used += length < EVENT_BYTES_MOST ? (size_t)length : 0;
}

static int file_open(struct trace *trace, int flags)
{
    const char *path = trace->control->path;
    trace->file = system_descriptor_own(open(path, O_WRONLY | O_CLOEXEC | flags, 0666));
    return trace->file < 0 ? error_set_errno("cannot write the trace to %s", path) : 0;
}

int trace_open(struct checker *checker)
{
    static _Atomic int opened;
    struct trace *trace = checker->trace = error_calloc(1, sizeof *trace, "init");
    pthread_mutex_init(&trace->lock, NULL);
    trace->file = -1;
    struct trace_control *control = trace->control =
        space_take_control(checker->space, control_bytes(checker->npes, checker->space->count));
    int instance = ++opened;
    if (checker->space->local_rank)
        return 0;
    /* Machines may share a file system, and a program may start the library again. */
    char *end = stpcpy(control->path, checker->settings->trace);
    if (checker->pe)
        end += snprintf(end, 16, ".pe%d", checker->pe);
    if (instance > 1)
        snprintf(end, 16, ".%d", instance);
    control->start = clock_now();
    int status = file_open(trace, O_CREAT | O_TRUNC);
    if (!status) {
        buffer_add(trace, "[\n");
        buffer_write(trace);
    }
    return status;
}

int trace_start(struct checker *checker)
{
    buffer_add(
        checker->trace,
        "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,\"args\":{\"name\":\"PE %d\"}},\n",
        checker->pe + 1, checker->pe);
    return checker->space->local_rank ? file_open(checker->trace, 0) : 0;
}

static unsigned track_of_thread(struct checker *checker)
{
    static THREAD_LOCAL struct {
        unsigned track;
        int64_t trace;
    } named;
    bool block = check_thread.launch;
    unsigned track = block ? check_thread.launcher * TRACKS_PER_THREAD + 1 + check_thread.block
                           : check_thread_number() * TRACKS_PER_THREAD;
    if (named.track != track || named.trace != checker->trace->control->start)
        buffer_add(checker->trace,
                   "{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%d,\"tid\":%u,"
                   "\"args\":{\"name\":\"%s %d\"}},\n",
                   checker->pe + 1, track, block ? "block" : "thread",
                   block ? check_thread.block : (int)check_thread.number);
    named.track = track;
    named.trace = checker->trace->control->start;
    return track;
}

void trace_add(struct checker *checker, const struct trace_event *event)
{
    struct trace *trace = checker->trace;
    int64_t start = event->start - trace->control->start, span = clock_now() - event->start;
    char arguments[64] = "";
    if (event->pe >= 0) {
        snprintf(arguments, sizeof arguments, "\"pe\":%d,\"bytes\":%zu", event->pe, event->bytes);
        *counter(checker, checker->space->local_rank, event->inbound, event->pe) += event->bytes;
    }
    pthread_mutex_lock(&trace->lock);
    unsigned track = track_of_thread(checker);
    /* In whole numbers, as the program's locale may have a decimal comma. */
    buffer_add(trace,
               "{\"ph\":\"X\",\"name\":\"%s\",\"cat\":\"%s\",\"pid\":%d,\"tid\":%u,\"ts\":%" PRId64
               ".%03d,\"dur\":%" PRId64 ".%03d,\"args\":{%s}},\n",
               event->name, event->category, checker->pe + 1, track, start / MICROSECOND,
               (int)(start % MICROSECOND), span / MICROSECOND, (int)(span % MICROSECOND),
               arguments);
    pthread_mutex_unlock(&trace->lock);
}

void trace_flush(struct checker *checker)
{
    DEFER_CANCELLATION;
    pthread_mutex_lock(&checker->trace->lock);
    buffer_write(checker->trace);
    pthread_mutex_unlock(&checker->trace->lock);
}

static uint64_t bytes_between(const struct checker *checker, int from, int to)
{
    int sender = checker->local_ranks[from], getter = checker->local_ranks[to];
    return (sender < 0 ? 0 : *counter(checker, sender, false, to)) +
           (getter < 0 ? 0 : *counter(checker, getter, true, from));
}

static void print_bytes(const struct checker *checker)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        return;
    fprintf(out, "wrote %s; bytes moved by the puts, gets and atomics of %s:\n%8s%8s%16s",
            checker->trace->control->path, checker_sees_all(checker) ? "the job" : "this machine",
            "from PE", "to PE", "bytes");
    for (int from = 0; from < checker->npes; from++)
        for (int to = 0; to < checker->npes; to++)
            if (bytes_between(checker, from, to))
                fprintf(out, "\n%8d%8d%16" PRIu64, from, to, bytes_between(checker, from, to));
    fclose(out);
    error_print(text);
    free(text);
}

void trace_end(struct checker *checker)
{
    struct trace *trace = checker->trace;
    /* A signal handler that ends the process may have interrupted the lock's holder. */
    struct timespec deadline = {time(NULL) + 2, 0};
    if (!trace || !checker->has_monitor || pthread_mutex_timedlock(&trace->lock, &deadline))
        return;
    buffer_write(trace);
    if (!trace->ended && ++trace->control->ended == checker->space->count) {
        if (lseek(trace->file, 0, SEEK_CUR) < 0)
            buffer_add(trace, CLOSING);
        buffer_write(trace);
        print_bytes(checker);
    }
    trace->ended = true;
    pthread_mutex_unlock(&trace->lock);
}

void trace_close(struct checker *checker)
{
    trace_end(checker);
    if (checker->trace)
        system_descriptor_close(checker->trace->file);
    free(checker->trace);
}
