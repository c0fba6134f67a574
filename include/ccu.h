/** CCU: communication schedules that are recorded once and replayed on a stream with new values.
 * Start the job first, through <aclshmem.h> or <shmem.h>. A call that fails prints the reason.
 * docs/ccu.md has the details.
 * @file */
#ifndef ISOMEM_CCU_H
#define ISOMEM_CCU_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/** @defgroup CcuResult The result of a CCU call
 *
 * A call that fails also prints the reason.
 * @{ */
typedef enum {
    CCU_SUCCESS,
    CCU_E_PARA,      /**< a bad value, or channels of different dies in one kernel */
    CCU_E_PTR,       /**< outside a kernel's registration or registered memory, or a null pointer */
    CCU_E_NOT_FOUND, /**< a bad handle */
    CCU_E_NOT_READY, /**< the peer has not created its end of a channel */
    CCU_E_MEMORY,    /**< no room in the heap, or a limit is reached */
    CCU_E_FAILED     /**< the instance has failed, and was asked to return errors */
} CcuResult;
/** @} */

/** The bytes of a staging buffer.
 * @ingroup CcuBufferCreate */
#define CCU_BUFFER_SIZE 4096

/** @defgroup ccu_channels Endpoints, memory and channels
 * @copydetails ccu.h */

/** 0 is never a handle.
 * @ingroup HcommEndpointCreate */
typedef uint64_t EndpointHandle;
typedef uint64_t ChannelHandle;
typedef uint64_t CcuKernelHandle;

/** @ingroup HcommChannelCreate */
typedef enum { CCU_CHANNEL_READY, CCU_CHANNEL_CONNECTING } CcuChannelStatus;

/** @defgroup HcommEndpointCreate Makes and frees a CCU endpoint
 *
 * All PEs make these calls. HcommEndpointCreate() sets `*endpoint` to a new endpoint on `die`,
 * which may be any number. HcommEndpointDestroy() also destroys the endpoint's registrations, its
 * channels and the kernels that use them. Finalize destroys the endpoints that are left.
 *
 * @return CCU_SUCCESS, or an error.
 * @topic{ccu_channels}
 * @{ */
CcuResult HcommEndpointCreate(uint32_t die, EndpointHandle *endpoint);
CcuResult HcommEndpointDestroy(EndpointHandle endpoint);
/** @} */

/** @defgroup HcommMemReg Registers memory for the kernels of an endpoint
 *
 * Kernels may then use the `size` bytes at `address`. Any memory can be the local side of a
 * transfer, but peers reach only symmetric memory. `endpoint` can have up to 1024 ranges.
 *
 * @return CCU_SUCCESS, or an error.
 * @topic{ccu_channels}
 * @{ */
CcuResult HcommMemReg(EndpointHandle endpoint, void *address, uint64_t size);
/** @} */

/** @defgroup HcommChannelCreate Makes a channel to a PE, and tells whether it is ready
 *
 * HcommChannelCreate() sets `*channel` to the channel from `endpoint` to PE `pe`. An endpoint has
 * one channel to each PE, so a second call gives the same handle. The call does not wait for the
 * peer. HcommChannelGetStatus() sets `*status` to CCU_CHANNEL_READY once the peer has created its
 * end.
 *
 * @return CCU_SUCCESS, or an error.
 * @topic{ccu_channels}
 * @{ */
CcuResult HcommChannelCreate(EndpointHandle endpoint, int pe, ChannelHandle *channel);
CcuResult HcommChannelGetStatus(ChannelHandle channel, CcuChannelStatus *status);
/** @} */

/** @defgroup ccu_kernels Kernels
 * @copydetails ccu.h */

typedef void *CcuKernelArg;

/** @defgroup HcommCcuKernelRegister Records a schedule as a kernel
 *
 * The call runs `function(argument)` once, records the operations that it makes, and sets
 * `*kernel`. Nothing moves until a launch.
 *
 * @return CCU_SUCCESS, or an error. Any call that fails in the function also fails the
 * registration.
 * @topic{ccu_kernels}
 * @{ */
CcuResult HcommCcuKernelRegister(CcuResult (*function)(CcuKernelArg), CcuKernelArg argument,
                                 CcuKernelHandle *kernel);
/** @} */

/** @defgroup HcommCcuKernelLaunch Runs a recorded kernel with new values
 *
 * The call copies the `count` `arguments`, checks the whole schedule of `kernel` with them, and
 * queues it only if all is well. `stream` is an aclrtStream or a shmemx_stream_t. On NULL the
 * schedule runs at once.
 *
 * @return CCU_SUCCESS, or an error, after which nothing has changed.
 * @topic{ccu_kernels}
 * @{ */
CcuResult HcommCcuKernelLaunch(CcuKernelHandle kernel, const uint64_t *arguments, uint32_t count,
                               void *stream);
/** @} */

/** @defgroup HcommCcuKernelDestroy Frees a recorded kernel
 *
 * The call first waits for the launches of `kernel`.
 *
 * @return CCU_SUCCESS, or an error.
 * @topic{ccu_kernels}
 * @{ */
CcuResult HcommCcuKernelDestroy(CcuKernelHandle kernel);
/** @} */

/** @defgroup ccu_values Values
 *
 * These calls are for a kernel's function, which HcommCcuKernelRegister() runs.
 *
 * @copydetails ccu.h */

/** @brief An unsigned 64-bit number that each launch computes.
 * @ingroup CcuArgument */
typedef struct {
    uint64_t id; /**< The library's own. */
} CcuVariable;

/** @brief An event of 16 bits, which are clear at the start of each launch.
 * @ingroup CcuEventCreate */
typedef struct {
    uint64_t id; /**< The library's own. */
} CcuEvent;

/** @brief An address on this PE.
 * @ingroup CcuLocal */
typedef struct {
    /** The address, as each launch computes it. */
    CcuVariable address;
    /** Unless this is 0, the address is an offset into this staging buffer. */
    uint64_t buffer;
} CcuLocalAddr;

/** @brief The peer's copy of a symmetric address.
 * @ingroup CcuRemote */
typedef struct {
    CcuVariable address; /**< The symmetric address as this PE sees it. */
} CcuRemoteAddr;

/** @defgroup CcuArgument Makes a variable from an argument or a constant
 *
 * CcuArgument() stands for the argument `index` of each launch, which has up to 1024. CcuConstant()
 * stands for `value`.
 *
 * @return A new variable.
 * @topic{ccu_values}
 * @{ */
CcuVariable CcuArgument(uint32_t index);
CcuVariable CcuConstant(uint64_t value);
/** @} */

/** @ingroup CcuCompute */
typedef enum { CCU_ADD, CCU_SUB, CCU_MUL, CCU_DIV, CCU_MOD, CCU_MIN, CCU_MAX } CcuOperator;

/** @defgroup CcuCompute Records arithmetic on variables
 *
 * At each launch, CcuCompute() combines `left` and `right` with `op`. The arithmetic wraps.
 * CcuAssign() copies `source` to `dest`, which is the way to carry a value from one turn of a loop
 * to the next.
 *
 * @return A new variable from CcuCompute(), and CCU_SUCCESS or an error from CcuAssign().
 * @topic{ccu_values}
 * @{ */
CcuVariable CcuCompute(CcuVariable left, CcuOperator op, CcuVariable right);
CcuResult CcuAssign(CcuVariable dest, CcuVariable source);
/** @} */

/** @defgroup CcuEventCreate Makes an event
 *
 * Transfers set bits of an event when they are done, and CcuEventWait() waits for them.
 *
 * @return The new event.
 * @topic{ccu_values}
 * @{ */
CcuEvent CcuEventCreate(void);
/** @} */

/** @defgroup CcuBufferCreate Makes a staging buffer
 *
 * The buffer has CCU_BUFFER_SIZE bytes, and its contents last for one launch.
 *
 * @return Its address, which can be the local side of any transfer.
 * @topic{ccu_values}
 * @{ */
CcuLocalAddr CcuBufferCreate(void);
/** @} */

/** @defgroup CcuLocal Makes a local address from a variable
 *
 * `address` must lie in memory that was given to HcommMemReg().
 *
 * @return The address in the form that the transfers take.
 * @topic{ccu_values}
 * @{ */
static inline CcuLocalAddr CcuLocal(CcuVariable address)
{
    CcuLocalAddr local = {address, 0};
    return local;
}
/** @} */

/** @defgroup CcuRemote Makes a remote address from a variable
 *
 * `address` is a symmetric address as this PE sees it, and stands for the copy on a channel's peer.
 *
 * @return The address in the form that the transfers take.
 * @topic{ccu_values}
 * @{ */
static inline CcuRemoteAddr CcuRemote(CcuVariable address)
{
    CcuRemoteAddr remote = {address};
    return remote;
}
/** @} */

/** @defgroup ccu_operations Operations
 *
 * These calls are for a kernel's function. They record what each launch will do.
 *
 * @copydetails ccu.h */

/** @defgroup CcuWrite Records a copy
 *
 * Each starts a copy of `len` bytes from `source` to `dest`, which sets the `mask` bits of `event`
 * when it is done. CcuWrite() copies to the peer of `channel`, CcuRead() from it, and
 * CcuLocalCopy() within this PE. Copies that no wait separates may complete in any order. The first
 * two also have the short names Write and Read, whose mask may be left out and is then 1.
 *
 * @return CCU_SUCCESS, or an error.
 * @topic{ccu_operations}
 * @{ */
CcuResult CcuWrite(ChannelHandle channel, CcuRemoteAddr dest, CcuLocalAddr source, CcuVariable len,
                   CcuEvent event, uint16_t mask);
CcuResult CcuRead(ChannelHandle channel, CcuLocalAddr dest, CcuRemoteAddr source, CcuVariable len,
                  CcuEvent event, uint16_t mask);
CcuResult CcuLocalCopy(CcuLocalAddr dest, CcuLocalAddr source, CcuVariable len, CcuEvent event,
                       uint16_t mask);
/** @} */

/** @ingroup CcuWriteReduce */
typedef enum {
    CCU_TYPE_INT8,
    CCU_TYPE_INT16,
    CCU_TYPE_INT32,
    CCU_TYPE_INT64,
    CCU_TYPE_UINT8,
    CCU_TYPE_UINT16,
    CCU_TYPE_UINT32,
    CCU_TYPE_UINT64,
    CCU_TYPE_FLOAT,
    CCU_TYPE_DOUBLE,
    CCU_TYPE_HALF,    /**< only for a sum */
    CCU_TYPE_BFLOAT16 /**< only for a sum */
} CcuDataType;

/** @ingroup CcuWriteReduce */
typedef enum { CCU_REDUCE_SUM, CCU_REDUCE_PROD, CCU_REDUCE_MIN, CCU_REDUCE_MAX } CcuReduceOp;

/** @defgroup CcuWriteReduce Records a reduction into a peer's memory
 *
 * Each element of `type` in the `len` bytes at `source` is combined by `op` with its counterpart at
 * `dest`, on the peer of `channel`. The `mask` bits of `event` are set when that is done. Several
 * PEs may reduce into one range at the same time.
 *
 * @return CCU_SUCCESS, or an error.
 * @topic{ccu_operations}
 * @{ */
CcuResult CcuWriteReduce(ChannelHandle channel, CcuRemoteAddr dest, CcuLocalAddr source,
                         CcuVariable len, CcuDataType type, CcuReduceOp op, CcuEvent event,
                         uint16_t mask);
/** @} */

/** @defgroup CcuEventWait Records a wait for transfers
 *
 * The schedule waits for the earlier transfers that set the `mask` bits of `event`. Their data is
 * then visible. The call also has the short name EventWait, whose mask may be left out and is then
 * 1.
 *
 * @return CCU_SUCCESS, or an error.
 * @topic{ccu_operations}
 * @{ */
CcuResult CcuEventWait(CcuEvent event, uint16_t mask);
/** @} */

/** @defgroup CcuNotifyRecord Records a notify to a peer, or a wait for one
 *
 * A notify reaches the peer of `channel` after the channel's earlier work, and satisfies one wait
 * there with the same `index`, which is 0 to 15.
 *
 * @return CCU_SUCCESS, or an error.
 * @topic{ccu_operations}
 * @{ */
CcuResult CcuNotifyRecord(ChannelHandle channel, uint32_t index);
CcuResult CcuNotifyWait(ChannelHandle channel, uint32_t index);
/** @} */

/** @defgroup CcuLoopBegin Records a loop
 *
 * At each launch, what was recorded between the two calls runs `count` times. Loops may nest, and
 * the count may be 0.
 *
 * @return A variable with the number of the turn, counted from 0, from CcuLoopBegin(). CcuLoopEnd()
 * returns CCU_SUCCESS, or an error.
 * @topic{ccu_operations}
 * @{ */
CcuVariable CcuLoopBegin(CcuVariable count);
CcuResult CcuLoopEnd(void);
/** @} */

#pragma GCC visibility pop
#ifdef __cplusplus
}
#if __cplusplus >= 201103L
extern "C++" {
#include <ccu.hpp>
}
#endif
#else

/* The short names, which C++ has in <ccu.hpp>. The mask may be left out, and is then 1. */
typedef CcuVariable Variable;
typedef CcuEvent Event;
typedef CcuLocalAddr LocalAddr;
typedef CcuLocalAddr CcuBuffer;
typedef CcuRemoteAddr RemoteAddr;

#define ISOMEM_CCU_MASK(event, mask, ...) event, mask
#define Write(channel, dest, source, len, ...)                                                     \
    CcuWrite(channel, dest, source, len, ISOMEM_CCU_MASK(__VA_ARGS__, 1, 0))
#define Read(channel, dest, source, len, ...)                                                      \
    CcuRead(channel, dest, source, len, ISOMEM_CCU_MASK(__VA_ARGS__, 1, 0))
#define EventWait(...) CcuEventWait(ISOMEM_CCU_MASK(__VA_ARGS__, 1, 0))

#endif

#endif
