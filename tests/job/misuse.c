/* Mistakes in a program end the job with one message, with the launcher and without. */
#include "jobs.h"

#include <errno.h>

static long global, other;
static int me;

static void assert_misuse(const char *scenario, const char *const *words)
{
    struct process *pes[2];
    assert_reported_words(job_run(2, scenario, NULL), words);
    by_hand_run(pes, 2, scenario, NULL);
    assert_reported_words(pes[0], words);
    assert_reported_words(pes[1], words);
}

/* Both PEs run the body between init and finalize. The message must hold the words. */
#define MISUSE(name, ...)                                                                          \
    static void body_##name(void);                                                                 \
    SCENARIO(name)                                                                                 \
    {                                                                                              \
        shmem_init();                                                                              \
        me = shmem_my_pe();                                                                        \
        body_##name();                                                                             \
        shmem_finalize();                                                                          \
    }                                                                                              \
    LISTED_TEST(name) { assert_misuse(#name, WORDS(__VA_ARGS__)); }                                \
    static void body_##name(void)

/* Only PE 1 makes the call. */
#define BAD_CALL(name, call, ...)                                                                  \
    MISUSE(name, __VA_ARGS__)                                                                      \
    {                                                                                              \
        if (me == 1)                                                                               \
            (void)(call);                                                                          \
    }

#define STACK ((long[8]){0})
#define WORLD SHMEM_TEAM_WORLD

static void do_nothing(void *arguments) { (void)arguments; }

BAD_CALL(a_pe_too_large, shmem_long_p(&global, 1, 2), "PE 1: shmem_long_p", "PE 2", "0 to 1")
BAD_CALL(a_negative_pe, shmem_getmem(STACK, &global, 8, -1), "PE 1: shmem_getmem", "PE -1")
BAD_CALL(a_pe_in_an_atomic, shmem_long_atomic_fetch_inc(&global, 9), "atomic_fetch_inc", "PE 9")
BAD_CALL(a_pe_in_a_quiet, shmem_pe_quiet((int[]){0, 7}, 2), "PE 1: shmem_pe_quiet", "PE 7")
BAD_CALL(a_put_to_the_stack, shmem_long_put(STACK, &global, 5, 0), "PE 1: shmem_long_put", "dest",
         "40 bytes", "not symmetric")
BAD_CALL(a_get_from_null, shmem_long_g(NULL, 0), "PE 1: shmem_long_g", "source 0x0", "8 bytes")
BAD_CALL(a_fetch_into_null, shmem_long_atomic_fetch_add_nbi(NULL, &global, 1, 0),
         "shmem_long_atomic_fetch_add_nbi", "fetch is a null pointer")
BAD_CALL(a_put_from_null, shmem_putmem(&global, NULL, 8, 0), "source is a null pointer", "8 bytes")
BAD_CALL(a_put_to_a_constant, shmem_putmem((void *)"text", "a", 1, 0), "constant")
BAD_CALL(a_put_to_a_peer_pointer, shmem_long_p(shmem_ptr(&global, 0), 1, 0), "direct pointer")
BAD_CALL(a_put_past_the_globals, shmem_putmem(&global, STACK, (size_t)1 << 32, 0),
         "4294967296 bytes", "runs past its end")
BAD_CALL(a_count_that_overflows, shmem_long_put(&global, STACK, SIZE_MAX / 8 + 2, 0), "overflows")
BAD_CALL(a_stride_of_zero, shmem_long_iput(&global, STACK, 0, 1, 2, 0), "shmem_long_iput",
         "strides are 0 and 1")
BAD_CALL(a_private_signal, shmem_signal_set((uint64_t *)STACK, 1, 0), "signal", "not symmetric")
BAD_CALL(a_bad_signal_operator, shmem_putmem_signal(&other, STACK, 8, (uint64_t *)&global, 1, 5, 0),
         "shmem_putmem_signal", "5 is not")
BAD_CALL(a_wait_on_the_stack, shmem_long_wait_until(STACK, SHMEM_CMP_EQ, 1), "not symmetric")
BAD_CALL(a_bad_comparison, shmem_long_test(&global, 77, 1), "shmem_long_test", "77")
BAD_CALL(a_private_lock, shmem_set_lock(STACK), "shmem_set_lock", "not symmetric")
BAD_CALL(a_lock_that_is_not_held, shmem_clear_lock(&global), "shmem_clear_lock", "does not hold")
BAD_CALL(a_lock_that_is_not_zero, (global = -1, shmem_set_lock(&global)), "shmem_set_lock", "to 0")
BAD_CALL(the_invalid_context, shmem_ctx_long_p(SHMEM_CTX_INVALID, &global, 1, 0), "CTX_INVALID")
BAD_CALL(destroying_the_default_context, shmem_ctx_destroy(SHMEM_CTX_DEFAULT), "shmem_ctx_destroy")
BAD_CALL(the_invalid_team, shmem_team_sync(SHMEM_TEAM_INVALID), "PE 1: shmem_team_sync", "invalid")
BAD_CALL(destroying_the_world, shmem_team_destroy(WORLD), "shmem_team_destroy", "predefined")
BAD_CALL(a_root_out_of_range, shmem_long_broadcast(WORLD, &global, &other, 1, 2), "root", "PE 2")
BAD_CALL(a_reduction_to_the_stack, shmem_long_sum_reduce(WORLD, STACK, &other, 1),
         "shmem_long_sum_reduce", "dest", "not symmetric")
BAD_CALL(an_operator_that_a_type_lacks,
         shmemx_reduce(WORLD, &global, &other, 1, SHMEMX_TYPE_FLOAT, SHMEMX_OP_XOR), "xor", "float")
BAD_CALL(an_alltoall_in_place, shmem_alltoallmem(WORLD, &global, &global, 4), "two buffers")
BAD_CALL(an_active_set_without_the_caller, shmem_barrier(0, 0, 1, &global), "PE_size 1", "caller")
BAD_CALL(freeing_a_global, shmem_free(&global), "PE 1: shmem_free", "not a block")
BAD_CALL(no_blocks, shmemx_launch(NULL, 0, do_nothing, NULL, 0), "shmemx_launch", "0 blocks")
BAD_CALL(too_many_blocks, shmemx_launch(NULL, 1025, do_nothing, NULL, 0), "1025", "1024")
BAD_CALL(no_kernel, shmemx_launch(NULL, 1, NULL, NULL, 0), "kernel is a null pointer")
BAD_CALL(no_notify, shmemx_notify_record(NULL, SHMEM_CTX_DEFAULT), "notify is a null pointer")
BAD_CALL(no_instance, shmemx_instance_use(NULL), "shmemx_instance_use", "not a running instance")

MISUSE(every_pe_makes_the_same_mistake, "shmem_long_p", "PE 5") { shmem_long_p(&global, 1, 5); }

MISUSE(a_pe_outside_the_team_of_a_context, "PE 1: shmem_ctx_long_p", "team has PEs 0 to 0")
{
    shmem_team_t team;
    shmem_ctx_t ctx;
    shmem_team_split_strided(WORLD, 1, 1, 1, NULL, 0, &team);
    if (!shmem_team_create_ctx(team, 0, &ctx))
        shmem_ctx_long_p(ctx, &global, 1, 1);
}

MISUSE(different_sizes, "shmem_malloc", "PE 0", "PE 1", "of 100 bytes", "of 101 bytes")
{
    shmem_malloc(100 + (size_t)me);
}

MISUSE(different_new_sizes, "shmem_realloc", "200 bytes", "300 bytes")
{
    shmem_realloc(shmem_malloc(8), me ? 200 : 300);
}

MISUSE(different_blocks_of_one_size, "shmem_free", "PE 0", "PE 1", "64 bytes", "offset 0",
       "offset 64")
{
    void *first = shmem_malloc(64), *second = shmem_malloc(64);
    shmem_free(me ? first : second);
}

MISUSE(freeing_twice, "shmem_free", "freed already")
{
    void *block = shmem_malloc(64);
    shmem_free(block);
    shmem_free(block);
}

MISUSE(freeing_the_middle, "shmem_free", "8 bytes inside a block of 64")
{
    shmem_free((char *)shmem_malloc(64) + 8);
}

MISUSE(collectives_in_different_orders, "PE 0 is in shmem_malloc",
       "PE 1 is in shmem_long_sum_reduce")
{
    if (me == 0)
        shmem_malloc(8);
    shmem_long_sum_reduce(WORLD, &global, &other, 1);
}

MISUSE(different_roots, "shmem_long_broadcast", "root 0", "root 1")
{
    shmem_long_broadcast(WORLD, &global, &other, 1, me);
}

MISUSE(different_arrays_in_a_reduction, "shmem_long_sum_reduce", "PE 1", "same arrays")
{
    static long source[100], dests[2][100];
    shmem_long_sum_reduce(WORLD, dests[me], source, 100);
}

MISUSE(a_barrier_too_many, "PE 0 is in shmem_barrier_all", "PE 1 is in shmem_finalize")
{
    if (me == 0)
        shmem_barrier_all();
}

static void put_badly(void *arguments) { shmem_long_p(arguments, 1, 9); }
static void allocate(void *arguments) { *(void **)arguments = shmem_malloc(8); }

static void sync_some(void *arguments)
{
    (void)arguments;
    if (shmemx_block_index())
        shmemx_block_sync();
}

BAD_CALL(forty_blocks_make_one_mistake, shmemx_launch(NULL, 40, put_badly, &global, 0), "PE 9")
BAD_CALL(allocating_in_a_kernel, shmemx_launch(NULL, 1, allocate, &global, 0), "shmem_malloc",
         "host")
BAD_CALL(a_block_that_skips_a_sync, shmemx_launch(NULL, 3, sync_some, NULL, 0), "every block")

SCENARIO(one_of_many_differs)
{
    shmem_init();
    shmem_malloc(shmem_my_pe() == 10 ? 16 : 8);
    shmem_finalize();
}

LISTED_TEST(the_odd_one_of_many_pes_is_named)
{
    assert_reported(job_run(12, "one_of_many_differs", NULL), "PE 10 is in shmem_malloc of 16");
}

/* The last PE passes another dest or source to the collective that KIND names. */
SCENARIO(one_array_differs)
{
    static long dests[2][100], sources[2][400];
    const char *kind = getenv("KIND"), *array = getenv("ARRAY");
    CHECK(kind && array);
    shmem_init();
    bool last = shmem_my_pe() == shmem_n_pes() - 1;
    long *dest = dests[last && !strcmp(array, "dest")];
    const long *source = sources[last && !strcmp(array, "source")];
    if (!strcmp(kind, "scan"))
        shmem_long_sum_inscan(WORLD, dest, source, 100);
    else if (!strcmp(kind, "scatter"))
        shmemx_reduce_scatter(WORLD, dest, source, 100, SHMEMX_TYPE_INT64, SHMEMX_OP_SUM);
    else
        shmem_long_sum_reduce(WORLD, dest, source, 100);
    shmem_finalize();
}

static void assert_array_named(int npes, int node_size, const char *kind, const char *array)
{
    assert_reported(job_run(npes, "one_array_differs",
                            WORDS(text_of("ISOMEM_NODE_SIZE=%d", node_size),
                                  text_of("KIND=%s", kind), text_of("ARRAY=%s", array))),
                    text_of("PE %d", npes - 1), text_of("%s is not the one that PE", array));
}

LISTED_TEST(different_arrays_in_a_reduction_across_machines)
{
    assert_array_named(2, 1, "reduce", "dest");
    assert_array_named(3, 1, "scan", "source");
    assert_array_named(4, 2, "reduce", "source");
    assert_array_named(4, 2, "scatter", "dest");
}

SCENARIO(null_results)
{
    CHECK_EQUAL(shmemx_stream_create(NULL), -EINVAL);
    CHECK_EQUAL(shmemx_notify_create(NULL), -EINVAL);
    CHECK_EQUAL(shmemx_get_uniqueid(NULL), -EINVAL);
}

LISTED_TEST(a_null_place_for_a_result_is_an_error)
{
    const struct process *process = process_run(WORDS(self_path(), "null_results"), NULL);
    assert_int_equal(process->status, 0);
    assert_contains(process->err, "shmemx_stream_create: stream is a null pointer",
                    "shmemx_notify_create: notify is a null pointer",
                    "shmemx_get_uniqueid: id is a null pointer");
}

SCENARIO(before_init) { shmem_long_p(&global, 1, 0); }

LISTED_TEST(a_call_before_init)
{
    assert_reported(job_run(4, "before_init", NULL), "shmem_long_p", "before init");
    assert_reported(process_run(WORDS(self_path(), "before_init"), NULL), "PE 0: shmem_long_p");
    assert_reported(process_finish(hand_start(1, 2, free_address(), "before_init", NULL)),
                    "PE 1: shmem_long_p");
}

SCENARIO(after_finalize)
{
    shmem_init();
    me = shmem_my_pe();
    long *block = shmem_malloc(8);
    shmem_finalize();
    if (me == 1)
        shmem_long_p(block, 1, 0);
}

LISTED_TEST(a_call_after_finalize)
{
    struct process *pes[2];
    assert_reported(job_run(2, "after_finalize", NULL), "PE 1: shmem_long_p", "after finalize");
    by_hand_run(pes, 2, "after_finalize", NULL);
    assert_reported(pes[1], "PE 1: shmem_long_p", "after finalize");
}
