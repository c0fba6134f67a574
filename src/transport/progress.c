/* Opens the network, and keeps it moving whether or not the program calls us.
 *
 * A caller that waits makes progress itself, which is much quicker than waking a thread. So the
 * thread naps while callers do that, watches the wire while they do not, and sleeps for good once
 * nothing is held either. */
#include "base/error.h"
#include "base/system.h"
#include "transport/post.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>

/* The longest that a small operation is held, and half the longest that nobody listens. */
#define TICK MILLISECOND
/* Each tick takes the core from a caller that is making progress itself, which costs it some
 * percent (peerbench: g). So a nap grows by one tick for every 16 in a row, up to this many. */
#define NAP_TICKS_MOST 4
#define NAPS_PER_TICK 16
/* The hub's word on a lost PE, or on the job's orderly end, comes first if it comes. */
#define LOSS_GRACE SECOND

static void note_lost(void *user, int pe, const char *why)
{
    struct remote *remote = user;
    if (remote->lost.since)
        return;
    remote->lost.pe = pe;
    remote->lost.since = clock_now();
    snprintf(remote->lost.why, sizeof remote->lost.why, "%s", why);
}

/* The lock is held. */
static bool turn(struct remote *remote, bool flush)
{
    if (flush && atomic_load_explicit(&remote->holding, memory_order_relaxed))
        post_seal_all(remote);
    post_dispatch(remote);
    if (!remote->operations->progress(remote->wire))
        return false;
    post_dispatch(remote);
    doorbell_ring(remote->plan.policy->doorbell);
    return true;
}

static bool take_turn(struct remote *remote, bool flush)
{
    atomic_store_explicit(&remote->polled, true, memory_order_relaxed);
    if (pthread_mutex_trylock(&remote->lock))
        return false;
    bool moved = turn(remote, flush);
    pthread_mutex_unlock(&remote->lock);
    /* Whatever we left half done, the thread must get to see. */
    if (UNLIKELY(moved && remote->state == THREAD_SLEEPS))
        progress_remind(remote);
    return moved;
}

bool remote_progress(struct remote *remote) { return take_turn(remote, true); }
void progress_listen(struct remote *remote) { take_turn(remote, false); }

static void wake_from(struct remote *remote, enum thread_state state)
{
    if (atomic_compare_exchange_strong(&remote->state, &state, THREAD_WATCHES))
        eventfd_write(remote->alarm, 1);
}

void progress_remind(struct remote *remote)
{
    remote->reminded = true;
    wake_from(remote, THREAD_SLEEPS);
}

void remote_hand_over(struct remote *remote)
{
    remote->polled = false;
    wake_from(remote, THREAD_NAPS);
}

/* Returns the wire's descriptor, or -1 if there is more to do at once. */
static int attend(struct remote *remote, bool recently_busy)
{
    pthread_mutex_lock(&remote->lock);
    int descriptor = turn(remote, true) ? -1 : remote->operations->arm(remote->wire);
    int64_t lost = remote->lost.since;
    /* Set under the lock, so whoever holds something next sees that we must be woken. */
    remote->state =
        descriptor < 0 || recently_busy || lost || remote->backlog ? THREAD_WATCHES : THREAD_SLEEPS;
    pthread_mutex_unlock(&remote->lock);
    if (lost && clock_now() - lost > LOSS_GRACE)
        error_fatal("network", "PE %d is lost: %s; check the network, and UCX_NET_DEVICES",
                    remote->lost.pe, remote->lost.why);
    return descriptor;
}

static void *progress_run(void *argument)
{
    struct remote *remote = argument;
    for (size_t naps = 0; !remote->stopping;) {
        struct pollfd sources[] = {{remote->alarm, POLLIN, 0}, {-1, POLLIN, 0}};
        /* A nap is announced first, so that a hand-over either sees it or is seen. */
        remote->state = THREAD_NAPS;
        if (atomic_exchange(&remote->polled, false)) {
            remote_flush(remote);
            naps++;
        } else {
            naps = 0;
            remote->state = THREAD_WATCHES;
            if ((sources[1].fd = attend(remote, atomic_exchange(&remote->reminded, false))) < 0)
                continue;
        }
        struct timespec tick =
            clock_timespec((int64_t)size_min(1 + naps / NAPS_PER_TICK, NAP_TICKS_MOST) * TICK);
        ppoll(sources, COUNT_OF(sources), remote->state == THREAD_SLEEPS ? NULL : &tick, NULL);
        if (sources[0].revents)
            eventfd_read(remote->alarm, &(eventfd_t){0});
    }
    return NULL;
}

/* Addresses differ in length, so the PEs first agree on the longest. */
static int exchange_cards(struct remote *remote, struct link *link)
{
    size_t npes = (size_t)remote->plan.npes, bytes;
    const void *address = remote->operations->address(remote->wire, &bytes);
    uint32_t length = (uint32_t)bytes, *lengths = error_calloc(npes, sizeof length, "init");
    int status = link_gather(link, &length, sizeof length, lengths);
    for (size_t pe = 0; pe < npes; pe++)
        length = lengths[pe] > length ? lengths[pe] : length;
    free(lengths);
    if (status)
        return status;

    remote->card_bytes = sizeof remote->token + length;
    remote->cards = error_calloc(npes + 1, remote->card_bytes, "init");
    char *mine = remote->cards + npes * remote->card_bytes;
    memcpy(mine, &remote->token, sizeof remote->token);
    memcpy(mine + sizeof remote->token, address, bytes);
    return link_gather(link, mine, remote->card_bytes, remote->cards);
}

int remote_open(struct remote **opened, struct link *link, const struct remote_plan *plan)
{
    static const struct wire_handlers handlers = {inbox_receive, post_sent, note_lost};
    struct remote *remote = *opened = error_calloc(1, sizeof *remote, "init");
    remote->plan = *plan;
    remote->peers = error_calloc((size_t)plan->npes, sizeof(void *), "init");
    pthread_mutex_init(&remote->lock, NULL);
    STAILQ_INIT(&remote->outbox);
    system_random(&remote->token, sizeof remote->token);
    if ((remote->alarm = system_descriptor_own(eventfd(0, EFD_CLOEXEC))) < 0)
        return error_set_errno("cannot create an event descriptor");

    /* Connections are made on first use, so a low limit may never be met. */
    system_reserve_descriptors(2 * plan->npes);
    struct wire_plan wire = {plan->npes, plan->loopback, &handlers, remote};
    int status = wire_open(&wire, &remote->operations, &remote->wire);
    if (!status)
        status = exchange_cards(remote, link);
    if (!status)
        status = system_thread_start(&remote->thread, "isomem-network", progress_run, remote);
    remote->running = !status;
    return status;
}

void remote_stop(struct remote *remote)
{
    if (!remote->running)
        return;
    remote->running = false;
    remote->stopping = true;
    eventfd_write(remote->alarm, 1);
    pthread_join(remote->thread, NULL);
}

void remote_close(struct remote *remote)
{
    remote_stop(remote);
    if (remote->wire)
        remote->operations->close(remote->wire);
    post_free_all(remote);
    system_descriptor_close(remote->alarm);
    free(remote->cards);
    free(remote);
}
