/* bench/turns, on jobs that answer with given times, and on the real benchmarks. */
#include "../../bench/orders.h"
#include "listed.h"

/* The variable TIME_ROW lists the answers to that row's orders, and the last one repeats. A
 * negative one is an exit status. LOG names a file that gets a line for each order. */
static double answer(const char *row, long count)
{
    static char *next;
    static char last_row[64];
    FILE *log = getenv("LOG") ? fopen(getenv("LOG"), "a") : NULL;
    if (log) {
        fprintf(log, "%s:%s*%ld ", getenv("NAME"), row, count);
        fclose(log);
    }
    if (strcmp(row, last_row) != 0)
        next = getenv(text_of("TIME_%s", row));
    snprintf(last_row, sizeof last_row, "%s", row);
    if (!next)
        return NAN;
    char *end;
    double time = strtod(next, &end);
    next = *end ? end + 1 : next;
    if (time < 0)
        exit((int)-time);
    return time;
}

SCENARIO(given_times) { orders_serve(0, 1, answer); }

SCENARIO(fails_at_its_end)
{
    orders_serve(0, 1, answer);
    exit(5);
}

static const char *job(const char *label, const char *variables)
{
    return text_of("%s=env %s '%s' given_times", label, variables, self_path());
}

#define OURS job("ours", "TIME_g=10 TIME_barrier=3000 TIME_limit_g=8 TIME_lock=1")
#define PEER job("peer", "TIME_g=40 TIME_barrier=1500")

static struct process *run_turns(const char *targets, const char *const *arguments)
{
    FILE *file = tmpfile();
    CHECK(file && fputs(targets, file) >= 0 && !fflush(file));
    const char *words[16] = {TURNS, "--ms=0", text_of("/proc/%d/fd/%d", getpid(), fileno(file))};
    for (size_t i = 0; arguments[i]; i++)
        words[3 + i] = arguments[i];
    struct process *run = process_run(words, WORDS("PYTHONDONTWRITEBYTECODE=1"));
    fclose(file);
    return run;
}

#define TURNS_ON(targets, ...) run_turns(targets, WORDS(__VA_ARGS__))

static void assert_refused(const struct process *run, const char *why)
{
    assert_int_equal(run->status, 1);
    assert_contains(run->err, why);
    assert_string_equal(run->out, "");
}

LISTED_TEST(met_targets_give_status_0)
{
    struct process *run = TURNS_ON(
        "# note\r\nmean peer 0.71\r\ng peer 0.25\r\ng limit_g 1.3 # why\r\nbarrier", OURS, PEER);
    assert_clean(run);
    assert_contains(run->out, "0.25", "2.00", "mean 0.71, ahead on 1 of 2", "all targets met");
}

LISTED_TEST(each_miss_is_named)
{
    const char *targets = "mean peer 0.6\nbarrier peer 0.5\ng peer 1 0.3\nlock peer 1\n"
                          "g limit_g 1.2\n";
    struct process *run = TURNS_ON(targets, OURS, PEER);
    assert_int_equal(run->status, 3);
    assert_contains(run->out, "5 missed", "barrier 2.00x peer (target 0.5)",
                    "g 0.25x peer is too fast", "lock not measured", "g 1.25x limit_g",
                    "mean 0.71x peer");
    run = TURNS_ON(targets, OURS, PEER, "--rows=b*");
    assert_contains(run->out, "1 missed: barrier");
}

/* The medians are 30 and 20, and the slow peer is the faster one in the second turn. */
LISTED_TEST(a_ratio_is_between_times_of_the_same_turn)
{
    struct process *run =
        TURNS_ON("g", job("ours", "TIME_g=10,30,40"), job("slow", "TIME_g=90,1,90"),
                 job("fast", "TIME_g=20,15,80"), "--turns=3");
    assert_clean(run);
    assert_contains(run->out, " 0.50 (0.50 to 1.25)");
}

LISTED_TEST(the_libraries_take_turns_and_change_places)
{
    struct process *run = TURNS_ON("g\nh", job("a", "LOG=/dev/stderr NAME=a TIME_g=1 TIME_h=1"),
                                   job("b", "LOG=/dev/stderr NAME=b TIME_g=1 TIME_h=1"),
                                   job("b@h", "LOG=/dev/stderr NAME=c TIME_h=1"), "--turns=2");
    assert_int_equal(run->status, 0);
    assert_string_equal(run->err, "a:g*1 b:g*1 a:h*1 c:h*1 b:g*1 a:g*1 c:h*1 a:h*1 ");
}

LISTED_TEST(a_turn_has_the_rounds_that_fill_it)
{
    struct process *run = TURNS_ON("g", job("a", "LOG=/dev/stderr NAME=a TIME_g=4000"), "--ms=2");
    assert_int_equal(count_text(run->err, "a:g*500 "), 15);
}

LISTED_TEST(restarted_jobs_are_new_in_each_turn)
{
    struct process *run = TURNS_ON("g", job("ours", "TIME_g=80,1"), PEER, "--restart", "--turns=3");
    assert_clean(run);
    assert_contains(run->out, " 2.00 (2.00 to 2.00)");
}

LISTED_TEST(bad_targets_are_named)
{
    assert_refused(TURNS_ON("g peer 1\ng peer\n", OURS), ":2: expected ROW");
    assert_refused(TURNS_ON("get\n", OURS), "ours has no row get");
    assert_refused(TURNS_ON("g\n", OURS, "--rows=get"), "no row of");
}

LISTED_TEST(the_markdown_has_units_and_speedups)
{
    struct process *run = TURNS_ON("g\nbarrier", OURS, PEER, "--markdown=/dev/stderr");
    assert_int_equal(run->status, 0);
    assert_contains(run->err, "| `g` | 10.0 ns | 40.0 ns | 4.00 |", "3.00 µs | 1.50 µs | 0.50 |");
}

LISTED_TEST(no_shell_sees_a_command)
{
    assert_contains(TURNS_ON("g", job("a", "LOG=/dev/stderr NAME=$HOME;* TIME_g=1"))->err,
                    "$HOME;*:g");
}

LISTED_TEST(a_failed_job_is_no_result)
{
    assert_refused(TURNS_ON("g", OURS, "peer=false"), "peer ended with status 1 at its start");
    assert_refused(TURNS_ON("g", OURS, job("peer", "TIME_g=1,-4")), "status 4 at g");
    assert_refused(TURNS_ON("g", OURS, text_of("peer='%s' fails_at_its_end", self_path())),
                   "status 5 at its end");
}

/* The benchmarks check the data of every row, so one round makes a test. */
static void assert_benchmark_runs(const char *name, int npes, const char *rows)
{
    struct process *run = TURNS_ON(
        rows, text_of("isomem='%s' -np %d '%s/%s'", OSHRUN, npes, PROGRAMS, name), "--turns=1");
    assert_clean(run);
    assert_int_equal(count_text(run->out, "\n"), 1 + count_text(rows, "\n"));
}

LISTED_TEST(peerbench_runs)
{
    assert_benchmark_runs("peerbench", 2,
                          "p_global\nput_1m\nlock\nallreduce_1m\nalltoall_64k\nlimit_pingpong\n");
}

LISTED_TEST(collbench_runs)
{
    assert_benchmark_runs("collbench", 3,
                          "allreduce_8\nbroadcast_256\nallgather_4k\nalltoall_64k\n"
                          "reducescatter_1m\nroundtrip_1m\nallreduce_1m_sym\n");
}

LISTED_TEST(habitbench_runs) { assert_benchmark_runs("habitbench", 2, "uneven_step_busy\n"); }
