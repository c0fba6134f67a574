/* What the cuda plugin offers. It serves one GPU at a time. Functions that can fail leave their
 * reason with the plan's `fail` and return a negative errno. */
#pragma once

#include <isomem/cuda/view.h>

/* What a PE tells its neighbours. */
struct gpu_card {
    char handle[64]; /* of its memory */
    char uuid[16];   /* of its device */
    int device;
};

struct gpu_plan {
    int (*fail)(int code, const char *format, ...) __attribute__((format(printf, 2, 3)));
    int device; /* or SHMEMX_CUDA_ANY_DEVICE, and then `local_rank` chooses */
    int local_rank;
    size_t bytes, zeroed_bytes;
};

struct gpu_device {
    char *memory;
    struct isomem_cuda_fault *fault, *fault_for_kernels; /* one zeroed record */
    struct gpu_card card;
    bool host_atomics;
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

struct gpu_driver {
    /* Makes the device this thread's current one. The caller closes even after an error. */
    int (*open)(const struct gpu_plan *plan, struct gpu_device *device);
    void (*close)(void);

    /* The rest come between these two, or on the thread that has just opened. */
    int (*enter)(void);
    void (*leave)(void);

    int (*attach)(const struct gpu_card *card, int pe, char **memory, bool *atomics);
    void (*detach)(char *memory);
    int (*pin)(void *address, size_t bytes);
    void (*unpin)(void *address);

    /* These two return when the data is on the device. */
    int (*upload)(const void *dest, const void *source, size_t bytes);
    int (*bind)(const struct isomem_cuda_view *view);

    int (*synchronize)(void);
    int (*copy)(void *dest, const void *source, size_t bytes, struct CUstream_st *stream);
    int (*step)(struct gpu_step *step, struct CUstream_st *stream);
};
