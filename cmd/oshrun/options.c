#include "options.h"

#include "base/settings.h"
#include "boot/neighbours.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "Usage: oshrun -np N [OPTION...] PROGRAM [ARGUMENT...]\n"
    "Runs N copies of PROGRAM on this machine, as the PEs of one job.\n\n"
    "  -np N, -n N     the number of PEs, 1 to 1024\n"
    "  --no-bind       do not give each PE cores of its own\n"
    "  -x NAME=VALUE   set an environment variable for the PEs\n"
    "  --check         report the program's mistakes, and deliver its operations late\n"
    "  --seed N        check, with another order of delivery; 0 delivers at once\n"
    "  --chip NAME     check, and report what A2, A3 or Ascend950 would refuse\n"
    "  --trace FILE    write all operations and waits to FILE, for Perfetto\n"
    "  --version       print the version\n"
    "  --help          print this text\n\n"
    "PE 0 reads standard input. The exit status is that of the first PE to fail.\n"
    "oshinfo lists the settings.\n";

static _Noreturn PRINTF_LIKE(1, 2) void refuse(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    fputs("oshrun: ", stderr);
    vfprintf(stderr, format, values);
    fputs("; see oshrun --help\n", stderr);
    va_end(values);
    exit(2);
}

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

enum action { NPES, EXPORT, NO_BIND, CHECK, SEED, CHIP, TRACE, VERSION, HELP };

/* Each takes one dash or two. getopt would take any prefix, and so -hostfile for -h. */
static const struct flag {
    const char *name;
    enum action action;
    bool has_value;
    size_t shortest; /* its shortest abbreviation, or 0 if it has none */
} flags[] = {
    {"np", NPES, true, 1},      {"x", EXPORT, true, 0},   {"no-bind", NO_BIND, false, 2},
    {"check", CHECK, false, 3}, {"seed", SEED, true, 1},  {"chip", CHIP, true, 3},
    {"trace", TRACE, true, 1},  {"help", HELP, false, 1}, {"version", VERSION, false, 1},
};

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
    if ((word[1] == 'n' && isdigit((unsigned char)*rest)) ||
        (word[1] == 'x' && (name[length] || isupper((unsigned char)*rest) || getenv(rest)))) {
        *value = rest;
        return flag_named(name, 1);
    }
    refuse("unknown option %s", word);
}

/* A bare name is how other launchers are told to pass a variable on. We pass all. */
static void export(const char *assignment)
{
    if (!*assignment || *assignment == '=' || *assignment == '-')
        refuse("-x needs NAME=VALUE or NAME, not '%s'", assignment);
    if (strchr(assignment, '='))
        putenv((char *)assignment);
}

static void flag_apply(struct options *options, enum action action, const char *value)
{
    switch (action) {
    case NPES:
        if (!settings_parse_int(value, 1, NEIGHBOURS_MAX, &options->npes))
            refuse("the number of PEs is '%s'; it must be 1 to %d", value, NEIGHBOURS_MAX);
        break;
    case EXPORT: export(value); break;
    case NO_BIND: options->bind = false; break;
    case CHECK: set("ISOMEM_CHECK", "on"); break;
    case SEED:
        set("ISOMEM_CHECK", "on");
        set("ISOMEM_CHECK_SEED", value);
        break;
    case CHIP: set("ISOMEM_CHECK_CHIP", value); break;
    case TRACE: set("ISOMEM_TRACE", value); break;
    case VERSION: print_and_exit("oshrun (isomem) " ISOMEM_VERSION "\n");
    case HELP: print_and_exit(usage);
    }
}

/* Returns the word after the option. */
static char **option_parse(struct options *options, char **next)
{
    const char *word = *next++, *value;
    const struct flag *flag = flag_find(word, &value);
    if (value && !flag->has_value)
        refuse("%s takes no value", word);
    if (!value && flag->has_value && !(value = *next++))
        refuse("%s needs a value", word);
    /* Before a program, -v and -h were meant as something else, and nothing would be run. */
    if ((flag->action == VERSION || flag->action == HELP) && *next && !strstr(word, flag->name))
        refuse("unknown option %s; for --%s, write it out or give it alone", word, flag->name);
    flag_apply(options, flag->action, value ? value : "");
    return next;
}

struct options options_parse(int argc, char **argv)
{
    struct options options = {.bind = true};
    char **next = argv + (argc > 0);
    while (*next && **next == '-' && (*next)[1] && strcmp(*next, "--") != 0)
        next = option_parse(&options, next);
    next += *next && !strcmp(*next, "--");
    if (!options.npes)
        refuse("say how many PEs to start, with -np N before the program");
    if (!*next)
        refuse("name the program to run");
    options.command = next;
    return options;
}
