#include "gpu/fault.h"

#include "base/system.h"

#include <errno.h>
#include <inttypes.h>

/* A kernel rings no doorbell. */
#define WATCH_PERIOD (50 * MILLISECOND)
#define IN_TIME "ISOMEM_CUDA_TIMEOUT sets the limit"

static void describe_range(const struct gpu *gpu, const struct isomem_cuda_fault *fault)
{
    const char *why = "is not symmetric memory that the GPU reaches; use memory from "
                      "shmemx_cuda_malloc or shmemx_cuda_malloc_host";
    struct isomem_cuda_place symaddr;
    if (fault->kind == ISOMEM_CUDA_MISALIGNED)
        why = "is not aligned to its size";
    else if (fault->value == SIZE_MAX)
        why = "has a size that overflows; check the count";
    else if (!isomem_cuda_locate(&gpu->host_view, (void *)(uintptr_t)fault->address, 1, &symaddr))
        why = "starts in symmetric memory and runs past its end; check the count";
    else if (fault->kind == ISOMEM_CUDA_NOT_PINNED)
        why = "is host memory that the GPU does not reach; allocate it with "
              "shmemx_cuda_malloc_host";
    error_set(EINVAL, "0x%" PRIx64 " (%" PRIu64 " bytes) %s", fault->address, fault->value, why);
}

static void describe_wait(const struct isomem_cuda_fault *fault)
{
    static const char *const signs[] = {"==", "!=", ">", ">=", "<", "<="};
    error_set(
        ETIME,
        fault->kind == ISOMEM_CUDA_SIGNED_WAIT_EXPIRED
            ? "timed out waiting for 0x%" PRIx64 " to be %s %" PRId64 "; it is %" PRId64 "; %s"
            : "timed out waiting for 0x%" PRIx64 " to be %s %" PRIu64 "; it is %" PRIu64 "; %s",
        fault->address, signs[(unsigned)(fault->pe - SHMEM_CMP_EQ) % COUNT_OF(signs)], fault->value,
        fault->seen, IN_TIME);
}

/* Leaves the words as this thread's reason. */
static void describe(const struct gpu *gpu, const struct isomem_cuda_fault *fault)
{
    int pe = fault->pe, value = (int)fault->value;
    switch (fault->kind) {
    case ISOMEM_CUDA_BAD_PE:
        error_set(EINVAL, "PE %d is out of range; the job has PEs 0 to %d", pe, gpu->view.npes - 1);
        break;
    case ISOMEM_CUDA_OTHER_MACHINE:
        error_set(EINVAL,
                  "PE %d is on another machine, and a GPU reaches only this machine's PEs; "
                  "send the data from the host heap, with a host call",
                  pe);
        break;
    case ISOMEM_CUDA_NO_ATOMICS:
        error_set(EINVAL,
                  "this GPU has no atomics on 0x%" PRIx64 " of PE %d, as the link to that "
                  "memory lacks them or its GPU is hidden from this process; use puts and "
                  "SHMEM_SIGNAL_SET",
                  fault->address, pe);
        break;
    case ISOMEM_CUDA_BAD_COMPARISON:
        error_set(EINVAL, "%d is not a comparison; use SHMEM_CMP_EQ, _NE, _GT, _GE, _LT or _LE",
                  value);
        break;
    case ISOMEM_CUDA_BAD_SIGNAL_OP:
        error_set(EINVAL, "%d is not a signal operator; use SHMEM_SIGNAL_SET or _ADD", value);
        break;
    case ISOMEM_CUDA_BAD_NOTIFY:
        error_set(EINVAL, "notify %d is out of range; use 0 to %d", value,
                  SHMEMX_CUDA_NOTIFIES - 1);
        break;
    case ISOMEM_CUDA_NOT_MEMBER:
        error_set(EINVAL, "this PE is not in the team; only members of a team may call this");
        break;
    case ISOMEM_CUDA_TWO_BARRIERS:
        error_set(EINVAL, "other threads of this PE are in a collective too; call it from one "
                          "block, or from all with the scope grid, and on one stream at a time");
        break;
    case ISOMEM_CUDA_OVERLAP:
        error_set(EINVAL, "dest and source overlap, which would spoil the result; use two buffers "
                          "that lie apart");
        break;
    case ISOMEM_CUDA_WAIT_EXPIRED:
    case ISOMEM_CUDA_SIGNED_WAIT_EXPIRED: describe_wait(fault); break;
    case ISOMEM_CUDA_BARRIER_EXPIRED:
        error_set(ETIME, "timed out waiting for PE %d to make the same call; " IN_TIME, pe);
        break;
    case ISOMEM_CUDA_GRID_EXPIRED:
        error_set(ETIME,
                  "timed out with %" PRIu64 " of %d blocks in this call; all must make it, "
                  "and shmemx::launch makes sure that all run; " IN_TIME,
                  fault->seen, value);
        break;
    case ISOMEM_CUDA_NOTIFY_EXPIRED:
        error_set(ETIME, "timed out waiting for a record of notify %d", value);
        break;
    case ISOMEM_CUDA_FRONT:
        error_set(EINVAL, "the GPU was not opened for this call; start with aclshmemx_init_attr, "
                          "in a file that nvcc compiles");
        break;
    default: describe_range(gpu, fault); break;
    }
}

void fault_reject(const struct gpu *gpu, struct isomem_cuda_fault fault, const char *call)
{
    describe(gpu, &fault);
    error_fatal(call, "%s", error_text());
}

static bool has_fault(const struct gpu *gpu)
{
    /* Pairs with the fence in the device header's fail(). */
    return __atomic_load_n(&gpu->device.fault->kind, __ATOMIC_ACQUIRE);
}

static void *watch(void *argument)
{
    struct gpu *gpu = argument;
    instance_chosen = gpu->instance;
    struct wait_policy policy = wait_policy_sleepy(&gpu->doorbell);
    policy.longest_sleep = WATCH_PERIOD;
    struct wait wait = wait_begin(&policy, NULL);
    WAIT_UNTIL(&wait, gpu->closing || has_fault(gpu));
    if (has_fault(gpu)) {
        const struct isomem_cuda_fault *fault = gpu->device.fault;
        char call[2 * ISOMEM_CUDA_CALL_MAX];
        snprintf(call, sizeof call, "%s: GPU block %u, thread %u", fault->call, fault->block,
                 fault->thread);
        if (fault->kind == ISOMEM_CUDA_FRONT && gpu->request.reject)
            gpu->request.reject(fault, call);
        fault_reject(gpu, *fault, call);
    }
    return NULL;
}

int fault_watch(struct gpu *gpu)
{
    int status = system_thread_start(&gpu->watcher, "isomem-gpu", watch, gpu);
    gpu->watching = !status;
    return status;
}

void fault_unwatch(struct gpu *gpu)
{
    if (!gpu->watching)
        return;
    gpu->closing = true;
    doorbell_ring_surely(&gpu->doorbell);
    pthread_join(gpu->watcher, NULL);
}
