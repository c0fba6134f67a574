#include "team/symmetric.h"

#include "base/cancel.h"
#include "core/block.h"
#include "core/context.h"
#include "team/team.h"

static struct instance *symmetric_enter(const char *call)
{
    block_refuse(call);
    return instance_current(call);
}

static int symmetric_meet(struct instance *instance, struct signature signature, const char *call)
{
    context_quiet(&instance->context, call);
    return team_meet(instance->teams->world, &signature, call);
}

/* All PEs fail alike, so one says so. */
static void *symmetric_result(const struct instance *instance, void *block, const char *call)
{
    if (!block && instance->pe == 0)
        error_report(call, -1);
    return block;
}

void *symmetric_allocate(const struct heap_request *request, const char *call)
{
    DEFER_CANCELLATION;
    struct instance *instance = symmetric_enter(call);
    if (!request->bytes || instance_status(instance))
        return NULL;
    /* Zeroing comes before the sync, or it could erase a quick peer's first put. */
    void *block = heap_allocate(&instance->space.heap, request);
    buffer_note_heap_change();
    OPS_EVENT(instance->ops, heap_changed, instance, NULL, block, request->bytes, call);
    if (symmetric_meet(instance,
                       (struct signature){STEP_ALLOCATE, {request->bytes, request->alignment}},
                       call))
        return NULL;
    return symmetric_result(instance, block, call);
}

/* Returns the block's size. */
static size_t symmetric_check(struct instance *instance, const void *block, const char *call)
{
    if (instance->gpu && instance->gpu_holds(instance->gpu, block))
        error_fatal(call, "%p is memory that the GPU uses; free it with shmemx_cuda_free", block);
    size_t bytes;
    const char *start = heap_find(&instance->space.heap, block, &bytes);
    if (start && start != block)
        error_fatal(call, "%p lies %td bytes inside a block of %zu bytes; pass the block's start",
                    block, (const char *)block - start, bytes);
    if (!start)
        error_fatal(call, "%p is not a block of the symmetric heap; %s", block,
                    range_holds(instance->space.segments[SEGMENT_HEAP].range, (uintptr_t)block, 1)
                        ? "it may have been freed already"
                        : "pass an address that a symmetric allocation returned");
    return bytes;
}

static uint64_t symmetric_offset(const struct instance *instance, const void *block)
{
    return (uintptr_t)block - instance->space.segments[SEGMENT_HEAP].range.start;
}

void *symmetric_resize(void *block, size_t bytes, const char *call)
{
    DEFER_CANCELLATION;
    if (!block)
        return symmetric_allocate(&(struct heap_request){.bytes = bytes}, call);
    if (!bytes) {
        symmetric_free(block, call);
        return NULL;
    }
    struct instance *instance = symmetric_enter(call);
    if (requests_check_free(instance->requests, block, symmetric_check(instance, block, call),
                            call) ||
        symmetric_meet(instance,
                       (struct signature){STEP_RESIZE, {bytes, symmetric_offset(instance, block)}},
                       call))
        return NULL;
    void *old = block;
    block = heap_resize(&instance->space.heap, old, bytes);
    buffer_note_heap_change();
    OPS_EVENT(instance->ops, heap_changed, instance, block ? old : NULL, block, bytes, call);
    symmetric_meet(instance, (struct signature){.step = STEP_FINISH}, call);
    return symmetric_result(instance, block, call);
}

void symmetric_free(void *block, const char *call)
{
    DEFER_CANCELLATION;
    if (!block)
        return;
    struct instance *instance = symmetric_enter(call);
    size_t bytes = symmetric_check(instance, block, call);
    /* After a failure the block stays, since other PEs may still use it. */
    if (requests_check_free(instance->requests, block, bytes, call) ||
        symmetric_meet(instance,
                       (struct signature){STEP_FREE, {bytes, symmetric_offset(instance, block)}},
                       call))
        return;
    OPS_EVENT(instance->ops, heap_changed, instance, block, NULL, 0, call);
    heap_free(&instance->space.heap, block);
    buffer_note_heap_change();
}
