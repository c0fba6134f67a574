/* The symmetric heap, and starting and stopping. */
#include "cases.h"

/* A put to the block's last byte finds the same block on the next PE. */
static void check_symmetric(char *block, size_t bytes)
{
    CHECK(block && (uintptr_t)block % _Alignof(max_align_t) == 0);
    shmem_barrier_all();
    shmem_char_p(block + bytes - 1, (char)(me + 1), next);
    shmem_barrier_all();
    CHECK_EQUAL(block[bytes - 1], previous + 1);
}

CASE(allocations_are_symmetric_and_aligned)
{
    for (size_t alignment = 1; alignment <= 2 * MIB; alignment *= 8) {
        char *spacer = shmem_malloc(24), *block = shmem_align(alignment, 100);
        CHECK((uintptr_t)block % alignment == 0);
        check_symmetric(block, 100);
        shmem_free(spacer);
        shmem_free(block);
    }
    CHECK(!shmem_align(0, 8) && !shmem_align(3, 8));
    char *hinted =
        shmem_malloc_with_hints(9, SHMEM_MALLOC_ATOMICS_REMOTE | SHMEM_MALLOC_SIGNAL_REMOTE);
    check_symmetric(hinted, 9);
    shmem_free(hinted);
}

CASE(calloc_clears_used_memory_before_peers_write)
{
    for (size_t bytes = 100; bytes < 8 * MIB; bytes *= 37) {
        char *block = shmem_malloc(bytes);
        memset(block, 0xff, bytes);
        shmem_free(block);
        block = shmem_calloc(bytes, 1);
        shmem_char_p(block + bytes - 1, 1, next);
        shmem_barrier_all();
        CHECK(!block[0] && !memcmp(block, block + 1, bytes - 2) && block[bytes - 1] == 1);
        shmem_free(block);
    }
    CHECK(!shmem_calloc(SIZE_MAX / 2 + 2, 2));
}

CASE(realloc_keeps_the_contents)
{
    char *block = shmem_realloc(NULL, 1000), *neighbour = shmem_malloc(1000), sent[1000];
    pattern_fill(neighbour, 1000, 1);
    pattern_fill(sent, sizeof sent, 2);
    shmem_putmem_nbi(block, sent, sizeof sent, next);
    block = shmem_realloc(block, 3 * MIB);
    check_symmetric(block, 3 * MIB);
    CHECK(pattern_holds(block, 1000, 2));
    block = shmem_realloc(block, 500);
    CHECK(!shmem_realloc(block, SIZE_MAX / 2) && !shmem_realloc(block, SIZE_MAX));
    CHECK(pattern_holds(block, 500, 2) && pattern_holds(neighbour, 1000, 1));
    CHECK(!shmem_realloc(block, 0));
    shmem_free(neighbour);
}

CASE(doing_nothing_involves_no_barrier)
{
    static long done;
    if (me)
        shmem_long_wait_until(&done, SHMEM_CMP_EQ, 1);
    CHECK(!shmem_malloc(0) && !shmem_calloc(0, 8) && !shmem_calloc(8, 0) && !shmem_align(64, 0));
    CHECK(!shmem_realloc(NULL, 0) && !shmem_malloc_with_hints(0, 0));
    shmem_free(NULL);
    shmem_long_atomic_set(&done, 1, next);
}

CASE(the_deprecated_names)
{
    start_pes(0);
    CHECK(_my_pe() == me && _num_pes() == npes);
    char *aligned = shmemalign(4096, 10), *block = shmalloc(10);
    CHECK((uintptr_t)aligned % 4096 == 0);
    check_symmetric(aligned, 10);
    check_symmetric(block, 10);
    block = shrealloc(block, 9000);
    CHECK_EQUAL(block[9], previous + 1);
    shfree(block);
    shfree(aligned);
}

CASE(the_library_describes_itself)
{
    int major, minor, level = -1;
    char name[SHMEM_MAX_NAME_LEN];
    shmem_pcontrol(1);
    shmem_info_get_version(&major, &minor);
    shmem_info_get_name(name);
    shmem_query_thread(&level);
    CHECK(major == 1 && minor == 6 && !strcmp(name, SHMEM_VENDOR_STRING));
    CHECK_EQUAL(level, SHMEM_THREAD_MULTIPLE);
}

CASE(an_inner_finalize_is_only_a_barrier)
{
    int level = -1, initialized = 0, *block = shmem_calloc(1, sizeof *block);
    CHECK(!shmem_init_thread(SHMEM_THREAD_FUNNELED, &level) && level >= SHMEM_THREAD_FUNNELED);
    shmem_int_p(block, me + 1, next);
    shmem_finalize();
    shmem_query_initialized(&initialized);
    CHECK(initialized && *block == previous + 1);
    shmem_free(block);
}

CASE(the_library_starts_again_after_finalize)
{
    static int global;
    int initialized = 1;
    shmem_ctx_t ctx = SHMEM_CTX_INVALID;
    CHECK(shmem_malloc(MIB) && !shmem_team_create_ctx(team_reversed(), 0, &ctx));
    shmem_ctx_int_p(ctx, &global, me + 1, npes - 1 - next);
    shmem_finalize();
    shmem_query_initialized(&initialized);
    CHECK(!initialized && !shmemx_instance_current() && global == previous + 1);
    shmem_init();
    CHECK(shmem_my_pe() == me && shmem_n_pes() == npes);
    CHECK_EQUAL(shmem_int_g(&global, next), me + 1);
    char *block = shmem_calloc(MIB, 1);
    check_symmetric(block, MIB);
    shmem_free(block);
}

CASE(a_second_instance_starts_from_a_unique_id)
{
    static shmemx_uniqueid_t id;
    shmemx_instance_t first = shmemx_instance_current();
    CHECK(me != 0 || !shmemx_get_uniqueid(&id));
    shmem_broadcastmem(SHMEM_TEAM_WORLD, &id, &id, sizeof id, 0);
    CHECK(!shmemx_init_attr(&(shmemx_init_attr_t){npes - 1 - me, npes, .id = &id}));
    shmemx_instance_t second = shmemx_instance_current();
    CHECK(second != first && shmem_my_pe() == npes - 1 - me);
    int *block = shmem_malloc(sizeof *block);
    shmem_int_p(block, me, npes - 1 - next);
    shmem_barrier_all();
    CHECK_EQUAL(*block, previous);
    shmemx_instance_use(first);
    CHECK(shmem_my_pe() == me && !shmem_addr_accessible(block, me));
    shmemx_instance_use(second);
    shmem_finalize();
    CHECK(shmemx_instance_current() == first);
}
