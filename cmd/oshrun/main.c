/* oshrun: starts a job's PEs on this machine, is their hub, and sees that all end together. */
#include "base/clock.h"
#include "binding.h"
#include "boot/hub.h"
#include "handover.h"
#include "mpi.h"
#include "oom.h"
#include "relay.h"
#include "spawn.h"

#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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
    int mpi_alarm;   /* readable once a PE has started MPI; negative if it may */
    int status;      /* of the first PE that failed */
    int lost_status; /* of the first that was killed while the others went on */
    bool succeeded;  /* some PE has exited with status 0 */
    int64_t kill_at;
    bool killed;
    int stop_signal; /* the last one that asked us to end, or 0 */
};

/* A PE may have become another user's, as through sudo. */
static void job_signal_pe(const struct job *job, int pe, int signal)
{
    if (job->pids[pe] && kill(job->pids[pe], signal))
        relay_say("oshrun: cannot send signal %d to PE %d, which is process %d: %s", signal, pe,
                  job->pids[pe], strerror(errno));
}

static void job_signal(const struct job *job, int signal)
{
    for (int pe = 0; pe < job->npes; pe++)
        job_signal_pe(job, pe, signal);
}

/* A PE that is running its exit handlers has a time limit of its own. */
static void job_kill(const struct job *job)
{
    for (int pe = 0; pe < job->npes; pe++)
        if (!hub_is_exiting(job->hub, pe))
            job_signal_pe(job, pe, SIGKILL);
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
        /* A write of our own has failed, and is reported where it was made. */
        if (signal.ssi_code == SI_USER && signal.ssi_pid == (uint32_t)getpid())
            continue;
        /* The terminal sends Ctrl-C and Ctrl-\ to the PEs itself. */
        if (signal.ssi_code != SI_KERNEL || (number != SIGINT && number != SIGQUIT))
            job_signal(job, number);
        struct sigaction action; /* nohup, for one, has us ignore a signal */
        bool is_ignored = !sigaction(number, NULL, &action) && action.sa_handler == SIG_IGN;
        if (number != SIGUSR1 && number != SIGUSR2 && number < SIGRTMIN && !is_ignored)
            job->stop_signal = number;
    }
}

static void job_watch(struct job *job, int signals)
{
    for (int64_t deadline = oom_sample(); job->running;) {
        struct pollfd sources[] = {{hub_descriptor(job->hub), POLLIN, 0},
                                   {relay_descriptor(), POLLIN, 0},
                                   {signals, POLLIN, 0},
                                   {job->mpi_alarm, POLLIN, 0}};
        relay_require(poll(sources, COUNT_OF(sources), clock_poll_timeout(deadline)) >= 0);
        if (sources[3].revents) {
            hub_abort(job->hub, EXIT_FAILURE, "MPI_Init: " MPI_REMEDY " " MPI_ALONE_HINT);
            job->mpi_alarm = -1;
        }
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
 * children. After a failure they go too. Not every kernel lists a process's children. */
static void end_orphans(void)
{
    for (bool found = true; found && waitpid(-1, NULL, WNOHANG) >= 0;) {
        DIR *processes = opendir("/proc");
        found = false;
        for (const struct dirent *entry; processes && (entry = readdir(processes));) {
            pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
            /* Only for a child of ours does waitid() succeed. */
            found |= pid > 0 &&
                     !waitid(P_PID, (id_t)pid, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) &&
                     !kill(pid, SIGKILL) && waitpid(pid, NULL, 0) > 0;
        }
        if (processes)
            closedir(processes);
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

static int job_start(struct job *job, const struct options *options, bool allows_mpi,
                     const sigset_t *mask)
{
    static struct address address;
    address_random(&address);
    struct listener *listener;
    int status = listener_open(&listener, &(struct listener_options){&address, "", 0});
    if (status || (status = hub_open(&job->hub, listener, job->npes, true)))
        return status;
    settings_export("ISOMEM_NPES", "%d", job->npes);
    settings_export("ISOMEM_ADDRESS", "%s", address.text);
    if (job->npes > 1 && !allows_mpi && (job->mpi_alarm = mpi_forbid()) < 0)
        return job->mpi_alarm;

    struct cpus *cpus = error_calloc((size_t)job->npes, sizeof *cpus, "oshrun");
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

/* Takes every signal that would end us, and those of our children. A fault of our own still does.
 * Returns a descriptor, or -errno with an error text. */
static int catch_signals(sigset_t *before)
{
    static const int harmless[] = {SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH};
    sigset_t set;
    sigfillset(&set);
    for (size_t i = 0; i < COUNT_OF(harmless); i++)
        sigdelset(&set, harmless[i]);
    int signals = -1;
    /* If SIGCHLD stayed ignored, that would cost us the PEs' statuses. */
    if (signal(SIGCHLD, SIG_DFL) == SIG_ERR || sigprocmask(SIG_BLOCK, &set, before) ||
        (signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
        return error_set_errno("cannot receive signals");
    return signals;
}

int main(int argc, char **argv)
{
    static struct options options;
    static struct settings settings;
    mpi_allow();
    options_parse(&options, argc, argv);
    settings_load(&settings); /* A bad setting is for the PEs to report. */
    handover(&options, &settings);
    sigset_t mask;
    int status = relay_open(), signals = status ? status : catch_signals(&mask);
    if (signals < 0) {
        fprintf(stderr, "oshrun: %s\n", error_text());
        return EXIT_FAILURE;
    }
    oom_sample();
    /* Where this is refused, a program behind a script still ends when the hub tells it to. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    static struct job job = {.kill_at = NEVER, .mpi_alarm = -1};
    job.npes = options.npes;
    job.pids = error_calloc((size_t)job.npes, sizeof *job.pids, "oshrun");
    if ((status = job_start(&job, &options, settings.mpi_alone, &mask))) {
        relay_say("oshrun: %s", error_text());
        job_signal(&job, SIGKILL);
        end_orphans();
        return job_flush(&job, signals, true, spawn_exit_status(status));
    }
    job_watch(&job, signals);
    return job_conclude(&job, signals);
}
