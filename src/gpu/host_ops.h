/* Lets the host's calls take GPU memory. While a PE has a GPU, these tables of operations stand
 * before the instance's own. They take the calls that involve GPU memory, and pass on the rest. */
#pragma once

#include "gpu/gpu.h"

void host_ops_install(struct instance *instance);
void host_ops_remove(struct instance *instance);
