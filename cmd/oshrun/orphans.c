#include "orphans.h"

#include "base/error.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

/* Only for a child of ours does waitid() succeed. */
static bool has_child(idtype_t kind, pid_t pid)
{
    return !waitid(kind, (id_t)pid, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT);
}

/* Not every kernel lists a process's children. */
pid_t *orphans_list(void)
{
    size_t count = 0;
    pid_t *list = error_calloc(1, sizeof *list, "oshrun");
    DIR *processes = has_child(P_ALL, 0) ? opendir("/proc") : NULL;
    for (const struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10), *longer;
        if (pid > 0 && has_child(P_PID, pid) &&
            (longer = reallocarray(list, count + 2, sizeof *list))) {
            list = longer;
            list[count++] = pid;
            list[count] = 0;
        }
    }
    if (processes)
        closedir(processes);
    return list;
}

static bool is_listed(const pid_t *list, pid_t pid)
{
    while (list && *list && *list != pid)
        list++;
    return list && *list;
}

void orphans_end(const pid_t *kept)
{
    for (bool found = true; found;) {
        pid_t *list = orphans_list();
        found = false;
        for (const pid_t *pid = list; *pid; pid++)
            found |= !is_listed(kept, *pid) && !kill(*pid, SIGKILL) && waitpid(*pid, NULL, 0) > 0;
        free(list);
    }
}
