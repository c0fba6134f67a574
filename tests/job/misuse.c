/* Mistakes in a program end the job with one message. */
#include "harness.h"

#include <shmem.h>

static int global;

SCENARIO(bad_pe)
{
    shmem_init();
    if (shmem_my_pe() == 1)
        shmem_int_p(&global, 1, 9);
    shmem_finalize();
}

TEST(a_pe_out_of_range_is_named)
{
    assert_reported(job_run(2, "bad_pe", NULL), "PE 1: shmem_int_p", "PE 9", "0 to 1");
}

int main(int argc, char **argv)
{
    scenario_dispatch(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pe_out_of_range_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
