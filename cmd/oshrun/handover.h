/* A job for other hosts is started by srun, mpirun or prterun, and meets through their PMIx or
 * PMI-1. */
#pragma once

#include "base/settings.h"
#include "options.h"

/* Replaces this process with such a launcher if the job needs one. Otherwise returns, with the
 * number of PEs for this machine in `options`. */
void handover(struct options *options, const struct settings *settings);
