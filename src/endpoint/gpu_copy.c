/* A process that has GPU memory has loaded CUDA's driver, so this looks its few calls up there. The
 * cuda plugin is of no use here: it serves the one GPU of a job, and loading it needs a driver. */
#include "endpoint/gpu_copy.h"

#include "base/error.h"
#include "transport/wire_link.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#define GPUS_MOST 64

/* Values of the driver's interface. */
enum { ATTRIBUTE_MEMORY_TYPE = 2, ATTRIBUTE_IS_MANAGED = 8, ATTRIBUTE_DEVICE_ORDINAL = 9 };
enum { MEMORY_TYPE_DEVICE = 2, STREAM_NON_BLOCKING = 1, HOST_PORTABLE = 1, CAPTURE_RELAXED = 2 };

static struct driver {
    int (*attributes)(unsigned count, int *wanted, void **values, uintptr_t address);
    int (*explain)(int result, const char **text);
    int (*get_device)(int *device, int ordinal);
    int (*retain_context)(void **context, int device);
    int (*push_context)(void *context);
    int (*pop_context)(void **context);
    int (*exchange_capture_mode)(int *mode);
    int (*create_stream)(void **stream, unsigned flags, int priority);
    int (*pin)(void *address, size_t bytes, unsigned flags);
    int (*copy)(uintptr_t dest, uintptr_t source, size_t bytes, void *stream);
    int (*synchronize)(void *stream);
} driver;

static _Atomic bool has_driver;
static pthread_mutex_t search_lock = PTHREAD_MUTEX_INITIALIZER;

/* What is made for a GPU stays, because unpinning would wait for all of the program's kernels. */
static struct copier {
    pthread_mutex_t lock;
    void *context, *stream;
    char *bounce;
} gpus[GPUS_MOST] = {[0 ... GPUS_MOST - 1] = {.lock = PTHREAD_MUTEX_INITIALIZER}};

/* ---- Finding the driver ---- */

static bool look_up(void *library)
{
    return (driver.attributes = dlsym(library, "cuPointerGetAttributes")) &&
           (driver.explain = dlsym(library, "cuGetErrorString")) &&
           (driver.get_device = dlsym(library, "cuDeviceGet")) &&
           (driver.retain_context = dlsym(library, "cuDevicePrimaryCtxRetain")) &&
           (driver.push_context = dlsym(library, "cuCtxPushCurrent_v2")) &&
           (driver.pop_context = dlsym(library, "cuCtxPopCurrent_v2")) &&
           (driver.exchange_capture_mode = dlsym(library, "cuThreadExchangeStreamCaptureMode")) &&
           (driver.create_stream = dlsym(library, "cuStreamCreateWithPriority")) &&
           (driver.pin = dlsym(library, "cuMemHostRegister_v2")) &&
           (driver.copy = dlsym(library, "cuMemcpyAsync")) &&
           (driver.synchronize = dlsym(library, "cuStreamSynchronize"));
}

static bool find_driver(void)
{
    if (has_driver)
        return true;
    pthread_mutex_lock(&search_lock);
    if (!has_driver) {
        void *library = NULL;
        has_driver =
            look_up(RTLD_DEFAULT) ||
            ((library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD)) && look_up(library));
        dlerror();
    }
    pthread_mutex_unlock(&search_lock);
    return has_driver;
}

static int gpu_at(uintptr_t address)
{
    int wanted[] = {ATTRIBUTE_MEMORY_TYPE, ATTRIBUTE_IS_MANAGED, ATTRIBUTE_DEVICE_ORDINAL};
    unsigned type = 0, is_managed = 0;
    int ordinal = 0;
    void *values[] = {&type, &is_managed, &ordinal};
    driver.attributes(COUNT_OF(wanted), wanted, values, address);
    return type == MEMORY_TYPE_DEVICE && !is_managed ? ordinal : NO_GPU;
}

int gpu_copy_locate(const void *start, size_t bytes, int *gpu)
{
    *gpu = find_driver() ? gpu_at((uintptr_t)start) : NO_GPU;
    if (*gpu >= GPUS_MOST)
        return error_set(ENOTSUP, "the memory is on GPU %d, and the limit is %d", *gpu, GPUS_MOST);
    if (*gpu != NO_GPU && gpu_at((uintptr_t)start + bytes - 1) != *gpu)
        return error_set(EFAULT, "not all of the %zu bytes at %p are on GPU %d; check the size",
                         bytes, start, *gpu);
    return 0;
}

/* ---- Copying ---- */

static int prepare(struct copier *gpu)
{
    int result = gpu->stream ? 0 : driver.create_stream(&gpu->stream, STREAM_NON_BLOCKING, 0);
    if (result || gpu->bounce)
        return result;
    void *bounce =
        mmap(NULL, LINK_BODY_MAX, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bounce == MAP_FAILED)
        error_exhausted("endpoint", "no memory is left for copies to and from a GPU");
    /* Memory that cannot be pinned is only slower. */
    driver.pin(gpu->bounce = bounce, LINK_BODY_MAX, HOST_PORTABLE);
    return 0;
}

static int copy_parts(const struct copier *gpu, bool to_gpu, void *host, const struct iovec *parts,
                      size_t count)
{
    size_t bytes = 0;
    int result = 0;
    for (size_t i = 0; i < count; i++)
        bytes += parts[i].iov_len;
    if (to_gpu)
        memcpy(gpu->bounce, host, bytes);
    uintptr_t near = (uintptr_t)gpu->bounce;
    for (size_t i = 0; i < count && !result; near += parts[i++].iov_len) {
        uintptr_t far = (uintptr_t)parts[i].iov_base;
        result =
            driver.copy(to_gpu ? far : near, to_gpu ? near : far, parts[i].iov_len, gpu->stream);
    }
    /* Also after a failure, no copy may be left under way. */
    result = driver.synchronize(gpu->stream) ?: result;
    if (!to_gpu && !result)
        memcpy(host, gpu->bounce, bytes);
    return result;
}

static int copy(int ordinal, bool to_gpu, void *host, const struct iovec *parts, size_t count)
{
    struct copier *gpu = &gpus[ordinal];
    /* Otherwise another thread's capture of a graph would forbid our calls. */
    int mode = CAPTURE_RELAXED, device = 0, result = 0;
    pthread_mutex_lock(&gpu->lock);
    driver.exchange_capture_mode(&mode);
    if (!gpu->context)
        result =
            driver.get_device(&device, ordinal) ?: driver.retain_context(&gpu->context, device);
    if (!result && !(result = driver.push_context(gpu->context))) {
        result = prepare(gpu) ?: copy_parts(gpu, to_gpu, host, parts, count);
        driver.pop_context(&(void *){NULL});
    }
    driver.exchange_capture_mode(&mode);
    pthread_mutex_unlock(&gpu->lock);
    const char *text = NULL;
    if (!result)
        return 0;
    driver.explain(result, &text);
    return error_set(EIO, "cannot copy %s GPU %d: %s (CUDA error %d)", to_gpu ? "to" : "from",
                     ordinal, text ?: "an unknown error", result);
}

int gpu_copy_gather(int gpu, void *host, const struct iovec *parts, size_t count)
{
    return copy(gpu, false, host, parts, count);
}

int gpu_copy_scatter(int gpu, const void *host, const struct iovec *parts, size_t count)
{
    return copy(gpu, true, (void *)host, parts, count);
}
