#include "check/job_memory.h"

#include "base/system.h"

#define KEY "check"

static int take_nothing(void *user, int local_rank, const int segments[SEGMENTS_PER_PE])
{
    (void)user, (void)local_rank, (void)segments;
    return 0;
}

/* The PEs meet as the neighbours of one machine do. */
static int share(struct window *window, const struct instance *instance,
                 struct neighbours *everyone, size_t bytes)
{
    int status = bootstrap_put(instance->bootstrap, KEY, &everyone->first, sizeof everyone->first);
    if (status || (status = bootstrap_fence(instance->bootstrap, NULL, 0)) ||
        (status = bootstrap_get_into(instance->bootstrap, 0, KEY, &everyone->first,
                                     sizeof everyone->first)) ||
        (status = window_reserve(window, 1, bytes, system_page_size(), 0)))
        return status;
    int memfd = -1;
    if (instance->pe == 0 && (memfd = memfd_open("isomem-check", bytes)) < 0)
        return memfd;
    /* Each PE must offer segments, and nobody takes them. */
    int heap = instance->space.heap.pager.memfd.descriptor;
    status = neighbours_share(instance->bootstrap, everyone, (int[]){heap, heap}, &memfd);
    if (!status)
        status = window_map(window, 0, memfd, bytes);
    system_descriptor_close(memfd);
    return status;
}

int job_memory_open(struct window *window, const struct instance *instance, size_t bytes)
{
    if (instance->host_pes < instance->npes || instance->npes > NEIGHBOURS_MAX)
        return 0;
    struct neighbours everyone = {instance->pe, instance->npes, .take = take_nothing};
    if ((everyone.listener = neighbours_listen(&everyone.first)) < 0)
        return everyone.listener;
    int status = share(window, instance, &everyone, bytes);
    system_descriptor_close(everyone.listener);
    return status;
}
