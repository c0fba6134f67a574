/* The seeded model test. MODEL_SEED and MODEL_ROUNDS choose another or a longer run. */
#include "model.h"

#define TEAMS 3
#define CALLS 12

static uint64_t setting(const char *name, uint64_t otherwise)
{
    return getenv(name) ? strtoull(getenv(name), NULL, 0) : otherwise;
}

/* All PEs make the calls in one order, and each chooses by itself which of them block. */
static void start_in_order(struct random_call *calls, uint64_t *own)
{
    for (int i = 0; i < CALLS; i++)
        if (calls[i].team->me >= 0)
            random_call_start(&calls[i], random_below(own, 2));
}

/* Each PE goes through the teams in an order of its own. */
static void start_team_by_team(struct random_call *calls, const struct random_team *teams,
                               uint64_t *own)
{
    size_t first = random_below(own, TEAMS);
    for (size_t turn = 0; turn < TEAMS; turn++)
        for (int i = 0; i < CALLS; i++)
            if (calls[i].team == &teams[(first + turn) % TEAMS] && calls[i].team->me >= 0)
                random_call_start(&calls[i], false);
}

CASE(random_calls_on_random_teams_agree_with_a_model)
{
    static struct random_team teams[TEAMS];
    static struct random_call calls[CALLS];
    uint64_t state = setting("MODEL_SEED", (uint64_t)npes) << 32, own = ~state * (uint64_t)(me + 1);
    for (uint64_t round = setting("MODEL_ROUNDS", npes > 8 ? 5 : 16); round; round--) {
        for (int i = 0; i < TEAMS; i++)
            random_team_make(&teams[i], &state);
        for (int i = 0; i < CALLS; i++)
            random_call_draw(&calls[i], &teams[random_below(&state, TEAMS)], i, &state);
        if (round % 2)
            start_in_order(calls, &own);
        else
            start_team_by_team(calls, teams, &own);
        size_t first = random_below(&own, CALLS);
        for (size_t i = 0; i < CALLS; i++)
            if (calls[(first + i) % CALLS].team->me >= 0)
                random_call_finish(&calls[(first + i) % CALLS], !random_below(&own, 4));
        for (int i = 0; i < TEAMS; i++)
            shmem_team_destroy(teams[(first + (size_t)i) % TEAMS].handle);
    }
}

static void check_scan(const struct random_team *team, long *dest, long *source, size_t count,
                       bool inclusive)
{
    for (size_t i = 0; i < count; i++)
        source[i] = (long)i + (1L << team->me);
    CHECK(!(inclusive ? shmem_long_sum_inscan : shmem_long_sum_exscan)(team->handle, dest, source,
                                                                       count));
    long members = team->me + inclusive;
    for (size_t i = 0; i < count; i++)
        CHECK_EQUAL(dest[i], members * (long)i + (1L << members) - 1);
}

/* Member i gives i elements. */
static void check_collect(const struct random_team *team, long *dest, long *source)
{
    for (int i = 0; i < team->me; i++)
        source[i] = team->me;
    CHECK(!shmem_long_collect(team->handle, dest, source, (size_t)team->me));
    for (int member = 0; member < team->size; member++)
        for (int i = 0; i < member; i++)
            CHECK_EQUAL(*dest++, member);
}

/* Only a team of a list can have machines whose members alternate. */
CASE(scans_and_collects_work_on_teams_in_any_order)
{
    static const size_t counts[] = {0, 1, 5, 300, 20000};
    long *source = shmem_malloc(40000 * sizeof *source), *dest = source + 20000;
    uint64_t state = setting("MODEL_SEED", (uint64_t)npes) << 32;
    for (size_t round = 0; round < 2 * COUNT_OF(counts); round++) {
        struct random_team team = {0};
        random_team_make(&team, &state);
        if (team.me < 0)
            continue;
        check_scan(&team, round % 3 ? dest : source, source, counts[round / 2], round % 2);
        check_collect(&team, dest, source);
        shmem_team_destroy(team.handle);
    }
    shmem_free(source);
}
