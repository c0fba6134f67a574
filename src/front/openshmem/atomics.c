/* The atomics of <isomem/atomics.h>. As extensions, they have no profiling names. */
#include "front/openshmem/define.h"

#include <isomem/atomics.h>

#define DEFINE_EXTENSION(result, name, op, T, parameters, arguments)                               \
    result shmemx##name parameters                                                                 \
    {                                                                                              \
        const struct routine self = SELF("shmemx" #name, T, SHMEM_CTX_DEFAULT);                    \
        return (result)BODY##op(T);                                                                \
    }                                                                                              \
    result shmemx_ctx##name(shmem_ctx_t ctx, ISOMEM_UNPACK parameters)                             \
    {                                                                                              \
        const struct routine self = SELF("shmemx_ctx" #name, T, ctx);                              \
        return (result)BODY##op(T);                                                                \
    }                                                                                              \
    extern __typeof__(shmemx##name) isomem_callx##name __attribute__((alias("shmemx" #name)));

ISOMEM_X_ROUTINES(DEFINE_EXTENSION)
