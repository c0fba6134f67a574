/* The aclshmem examples, started in each way that they can be. */
#include "listed.h"

static const char oshrun[] = BIN_DIR "/oshrun", atomic_add[] = BIN_DIR "/udma_atomic_add";
static const char build[] = "BUILD=" BUILD_DIR;

static void assert_successes(const struct process *process, int count)
{
    assert_clean(process);
    assert_int_equal(count_text(process->out, "[SUCCESS] demo run success in pe "), count);
}

LISTED_TEST(the_small_ones_pass_with_and_without_an_engine_thread)
{
    const char *const *programs = WORDS(BIN_DIR "/notifywait", atomic_add, BIN_DIR "/udma_demo",
                                        BIN_DIR "/udma_qp_demo", BIN_DIR "/tp_allreduce_udma");
    for (; *programs; programs++) {
        assert_successes(
            process_run(WORDS(oshrun, "-np", "3", *programs), WORDS("ISOMEM_ENGINE_THREAD=off")),
            3);
        assert_successes(
            process_run(WORDS(oshrun, "-np", "2", *programs), WORDS("ISOMEM_ENGINE_THREAD=on")), 2);
    }
}

LISTED_TEST(those_in_cxx_pass)
{
    const char *const *programs = WORDS(BIN_DIR "/tensor_allgather", BIN_DIR "/rma_d2h_demo");
    SKIP_IF(access(*programs, X_OK), "they are not built without a C++ compiler");
    for (; *programs; programs++)
        assert_successes(process_run(WORDS(oshrun, "-np", "2", *programs), NULL), 2);
}

LISTED_TEST(udma_atomic_add_starts_by_hand)
{
    const char *address = free_address();
    struct process *second =
        process_start(WORDS(atomic_add, "2", "1", address, "2", "0", "0"), NULL);
    assert_successes(process_run(WORDS(atomic_add, "2", "0", address, "2", "0", "0"), NULL), 1);
    assert_successes(process_finish(second), 1);
    assert_contains(second->out, "check transport result success, pe=1\n");
}

LISTED_TEST(udma_atomic_add_shows_a_wrong_sum)
{
    const char *address = free_address();
    struct process *alone = process_run(WORDS(FAULTY, "1", "0", address, "1", "0", "0"), NULL);
    assert_string_equal(alone->out,
                        "pe 0 has 19, and expected 20\n[FAILED] demo run failed in pe 0\n");
    assert_int_equal(alone->status, 1);
}

LISTED_TEST(two_scripts_each_start_a_part_of_one_job)
{
    const char *address = free_address();
    struct process *halves[2];
    for (int i = 0; i < 2; i++)
        halves[i] = process_start(WORDS(RUN_SH, "-type", "UINT8", "-ipport", address, "-gnpus", "1",
                                        "-fpe", i ? "1" : "0", "-pe_table", "4, 5"),
                                  WORDS(build, "ISOMEM_ENGINE_THREAD=on"));
    for (int i = 0; i < 2; i++)
        assert_successes(process_finish(halves[i]), 1);
}

static void assert_refused(const char *option, const char *value, const char *reason)
{
    struct process *script =
        process_run(WORDS(RUN_SH, "-ipport", free_address(), option, value), WORDS(build));
    assert_int_not_equal(script->status, 0);
    assert_contains(script->err, reason);
}

LISTED_TEST(the_script_refuses_bad_options_and_passes_failures_on)
{
    assert_refused("-pes", "3", "give 2, 4 or 8");
    assert_refused("-type", "half", "give int, uint8");
    assert_refused("-gnpus", "many", "give a number");
    assert_refused("-fpe", "1", "do not fit");
    assert_refused("-fnpu", NULL, "needs a value");
    assert_refused("-size", "1", "no option '-size'");
    assert_refused("-pe_table", "0", "one for each");
    assert_refused("-ipport", "tcp://127.0.0.1", "port is missing");
}
