/* What a test program's status says of skipped cases. */
#include "listed.h"

TEST(passes) {}
TEST(skips) { skip(); }
TEST(fails) { fail(); }

SCENARIO(some_cases)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(passes), cmocka_unit_test(skips),
                                       cmocka_unit_test(fails)};
    const char *count = getenv("CASES");
    CHECK(count);
    exit(_cmocka_run_group_tests("some", tests, strtoul(count, NULL, 10), NULL, NULL));
}

static int status_of(const char *cases)
{
    return process_run(WORDS(self_path(), "some_cases"), WORDS(cases))->status;
}

LISTED_TEST(a_skip_is_no_pass_and_hides_no_failure)
{
    assert_int_equal(status_of("CASES=1"), 0);
    assert_int_equal(status_of("CASES=2"), STATUS_SKIPPED);
    assert_int_equal(status_of("CASES=3"), EXIT_FAILURE);
}
