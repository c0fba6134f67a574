/* Work in the order of a CUDA stream. It is checked here, where the mistake is made. */
#pragma once

#include "gpu/gpu.h"

/* The symmetric end is `dest` for a put, and `source` otherwise. */
void stream_ops_copy(bool put, void *dest, const void *source, size_t bytes, int pe,
                     struct CUstream_st *stream, const char *call);

void stream_ops_step(struct gpu_step step, struct CUstream_st *stream, const char *call);

/* True if kernels reach both ends of a buffer that is not empty. The GPU is this thread's current
 * one. */
bool stream_ops_reaches(const struct gpu *gpu, const char *buffer, size_t bytes);

/* An allgather, an alltoall or a broadcast. */
void stream_ops_move(struct isomem_cuda_task task, struct CUstream_st *stream, const char *call);

/* The count and the type complete the task. */
void stream_ops_reduce(struct isomem_cuda_task task, size_t count, shmemx_type_t type,
                       struct CUstream_st *stream, const char *call);

/* Prints the reason of an error. */
int stream_ops_synchronize(struct CUstream_st *stream, const char *call);

/* NULL gives a team with no members. */
shmemx_cuda_team_t stream_ops_team(const struct team *team, const char *call);
