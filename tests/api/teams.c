/* Making teams and contexts, and asking about them. */
#include "cases.h"

static int team_sum(shmem_team_t team, int value)
{
    static int source, sum;
    source = value;
    CHECK(!shmem_team_sync(team));
    CHECK(!shmem_int_sum_reduce(team, &sum, &source, 1));
    return sum;
}

CASE(the_predefined_teams)
{
    static const shmem_team_t usable_in_an_initialiser = SHMEM_TEAM_WORLD;
    CHECK_EQUAL(shmem_team_my_pe(usable_in_an_initialiser), me);
    CHECK_EQUAL(shmem_team_n_pes(SHMEM_TEAM_WORLD), npes);
    CHECK_EQUAL(shmem_team_my_pe(SHMEM_TEAM_INVALID), -1);
    CHECK_EQUAL(shmem_team_n_pes(SHMEM_TEAM_INVALID), -1);
    CHECK_EQUAL(shmem_team_translate_pe(SHMEM_TEAM_WORLD, 0, SHMEM_TEAM_INVALID), -1);
    CHECK_EQUAL(shmem_team_translate_pe(SHMEM_TEAM_WORLD, npes, SHMEM_TEAM_WORLD), -1);
    CHECK_EQUAL(shmem_team_translate_pe(SHMEM_TEAM_SHARED, shmem_team_my_pe(SHMEM_TEAM_SHARED),
                                        SHMEM_TEAM_WORLD),
                me);
}

CASE(the_shared_team_has_pointers_to_heap_and_globals)
{
    static int global;
    int *objects[] = {&global, shmem_malloc(sizeof(int))};
    int size = shmem_team_n_pes(SHMEM_TEAM_SHARED), mine = shmem_team_my_pe(SHMEM_TEAM_SHARED);
    for (size_t i = 0; i < COUNT_OF(objects); i++) {
        for (int pe = 0; pe < npes; pe++) {
            int member = shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, SHMEM_TEAM_SHARED);
            CHECK((shmem_ptr(objects[i], pe) != NULL) == (member >= 0));
            CHECK(shmem_ptr(objects[i], pe) ==
                  shmem_team_ptr(SHMEM_TEAM_SHARED, objects[i], member));
            CHECK(shmem_addr_accessible(objects[i], pe) && shmem_pe_accessible(pe));
        }
        CHECK(shmem_ptr(objects[i], me) == objects[i]);
        *(int *)shmem_team_ptr(SHMEM_TEAM_SHARED, objects[i], (mine + 1) % size) = mine + 1;
        shmem_sync_all();
        CHECK_EQUAL(*objects[i], mine ? mine : size);
    }
    CHECK(!shmem_ptr(&size, me) && !shmem_addr_accessible(&size, me));
    CHECK(!shmem_team_ptr(SHMEM_TEAM_INVALID, &global, 0));
    CHECK(!shmem_pe_accessible(npes) && !shmem_pe_accessible(-1));
    shmem_free(objects[1]);
}

CASE(splits_are_relative_to_the_parent)
{
    shmem_team_t reversed = team_reversed(), every_other, alone;
    CHECK_EQUAL(shmem_team_my_pe(reversed), npes - 1 - me);
    CHECK(!shmem_team_split_strided(reversed, 0, 2, (npes + 1) / 2, NULL, 0, &every_other));
    CHECK((every_other == SHMEM_TEAM_INVALID) == (npes - 1 - me) % 2);
    for (int pe = 0; every_other != SHMEM_TEAM_INVALID && pe < npes; pe++)
        CHECK_EQUAL(shmem_team_translate_pe(reversed, pe, every_other), pe % 2 ? -1 : pe / 2);
    CHECK(!shmem_team_split_strided(SHMEM_TEAM_WORLD, npes / 2, 0, 1, NULL, 0, &alone));
    CHECK_EQUAL(shmem_team_n_pes(alone), me == npes / 2 ? 1 : -1);
    /* A child outlives its parent. */
    shmem_team_destroy(reversed);
    if (every_other != SHMEM_TEAM_INVALID)
        CHECK(team_sum(every_other, 1) == (npes + 1) / 2);
    shmem_team_destroy(every_other);
    shmem_team_destroy(alone);
}

CASE(a_split_that_does_not_fit_fails_everywhere)
{
    const int triples[][3] = {{0, -1, 2}, {0, 1, npes + 1}, {0, 0, 2}, {-1, 1, 1}, {0, 1, 0}};
    shmem_team_t team, other;
    for (size_t i = 0; i < COUNT_OF(triples); i++) {
        team = SHMEM_TEAM_WORLD;
        CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, triples[i][0], triples[i][1],
                                       triples[i][2], NULL, 0, &team));
        CHECK(team == SHMEM_TEAM_INVALID);
    }
    CHECK(shmem_team_split_strided(SHMEM_TEAM_INVALID, 0, 1, 1, NULL, 0, &team));
    CHECK(shmem_team_split_2d(SHMEM_TEAM_INVALID, 1, NULL, 0, &team, NULL, 0, &other));
    CHECK(shmem_team_split_2d(SHMEM_TEAM_WORLD, 0, NULL, 0, &team, NULL, 0, &other));
    CHECK(team == SHMEM_TEAM_INVALID && other == SHMEM_TEAM_INVALID);
}

CASE(grids_of_every_width)
{
    for (int asked = 1; asked <= npes + 1; asked++) {
        shmem_team_t row, column;
        shmem_team_config_t config = {5};
        CHECK(!shmem_team_split_2d(SHMEM_TEAM_WORLD, asked, &config, SHMEM_TEAM_NUM_CONTEXTS, &row,
                                   NULL, 0, &column));
        int width = asked < npes ? asked : npes, row_sum = 0, column_sum = 0;
        for (int pe = 0; pe < npes; pe++) {
            row_sum += pe / width == me / width ? pe + 1 : 0;
            column_sum += pe % width == me % width ? pe + 1 : 0;
        }
        CHECK_EQUAL(shmem_team_my_pe(row), me % width);
        CHECK(shmem_team_my_pe(column) == me / width);
        CHECK_EQUAL(team_sum(row, me + 1), row_sum);
        CHECK_EQUAL(team_sum(column, me + 1), column_sum);
        CHECK(!shmem_team_get_config(column, SHMEM_TEAM_NUM_CONTEXTS, &config));
        CHECK_EQUAL(config.num_contexts, 0);
        CHECK(!shmem_team_get_config(row, SHMEM_TEAM_NUM_CONTEXTS, &config));
        CHECK_EQUAL(config.num_contexts, 5);
        CHECK(!shmem_team_get_config(row, 0, NULL));
        shmem_team_destroy(row);
        shmem_team_destroy(column);
    }
}

CASE(many_teams_exist_at_once_and_their_slots_are_reused)
{
    shmem_team_t teams[256];
    size_t count = npes > 3 ? 20 : COUNT_OF(teams);
    for (size_t i = 0; i < count; i++)
        teams[i] = team_reversed();
    for (size_t i = 0; i < count; i += 3) {
        shmem_team_destroy(teams[i]);
        teams[i] = team_reversed();
    }
    for (size_t i = 0; i < count; i++) {
        CHECK_EQUAL(team_sum(teams[i], (int)i), (int)i * npes);
        shmem_team_destroy(teams[i]);
    }
}

CASE(contexts_know_their_team)
{
    shmem_team_t reversed = team_reversed(), team;
    shmem_ctx_t ctx;
    CHECK(!shmem_ctx_get_team(SHMEM_CTX_DEFAULT, &team) && team == SHMEM_TEAM_WORLD);
    CHECK(shmem_ctx_get_team(SHMEM_CTX_INVALID, &team) && team == SHMEM_TEAM_INVALID);
    const shmem_team_t owners[] = {SHMEM_TEAM_WORLD, SHMEM_TEAM_SHARED, reversed};
    for (size_t i = 0; i < COUNT_OF(owners); i++) {
        CHECK(!shmem_team_create_ctx(owners[i], SHMEM_CTX_SERIALIZED | SHMEM_CTX_NOSTORE, &ctx));
        CHECK(!shmem_ctx_get_team(ctx, &team) && team == owners[i]);
        shmem_ctx_destroy(ctx);
    }
    CHECK(shmem_team_create_ctx(SHMEM_TEAM_INVALID, 0, &ctx) && ctx == SHMEM_CTX_INVALID);
    shmem_ctx_fence(ctx);
    shmem_ctx_quiet(ctx);
    shmem_ctx_destroy(ctx);
    shmem_team_destroy(reversed);
}
