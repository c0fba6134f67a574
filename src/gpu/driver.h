/* What the cuda plugin offers. It serves one GPU at a time. Functions that can fail leave their
 * reason with the plan's `fail` and return a negative errno. */
#pragma once

#include <isomem/cuda/task.h>

/* What a PE tells its neighbours. */
struct gpu_peer_info {
    char handle[64]; /* of its memory */
    char uuid[16];   /* of its device */
    int device;
};

struct gpu_plan {
    int (*fail)(int code, const char *format, ...) __attribute__((format(printf, 2, 3)));
    int device; /* or SHMEMX_CUDA_ANY_DEVICE, and then `local_rank` chooses */
    int pe, local_rank;
    size_t bytes, zeroed_bytes;
};

/* Pinned memory through which the host and kernels talk. It starts zeroed. */
struct gpu_page {
    struct isomem_cuda_fault fault;
    int status;       /* see the view's */
    uint64_t fetched; /* by an atomic of a host call */
};

struct gpu_device {
    char *memory;
    struct gpu_page *page, *page_for_kernels;
    struct gpu_peer_info info;
    bool host_atomics;
    /* These two have the highest priority, and never wait for the program's streams. */
    struct CUstream_st *proxy_stream, *host_stream;
};

enum gpu_step_kind { GPU_SIGNAL, GPU_WAIT, GPU_BARRIER, GPU_NOTIFY_RECORD, GPU_NOTIFY_WAIT };

/* The work of a kernel of one thread. The stream's own memory operations would do without a kernel,
 * but they cannot add, and a wait among them cannot time out. */
struct gpu_step {
    enum gpu_step_kind kind;
    int operation; /* the signal's operator, the comparison, or the notify */
    int pe;
    uint64_t *word;
    uint64_t value; /* for a notify, the timeout */
    shmemx_cuda_team_t team;
};

/* A stream's put or get for a PE that is not mapped. */
struct gpu_transfer {
    bool is_get;
    int pe;
    const void *symmetric;
    char *local;
    size_t bytes;
};

/* A stream's collective. Two of its blocks fit on a processor, and it takes at most one on each. */
#define GPU_COLLECTIVE_THREADS 256

struct gpu_collective {
    struct isomem_cuda_task task;
    shmemx_type_t type; /* for a reduction: an integer or a real one */
};

/* An atomic on a word. Only a kernel can exclude the atomics of other kernels. */
struct gpu_atomic {
    unsigned kind, bytes; /* the kind is one of the ring's */
    void *word;
    uint64_t value, expected;
    uint64_t *fetched; /* as kernels address it */
};

/* Who can load and store at an address. */
enum gpu_access { GPU_ACCESS_HOST = 1, GPU_ACCESS_KERNELS = 2 };

struct gpu_driver {
    /* Makes the device this thread's current one. The caller closes even after an error. */
    int (*open)(const struct gpu_plan *plan, struct gpu_device *device);
    /* With `in_use`, other processes may still have the heap open, so the next open frees it. */
    void (*close)(bool in_use);

    /* Only the host's bit is sure, unless the caller has entered. */
    unsigned (*access)(const void *address);

    /* The rest come between these two, or on the thread that has just opened. */
    int (*enter)(void);
    void (*leave)(void);

    /* Gives no memory if the two GPUs have no peer access. */
    int (*attach)(const struct gpu_peer_info *info, int pe, char **memory, bool *atomics);
    void (*detach)(char *memory);
    /* If `for_kernels` is NULL, kernels must be able to use the host's address. */
    int (*pin)(void *address, size_t bytes, void **for_kernels);
    void (*unpin)(void *address);

    /* These two return when the data is on the device. */
    int (*upload)(const void *dest, const void *source, size_t bytes);
    int (*bind)(const struct isomem_cuda_view *view);

    /* Only an emulated GPU has these, with which it finds overruns under --check. The first gives
     * true if it checks, and kernels may then touch only the objects of the heap. */
    int (*guard)(const void *heap);
    void (*mark)(const void *object, size_t bytes, int exists);

    int (*synchronize)(void);
    int (*synchronize_stream)(struct CUstream_st *stream);

    /* None of the next five waits for other work, allocates, or loads a kernel. */
    int (*copy)(void *dest, const void *source, size_t bytes, struct CUstream_st *stream);
    /* Stores 4 or 8 bytes at once, after a system-wide fence. It needs no room for a block. */
    int (*store)(void *word, uint64_t value, unsigned bytes, struct CUstream_st *stream);
    int (*atomic)(struct gpu_atomic *atomic, struct CUstream_st *stream);
    /* Launches a block on the proxy's stream, which serves the inbox's errands below `end`. */
    int (*serve)(uint64_t end, unsigned threads);
    /* Gives 1 if that block has ended, and 0 if not. */
    int (*has_served)(void);

    int (*step)(struct gpu_step *step, struct CUstream_st *stream);
    int (*transfer)(struct gpu_transfer *transfer, struct CUstream_st *stream);
    int (*collective)(struct gpu_collective *collective, struct CUstream_st *stream);
};
