/* MPICH's mpiexec kills the job if a PMI-1 connection closes without "finalize", and every launcher
 * hangs up after it. A script can therefore run a second program only if that word is left to a
 * small process, the keeper, which outlives the first and says it once the script has ended. */
#pragma once

#include <stdbool.h>

/* Starts a keeper for the socket. Returns false if no script runs this process, or if the keeper is
 * not installed. It allocates nothing, since a signal handler may have called exit(). */
bool pmi1_keeper_start(int socket);
