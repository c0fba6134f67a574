#include "options.h"

#include "base/settings.h"
#include "boot/neighbours.h"

#include <getopt.h>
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

struct options options_parse(int argc, char **argv)
{
    static const struct option known[] = {
        {"np", required_argument, NULL, 'n'},
        {"no-bind", no_argument, NULL, 'b'},
        {"check", no_argument, NULL, 'c'},
        {"seed", required_argument, NULL, 's'},
        {"chip", required_argument, NULL, 'C'},
        {"trace", required_argument, NULL, 't'},
        {"version", no_argument, NULL, 'V'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct options options = {.bind = true};
    for (int option; (option = getopt_long_only(argc, argv, "+:n:x:h", known, NULL)) != -1;) {
        switch (option) {
        case 'n':
            if (!settings_parse_int(optarg, 1, NEIGHBOURS_MAX, &options.npes))
                refuse("the number of PEs is '%s'; it must be 1 to %d", optarg, NEIGHBOURS_MAX);
            break;
        case 'x':
            /* A bare name is how other launchers are told to pass a variable on. We pass all. */
            if (strchr(optarg, '='))
                putenv(optarg);
            break;
        case 'b': options.bind = false; break;
        case 'c': set("ISOMEM_CHECK", "on"); break;
        case 's':
            set("ISOMEM_CHECK", "on");
            set("ISOMEM_CHECK_SEED", optarg);
            break;
        case 'C': set("ISOMEM_CHECK_CHIP", optarg); break;
        case 't': set("ISOMEM_TRACE", optarg); break;
        case 'V': exit(puts("oshrun (isomem) " ISOMEM_VERSION) < 0);
        case 'h': exit(fputs(usage, stdout) < 0);
        case ':': refuse("%s needs a value", argv[optind - 1]);
        default: refuse("unknown option %s", argv[optind - 1]);
        }
    }
    if (!options.npes)
        refuse("say how many PEs to start, with -np N before the program");
    if (optind == argc)
        refuse("name the program to run");
    options.command = argv + optind;
    return options;
}
