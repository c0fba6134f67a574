/* Settings, a full heap, the system's limits and the library's own. */
#include "jobs.h"

SCENARIO(fill_heap)
{
    const char *wanted = getenv("BYTES");
    CHECK(wanted);
    size_t bytes = strtoul(wanted, NULL, 10);
    shmem_init();
    char *block = shmem_malloc(bytes);
    CHECK(block);
    shmem_char_p(block + bytes - 1, 1, (shmem_my_pe() + 1) % shmem_n_pes());
    CHECK(!shmem_malloc(MIB) && block[bytes - 1] == 1);
    shmem_free(block);
    ring_check();
    shmem_finalize();
}

LISTED_TEST(the_whole_heap_can_be_had_and_then_no_more)
{
    const char *const *settings[] = {
        WORDS("SHMEM_SYMMETRIC_SIZE=3.1M", "BYTES=3250586"),
        WORDS("SHMEM_SYMMETRIC_SIZE=.5m", "SMA_SYMMETRIC_SIZE=1G", "BYTES=524288"),
        WORDS("SMA_SYMMETRIC_SIZE=20kk", "BYTES=20480")};
    for (int i = 0; i < 3; i++) {
        struct process *job = job_run(3, "fill_heap", settings[i]);
        assert_int_equal(job->status, 0);
        assert_int_equal(count_text(job->err, "isomem: "), 1);
        assert_contains(job->err, "shmem_malloc", "1048576 bytes", "free", "SHMEM_SYMMETRIC_SIZE");
    }
}

LISTED_TEST(a_bad_setting_is_named_once)
{
    static const char *const settings[][2] = {{"SHMEM_SYMMETRIC_SIZE", "abc"},
                                              {"SHMEM_SYMMETRIC_SIZE", "-1"},
                                              {"ISOMEM_ENGINE_THREAD", "maybe"}};
    for (int i = 0; i < 3; i++) {
        const char *const *environment = WORDS(text_of("%s=%s", settings[i][0], settings[i][1]));
        assert_reported(job_run(4, "ring", environment), settings[i][0], settings[i][1]);
        assert_reported(process_run(WORDS(self_path(), "ring"), environment), settings[i][0]);
    }
    assert_reported(job_run(4, "ring", WORDS("SHMEM_SYMMETRIC_SIZE=900000T")), "address space");
}

LISTED_TEST(the_informative_settings)
{
    struct process *job = job_run(3, "ring", WORDS("SHMEM_VERSION=1", "ISOMEM_ENGINE=on"));
    assert_int_equal(job->status, 0);
    assert_int_equal(count_text(job->out, "OpenSHMEM 1.6"), 1);
    assert_int_equal(count_text(job->err, "ISOMEM_ENGINE is not a setting"), 1);
    job = job_run(3, "ring", WORDS("SMA_INFO=", "SHMEM_DEBUG=yes"));
    assert_contains(job->out, "SHMEM_SYMMETRIC_SIZE", "SHMEM_DEBUG");
    assert_contains(job->err, "PE 0: ", "PE 1: ", "PE 2: ", "heap");
}

SCENARIO(touch_memory)
{
    shmem_init();
    char *block = shmem_malloc(16 * MIB);
    CHECK(block);
    memset(block, 1, 16 * MIB);
    ring_check();
    shmem_finalize();
}

static struct process *run_limited(const char *limit, const char *npes, const char *scenario,
                                   const char *const *environment)
{
    const char *script = text_of("ulimit %s && exec \"$@\"", limit);
    return process_run(WORDS("sh", "-c", script, "sh", OSHRUN, "-np", npes, self_path(), scenario),
                       environment);
}

LISTED_TEST(the_default_heap_fits_a_limit_on_file_size)
{
    assert_clean(run_limited("-f 131072", "4", "touch_memory", NULL));
    assert_reported(run_limited("-f 131072", "4", "ring", WORDS("SHMEM_SYMMETRIC_SIZE=1G")),
                    "1073741824 bytes", "ulimit -f");
}

LISTED_TEST(the_default_heap_fits_a_limit_on_address_space)
{
    SKIP_IF(*SANITIZE, "sanitizers need terabytes of address space");
    assert_clean(run_limited("-v 1048576", "4", "touch_memory", NULL));
    assert_reported(run_limited("-v 1048576", "4", "ring", WORDS("SHMEM_SYMMETRIC_SIZE=1G")),
                    "ulimit -v");
}

LISTED_TEST(a_limit_on_open_files_is_raised_or_named)
{
    assert_clean(run_limited("-S -n 20", "16", "ring", NULL));
    struct process *job = run_limited("-n 20", "16", "ring", NULL);
    assert_int_not_equal(job->status, 0);
    assert_contains(job->err, "ulimit -n");
}

LISTED_TEST(a_small_dev_shm_does_not_matter)
{
    const char *script = "mount -t tmpfs -o size=1m none /dev/shm && exec \"$@\"";
    SKIP_IF(process_run(WORDS("unshare", "-rm", "sh", "-c", script, "sh", "true"), NULL)->status,
            "this user cannot make a mount namespace");
    assert_clean(process_run(WORDS("unshare", "-rm", "sh", "-c", script, "sh", OSHRUN, "-np", "4",
                                   self_path(), "touch_memory"),
                             NULL));
}

LISTED_TEST(a_job_of_256_pes) { assert_clean(job_run(*SANITIZE ? 70 : 256, "ring", NULL)); }

static int split(shmem_team_t *team, int size)
{
    return shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, size, NULL, 0, team);
}

SCENARIO(exhaust_teams)
{
    static shmem_team_t teams[100000];
    static int count, most;
    shmem_init();
    for (int round = 0; round < 10000; round++) {
        CHECK(!split(teams, 2));
        shmem_team_destroy(*teams);
    }
    /* PE 0 runs out first, and PE 1 must be refused with it. */
    shmem_team_t alone;
    CHECK(!split(&alone, 1));
    while (!split(&teams[count], 2))
        CHECK(++count < 100000);
    CHECK(count >= 256 && teams[count] == SHMEM_TEAM_INVALID);
    shmem_int_max_reduce(teams[count - 1], &most, &count, 1);
    CHECK_EQUAL(most, count);
    shmem_team_destroy(teams[100]);
    CHECK(!split(&teams[100], 2) && !shmem_team_sync(teams[100]));
    shmem_finalize();
}

SCENARIO(exhaust_contexts)
{
    shmem_init();
    shmem_ctx_t ctx, last = SHMEM_CTX_INVALID;
    for (int count = 0; !shmem_ctx_create(0, &ctx); last = ctx)
        CHECK(++count < 1000000);
    CHECK(ctx == SHMEM_CTX_INVALID && last != SHMEM_CTX_INVALID);
    shmem_ctx_destroy(last);
    CHECK(!shmem_ctx_create(0, &ctx));
    ring_check();
    shmem_finalize();
}

LISTED_TEST(teams_and_contexts_are_refused_at_their_limit)
{
    struct process *job = job_run(2, "exhaust_teams", NULL);
    assert_contains(job->err, "shmem_team_split_strided", "destroy some");
    assert_int_equal(job->status, 0);
    job = job_run(1, "exhaust_contexts", NULL);
    assert_contains(job->err, "shmem_ctx_create", "destroy some");
    assert_int_equal(job->status, 0);
}
