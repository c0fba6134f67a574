/* The symmetric heap, and what can be reached. */
#include "front/openshmem/define.h"
#include "team/symmetric.h"

#include <shmemx.h>

_Static_assert(SHMEMX_MALLOC_SPARSE == HEAP_SPARSE, "the core takes the hints as they are");

ROUTINE(void *, shmem_malloc, (size_t size))
{
    return symmetric_allocate(&(struct heap_request){.bytes = size}, CALL);
}

ROUTINE(void *, shmem_malloc_with_hints, (size_t size, long hints))
{
    return symmetric_allocate(&(struct heap_request){size, .hints = hints}, CALL);
}

ROUTINE(void *, shmem_calloc, (size_t count, size_t size))
{
    return call_calloc(count, size, CALL);
}
ROUTINE(void *, shmem_align, (size_t alignment, size_t size))
{
    return call_align(alignment, size, CALL);
}
ROUTINE(void *, shmem_realloc, (void *ptr, size_t size))
{
    return symmetric_resize(ptr, size, CALL);
}
ROUTINE(void, shmem_free, (void *ptr)) { symmetric_free(ptr, CALL); }
ROUTINE(void *, shmem_ptr, (const void *dest, int pe)) { return call_pointer(dest, pe, CALL); }

ROUTINE(int, shmem_pe_accessible, (int pe))
{
    return (unsigned)pe < (unsigned)instance_current(CALL)->npes;
}

ROUTINE(int, shmem_addr_accessible, (const void *addr, int pe))
{
    return space_symaddr_any(&instance_current(CALL)->space, addr, 1) != SYMADDR_NONE &&
           pshmem_pe_accessible(pe);
}

int shmemx_heap_discard(void *ptr, size_t size)
{
    return error_report(CALL, heap_discard(&instance_current(CALL)->space.heap, ptr, size));
}

shmemx_heap_usage_t shmemx_heap_usage(void)
{
    struct heap_usage usage = heap_usage(&instance_current(CALL)->space.heap);
    return (shmemx_heap_usage_t){usage.reserved, usage.allocated, usage.committed, usage.peak};
}
