#include "profile/trace.h"

#include "base/cancel.h"
#include "base/system.h"
#include "profile/recorder.h"
#include "profile/text.h"
#include "team/team.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#define WRITE_BYTES (256 * KIB)
#define EVENT_BYTES_MOST (2 * KIB)
#define LONG_EVENT (100 * MICROSECOND)
/* Of each PE's share, so much is kept for its name, its two marks and the file's brackets. */
#define SHARE_RESERVED 512
/* An event that changes nothing, as JSON allows no comma before the bracket. */
#define CLOSING                                                                                    \
    "{\"ph\":\"M\",\"name\":\"process_labels\",\"pid\":1,\"args\":{\"labels\":\"\"}}\n]\n"

/* What the PEs of a machine share. */
struct trace_control {
    char path[SETTING_TEXT_MAX + 16];
    _Atomic int64_t origin;
    _Atomic int ended;
    _Atomic bool file_lock; /* for a file system that has no locks, as Lustre and NFS may not */
};

struct trace {
    struct profiler *profiler;
    struct trace_control *control;
    int64_t origin;
    bool has_file; /* this is PE 0's machine */
    int file;
    pthread_mutex_t lock; /* for the rest */
    bool failed, ended;
    enum { KEEPS_ALL, KEEPS_LONG, KEEPS_NONE } keeps;
    size_t share, spent;
    char *buffer;
    size_t used, room;
};

size_t trace_control_bytes(void) { return space_control_piece(sizeof(struct trace_control)); }

/* ---- The file ---- */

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

static int file_open(struct trace *trace, int flags)
{
    const char *path = trace->control->path;
    trace->file = system_descriptor_own(open(path, O_WRONLY | O_CLOEXEC | flags, 0666));
    return trace->file < 0 ? error_set_errno("cannot write the trace to %s", path) : 0;
}

/* ---- The buffer. These need the lock. ---- */

static void buffer_write(struct trace *trace)
{
    DEFER_CANCELLATION;
    int program_errno = errno;
    errno = EBADF;
    if (trace->used && !trace->failed && !trace->ended && !file_append(trace)) {
        trace->failed = true;
        error_report("trace", error_set_errno("the rest is lost, as %s cannot be written",
                                              trace->control->path));
    }
    trace->used = 0;
    errno = program_errno;
}

static char *buffer_reserve(struct trace *trace, size_t bytes)
{
    if (trace->has_file && trace->used >= WRITE_BYTES)
        buffer_write(trace);
    size_t needed = trace->used + bytes + sizeof CLOSING;
    if (needed > trace->room)
        trace->buffer = array_grow(trace->buffer, trace->room = 2 * needed, 1);
    return trace->buffer + trace->used;
}

static PRINTF_LIKE(2, 3) void buffer_add(struct trace *trace, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    size_t length = (size_t)vsnprintf(buffer_reserve(trace, EVENT_BYTES_MOST), EVENT_BYTES_MOST,
                                      format, values);
    va_end(values);
    length = length < EVENT_BYTES_MOST ? length : 0;
    trace->used += length;
    trace->spent += length;
}

/* ---- Starting ---- */

int trace_open(struct profiler *profiler)
{
    struct instance *instance = profiler->instance;
    struct trace *trace = profiler->trace = error_calloc(1, sizeof *trace, "init");
    size_t limit = instance->settings.trace_limit;
    *trace = (struct trace){profiler, space_take_control(&instance->space, sizeof *trace->control),
                            .has_file = instance->local_ranks[0] >= 0, .file = -1,
                            .share = limit ? limit / (size_t)instance->npes : SIZE_MAX / 2};
    pthread_mutex_init(&trace->lock, NULL);
    profiler->traces_all = true;
    if (trace->share < 2 * EVENT_BYTES_MOST)
        return error_set(EINVAL,
                         "ISOMEM_TRACE_LIMIT is %zu bytes; give at least %zuK for each of the %d "
                         "PEs, or 0 for no limit",
                         limit, 2 * EVENT_BYTES_MOST / KIB, instance->npes);
    if (!instance->space.local_rank)
        trace->control->origin = clock_now();
    if (instance->pe)
        return 0;
    memcpy(trace->control->path, profiler->trace_path, sizeof trace->control->path);
    int status = file_open(trace, O_CREAT | O_TRUNC);
    if (!status) {
        buffer_add(trace, "[\n");
        buffer_write(trace);
    }
    return status;
}

/* Machines have no common clock, so each takes the end of the same sync as its origin. The first
 * sync makes the connections, and the last tells the neighbours. */
static int align_machines(struct trace *trace)
{
    struct instance *instance = trace->profiler->instance;
    int status = 0;
    for (int sync = 0; !status && sync < 3; sync++) {
        status = team_meet_direct(instance->teams->world, &(struct signature){.step = STEP_FINISH},
                                  "init");
        if (sync == 1 && !instance->space.local_rank)
            trace->control->origin = clock_now();
    }
    return status ? error_set(-status, "%s", instance->failure.text) : 0;
}

int trace_start(struct profiler *profiler)
{
    struct trace *trace = profiler->trace;
    const struct instance *instance = profiler->instance;
    int status = instance->space.count < instance->npes ? align_machines(trace) : 0;
    trace->origin = trace->control->origin;
    buffer_add(
        trace,
        "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":%d,\"args\":{\"name\":\"PE %d\"}},\n",
        instance->pe + 1, instance->pe);
    return status ?: instance->pe && trace->has_file ? file_open(trace, 0) : 0;
}

/* ---- Events ---- */

static const char *category_of(const struct trace_event *event)
{
    static const char *const categories[KINDS] = {
        [KIND_ORDER] = "order",     [KIND_WAIT] = "wait",
        [KIND_LOCK] = "lock",       [KIND_SEND] = "message",
        [KIND_RECEIVE] = "message", [KIND_QUEUE] = "queue",
        [KIND_BATCH] = "queue",     [KIND_COLLECTIVE] = "collective",
        [KIND_EXPERTS] = "experts", [KIND_KERNEL] = "kernel",
        [KIND_HANDLER] = "handler"};
    return event->polls ? "polling" : categories[event->place->kind] ?: "operation";
}

/* Two strings, one after the other: the name, and the line. */
char *trace_describe(const struct place *place)
{
    char *fields;
    size_t length;
    struct phrase call = phrase_of("%s", place->call);
    text_clean(call.text);
    FILE *out = text_open(&fields, &length);
    text_write_json(out, call.text);
    fputc('\0', out);
    if (*place->file) {
        fputs(",\"at\":\"", out);
        text_write_json(out, text_line(place->file, place->offset, place->is_line).text);
        fputc('"', out);
    }
    fclose(out);
    return fields;
}

static void name_track(struct trace *trace, struct recorder *recorder)
{
    unsigned track = recorder->named_track = recorder->track, block = track % TRACKS_PER_THREAD;
    buffer_add(trace,
               "{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":%d,\"tid\":%u,"
               "\"args\":{\"name\":\"%s %u\"}},\n",
               trace->profiler->instance->pe + 1, track, block ? "block" : "thread",
               block ? block - 1 : recorder->number);
}

/* Times are written in whole numbers, as the program's locale may have a decimal comma. */
static void add_event(struct trace *trace, unsigned track, const struct trace_event *event)
{
    int64_t start = time_max(event->start - trace->origin, 0), span = event->end - event->start;
    const char *name = event->place->event_fields, *line = name + strlen(name) + 1;
    char peer[24] = "", polls[32] = "";
    if (event->pe >= 0 || event->team_size)
        snprintf(peer, sizeof peer, "\"%s\":%d,", event->team_size ? "pes" : "pe",
                 event->team_size ?: event->pe);
    if (event->polls)
        snprintf(polls, sizeof polls, ",\"polls\":%" PRIu64, event->polls);
    buffer_add(trace,
               "{\"ph\":\"X\",\"name\":\"%s\",\"cat\":\"%s\",\"pid\":%d,\"tid\":%u,\"ts\":%" PRId64
               ".%03d,\"dur\":%" PRId64 ".%03d,\"args\":{%s\"bytes\":%zu%s%s}},\n",
               name, category_of(event), trace->profiler->instance->pe + 1, track,
               start / MICROSECOND, (int)(start % MICROSECOND), span / MICROSECOND,
               (int)(span % MICROSECOND), peer, event->bytes, polls, line);
}

static void keep_less(struct trace *trace, int64_t now)
{
    trace->keeps++;
    trace->profiler->traces_all = false;
    buffer_add(trace,
               "{\"ph\":\"i\",\"s\":\"p\",\"name\":\"ISOMEM_TRACE_LIMIT: %s from here\",\"pid\":%d,"
               "\"ts\":%" PRId64 "},\n",
               trace->keeps == KEEPS_LONG ? "only long calls" : "no calls",
               trace->profiler->instance->pe + 1, (now - trace->origin) / MICROSECOND);
}

void trace_add(struct recorder *recorder, const struct trace_event *event)
{
    struct trace *trace = recorder->profiler->trace;
    if (event->end - event->start < LONG_EVENT &&
        !atomic_load_explicit(&recorder->profiler->traces_all, memory_order_relaxed))
        return;
    pthread_mutex_lock(&trace->lock);
    if (trace->keeps != KEEPS_NONE && !trace->ended) {
        if (recorder->named_track != recorder->track)
            name_track(trace, recorder);
        add_event(trace, recorder->track, event);
        if (trace->keeps == KEEPS_ALL && trace->spent > trace->share / 2)
            keep_less(trace, event->end);
        if (trace->spent + EVENT_BYTES_MOST + SHARE_RESERVED > trace->share)
            while (trace->keeps != KEEPS_NONE)
                keep_less(trace, event->end);
    }
    pthread_mutex_unlock(&trace->lock);
}

char *trace_flush(struct trace *trace, size_t *bytes)
{
    char *text = NULL;
    if (!trace)
        return NULL;
    pthread_mutex_lock(&trace->lock);
    if (trace->has_file) {
        buffer_write(trace);
    } else if (trace->used) {
        text = trace->buffer;
        *bytes = trace->used;
        trace->buffer = NULL;
        trace->used = trace->room = 0;
    }
    pthread_mutex_unlock(&trace->lock);
    return text;
}

void trace_append(struct trace *trace, const char *text, size_t bytes)
{
    pthread_mutex_lock(&trace->lock);
    memcpy(buffer_reserve(trace, bytes), text, bytes);
    trace->used += bytes;
    pthread_mutex_unlock(&trace->lock);
}

bool trace_is_thinned(struct trace *trace) { return trace && !trace->profiler->traces_all; }

bool trace_has_failed(struct trace *trace)
{
    pthread_mutex_lock(&trace->lock);
    bool has_failed = trace->failed;
    pthread_mutex_unlock(&trace->lock);
    return has_failed;
}

/* ---- Ending ---- */

void trace_end(struct trace *trace)
{
    /* A signal handler that ends the process may have interrupted the lock's holder. */
    struct timespec deadline = {time(NULL) + 2, 0};
    if (!trace || !trace->profiler->has_started || pthread_mutex_timedlock(&trace->lock, &deadline))
        return;
    if (trace->has_file && !trace->ended) {
        buffer_write(trace);
        if (++trace->control->ended == trace->profiler->instance->space.count &&
            lseek(trace->file, 0, SEEK_CUR) < 0 && !trace->failed) {
            memcpy(trace->buffer, CLOSING, trace->used = sizeof CLOSING - 1);
            buffer_write(trace);
        }
    }
    trace->ended = true;
    pthread_mutex_unlock(&trace->lock);
}

void trace_close(struct trace *trace)
{
    if (!trace)
        return;
    system_descriptor_close(trace->file);
    pthread_mutex_destroy(&trace->lock);
    free(trace->buffer);
    free(trace);
}
