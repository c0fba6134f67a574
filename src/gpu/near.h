/* Chooses the PEs that kernels reach the quick way. */
#pragma once

#include <isomem/cuda/view.h>

static inline void near_find(struct isomem_cuda_view *view, const struct isomem_cuda_peer *peers)
{
    int first = view->pe, end = first + 1;
    while (first > 0 && peers[first - 1].heap && end - first < ISOMEM_CUDA_NEAR)
        first--;
    while (end < view->npes && peers[end].heap && end - first < ISOMEM_CUDA_NEAR)
        end++;
    view->near_first = (unsigned)first;
    view->near_count = (unsigned)(end - first);
    view->near_atomics = true;
    for (int pe = first; pe < end; pe++) {
        view->near_distance[pe % ISOMEM_CUDA_NEAR] =
            (uintptr_t)peers[pe].heap - (uintptr_t)view->heap;
        view->near_atomics &= peers[pe].atomics;
    }
}
