/* What programs and scripts written for a release depend on. The lists in this folder only grow: a
 * failure here means that the change would break such a program. */
#include "check/hooks.h"
#include "listed.h"

#include <dlfcn.h>
#include <isomem/cuda/view.h>
#include <isomem/fast.h>
#include <shmemx.h>
#include <shmemx_cuda.h>
#if WITH_ACLSHMEM
#include <aclshmem.h>
#include <ccu.h>
#endif

#define OSHRUN (BIN_DIR "/oshrun")
#define OSHINFO (BIN_DIR "/oshinfo")

static void need_symbol(void *library, const char *name)
{
    if (!dlvsym(library, name, "ISOMEM_0.1"))
        fail_msg("%s@ISOMEM_0.1 is no longer exported", name);
}

/* Returns how many it checked. The lists leave out the profiling twin of each shmem_ routine. */
static int need_symbols(const char *list)
{
    void *library = dlopen(LIBRARY, RTLD_NOW);
    FILE *file = fopen(text_of(LISTS "/%s", list), "re");
    assert_true(library && file);
    int count = 0;
    for (char name[128]; fscanf(file, "%127s", name) == 1; count++) {
        need_symbol(library, name);
        if (strstr(name, "shmem_") == name)
            need_symbol(library, text_of("p%s", name));
    }
    fclose(file);
    return count;
}

LISTED_TEST(symbols_keep_their_version)
{
    assert_true(need_symbols("openshmem.symbols") >= 2082);
    if (WITH_ACLSHMEM)
        assert_true(need_symbols("aclshmem.symbols") >= 841);
}

struct fact {
    const char *what;
    long long now, released;
};

#define TYPE(type, size, alignment)                                                                \
    {"the size of " #type, sizeof(type), size},                                                    \
        {"the alignment of " #type, _Alignof(type), alignment},
/* The library alone allocates such a type, so fields may be added at its end. */
#define GROWING(type, size, alignment)                                                             \
    {"the released part of " #type, sizeof(type) < (size) ? sizeof(type) : (size), size},          \
        {"the alignment of " #type, _Alignof(type), alignment},
#define FIELD(type, name, offset, size)                                                            \
    {"the offset of " #name " in " #type, offsetof(type, name), offset},                           \
        {"the size of " #name " in " #type, sizeof(__typeof__(((type *)0)->name)), size},
#define VALUE(name, value) {#name, (intptr_t)(name), value},

/* A new field takes the place of reserved words, and moves nothing. */
LISTED_TEST(layouts_and_constants_are_unchanged)
{
    const struct fact facts[] = {
#include "openshmem.def"
#if WITH_ACLSHMEM
#include "aclshmem.def"
#endif
    };
    for (const struct fact *fact = facts; fact < facts + COUNT_OF(facts); fact++)
        if (fact->now != fact->released)
            fail_msg("%s is %lld, but was %lld", fact->what, fact->now, fact->released);
}

/* A released program has its own copy of the inline calls, which this one imitates. */
SCENARIO(use_the_inline_record)
{
    static long global;
    shmem_init();
    long *objects[] = {shmem_calloc(1, sizeof(long)), &global};
    const struct isomem_fast_range *ranges[] = {&isomem_fast_1.heap, &isomem_fast_1.globals};
    CHECK(isomem_fast_1.first_pe == 0 && isomem_fast_1.pes == 2);
    for (int i = 0; i < 2; i++) {
        size_t offset = (uintptr_t)objects[i] - ranges[i]->start;
        size_t peer = (size_t)(1 - shmem_my_pe());
        CHECK(offset < ranges[i]->bytes);
        *(long *)(ranges[i]->mapped + peer * ranges[i]->stride + offset) = 10 + shmem_my_pe();
        shmem_barrier_all();
        CHECK_EQUAL(*objects[i], 10 + peer);
    }
    shmem_finalize();
}

LISTED_TEST(the_inline_record_means_the_same)
{
    assert_clean(job_run(2, "use_the_inline_record", NULL));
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
    {"ISOMEM_NODE_SIZE", "2"},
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
    for (const struct setting *setting = settings; setting < settings + COUNT_OF(settings);
         setting++) {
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
    for (size_t i = 0; i < COUNT_OF(counts); i++)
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
