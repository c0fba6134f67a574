/* A PE's GPU: a heap in its memory that the machine's other PEs map, and what kernels need to find
 * theirs. Kernels have one view of the job, so one instance of a process has a GPU at a time. */
#pragma once

#include "gpu/driver.h"
#include "team/team.h"

/* What messages name as the call when the proxy speaks. */
#define PROXY_CALL "GPU proxy"

struct gpu_request {
    int device;
    size_t heap_bytes; /* 0 for the default */
    uint32_t queues[ISOMEM_CUDA_ENGINES];
    bool networked; /* see the view */
    bool profiled;  /* the view gets frames */
    /* Ends the job for a fault of the kind ISOMEM_CUDA_FRONT. May be NULL. */
    void (*reject)(const struct isomem_cuda_fault *fault, const char *call);
};

struct gpu {
    struct instance *instance;
    struct gpu_request request;
    const struct gpu_driver *driver;
    struct gpu_device device;
    size_t head_bytes; /* of the library's records, which come before the heap */
    struct isomem_cuda_view view;
    const struct isomem_cuda_view *view_on_gpu;
    /* The same for the host, whose tables are these two. */
    struct isomem_cuda_view host_view;
    struct isomem_cuda_peer *peers;
    struct isomem_cuda_pins pins;
    struct isomem_cuda_objects objects; /* the host's copy of the view's */
    struct allocator allocator;
    size_t gap;                 /* after each object, so that an emulated GPU sees overruns */
    struct proxy *proxy;        /* NULL if all PEs are mapped, and have atomics */
    pthread_mutex_t fetch_lock; /* guards the page's `fetched` */
    pthread_t watcher;
    bool watching;
    _Atomic bool closing;
    struct doorbell doorbell;
};

/* Both are collective. Opening prints the reason of an error; closing needs no GPU to be open. */
int gpu_open(const struct gpu_request *request, const char *call);
void gpu_close(struct instance *instance, const char *call);

/* Ends the job if there is none. */
struct gpu *gpu_current(const char *call);

/* Collective: returns the status of the first PE that failed, which prints its reason. */
int gpu_agree(struct instance *instance, int status, const char *call);

/* Ends the job with this thread's reason, if `status` is an error. */
static inline void gpu_insist(int status, const char *call)
{
    if (status)
        error_fatal(call, "%s", error_text());
}
