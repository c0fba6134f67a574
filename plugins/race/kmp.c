/* What the interface for tools (ompt.c) does not say of clang's OpenMP. */
#include "wrap.h"

/* The runtime has its own allocator, which reuses the memory of other threads' finished tasks. */
WRAP(__kmpc_omp_task_alloc, void *,
     (void *location, int thread, int flags, size_t bytes, size_t shared_bytes, void *entry))
{
    void *task = REAL(__kmpc_omp_task_alloc)(location, thread, flags, bytes, shared_bytes, entry);
    isomem_race_forget(task, bytes);
    return task;
}
