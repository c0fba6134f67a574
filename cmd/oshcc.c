/* oshcc and oshc++: run the compiler with what it needs to find isomem. */
#include "base/system.h"
#include "words.h"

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
    "Usage: %s [--check | --emulate] [--show] COMPILER-ARGUMENT...\n"
    "Compiles and links a program with isomem.\n\n"
    "  --check           build a program that checks itself, and reports its data races\n"
    "  --emulate         build CUDA source with clang, for a GPU that the CPU emulates\n"
    "  --show            print the compiler's command line instead of running it\n"
    "  --showme:compile  print only the flags for compiling\n"
    "  --showme:link     print only the flags for linking\n"
    "  --help            print this text\n\n"
    "The compiler is " COMPILER ", or the command in the variable " VARIABLE ".\n";

static bool is_one_of(const char *word, const char *const *words)
{
    while (*words && strcmp(word, *words) != 0)
        words++;
    return *words;
}

/* Paths are relative to this program, so that an installation can be moved. The result
 * lasts until the next call. */
static const char *beside_us(const char *relative)
{
    static char resolved[PATH_MAX];
    char path[2 * PATH_MAX];
    if (!system_executable(path)) {
        fprintf(stderr, NAME ": cannot find its own file: %s\n", strerror(errno));
        exit(EXIT_FAILURE);
    }
    snprintf(strrchr(path, '/'), PATH_MAX, "/%s", relative);
    if (!realpath(path, resolved)) {
        fprintf(stderr, NAME ": cannot find %s; install isomem again\n", path);
        exit(EXIT_FAILURE);
    }
    return resolved;
}

static int finish_output(void)
{
    if (!fflush(stdout) && !ferror(stdout))
        return EXIT_SUCCESS;
    fprintf(stderr, NAME ": cannot write to standard output: %s\n", strerror(errno));
    return EXIT_FAILURE;
}

static int show(const struct words *words)
{
    words_print(words, stdout);
    return finish_output();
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

/* Such as "ccache gcc -m64": split at spaces, and never given to a shell. */
static void add_compiler(struct words *words)
{
    static const char spaces[] = " \t\r\n";
    const char *at = getenv(VARIABLE);
    while (at && *(at += strspn(at, spaces))) {
        int length = (int)strcspn(at, spaces);
        words_add(words, "%.*s", length, at);
        at += length;
    }
    if (!words->count)
        words_add(words, COMPILER);
}

/* It takes a compiler's arguments, and runs clang. */
static void add_emulating_compiler(struct words *words)
{
    words_add(words, "%s/isomem/emulator/compile", beside_us(LIB_FROM_BIN));
    if (!access(words->list[0], X_OK))
        return;
    fputs(NAME ": this build has no emulated GPU; install clang and g++, and build isomem again\n",
          stderr);
    exit(EXIT_FAILURE);
}

static void add_check_compiling(struct words *words)
{
    const char *compiler = getenv(VARIABLE);
    for (size_t i = 0; i < COUNT_OF(check_compiling); i++)
        words_add(words, "%s", check_compiling[i]);
    if (compiler && strstr(compiler, "clang"))
        words_add(words, "%s", check_clang);
}

/* Its library has the same entry points as the checker's. */
static bool has_thread_sanitizer(const struct words *words)
{
    for (char *const *word = words->list; *word; word++)
        if (!strncmp(*word, "-fsanitize=", strlen("-fsanitize=")) && strstr(*word, "thread"))
            return true;
    return false;
}

static void add_linking(struct words *words, bool checking, bool is_static)
{
    const char *library = beside_us(LIB_FROM_BIN);
    if (checking) {
        words_add(words, "@%s/isomem/race.options", library);
        words_add(words, "-lisomem_race");
    }
    words_add(words, "-L%s", library);
    if (is_static) {
        /* A run path would crash a static PIE as it starts. The index of the unwind tables lets the
         * library see whether a signal handler has called exit(). */
        words_add(words, "-Wl,--eh-frame-hdr");
    } else if (strchr(library, ',')) {
        /* Build systems understand -Wl best, but it would split the path at a comma. */
        words_add(words, "-Xlinker");
        words_add(words, "-rpath=%s", library);
    } else {
        words_add(words, "-Wl,-rpath,%s", library);
    }
    words_add(words, "-lisomem");
    words_add(words, "-pthread");
}

/* gcc takes CUDA source for a linker script, and complains of its syntax. This is only a hint,
 * because the default compiler may be one that knows CUDA. */
static void hint_at_cuda_source(char **argv)
{
    const char *compiler = getenv(VARIABLE);
    if (compiler && *compiler)
        return;
    for (char **word = argv + 1; *word && strncmp(*word, "-x", 2) != 0; word++) {
        const char *ending = strrchr(*word, '.');
        if (ending && !strcmp(ending, ".cu") && **word != '-') {
            fprintf(stderr,
                    NAME ": %s is CUDA source; add --emulate to run it without a GPU, or build it "
                         "with nvcc\n",
                    *word);
            return;
        }
    }
}

/* Answers Open MPI's --showme:PART, which build systems ask. */
static int show_part(const char *part, bool checking, bool is_static)
{
    static struct words words;
    if (!strcmp(part, "compile")) {
        words_add(&words, "-I%s", beside_us(INCLUDE_FROM_BIN));
        if (checking)
            add_check_compiling(&words);
    } else if (!strcmp(part, "link")) {
        add_linking(&words, checking, is_static);
    } else if (!strcmp(part, "command")) {
        add_compiler(&words);
    } else if (!strcmp(part, "incdirs")) {
        words_add(&words, "%s", beside_us(INCLUDE_FROM_BIN));
    } else if (!strcmp(part, "libdirs")) {
        words_add(&words, "%s", beside_us(LIB_FROM_BIN));
    } else if (!strcmp(part, "libs")) {
        words_add(&words, "isomem");
    } else if (!strcmp(part, "version")) {
        puts(NAME ": isomem " ISOMEM_VERSION);
    } else {
        fprintf(stderr,
                NAME ": unknown option --showme:%s; the parts are compile, link, command, "
                     "incdirs, libdirs, libs and version\n",
                part);
        return 2;
    }
    return show(&words);
}

int main(int argc, char **argv)
{
    static const char *const no_link[] = {"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only", NULL};
    static const char *const show_words[] = {"--show", "-show", "--showme", "-showme", NULL};
    static const char *const static_words[] = {"-static", "--static", "-static-pie", "--static-pie",
                                               NULL};
    if (argc == 2 && !strcmp(argv[1], "--help")) {
        printf(usage, program_invocation_short_name);
        return finish_output();
    }
    static struct words command;
    bool emulating = is_one_of("--emulate", (const char *const *)argv);
    if (emulating && is_one_of("--check", (const char *const *)argv)) {
        fputs(NAME ": --emulate needs no --check; give that to oshrun instead\n", stderr);
        return 2;
    }
    (emulating ? add_emulating_compiler : add_compiler)(&command);
    /* Ahead of the system's folders, where another OpenSHMEM may have its headers. */
    words_add(&command, "-I");
    words_add(&command, "%s", beside_us(INCLUDE_FROM_BIN));

    bool showing = false, linking = true, has_input = false, checking = false, is_static = false;
    const char *part = NULL;
    for (int i = 1; i < argc; i++) {
        const char *word = argv[i];
        if (is_one_of(word, show_words)) {
            showing = true;
        } else if (!strncmp(word + !strncmp(word, "--", 2), "-showme:", strlen("-showme:"))) {
            part = strchr(word, ':') + 1;
        } else if (!strcmp(word, "--check")) {
            checking = true;
        } else if (strcmp(word, "--emulate") != 0) {
            linking &= !is_one_of(word, no_link);
            is_static |= is_one_of(word, static_words);
            has_input |= word[0] != '-' || !word[1];
            words_add(&command, "%s", word);
        }
    }
    if (checking && has_thread_sanitizer(&command)) {
        fputs(NAME ": --check cannot be combined with -fsanitize=thread; build the program once "
                   "with each\n",
              stderr);
        return 2;
    }
    if (part)
        return show_part(part, checking, is_static);
    if (checking)
        add_check_compiling(&command);
    if (linking && (has_input || showing))
        add_linking(&command, checking, is_static);
    if (showing)
        return show(&command);
    if (!emulating)
        hint_at_cuda_source(argv);
    execvp(command.list[0], command.list);
    fprintf(stderr, NAME ": cannot run %s: %s; install it, or name a compiler in " VARIABLE "\n",
            command.list[0], strerror(errno));
    return 127;
}
