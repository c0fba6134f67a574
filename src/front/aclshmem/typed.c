/* The high-level transfers, atomics, signals and waits. They use the default context, which init
 * sets up for the chosen engine. */
#include "front/aclshmem/front.h"
#include "front/common/bodies.h"

#define DEFINE(result, name, op, T, parameters, arguments)                                         \
    result aclshmem##name parameters                                                               \
    {                                                                                              \
        const struct routine self = SELF("aclshmem" #name, T, SHMEM_CTX_DEFAULT);                  \
        return (result)BODY##op(T);                                                                \
    }

ISOMEM_CONTEXT_ROUTINES(DEFINE)
ISOMEM_WAIT_ROUTINES(DEFINE)
