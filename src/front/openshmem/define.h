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

/* For the lists of <isomem/routines.h>. Returning a void expression is a GNU extension. */
#define DEFINE(result, name, op, T, parameters, arguments)                                         \
    ROUTINE(result, shmem##name, parameters)                                                       \
    {                                                                                              \
        const struct routine self = SELF("shmem" #name, T, SHMEM_CTX_DEFAULT);                     \
        return (result)BODY##op(T);                                                                \
    }

#define DEFINE_WITH_CONTEXT(result, name, op, T, parameters, arguments)                            \
    ROUTINE(result, shmem_ctx##name, (shmem_ctx_t ctx, ISOMEM_UNPACK parameters))                  \
    {                                                                                              \
        const struct routine self = SELF("shmem_ctx" #name, T, ctx);                               \
        return (result)BODY##op(T);                                                                \
    }
