/* An MPI library caches its registrations of our heap, and learns from UCX's memory events when
 * their pages are gone. It must hear of every page that we free. */
#include "listed.h"

#include <shmemx.h>
#include <stdatomic.h>
#include <ucm/api/ucm.h>

static char *_Atomic watched;
static atomic_bool invalidated;

static void on_unmapped(ucm_event_type_t type, ucm_event_t *event, void *unused)
{
    (void)type, (void)unused;
    if ((uintptr_t)watched - (uintptr_t)event->vm_unmapped.address < event->vm_unmapped.size)
        invalidated = true;
}

static char *fill_and_watch(size_t bytes, long hints)
{
    char *block = memset(shmem_malloc_with_hints(bytes, hints), 1, bytes);
    watched = block + bytes / 2;
    invalidated = false;
    return block;
}

SCENARIO(free_pages)
{
    shmem_init();
    if (ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 0, on_unmapped, NULL) != UCS_OK)
        _exit(77);
    shmem_free(fill_and_watch(MIB, SHMEMX_MALLOC_SPARSE));
    CHECK(invalidated);
    char *block = fill_and_watch(MIB, 0);
    CHECK(!shmemx_heap_discard(block, MIB) && invalidated);
    shmem_free(fill_and_watch(32 * MIB, 0));
    for (int tries = 0; !invalidated; tries++, usleep(2000))
        CHECK(tries < 10000);
    shmem_finalize();
}

LISTED_TEST(ucx_hears_of_freed_pages)
{
    struct process *job = job_run(1, "free_pages", NULL);
    SKIP_IF(job->status == 77, "UCX's memory events do not work here");
    assert_clean(job);
}
