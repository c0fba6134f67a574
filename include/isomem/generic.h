/* Not for programs: the type-generic names of <shmem.h>, as C11 macros or C++ overloads. */
#ifndef ISOMEM_GENERIC_H
#define ISOMEM_GENERIC_H

/* ---- Transfers and atomics ----
 *
 * The synopsis shows the type-generic names of C11 and C++. Each also has a name for every TYPE
 * that it takes, such as shmem_long_put() for shmem_put(). A generic name takes an optional context
 * as its first argument, and a typed name does so if it starts with shmem_ctx_. The names that
 * start with aclshmem_ are in <aclshmem.h>, and take the same arguments.
 *
 * The remote address must be symmetric: the caller's own address of an object from shmem_malloc(),
 * or of a global or static variable. A bad address or PE ends the job with a message. */

/** Copies data to another PE.
 *
 *     void shmem_put(TYPE *dest, const TYPE *source, size_t nelems, int pe);
 *     void shmem_put_nbi(TYPE *dest, const TYPE *source, size_t nelems, int pe);
 *     void shmem_putmem(void *dest, const void *source, size_t nelems, int pe);
 *     void shmem_p(TYPE *dest, TYPE value, int pe);
 *
 * shmem_put() copies `nelems` elements from `source`, which may be any local memory, to the
 * symmetric `dest` on PE `pe`. shmem_putmem() counts bytes, and the forms such as shmem_put64()
 * count elements of so many bits. shmem_p() writes the one element `value`.
 *
 * On return `source` may be reused, but the data is only sure to have arrived after shmem_quiet()
 * or a barrier. The _nbi forms may return sooner, and `source` must stay as it is until then. Puts
 * may arrive in any order, unless shmem_fence() separates them. */

/** Copies data from another PE.
 *
 *     void shmem_get(TYPE *dest, const TYPE *source, size_t nelems, int pe);
 *     void shmem_get_nbi(TYPE *dest, const TYPE *source, size_t nelems, int pe);
 *     void shmem_getmem(void *dest, const void *source, size_t nelems, int pe);
 *     TYPE shmem_g(const TYPE *source, int pe);
 *
 * shmem_get() copies `nelems` elements from the symmetric `source` on PE `pe` to `dest`, which may
 * be any local memory. shmem_getmem() counts bytes, and the forms such as shmem_get64() count
 * elements of so many bits. The data is there on return, except that the _nbi forms need
 * shmem_quiet() or a barrier first.
 *
 * Returns the one element at `source` from shmem_g(). */

/** Copies evenly spaced elements or blocks to or from another PE.
 *
 *     void shmem_iput(TYPE *dest, const TYPE *source, ptrdiff_t dst,
 *             ptrdiff_t sst, size_t nelems, int pe);
 *     void shmem_iget(TYPE *dest, const TYPE *source, ptrdiff_t dst,
 *             ptrdiff_t sst, size_t nelems, int pe);
 *     void shmem_ibput(TYPE *dest, const TYPE *source, ptrdiff_t dst,
 *             ptrdiff_t sst, size_t bsize, size_t nblocks, int pe);
 *     void shmem_ibget(TYPE *dest, const TYPE *source, ptrdiff_t dst,
 *             ptrdiff_t sst, size_t bsize, size_t nblocks, int pe);
 *
 * shmem_iput() and shmem_iget() copy source[i * sst] to dest[i * dst], for each i below `nelems`.
 * shmem_ibput() and shmem_ibget() copy a block of `bsize` elements at each of `nblocks` such
 * places. The strides `dst` and `sst` count elements. In a put `dest` is on PE `pe`, and in a get
 * `source` is. The calls complete as shmem_put() and shmem_get() do. */

/** Copies data to another PE, and then tells it so.
 *
 *     void shmem_put_signal(TYPE *dest, const TYPE *source, size_t nelems,
 *             uint64_t *sig_addr, uint64_t signal, int sig_op, int pe);
 *     void shmem_put_signal_nbi(TYPE *dest, const TYPE *source, size_t nelems,
 *             uint64_t *sig_addr, uint64_t signal, int sig_op, int pe);
 *     void shmem_signal_set(uint64_t *sig_addr, uint64_t signal, int pe);
 *     void shmem_signal_add(uint64_t *sig_addr, uint64_t signal, int pe);
 *
 * shmem_put_signal() copies `nelems` elements as shmem_put() does, and then updates the symmetric
 * word `sig_addr` on PE `pe`. A `sig_op` of SHMEM_SIGNAL_SET stores `signal` there, and
 * SHMEM_SIGNAL_ADD adds it. Whoever sees the update, as with shmem_signal_wait_until(), also sees
 * this put's data. To cover earlier puts too, call shmem_fence() first. The _nbi form needs a quiet
 * before `source` is reused.
 *
 * shmem_signal_set() and shmem_signal_add() update the word without any data. */

/** Reads, writes or exchanges a word of another PE atomically.
 *
 *     TYPE shmem_atomic_fetch(const TYPE *source, int pe);
 *     void shmem_atomic_set(TYPE *dest, TYPE value, int pe);
 *     TYPE shmem_atomic_swap(TYPE *dest, TYPE value, int pe);
 *     TYPE shmem_atomic_compare_swap(TYPE *dest, TYPE cond, TYPE value, int pe);
 *     void shmem_atomic_fetch_nbi(TYPE *fetch, const TYPE *source, int pe);
 *     void shmem_atomic_swap_nbi(TYPE *fetch, TYPE *dest, TYPE value, int pe);
 *     void shmem_atomic_compare_swap_nbi(TYPE *fetch, TYPE *dest, TYPE cond,
 *             TYPE value, int pe);
 *
 * A fetch reads `source` on PE `pe`. A set and a swap store `value` in `dest` on that PE, and a
 * compare-swap does so only if the word equals `cond`. TYPE is an integer of 4 or 8 bytes, or,
 * except in a compare-swap, float or double. Atomics of one type on one word never interleave,
 * whichever PEs make them. A set is complete after a quiet or a barrier.
 *
 * Returns the value that the word had before the call. The _nbi forms put it in `*fetch`, where it
 * is after a quiet. */

/** Adds to an integer of another PE atomically.
 *
 *     void shmem_atomic_add(TYPE *dest, TYPE value, int pe);
 *     void shmem_atomic_inc(TYPE *dest, int pe);
 *     TYPE shmem_atomic_fetch_add(TYPE *dest, TYPE value, int pe);
 *     TYPE shmem_atomic_fetch_inc(TYPE *dest, int pe);
 *     void shmem_atomic_fetch_add_nbi(TYPE *fetch, TYPE *dest, TYPE value, int pe);
 *     void shmem_atomic_fetch_inc_nbi(TYPE *fetch, TYPE *dest, int pe);
 *
 * These calls add `value`, or 1 for inc, to `dest` on PE `pe`. TYPE is an integer of 4 or 8 bytes.
 * The forms that fetch nothing do not wait for the other PE, and are complete after a quiet or a
 * barrier.
 *
 * Returns the value that `dest` had before the call, from the fetch forms. The _nbi forms put it in
 * `*fetch`, where it is after a quiet. */

/** Changes the bits of an integer of another PE atomically.
 *
 *     void shmem_atomic_and(TYPE *dest, TYPE value, int pe);
 *     void shmem_atomic_or(TYPE *dest, TYPE value, int pe);
 *     void shmem_atomic_xor(TYPE *dest, TYPE value, int pe);
 *     TYPE shmem_atomic_fetch_and(TYPE *dest, TYPE value, int pe);
 *     TYPE shmem_atomic_fetch_or(TYPE *dest, TYPE value, int pe);
 *     TYPE shmem_atomic_fetch_xor(TYPE *dest, TYPE value, int pe);
 *     void shmem_atomic_fetch_and_nbi(TYPE *fetch, TYPE *dest, TYPE value, int pe);
 *     void shmem_atomic_fetch_or_nbi(TYPE *fetch, TYPE *dest, TYPE value, int pe);
 *     void shmem_atomic_fetch_xor_nbi(TYPE *fetch, TYPE *dest, TYPE value, int pe);
 *
 * These calls combine `dest` on PE `pe` with `value`, bit by bit. TYPE is an integer of 4 or 8
 * bytes. The forms that fetch nothing do not wait for the other PE, and are complete after a quiet
 * or a barrier.
 *
 * Returns the value that `dest` had before the call, from the fetch forms. The _nbi forms put it in
 * `*fetch`, where it is after a quiet. */

/* ---- Waits ----
 *
 * The synopsis shows the type-generic names of C11 and C++. Each also has a name for every integer
 * TYPE that it takes, such as shmem_long_wait_until(). The names that start with aclshmem_ are in
 * <aclshmem.h>, and take the same arguments.
 *
 * The words are symmetric, and belong to the calling PE. `cmp` is one of SHMEM_CMP_EQ, _NE, _GT,
 * _GE, _LT and _LE, with the word on the left of the comparison. */

/** Waits for a word that another PE writes, or looks at it once.
 *
 *     void shmem_wait_until(TYPE *ivar, int cmp, TYPE cmp_value);
 *     int shmem_test(TYPE *ivar, int cmp, TYPE cmp_value);
 *
 * shmem_wait_until() returns once `*ivar` compares with `cmp_value` as `cmp` says. shmem_test()
 * makes the comparison once, and does not wait. The other PE should write the word with an atomic,
 * a signal, or a put of that one word.
 *
 * Returns 1 from shmem_test() if the comparison holds, and otherwise 0. */

/** Waits for all, any or some words of an array, or looks at them once.
 *
 *     void shmem_wait_until_all(TYPE *ivars, size_t nelems,
 *             const int *status, int cmp, TYPE cmp_value);
 *     size_t shmem_wait_until_any(TYPE *ivars, size_t nelems,
 *             const int *status, int cmp, TYPE cmp_value);
 *     size_t shmem_wait_until_some(TYPE *ivars, size_t nelems, size_t *indices,
 *             const int *status, int cmp, TYPE cmp_value);
 *     int shmem_test_all(TYPE *ivars, size_t nelems,
 *             const int *status, int cmp, TYPE cmp_value);
 *     size_t shmem_test_any(TYPE *ivars, size_t nelems,
 *             const int *status, int cmp, TYPE cmp_value);
 *     size_t shmem_test_some(TYPE *ivars, size_t nelems, size_t *indices,
 *             const int *status, int cmp, TYPE cmp_value);
 *
 * A word among the `nelems` at `ivars` is ready if it compares with `cmp_value` as `cmp` says.
 * Unless `status` is NULL, each word whose entry there is not 0 is left out. The waits return once
 * all words are ready, or for any and some, once at least one is. They return at once if no word is
 * left. The tests do not wait.
 *
 * Each call also has a form that ends in _vector. Its last argument is `const TYPE *cmp_values`, an
 * array with one value for each word.
 *
 * Returns the index of a ready word from the any forms, or SIZE_MAX if there is none. The some
 * forms return how many words are ready, and write their indices to `indices`, which needs room for
 * `nelems`. shmem_test_all() returns 1 if all are ready, and otherwise 0. */

/* ---- Collectives ----
 *
 * The synopsis shows the type-generic names of C11 and C++. Each also has a name for every TYPE
 * that it takes, such as shmem_long_broadcast(). The forms that end in mem count bytes.
 *
 * All members of the team make the call, in the same order as their other collectives. `dest` and
 * `source` must be symmetric. On return the caller's `dest` is filled, and its `source` may be
 * reused. Members that disagree about the call end the job with a message. The calls such as
 * shmemx_team_allreduce() take any memory, and need not block. */

/** Copies an array from one member of a team to all.
 *
 *     int shmem_broadcast(shmem_team_t team, TYPE *dest, const TYPE *source,
 *             size_t nelems, int PE_root);
 *
 * The `nelems` elements at `source` on the member `PE_root` of `team` are copied to `dest` on every
 * member, the root included. `dest` may be `source`.
 *
 * Returns 0, or another value if the call fails. */

/** Joins the arrays of all members of a team.
 *
 *     int shmem_collect(shmem_team_t team, TYPE *dest, const TYPE *source,
 *             size_t nelems);
 *     int shmem_fcollect(shmem_team_t team, TYPE *dest, const TYPE *source,
 *             size_t nelems);
 *
 * Each member of `team` gives `nelems` elements at `source`, and gets those of all members in
 * `dest`, one after another in the team's order. In shmem_collect() the members may give different
 * counts. In shmem_fcollect() they all give the same.
 *
 * Returns 0, or another value if the call fails. */

/** Sends a part of an array from each member of a team to each.
 *
 *     int shmem_alltoall(shmem_team_t team, TYPE *dest, const TYPE *source,
 *             size_t nelems);
 *     int shmem_alltoalls(shmem_team_t team, TYPE *dest, const TYPE *source,
 *             ptrdiff_t dst, ptrdiff_t sst, size_t nelems);
 *
 * `source` and `dest` have a part of `nelems` elements for each member of `team`, and must not
 * overlap. Part j of member i's `source` becomes part i of member j's `dest`. In shmem_alltoalls()
 * the elements lie `dst` apart in `dest`, and `sst` apart in `source`. For parts of different
 * sizes, use shmemx_team_alltoall().
 *
 * Returns 0, or another value if the call fails. */

/** Combines the arrays of all members of a team.
 *
 *     int shmem_sum_reduce(shmem_team_t team, TYPE *dest, const TYPE *source, size_t nelems);
 *     int shmem_prod_reduce(shmem_team_t team, TYPE *dest, const TYPE *source, size_t nelems);
 *     int shmem_min_reduce(shmem_team_t team, TYPE *dest, const TYPE *source, size_t nelems);
 *     int shmem_max_reduce(shmem_team_t team, TYPE *dest, const TYPE *source, size_t nelems);
 *     int shmem_and_reduce(shmem_team_t team, TYPE *dest, const TYPE *source, size_t nelems);
 *     int shmem_or_reduce(shmem_team_t team, TYPE *dest, const TYPE *source, size_t nelems);
 *     int shmem_xor_reduce(shmem_team_t team, TYPE *dest, const TYPE *source, size_t nelems);
 *
 * For each i below `nelems`, every member of `team` gets in dest[i] the combination of all members'
 * source[i]. All get the same bits. `dest` may be `source`. The bitwise operators take only
 * integers, and only the sum and the product take complex numbers. In a minimum or a maximum, a NaN
 * wins.
 *
 * Returns 0, or another value if the call fails. */

/** Computes running sums over the members of a team.
 *
 *     int shmem_sum_inscan(shmem_team_t team, TYPE *dest, const TYPE *source,
 *             size_t nelems);
 *     int shmem_sum_exscan(shmem_team_t team, TYPE *dest, const TYPE *source,
 *             size_t nelems);
 *
 * Each member of `team` gets in `dest` the sums of the `nelems` elements at `source` over the
 * members before it. shmem_sum_inscan() includes the member's own elements. shmem_sum_exscan() does
 * not, so member 0 gets zeros. `dest` may be `source`.
 *
 * Returns 0, or another value if the call fails. */

/* ---- Deprecated routines for each type ---- */

/** Makes an atomic or waits for a word, under deprecated names.
 *
 *     TYPE shmem_fetch(const TYPE *source, int pe);
 *     void shmem_set(TYPE *dest, TYPE value, int pe);
 *     TYPE shmem_swap(TYPE *dest, TYPE value, int pe);
 *     TYPE shmem_cswap(TYPE *dest, TYPE cond, TYPE value, int pe);
 *     TYPE shmem_finc(TYPE *dest, int pe);
 *     void shmem_inc(TYPE *dest, int pe);
 *     TYPE shmem_fadd(TYPE *dest, TYPE value, int pe);
 *     void shmem_add(TYPE *dest, TYPE value, int pe);
 *     void shmem_wait(long *ivar, long cmp_value);
 *
 * In this order, the atomics are shmem_atomic_fetch() and its relatives set, swap, compare_swap,
 * fetch_inc, inc, fetch_add and add, with the same arguments. shmem_wait() and its typed forms wait
 * until `*ivar` differs from `cmp_value`.
 *
 * Returns the value that the word had before the call. */

/** Runs a deprecated collective on an active set.
 *
 *     void shmem_broadcast64(void *dest, const void *source, size_t nelems,
 *             int PE_root, SET, long *pSync);
 *     void shmem_broadcast32(void *dest, const void *source, size_t nelems,
 *             int PE_root, SET, long *pSync);
 *     void shmem_collectSIZE(void *dest, const void *source, size_t nelems, SET, long *pSync);
 *     void shmem_fcollectSIZE(void *dest, const void *source, size_t nelems, SET, long *pSync);
 *     void shmem_alltoallSIZE(void *dest, const void *source, size_t nelems, SET, long *pSync);
 *     void shmem_alltoallsSIZE(void *dest, const void *source, ptrdiff_t dst,
 *             ptrdiff_t sst, size_t nelems, SET, long *pSync);
 *     void shmem_TYPENAME_OP_to_all(TYPE *dest, const TYPE *source, int nreduce,
 *             SET, TYPE *pWrk, long *pSync);
 *
 * SET stands for the three arguments `int PE_start, int logPE_stride, int PE_size`, which name the
 * PEs that take part as they do for shmem_barrier(). SIZE is 32 or 64, the bits of an element. OP
 * is sum, prod, min, max, and, or or xor, and `nreduce` counts elements. isomem never touches
 * `pSync` or `pWrk`.
 *
 * Otherwise these calls work as shmem_broadcast(), shmem_collect(), shmem_fcollect(),
 * shmem_alltoall(), shmem_alltoalls() and shmem_sum_reduce() do, except that a broadcast leaves the
 * root's `dest` alone. `PE_root` is a number within the set. */

/* ---- How a generic name finds its routine ---- */

#if defined(__cplusplus)
extern "C++" {

#define ISOMEM_OVERLOAD(result, name, op, T, parameters, arguments)                                \
    static inline result shmem##op parameters { return shmem##name arguments; }
#define ISOMEM_CONTEXT_OVERLOAD(result, name, op, T, parameters, arguments)                        \
    static inline result shmem##op(shmem_ctx_t ctx, ISOMEM_UNPACK parameters)                      \
    {                                                                                              \
        return shmem_ctx##name(ctx, ISOMEM_UNPACK arguments);                                      \
    }

ISOMEM_CONTEXT_OVERLOADS(ISOMEM_OVERLOAD)
ISOMEM_CONTEXT_OVERLOADS(ISOMEM_CONTEXT_OVERLOAD)
ISOMEM_PLAIN_OVERLOADS(ISOMEM_OVERLOAD)
ISOMEM_SIGNALS(ISOMEM_CONTEXT_OVERLOAD)
ISOMEM_OLD_EXTENDED_AMO_TYPES(ISOMEM_OLD_EXTENDED_AMO, ISOMEM_OVERLOAD)
ISOMEM_INTS(ISOMEM_OLD_AMO, ISOMEM_OVERLOAD)

static inline int shmem_sync(shmem_team_t team) { return shmem_team_sync(team); }
}
#elif defined(__STDC_VERSION__) && __STDC_VERSION__ >= 201112L

#define ISOMEM_CASE(op, N, T) , T : shmem##N##op
#define ISOMEM_CONTEXT_CASE(op, N, T) , T : shmem_ctx##N##op

/* clang-format off */
#define ISOMEM_PLAIN(table, op, pointer, ...) \
    _Generic(*(pointer) table(ISOMEM_CASE, op))(pointer, __VA_ARGS__)
#define ISOMEM_TEAM(table, op, team, pointer, ...) \
    _Generic(*(pointer) table(ISOMEM_CASE, op))(team, pointer, __VA_ARGS__)
#define ISOMEM_CONTEXT(table, op, ctx, pointer, ...) \
    _Generic(*(pointer) table(ISOMEM_CONTEXT_CASE, op))(ctx, pointer, __VA_ARGS__)

/* One argument more than ISOMEM_TAKES_n expects is a context. */
#define ISOMEM_NINTH(a, b, c, d, e, f, g, h, ninth, ...) ninth
#define ISOMEM_TAKES_2(table, op, ...) \
    ISOMEM_NINTH(0, 0, 0, 0, 0, __VA_ARGS__, ISOMEM_CONTEXT, ISOMEM_PLAIN, 0)(table, op, __VA_ARGS__)
#define ISOMEM_TAKES_3(table, op, ...) \
    ISOMEM_NINTH(0, 0, 0, 0, __VA_ARGS__, ISOMEM_CONTEXT, ISOMEM_PLAIN, 0)(table, op, __VA_ARGS__)
#define ISOMEM_TAKES_4(table, op, ...) \
    ISOMEM_NINTH(0, 0, 0, __VA_ARGS__, ISOMEM_CONTEXT, ISOMEM_PLAIN, 0)(table, op, __VA_ARGS__)
#define ISOMEM_TAKES_5(table, op, ...) \
    ISOMEM_NINTH(0, 0, __VA_ARGS__, ISOMEM_CONTEXT, ISOMEM_PLAIN, 0)(table, op, __VA_ARGS__)
#define ISOMEM_TAKES_6(table, op, ...) \
    ISOMEM_NINTH(0, __VA_ARGS__, ISOMEM_CONTEXT, ISOMEM_PLAIN, 0)(table, op, __VA_ARGS__)
#define ISOMEM_TAKES_7(table, op, ...) \
    ISOMEM_NINTH(__VA_ARGS__, ISOMEM_CONTEXT, ISOMEM_PLAIN, 0)(table, op, __VA_ARGS__)

#define shmem_g(...) ISOMEM_TAKES_2(ISOMEM_RMA_DISTINCT, _g, __VA_ARGS__)
#define shmem_p(...) ISOMEM_TAKES_3(ISOMEM_RMA_DISTINCT, _p, __VA_ARGS__)
#define shmem_put(...) ISOMEM_TAKES_4(ISOMEM_RMA_DISTINCT, _put, __VA_ARGS__)
#define shmem_get(...) ISOMEM_TAKES_4(ISOMEM_RMA_DISTINCT, _get, __VA_ARGS__)
#define shmem_put_nbi(...) ISOMEM_TAKES_4(ISOMEM_RMA_DISTINCT, _put_nbi, __VA_ARGS__)
#define shmem_get_nbi(...) ISOMEM_TAKES_4(ISOMEM_RMA_DISTINCT, _get_nbi, __VA_ARGS__)
#define shmem_iput(...) ISOMEM_TAKES_6(ISOMEM_RMA_DISTINCT, _iput, __VA_ARGS__)
#define shmem_iget(...) ISOMEM_TAKES_6(ISOMEM_RMA_DISTINCT, _iget, __VA_ARGS__)
#define shmem_ibput(...) ISOMEM_TAKES_7(ISOMEM_RMA_DISTINCT, _ibput, __VA_ARGS__)
#define shmem_ibget(...) ISOMEM_TAKES_7(ISOMEM_RMA_DISTINCT, _ibget, __VA_ARGS__)
#define shmem_put_signal(...) ISOMEM_TAKES_7(ISOMEM_RMA_DISTINCT, _put_signal, __VA_ARGS__)
#define shmem_put_signal_nbi(...) ISOMEM_TAKES_7(ISOMEM_RMA_DISTINCT, _put_signal_nbi, __VA_ARGS__)

#define shmem_atomic_fetch(...) \
    ISOMEM_TAKES_2(ISOMEM_EXTENDED_AMO_DISTINCT, _atomic_fetch, __VA_ARGS__)
#define shmem_atomic_set(...) ISOMEM_TAKES_3(ISOMEM_EXTENDED_AMO_DISTINCT, _atomic_set, __VA_ARGS__)
#define shmem_atomic_swap(...) \
    ISOMEM_TAKES_3(ISOMEM_EXTENDED_AMO_DISTINCT, _atomic_swap, __VA_ARGS__)
#define shmem_atomic_fetch_nbi(...) \
    ISOMEM_TAKES_3(ISOMEM_EXTENDED_AMO_DISTINCT, _atomic_fetch_nbi, __VA_ARGS__)
#define shmem_atomic_swap_nbi(...) \
    ISOMEM_TAKES_4(ISOMEM_EXTENDED_AMO_DISTINCT, _atomic_swap_nbi, __VA_ARGS__)
#define shmem_atomic_fetch_inc(...) \
    ISOMEM_TAKES_2(ISOMEM_AMO_DISTINCT, _atomic_fetch_inc, __VA_ARGS__)
#define shmem_atomic_inc(...) ISOMEM_TAKES_2(ISOMEM_AMO_DISTINCT, _atomic_inc, __VA_ARGS__)
#define shmem_atomic_fetch_add(...) \
    ISOMEM_TAKES_3(ISOMEM_AMO_DISTINCT, _atomic_fetch_add, __VA_ARGS__)
#define shmem_atomic_add(...) ISOMEM_TAKES_3(ISOMEM_AMO_DISTINCT, _atomic_add, __VA_ARGS__)
#define shmem_atomic_fetch_inc_nbi(...) \
    ISOMEM_TAKES_3(ISOMEM_AMO_DISTINCT, _atomic_fetch_inc_nbi, __VA_ARGS__)
#define shmem_atomic_compare_swap(...) \
    ISOMEM_TAKES_4(ISOMEM_AMO_DISTINCT, _atomic_compare_swap, __VA_ARGS__)
#define shmem_atomic_fetch_add_nbi(...) \
    ISOMEM_TAKES_4(ISOMEM_AMO_DISTINCT, _atomic_fetch_add_nbi, __VA_ARGS__)
#define shmem_atomic_compare_swap_nbi(...) \
    ISOMEM_TAKES_5(ISOMEM_AMO_DISTINCT, _atomic_compare_swap_nbi, __VA_ARGS__)
#define shmem_atomic_and(...) ISOMEM_TAKES_3(ISOMEM_BITWISE_AMO_DISTINCT, _atomic_and, __VA_ARGS__)
#define shmem_atomic_fetch_and(...) \
    ISOMEM_TAKES_3(ISOMEM_BITWISE_AMO_DISTINCT, _atomic_fetch_and, __VA_ARGS__)
#define shmem_atomic_or(...) ISOMEM_TAKES_3(ISOMEM_BITWISE_AMO_DISTINCT, _atomic_or, __VA_ARGS__)
#define shmem_atomic_fetch_or(...) \
    ISOMEM_TAKES_3(ISOMEM_BITWISE_AMO_DISTINCT, _atomic_fetch_or, __VA_ARGS__)
#define shmem_atomic_xor(...) ISOMEM_TAKES_3(ISOMEM_BITWISE_AMO_DISTINCT, _atomic_xor, __VA_ARGS__)
#define shmem_atomic_fetch_xor(...) \
    ISOMEM_TAKES_3(ISOMEM_BITWISE_AMO_DISTINCT, _atomic_fetch_xor, __VA_ARGS__)
#define shmem_atomic_fetch_and_nbi(...) \
    ISOMEM_TAKES_4(ISOMEM_BITWISE_AMO_DISTINCT, _atomic_fetch_and_nbi, __VA_ARGS__)
#define shmem_atomic_fetch_or_nbi(...) \
    ISOMEM_TAKES_4(ISOMEM_BITWISE_AMO_DISTINCT, _atomic_fetch_or_nbi, __VA_ARGS__)
#define shmem_atomic_fetch_xor_nbi(...) \
    ISOMEM_TAKES_4(ISOMEM_BITWISE_AMO_DISTINCT, _atomic_fetch_xor_nbi, __VA_ARGS__)

#define shmem_wait_until(...) ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _wait_until, __VA_ARGS__)
#define shmem_test(...) ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _test, __VA_ARGS__)
#define shmem_wait_until_all(...) ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _wait_until_all, __VA_ARGS__)
#define shmem_wait_until_all_vector(...) \
    ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _wait_until_all_vector, __VA_ARGS__)
#define shmem_wait_until_any(...) ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _wait_until_any, __VA_ARGS__)
#define shmem_wait_until_any_vector(...) \
    ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _wait_until_any_vector, __VA_ARGS__)
#define shmem_wait_until_some(...) ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _wait_until_some, __VA_ARGS__)
#define shmem_wait_until_some_vector(...) \
    ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _wait_until_some_vector, __VA_ARGS__)
#define shmem_test_all(...) ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _test_all, __VA_ARGS__)
#define shmem_test_all_vector(...) ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _test_all_vector, __VA_ARGS__)
#define shmem_test_any(...) ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _test_any, __VA_ARGS__)
#define shmem_test_any_vector(...) ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _test_any_vector, __VA_ARGS__)
#define shmem_test_some(...) ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _test_some, __VA_ARGS__)
#define shmem_test_some_vector(...) \
    ISOMEM_PLAIN(ISOMEM_WAIT_DISTINCT, _test_some_vector, __VA_ARGS__)

#define shmem_broadcast(...) ISOMEM_TEAM(ISOMEM_RMA_DISTINCT, _broadcast, __VA_ARGS__)
#define shmem_collect(...) ISOMEM_TEAM(ISOMEM_RMA_DISTINCT, _collect, __VA_ARGS__)
#define shmem_fcollect(...) ISOMEM_TEAM(ISOMEM_RMA_DISTINCT, _fcollect, __VA_ARGS__)
#define shmem_alltoall(...) ISOMEM_TEAM(ISOMEM_RMA_DISTINCT, _alltoall, __VA_ARGS__)
#define shmem_alltoalls(...) ISOMEM_TEAM(ISOMEM_RMA_DISTINCT, _alltoalls, __VA_ARGS__)
#define shmem_min_reduce(...) ISOMEM_TEAM(ISOMEM_RMA_DISTINCT, _min_reduce, __VA_ARGS__)
#define shmem_max_reduce(...) ISOMEM_TEAM(ISOMEM_RMA_DISTINCT, _max_reduce, __VA_ARGS__)
#define shmem_and_reduce(...) ISOMEM_TEAM(ISOMEM_BITWISE_DISTINCT, _and_reduce, __VA_ARGS__)
#define shmem_or_reduce(...) ISOMEM_TEAM(ISOMEM_BITWISE_DISTINCT, _or_reduce, __VA_ARGS__)
#define shmem_xor_reduce(...) ISOMEM_TEAM(ISOMEM_BITWISE_DISTINCT, _xor_reduce, __VA_ARGS__)
#define shmem_sum_reduce(...) ISOMEM_TEAM(ISOMEM_SUM_DISTINCT, _sum_reduce, __VA_ARGS__)
#define shmem_prod_reduce(...) ISOMEM_TEAM(ISOMEM_SUM_DISTINCT, _prod_reduce, __VA_ARGS__)
#define shmem_sum_inscan(...) ISOMEM_TEAM(ISOMEM_SUM_DISTINCT, _sum_inscan, __VA_ARGS__)
#define shmem_sum_exscan(...) ISOMEM_TEAM(ISOMEM_SUM_DISTINCT, _sum_exscan, __VA_ARGS__)

#define shmem_fetch(...) ISOMEM_PLAIN(ISOMEM_OLD_EXTENDED_AMO_TYPES, _fetch, __VA_ARGS__)
#define shmem_set(...) ISOMEM_PLAIN(ISOMEM_OLD_EXTENDED_AMO_TYPES, _set, __VA_ARGS__)
#define shmem_swap(...) ISOMEM_PLAIN(ISOMEM_OLD_EXTENDED_AMO_TYPES, _swap, __VA_ARGS__)
#define shmem_cswap(...) ISOMEM_PLAIN(ISOMEM_INTS, _cswap, __VA_ARGS__)
#define shmem_finc(...) ISOMEM_PLAIN(ISOMEM_INTS, _finc, __VA_ARGS__)
#define shmem_inc(...) ISOMEM_PLAIN(ISOMEM_INTS, _inc, __VA_ARGS__)
#define shmem_fadd(...) ISOMEM_PLAIN(ISOMEM_INTS, _fadd, __VA_ARGS__)
#define shmem_add(...) ISOMEM_PLAIN(ISOMEM_INTS, _add, __VA_ARGS__)

#define shmem_signal_set(...) \
    ISOMEM_NINTH(0, 0, 0, 0, __VA_ARGS__, shmem_ctx_signal_set, shmem_signal_set, 0)(__VA_ARGS__)
#define shmem_signal_add(...) \
    ISOMEM_NINTH(0, 0, 0, 0, __VA_ARGS__, shmem_ctx_signal_add, shmem_signal_add, 0)(__VA_ARGS__)
#define shmem_sync(...) \
    ISOMEM_NINTH(0, 0, 0, 0, __VA_ARGS__, shmem_sync, 0, 0, shmem_team_sync, 0)(__VA_ARGS__)
/* clang-format on */

#endif
#endif
