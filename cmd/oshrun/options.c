#include "options.h"

#include "base/settings.h"
#include "refuse.h"
#include "spare_server.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

static const char usage[] =
    "Usage: oshrun -np N [OPTION...] [--] PROGRAM [ARGUMENT...]\n"
    "Runs N copies of PROGRAM as the PEs of one job. For other hosts, and in a Slurm\n"
    "allocation, it hands over to srun, mpirun or prterun.\n\n"
    "  -np N, -n N          the number of PEs, up to 1024 on each host\n"
    "  -x NAME=VALUE        set an environment variable for the PEs\n"
    "  --spares N           start up to N more processes, to replace lost PEs\n"
    "  --check              report the program's mistakes, and deliver its operations late\n"
    "  --seed N             check, with another order of delivery; 0 delivers at once\n"
    "  --chip NAME          check, and report what A2, A3 or Ascend950 would refuse\n"
    "  --profile            print where the time went, and what to change first\n"
    "  --profile-html FILE  also write that to FILE, as a page with pictures\n"
    "  --trace FILE         write the operations and waits to FILE, for Perfetto\n"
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

#define POLICY_MAX 128

/* The host file's hosts, until it is known whether --host chooses among them. */
static struct hosts listed;

/* Refuses a second, different value for one thing, which would silently replace the first. */
static void remember(const char *what, const char *value)
{
    static struct words given; /* things and their values, in turn */
    for (size_t i = 0; i < given.count; i += 2)
        if (!strcmp(given.list[i], what) && strcmp(given.list[i + 1], value) != 0)
            refuse("%s is given twice, as '%s' and as '%s'; give one", what, given.list[i + 1],
                   value);
    words_add(&given, "%s", what);
    words_add(&given, "%s", value);
}

static void variable_set(const char *name, const char *value)
{
    remember(name, value);
    if (setenv(name, value, true))
        refuse("cannot set %s: %s", name, strerror(errno));
}

/* The PEs check the value, as they do when it comes from the environment. */
static void set(const char *setting, const char *value)
{
    if (!*value)
        refuse("an option's value is empty");
    variable_set(setting, value);
}

static _Noreturn void print_and_exit(const char *text)
{
    if (fputs(text, stdout) >= 0 && !fflush(stdout))
        exit(EXIT_SUCCESS);
    fprintf(stderr, "oshrun: cannot write to standard output: %s\n", strerror(errno));
    exit(EXIT_FAILURE);
}

enum option_id {
    NPES = 'n',
    PER_HOST = 'N',
    EXPORT = UCHAR_MAX + 1,
    SPARES,
    CHECK,
    SEED,
    CHIP,
    PROFILE,
    PROFILE_HTML,
    TRACE,
    HOST,
    HOSTFILE,
    MAP_BY,
    BIND_TO,
    NO_BIND,
    OVERSUBSCRIBE,
    AS_ROOT,
    MCA,
    VERSION,
    HELP,
};

/* Each takes one dash or two. The two letters also take a number with no space, as in -n4. */
static const char letters[] = "+:n:N:";
static const struct option flags[] = {
    {"np", required_argument, NULL, NPES},
    {"n", required_argument, NULL, NPES},
    {"x", required_argument, NULL, EXPORT},
    {"spares", required_argument, NULL, SPARES},
    {"check", no_argument, NULL, CHECK},
    {"seed", required_argument, NULL, SEED},
    {"chip", required_argument, NULL, CHIP},
    {"profile", no_argument, NULL, PROFILE},
    {"profile-html", required_argument, NULL, PROFILE_HTML},
    {"trace", required_argument, NULL, TRACE},
    {"H", required_argument, NULL, HOST},
    {"host", required_argument, NULL, HOST},
    {"hosts", required_argument, NULL, HOST},
    {"hostfile", required_argument, NULL, HOSTFILE},
    {"machinefile", required_argument, NULL, HOSTFILE},
    {"f", required_argument, NULL, HOSTFILE},
    {"N", required_argument, NULL, PER_HOST},
    {"ppn", required_argument, NULL, PER_HOST},
    {"npernode", required_argument, NULL, PER_HOST},
    {"map-by", required_argument, NULL, MAP_BY},
    {"bind-to", required_argument, NULL, BIND_TO},
    {"no-bind", no_argument, NULL, NO_BIND},
    {"oversubscribe", no_argument, NULL, OVERSUBSCRIBE},
    {"allow-run-as-root", no_argument, NULL, AS_ROOT},
    {"mca", required_argument, NULL, MCA},
    {"h", no_argument, NULL, HELP},
    {"help", no_argument, NULL, HELP},
    {"version", no_argument, NULL, VERSION},
    {0},
};

/* A bare name passes the variable on, which matters only on other hosts. */
static void export(struct options *options, const char *assignment)
{
    if (!*assignment || *assignment == '=' || *assignment == '-')
        refuse("-x needs NAME=VALUE or NAME, not '%s'", assignment);
    const char *value = strchrnul(assignment, '=');
    words_add(&options->exported, "%.*s", (int)(value - assignment), assignment);
    const char *name = options->exported.list[options->exported.count - 1];
    if (!strcmp(name, "ISOMEM_PE") || !strcmp(name, "ISOMEM_NPES") ||
        !strcmp(name, "ISOMEM_ADDRESS"))
        refuse("-x cannot give %s, which is the launcher's to set; leave it out", name);
    if (*value)
        variable_set(name, value + 1);
}

static int count_parse(const char *what, const char *text)
{
    int count;
    if (!text || !settings_parse_int(text, 1, JOB_PES_MAX, &count))
        refuse("the number of %s is '%s'; it must be 1 to %d", what, text ? text : "", JOB_PES_MAX);
    return count;
}

/* A policy, in a copy that can be cut into its words. */
static char *policy_copy(char copy[POLICY_MAX], const char *flag, const char *value)
{
    remember(flag, value);
    if (snprintf(copy, POLICY_MAX, "%s", value) >= POLICY_MAX)
        refuse("%s is '%s', which is too long to be a policy", flag, value);
    return copy;
}

static void per_host_set(struct options *options, const char *text)
{
    options->per_host = count_parse("PEs on each host", text);
    remember("the number of PEs on each host", text);
}

/* Returns BIND_DEFAULT for a word that names no part of a machine. */
static enum bind object_parse(const char *word)
{
    if (!strcasecmp(word, "package"))
        return BIND_SOCKET;
    for (enum bind bind = BIND_NONE; bind <= BIND_SOCKET; bind++)
        if (!strcasecmp(word, bind_name(bind)))
            return bind;
    return BIND_DEFAULT;
}

/* Takes OBJECT[:MODIFIER...]. What the modifiers allow is always allowed here. */
static void bind_to_parse(struct options *options, const char *value)
{
    char copy[POLICY_MAX], *rest = policy_copy(copy, "--bind-to", value);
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
    char copy[POLICY_MAX], *rest = policy_copy(copy, "--map-by", value);
    const char *object = strsep(&rest, ":"), *count = NULL;
    int per_object = 0;
    if (!strcasecmp(object, "ppr")) {
        per_object = count_parse("PEs in ppr:N", count = strsep(&rest, ":"));
        object = rest ? strsep(&rest, ":") : "";
    }
    bool by_node = !strcasecmp(object, "node");
    bool plain = by_node || (!per_object && (!*object || !strcasecmp(object, "slot")));
    bool known = plain || object_parse(object) > BIND_NONE;
    for (const char *word; (word = strsep(&rest, ":,"));) {
        if (!strncasecmp(word, "pe=", strlen("pe=")) && !options->binding.cores_per_pe)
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
    if (by_node && per_object)
        per_host_set(options, count);
    options->by_part = !plain && (per_object || object_parse(object) > BIND_CORE);
    options->map_by = plain && !options->binding.cores_per_pe ? NULL : value;
}

/* Open MPI finds the parameter in the environment too, which is how it gets there under srun. */
static void mca_add(struct options *options, const char *name, const char *value)
{
    if (*name == '-' || !*name || strchr(name, '='))
        refuse("--mca needs NAME VALUE, not '%s'", name);
    words_add(&options->mca, "--mca");
    words_add(&options->mca, "%s", name);
    words_add(&options->mca, "%s", value);
    static struct words names;
    words_add(&names, "OMPI_MCA_%s", name);
    variable_set(names.list[names.count - 1], value);
}

static void option_apply(struct options *options, enum option_id id, const char *value,
                         const char *second_value)
{
    switch (id) {
    case NPES:
        options->npes = count_parse("PEs", value);
        remember("the number of PEs", value);
        break;
    case EXPORT: export(options, value); break;
    case SPARES:
        if (!settings_parse_int(value, 0, SPARES_MAX, &options->spares))
            refuse("the number of spares is '%s'; it must be 0 to %d", value, SPARES_MAX);
        remember("the number of spares", value);
        break;
    case CHECK: set("ISOMEM_CHECK", "on"); break;
    case SEED:
        set("ISOMEM_CHECK", "on");
        set("ISOMEM_CHECK_SEED", value);
        break;
    case CHIP: set("ISOMEM_CHECK_CHIP", value); break;
    case PROFILE: set("ISOMEM_PROFILE", "on"); break;
    case PROFILE_HTML: set("ISOMEM_PROFILE_HTML", value); break;
    case TRACE: set("ISOMEM_TRACE", value); break;
    case HOST: hosts_add_list(&options->hosts, value); break;
    case HOSTFILE: hosts_add_file(&listed, value); break;
    case PER_HOST: per_host_set(options, value); break;
    case MAP_BY: map_by_parse(options, value); break;
    case BIND_TO: bind_to_parse(options, value); break;
    case NO_BIND: bind_to_parse(options, "none"); break;
    case OVERSUBSCRIBE: options->binding.oversubscribe = true; break;
    case AS_ROOT: options->as_root = true; break;
    case MCA: mca_add(options, value, second_value); break;
    case VERSION: print_and_exit("oshrun (isomem) " ISOMEM_VERSION "\n");
    case HELP: print_and_exit(usage);
    }
}

/* getopt also takes abbreviations, so it would read mpirun's -v as --version, and -nolocal as -n.
 */
static bool is_written_out(const char *word, int id, int index)
{
    if (id == '?' || id == ':')
        return optopt == NPES || optopt == PER_HOST || optopt > UCHAR_MAX;
    if (index < 0)
        return !word[2] || isdigit((unsigned char)word[2]);
    return strcspn(word + 1 + (word[1] == '-'), "=") == strlen(flags[index].name);
}

/* Takes the option at `optind`. Returns false if there is none. */
static bool option_parse(struct options *options, int argc, char **argv)
{
    const char *word = argv[optind];
    int index = -1, id = getopt_long_only(argc, argv, letters, flags, &index);
    if (id == -1)
        return false;
    if (!is_written_out(word, id, index))
        refuse("unknown option %s", word);
    if (id == '?')
        refuse("%s takes no value", word);
    if (id == ':' || (id == MCA && optind == argc))
        refuse("%s needs %s", word, id == MCA || optopt == MCA ? "a name and a value" : "a value");
    /* Before a program, -h was meant as something else, and nothing would be run. */
    if (id == HELP && !strcmp(flags[index].name, "h") && optind < argc)
        refuse("unknown option %s; for --help, write it out or give it alone", word);
    option_apply(options, (enum option_id)id, optarg, id == MCA ? argv[optind++] : NULL);
    return true;
}

static void place_on_hosts(struct options *options)
{
    struct hosts *hosts = &options->hosts;
    if (!hosts->count)
        *hosts = listed;
    else if (listed.count)
        hosts_choose(hosts, &listed);
    bool per_object = options->by_part && !strncasecmp(options->map_by, "ppr", 3);
    if (per_object && options->per_host)
        refuse("--map-by %s and -N both say how many PEs a host gets; give one", options->map_by);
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

static bool is_executable(const char *path)
{
    struct stat file;
    return !stat(path, &file) && S_ISREG(file.st_mode) && !access(path, X_OK);
}

static bool is_program(const char *word)
{
    char path[PATH_MAX];
    for (const char *folder = getenv("PATH"); folder && *folder && !strchr(word, '/');
         folder += *folder == ':') {
        int length = (int)strcspn(folder, ":");
        snprintf(path, sizeof path, "%.*s/%s", length, folder, word);
        if (is_executable(path))
            return true;
        folder += length;
    }
    return is_executable(word);
}

/* Other launchers start a second program after a colon. Here it would become arguments. */
static void refuse_second_program(char **command)
{
    for (char **word = command + 1; word[0] && word[1]; word++)
        if (!strcmp(word[0], ":") && (*word[1] == '-' || is_program(word[1])))
            refuse("': %s' would start a second program, but all PEs run the same one; let it "
                   "choose its work by shmem_my_pe(). If these are its arguments, put -- before it",
                   word[1]);
}

void options_parse(struct options *options, int argc, char **argv)
{
    int end = optind;
    while (optind < argc && option_parse(options, argc, argv))
        end = optind;
    bool is_literal = optind > end; /* getopt has skipped a "--" */
    options->command = argv + MIN(optind, argc);
    if (!*options->command)
        refuse(options->npes
                   ? "name the program to run"
                   : "say how many PEs to start, with -np N, and name the program to run");
    if (!is_literal)
        refuse_second_program(options->command);
    for (size_t i = 0; i < options->exported.count; i++)
        if (!getenv(options->exported.list[i]))
            note_unused("-x %s has no effect, as that variable is not set",
                        options->exported.list[i]);
    place_on_hosts(options);
}
