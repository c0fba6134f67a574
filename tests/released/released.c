/* Source and scripts that follow the manual of a release keep working. The lists here only grow: a
 * failure means that the change would break such a program. Binaries have no such promise. */
#include "listed.h"

#include <limits.h>

#define OSHCC (BIN_DIR "/oshcc")
#define OSHRUN (BIN_DIR "/oshrun")
#define OSHINFO (BIN_DIR "/oshinfo")

/* Builds a source file, and runs it on two PEs. */
static struct process *build_and_run(const char *source, const char *program)
{
    struct process *compiler = process_run(WORDS(OSHCC, "-O2", source, "-o", program),
                                           WORDS("SHMEM_CC=" COMPILER " " SANITIZE));
    if (compiler->status)
        fail_msg("%s", compiler->err);
    return process_run(WORDS(OSHRUN, "-np", "2", program), NULL);
}

/* A list has a routine as name(), a field as type.field, and any other name as it is. */
static void write_use(FILE *source, char *name, int number)
{
    char *field = name, *first = strsep(&field, ".(");
    fprintf(source, "#ifndef %s\n", first);
    if (!field)
        fprintf(source, "__typeof__(%s) *use_%d;\n", first, number);
    else if (*field == ')')
        fprintf(source, "void *use_%d = (void *)%s;\n", number, first);
    else
        fprintf(source, "int use_%d = sizeof(((%s *)0)->%s);\n", number, first, field);
    fprintf(source, "#endif\n");
}

/* Builds a program that uses each name of a list, and returns how many there are. */
static int use_names(const char *list, const char *const *headers)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, OUTPUT "/%s.c", list);
    FILE *names = fopen(text_of(SOURCES "/%s.names", list), "re"), *source = fopen(path, "we");
    assert_true(names && source);
    for (; *headers; headers++)
        fprintf(source, "#include <%s>\n", *headers);
    int count = 0;
    for (char name[128]; fscanf(names, "%127s", name) == 1; count++)
        write_use(source, name, count);
    fprintf(source, "int main(void) { return 0; }\n");
    assert_false(fclose(names) | fclose(source));
    assert_clean(build_and_run(path, text_of(OUTPUT "/%s", list)));
    return count;
}

LISTED_TEST(the_names_of_openshmem_and_shmemx_compile_and_link)
{
    assert_true(use_names("openshmem", WORDS("shmemx.h", "pshmem.h", "shmemx_cuda.h")) >= 2091);
}

LISTED_TEST(the_names_of_aclshmem_and_ccu_compile_and_link)
{
    SKIP_IF(!WITH_ACLSHMEM, "these interfaces are not built");
    assert_true(use_names("aclshmem", WORDS("aclshmem.h", "ccu.h")) >= 1046);
}

LISTED_TEST(a_program_that_follows_the_manual_builds_and_runs)
{
    struct process *job = build_and_run(SOURCES "/manual.c", OUTPUT "/manual");
    assert_clean(job);
    assert_int_equal(count_text(job->out, "all is right"), 2);
}

LISTED_TEST(a_binary_of_an_earlier_release_does_not_find_this_library)
{
    struct process *reader = process_run(WORDS("readelf", "-d", LIBRARY), NULL);
    assert_contains(reader->out, "[libisomem.so.");
    assert_null(strstr(reader->out, "[libisomem.so.0]"));
}

static const struct setting {
    const char *name, *value;
} settings[] = {
    {"SHMEM_SYMMETRIC_SIZE", "1.5G"},
    {"SMA_SYMMETRIC_SIZE", "77m"},
    {"SHMEM_VERSION", "anything"},
    {"SMA_VERSION", "1"},
    {"SHMEM_INFO", "1"},
    {"SMA_INFO", "1"},
    {"SHMEM_DEBUG", "1"},
    {"SMA_DEBUG", "1"},
    {"SHMEM_UID_SESSION_ID", "127.0.0.1:7000"},
    {"ISOMEM_SPARSE_HEAP", "yes"},
    {"ISOMEM_ENGINE_THREAD", "auto"},
    {"ISOMEM_ADDRESS", "tcp://127.0.0.1:7000"},
    {"ISOMEM_PE", "0"},
    {"ISOMEM_NPES", "1"},
    {"ISOMEM_JOB_KEY", "secret"},
    {"ISOMEM_INIT_TIMEOUT", "0.5"},
    {"ISOMEM_LINK_TIMEOUT", "30s"},
    {"ISOMEM_NETWORK", "tcp"},
    {"ISOMEM_NODE_SIZE", "2"},
    {"ISOMEM_RDMA", "off"},
    {"ISOMEM_RUN_ALONE", "on"},
    {"ISOMEM_HANG_TIMEOUT", "0"},
    {"ISOMEM_HANG_ABORT", "true"},
    {"ISOMEM_CHECK", "on"},
    {"ISOMEM_CHECK_SEED", "7"},
    {"ISOMEM_CHECK_CHIP", "Ascend950"},
    {"ISOMEM_TRACE", "trace.json"},
    {"ISOMEM_CUDA_TIMEOUT", "5"},
};

/* No setting takes a text this long, so a complaint shows that the library reads the name. */
LISTED_TEST(settings_are_still_read)
{
    for (const struct setting *setting = settings;
         setting < settings + sizeof settings / sizeof *settings; setting++) {
        const char *name = setting->name;
        assert_clean(process_run(WORDS(OSHINFO), WORDS(text_of("%s=%s", name, setting->value))));
        assert_reported(process_run(WORDS(OSHINFO), WORDS(text_of("%s=x%400s", name, "x"))), name);
    }
}

/* Each PE prints the variable through which the flag acts. */
static void check_flag(const char *flag, const char *value, const char *variable,
                       const char *wanted)
{
    struct process *job =
        process_run(value ? WORDS(OSHRUN, "-np", "1", flag, value, "printenv", variable)
                          : WORDS(OSHRUN, "-np", "1", flag, "printenv", variable),
                    NULL);
    assert_clean(job);
    assert_string_equal(job->out, text_of("%s\n", wanted));
}

LISTED_TEST(oshrun_keeps_its_flags)
{
    static const char *const counts[] = {"-np", "--np", "-n"};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++)
        assert_string_equal(
            process_run(WORDS(OSHRUN, counts[i], "2", "printenv", "ISOMEM_NPES"), NULL)->out,
            "2\n2\n");
    check_flag("-x", "A=b c", "A", "b c");
    check_flag("-x", "PATH", "ISOMEM_PE", "0");
    check_flag("--seed=3", NULL, "ISOMEM_CHECK", "on");
    /* A long flag takes one dash or two. */
    for (const char *dashes = "--"; *dashes; dashes++) {
        check_flag(text_of("%sno-bind", dashes), NULL, "ISOMEM_PE", "0");
        check_flag(text_of("%scheck", dashes), NULL, "ISOMEM_CHECK", "on");
        check_flag(text_of("%sseed", dashes), "0", "ISOMEM_CHECK_SEED", "0");
        check_flag(text_of("%schip", dashes), "A2", "ISOMEM_CHECK_CHIP", "A2");
        check_flag(text_of("%strace", dashes), "/dev/null", "ISOMEM_TRACE", "/dev/null");
        assert_contains(process_run(WORDS(OSHRUN, text_of("%sversion", dashes)), NULL)->out,
                        "oshrun (isomem) ");
        assert_contains(process_run(WORDS(OSHRUN, text_of("%shelp", dashes)), NULL)->out, "Usage");
    }
    assert_contains(process_run(WORDS(OSHRUN, "-h"), NULL)->out, "Usage");
}
