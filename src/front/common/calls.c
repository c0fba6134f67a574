#include "front/common/calls.h"

#include "core/poll.h"
#include "kernel/stream.h"
#include "runtime/runtime.h"
#include "team/symmetric.h"

#include <errno.h>
#include <isomem/fast.h>

/* A small transfer within the heap needs no more than the inline routines' check, and that takes
 * half the time of the general way (peerbench: put_nbi_64). */
ALWAYS_INLINE void *find_quickly(const void *remote, const void *local, size_t bytes, int pe)
{
    const struct isomem_fast *fast = &isomem_fast;
    size_t local_rank = (unsigned)pe - fast->first_pe;
    uintptr_t mapped;
    if (local_rank >= fast->pes || !isomem_fast_within(&fast->heap, remote, local_rank, &mapped) ||
        bytes >= ENGINE_QUEUE_FROM ||
        (uintptr_t)remote - fast->heap.start + bytes > fast->heap.bytes || !local ||
        fast->gpu_buffers)
        return NULL;
    return (void *)mapped;
}

/* Apart, so that the quick way needs no stack frame. */
__attribute__((noinline)) static void put_in_general(void *dest, const void *source, size_t bytes,
                                                     int pe, unsigned flags, const char *call)
{
    rma_put(context_default(call), dest, source, bytes, pe, flags, call);
}

__attribute__((noinline)) static void get_in_general(void *dest, const void *source, size_t bytes,
                                                     int pe, unsigned flags, const char *call)
{
    rma_get(context_default(call), dest, source, bytes, pe, flags, call);
}

ALWAYS_INLINE void put(void *dest, const void *source, size_t bytes, int pe, unsigned flags,
                       const char *name, const void *return_address)
{
    void *mapped = find_quickly(dest, source, bytes, pe);
    if (LIKELY(mapped))
        copy_bytes(mapped, source, bytes);
    else
        put_in_general(dest, source, bytes, pe, flags, call_enter(name, return_address));
}

ALWAYS_INLINE void get(void *dest, const void *source, size_t bytes, int pe, unsigned flags,
                       const char *name, const void *return_address)
{
    const void *mapped = find_quickly(source, dest, bytes, pe);
    if (LIKELY(mapped))
        copy_bytes(dest, mapped, bytes);
    else
        get_in_general(dest, source, bytes, pe, flags, call_enter(name, return_address));
}

void call_put(void *dest, const void *source, size_t bytes, int pe, const char *name,
              const void *return_address)
{
    put(dest, source, bytes, pe, RMA_BLOCKING, name, return_address);
}

void call_put_nbi(void *dest, const void *source, size_t bytes, int pe, const char *name,
                  const void *return_address)
{
    put(dest, source, bytes, pe, RMA_NBI, name, return_address);
}

void call_get(void *dest, const void *source, size_t bytes, int pe, const char *name,
              const void *return_address)
{
    get(dest, source, bytes, pe, RMA_BLOCKING, name, return_address);
}

void call_get_nbi(void *dest, const void *source, size_t bytes, int pe, const char *name,
                  const void *return_address)
{
    get(dest, source, bytes, pe, RMA_NBI, name, return_address);
}

/* A fetch may be one of a loop that waits. It is apart, so that other atomics save no registers. */
__attribute__((noinline)) static void fetch(struct context *context, const void *word,
                                            const struct atomic_op *op, void *fetched, int pe,
                                            unsigned flags, const char *call)
{
    bool is_far = context->network && (unsigned)pe < (unsigned)context->npes &&
                  context->local_ranks[context->pes ? context->pes[pe] : pe] < 0;
    int64_t began = is_far ? clock_now() : 0;
    if (rma_atomic(context, word, op, fetched, pe, flags, call))
        return;
    /* A profile brings the inline fetches here, of which one in 256 is enough to find a loop. */
    static THREAD_LOCAL uint8_t profiled_fetches;
    if (context->instance->profiler && !is_far && ++profiled_fetches)
        return;
    uint64_t value = 0;
    copy_bytes(&value, fetched, op->bytes);
    poll_fetched(context->instance, word, context->pes ? context->pes[pe] : pe, value, began, call);
}

void call_atomic(struct context *context, const void *word, enum atomic_kind kind, size_t bytes,
                 uint64_t value, uint64_t expected, void *fetched, int pe, unsigned flags,
                 const char *call)
{
    struct atomic_op op = {kind, (uint32_t)bytes, value, expected};
    if (kind == ATOMIC_FETCH && !(flags & RMA_NBI))
        fetch(context, word, &op, fetched, pe, flags, call);
    else
        rma_atomic(context, word, &op, fetched, pe, flags, call);
}

void call_put_signal(struct context *context, void *dest, const void *source, size_t bytes,
                     uint64_t *sig_addr, uint64_t value, int sig_op, int pe, unsigned flags,
                     const char *call)
{
    struct signal signal = signal_from(sig_addr, value, sig_op, call);
    rma_put_signal(context, dest, source, bytes, &signal, pe, flags, call);
}

void call_strided(struct context *context, bool put, void *dest, const void *source,
                  ptrdiff_t dest_stride, ptrdiff_t source_stride, size_t block, size_t blocks,
                  size_t size, int pe, const char *call)
{
    struct strides shape = rma_strides(dest_stride, source_stride, block, blocks, size, call);
    (put ? rma_put_strided : rma_get_strided)(context, dest, source, &shape, pe, call);
}

static uint64_t signal_wait(const uint64_t *sig_addr, int cmp, uint64_t value, bool blocking,
                            const char *call)
{
    uint64_t seen = 0;
    wait_until(&(struct wait_until){call, UNTIL_ONE, blocking, sig_addr, 1, sizeof value, false,
                                    cmp, &value, .seen = &seen});
    return seen;
}

uint64_t call_signal_fetch(const uint64_t *sig_addr, const char *call)
{
    uint64_t value = signal_wait(sig_addr, COMPARE_GE, 0, false, call);
    struct instance *instance = instance_current(call);
    if (!instance_status(instance))
        poll_fetched(instance, sig_addr, instance->pe, value, 0, call);
    return value;
}

uint64_t call_signal_wait(uint64_t *sig_addr, int cmp, uint64_t value, const char *call)
{
    return signal_wait(sig_addr, cmp, value, true, call);
}

int call_exchange(struct team *team, enum step step, void *dest, const void *source, size_t count,
                  size_t size, enum element_type type, ptrdiff_t dest_stride,
                  ptrdiff_t source_stride, const char *call)
{
    struct collective what = collective_of(step, call, dest, source, count);
    what.size = size;
    what.element = type;
    what.dest_stride = dest_stride;
    what.source_stride = source_stride;
    return collective_run(team, &what);
}

int call_reduce(struct team *team, enum step step, void *dest, const void *source, size_t count,
                int type, int op, const char *call)
{
    struct collective what = collective_of(step, call, dest, source, count);
    what.type = type;
    what.op = op;
    return collective_run(team, &what);
}

int call_broadcast(struct team *team, void *dest, const void *source, size_t bytes,
                   enum element_type type, int root, bool skip_root, const char *call)
{
    struct collective what = collective_of(STEP_BROADCAST, call, dest, source, bytes);
    what.element = type;
    what.root = root;
    what.skip_root = skip_root;
    return collective_run(team, &what);
}

void call_barrier_all(const char *call)
{
    collective_barrier(instance_current(call)->teams->world, call);
}

void *call_pointer(const void *address, int pe, const char *call)
{
    return context_pointer(instance_current(call), address, pe);
}

void *call_align(size_t alignment, size_t bytes, const char *call)
{
    if (alignment && !(alignment & (alignment - 1)))
        return symmetric_allocate(&(struct heap_request){bytes, .alignment = alignment}, call);
    if (instance_current(call)->pe == 0 && bytes)
        error_warn(call, "the alignment %zu is not a power of two", alignment);
    return NULL;
}

void *call_calloc(size_t count, size_t size, const char *call)
{
    return symmetric_allocate(&(struct heap_request){size_multiply(count, size), .zeroed = true},
                              call);
}

int call_get_uniqueid(void *id, const char *where, const char *call)
{
    return error_report(call, id ? runtime_make_id(id, where)
                                 : error_set(EINVAL, "id is a null pointer"));
}

int call_stream_create(shmemx_stream_t *stream, const char *call)
{
    if (!stream)
        return error_report(call, error_set(EINVAL, "stream is a null pointer"));
    struct stream *created;
    int status = stream_create(&created);
    *stream = (shmemx_stream_t)created;
    return error_report(call, status);
}

int call_team_my_pe(shmem_team_t team, const char *call)
{
    return team_or_null(team, call) ? team_from(team, call)->me : -1;
}

int call_team_n_pes(shmem_team_t team, const char *call)
{
    return team_or_null(team, call) ? team_from(team, call)->size : -1;
}

int call_team_get_config(shmem_team_t team, long mask, shmem_team_config_t *config,
                         const char *call)
{
    if (!team_or_null(team, call) || (mask && !config))
        return -EINVAL;
    if (mask & SHMEM_TEAM_NUM_CONTEXTS)
        config->num_contexts = team_from(team, call)->contexts;
    return 0;
}

int call_team_translate(shmem_team_t from, int pe, shmem_team_t to, const char *call)
{
    const struct team *source = team_or_null(from, call), *dest = team_or_null(to, call);
    return source && dest && pe >= 0 && pe < source->size ? team_index(dest, source->pes[pe]) : -1;
}

void call_team_destroy(shmem_team_t team, const char *call)
{
    if (exit_runs_handlers())
        return;
    if (team_is_stale(team))
        stale_free(team);
    else if (team_or_null(team, call))
        team_destroy(team_from(team, call), call);
}

static void new_team_give(struct new_team made, struct team *team)
{
    if (team && made.config && made.mask & SHMEM_TEAM_NUM_CONTEXTS)
        team->contexts = made.config->num_contexts;
    *made.handle = (shmem_team_t)team;
}

/* All members fail alike, so one says so. The invalid parent fails quietly, as programs may split
 * without asking whether they are members. */
static int split_result(const struct team *parent, int status, const char *call)
{
    return parent && parent->me == 0 && !team_status(parent) ? error_report(call, status)
                                                             : call_result(status);
}

int call_team_split(shmem_team_t parent, struct triple triple, struct new_team made,
                    const char *call)
{
    struct team *from = team_or_null(parent, call), *team = NULL;
    int status = from ? team_split(from, triple, &team, call) : -EINVAL;
    new_team_give(made, team);
    return split_result(from, status, call);
}

int call_team_split_2d(shmem_team_t parent, int width, struct new_team row, struct new_team column,
                       const char *call)
{
    struct team *from = team_or_null(parent, call), *x = NULL, *y = NULL;
    int status = from ? team_split_2d(from, width, &x, &y, call) : -EINVAL;
    new_team_give(row, x);
    new_team_give(column, y);
    return split_result(from, status, call);
}
