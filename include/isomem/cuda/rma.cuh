/* Not for programs: the one-sided calls of <shmemx_cuda.cuh>. The last parameter of each is the
 * name that its errors give. */
#ifndef ISOMEM_CUDA_RMA_CUH
#define ISOMEM_CUDA_RMA_CUH

#include <isomem/cuda/copy.cuh>
#include <isomem/cuda/state.cuh>
#include <string.h>

namespace shmemx
{
namespace detail
{
template <class Scope, class T> ISOMEM_DEVICE void move(T *dest, const T *source, size_t count)
{
    using crew = typename Scope::crew;
    share mine{crew::rank(), crew::size(), 0, 1};
    if constexpr (std::is_same_v<Scope, grid>)
        mine.crew = grid::block_index(), mine.crews = grid::blocks();
    crew::sync();
    copy<unit_of<T>>(dest, source, count * sizeof(T), mine);
    crew::sync();
}

/* Runs `action` on one thread, after the accesses of all are visible to the whole system. */
template <class Scope, class Action> ISOMEM_DEVICE void publish(Action action)
{
    static_assert(std::is_same_v<Scope, typename Scope::crew>,
                  "blocks do not wait for each other here; make this call from each block");
    Scope::sync();
    if (Scope::rank() == 0) {
        __threadfence_system();
        action();
    }
    Scope::sync();
}

template <class T> using bits_of = std::conditional_t<sizeof(T) == 8, unsigned long long, unsigned>;

template <class To, class From> ISOMEM_DEVICE To bit_cast(From from)
{
    static_assert(sizeof(To) == sizeof(From), "atomics take types of 4 or 8 bytes");
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <class T> ISOMEM_DEVICE bits_of<T> integer_bits(T value)
{
    static_assert(std::is_integral_v<T>, "this atomic takes integers");
    return bit_cast<bits_of<T>>(value);
}

template <class T> ISOMEM_DEVICE bits_of<T> *atomic_word(T *word, int pe, const char *call)
{
    return reinterpret_cast<bits_of<T> *>(translate<use::atomic>(word, 1, pe, call));
}

template <class T> ISOMEM_DEVICE bool compare(T seen, int cmp, T value, const char *call)
{
    static_assert(std::is_integral_v<T>, "waits and tests take integers");
    switch (cmp) {
    case SHMEM_CMP_EQ: return seen == value;
    case SHMEM_CMP_NE: return seen != value;
    case SHMEM_CMP_GT: return seen > value;
    case SHMEM_CMP_GE: return seen >= value;
    case SHMEM_CMP_LT: return seen < value;
    case SHMEM_CMP_LE: return seen <= value;
    default: fail(ISOMEM_CUDA_BAD_COMPARISON, call, 0, nullptr, uint64_t(cmp));
    }
}

ISOMEM_DEVICE unsigned *notify_word(int notify, const char *call)
{
    if (unsigned(notify) >= SHMEMX_CUDA_NOTIFIES)
        fail(ISOMEM_CUDA_BAD_NOTIFY, call, 0, nullptr, uint64_t(notify));
    return &view(call).control->notifies[notify];
}
} // namespace detail

ISOMEM_DEVICE int my_pe() { return detail::view("shmemx::my_pe").pe; }
ISOMEM_DEVICE int n_pes() { return detail::view("shmemx::n_pes").npes; }

/* Null if the memory cannot be reached. */
template <class T> ISOMEM_DEVICE T *ptr(T *dest, int pe)
{
    const isomem_cuda_view *view = &detail::view("shmemx::ptr");
    isomem_cuda_place place;
    if (isomem_cuda_reach(view, pe) || isomem_cuda_locate(view, dest, 1, &place))
        return nullptr;
    return detail::at<T>(place, pe);
}

/* ---- Transfers. On return the local buffer is free, or filled. ---- */

template <class Scope = thread, class T>
ISOMEM_DEVICE void put(T *dest, const detail::same<T> *source, size_t nelems, int pe,
                       const char *call = "shmemx::put")
{
    if (nelems)
        detail::move<Scope>(detail::translate(dest, nelems, pe, call), source, nelems);
}

template <class Scope = thread, class T>
ISOMEM_DEVICE void get(T *dest, const detail::same<T> *source, size_t nelems, int pe,
                       const char *call = "shmemx::get")
{
    if (nelems)
        detail::move<Scope>(dest, detail::translate(source, nelems, pe, call), nelems);
}

template <class T>
ISOMEM_DEVICE void p(T *dest, detail::same<T> value, int pe, const char *call = "shmemx::p")
{
    detail::store(detail::translate<detail::use::word>(dest, 1, pe, call), value);
}

template <class T> ISOMEM_DEVICE T g(const T *source, int pe, const char *call = "shmemx::g")
{
    return detail::load(detail::translate<detail::use::word>(source, 1, pe, call));
}

/* ---- Atomics. All but the set return the old value. ---- */

template <class T>
ISOMEM_DEVICE T atomic_fetch(const T *source, int pe, const char *call = "shmemx::atomic_fetch")
{
    return g(source, pe, call);
}

template <class T>
ISOMEM_DEVICE void atomic_set(T *dest, detail::same<T> value, int pe,
                              const char *call = "shmemx::atomic_set")
{
    p(dest, value, pe, call);
}

template <class T>
ISOMEM_DEVICE T atomic_swap(T *dest, detail::same<T> value, int pe,
                            const char *call = "shmemx::atomic_swap")
{
    return detail::bit_cast<T>(atomicExch_system(detail::atomic_word(dest, pe, call),
                                                 detail::bit_cast<detail::bits_of<T>>(value)));
}

template <class T>
ISOMEM_DEVICE T atomic_compare_swap(T *dest, detail::same<T> cond, detail::same<T> value, int pe,
                                    const char *call = "shmemx::atomic_compare_swap")
{
    return T(atomicCAS_system(detail::atomic_word(dest, pe, call), detail::integer_bits(cond),
                              detail::integer_bits(value)));
}

#define ISOMEM_CUDA_ATOMIC(name, intrinsic)                                                        \
    template <class T>                                                                             \
    ISOMEM_DEVICE T name(T *dest, detail::same<T> value, int pe,                                   \
                         const char *call = "shmemx::" #name)                                      \
    {                                                                                              \
        return T(intrinsic(detail::atomic_word(dest, pe, call), detail::integer_bits(value)));     \
    }
ISOMEM_CUDA_ATOMIC(atomic_add, atomicAdd_system)
ISOMEM_CUDA_ATOMIC(atomic_and, atomicAnd_system)
ISOMEM_CUDA_ATOMIC(atomic_or, atomicOr_system)
ISOMEM_CUDA_ATOMIC(atomic_xor, atomicXor_system)
#undef ISOMEM_CUDA_ATOMIC

/* ---- Ordering, signals and waits ---- */

template <class Scope = thread> ISOMEM_DEVICE void quiet()
{
    detail::publish<Scope>([] {});
}

/* Another GPU sees stores in order only across a system fence, so this costs as much as a quiet. */
template <class Scope = thread> ISOMEM_DEVICE void fence() { quiet<Scope>(); }

/* Whoever sees the signal also sees the scope's earlier work. */
template <class Scope = thread>
ISOMEM_DEVICE void signal(uint64_t *sig_addr, uint64_t value, int sig_op, int pe,
                          const char *call = "shmemx::signal")
{
    detail::publish<Scope>([=] {
        if (sig_op == SHMEM_SIGNAL_SET)
            atomic_set(sig_addr, value, pe, call);
        else if (sig_op == SHMEM_SIGNAL_ADD)
            atomic_add(sig_addr, value, pe, call);
        else
            detail::fail(ISOMEM_CUDA_BAD_SIGNAL_OP, call, 0, nullptr, uint64_t(sig_op));
    });
}

template <class Scope = thread, class T>
ISOMEM_DEVICE void put_signal(T *dest, const detail::same<T> *source, size_t nelems,
                              uint64_t *sig_addr, uint64_t value, int sig_op, int pe,
                              const char *call = "shmemx::put_signal")
{
    put<Scope>(dest, source, nelems, pe, call);
    signal<Scope>(sig_addr, value, sig_op, pe, call);
}

template <class T>
ISOMEM_DEVICE bool test(const T *ivar, int cmp, detail::same<T> value,
                        const char *call = "shmemx::test")
{
    detail::locate_word(ivar, call);
    bool holds = detail::compare(detail::load(ivar), cmp, value, call);
    if (holds)
        __threadfence_system();
    return holds;
}

/* Only the first thread of each crew looks, and gets the value that ended the wait. */
template <class Scope = thread, class T>
ISOMEM_DEVICE T wait_until(const T *ivar, int cmp, detail::same<T> value,
                           const char *call = "shmemx::wait_until")
{
    T seen = 0;
    if (Scope::crew::rank() == 0) {
        detail::locate_word(ivar, call);
        auto holds = [&] { return detail::compare(seen = detail::load(ivar), cmp, value, call); };
        if (!detail::await(isomem_cuda_current.timeout, holds))
            detail::fail(std::is_signed_v<T> ? ISOMEM_CUDA_SIGNED_WAIT_EXPIRED
                                             : ISOMEM_CUDA_WAIT_EXPIRED,
                         call, cmp, ivar, uint64_t(value), uint64_t(seen));
    }
    Scope::crew::sync();
    return seen;
}

/* Lets one shmemx_cuda_notify_wait() go on, which then sees the scope's earlier work. */
template <class Scope = thread>
ISOMEM_DEVICE void notify_record(int notify, const char *call = "shmemx::notify_record")
{
    detail::publish<Scope>([=] { atomicAdd(detail::notify_word(notify, call), 1U); });
}
} // namespace shmemx

#endif
