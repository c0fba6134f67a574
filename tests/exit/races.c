/* Instances come and go while other threads use the library. */
#include "../job/jobs.h"

#include <pthread.h>
#include <stdatomic.h>

static atomic_bool done;

static void *start_and_stop_instances(void *unused)
{
    for (int round = 0; round < 50; round++) {
        shmemx_uniqueid_t id;
        CHECK(!shmemx_get_uniqueid(&id));
        CHECK(!shmemx_init_attr(&(shmemx_init_attr_t){0, 1, .id = &id, .heap_size = 4 * MIB}));
        long *word = shmem_calloc(1, sizeof *word);
        shmem_long_p(word, round, 0);
        CHECK_EQUAL(*word, round);
        shmem_finalize();
    }
    done = true;
    return unused;
}

SCENARIO(puts_beside_other_instances)
{
    int provided;
    pthread_t thread;
    CHECK(!shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided));
    long *word = shmem_calloc(1, sizeof *word);
    int other = 1 - shmem_my_pe();
    CHECK(!pthread_create(&thread, NULL, start_and_stop_instances, NULL));
    for (long value = 1; !done; value++) {
        shmem_long_p(word, value, other);
        shmem_quiet();
        CHECK_EQUAL(shmem_long_g(word, other), value);
    }
    pthread_join(thread, NULL);
    shmem_finalize();
}

LISTED_TEST(inline_calls_are_right_while_a_second_instance_comes_and_goes)
{
    assert_clean(job_run(2, "puts_beside_other_instances", NULL));
}

static void *init_and_finalize(void *unused)
{
    for (int round = 0; round < 100; round++) {
        int provided;
        CHECK(!shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided));
        CHECK_EQUAL(shmem_n_pes(), 1);
        shmem_finalize();
    }
    return unused;
}

SCENARIO(threads_init_and_finalize)
{
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        CHECK(!pthread_create(&threads[i], NULL, init_and_finalize, NULL));
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    int initialized;
    shmem_query_initialized(&initialized);
    CHECK(!initialized);
}

LISTED_TEST(threads_may_init_and_finalize_at_the_same_time)
{
    assert_works(1, "threads_init_and_finalize", NULL);
}
