/* The program's .cu files, each of which has its own copy of the view. Binding one makes CUDA
 * calls, so the GPU must be the thread's current one. */
#pragma once

#include <isomem/cuda/view.h>

void module_add(struct isomem_cuda_module *module);
void module_remove(struct isomem_cuda_module *module);

/* Gives the view to all that lack it. */
int modules_bind(const struct isomem_cuda_view *view);

/* Makes later kernels say that there is no GPU heap, rather than use a freed one. */
void modules_unbind(void);
