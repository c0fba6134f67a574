/* run_pairs PROGRAM [OSHRUN-OPTION]: each faulty program of pair.h must get one report that names
 * its lines, and each twin none. */
#include "harness.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define PAIRS_MOST 128

static const char *program, *option = "--no-bind";

static struct pair {
    char *name, *pes, *words;
} pairs[PAIRS_MOST];

static struct process *pair_start(const struct pair *pair, const char *which)
{
    static const char oshrun[] = BIN_DIR "/oshrun";
    /* A pair whose name ends in a chip is checked for that one. */
    const char *chip = strstr(pair->name, "_on_A");
    /* Some need shmem_ptr or the shared team. */
    bool is_local = strstr(pair->name, "_on_one_machine");
    return process_start(WORDS(oshrun, "-np", pair->pes, option, chip ? "--chip" : option,
                               chip ? chip + strlen("_on_") : option, program, pair->name, which),
                         WORDS("OMP_WAIT_POLICY=passive", is_local ? "ISOMEM_NODE_SIZE=0" : NULL));
}

static void assert_line(const char *report, const char *line)
{
    const char *found = report;
    while ((found = strstr(found, line)) && isdigit((unsigned char)found[strlen(line)]))
        found++;
    if (!found)
        fail_msg("%s is missing from:\n%s", line, report);
}

static void test_pair(void **state)
{
    const struct pair *pair = *state;
    struct process *faulty = pair_start(pair, "faulty");
    struct process *twin = process_finish(pair_start(pair, "fixed"));
    process_finish(faulty);
    assert_clean(twin);
    /* A deadlock's table is followed by the error that ends the job. */
    int messages = strstr(faulty->err, "isomem: deadlock") ? 2 : 1;
    if (!faulty->status || count_text(faulty->err, "isomem: ") != messages)
        fail_msg("expected a failure with one report, but the status is %d and it printed:\n%s",
                 faulty->status, faulty->err);
    assert_contains(faulty->err, pair->words);
    assert_true(*faulty->out);
    for (char *rest = faulty->out, *line; *(line = strsep(&rest, "\n"));)
        assert_line(faulty->err, line);
}

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    program = argv[1];
    option = argc > 2 ? argv[2] : option;
    static char list[OUTPUT_MAX];
    memcpy(list, process_run(WORDS(program), NULL)->out, sizeof list);
    static struct CMUnitTest tests[PAIRS_MOST];
    size_t count = 0;
    for (char *rest = list; *rest; count++) {
        pairs[count].name = strsep(&rest, " ");
        pairs[count].pes = strsep(&rest, " ");
        pairs[count].words = strsep(&rest, "\n");
        tests[count] =
            (struct CMUnitTest){pairs[count].name, test_pair, .initial_state = &pairs[count]};
    }
    CHECK(count);
    return _cmocka_run_group_tests(program, tests, count, NULL, NULL);
}
