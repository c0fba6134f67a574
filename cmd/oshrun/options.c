#include "options.h"

#include "base/settings.h"
#include "refuse.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

static const char usage[] =
    "Usage: oshrun -np N [OPTION...] PROGRAM [ARGUMENT...]\n"
    "Runs N copies of PROGRAM as the PEs of one job. For other hosts, and in a Slurm\n"
    "allocation, it hands over to srun, mpirun or prterun.\n\n"
    "  -np N, -n N          the number of PEs, up to 1024 on each host\n"
    "  -x NAME=VALUE        set an environment variable for the PEs\n"
    "  --check              report the program's mistakes, and deliver its operations late\n"
    "  --seed N             check, with another order of delivery; 0 delivers at once\n"
    "  --chip NAME          check, and report what A2, A3 or Ascend950 would refuse\n"
    "  --trace FILE         write all operations and waits to FILE, for Perfetto\n"
    "  -H, --host A,B:SLOTS the hosts\n"
    "  --hostfile FILE      the hosts, one on each line, as HOST slots=N\n"
    "  -N N, -ppn N         the number of PEs on each host\n"
    "  --map-by POLICY      slot, node or ppr:N:node; :PE=N gives each PE N cores\n"
    "  --bind-to OBJECT     none, hwthread, core, l3cache, numa or socket\n"
    "  --no-bind            do not give each PE cores of its own\n"
    "  --oversubscribe, --allow-run-as-root, --mca NAME VALUE\n"
    "                       for the launcher that takes over\n"
    "  --version            print the version\n"
    "  --help               print this text\n\n"
    "PE 0 reads standard input. The exit status is that of the first PE to fail.\n"
    "oshinfo lists the settings.\n";

/* The host file's hosts, until it is known whether --host chooses among them. */
static struct hosts listed;

/* The PEs check the value, as they do when it comes from the environment. */
static void set(const char *setting, const char *value)
{
    if (!*value)
        refuse("an option's value is empty");
    setenv(setting, value, true);
}

static _Noreturn void print_and_exit(const char *text)
{
    if (fputs(text, stdout) >= 0 && !fflush(stdout))
        exit(EXIT_SUCCESS);
    fprintf(stderr, "oshrun: cannot write to standard output: %s\n", strerror(errno));
    exit(EXIT_FAILURE);
}

enum action {
    NPES,
    EXPORT,
    CHECK,
    SEED,
    CHIP,
    TRACE,
    HOST,
    HOSTFILE,
    PER_HOST,
    MAP_BY,
    BIND_TO,
    NO_BIND,
    OVERSUBSCRIBE,
    AS_ROOT,
    MCA,
    VERSION,
    HELP,
};

/* Each takes one dash or two. getopt would take any prefix, and so -hostfile for -h. */
static const struct flag {
    const char *name;
    enum action action;
    int values;
    size_t shortest; /* its shortest abbreviation, or 0 if it has none */
} flags[] = {
    {"np", NPES, 1, 1},
    {"x", EXPORT, 1, 0},
    {"check", CHECK, 0, 3},
    {"seed", SEED, 1, 1},
    {"chip", CHIP, 1, 3},
    {"trace", TRACE, 1, 1},
    {"H", HOST, 1, 0},
    {"host", HOST, 1, 0},
    {"hosts", HOST, 1, 0},
    {"hostfile", HOSTFILE, 1, 0},
    {"machinefile", HOSTFILE, 1, 0},
    {"f", HOSTFILE, 1, 0},
    {"N", PER_HOST, 1, 0},
    {"ppn", PER_HOST, 1, 0},
    {"npernode", PER_HOST, 1, 0},
    {"map-by", MAP_BY, 1, 0},
    {"bind-to", BIND_TO, 1, 0},
    {"no-bind", NO_BIND, 0, 2},
    {"oversubscribe", OVERSUBSCRIBE, 0, 0},
    {"allow-run-as-root", AS_ROOT, 0, 0},
    {"mca", MCA, 2, 0},
    {"prtemca", MCA, 2, 0},
    {"pmixmca", MCA, 2, 0},
    {"help", HELP, 0, 1},
    {"version", VERSION, 0, 1},
};

static const char *const bind_names[] = {
    [BIND_NONE] = "none",       [BIND_HWTHREAD] = "hwthread", [BIND_CORE] = "core",
    [BIND_L1CACHE] = "l1cache", [BIND_L2CACHE] = "l2cache",   [BIND_L3CACHE] = "l3cache",
    [BIND_NUMA] = "numa",       [BIND_SOCKET] = "socket"};

const char *bind_name(enum bind bind) { return bind_names[bind]; }

static const struct flag *flag_named(const char *name, size_t length)
{
    for (const struct flag *flag = flags; flag < flags + COUNT_OF(flags); flag++)
        if (!strncmp(flag->name, name, length) &&
            (!flag->name[length] || (flag->shortest && length >= flag->shortest)))
            return flag;
    return NULL;
}

/* Sets `value` if the word holds one, as --np=4, -n4 and -xNAME=VALUE do. */
static const struct flag *flag_find(const char *word, const char **value)
{
    const char *name = word + 1 + (word[1] == '-'), *rest = name + 1;
    size_t length = strcspn(name, "=");
    const struct flag *flag = flag_named(name, length);
    if (flag) {
        *value = name[length] ? name + length + 1 : NULL;
        return flag;
    }
    if (((word[1] == 'n' || word[1] == 'N') && isdigit((unsigned char)*rest)) ||
        (word[1] == 'x' && (name[length] || isupper((unsigned char)*rest) || getenv(rest)))) {
        *value = rest;
        return flag_named(name, 1);
    }
    refuse("unknown option %s", word);
}

/* A bare name passes the variable on, which matters only on other hosts. */
static void export(struct options *options, const char *assignment)
{
    if (!*assignment || *assignment == '=' || *assignment == '-')
        refuse("-x needs NAME=VALUE or NAME, not '%s'", assignment);
    if (strchr(assignment, '='))
        putenv((char *)assignment);
    words_add(&options->exported, "%.*s", (int)strcspn(assignment, "="), assignment);
}

static int count_parse(const char *what, const char *text)
{
    int count;
    if (!text || !settings_parse_int(text, 1, JOB_PES_MAX, &count))
        refuse("the number of %s is '%s'; it must be 1 to %d", what, text ? text : "", JOB_PES_MAX);
    return count;
}

/* Returns BIND_DEFAULT for a word that names no part of a machine. */
static enum bind object_parse(const char *word)
{
    if (!strcasecmp(word, "package"))
        return BIND_SOCKET;
    for (enum bind bind = BIND_NONE; bind <= BIND_SOCKET; bind++)
        if (!strcasecmp(word, bind_names[bind]))
            return bind;
    return BIND_DEFAULT;
}

/* Takes OBJECT[:MODIFIER...]. What the modifiers allow is always allowed here. */
static void bind_to_parse(struct options *options, const char *value)
{
    char copy[128], *rest = copy;
    snprintf(copy, sizeof copy, "%s", value);
    options->binding.to = object_parse(strsep(&rest, ":"));
    bool known = options->binding.to != BIND_DEFAULT;
    for (const char *word; (word = strsep(&rest, ":,"));)
        known &= !strcasecmp(word, "overload-allowed") || !strcasecmp(word, "if-supported");
    if (!known)
        refuse("--bind-to is '%s'; give none, hwthread, core, l1cache to l3cache, numa or socket",
               value);
}

/* Takes [ppr:N:]OBJECT[:MODIFIER...]. */
static void map_by_parse(struct options *options, const char *value)
{
    char copy[128], *rest = copy;
    snprintf(copy, sizeof copy, "%s", value);
    const char *object = strsep(&rest, ":");
    int per_object = 0;
    if (!strcasecmp(object, "ppr")) {
        per_object = count_parse("PEs in ppr:N", strsep(&rest, ":"));
        object = rest ? strsep(&rest, ":") : "";
    }
    bool by_node = !strcasecmp(object, "node");
    bool plain = by_node || (!per_object && (!*object || !strcasecmp(object, "slot")));
    bool known = plain || object_parse(object) > BIND_NONE;
    for (const char *word; (word = strsep(&rest, ":,"));) {
        if (!strncasecmp(word, "pe=", strlen("pe=")))
            options->binding.cores_per_pe = count_parse("cores in PE=N", word + strlen("pe="));
        else if (!strcasecmp(word, "oversubscribe"))
            options->binding.oversubscribe = true;
        else
            known &= !strcasecmp(word, "span");
    }
    if (!known)
        refuse("--map-by is '%s'; give slot, node, core, numa, socket or ppr:N:OBJECT, and after "
               "it only :PE=N, :SPAN or :OVERSUBSCRIBE",
               value);
    options->in_turn = by_node && !per_object;
    options->per_host = by_node && per_object ? per_object : options->per_host;
    options->map_by = plain && !options->binding.cores_per_pe ? NULL : value;
}

/* An MPI library in a PE on this host finds the parameter in the environment. */
static void mca_add(struct options *options, const char *flag, const char *const *values)
{
    if (*values[0] == '-' || !*values[0] || strchr(values[0], '='))
        refuse("--%s needs NAME VALUE, not '%s'", flag, values[0]);
    words_add(&options->mca, "--%s", flag);
    words_add(&options->mca, "%s", values[0]);
    words_add(&options->mca, "%s", values[1]);
    char name[256];
    snprintf(name, sizeof name, "OMPI_MCA_%s", values[0]);
    if (!strcmp(flag, "mca"))
        setenv(name, values[1], true);
}

static void flag_apply(struct options *options, const struct flag *flag, const char *const *values)
{
    const char *value = values[0];
    switch (flag->action) {
    case NPES: options->npes = count_parse("PEs", value); break;
    case EXPORT: export(options, value); break;
    case CHECK: set("ISOMEM_CHECK", "on"); break;
    case SEED:
        set("ISOMEM_CHECK", "on");
        set("ISOMEM_CHECK_SEED", value);
        break;
    case CHIP: set("ISOMEM_CHECK_CHIP", value); break;
    case TRACE: set("ISOMEM_TRACE", value); break;
    case HOST: hosts_add_list(&options->hosts, value); break;
    case HOSTFILE: hosts_add_file(&listed, value); break;
    case PER_HOST: options->per_host = count_parse("PEs on each host", value); break;
    case MAP_BY: map_by_parse(options, value); break;
    case BIND_TO: bind_to_parse(options, value); break;
    case NO_BIND: options->binding.to = BIND_NONE; break;
    case OVERSUBSCRIBE: options->binding.oversubscribe = true; break;
    case AS_ROOT: options->as_root = true; break;
    case MCA: mca_add(options, flag->name, values); break;
    case VERSION: print_and_exit("oshrun (isomem) " ISOMEM_VERSION "\n");
    case HELP: print_and_exit(usage);
    }
}

/* Returns the word after the option. */
static char **option_parse(struct options *options, char **next)
{
    const char *word = *next++, *attached;
    const struct flag *flag = flag_find(word, &attached);
    if (attached && !flag->values)
        refuse("%s takes no value", word);
    const char *values[] = {attached ? attached : "", ""};
    for (int i = attached != NULL; i < flag->values; i++)
        if (!(values[i] = *next++))
            refuse("%s needs %s", word, flag->values > 1 ? "a name and a value" : "a value");
    /* Before a program, -v and -h were meant as something else, and nothing would be run. */
    if ((flag->action == VERSION || flag->action == HELP) && *next && !strstr(word, flag->name))
        refuse("unknown option %s; for --%s, write it out or give it alone", word, flag->name);
    flag_apply(options, flag, values);
    return next;
}

static void place_on_hosts(struct options *options)
{
    struct hosts *hosts = &options->hosts;
    if (!hosts->count)
        *hosts = listed;
    else if (listed.count)
        hosts_choose(hosts, &listed);
    bool per_object =
        options->map_by && !options->per_host && !strncasecmp(options->map_by, "ppr", 3);
    if (per_object && !options->npes)
        refuse("--map-by %s needs -np N as well", options->map_by);
    if (!hosts->count)
        return;
    long wanted = options->npes;
    for (int i = 0; !options->npes && i < hosts->count; i++)
        wanted +=
            options->per_host && hosts->list[i].slots ? options->per_host : hosts->list[i].slots;
    if (wanted < 1 || wanted > JOB_PES_MAX)
        refuse("the hosts have %ld slots, and a job has 1 to %d PEs", wanted, JOB_PES_MAX);
    options->npes = (int)wanted;
    hosts_place(hosts, options->npes, options->per_host, options->in_turn || per_object);
}

void options_parse(struct options *options, int argc, char **argv)
{
    char **next = argv + (argc > 0);
    while (*next && **next == '-' && (*next)[1] && strcmp(*next, "--") != 0)
        next = option_parse(options, next);
    next += *next && !strcmp(*next, "--");
    if (!*next)
        refuse(options->npes
                   ? "name the program to run"
                   : "say how many PEs to start, with -np N, and name the program to run");
    options->command = next;
    for (; next[1] && next[2]; next++)
        if (!strcmp(next[1], ":") && (!strcmp(next[2], "-n") || !strcmp(next[2], "-np")))
            refuse("': %s' would start a second program, but all PEs run the same one; let it "
                   "choose its work by shmem_my_pe()",
                   next[2]);
    place_on_hosts(options);
}
