/* The performance test's GPU kernel, on the emulated GPU: its data must arrive. */
#include "harness.h"

#define RUN(program, setting, ...)                                                                 \
    process_run(WORDS((BIN_DIR "/" program), "--device", "cuda", "-ipport", free_address(), "-e",  \
                      "7", "--loop-count", "7", __VA_ARGS__),                                      \
                WORDS(("LD_LIBRARY_PATH=" FOLDER), ("LD_PRELOAD=" EMULATOR), setting))

static void assert_verified(const struct process *process, int points)
{
    assert_clean(process);
    assert_int_equal(count_text(process->out, "[Verification] SUCCESS"), points);
    assert_int_equal(count_text(process->out, "_perftest done in pe"), 2);
}

TEST(every_engine_moves_the_data)
{
    assert_verified(RUN("mte_perftest", "EMULATED_GPU_COUNT=1", "-b", "2", "--metric", "lat"), 1);
    assert_verified(RUN("sdma_perftest", "EMULATED_GPU_COUNT=2", "-t", "get"), 1);
    assert_verified(RUN("udma_perftest", "EMULATED_GPU_COUNT=2", "--batch", "3"), 1);
    assert_verified(RUN("udma_perftest", "EMULATED_GPU_COUNT=2", "-t", "put_signal"), 1);
    assert_verified(RUN("rdma_perftest", "EMULATED_GPU_COUNT=1", "-b", "2"), 1);
    assert_verified(RUN("rdma_perftest", "EMULATED_GPU_COUNT=2", "-t", "get"), 1);
    assert_verified(RUN("rdma_perftest", "ISOMEM_NODE_SIZE=1", "-t", "put_signal"), 1);
}

TEST(what_cannot_run_is_refused)
{
    const struct process *process = RUN("udma_perftest", "EMULATED_GPU_COUNT=0", "-b", "1");
    assert_int_equal(process->status, 1);
    assert_contains(process->err, "finds no GPU");
}

int main(void)
{
    CHECK_EQUAL(chdir(FOLDER), 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_engine_moves_the_data),
        cmocka_unit_test(what_cannot_run_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
