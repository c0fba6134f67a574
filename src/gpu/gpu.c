#include "gpu/gpu.h"

#include "base/plugin.h"
#include "core/block.h"
#include "gpu/fault.h"
#include "gpu/memory.h"
#include "gpu/module.h"
#include "gpu/near.h"

#include <errno.h>
#include <stdlib.h>

#define DEFAULT_HEAP GIB
/* CUDA shares memory in units of this size, so a smaller allocation would expose its neighbours. */
#define SHARING_UNIT (2 * MIB)
#define HEAD_UNIT (64 * KIB)
#define ERRNO_ROOM 256

static atomic_flag taken = ATOMIC_FLAG_INIT;

struct gpu *gpu_current(const char *call)
{
    struct gpu *gpu = instance_current(call)->gpu;
    if (!gpu)
        error_fatal(call, "this PE has no GPU; call shmemx_cuda_init first");
    return gpu;
}

static void meet(struct instance *instance, const char *call)
{
    team_meet(instance->teams->world, &(struct signature){.step = STEP_FINISH}, call);
}

int gpu_agree(struct instance *instance, int status, const char *call)
{
    struct team *world = instance->teams->world;
    int32_t mine = status ? instance->pe * ERRNO_ROOM - status : INT32_MAX;
    int32_t first = mine;
    int failure = team_minimum(world, &first, call);
    if (failure)
        return failure;
    if (first == INT32_MAX)
        return 0;
    if (first == mine)
        error_report(call, status);
    /* Nobody may exit before the reason is out. */
    meet(instance, call);
    return -(first % ERRNO_ROOM);
}

/* The records before the heap. */
struct head {
    struct isomem_cuda_control control;
    struct isomem_cuda_pins pins;
    struct isomem_cuda_peer peers[]; /* and then the two counts of barriers */
};

static size_t head_bytes(size_t npes)
{
    size_t each = sizeof(struct isomem_cuda_peer) + 2 * sizeof(uint64_t);
    return size_round_up(sizeof(struct head) + npes * each, HEAD_UNIT);
}

static void lay_out(struct gpu *gpu, size_t heap_bytes)
{
    const struct instance *instance = gpu->instance;
    struct head *head = (struct head *)gpu->device.memory;
    uint64_t *counts = (uint64_t *)&head->peers[instance->npes];
    gpu->view = (struct isomem_cuda_view){.pe = instance->pe,
                                          .npes = instance->npes,
                                          .heap = gpu->device.memory + gpu->head_bytes,
                                          .host_heap = instance->space.heap.start,
                                          .heap_bytes = heap_bytes,
                                          .host_bytes = instance->space.heap.bytes,
                                          .peers = head->peers,
                                          .pins = &head->pins,
                                          .control = &head->control,
                                          .entered = counts,
                                          .arrived = counts + instance->npes,
                                          .fault = gpu->device.fault_for_kernels,
                                          .timeout = (uint64_t)instance->settings.cuda_timeout};
    memcpy(gpu->view.queues, gpu->request.queues, sizeof gpu->view.queues);
    gpu->host_view = gpu->view;
    gpu->host_view.peers = gpu->peers;
    gpu->host_view.pins = &gpu->pins;
}

static int open_device(struct gpu *gpu, int device, size_t heap_bytes)
{
    if (heap_bytes > SIZE_MAX / 4)
        return error_set(ENOMEM, "a heap of %zu bytes is more than can be addressed", heap_bytes);
    if (!(gpu->driver = plugin_load("cuda")))
        return error_set(ENOPKG, "%s; %s", error_text(),
                         strstr(error_text(), "libcuda")
                             ? "install the NVIDIA driver, or use a machine that has one"
                             : "build isomem where the CUDA toolkit is installed");
    heap_bytes = size_round_up(heap_bytes, HEAD_UNIT);
    gpu->head_bytes = head_bytes((size_t)gpu->instance->npes);
    struct gpu_plan plan = {error_set, device, gpu->instance->space.local_rank,
                            size_round_up(gpu->head_bytes + heap_bytes, SHARING_UNIT),
                            gpu->head_bytes};
    int status = gpu->driver->open(&plan, &gpu->device);
    if (!status)
        lay_out(gpu, heap_bytes);
    return status;
}

static int attach_peers(struct gpu *gpu, const char *call)
{
    const struct instance *instance = gpu->instance;
    struct team *shared = instance->teams->shared;
    const struct node_team *group = &shared->node_team;
    struct gpu_card *cards = error_calloc((size_t)shared->size, sizeof *cards, call);
    int status = team_allgather(shared, cards, &gpu->device.card, sizeof *cards, call);
    for (int i = 0; !status && i < group->count; i++) {
        const struct member *member = &group->members[i];
        char *memory = gpu->device.memory;
        bool atomics = true;
        if (i != group->me &&
            (status = gpu->driver->attach(&cards[i], member->pe, &memory, &atomics)))
            break;
        gpu->peers[member->pe] = (struct isomem_cuda_peer){
            memory + gpu->head_bytes, space_at(&instance->space, 0, member->local_rank), atomics,
            gpu->device.host_atomics};
    }
    free(cards);
    if (!status)
        near_find(&gpu->view, gpu->peers);
    return status;
}

static int connect_kernels(struct gpu *gpu, const char *call)
{
    int status;
    if ((status = attach_peers(gpu, call)) ||
        (status = gpu->driver->upload(gpu->view.peers, gpu->peers,
                                      (size_t)gpu->view.npes * sizeof *gpu->peers)) ||
        (status = gpu->driver->bind(&gpu->view)) || (status = modules_bind(&gpu->view)))
        return status;
    return fault_watch(gpu);
}

/* Collective. Errors are beyond repair here, and a failed GPU gives nothing else. */
static void dismantle(struct gpu *gpu, bool is_owner, const char *call)
{
    fault_unwatch(gpu);
    if (gpu->device.memory && !gpu->driver->enter()) {
        modules_unbind();
        gpu_unpin_all(gpu);
        for (int pe = 0; pe < gpu->view.npes; pe++)
            if (gpu->peers[pe].heap && pe != gpu->view.pe)
                gpu->driver->detach(gpu->peers[pe].heap - gpu->head_bytes);
        gpu->driver->leave();
    }
    /* CUDA forbids freeing memory that another process still has open. */
    meet(gpu->instance, call);
    if (gpu->driver)
        gpu->driver->close();
    if (is_owner)
        atomic_flag_clear(&taken);
    free(gpu->peers);
    free(gpu);
}

int gpu_open(const struct gpu_request *request, const char *call)
{
    block_refuse(call);
    struct instance *instance = instance_current(call);
    size_t heap_bytes = request->heap_bytes ? request->heap_bytes : DEFAULT_HEAP;
    team_meet(instance->teams->world, &(struct signature){STEP_GPU_OPEN, {heap_bytes}}, call);

    struct gpu *gpu = error_calloc(1, sizeof *gpu, call);
    gpu->instance = instance;
    gpu->request = *request;
    gpu->peers = error_calloc((size_t)instance->npes, sizeof *gpu->peers, call);
    bool is_owner = !atomic_flag_test_and_set(&taken);
    int status = is_owner ? open_device(gpu, request->device, heap_bytes)
                          : error_set(EBUSY, "this process has a GPU heap already, and can have "
                                             "one at a time; finalize its instance first");
    if ((status = gpu_agree(instance, status, call)) ||
        (status = gpu_agree(instance, connect_kernels(gpu, call), call))) {
        dismantle(gpu, is_owner, call);
        return status;
    }
    allocator_init(&gpu->allocator, gpu->view.heap_bytes);
    instance->space.segments[SEGMENT_GPU].range =
        (struct range){(uintptr_t)gpu->view.heap, gpu->view.heap_bytes};
    instance->gpu = gpu;
    instance->gpu_holds = gpu_holds;
    if (instance->settings.debug)
        error_warn(call, "a heap of %zu bytes at %p on GPU %d", gpu->view.heap_bytes,
                   (void *)gpu->view.heap, gpu->device.card.device);
    return 0;
}

void gpu_close(struct instance *instance, const char *call)
{
    struct gpu *gpu = instance->gpu;
    if (!gpu)
        return;
    /* In an exit handler CUDA may have shut down already. */
    if (!gpu->driver->enter()) {
        error_report(call, gpu->driver->synchronize());
        gpu->driver->leave();
    }
    team_meet(instance->teams->world, &(struct signature){.step = STEP_FINALIZE}, call);
    instance->gpu = NULL;
    instance->gpu_holds = NULL;
    struct segment *segment = &instance->space.segments[SEGMENT_GPU];
    segment_release(segment, 0, segment->range.bytes);
    segment->range = (struct range){0};
    allocator_destroy(&gpu->allocator);
    dismantle(gpu, true, call);
}
