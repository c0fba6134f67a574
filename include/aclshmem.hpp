/** Lets a kernel that only communicates compile as it is written for an accelerator. Only the
 * launch differs: aclshmemx_launch(kernel, blocks, stream, arguments...). Needs C++17.
 * Compiled by nvcc, the same program runs on a GPU: see docs/gpu.md.
 * @file */
#ifndef ISOMEM_ACLSHMEM_HPP
#define ISOMEM_ACLSHMEM_HPP

#ifdef __CUDACC__
#include <isomem/acl_cuda_entries.cuh>
#define ISOMEM_ACL_ANYWHERE __host__ __device__
#else
#include <aclshmem.h>
#include <chrono>
#define ISOMEM_ACL_ANYWHERE
#endif

/* A CPU has one kind of code and one kind of memory. */
#ifndef __global__
#define __global__
#endif
#ifndef __device__
#define __device__
#endif
#ifndef __aicore__
#define __aicore__
#endif
#define __gm__
#define __ubuf__
#define GM_ADDR __gm__ uint8_t *
#define ASCEND_IS_AIV (true)
#define ACLSHMEM_DEVICE inline __device__

/* Unscoped, so that a position converts to a number, but apart, so that the names stay free. */
namespace isomem::acl::positions
{
enum TPosition : uint8_t { GM, VECIN, VECOUT, VECCALC };
}

namespace AscendC
{

enum pipe_t { PIPE_ALL, PIPE_MTE3 };
using isomem::acl::positions::TPosition;

#ifndef __CUDACC__
/** @defgroup AscendC-GetBlockIdx Gives a kernel its block and the time, and orders its accesses
 *
 * The two barriers take PIPE_ALL or PIPE_MTE3. They order the block's own loads and stores, and
 * complete no transfer.
 *
 * @return The caller's block, counted from 0, from GetBlockIdx(), the number of blocks from
 * GetBlockNum(), and 1 from GetSubBlockNum(). On a CPU, GetSystemCycle() returns the nanoseconds of
 * a monotonic clock.
 * @notes{aclshmem.hpp}
 * @{ */
inline int64_t GetBlockIdx() { return shmemx_block_index(); }
inline int64_t GetBlockNum() { return shmemx_block_count(); }
inline int64_t GetSubBlockNum() { return 1; }

/* Orders this block's own loads and stores. It completes no transfer. */
template <pipe_t Pipe> inline void PipeBarrier() { isomem_fence_all(); }

/* One cycle is a nanosecond. */
inline int64_t GetSystemCycle()
{
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}
/** @} */
#endif

template <typename T> class GlobalTensor
{
public:
    ISOMEM_ACL_ANYWHERE void SetGlobalBuffer(T *address, uint64_t count = UINT64_MAX)
    {
        address_ = address;
        count_ = count;
    }
    ISOMEM_ACL_ANYWHERE T *GetPhyAddr() const { return address_; }
    ISOMEM_ACL_ANYWHERE uint64_t GetSize() const { return count_; }

private:
    T *address_ = nullptr;
    uint64_t count_ = 0;
};

/* A workspace. `dataLen` is in bytes. */
template <typename T> struct LocalTensor {
    struct {
        uint8_t logicPos;
        uint64_t bufferAddr;
        uint32_t dataLen;
    } address_ = {};
};

/* A workspace that is large enough for any call, in place of a LocalTensor or of `buf`. */
template <TPosition Position> struct TBuf : LocalTensor<uint8_t> {
    ISOMEM_ACL_ANYWHERE TBuf() { address_ = {Position, 0, UINT32_MAX}; }
    ISOMEM_ACL_ANYWHERE explicit operator uintptr_t() const { return address_.bufferAddr; }
};

} // namespace AscendC

using AscendC::PIPE_ALL;
using AscendC::PIPE_MTE3;
using AscendC::TPosition;

/* clang-format off */
#define ISOMEM_ACL_TENSOR_MOVE(name) \
    template <typename T, typename U, typename... Rest> \
    ISOMEM_ACL_INLINE void name(const AscendC::GlobalTensor<T> &dst, \
                                const AscendC::GlobalTensor<T> &src, \
                                const AscendC::LocalTensor<U> &buf, uint64_t elem_size, \
                                Rest... rest) \
    { \
        uint64_t held = dst.GetSize() < src.GetSize() ? dst.GetSize() : src.GetSize(); \
        isomem_acl_require(elem_size <= held, ISOMEM_ACL_RULE_TENSOR, elem_size, held, #name); \
        name(dst.GetPhyAddr(), src.GetPhyAddr(), buf.address_.bufferAddr, buf.address_.dataLen, \
             elem_size, rest...); \
    }
#define ISOMEM_ACL_TENSOR_END(name, count) \
    template <typename T, typename... Rest, typename = std::enable_if_t<sizeof...(Rest) == (count)>> \
    ISOMEM_ACL_INLINE void name(const AscendC::LocalTensor<T> &buf, Rest... rest) \
    { \
        name(buf.address_.bufferAddr, buf.address_.dataLen, rest...); \
    }

/* The same arguments as with pointers, less `ub_size`. */
ISOMEM_ACL_TENSOR_MOVE(aclshmemx_mte_put_nbi)
ISOMEM_ACL_TENSOR_MOVE(aclshmemx_mte_get_nbi)
ISOMEM_ACL_TENSOR_MOVE(aclshmemx_sdma_put_nbi)
ISOMEM_ACL_TENSOR_MOVE(aclshmemx_sdma_get_nbi)
ISOMEM_ACL_TENSOR_MOVE(aclshmemx_sdma_qp_put_nbi)
ISOMEM_ACL_TENSOR_MOVE(aclshmemx_sdma_qp_get_nbi)
ISOMEM_ACL_TENSOR_END(aclshmemx_sdma_quiet, 1)
ISOMEM_ACL_TENSOR_END(aclshmemx_sdma_qp_quiet, 2)
ISOMEM_ACL_TENSOR_END(aclshmemx_sdma_notify_record, 1)
ISOMEM_ACL_TENSOR_END(aclshmemx_sdma_qp_notify_record, 2)
#undef ISOMEM_ACL_TENSOR_MOVE
#undef ISOMEM_ACL_TENSOR_END
#undef ISOMEM_ACL_ANYWHERE
/* clang-format on */

#ifdef __CUDACC__
#include <isomem/acl_cuda_runtime.cuh>
#else

/** @defgroup aclshmemx_launch Runs a C++ function as a kernel of several blocks
 *
 * The call puts `kernel(arguments...)` on `stream`, where it runs as `blocks` blocks, all at the
 * same time. The arguments are copied as bytes, so pass pointers to objects that cannot be.
 * @notes{aclshmem.hpp}
 * @{ */
template <typename Kernel, typename... Arguments>
void aclshmemx_launch(Kernel kernel, int blocks, aclrtStream stream, Arguments... arguments)
{
    auto bound = [=] { kernel(arguments...); };
    using Bound = decltype(bound);
    static_assert(std::is_trivially_copyable<Kernel>::value &&
                      (std::is_trivially_copyable<Arguments>::value && ...),
                  "a kernel's arguments are copied as bytes; pass pointers to other objects");
    shmemx_launch(
        stream, blocks, [](void *copy) { (*static_cast<const Bound *>(copy))(); }, &bound,
        sizeof bound);
}
/** @} */
#endif

/** @ingroup AscendC-GetBlockIdx */
ISOMEM_ACL_INLINE void pipe_barrier(AscendC::pipe_t) { AscendC::PipeBarrier<PIPE_ALL>(); }

#endif
