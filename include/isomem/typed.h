/* Not for programs: describes the routines of <shmem.h> that exist for many types. Macros declare
 * those, from the lists in <isomem/routines.h>, so only the manual pages use this file. */
#ifdef ISOMEM_DOXYGEN

/** @defgroup transfers Transfers and atomics
 *
 * The synopsis shows the type-generic names of C11 and C++. Each also has a name for every TYPE
 * that it takes, such as shmem_long_put() for shmem_put(). A generic name takes an optional context
 * as its first argument, and a typed name does so if it starts with shmem_ctx_. The names that
 * start with aclshmem_ are in <aclshmem.h>, and take the same arguments.
 *
 * The remote address must be symmetric: the caller's own address of an object from shmem_malloc(),
 * or of a global or static variable. A bad address or PE ends the job with a message.
 *
 * @copydetails shmem.h */

/** @defgroup shmem_put Copies data to another PE
 *
 * shmem_put() copies `nelems` elements from `source`, which may be any local memory, to the
 * symmetric `dest` on PE `pe`. shmem_putmem() counts bytes, and the forms such as shmem_put64()
 * count elements of so many bits. shmem_p() writes the one element `value`.
 *
 * On return `source` may be reused, but the data is only sure to have arrived after shmem_quiet()
 * or a barrier. The _nbi forms may return sooner, and `source` must stay as it is until then. Puts
 * may arrive in any order, unless shmem_fence() separates them.
 * @topic{transfers}
 * @{ */
void shmem_put(TYPE *dest, const TYPE *source, size_t nelems, int pe);
void shmem_put_nbi(TYPE *dest, const TYPE *source, size_t nelems, int pe);
void shmem_putmem(void *dest, const void *source, size_t nelems, int pe);
void shmem_p(TYPE *dest, TYPE value, int pe);
/** @} */

/** @defgroup shmem_get Copies data from another PE
 *
 * shmem_get() copies `nelems` elements from the symmetric `source` on PE `pe` to `dest`, which may
 * be any local memory. shmem_getmem() counts bytes, and the forms such as shmem_get64() count
 * elements of so many bits. The data is there on return, except that the _nbi forms need
 * shmem_quiet() or a barrier first.
 *
 * @return The one element at `source` from shmem_g().
 * @topic{transfers}
 * @{ */
void shmem_get(TYPE *dest, const TYPE *source, size_t nelems, int pe);
void shmem_get_nbi(TYPE *dest, const TYPE *source, size_t nelems, int pe);
void shmem_getmem(void *dest, const void *source, size_t nelems, int pe);
TYPE shmem_g(const TYPE *source, int pe);
/** @} */

/** @defgroup shmem_iput Copies evenly spaced elements or blocks to or from another PE
 *
 * shmem_iput() and shmem_iget() copy source[i * sst] to dest[i * dst], for each i below `nelems`.
 * shmem_ibput() and shmem_ibget() copy a block of `bsize` elements at each of `nblocks` such
 * places. The strides `dst` and `sst` count elements. In a put `dest` is on PE `pe`, and in a get
 * `source` is. The calls complete as shmem_put() and shmem_get() do.
 * @topic{transfers}
 * @{ */
void shmem_iput(TYPE *dest, const TYPE *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems,
                int pe);
void shmem_iget(TYPE *dest, const TYPE *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems,
                int pe);
void shmem_ibput(TYPE *dest, const TYPE *source, ptrdiff_t dst, ptrdiff_t sst, size_t bsize,
                 size_t nblocks, int pe);
void shmem_ibget(TYPE *dest, const TYPE *source, ptrdiff_t dst, ptrdiff_t sst, size_t bsize,
                 size_t nblocks, int pe);
/** @} */

/** @defgroup shmem_put_signal Copies data to another PE, and then tells it so
 *
 * shmem_put_signal() copies `nelems` elements as shmem_put() does, and then updates the symmetric
 * word `sig_addr` on PE `pe`. A `sig_op` of SHMEM_SIGNAL_SET stores `signal` there, and
 * SHMEM_SIGNAL_ADD adds it. Whoever sees the update, as with shmem_signal_wait_until(), also sees
 * this put's data. To cover earlier puts too, call shmem_fence() first. The _nbi form needs a quiet
 * before `source` is reused.
 *
 * shmem_signal_set() and shmem_signal_add() update the word without any data.
 * @topic{transfers}
 * @{ */
void shmem_put_signal(TYPE *dest, const TYPE *source, size_t nelems, uint64_t *sig_addr,
                      uint64_t signal, int sig_op, int pe);
void shmem_put_signal_nbi(TYPE *dest, const TYPE *source, size_t nelems, uint64_t *sig_addr,
                          uint64_t signal, int sig_op, int pe);
void shmem_signal_set(uint64_t *sig_addr, uint64_t signal, int pe);
void shmem_signal_add(uint64_t *sig_addr, uint64_t signal, int pe);
/** @} */

/** @defgroup shmem_atomic_fetch Reads, writes or exchanges a word of another PE atomically
 *
 * A fetch reads `source` on PE `pe`. A set and a swap store `value` in `dest` on that PE, and a
 * compare-swap does so only if the word equals `cond`. TYPE is an integer of 4 or 8 bytes, or,
 * except in a compare-swap, float or double. Atomics of one type on one word never interleave,
 * whichever PEs make them. A set is complete after a quiet or a barrier.
 *
 * @return The value that the word had before the call. The _nbi forms put it in `*fetch`, where it
 * is after a quiet.
 * @topic{transfers}
 * @{ */
TYPE shmem_atomic_fetch(const TYPE *source, int pe);
void shmem_atomic_set(TYPE *dest, TYPE value, int pe);
TYPE shmem_atomic_swap(TYPE *dest, TYPE value, int pe);
TYPE shmem_atomic_compare_swap(TYPE *dest, TYPE cond, TYPE value, int pe);
void shmem_atomic_fetch_nbi(TYPE *fetch, const TYPE *source, int pe);
void shmem_atomic_swap_nbi(TYPE *fetch, TYPE *dest, TYPE value, int pe);
void shmem_atomic_compare_swap_nbi(TYPE *fetch, TYPE *dest, TYPE cond, TYPE value, int pe);
/** @} */

/** @defgroup shmem_atomic_add Adds to an integer of another PE atomically
 *
 * These calls add `value`, or 1 for inc, to `dest` on PE `pe`. TYPE is an integer of 4 or 8 bytes.
 * The forms that fetch nothing do not wait for the other PE, and are complete after a quiet or a
 * barrier.
 *
 * @return The value that `dest` had before the call, from the fetch forms. The _nbi forms put it in
 * `*fetch`, where it is after a quiet.
 * @topic{transfers}
 * @{ */
void shmem_atomic_add(TYPE *dest, TYPE value, int pe);
void shmem_atomic_inc(TYPE *dest, int pe);
TYPE shmem_atomic_fetch_add(TYPE *dest, TYPE value, int pe);
TYPE shmem_atomic_fetch_inc(TYPE *dest, int pe);
void shmem_atomic_fetch_add_nbi(TYPE *fetch, TYPE *dest, TYPE value, int pe);
void shmem_atomic_fetch_inc_nbi(TYPE *fetch, TYPE *dest, int pe);
/** @} */

/** @defgroup shmem_atomic_and Changes the bits of an integer of another PE atomically
 *
 * These calls combine `dest` on PE `pe` with `value`, bit by bit. TYPE is an integer of 4 or 8
 * bytes. The forms that fetch nothing do not wait for the other PE, and are complete after a quiet
 * or a barrier.
 *
 * @return The value that `dest` had before the call, from the fetch forms. The _nbi forms put it in
 * `*fetch`, where it is after a quiet.
 * @topic{transfers}
 * @{ */
void shmem_atomic_and(TYPE *dest, TYPE value, int pe);
void shmem_atomic_or(TYPE *dest, TYPE value, int pe);
void shmem_atomic_xor(TYPE *dest, TYPE value, int pe);
TYPE shmem_atomic_fetch_and(TYPE *dest, TYPE value, int pe);
TYPE shmem_atomic_fetch_or(TYPE *dest, TYPE value, int pe);
TYPE shmem_atomic_fetch_xor(TYPE *dest, TYPE value, int pe);
void shmem_atomic_fetch_and_nbi(TYPE *fetch, TYPE *dest, TYPE value, int pe);
void shmem_atomic_fetch_or_nbi(TYPE *fetch, TYPE *dest, TYPE value, int pe);
void shmem_atomic_fetch_xor_nbi(TYPE *fetch, TYPE *dest, TYPE value, int pe);
/** @} */

/** @defgroup waits Waits
 *
 * The synopsis shows the type-generic names of C11 and C++. Each also has a name for every integer
 * TYPE that it takes, such as shmem_long_wait_until(). The names that start with aclshmem_ are in
 * <aclshmem.h>, and take the same arguments.
 *
 * The words are symmetric, and belong to the calling PE. `cmp` is one of SHMEM_CMP_EQ, _NE, _GT,
 * _GE, _LT and _LE, with the word on the left of the comparison.
 *
 * @copydetails shmem.h */

/** @defgroup shmem_wait_until Waits for a word that another PE writes, or looks at it once
 *
 * shmem_wait_until() returns once `*ivar` compares with `cmp_value` as `cmp` says. shmem_test()
 * makes the comparison once, and does not wait. The other PE should write the word with an atomic,
 * a signal, or a put of that one word.
 *
 * @return 1 from shmem_test() if the comparison holds, and otherwise 0.
 * @topic{waits}
 * @{ */
void shmem_wait_until(TYPE *ivar, int cmp, TYPE cmp_value);
int shmem_test(TYPE *ivar, int cmp, TYPE cmp_value);
/** @} */

/** @defgroup shmem_wait_until_all Waits for all, any or some words of an array, or tests them
 *
 * A word among the `nelems` at `ivars` is ready if it compares with `cmp_value` as `cmp` says.
 * Unless `status` is NULL, each word whose entry there is not 0 is left out. The waits return once
 * all words are ready, or for any and some, once at least one is. They return at once if no word is
 * left. The tests do not wait.
 *
 * Each call also has a form that ends in _vector. Its last argument is `const TYPE *cmp_values`, an
 * array with one value for each word.
 *
 * @return The index of a ready word from the any forms, or SIZE_MAX if there is none. The some
 * forms return how many words are ready, and write their indices to `indices`, which needs room for
 * `nelems`. shmem_test_all() returns 1 if all are ready, and otherwise 0.
 * @topic{waits}
 * @{ */
void shmem_wait_until_all(TYPE *ivars, size_t nelems, const int *status, int cmp, TYPE cmp_value);
size_t shmem_wait_until_any(TYPE *ivars, size_t nelems, const int *status, int cmp, TYPE cmp_value);
size_t shmem_wait_until_some(TYPE *ivars, size_t nelems, size_t *indices, const int *status,
                             int cmp, TYPE cmp_value);
int shmem_test_all(TYPE *ivars, size_t nelems, const int *status, int cmp, TYPE cmp_value);
size_t shmem_test_any(TYPE *ivars, size_t nelems, const int *status, int cmp, TYPE cmp_value);
size_t shmem_test_some(TYPE *ivars, size_t nelems, size_t *indices, const int *status, int cmp,
                       TYPE cmp_value);
/** @} */

/** @defgroup typed_collectives Collectives
 *
 * The synopsis shows the type-generic names of C11 and C++. Each also has a name for every TYPE
 * that it takes, such as shmem_long_broadcast(). The forms that end in mem count bytes.
 *
 * All members of the team make the call, in the same order as their other collectives. `dest` and
 * `source` must be symmetric. On return the caller's `dest` is filled, and its `source` may be
 * reused. Members that disagree about the call end the job with a message. The calls such as
 * shmemx_team_allreduce() take any memory, and need not block.
 *
 * @copydetails shmem.h */

/** @defgroup shmem_broadcast Copies an array from one member of a team to all
 *
 * The `nelems` elements at `source` on the member `PE_root` of `team` are copied to `dest` on every
 * member, the root included. `dest` may be `source`.
 *
 * @return 0, or another value if the call fails.
 * @topic{typed_collectives}
 * @{ */
int shmem_broadcast(shmem_team_t team, TYPE *dest, const TYPE *source, size_t nelems, int PE_root);
/** @} */

/** @defgroup shmem_collect Joins the arrays of all members of a team
 *
 * Each member of `team` gives `nelems` elements at `source`, and gets those of all members in
 * `dest`, one after another in the team's order. In shmem_collect() the members may give different
 * counts. In shmem_fcollect() they all give the same.
 *
 * @return 0, or another value if the call fails.
 * @topic{typed_collectives}
 * @{ */
int shmem_collect(shmem_team_t team, TYPE *dest, const TYPE *source, size_t nelems);
int shmem_fcollect(shmem_team_t team, TYPE *dest, const TYPE *source, size_t nelems);
/** @} */

/** @defgroup shmem_alltoall Sends a part of an array from each member of a team to each
 *
 * `source` and `dest` have a part of `nelems` elements for each member of `team`, and must not
 * overlap. Part j of member i's `source` becomes part i of member j's `dest`. In shmem_alltoalls()
 * the elements lie `dst` apart in `dest`, and `sst` apart in `source`. For parts of different
 * sizes, use shmemx_team_alltoall().
 *
 * @return 0, or another value if the call fails.
 * @topic{typed_collectives}
 * @{ */
int shmem_alltoall(shmem_team_t team, TYPE *dest, const TYPE *source, size_t nelems);
int shmem_alltoalls(shmem_team_t team, TYPE *dest, const TYPE *source, ptrdiff_t dst, ptrdiff_t sst,
                    size_t nelems);
/** @} */

/** @defgroup shmem_sum_reduce Combines the arrays of all members of a team
 *
 * For each i below `nelems`, every member of `team` gets in dest[i] the combination of all members'
 * source[i]. All get the same bits. `dest` may be `source`. The bitwise operators take only
 * integers, and only the sum and the product take complex numbers. In a minimum or a maximum, a NaN
 * wins.
 *
 * @return 0, or another value if the call fails.
 * @topic{typed_collectives}
 * @{ */
int shmem_sum_reduce(shmem_team_t team, TYPE *dest, const TYPE *source, size_t nelems);
int shmem_prod_reduce(shmem_team_t team, TYPE *dest, const TYPE *source, size_t nelems);
int shmem_min_reduce(shmem_team_t team, TYPE *dest, const TYPE *source, size_t nelems);
int shmem_max_reduce(shmem_team_t team, TYPE *dest, const TYPE *source, size_t nelems);
int shmem_and_reduce(shmem_team_t team, TYPE *dest, const TYPE *source, size_t nelems);
int shmem_or_reduce(shmem_team_t team, TYPE *dest, const TYPE *source, size_t nelems);
int shmem_xor_reduce(shmem_team_t team, TYPE *dest, const TYPE *source, size_t nelems);
/** @} */

/** @defgroup shmem_sum_inscan Computes running sums over the members of a team
 *
 * Each member of `team` gets in `dest` the sums of the `nelems` elements at `source` over the
 * members before it. shmem_sum_inscan() includes the member's own elements. shmem_sum_exscan() does
 * not, so member 0 gets zeros. `dest` may be `source`.
 *
 * @return 0, or another value if the call fails.
 * @topic{typed_collectives}
 * @{ */
int shmem_sum_inscan(shmem_team_t team, TYPE *dest, const TYPE *source, size_t nelems);
int shmem_sum_exscan(shmem_team_t team, TYPE *dest, const TYPE *source, size_t nelems);
/** @} */

/** @defgroup typed_deprecated Deprecated routines for each type
 * @copydetails shmem.h */

/** @defgroup shmem_fetch Makes an atomic or waits for a word, under deprecated names
 *
 * In this order, the atomics are shmem_atomic_fetch() and its relatives set, swap, compare_swap,
 * fetch_inc, inc, fetch_add and add, with the same arguments. shmem_wait() and its typed forms wait
 * until `*ivar` differs from `cmp_value`.
 *
 * @return The value that the word had before the call.
 * @topic{typed_deprecated}
 * @{ */
TYPE shmem_fetch(const TYPE *source, int pe);
void shmem_set(TYPE *dest, TYPE value, int pe);
TYPE shmem_swap(TYPE *dest, TYPE value, int pe);
TYPE shmem_cswap(TYPE *dest, TYPE cond, TYPE value, int pe);
TYPE shmem_finc(TYPE *dest, int pe);
void shmem_inc(TYPE *dest, int pe);
TYPE shmem_fadd(TYPE *dest, TYPE value, int pe);
void shmem_add(TYPE *dest, TYPE value, int pe);
void shmem_wait(long *ivar, long cmp_value);
/** @} */

/** @defgroup shmem_broadcast64 Runs a deprecated collective on an active set
 *
 * SET stands for the three arguments `int PE_start, int logPE_stride, int PE_size`, which name the
 * PEs that take part as they do for shmem_barrier(). 32 and 64 are the bits of an element. OP
 * is sum, prod, min, max, and, or or xor, and `nreduce` counts elements. isomem never touches
 * `pSync` or `pWrk`.
 *
 * Otherwise these calls work as shmem_broadcast(), shmem_collect(), shmem_fcollect(),
 * shmem_alltoall(), shmem_alltoalls() and shmem_sum_reduce() do, except that a broadcast leaves the
 * root's `dest` alone. `PE_root` is a number within the set.
 * @topic{typed_deprecated}
 * @{ */
void shmem_broadcast64(void *dest, const void *source, size_t nelems, int PE_root, SET,
                       long *pSync);
void shmem_broadcast32(void *dest, const void *source, size_t nelems, int PE_root, SET,
                       long *pSync);
void shmem_collect64(void *dest, const void *source, size_t nelems, SET, long *pSync);
void shmem_collect32(void *dest, const void *source, size_t nelems, SET, long *pSync);
void shmem_fcollect64(void *dest, const void *source, size_t nelems, SET, long *pSync);
void shmem_fcollect32(void *dest, const void *source, size_t nelems, SET, long *pSync);
void shmem_alltoall64(void *dest, const void *source, size_t nelems, SET, long *pSync);
void shmem_alltoall32(void *dest, const void *source, size_t nelems, SET, long *pSync);
void shmem_alltoalls64(void *dest, const void *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems,
                       SET, long *pSync);
void shmem_alltoalls32(void *dest, const void *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems,
                       SET, long *pSync);
void shmem_TYPENAME_OP_to_all(TYPE *dest, const TYPE *source, int nreduce, SET, TYPE *pWrk,
                              long *pSync);
/** @} */

#endif
