/* Not for programs: the routines of OpenSHMEM 1.6. <shmem.h> and <pshmem.h> each include this
 * once, with ISOMEM_NAME() adding their prefix. */

/* clang-format off */

/* Starting, stopping and asking. Inits nest. Every thread level is provided. */
void ISOMEM_NAME(shmem_init)(void);
int ISOMEM_NAME(shmem_init_thread)(int requested, int *provided);
void ISOMEM_NAME(shmem_finalize)(void);
void ISOMEM_NAME(shmem_global_exit)(int status) __attribute__((__noreturn__));
void ISOMEM_NAME(shmem_query_initialized)(int *initialized);
void ISOMEM_NAME(shmem_query_thread)(int *provided);
int ISOMEM_NAME(shmem_my_pe)(void);
int ISOMEM_NAME(shmem_n_pes)(void);
int ISOMEM_NAME(shmem_pe_accessible)(int pe);
int ISOMEM_NAME(shmem_addr_accessible)(const void *addr, int pe);
void *ISOMEM_NAME(shmem_ptr)(const void *dest, int pe);
void ISOMEM_NAME(shmem_info_get_version)(int *major, int *minor);
void ISOMEM_NAME(shmem_info_get_name)(char *name);
void ISOMEM_NAME(shmem_pcontrol)(int level, ...);

/* The symmetric heap. */
void *ISOMEM_NAME(shmem_malloc)(size_t size);
void *ISOMEM_NAME(shmem_malloc_with_hints)(size_t size, long hints);
void *ISOMEM_NAME(shmem_calloc)(size_t count, size_t size);
void *ISOMEM_NAME(shmem_align)(size_t alignment, size_t size);
void *ISOMEM_NAME(shmem_realloc)(void *ptr, size_t size);
void ISOMEM_NAME(shmem_free)(void *ptr);

/* Teams. */
int ISOMEM_NAME(shmem_team_my_pe)(shmem_team_t team);
int ISOMEM_NAME(shmem_team_n_pes)(shmem_team_t team);
int ISOMEM_NAME(shmem_team_get_config)(shmem_team_t team, long config_mask,
                                       shmem_team_config_t *config);
int ISOMEM_NAME(shmem_team_translate_pe)(shmem_team_t src_team, int src_pe, shmem_team_t dest_team);
int ISOMEM_NAME(shmem_team_split_strided)(shmem_team_t parent_team, int start, int stride, int size,
                                          const shmem_team_config_t *config, long config_mask,
                                          shmem_team_t *new_team);
int ISOMEM_NAME(shmem_team_split_2d)(shmem_team_t parent_team, int xrange,
                                     const shmem_team_config_t *xaxis_config, long xaxis_mask,
                                     shmem_team_t *xaxis_team,
                                     const shmem_team_config_t *yaxis_config, long yaxis_mask,
                                     shmem_team_t *yaxis_team);
void ISOMEM_NAME(shmem_team_destroy)(shmem_team_t team);
void *ISOMEM_NAME(shmem_team_ptr)(shmem_team_t team, const void *dest, int pe);

/* Contexts. */
int ISOMEM_NAME(shmem_ctx_create)(long options, shmem_ctx_t *ctx);
int ISOMEM_NAME(shmem_team_create_ctx)(shmem_team_t team, long options, shmem_ctx_t *ctx);
void ISOMEM_NAME(shmem_ctx_destroy)(shmem_ctx_t ctx);
int ISOMEM_NAME(shmem_ctx_get_team)(shmem_ctx_t ctx, shmem_team_t *team);
void ISOMEM_NAME(shmem_ctx_session_start)(shmem_ctx_t ctx, long options,
                                          const shmem_ctx_session_config_t *config,
                                          long config_mask);
void ISOMEM_NAME(shmem_ctx_session_stop)(shmem_ctx_t ctx);

/* Ordering and synchronisation. */
void ISOMEM_NAME(shmem_fence)(void);
void ISOMEM_NAME(shmem_ctx_fence)(shmem_ctx_t ctx);
void ISOMEM_NAME(shmem_quiet)(void);
void ISOMEM_NAME(shmem_ctx_quiet)(shmem_ctx_t ctx);
void ISOMEM_NAME(shmem_pe_quiet)(const int *target_pes, size_t npes);
void ISOMEM_NAME(shmem_ctx_pe_quiet)(shmem_ctx_t ctx, const int *target_pes, size_t npes);
void ISOMEM_NAME(shmem_barrier_all)(void);
void ISOMEM_NAME(shmem_sync_all)(void);
int ISOMEM_NAME(shmem_team_sync)(shmem_team_t team);
uint64_t ISOMEM_NAME(shmem_signal_fetch)(const uint64_t *sig_addr);
uint64_t ISOMEM_NAME(shmem_signal_wait_until)(uint64_t *sig_addr, int cmp, uint64_t cmp_value);
void ISOMEM_NAME(shmem_set_lock)(long *lock);
int ISOMEM_NAME(shmem_test_lock)(long *lock);
void ISOMEM_NAME(shmem_clear_lock)(long *lock);

/* Deprecated, and still required. */
void ISOMEM_NAME(start_pes)(int npes);
int ISOMEM_NAME(_my_pe)(void);
int ISOMEM_NAME(_num_pes)(void);
void *ISOMEM_NAME(shmalloc)(size_t size);
void *ISOMEM_NAME(shmemalign)(size_t alignment, size_t size);
void *ISOMEM_NAME(shrealloc)(void *ptr, size_t size);
void ISOMEM_NAME(shfree)(void *ptr);
void ISOMEM_NAME(shmem_barrier)(int PE_start, int logPE_stride, int PE_size, long *pSync);
void ISOMEM_NAME(shmem_sync)(int PE_start, int logPE_stride, int PE_size, long *pSync);
#ifndef __cplusplus /* where it is one of the overloads */
void ISOMEM_NAME(shmem_wait_until)(long *ivar, int cmp, long cmp_value);
#endif

/* Transfers, atomics, waits and collectives, for each type: see <isomem/routines.h>. */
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
