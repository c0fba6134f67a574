/* Not for programs: the typed calls of <aclshmem.h>, such as aclshmem_int_put, in a file that nvcc
 * compiles. On the host they are the library's. In a kernel each takes effect once for the block,
 * and gives all its threads the same result. */
#ifndef ISOMEM_ACL_CUDA_TYPED_CUH
#define ISOMEM_ACL_CUDA_TYPED_CUH

namespace isomem::acl_cuda
{
/* ---- Transfers ---- */

/* Each thread has its own copy of a kernel's variables, so each fetches into that by itself. */
ISOMEM_DEVICE_APART void get_private(char *to, const void *from, size_t bytes, int pe,
                                     const char *call)
{
    block::sync();
    const char *mapped = detail::transfer_slowly<shmemx::thread, true>(
        ISOMEM_CUDA_JOB, from, to, bytes, pe, detail::by_network, call);
    for (size_t i = 0; mapped && i < bytes; i++)
        to[i] = mapped[i];
    block::sync();
}

ISOMEM_DEVICE void copy(bool gets, void *dest, const void *source, size_t bytes, int pe,
                        const char *call)
{
    if (gets && bytes && __isLocal(dest))
        get_private(static_cast<char *>(dest), source, bytes, pe, call);
    else
        move(dest, source, bytes, pe, 0, gets ? high_level | ISOMEM_ACL_GET : high_level, call);
}

/* Strides and `length` count elements of `size` bytes. */
ISOMEM_DEVICE_APART void copy_strided(bool gets, void *dest, const void *source, size_t size,
                                      ptrdiff_t dest_stride, ptrdiff_t source_stride, size_t length,
                                      size_t blocks, int pe, const char *call)
{
    if (!length || !blocks)
        return;
    ptrdiff_t least = dest_stride < source_stride ? dest_stride : source_stride;
    if (least < 1 || (blocks > 1 && size_t(least) < length))
        detail::fail(ISOMEM_CUDA_JOB, ISOMEM_CUDA_BAD_STRIDES, call, 0,
                     reinterpret_cast<void *>(length), uint64_t(dest_stride),
                     uint64_t(source_stride));
    auto stride = size_t(gets ? source_stride : dest_stride);
    size_t most = SIZE_MAX / size;
    bool fits = length <= most && blocks - 1 <= (most - length) / stride;
    detail::check_pe(ISOMEM_CUDA_JOB, pe, call);
    isomem_cuda_place place =
        detail::locate(ISOMEM_CUDA_JOB, gets ? source : dest,
                       fits ? ((blocks - 1) * stride + length) * size : SIZE_MAX, call);
    auto *to = static_cast<char *>(dest);
    const auto *from = static_cast<const char *>(source);
    size_t bytes = length * size, to_step = size_t(dest_stride) * size,
           from_step = size_t(source_stride) * size;
    /* Short blocks of a mapped PE are dealt out to the threads. Other blocks are copied in turn. */
    if (bytes > block::size() || __isLocal(dest) ||
        !detail::is_direct(ISOMEM_CUDA_JOB, place, pe, isomem_cuda_current.networked)) {
        for (size_t i = 0; i < blocks; i++)
            copy(gets, to + i * to_step, from + i * from_step, bytes, pe, call);
        return;
    }
    if (gets)
        from = isomem_cuda_at(ISOMEM_CUDA_JOB, place, pe);
    else
        to = isomem_cuda_at(ISOMEM_CUDA_JOB, place, pe);
    block::sync();
    for (size_t i = block::rank(); i < blocks; i += block::size())
        memcpy(to + i * to_step, from + i * from_step, bytes);
    block::sync();
}

/* An operation of <isomem/acl_engines.h> on one number. */
template <class T>
ISOMEM_DEVICE T on_word(const T *word, int kind, unsigned how, detail::same<T> value,
                        detail::same<T> cond, int pe, const char *call)
{
    if constexpr (sizeof(T) > sizeof(uint64_t)) {
        T *theirs = const_cast<T *>(word);
        copy(how, how ? &value : theirs, how ? theirs : &value, sizeof value, pe, call);
        return value;
    } else {
        using bits = detail::bits_of<T>;
        return detail::bit_cast<T>(
            bits(update<bits>(word, kind, detail::bit_cast<bits>(value),
                              detail::bit_cast<bits>(cond), pe, how | high_level, call)));
    }
}

/* ---- Waits and tests ---- */

/* Words of this PE, of which `status` may leave some out, and what each is compared with. */
template <class T> struct words {
    const char *call;
    const T *ivars;
    size_t count;
    const int *status;
    int cmp;
    const T *values;
    size_t value_step;

    ISOMEM_DEVICE bool includes(size_t i) const { return !status || !status[i]; }
    ISOMEM_DEVICE bool holds(size_t i) const
    {
        return detail::compare(ISOMEM_CUDA_JOB, detail::load(ivars + i), cmp,
                               values[i * value_step], call);
    }

    /* The first included word from `i` on for which holds() is `wanted`, or `count`. */
    ISOMEM_DEVICE size_t find(size_t i, bool wanted) const
    {
        while (i < count && !(includes(i) && holds(i) == wanted))
            i++;
        return i;
    }

    /* The first thread runs `look` until it gives true, or only once. `late` is a word to blame. */
    template <class Look> ISOMEM_DEVICE void poll(bool waits, const size_t &late, Look look) const
    {
        if (block::rank() != 0 || !count)
            return;
        detail::locate_word(ISOMEM_CUDA_JOB, ivars, sizeof(T), call);
        detail::locate(ISOMEM_CUDA_JOB, ivars, detail::bytes_of<T>(count), call);
        if (!detail::await(ISOMEM_CUDA_JOB, isomem_cuda_current.timeout,
                           [&] { return look() || !waits; }))
            detail::expire_wait(ISOMEM_CUDA_JOB, ivars + late, cmp, values[late * value_step],
                                detail::load(ivars + late), call);
    }

    ISOMEM_DEVICE int all(bool waits) const
    {
        size_t i = 0;
        poll(waits, i, [&] { return (i = find(i, false)) == count; });
        return int(share(i == count));
    }

    ISOMEM_DEVICE size_t any(bool waits) const
    {
        size_t first = 0, i = count;
        while (first < count && !includes(first))
            first++;
        if (first < count)
            poll(waits, first, [&] { return (i = find(first, true)) < count; });
        return share(i < count ? i : SIZE_MAX);
    }

    /* Every thread writes `indices`, which may be a variable of the kernel's. */
    ISOMEM_DEVICE size_t some(bool waits, size_t *indices) const
    {
        size_t found = 0;
        for (size_t i = any(waits); i < count;) {
            indices[found++] = i;
            poll(false, i, [&] { return i = find(i + 1, true), true; });
            i = share(i);
        }
        return found;
    }
};

/* ---- One function for each operation of <isomem/routines.h>, with the call's name first ---- */

/* clang-format off */
#define ISOMEM_ACL_OP(op, parameters, ...) \
    template <class T> ISOMEM_DEVICE auto typed##op(const char *call, ISOMEM_UNPACK parameters) \
    { \
        return __VA_ARGS__; \
    }
#define ISOMEM_ACL_COPIES(op, gets) \
    ISOMEM_ACL_OP(_##op, (void *dest, const void *source, size_t nelems, int pe), \
                  copy(gets, dest, source, detail::bytes_of<T>(nelems), pe, call)) \
    ISOMEM_ACL_OP(_##op##_nbi, (void *dest, const void *source, size_t nelems, int pe), \
                  typed_##op<T>(call, dest, source, nelems, pe)) \
    ISOMEM_ACL_OP(_i##op, (void *dest, const void *source, ptrdiff_t dst, ptrdiff_t sst, \
                           size_t nelems, int pe), \
                  copy_strided(gets, dest, source, sizeof(T), dst, sst, 1, nelems, pe, call)) \
    ISOMEM_ACL_OP(_ib##op, (void *dest, const void *source, ptrdiff_t dst, ptrdiff_t sst, \
                            size_t bsize, size_t nblocks, int pe), \
                  copy_strided(gets, dest, source, sizeof(T), dst, sst, bsize, nblocks, pe, call))
#define ISOMEM_ACL_PUT_SIGNAL(op) \
    ISOMEM_ACL_OP(op, (void *dest, const void *source, size_t nelems, uint64_t *sig_addr, \
                       uint64_t value, int sig_op, int pe), \
                  signal(dest, source, detail::bytes_of<T>(nelems), sig_addr, value, pe, 0, \
                         high_level, call, sig_op))
#define ISOMEM_ACL_FETCHING(op, parameters, kind, value, cond) \
    ISOMEM_ACL_OP(op, parameters, on_word<T>(word, kind, ISOMEM_ACL_GET, value, cond, pe, call)) \
    ISOMEM_ACL_OP(op##_nbi, (T *fetch, ISOMEM_UNPACK parameters), \
                  void(*fetch = on_word<T>(word, kind, ISOMEM_ACL_GET, value, cond, pe, call)))
#define ISOMEM_ACL_UPDATING(op, parameters, kind, value) \
    ISOMEM_ACL_OP(op, parameters, void(on_word<T>(word, kind, 0, value, 0, pe, call)))
#define ISOMEM_ACL_BINARY(op, kind) \
    ISOMEM_ACL_FETCHING(_atomic_fetch##op, (T *word, T value, int pe), kind, value, 0) \
    ISOMEM_ACL_UPDATING(_atomic##op, (T *word, T value, int pe), kind, value)
#define ISOMEM_ACL_SEVERAL(op, vector, waits, Value, values, step) \
    ISOMEM_ACL_OP(op##_all##vector, (T *ivars, size_t n, const int *status, int cmp, Value value), \
                  words<T>{call, ivars, n, status, cmp, values, step}.all(waits)) \
    ISOMEM_ACL_OP(op##_any##vector, (T *ivars, size_t n, const int *status, int cmp, Value value), \
                  words<T>{call, ivars, n, status, cmp, values, step}.any(waits)) \
    ISOMEM_ACL_OP(op##_some##vector, (T *ivars, size_t n, size_t *indices, const int *status, \
                                      int cmp, Value value), \
                  words<T>{call, ivars, n, status, cmp, values, step}.some(waits, indices))
#define ISOMEM_ACL_WAITS(op, waits) \
    ISOMEM_ACL_OP(op, (T *ivar, int cmp, T value), \
                  words<T>{call, ivar, 1, nullptr, cmp, &value, 0}.all(waits)) \
    ISOMEM_ACL_SEVERAL(op, , waits, T, &value, 0) \
    ISOMEM_ACL_SEVERAL(op, _vector, waits, const T *, value, 1)

ISOMEM_ACL_COPIES(put, false)
ISOMEM_ACL_COPIES(get, true)
ISOMEM_ACL_PUT_SIGNAL(_put_signal)
ISOMEM_ACL_PUT_SIGNAL(_put_signal_nbi)
ISOMEM_ACL_OP(_signal_set, (uint64_t *word, uint64_t value, int pe),
              signal(nullptr, nullptr, 0, word, value, pe, 0, high_level, call, SHMEM_SIGNAL_SET))
ISOMEM_ACL_OP(_signal_add, (uint64_t *word, uint64_t value, int pe),
              signal(nullptr, nullptr, 0, word, value, pe, 0, high_level, call, SHMEM_SIGNAL_ADD))
ISOMEM_ACL_OP(_g, (const T *word, int pe),
              on_word<T>(word, ISOMEM_ACL_FETCH, ISOMEM_ACL_GET, 0, 0, pe, call))
ISOMEM_ACL_UPDATING(_p, (T *word, T value, int pe), ISOMEM_ACL_SET, value)
ISOMEM_ACL_UPDATING(_atomic_set, (T *word, T value, int pe), ISOMEM_ACL_SET, value)
ISOMEM_ACL_UPDATING(_atomic_inc, (T *word, int pe), ISOMEM_ACL_ADD, 1)
ISOMEM_ACL_FETCHING(_atomic_fetch, (const T *word, int pe), ISOMEM_ACL_FETCH, 0, 0)
ISOMEM_ACL_FETCHING(_atomic_fetch_inc, (T *word, int pe), ISOMEM_ACL_ADD, 1, 0)
ISOMEM_ACL_FETCHING(_atomic_swap, (T *word, T value, int pe), ISOMEM_ACL_SWAP, value, 0)
ISOMEM_ACL_FETCHING(_atomic_compare_swap, (T *word, T cond, T value, int pe),
                    ISOMEM_ACL_COMPARE_SWAP, value, cond)
ISOMEM_ACL_BINARY(_add, ISOMEM_ACL_ADD)
ISOMEM_ACL_BINARY(_and, ISOMEM_ACL_AND)
ISOMEM_ACL_BINARY(_or, ISOMEM_ACL_OR)
ISOMEM_ACL_BINARY(_xor, ISOMEM_ACL_XOR)
ISOMEM_ACL_WAITS(_wait_until, true)
ISOMEM_ACL_WAITS(_test, false)
} // namespace isomem::acl_cuda

#define ISOMEM_ACL_DEFINE(result, name, op, T, parameters, arguments) \
    __host__ __device__ inline result aclshmem##name parameters \
    { \
        NV_IF_ELSE_TARGET(NV_IS_DEVICE, \
            (return (result)isomem::acl_cuda::typed##op<T>("aclshmem" #name, \
                                                           ISOMEM_UNPACK arguments);), \
            (return isomem_acl_host##name arguments;)) \
    }
ISOMEM_CONTEXT_ROUTINES(ISOMEM_ACL_DEFINE)
ISOMEM_WAIT_ROUTINES(ISOMEM_ACL_DEFINE)
/* clang-format on */

#endif
