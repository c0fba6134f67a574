#include "handover.h"

#include "base/error.h"
#include "base/settings.h"
#include "boot/neighbours.h"
#include "refuse.h"
#include "slurm.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Returns the start of what a program prints when given one flag. */
static const char *output_of(const char *program, const char *flag)
{
    static char text[4096];
    size_t used = 0;
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return "";
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    pid_t child;
    char *const command[] = {(char *)program, (char *)flag, NULL};
    bool started = !posix_spawn(&child, program, &actions, NULL, command, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    for (ssize_t got; (got = read(ends[0], text + used, sizeof text - 1 - used)) > 0;)
        used += (size_t)got;
    close(ends[0]);
    if (started)
        waitpid(child, NULL, 0);
    text[used] = '\0';
    return text;
}

static bool is_srun(const char *path) { return strstr(basename(path), "srun"); }

/* Slurm may be built without PMIx, and the mpirun of MPICH and its relatives has none. */
static bool offers_pmix(const char *path)
{
    if (is_srun(path)) {
        const char *types = output_of(path, "--mpi=list");
        return strstr(types, "pmix") || !strstr(types, "none");
    }
    const char *version = output_of(path, "--version");
    return !strstr(version, "HYDRA") && !strstr(version, "Intel(R)") && !strstr(version, "PALS");
}

/* Takes the first folder of PATH that has any of `names`, as `module load` puts its own first. */
static const char *launcher_search(const char *const *names)
{
    static char path[PATH_MAX];
    for (const char *folder = getenv("PATH"); folder && *folder; folder += *folder == ':') {
        int length = (int)strcspn(folder, ":");
        for (const char *const *name = names; length && *name; name++) {
            snprintf(path, sizeof path, "%.*s/%s", length, folder, *name);
            if (!access(path, X_OK) && offers_pmix(path))
                return path;
        }
        folder += length;
    }
    return NULL;
}

static const char *launcher_find(bool in_allocation)
{
    static const char *const slurm[] = {"srun", NULL};
    static const char *const open_mpi[] = {"mpirun", "prterun", "mpirun.openmpi", NULL};
    const char *path = in_allocation ? launcher_search(slurm) : NULL;
    if (path || (path = launcher_search(open_mpi)))
        return path;
    fprintf(stderr,
            "oshrun: a job on other hosts needs %sOpen MPI's mpirun or prterun, and PATH has none; "
            "install one, or name it in ISOMEM_LAUNCHER. To stay on this host, give -H localhost\n",
            in_allocation ? "an srun with PMIx, or " : "");
    exit(127);
}

static void mpirun_add_hosts(struct words *command, const struct hosts *hosts)
{
    char *list = NULL;
    FILE *out = open_memstream(&list, &(size_t){0});
    if (!out)
        error_fatal("oshrun", "no memory is left");
    for (int i = 0; i < hosts->count; i++) {
        const char *name = hosts->list[i].name;
        fprintf(out, "%s%s:%d", i ? "," : "", strchr(name, ':') ? "localhost" : name,
                hosts->list[i].npes);
    }
    fclose(out);
    words_add(command, "--host");
    words_add(command, "%s", list);
    free(list);
}

/* mpirun gives other hosts only the variables that it is told to. The rest may describe this host.
 */
static void mpirun_add_variables(struct words *command, const struct words *exported)
{
    static const char *const starts[] = {"ISOMEM_", "SHMEM_",          "SMA_", "UCX_", "OMP_",
                                         "PATH=",   "LD_LIBRARY_PATH="};
    for (char **entry = environ; *entry; entry++) {
        size_t length = strcspn(*entry, "=");
        bool wanted = false;
        for (size_t i = 0; i < COUNT_OF(starts); i++)
            wanted |= !strncmp(*entry, starts[i], strlen(starts[i]));
        for (size_t i = 0; i < exported->count; i++)
            wanted |= !strncmp(*entry, exported->list[i], length) && !exported->list[i][length];
        if (wanted) {
            words_add(command, "-x");
            words_add(command, "%.*s", (int)length, *entry);
        }
    }
}

/* The modifier is spelt alike in Open MPI 4 and later; prterun warns of the flag. */
static void mpirun_add_mapping(struct words *command, const struct options *options, int nodes)
{
    bool oversubscribe = options->binding.oversubscribe || nodes;
    const char *modifier = oversubscribe ? ":OVERSUBSCRIBE" : "";
    words_add(command, "--map-by");
    if (options->map_by)
        words_add(command, "%s", options->map_by);
    else if (options->in_turn || options->hosts.count)
        words_add(command, "%s%s", options->in_turn ? "node" : "slot", modifier);
    else
        words_add(command, "ppr:%d:node%s",
                  options->per_host ? options->per_host : (options->npes - 1) / nodes + 1,
                  modifier);
    if (options->map_by && oversubscribe && !strcasestr(options->map_by, "oversubscribe"))
        words_add(command, "--oversubscribe");
}

static void mpirun_add_flags(struct words *command, const struct options *options, int nodes)
{
    words_add(command, "-n");
    words_add(command, "%d", options->npes);
    if (options->hosts.count)
        mpirun_add_hosts(command, &options->hosts);
    mpirun_add_mapping(command, options, nodes);
    if (options->binding.to != BIND_DEFAULT) {
        bool is_package = options->binding.to == BIND_SOCKET && strstr(command->list[0], "prterun");
        words_add(command, "--bind-to");
        words_add(command, "%s%s", is_package ? "package" : bind_name(options->binding.to),
                  options->binding.to == BIND_NONE ? "" : ":overload-allowed");
    }
    if (options->as_root)
        words_add(command, "--allow-run-as-root");
    for (size_t i = 0; i < options->mca.count; i++)
        words_add(command, "%s", options->mca.list[i]);
    mpirun_add_variables(command, &options->exported);
}

static _Noreturn void launcher_run(const char *launcher, const struct options *options,
                                   const struct allocation *allocation, bool debug)
{
    /* These would make each process a PE started by hand. */
    unsetenv("ISOMEM_PE");
    unsetenv("ISOMEM_NPES");
    unsetenv("ISOMEM_ADDRESS");
    unsetenv("ISOMEM_RUN_ALONE");
    static struct words command;
    words_add(&command, "%s", launcher);
    if (is_srun(launcher))
        slurm_add_flags(&command, options, allocation);
    else
        mpirun_add_flags(&command, options, allocation->nodes);
    for (char **word = options->command; *word; word++) {
        if (!strcmp(*word, ":"))
            refuse("%s would take the argument ':' for the start of another program; pass it "
                   "from a script",
                   launcher);
        words_add(&command, "%s", *word);
    }
    if (debug) {
        fputs("oshrun: handing over to ", stderr);
        words_print(&command, stderr);
    }
    execvp(launcher, command.list);
    int error = errno;
    fprintf(stderr, "oshrun: cannot run %s: %s; %s\n", launcher, strerror(error),
            error == E2BIG ? "give the hosts to it in a file, without oshrun"
                           : "name srun, mpirun or prterun in ISOMEM_LAUNCHER");
    exit(error == ENOENT ? 127 : 126);
}

static const char *remote_host(const struct hosts *hosts)
{
    for (int i = 0; i < hosts->count; i++)
        if (!host_is_local(hosts->list[i].name))
            return hosts->list[i].name;
    return NULL;
}

/* Without a list of hosts, the job has the allocation's nodes, or this machine. */
static void count_pes(struct options *options, int nodes, int tasks)
{
    long room = (long)options->per_host * nodes;
    if (!options->npes)
        options->npes = !room ? tasks : room < INT_MAX ? (int)room : INT_MAX;
    if (!options->npes)
        refuse("say how many PEs to start, with -np N before the program");
    if (room && options->npes > room)
        refuse("%d PEs, at %d on each host, need more hosts than the %d that the job has; name "
               "them with -H",
               options->npes, options->per_host, nodes);
}

void handover(struct options *options)
{
    /* A bad setting is for the PEs to report. */
    static struct settings settings;
    settings_load(&settings);
    bool must_stay = !strcasecmp(settings.launcher, "local");
    struct allocation allocation = slurm_allocation();
    const char *remote = remote_host(&options->hosts);
    if (remote && must_stay)
        refuse("%s is another host, but ISOMEM_LAUNCHER is local; unset it", remote);
    bool spreads =
        !options->hosts.count && allocation.nodes && !allocation.is_this_node && !must_stay;
    if (!options->hosts.count)
        count_pes(options, spreads ? allocation.nodes : 1, allocation.tasks);
    if (remote || spreads)
        launcher_run(*settings.launcher ? settings.launcher : launcher_find(allocation.nodes),
                     options, &allocation, settings.debug);
    if (options->npes > NEIGHBOURS_MAX)
        refuse("the number of PEs is %d; on one host it must be 1 to %d", options->npes,
               NEIGHBOURS_MAX);
}
