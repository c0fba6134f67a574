#include "endpoint/probe.h"

#include "base/error.h"
#include "base/system.h"
#include "endpoint/protocol.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel reads the byte's word, or atomically adds 0 to it, and tells of a fault. */
static bool can_access(const char *byte, bool writes)
{
    uint32_t unused = 0;
    const char *word = byte - (uintptr_t)byte % sizeof unused;
    long result = writes ? syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0L, word,
                                   FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0))
                         : syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0L, &unused, 0);
    return result >= 0 || errno != EFAULT;
}

static bool is_mapped(char *start, size_t bytes)
{
    size_t before = (uintptr_t)start % system_page_size();
    return !msync(start - before, before + bytes, MS_ASYNC) || errno != ENOMEM;
}

static int refuse(char *start, size_t bytes, bool writes)
{
    if (!is_mapped(start, bytes))
        return error_set(EFAULT, "not all of the %zu bytes at %p are mapped; check the size", bytes,
                         (void *)start);
    return error_set(EFAULT, "the %zu bytes at %p cannot be %s", bytes, (void *)start,
                     writes ? "written; use them only for reading" : "read");
}

int probe_memory(char *start, size_t bytes, bool writes, enum probe_extent extent, int *gpu)
{
    *gpu = NO_GPU;
    if (!bytes)
        return 0;
    if (!can_access(start, writes)) {
        int status = gpu_copy_locate(start, bytes, gpu);
        return status || *gpu != NO_GPU ? status : refuse(start, bytes, writes);
    }
    if ((extent >= PROBE_ENDS && !can_access(start + bytes - 1, writes)) ||
        (extent == PROBE_MAPPING && !is_mapped(start, bytes)))
        return refuse(start, bytes, writes);
    return 0;
}

struct known_span *known_memory_add(struct known_memory *known, struct known_span span)
{
    struct known_span *place = NULL;
    pthread_mutex_lock(&known->lock);
    for (size_t i = 0; i < KNOWN_SPANS && span.bytes && !place; i++)
        if (!known->spans[i].bytes)
            *(place = &known->spans[i]) = span;
    pthread_mutex_unlock(&known->lock);
    return place;
}

void known_memory_remove(struct known_memory *known, struct known_span *place)
{
    pthread_mutex_lock(&known->lock);
    place->bytes = 0;
    pthread_mutex_unlock(&known->lock);
}

bool known_memory_has(struct known_memory *known, const char *start, size_t bytes, bool writes,
                      int *gpu)
{
    bool has = false;
    pthread_mutex_lock(&known->lock);
    for (const struct known_span *span = known->spans; span < known->spans + KNOWN_SPANS && !has;
         span++) {
        has = range_fits((uintptr_t)start - (uintptr_t)span->start, bytes, span->bytes) &&
              (span->is_writable || !writes);
        if (has)
            *gpu = span->gpu;
    }
    pthread_mutex_unlock(&known->lock);
    return has;
}
