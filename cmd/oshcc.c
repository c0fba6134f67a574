/* oshcc and oshc++: run the compiler with what it needs to find isomem. */
#include "base/error.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef FOR_CXX
#define NAME "oshc++"
#define VARIABLE "SHMEM_CXX"
#define COMPILER "c++"
#else
#define NAME "oshcc"
#define VARIABLE "SHMEM_CC"
#define COMPILER "cc"
#endif

static const char usage[] =
    "Usage: " NAME " [--check] [--show] COMPILER-ARGUMENT...\n"
    "Compiles and links a program with isomem.\n\n"
    "  --check  build a program that checks itself, and reports its data races\n"
    "  --show   print the compiler's command line instead of running it\n"
    "  --help   print this text\n\n"
    "The compiler is " COMPILER ", or the command in the variable " VARIABLE ".\n";

static bool is_one_of(const char *word, const char *const *words)
{
    while (*words && strcmp(word, *words) != 0)
        words++;
    return *words;
}

/* Paths are relative to this program, so that an installation can be moved. */
static char *beside_us(const char *relative)
{
    char path[2 * PATH_MAX];
    char *found = realpath("/proc/self/exe", path);
    if (found) {
        snprintf(strrchr(path, '/'), PATH_MAX, "/%s", relative);
        found = realpath(path, NULL);
    }
    if (!found) {
        fprintf(stderr, NAME ": cannot find %s; install isomem again\n", path);
        exit(EXIT_FAILURE);
    }
    return found;
}

static void show(const char **command)
{
    for (; *command; command++)
        printf(strpbrk(*command, " \t") ? "'%s'%c" : "%s%c", *command, command[1] ? ' ' : '\n');
}

/* -Wp gets the instrumentation past the driver, which would link the sanitizer's own library. The
 * rest keeps accesses and calls where the checker can see them, and on their own lines. */
static const char *const check_compiling[] = {"-Wp,-fsanitize=thread",
                                              "-g",
                                              "-fno-builtin",
                                              "-U_FORTIFY_SOURCE",
                                              "-fno-tree-vectorize",
                                              "-fno-tree-slp-vectorize",
                                              "-fno-optimize-sibling-calls",
                                              "-DISOMEM_NO_INLINE"};

/* clang gives no line to code that it has merged from two. */
static const char check_clang[] =
    "-Wp,-mllvm,-enable-tail-merge=false,-mllvm,-simplifycfg-sink-common=false";

static const char **add_check_linking(const char **next, const char *library)
{
    static char options[PATH_MAX + 32];
    snprintf(options, sizeof options, "@%s/isomem/race.options", library);
    *next++ = options;
    *next++ = "-lisomem_race";
    return next;
}

int main(int argc, char **argv)
{
    static const char *const no_link[] = {"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", NULL};
    static const char *const show_words[] = {"--show", "-show", "--showme", NULL};
    if (argc == 2 && !strcmp(argv[1], "--help"))
        return fputs(usage, stdout) < 0;

    /* Such as "ccache gcc -m64": split at spaces, and never given to a shell. */
    static char compiler[PATH_MAX], *include, *library;
    static const char **command;
    snprintf(compiler, sizeof compiler, "%s", getenv(VARIABLE) ? getenv(VARIABLE) : "");
    bool is_clang = strstr(compiler, "clang");
    command = error_calloc(strlen(compiler) + (size_t)argc + 64, sizeof *command, NAME);
    const char **next = command;
    for (char *word = strtok(compiler, " \t\r\n"); word; word = strtok(NULL, " \t\r\n"))
        *next++ = word;
    if (next == command)
        *next++ = COMPILER;
    /* Ahead of the system's folders, where another OpenSHMEM may have its headers. */
    *next++ = "-I";
    *next++ = include = beside_us(INCLUDE_FROM_BIN);

    bool showing = false, linking = true, has_input = false, checking = false;
    for (int i = 1; i < argc; i++) {
        if (is_one_of(argv[i], show_words)) {
            showing = true;
            continue;
        }
        if (!strcmp(argv[i], "--check")) {
            checking = true;
            continue;
        }
        linking &= !is_one_of(argv[i], no_link);
        has_input |= argv[i][0] != '-' || !argv[i][1];
        *next++ = argv[i];
    }
    for (size_t i = 0; checking && i < COUNT_OF(check_compiling); i++)
        *next++ = check_compiling[i];
    if (checking && is_clang)
        *next++ = check_clang;
    if (linking && (has_input || showing)) {
        library = beside_us(LIB_FROM_BIN);
        next = checking ? add_check_linking(next, library) : next;
        const char *link[] = {"-L",       library, "-Xlinker", "-rpath",
                              "-Xlinker", library, "-lisomem", "-pthread"};
        memcpy(next, link, sizeof link);
    }
    if (showing) {
        show(command);
        return EXIT_SUCCESS;
    }
    execvp(command[0], (char **)command);
    fprintf(stderr, NAME ": cannot run %s: %s; install it, or name a compiler in " VARIABLE "\n",
            command[0], strerror(errno));
    return 127;
}
