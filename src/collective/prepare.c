#include "collective/prepare.h"

#include "base/hash.h"
#include "collective/buffers.h"
#include "core/rma.h"

#include <errno.h>

/* What each collective does, and which buffers have a part for each member. */
static const struct pattern {
    enum exchange_kind kind;
    bool from_root, to_root, dest_parts, source_parts;
} patterns[] = {
    [STEP_BARRIER] = {EXCHANGE_MOVE, .from_root = true},
    [STEP_BROADCAST] = {EXCHANGE_MOVE, .from_root = true},
    [STEP_COLLECT] = {EXCHANGE_MOVE, .dest_parts = true},
    [STEP_FCOLLECT] = {EXCHANGE_MOVE, .dest_parts = true},
    [STEP_GATHER] = {EXCHANGE_MOVE, .to_root = true, .dest_parts = true},
    [STEP_SCATTER] = {EXCHANGE_MOVE, .from_root = true, .source_parts = true},
    [STEP_ALLTOALL] = {EXCHANGE_MOVE, .dest_parts = true, .source_parts = true},
    [STEP_REDUCE] = {EXCHANGE_REDUCE, .to_root = false},
    [STEP_REDUCE_TO_ROOT] = {EXCHANGE_REDUCE, .to_root = true},
    [STEP_REDUCE_SCATTER] = {EXCHANGE_REDUCE, .source_parts = true},
    [STEP_INSCAN] = {EXCHANGE_INSCAN, .to_root = false},
    [STEP_EXSCAN] = {EXCHANGE_EXSCAN, .to_root = false},
};

ALWAYS_INLINE uint64_t symaddr_of(const struct prepared *prepared, const void *address,
                                  size_t bytes, const char *role)
{
    const struct space *space = &prepared->team->instance->space;
    uint64_t symaddr = bytes ? space_symaddr(space, address, bytes) : 0;
    if (UNLIKELY(symaddr == SYMADDR_NONE))
        space_reject(space, address, bytes, role, prepared->what->call);
    return symaddr;
}

int prepare_reject_arrays(const struct team *team, uint64_t first, uint64_t ours, const char *call)
{
    return failure_raise(team->instance, EPROTO, call,
                         "%s is not the one that PE %d gives; all PEs of a reduction must pass the "
                         "same arrays",
                         (first ^ ours) >> 32 ? "dest" : "source", team->pes[0]);
}

int prepare_check_arrays(const struct prepared *prepared, uint64_t first)
{
    uint64_t ours = prepare_arrays(prepared->dest, prepared->source);
    return LIKELY(!first || first == ours)
               ? 0
               : prepare_reject_arrays(prepared->team, first, ours, prepared->what->call);
}

/* Of a layout without a table. */
static size_t extent_of(const struct prepared *prepared, const struct layout *layout)
{
    return layout->step ? size_multiply(layout->bytes, (size_t)prepared->team->size)
                        : layout->bytes;
}

/* For buffers of equal parts whose ranges overlap. */
static bool overlap_is_harmless(const struct prepared *prepared)
{
    const struct collective *what = prepared->what;
    const struct exchange *exchange = &prepared->exchange;
    int me = prepared->team->me, size = prepared->team->size;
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

static int check_overlap(const struct prepared *prepared, size_t dest_bytes, size_t source_bytes)
{
    const struct collective *what = prepared->what;
    if (LIKELY(!buffers_overlap(what->dest, dest_bytes, what->source, source_bytes)) ||
        overlap_is_harmless(prepared))
        return 0;
    return buffers_reject(prepared->team->instance, what->dest, dest_bytes, what->source,
                          source_bytes, what->call);
}

static int prepare_symmetric(struct prepared *prepared)
{
    const struct collective *what = prepared->what;
    const struct team *team = prepared->team;
    struct exchange *exchange = &prepared->exchange;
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
    prepared->dest = symaddr_of(prepared, what->dest, dest_bytes, "dest");
    prepared->source =
        source_bytes ? space_symaddr(&team->instance->space, what->source, source_bytes) : 0;
    if (UNLIKELY(prepared->source == SYMADDR_NONE) &&
        !globals_hold_constant((uintptr_t)what->source, source_bytes))
        space_reject(&team->instance->space, what->source, source_bytes, "source", what->call);
    if (exchange->reducer && prepared->bytes > (what->step == STEP_REDUCE ? SYNC_LINE_DATA : 0))
        prepared->state.arrays = prepare_arrays(prepared->dest, prepared->source);
    return check_overlap(prepared, dest_bytes,
                         exchange_sends(exchange, team->me) ? source_bytes : 0);
}

int prepare_collected(struct prepared *prepared, size_t bytes, size_t own_offset)
{
    const struct collective *what = prepared->what;
    symaddr_of(prepared, what->dest, bytes, "dest");
    prepared->exchange.dest = (struct layout){.base = what->dest, .bytes = bytes};
    if (what->source == bytes_after(what->dest, own_offset) ||
        !buffers_overlap(what->dest, bytes, what->source, prepared->bytes))
        return 0;
    return buffers_reject(prepared->team->instance, what->dest, bytes, what->source,
                          prepared->bytes, what->call);
}

/* Copies a table of the program's, in bytes. Returns a hash of its counts. */
static uint64_t take_parts(struct prepared *prepared, struct layout *layout, struct part *copy,
                           const struct part *given, size_t size)
{
    uint64_t hash = 0;
    for (int i = 0; i < prepared->team->size; i++) {
        copy[i] = (struct part){size_multiply(given[i].offset, size),
                                size_multiply(given[i].count, size)};
        prepared->exchange.longest = size_max(prepared->exchange.longest, copy[i].count);
        hash = (hash ^ hash >> 32 ^ copy[i].count) * HASH_SPREAD;
    }
    layout->parts = copy;
    return hash;
}

static int prepare_unequal(struct prepared *prepared, struct part *parts, size_t size)
{
    const struct collective *what = prepared->what;
    const struct team *team = prepared->team;
    struct exchange *exchange = &prepared->exchange;
    struct signature *signature = &prepared->state.signature;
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
        return signature_reject_length(team->instance, team->pes[me],
                                       exchange->source.parts[me].count,
                                       exchange->dest.parts[me].count, what->call);
    } else {
        signature->values[0] = 0;
    }
    return buffers_check_parts(team->instance, exchange, me, team->size, what->call);
}

static int prepare_any_memory(struct prepared *prepared, struct part *parts, size_t size)
{
    const struct collective *what = prepared->what;
    const struct team *team = prepared->team;
    const struct exchange *exchange = &prepared->exchange;
    prepared->state.signature.step |= SIGNATURE_ANY_MEMORY;
    if (what->dest_parts || what->source_parts)
        return prepare_unequal(prepared, parts, size);
    size_t dest_bytes =
        exchange_receives(exchange, team->me) ? extent_of(prepared, &exchange->dest) : 0;
    size_t source_bytes =
        exchange_sends(exchange, team->me) ? extent_of(prepared, &exchange->source) : 0;
    int status = buffers_check(team->instance, what->dest, dest_bytes, "dest", what->call);
    if (!status)
        status = buffers_check(team->instance, what->source, source_bytes, "source", what->call);
    return status ? status : check_overlap(prepared, dest_bytes, source_bytes);
}

int prepare(struct prepared *prepared, struct team *team, const struct collective *what,
            struct part *parts)
{
    const struct pattern *pattern = &patterns[what->step];
    bool reduces = pattern->kind != EXCHANGE_MOVE;
    if (UNLIKELY(reduces && !reducer_find(&prepared->reducer, what->type, what->op)))
        return failure_raise(team->instance, EINVAL, what->call, "%s", error_text());
    if (UNLIKELY((unsigned)what->root >= (unsigned)team->size))
        return failure_raise(team->instance, EINVAL, what->call,
                             "the root, PE %d, is out of range; the team has PEs 0 to %d",
                             what->root, team->size - 1);
    prepared->reducer.members = team->size;
    size_t size = reduces ? prepared->reducer.bytes : what->size;
    size_t bytes = prepared->bytes = size_multiply(what->count, size);
    prepared->team = team;
    prepared->what = what;
    prepared->is_strided = false;
    prepared->state = (struct call_state){{what->step,
                                           {what->step == STEP_COLLECT ? 0 : bytes,
                                            signature_detail(what->root, what->type, what->op)}},
                                          .arrays = 0,
                                          .call = what->call};
    prepared->exchange = (struct exchange){
        pattern->kind,
        pattern->from_root ? what->root : EXCHANGE_ALL,
        pattern->to_root ? what->root : EXCHANGE_ALL,
        .distinct = pattern->source_parts,
        .partial = false,
        .dest = {what->dest, bytes, pattern->dest_parts ? bytes : 0, NULL},
        .source = {(char *)what->source, bytes, pattern->source_parts ? bytes : 0, NULL},
        .longest = bytes,
        .reducer = reduces ? &prepared->reducer : NULL};
    return what->any_memory ? prepare_any_memory(prepared, parts, size)
                            : prepare_symmetric(prepared);
}
