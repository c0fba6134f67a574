/* The symmetric heap, and what can be reached. */
#include "collective/symmetric.h"
#include "front/openshmem/define.h"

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
    return space_place(&instance_current(CALL)->space, addr, 1) != PLACE_NONE &&
           pshmem_pe_accessible(pe);
}
