/* Kernel-side communication under the names of CANN SHMEM. docs/aclshmem.md has the details.
 *
 * Calls that return int or aclError give 0, or print the reason and give a negative errno. Any
 * other misuse ends the job. Kernels are launched, and instances chosen, through <shmemx.h>. */
#ifndef ISOMEM_ACLSHMEM_H
#define ISOMEM_ACLSHMEM_H

#include <shmemx.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- The host's runtime ---- */

typedef int aclError;
typedef shmemx_stream_t aclrtStream; /* on NULL, everything runs at once */
typedef shmemx_notify_t aclrtNotify;

typedef enum {
    ACL_MEMCPY_HOST_TO_HOST,
    ACL_MEMCPY_HOST_TO_DEVICE,
    ACL_MEMCPY_DEVICE_TO_HOST,
    ACL_MEMCPY_DEVICE_TO_DEVICE
} aclrtMemcpyKind;

#define ACL_SUCCESS 0

aclError aclInit(const char *config_path);
aclError aclFinalize(void);
aclError aclrtSetDevice(int32_t device);
aclError aclrtResetDevice(int32_t device);
aclError aclrtCreateStream(aclrtStream *stream);
aclError aclrtSynchronizeStream(aclrtStream stream);
aclError aclrtDestroyStream(aclrtStream stream);
aclError aclrtMemcpy(void *dst, size_t dst_size, const void *src, size_t size,
                     aclrtMemcpyKind kind);

/* Holds back the stream until one record, which it uses up. `timeout` is in seconds; 0 is none. */
aclError aclrtWaitAndResetNotify(aclrtNotify notify, aclrtStream stream, uint32_t timeout);

/* ---- Starting and stopping ---- */

#define ACLSHMEM_SUCCESS 0

/* These may be combined. MTE is always there. */
typedef uint32_t data_op_engine_type_t;
#define ACLSHMEM_DATA_OP_MTE 0x01U
#define ACLSHMEM_DATA_OP_SDMA 0x02U
#define ACLSHMEM_DATA_OP_ROCE 0x04U /* the UDMA and high-level calls go through the network */
#define ACLSHMEM_DATA_OP_UDMA 0x08U

#define ACLSHMEM_MAX_QP_NUM 128 /* for UDMA and ROCE */
#define ACLSHMEM_MAX_IP_PORT_LEN 320

typedef enum { ACLSHMEMX_INIT_WITH_DEFAULT, ACLSHMEMX_INIT_WITH_UNIQUEID } aclshmemx_bootstrap_t;
typedef shmemx_uniqueid_t aclshmemx_uniqueid_t;

/* Zero it, and then set what you need. All zero, it joins the job that a launcher started. */
typedef struct {
    int my_pe, n_pes;
    char ip_port[ACLSHMEM_MAX_IP_PORT_LEN]; /* "tcp://HOST:PORT", where PE 0 listens */
    uint64_t local_mem_size;                /* the heap, in bytes */
    struct {
        data_op_engine_type_t data_op_engine_type;
        uint32_t init_timeout; /* seconds to wait for the other PEs */
        uint32_t link_timeout; /* seconds of silence after which a machine counts as lost */
    } option_attr;
    const aclshmemx_uniqueid_t *unique_id; /* NULL: meet at SHMEM_UID_SESSION_ID */
} aclshmemx_init_attr_t;

/* Before init, and alike on all PEs. SDMA has up to 72. The last finalize sets all back to 1. */
int aclshmemx_set_qp_num(data_op_engine_type_t engine, uint32_t qp_num);
int aclshmemx_set_udma_config(uint64_t offset, uint32_t ub_size, uint32_t sync_id);

/* One process makes the id, and the program carries it to the others. */
int aclshmemx_get_uniqueid(aclshmemx_uniqueid_t *id);

/* Starts a new instance and makes it this thread's current one. */
int aclshmemx_init_attr(aclshmemx_bootstrap_t how, const aclshmemx_init_attr_t *attr);
int aclshmem_finalize(void);
void aclshmem_global_exit(int status) __attribute__((__noreturn__));

/* Ends the job with a message, which is formatted as by printf(). */
void aclshmem_kernel_abort(const char *format, ...)
    __attribute__((__noreturn__, __format__(__printf__, 1, 2)));
#define aclshmemi_kernel_abort aclshmem_kernel_abort

/* ---- As in OpenSHMEM, on the host and in kernels ---- */

typedef shmem_team_t aclshmem_team_t;
typedef shmem_team_config_t aclshmem_team_config_t;

#define ACLSHMEM_TEAM_INVALID SHMEM_TEAM_INVALID
#define ACLSHMEM_TEAM_WORLD SHMEM_TEAM_WORLD
#define ACLSHMEM_TEAM_SHARED SHMEM_TEAM_SHARED
#define ACLSHMEM_TEAM_NUM_CONTEXTS SHMEM_TEAM_NUM_CONTEXTS
#define ACLSHMEM_CMP_EQ SHMEM_CMP_EQ
#define ACLSHMEM_CMP_NE SHMEM_CMP_NE
#define ACLSHMEM_CMP_GT SHMEM_CMP_GT
#define ACLSHMEM_CMP_GE SHMEM_CMP_GE
#define ACLSHMEM_CMP_LT SHMEM_CMP_LT
#define ACLSHMEM_CMP_LE SHMEM_CMP_LE
#define ACLSHMEM_SIGNAL_SET SHMEM_SIGNAL_SET
#define ACLSHMEM_SIGNAL_ADD SHMEM_SIGNAL_ADD

/* Only the host allocates. */
void *aclshmem_malloc(size_t size);
void *aclshmem_calloc(size_t count, size_t size);
void *aclshmem_align(size_t alignment, size_t size);
void aclshmem_free(void *ptr);

/* Where a symmetric block lies. On CPUs the two sides are one heap. */
typedef enum { HOST_SIDE, DEVICE_SIDE } aclshmemx_mem_side_t;
void *aclshmemx_malloc(size_t size, aclshmemx_mem_side_t side);
void aclshmemx_free(void *ptr, aclshmemx_mem_side_t side);

int aclshmem_my_pe(void);
int aclshmem_n_pes(void);
void *aclshmem_ptr(const void *dest, int pe);

int aclshmem_team_my_pe(aclshmem_team_t team);
int aclshmem_team_n_pes(aclshmem_team_t team);
int aclshmem_team_get_config(aclshmem_team_t team, long config_mask,
                             aclshmem_team_config_t *config);
int aclshmem_team_translate_pe(aclshmem_team_t src_team, int src_pe, aclshmem_team_t dest_team);
int aclshmem_team_split_strided(aclshmem_team_t parent_team, int start, int stride, int size,
                                const aclshmem_team_config_t *config, long config_mask,
                                aclshmem_team_t *new_team);
int aclshmem_team_split_2d(aclshmem_team_t parent_team, int xrange,
                           const aclshmem_team_config_t *xaxis_config, long xaxis_mask,
                           aclshmem_team_t *xaxis_team, const aclshmem_team_config_t *yaxis_config,
                           long yaxis_mask, aclshmem_team_t *yaxis_team);
void aclshmem_team_destroy(aclshmem_team_t team);
int aclshmem_team_sync(aclshmem_team_t team);

/* These order and complete the high-level and MTE calls. Each QP has a quiet of its own. */
void aclshmem_fence(void);
void aclshmem_quiet(void);
void aclshmem_barrier_all(void);
void aclshmem_sync_all(void);

uint64_t aclshmem_signal_fetch(const uint64_t *sig_addr);
uint64_t aclshmem_signal_wait_until(uint64_t *sig_addr, int cmp, uint64_t cmp_value);

/* Transfers, atomics, signals and waits, such as aclshmem_int_put: see <isomem/routines.h>. */
#ifndef ISOMEM_ACL_DECLARE /* a header for another processor has its own */
#define ISOMEM_ACL_DECLARE(result, name, op, T, parameters, arguments)                             \
    result aclshmem##name parameters;
#define ISOMEM_ACL_TYPED
#endif
ISOMEM_CONTEXT_ROUTINES(ISOMEM_ACL_DECLARE)
ISOMEM_WAIT_ROUTINES(ISOMEM_ACL_DECLARE)
#undef ISOMEM_ACL_DECLARE

/* ---- The engines ----
 *
 * These calls are generic over the element type: macros in C, templates in C++. `elem_size` counts
 * elements. `buf` and `ub_size` name a workspace, which is checked and never touched.
 *
 *   aclshmemx_mte_put_nbi, _get_nbi         (dst, src, buf, ub_size, elem_size, pe, sync_id)
 *
 *   aclshmemx_sdma_put_nbi, _get_nbi        (dst, src, buf, ub_size, elem_size, pe, sync_id)
 *   aclshmemx_sdma_qp_put_nbi, _qp_get_nbi  (the same, with qp_idx after pe)
 *   aclshmemx_sdma_quiet, _notify_record        (buf, ub_size, sync_id)
 *   aclshmemx_sdma_qp_quiet, _qp_notify_record  (buf, ub_size, qp_idx, sync_id)
 *
 *   aclshmemx_udma_put_nbi, _get_nbi, _qp_put_nbi, _qp_get_nbi  (as SDMA's)
 *   aclshmemx_udma_put_signal_nbi           (dst, src, elem_size, sig_addr, value, pe)
 *   aclshmemx_udma_qp_put_signal_nbi        (dst, src, elem_size, sig_addr, value, pe, qp_idx)
 *   aclshmemx_udma_atomic_fetch, _inc, _fetch_inc               (dst, pe)
 *   aclshmemx_udma_atomic_set, _swap, _add, _and, _or, _xor,
 *       _fetch_add, _fetch_and, _fetch_or, _fetch_xor           (dst, value, pe)
 *   aclshmemx_udma_atomic_compare_swap                          (dst, cond, value, pe)
 *   aclshmemx_udma_quiet (pe), aclshmemx_udma_qp_quiet (pe, qp_idx)
 *
 * A UDMA transfer or atomic may be given a config: in C as one more argument, in C++ as in
 * aclshmemx_udma_put_nbi<float, CONFIG>(...). A put or get of a batch takes an aclshmemx_defer_t
 * or aclshmemx_submit_t last, which in C follows the config. */

enum { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };

/* What aclshmemx_sdma_qp_notify_record() records. It lasts until finalize. */
aclrtNotify aclshmemx_sdma_get_notify(uint32_t qp_idx);

typedef struct {
    uint32_t cqe;   /* 1 asks for a completion */
    uint32_t se;    /* reserved: 0 */
    uint32_t fence; /* 1 waits until the QP's earlier work is complete */
    uint32_t odr;   /* 0 is relaxed; with 1 to 7 it takes effect after the QP's earlier work */
} aclshmemx_udma_op_config_t;

#ifdef __cplusplus
static constexpr aclshmemx_udma_op_config_t ACLSHMEMX_UDMA_OP_CONFIG_DEFAULT = {1, 0, 0, 0};
static constexpr aclshmemx_udma_op_config_t ACLSHMEMX_UDMA_OP_CONFIG_NO_CQE = {0, 0, 0, 0};
static constexpr aclshmemx_udma_op_config_t ACLSHMEMX_UDMA_OP_CONFIG_SO = {1, 0, 0, 7};
#else
#define ACLSHMEMX_UDMA_OP_CONFIG_DEFAULT ((aclshmemx_udma_op_config_t){1, 0, 0, 0})
#define ACLSHMEMX_UDMA_OP_CONFIG_NO_CQE ((aclshmemx_udma_op_config_t){0, 0, 0, 0})
#define ACLSHMEMX_UDMA_OP_CONFIG_SO ((aclshmemx_udma_op_config_t){1, 0, 0, 7})
#endif

#define ACLSHMEMX_UDMA_MAX_BATCH 32767
#define ACLSHMEMX_UDMA_ENTRY_SIZE 64 /* bytes of workspace for each call of a batch */

/* One batch. Zero it before its first use; a submit leaves it ready for the next. Its fields are
 * not for programs. */
typedef struct {
    uint32_t entries;
    uint32_t is_get, qp_idx, sync_id;
    int pe;
    uintptr_t buf;
} aclshmemx_submit_state_t;

typedef struct {
    aclshmemx_submit_state_t *state;
} aclshmemx_defer_t;

typedef struct {
    aclshmemx_submit_state_t *state;
} aclshmemx_submit_t;

/* ---- Timing parts of a kernel ---- */

#define ACLSHMEM_CYCLE_PROF_FRAME_CNT 64

/* Each pair adds one call, and the time between them, to one of the calling block's frames. */
#define SHMEMI_PROF_START(frame) ISOMEM_ACL_ENTRY(prof_start)(frame)
#define SHMEMI_PROF_END(frame) ISOMEM_ACL_ENTRY(prof_end)(frame)

typedef struct {
    uint64_t nanoseconds, calls;
} aclshmemx_prof_t;

/* A block's sums for a frame, which then start again from 0. */
aclshmemx_prof_t aclshmemx_prof_take(int block, int frame);

#include <isomem/acl_engines.h>

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#ifndef ISOMEM_NO_GENERIC
#ifdef __cplusplus
#include <isomem/acl_templates.hpp>
#else
#include <isomem/acl_macros.h>
#endif
#endif

#endif
