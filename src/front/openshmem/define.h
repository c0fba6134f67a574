/* Each routine is defined under its profiling name. Its own name is a weak alias, which a profiler
 * may replace. */
#pragma once

#define ISOMEM_NO_INLINE
#define ISOMEM_NO_GENERIC

#include "front/common/bodies.h"

#include <pshmem.h>

#define ALIAS(name) extern __typeof__(p##name) name __attribute__((weak, alias("p" #name)));

/* ROUTINE(int, shmem_x, (void)) { ... }, in which CALL is "shmem_x". */
#define ROUTINE(result, name, parameters) ALIAS(name) result p##name parameters
#define CALL (&__func__[1])

/* For the lists of <isomem/routines.h>. */
#define DEFINE(result, name, op, T, parameters, arguments)                                         \
    ROUTINE(result, shmem##name, parameters)                                                       \
    {                                                                                              \
        __attribute__((unused)) shmem_ctx_t ctx = SHMEM_CTX_DEFAULT;                               \
        const char *call = CALL;                                                                   \
        BODY##op(T);                                                                               \
    }

#define DEFINE_WITH_CONTEXT(result, name, op, T, parameters, arguments)                            \
    ROUTINE(result, shmem_ctx##name, (shmem_ctx_t ctx, ISOMEM_UNPACK parameters))                  \
    {                                                                                              \
        const char *call = CALL;                                                                   \
        BODY##op(T);                                                                               \
    }
