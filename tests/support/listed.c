#include "listed.h"

#define TESTS_MOST 128

static struct CMUnitTest tests[TESTS_MOST];
static size_t test_count;
static unsigned short seed[3];

static int seed_reset(void **state)
{
    (void)state;
    seed[0] = seed[1] = seed[2] = 1;
    return 0;
}

void test_list(const char *name, CMUnitTestFunction run)
{
    CHECK(test_count < TESTS_MOST);
    tests[test_count++] = (struct CMUnitTest){name, run, .setup_func = seed_reset};
}

const char *text_of(const char *format, ...)
{
    static char texts[64][1024];
    static unsigned used;
    char *text = texts[used++ % 64];
    va_list values;
    va_start(values, format);
    CHECK(vsnprintf(text, sizeof *texts, format, values) < (int)sizeof *texts);
    va_end(values);
    return text;
}

uint64_t draw(uint64_t limit)
{
    uint64_t high = (uint32_t)jrand48(seed);
    return (high << 32 | (uint32_t)jrand48(seed)) % limit;
}

int main(int argc, char **argv)
{
    if (argc == 2 && !strcmp(argv[1], "--list")) {
        for (size_t i = 0; i < test_count; i++)
            puts(tests[i].name);
        return 0;
    }
    scenario_dispatch(argc, argv);
    cmocka_set_test_filter(getenv("TEST_FILTER"));
    return _cmocka_run_group_tests(argv[0], tests, test_count, NULL, NULL);
}
