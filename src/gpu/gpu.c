#include "gpu/gpu.h"

#include "base/cancel.h"
#include "base/loader.h"
#include "base/plugin.h"
#include "collective/collective.h"
#include "core/block.h"
#include "gpu/fault.h"
#include "gpu/host_ops.h"
#include "gpu/memory.h"
#include "gpu/module.h"
#include "gpu/near.h"
#include "gpu/proxy.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>

#define DEFAULT_HEAP GIB
/* CUDA shares memory in units of this size, so a smaller allocation would expose its neighbours. */
#define SHARING_UNIT (2 * MIB)
#define HEAD_UNIT (64 * KIB)
/* Collectives stage their data in this fraction of the heap's size, on top of it. */
#define STAGING_SHARE 32
#define STAGING_MOST (32 * MIB)
#define CHECKED_GAP 256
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
    int failure = collective_minimum(world, &first, call);
    if (failure)
        return failure;
    if (first == INT32_MAX)
        return 0;
    if (first == mine)
        error_report(call, status);
    else if (!status)
        error_set(first % ERRNO_ROOM, "it failed on PE %d, which has printed why",
                  first / ERRNO_ROOM);
    /* Nobody may exit before the reason is out. */
    meet(instance, call);
    return -(first % ERRNO_ROOM);
}

/* The records before the heap. */
struct head {
    struct isomem_cuda_control control;
    struct isomem_cuda_view view;
    struct isomem_ring_totals totals;
    struct isomem_cuda_pins pins;
    struct isomem_cuda_objects objects;
    /* And then the two counts of barriers, the rings' producers, and the frames. */
    struct isomem_cuda_peer peers[];
};

static size_t head_bytes(const struct gpu *gpu)
{
    size_t each = sizeof(struct isomem_cuda_peer) + 2 * sizeof(uint64_t);
    size_t frames = gpu->request.profiled ? ISOMEM_CUDA_PROFILED_BLOCKS * ISOMEM_CUDA_FRAMES : 0;
    return size_round_up(sizeof(struct head) + (size_t)gpu->instance->npes * each +
                             proxy_ring_count(&gpu->request) *
                                 sizeof(struct isomem_ring_producers) +
                             frames * sizeof(struct isomem_cuda_frame),
                         HEAD_UNIT);
}

static size_t staging_bytes(const struct gpu *gpu, size_t heap_bytes)
{
    return size_round_up(size_max(size_min(heap_bytes / STAGING_SHARE, STAGING_MOST),
                                  (size_t)gpu->instance->npes * ISOMEM_CUDA_STAGING_LEAST),
                         HEAD_UNIT);
}

static void lay_out(struct gpu *gpu, size_t heap_bytes)
{
    const struct instance *instance = gpu->instance;
    struct head *head = (struct head *)gpu->device.memory;
    uint64_t *counts = (uint64_t *)&head->peers[instance->npes];
    struct isomem_ring_producers *producers = (void *)(counts + 2 * instance->npes);
    struct gpu_page *page = gpu->device.page_for_kernels;
    gpu->view_on_gpu = &head->view;
    gpu->view =
        (struct isomem_cuda_view){.pe = instance->pe,
                                  .npes = instance->npes,
                                  .heap = gpu->device.memory + gpu->head_bytes,
                                  .host_heap = instance->space.heap.start,
                                  .heap_bytes = heap_bytes,
                                  .host_bytes = instance->space.heap.bytes,
                                  .peers = head->peers,
                                  .pins = &head->pins,
                                  .objects = &head->objects,
                                  .control = &head->control,
                                  .entered = counts,
                                  .arrived = counts + instance->npes,
                                  .fault = &page->fault,
                                  .timeout = (uint64_t)instance->settings.cuda_timeout,
                                  .rings = {.producers = producers, .totals = &head->totals},
                                  .networked = gpu->request.networked,
                                  .staging_bytes = staging_bytes(gpu, heap_bytes)};
    if (instance->failure.returns)
        gpu->view.status = &page->status;
    if (gpu->request.profiled)
        gpu->view.frames = (void *)(producers + proxy_ring_count(&gpu->request));
    memcpy(gpu->view.queues, gpu->request.queues, sizeof gpu->view.queues);
    gpu->host_view = gpu->view;
    gpu->host_view.peers = gpu->peers;
    gpu->host_view.pins = &gpu->pins;
}

static int open_device(struct gpu *gpu, int device, size_t heap_bytes)
{
    if (heap_bytes > SIZE_MAX / 4)
        return error_set(ENOMEM, "a heap of %zu bytes is more than can be addressed", heap_bytes);
    loader_await();
    /* `oshc++ --emulate` links the emulator into the program. */
    bool is_emulated = dlsym(RTLD_DEFAULT, "isomem_emulator_guard");
    if (!(gpu->driver = plugin_load(is_emulated ? "cuda_emulated" : "cuda")))
        return error_set(ENOPKG, "%s; %s", error_text(),
                         strstr(error_text(), "libcuda")
                             ? "install the NVIDIA driver, or use a machine that has one"
                             : "build isomem where the CUDA toolkit is installed");
    gpu->gap = is_emulated && gpu->driver->guard(NULL) ? CHECKED_GAP : 0;
    heap_bytes = size_round_up(heap_bytes + gpu->gap * ISOMEM_CUDA_OBJECTS, HEAD_UNIT);
    gpu->head_bytes = head_bytes(gpu);
    struct gpu_plan plan = {
        error_set,
        device,
        gpu->instance->pe,
        gpu->instance->space.local_rank,
        size_round_up(gpu->head_bytes + heap_bytes + staging_bytes(gpu, heap_bytes), SHARING_UNIT),
        gpu->head_bytes};
    int status = gpu->driver->open(&plan, &gpu->device);
    if (!status)
        lay_out(gpu, heap_bytes);
    if (!status && gpu->gap) {
        gpu->driver->guard(gpu->view.heap);
        gpu->driver->mark(gpu->view.heap + heap_bytes, gpu->view.staging_bytes, true);
    }
    return status;
}

static void detach_peers(struct gpu *gpu)
{
    for (int pe = 0; pe < gpu->view.npes; pe++) {
        if (!gpu->peers[pe].heap || pe == gpu->view.pe)
            continue;
        gpu->driver->detach(gpu->peers[pe].heap - gpu->head_bytes);
        gpu->peers[pe].heap = NULL;
        gpu->peers[pe].atomics = false;
    }
}

/* If CUDA refuses one mapping then the machine's PEs do without any, so that they choose alike. */
static int attach_peers(struct gpu *gpu, const char *call)
{
    const struct instance *instance = gpu->instance;
    struct team *shared = instance->teams->shared;
    const struct sync *neighbours = &shared->sync;
    struct gpu_peer_info *infos = error_calloc((size_t)shared->size, sizeof *infos, call);
    int status = collective_allgather(shared, infos, &gpu->device.info, sizeof *infos, call);
    int32_t first_refused = INT32_MAX;
    for (int i = 0; !status && i < neighbours->count; i++) {
        const struct member *member = &neighbours->members[i];
        bool is_own = i == neighbours->me, atomics = is_own;
        char *memory = is_own ? gpu->device.memory : NULL;
        if (!is_own && first_refused == INT32_MAX &&
            gpu->driver->attach(&infos[i], member->pe, &memory, &atomics))
            first_refused = instance->pe;
        gpu->peers[member->pe] = (struct isomem_cuda_peer){
            memory ? memory + gpu->head_bytes : NULL,
            space_at(&instance->space, 0, member->local_rank), atomics, gpu->device.host_atomics};
    }
    free(infos);
    if ((status = status ?: collective_minimum(shared, &first_refused, call)))
        return status;
    if (first_refused == instance->pe)
        error_warn(call, "%s. Until then this machine's GPUs use the proxy, which is slower",
                   error_text());
    if (first_refused != INT32_MAX)
        detach_peers(gpu);
    near_find(&gpu->view, gpu->peers);
    return 0;
}

/* Collective. All PEs have a proxy if any needs one, because it is also the target's side. */
static int start_proxy(struct gpu *gpu, const char *call)
{
    int32_t all_direct = !gpu->instance->transport;
    for (int pe = 0; pe < gpu->view.npes; pe++)
        all_direct &= gpu->peers[pe].heap && gpu->peers[pe].atomics;
    int status = collective_minimum(gpu->instance->teams->world, &all_direct, call);
    return status || all_direct ? status : proxy_open(gpu);
}

static int connect_kernels(struct gpu *gpu, const char *call)
{
    int status;
    if ((status = start_proxy(gpu, call)) ||
        (status = gpu->driver->upload(gpu->view.peers, gpu->peers,
                                      (size_t)gpu->view.npes * sizeof *gpu->peers)) ||
        (status = gpu->driver->upload(gpu->view_on_gpu, &gpu->view, sizeof gpu->view)) ||
        (status = gpu->driver->bind(&gpu->view)) || (status = modules_bind(&gpu->view)))
        return status;
    return fault_watch(gpu);
}

/* Collective. Errors are beyond repair here, and a failed GPU gives nothing else. */
static void dismantle(struct gpu *gpu, bool is_owner, const char *call)
{
    fault_unwatch(gpu);
    proxy_stop(gpu);
    bool entered = gpu->device.memory && !gpu->driver->enter();
    proxy_close(gpu, entered);
    if (entered) {
        modules_unbind();
        gpu_unpin_all(gpu);
        detach_peers(gpu);
        gpu->driver->leave();
    }
    /* CUDA forbids freeing memory that another process still has open. After a failure this
     * meets nobody, so it is not known when the neighbours let go. */
    meet(gpu->instance, call);
    if (gpu->driver)
        gpu->driver->close(instance_status(gpu->instance) && gpu->instance->space.count > 1);
    if (is_owner)
        atomic_flag_clear(&taken);
    free(gpu->peers);
    free(gpu);
}

int gpu_open(const struct gpu_request *request, const char *call)
{
    DEFER_CANCELLATION;
    block_refuse(call);
    struct instance *instance = instance_current(call);
    size_t heap_bytes = request->heap_bytes ? request->heap_bytes : DEFAULT_HEAP;
    team_meet(instance->teams->world, &(struct signature){STEP_GPU_OPEN, {heap_bytes}}, call);

    struct gpu *gpu = error_calloc(1, sizeof *gpu, call);
    gpu->instance = instance;
    gpu->request = *request;
    pthread_mutex_init(&gpu->fetch_lock, NULL);
    gpu->peers = error_calloc((size_t)instance->npes, sizeof *gpu->peers, call);
    bool is_owner = !atomic_flag_test_and_set(&taken);
    int status = is_owner ? open_device(gpu, request->device, heap_bytes)
                          : error_set(EBUSY, "this process has a GPU heap already, and can have "
                                             "one at a time; finalize its instance first");
    if ((status = gpu_agree(instance, status, call)) ||
        (status = gpu_agree(instance, attach_peers(gpu, call), call)) ||
        (status = gpu_agree(instance, connect_kernels(gpu, call), call))) {
        dismantle(gpu, is_owner, call);
        return status;
    }
    allocator_init(&gpu->allocator, gpu->view.heap_bytes);
    instance->space.segments[SEGMENT_GPU].range =
        (struct range){(uintptr_t)gpu->view.heap, gpu->view.heap_bytes};
    instance->gpu = gpu;
    instance->gpu_holds = gpu_holds;
    host_ops_install(instance);
    if (instance->settings.debug)
        error_warn(call, "a heap of %zu bytes at %p on GPU %d; %u rings", gpu->view.heap_bytes,
                   (void *)gpu->view.heap, gpu->device.info.device, gpu->view.rings.count);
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
    /* The proxy serves the others until all have completed their requests. */
    proxy_drain(gpu, true, call);
    team_meet(instance->teams->world, &(struct signature){.step = STEP_FINALIZE}, call);
    host_ops_remove(instance);
    instance->gpu = NULL;
    instance->gpu_holds = NULL;
    struct segment *segment = &instance->space.segments[SEGMENT_GPU];
    segment_release(segment, 0, segment->range.bytes);
    segment->range = (struct range){0};
    allocator_destroy(&gpu->allocator);
    dismantle(gpu, true, call);
}
