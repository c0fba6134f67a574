/* A job that checks every result that rests on an answer of the kernel. */
#pragma once

#include "../job/jobs.h"

/* Runs between init and finalize, on PEs of one machine. The scenario "workout" has all three. */
void workout(void);

/* The scenario "last_thread": main() leaves by pthread_exit(), and another thread prints "done". */

/* Goes on with another scenario, in a new image of this program, so that isomem is loaded again. */
_Noreturn void start_again(const char *program, const char *scenario);

/* Returns the child's exit status, or 128 and its signal. */
int status_of(pid_t child);

#define WITH_SANITIZER (sizeof SANITIZE > 1)
