/* Not for programs: what kernels know of the job, and the translation of addresses, which the host
 * and the GPU share. */
#ifndef ISOMEM_CUDA_VIEW_H
#define ISOMEM_CUDA_VIEW_H

#include <isomem/cuda/ring.h>
#include <shmemx_cuda.h>

#define ISOMEM_CUDA_PINS 256
#define ISOMEM_CUDA_OBJECTS 1024
#define ISOMEM_CUDA_NEAR 32
#define ISOMEM_CUDA_ENGINES 4
#define ISOMEM_CUDA_CALL_MAX 56

/* Where a PE's heaps are mapped. Both are null if it is on another machine, and the first is
 * if its GPU has no peer access. */
struct isomem_cuda_peer {
    char *heap, *host_heap;
    bool atomics, host_atomics; /* the link to that memory carries them */
};

/* The blocks of the host heap that the GPU reaches. An unused entry has no bytes. */
struct isomem_cuda_pins {
    size_t count;
    struct {
        size_t offset, bytes;
    } blocks[ISOMEM_CUDA_PINS];
};

struct isomem_cuda_object {
    size_t offset, bytes;
};

/* The objects of the GPU heap, as many as fit, so that collectives can check their buffers. An
 * unused entry has no bytes. */
struct isomem_cuda_objects {
    size_t count;
    struct isomem_cuda_object all[ISOMEM_CUDA_OBJECTS];
};

/* Words that only this PE's kernels touch. */
struct isomem_cuda_control {
    unsigned faulted, in_barrier;
    unsigned blocks_arrived, grid_round;
    unsigned notifies[SHMEMX_CUDA_NOTIFIES];
    int status; /* a copy of the view's, once a kernel has seen it set */
    unsigned aborting;
    unsigned looking;      /* a thread is reading the inbox's `offered` */
    isomem_u64 inbox_turn; /* twice the errands that are served, plus one while the next is being */
};

/* Another PE's request, with this GPU's addresses. For ISOMEM_RING_PUT it is a copy in either
 * direction, whose ends are aligned alike. Otherwise it is an operation on the word at `dest`,
 * whose old value goes into the 8 bytes at `source`. */
struct isomem_cuda_errand {
    char *dest, *source;
    isomem_u64 value, expected;
    unsigned bytes, kind;
};

/* In pinned memory. Errand n uses slot n % ISOMEM_RING_SLOTS. */
struct isomem_cuda_inbox {
    isomem_u64 served[ISOMEM_RING_SLOTS]; /* the errand that was last served there, plus one */
    isomem_u64 offered;                   /* waiting threads may serve those below this */
    struct isomem_cuda_errand errands[ISOMEM_RING_SLOTS];
};

enum isomem_cuda_fault_kind {
    ISOMEM_CUDA_FINE,
    ISOMEM_CUDA_BAD_PE,         /* pe */
    ISOMEM_CUDA_NOT_SYMMETRIC,  /* address, value: bytes */
    ISOMEM_CUDA_NOT_PINNED,     /* likewise */
    ISOMEM_CUDA_MISALIGNED,     /* likewise */
    ISOMEM_CUDA_NO_ATOMICS,     /* pe, address */
    ISOMEM_CUDA_BAD_COMPARISON, /* value */
    ISOMEM_CUDA_BAD_SIGNAL_OP,  /* value */
    ISOMEM_CUDA_BAD_NOTIFY,     /* value */
    ISOMEM_CUDA_NOT_MEMBER,
    ISOMEM_CUDA_TWO_BARRIERS,
    ISOMEM_CUDA_WAIT_EXPIRED,        /* address, seen, pe: the comparison, value */
    ISOMEM_CUDA_SIGNED_WAIT_EXPIRED, /* likewise */
    ISOMEM_CUDA_BARRIER_EXPIRED,     /* pe */
    ISOMEM_CUDA_GRID_EXPIRED,        /* seen: blocks that came, value: all */
    ISOMEM_CUDA_NOTIFY_EXPIRED,      /* value */
    ISOMEM_CUDA_FRONT,               /* the interface that opened the GPU knows the meaning */
    ISOMEM_CUDA_OVERLAP,
    ISOMEM_CUDA_PAST_OBJECT, /* address, value: bytes, seen: those that the object has from there */
    ISOMEM_CUDA_BAD_STRIDES, /* value and seen: the strides, address: the block, in elements */
    ISOMEM_CUDA_BAD_FRAME,   /* value */
    ISOMEM_CUDA_NOT_STARTED, /* value: the frame */
    ISOMEM_CUDA_ABORT,       /* abort */
    ISOMEM_CUDA_BAD_ROOT,    /* pe: the root, value: the team's size */
    ISOMEM_CUDA_BAD_OP,      /* pe: the operator */
    ISOMEM_CUDA_MISMATCH,    /* pe, value: our bytes, seen: its */
    /* value: the token, address: the slot, seen: its choice, pe: the layer's experts */
    ISOMEM_CUDA_BAD_EXPERT,
    ISOMEM_CUDA_TOO_MANY_ROWS,   /* value: the rows, seen: the room, pe: 1 if that is a buffer's */
    ISOMEM_CUDA_TOO_MANY_TOKENS, /* value: the tokens, seen: a buffer's room */
    ISOMEM_CUDA_OTHER_ROUTING,   /* pe */
};

/* For ISOMEM_CUDA_FRONT, aclshmem gives one of its rules as the PE, or this. */
#define ISOMEM_CUDA_RULE_QP (-1)

#define ISOMEM_CUDA_ABORT_TEXT 512
#define ISOMEM_CUDA_ABORT_VALUES 16

/* What aclshmem_kernel_abort() was given, for the host to format. `text` has the format and then
 * the strings. A value is an integer, the bits of a double, or a string's offset in `text`. */
struct isomem_cuda_abort {
    char text[ISOMEM_CUDA_ABORT_TEXT];
    isomem_u64 values[ISOMEM_CUDA_ABORT_VALUES];
};

/* In host memory, so that it can be read whatever state the GPU is in. `kind` is written last. */
struct isomem_cuda_fault {
    int kind, pe;
    isomem_u64 address, value, seen;
    unsigned block, thread;
    char call[ISOMEM_CUDA_CALL_MAX];
    struct isomem_cuda_abort abort;
};

/* The sums behind aclshmem's profiling macros, for each of so many blocks and frames. */
#define ISOMEM_CUDA_PROFILED_BLOCKS 1024
#define ISOMEM_CUDA_FRAMES 64

struct isomem_cuda_frame {
    isomem_u64 started; /* 0 outside a pair */
    isomem_u64 nanoseconds, calls;
};

struct isomem_cuda_view {
    int pe, npes; /* no PEs outside init and finalize */
    char *heap, *host_heap;
    size_t heap_bytes, host_bytes;
    const struct isomem_cuda_peer *peers; /* by PE */
    const struct isomem_cuda_pins *pins;
    const struct isomem_cuda_objects *objects;
    struct isomem_cuda_control *control;
    /* By PE: the barriers with it that we have entered, and that it has. The second lies at the
     * same distance from every PE's heap. */
    isomem_u64 *entered, *arrived;
    struct isomem_cuda_fault *fault;
    isomem_u64 timeout;                   /* in nanoseconds; 0 for none */
    unsigned queues[ISOMEM_CUDA_ENGINES]; /* aclshmem's QPs, by engine */
    /* A run of PEs around this one, and how far their GPU heaps lie from ours, by PE modulo the
     * table's size. This repeats `peers` in constant memory, which a fence does not empty as it
     * does the first-level cache. */
    unsigned near_first, near_count;
    bool near_atomics; /* all of them have atomics */
    size_t near_distance[ISOMEM_CUDA_NEAR];
    struct isomem_rings rings; /* none if all PEs are mapped, and have atomics */
    bool networked;            /* aclshmem was told to use the network even between neighbours */
    /* In pinned memory: 0, or the error of a failed instance. Null if a failure ends the job. */
    const int *status;
    struct isomem_cuda_frame *frames; /* null unless aclshmem opened the GPU */
    size_t staging_bytes;             /* they follow the heap, and serve collectives */
    struct isomem_cuda_inbox *inbox;  /* null unless there are rings */
};

/* A symmetric address in a form that all PEs share. */
struct isomem_cuda_place {
    size_t offset;
    bool on_host;
};

ISOMEM_CUDA_SHARED bool isomem_cuda_within(size_t offset, size_t bytes, size_t room)
{
    return offset < room && bytes <= room - offset;
}

/* The quick way, for the usual case. The functions after these two serve every case. */
ISOMEM_CUDA_SHARED bool isomem_cuda_is_near(const struct isomem_cuda_view *view,
                                            const void *address, size_t bytes, int pe)
{
    bool in_run = (unsigned)pe - view->near_first < view->near_count;
    return in_run &
           isomem_cuda_within((size_t)address - (size_t)view->heap, bytes, view->heap_bytes);
}

ISOMEM_CUDA_SHARED char *isomem_cuda_near(const struct isomem_cuda_view *view, const void *address,
                                          int pe)
{
    return (char *)((size_t)address + view->near_distance[(unsigned)pe % ISOMEM_CUDA_NEAR]);
}

/* Returns the kind of fault. */
ISOMEM_CUDA_SHARED int isomem_cuda_locate(const struct isomem_cuda_view *view, const void *address,
                                          size_t bytes, struct isomem_cuda_place *place)
{
    place->offset = (size_t)address - (size_t)view->heap;
    place->on_host = false;
    if (isomem_cuda_within(place->offset, bytes, view->heap_bytes))
        return ISOMEM_CUDA_FINE;
    place->offset = (size_t)address - (size_t)view->host_heap;
    place->on_host = true;
    if (place->offset >= view->host_bytes)
        return ISOMEM_CUDA_NOT_SYMMETRIC;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (size_t i = 0; i < view->pins->count; i++)
        if (isomem_cuda_within(place->offset - view->pins->blocks[i].offset, bytes,
                               view->pins->blocks[i].bytes))
            return ISOMEM_CUDA_FINE;
    return ISOMEM_CUDA_NOT_PINNED;
}

ISOMEM_CUDA_SHARED bool isomem_cuda_is_pe(const struct isomem_cuda_view *view, int pe)
{
    return (unsigned)pe < (unsigned)view->npes;
}

ISOMEM_CUDA_SHARED bool isomem_cuda_is_mapped(const struct isomem_cuda_view *view,
                                              struct isomem_cuda_place place, int pe)
{
    return place.on_host ? view->peers[pe].host_heap : view->peers[pe].heap;
}

ISOMEM_CUDA_SHARED isomem_u64 isomem_cuda_symaddr(struct isomem_cuda_place place)
{
    return (place.on_host ? ISOMEM_RING_HOST_HEAP : ISOMEM_RING_GPU_HEAP) | place.offset;
}

ISOMEM_CUDA_SHARED char *isomem_cuda_at(const struct isomem_cuda_view *view,
                                        struct isomem_cuda_place place, int pe)
{
    return (place.on_host ? view->peers[pe].host_heap : view->peers[pe].heap) + place.offset;
}

ISOMEM_CUDA_SHARED bool isomem_cuda_has_atomics(const struct isomem_cuda_view *view,
                                                struct isomem_cuda_place place, int pe)
{
    return place.on_host ? view->peers[pe].host_atomics : view->peers[pe].atomics;
}

/* A PE's number in the team, or -1. */
ISOMEM_CUDA_SHARED int isomem_cuda_team_index(shmemx_cuda_team_t team, int pe)
{
    int index = team.stride ? (pe - team.start) / team.stride : 0;
    return index >= 0 && index < team.size && team.start + index * team.stride == pe ? index : -1;
}

#ifndef __CUDACC_RTC__
/* One for each .cu file. Without relocatable device code, each has a view of its own. */
struct isomem_cuda_module {
    const char *(*bind)(const struct isomem_cuda_view *view); /* gives NULL, or CUDA's complaint */
    struct isomem_cuda_module *next;
    bool bound;
};

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

void isomem_cuda_register(struct isomem_cuda_module *module);
void isomem_cuda_unregister(struct isomem_cuda_module *module);

/* Binds the modules that were loaded since init. Ends the job if that fails. */
void isomem_cuda_prepare(const char *call);

/* Nonzero if kernels reach both ends of a buffer that is not empty. */
int isomem_cuda_reaches(const void *buffer, size_t bytes, const char *call);

/* shmemx_cuda_init() for an instance of aclshmem, whose engines kernels may then use. */
int isomem_cuda_open_acl(int device, size_t heap_bytes);

/* Gives the sums of a frame in GPU memory, and clears them. Both numbers are in range. */
struct isomem_cuda_frame isomem_cuda_take_frame(int block, int frame);

/* Prints a message in the library's form, and returns -code. */
int isomem_cuda_complain(const char *call, int code, const char *format, ...)
    __attribute__((__format__(__printf__, 3, 4)));

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif

#endif
