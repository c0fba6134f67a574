/* bench/compare, fed by printf in place of a benchmark. */
#include "listed.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define OURS "ours=printf 'g\\t10\\nbarrier\\t3000\\nlimit_g\\t8\\n'"
#define PEER "peer=printf 'g\\t40\\nbarrier\\t1500\\n'"

static struct process *compare_with_targets(const char *targets)
{
    FILE *file = tmpfile();
    CHECK(file && fputs(targets, file) >= 0 && !fflush(file));
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), fileno(file));
    struct process *run = process_run(WORDS(COMPARE, "--targets", path, OURS, PEER), NULL);
    fclose(file);
    return run;
}

LISTED_TEST(met_targets_give_status_0)
{
    struct process *run = compare_with_targets("# note\r\ng peer 0.25\r\ng limit_g 1.3 # why\r\n");
    assert_clean(run);
    assert_contains(run->out, "0.25", "2.00", "all targets met");
}

LISTED_TEST(each_miss_is_named)
{
    struct process *run = compare_with_targets("barrier peer 0.5\ng peer 1 0.3\nlock peer 1\n");
    assert_int_equal(run->status, 3);
    assert_contains(run->out, "3 missed", "barrier 2.00x peer (target 0.5)",
                    "g 0.25x peer is too fast", "lock not measured");
}

LISTED_TEST(a_bad_target_names_its_line)
{
    struct process *run = compare_with_targets("g peer 1\ng peer\n");
    assert_int_equal(run->status, 1);
    assert_contains(run->err, ":2: expected ROW");
}

LISTED_TEST(the_markdown_has_units_and_speedups)
{
    struct process *run =
        process_run(WORDS(COMPARE, "--markdown", "/dev/stderr", OURS, PEER), NULL);
    assert_int_equal(run->status, 0);
    assert_contains(run->err, "| `g` | 10.0 ns | 40.0 ns | 4.00 |", "3.00 µs | 1.50 µs | 0.50 |");
}

LISTED_TEST(no_shell_sees_a_command)
{
    struct process *run = process_run(WORDS(COMPARE, "ours=printf %s\\\\t1 $HOME;*"), NULL);
    assert_clean(run);
    assert_contains(run->out, "$HOME;*");
}

LISTED_TEST(a_failed_command_is_no_result)
{
    struct process *run = process_run(WORDS(COMPARE, OURS, "peer=false"), NULL);
    assert_int_equal(run->status, 1);
    assert_contains(run->err, "peer failed with status 1");
}
