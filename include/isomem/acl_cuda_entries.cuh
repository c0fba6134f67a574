/* Not for programs: the entries of <isomem/acl_engines.h> on a GPU. All threads of a block run the
 * kernel's text and make each call together, so the block acts as one. Every engine is the block's
 * own loads and stores, and so nothing is ever held back. */
#ifndef ISOMEM_ACL_CUDA_ENTRIES_CUH
#define ISOMEM_ACL_CUDA_ENTRIES_CUH

#ifdef ISOMEM_ACLSHMEM_H
#error "under nvcc, include <aclshmem.hpp> before <aclshmem.h>, or instead of it"
#endif

#include <shmemx_cuda.cuh>

#define ISOMEM_ACL_INLINE ISOMEM_DEVICE
#define ISOMEM_ACL_ENTRY(name) ::isomem::acl_cuda::name

namespace isomem::acl_cuda
{
ISOMEM_DEVICE void move(void *dst, const void *src, size_t bytes, int pe, uint32_t qp, unsigned how,
                        const char *call);
ISOMEM_DEVICE void signal(void *dst, const void *src, size_t bytes, uint64_t *sig_addr,
                          uint64_t value, int pe, uint32_t qp, unsigned how, const char *call);
ISOMEM_DEVICE uint64_t atomic(const void *dst, size_t bytes, int kind, uint64_t value,
                              uint64_t cond, int pe, unsigned how, const char *call);
ISOMEM_DEVICE void quiet(int pe, uint32_t qp, unsigned how, const char *call);
ISOMEM_DEVICE void notify(uint32_t qp, const char *call);

[[noreturn]] ISOMEM_DEVICE void refuse(int rule, uint64_t given, uint64_t wanted, const char *call)
{
    shmemx::detail::fail(ISOMEM_CUDA_FRONT, call, rule, nullptr, given, wanted);
}
} // namespace isomem::acl_cuda

#include <aclshmem.h>

namespace isomem::acl_cuda
{
using shmemx::block;

ISOMEM_DEVICE void prepare(uint32_t qp, unsigned how, const char *call)
{
    if (qp >= shmemx::detail::view(call).queues[how & ISOMEM_ACL_ENGINE])
        refuse(ISOMEM_CUDA_RULE_QP, qp, how, call);
    if (how & (ISOMEM_ACL_ORDERED | ISOMEM_ACL_FENCE))
        shmemx::quiet<block>();
}

/* Gives all threads the first one's value. */
ISOMEM_DEVICE uint64_t share(uint64_t value)
{
    __shared__ uint64_t slot;
    block::sync();
    if (block::rank() == 0)
        slot = value;
    block::sync();
    return slot;
}

/* One copy of the loops serves all the calls of a kernel. */
inline __device__ __attribute__((noinline)) void copy_bytes(char *to, const char *from,
                                                            size_t bytes)
{
    shmemx::detail::move<block>(to, from, bytes);
}

ISOMEM_DEVICE void move(void *dst, const void *src, size_t bytes, int pe, uint32_t qp, unsigned how,
                        const char *call)
{
    using shmemx::detail::translate;
    prepare(qp, how, call);
    auto *to = static_cast<char *>(dst);
    const auto *from = static_cast<const char *>(src);
    if (bytes && how & ISOMEM_ACL_GET)
        copy_bytes(to, translate(from, bytes, pe, call), bytes);
    else if (bytes)
        copy_bytes(translate(to, bytes, pe, call), from, bytes);
}

ISOMEM_DEVICE void signal(void *dst, const void *src, size_t bytes, uint64_t *sig_addr,
                          uint64_t value, int pe, uint32_t qp, unsigned how, const char *call)
{
    move(dst, src, bytes, pe, qp, how, call);
    shmemx::signal<block>(sig_addr, value, SHMEM_SIGNAL_SET, pe, call);
}

template <class T>
ISOMEM_DEVICE T apply(T *dst, int kind, uint64_t value, uint64_t cond, int pe, const char *call)
{
    switch (kind) {
    case ISOMEM_ACL_FETCH: return shmemx::atomic_fetch(dst, pe, call);
    case ISOMEM_ACL_SET: shmemx::atomic_set(dst, T(value), pe, call); return 0;
    case ISOMEM_ACL_SWAP: return shmemx::atomic_swap(dst, T(value), pe, call);
    case ISOMEM_ACL_ADD: return shmemx::atomic_add(dst, T(value), pe, call);
    case ISOMEM_ACL_AND: return shmemx::atomic_and(dst, T(value), pe, call);
    case ISOMEM_ACL_OR: return shmemx::atomic_or(dst, T(value), pe, call);
    case ISOMEM_ACL_XOR: return shmemx::atomic_xor(dst, T(value), pe, call);
    default: return shmemx::atomic_compare_swap(dst, T(cond), T(value), pe, call);
    }
}

ISOMEM_DEVICE uint64_t atomic(const void *dst, size_t bytes, int kind, uint64_t value,
                              uint64_t cond, int pe, unsigned how, const char *call)
{
    prepare(0, how, call);
    void *word = const_cast<void *>(dst);
    uint64_t old = 0;
    if (block::rank() == 0) {
        old = bytes == 8 ? apply(static_cast<uint64_t *>(word), kind, value, cond, pe, call)
                         : apply(static_cast<uint32_t *>(word), kind, value, cond, pe, call);
        /* As on a CPU, a kernel may poll a flag with these and then read the data. */
        if (how & ISOMEM_ACL_GET)
            __threadfence_system();
    }
    return how & ISOMEM_ACL_GET ? share(old) : 0;
}

ISOMEM_DEVICE void quiet(int pe, uint32_t qp, unsigned how, const char *call)
{
    if (how & ISOMEM_ACL_ONE_PE)
        shmemx::detail::check_pe(pe, call);
    prepare(qp, how | ISOMEM_ACL_FENCE, call);
}

ISOMEM_DEVICE void notify(uint32_t qp, const char *call)
{
    prepare(qp, ISOMEM_ACL_SDMA, call);
    shmemx::notify_record<block>(int(qp), call);
}
} // namespace isomem::acl_cuda

#endif
