/* oshrun: starts a job's PEs on this machine, is their hub, and sees that all end together. */
#include "base/clock.h"
#include "binding.h"
#include "boot/hub.h"
#include "handover.h"
#include "mpi.h"
#include "oom.h"
#include "orphans.h"
#include "relay.h"
#include "spare_server.h"
#include "spawn.h"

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

/* Processes that are resumed together are resumed within this time. */
#define STOPPED_GRACE (2 * SECOND)

struct process {
    pid_t pid; /* 0 when gone */
    int pe;    /* for a spare: the number that it has taken last */
    bool is_stopped;
};

struct launched_job {
    const struct options *options;
    const sigset_t *mask; /* as we were started with it */
    int npes, started;
    struct process *processes;   /* the PEs, and then the spares */
    struct spare_server *spares; /* NULL if there are none */
    struct hub *hub;
    int mpi_alarm;      /* readable once a PE has started MPI; negative if it may */
    int status;         /* of the first PE that failed */
    int lost_status;    /* of the first that was killed while the others went on */
    int succeeded;      /* PEs that have exited with status 0 */
    int64_t abandon_at; /* when the stopped PEs that are left will be killed */
    int64_t kill_at;
    bool killed;
    int stop_signal; /* the last one that asked us to end, or 0 */
};

/* True for a process that is running, unless it is a spare that is still waiting. */
static bool job_is_pe(const struct launched_job *job, int index)
{
    return job->processes[index].pid &&
           (index < job->npes || spare_server_is_pe(job->spares, index - job->npes));
}

static bool job_is_running(const struct launched_job *job)
{
    for (int index = 0; index < job->started; index++)
        if (job_is_pe(job, index))
            return true;
    return false;
}

/* A PE may have become another user's, as through sudo. */
static void process_signal(const struct process *process, int signal)
{
    if (process->pid && kill(process->pid, signal))
        relay_say("oshrun: cannot send signal %d to PE %d, which is process %d: %s", signal,
                  process->pe, process->pid, strerror(errno));
}

static void job_signal(const struct launched_job *job, int signal)
{
    for (int index = 0; index < job->started; index++)
        process_signal(&job->processes[index], signal);
}

/* A PE that is running its exit handlers has a time limit of its own. */
static void job_kill(const struct launched_job *job)
{
    for (int index = 0; index < job->started; index++)
        if (index >= job->npes || !hub_is_exiting(job->hub, index))
            process_signal(&job->processes[index], SIGKILL);
}

static void job_note_exit(struct launched_job *job, int index, int wait_status)
{
    int status = WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
    bool counts = !hub_outcome(job->hub), is_pe = job_is_pe(job, index), goes_on = counts;
    job->processes[index].pid = 0;
    job->succeeded += is_pe && !status;
    /* A script that wraps the program passes its death on as an exit status. */
    const char *cause = status == 128 + SIGKILL && !job->killed ? oom_cause() : NULL;
    wait_status = cause ? W_EXITCODE(0, SIGKILL) : wait_status;
    char fate[ERROR_TEXT_MAX / 2];
    hub_describe_exit(wait_status, cause, fate, sizeof fate);
    if (index < job->npes)
        goes_on = hub_note_exit(job->hub, index, wait_status, fate);
    else
        spare_server_note_exit(job->spares, index - job->npes);
    if (!is_pe) {
        if (counts && !job->stop_signal && status)
            relay_say("oshrun: a spare %s before it was needed", fate);
    } else if (goes_on && WIFSIGNALED(wait_status) && !job->stop_signal) {
        relay_say("oshrun: PE %d %s; the others go on, as the program asked",
                  job->processes[index].pe, fate);
        job->lost_status = job->lost_status ? job->lost_status : status;
    } else if (counts && !job->status) {
        job->status = status;
    }
}

static void job_reap(struct launched_job *job)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
        for (int index = 0; index < job->started; index++) {
            if (job->processes[index].pid != pid)
                continue;
            job->processes[index].is_stopped = WIFSTOPPED(status);
            if (WIFEXITED(status) || WIFSIGNALED(status))
                job_note_exit(job, index, status);
        }
    }
}

/* A PE that was left out because it is stopped would keep a finished job waiting for ever. Returns
 * when to look again. */
static int64_t job_end_stopped(struct launched_job *job)
{
    int left = 0, stopped = 0;
    for (int index = 0; job->succeeded && index < job->started; index++) {
        left += job_is_pe(job, index);
        stopped += job_is_pe(job, index) && job->processes[index].is_stopped;
    }
    if (!left || stopped < left || stopped > job->succeeded || !hub_has_failed(job->hub))
        return job->abandon_at = NEVER;
    job->abandon_at = clock_earlier(job->abandon_at, clock_deadline(STOPPED_GRACE));
    if (clock_now() < job->abandon_at)
        return job->abandon_at;
    for (int index = 0; index < job->started; index++) {
        if (!job_is_pe(job, index))
            continue;
        relay_say("oshrun: PE %d is stopped, and the job has finished without it",
                  job->processes[index].pe);
        process_signal(&job->processes[index], SIGKILL);
        job->processes[index].is_stopped = false;
    }
    return NEVER;
}

/* Starts the next process. Returns 0, or -errno with an error text. */
static int job_spawn(struct launched_job *job, const struct cpus *cpus)
{
    int index = job->started;
    pid_t pid = spawn_pe(job->options, index, cpus, job->mask);
    if (pid > 0)
        job->processes[job->started++] = (struct process){pid, index, false};
    return pid < 0 ? pid : 0;
}

static bool job_start_spare(void *user, int spare)
{
    struct launched_job *job = user;
    if (job->stop_signal || hub_outcome(job->hub) || !job_is_running(job))
        return false;
    int status = job_spawn(job, NULL);
    if (status)
        relay_say("oshrun: no spare number %d: %s", spare + 1, error_text());
    return !status;
}

static void job_place_spare(void *user, int spare, int pe)
{
    struct launched_job *job = user;
    job->processes[job->npes + spare].pe = pe;
    relay_say("oshrun: spare %d of %d becomes PE %d", spare + 1, job->options->spares, pe);
}

/* What is left are spares that were never needed. What they have started goes with them, such as
 * the program behind a script, but not what the PEs have left running. */
static void job_dismiss_spares(struct launched_job *job)
{
    pid_t *others = orphans_list();
    job_signal(job, SIGKILL);
    for (int index = job->npes; index < job->started; index++)
        if (job->processes[index].pid)
            waitpid(job->processes[index].pid, NULL, 0);
    orphans_end(others);
    free(others);
}

static void job_hear_signals(struct launched_job *job, int signals)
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
        struct sigaction action; /* nohup, for one, has us ignore a signal */
        bool is_ignored = !sigaction(number, NULL, &action) && action.sa_handler == SIG_IGN;
        bool stops = number != SIGUSR1 && number != SIGUSR2 && number < SIGRTMIN && !is_ignored;
        job->stop_signal = stops ? number : job->stop_signal;
        /* The terminal sends Ctrl-C and Ctrl-\ to the PEs itself. */
        if (signal.ssi_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT))
            continue;
        /* A spare that is waiting in its init may have no handler yet. */
        for (int index = 0; index < job->started; index++)
            if (stops || job_is_pe(job, index))
                process_signal(&job->processes[index], number);
    }
}

static void job_watch(struct launched_job *job, int signals)
{
    for (int64_t deadline = oom_sample(); job_is_running(job);) {
        struct pollfd sources[] = {
            {hub_descriptor(job->hub), POLLIN, 0},
            {relay_descriptor(), POLLIN, 0},
            {signals, POLLIN, 0},
            {job->mpi_alarm, POLLIN, 0},
            {job->spares ? spare_server_descriptor(job->spares) : -1, POLLIN, 0}};
        relay_require(poll(sources, COUNT_OF(sources), clock_poll_timeout(deadline)) >= 0);
        if (sources[3].revents) {
            hub_abort(job->hub, EXIT_FAILURE, "MPI_Init: " MPI_REMEDY " " MPI_ALONE_HINT);
            job->mpi_alarm = -1;
        }
        hub_serve(job->hub);
        if (sources[2].revents)
            job_hear_signals(job, signals);
        if (job->spares)
            spare_server_serve(job->spares);
        if (hub_outcome(job->hub) || job->stop_signal)
            relay_expect_end();
        deadline = clock_earlier(relay_serve(), oom_sample());
        if (hub_outcome(job->hub) && job->kill_at == NEVER)
            job->kill_at = clock_deadline(LEAVE_GRACE);
        if (!job->killed && clock_now() >= job->kill_at) {
            job_kill(job);
            job->killed = true;
        }
        deadline =
            clock_earlier(deadline, clock_earlier(hub_deadline(job->hub), job_end_stopped(job)));
        deadline = clock_earlier(deadline, job->killed ? NEVER : job->kill_at);
    }
    hub_serve(job->hub);
    if (job->spares)
        job_dismiss_spares(job);
}

/* A job that ended as it meant to waits for its reader, like any program, until a signal comes. */
static int job_flush(struct launched_job *job, int signals, bool failed, int status)
{
    while (!relay_flush(signals, failed || job->stop_signal))
        job_hear_signals(job, signals);
    /* A PE's SIGPIPE then came of the write that failed. */
    if ((status && status != 128 + SIGPIPE) || !relay_status())
        return status;
    return job->stop_signal ? 128 + job->stop_signal : relay_status();
}

static int job_conclude(struct launched_job *job, int signals)
{
    const struct job_outcome *outcome = hub_outcome(job->hub);
    if (outcome)
        orphans_end(NULL);
    relay_drain();
    bool failed = outcome && *outcome->text;
    if (failed)
        relay_say("isomem: %s%s%s", outcome->waiting, *outcome->waiting ? ": " : "", outcome->text);
    int status = job->status || job->succeeded ? job->status : job->lost_status;
    return job_flush(job, signals, failed, outcome ? outcome->status : status);
}

static int job_start(struct launched_job *job, bool allows_mpi)
{
    const struct options *options = job->options;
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

    struct spare_events events = {job_start_spare, job_place_spare, job};
    if (options->spares && (status = spare_server_open(&job->spares, address.text, job->npes,
                                                       options->spares, events)))
        return status;

    struct cpus *cpus = error_calloc((size_t)job->npes, sizeof *cpus, "oshrun");
    bool bind = binding_plan(cpus, job->npes, options->binding);
    while (job->started < job->npes && !status)
        status = job_spawn(job, bind ? &cpus[job->started] : NULL);
    free(cpus);
    if (job->spares && !status)
        spare_server_serve(job->spares);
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
    static sigset_t mask;
    int status = relay_open(), signals = status ? status : catch_signals(&mask);
    if (signals < 0) {
        fprintf(stderr, "oshrun: %s\n", error_text());
        return EXIT_FAILURE;
    }
    oom_sample();
    /* Where this is refused, a program behind a script still ends when the hub tells it to. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    static struct launched_job job = {&options, &mask, .abandon_at = NEVER, .kill_at = NEVER,
                                      .mpi_alarm = -1};
    job.npes = options.npes;
    job.processes =
        error_calloc((size_t)job.npes + (size_t)options.spares, sizeof *job.processes, "oshrun");
    if ((status = job_start(&job, settings.mpi_alone))) {
        relay_say("oshrun: %s", error_text());
        job_signal(&job, SIGKILL);
        orphans_end(NULL);
        return job_flush(&job, signals, true, spawn_exit_status(status));
    }
    job_watch(&job, signals);
    return job_conclude(&job, signals);
}
