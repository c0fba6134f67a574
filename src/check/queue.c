#include "check/queue.h"

#include "base/error.h"
#include "base/hash.h"
#include "check/allocations.h"
#include "check/delay.h"
#include "check/race.h"
#include "check/report.h"
#include "check/usage.h"

#include <stdlib.h>

struct queue *queue_open(struct checker *checker, const struct queue_plan *plan)
{
    struct queue *queue = error_calloc(1, sizeof *queue, "check");
    *queue = (struct queue){checker, *plan, .creator = check_thread_number()};
    pthread_mutex_init(&queue->lock, NULL);
    pthread_mutex_lock(&checker->lock);
    int who[] = {checker->settings->check_seed, checker->pe, (int)checker->queues_made++};
    queue->random = hash_add(0, who, sizeof who);
    LIST_INSERT_HEAD(&checker->queues, queue, entry);
    pthread_mutex_unlock(&checker->lock);
    return queue;
}

void queue_close(struct queue *queue)
{
    pthread_mutex_lock(&queue->checker->lock);
    LIST_REMOVE(queue, entry);
    pthread_mutex_unlock(&queue->checker->lock);
    race_forget_queue(queue);
    pthread_mutex_destroy(&queue->lock);
    free(queue->users);
    free(queue->unfinished);
    free(queue);
}

static void check_arguments(struct checker *checker, const struct operation *operation)
{
    unsigned site = operation->site;
    if (operation->shape.count) {
        if (operation->symaddr != SYMADDR_NONE)
            allocations_check(checker, operation->symaddr, operation_extent(operation, true),
                              operation->is_get ? "source" : "dest", operation->pe, site);
        allocations_check_local(checker, operation_local(operation),
                                operation_extent(operation, false),
                                operation->is_get ? "dest" : "source", site);
    }
    if (!operation->word)
        return;
    const char *role = operation->is_signal ? "the signal" : "the word";
    uint32_t bytes = operation->update.bytes;
    allocations_check(checker, operation->word_symaddr, bytes, role, operation->pe, site);
    if (operation->word_symaddr & (bytes - 1))
        report_fault(checker, site,
                     "%s on PE %d is %s, which is misaligned; put it at a multiple of %u bytes",
                     role, operation->pe, allocations_name(checker, operation->word_symaddr).text,
                     bytes);
}

void queue_issue(struct queue *queue, const struct operation *operation)
{
    struct checker *checker = queue->checker;
    if (!(checker->mode & CHECK_FAULTS)) {
        queue->plan.perform(queue->plan.context, operation);
        return;
    }
    check_arguments(checker, operation);
    usage_enter(queue, operation->site);
    bool races = checker->mode & CHECK_RACES;
    if (races)
        race_issue(queue, operation);
    pthread_mutex_lock(&queue->lock);
    usage_issue(queue, operation);
    /* The race detector must learn at once what a fetch has seen. */
    bool held = delay_take(queue, operation, !(races && operation->fetched));
    pthread_mutex_unlock(&queue->lock);
    if (!held)
        queue->plan.perform(queue->plan.context, operation);
    if (operation->fetched)
        usage_hear();
    if (races && operation->fetched)
        race_fetched(queue, operation);
    usage_leave(queue);
}

void queue_submit(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    if (queue->batch_thread == check_thread_number())
        queue->batch_site = 0;
    pthread_mutex_unlock(&queue->lock);
}

void queue_fence(struct queue *queue, unsigned site)
{
    if (!(queue->checker->mode & CHECK_FAULTS))
        return;
    usage_enter(queue, site);
    race_fence(queue);
    pthread_mutex_lock(&queue->lock);
    queue->fences++;
    pthread_mutex_unlock(&queue->lock);
    usage_leave(queue);
}

static void queue_complete(struct queue *queue, int pe, unsigned site)
{
    pthread_mutex_lock(&queue->lock);
    usage_complete(queue, pe, site);
    delay_deliver(queue, pe);
    pthread_mutex_unlock(&queue->lock);
}

void queue_quiet(struct queue *queue, int pe, unsigned site)
{
    if (!(queue->checker->mode & CHECK_FAULTS))
        return;
    race_quiet(queue, pe);
    queue_complete(queue, pe, site);
}

void queue_notify(struct queue *queue, const void *key, unsigned site)
{
    if (!(queue->checker->mode & CHECK_FAULTS))
        return;
    race_notify(queue, key);
    queue_complete(queue, QUEUE_ALL_PES, site);
}
