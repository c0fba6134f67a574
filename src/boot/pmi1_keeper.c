#include "boot/pmi1_keeper.h"

#include "base/plugin.h"
#include "base/system.h"

#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* These wait only for their own children. A tracer or a profiler may wait for all descendants, and
 * would so wait for a keeper that waits for it. */
static bool is_shell(pid_t process)
{
    static const char *const names[] = {"sh",      "bash",    "dash",    "zsh",  "ksh",
                                        "ksh93",   "mksh",    "csh",     "tcsh", "fish",
                                        "bsd-csh", "busybox", "timeout", "time"};
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/%d/exe", process);
    if (readlink(link, path, sizeof path - 1) < 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!strcmp(basename(path), names[i]))
            return true;
    return false;
}

/* The last of the unbroken line of shells above this process, or 0. */
static pid_t outermost_script(void)
{
    pid_t script = 0;
    for (pid_t process = getppid(); process > 1 && is_shell(process);) {
        char status[32];
        snprintf(status, sizeof status, "/proc/%d/status", script = process);
        process = (pid_t)system_read_number(status, "PPid:");
    }
    return script;
}

bool pmi1_keeper_start(int socket)
{
    char path[PLUGIN_PATH_MAX], socket_text[16], script_text[16];
    pid_t script = outermost_script(), keeper;
    if (!script || !plugin_find(path, "pmi1-keeper"))
        return false;
    snprintf(socket_text, sizeof socket_text, "%d", socket);
    snprintf(script_text, sizeof script_text, "%d", script);
    char *const command[] = {path, socket_text, script_text, NULL};
    return !posix_spawn(&keeper, path, NULL, NULL, command, (char *const[]){NULL});
}
