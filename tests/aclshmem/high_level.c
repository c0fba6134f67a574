/* The calls that OpenSHMEM also has. They share its bodies, so a few types stand for all. */
#include "engines.h"

#define BLOCKS 4

static void put_by_blocks(void *count)
{
    size_t part = *(size_t *)count / BLOCKS, first = part * shmemx_block_index();
    aclshmem_put_nbi(dest + first, source + first, part, next);
    aclshmem_barrier_all();
    CHECK(dest[*(size_t *)count - 1]);
    CHECK(aclshmem_ptr(dest, me) == dest && aclshmem_my_pe() == me && aclshmem_n_pes() == npes);
}

static void get_alone(void *count)
{
    aclshmem_getmem(dest, source, *(size_t *)count * sizeof *dest, next);
}

/* The fence orders MTE's put too. */
static void put_fence_flag(void *count)
{
    static long flag;
    size_t half = *(size_t *)count / 2;
    aclshmem_uint32_put_nbi(dest, source, half, next);
    aclshmemx_mte_put_nbi(dest + half, source + half, BUF, UB_SIZE, half, next, EVENT_ID0);
    aclshmem_fence();
    aclshmem_atomic_set(&flag, 1, next);
    aclshmem_wait_until(&flag, ACLSHMEM_CMP_NE, 0);
    CHECK(dest[half - 1] && dest[2 * half - 1]);
    aclshmem_quiet();
}

static void test_words(void)
{
    static double real;
    static int counter;
    static uint64_t signal;
    aclshmem_p(&real, me + 0.5, next);
    CHECK(aclshmem_atomic_fetch_add(&counter, 2, 0) < 2 * npes);
    aclshmem_signal_add(&signal, 3, 0);
    aclshmem_quiet();
    aclshmem_sync_all();
    CHECK_EQUAL(aclshmem_g(&real, next), me + 0.5);
    CHECK_EQUAL(aclshmem_int_atomic_fetch(&counter, 0), 2 * npes);
    CHECK_EQUAL(aclshmem_test(&counter, ACLSHMEM_CMP_GT, 0), me == 0);
    CHECK_EQUAL(aclshmem_signal_fetch(&signal), me ? 0 : 3 * npes);

    int *zeros = aclshmem_calloc(3, sizeof *zeros);
    CHECK(zeros && !zeros[0] && !zeros[2]);
    aclshmem_free(zeros);
}

static void test_teams(void)
{
    aclshmem_team_t even, row, column;
    aclshmem_team_config_t config = {3};
    CHECK(!aclshmem_team_split_strided(ACLSHMEM_TEAM_WORLD, 0, 2, (npes + 1) / 2, &config,
                                       ACLSHMEM_TEAM_NUM_CONTEXTS, &even));
    CHECK_EQUAL(aclshmem_team_my_pe(even), me % 2 ? -1 : me / 2);
    if (even != ACLSHMEM_TEAM_INVALID) {
        CHECK(aclshmem_team_n_pes(even) == (npes + 1) / 2);
        CHECK_EQUAL(aclshmem_team_translate_pe(even, me / 2, ACLSHMEM_TEAM_WORLD), me);
        config.num_contexts = 0;
        CHECK(!aclshmem_team_get_config(even, ACLSHMEM_TEAM_NUM_CONTEXTS, &config));
        CHECK_EQUAL(config.num_contexts, 3);
        CHECK(!aclshmem_team_sync(even));
        aclshmem_team_destroy(even);
    }
    CHECK(!aclshmem_team_split_2d(ACLSHMEM_TEAM_WORLD, 2, NULL, 0, &row, NULL, 0, &column));
    CHECK_EQUAL(aclshmem_team_my_pe(row), me % 2);
    CHECK(aclshmem_team_my_pe(column) == me / 2);
    aclshmem_team_destroy(row);
    aclshmem_team_destroy(column);
}

void test_high_level(void)
{
    launch(BLOCKS, put_by_blocks, WORDS_MOST);
    expect(previous, WORDS_MOST);
    launch(1, get_alone, 1001);
    expect(next, 1001);
    launch(1, put_fence_flag, WORDS_MOST);
    expect(previous, WORDS_MOST);
    test_words();
    test_teams();
}
