#include "spawn.h"

#include "base/error.h"
#include "relay.h"

#include <errno.h>
#include <fcntl.h>
#include <pty.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* C programs hold their output back unless it goes to a terminal. If ours does, so does theirs. */
static int channel_open(int sink, int ends[2])
{
    struct termios raw;
    if (sink != STDOUT_FILENO || tcgetattr(sink, &raw))
        return pipe2(ends, O_CLOEXEC);
    cfmakeraw(&raw);
    if (openpty(&ends[0], &ends[1], NULL, &raw, NULL))
        return pipe2(ends, O_CLOEXEC);
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    return fcntl(ends[1], F_SETFD, FD_CLOEXEC);
}

/* Runs in the new process. Returns only if it fails. */
static void become_pe(const struct options *options, int pe, const cpu_set_t *cpus,
                      const sigset_t *mask)
{
    char number[16];
    snprintf(number, sizeof number, "%d", pe);
    setenv("ISOMEM_PE", number, true);
    if (pe != 0)
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    if (cpus)
        sched_setaffinity(0, sizeof *cpus, cpus);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(options->command[0], options->command);
}

pid_t spawn_pe(const struct options *options, int pe, const cpu_set_t *cpus, const sigset_t *mask)
{
    int out[2], err[2], failure[2];
    pid_t launcher = getpid(), child = -1;
    if (channel_open(STDOUT_FILENO, out) || channel_open(STDERR_FILENO, err) ||
        pipe2(failure, O_CLOEXEC) || (child = fork()) < 0)
        return error_set_errno("cannot start PE %d; check 'ulimit -n' and '-u'", pe);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(out[1], STDOUT_FILENO);
        dup2(err[1], STDERR_FILENO);
        if (getppid() == launcher)
            become_pe(options, pe, cpus, mask);
        _exit(write(failure[1], &errno, sizeof errno) < 0 ? EXIT_FAILURE : 127);
    }
    close(out[1]);
    close(err[1]);
    close(failure[1]);
    relay_add(pe, out[0], STDOUT_FILENO);
    relay_add(pe, err[0], STDERR_FILENO);
    /* If the first one starts, so will the rest, and we need not wait for each. */
    int code = 0;
    if (pe == 0 && read(failure[0], &code, sizeof code) > 0)
        waitpid(child, NULL, 0);
    close(failure[0]);
    if (!code)
        return child;
    const char *program = options->command[0];
    bool is_here = code == ENOENT && !strchr(program, '/') && !access(program, X_OK);
    return error_set(code, "cannot run %s: %s%s", program, strerror(code),
                     is_here ? "; put ./ before it" : "");
}
