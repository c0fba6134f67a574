#include "gpu/proxy.h"

#include "base/system.h"
#include "gpu/service.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#define RINGS_LEAST 8
/* With many rings their slots are smaller, so that they pin no more than this. */
#define SLOTS_BYTES_MOST (64 * MIB)
/* Kernels ring no doorbell, so the first request after a long pause waits up to this long. */
#define LONGEST_SLEEP (500 * MICROSECOND)

/* The proxy's side of one ring. */
struct consumer {
    const struct isomem_rings *set;
    unsigned index; /* in the set */
    uint64_t sent;  /* tickets, and so is the next */
    uint64_t completed;
    /* The PE of each request; the slot itself may be reused under a thread that only looks on. */
    _Atomic int pes[ISOMEM_RING_SLOTS];
    struct {
        struct messenger_request request, answer;
    } messages[ISOMEM_RING_SLOTS];
    struct {
        uint64_t completed;
        int64_t since;
    } watched; /* the watching thread's */
};

struct proxy {
    struct gpu *gpu;
    struct messenger messenger;
    struct service service;
    char *memory; /* pinned: the service's slots, the rings' slots, the rings, and the inbox */
    size_t bytes;
    bool is_pinned, is_running;
    struct isomem_rings kernel_rings, host_ring; /* with the host's addresses */
    struct isomem_ring_producers host_producers;
    struct isomem_ring_totals host_totals;
    struct wait_policy policy;
    pthread_t thread;
    _Atomic bool stopping;
    unsigned count;
    struct consumer consumers[]; /* the kernels' rings, and then the host's */
};

unsigned proxy_ring_count(const struct gpu_request *request)
{
    size_t count = RINGS_LEAST;
    for (size_t engine = 0; engine < ISOMEM_CUDA_ENGINES; engine++)
        count = size_max(count, request->queues[engine]);
    return (unsigned)count;
}

const struct isomem_rings *proxy_host_ring(const struct gpu *gpu) { return &gpu->proxy->host_ring; }

void proxy_wake(void) { doorbell_ring(&messenger_doorbell); }

static struct isomem_ring *ring_of(const struct consumer *consumer)
{
    return &consumer->set->rings[consumer->index];
}

/* ---- The thread ---- */

static bool only_targets(const struct consumer *consumer, int pe)
{
    for (uint64_t ticket = consumer->completed; ticket < consumer->sent; ticket++)
        if (consumer->pes[ticket % ISOMEM_RING_SLOTS] != pe)
            return false;
    return true;
}

static bool send_next(struct proxy *proxy, struct consumer *consumer)
{
    if (!isomem_ring_is_posted(ring_of(consumer), consumer->sent))
        return false;
    size_t slot = consumer->sent % ISOMEM_RING_SLOTS;
    struct isomem_ring_request *request = isomem_ring_slot(consumer->set, consumer->index, slot);
    /* After a failure kernels no longer wait for a slot, so what it holds means nothing. */
    if (proxy->gpu->instance->policy.status ||
        (request->ordered && !only_targets(consumer, request->pe)))
        return false;
    int tag = SERVICE_TAG + 1 + (int)((consumer - proxy->consumers) * ISOMEM_RING_SLOTS + slot);
    ((struct service_header *)request)->answer_tag = tag;
    consumer->pes[slot] = request->pe;
    messenger_receive(&proxy->messenger, &consumer->messages[slot].answer, request->pe, tag,
                      isomem_ring_data(request, request->skew), service_answer_bytes(request));
    messenger_send(&proxy->messenger, &consumer->messages[slot].request, request->pe, SERVICE_TAG,
                   request, service_message_bytes(request));
    consumer->sent++;
    return true;
}

static bool complete_next(struct proxy *proxy, struct consumer *consumer)
{
    __auto_type messages = &consumer->messages[consumer->completed % ISOMEM_RING_SLOTS];
    const struct instance *instance = proxy->gpu->instance;
    if (consumer->completed == consumer->sent || !messenger_is_done(&messages->answer) ||
        !messenger_is_done(&messages->request) || instance->policy.status)
        return false;
    isomem_ring_complete(ring_of(consumer), ++consumer->completed);
    doorbell_ring(instance->policy.doorbell);
    return true;
}

static bool advance(struct proxy *proxy)
{
    bool moved = false;
    for (struct consumer *consumer = proxy->consumers; consumer < proxy->consumers + proxy->count;
         consumer++) {
        while (complete_next(proxy, consumer))
            moved = true;
        while (send_next(proxy, consumer))
            moved = true;
    }
    return service_advance(&proxy->service) || moved;
}

static struct instance *instance_of(struct wait_policy *policy)
{
    return CONTAINER_OF(policy, struct proxy, policy)->gpu->instance;
}

static int64_t policy_patience(struct wait_policy *policy)
{
    struct wait_policy *theirs = &instance_of(policy)->policy;
    return theirs->patience(theirs);
}

static int policy_crowd(struct wait_policy *policy)
{
    struct wait_policy *theirs = &instance_of(policy)->policy;
    return theirs->crowd(theirs);
}

static void policy_before_sleep(struct wait_policy *policy, struct wait *wait, int64_t now)
{
    (void)wait, (void)now;
    if (instance_of(policy)->transport)
        transport_hand_over(instance_of(policy)->transport);
}

static void *run(void *argument)
{
    struct proxy *proxy = argument;
    struct instance *instance = instance_chosen = proxy->gpu->instance;
    while (!proxy->stopping && !instance->policy.status) {
        /* Once this thread sleeps, the transport's own listens, and its callbacks wake this one. */
        struct wait wait = wait_begin(&proxy->policy, NULL);
        WAIT_UNTIL(&wait, proxy->stopping || instance->policy.status || advance(proxy) ||
                              messenger_progress(&proxy->messenger, !wait.armed));
    }
    return NULL;
}

/* ---- Opening and closing ---- */

static int make_rings(struct proxy *proxy)
{
    struct gpu *gpu = proxy->gpu;
    size_t count = proxy->count - 1, slot_bytes = SERVICE_SLOT_BYTES;
    while (count * ISOMEM_RING_SLOTS * slot_bytes > SLOTS_BYTES_MOST)
        slot_bytes /= 2;
    size_t host_slots = SERVICE_SLOTS * SERVICE_SLOT_BYTES;
    size_t kernel_slots = host_slots + ISOMEM_RING_SLOTS * SERVICE_SLOT_BYTES;
    size_t rings = kernel_slots + count * ISOMEM_RING_SLOTS * slot_bytes;
    size_t inbox = rings + proxy->count * sizeof(struct isomem_ring);
    proxy->bytes = size_round_up(inbox + sizeof(struct isomem_cuda_inbox), system_page_size());
    /* Not CUDA's memory, which the program's exit would take from under the thread. */
    char *memory =
        mmap(NULL, proxy->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return error_set_errno("cannot map %zu bytes for the GPU's rings", proxy->bytes);
    proxy->memory = memory;
    /* After a fork our next store would go to a copy of the page, which the GPU does not see. */
    if (madvise(memory, proxy->bytes, MADV_DONTFORK))
        return error_set_errno("cannot keep the GPU's rings from child processes with madvise()");
    void *pinned;
    int status = gpu->driver->pin(memory, proxy->bytes, &pinned);
    if (status)
        return status;
    proxy->is_pinned = true;

    char *for_kernels = pinned;
    unsigned overhead = (unsigned)isomem_ring_slot_bytes(0);
    struct isomem_rings *view = &gpu->view.rings;
    view->count = (unsigned)count;
    view->chunk = (unsigned)slot_bytes - overhead;
    view->rings = (struct isomem_ring *)(for_kernels + rings);
    view->slots = for_kernels + kernel_slots;
    proxy->kernel_rings =
        (struct isomem_rings){view->count, view->chunk, (struct isomem_ring *)(memory + rings),
                              .slots = memory + kernel_slots};
    proxy->host_ring = (struct isomem_rings){1,
                                             SERVICE_SLOT_BYTES - overhead,
                                             proxy->kernel_rings.rings + count,
                                             memory + host_slots,
                                             &proxy->host_producers,
                                             &proxy->host_totals};
    gpu->view.inbox = (struct isomem_cuda_inbox *)(for_kernels + inbox);
    proxy->service = (struct service){gpu, &proxy->messenger, memory, for_kernels,
                                      .inbox = {gpu, .shared = (void *)(memory + inbox)}};
    for (unsigned i = 0; i < proxy->count; i++) {
        proxy->consumers[i].set = i < count ? &proxy->kernel_rings : &proxy->host_ring;
        proxy->consumers[i].index = i < count ? i : 0;
    }
    return 0;
}

int proxy_open(struct gpu *gpu)
{
    unsigned count = proxy_ring_count(&gpu->request) + 1;
    struct proxy *proxy = gpu->proxy =
        error_calloc(1, sizeof *proxy + count * sizeof *proxy->consumers, PROXY_CALL);
    proxy->gpu = gpu;
    proxy->count = count;
    proxy->policy = (struct wait_policy){.doorbell = &messenger_doorbell,
                                         .longest_sleep = LONGEST_SLEEP,
                                         .patience = policy_patience,
                                         .crowd = policy_crowd,
                                         .before_sleep = policy_before_sleep};
    proxy->messenger.instance = gpu->instance;
    int status = make_rings(proxy)
                     ?: service_open(&proxy->service)
                     ?: system_thread_start(&proxy->thread, "isomem-proxy", run, proxy);
    proxy->is_running = !status;
    return status;
}

void proxy_stop(struct gpu *gpu)
{
    struct proxy *proxy = gpu->proxy;
    if (!proxy || !proxy->is_pinned)
        return;
    proxy->stopping = true;
    doorbell_ring_surely(&messenger_doorbell);
    if (proxy->is_running)
        pthread_join(proxy->thread, NULL);
    for (unsigned i = 0; i < proxy->count; i++) {
        for (size_t slot = 0; slot < ISOMEM_RING_SLOTS; slot++) {
            messenger_finish(&proxy->messenger, &proxy->consumers[i].messages[slot].request);
            messenger_finish(&proxy->messenger, &proxy->consumers[i].messages[slot].answer);
        }
    }
    service_close(&proxy->service);
}

void proxy_close(struct gpu *gpu, bool entered)
{
    struct proxy *proxy = gpu->proxy;
    if (!proxy)
        return;
    if (proxy->is_pinned && entered) {
        /* The kernel that serves the inbox may still be under way. */
        gpu->driver->synchronize_stream(gpu->device.proxy_stream);
        gpu->driver->unpin(proxy->memory);
    }
    if (proxy->memory)
        munmap(proxy->memory, proxy->bytes);
    free(proxy);
    gpu->proxy = NULL;
}

/* ---- For other threads ---- */

static uint64_t completed_of(const struct consumer *consumer)
{
    /* Pairs with the release in isomem_ring_complete(). */
    return ISOMEM_RING_LOAD(&ring_of(consumer)->completed);
}

static int oldest_target(const struct consumer *consumer)
{
    return consumer->pes[completed_of(consumer) % ISOMEM_RING_SLOTS];
}

static const void *describe(const void *consumer, char *text, size_t room)
{
    snprintf(text, room, "PE %d has not answered a request for GPU memory",
             oldest_target(consumer));
    return NULL;
}

int proxy_await(const struct gpu *gpu, unsigned ring, uint64_t end, const char *call)
{
    const struct consumer *consumer = &gpu->proxy->consumers[ring];
    struct wait wait = instance_wait(gpu->instance, call);
    wait_describe(&wait, describe, consumer);
    return WAIT_UNTIL(&wait, completed_of(consumer) >= end);
}

int proxy_drain(const struct gpu *gpu, bool with_kernels, const char *call)
{
    const struct proxy *proxy = gpu->proxy;
    if (!proxy)
        return 0;
    int status = 0;
    for (unsigned i = with_kernels ? 0 : proxy->count - 1; i < proxy->count && !status; i++) {
        uint64_t end = isomem_ring_posted_end(ring_of(&proxy->consumers[i]));
        if (completed_of(&proxy->consumers[i]) < end) {
            proxy_wake();
            status = proxy_await(gpu, i, end, call);
        }
    }
    return status;
}

int proxy_find_overdue(const struct gpu *gpu, int64_t timeout)
{
    int64_t now = clock_now();
    for (unsigned i = 0; gpu->proxy && i < gpu->proxy->count; i++) {
        struct consumer *consumer = &gpu->proxy->consumers[i];
        uint64_t completed = completed_of(consumer);
        if (isomem_ring_posted_end(ring_of(consumer)) <= completed)
            consumer->watched.since = 0;
        else if (!consumer->watched.since || completed != consumer->watched.completed)
            consumer->watched.since = now;
        else if (now - consumer->watched.since > timeout)
            return oldest_target(consumer);
        consumer->watched.completed = completed;
    }
    return -1;
}

bool proxy_is_held_up(const struct gpu *gpu, int64_t time)
{
    int64_t since = gpu->proxy ? gpu->proxy->service.waiting_since : 0;
    return since && clock_now() - since >= time;
}
