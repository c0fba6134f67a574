/* No call is a cancellation point. */
#include "../job/jobs.h"

#include <pthread.h>

static bool finished;

static void do_nothing(void *unused) { (void)unused; }

/* The cancellation is pending throughout, and the wait for PE 1's message is long enough to sleep.
 */
static void *call_while_cancelled(void *unused)
{
    CHECK(!pthread_cancel(pthread_self()));
    CHECK(!shmem_init_thread(SHMEM_THREAD_MULTIPLE, &(int){0}));
    int other = 1 - shmem_my_pe();
    char *block = shmem_realloc(shmem_calloc(8, MIB), 16 * MIB);
    shmem_putmem(block, block + 8 * MIB, 4 * MIB, other);
    shmem_barrier_all();
    shmemx_heap_discard(block + 100, MIB);
    shmemx_request_t request;
    CHECK(!shmemx_team_send(SHMEM_TEAM_WORLD, block, MIB, other, 0, &request));
    if (other == 0)
        shmemx_int_wait_until_timed((int *)block, SHMEM_CMP_EQ, 1, 0.3, NULL);
    CHECK(!shmemx_team_recv(SHMEM_TEAM_WORLD, block + MIB, MIB, other, 0, NULL, NULL));
    CHECK(!shmemx_request_wait(&request, 0));
    shmemx_stream_t stream;
    CHECK(!shmemx_stream_create(&stream));
    shmemx_launch(stream, 2, do_nothing, NULL, 0);
    CHECK(!shmemx_stream_destroy(stream));
    shmem_free(block);
    shmem_finalize();
    finished = true;
    pthread_testcancel();
    return unused;
}

SCENARIO(cancelled)
{
    pthread_t thread;
    void *result;
    CHECK(!pthread_create(&thread, NULL, call_while_cancelled, NULL));
    CHECK(!pthread_join(thread, &result));
    CHECK(finished && result == PTHREAD_CANCELED);
}

LISTED_TEST(a_cancellation_waits_until_the_calls_have_returned)
{
    assert_works(2, "cancelled", NULL);
    assert_works(2, "cancelled", WORDS("ISOMEM_CHECK=on"));
    assert_works(2, "cancelled", WORDS("ISOMEM_NODE_SIZE=1"));
    if (WITH_UCX)
        assert_works(
            2, "cancelled",
            WORDS("ISOMEM_NODE_SIZE=1", "ISOMEM_NETWORK=ucx", "ISOMEM_TEST_EMULATE_RDMA=on"));
}
