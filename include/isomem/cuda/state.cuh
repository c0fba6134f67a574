/* Not for programs: checked translation, waiting and faults, on a view of the job. */
#ifndef ISOMEM_CUDA_STATE_CUH
#define ISOMEM_CUDA_STATE_CUH

#include <isomem/cuda/inbox.cuh>

#if !defined(__CUDA_ARCH__) && !defined(__CUDA__)
#include <time.h>

/* What assert() calls. It is the one message that a kernel can give with no help, NDEBUG or not. */
extern "C" void __assert_fail(const char *, const char *, unsigned, const char *) noexcept
    __attribute__((__noreturn__));
#endif

namespace shmemx::detail
{
using view = shmemx_cuda_view_t;

ISOMEM_DEVICE uint64_t nanoseconds()
{
#if defined(__CUDA_ARCH__) || defined(__CUDA__)
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
#else
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return uint64_t(now.tv_sec) * 1000000000 + uint64_t(now.tv_nsec);
#endif
}

/* 0, or the error of a failed instance. Unless it `asks_host`, which takes a trip across the bus,
 * it knows only what another thread has found. */
ISOMEM_DEVICE int status(view job, bool asks_host)
{
    if (!job->status)
        return 0;
    int status = load(&job->control->status);
    if (!status && asks_host && (status = load(job->status)))
        store(&job->control->status, status);
    return status;
}

/* A thread of the library reads the report, and ends the job or fails the instance. The kernel
 * lingers, so that the message comes before the program hears of a failed launch, and traps if
 * nobody did either. So this returns only if the instance has failed. */
ISOMEM_DEVICE void report(view job, int kind, const char *call, int pe, const void *address,
                          uint64_t value, uint64_t seen)
{
    if (!status(job, true) && !atomicExch(&job->control->faulted, 1U)) {
        isomem_cuda_fault *fault = job->fault;
        fault->pe = pe;
        fault->address = uintptr_t(address);
        fault->value = value;
        fault->seen = seen;
        fault->block = grid::block_index();
        fault->thread = block::rank();
#pragma unroll 1
        for (int i = 0; i < ISOMEM_CUDA_CALL_MAX - 1 && call[i]; i++)
            fault->call[i] = call[i];
        /* Pairs with the acquire of the library's watching thread. */
        __threadfence_system();
        store(&fault->kind, kind);
    }
    constexpr uint64_t linger = 10'000'000'000;
    for (uint64_t start = nanoseconds(); !status(job, true); __nanosleep(1'000'000))
        if (nanoseconds() - start > linger)
            __trap();
}

/* For a mistake of the program's. */
[[noreturn]] ISOMEM_DEVICE_APART void fail(view job, int kind, const char *call, int pe = 0,
                                           const void *address = nullptr, uint64_t value = 0,
                                           uint64_t seen = 0)
{
#ifndef __CUDACC_RTC__
    if (!job->npes)
        __assert_fail("isomem: this kernel has no GPU heap; call shmemx_cuda_init first, and use "
                      "shmemx::launch in a library that is loaded later",
                      __FILE__, __LINE__, call);
#endif
    report(job, kind, call, pe, address, value, seen);
    for (;;)
        __trap();
}

/* For a wait that await() has given up, or members that disagree. It returns once the instance has
 * failed, and the caller goes on as if the wait had ended. */
ISOMEM_DEVICE_APART void expire(view job, int kind, const char *call, int pe = 0,
                                const void *address = nullptr, uint64_t value = 0,
                                uint64_t seen = 0)
{
    report(job, kind, call, pe, address, value, seen);
}

ISOMEM_DEVICE view opened(view job, const char *call)
{
    if (!job->npes)
        fail(job, ISOMEM_CUDA_FINE, call);
    return job;
}

ISOMEM_DEVICE void check_pe(view job, int pe, const char *call)
{
    if (!isomem_cuda_is_pe(job, pe))
        fail(job, ISOMEM_CUDA_BAD_PE, call, pe);
}

ISOMEM_DEVICE isomem_cuda_place locate(view job, const void *address, size_t bytes,
                                       const char *call)
{
    isomem_cuda_place place;
    if (int fault = isomem_cuda_locate(job, address, bytes, &place))
        fail(job, fault, call, 0, address, bytes);
    return place;
}

ISOMEM_DEVICE isomem_cuda_place locate_word(view job, const void *word, size_t bytes,
                                            const char *call)
{
    if (uintptr_t(word) & (bytes - 1))
        fail(job, ISOMEM_CUDA_MISALIGNED, call, 0, word, bytes);
    return locate(job, word, bytes, call);
}

template <class T> ISOMEM_DEVICE T *at(view job, isomem_cuda_place place, int pe)
{
    return in_global_memory<T>(isomem_cuda_at(job, place, pe));
}

/* Saturates, so that an overflow fails the range check that follows. */
template <class T> ISOMEM_DEVICE size_t bytes_of(size_t count)
{
    return count > size_most / sizeof(T) ? size_most : count * sizeof(T);
}

/* Returns false after `timeout` nanoseconds, unless that is 0, or once the instance has failed.
 * What came before the store that made the condition true is visible afterwards. */
template <class Condition> ISOMEM_DEVICE bool await(view job, uint64_t timeout, Condition holds)
{
    constexpr uint64_t serve_after = 5'000, ask_host_after = 100'000;
    /* The clock is read first: a process that shares its GPU may be paused for long in between. */
    bool late = false;
    for (uint64_t start = 0; !holds();) {
        if (late)
            return false;
        __nanosleep(32);
        uint64_t now = nanoseconds();
        start = start ? start : now;
        if (now - start > serve_after)
            make_progress(job);
        late = (timeout && now - start > timeout) || status(job, now - start > ask_host_after);
    }
    __threadfence_system();
    return true;
}
} // namespace shmemx::detail

#endif
