#include "kernel/launch.h"

#include "base/process.h"
#include "base/system.h"

struct launch {
    struct grid grid;
    const struct kernel *kernel;
    _Atomic int running; /* pooled threads that may still touch this record */
};

struct worker {
    struct doorbell doorbell;
    struct launch *_Atomic launch;
    int index;
    struct worker *next; /* among the idle ones, or those that a launch is about to start */
};

/* Threads stay for the life of the process, asleep while no kernel needs them. */
static struct {
    pthread_mutex_t lock;
    struct worker *idle;
    struct doorbell finished;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void block_run(struct launch *launch, int index)
{
    struct instance *chosen = instance_chosen;
    struct block block = {&launch->grid, index};
    instance_chosen = launch->grid.instance;
    block_current = &block;
    call_return_address = launch->kernel->return_address;
    launch->kernel->function(launch->kernel->arguments);
    block_current = NULL;
    instance_chosen = chosen;
    launch->grid.returned++;
}

static void *worker_run(void *argument)
{
    struct worker *worker = argument;
    struct wait_policy policy = wait_policy_sleepy(&worker->doorbell);
    for (;;) {
        struct launch *launch;
        struct wait wait = wait_begin(&policy, NULL);
        WAIT_UNTIL(&wait, launch = worker->launch);
        block_run(launch, worker->index);
        worker->launch = NULL;
        pthread_mutex_lock(&pool.lock);
        worker->next = pool.idle;
        pool.idle = worker;
        pthread_mutex_unlock(&pool.lock);
        if (--launch->running == 0)
            doorbell_ring_surely(&pool.finished);
    }
    return NULL;
}

/* A forked child has none of the threads. */
static void pool_forget(void)
{
    pool.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    pool.idle = NULL;
}

static void pool_register_fork_handler(void) { process_on_fork(FORK_STATE, pool_forget); }

static struct worker *pool_take(const char *call)
{
    pthread_mutex_lock(&pool.lock);
    struct worker *worker = pool.idle;
    if (worker)
        pool.idle = worker->next;
    pthread_mutex_unlock(&pool.lock);
    if (worker)
        return worker;

    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, pool_register_fork_handler);
    worker = error_calloc(1, sizeof *worker, call);
    pthread_t thread;
    if (system_thread_start(&thread, "isomem-block", worker_run, worker))
        error_fatal(call, "%s, or launch fewer blocks", error_text());
    pthread_detach(thread);
    return worker;
}

static void launch_many(struct launch *launch, const char *call)
{
    struct instance *instance = launch->grid.instance;
    int blocks = launch->grid.blocks;
    node_add_threads(&instance->node, blocks - 1);
    /* All are taken first, or a thread whose block ends early could be given a second one. The race
     * detector would take those two blocks for ordered. */
    struct worker *taken = NULL;
    for (int index = blocks - 1; index > 0; index--) {
        struct worker *worker = pool_take(call);
        worker->index = index;
        worker->next = taken;
        taken = worker;
    }
    while (taken) {
        struct worker *worker = taken;
        taken = worker->next;
        worker->launch = launch;
        doorbell_ring_surely(&worker->doorbell);
    }
    block_run(launch, 0);
    struct wait_policy policy = wait_policy_sleepy(&pool.finished);
    struct wait wait = wait_begin(&policy, NULL);
    WAIT_UNTIL(&wait, !launch->running);
    node_add_threads(&instance->node, 1 - blocks);
}

void launch_direct(const struct kernel *kernel)
{
    struct launch launch = {
        {.instance = kernel->instance, .blocks = kernel->blocks}, kernel, kernel->blocks - 1};
    if (kernel->blocks == 1)
        block_run(&launch, 0);
    else
        launch_many(&launch, kernel->call);
}
