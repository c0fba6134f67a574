/* Collectives at the sizes where algorithms change, and on teams of all shapes. */
#include "models.h"

#define NELEMS_MOST 40001

static const char *const samples[] = {
    "shmem_broadcastmem",     "shmem_long_broadcast",    "shmem_collectmem",
    "shmem_int_collect",      "shmem_fcollectmem",       "shmem_long_fcollect",
    "shmem_alltoallmem",      "shmem_long_alltoall",     "shmem_short_alltoalls",
    "shmem_uchar_xor_reduce", "shmem_long_sum_reduce",   "shmem_float_max_reduce",
    "shmem_int_sum_inscan",   "shmem_double_sum_exscan", "shmem_complexd_prod_reduce"};

static struct party party_open(size_t nelems)
{
    size_t bytes = PARTY_ELEMENTS(nelems, npes) * sizeof(long);
    return (struct party){SHMEM_TEAM_WORLD, 0, 1, npes, shmem_malloc(bytes), shmem_malloc(bytes)};
}

static void party_close(const struct party *party)
{
    shmem_free(party->source);
    shmem_free(party->dest);
}

static void check_samples(const struct party *party, size_t nelems)
{
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        const struct routine *routine = routine_find(named_collectives, samples[i]);
        check_collective(routine, party, nelems, false);
        if (op_has(routine, "reduce") || op_has(routine, "scan") || op_has(routine, "broadcast"))
            check_collective(routine, party, nelems, true);
    }
}

CASE(collectives_of_many_sizes)
{
    static const size_t sizes[] = {0, 1, 4, 5, 32, 33, 129, 2049};
    struct party party = party_open(NELEMS_MOST);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        check_samples(&party, sizes[i]);
    check_samples(&party, npes > 3 ? NELEMS_MOST / 8 : NELEMS_MOST);
    party_close(&party);
}

CASE(collectives_on_teams_of_all_shapes)
{
    struct party party = party_open(300);
    const int shapes[][3] = {{npes - 1, -1, npes},
                             {1, 2, npes / 2},
                             {npes - 1, -3, (npes + 2) / 3},
                             {1, 1, npes - 1},
                             {npes / 2, 1, 1}};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        party.start = shapes[i][0], party.stride = shapes[i][1], party.size = shapes[i][2];
        if (!party.size)
            continue;
        memset(party.dest, 7, KIB);
        CHECK(!shmem_team_split_strided(SHMEM_TEAM_WORLD, party.start, party.stride, party.size,
                                        NULL, 0, &party.team));
        if (party.team != SHMEM_TEAM_INVALID) {
            check_samples(&party, 2);
            check_samples(&party, 300);
        }
        shmem_barrier_all();
        for (size_t at = 0; party.team == SHMEM_TEAM_INVALID && at < KIB; at++)
            CHECK_EQUAL(party.dest[at], 7);
        shmem_team_destroy(party.team);
    }
    party_close(&party);
}

CASE(collectives_on_two_active_sets_at_once)
{
    static const char *const names[] = {"shmem_broadcast32", "shmem_collect64",
                                        "shmem_fcollect32",  "shmem_alltoall64",
                                        "shmem_alltoalls32", "shmem_int_sum_to_all"};
    static long sync[SHMEM_BARRIER_SYNC_SIZE], flag;
    struct party party = party_open(20);
    shmem_team_t row;
    CHECK(!shmem_team_split_2d(SHMEM_TEAM_WORLD, 2, NULL, 0, &row, NULL, 0, &party.team));
    party.start = me % 2, party.stride = 2, party.size = (npes + 1 - me % 2) / 2;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        check_collective(routine_find(named_old_collectives, names[i]), &party, 20, false);

    shmem_long_p(&flag, 1, me + 2 < npes ? me + 2 : me % 2);
    shmem_barrier(party.start, 1, party.size, sync);
    CHECK_EQUAL(flag, 1);
    shmem_sync(party.start, 1, party.size, sync);
    CHECK(!shmem_sync(party.team));
    shmem_team_destroy(party.team);
    shmem_team_destroy(row);
    party_close(&party);
}

static void run_reduce(const struct call *call);
static struct routine by_value = {"shmemx_reduce", NULL, {0}, run_reduce};
static shmemx_type_t chosen_type;
static shmemx_op_t chosen_op;

static void run_reduce(const struct call *call)
{
    *(int *)call->returned = (op_has(&by_value, "scatter") ? shmemx_reduce_scatter : shmemx_reduce)(
        call->team, call->dest, call->source, call->nelems, chosen_type, chosen_op);
}

CASE(reductions_with_type_and_operator_as_values)
{
    static const struct type types[] = {{KIND_SIGNED, 1},
                                        {KIND_SIGNED, 2},
                                        {KIND_SIGNED, 4},
                                        {KIND_SIGNED, 8},
                                        {KIND_UNSIGNED, 1},
                                        {KIND_UNSIGNED, 2},
                                        {KIND_UNSIGNED, 4},
                                        {KIND_UNSIGNED, 8},
                                        {KIND_REAL, 4},
                                        {KIND_REAL, 8},
                                        {KIND_REAL, sizeof(long double)},
                                        {KIND_COMPLEX, 8},
                                        {KIND_COMPLEX, 16}};
    static const char *const ops[] = {"_sum", "_prod", "_min", "_max", "_and", "_or", "_xor"};
    struct party party = party_open(3000);
    for (chosen_type = 0; chosen_type < COUNT_OF(types); chosen_type++) {
        by_value.type = types[chosen_type];
        size_t op_count = by_value.type.kind == KIND_COMPLEX ? 2
                          : by_value.type.kind == KIND_REAL  ? 4
                                                             : COUNT_OF(ops);
        for (chosen_op = 0; chosen_op < op_count; chosen_op++) {
            by_value.op = ops[chosen_op];
            check_collective(&by_value, &party, 37, false);
        }
        chosen_op = SHMEMX_OP_SUM;
        by_value.op = "_sum_scatter";
        check_collective(&by_value, &party, chosen_type % 2 ? 1 : 2999, false);
    }
    party_close(&party);
}

/* PE 0 gives a number too large to change by 1, and the others give 1. Rounding after each
 * addition would lose them all. */
static void check_float16_sum(shmemx_type_t type, uint16_t large, uint16_t one, size_t nelems)
{
    uint16_t *source = shmem_malloc(nelems * (size_t)npes * sizeof *source);
    uint16_t *dest = shmem_calloc(2 * nelems, sizeof *dest);
    for (size_t i = 0; i < nelems * (size_t)npes; i++)
        source[i] = me ? one : large;
    CHECK(!shmemx_reduce(SHMEM_TEAM_WORLD, dest, source, nelems, type, SHMEMX_OP_SUM));
    CHECK(!shmemx_reduce_scatter(SHMEM_TEAM_WORLD, dest + nelems, source, nelems, type,
                                 SHMEMX_OP_SUM));
    CHECK(!shmemx_reduce(SHMEM_TEAM_WORLD, source, source, nelems, type, SHMEMX_OP_SUM));
    int steps = (npes - 1) / 2;
    steps += (npes - 1) % 2 && steps % 2;
    for (size_t i = 0; i < nelems; i++) {
        CHECK_EQUAL(dest[i], large + steps);
        CHECK_EQUAL(dest[nelems + i], large + steps);
        CHECK_EQUAL(source[i], large + steps);
    }
    shmem_free(dest);
    shmem_free(source);
}

CASE(sums_of_16_bit_floats_are_rounded_once)
{
    for (size_t nelems = 1; nelems < 20000; nelems *= 101) {
        check_float16_sum(SHMEMX_TYPE_HALF, 0x6800, 0x3c00, nelems);     /* 2048 and 1 */
        check_float16_sum(SHMEMX_TYPE_BFLOAT16, 0x4380, 0x3f80, nelems); /* 256 and 1 */
    }
}

CASE(inexact_sums_are_the_same_on_every_pe)
{
    static float source[999], dest[999], first[999];
    for (size_t i = 0; i < COUNT_OF(source); i++)
        source[i] = 1.0F / (float)(1 + mix(i * PES_MOST + (size_t)me) % 1000);
    for (size_t nelems = 3; nelems <= COUNT_OF(source); nelems *= 333) {
        shmem_float_sum_reduce(SHMEM_TEAM_WORLD, dest, source, nelems);
        shmem_float_broadcast(SHMEM_TEAM_WORLD, first, dest, nelems, 0);
        for (size_t i = 0; i < nelems; i++)
            CHECK(dest[i] == first[i] && dest[i] >= source[i]);
        shmem_barrier_all();
    }
}

CASE(collectives_of_a_mebibyte)
{
    size_t bytes = MIB + 24, nelems = bytes / sizeof(long);
    long *source = shmem_malloc(bytes), *dest = shmem_malloc(bytes * (size_t)npes);
    pattern_fill(source, bytes, (uint64_t)me);
    shmem_fcollectmem(SHMEM_TEAM_WORLD, dest, source, bytes);
    for (int pe = 0; pe < npes; pe++)
        CHECK(pattern_holds(dest + (size_t)pe * nelems, bytes, (uint64_t)pe));
    shmem_barrier_all();
    shmem_broadcastmem(SHMEM_TEAM_WORLD, dest, source, bytes, npes - 1);
    CHECK(pattern_holds(dest, bytes, (uint64_t)npes - 1));
    for (size_t i = 0; i < nelems; i++)
        source[i] = (long)i * (me + 1);
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, source, source, nelems);
    for (size_t i = 0; i < nelems; i++)
        CHECK(source[i] == (long)i * npes * (npes + 1) / 2);
    shmem_free(dest);
    shmem_free(source);
}

CASE(a_gather_works_in_place)
{
    for (size_t bytes = 8; bytes < MIB; bytes *= 100) {
        char *all = shmem_calloc((size_t)npes, bytes), *mine = all + (size_t)me * bytes;
        pattern_fill(mine, bytes, (uint64_t)me);
        shmem_fcollectmem(SHMEM_TEAM_WORLD, all, mine, bytes);
        for (int pe = 0; pe < npes; pe++)
            CHECK(pattern_holds(all + (size_t)pe * bytes, bytes, (uint64_t)pe));
        shmem_free(all);
    }
}

CASE(a_constant_can_be_a_source)
{
    static const long ones[40] = {[0] = 1, [39] = 1};
    static long dest[40], seen;
    shmem_long_sum_reduce(SHMEM_TEAM_WORLD, dest, ones, 40);
    CHECK(dest[0] == npes && dest[1] == 0 && dest[39] == npes);
    shmem_long_get(&seen, &ones[39], 1, next);
    CHECK_EQUAL(seen, 1);
}

CASE(empty_collectives_take_null_pointers)
{
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        int status = -1;
        routine_find(named_collectives, samples[i])
            ->run(
                &(struct call){.team = SHMEM_TEAM_WORLD, .dst = 1, .sst = 1, .returned = &status});
        CHECK_EQUAL(status, 0);
    }
    static int one = 1, sum;
    shmem_int_sum_reduce(SHMEM_TEAM_WORLD, &sum, &one, 1);
    CHECK_EQUAL(sum, npes);
}

CASE(collectives_on_different_teams_follow_without_a_barrier)
{
    enum { ROUNDS = 300, LONGEST = 9 };
    shmem_team_t teams[] = {SHMEM_TEAM_WORLD, SHMEM_TEAM_SHARED, team_reversed()};
    long(*buffers)[2][LONGEST] = shmem_calloc(ROUNDS, sizeof *buffers);
    for (int round = 0; round < ROUNDS; round++) {
        shmem_team_t team = teams[round % 3];
        long size = shmem_team_n_pes(team), *source = buffers[round][0], *dest = buffers[round][1];
        size_t nelems = 1 + mix((uint64_t)round) % LONGEST;
        source[nelems - 1] = round + shmem_team_my_pe(team);
        if (mix((uint64_t)round * PES_MOST + (uint64_t)me) % 64 == 0)
            usleep(200);
        shmem_long_sum_reduce(team, dest, source, nelems);
        CHECK(dest[nelems - 1] == round * size + size * (size - 1) / 2);
    }
    shmem_free(buffers);
    shmem_team_destroy(teams[2]);
}
