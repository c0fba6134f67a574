/* The profiling interface: every routine of <shmem.h> again, with a p in front. */
#ifndef ISOMEM_PSHMEM_H
#define ISOMEM_PSHMEM_H

#include <shmem.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define ISOMEM_NAME(name) p##name
#include <isomem/api.h>

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
