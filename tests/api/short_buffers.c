/* A buffer of a collective or a message that runs past its heap object is an error, which comes
 * before anything is written. */
#include "listed.h"

#include <errno.h>
#include <shmemx.h>

#define WORLD SHMEM_TEAM_WORLD
#define PES 3
#define INT64 SHMEMX_TYPE_INT64
#define SUM SHMEMX_OP_SUM

static long *dest, *source, sync_words[SHMEM_SYNC_SIZE], work[SHMEM_REDUCE_MIN_WRKDATA_SIZE];
static size_t n, bytes; /* of one PE's part */
static shmemx_part_t parts[PES], byte_parts[PES];
static shmemx_request_t request;

static void message_ring(shmemx_request_t *receive)
{
    shmemx_request_t send;
    shmemx_team_send(WORLD, source, bytes, (shmem_my_pe() + 1) % PES, 0, &send);
    shmemx_team_recv(WORLD, dest, bytes, SHMEMX_ANY_PE, 0, NULL, receive);
    shmemx_request_wait(&send, 0);
}

/* X(name, the parts in dest, those in source, call) */
/* clang-format off */
#define CALLS(X) \
    X(broadcast, 1, 1, shmem_long_broadcast(WORLD, dest, source, n, 1)) \
    X(collect, PES, 1, shmem_long_collect(WORLD, dest, source, n)) \
    X(fcollect, PES, 1, shmem_long_fcollect(WORLD, dest, source, n)) \
    X(alltoall, PES, PES, shmem_long_alltoall(WORLD, dest, source, n)) \
    X(alltoalls, PES, PES, shmem_int_alltoalls(WORLD, (int *)dest, (int *)source, 2, 2, n)) \
    X(reduce, 1, 1, shmem_long_sum_reduce(WORLD, dest, source, n)) \
    X(scan, 1, 1, shmem_long_sum_exscan(WORLD, dest, source, n)) \
    X(reduce_scatter, 1, PES, shmemx_reduce_scatter(WORLD, dest, source, n, INT64, SUM)) \
    X(set_collect, PES, 1, shmem_fcollect64(dest, source, n, 0, 0, PES, sync_words)) \
    X(set_reduce, 1, 1, shmem_long_max_to_all(dest, source, (int)n, 0, 0, PES, work, sync_words)) \
    X(on_stream, PES, 1, shmemx_fcollectmem_on_stream(WORLD, dest, source, bytes, NULL)) \
    X(any_broadcast, 1, 1, shmemx_team_broadcast(WORLD, dest, source, bytes, 1, &request)) \
    X(any_gather, PES, 1, shmemx_team_gather(WORLD, dest, source, bytes, NULL, 1, NULL)) \
    X(any_allgather, PES, 1, shmemx_team_allgather(WORLD, dest, source, 0, byte_parts, &request)) \
    X(any_scatter, 1, PES, shmemx_team_scatter(WORLD, dest, source, 0, byte_parts, 1, NULL)) \
    X(any_alltoall, PES, PES, \
      shmemx_team_alltoall(WORLD, dest, source, 0, byte_parts, byte_parts, NULL)) \
    X(any_reduce, 1, 1, shmemx_team_reduce(WORLD, dest, source, n, INT64, SUM, 1, &request)) \
    X(any_allreduce, 1, 1, shmemx_team_allreduce(WORLD, dest, source, n, INT64, SUM, NULL)) \
    X(any_reduce_scatter, 1, PES, \
      shmemx_team_reduce_scatter(WORLD, dest, source, 0, parts, INT64, SUM, &request)) \
    X(message, 1, 1, message_ring(NULL)) \
    X(message_request, 1, 1, message_ring(&request))
/* clang-format on */

#define FUNCTION(name, dest_parts, source_parts, ...)                                              \
    static void call_##name(void) { __VA_ARGS__; }
#define ROW(name, dest_parts, source_parts, ...) {#name, {dest_parts, source_parts}, call_##name},

CALLS(FUNCTION)

static const struct call {
    const char *name;
    size_t parts[2];
    void (*run)(void);
} calls[] = {CALLS(ROW)};

enum shortage { DEST_IS_SHORT, SOURCE_IS_SHORT, BOTH_FIT };

static void try_call(const struct call *call, enum shortage shortage)
{
    size_t dest_count = call->parts[0] * n - (shortage == DEST_IS_SHORT);
    size_t source_count = call->parts[1] * n - (shortage == SOURCE_IS_SHORT);
    dest = shmem_calloc(dest_count, sizeof *dest);
    source = shmem_malloc(source_count * sizeof *source);
    memset(source, 1, source_count * sizeof *source);
    shmem_barrier_all();
    call->run();
    shmemx_request_wait(&request, 0);
    shmem_barrier_all();
    const char *text = shmemx_instance_error_text();
    const char *role = shortage == DEST_IS_SHORT ? ": dest 0x" : ": source 0x";
    if (shortage == BOTH_FIT ? *text : !strstr(text, role) || !strstr(text, "runs past the end")) {
        fprintf(stderr, "%s of %zu, with shortage %d: '%s'\n", call->name, n, shortage, text);
        exit(CHECK_FAILED);
    }
    if (shortage == BOTH_FIT) {
        shmem_free(dest);
        shmem_free(source);
        return;
    }
    CHECK_EQUAL(shmemx_instance_status(), -EINVAL);
    /* The element behind dest is padding, which is zero too. */
    for (size_t i = 0; shortage == DEST_IS_SHORT && i <= dest_count; i++)
        CHECK(!dest[i]);
    CHECK(!shmemx_instance_shrink());
}

SCENARIO(each_call)
{
    CHECK(!shmemx_init_attr(
        &(shmemx_init_attr_t){.flags = SHMEMX_INIT_RETURN_ERRORS, .heap_size = 4 * MIB}));
    n = strtoul(getenv("COUNT"), NULL, 10);
    bytes = n * sizeof *dest;
    for (size_t pe = 0; pe < PES; pe++) {
        parts[pe] = (shmemx_part_t){pe * n, n};
        byte_parts[pe] = (shmemx_part_t){pe * bytes, bytes};
    }
    for (const struct call *call = calls; call < calls + sizeof calls / sizeof *calls; call++) {
        /* The second time an object at the same address is shorter than the one before it. */
        try_call(call, BOTH_FIT);
        try_call(call, DEST_IS_SHORT);
        try_call(call, SOURCE_IS_SHORT);
    }
    shmem_finalize();
}

LISTED_TEST(each_call_takes_an_exact_fit_and_refuses_one_element_less)
{
    assert_clean(job_run(PES, "each_call", WORDS("COUNT=2")));
    assert_clean(job_run(PES, "each_call", WORDS("COUNT=4096")));
    assert_clean(job_run(PES, "each_call", WORDS("COUNT=4096", "ISOMEM_NODE_SIZE=2")));
}

#define MISTAKE(name, words, ...)                                                                  \
    SCENARIO(name)                                                                                 \
    {                                                                                              \
        shmem_init();                                                                              \
        dest = shmem_calloc(20, sizeof *dest);                                                     \
        source = shmem_calloc(20, sizeof *source);                                                 \
        CHECK(!shmem_long_sum_reduce(WORLD, dest, source, 20));                                    \
        __VA_ARGS__;                                                                               \
        shmem_finalize();                                                                          \
    }                                                                                              \
    LISTED_TEST(name) { assert_reported(job_run(2, #name, NULL), words); }

MISTAKE(a_short_dest_ends_the_job, "is bytes 8 to 167 of a heap object of 160 bytes",
        shmem_long_fcollect(WORLD, dest + 1, source, 10))
MISTAKE(an_object_that_has_shrunk_counts_at_its_new_size, "object of 152 bytes",
        shmem_long_sum_reduce(WORLD, shmem_realloc(dest, 152), source, 20))
MISTAKE(a_freed_object_is_refused, "in none of its objects", shmem_free(dest),
        shmem_long_sum_reduce(WORLD, dest, source, 20))
MISTAKE(another_pes_object_is_checked_too, "is bytes 0 to 167 of",
        shmemx_team_recv(WORLD, shmem_ptr(dest, !shmem_my_pe()), 168, 0, 0, NULL, NULL))

/* Only the root uses a broadcast's source, and a gather's dest. */
SCENARIO(unused_buffers)
{
    static long large[200];
    shmem_init();
    long *small = shmem_malloc(sizeof *small);
    bool is_root = shmem_my_pe() == 0;
    CHECK(!shmemx_team_broadcast(WORLD, large, is_root ? large : small, 800, 0, NULL));
    CHECK(!shmemx_team_gather(WORLD, is_root ? large : small, large, 800, NULL, 0, NULL));
    shmem_finalize();
}

LISTED_TEST(a_buffer_that_a_pe_does_not_use_may_be_short)
{
    assert_clean(job_run(2, "unused_buffers", NULL));
}
