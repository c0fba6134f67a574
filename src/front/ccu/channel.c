#include "front/ccu/channel.h"

#include "core/wait_until.h"
#include "team/symmetric.h"

#include <errno.h>
#include <stdlib.h>

/* A reduction locks one stripe of the target at a time, so writers to other parts go on. A stripe
 * is long enough to hide the two round trips that it costs over a network. */
#define STRIPE_BYTES (256 * KIB)
#define STRIPE_LOCKS 64

struct mailbox {
    _Alignas(CACHE_LINE) uint64_t notifies[CHANNEL_NOTIFIES];
    _Atomic uint64_t open;
};

struct endpoint_shared {
    struct {
        _Alignas(CACHE_LINE) uint64_t held;
    } stripes[STRIPE_LOCKS];
    _Atomic uint64_t region_count;
    struct range regions[ENDPOINT_REGIONS]; /* places */
    struct mailbox mailboxes[];             /* by the PE that writes to it */
};

static void channel_release(void *object)
{
    struct channel *channel = object;
    free(channel->peers.regions);
    free(channel);
}

static void endpoint_release(void *object)
{
    struct die_endpoint *endpoint = object;
    free(endpoint->own.regions);
    free(endpoint->channels);
    free(endpoint);
}

int endpoint_create(uint32_t die, uint64_t *handle, const char *call)
{
    struct instance *instance = instance_current(call);
    size_t npes = (size_t)instance->npes;
    struct heap_request request = {
        .bytes = sizeof(struct endpoint_shared) + npes * sizeof(struct mailbox), .zeroed = true};
    struct endpoint_shared *shared = symmetric_allocate(&request, call);
    if (!shared)
        return error_set(ENOMEM, "an endpoint needs %zu bytes of the symmetric heap; enlarge it",
                         request.bytes);
    struct die_endpoint *endpoint = error_calloc(1, sizeof *endpoint, call);
    *endpoint = (struct die_endpoint){
        .registered = {.kind = REGISTRY_ENDPOINT, .instance = instance, endpoint_release},
        .die = die,
        .shared = shared,
        .own.regions = error_calloc(ENDPOINT_REGIONS, sizeof(struct range), call),
        .channels = error_calloc(npes, sizeof(struct channel *), call)};
    registry_lock();
    registry_add(&endpoint->registered);
    *handle = endpoint->registered.handle;
    registry_unlock();
    return 0;
}

void endpoint_destroy(struct die_endpoint *endpoint, const char *call)
{
    registry_lock();
    registry_remove(&endpoint->registered);
    for (int pe = 0; pe < endpoint->registered.instance->npes; pe++) {
        struct channel *channel = endpoint->channels[pe];
        if (channel) {
            registry_remove(&channel->registered);
            context_destroy(channel->context, call);
            channel_release(channel);
        }
    }
    registry_unlock();
    symmetric_free(endpoint->shared, call);
    endpoint_release(endpoint);
}

static bool regions_hold(struct region_list *list, uint64_t start, size_t bytes)
{
    if (list->count && range_holds(list->regions[list->recent], start, bytes))
        return true;
    for (size_t i = 0; i < list->count; i++) {
        if (range_holds(list->regions[i], start, bytes)) {
            list->recent = i;
            return true;
        }
    }
    return false;
}

bool endpoint_holds(struct die_endpoint *endpoint, uint64_t address, size_t bytes)
{
    return regions_hold(&endpoint->own, address, bytes);
}

int endpoint_register(struct die_endpoint *endpoint, const void *address, size_t bytes)
{
    struct space *space = &endpoint->registered.instance->space;
    if (!address)
        return error_set(EFAULT, "the address is a null pointer");
    if (!bytes || bytes > UINTPTR_MAX - (uintptr_t)address)
        return error_set(EINVAL, "%zu bytes at %p is no range of memory", bytes, address);
    if (range_holds(space->segments[SEGMENT_HEAP].range, (uintptr_t)address, 1)) {
        size_t size = 0;
        const char *block = heap_find(&space->heap, address, &size);
        if (!block ||
            !range_holds((struct range){(uintptr_t)block, size}, (uintptr_t)address, bytes))
            return error_set(EFAULT,
                             "%zu bytes at %p are not inside one allocation of the symmetric "
                             "heap; the one there has %zu bytes",
                             bytes, address, block ? size : 0);
    }
    if (endpoint_holds(endpoint, (uintptr_t)address, bytes))
        return 0;
    if (endpoint->own.count == ENDPOINT_REGIONS)
        return error_set(ENOSPC,
                         "the endpoint has %d ranges, and can have no more; register "
                         "fewer and larger ones",
                         ENDPOINT_REGIONS);
    endpoint->own.regions[endpoint->own.count++] = (struct range){(uintptr_t)address, bytes};

    uint64_t symaddr = space_symaddr(space, address, bytes);
    if (symaddr != SYMADDR_NONE) {
        struct endpoint_shared *shared = endpoint->shared;
        shared->regions[shared->region_count] = (struct range){symaddr, bytes};
        /* Pairs with the fetch in channel_learn(). */
        shared->region_count++;
    }
    return 0;
}

static void channel_update(struct channel *channel, void *word, enum atomic_kind kind,
                           uint64_t value, const char *call)
{
    rma_atomic(channel->context, word, &(struct atomic_op){kind, sizeof value, value, 0}, NULL,
               channel->pe, RMA_NBI | RMA_ORDERED, call);
}

/* The one that we write to at the peer. */
static struct mailbox *channel_outbox(const struct channel *channel)
{
    return &channel->endpoint->shared->mailboxes[channel->registered.instance->pe];
}

static struct mailbox *channel_inbox(const struct channel *channel)
{
    return &channel->endpoint->shared->mailboxes[channel->pe];
}

int channel_open(struct die_endpoint *endpoint, int pe, uint64_t *handle, const char *call)
{
    struct instance *instance = endpoint->registered.instance;
    if (pe < 0 || pe >= instance->npes)
        return error_set(EINVAL, "PE %d is out of range; the job has PEs 0 to %d", pe,
                         instance->npes - 1);
    if (!endpoint->channels[pe]) {
        struct context_plan plan = {.networked =
                                        instance->context.local_ranks == instance->no_local_ranks};
        struct context *context = context_create(instance, &plan);
        if (!context)
            return -ENOSPC;
        struct channel *channel = endpoint->channels[pe] = error_calloc(1, sizeof *channel, call);
        *channel = (struct channel){
            .registered = {.kind = REGISTRY_CHANNEL, .instance = instance, channel_release},
            .endpoint = endpoint,
            .pe = pe,
            .context = context};
        registry_add(&channel->registered);
        channel_update(channel, (void *)&channel_outbox(channel)->open, ATOMIC_SET, 1, call);
        context_quiet_pe(context, pe, call);
    }
    *handle = endpoint->channels[pe]->registered.handle;
    return instance_status(instance);
}

bool channel_is_ready(const struct channel *channel) { return channel_inbox(channel)->open; }

/* Brings our copy of the peer's list up to date. */
static void channel_learn(struct channel *channel, const char *call)
{
    struct endpoint_shared *shared = channel->endpoint->shared;
    uint64_t count;
    rma_atomic(channel->context, (void *)&shared->region_count,
               &(struct atomic_op){.kind = ATOMIC_FETCH, sizeof count}, &count, channel->pe,
               RMA_BLOCKING, call);
    count = size_min(count, ENDPOINT_REGIONS);
    if (count <= channel->peers.count)
        return;
    free(channel->peers.regions);
    channel->peers =
        (struct region_list){error_calloc(count, sizeof(struct range), call), count, 0};
    rma_get(channel->context, channel->peers.regions, shared->regions, count * sizeof(struct range),
            channel->pe, RMA_BLOCKING, call);
}

bool channel_reaches(struct channel *channel, uint64_t address, size_t bytes, const char *call)
{
    uint64_t symaddr = space_symaddr(&channel->registered.instance->space, (void *)address, bytes);
    if (symaddr == SYMADDR_NONE)
        return false;
    if (regions_hold(&channel->peers, symaddr, bytes))
        return true;
    channel_learn(channel, call);
    return regions_hold(&channel->peers, symaddr, bytes);
}

void channel_notify(struct channel *channel, unsigned index, const char *call)
{
    channel_update(channel, &channel_outbox(channel)->notifies[index], ATOMIC_ADD, 1, call);
}

void channel_await(struct channel *channel, unsigned index, const char *call)
{
    uint64_t number = ++channel->waited[index];
    wait_until(&(struct wait_until){.call = call,
                                    .goal = UNTIL_ONE,
                                    .blocking = true,
                                    .words = &channel_inbox(channel)->notifies[index],
                                    .count = 1,
                                    .bytes = sizeof number,
                                    .comparison = COMPARE_GE,
                                    .values = &number});
}

static bool stripe_take(struct channel *channel, uint64_t *lock, const char *call)
{
    uint64_t held;
    rma_atomic(channel->context, lock, &(struct atomic_op){ATOMIC_SWAP, sizeof held, 1, 0}, &held,
               channel->pe, RMA_BLOCKING, call);
    return !held;
}

void channel_reduce(struct channel *channel, char *dest, const char *source, size_t bytes,
                    const struct reducer *reducer, const char *call)
{
    struct context *context = channel->context;
    struct target target = context_target(context, dest, bytes, channel->pe, "dest", call);
    char *copy = target.mapped ? NULL : error_calloc(size_min(bytes, STRIPE_BYTES), 1, call);
    context_fence(context, call);
    for (size_t done = 0, piece; done < bytes; done += piece) {
        uint64_t symaddr = target.symaddr + done;
        piece = size_min(bytes - done, STRIPE_BYTES - symaddr % STRIPE_BYTES);
        uint64_t *lock =
            &channel->endpoint->shared->stripes[symaddr / STRIPE_BYTES % STRIPE_LOCKS].held;
        struct wait wait = instance_wait(context->instance, call);
        WAIT_UNTIL(&wait, stripe_take(channel, lock, call));
        if (instance_status(context->instance) ||
            (copy && rma_get(context, copy, dest + done, piece, channel->pe, RMA_BLOCKING, call)))
            break;
        reducer_update(reducer, copy ? copy : target.mapped + done, source + done,
                       piece / reducer->bytes);
        if (copy)
            rma_put(context, dest + done, copy, piece, channel->pe, RMA_BLOCKING, call);
        channel_update(channel, lock, ATOMIC_SET, 0, call);
    }
    free(copy);
}
