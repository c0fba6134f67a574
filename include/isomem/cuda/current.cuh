/* Not for programs: the calls of <shmemx_cuda.cuh>. Each is that of <shmemx_device.cuh>, on this
 * file's copy of the view, which lies in constant memory. */
#ifndef ISOMEM_CUDA_CURRENT_CUH
#define ISOMEM_CUDA_CURRENT_CUH

#include <shmemx_device.cuh>

#ifndef ISOMEM_CUDA_VIEW_LINKAGE
#define ISOMEM_CUDA_VIEW_LINKAGE static
#endif

ISOMEM_CUDA_VIEW_LINKAGE __constant__ isomem_cuda_view isomem_cuda_current;

#define ISOMEM_CUDA_JOB (&isomem_cuda_current)

namespace shmemx
{
using shmemx_device::team_n_pes;
using shmemx_device::team_translate_pe;

ISOMEM_DEVICE int my_pe() { return shmemx_device::my_pe(ISOMEM_CUDA_JOB); }
ISOMEM_DEVICE int n_pes() { return shmemx_device::n_pes(ISOMEM_CUDA_JOB); }
ISOMEM_DEVICE int instance_status() { return shmemx_device::instance_status(ISOMEM_CUDA_JOB); }
ISOMEM_DEVICE team world() { return shmemx_device::world(ISOMEM_CUDA_JOB); }
ISOMEM_DEVICE int team_my_pe(team members)
{
    return shmemx_device::team_my_pe(ISOMEM_CUDA_JOB, members);
}

template <class T> ISOMEM_DEVICE T *ptr(T *dest, int pe)
{
    return shmemx_device::ptr(ISOMEM_CUDA_JOB, dest, pe);
}

template <class Scope = thread> ISOMEM_DEVICE void quiet()
{
    shmemx_device::quiet<Scope>(ISOMEM_CUDA_JOB);
}
template <class Scope = thread> ISOMEM_DEVICE void fence()
{
    shmemx_device::fence<Scope>(ISOMEM_CUDA_JOB);
}

/* clang-format off */
#define ISOMEM_CUDA_LIST(...) __VA_ARGS__
/* The last parameter is the name that errors give. */
#define ISOMEM_CUDA_WRAP(result, name, types, parameters, arguments) \
    ISOMEM_DEVICE result name(ISOMEM_CUDA_LIST parameters, const char *call = "shmemx::" #name) \
    { \
        return shmemx_device::name<ISOMEM_CUDA_LIST types>(ISOMEM_CUDA_JOB, \
                                                           ISOMEM_CUDA_LIST arguments, call); \
    }
#define ISOMEM_CUDA_WRAP_COPY(name) \
    template <class Scope = thread, class T> \
    ISOMEM_CUDA_WRAP(void, name, (Scope), \
                     (T *dest, const detail::same<T> *source, size_t nelems, int pe), \
                     (dest, source, nelems, pe))
#define ISOMEM_CUDA_WRAP_UPDATE(result, name) \
    template <class T> \
    ISOMEM_CUDA_WRAP(result, name, (T), (T *dest, detail::same<T> value, int pe), (dest, value, pe))
#define ISOMEM_CUDA_WRAP_COLLECTIVE(name) \
    template <class Scope = block, class T> \
    ISOMEM_CUDA_WRAP(void, name, (Scope), \
                     (team members, T *dest, const detail::same<T> *source, size_t nelems), \
                     (members, dest, source, nelems))
#define ISOMEM_CUDA_WRAP_COLLECTIVE_WITH(name, type, last) \
    template <class Scope = block, class T> \
    ISOMEM_CUDA_WRAP(void, name, (Scope), \
                     (team members, T *dest, const detail::same<T> *source, size_t nelems, \
                      type last), \
                     (members, dest, source, nelems, last))

ISOMEM_CUDA_WRAP_COPY(put)
ISOMEM_CUDA_WRAP_COPY(get)
ISOMEM_CUDA_WRAP_UPDATE(void, p)
ISOMEM_CUDA_WRAP_UPDATE(void, atomic_set)
ISOMEM_CUDA_WRAP_UPDATE(T, atomic_swap)
ISOMEM_CUDA_WRAP_UPDATE(T, atomic_add)
ISOMEM_CUDA_WRAP_UPDATE(T, atomic_min)
ISOMEM_CUDA_WRAP_UPDATE(T, atomic_max)
ISOMEM_CUDA_WRAP_UPDATE(void, atomic_add_nbi)
ISOMEM_CUDA_WRAP_UPDATE(void, atomic_min_nbi)
ISOMEM_CUDA_WRAP_UPDATE(void, atomic_max_nbi)
ISOMEM_CUDA_WRAP_UPDATE(T, atomic_and)
ISOMEM_CUDA_WRAP_UPDATE(T, atomic_or)
ISOMEM_CUDA_WRAP_UPDATE(T, atomic_xor)
ISOMEM_CUDA_WRAP_COLLECTIVE(allgather)
ISOMEM_CUDA_WRAP_COLLECTIVE(alltoall)
ISOMEM_CUDA_WRAP_COLLECTIVE(sum)
ISOMEM_CUDA_WRAP_COLLECTIVE_WITH(allreduce, shmemx_op_t, op)
ISOMEM_CUDA_WRAP_COLLECTIVE_WITH(reduce_scatter, shmemx_op_t, op)
ISOMEM_CUDA_WRAP_COLLECTIVE_WITH(broadcast, int, root)

template <class T>
ISOMEM_CUDA_WRAP(T, g, (T), (const T *source, int pe), (source, pe))
template <class T>
ISOMEM_CUDA_WRAP(T, atomic_fetch, (T), (const T *source, int pe), (source, pe))
template <class T>
ISOMEM_CUDA_WRAP(T, atomic_compare_swap, (T),
                 (T *dest, detail::same<T> cond, detail::same<T> value, int pe),
                 (dest, cond, value, pe))
template <class Scope = thread>
ISOMEM_CUDA_WRAP(void, signal, (Scope), (uint64_t *sig_addr, uint64_t value, int sig_op, int pe),
                 (sig_addr, value, sig_op, pe))
template <class Scope = thread, class T>
ISOMEM_CUDA_WRAP(void, put_signal, (Scope),
                 (T *dest, const detail::same<T> *source, size_t nelems, uint64_t *sig_addr,
                  uint64_t value, int sig_op, int pe),
                 (dest, source, nelems, sig_addr, value, sig_op, pe))
template <class T>
ISOMEM_CUDA_WRAP(bool, test, (T), (const T *ivar, int cmp, detail::same<T> value),
                 (ivar, cmp, value))
template <class Scope = thread, class T>
ISOMEM_CUDA_WRAP(T, wait_until, (Scope), (const T *ivar, int cmp, detail::same<T> value),
                 (ivar, cmp, value))
template <class Scope = thread>
ISOMEM_CUDA_WRAP(void, notify_record, (Scope), (int notify), (notify))
template <class Scope = thread>
ISOMEM_CUDA_WRAP(void, barrier, (Scope), (team members = world()), (members))

#undef ISOMEM_CUDA_WRAP_COLLECTIVE_WITH
#undef ISOMEM_CUDA_WRAP_COLLECTIVE
#undef ISOMEM_CUDA_WRAP_UPDATE
#undef ISOMEM_CUDA_WRAP_COPY
#undef ISOMEM_CUDA_WRAP
#undef ISOMEM_CUDA_LIST
/* clang-format on */
} // namespace shmemx

#endif
