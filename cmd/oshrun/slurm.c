#include "slurm.h"

#include "base/error.h"
#include "base/settings.h"
#include "boot/launcher_env.h"
#include "refuse.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Slurm writes counts for the nodes as "72(x2),36". Returns their sum. */
static int counts_sum(const char *variable, int *least)
{
    long sum = 0;
    for (char *at = getenv(variable); at && *at; at += strcspn(at, ","), at += *at == ',') {
        long count = strtol(at, &at, 10),
             nodes = *at == '(' && at[1] ? strtol(at + 2, NULL, 10) : 1;
        if (count < 1 || count > JOB_PES_MAX || nodes < 1 || nodes > JOB_PES_MAX)
            return 0;
        sum += count * nodes;
        *least = *least && *least < count ? *least : (int)count;
    }
    return sum < INT32_MAX ? (int)sum : INT32_MAX;
}

struct slurm_allocation slurm_allocation(void)
{
    struct slurm_allocation allocation = {0};
    /* Where srun has started an oshrun on each node, each runs a job of its own. */
    if (!getenv("SLURM_JOB_ID") || launcher_env_is_slurm_task())
        return allocation;
    allocation.nodes = settings_variable_int("SLURM_JOB_NUM_NODES", 1,
                                             settings_variable_int("SLURM_NNODES", 1, 0));
    allocation.tasks =
        settings_variable_int("SLURM_NTASKS", 1, counts_sum("SLURM_TASKS_PER_NODE", &(int){0}));
    allocation.tasks = allocation.tasks ? allocation.tasks : allocation.nodes;
    allocation.cpus = counts_sum("SLURM_JOB_CPUS_PER_NODE", &allocation.fewest_cpus);
    /* The shell of salloc may run on a login node, where no slurmd has set this. */
    allocation.is_this_node = allocation.nodes == 1 && getenv("SLURMD_NODENAME");
    return allocation;
}

/* Names a node for each PE. Returns the most PEs on one. */
static int add_node_list(struct words *command, const struct options *options)
{
    const struct hosts *hosts = &options->hosts;
    char *list = NULL, ours[256];
    snprintf(ours, sizeof ours, "%.*s", (int)strcspn(host_own_name(), "."), host_own_name());
    const char *here = getenv("SLURMD_NODENAME");
    FILE *out = open_memstream(&list, &(size_t){0});
    if (!out)
        error_fatal("oshrun", "no memory is left");
    int most = 0;
    for (int round = 0, listed = 0; listed < options->npes; round++) {
        for (const struct host *host = hosts->list; host < hosts->list + hosts->count; host++) {
            const char *name = !host_is_local(host->name) ? host->name : here ? here : ours;
            for (int pes = options->in_turn ? round < host->npes : host->npes; pes; pes--)
                fprintf(out, "%s%s", listed++ ? "," : "", name);
            most = host->npes > most ? host->npes : most;
        }
    }
    if (ferror(out) | fclose(out))
        error_fatal("oshrun", "no memory is left");
    words_add(command, "--nodes=%d", hosts->count);
    words_add(command, "--nodelist=%s", list);
    words_add(command, "--distribution=arbitrary");
    free(list);
    return most;
}

/* Returns the most PEs on one node, or 0 if Slurm chooses. */
static int add_placement(struct words *command, const struct options *options, int nodes)
{
    if (options->hosts.count)
        return add_node_list(command, options);
    int per_host = options->per_host;
    int wanted = per_host && !options->in_turn ? (options->npes - 1) / per_host + 1 : options->npes;
    words_add(command, "--nodes=%d", wanted < nodes ? wanted : nodes);
    if (options->in_turn)
        words_add(command, "--distribution=cyclic");
    else if (per_host)
        words_add(command, "--distribution=plane=%d", per_host);
    else
        words_add(command, "--distribution=block,nopack");
    return per_host;
}

/* What the allocation, or a step around us, asked for would contradict our flags. */
static void forget_inherited(void)
{
    static const char *const names[] = {
        "SLURM_NTASKS_PER_NODE", "SLURM_DISTRIBUTION",  "SLURM_HOSTFILE",        "SLURM_CPU_BIND",
        "SLURM_CPU_BIND_LIST",   "SLURM_CPU_BIND_TYPE", "SLURM_CPU_BIND_VERBOSE"};
    bool in_step = getenv("SLURM_STEP_ID");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (in_step || i == 0)
            unsetenv(names[i]);
    if (in_step)
        settings_export("SLURM_OVERLAP", "1");
}

void slurm_add_flags(struct words *command, const struct options *options,
                     const struct slurm_allocation *allocation, const char *mpi)
{
    static const char *const bindings[] = {
        [BIND_NONE] = "none",     [BIND_HWTHREAD] = "threads", [BIND_CORE] = "cores",
        [BIND_L1CACHE] = "cores", [BIND_L2CACHE] = "cores",    [BIND_L3CACHE] = "ldoms",
        [BIND_NUMA] = "ldoms",    [BIND_SOCKET] = "sockets"};
    words_add(command, "--mpi=%s", mpi);
    words_add(command, "--ntasks=%d", options->npes);
    int most = add_placement(command, options, allocation->nodes ? allocation->nodes : JOB_PES_MAX);
    if (options->binding.oversubscribe ||
        (allocation->cpus && (options->npes > allocation->cpus || most > allocation->fewest_cpus)))
        words_add(command, "--overcommit");
    if (options->binding.cores_per_pe)
        words_add(command, "--cpus-per-task=%d", options->binding.cores_per_pe);
    if (options->binding.to != BIND_DEFAULT)
        words_add(command, "--cpu-bind=%s", bindings[options->binding.to]);
    if (options->binding.to >= BIND_L1CACHE && options->binding.to <= BIND_L3CACHE)
        note_unused("srun knows no caches, so --bind-to %s becomes --cpu-bind=%s",
                    bind_name(options->binding.to), bindings[options->binding.to]);
    if (options->by_part)
        note_unused("--map-by %s does not place the PEs within a host under srun", options->map_by);
    /* No --kill-on-bad-exit: the PEs end a failed job themselves, with their output and status. */
    words_add(command, "--export=ALL");
    words_add(command, "--input=0");
    forget_inherited();
}
