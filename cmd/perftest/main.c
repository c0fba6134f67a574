/* The performance test: starts this host's PEs, waits for them, and has the results drawn. */
#include "../oshrun/binding.h"
#include "report.h"
#include "sweep.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define PLOTTER "isomem_perfplot"

/* Time for the other PEs to say why they cannot start either. */
#define GRACE_MICROSECONDS 200000

static pid_t start_pe(const struct test_options *options, int index, const struct cpus *cpus)
{
    pid_t parent = getpid(), child = fork();
    if (child < 0)
        complain("cannot start PE %d: %s", options->first_pe + index, strerror(errno));
    if (child)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (cpus)
        cpus_bind(cpus);
    int status = getppid() == parent ? sweep_run(options, options->first_pe + index) : EXIT_FAILURE;
    if (fflush(stdout) || ferror(stdout)) {
        complain("cannot write the table to standard output; the CSV files are in " OUTPUT_FOLDER
                 "/");
        status = status ?: EXIT_FAILURE;
    }
    exit(status);
}

/* PEs that have met end together. One that never came leaves the others waiting, so they are
 * ended. */
static int await_pes(const struct test_options *options, pid_t *pids, int count)
{
    bool hopeless = count < options->pes_here;
    int result = hopeless ? EXIT_FAILURE : EXIT_SUCCESS;
    for (int left = count; left; left--) {
        for (int i = 0; hopeless && i < count; i++)
            if (pids[i])
                kill(pids[i], SIGKILL);
        int status;
        pid_t pid = wait(&status);
        for (int i = 0; i < count; i++) {
            if (pids[i] != pid)
                continue;
            pids[i] = 0;
            if (WIFSIGNALED(status) && !hopeless && WTERMSIG(status) != SIGPIPE)
                complain("PE %d died: %s", options->first_pe + i, strsignal(WTERMSIG(status)));
        }
        if (pid < 0 || status)
            result = EXIT_FAILURE;
        if (pid > 0 && !hopeless &&
            (WIFSIGNALED(status) || WEXITSTATUS(status) == EXIT_NOT_STARTED)) {
            usleep(GRACE_MICROSECONDS);
            hopeless = true;
        }
    }
    return result;
}

static int run_pes(const struct test_options *options)
{
    static pid_t pids[PES_HERE_MOST];
    static struct cpus cpus[PES_HERE_MOST];
    /* Several blocks should have the cores of PEs that are idle. With other PEs elsewhere, another
     * copy of this program may be on the same cores. */
    bool bound = options->plan.blocks.last == 1 && options->pes_here == options->pes &&
                 binding_plan(cpus, options->pes_here, (struct binding){0});
    int count = 0;
    signal(SIGCHLD, SIG_DFL);
    while (count < options->pes_here &&
           (pids[count] = start_pe(options, count, bound ? &cpus[count] : NULL)) > 0)
        count++;
    return await_pes(options, pids, count);
}

/* Returns only if it fails. */
static int become_plotter(const struct test_options *options)
{
    char path[PATH_MAX + sizeof PLOTTER];
    if (realpath("/proc/self/exe", path)) {
        memcpy(strrchr(path, '/') + 1, PLOTTER, sizeof PLOTTER);
        execl(path, path, OUTPUT_FOLDER, options->analysis == ANALYSE_MD ? "--report" : NULL, NULL);
    }
    complain("cannot run " PLOTTER ": %s; the CSV files are in " OUTPUT_FOLDER "/",
             strerror(errno));
    return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    /* The PEs' lines must not mix, and a pipe should see each point as it is measured. */
    setvbuf(stdout, NULL, _IOLBF, 0);
    struct test_options options = options_parse(argc, argv);
    if ((mkdir(OUTPUT_FOLDER, 0777) && errno != EEXIST) || access(OUTPUT_FOLDER "/.", W_OK)) {
        complain("cannot write to ./" OUTPUT_FOLDER ": %s; run it in another folder",
                 strerror(errno));
        return EXIT_FAILURE;
    }
    if (options.pes_here < options.pes)
        printf("Starting PEs %d to %d of %d. Start the others with their own -fpe, or give "
               "'-gnpus %d' to have all here.\n",
               options.first_pe, options.first_pe + options.pes_here - 1, options.pes, options.pes);
    int status = run_pes(&options);
    return status || options.analysis == ANALYSE_NONE ? status : become_plotter(&options);
}
