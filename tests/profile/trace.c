/* oshrun --trace writes the whole job's events to one JSON file of a bounded size. */
#include "profiled.h"

/* More than fill a PE's buffer. */
#define PUTS 5000

static long words[8];
static uint64_t signal_word;

static void kernel(void *unused)
{
    (void)unused;
    shmem_long_g(words, 0);
    shmemx_block_sync();
}

SCENARIO(traffic)
{
    shmem_init();
    for (int i = 0; shmem_my_pe() == 0 && i < PUTS; i++)
        shmem_long_p(&words[1], i, 1);
    if (shmem_my_pe() == 1)
        shmemx_launch(NULL, 3, kernel, NULL, 0);
    if (shmem_my_pe() == 1)
        shmem_signal_set(&signal_word, 1, 0);
    else
        shmem_signal_wait_until(&signal_word, SHMEM_CMP_EQ, 1);
    shmem_finalize();
}

static const char *report;

/* Gives the file's text, and keeps what the job has printed. */
static const char *trace_of(const char *scenario, int npes, int node_size, const char *limit)
{
    const char *path = text_of("trace.%d.json", getpid());
    struct process *job =
        run_with(WORDS("--trace", path, "-x", text_of("ISOMEM_TRACE_LIMIT=%s", limit)), npes,
                 node_size, scenario);
    struct process *parser = process_run(
        WORDS("python3", "-Sc", "import json, sys; json.load(open(sys.argv[1]))", path), NULL);
    const char *text = take_file(path);
    report = job->err;
    assert_int_equal(job->status, 0);
    SKIP_IF(parser->status == 127, "there is no Python to parse it");
    assert_clean(parser);
    return text;
}

static double number_after(const char *line, const char *name)
{
    return strtod(strstr(line, name) + strlen(name), NULL);
}

LISTED_TEST(all_events_of_all_machines_are_written)
{
    for (int node_size = 0; node_size < 2; node_size++) {
        const char *text = trace_of("traffic", 2, node_size, "");
        assert_contains(report, "       0       1           40024\n",
                        "       1       0               8\n");
        assert_int_equal(count_text(text, "\"shmem_long_p\""), PUTS);
        assert_int_equal(count_text(text, "\"shmemx_block_sync\""), 3);
        assert_contains(text, "\"PE 1\"", "\"block 2\"", "\"cat\":\"kernel\"",
                        "\"shmem_signal_wait_until\",\"cat\":\"wait\"");
    }
}

SCENARIO(exchanges_and_polls)
{
    static char from[2 << 20], to[2 << 20];
    shmem_init();
    shmemx_team_alltoall(SHMEM_TEAM_WORLD, to, from, 1 << 20, NULL, NULL, NULL);
    if (shmem_my_pe() == 0) {
        CHECK(!shmem_long_test(words, SHMEM_CMP_EQ, 1));
        shmemx_team_send(SHMEM_TEAM_WORLD, from, 1 << 20, 1, 0, NULL);
        for (int i = 0; i < 1000; i++)
            CHECK(!shmem_long_test(words, SHMEM_CMP_EQ, 1));
        usleep(50000);
        CHECK(!shmem_long_test(words, SHMEM_CMP_EQ, 1));
    } else {
        shmemx_team_recv(SHMEM_TEAM_WORLD, to, sizeof to, SHMEMX_ANY_PE, 0, NULL, NULL);
    }
    shmem_pcontrol(0);
    shmem_long_atomic_inc(&words[1], 1);
    shmem_finalize();
}

LISTED_TEST(calls_have_peers_and_bytes_and_polls_are_one_event)
{
    const char *text = trace_of("exchanges_and_polls", 2, 1, "");
    assert_contains(line_with(text, "shmemx_team_alltoall"), "\"pes\":2,\"bytes\":2097152");
    assert_contains(line_with(text, "shmemx_team_send"), "\"pe\":1,\"bytes\":1048576");
    assert_contains(line_with(text, "shmemx_team_recv"), "\"pe\":0,\"bytes\":1048576");
    assert_contains(report, "       0       1         2097152\n");
    assert_null(strstr(text, "shmem_long_atomic_inc"));
    /* A run that a busy machine stretches beyond a second is cut. */
    double polls = 0, span = 0;
    for (const char *at = text; (at = strstr(at + 1, "\"polling\""));) {
        polls += number_after(at, "\"polls\":");
        span += number_after(at, "\"dur\":");
    }
    assert_int_equal((int)polls, 1002);
    assert_true(span >= 50000 && count_text(text, "shmem_long_test") < 20);
}

SCENARIO(outgrows_the_limit)
{
    shmem_init();
    for (int i = 0; i < 20 * PUTS; i++)
        shmem_long_p(words, i, shmem_my_pe());
    shmem_barrier_all();
    if (shmem_my_pe() == 0)
        usleep(50000);
    shmem_sync_all();
    shmem_finalize();
}

LISTED_TEST(the_limit_holds_and_leaves_room_for_long_calls)
{
    const char *text = trace_of("outgrows_the_limit", 3, 2, "300K");
    assert_in_range(strlen(text), 150 << 10, 300 << 10);
    assert_int_equal(count_text(text, "only long calls from here"), 3);
    assert_contains(text, "shmem_sync_all");
    assert_contains(report, "3 of the PEs left calls out", "300 KiB", "800000\n");
    assert_true(strlen(trace_of("outgrows_the_limit", 3, 2, "12K")) <= 12 << 10);
}

LISTED_TEST(a_file_that_cannot_be_written_or_a_limit_too_low_is_named)
{
    assert_reported(run_with(WORDS("--trace", "/no/such/folder/t.json"), 2, 0, "traffic"),
                    "/no/such/folder/t.json", "No such file");
    assert_contains(run_with(WORDS("--trace", "/dev/full"), 2, 0, "traffic")->err,
                    "the rest is lost", "No space", "could not write all of /dev/full");
    assert_reported(
        run_with(WORDS("--trace", "/dev/null", "-x", "ISOMEM_TRACE_LIMIT=256"), 2, 0, "traffic"),
        "ISOMEM_TRACE_LIMIT is 256 bytes");
}
