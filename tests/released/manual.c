/* A program that uses the extensions as the released manuals describe them. */
#include <errno.h>
#include <shmemx.h>
#include <stdio.h>
#include <stdlib.h>

static void require(int holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "wrong: %s\n", what);
    exit(1);
}

static void count_block(void *counter) { shmem_long_atomic_inc(counter, 0); }

static void use_a_kernel(int npes)
{
    long *counter = shmem_calloc(1, sizeof *counter), seen;
    shmemx_stream_t stream;
    require(!shmemx_stream_create(&stream), "a stream");
    shmemx_launch(stream, 3, count_block, counter, 0);
    shmemx_barrier_all_on_stream(stream);
    require(!shmemx_stream_destroy(stream), "the end of a stream");
    require(shmem_g(counter, 0) == 3L * npes, "the count of blocks");
    require(shmemx_long_wait_until_timed(counter, SHMEM_CMP_LT, 0, 0.001, &seen) == -ETIME &&
                seen == *counter,
            "a wait with a deadline");
    shmem_free(counter);
}

static void use_any_memory(int me, int npes)
{
    float term = (float)me, mean;
    shmemx_request_t request;
    shmemx_team_allreduce(SHMEM_TEAM_WORLD, &mean, &term, 1, SHMEMX_TYPE_FLOAT, SHMEMX_OP_AVG,
                          &request);
    require(!shmemx_request_wait(&request, 30) && !request, "a request");
    require(mean == (float)(npes - 1) / 2, "an average");

    int sender[2];
    shmemx_message_t message;
    shmemx_team_recv(SHMEM_TEAM_WORLD, sender, sizeof sender, SHMEMX_ANY_PE, 7, &message, &request);
    shmemx_team_send(SHMEM_TEAM_WORLD, &me, sizeof me, (me + 1) % npes, 7, NULL);
    require(!shmemx_request_wait(&request, 0), "a receive");
    require(message.pe == sender[0] && message.bytes == sizeof me, "a message");
}

static void use_sparse_memory(void)
{
    size_t bytes = 1 << 20;
    char *table = shmem_malloc_with_hints(bytes, SHMEMX_MALLOC_SPARSE);
    table[0] = 1;
    require(!shmemx_heap_discard(table, bytes) && !table[0], "a discarded range");
    require(shmemx_heap_usage().allocated >= bytes, "the heap's usage");
    shmem_free(table);
}

int main(void)
{
    shmemx_init_attr_t attr = {0};
    attr.heap_size = 16 << 20;
    attr.flags = SHMEMX_INIT_RETURN_ERRORS;
    require(!shmemx_init_attr(&attr), "init");
    use_a_kernel(shmem_n_pes());
    use_any_memory(shmem_my_pe(), shmem_n_pes());
    use_sparse_memory();
    require(!shmemx_instance_status(), "the status");
    /* The first PE to shrink drops the instance, which fails it on all. */
    shmem_barrier_all();
    require(!shmemx_instance_shrink(), "a shrink");
    shmem_finalize();
    puts("all is right");
    return 0;
}
