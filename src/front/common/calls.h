/* OpenSHMEM's meaning of its calls, for the fronts that offer them under one prefix or another.
 * Each takes the name to blame last. */
#pragma once

#include "core/wait_until.h"
#include "front/common/handles.h"

/* A call's result passes through one of these on its way to the program, since it may be the
 * status of a failed instance. The second is for calls that are made for their status alone. */
static inline int call_result(int result)
{
    if (UNLIKELY(result < 0))
        failure_notice_status(result, FAILURE_RETURNED);
    return result;
}

static inline int call_answer(int result)
{
    if (UNLIKELY(result < 0))
        failure_notice_status(result, FAILURE_SEEN);
    return result;
}

/* On the default context. They leave call_enter() to their slow way. */
typedef void call_transfer(void *dest, const void *source, size_t bytes, int pe, const char *name,
                           const void *return_address);
call_transfer call_put, call_put_nbi, call_get, call_get_nbi;

/* Values travel as the bits of their type, in the low bytes. */
void call_atomic(struct context *context, const void *word, enum atomic_kind kind, size_t bytes,
                 uint64_t value, uint64_t expected, void *fetched, int pe, unsigned flags,
                 const char *call);

void call_put_signal(struct context *context, void *dest, const void *source, size_t bytes,
                     uint64_t *sig_addr, uint64_t value, int sig_op, int pe, unsigned flags,
                     const char *call);

/* `size` is the element's. */
void call_strided(struct context *context, bool put, void *dest, const void *source,
                  ptrdiff_t dest_stride, ptrdiff_t source_stride, size_t block, size_t blocks,
                  size_t size, int pe, const char *call);

uint64_t call_signal_fetch(const uint64_t *sig_addr, const char *call);
uint64_t call_signal_wait(uint64_t *sig_addr, int cmp, uint64_t value, const char *call);

/* These three give 0, or the status of a failed instance. */
int call_exchange(struct team *team, enum step step, void *dest, const void *source, size_t count,
                  size_t size, enum element_type type, ptrdiff_t dest_stride,
                  ptrdiff_t source_stride, const char *call);
int call_reduce(struct team *team, enum step step, void *dest, const void *source, size_t count,
                int type, int op, const char *call);
int call_broadcast(struct team *team, void *dest, const void *source, size_t bytes,
                   enum element_type type, int root, bool skip_root, const char *call);

void call_barrier_all(const char *call);
void *call_pointer(const void *address, int pe, const char *call);
void *call_align(size_t alignment, size_t bytes, const char *call);
void *call_calloc(size_t count, size_t size, const char *call);

/* These print the reason of an error. */
int call_get_uniqueid(void *id, const char *where, const char *call);
int call_stream_create(shmemx_stream_t *stream, const char *call);

int call_team_my_pe(shmem_team_t team, const char *call);
int call_team_n_pes(shmem_team_t team, const char *call);
int call_team_get_config(shmem_team_t team, long mask, shmem_team_config_t *config,
                         const char *call);
int call_team_translate(shmem_team_t from, int pe, shmem_team_t to, const char *call);
void call_team_destroy(shmem_team_t team, const char *call);

/* What a split gives back. */
struct new_team {
    const shmem_team_config_t *config;
    long mask;
    shmem_team_t *handle;
};

int call_team_split(shmem_team_t parent, struct triple triple, struct new_team made,
                    const char *call);
int call_team_split_2d(shmem_team_t parent, int width, struct new_team row, struct new_team column,
                       const char *call);
