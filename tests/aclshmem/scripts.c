/* scripts/build.sh and the examples' run.sh, typed as the accelerator's guides have them. */
#include "listed.h"

/* With `folder` of the source tree as the current one. */
static struct process *type_in(const char *folder, const char *const *command, const char *setting)
{
    assert_int_equal(chdir(text_of(SOURCE_DIR "/%s", folder)), 0);
    return process_run(command, WORDS("BUILD=" BUILD_DIR, setting));
}

#define BASH "/usr/bin/env", "bash"

/* make only prints what it would do. */
#define PLAN(...) type_in(".", WORDS(BASH, "scripts/build.sh", __VA_ARGS__), "MAKEFLAGS=n")

LISTED_TEST(build_sh_builds_what_was_asked_for)
{
    const struct process *plan = PLAN(NULL);
    assert_clean(plan);
    assert_contains(plan->out, "--target commands\n");
    assert_null(strstr(plan->out, "cpack"));
    assert_string_equal(PLAN("-soc_type", "Ascend950")->out, plan->out);
    assert_contains(PLAN("-examples")->out, "--target commands example_programs\n");
    assert_contains(PLAN("-package", "-soc_type", "Ascend950")->out, "cpack");
}

LISTED_TEST(build_sh_refuses_what_it_does_not_know)
{
    assert_contains(PLAN("-soc_type", "-examples")->err, "needs a chip");
    assert_contains(PLAN("-soc_type")->err, "needs a chip");
    const struct process *plan = PLAN("-exmples");
    assert_contains(plan->err, "no option '-exmples'");
    assert_int_equal(plan->status, 2);
}

LISTED_TEST(each_run_sh_works_from_its_own_folder)
{
    const struct process *run =
        type_in("examples/udma_atomic_add", WORDS(BASH, "run.sh", "-ipport", free_address()), NULL);
    assert_clean(run);
    assert_contains(run->out, "check transport result success, pe=0\n",
                    "[SUCCESS] demo run success in pe 1\n");

    run = type_in("examples/udma_demo", WORDS("./run.sh", "-pes", "4", "-ipport", free_address()),
                  NULL);
    assert_clean(run);
    assert_int_equal(count_text(run->out, "[SUCCESS] demo run success in pe"), 4);

    run = type_in("examples/sdma",
                  WORDS(BASH, "run.sh", "-pes", "2", "-type", "uint8", "-pe_table", "", "-ipport",
                        free_address()),
                  NULL);
    assert_clean(run);
    assert_int_equal(count_text(run->out, "[SUCCESS] demo run success in pe"), 2);
    assert_contains(run->out, "allgather by put", "allgather by get", "GB/s; memcpy by 2");

    /* tests/perftest/plots.py has a whole run, in a folder that it may write to. */
    run = type_in("examples/shmem_perftest/udma_perftest", WORDS(BASH, "run.sh", "--help"), NULL);
    assert_clean(run);
    assert_contains(run->out, "Usage: udma_perftest");
}

LISTED_TEST(run_sh_says_how_to_build_a_missing_program)
{
    const struct process *run = process_run(WORDS(SOURCE_DIR "/examples/udma_demo/run.sh"),
                                            WORDS("BUILD=" BUILD_DIR "/none"));
    assert_contains(run->err, "udma_demo is missing", "scripts/build.sh -examples");
    assert_int_equal(run->status, 2);
}
