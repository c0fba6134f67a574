/* What a launcher says by PMI-1, against a simple model. */
#include "listed.h"

#include "boot/pmi1.h"
#include "boot/pmi1_connection.h"

#define PES_MOST 200

LISTED_TEST(mappings_place_pes_like_a_simple_model)
{
    for (int round = 0; round < 2000; round++) {
        char text[256] = "(vector";
        int pattern[128], length = 0, npes = 1 + (int)draw(PES_MOST), machines[PES_MOST + 1];
        for (uint64_t blocks = 1 + draw(5); blocks--;) {
            int first = (int)draw(1000), count = 1 + (int)draw(5), each = 1 + (int)draw(5);
            snprintf(strchr(text, '\0'), 40, ",(%d,%d,%d)", first, count, each);
            for (int machine = first; machine < first + count; machine++)
                for (int i = 0; i < each; i++)
                    pattern[length++] = machine;
        }
        size_t end = strlen(text);
        text[end] = ')';
        machines[npes] = -1;
        assert_true(pmi1_parse_mapping(text, npes, machines));
        for (int pe = 0; length && pe < npes; pe++)
            assert_int_equal(machines[pe], pattern[pe % length]);

        text[draw(end + 1)] = draw(2) ? '\0' : '-';
        assert_false(pmi1_parse_mapping(text, npes, machines));
        assert_int_equal(machines[npes], -1);
    }
}

LISTED_TEST(a_mapping_without_pes_or_beyond_any_job_is_none)
{
    static const char *const texts[] = {"(vector)", "(vector,(0,0,4))", "(vector,(0,4,0))",
                                        "(vector,(0,99999999999999999999,2))", "unknown"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_false(pmi1_parse_mapping(texts[i], 4, (int[4]){0}));
}

LISTED_TEST(a_field_is_found_by_its_whole_name)
{
    size_t length;
    const char *line = "src=5 rc_of=1\tvalue=rc=2  rc=0 last=\n";
    assert_true(pmi1_succeeded(line));
    assert_memory_equal(pmi1_field(line, "value", &length), "rc=2", 4);
    assert_int_equal(length, 4);
    assert_true(pmi1_field(line, "last", &length) && !length);
    assert_null(pmi1_field(line, "val", &length));
    assert_false(pmi1_succeeded("cmd=a rc=01\n"));
}
