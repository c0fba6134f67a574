/* The emulated GPU's part of CUDA's runtime interface, for C and C++. docs/emulator.md lists what
 * is left out. */
#ifndef ISOMEM_EMULATOR_CUDA_RUNTIME_API_H
#define ISOMEM_EMULATOR_CUDA_RUNTIME_API_H

#include <emulator/vectors.h>
#include <stddef.h>

#define CUDART_VERSION 12000
#define CUDART_CB

/* clang-format off */
#define ISOMEM_EMULATOR_ERRORS(X) \
    X(cudaSuccess, 0, "no error") \
    X(cudaErrorInvalidValue, 1, "an argument is invalid") \
    X(cudaErrorMemoryAllocation, 2, "out of memory") \
    X(cudaErrorInitializationError, 3, "CUDA has not been initialized") \
    X(cudaErrorInvalidConfiguration, 9, "the launch's dimensions are invalid") \
    X(cudaErrorInvalidSymbol, 13, "there is no such variable on the GPU") \
    X(cudaErrorInvalidMemcpyDirection, 21, "the direction of the copy is wrong") \
    X(cudaErrorInsufficientDriver, 35, "the driver is too old") \
    X(cudaErrorInvalidDeviceFunction, 98, "there is no such kernel") \
    X(cudaErrorNoDevice, 100, "there is no GPU") \
    X(cudaErrorInvalidDevice, 101, "there is no such GPU") \
    X(cudaErrorDeviceUninitialized, 201, "the thread has no context") \
    X(cudaErrorMapBufferObjectFailed, 205, "the memory cannot be mapped") \
    X(cudaErrorInvalidPtx, 218, "the code cannot be loaded") \
    X(cudaErrorFileNotFound, 301, "the file cannot be read") \
    X(cudaErrorInvalidResourceHandle, 400, "the handle is invalid") \
    X(cudaErrorIllegalState, 401, "the call is not allowed in this state") \
    X(cudaErrorSymbolNotFound, 500, "there is no such name") \
    X(cudaErrorNotReady, 600, "the work is not complete yet") \
    X(cudaErrorIllegalAddress, 700, "a kernel used an illegal address") \
    X(cudaErrorLaunchOutOfResources, 701, "a block needs more than the GPU has") \
    X(cudaErrorAssert, 710, "an assertion failed in a kernel") \
    X(cudaErrorHostMemoryAlreadyRegistered, 712, "the memory is pinned already") \
    X(cudaErrorHostMemoryNotRegistered, 713, "the memory is not pinned") \
    X(cudaErrorMisalignedAddress, 716, "a kernel used a misaligned address") \
    X(cudaErrorLaunchFailure, 719, "a kernel failed") \
    X(cudaErrorCooperativeLaunchTooLarge, 720, "the blocks cannot all be resident") \
    X(cudaErrorStreamCaptureUnsupported, 900, "the call is not allowed during a capture") \
    X(cudaErrorStreamCaptureInvalidated, 901, "an earlier error has spoiled the capture") \
    X(cudaErrorStreamCaptureMerge, 902, "the call would merge two captures") \
    X(cudaErrorStreamCaptureUnmatched, 903, "the capture did not begin on this stream") \
    X(cudaErrorStreamCaptureUnjoined, 904, "a stream of the capture has not joined again") \
    X(cudaErrorStreamCaptureIsolation, 905, "captured work would depend on other work") \
    X(cudaErrorStreamCaptureImplicit, 906, "the legacy stream would wait for a capture") \
    X(cudaErrorCapturedEvent, 907, "the event was recorded in a capture") \
    X(cudaErrorStreamCaptureWrongThread, 908, "the capture began in another thread") \
    X(cudaErrorUnknown, 999, "an unknown error")
#define ISOMEM_EMULATOR_ERROR(name, number, text) name = number,
typedef enum cudaError { ISOMEM_EMULATOR_ERRORS(ISOMEM_EMULATOR_ERROR) } cudaError_t;
#undef ISOMEM_EMULATOR_ERROR
/* clang-format on */

typedef struct CUstream_st *cudaStream_t;
typedef struct CUevent_st *cudaEvent_t;
typedef struct CUgraph_st *cudaGraph_t;
typedef struct CUgraphNode_st *cudaGraphNode_t;
typedef struct CUgraphExec_st *cudaGraphExec_t;
typedef void (*cudaHostFn_t)(void *);

#define cudaStreamLegacy ((cudaStream_t)1)
#define cudaStreamPerThread ((cudaStream_t)2)
#define cudaStreamDefault 0U
#define cudaStreamNonBlocking 1U
#define cudaEventDefault 0U
#define cudaEventBlockingSync 1U
#define cudaEventDisableTiming 2U
#define cudaHostAllocDefault 0U
#define cudaHostAllocPortable 1U
#define cudaHostAllocMapped 2U
#define cudaHostRegisterDefault 0U
#define cudaHostRegisterPortable 1U
#define cudaHostRegisterMapped 2U
#define cudaMemAttachGlobal 1U

enum cudaMemcpyKind {
    cudaMemcpyHostToHost,
    cudaMemcpyHostToDevice,
    cudaMemcpyDeviceToHost,
    cudaMemcpyDeviceToDevice,
    cudaMemcpyDefault
};

enum cudaStreamCaptureMode {
    cudaStreamCaptureModeGlobal,
    cudaStreamCaptureModeThreadLocal,
    cudaStreamCaptureModeRelaxed
};

enum cudaStreamCaptureStatus {
    cudaStreamCaptureStatusNone,
    cudaStreamCaptureStatusActive,
    cudaStreamCaptureStatusInvalidated
};

enum cudaDeviceAttr {
    cudaDevAttrMaxThreadsPerBlock,
    cudaDevAttrMaxSharedMemoryPerBlock,
    cudaDevAttrMaxSharedMemoryPerBlockOptin,
    cudaDevAttrWarpSize,
    cudaDevAttrClockRate,
    cudaDevAttrMultiProcessorCount,
    cudaDevAttrMaxThreadsPerMultiProcessor,
    cudaDevAttrComputeCapabilityMajor,
    cudaDevAttrComputeCapabilityMinor,
    cudaDevAttrCooperativeLaunch
};

enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
enum cudaLaunchAttributeID { cudaLaunchAttributeCooperative };

typedef struct cudaDeviceProp {
    char name[256];
    size_t totalGlobalMem, sharedMemPerBlock, sharedMemPerBlockOptin;
    int warpSize, maxThreadsPerBlock, maxThreadsPerMultiProcessor, multiProcessorCount;
    int major, minor, cooperativeLaunch;
} cudaDeviceProp;

struct cudaFuncAttributes {
    size_t sharedSizeBytes;
    int maxThreadsPerBlock, maxDynamicSharedSizeBytes;
};

typedef struct {
    enum cudaLaunchAttributeID id;
    union {
        int cooperative;
    } val;
} cudaLaunchAttribute;

typedef struct {
    dim3 gridDim, blockDim;
    size_t dynamicSmemBytes;
    cudaStream_t stream;
    cudaLaunchAttribute *attrs;
    unsigned numAttrs;
} cudaLaunchConfig_t;

#ifdef __cplusplus
#define ISOMEM_OR(value) = value
extern "C" {
#else
#define ISOMEM_OR(value)
#endif
#pragma GCC visibility push(default)

const char *cudaGetErrorName(cudaError_t error);
const char *cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetLastError(void);
cudaError_t cudaPeekAtLastError(void);

cudaError_t cudaGetDeviceCount(int *count);
cudaError_t cudaGetDevice(int *device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device);
cudaError_t cudaDeviceSynchronize(void);
cudaError_t cudaDeviceReset(void);

cudaError_t cudaMalloc(void **address, size_t bytes);
cudaError_t cudaMallocManaged(void **address, size_t bytes, unsigned flags ISOMEM_OR(1));
cudaError_t cudaMallocHost(void **address, size_t bytes);
cudaError_t cudaHostAlloc(void **address, size_t bytes, unsigned flags);
cudaError_t cudaFree(void *address);
cudaError_t cudaFreeHost(void *address);
cudaError_t cudaHostRegister(void *address, size_t bytes, unsigned flags);
cudaError_t cudaHostUnregister(void *address);
cudaError_t cudaHostGetDevicePointer(void **mapped, void *address, unsigned flags);
cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total);
cudaError_t cudaGetSymbolAddress(void **address, const void *symbol);

cudaError_t cudaMemcpy(void *dest, const void *source, size_t bytes, enum cudaMemcpyKind kind);
cudaError_t cudaMemcpyAsync(void *dest, const void *source, size_t bytes, enum cudaMemcpyKind kind,
                            cudaStream_t stream ISOMEM_OR(0));
cudaError_t cudaMemcpyToSymbol(const void *symbol, const void *source, size_t bytes,
                               size_t offset ISOMEM_OR(0),
                               enum cudaMemcpyKind kind ISOMEM_OR(cudaMemcpyHostToDevice));
cudaError_t cudaMemcpyFromSymbol(void *dest, const void *symbol, size_t bytes,
                                 size_t offset ISOMEM_OR(0),
                                 enum cudaMemcpyKind kind ISOMEM_OR(cudaMemcpyDeviceToHost));
cudaError_t cudaMemset(void *dest, int value, size_t bytes);
cudaError_t cudaMemsetAsync(void *dest, int value, size_t bytes, cudaStream_t stream ISOMEM_OR(0));

cudaError_t cudaStreamCreate(cudaStream_t *stream);
cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags);
cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority);
cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamQuery(cudaStream_t stream);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event,
                                unsigned flags ISOMEM_OR(0));
cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void *argument);

cudaError_t cudaEventCreate(cudaEvent_t *event);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream ISOMEM_OR(0));
cudaError_t cudaEventQuery(cudaEvent_t event);
cudaError_t cudaEventSynchronize(cudaEvent_t event);
cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end);

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph);
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, enum cudaStreamCaptureStatus *status);
cudaError_t cudaThreadExchangeStreamCaptureMode(enum cudaStreamCaptureMode *mode);
cudaError_t cudaGraphInstantiate(cudaGraphExec_t *ready, cudaGraph_t graph,
                                 unsigned long long flags ISOMEM_OR(0));
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *ready, cudaGraph_t graph,
                                          unsigned long long flags ISOMEM_OR(0));
cudaError_t cudaGraphLaunch(cudaGraphExec_t ready, cudaStream_t stream);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t ready);

cudaError_t cudaLaunchKernel(const void *kernel, dim3 blocks, dim3 threads, void **arguments,
                             size_t shared_bytes, cudaStream_t stream);
cudaError_t cudaLaunchCooperativeKernel(const void *kernel, dim3 blocks, dim3 threads,
                                        void **arguments, size_t shared_bytes, cudaStream_t stream);
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *kernel,
                                void **arguments);
cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *kernel);
cudaError_t cudaFuncSetAttribute(const void *kernel, enum cudaFuncAttribute attribute, int value);
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const void *kernel,
                                                          int threads, size_t shared_bytes);

/* clang turns <<<...>>> into a call of this. */
unsigned __cudaPushCallConfiguration(dim3 blocks, dim3 threads, size_t shared_bytes ISOMEM_OR(0),
                                     cudaStream_t stream ISOMEM_OR(0));

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#undef ISOMEM_OR

#endif
