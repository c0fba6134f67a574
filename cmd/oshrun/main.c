/* oshrun: starts a job's PEs on this machine, is their hub, and sees that all end together. */
#include "base/clock.h"
#include "binding.h"
#include "boot/hub.h"
#include "handover.h"
#include "oom.h"
#include "relay.h"
#include "spawn.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* Once the job has ended, PEs get this long to flush their output and leave by themselves. */
#define LEAVE_GRACE (400 * MILLISECOND)

struct job {
    int npes, running;
    pid_t *pids; /* 0 when gone */
    struct hub *hub;
    int status;      /* of the first PE that failed */
    int lost_status; /* of the first that was killed while the others went on */
    bool succeeded;  /* some PE has exited with status 0 */
    int64_t kill_at;
    bool killed;
    int stop_signal; /* the last one that asked us to end, or 0 */
};

static void job_signal(const struct job *job, int signal)
{
    for (int pe = 0; pe < job->npes; pe++)
        if (job->pids[pe])
            kill(job->pids[pe], signal);
}

/* A PE that is running its exit handlers has a time limit of its own. */
static void job_kill(const struct job *job)
{
    for (int pe = 0; pe < job->npes; pe++)
        if (job->pids[pe] && !hub_is_exiting(job->hub, pe))
            kill(job->pids[pe], SIGKILL);
}

static void job_note_exit(struct job *job, int pe, int wait_status)
{
    int status = WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
    job->pids[pe] = 0;
    job->running--;
    job->succeeded |= !status;
    bool counts = !hub_outcome(job->hub);
    /* A script that wraps the program passes its death on as an exit status. */
    const char *cause = status == 128 + SIGKILL && !job->killed ? oom_cause() : NULL;
    wait_status = cause ? W_EXITCODE(0, SIGKILL) : wait_status;
    char fate[ERROR_TEXT_MAX / 2];
    if (hub_note_exit(job->hub, pe, wait_status, cause, fate, sizeof fate) &&
        WIFSIGNALED(wait_status) && !job->stop_signal) {
        relay_say("oshrun: PE %d %s; the others go on, as the program asked", pe, fate);
        job->lost_status = job->lost_status ? job->lost_status : status;
    } else if (counts && !job->status) {
        job->status = status;
    }
}

static void job_reap(struct job *job)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        for (int pe = 0; pe < job->npes; pe++)
            if (job->pids[pe] == pid)
                job_note_exit(job, pe, status);
}

static void job_hear_signals(struct job *job, int signals)
{
    for (struct signalfd_siginfo signal; read(signals, &signal, sizeof signal) > 0;) {
        int number = (int)signal.ssi_signo;
        if (number == SIGCHLD) {
            job_reap(job);
            continue;
        }
        /* The terminal sends Ctrl-C and the like to the PEs itself. */
        if (signal.ssi_code != SI_KERNEL || number == SIGHUP)
            job_signal(job, number);
        struct sigaction action; /* nohup, for one, has us ignore a signal */
        sigaction(number, NULL, &action);
        if (number != SIGUSR1 && number != SIGUSR2 && action.sa_handler != SIG_IGN)
            job->stop_signal = number;
    }
}

static void job_watch(struct job *job, int signals)
{
    for (int64_t deadline = oom_sample(); job->running;) {
        struct pollfd sources[] = {{hub_descriptor(job->hub), POLLIN, 0},
                                   {relay_descriptor(), POLLIN, 0},
                                   {signals, POLLIN, 0}};
        poll(sources, COUNT_OF(sources), clock_poll_timeout(deadline));
        hub_serve(job->hub);
        if (sources[2].revents)
            job_hear_signals(job, signals);
        if (hub_outcome(job->hub) || job->stop_signal)
            relay_expect_end();
        deadline = clock_earlier(relay_serve(), oom_sample());
        if (hub_outcome(job->hub) && job->kill_at == NEVER)
            job->kill_at = clock_deadline(LEAVE_GRACE);
        if (!job->killed && clock_now() >= job->kill_at) {
            job_kill(job);
            job->killed = true;
        }
        deadline = clock_earlier(deadline, hub_deadline(job->hub));
        deadline = clock_earlier(deadline, job->killed ? NEVER : job->kill_at);
    }
    hub_serve(job->hub);
}

/* Processes that outlived their PE, such as the program behind a wrapper script, have become our
 * children. After a failure they go too. */
static void end_orphans(void)
{
    char path[64], word[16];
    snprintf(path, sizeof path, "/proc/self/task/%d/children", getpid());
    for (bool found = true; found;) {
        FILE *children = fopen(path, "re");
        found = false;
        while (children && fscanf(children, "%15s", word) == 1) {
            pid_t pid = (pid_t)strtol(word, NULL, 10);
            found |= pid > 0 && !kill(pid, SIGKILL) && waitpid(pid, NULL, 0) > 0;
        }
        if (children)
            fclose(children);
    }
}

/* A job that ended as it meant to waits for its reader, like any program, until a signal comes. */
static int job_flush(struct job *job, int signals, bool failed, int status)
{
    while (!relay_flush(signals, failed || job->stop_signal))
        job_hear_signals(job, signals);
    /* A PE's SIGPIPE then came of the write that failed. */
    if ((status && status != 128 + SIGPIPE) || !relay_status())
        return status;
    return job->stop_signal ? 128 + job->stop_signal : relay_status();
}

static int job_conclude(struct job *job, int signals)
{
    const struct outcome *outcome = hub_outcome(job->hub);
    if (outcome)
        end_orphans();
    relay_drain();
    bool failed = outcome && *outcome->text;
    if (failed)
        relay_say("isomem: %s%s%s", outcome->waiting, *outcome->waiting ? ": " : "", outcome->text);
    int status = job->status || job->succeeded ? job->status : job->lost_status;
    return job_flush(job, signals, failed, outcome ? outcome->status : status);
}

static int job_start(struct job *job, const struct options *options, const sigset_t *mask)
{
    static struct address address;
    address_random(&address);
    struct listener *listener;
    int status = listener_open(&listener, &(struct listener_options){&address, "", 0});
    if (status || (status = hub_open(&job->hub, listener, job->npes, true)))
        return status;
    char npes[16];
    snprintf(npes, sizeof npes, "%d", job->npes);
    setenv("ISOMEM_NPES", npes, true);
    setenv("ISOMEM_ADDRESS", address.text, true);

    cpu_set_t *cpus = error_calloc((size_t)job->npes, sizeof *cpus, "oshrun");
    bool bind = binding_plan(cpus, job->npes, options->binding);
    for (int pe = 0; pe < job->npes && !status; pe++) {
        pid_t pid = spawn_pe(options, pe, bind ? &cpus[pe] : NULL, mask);
        if (pid < 0)
            status = pid;
        else
            job->pids[job->running++] = pid;
    }
    free(cpus);
    return status;
}

static int catch_signals(sigset_t *before)
{
    static const int caught[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(caught); i++)
        sigaddset(&set, caught[i]);
    signal(SIGCHLD, SIG_DFL); /* ignored, it would cost us the PEs' statuses */
    sigprocmask(SIG_BLOCK, &set, before);
    sigset_t pipe;
    sigemptyset(&pipe);
    sigaddset(&pipe, SIGPIPE);
    sigprocmask(SIG_BLOCK, &pipe, NULL);
    return signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
}

int main(int argc, char **argv)
{
    static struct options options;
    options_parse(&options, argc, argv);
    handover(&options);
    relay_open();
    oom_sample();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    sigset_t mask;
    int signals = catch_signals(&mask);

    static struct job job = {.kill_at = NEVER};
    job.npes = options.npes;
    job.pids = error_calloc((size_t)job.npes, sizeof *job.pids, "oshrun");
    int status = job_start(&job, &options, &mask);
    if (status) {
        end_orphans();
        relay_say("oshrun: %s", error_text());
        return job_flush(&job, signals, true, status == -ENOENT ? 127 : 126);
    }
    job_watch(&job, signals);
    return job_conclude(&job, signals);
}
