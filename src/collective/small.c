#include "collective/small.h"

#include "collective/algorithms/staged.h"
#include "collective/prepare.h"

ALWAYS_INLINE bool run_as(struct team *team, const struct collective *what, enum step step)
{
    const struct instance *instance = team->instance;
    enum pattern pattern = prepare_pattern(step);
    struct reducer reducer;
    if (pattern >= REDUCE && !reducer_find(&reducer, what->type, what->op))
        return false;
    reducer.members = team->size;
    size_t bytes = what->count * (pattern >= REDUCE ? reducer.bytes : what->size);
    size_t dest_bytes = pattern & DEST_HAS_PARTS ? bytes * (size_t)team->size : bytes;
    size_t source_bytes = pattern & SOURCE_HAS_PARTS ? bytes * (size_t)team->size : bytes;
    struct exchange exchange = prepare_exchange(what, pattern, bytes, &reducer);
    struct signature signature = prepare_signature(what, step, bytes);
    bool is_in_place = pattern & (BROADCAST | ALLREDUCE) && what->dest == what->source;
    if (!staged_fits(&exchange, team->size) ||
        !buffer_is_plain(instance, &exchange.dest.base, dest_bytes) ||
        !buffer_is_plain(instance, &exchange.source.base, source_bytes) ||
        (!is_in_place && buffers_overlap(what->dest, dest_bytes, what->source, source_bytes)))
        return false;
    if (!what->any_memory) {
        uint64_t dest = space_symaddr(&instance->space, what->dest, dest_bytes);
        uint64_t source = space_symaddr(&instance->space, what->source, source_bytes);
        if (dest == SYMADDR_NONE || source == SYMADDR_NONE ||
            (pattern == ALLTOALL && (what->dest_stride != 1 || what->source_stride != 1)))
            return false;
        signature.values[1] |= prepare_arrays(step, bytes, dest, source);
    }
    staged_run(team, &exchange, &signature, what->call);
    return true;
}

/* Unless it is told to, gcc stops inlining even the shortest helpers into so large a function. */
__attribute__((flatten)) bool small_run(struct team *team, const struct collective *what)
{
    const struct instance *instance = team->instance;
    if (team->sync.count != team->size || !team_is_ready(team) || what->count > STAGING_BYTES ||
        (unsigned)what->root >= (unsigned)team->size || what->skip_root || what->dest_parts ||
        what->source_parts || instance->requests->claims ||
        instance->settings.flipped & SHORTCUT_SMALL)
        return false;
    switch (what->step) {
    case STEP_BROADCAST: return run_as(team, what, STEP_BROADCAST);
    case STEP_FCOLLECT: return run_as(team, what, STEP_FCOLLECT);
    case STEP_ALLTOALL: return run_as(team, what, STEP_ALLTOALL);
    case STEP_ALLREDUCE: return run_as(team, what, STEP_ALLREDUCE);
    case STEP_REDUCE_SCATTER: return run_as(team, what, STEP_REDUCE_SCATTER);
    default: return false;
    }
}
