/* oshcc and oshinfo, and the ways in which programs are compiled, linked and loaded. */
#include "jobs.h"

#define OSHCC (BIN_DIR "/oshcc")
#define OSHCXX (BIN_DIR "/oshc++")
#define OSHINFO (BIN_DIR "/oshinfo")
#define ARCHIVE (LIBRARY_DIR "/libisomem.a")
#define SOURCE(name) (PROGRAMS "/" name)

static void build(const char *const *command)
{
    assert_false(chdir(OUTPUT));
    struct process *compiler =
        process_run(command, WORDS(text_of("SHMEM_CC=%s %s", COMPILER, SANITIZE)));
    if (compiler->status)
        fail_msg("%s", compiler->err);
}

#define BUILD(...) build(WORDS(OSHCC, "-O2", __VA_ARGS__))
#define RUN(...) process_run(WORDS(OSHRUN, "-np", "3", __VA_ARGS__), NULL)

LISTED_TEST(every_command_has_help)
{
    static const char *const names[] = {"oshrun", "oshcc", "oshc++", "oshCC", "oshcxx", "oshinfo"};
    for (int i = 0; i < 6; i++) {
        struct process *command =
            process_run(WORDS(text_of(BIN_DIR "/%s", names[i]), "--help"), NULL);
        assert_clean(command);
        assert_contains(command->out, text_of("Usage: %s", names[i]));
    }
}

LISTED_TEST(oshinfo_shows_settings_but_no_secret)
{
    struct process *info =
        process_run(WORDS(OSHINFO), WORDS("SHMEM_SYMMETRIC_SIZE=77M", "ISOMEM_JOB_KEY=hidden"));
    assert_clean(info);
    assert_contains(info->out, "OpenSHMEM 1.6", "SDMA", "77M", "ISOMEM_JOB_KEY");
    assert_null(strstr(info->out, "hidden"));
    assert_reported(process_run(WORDS(OSHINFO), WORDS("SHMEM_SYMMETRIC_SIZE=much")), "'much'");
    assert_int_equal(process_run(WORDS(OSHINFO, "--all"), NULL)->status, 2);
}

LISTED_TEST(oshcc_links_only_when_the_compiler_does)
{
    const char *const *compiler = WORDS("SHMEM_CC=my-cc  -m64");
    assert_contains(process_run(WORDS(OSHCC, "--show", "a b.c"), compiler)->out, "my-cc -m64 -I",
                    "'a b.c'", "-lisomem");
    assert_null(strstr(process_run(WORDS(OSHCC, "--show", "-c", "a.c"), NULL)->out, "-lisomem"));
    struct process *missing = process_run(WORDS(OSHCC, "a.c"), WORDS("SHMEM_CC=/absent/cc"));
    assert_contains(missing->err, "/absent/cc", "SHMEM_CC");
    assert_int_equal(missing->status, 127);
    assert_int_not_equal(process_run(WORDS(OSHCC, "/absent.c"), NULL)->status, 0);
}

LISTED_TEST(a_shell_reads_the_shown_command_back_unchanged)
{
    static const char alphabet[] = "a-= \t\n'\"\\$`*?;&|<>(){}[]#~!";
    const char *script = "eval \"$(\"$0\" --show -c \"$@\")\"";
    for (int round = 0; round < 20; round++) {
        char word[8] = "";
        for (uint64_t i = 0, length = draw(sizeof word); i < length; i++)
            word[i] = alphabet[draw(sizeof alphabet - 1)];
        struct process *shell = process_run(WORDS("bash", "-c", script, OSHCC, word, "-DA=\"b\""),
                                            WORDS("SHMEM_CC=printf <%s>"));
        assert_contains(shell->out, text_of("<-c><%s><-DA=\"b\">", word));
    }
}

LISTED_TEST(cuda_source_for_the_default_compiler_gets_a_hint)
{
    const char *hint = "absent.cu is CUDA source; add --emulate";
    assert_contains(process_run(WORDS(OSHCC, "absent.cu"), WORDS("SHMEM_CC="))->err, hint);
    assert_null(strstr(process_run(WORDS(OSHCC, "absent.cu"), WORDS("SHMEM_CC=true"))->err, hint));
    assert_null(
        strstr(process_run(WORDS(OSHCC, "-x", "c", "absent.cu"), WORDS("SHMEM_CC="))->err, hint));
}

LISTED_TEST(showme_gives_the_flags_for_a_plain_compiler)
{
    const char *script = "eval \"$SHMEM_CC $(\"$0\" --showme:compile) -c '$1' -o plain.o &&"
                         "$SHMEM_CC plain.o $(\"$0\" -showme:link) -o plain\"";
    build(WORDS("sh", "-c", script, OSHCC, SOURCE("globals.c")));
    assert_clean(RUN("./plain"));
    assert_null(strstr(process_run(WORDS(OSHCXX, "--showme:compile"), NULL)->out, "-lisomem"));
    assert_contains(process_run(WORDS(OSHCC, "--showme:link", "--check"), NULL)->out,
                    "isomem_race");
    assert_string_equal(
        process_run(WORDS(BIN_DIR "/oshCC", "--showme:command"), WORDS("SHMEM_CXX=my-c++ -m64"))
            ->out,
        "my-c++ -m64\n");
    assert_int_equal(process_run(WORDS(OSHCC, "--showme:all"), NULL)->status, 2);
}

LISTED_TEST(globals_work_inline_wherever_the_executable_lies)
{
    BUILD("-fPIE", "-pie", SOURCE("globals.c"), "-o", "pie");
    assert_clean(RUN("./pie"));
    BUILD("-fno-PIE", "-no-pie", "-Wl,-z,norelro", SOURCE("globals.c"), "-o", "fixed");
    assert_clean(RUN("./fixed"));
    BUILD(SOURCE("globals.c"), ARCHIVE, "-Wl,--as-needed", "-o", "archive");
    assert_clean(RUN("./archive", "fork"));
    assert_reported(RUN("sh", "-c", "[ $ISOMEM_PE = 2 ] && exec ./archive; exec ./pie"), "PE 2",
                    "same executable");
}

LISTED_TEST(the_static_library_links_with_lld)
{
    SKIP_IF(process_run(WORDS("ld.lld", "--version"), NULL)->status, "lld is not installed");
    BUILD("-fuse-ld=lld", SOURCE("globals.c"), ARCHIVE, "-Wl,--as-needed", "-o", "by-lld");
    assert_clean(RUN("./by-lld", "fork"));
}

LISTED_TEST(a_static_executable_works_but_may_not_fork)
{
    SKIP_IF(*SANITIZE, "sanitizers cannot be linked statically");
    BUILD("-static", SOURCE("globals.c"), "-o", "static");
    assert_clean(RUN("./static"));
    assert_reported(RUN("./static", "fork"), "fork", "-static");
}

LISTED_TEST(a_static_executable_may_end_without_finalize)
{
    SKIP_IF(*SANITIZE, "sanitizers cannot be linked statically");
    BUILD("-static", SOURCE("ends.c"), "-o", "ends-static");
    BUILD("-fPIE", "-static-pie", SOURCE("ends.c"), "-o", "ends-pie");
    BUILD("-c", SOURCE("ends.c"), "-o", "ends.o");
    build(WORDS(COMPILER, "-static", "ends.o", ARCHIVE, "-pthread", "-ldl", "-o", "ends-by-hand"));
    static const char *const programs[] = {"./ends-static", "./ends-pie", "./ends-by-hand"};
    static const char *const ways[] = {"return", "global_exit", "signal"};
    for (int i = 0; i < 3 * 3; i++) {
        struct process *job = RUN(programs[i / 3], ways[i % 3]);
        assert_clean(job);
        assert_contains(job->out, "[PE 0]", "[PE 1]", "[PE 2]");
    }
}

LISTED_TEST(a_global_exit_lets_a_static_executable_come_out_of_its_locks)
{
    SKIP_IF(*SANITIZE, "sanitizers cannot be linked statically");
    BUILD("-static", SOURCE("allocates.c"), "-o", "allocates");
    for (int i = 0; i < 3; i++) {
        struct process *job = RUN("./allocates");
        assert_clean(job);
        assert_int_equal(count_text(job->out, "[handler]"), 3);
    }
    struct process *job = process_run(WORDS(OSHRUN, "-np", "6", "./allocates", "unwind"), NULL);
    assert_clean(job);
    assert_int_equal(count_text(job->out, "[handler]"), 6);
}

LISTED_TEST(a_global_exit_waits_for_the_destructors_of_later_libraries)
{
    BUILD("-c", "-fPIC", SOURCE("slow_library.c"), "-o", "slow.o");
    build(WORDS(COMPILER, "-shared", "slow.o", "-o", "slow.so"));
    BUILD(SOURCE("ends.c"), "-Wl,--no-as-needed", "-lisomem", "./slow.so", "-o", "ends-slowly");
    struct process *alone = process_start(WORDS("./ends-slowly", "global_exit"), NULL);
    struct process *job = RUN("./ends-slowly", "global_exit");
    assert_clean(job);
    assert_int_equal(count_text(job->out, "[results]"), 3);
    assert_clean(process_finish(alone));
    assert_string_equal(alone->out, "[PE 0][results]");
}

LISTED_TEST(a_profiler_sees_inlined_calls)
{
    BUILD("-c", "-DPROFILED", SOURCE("globals.c"), "-o", "profiled.o");
    BUILD("-c", "-fPIC", SOURCE("profiler.c"), "-o", "profiler.o");
    BUILD("profiled.o", "profiler.o", "-o", "profiled");
    BUILD("profiled.o", "profiler.o", ARCHIVE, "-o", "profiled-archive");
    BUILD("-shared", "profiler.o", "-o", "profiler.so");
    BUILD("profiled.o", "./profiler.so", "-o", "profiled-shared");
    static const char *const programs[] = {"./profiled", "./profiled-archive", "./profiled-shared"};
    for (int i = 0; i < 3; i++) {
        struct process *job = RUN(programs[i]);
        assert_clean(job);
        assert_int_equal(count_text(job->out, "saw 2 puts and 1 quiet"), 3);
    }
}

LISTED_TEST(a_constructor_may_wait_for_a_thread_that_calls_init_unless_that_needs_a_plugin)
{
    SKIP_IF(*SANITIZE, "a sanitizer's runtime needs the loader itself");
    BUILD("-shared", "-fPIC", "-pthread", SOURCE("starter.c"), "-o", "starter.so");
    BUILD("-Wl,--as-needed", SOURCE("opener.c"), "-ldl", "-o", "opener");
    const char *const *command = WORDS("./opener", "./starter.so");
    struct process *alone = process_run(command, NULL), *job = RUN("./opener", "./starter.so");
    assert_clean(alone);
    assert_string_equal(alone->out, "[started]");
    assert_clean(job);
    assert_int_equal(count_text(job->out, "[started]"), 3);
    assert_reported(process_run(command, WORDS("ISOMEM_PROFILE=1", "ISOMEM_HANG_TIMEOUT=0.1",
                                               "ISOMEM_HANG_ABORT=on")),
                    "PE 0", "waited 0.1 s for the dynamic loader", "constructor");
}

LISTED_TEST(modules_loaded_later_share_one_state)
{
    BUILD("-shared", "-fPIC", SOURCE("module.c"), "-o", "first.so");
    BUILD("-shared", "-fPIC", SOURCE("module.c"), "-o", "second.so");
    BUILD("-Wl,--as-needed", SOURCE("loader.c"), "-ldl", "-o", "loader");
    assert_clean(RUN("./loader", "alone", "heap"));
    assert_clean(RUN("./loader", "threaded", "heap"));
    assert_reported(RUN("./loader", "alone", "module"), "not symmetric", "executable");
    assert_reported(RUN("./loader", "threaded", "global"), "after the program had started threads");
}

LISTED_TEST(a_second_copy_of_the_library_leaves_the_globals_to_the_first)
{
    BUILD("-shared", "-fPIC", SOURCE("table.c"), "-o", "table.so");
    BUILD("-fno-PIE", "-no-pie", SOURCE("reads_table.c"), "./table.so", ARCHIVE,
          "-Wl,--no-as-needed", "-o", "twice");
    assert_clean(RUN("./twice"));
    BUILD("-shared", "-fPIC", SOURCE("module.c"), ARCHIVE, "-Wl,--exclude-libs,ALL,--as-needed",
          "-o", "hidden.so");
    BUILD("-fno-PIE", "-no-pie", SOURCE("reads_table.c"), "-Wl,--no-as-needed", "./table.so",
          "./hidden.so", "-o", "after-hidden");
    assert_clean(RUN("./after-hidden"));
}

static void check_headers(const char *wrapper, const char *compiler, const char *language,
                          const char *standard)
{
    SKIP_IF(process_run(WORDS(compiler, "--version"), NULL)->status, "a compiler is missing");
    assert_clean(
        process_run(WORDS(wrapper, "-x", language, standard, "-O1", "-Wall", "-Wextra",
                          "-Wpedantic", "-Wshadow", "-Wconversion", "-Wundef", "-Wcast-qual",
                          "-Werror", "-fsyntax-only", SOURCE("hygiene.c")),
                    WORDS(text_of("SHMEM_CC=%s", compiler), text_of("SHMEM_CXX=%s", compiler))));
}

LISTED_TEST(the_headers_suit_gcc)
{
    BUILD("-std=c99", SOURCE("hygiene.c"), "-o", "hygiene");
    assert_clean(RUN("./hygiene"));
    check_headers(OSHCC, "gcc", "c", "-std=c99");
    check_headers(OSHCC, "gcc", "c", "-std=c11");
    check_headers(OSHCXX, "g++", "c++", "-std=c++17");
}

LISTED_TEST(the_headers_suit_clang)
{
    check_headers(OSHCC, "clang", "c", "-std=c99");
    check_headers(OSHCC, "clang", "c", "-std=c11");
    check_headers(OSHCXX, "clang++", "c++", "-std=c++17");
}

static bool has_thread_sanitizer(const char *compiler)
{
    const char *probe =
        "echo 'int main(){}' | $0 -fsanitize=thread -x c - -o empty-$0 && ./empty-$0";
    assert_false(chdir(OUTPUT));
    return !process_run(WORDS("sh", "-c", probe, compiler), NULL)->status;
}

/* clang links the sanitizer into the program, so its state is among the symmetric globals. */
LISTED_TEST(a_program_with_clangs_thread_sanitizer_starts_and_forks)
{
    SKIP_IF(strstr(SANITIZE, "address"), "the sanitizers exclude each other");
    SKIP_IF(!has_thread_sanitizer("clang"),
            "clang or its ThreadSanitizer is not installed, or does not run on this kernel");
    assert_clean(process_run(WORDS(OSHCC, SOURCE("forks.c"), "-o", "forks"),
                             WORDS("SHMEM_CC=clang -fsanitize=thread")));
    assert_clean(RUN("./forks"));
}

LISTED_TEST(a_program_with_gccs_thread_sanitizer_ends_threads_beside_ucx)
{
    SKIP_IF(*SANITIZE || !WITH_UCX, "this needs UCX, and a library without a sanitizer");
    SKIP_IF(!has_thread_sanitizer("gcc"),
            "gcc or its ThreadSanitizer is not installed, or does not run on this kernel");
    assert_clean(process_run(WORDS(OSHCC, SOURCE("forks.c"), "-o", "forks-gcc"),
                             WORDS("SHMEM_CC=gcc -fsanitize=thread")));
    assert_clean(process_run(WORDS(OSHRUN, "-np", "2", "./forks-gcc"),
                             WORDS("ISOMEM_NODE_SIZE=1", "ISOMEM_NETWORK=ucx")));
}

LISTED_TEST(oshcc_refuses_the_checker_together_with_thread_sanitizer)
{
    struct process *compiler =
        process_run(WORDS(OSHCC, "--check", "-fsanitize=undefined,thread", "a.c"), NULL);
    assert_int_equal(compiler->status, 2);
    assert_contains(compiler->err, "--check", "-fsanitize=thread");
}

LISTED_TEST(valgrind_finds_nothing_in_a_small_job)
{
    SKIP_IF(*SANITIZE, "valgrind and sanitizers exclude each other");
    SKIP_IF(process_run(WORDS("valgrind", "--version"), NULL)->status, "valgrind is not installed");
    assert_clean(process_run(
        WORDS(OSHRUN, "-np", "2", "valgrind", "-q", "--error-exitcode=9", self_path(), "ring"),
        NULL));
}
