/* Two cores cannot time many PEs, so this counts what each collective costs its busiest PE. The
 * scenario "count" prints the table of docs/design.md. */
#include "team/team.h"

#include "listed.h"

#include <shmemx.h>
#include <sys/param.h>

#define SMALL ((size_t)8)
#define PART (4 * KIB) /* for each pair of PEs in a large call */

static const struct {
    enum step step;
    const char *name;
} collectives[] = {{STEP_BARRIER, "barrier"},
                   {STEP_BROADCAST, "broadcast"},
                   {STEP_GATHER, "gather"},
                   {STEP_FCOLLECT, "allgather"},
                   {STEP_SCATTER, "scatter"},
                   {STEP_ALLTOALL, "alltoall"},
                   {STEP_REDUCE, "reduce"},
                   {STEP_ALLREDUCE, "allreduce"},
                   {STEP_REDUCE_SCATTER, "reduce-scatter"},
                   {STEP_INSCAN, "scan"}};

struct cost {
    long syncs, messages, lines, far_bytes;
};

static void call(enum step step, shmem_team_t team, long *dest, const long *source, size_t part)
{
    size_t whole = part == SMALL ? SMALL : part * (size_t)shmem_n_pes();
    const shmemx_type_t type = SHMEMX_TYPE_INT64;
    const shmemx_op_t sum = SHMEMX_OP_SUM;
    switch (step) {
    case STEP_BARRIER: shmemx_team_barrier(team, NULL); break;
    case STEP_BROADCAST: shmemx_team_broadcast(team, dest, source, whole, 1, NULL); break;
    case STEP_GATHER: shmemx_team_gather(team, dest, source, part, NULL, 1, NULL); break;
    case STEP_FCOLLECT: shmemx_team_allgather(team, dest, source, part, NULL, NULL); break;
    case STEP_SCATTER: shmemx_team_scatter(team, dest, source, part, NULL, 1, NULL); break;
    case STEP_ALLTOALL: shmemx_team_alltoall(team, dest, source, part, NULL, NULL, NULL); break;
    case STEP_REDUCE: shmemx_team_reduce(team, dest, source, whole / 8, type, sum, 1, NULL); break;
    case STEP_ALLREDUCE:
        shmemx_team_allreduce(team, dest, source, whole / 8, type, sum, NULL);
        break;
    case STEP_REDUCE_SCATTER:
        shmemx_team_reduce_scatter(team, dest, source, part / 8, NULL, type, sum, NULL);
        break;
    default: shmem_long_sum_inscan(team, dest, source, whole / 8);
    }
}

/* A neighbour's message is one line, and those of its data. */
static struct cost spent_by(shmem_team_t handle)
{
    const struct team *team = (const struct team *)handle;
    return (struct cost){
        team->sync.round, (long)team->received.messages,
        (long)(team->sync.lines + team->received.messages + team->received.near_bytes / CACHE_LINE),
        (long)team->received.far_bytes};
}

static struct cost cost_of(enum step step, shmem_team_t team, long *memory, size_t part)
{
    static struct cost cost;
    struct cost before = spent_by(team);
    call(step, team, memory, memory + PART / 8 * (size_t)shmem_n_pes(), part);
    cost = spent_by(team);
    cost = (struct cost){cost.syncs - before.syncs, cost.messages - before.messages,
                         cost.lines - before.lines, cost.far_bytes - before.far_bytes};
    shmem_long_max_reduce(SHMEM_TEAM_WORLD, &cost.syncs, &cost.syncs, sizeof cost / sizeof(long));
    return cost;
}

static shmem_team_t new_team(void)
{
    shmem_team_t team;
    CHECK(!shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, shmem_n_pes(), NULL, 0, &team));
    return team;
}

/* The bounds for a call of 8 bytes for each PE, or pair. */
static void check_small(enum step step, struct cost cost, long npes, long bits)
{
    bool has_parts =
        (step >= STEP_FCOLLECT && step <= STEP_ALLTOALL) || step == STEP_REDUCE_SCATTER;
    CHECK(cost.syncs <= 2);
    CHECK(cost.lines <= (!has_parts ? 5 * bits : step == STEP_ALLTOALL ? 7 * npes : 3 * npes));
    CHECK(has_parts || cost.messages <= 2 * bits);
}

/* No PE takes in much more than the buffer that it needs, or the two halves of a reduction. */
static void check_large(enum step step, struct cost cost, long npes, long bits, long machines)
{
    long buffer = npes * (long)PART, bytes = MAX(cost.lines * CACHE_LINE, cost.far_bytes);
    bool reduces = step == STEP_REDUCE || step == STEP_ALLREDUCE;
    CHECK(cost.syncs <= 2);
    CHECK(bytes <= (step == STEP_INSCAN ? bits : reduces ? 2 : 1) * buffer * 11 / 10);
    CHECK(!(reduces || step == STEP_BROADCAST) || cost.messages <= 6 * bits);
    /* All of a machine's PEs share its traffic. */
    CHECK(!(reduces || step == STEP_BROADCAST || step == STEP_FCOLLECT ||
            step == STEP_REDUCE_SCATTER) ||
          cost.far_bytes <= 2 * buffer * machines / npes);
}

SCENARIO(count)
{
    shmem_init();
    long npes = shmem_n_pes(), bits = 63 - __builtin_clzl((unsigned long)npes);
    shmem_team_t team = new_team();
    long *memory = shmem_calloc(2 * (size_t)npes, PART);
    for (size_t i = 0; i < COUNT_OF(collectives); i++) {
        enum step step = collectives[i].step;
        struct cost small = cost_of(step, team, memory, SMALL);
        struct cost large = cost_of(step, team, memory, PART);
        if (shmem_my_pe())
            continue;
        dprintf(STDOUT_FILENO, "| %s | %ld, %ld, %ld | %ld, %ld, %.2f, %.2f |\n",
                collectives[i].name, small.syncs, small.messages, small.lines, large.syncs,
                large.messages, (double)(large.lines * CACHE_LINE) / (double)(npes * (long)PART),
                (double)large.far_bytes / (double)(npes * (long)PART));
        check_small(step, small, npes, bits);
        check_large(step, large, npes, bits, npes / shmem_team_n_pes(SHMEM_TEAM_SHARED));
    }
    shmem_finalize();
}

static void assert_counts(int npes, int machines)
{
    SKIP_IF(*SANITIZE && npes > 64, "so many PEs take too much memory under a sanitizer");
    struct process *job =
        job_run(npes, "count", WORDS(text_of("ISOMEM_NODE_SIZE=%d", npes / machines)));
    print_message("%s", job->out);
    assert_clean(job);
}

LISTED_TEST(on_64_pes_of_one_machine) { assert_counts(64, 1); }
LISTED_TEST(on_64_pes_of_8_machines) { assert_counts(64, 8); }
LISTED_TEST(on_256_pes_of_one_machine) { assert_counts(256, 1); }
LISTED_TEST(on_256_pes_of_8_machines) { assert_counts(256, 8); }

SCENARIO(late_team)
{
    shmem_init();
    shmem_team_t first = new_team(), last = first;
    for (int i = 0; i < 300; i++)
        last = new_team();
    long *memory = shmem_calloc(2 * (size_t)shmem_n_pes(), PART);
    for (size_t i = 0; i < 2 * COUNT_OF(collectives); i++) {
        struct cost early = cost_of(collectives[i / 2].step, first, memory, i % 2 ? PART : SMALL);
        struct cost late = cost_of(collectives[i / 2].step, last, memory, i % 2 ? PART : SMALL);
        CHECK(!memcmp(&early, &late, sizeof late));
    }
    shmem_finalize();
}

LISTED_TEST(the_three_hundredth_team_costs_what_the_first_does)
{
    assert_clean(job_run(4, "late_team", NULL));
    assert_clean(job_run(4, "late_team", WORDS("ISOMEM_NODE_SIZE=2")));
}

#define PAIR_WORDS (32 * KIB / sizeof(long))

/* A PE changes nearly all its words in every third or fourth round, and the second in each. */
static long word_in(int round, int pe, size_t i)
{
    return (long)i + 100000L * (2 * (i % PAIR_WORDS == 1 ? round : round / (3 + pe)) + pe);
}

static void exchange_mostly_unchanged(long *dest, long *source, bool is_alltoall)
{
    int me = shmem_my_pe();
    shmem_team_t team = new_team();
    for (int round = 0; round < 120; round++) {
        for (size_t i = 0; i < 2 * PAIR_WORDS; i++)
            source[i] = word_in(round, me, i);
        long before = spent_by(team).syncs;
        (is_alltoall ? shmem_long_alltoall : shmem_long_fcollect)(team, dest, source, PAIR_WORDS);
        memset(source, 0, 2 * PAIR_WORDS * sizeof *source);
        CHECK_EQUAL(spent_by(team).syncs - before, getenv("NEVER_LENDS") || !(round % 12) ? 1 : 2);
        for (size_t i = 0, first = is_alltoall ? me * PAIR_WORDS : 0; i < 2 * PAIR_WORDS; i++)
            CHECK_EQUAL(dest[i], word_in(round, i >= PAIR_WORDS, first + i % PAIR_WORDS));
    }
}

SCENARIO(mostly_unchanged)
{
    static long global[2 * PAIR_WORDS];
    shmem_init();
    long *block = shmem_malloc(sizeof global);
    for (int is_alltoall = 0; is_alltoall < 2; is_alltoall++) {
        exchange_mostly_unchanged(block, global, is_alltoall);
        exchange_mostly_unchanged(global, block, is_alltoall);
    }
    shmem_finalize();
}

LISTED_TEST(a_pair_takes_a_second_sync_only_to_lend_a_source_that_looks_unchanged)
{
    assert_clean(job_run(2, "mostly_unchanged", NULL));
    assert_clean(job_run(2, "mostly_unchanged", WORDS("ISOMEM_TEST_FLIP=4", "NEVER_LENDS=1")));
}
