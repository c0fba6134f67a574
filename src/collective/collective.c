#include "collective/collective.h"

#include "collective/buffers.h"
#include "collective/local.h"
#include "collective/span.h"
#include "core/block.h"
#include "core/rma.h"

static uint64_t symaddr_of(const struct job *job, const void *address, size_t bytes,
                           const char *role)
{
    const struct space *space = &job->team->instance->space;
    uint64_t symaddr = bytes ? space_symaddr(space, address, bytes) : 0;
    if (UNLIKELY(symaddr == SYMADDR_NONE))
        space_reject(space, address, bytes, role, job->what->call);
    return symaddr;
}

/* For buffers whose ranges overlap. */
static bool overlap_is_harmless(const struct job *job)
{
    const struct collective *what = job->what;
    const struct team *team = job->team;
    bool same = what->dest == what->source;
    struct strides all = job->shape;
    switch (what->step) {
    case STEP_BROADCAST: return same || what->root != team->me;
    case STEP_FCOLLECT:
        return what->source == (char *)what->dest + (size_t)team->me * job->bytes ||
               (same && job->bytes <= NOTE_DATA);
    case STEP_ALLTOALL:
        all.count *= (size_t)team->size;
        return (same && team->size == 1 && all.dest_step <= all.source_step) ||
               buffers_interleave(what->dest, what->source, &all);
    case STEP_REDUCE_SCATTER: return same && team->size == 1;
    default: return same;
    }
}

static void job_prepare(struct job *job)
{
    const struct collective *what = job->what;
    size_t pes = (size_t)job->team->size, size = what->size;
    if (what->step >= STEP_REDUCE) {
        job->reducer = reducer_find(what->type, what->op, what->call);
        job->signature.values[1] = (uint64_t)what->type * REDUCE_OPS + (uint64_t)what->op;
        size = job->reducer.bytes;
    }
    job->bytes = size_multiply(what->count, size);
    job->signature.step = what->step;
    job->signature.values[0] = what->step == STEP_COLLECT ? 0 : job->bytes;

    size_t source_bytes = job->bytes, dest_bytes = job->bytes;
    if (what->step == STEP_BROADCAST) {
        if (what->root < 0 || what->root >= job->team->size)
            error_fatal(what->call, "the root, PE %d, is out of range; the team has PEs 0 to %d",
                        what->root, job->team->size - 1);
        job->signature.values[1] = (uint64_t)what->root;
        dest_bytes = what->skip_root && what->root == job->team->me ? 0 : dest_bytes;
    } else if (what->step == STEP_FCOLLECT) {
        dest_bytes = size_multiply(job->bytes, pes);
    } else if (what->step == STEP_REDUCE_SCATTER) {
        source_bytes = size_multiply(job->bytes, pes);
    } else if (what->step == STEP_ALLTOALL) {
        job->shape = rma_strides(what->dest_stride, what->source_stride, 1,
                                 size_multiply(what->count, pes), size, what->call);
        source_bytes = strides_extent(&job->shape, job->shape.source_step);
        dest_bytes = strides_extent(&job->shape, job->shape.dest_step);
        job->shape.count = what->count;
    }
    /* A member of a collect that gives nothing still takes. */
    job->dest = dest_bytes ? symaddr_of(job, what->dest, dest_bytes, "dest")
                           : space_symaddr(&job->team->instance->space, what->dest, 1);
    if (what->skip_root && job->bytes && job->team->span)
        symaddr_of(job, what->dest, job->bytes, "dest"); /* the root puts to the others' */
    job->source = globals_hold_constant((uintptr_t)what->source, source_bytes)
                      ? SYMADDR_NONE
                      : symaddr_of(job, what->source, source_bytes, "source");
    if (UNLIKELY(what->step != STEP_COLLECT &&
                 buffers_overlap(what->dest, dest_bytes, what->source, source_bytes)) &&
        !overlap_is_harmless(job))
        buffers_reject(what->dest, dest_bytes, what->source, source_bytes, what->call);
}

void job_check_dest(const struct job *job, size_t bytes, size_t own_offset)
{
    const struct collective *what = job->what;
    symaddr_of(job, what->dest, bytes, "dest");
    if (what->step == STEP_COLLECT && what->source != (char *)what->dest + own_offset &&
        buffers_overlap(what->dest, bytes, what->source, job->bytes))
        buffers_reject(what->dest, bytes, what->source, job->bytes, what->call);
    if (UNLIKELY(job->dest_bytes))
        *job->dest_bytes = bytes;
}

int job_run_direct(const struct job *job)
{
    if (LIKELY(!job->team->span))
        local_run(job);
    else if (job->what->step >= STEP_REDUCE)
        span_reduce(job);
    else
        span_move(job);
    return instance_status(job->team->instance);
}

void collective_run(struct team *team, const struct collective *collective)
{
    struct job job = {.team = team, .what = collective};
    job_prepare(&job);
    if (block_lead(collective->call))
        team->instance->ops->collective(&job);
    block_rejoin(collective->call);
}

static void collective_meet(struct team *team, bool complete, const char *call)
{
    if (block_lead(call)) {
        if (complete)
            context_quiet(&team->instance->context, call);
        team_meet(team, &(struct signature){.step = STEP_SYNC}, NULL, call);
    }
    block_rejoin(call);
}

void collective_sync(struct team *team, const char *call) { collective_meet(team, false, call); }
void collective_barrier(struct team *team, const char *call) { collective_meet(team, true, call); }
