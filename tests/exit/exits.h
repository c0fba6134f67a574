/* What the tests of a program's end share. */
#pragma once

#include "../job/jobs.h"
#include "files.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

/* The settings for one machine, for TCP and for UCX. A PE that exits without finalize leaves UCX
 * open, which the leak checker would report. */
#define PLACEMENTS (2 + WITH_UCX)
#define PLACEMENT(i)                                                                               \
    (i) ? "ISOMEM_NODE_SIZE=1" : "ISOMEM_NODE_SIZE=0",                                             \
        (i) == 2 ? "ISOMEM_NETWORK=ucx" : "ISOMEM_NETWORK=tcp",                                    \
        (i) == 2 ? "ASAN_OPTIONS=detect_leaks=0" : "ASAN_OPTIONS=detect_leaks=1"

#define SKIP_UNLESS_HANDLERS_MAY_EXIT                                                              \
    SKIP_IF(strstr(SANITIZE, "thread"),                                                            \
            "ThreadSanitizer holds back the signal, or reports the exit")

/* Ends the PE in the way that `HOW` names. */
static inline void on_alarm(int number)
{
    (void)number;
    /* NOLINTBEGIN(bugprone-signal-handler): real programs do this. */
    if (setting_is("HOW", "global_exit"))
        shmem_global_exit(0);
    if (setting_is("HOW", "finalize"))
        shmem_finalize();
    exit(0);
    /* NOLINTEND(bugprone-signal-handler) */
}
