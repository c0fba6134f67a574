/* Starts one PE's process. */
#pragma once

#include "options.h"

#include <errno.h>
#include <signal.h>

/* `cpus` may be NULL. `mask` is the signal mask that the launcher was started with.
 * Returns the process id, or -errno with an error text. */
pid_t spawn_pe(const struct options *options, int pe, const struct cpus *cpus,
               const sigset_t *mask);

/* What a shell gives for a program that it could not start with this error. */
static inline int spawn_exit_status(int status) { return status == -ENOENT ? 127 : 126; }
