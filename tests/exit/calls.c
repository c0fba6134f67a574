/* An exit handler may call the library after a global exit, wherever the other threads have
 * stopped.
 */
#include "exits.h"

#define WORLD SHMEM_TEAM_WORLD
#define WORDS_SENT 4096
#define ROUNDS 4

static long counter, box[WORDS_SENT];
static int other;
static shmem_ctx_t context;
static shmem_team_t team;
static shmemx_stream_t stream;
static void *block;

/* No thread but the exiting one may come back from a call with what it has not done. */
#define DONE(condition) ((condition) ? (void)0 : SAY("[went on from line %d]", __LINE__))

static void *transfer(void *unused)
{
    static long copy[WORDS_SENT];
    for (long round = 0;; round++) {
        shmem_long_put_nbi(box, copy, WORDS_SENT, other);
        shmem_quiet();
        DONE(shmem_ctx_long_atomic_fetch_inc(context, &counter, other) == round);
    }
    return unused;
}

static void *exchange(void *unused)
{
    for (long round = 1, got;; round++) {
        shmemx_request_t request;
        DONE(!shmemx_team_recv(WORLD, &got, sizeof got, other, 0, NULL, &request));
        DONE(!shmemx_team_send(WORLD, &round, sizeof round, other, 0, NULL));
        DONE(!shmemx_request_wait(&request, 0) && got == round);
    }
    return unused;
}

static void *reduce(void *unused)
{
    for (;;) {
        shmemx_request_t request;
        int sum = 1;
        DONE(!shmemx_team_allreduce(team, &sum, &sum, 1, SHMEMX_TYPE_INT32, SHMEMX_OP_SUM,
                                    &request));
        DONE(!shmemx_request_wait(&request, 0) && sum == 2);
    }
    return unused;
}

static void wait_in_kernel(void *unused)
{
    (void)unused;
    shmem_long_wait_until(&counter, SHMEM_CMP_EQ, -1);
}

static void clean_up(void)
{
    static long spare;
    /* The instance's status tells this thread of the end. */
    do {
        shmem_long_p(&spare, 1, other);
        shmem_fence();
        shmem_quiet();
        shmem_long_g(&spare, other);
    } while (!shmemx_instance_status());
    shmemx_request_t request;
    if (!shmemx_team_barrier(WORLD, &request))
        shmemx_request_wait(&request, 0);
    shmemx_team_send(WORLD, &spare, sizeof spare, other, 1, NULL);
    shmemx_team_recv(WORLD, &spare, sizeof spare, other, 1, NULL, NULL);
    shmem_barrier_all();
    shmemx_launch(NULL, 2, wait_in_kernel, NULL, 0);
    shmemx_stream_destroy(stream);
    shmem_ctx_destroy(context);
    shmem_team_destroy(team);
    shmem_free(block);
    shmem_finalize();
    printf("[ended]");
}

SCENARIO(ends_amid_traffic)
{
    CHECK(!shmem_init_thread(SHMEM_THREAD_MULTIPLE, &(int){0}));
    other = 1 - shmem_my_pe();
    CHECK(!shmem_team_split_strided(WORLD, 0, 1, 2, &(shmem_team_config_t){.num_contexts = 1},
                                    SHMEM_TEAM_NUM_CONTEXTS, &team));
    CHECK(!shmem_team_create_ctx(team, 0, &context));
    CHECK(!shmemx_stream_create(&stream));
    atexit(clean_up);
    block = shmem_malloc(8);
    void *(*const works[])(void *) = {transfer, exchange, reduce};
    for (int i = 0; i < 3; i++)
        CHECK(!pthread_create(&(pthread_t){0}, NULL, works[i], NULL));
    if (other == 0 && setting_is("HOW", "exit"))
        exit(0);
    usleep(10000);
    if (other == 1)
        shmem_global_exit(5);
    shmemx_launch(stream, 1, wait_in_kernel, NULL, 0);
    shmemx_launch(NULL, 1, wait_in_kernel, NULL, 0);
}

LISTED_TEST(a_handler_may_clean_up_amid_threads_that_have_stopped)
{
    SKIP_UNLESS_HANDLERS_MAY_EXIT;
    for (int i = 0; i < ROUNDS * 4 * PLACEMENTS; i++) {
        struct process *job =
            job_run(2, "ends_amid_traffic",
                    WORDS(i & 1 ? "HOW=exit" : "HOW=wait", text_of("ISOMEM_CHECK=%d", i / 2 % 2),
                          PLACEMENT(i / 4 % PLACEMENTS)));
        assert_string_equal(job->err, "");
        assert_null(strstr(job->out, "went on"));
        assert_int_equal(count_text(job->out, "[ended]"), 2);
        assert_int_equal(job->status, 5);
    }
}
