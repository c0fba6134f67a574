#include "endpoint/helper.h"

#include "base/cpus.h"
#include "base/system.h"

/* Longer than one copy, and than the gap between two batches (endpointbench: read_1000x4k). */
#define PATIENCE (150 * MICROSECOND)

static int64_t patience_of(struct wait_policy *policy)
{
    (void)policy;
    return PATIENCE;
}

static struct wait_policy policy_of(struct helper *helper)
{
    struct wait_policy policy = wait_policy_sleepy(&helper->doorbell);
    policy.patience = patience_of;
    policy.longest_sleep = 3600 * SECOND;
    return policy;
}

/* A claim pairs with the store in helper_share(), which comes after the batch is described. */
static void copy_while_any(struct helper *helper)
{
    for (size_t left; (left = helper->unclaimed);) {
        if (!atomic_compare_exchange_strong(&helper->unclaimed, &left, left - 1))
            continue;
        helper->copy(helper->user, left - 1);
        helper->unfinished--;
    }
}

static void *run_thread(void *argument)
{
    struct helper *helper = argument;
    struct wait_policy policy = policy_of(helper);
    while (!helper->is_stopping) {
        struct wait wait = wait_begin(&policy, NULL);
        WAIT_UNTIL(&wait, helper->unclaimed || helper->is_stopping);
        copy_while_any(helper);
        doorbell_ring_surely(&helper->doorbell);
    }
    return NULL;
}

void helper_share(struct helper *helper, size_t count, void (*copy)(void *user, size_t index),
                  void *user)
{
    if (count == 1) {
        copy(user, 0);
        return;
    }
    if (!helper->was_tried) {
        struct cpus allowed;
        helper->was_tried = true;
        helper->has_thread =
            cpus_allowed(&allowed) > 1 && system_cpu_quota() > 1 &&
            !system_thread_start(&helper->thread, "isomem-copy", run_thread, helper);
    }
    helper->copy = copy;
    helper->user = user;
    helper->unfinished = count;
    helper->unclaimed = count;
    doorbell_ring_surely(&helper->doorbell);
    copy_while_any(helper);
    struct wait_policy policy = policy_of(helper);
    struct wait wait = wait_begin(&policy, NULL);
    WAIT_UNTIL(&wait, !helper->unfinished);
}

void helper_stop(struct helper *helper)
{
    if (!helper->has_thread)
        return;
    helper->is_stopping = true;
    doorbell_ring_surely(&helper->doorbell);
    pthread_join(helper->thread, NULL);
}
