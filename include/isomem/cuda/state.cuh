/* Not for programs: this file's view of the job, checked translation, waiting and faults. */
#ifndef ISOMEM_CUDA_STATE_CUH
#define ISOMEM_CUDA_STATE_CUH

#include <isomem/cuda/scope.cuh>
#include <isomem/cuda/view.h>
#include <time.h>

/* What assert() calls. It is the one message that a kernel can give with no help, NDEBUG or not. */
#ifndef __CUDA_ARCH__
extern "C" void __assert_fail(const char *, const char *, unsigned, const char *) noexcept
    __attribute__((__noreturn__));
#endif

#ifndef ISOMEM_CUDA_VIEW_LINKAGE
#define ISOMEM_CUDA_VIEW_LINKAGE static
#endif

ISOMEM_CUDA_VIEW_LINKAGE __constant__ isomem_cuda_view isomem_cuda_current;

namespace shmemx::detail
{
/* Keeps a parameter out of the deduction of T. */
template <class T> struct identity {
    using type = T;
};
template <class T> using same = typename identity<T>::type;

/* Volatile accesses are relaxed at system scope. With a system fence they acquire or release. */
template <class T> ISOMEM_DEVICE T load(const T *word)
{
    return *static_cast<const volatile T *>(word);
}

template <class T> ISOMEM_DEVICE void store(T *word, same<T> value)
{
    *static_cast<volatile T *>(word) = value;
}

ISOMEM_DEVICE uint64_t nanoseconds()
{
#ifdef __CUDA_ARCH__
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
#else
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return uint64_t(now.tv_sec) * 1000000000 + uint64_t(now.tv_nsec);
#endif
}

/* A thread of the library reads the report and ends the job. The kernel lingers, so that the
 * message comes before the program hears of a failed launch, and traps if nobody did. */
[[noreturn]] inline __device__ __attribute__((noinline)) void
fail(int kind, const char *call, int pe = 0, const void *address = nullptr, uint64_t value = 0,
     uint64_t seen = 0)
{
    const isomem_cuda_view &view = isomem_cuda_current;
    if (!view.npes)
        __assert_fail("isomem: this kernel has no GPU heap; call shmemx_cuda_init first, and use "
                      "shmemx::launch in a library that is loaded later",
                      __FILE__, __LINE__, call);
    if (!atomicExch(&view.control->faulted, 1U)) {
        isomem_cuda_fault *fault = view.fault;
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
        __threadfence_system();
    }
    constexpr uint64_t linger = 10'000'000'000;
    for (uint64_t start = nanoseconds(); nanoseconds() - start < linger;)
        __nanosleep(1'000'000);
    __trap();
    __builtin_unreachable();
}

ISOMEM_DEVICE const isomem_cuda_view &view(const char *call)
{
    if (!isomem_cuda_current.npes)
        fail(ISOMEM_CUDA_FINE, call);
    return isomem_cuda_current;
}

ISOMEM_DEVICE void check_pe(int pe, const char *call)
{
    if (int fault = isomem_cuda_reach(&isomem_cuda_current, pe))
        fail(fault, call, pe);
}

ISOMEM_DEVICE isomem_cuda_place locate(const void *address, size_t bytes, const char *call)
{
    isomem_cuda_place place;
    if (int fault = isomem_cuda_locate(&isomem_cuda_current, address, bytes, &place))
        fail(fault, call, 0, address, bytes);
    return place;
}

template <class T> ISOMEM_DEVICE T *in_global_memory(char *mapped)
{
#ifdef __CUDA_ARCH__
    __builtin_assume(__isGlobal(mapped));
#endif
    return reinterpret_cast<T *>(mapped);
}

template <class T> ISOMEM_DEVICE T *at(isomem_cuda_place place, int pe)
{
    return in_global_memory<T>(isomem_cuda_at(&isomem_cuda_current, place, pe));
}

/* Saturates, so that an overflow fails the range check that follows. */
template <class T> ISOMEM_DEVICE size_t bytes_of(size_t count)
{
    return count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T);
}

template <class T> ISOMEM_DEVICE isomem_cuda_place locate_word(const T *word, const char *call)
{
    if (uintptr_t(word) % sizeof(T))
        fail(ISOMEM_CUDA_MISALIGNED, call, 0, word, sizeof(T));
    return locate(word, sizeof(T), call);
}

enum class use { array, word, atomic };

/* Apart from its callers, whose registers and loops it would burden. */
inline __device__ __attribute__((noinline)) char *
translate_slowly(const void *address, size_t bytes, int pe, use purpose, const char *call)
{
    check_pe(pe, call);
    if (purpose != use::array && uintptr_t(address) & (bytes - 1))
        fail(ISOMEM_CUDA_MISALIGNED, call, 0, address, bytes);
    isomem_cuda_place place = locate(address, bytes, call);
    if (purpose == use::atomic && !isomem_cuda_has_atomics(&isomem_cuda_current, place, pe))
        fail(ISOMEM_CUDA_NO_ATOMICS, call, pe, address);
    return at<char>(place, pe);
}

template <use Purpose = use::array, class T>
ISOMEM_DEVICE T *translate(T *address, size_t count, int pe, const char *call)
{
    const isomem_cuda_view *job = &isomem_cuda_current;
    size_t bytes = bytes_of<T>(count);
    /* The heap consists of whole words, so an aligned one that starts in it ends in it. */
    bool quick = isomem_cuda_is_near(job, address, Purpose == use::array ? bytes : 0, pe);
    if (Purpose != use::array)
        quick &= uintptr_t(address) % sizeof(T) == 0;
    if (Purpose == use::atomic)
        quick &= job->near_atomics;
    char *mapped = isomem_cuda_near(job, address, pe);
    if (__builtin_expect(!quick, 0))
        mapped = translate_slowly(address, bytes, pe, Purpose, call);
    return in_global_memory<T>(mapped);
}

/* Returns false after `timeout` nanoseconds, unless that is 0. What came before the store that made
 * the condition true is visible afterwards. */
template <class Condition> ISOMEM_DEVICE bool await(uint64_t timeout, Condition holds)
{
    /* The clock is read first: a process that shares its GPU may be paused for long in between. */
    bool late = false;
    for (uint64_t start = 0; !holds();) {
        if (late)
            return false;
        __nanosleep(32);
        uint64_t now = nanoseconds();
        start = start ? start : now;
        late = timeout && now - start > timeout;
    }
    __threadfence_system();
    return true;
}
} // namespace shmemx::detail

#endif
