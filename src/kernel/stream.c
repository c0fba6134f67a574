#include "kernel/stream.h"

#include "base/cancel.h"
#include "base/system.h"
#include "kernel/launch.h"

#include <stdlib.h>

#define QUEUED_MOST 65536
/* A global exit stops the stream's thread, which then wakes nobody. */
#define EXIT_LOOK_PERIOD SECOND

struct task {
    STAILQ_ENTRY(task) entry;
    struct kernel kernel;
    max_align_t copy[];
};

struct stream {
    pthread_mutex_t lock;
    STAILQ_HEAD(, task) tasks;
    _Atomic uint64_t launched, finished;
    /* The event of the latest task's instance, copied because a stream may outlive that. */
    void (*_Atomic acquire)(const void *object);
    _Atomic int status;
    _Atomic bool stopping;
    struct doorbell work, progress;
    pthread_t thread;
};

static void task_run(struct task *task, struct stream *stream)
{
    struct instance *instance = task->kernel.instance;
    OPS_EVENT(instance->ops, acquire, task);
    instance->ops->launch(&task->kernel);
    if (stream) {
        if (instance_status(instance))
            stream_fail(stream, instance_status(instance));
        OPS_EVENT(instance->ops, release, stream);
        OPS_EVENT(instance->ops, release, &instance->tasks);
    }
    free(task);
    instance->tasks--;
}

static void *stream_run(void *argument)
{
    struct stream *stream = argument;
    struct wait_policy policy = wait_policy_sleepy(&stream->work);
    for (;;) {
        struct wait wait = wait_begin(&policy, NULL);
        WAIT_UNTIL(&wait, stream->launched != stream->finished || stream->stopping);
        if (stream->launched == stream->finished)
            return NULL;
        pthread_mutex_lock(&stream->lock);
        struct task *task = STAILQ_FIRST(&stream->tasks);
        STAILQ_REMOVE_HEAD(&stream->tasks, entry);
        pthread_mutex_unlock(&stream->lock);
        task_run(task, stream);
        stream->finished++;
        doorbell_ring_surely(&stream->progress);
    }
}

int stream_create(struct stream **created)
{
    struct stream *stream = error_calloc(1, sizeof *stream, "stream");
    pthread_mutex_init(&stream->lock, NULL);
    STAILQ_INIT(&stream->tasks);
    int status = system_thread_start(&stream->thread, "isomem-stream", stream_run, stream);
    if (status)
        free(stream);
    *created = status ? NULL : stream;
    return status;
}

/* Sleeps, since the stream's thread often shares the caller's core. */
static void stream_await(struct stream *stream, uint64_t finished, const char *call)
{
    struct wait_policy policy = wait_policy_sleepy(&stream->progress);
    policy.longest_sleep = EXIT_LOOK_PERIOD;
    struct wait wait = wait_begin(&policy, call);
    WAIT_UNTIL(&wait, stream->finished >= finished || exit_runs_handlers());
}

void stream_launch(struct stream *stream, int blocks, void (*kernel)(void *), const void *arguments,
                   size_t bytes, const char *call)
{
    struct instance *instance = instance_current(call);
    block_refuse(call);
    if (blocks < 1 || blocks > BLOCKS_MAX)
        error_fatal(call, "%d blocks is out of range; launch 1 to %d", blocks, BLOCKS_MAX);
    if (!kernel || (bytes && !arguments))
        error_fatal(call, "the %s is a null pointer", kernel ? "block of arguments" : "kernel");
    if (bytes > STREAM_ARGUMENTS_MAX)
        error_fatal(call, "%zu bytes of arguments are more than %zu; pass a pointer to them", bytes,
                    STREAM_ARGUMENTS_MAX);
    if (exit_runs_handlers())
        return;

    struct task *task = error_calloc(1, sizeof *task + bytes, call);
    void *copy = bytes ? memcpy(task->copy, arguments, bytes) : (void *)arguments;
    task->kernel = (struct kernel){instance, blocks, kernel, copy, call, call_return_address};
    OPS_EVENT(instance->ops, release, task);
    instance->tasks++;
    if (!stream) {
        task_run(task, NULL);
        return;
    }
    uint64_t finished = stream->finished;
    if (stream->launched - finished >= QUEUED_MOST)
        stream_await(stream, finished + QUEUED_MOST / 2, call);
    pthread_mutex_lock(&stream->lock);
    STAILQ_INSERT_TAIL(&stream->tasks, task, entry);
    stream->acquire = instance->ops->acquire;
    stream->launched++;
    pthread_mutex_unlock(&stream->lock);
    doorbell_ring_surely(&stream->work);
}

void stream_fail(struct stream *stream, int status) { stream->status = status; }

int stream_synchronize(struct stream *stream, const char *call)
{
    if (!stream) {
        const struct instance *instance = instance_find();
        return instance ? instance_status(instance) : 0;
    }
    block_refuse(call);
    stream_await(stream, stream->launched, call);
    if (exit_runs_handlers())
        return WAIT_JOB_ENDED;
    void (*acquire)(const void *object) = stream->acquire;
    if (acquire)
        acquire(stream);
    return atomic_exchange(&stream->status, 0);
}

int stream_destroy(struct stream *stream, const char *call)
{
    DEFER_CANCELLATION;
    if (!stream)
        return 0;
    int status = stream_synchronize(stream, call);
    if (status == WAIT_JOB_ENDED)
        return status;
    stream->stopping = true;
    doorbell_ring_surely(&stream->work);
    pthread_join(stream->thread, NULL);
    pthread_mutex_destroy(&stream->lock);
    free(stream);
    return status;
}
