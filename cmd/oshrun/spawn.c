#include "spawn.h"

#include "base/error.h"
#include "base/settings.h"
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
    return fcntl(ends[0], F_SETFD, FD_CLOEXEC) || fcntl(ends[1], F_SETFD, FD_CLOEXEC);
}

/* This needs no /dev/null, which a container may lack. */
static bool input_make_empty(void)
{
    int ends[2];
    return !pipe2(ends, O_CLOEXEC) && !close(ends[1]) && dup2(ends[0], STDIN_FILENO) >= 0;
}

/* Runs in the new process. Returns only if it fails, with an error text. */
static int become_pe(const struct options *options, int pe, const struct cpus *cpus,
                     const sigset_t *mask)
{
    settings_export("ISOMEM_PE", "%d", pe);
    if (pe != 0 && !input_make_empty())
        return error_set_errno("cannot give PE %d an empty input", pe);
    /* A sandbox may refuse this, and the binding by default only saves time. */
    if (cpus && !cpus_bind(cpus) && binding_is_asked(options->binding))
        return error_set(EPERM, "cannot bind PE %d: %s; give --bind-to none", pe, strerror(errno));
    sigprocmask(SIG_SETMASK, mask, NULL);
    const char *program = options->command[0];
    execvp(program, options->command);
    int code = errno;
    bool is_here = code == ENOENT && !strchr(program, '/') && !access(program, X_OK);
    return error_set(code, "cannot run %s: %s%s", program, strerror(code),
                     is_here ? "; put ./ before it" : "");
}

struct spawn_failure {
    int code;
    char text[ERROR_TEXT_MAX];
};

/* The launcher waits to hear from PE 0. If that starts, the rest nearly always do, and any that
 * fails says why itself. */
static _Noreturn void report_failure(int pe, int status, int channel)
{
    struct spawn_failure failure = {-status, ""};
    snprintf(failure.text, sizeof failure.text, "%s", error_text());
    if (pe != 0 || write(channel, &failure, sizeof failure) < 0)
        dprintf(STDERR_FILENO, "oshrun: %s\n", failure.text);
    _exit(spawn_exit_status(status));
}

pid_t spawn_pe(const struct options *options, int pe, const struct cpus *cpus, const sigset_t *mask)
{
    int out[2], err[2], channel[2], status;
    pid_t launcher = getpid(), child = -1;
    if (channel_open(STDOUT_FILENO, out) || channel_open(STDERR_FILENO, err) ||
        pipe2(channel, O_CLOEXEC) || (child = fork()) < 0)
        return error_set_errno("cannot start PE %d; check 'ulimit -n' and '-u'", pe);
    if (child == 0) {
        /* Where this is refused, a PE still ends once it finds that the hub has gone. */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() != launcher)
            _exit(EXIT_FAILURE);
        status = dup2(out[1], STDOUT_FILENO) < 0 || dup2(err[1], STDERR_FILENO) < 0
                     ? error_set_errno("cannot connect the output of PE %d", pe)
                     : become_pe(options, pe, cpus, mask);
        report_failure(pe, status, channel[1]);
    }
    close(out[1]);
    close(err[1]);
    close(channel[1]);
    struct spawn_failure failure = {0};
    if (!(status = relay_add(pe, out[0], STDOUT_FILENO)) &&
        !(status = relay_add(pe, err[0], STDERR_FILENO)) && pe == 0 &&
        TEMP_FAILURE_RETRY(read(channel[0], &failure, sizeof failure)) > 0)
        status = error_set(failure.code, "%s", failure.text);
    close(channel[0]);
    if (!status)
        return child;
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return status;
}
