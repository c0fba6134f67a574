#include "gpu/fault.h"

#include "base/system.h"
#include "gpu/proxy.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

/* A kernel rings no doorbell. */
#define WATCH_PERIOD (50 * MILLISECOND)
#define IN_TIME "ISOMEM_CUDA_TIMEOUT sets the limit"
#define HELD_UP                                                                                    \
    "other PEs' requests cannot get onto this GPU, as CUDA runs no more kernels; let a kernel "    \
    "that polls for them do so with shmemx::test or shmemx::wait_until"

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

static void describe_mismatch(const struct isomem_cuda_fault *fault)
{
    const char *remedy = "all members must make the same calls in the same order";
    if (fault->value == fault->seen)
        error_set(EPROTO,
                  "PE %d is in another collective, or gives another type, operator or root; %s",
                  fault->pe, remedy);
    else
        error_set(EPROTO, "this PE gives %" PRIu64 " bytes, and PE %d gives %" PRIu64 "; %s",
                  fault->value, fault->pe, fault->seen, remedy);
}

static void describe_routing(const struct isomem_cuda_fault *fault)
{
    if (fault->kind == ISOMEM_CUDA_BAD_EXPERT)
        error_set(EINVAL,
                  "token %" PRIu64 " chooses expert %" PRId64 " in slot %" PRIu64
                  "; the layer has experts 0 to %d, and -1 leaves a slot unused",
                  fault->value, fault->seen, fault->address, fault->pe - 1);
    else if (fault->kind == ISOMEM_CUDA_TOO_MANY_ROWS)
        error_set(EINVAL,
                  "this PE would get %" PRIu64 " rows, and the %s has room for %" PRIu64
                  "; give it more, or route fewer tokens",
                  fault->value, fault->pe ? "buffer" : "layer", fault->seen);
    else if (fault->kind == ISOMEM_CUDA_TOO_MANY_TOKENS)
        error_set(EINVAL,
                  "the routing has %" PRIu64
                  " tokens of this PE, and a buffer has room for %" PRIu64 "; give a row for each",
                  fault->value, fault->seen);
    else
        error_set(EINVAL,
                  "PE %d is in another call, or gives another routing or format; all members must "
                  "make the same calls in the same order, on the same layer",
                  fault->pe);
}

/* Formats one conversion, such as "%5ld". */
static void print_value(FILE *out, const char *conversion, char letter, uint64_t value,
                        const char *text)
{
    double real;
    memcpy(&real, &value, sizeof real);
    if (strpbrk(conversion, "*$Ln"))
        fputs(conversion, out);
    else if (letter == 's')
        fprintf(out, conversion, value < ISOMEM_CUDA_ABORT_TEXT ? text + value : "?");
    else if (strchr("aefgAEFG", letter))
        fprintf(out, conversion, real);
    else
        fprintf(out, conversion, value);
}

/* A kernel's own printf() would show nothing before the kernel ends. */
static void describe_abort(const struct isomem_cuda_abort *given)
{
    char line[ERROR_TEXT_MAX] = "";
    FILE *out = fmemopen(line, sizeof line - 1, "w");
    size_t used = 0;
    for (const char *at = given->text; out && *at; at++) {
        size_t length = *at == '%' ? 1 + strspn(at + 1, "-+ #0123456789.*$hljztL") : 0;
        char conversion[32];
        if (!length || !at[length] || at[length] == '%' || length + 2 > sizeof conversion ||
            used == ISOMEM_CUDA_ABORT_VALUES) {
            fputc(*at, out);
            at += length == 1 && at[1] == '%';
            continue;
        }
        *(char *)mempcpy(conversion, at, length + 1) = '\0';
        at += length;
        print_value(out, conversion, *at, given->values[used++], given->text);
    }
    if (out)
        fclose(out);
    size_t end = strlen(line);
    while (end && isspace((unsigned char)line[end - 1]))
        end--;
    error_set(ECANCELED, "%.*s", (int)end, line);
}

/* Leaves the words as this thread's reason. */
static void describe(const struct gpu *gpu, const struct isomem_cuda_fault *fault)
{
    int pe = fault->pe, value = (int)fault->value;
    switch (fault->kind) {
    case ISOMEM_CUDA_BAD_PE:
        /* The value is the size of a team, if the number counts in one. */
        error_set(EINVAL, "PE %d is out of range; the %s has PEs 0 to %d", pe,
                  value ? "team" : "job", (value ?: gpu->view.npes) - 1);
        break;
    case ISOMEM_CUDA_NO_ATOMICS:
        error_set(EINVAL,
                  "this GPU has no atomics on 0x%" PRIx64 " of PE %d, as the link to that "
                  "memory lacks them; use GPU memory, or puts and SHMEM_SIGNAL_SET",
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
    case ISOMEM_CUDA_PAST_OBJECT:
        error_set(EINVAL,
                  "0x%" PRIx64 " (%" PRIu64
                  " bytes) runs past the end of its object, which has %" PRIu64
                  " from there; allocate more, or check the count",
                  fault->address, fault->value, fault->seen);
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
    case ISOMEM_CUDA_BAD_STRIDES:
        error_set(EINVAL,
                  "the strides are %" PRId64 " and %" PRId64
                  " elements; both must be at least %" PRIu64,
                  fault->value, fault->seen, fault->address);
        break;
    case ISOMEM_CUDA_BAD_FRAME:
        if (fault->block >= ISOMEM_CUDA_PROFILED_BLOCKS)
            error_set(EINVAL, "only blocks 0 to %d can be timed", ISOMEM_CUDA_PROFILED_BLOCKS - 1);
        else
            error_set(EINVAL, "frame %d is out of range; give 0 to %d", value,
                      ISOMEM_CUDA_FRAMES - 1);
        break;
    case ISOMEM_CUDA_NOT_STARTED:
        error_set(EINVAL, "frame %d has not been started; put SHMEMI_PROF_START before it", value);
        break;
    case ISOMEM_CUDA_BAD_ROOT:
        error_set(EINVAL, "root %d is out of range; the team has PEs 0 to %d", pe, value - 1);
        break;
    case ISOMEM_CUDA_BAD_OP:
        error_set(EINVAL,
                  "operator %d does not fit this type; numbers have SHMEMX_OP_SUM, _PROD, _MIN and "
                  "_MAX, integers also _AND, _OR and _XOR, and the others _AVG",
                  pe);
        break;
    case ISOMEM_CUDA_MISMATCH: describe_mismatch(fault); break;
    case ISOMEM_CUDA_BAD_EXPERT:
    case ISOMEM_CUDA_TOO_MANY_ROWS:
    case ISOMEM_CUDA_TOO_MANY_TOKENS:
    case ISOMEM_CUDA_OTHER_ROUTING: describe_routing(fault); break;
    case ISOMEM_CUDA_ABORT: describe_abort(&fault->abort); break;
    default: describe_range(gpu, fault); break;
    }
}

void fault_reject(const struct gpu *gpu, struct isomem_cuda_fault fault, const char *call)
{
    describe(gpu, &fault);
    error_fatal(call, "%s", error_text());
}

void fault_raise(const struct gpu *gpu, struct isomem_cuda_fault fault, const char *call)
{
    describe(gpu, &fault);
    bool differs = fault.kind == ISOMEM_CUDA_MISMATCH || fault.kind == ISOMEM_CUDA_OTHER_ROUTING;
    failure_raise(gpu->instance, differs ? EPROTO : EINVAL, call, "%s", error_text());
}

static bool is_timeout(int kind)
{
    return kind >= ISOMEM_CUDA_WAIT_EXPIRED && kind <= ISOMEM_CUDA_NOTIFY_EXPIRED;
}

/* Returns only after failing an instance whose errors are returned. */
static void handle_fault(const struct gpu *gpu)
{
    const struct isomem_cuda_fault *fault = &gpu->device.page->fault;
    char call[2 * ISOMEM_CUDA_CALL_MAX];
    snprintf(call, sizeof call, "%s: GPU block %u, thread %u", fault->call, fault->block,
             fault->thread);
    if (fault->kind == ISOMEM_CUDA_FRONT && gpu->request.reject)
        gpu->request.reject(fault, call);
    if (fault->kind >= ISOMEM_CUDA_MISMATCH && fault->kind <= ISOMEM_CUDA_OTHER_ROUTING) {
        fault_raise(gpu, *fault, call);
        return;
    }
    if (!is_timeout(fault->kind))
        fault_reject(gpu, *fault, call);
    describe(gpu, fault);
    failure_raise(gpu->instance, ETIME, call, "%s%s", error_text(),
                  proxy_is_held_up(gpu, (int64_t)gpu->view.timeout / 2) ? "; " HELD_UP : "");
}

static void check_requests(const struct gpu *gpu)
{
    int64_t timeout = (int64_t)gpu->view.timeout;
    int pe = timeout ? proxy_find_overdue(gpu, timeout) : -1;
    if (pe >= 0 && proxy_is_held_up(gpu, timeout / 2))
        failure_raise(gpu->instance, ETIME, PROXY_CALL, "timed out, as " HELD_UP "; " IN_TIME);
    else if (pe >= 0)
        failure_raise(gpu->instance, ETIME, PROXY_CALL,
                      "timed out waiting for PE %d to answer a request; it may be that on that "
                      "PE " HELD_UP "; " IN_TIME,
                      pe);
}

/* Returns true once the instance has failed, and its kernels have been told. */
static bool look(const struct gpu *gpu)
{
    /* Pairs with the fence in the device header's report(). */
    if (__atomic_load_n(&gpu->device.page->fault.kind, __ATOMIC_ACQUIRE))
        handle_fault(gpu);
    check_requests(gpu);
    int status = gpu->instance->policy.status;
    __atomic_store_n(&gpu->device.page->status, status, __ATOMIC_RELEASE);
    return status;
}

static void *watch(void *argument)
{
    struct gpu *gpu = argument;
    instance_chosen = gpu->instance;
    struct wait_policy policy = wait_policy_sleepy(&gpu->doorbell);
    policy.longest_sleep = WATCH_PERIOD;
    struct wait wait = wait_begin(&policy, NULL);
    WAIT_UNTIL(&wait, gpu->closing || look(gpu));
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
