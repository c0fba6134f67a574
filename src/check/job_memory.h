/* Memory that all PEs of a job share although ISOMEM_NODE_SIZE puts them on several machines. The
 * race detector needs that, as it compares the accesses of all PEs. */
#pragma once

#include "core/instance.h"

/* Collective. Maps `bytes` of zeros, unless the job really spans machines: then the window stays
 * empty. */
int job_memory_open(struct window *window, const struct instance *instance, size_t bytes);
