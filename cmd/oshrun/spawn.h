/* Starts one PE's process. */
#pragma once

#include "options.h"

#include <sched.h>
#include <signal.h>

/* `cpus` may be NULL. `mask` is the signal mask that the launcher was started with.
 * Returns the process id, or -errno with an error text. */
pid_t spawn_pe(const struct options *options, int pe, const cpu_set_t *cpus, const sigset_t *mask);
