/* Takes /proc and /sys from a process, as a bare container or a chroot does. */
#pragma once

#include "listed.h"

#include <sched.h>
#include <sys/mount.h>

/* The process also gets a host name of its own, which starts as the machine's. */
static inline bool hide_system_files(void)
{
    return !unshare(CLONE_NEWNS | CLONE_NEWUTS) &&
           !mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) &&
           !mount("none", "/proc", "tmpfs", 0, NULL) && !mount("none", "/sys", "tmpfs", 0, NULL);
}

SCENARIO(try_hiding) { _exit(!hide_system_files()); }

#define SKIP_UNLESS_FILES_CAN_BE_HIDDEN()                                                          \
    SKIP_IF(process_run(WORDS(self_path(), "try_hiding"), NULL)->status,                           \
            "this needs the right to make namespaces")
