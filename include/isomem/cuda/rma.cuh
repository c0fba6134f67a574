/* Not for programs: the one-sided calls of <shmemx_device.cuh>. The parameters that have defaults
 * are the library's: the name that errors give, and the options of request.cuh. */
#ifndef ISOMEM_CUDA_RMA_CUH
#define ISOMEM_CUDA_RMA_CUH

#include <isomem/cuda/request.cuh>

namespace shmemx::detail
{
template <class Scope, class T> ISOMEM_DEVICE void move(T *dest, const T *source, size_t count)
{
    using crew = typename Scope::crew;
    share mine{crew::rank(), crew::size(), 0, 1};
    if constexpr (is_same<Scope, grid>)
        mine.crew = grid::block_index(), mine.crews = grid::blocks();
    crew::sync();
    copy<unit_of<T>>(dest, source, count * sizeof(T), mine);
    crew::sync();
}

/* Calls `copy` with the PE's copy of `symmetric` if that is mapped, and otherwise uses the rings.
 */
template <class Scope, bool Gets, class Copy>
ISOMEM_DEVICE void transfer(view job, const void *symmetric, const void *local, size_t bytes,
                            int pe, unsigned options, const char *call, Copy copy)
{
    bool quick = isomem_cuda_is_near(job, symmetric, bytes, pe);
    quick &= !is_forced(job, options);
    char *mapped = isomem_cuda_near(job, symmetric, pe);
    if (__builtin_expect(!quick, 0) &&
        !(mapped = transfer_slowly<Scope, Gets>(job, symmetric,
                                                static_cast<char *>(const_cast<void *>(local)),
                                                bytes, pe, options, call)))
        return;
    copy(mapped);
}

/* Runs `action` on one thread, between two syncs. */
template <class Scope, class Action> ISOMEM_DEVICE void as_one(Action action)
{
    static_assert(is_same<Scope, typename Scope::crew>,
                  "blocks do not wait for each other here; make this call from each block");
    Scope::sync();
    if (Scope::rank() == 0)
        action();
    Scope::sync();
}

/* Makes visible to the whole system what this thread has done, or has synced with. */
ISOMEM_DEVICE void complete(view job, unsigned options)
{
    if (__builtin_expect(job->rings.count != 0, 0))
        complete_requests(job, options);
    __threadfence_system();
}

template <class T>
using bits_of =
    choose<sizeof(T) == 8, unsigned long long,
           choose<sizeof(T) == 4, unsigned, choose<sizeof(T) == 2, unsigned short, unsigned char>>>;

/* The kind for type T of an add, a minimum or a maximum, given that for unsigned integers. */
template <class T> ISOMEM_DEVICE unsigned kind_for(unsigned kind)
{
    static_assert((is_integer<T> && sizeof(T) >= 4) || is_same<T, float> || is_same<T, double>,
                  "this takes integers of 4 or 8 bytes, float or double");
    if (kind == ISOMEM_RING_ADD)
        return is_integer<T> ? ISOMEM_RING_ADD : ISOMEM_RING_ADD_FLOAT;
    return kind + ISOMEM_ORDER_OF(T);
}

/* Where a PE's copy of a word is mapped, or else its symaddr. */
struct target {
    char *address;
    bool is_direct;
};

ISOMEM_DEVICE_APART target find_word(view job, const void *word, unsigned bytes, bool needs_atomics,
                                     int pe, bool forced, const char *call)
{
    check_pe(job, pe, call);
    isomem_cuda_place place = locate_word(job, word, bytes, call);
    if (is_direct(job, place, pe, forced) &&
        (!needs_atomics || isomem_cuda_has_atomics(job, place, pe)))
        return {isomem_cuda_at(job, place, pe), true};
    if (!job->rings.count)
        fail(job, ISOMEM_CUDA_NO_ATOMICS, call, pe, word);
    return {reinterpret_cast<char *>(isomem_cuda_symaddr(place)), false};
}

/* One operation on one word. It gives the old value only if the options say `fetches`. With
 * `ordered` it is a signal, and follows the caller's earlier work. */
template <class T>
ISOMEM_DEVICE T update(view job, const T *word, unsigned kind, T value, T expected, int pe,
                       unsigned options, const char *call)
{
    using bits = bits_of<T>;
    /* The heap consists of whole words, so an aligned one that starts in it ends in it. */
    bool quick = isomem_cuda_is_near(job, word, 0, pe);
    quick &= !is_forced(job, options);
    quick &= uintptr_t(word) % sizeof(T) == 0;
    if (kind > ISOMEM_RING_SET)
        quick &= job->near_atomics;
    char *mapped = isomem_cuda_near(job, word, pe);
    if (__builtin_expect(!quick, 0)) {
        target found = find_word(job, word, sizeof(T), kind > ISOMEM_RING_SET, pe,
                                 is_forced(job, options), call);
        if (!found.is_direct) {
            if (options & ordered)
                complete_requests(job, options);
            return bit_cast<T>(
                bits(request_word(job, kind, uintptr_t(found.address), sizeof(T),
                                  bit_cast<bits>(value), bit_cast<bits>(expected), pe, options)));
        }
        mapped = found.address;
    }
    if (options & ordered)
        complete(job, options & ~ordered);
    if ((kind == ISOMEM_RING_FETCH || kind == ISOMEM_RING_COMPARE_SWAP) && pe == job->pe)
        make_progress(job);
    return bit_cast<T>(apply(in_global_memory<bits>(mapped), kind, bit_cast<bits>(value),
                             bit_cast<bits>(expected)));
}

template <class T> ISOMEM_DEVICE bool compare(view job, T seen, int cmp, T value, const char *call)
{
    static_assert(is_integer<T>, "waits and tests take integers");
    switch (cmp) {
    case SHMEM_CMP_EQ: return seen == value;
    case SHMEM_CMP_NE: return seen != value;
    case SHMEM_CMP_GT: return seen > value;
    case SHMEM_CMP_GE: return seen >= value;
    case SHMEM_CMP_LT: return seen < value;
    case SHMEM_CMP_LE: return seen <= value;
    default: fail(job, ISOMEM_CUDA_BAD_COMPARISON, call, 0, nullptr, uint64_t(cmp));
    }
}

template <class T>
ISOMEM_DEVICE void expire_wait(view job, const T *ivar, int cmp, T value, T seen, const char *call)
{
    expire(job, T(-1) < T(1) ? ISOMEM_CUDA_SIGNED_WAIT_EXPIRED : ISOMEM_CUDA_WAIT_EXPIRED, call,
           cmp, ivar, uint64_t(value), uint64_t(seen));
}

ISOMEM_DEVICE unsigned *notify_word(view job, int notify, const char *call)
{
    if (unsigned(notify) >= SHMEMX_CUDA_NOTIFIES)
        fail(job, ISOMEM_CUDA_BAD_NOTIFY, call, 0, nullptr, uint64_t(notify));
    return &opened(job, call)->control->notifies[notify];
}
} // namespace shmemx::detail

namespace shmemx_device
{
namespace detail = shmemx::detail;
using shmemx::block;
using shmemx::grid;
using shmemx::thread;
using shmemx::warp;

ISOMEM_DEVICE int my_pe(shmemx_cuda_view_t job) { return detail::opened(job, "shmemx::my_pe")->pe; }
ISOMEM_DEVICE int n_pes(shmemx_cuda_view_t job)
{
    return detail::opened(job, "shmemx::n_pes")->npes;
}

/* 0, or the negative errno of a failed instance whose errors are returned. */
ISOMEM_DEVICE int instance_status(shmemx_cuda_view_t job) { return detail::status(job, true); }

/* Null if the memory is not mapped. */
template <class T> ISOMEM_DEVICE T *ptr(shmemx_cuda_view_t job, T *dest, int pe)
{
    isomem_cuda_place place;
    if (!isomem_cuda_is_pe(detail::opened(job, "shmemx::ptr"), pe) ||
        isomem_cuda_locate(job, dest, 1, &place) || !isomem_cuda_is_mapped(job, place, pe))
        return nullptr;
    return detail::at<T>(job, place, pe);
}

/* ---- Transfers. On return the local buffer is free, or filled. ---- */

template <class Scope = thread, class T>
ISOMEM_DEVICE void put(shmemx_cuda_view_t job, T *dest, const detail::same<T> *source,
                       size_t nelems, int pe, const char *call = "shmemx::put")
{
    if (nelems)
        detail::transfer<Scope, false>(
            job, dest, source, detail::bytes_of<T>(nelems), pe, 0, call, [=](char *mapped) {
                detail::move<Scope>(detail::in_global_memory<T>(mapped), source, nelems);
            });
}

template <class Scope = thread, class T>
ISOMEM_DEVICE void get(shmemx_cuda_view_t job, T *dest, const detail::same<T> *source,
                       size_t nelems, int pe, const char *call = "shmemx::get")
{
    if (nelems)
        detail::transfer<Scope, true>(
            job, source, dest, detail::bytes_of<T>(nelems), pe, 0, call, [=](char *mapped) {
                detail::move<Scope>(dest, detail::in_global_memory<const T>(mapped), nelems);
            });
}

template <class T>
ISOMEM_DEVICE void p(shmemx_cuda_view_t job, T *dest, detail::same<T> value, int pe,
                     const char *call = "shmemx::p")
{
    if constexpr (sizeof(T) > 8)
        put(job, dest, &value, 1, pe, call);
    else
        detail::update(job, dest, ISOMEM_RING_SET, value, value, pe, 0, call);
}

template <class T>
ISOMEM_DEVICE T g(shmemx_cuda_view_t job, const T *source, int pe, const char *call = "shmemx::g")
{
    T value{};
    if constexpr (sizeof(T) > 8)
        get(job, &value, source, 1, pe, call);
    else
        value =
            detail::update(job, source, ISOMEM_RING_FETCH, value, value, pe, detail::fetches, call);
    return value;
}

/* ---- Atomics. All but the set and the _nbi forms return the old value. ---- */

template <class T>
ISOMEM_DEVICE T atomic_fetch(shmemx_cuda_view_t job, const T *source, int pe,
                             const char *call = "shmemx::atomic_fetch")
{
    return g(job, source, pe, call);
}

template <class T>
ISOMEM_DEVICE void atomic_set(shmemx_cuda_view_t job, T *dest, detail::same<T> value, int pe,
                              const char *call = "shmemx::atomic_set")
{
    p(job, dest, value, pe, call);
}

template <class T>
ISOMEM_DEVICE T atomic_compare_swap(shmemx_cuda_view_t job, T *dest, detail::same<T> cond,
                                    detail::same<T> value, int pe,
                                    const char *call = "shmemx::atomic_compare_swap")
{
    static_assert(detail::is_integer<T> && sizeof(T) >= 4, "this takes integers of 4 or 8 bytes");
    return detail::update(job, dest, ISOMEM_RING_COMPARE_SWAP, value, cond, pe, detail::fetches,
                          call);
}

#define ISOMEM_CUDA_ATOMIC(name, kind)                                                             \
    template <class T>                                                                             \
    ISOMEM_DEVICE T name(shmemx_cuda_view_t job, T *dest, detail::same<T> value, int pe,           \
                         const char *call = "shmemx::" #name)                                      \
    {                                                                                              \
        static_assert(sizeof(T) >= 4, "atomics take types of 4 or 8 bytes");                       \
        static_assert(detail::is_integer<T> || (kind) == ISOMEM_RING_SWAP, "this takes integers"); \
        return detail::update(job, dest, kind, value, value, pe, detail::fetches, call);           \
    }
ISOMEM_CUDA_ATOMIC(atomic_swap, ISOMEM_RING_SWAP)
ISOMEM_CUDA_ATOMIC(atomic_and, ISOMEM_RING_AND)
ISOMEM_CUDA_ATOMIC(atomic_or, ISOMEM_RING_OR)
ISOMEM_CUDA_ATOMIC(atomic_xor, ISOMEM_RING_XOR)
#undef ISOMEM_CUDA_ATOMIC

/* These also take float and double. The forms with _nbi return nothing and wait for no answer, so
 * they are complete only after a quiet. */
#define ISOMEM_CUDA_ARITHMETIC(name, kind)                                                         \
    template <class T>                                                                             \
    ISOMEM_DEVICE T name(shmemx_cuda_view_t job, T *dest, detail::same<T> value, int pe,           \
                         const char *call = "shmemx::" #name)                                      \
    {                                                                                              \
        return detail::update(job, dest, detail::kind_for<T>(kind), value, value, pe,              \
                              detail::fetches, call);                                              \
    }                                                                                              \
    template <class T>                                                                             \
    ISOMEM_DEVICE void name##_nbi(shmemx_cuda_view_t job, T *dest, detail::same<T> value, int pe,  \
                                  const char *call = "shmemx::" #name "_nbi")                      \
    {                                                                                              \
        detail::update(job, dest, detail::kind_for<T>(kind), value, value, pe, 0, call);           \
    }
ISOMEM_CUDA_ARITHMETIC(atomic_add, ISOMEM_RING_ADD)
ISOMEM_CUDA_ARITHMETIC(atomic_min, ISOMEM_RING_MIN)
ISOMEM_CUDA_ARITHMETIC(atomic_max, ISOMEM_RING_MAX)
#undef ISOMEM_CUDA_ARITHMETIC

/* ---- Ordering, signals and waits ---- */

template <class Scope = thread>
ISOMEM_DEVICE void quiet(shmemx_cuda_view_t job, unsigned options = 0)
{
    detail::as_one<Scope>([=] { detail::complete(job, options); });
}

/* Another GPU sees stores in order only across a system fence, so this costs as much as a quiet. */
template <class Scope = thread> ISOMEM_DEVICE void fence(shmemx_cuda_view_t job)
{
    quiet<Scope>(job);
}

/* Whoever sees the signal also sees the scope's earlier work. */
template <class Scope = thread>
ISOMEM_DEVICE void signal(shmemx_cuda_view_t job, isomem_u64 *sig_addr, isomem_u64 value,
                          int sig_op, int pe, const char *call = "shmemx::signal",
                          unsigned options = 0)
{
    detail::as_one<Scope>([=] {
        if (sig_op != SHMEM_SIGNAL_SET && sig_op != SHMEM_SIGNAL_ADD)
            detail::fail(job, ISOMEM_CUDA_BAD_SIGNAL_OP, call, 0, nullptr, isomem_u64(sig_op));
        detail::update(job, sig_addr,
                       sig_op == SHMEM_SIGNAL_SET ? ISOMEM_RING_SET : ISOMEM_RING_ADD, value, value,
                       pe, options | detail::ordered, call);
    });
}

template <class Scope = thread, class T>
ISOMEM_DEVICE void put_signal(shmemx_cuda_view_t job, T *dest, const detail::same<T> *source,
                              size_t nelems, isomem_u64 *sig_addr, isomem_u64 value, int sig_op,
                              int pe, const char *call = "shmemx::put_signal")
{
    put<Scope>(job, dest, source, nelems, pe, call);
    signal<Scope>(job, sig_addr, value, sig_op, pe, call);
}

template <class T>
ISOMEM_DEVICE bool test(shmemx_cuda_view_t job, const T *ivar, int cmp, detail::same<T> value,
                        const char *call = "shmemx::test")
{
    detail::locate_word(job, ivar, sizeof(T), call);
    bool holds = detail::compare(job, detail::load(ivar), cmp, value, call);
    if (holds)
        __threadfence_system();
    else
        detail::make_progress(job);
    return holds;
}

/* Only the first thread of each crew looks, and gets the value that ended the wait. */
template <class Scope = thread, class T>
ISOMEM_DEVICE T wait_until(shmemx_cuda_view_t job, const T *ivar, int cmp, detail::same<T> value,
                           const char *call = "shmemx::wait_until")
{
    T seen = 0;
    if (Scope::crew::rank() == 0) {
        detail::locate_word(job, ivar, sizeof(T), call);
        auto holds = [&] {
            return detail::compare(job, seen = detail::load(ivar), cmp, value, call);
        };
        if (!detail::await(job, job->timeout, holds))
            detail::expire_wait(job, ivar, cmp, value, seen, call);
    }
    Scope::crew::sync();
    return seen;
}

/* Lets one shmemx_cuda_notify_wait() go on, which then sees the scope's earlier work. */
template <class Scope = thread>
ISOMEM_DEVICE void notify_record(shmemx_cuda_view_t job, int notify,
                                 const char *call = "shmemx::notify_record", unsigned options = 0)
{
    detail::as_one<Scope>([=] {
        detail::complete(job, options);
        atomicAdd(detail::notify_word(job, notify, call), 1U);
    });
}
} // namespace shmemx_device

#endif
