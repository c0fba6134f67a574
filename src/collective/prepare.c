#include "collective/prepare.h"

#include "collective/buffers.h"
#include "core/rma.h"

#include <errno.h>

ALWAYS_INLINE uint64_t symaddr_of(const struct prepared *prepared, const void *address,
                                  size_t bytes, const char *role)
{
    const struct space *space = &prepared->operation.team->instance->space;
    uint64_t symaddr = bytes ? space_symaddr(space, address, bytes) : 0;
    if (UNLIKELY(symaddr == SYMADDR_NONE))
        space_reject(space, address, bytes, role, prepared->what->call);
    return symaddr;
}

/* Of a layout without a table. */
static size_t extent_of(const struct prepared *prepared, const struct layout *layout)
{
    return layout->step ? size_multiply(layout->bytes, (size_t)prepared->operation.team->size)
                        : layout->bytes;
}

/* For buffers of equal parts whose ranges overlap. */
static bool overlap_is_harmless(const struct prepared *prepared)
{
    const struct collective *what = prepared->what;
    const struct exchange *exchange = &prepared->operation.exchange;
    int me = prepared->operation.team->me, size = prepared->operation.team->size;
    if (prepared->is_strided) {
        struct strides all = prepared->shape;
        all.count *= (size_t)size;
        return (what->dest == what->source && size == 1 && all.dest_step <= all.source_step) ||
               buffers_interleave(what->dest, what->source, &all);
    }
    if (size > 1 &&
        (what->step == STEP_ALLTOALL || (what->step == STEP_REDUCE_SCATTER && !what->any_memory)))
        return false;
    return layout_at(&exchange->dest, me) == layout_at(&exchange->source, me) ||
           (what->step == STEP_FCOLLECT && !what->any_memory && what->dest == what->source &&
            prepared->bytes <= SYNC_LINE_DATA);
}

/* For buffers of equal parts, of which this PE uses so many bytes. */
ALWAYS_INLINE int check_buffers(struct prepared *prepared, size_t dest_bytes, size_t source_bytes)
{
    const struct collective *what = prepared->what;
    struct instance *instance = prepared->operation.team->instance;
    prepared->dest_bytes = dest_bytes;
    prepared->source_bytes = source_bytes;
    int status = buffer_check(instance, &prepared->operation.exchange.dest.base, dest_bytes, "dest",
                              what->call)
                     ?: buffer_check(instance, &prepared->operation.exchange.source.base,
                                     source_bytes, "source", what->call);
    if (UNLIKELY(status))
        return status;
    if (LIKELY(!buffers_overlap(what->dest, dest_bytes, what->source, source_bytes)) ||
        overlap_is_harmless(prepared))
        return 0;
    return buffers_reject(instance, what->dest, dest_bytes, what->source, source_bytes, what->call);
}

static int prepare_symmetric(struct prepared *prepared)
{
    const struct collective *what = prepared->what;
    const struct team *team = prepared->operation.team;
    struct exchange *exchange = &prepared->operation.exchange;
    size_t dest_bytes = extent_of(prepared, &exchange->dest);
    size_t source_bytes = extent_of(prepared, &exchange->source);
    if (what->step == STEP_ALLTOALL && (what->dest_stride != 1 || what->source_stride != 1)) {
        struct strides *shape = &prepared->shape;
        *shape =
            rma_strides(what->dest_stride, what->source_stride, 1,
                        size_multiply(what->count, (size_t)team->size), what->size, what->call);
        source_bytes = strides_extent(shape, shape->source_step);
        dest_bytes = strides_extent(shape, shape->dest_step);
        shape->count = what->count;
        prepared->is_strided = true;
    } else if (what->step == STEP_COLLECT) {
        dest_bytes = 0;
    } else if (what->skip_root && what->root == team->me) {
        exchange->dest.base = exchange->source.base;
        dest_bytes = 0;
    }
    uint64_t dest = symaddr_of(prepared, what->dest, dest_bytes, "dest");
    uint64_t source =
        source_bytes ? space_symaddr(&team->instance->space, what->source, source_bytes) : 0;
    if (UNLIKELY(source == SYMADDR_NONE) &&
        !globals_hold_constant((uintptr_t)what->source, source_bytes))
        space_reject(&team->instance->space, what->source, source_bytes, "source", what->call);
    prepared->operation.signature.values[1] |=
        prepare_arrays(what->step, prepared->bytes, dest, source);
    return check_buffers(prepared, dest_bytes,
                         exchange_sends(exchange, team->me) ? source_bytes : 0);
}

int prepare_collected(struct prepared *prepared, size_t bytes, size_t own_offset)
{
    const struct collective *what = prepared->what;
    symaddr_of(prepared, what->dest, bytes, "dest");
    prepared->operation.exchange.dest.bytes = bytes;
    int status = buffer_check(prepared->operation.team->instance,
                              &prepared->operation.exchange.dest.base, bytes, "dest", what->call);
    if (status)
        return status;
    if (what->source == bytes_after(what->dest, own_offset) ||
        !buffers_overlap(what->dest, bytes, what->source, prepared->bytes))
        return 0;
    return buffers_reject(prepared->operation.team->instance, what->dest, bytes, what->source,
                          prepared->bytes, what->call);
}

/* Copies a table of the program's, in bytes. Returns a hash of its counts. */
static uint64_t take_parts(struct prepared *prepared, struct layout *layout, struct part *copy,
                           const struct part *given, size_t size)
{
    uint64_t hash = 0;
    for (int i = 0; i < prepared->operation.team->size; i++) {
        copy[i] = (struct part){size_multiply(given[i].offset, size),
                                size_multiply(given[i].count, size)};
        prepared->operation.exchange.longest =
            size_max(prepared->operation.exchange.longest, copy[i].count);
        hash = (hash ^ hash >> 32 ^ copy[i].count) * HASH_SPREAD;
    }
    layout->parts = copy;
    return hash;
}

__attribute__((noinline)) static int prepare_unequal(struct prepared *prepared, struct part *parts,
                                                     size_t size)
{
    const struct collective *what = prepared->what;
    const struct team *team = prepared->operation.team;
    struct exchange *exchange = &prepared->operation.exchange;
    struct signature *signature = &prepared->operation.signature;
    int me = team->me;
    signature->step |= SIGNATURE_UNEQUAL;
    exchange->longest = 0;
    if (what->dest_parts)
        signature->values[0] = take_parts(prepared, &exchange->dest, parts, what->dest_parts, size);
    if (what->source_parts)
        signature->values[0] =
            take_parts(prepared, &exchange->source, parts + team->size, what->source_parts, size);
    if (what->step != STEP_ALLTOALL) {
        exchange->dest.bytes = exchange->source.bytes =
            layout_bytes(what->dest_parts ? &exchange->dest : &exchange->source, me);
    } else if (!what->dest_parts || !what->source_parts) {
        return failure_raise(team->instance, EINVAL, what->call,
                             "only one of dest_parts and source_parts is given; give both or none");
    } else if (exchange->dest.parts[me].count != exchange->source.parts[me].count) {
        return signature_reject_length(team, team->pes[me], exchange->source.parts[me].count,
                                       exchange->dest.parts[me].count, what->call);
    } else {
        signature->values[0] = 0;
        exchange->pattern = ALLTOALL_UNEQUAL;
    }
    return buffers_check_parts(&prepared->operation, &prepared->source_bytes);
}

static int prepare_any_memory(struct prepared *prepared, struct part *parts, size_t size)
{
    const struct collective *what = prepared->what;
    const struct team *team = prepared->operation.team;
    const struct exchange *exchange = &prepared->operation.exchange;
    if (UNLIKELY(what->dest_parts || what->source_parts)) {
        prepared->dest_bytes = exchange_receives(exchange, team->me) && what->source_parts
                                   ? size_multiply(what->source_parts[team->me].count, size)
                                   : 0;
        return prepare_unequal(prepared, parts, size);
    }
    size_t dest_bytes =
        exchange_receives(exchange, team->me) ? extent_of(prepared, &exchange->dest) : 0;
    size_t source_bytes =
        exchange_sends(exchange, team->me) ? extent_of(prepared, &exchange->source) : 0;
    return check_buffers(prepared, dest_bytes, source_bytes);
}

int prepare(struct prepared *prepared, struct team *team, const struct collective *what,
            struct part *parts)
{
    enum pattern pattern = prepare_pattern(what->step);
    bool reduces = pattern >= REDUCE;
    if (UNLIKELY(reduces && !reducer_find(&prepared->reducer, what->type, what->op)))
        return failure_raise(team->instance, EINVAL, what->call, "%s", error_text());
    if (UNLIKELY((unsigned)what->root >= (unsigned)team->size))
        return failure_raise(team->instance, EINVAL, what->call,
                             "the root, PE %d, is out of range; the team has PEs 0 to %d",
                             what->root, team->size - 1);
    prepared->reducer.members = team->size;
    size_t size = reduces ? prepared->reducer.bytes : what->size;
    size_t bytes = prepared->bytes = size_multiply(what->count, size);
    prepared->operation.team = team;
    prepared->operation.algorithm = NULL;
    prepared->what = what;
    prepared->is_strided = false;
    prepared->operation.signature = prepare_signature(what, what->step, bytes);
    prepared->operation.call = what->call;
    prepared->operation.exchange = prepare_exchange(what, pattern, bytes, &prepared->reducer);
    return what->any_memory ? prepare_any_memory(prepared, parts, size)
                            : prepare_symmetric(prepared);
}
