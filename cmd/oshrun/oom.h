/* Tells a PE that the kernel killed for lack of memory from one that somebody killed. The kernel
 * counts its kills but does not say whom they hit, so a SIGKILL is put down to a recent one. */
#pragma once

#include <stdint.h>

/* Call before the PEs start, and again at the time that it returns. */
int64_t oom_sample(void);

/* The cause of a SIGKILL that has just ended a PE, or NULL if it was not lack of memory. */
const char *oom_cause(void);
