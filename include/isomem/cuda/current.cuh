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

/** @defgroup cuda_kernels Calls in a kernel
 *
 * These are device functions. A call with a Scope is made by all threads of a thread, warp, block
 * or grid together, with the same arguments, as in shmemx::put<shmemx::block>(...). A bad argument,
 * or a wait beyond ISOMEM_CUDA_TIMEOUT, ends the job with a message.
 *
 * For NVRTC, <shmemx_device.cuh> has the same calls in the namespace shmemx_device, where they take
 * the result of shmemx_cuda_view() first. docs/gpu.md has the details, and says what has run only
 * on an emulated GPU. */

namespace shmemx
{
using shmemx_device::team_n_pes;
using shmemx_device::team_translate_pe;

/** @defgroup shmemx-my_pe Describes the job and its teams, in a kernel
 *
 * shmemx::world() gives the team of all PEs, and the host gets any other from shmemx_cuda_team().
 * None of these calls communicates.
 *
 * @return The caller's number or the number of PEs, in the job or in `members`.
 * shmemx::team_translate_pe() returns the number in `to` of the member `pe` of `from`, or -1 if
 * there is none. shmemx::instance_status() returns 0, or the negative errno of an instance that has
 * failed. A loop that waits for other PEs should test it.
 * @topic{cuda_kernels}
 * @{ */
ISOMEM_DEVICE int my_pe() { return shmemx_device::my_pe(ISOMEM_CUDA_JOB); }
ISOMEM_DEVICE int n_pes() { return shmemx_device::n_pes(ISOMEM_CUDA_JOB); }
ISOMEM_DEVICE int instance_status() { return shmemx_device::instance_status(ISOMEM_CUDA_JOB); }
ISOMEM_DEVICE team world() { return shmemx_device::world(ISOMEM_CUDA_JOB); }
ISOMEM_DEVICE int team_my_pe(team members)
{
    return shmemx_device::team_my_pe(ISOMEM_CUDA_JOB, members);
}
#ifdef ISOMEM_DOXYGEN
__device__ int team_n_pes(team members);
__device__ int team_translate_pe(team from, int pe, team to);
#endif
/** @} */

/** @defgroup shmemx-ptr Gives a pointer to another PE's copy of an object, in a kernel
 *
 * `dest` is the caller's own address of a symmetric object.
 *
 * @return The address of the copy on PE `pe`, or a null pointer if that PE is not mapped.
 * @topic{cuda_kernels}
 * @{ */
template <class T> ISOMEM_DEVICE T *ptr(T *dest, int pe)
{
    return shmemx_device::ptr(ISOMEM_CUDA_JOB, dest, pe);
}
/** @} */

/** @defgroup shmemx-quiet Completes earlier operations, in a kernel
 *
 * Both calls wait until the earlier puts, atomics and signals of the Scope are complete and visible
 * to all PEs. The Scope is a thread, a warp or a block.
 * @topic{cuda_kernels}
 * @{ */
template <class Scope = thread> ISOMEM_DEVICE void quiet()
{
    shmemx_device::quiet<Scope>(ISOMEM_CUDA_JOB);
}
template <class Scope = thread> ISOMEM_DEVICE void fence()
{
    shmemx_device::fence<Scope>(ISOMEM_CUDA_JOB);
}
/** @} */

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

/** @defgroup shmemx-put Copies data to or from another PE, in a kernel
 *
 * A put copies `nelems` elements to the symmetric `dest` on PE `pe`, and a get copies them from the
 * symmetric `source` there. On return a put's source may be reused, and a get's destination is
 * filled. A put is complete after shmemx::quiet() or a barrier. shmemx::p() writes the one number
 * `value`.
 *
 * The scope grid does not synchronize the blocks. Call the barrier of the grid between filling a
 * source and sending it, and again before reusing it or reading what a get has fetched.
 *
 * @return The one number at `source` from shmemx::g().
 * @topic{cuda_kernels}
 * @{ */
#ifdef ISOMEM_DOXYGEN
template <class Scope = thread, class T>
__device__ void put(T *dest, const T *source, size_t nelems, int pe);
template <class Scope = thread, class T>
__device__ void get(T *dest, const T *source, size_t nelems, int pe);
template <class T> __device__ void p(T *dest, T value, int pe);
template <class T> __device__ T g(const T *source, int pe);
#endif
/** @} */

/** @defgroup shmemx-atomic_fetch Updates a word of another PE atomically, in a kernel
 *
 * These calls read the symmetric word on PE `pe`, replace it with `value`, or combine it with
 * `value`. A compare-swap replaces it only if it equals `cond`. T has 4 or 8 bytes, and is an
 * integer in a compare-swap and in the bitwise calls. The calls do not order other accesses. Those
 * that return nothing are complete after shmemx::quiet().
 *
 * @return The value that the word had before the call.
 * @topic{cuda_kernels}
 * @{ */
#ifdef ISOMEM_DOXYGEN
template <class T> __device__ T atomic_fetch(const T *source, int pe);
template <class T> __device__ void atomic_set(T *dest, T value, int pe);
template <class T> __device__ T atomic_swap(T *dest, T value, int pe);
template <class T> __device__ T atomic_compare_swap(T *dest, T cond, T value, int pe);
template <class T> __device__ T atomic_add(T *dest, T value, int pe);
template <class T> __device__ T atomic_min(T *dest, T value, int pe);
template <class T> __device__ T atomic_max(T *dest, T value, int pe);
template <class T> __device__ T atomic_and(T *dest, T value, int pe);
template <class T> __device__ T atomic_or(T *dest, T value, int pe);
template <class T> __device__ T atomic_xor(T *dest, T value, int pe);
template <class T> __device__ void atomic_add_nbi(T *dest, T value, int pe);
template <class T> __device__ void atomic_min_nbi(T *dest, T value, int pe);
template <class T> __device__ void atomic_max_nbi(T *dest, T value, int pe);
#endif
/** @} */

/** @defgroup shmemx-signal Signals a PE or a stream, in a kernel
 *
 * shmemx::signal() updates the symmetric word `sig_addr` on PE `pe` with `value`. `sig_op` is
 * SHMEM_SIGNAL_SET or SHMEM_SIGNAL_ADD. Whoever sees the signal also sees the earlier work of the
 * Scope. shmemx::put_signal() first makes a put of `nelems` elements from `source` to `dest`.
 *
 * shmemx::notify_record() completes the earlier work of the Scope, and then lets one
 * shmemx_cuda_notify_wait() for `notify` go on. None of these calls takes the scope grid.
 * @topic{cuda_kernels}
 * @{ */
#ifdef ISOMEM_DOXYGEN
template <class Scope = thread>
__device__ void signal(uint64_t *sig_addr, uint64_t value, int sig_op, int pe);
template <class Scope = thread, class T>
__device__ void put_signal(T *dest, const T *source, size_t nelems,
        uint64_t *sig_addr, uint64_t value, int sig_op, int pe);
template <class Scope = thread> __device__ void notify_record(int notify);
#endif
/** @} */

/** @defgroup shmemx-wait_until Waits for a word that another PE writes, or tests it, in a kernel
 *
 * The calls compare this PE's word `*ivar` with `value`, and `cmp` is one of SHMEM_CMP_EQ, _NE,
 * _GT, _GE, _LT and _LE. Once the comparison holds, whatever was sent before that value is visible.
 * Always poll with these calls and never with plain loads, since they also carry out the requests
 * of PEs that are not mapped.
 *
 * @return The value that ended the wait to the first thread of the Scope. The test returns whether
 * the comparison holds.
 * @topic{cuda_kernels}
 * @{ */
#ifdef ISOMEM_DOXYGEN
template <class Scope = thread, class T>
__device__ T wait_until(const T *ivar, int cmp, T value);
template <class T> __device__ bool test(const T *ivar, int cmp, T value);
#endif
/** @} */

/** @defgroup shmemx-barrier Runs a collective, in a kernel
 *
 * One Scope on each PE of `members` makes the call. The barrier completes the earlier work of the
 * Scope, and waits for the other members. The others do what shmemx_cuda_allreduce(),
 * shmemx_cuda_reduce_scatter(), shmemx_cuda_allgather(), shmemx_cuda_alltoall() and
 * shmemx_cuda_broadcast() do, and `nelems` counts elements of T. shmemx::sum() is an allreduce that
 * adds, and takes any type that has a +.
 *
 * The scope grid needs a kernel that shmemx::launch() has started.
 * @topic{cuda_kernels}
 * @{ */
#ifdef ISOMEM_DOXYGEN
template <class Scope = thread> __device__ void barrier(team members = world());
template <class Scope = block, class T>
__device__ void allreduce(team members, T *dest, const T *source, size_t nelems, shmemx_op_t op);
template <class Scope = block, class T>
__device__ void sum(team members, T *dest, const T *source, size_t nelems);
template <class Scope = block, class T>
__device__ void reduce_scatter(team members, T *dest, const T *source, size_t nelems,
                               shmemx_op_t op);
template <class Scope = block, class T>
__device__ void allgather(team members, T *dest, const T *source, size_t nelems);
template <class Scope = block, class T>
__device__ void alltoall(team members, T *dest, const T *source, size_t nelems);
template <class Scope = block, class T>
__device__ void broadcast(team members, T *dest, const T *source, size_t nelems, int root);
#endif
/** @} */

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
