/* The atomics of <isomem/atomics.h>: each routine against a model, and all of them in a crowd. */
#include "cases.h"

#include <float.h>
#include <math.h>

enum op { ADD, MIN, MAX };
enum form { UPDATE, FETCH, FETCH_NBI, FORMS };
enum way { INLINED, IN_LIBRARY, WITH_CONTEXT, GENERIC, GENERIC_WITH_CONTEXT, WAYS };

#define VALUES 14
#define PAIRS (VALUES * VALUES)
/* Each word has a neighbour that must not change. */
#define GUARD 0x5a

static shmem_ctx_t ctx;

/* As unsigned numbers, the negative ones are the largest. */
#define INTEGERS(T)                                                                                \
    {                                                                                              \
        0, 1, 2, 255, 256, (T)-1, (T)-2, (T)-256, INT32_MAX, (T)INT32_MIN, (T)UINT32_MAX,          \
            (T)(INT64_C(1) << 32), (T)INT64_MAX, (T)INT64_MIN                                      \
    }
#define REALS(T, LIMIT)                                                                            \
    {                                                                                              \
        0, -0.0F, 1, -1, -2.5F, (T)0.1, LIMIT##_TRUE_MIN, -LIMIT##_TRUE_MIN, LIMIT##_MIN,          \
            LIMIT##_MAX, INFINITY, -INFINITY, NAN, -NAN                                            \
    }

#define INTEGER_MODEL(unused, N, T)                                                                \
    static const T values##N[VALUES] = INTEGERS(T);                                                \
    static bool is_right##N(enum op op, T old, T value, T got)                                     \
    {                                                                                              \
        return got == ((op == MIN) == (value < old) ? value : old);                                \
    }
#define REAL_MODEL(N, T, LIMIT)                                                                    \
    static const T values##N[VALUES] = REALS(T, LIMIT);                                            \
    static bool is_right##N(enum op op, T old, T value, T got)                                     \
    {                                                                                              \
        bool is_less = value < old || (value == old && signbit(value));                            \
        T right = op == ADD                ? old + value                                           \
                  : isnan(old)             ? old                                                   \
                  : isnan(value)           ? value                                                 \
                  : (op == MIN) == is_less ? value                                                 \
                                           : old;                                                  \
        return isnan(right) ? isnan(got) : got == right && !signbit(got) == !signbit(right);       \
    }
ISOMEM_AMO_TYPES(INTEGER_MODEL, )
REAL_MODEL(_float, float, FLT)
REAL_MODEL(_double, double, DBL)

/* A call through a volatile pointer is never inlined. */
#define CALL(way, N, name, ...)                                                                      \
    ((way) == INLINED        ? shmemx##N##name(__VA_ARGS__)                                          \
     : (way) == IN_LIBRARY   ? (__typeof__(&shmemx##N##name) volatile){shmemx##N##name}(__VA_ARGS__) \
     : (way) == WITH_CONTEXT ? shmemx_ctx##N##name(ctx, __VA_ARGS__)                                 \
     : (way) == GENERIC      ? shmemx##name(__VA_ARGS__)                                             \
                             : shmemx##name(ctx, __VA_ARGS__))

struct routine {
    const char *name;
    size_t bytes;
    const void *values;
    void (*call)(enum way way, enum form form, void *fetched, void *dest, const void *value);
    bool (*is_right)(const void *old, const void *value, const void *got);
};

#define ADAPTERS(OP, op, N, T)                                                                     \
    static void call##N##op(enum way way, enum form form, void *fetched, void *dest,               \
                            const void *value)                                                     \
    {                                                                                              \
        T *word = dest, operand = *(const T *)value;                                               \
        if (form == UPDATE)                                                                        \
            CALL(way, N, _atomic##op, word, operand, next);                                        \
        else if (form == FETCH)                                                                    \
            *(T *)fetched = CALL(way, N, _atomic_fetch##op, word, operand, next);                  \
        else                                                                                       \
            CALL(way, N, _atomic_fetch##op##_nbi, (T *)fetched, word, operand, next);              \
    }                                                                                              \
    static bool judge##N##op(const void *old, const void *value, const void *got)                  \
    {                                                                                              \
        return is_right##N(OP, *(const T *)old, *(const T *)value, *(const T *)got);               \
    }
#define ROW(OP, op, N, T) {#N #op, sizeof(T), values##N, call##N##op, judge##N##op},
#define OF_ADD(F, N, T) F(ADD, _add, N, T)
#define OF_ORDER(F, N, T) F(MIN, _min, N, T) F(MAX, _max, N, T)
/* A generic name cannot expand within one of the header's tables, which it uses itself. */
/* clang-format off */
#define EACH(F) \
    OF_ADD(F, _float, float) OF_ADD(F, _double, double) \
    OF_ORDER(F, _float, float) OF_ORDER(F, _double, double) \
    OF_ORDER(F, _int, int) OF_ORDER(F, _uint, unsigned) \
    OF_ORDER(F, _long, long) OF_ORDER(F, _ulong, unsigned long) \
    OF_ORDER(F, _longlong, long long) OF_ORDER(F, _ulonglong, unsigned long long) \
    OF_ORDER(F, _int32, int32_t) OF_ORDER(F, _uint32, uint32_t) \
    OF_ORDER(F, _int64, int64_t) OF_ORDER(F, _uint64, uint64_t) \
    OF_ORDER(F, _ptrdiff, ptrdiff_t) OF_ORDER(F, _size, size_t)
/* clang-format on */

EACH(ADAPTERS)
static const struct routine routines[] = {EACH(ROW)};

/* Every pair of an old and a new value has its own word. The blocking form, which costs a round
 * trip, takes only a few of them. */
static void check_routine(const struct routine *routine, enum way way, char *words, char *fetched)
{
    size_t bytes = routine->bytes;
    const char *values = routine->values;
    memset(words, GUARD, 2 * bytes * PAIRS);
    for (size_t i = 0; i < PAIRS; i++)
        memcpy(words + 2 * i * bytes, values + i / VALUES * bytes, bytes);
    shmem_barrier_all();
    enum form forms[PAIRS];
    for (size_t i = 0; i < PAIRS; i++) {
        size_t turn = (i + way) % WAYS;
        forms[i] = !turn && i % 3 == 0 ? FETCH : turn % 2 ? UPDATE : FETCH_NBI;
        routine->call(way, forms[i], fetched + i * bytes, words + 2 * i * bytes,
                      values + i % VALUES * bytes);
    }
    shmem_ctx_quiet(ctx);
    shmem_barrier_all();
    for (size_t i = 0; i < PAIRS; i++) {
        const char *old = values + i / VALUES * bytes, *got = words + 2 * i * bytes;
        bool is_right = routine->is_right(old, values + i % VALUES * bytes, got) &&
                        (forms[i] == UPDATE || !memcmp(fetched + i * bytes, old, bytes));
        if (!is_right)
            fprintf(stderr, "%s, way %d, form %d, pair %zu\n", routine->name, way, forms[i], i);
        CHECK(is_right && got[bytes] == GUARD && got[2 * bytes - 1] == GUARD);
    }
}

CASE(each_routine_follows_the_model)
{
    char *words = shmem_malloc(2 * sizeof(uint64_t) * PAIRS);
    void *fetched = malloc(sizeof(uint64_t) * PAIRS);
    CHECK(words && fetched && !shmem_ctx_create(0, &ctx));
    for (size_t i = 0; i < COUNT_OF(routines); i++)
        for (enum way way = 0; way < WAYS; way++)
            check_routine(&routines[i], way, words, fetched);
    shmem_ctx_destroy(ctx);
    free(fetched);
    shmem_free(words);
}

#define ROUNDS 3000
#define FETCH_ROUNDS 150

/* PE 0 works on its own words too, while its neighbours, its engine and its network do. */
CASE(no_update_is_lost_in_a_crowd)
{
    static float narrow;
    static double wide, least;
    static long mixed;
    static int most = -1;
    for (int round = 0; round < ROUNDS; round++) {
        shmemx_atomic_add(&narrow, 0.5F, 0);
        shmemx_atomic_add(&wide, me + 0.25, 0);
        shmemx_atomic_min(&least, -(round * npes + me), 0);
        shmemx_atomic_max(&most, round * npes + me, 0);
        /* The word is never below `round` by now, so a maximum that stored would undo an add. */
        shmem_atomic_inc(&mixed, 0);
        shmem_fence();
        shmemx_atomic_max(&mixed, round, 0);
    }
    shmem_barrier_all();
    CHECK_EQUAL(shmem_atomic_fetch(&narrow, 0), 0.5 * ROUNDS * npes);
    CHECK_EQUAL(shmem_atomic_fetch(&wide, 0), ROUNDS * npes * ((npes - 1) / 2.0 + 0.25));
    CHECK_EQUAL(shmem_atomic_fetch(&least, 0), 1 - ROUNDS * npes);
    CHECK_EQUAL(shmem_atomic_fetch(&most, 0), ROUNDS * npes - 1);
    CHECK_EQUAL(shmem_atomic_fetch(&mixed, 0), ROUNDS * npes);
}

/* All PEs offer the same rising values, and one PE at most may see each of them win. The standard's
 * swap takes sums away meanwhile, and what it takes must add up. */
CASE(each_fetched_value_is_seen_once)
{
    static unsigned long level;
    static double pot, own[2], totals[2];
    for (unsigned long round = 1; round <= FETCH_ROUNDS; round++) {
        unsigned long old = shmemx_atomic_fetch_max(&level, round, 0);
        own[0] += old < round ? (double)(round - old) : 0;
        shmemx_atomic_add(&pot, 1, 0);
        own[1] += shmem_atomic_swap(&pot, 0, 0);
    }
    shmem_barrier_all();
    own[1] += me ? 0 : pot;
    CHECK(!shmem_sum_reduce(SHMEM_TEAM_WORLD, totals, own, 2));
    CHECK_EQUAL(totals[0], FETCH_ROUNDS);
    CHECK_EQUAL(totals[1], FETCH_ROUNDS * npes);
}
