#include "handover.h"

#include "base/error.h"
#include "base/plugin.h"
#include "base/settings.h"
#include "boot/neighbours.h"
#include "mpi.h"
#include "refuse.h"
#include "slurm.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Returns the start of what a program prints when given one flag, or NULL if it cannot be run. */
static const char *output_of(const char *program, const char *flag)
{
    static char text[4096];
    size_t used = 0;
    int ends[2];
    pid_t child;
    posix_spawn_file_actions_t actions;
    if (pipe2(ends, O_CLOEXEC) || posix_spawn_file_actions_init(&actions) ||
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO) ||
        posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO) ||
        posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0))
        error_fatal("oshrun", "cannot ask %s what it is: %s", program, strerror(errno));
    char *const command[] = {(char *)program, (char *)flag, NULL};
    int error = posix_spawn(&child, program, &actions, NULL, command, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    for (ssize_t got; (got = read(ends[0], text + used, sizeof text - 1 - used)) > 0;)
        used += (size_t)got;
    close(ends[0]);
    if (!error)
        waitpid(child, NULL, 0);
    text[used] = '\0';
    /* A script that lacks its first line still runs by execvp(). */
    return error && error != ENOEXEC ? NULL : text;
}

static bool is_srun(const char *path) { return strstr(basename(path), "srun"); }

/* The value for srun's --mpi, or NULL if none would do. Slurm may be built without PMIx, and so may
 * isomem. A list that lacks even "none" is an error's text, which srun will print again. */
static const char *srun_mpi(const char *path)
{
    const char *types = output_of(path, "--mpi=list");
    if (!types)
        return NULL;
    char plugin[PLUGIN_PATH_MAX];
    bool has_pmix = strstr(types, "pmix") || !strstr(types, "none");
    if (has_pmix && plugin_find(plugin, "pmix.so"))
        return "pmix";
    return strstr(types, "pmi2") ? "pmi2" : has_pmix ? "pmix" : NULL;
}

/* The program's MPI may need the type that the user has chosen. */
static const char *srun_chosen_mpi(const char *path)
{
    const char *type = getenv("SLURM_MPI_TYPE");
    return type && !strncmp(type, "pmi", strlen("pmi")) ? type : srun_mpi(path) ?: "pmix";
}

/* The mpirun of MPICH and its relatives takes other flags. */
static bool can_take_over(const char *path)
{
    if (is_srun(path))
        return srun_mpi(path);
    const char *version = output_of(path, "--version");
    return version && !strstr(version, "HYDRA") && !strstr(version, "Intel(R)") &&
           !strstr(version, "PALS");
}

/* Takes the first folder of PATH that has any of `names`, as `module load` puts its own first. */
static const char *launcher_search(const char *const *names)
{
    static char path[PATH_MAX];
    for (const char *folder = getenv("PATH"); folder && *folder; folder += *folder == ':') {
        int length = (int)strcspn(folder, ":");
        for (const char *const *name = names; length && *name; name++) {
            snprintf(path, sizeof path, "%.*s/%s", length, folder, *name);
            if (!access(path, X_OK) && can_take_over(path))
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
            "install one, name it in ISOMEM_LAUNCHER, or start the program with MPICH's or Intel's "
            "mpiexec in place of oshrun. To stay on this host, give -H localhost\n",
            in_allocation ? "an srun with PMIx or PMI-2, or " : "");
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
    if (ferror(out) | fclose(out))
        error_fatal("oshrun", "no memory is left");
    words_add(command, "--host");
    words_add(command, "%s", list);
    free(list);
}

/* mpirun gives other hosts only the variables that it is told to. The rest may describe this host.
 */
static void mpirun_add_variables(struct words *command, const struct words *exported)
{
    static const char *const starts[] = {"ISOMEM_", "SHMEM_",           "SMA_",     "UCX_", "OMP_",
                                         "PATH=",   "LD_LIBRARY_PATH=", "PMI_PORT="};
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
    /* With a list of hosts, their counts say it. */
    if (options->map_by && options->per_host && !options->hosts.count &&
        strncasecmp(options->map_by, "ppr", 3) != 0)
        refuse("mpirun cannot take -N %d beside --map-by %s; write --map-by ppr:%d:node[:PE=N]",
               options->per_host, options->map_by, options->per_host);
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
                                   const struct slurm_allocation *allocation,
                                   const struct settings *settings)
{
    for (int i = 0; i < options->hosts.count; i++)
        if (strchr(options->hosts.list[i].name, ':') && !host_is_local(options->hosts.list[i].name))
            refuse("%s takes no IPv6 address, and %s is another host's; give its name", launcher,
                   options->hosts.list[i].name);
    /* These would make each process a PE started by hand. */
    unsetenv("ISOMEM_PE");
    unsetenv("ISOMEM_NPES");
    unsetenv("ISOMEM_ADDRESS");
    unsetenv("ISOMEM_RUN_ALONE");
    const char *mpi = is_srun(launcher) ? srun_chosen_mpi(launcher) : "pmix";
    if (options->npes > 1 && !settings->mpi_alone)
        mpi_forbid_unsuited(strstr(mpi, "pmix"));
    static struct words command;
    words_add(&command, "%s", launcher);
    if (is_srun(launcher))
        slurm_add_flags(&command, options, allocation, mpi);
    else
        mpirun_add_flags(&command, options, allocation->nodes);
    for (char **word = options->command; *word; word++) {
        if (!strcmp(*word, ":"))
            refuse("%s would take the argument ':' for the start of another program; pass it "
                   "from a script",
                   launcher);
        words_add(&command, "%s", *word);
    }
    if (settings->debug) {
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

/* These options are in scripts that also run on clusters, so they are no mistake. */
static void note_unused_here(const struct options *options, bool has_mpi)
{
    if (options->by_part)
        note_unused("--map-by %s does not place the PEs on this host, where they are always spread "
                    "evenly over the cores",
                    options->map_by);
    if (options->binding.to == BIND_NONE && options->binding.cores_per_pe)
        note_unused("PE=%d has no effect, as the PEs are not bound", options->binding.cores_per_pe);
    for (size_t i = 1; !has_mpi && i < options->mca.count; i += 3)
        note_unused("--mca %s has no effect, as no mpirun takes over", options->mca.list[i]);
}

void handover(struct options *options, const struct settings *settings)
{
    bool must_stay = !strcasecmp(settings->launcher, "local");
    struct slurm_allocation allocation = slurm_allocation();
    const char *remote = remote_host(&options->hosts);
    if (remote && must_stay)
        refuse("%s is another host, but ISOMEM_LAUNCHER is local; unset it", remote);
    bool spreads =
        !options->hosts.count && allocation.nodes && !allocation.is_this_node && !must_stay;
    if (!options->hosts.count)
        count_pes(options, spreads ? allocation.nodes : 1, allocation.tasks);
    if ((remote || spreads) && options->spares)
        refuse("--spares serves only a job on this host; across hosts, start each replacement "
               "yourself and add it with shmemx_instance_join");
    if (remote || spreads)
        launcher_run(*settings->launcher ? settings->launcher : launcher_find(allocation.nodes),
                     options, &allocation, settings);
    if (options->npes > NEIGHBOURS_MAX)
        refuse("the number of PEs is %d; on one host it must be 1 to %d", options->npes,
               NEIGHBOURS_MAX);
    note_unused_here(options, options->npes == 1 || settings->mpi_alone);
}
