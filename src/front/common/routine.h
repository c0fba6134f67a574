/* What the routines of <isomem/routines.h> do, whatever their type. These functions are inlined
 * into each routine, where all that `struct routine` holds of the type is constant. */
#pragma once

#include "front/common/calls.h"

struct routine {
    shmem_ctx_t ctx;
    const char *name;
    const void *return_address;
    size_t size; /* of an element */
    enum element_type type;
};

ALWAYS_INLINE const char *routine_enter(struct routine routine)
{
    return call_enter(routine.name, routine.return_address);
}

ALWAYS_INLINE struct context *routine_context(struct routine routine)
{
    return context_from(routine.ctx, routine_enter(routine));
}

/* ---- Transfers ---- */

ALWAYS_INLINE void routine_put(struct routine routine, void *dest, const void *source, size_t count,
                               int pe, unsigned flags)
{
    size_t bytes = size_multiply(count, routine.size);
    if (routine.ctx == SHMEM_CTX_DEFAULT)
        (flags & RMA_NBI ? call_put_nbi : call_put)(dest, source, bytes, pe, routine.name,
                                                    routine.return_address);
    else
        rma_put(routine_context(routine), dest, source, bytes, pe, flags, routine.name);
}

ALWAYS_INLINE void routine_get(struct routine routine, void *dest, const void *source, size_t count,
                               int pe, unsigned flags)
{
    size_t bytes = size_multiply(count, routine.size);
    if (routine.ctx == SHMEM_CTX_DEFAULT)
        (flags & RMA_NBI ? call_get_nbi : call_get)(dest, source, bytes, pe, routine.name,
                                                    routine.return_address);
    else
        rma_get(routine_context(routine), dest, source, bytes, pe, flags, routine.name);
}

ALWAYS_INLINE void routine_p(struct routine routine, void *dest, const void *value, int pe)
{
    rma_put(routine_context(routine), dest, value, routine.size, pe, RMA_BLOCKING, routine.name);
}

/* Returns `value`, which keeps what it held if the instance has failed. */
ALWAYS_INLINE void *routine_g(struct routine routine, void *value, const void *source, int pe)
{
    rma_get(routine_context(routine), value, source, routine.size, pe, RMA_BLOCKING, routine.name);
    return value;
}

ALWAYS_INLINE void routine_put_signal(struct routine routine, void *dest, const void *source,
                                      size_t count, uint64_t *sig_addr, uint64_t value, int sig_op,
                                      int pe, unsigned flags)
{
    call_put_signal(routine_context(routine), dest, source, size_multiply(count, routine.size),
                    sig_addr, value, sig_op, pe, flags, routine.name);
}

ALWAYS_INLINE void routine_strided(struct routine routine, bool put, void *dest, const void *source,
                                   ptrdiff_t dest_stride, ptrdiff_t source_stride, size_t block,
                                   size_t blocks, int pe)
{
    call_strided(routine_context(routine), put, dest, source, dest_stride, source_stride, block,
                 blocks, routine.size, pe, routine.name);
}

/* ---- Atomics. Operands point to an element, or are NULL for 0. ---- */

ALWAYS_INLINE uint64_t routine_bits(struct routine routine, const void *operand)
{
    uint64_t bits = 0;
    if (operand)
        memcpy(&bits, operand, routine.size);
    return bits;
}

/* Returns `fetched`, which may be NULL. */
ALWAYS_INLINE void *routine_atomic(struct routine routine, enum atomic_kind kind, void *fetched,
                                   const void *word, const void *expected, const void *value,
                                   int pe, unsigned flags)
{
    if (flags & RMA_NBI && UNLIKELY(!fetched))
        error_fatal(routine.name, "fetch is a null pointer; give a place for the old value");
    call_atomic(routine_context(routine), word, kind, routine.size, routine_bits(routine, value),
                routine_bits(routine, expected), fetched, pe,
                flags | rma_flags_of_type(routine.type), routine.name);
    return fetched;
}

/* ---- Waits and tests ---- */

enum routine_wait_flags {
    WAIT_SIGNED = 1,
    WAIT_BLOCKING = 2,
    WAIT_VECTOR = 4, /* there is a value for each word */
};

ALWAYS_INLINE ptrdiff_t routine_wait(struct routine routine, enum wait_goal goal, unsigned flags,
                                     const void *words, size_t count, size_t *indices,
                                     const int *excluded, int comparison, const void *values)
{
    return wait_until(&(struct wait_until){.call = routine_enter(routine),
                                           .goal = goal,
                                           .blocking = flags & WAIT_BLOCKING,
                                           .words = words,
                                           .count = count,
                                           .bytes = routine.size,
                                           .is_signed = flags & WAIT_SIGNED,
                                           .comparison = comparison,
                                           .values = values,
                                           .value_step = flags & WAIT_VECTOR ? routine.size : 0,
                                           .excluded = excluded,
                                           .indices = indices});
}

/* These two give 1, 0, or the status of a failed instance. */
ALWAYS_INLINE int routine_one(struct routine routine, unsigned flags, const void *word,
                              int comparison, const void *value)
{
    int result =
        (int)routine_wait(routine, UNTIL_ONE, flags, word, 1, NULL, NULL, comparison, value);
    return flags & WAIT_BLOCKING ? result : call_result(result);
}

ALWAYS_INLINE int routine_all(struct routine routine, unsigned flags, const void *words,
                              size_t count, const int *excluded, int comparison, const void *values)
{
    int result = (int)routine_wait(routine, UNTIL_ALL, flags, words, count, NULL, excluded,
                                   comparison, values);
    return flags & WAIT_BLOCKING ? result : call_result(result);
}

/* These two find nothing on a failed instance. */
ALWAYS_INLINE size_t routine_any(struct routine routine, unsigned flags, const void *words,
                                 size_t count, const int *excluded, int comparison,
                                 const void *values)
{
    size_t index = SIZE_MAX;
    ptrdiff_t found =
        routine_wait(routine, UNTIL_ANY, flags, words, count, &index, excluded, comparison, values);
    return found > 0 ? index : SIZE_MAX;
}

ALWAYS_INLINE size_t routine_some(struct routine routine, unsigned flags, const void *words,
                                  size_t count, size_t *indices, const int *excluded,
                                  int comparison, const void *values)
{
    ptrdiff_t found = routine_wait(routine, UNTIL_SOME, flags, words, count, indices, excluded,
                                   comparison, values);
    return found > 0 ? (size_t)found : 0;
}

/* ---- Collectives ---- */

ALWAYS_INLINE struct team *routine_team(struct routine routine, shmem_team_t team)
{
    return team_from(team, routine_enter(routine));
}

ALWAYS_INLINE int routine_broadcast(struct routine routine, shmem_team_t team, void *dest,
                                    const void *source, size_t count, int root)
{
    return call_result(call_broadcast(routine_team(routine, team), dest, source,
                                      size_multiply(count, routine.size), routine.type, root, false,
                                      routine.name));
}

ALWAYS_INLINE int routine_exchange(struct routine routine, shmem_team_t team, enum step step,
                                   void *dest, const void *source, ptrdiff_t dest_stride,
                                   ptrdiff_t source_stride, size_t count)
{
    return call_result(call_exchange(routine_team(routine, team), step, dest, source, count,
                                     routine.size, routine.type, dest_stride, source_stride,
                                     routine.name));
}

ALWAYS_INLINE int routine_reduce(struct routine routine, shmem_team_t team, enum step step, int op,
                                 int type, void *dest, const void *source, size_t count)
{
    return call_result(call_reduce(routine_team(routine, team), step, dest, source, count, type, op,
                                   routine.name));
}
