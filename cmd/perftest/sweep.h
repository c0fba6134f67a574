/* One PE's part in a run. */
#pragma once

#include "options.h"

/* The PE never joined the others, so they may be waiting for it. */
#define EXIT_NOT_STARTED 3

/* Returns the process's exit status. */
int sweep_run(const struct test_options *options, int pe);
