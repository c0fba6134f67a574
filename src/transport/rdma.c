#include "transport/rdma.h"

#include "base/cpus.h"
#include "base/error.h"
#include "base/system.h"
#include "boot/bootstrap.h"
#include "transport/packets.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* How often the thread looks at transfers that their issuers have left, and at those that a signal
 * waits for. It sleeps after some ticks with none, but still answers UCX's keep-alive messages. */
#define TICK MILLISECOND
#define SIGNAL_TICK (100 * MICROSECOND)
#define IDLE_TICKS 16
#define IDLE_SLEEP (5 * SECOND)

/* A bit for each worker on which this thread has left a transfer. */
static THREAD_LOCAL uint64_t own_workers;

static struct rdma *rdma_of(struct transport *transport)
{
    return CONTAINER_OF(transport, struct rdma, base);
}

/* NULL from the first that does not exist. */
static struct rdma_worker *worker_at(const struct rdma *rdma, size_t index)
{
    return index < RDMA_WORKERS_MAX ? rdma->workers[index] : NULL;
}

int rdma_halt(struct rdma *rdma)
{
    for (size_t i = 0; worker_at(rdma, i); i++)
        worker_halt(rdma->workers[i]);
    return packets_halt(packets_of(rdma->packets));
}

void rdma_explain(struct rdma *rdma, enum detour detour, int pe)
{
    static const char *const reasons[] = {
        [DETOUR_SPARSE] = "the object is sparse, or within 2 MiB of where a sparse one has been",
        [DETOUR_REGION] = "that PE cannot pin the object; check 'ulimit -l' there",
        [DETOUR_BUFFER] =
            "the local buffer cannot be pinned; it is read-only, or check 'ulimit -l'",
        [DETOUR_NEIGHBOUR] = "the local buffer is in another PE's heap",
        [DETOUR_PEER] = "UCX has no remote reads and writes towards that PE",
        [DETOUR_WORKER] = "UCX cannot make another worker; check 'ulimit -l' and 'ulimit -n'"};
    if (UNLIKELY(rdma->base.plan.settings->debug) &&
        !(atomic_fetch_or(&rdma->explained, 1U << detour) & 1U << detour))
        error_warn("network", "a transfer with PE %d goes by messages: %s", pe, reasons[detour]);
}

/* ---- Progress ---- */

static void check_alarm(const struct rdma *rdma)
{
    if (system_descriptor_check(rdma->alarm, "means of waking its RDMA thread"))
        error_fatal("network", "%s", error_text());
}

static void wake_thread(const struct rdma *rdma)
{
    check_alarm(rdma);
    eventfd_write(rdma->alarm, 1);
}

void rdma_leave_behind(struct rdma_worker *worker)
{
    struct rdma *rdma = worker->rdma;
    own_workers |= UINT64_C(1) << worker->index;
    /* The thread sets this before its last look at the workers, for which it takes their locks. */
    if (UNLIKELY(rdma->sleeping) && atomic_exchange(&rdma->sleeping, false))
        wake_thread(rdma);
}

/* Returns how soon the workers need another look, or 0 if they do not. */
static int64_t attend(struct rdma *rdma, bool before_sleep)
{
    int64_t tick = 0;
    for (size_t i = 0; worker_at(rdma, i); i++) {
        struct rdma_worker *worker = rdma->workers[i];
        if (before_sleep && !worker_lock(worker))
            worker_unlock(worker);
        if (before_sleep || worker->transfer_count)
            while (worker_progress(worker) && !rdma->stopping) {}
        if (worker->transfer_count && tick != SIGNAL_TICK)
            tick = worker->signal_count ? SIGNAL_TICK : TICK;
    }
    return tick;
}

static void *run_thread(void *argument)
{
    struct rdma *rdma = argument;
    for (int idle = IDLE_TICKS; !rdma->stopping && !rdma_checked(rdma, rdma_status(rdma));) {
        bool sleeps = idle >= IDLE_TICKS;
        rdma->sleeping = sleeps;
        int64_t tick = attend(rdma, sleeps);
        idle = tick ? 0 : idle + !sleeps;
        struct timespec span = clock_timespec(tick ?: sleeps ? IDLE_SLEEP : TICK);
        if (ppoll(&(struct pollfd){rdma->alarm, POLLIN, 0}, 1, &span, NULL) > 0) {
            check_alarm(rdma);
            eventfd_read(rdma->alarm, &(eventfd_t){0});
            idle = 0;
        }
    }
    return NULL;
}

/* The default context's stream of tiny operations ends where its PE waits. */
static void end_stream(const struct rdma *rdma)
{
    struct rdma_worker *worker = rdma->workers[0];
    if (atomic_load_explicit(&worker->tiny, memory_order_relaxed))
        atomic_store_explicit(&worker->tiny, 0, memory_order_relaxed);
}

static bool rdma_progress(struct transport *transport)
{
    struct rdma *rdma = rdma_of(transport);
    rdma_checked(rdma, rdma_status(rdma));
    bool moved = transport_progress(rdma->packets);
    for (uint64_t left = own_workers; left; left &= left - 1) {
        struct rdma_worker *worker = rdma->workers[__builtin_ctzll(left)];
        if (worker && worker->transfer_count)
            moved |= worker_progress(worker);
    }
    return moved;
}

static void rdma_push(struct transport *transport)
{
    end_stream(rdma_of(transport));
    transport_push(rdma_of(transport)->packets);
}

static void rdma_hand_over(struct transport *transport)
{
    transport_hand_over(rdma_of(transport)->packets);
}

static void rdma_send(struct transport *transport, const struct transport_packet *packet)
{
    transport_send(rdma_of(transport)->packets, packet);
}

static void rdma_dispatch(struct transport *transport)
{
    transport_dispatch(rdma_of(transport)->packets);
}

/* ---- Opening and closing ---- */

/* A context gets the worker that the fewest have. The first, the default context, keeps its own. */
static struct transport_context *rdma_context_open(struct transport *transport, bool is_private)
{
    struct rdma *rdma = rdma_of(transport);
    pthread_mutex_lock(&rdma->lock);
    struct rdma_worker *worker = rdma->workers[0];
    for (size_t i = 1; i < rdma->workers_most && worker->contexts; i++) {
        if (!rdma->workers[i])
            rdma->workers[i] = worker_create(rdma, i);
        if (i == 1 || rdma->workers[i]->contexts < worker->contexts)
            worker = rdma->workers[i];
    }
    worker->contexts++;
    pthread_mutex_unlock(&rdma->lock);
    struct rdma_context *context = error_calloc(1, sizeof *context, "network");
    /* Coalescing takes the packets' lock, which a private context is meant to avoid. */
    *context = (struct rdma_context){{transport->ops, transport}, worker, !is_private};
    return &context->base;
}

static void rdma_context_close(struct transport_context *base)
{
    struct rdma_context *context = CONTAINER_OF(base, struct rdma_context, base);
    struct rdma *rdma = rdma_of(base->transport);
    pthread_mutex_lock(&rdma->lock);
    context->worker->contexts--;
    pthread_mutex_unlock(&rdma->lock);
    free(context);
}

static void rdma_stop(struct transport *transport)
{
    struct rdma *rdma = rdma_of(transport);
    if (rdma->running) {
        rdma->running = false;
        rdma->stopping = true;
        wake_thread(rdma);
        pthread_join(rdma->thread, NULL);
    }
    transport_stop(rdma->packets);
}

static void rdma_close(struct transport *transport)
{
    struct rdma *rdma = rdma_of(transport);
    rdma_stop(transport);
    for (size_t i = 0; worker_at(rdma, i); i++)
        worker_destroy(rdma->workers[i]);
    transport_context_close(rdma->packet_context);
    transport_close(rdma->packets);
    regions_close(rdma);
    rdma->operations->release(rdma->device);
    system_descriptor_close(rdma->alarm);
    pthread_mutex_destroy(&rdma->lock);
    free(rdma);
}

static const struct transport_ops rdma_ops = {
    .put = rdma_put,
    .put_signal = rdma_put_signal,
    .get = rdma_get,
    .atomic = rdma_atomic,
    .fence = rdma_fence,
    .flush = rdma_flush,
    .send = rdma_send,
    .dispatch = rdma_dispatch,
    .push = rdma_push,
    .progress = rdma_progress,
    .hand_over = rdma_hand_over,
    .context_open = rdma_context_open,
    .context_close = rdma_context_close,
    .stop = rdma_stop,
    .close = rdma_close,
};

/* A worker pins tens of MiB, so there is one for the default context, and one for each CPU that
 * this PE can expect. */
static size_t count_workers(const struct rdma *rdma)
{
    size_t cpus =
        size_divide_up((size_t)sysconf(_SC_NPROCESSORS_ONLN), (size_t)rdma->base.plan.space->count);
    struct cpus allowed;
    cpus = size_min(cpus, (size_t)cpus_allowed(&allowed));
    return size_min(size_min(1 + cpus, RDMA_WORKERS_MAX), rdma->device->workers_most);
}

static int wrap(struct transport **transport, const struct rdma_operations *operations,
                struct rdma_device *device)
{
    struct rdma *rdma = error_calloc(1, sizeof *rdma, "init");
    rdma->packets = *transport;
    rdma->base = (struct transport){&rdma_ops, rdma->packets->plan};
    rdma->packet_context = transport_context_open(rdma->packets, false);
    rdma->operations = operations;
    rdma->device = device;
    pthread_mutex_init(&rdma->lock, NULL);
    rdma->workers_most = count_workers(rdma);
    rdma->workers[0] = worker_create(rdma, 0);
    *transport = &rdma->base;
    if ((rdma->alarm = system_descriptor_own(eventfd(0, EFD_CLOEXEC))) < 0)
        return error_set_errno("cannot create an event descriptor");
    int status =
        regions_open(rdma) ?: system_thread_start(&rdma->thread, "isomem-rdma", run_thread, rdma);
    rdma->running = !status;
    return status;
}

/* Gives the first PE that cannot use RDMA, or UINT64_MAX; and says what the user should know. */
static int agree(const struct transport_plan *plan, const struct rdma_device *device,
                 uint64_t *unable)
{
    if (*device->why_not && plan->settings->rdma == CHOICE_ON)
        return error_set(ENODEV, "ISOMEM_RDMA is on, but %s", device->why_not);
    uint64_t pe = (uint64_t)plan->pe;
    uint64_t first[] = {*device->why_not ? pe : UINT64_MAX,
                        device->lacks_locked_memory ? pe : UINT64_MAX};
    int status = bootstrap_fence(plan->bootstrap, first, COUNT_OF(first));
    if (status)
        return status;
    *unable = first[0];
    if (first[1] == pe)
        error_warn("network", "using TCP, because %s", device->why_not);
    if (!plan->settings->debug)
        return 0;
    if (*device->why_not)
        error_warn("network", "puts and gets go by messages: %s", device->why_not);
    else if (*unable != UINT64_MAX)
        error_warn("network", "puts and gets go by messages: PE %d cannot use RDMA", (int)*unable);
    else
        error_warn("network",
                   "puts and gets go by RDMA: UCX has remote reads and writes on all PEs");
    return 0;
}

int rdma_open(struct transport **transport)
{
    struct packets *packets = packets_of(*transport);
    const struct rdma_operations *operations = packets->operations->rdma;
    int status = packets_lock(packets);
    if (status)
        return status;
    struct rdma_device *device = operations->hold(packets->wire);
    packets_unlock(packets);
    uint64_t unable = 0;
    status = agree(&packets->base.plan, device, &unable);
    if (!status && unable == UINT64_MAX)
        return wrap(transport, operations, device);
    operations->release(device);
    return status;
}
