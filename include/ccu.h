/* CCU: communication schedules that are recorded once and replayed on a stream with new values.
 * Start the job first, through <aclshmem.h> or <shmem.h>. A call that fails prints the reason.
 * docs/ccu.md has the details. */
#ifndef ISOMEM_CCU_H
#define ISOMEM_CCU_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum {
    CCU_SUCCESS,
    CCU_E_PARA,      /* a bad value, or channels of different dies in one kernel */
    CCU_E_PTR,       /* outside a kernel's registration or registered memory, or a null pointer */
    CCU_E_NOT_FOUND, /* a bad handle */
    CCU_E_NOT_READY, /* the peer has not created its end of a channel */
    CCU_E_MEMORY,    /* no room in the heap, or a limit is reached */
    CCU_E_FAILED     /* the instance has failed, and was asked to return errors */
} CcuResult;

#define CCU_BUFFER_SIZE 4096

/* ---- Endpoints, memory and channels ---- */

/* 0 is never a handle. */
typedef uint64_t EndpointHandle;
typedef uint64_t ChannelHandle;
typedef uint64_t CcuKernelHandle;

typedef enum { CCU_CHANNEL_READY, CCU_CHANNEL_CONNECTING } CcuChannelStatus;

/* Both are collective over all PEs. An endpoint takes its registered memory, its channels and the
 * kernels that use them with it; finalize destroys those that are left. */
CcuResult HcommEndpointCreate(uint32_t die, EndpointHandle *endpoint);
CcuResult HcommEndpointDestroy(EndpointHandle endpoint);

/* Any memory can be the local side of a transfer; peers reach only symmetric memory. */
CcuResult HcommMemReg(EndpointHandle endpoint, void *address, uint64_t size);

/* Does not wait for the peer. An endpoint has one channel to each PE, so a second call gives the
 * same handle. */
CcuResult HcommChannelCreate(EndpointHandle endpoint, int pe, ChannelHandle *channel);
CcuResult HcommChannelGetStatus(ChannelHandle channel, CcuChannelStatus *status);

/* ---- Kernels ---- */

typedef void *CcuKernelArg;

/* Runs function(argument) once, to record. Any call that fails there fails the registration. */
CcuResult HcommCcuKernelRegister(CcuResult (*function)(CcuKernelArg), CcuKernelArg argument,
                                 CcuKernelHandle *kernel);

/* Checks the whole schedule with these values, and queues it only if all is well. `stream` is an
 * aclrtStream or a shmemx_stream_t; on NULL the schedule runs at once. */
CcuResult HcommCcuKernelLaunch(CcuKernelHandle kernel, const uint64_t *arguments, uint32_t count,
                               void *stream);

/* Waits for the kernel's launches. */
CcuResult HcommCcuKernelDestroy(CcuKernelHandle kernel);

/* ---- Values. These calls, and all below, are for a kernel's function. ---- */

/* An unsigned 64-bit number that each launch computes. */
typedef struct {
    uint64_t id;
} CcuVariable;

/* 16 bits, clear at the start of each launch. */
typedef struct {
    uint64_t id;
} CcuEvent;

typedef struct {
    CcuVariable address;
    uint64_t buffer; /* unless 0, the address is an offset into this staging buffer */
} CcuLocalAddr;

/* The peer's copy of a symmetric address. */
typedef struct {
    CcuVariable address;
} CcuRemoteAddr;

/* A launch has up to 1024 arguments. */
CcuVariable CcuArgument(uint32_t index);
CcuVariable CcuConstant(uint64_t value);

typedef enum { CCU_ADD, CCU_SUB, CCU_MUL, CCU_DIV, CCU_MOD, CCU_MIN, CCU_MAX } CcuOperator;

/* Gives a new variable. To carry a value from one turn of a loop to the next, use CcuAssign(). */
CcuVariable CcuCompute(CcuVariable left, CcuOperator op, CcuVariable right);
CcuResult CcuAssign(CcuVariable dest, CcuVariable source);

CcuEvent CcuEventCreate(void);

/* CCU_BUFFER_SIZE bytes that last for one launch. */
CcuLocalAddr CcuBufferCreate(void);

static inline CcuLocalAddr CcuLocal(CcuVariable address)
{
    CcuLocalAddr local = {address, 0};
    return local;
}

static inline CcuRemoteAddr CcuRemote(CcuVariable address)
{
    CcuRemoteAddr remote = {address};
    return remote;
}

/* ---- Operations. The destination comes first, and `len` is in bytes. ---- */

/* Each starts a copy, which sets the `mask` bits of the event when it is done. */
CcuResult CcuWrite(ChannelHandle channel, CcuRemoteAddr dest, CcuLocalAddr source, CcuVariable len,
                   CcuEvent event, uint16_t mask);
CcuResult CcuRead(ChannelHandle channel, CcuLocalAddr dest, CcuRemoteAddr source, CcuVariable len,
                  CcuEvent event, uint16_t mask);
CcuResult CcuLocalCopy(CcuLocalAddr dest, CcuLocalAddr source, CcuVariable len, CcuEvent event,
                       uint16_t mask);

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
    CCU_TYPE_HALF, /* these two have only the sum */
    CCU_TYPE_BFLOAT16
} CcuDataType;

typedef enum { CCU_REDUCE_SUM, CCU_REDUCE_PROD, CCU_REDUCE_MIN, CCU_REDUCE_MAX } CcuReduceOp;

/* dest[i] = dest[i] OP source[i]. Several PEs may reduce into one range at the same time. */
CcuResult CcuWriteReduce(ChannelHandle channel, CcuRemoteAddr dest, CcuLocalAddr source,
                         CcuVariable len, CcuDataType type, CcuReduceOp op, CcuEvent event,
                         uint16_t mask);

CcuResult CcuEventWait(CcuEvent event, uint16_t mask);

/* A notify reaches the peer after the channel's earlier work, and satisfies one wait there. The
 * index is 0 to 15. */
CcuResult CcuNotifyRecord(ChannelHandle channel, uint32_t index);
CcuResult CcuNotifyWait(ChannelHandle channel, uint32_t index);

/* What lies between the two runs `count` times. The first gives the turn, counted from 0. */
CcuVariable CcuLoopBegin(CcuVariable count);
CcuResult CcuLoopEnd(void);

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
