/* oshrun --trace writes every event, as JSON, and counts the bytes. */
#include "listed.h"

#include <shmemx.h>
#include <stdlib.h>
#include <string.h>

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

static struct process *trace_to(const char *path)
{
    static const char oshrun[] = BIN_DIR "/oshrun";
    return process_run(WORDS(oshrun, "-np", "2", "--trace", path, self_path(), "traffic"), NULL);
}

LISTED_TEST(all_events_are_written)
{
    char path[] = "trace-XXXXXX";
    FILE *file = fdopen(mkstemp(path), "r");
    struct process *job = trace_to(path);
    struct process *parser =
        process_run(WORDS("python3", "-m", "json.tool", path, "/dev/null"), NULL);
    static char text[1 << 21];
    assert_true(fread(text, 1, sizeof text - 1, file) > 0);
    fclose(file);
    unlink(path);

    assert_int_equal(job->status, 0);
    assert_contains(job->err, "       0       1           40024\n",
                    "       1       0               8\n");
    assert_int_equal(count_text(text, "\"shmem_long_p\""), PUTS);
    assert_int_equal(count_text(text, "\"shmemx_block_sync\""), 3);
    assert_contains(text, "\"PE 1\"", "\"block 2\"",
                    "\"shmem_signal_wait_until\",\"cat\":\"wait\"");
    SKIP_IF(parser->status == 127, "there is no Python to parse it");
    assert_clean(parser);
}

LISTED_TEST(a_file_that_cannot_be_written_is_named)
{
    assert_reported(trace_to("/no/such/folder/t.json"), "/no/such/folder/t.json", "No such file");
    assert_contains(trace_to("/dev/full")->err, "the rest is lost", "No space");
}
