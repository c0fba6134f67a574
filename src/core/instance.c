#include "core/instance.h"

#include "base/cancel.h"
#include "base/clock.h"
#include "core/fast.h"
#include "core/poll.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* With a core to itself, a waiter stays awake long enough that falling asleep costs the program
 * under a percent. */
#define PATIENCE (10 * MILLISECOND)
#define LONGEST_SLEEP (10 * MILLISECOND)

struct instance instances[INSTANCES_MAX];
_Atomic int instances_used;
struct instance *_Atomic instance_default;
THREAD_LOCAL struct instance *instance_chosen;

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool ever_started, forked;

void instance_reject(const char *call)
{
    if (forked)
        error_fatal(call, "called in a forked child, which is not a PE; call it in the parent");
    error_fatal(call, ever_started ? "called after finalize; move it earlier, or call init again"
                                   : "called before init; call shmem_init or another init first");
}

struct instance *instance_reserve(void)
{
    pthread_mutex_lock(&registry_lock);
    struct instance *instance = instances;
    while (instance < instances + INSTANCES_MAX && instance->taken)
        instance++;
    if (instance < instances + INSTANCES_MAX) {
        /* A thread that chose this record earlier may still read `live`, which comes first. */
        memset(&instance->taken, 0, sizeof *instance - offsetof(struct instance, taken));
        instance->taken = true;
        instances_used += instance == instances + instances_used;
        mutex_init(&instance->lock);
        mutex_init(&instance->failure.lock);
    } else {
        error_set(EMFILE, "a process can hold %d instances; finalize one first", INSTANCES_MAX);
        instance = NULL;
    }
    pthread_mutex_unlock(&registry_lock);
    return instance;
}

static void registry_update(struct instance *instance, bool live)
{
    pthread_mutex_lock(&registry_lock);
    (live ? fast_add : fast_remove)(instance);
    instance->live = live;
    instance_chosen = live ? instance : NULL;
    ever_started = true;
    forked = false;
    struct instance *first = NULL;
    for (int i = instances_used - 1; i >= 0; i--)
        first = instances[i].live ? &instances[i] : first;
    if (!instance_default || !instance_default->live)
        instance_default = first;
    pthread_mutex_unlock(&registry_lock);
}

void instance_publish(struct instance *instance) { registry_update(instance, true); }
void instance_withdraw(struct instance *instance) { registry_update(instance, false); }

void instance_release(struct instance *instance)
{
    pthread_mutex_lock(&registry_lock);
    instance->taken = false;
    pthread_mutex_unlock(&registry_lock);
}

void instance_forget_all(void)
{
    registry_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    for (struct instance *instance = instances; instance < instances + instances_used; instance++) {
        if (instance->live) {
            heap_make_private(&instance->space.heap);
            instance->live = false;
            forked = true;
        }
    }
    instance_default = NULL;
    fast_forget();
}

bool instance_was_forked(void) { return forked; }
bool instance_has_existed(void) { return ever_started; }

void instance_at_close(struct instance *instance, void (*run)(struct instance *instance))
{
    mutex_lock(&instance->lock);
    size_t i = 0;
    while (i < COUNT_OF(instance->at_close) - 1 && instance->at_close[i] &&
           instance->at_close[i] != run)
        i++;
    instance->at_close[i] = run;
    mutex_unlock(&instance->lock);
}

void instance_run_at_close(struct instance *instance)
{
    for (size_t i = 0; i < COUNT_OF(instance->at_close) && instance->at_close[i]; i++)
        instance->at_close[i](instance);
}

void instance_free_handle(struct instance *instance, void *handle, const char *kind,
                          const char *call)
{
    if (instance->ops->retire_handle)
        instance->ops->retire_handle(instance, handle, kind, call);
    else
        free(handle);
}

static struct instance *instance_of(struct wait_policy *policy)
{
    return CONTAINER_OF(policy, struct instance, policy);
}

static int64_t policy_patience(struct wait_policy *policy)
{
    const struct instance *instance = instance_of(policy);
    /* The kernel leaves threads that yield where they are, be that three on one core and one on the
     * other (collbench, with 4 PEs). */
    if (UNLIKELY(instance->node.home < CPUS_MOST) &&
        instance->node.load->threads == instance->space.count)
        scheduler_move_home(instance->node.home);
    return node_is_crowded(&instance->node) ? 0 : PATIENCE;
}

static int policy_crowd(struct wait_policy *policy)
{
    return node_crowd(&instance_of(policy)->node);
}

static bool policy_help(struct wait_policy *policy)
{
    struct instance *instance = instance_of(policy);
    /* Nobody would finish the chunk of a helper that has died. */
    return (!instance->outlives && share_help(&instance->engine.share)) ||
           (instance->help && instance->help(instance)) ||
           (UNLIKELY(instance->transport) && transport_progress(instance->transport));
}

static bool is_gone(const struct instance *instance, int pe, uint64_t *note)
{
    int rank = instance->local_ranks[pe];
    return (rank >= 0 && node_has_left(&instance->node, rank, note)) ||
           ((rank < 0 || instance->outlives) && bootstrap_has_left(instance->bootstrap, pe, note));
}

bool instance_pe_has_left(const struct instance *instance, int pe, uint64_t *note)
{
    uint64_t unused;
    if (!instance->may_leave)
        return false;
    if (is_gone(instance, pe, note ?: &unused))
        return true;
    /* If the hub has gone with PE 0, a neighbour's failure does not reach us in any other way. */
    int rank = instance->local_ranks[pe];
    if (!instance->outlives || rank < 0 || pe == instance->pe ||
        !node_shows_failure(&instance->node, rank,
                            !instance->policy.status && is_gone(instance, 0, &unused)))
        return false;
    *(note ?: &unused) = NOTE_LOST;
    return true;
}

bool instance_has_departure(const struct instance *instance)
{
    return instance->bootstrap && bootstrap_departure(instance->bootstrap);
}

void instance_judge_departure(struct instance *instance, int64_t since, int64_t now,
                              const char *call)
{
    const struct departure *departure = bootstrap_departure(instance->bootstrap);
    if (now - departure->heard <= DEPARTURE_GRACE || now - since <= DEPARTURE_GRACE)
        return;
    if (!departure->deferred_finalize)
        error_fatal(call,
                    "PE %d exited with status %d before finalize, while others wait; "
                    "every PE must call finalize",
                    departure->pe, departure->status);
    if (!instance->is_leaving)
        error_fatal(call,
                    "PE %d finalized in a signal handler and exited, while others wait; send the "
                    "signal to every PE, or call shmem_global_exit in the handler",
                    departure->pe);
    /* This finalize meets the others at the server instead, and moves messages on meanwhile. The
     * status then ends its waits. */
    while (!bootstrap_leave(instance->bootstrap, BOOTSTRAP_FINALIZED, clock_deadline(MILLISECOND)))
        policy_help(&instance->policy);
    failure_record(instance, ECANCELED, "a PE has finalized in a signal handler");
}

static void policy_before_sleep(struct wait_policy *policy, struct wait *wait, int64_t now)
{
    DEFER_CANCELLATION;
    struct instance *instance = instance_of(policy);
    if (instance->transport)
        transport_hand_over(instance->transport);
    if (wait->call && instance_has_departure(instance))
        instance_judge_departure(instance, wait->idle_since, now, wait->call);
    if (wait->call && !(wait->has_deadline && poll_goes_on(instance, wait, now)))
        OPS_EVENT(instance->ops, sleeping, instance, wait, now);
}

void instance_open_policy(struct instance *instance)
{
    instance->policy =
        (struct wait_policy){.doorbell = node_doorbell(&instance->node, instance->space.local_rank),
                             .longest_sleep = LONGEST_SLEEP,
                             .patience = policy_patience,
                             .crowd = policy_crowd,
                             .help = policy_help,
                             .before_sleep = policy_before_sleep,
                             .timed_out = failure_time_out,
                             .timeout = instance->failure.wait_timeout};
}
