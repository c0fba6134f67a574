/* Not for programs: one member's part in a collective, as the host and kernels both describe it. */
#ifndef ISOMEM_CUDA_TASK_H
#define ISOMEM_CUDA_TASK_H

#include <isomem/cuda/view.h>

/* The staging area has at least this much for each PE, and an element at most a quarter of it. */
#define ISOMEM_CUDA_STAGING_LEAST 4096

enum isomem_cuda_task_kind {
    ISOMEM_CUDA_ALLREDUCE,
    ISOMEM_CUDA_REDUCE_SCATTER,
    ISOMEM_CUDA_ALLGATHER,
    ISOMEM_CUDA_ALLTOALL,
    ISOMEM_CUDA_BROADCAST
};

struct isomem_cuda_task {
    enum isomem_cuda_task_kind kind;
    shmemx_cuda_team_t team;
    char *dest;
    const char *source;
    size_t bytes;     /* of a part, where a buffer has one for each member; SIZE_MAX on overflow */
    int argument;     /* the operator, or the root */
    unsigned element; /* for a reduction, the size of one */
    bool is_integer;
};

ISOMEM_CUDA_SHARED size_t isomem_cuda_all_parts(struct isomem_cuda_task task)
{
    size_t most = ~(size_t)0, members = (size_t)task.team.size;
    return task.bytes > most / members ? most : task.bytes * members;
}

ISOMEM_CUDA_SHARED size_t isomem_cuda_dest_bytes(struct isomem_cuda_task task)
{
    return task.kind == ISOMEM_CUDA_ALLGATHER || task.kind == ISOMEM_CUDA_ALLTOALL
               ? isomem_cuda_all_parts(task)
               : task.bytes;
}

/* `me` is the caller's number in the team. */
ISOMEM_CUDA_SHARED size_t isomem_cuda_source_bytes(struct isomem_cuda_task task, int me)
{
    if (task.kind == ISOMEM_CUDA_REDUCE_SCATTER || task.kind == ISOMEM_CUDA_ALLTOALL)
        return isomem_cuda_all_parts(task);
    return task.kind == ISOMEM_CUDA_BROADCAST && me != task.argument ? 0 : task.bytes;
}

/* Whether the buffers overlap in any way but the one that works in place. */
ISOMEM_CUDA_SHARED bool isomem_cuda_overlaps(struct isomem_cuda_task task, int me)
{
    size_t ahead = (size_t)task.source - (size_t)task.dest, own = (size_t)me * task.bytes;
    size_t source_bytes = isomem_cuda_source_bytes(task, me);
    bool in_place = task.kind == ISOMEM_CUDA_ALLGATHER        ? ahead == own
                    : task.kind == ISOMEM_CUDA_REDUCE_SCATTER ? 0 - ahead == own
                    : task.kind == ISOMEM_CUDA_ALLTOALL       ? !ahead && task.team.size == 1
                                                              : !ahead;
    return source_bytes && !in_place &&
           (ahead < isomem_cuda_dest_bytes(task) || 0 - ahead < source_bytes);
}

/* Returns the kind of fault in the root or the operator. */
ISOMEM_CUDA_SHARED int isomem_cuda_check_argument(struct isomem_cuda_task task)
{
    unsigned argument = (unsigned)task.argument;
    if (task.kind == ISOMEM_CUDA_BROADCAST)
        return argument < (unsigned)task.team.size ? ISOMEM_CUDA_FINE : ISOMEM_CUDA_BAD_ROOT;
    bool fits = argument <= SHMEMX_OP_MAX ||
                (task.is_integer ? argument <= SHMEMX_OP_XOR : argument == SHMEMX_OP_AVG);
    return fits ? ISOMEM_CUDA_FINE : ISOMEM_CUDA_BAD_OP;
}

/* Returns the kind of fault. A buffer need not be symmetric, but may not end outside its heap. */
ISOMEM_CUDA_SHARED int isomem_cuda_check_buffer(const struct isomem_cuda_view *view,
                                                const void *buffer, size_t bytes)
{
    struct isomem_cuda_place place;
    int fault = bytes ? isomem_cuda_locate(view, buffer, bytes, &place) : ISOMEM_CUDA_FINE;
    bool is_private = fault == ISOMEM_CUDA_NOT_SYMMETRIC && buffer && bytes != ~(size_t)0 &&
                      (size_t)buffer - (size_t)view->heap >= view->heap_bytes;
    return is_private ? ISOMEM_CUDA_FINE : fault;
}

#endif
