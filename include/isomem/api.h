/* Not for programs: the routines of OpenSHMEM 1.6. <shmem.h> and <pshmem.h> each include this
 * once, with ISOMEM_NAME() adding their prefix. */

/* clang-format off */

/** @defgroup start_stop Starting, stopping and asking
 * @copydetails shmem.h */

/** @defgroup shmem_init Starts and stops the library
 *
 * shmem_init() joins this process to its job as a processing element (PE), and sets up the
 * symmetric heap. All PEs call it before any call that communicates. A program that no launcher has
 * started is a job of one PE. shmem_init_thread() does the same, and sets `*provided` to
 * SHMEM_THREAD_MULTIPLE, so any thread may make any call. `requested` is that level, or one of the
 * lower SHMEM_THREAD_SINGLE, SHMEM_THREAD_FUNNELED and SHMEM_THREAD_SERIALIZED.
 *
 * All PEs call shmem_finalize() when they are done. It completes their operations, waits for the
 * other PEs, and frees the heap, the teams and the contexts. Inits nest, and only the finalize that
 * matches the first init stops the library.
 *
 * @return 0 from shmem_init_thread() if the library has started, and another value if it has not.
 * If shmem_init() fails, it prints the reason and ends the process.
 * @topic{start_stop}
 * @{ */
void ISOMEM_NAME(shmem_init)(void);
int ISOMEM_NAME(shmem_init_thread)(int requested, int *provided);
void ISOMEM_NAME(shmem_finalize)(void);
/** @} */

/** @defgroup shmem_global_exit Ends the whole job
 *
 * Any one PE may call this. Every PE then ends as if it had called exit(), and `status` becomes the
 * exit status of the job. The call does not return.
 * @topic{start_stop}
 * @{ */
void ISOMEM_NAME(shmem_global_exit)(int status) __attribute__((__noreturn__));
/** @} */

/** @defgroup shmem_query_initialized Tells whether the library is running, and its thread level
 *
 * shmem_query_initialized() sets `*initialized` to a value other than 0 between init and finalize,
 * and to 0 at any other time. shmem_query_thread() sets `*provided` to SHMEM_THREAD_MULTIPLE.
 * @topic{start_stop}
 * @{ */
void ISOMEM_NAME(shmem_query_initialized)(int *initialized);
void ISOMEM_NAME(shmem_query_thread)(int *provided);
/** @} */

/** @defgroup shmem_my_pe Gives the number of this PE, and the size of the job
 *
 * The PEs of a job are numbered from 0, with no gaps.
 *
 * @return The caller's number from shmem_my_pe(), and the number of PEs from shmem_n_pes().
 * @topic{start_stop}
 * @{ */
int ISOMEM_NAME(shmem_my_pe)(void);
int ISOMEM_NAME(shmem_n_pes)(void);
/** @} */

/** @defgroup shmem_pe_accessible Tells whether a PE or an address can be reached
 *
 * shmem_pe_accessible() asks whether `pe` is a PE of the job. shmem_addr_accessible() also asks
 * whether `addr` is symmetric, so that a put or a get can name it.
 *
 * @return 1 if so, and otherwise 0.
 * @topic{start_stop}
 * @{ */
int ISOMEM_NAME(shmem_pe_accessible)(int pe);
int ISOMEM_NAME(shmem_addr_accessible)(const void *addr, int pe);
/** @} */

/** @defgroup shmem_ptr Gives a pointer to another PE's copy of an object
 *
 * `dest` is the caller's own address of a symmetric object, and `pe` is the PE whose copy is
 * wanted. Ordinary loads and stores work through the result. It is not itself a symmetric address,
 * so do not pass it as the remote side of a put or a get.
 *
 * @return The pointer, or NULL if that memory is not mapped here, as when the PE is on another
 * machine.
 * @topic{start_stop}
 * @{ */
void *ISOMEM_NAME(shmem_ptr)(const void *dest, int pe);
/** @} */

/** @defgroup shmem_info_get_version Gives the version of the standard, and the library's name
 *
 * shmem_info_get_version() sets `*major` to 1 and `*minor` to 6. shmem_info_get_name() copies the
 * string `isomem` to `name`, which must have room for SHMEM_MAX_NAME_LEN bytes. The constants
 * SHMEM_MAJOR_VERSION, SHMEM_MINOR_VERSION and SHMEM_VENDOR_STRING have the same values.
 * @topic{start_stop}
 * @{ */
void ISOMEM_NAME(shmem_info_get_version)(int *major, int *minor);
void ISOMEM_NAME(shmem_info_get_name)(char *name);
/** @} */

/** @defgroup shmem_pcontrol Pauses and resumes profiling
 *
 * Under oshrun --profile, a `level` of 0 pauses this PE's recording, and 1 resumes it. A tool that
 * wraps the library through <pshmem.h> may replace this call, and any further arguments are for
 * that tool.
 * @topic{start_stop}
 * @{ */
void ISOMEM_NAME(shmem_pcontrol)(int level, ...);
/** @} */

/** @defgroup heap The symmetric heap
 * @copydetails shmem.h */

/** @defgroup shmem_malloc Allocates and frees symmetric memory
 *
 * All PEs make these calls, in the same order and with the same arguments. Each PE gets its own
 * copy of the object, and names any other PE's copy by its own address and that PE's number. The
 * calls include a barrier, so the object can be used on all PEs as soon as the call returns.
 *
 * shmem_malloc() allocates `size` bytes, and does not clear them. shmem_calloc() allocates `count`
 * elements of `size` bytes, which are zero. shmem_align() places the object at a multiple of
 * `alignment`, which must be a power of two. The `hints` of shmem_malloc_with_hints() are 0 or a
 * sum of SHMEM_MALLOC_ATOMICS_REMOTE, SHMEM_MALLOC_SIGNAL_REMOTE and SHMEMX_MALLOC_SPARSE.
 *
 * shmem_realloc() changes the size of the object at `ptr`. It keeps the contents, and may move
 * them. With NULL it allocates, and with a size of 0 it frees. shmem_free() frees the object at
 * `ptr`, and does nothing with NULL.
 *
 * @return The address of the object, or NULL if the size is 0 or the heap has no room. An object
 * that shmem_realloc() cannot grow stays as it was. The setting SHMEM_SYMMETRIC_SIZE chooses the
 * size of the heap.
 * @topic{heap}
 * @{ */
void *ISOMEM_NAME(shmem_malloc)(size_t size);
void *ISOMEM_NAME(shmem_malloc_with_hints)(size_t size, long hints);
void *ISOMEM_NAME(shmem_calloc)(size_t count, size_t size);
void *ISOMEM_NAME(shmem_align)(size_t alignment, size_t size);
void *ISOMEM_NAME(shmem_realloc)(void *ptr, size_t size);
void ISOMEM_NAME(shmem_free)(void *ptr);
/** @} */

/** @defgroup teams Teams
 *
 * A team is an ordered set of PEs, which are numbered from 0 within it. SHMEM_TEAM_WORLD has all
 * PEs of the job, and SHMEM_TEAM_SHARED has those that share memory with the caller.
 *
 * @copydetails shmem.h */

/** @defgroup shmem_team_my_pe Gives the caller's number in a team, and the team's size
 *
 * These calls do not communicate.
 *
 * @return The caller's number in `team` from shmem_team_my_pe(), and the number of members from
 * shmem_team_n_pes(). Both give -1 for SHMEM_TEAM_INVALID.
 * @topic{teams}
 * @{ */
int ISOMEM_NAME(shmem_team_my_pe)(shmem_team_t team);
int ISOMEM_NAME(shmem_team_n_pes)(shmem_team_t team);
/** @} */

/** @defgroup shmem_team_get_config Gives the configuration of a team
 *
 * If `config_mask` has SHMEM_TEAM_NUM_CONTEXTS, the call sets that field of `*config` to the value
 * with which `team` was made.
 *
 * @return 0, or another value for SHMEM_TEAM_INVALID.
 * @topic{teams}
 * @{ */
int ISOMEM_NAME(shmem_team_get_config)(shmem_team_t team, long config_mask,
                                       shmem_team_config_t *config);
/** @} */

/** @defgroup shmem_team_translate_pe Converts a PE's number from one team to another
 *
 * `src_pe` is a number in `src_team`. The call does not communicate.
 *
 * @return The number of the same PE in `dest_team`, or -1 if it is not in both teams.
 * @topic{teams}
 * @{ */
int ISOMEM_NAME(shmem_team_translate_pe)(shmem_team_t src_team, int src_pe, shmem_team_t dest_team);
/** @} */

/** @defgroup shmem_team_split_strided Makes new teams from the members of a team
 *
 * All members of `parent_team` make these calls, with the same numbers.
 *
 * shmem_team_split_strided() makes one team of `size` PEs, whose numbers in the parent are `start`,
 * `start` + `stride`, and so on. The stride may be negative. The members get the team in
 * `*new_team`, and the other PEs get SHMEM_TEAM_INVALID.
 *
 * shmem_team_split_2d() lays the parent out in rows of `xrange` PEs, of which the last may be
 * shorter. Each PE gets its row in `*xaxis_team`, and its column in `*yaxis_team`.
 *
 * Each mask says which fields of its configuration count. With a mask of 0, the configuration may
 * be NULL.
 *
 * @return 0, or another value on all PEs if the teams cannot be made, as when a split leaves the
 * parent's range.
 * @topic{teams}
 * @{ */
int ISOMEM_NAME(shmem_team_split_strided)(shmem_team_t parent_team, int start, int stride, int size,
                                          const shmem_team_config_t *config, long config_mask,
                                          shmem_team_t *new_team);
int ISOMEM_NAME(shmem_team_split_2d)(shmem_team_t parent_team, int xrange,
                                     const shmem_team_config_t *xaxis_config, long xaxis_mask,
                                     shmem_team_t *xaxis_team,
                                     const shmem_team_config_t *yaxis_config, long yaxis_mask,
                                     shmem_team_t *yaxis_team);
/** @} */

/** @defgroup shmem_team_destroy Frees a team
 *
 * All members of `team` call this. The team's contexts are completed and destroyed with it. The
 * call does nothing with SHMEM_TEAM_INVALID, and must not be given a predefined team.
 * @topic{teams}
 * @{ */
void ISOMEM_NAME(shmem_team_destroy)(shmem_team_t team);
/** @} */

/** @defgroup shmem_team_ptr Gives a pointer to a team member's copy of an object
 *
 * This is shmem_ptr() for the symmetric address `dest`, with `pe` as a number in `team`.
 *
 * @return The pointer, or NULL if that memory is not mapped here or the team is
 * SHMEM_TEAM_INVALID.
 * @topic{teams}
 * @{ */
void *ISOMEM_NAME(shmem_team_ptr)(shmem_team_t team, const void *dest, int pe);
/** @} */

/** @defgroup contexts Contexts
 *
 * A context is a series of operations that is ordered and completed apart from all others. Routines
 * that take no context use SHMEM_CTX_DEFAULT.
 *
 * @copydetails shmem.h */

/** @defgroup shmem_ctx_create Makes and frees a context
 *
 * shmem_ctx_create() makes a context on the team of all PEs, and sets `*ctx`.
 * shmem_team_create_ctx() makes one on `team`, and its operations then name PEs by their numbers in
 * that team. `options` is 0 or a sum of SHMEM_CTX_PRIVATE (only this thread uses it),
 * SHMEM_CTX_SERIALIZED (one thread at a time uses it) and SHMEM_CTX_NOSTORE (it need not complete
 * the caller's own stores).
 *
 * shmem_ctx_destroy() completes the operations of `ctx`, and frees it. None of these calls is
 * collective.
 *
 * @return 0, or another value if no context could be made. `*ctx` is then SHMEM_CTX_INVALID.
 * @topic{contexts}
 * @{ */
int ISOMEM_NAME(shmem_ctx_create)(long options, shmem_ctx_t *ctx);
int ISOMEM_NAME(shmem_team_create_ctx)(shmem_team_t team, long options, shmem_ctx_t *ctx);
void ISOMEM_NAME(shmem_ctx_destroy)(shmem_ctx_t ctx);
/** @} */

/** @defgroup shmem_ctx_get_team Gives the team of a context
 *
 * The call sets `*team` to the team on which `ctx` was made.
 *
 * @return 0, or another value for SHMEM_CTX_INVALID. `*team` is then SHMEM_TEAM_INVALID.
 * @topic{contexts}
 * @{ */
int ISOMEM_NAME(shmem_ctx_get_team)(shmem_ctx_t ctx, shmem_team_t *team);
/** @} */

/** @defgroup shmem_ctx_session_start Marks a series of operations on a context
 *
 * A session is a hint, and isomem batches small operations without one, so `options`, `config` and
 * `config_mask` change nothing. Stopping a session sends what `ctx` has batched for the network. It
 * completes nothing, so a quiet is still needed.
 * @topic{contexts}
 * @{ */
void ISOMEM_NAME(shmem_ctx_session_start)(shmem_ctx_t ctx, long options,
                                          const shmem_ctx_session_config_t *config,
                                          long config_mask);
void ISOMEM_NAME(shmem_ctx_session_stop)(shmem_ctx_t ctx);
/** @} */

/** @defgroup ordering Ordering and synchronisation
 * @copydetails shmem.h */

/** @defgroup shmem_fence Orders the operations towards each PE
 *
 * The puts, atomics and signals that the caller has issued to a PE before the fence are delivered
 * before those that it issues to the same PE afterwards. They need not be complete when the call
 * returns, and non-blocking gets are not ordered. The fence covers `ctx`, or else the default
 * context.
 * @topic{ordering}
 * @{ */
void ISOMEM_NAME(shmem_fence)(void);
void ISOMEM_NAME(shmem_ctx_fence)(shmem_ctx_t ctx);
/** @} */

/** @defgroup shmem_quiet Waits until the caller's operations are complete
 *
 * On return, every put, atomic, signal and non-blocking get that the caller has issued on `ctx`, or
 * else on the default context, is complete and visible to all PEs. shmem_pe_quiet() waits only for
 * the operations towards the `npes` PEs in `target_pes`, whose numbers are those of the context's
 * team.
 * @topic{ordering}
 * @{ */
void ISOMEM_NAME(shmem_quiet)(void);
void ISOMEM_NAME(shmem_ctx_quiet)(shmem_ctx_t ctx);
void ISOMEM_NAME(shmem_pe_quiet)(const int *target_pes, size_t npes);
void ISOMEM_NAME(shmem_ctx_pe_quiet)(shmem_ctx_t ctx, const int *target_pes, size_t npes);
/** @} */

/** @defgroup shmem_barrier_all Waits for the other PEs
 *
 * shmem_barrier_all() completes the operations of the default context, and then waits until all PEs
 * have called it. shmem_sync_all() only waits for all PEs, and shmem_team_sync() for the members of
 * `team`. These two make ordinary stores visible, but complete no put.
 *
 * @return 0 from shmem_team_sync(), or another value if it fails.
 * @topic{ordering}
 * @{ */
void ISOMEM_NAME(shmem_barrier_all)(void);
void ISOMEM_NAME(shmem_sync_all)(void);
int ISOMEM_NAME(shmem_team_sync)(shmem_team_t team);
/** @} */

/** @defgroup shmem_signal_fetch Reads a signal, or waits for it
 *
 * `sig_addr` is a symmetric word of the calling PE, which other PEs update with shmem_put_signal(),
 * shmem_signal_set() or shmem_signal_add(). shmem_signal_fetch() reads it atomically.
 * shmem_signal_wait_until() waits until it compares with `cmp_value` as `cmp` says, which is one of
 * SHMEM_CMP_EQ, _NE, _GT, _GE, _LT and _LE. The data that was put with the signal is then visible.
 *
 * @return The value that was read, or the value that ended the wait.
 * @topic{ordering}
 * @{ */
uint64_t ISOMEM_NAME(shmem_signal_fetch)(const uint64_t *sig_addr);
uint64_t ISOMEM_NAME(shmem_signal_wait_until)(uint64_t *sig_addr, int cmp, uint64_t cmp_value);
/** @} */

/** @defgroup shmem_set_lock Takes and releases a lock that all PEs share
 *
 * `lock` is a symmetric long, which all PEs set to 0 before its first use and then leave alone.
 * shmem_set_lock() waits for the lock, and PEs get it in the order in which they asked.
 * shmem_test_lock() takes it only if it is free. shmem_clear_lock() completes the operations of the
 * default context, and releases the lock.
 *
 * @return 0 from shmem_test_lock() if the caller now holds the lock, and 1 if it was taken.
 * @topic{ordering}
 * @{ */
void ISOMEM_NAME(shmem_set_lock)(long *lock);
int ISOMEM_NAME(shmem_test_lock)(long *lock);
void ISOMEM_NAME(shmem_clear_lock)(long *lock);
/** @} */

/** @defgroup deprecated Deprecated, and still required
 * @copydetails shmem.h */

/** @defgroup start_pes Starts the library and describes the job, under deprecated names
 *
 * start_pes() is shmem_init(), except that the library is finalized when the program exits. It
 * ignores `npes`.
 *
 * @return The result of shmem_my_pe() from _my_pe(), and that of shmem_n_pes() from _num_pes().
 * @topic{deprecated}
 * @{ */
void ISOMEM_NAME(start_pes)(int npes);
int ISOMEM_NAME(_my_pe)(void);
int ISOMEM_NAME(_num_pes)(void);
/** @} */

/** @defgroup shmalloc Allocates and frees symmetric memory, under deprecated names
 *
 * These are shmem_malloc(), shmem_align(), shmem_realloc() and shmem_free(), with the same
 * arguments.
 *
 * @return The address of the object, or NULL if the size is 0 or the heap has no room.
 * @topic{deprecated}
 * @{ */
void *ISOMEM_NAME(shmalloc)(size_t size);
void *ISOMEM_NAME(shmemalign)(size_t alignment, size_t size);
void *ISOMEM_NAME(shrealloc)(void *ptr, size_t size);
void ISOMEM_NAME(shfree)(void *ptr);
/** @} */

/** @defgroup shmem_barrier Waits for the PEs of an active set
 *
 * An active set has `PE_size` PEs. The first is `PE_start`, and the distance between them is 2 to
 * the power of `logPE_stride`. All of them make the call, and no other PE does. shmem_barrier()
 * first completes the operations of the default context, and shmem_sync() only waits. isomem never
 * touches `pSync`.
 *
 * These calls are deprecated in favour of shmem_team_sync(). In C11 and C++, shmem_sync() with a
 * team as its only argument is that call.
 * @topic{deprecated}
 * @{ */
void ISOMEM_NAME(shmem_barrier)(int PE_start, int logPE_stride, int PE_size, long *pSync);
void ISOMEM_NAME(shmem_sync)(int PE_start, int logPE_stride, int PE_size, long *pSync);
/** @} */

#ifndef __cplusplus /* where it is one of the overloads */
void ISOMEM_NAME(shmem_wait_until)(long *ivar, int cmp, long cmp_value);
#endif

/* Transfers, atomics, waits and collectives, for each type. <isomem/routines.h> lists them, and
 * <isomem/typed.h> describes them. */
#define ISOMEM_DECLARE(result, name, op, T, parameters, arguments) \
    result ISOMEM_NAME(shmem##name) parameters;
#define ISOMEM_DECLARE_CONTEXT(result, name, op, T, parameters, arguments) \
    result ISOMEM_NAME(shmem_ctx##name)(shmem_ctx_t ctx, ISOMEM_UNPACK parameters);
ISOMEM_CONTEXT_ROUTINES(ISOMEM_DECLARE)
ISOMEM_CONTEXT_ROUTINES(ISOMEM_DECLARE_CONTEXT)
ISOMEM_WAIT_ROUTINES(ISOMEM_DECLARE)
ISOMEM_TEAM_ROUTINES(ISOMEM_DECLARE)
ISOMEM_DEPRECATED_ROUTINES(ISOMEM_DECLARE)
#undef ISOMEM_DECLARE
#undef ISOMEM_DECLARE_CONTEXT
#undef ISOMEM_NAME
/* clang-format on */
