#include "gpu/inbox.h"

#include "base/system.h"
#include "gpu/proxy.h"

/* A waiting thread copies alone, 16 bytes in each trip across the bus. So it is offered more than
 * this only when the library's kernel has been held up for a while. */
#define SMALL_BYTES 256
#define HELD_UP_AFTER (5 * MILLISECOND)

#define SERVING_THREADS 256
#define LONGEST_SLEEP (500 * MICROSECOND)

bool inbox_is_served(const struct gpu_inbox *inbox, uint64_t ticket)
{
    /* Pairs with the second fence in the device header's serve(). */
    return ISOMEM_RING_LOAD(&inbox->shared->served[ticket % ISOMEM_RING_SLOTS]) > ticket;
}

uint64_t inbox_post(struct gpu_inbox *inbox, const struct isomem_cuda_errand *errand)
{
    uint64_t ticket = inbox->posted;
    inbox->shared->errands[ticket % ISOMEM_RING_SLOTS] = *errand;
    if (errand->bytes > SMALL_BYTES)
        inbox->large_end = ticket + 1;
    inbox->posted = ticket + 1;
    doorbell_ring_surely(&inbox->doorbell);
    return ticket;
}

static bool is_held_up(const struct gpu_inbox *inbox)
{
    int64_t since = inbox->launched_at;
    return since && clock_now() - since > HELD_UP_AFTER;
}

void inbox_offer(struct gpu_inbox *inbox)
{
    struct isomem_cuda_inbox *shared = inbox->shared;
    uint64_t end = shared->offered;
    while (end < inbox->posted && (shared->errands[end % ISOMEM_RING_SLOTS].bytes <= SMALL_BYTES ||
                                   inbox_is_served(inbox, end) || is_held_up(inbox)))
        end++;
    /* Pairs with the first fence in the device header's serve(). */
    if (end != shared->offered)
        ISOMEM_RING_STORE(&shared->offered, end);
}

/* ---- The launcher ---- */

static bool all_are_served(const struct gpu_inbox *inbox, uint64_t end)
{
    return !end || inbox_is_served(inbox, end - 1);
}

static bool has_ended(const struct gpu *gpu)
{
    int ended = gpu->driver->has_served();
    gpu_insist(ended < 0 ? ended : 0, PROXY_CALL);
    return ended;
}

static void launch_and_await(struct gpu_inbox *inbox)
{
    const struct gpu *gpu = inbox->gpu;
    uint64_t end = inbox->posted;
    unsigned threads = all_are_served(inbox, inbox->large_end) ? 1 : SERVING_THREADS;
    inbox->launched_at = clock_now();
    gpu_insist(gpu->driver->serve(end, threads), PROXY_CALL);
    struct wait_policy policy = {.doorbell = &inbox->doorbell, .longest_sleep = LONGEST_SLEEP};
    struct wait wait = wait_begin(&policy, NULL);
    WAIT_UNTIL(&wait, inbox->stopping || has_ended(gpu));
    inbox->launched_at = 0;
    proxy_wake();
}

static void *run(void *argument)
{
    struct gpu_inbox *inbox = argument;
    const struct instance *instance = instance_chosen = inbox->gpu->instance;
    struct wait_policy policy = wait_policy_sleepy(&inbox->doorbell);
    /* Even this call may be held up. */
    inbox->launched_at = clock_now();
    gpu_insist(inbox->gpu->driver->enter(), PROXY_CALL);
    inbox->launched_at = 0;
    for (;;) {
        struct wait wait = wait_begin(&policy, NULL);
        WAIT_UNTIL(&wait, inbox->stopping || !all_are_served(inbox, inbox->posted));
        if (inbox->stopping || instance->policy.status)
            break;
        launch_and_await(inbox);
    }
    inbox->gpu->driver->leave();
    return NULL;
}

int inbox_open(struct gpu_inbox *inbox)
{
    int status = system_thread_start(&inbox->launcher, "isomem-launcher", run, inbox);
    inbox->is_running = !status;
    return status;
}

void inbox_close(struct gpu_inbox *inbox)
{
    if (!inbox->is_running)
        return;
    inbox->stopping = true;
    doorbell_ring_surely(&inbox->doorbell);
    pthread_join(inbox->launcher, NULL);
}
