/** Kernel-side communication under the names of CANN SHMEM. docs/aclshmem.md has the details.
 *
 * Calls that return int or aclError give 0, or print the reason and give a negative errno. Any
 * other misuse ends the job. Kernels are launched, and instances chosen, through <shmemx.h>.
 * @file */
#ifndef ISOMEM_ACLSHMEM_H
#define ISOMEM_ACLSHMEM_H

#include <shmemx.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/** @defgroup acl_runtime The host's runtime
 * @copydetails aclshmem.h */

typedef int aclError;
/** @ingroup aclrtCreateStream */
typedef shmemx_stream_t aclrtStream; /**< on NULL, everything runs at once */
typedef shmemx_notify_t aclrtNotify;

/** @ingroup aclrtMemcpy */
typedef enum {
    ACL_MEMCPY_HOST_TO_HOST,
    ACL_MEMCPY_HOST_TO_DEVICE,
    ACL_MEMCPY_DEVICE_TO_HOST,
    ACL_MEMCPY_DEVICE_TO_DEVICE
} aclrtMemcpyKind;

#define ACL_SUCCESS 0

/** @defgroup aclInit Prepares the host's runtime, and chooses a device
 *
 * These calls exist so that programs for an accelerator compile. aclInit() and aclFinalize() do
 * nothing, and `config_path` is not read. Any `device` from 0 up stands for the CPUs, except in a
 * program that is compiled for CUDA, where it chooses a GPU.
 *
 * @return ACL_SUCCESS, or a negative errno.
 * @topic{acl_runtime}
 * @{ */
aclError aclInit(const char *config_path);
aclError aclFinalize(void);
aclError aclrtSetDevice(int32_t device);
aclError aclrtResetDevice(int32_t device);
/** @} */

/** @defgroup aclrtCreateStream Makes a stream, waits for it, and frees it
 *
 * aclrtCreateStream() sets `*stream` to a new stream, whose kernels run in order, beside the host's
 * code. aclrtSynchronizeStream() waits for all the work that was put on `stream`.
 * aclrtDestroyStream() waits likewise, and then frees it.
 *
 * @return ACL_SUCCESS, or a negative errno.
 * @topic{acl_runtime}
 * @{ */
aclError aclrtCreateStream(aclrtStream *stream);
aclError aclrtSynchronizeStream(aclrtStream stream);
aclError aclrtDestroyStream(aclrtStream stream);
/** @} */

/** @defgroup aclrtMemcpy Copies memory
 *
 * The call copies `size` bytes from `src` to `dst`, which has room for `dst_size`. It copies at
 * once, and waits for no stream. CPUs have one memory, so every `kind` does the same there.
 *
 * @return ACL_SUCCESS, or a negative errno.
 * @topic{acl_runtime}
 * @{ */
aclError aclrtMemcpy(void *dst, size_t dst_size, const void *src, size_t size,
                     aclrtMemcpyKind kind);
/** @} */

/** @defgroup aclrtWaitAndResetNotify Holds back a stream until a notify is recorded
 *
 * `stream` waits for one record of `notify`, which comes from aclshmemx_sdma_get_notify(), and uses
 * it up. It waits for at most `timeout` seconds, or without limit for 0.
 *
 * @return What shmemx_notify_wait() does.
 * @topic{acl_runtime}
 * @{ */
aclError aclrtWaitAndResetNotify(aclrtNotify notify, aclrtStream stream, uint32_t timeout);
/** @} */

/** @defgroup acl_start Starting and stopping
 * @copydetails aclshmem.h */

#define ACLSHMEM_SUCCESS 0

/** @defgroup data_op_engine_type_t The engines that move data
 *
 * The constants may be combined. MTE is always there.
 * @{ */
typedef uint32_t data_op_engine_type_t;
#define ACLSHMEM_DATA_OP_MTE 0x01U
#define ACLSHMEM_DATA_OP_SDMA 0x02U
#define ACLSHMEM_DATA_OP_ROCE 0x04U /**< UDMA and high-level calls go through the network */
#define ACLSHMEM_DATA_OP_UDMA 0x08U
/** @} */

/** The most queue pairs of UDMA or ROCE.
 * @ingroup aclshmemx_set_qp_num */
#define ACLSHMEM_MAX_QP_NUM 128
/** The size of the field `ip_port`.
 * @ingroup aclshmemx_init_attr */
#define ACLSHMEM_MAX_IP_PORT_LEN 320

/** @ingroup aclshmemx_init_attr */
typedef enum { ACLSHMEMX_INIT_WITH_DEFAULT, ACLSHMEMX_INIT_WITH_UNIQUEID } aclshmemx_bootstrap_t;
typedef shmemx_uniqueid_t aclshmemx_uniqueid_t;

/** @brief How an instance starts.
 *
 * Zero it, and then set what you need. All zero, it joins the job that a launcher started.
 * @ingroup aclshmemx_init_attr */
typedef struct {
    /** The caller's number in the new instance, counted from 0. */
    int my_pe;
    /** The number of PEs in the new instance. */
    int n_pes;
    /** Where PE 0 listens for the others, as `tcp://HOST:PORT`. */
    char ip_port[ACLSHMEM_MAX_IP_PORT_LEN];
    /** The bytes of each PE's heap. With 0, the setting SHMEM_SYMMETRIC_SIZE applies. */
    uint64_t local_mem_size;
#ifdef ISOMEM_DOXYGEN
    /** A structure of three fields. `data_op_engine_type` is a data_op_engine_type_t, which chooses
     * the engines. `init_timeout` is the seconds to wait for the other PEs, and after
     * `link_timeout` seconds of silence a machine counts as lost. */
    STRUCTURE option_attr;
#else
    struct {
        data_op_engine_type_t data_op_engine_type;
        uint32_t init_timeout, link_timeout;
    } option_attr;
#endif
    /** The id for ACLSHMEMX_INIT_WITH_UNIQUEID. With NULL, the PEs meet at the address in the
     * setting SHMEM_UID_SESSION_ID. */
    const aclshmemx_uniqueid_t *unique_id;
} aclshmemx_init_attr_t;

/** @defgroup aclshmemx_set_qp_num Sets the number of an engine's queue pairs
 *
 * `engine` is ACLSHMEM_DATA_OP_SDMA, _UDMA or _ROCE, and `qp_num` is its number of queue pairs
 * (QPs): 1 to 72 for SDMA, and 1 to 128 for the others. Call it before init, and alike on all PEs.
 * The last finalize sets all counts back to 1.
 *
 * @return 0, or a negative errno, which is -EBUSY from the start of an init until the last
 * finalize.
 * @topic{acl_start}
 * @{ */
int aclshmemx_set_qp_num(data_op_engine_type_t engine, uint32_t qp_num);
/** @} */

/** @defgroup aclshmemx_set_udma_config Checks the workspace that a program sets aside for UDMA
 *
 * isomem needs no such workspace, so the call only checks that `offset` is a multiple of 64 and
 * that `ub_size` is at least 128. `sync_id` has no effect.
 *
 * @return 0, or a negative errno.
 * @topic{acl_start}
 * @{ */
int aclshmemx_set_udma_config(uint64_t offset, uint32_t ub_size, uint32_t sync_id);
/** @} */

/** @defgroup aclshmemx_get_uniqueid Makes an id by which processes find each other
 *
 * One process fills in `*id`, and the program carries its bytes to the others, which all pass it to
 * aclshmemx_init_attr().
 *
 * @return 0, or a negative errno.
 * @topic{acl_start}
 * @{ */
int aclshmemx_get_uniqueid(aclshmemx_uniqueid_t *id);
/** @} */

/** @defgroup aclshmemx_init_attr Starts and stops an instance
 *
 * All PEs call aclshmemx_init_attr(), which starts a new instance and makes it this thread's
 * current one. `how` is ACLSHMEMX_INIT_WITH_UNIQUEID if they meet by the id in `attr`, and
 * otherwise ACLSHMEMX_INIT_WITH_DEFAULT. They must agree on the heap's size, the counts of QPs, and
 * the engines, such as ACLSHMEM_DATA_OP_SDMA.
 *
 * aclshmem_finalize() completes all work, waits for the other PEs, and stops the current instance.
 *
 * @return 0, or a negative errno.
 * @topic{acl_start}
 * @{ */
int aclshmemx_init_attr(aclshmemx_bootstrap_t how, const aclshmemx_init_attr_t *attr);
int aclshmem_finalize(void);
/** @} */

/** @defgroup aclshmem_global_exit Ends the whole job
 *
 * Any one PE may call this. Every PE then ends, and `status` becomes the exit status of the job.
 * The call does not return.
 * @topic{acl_start}
 * @{ */
void aclshmem_global_exit(int status) __attribute__((__noreturn__));
/** @} */

/** @defgroup aclshmemi_kernel_abort Ends the whole job with a message
 *
 * The message is made from `format` and the further arguments, as by printf(). The two names are
 * the same call, which does not return.
 * @topic{acl_start}
 * @{ */
#ifdef ISOMEM_DOXYGEN
void aclshmemi_kernel_abort(const char *format, ...);
#endif
void aclshmem_kernel_abort(const char *format, ...)
    __attribute__((__noreturn__, __format__(__printf__, 1, 2)));
/** @} */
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

/* The aclshmem_ calls of this section are described with the shmem_ routines of the same names.
 * Only the host allocates. */
void *aclshmem_malloc(size_t size);
void *aclshmem_calloc(size_t count, size_t size);
void *aclshmem_align(size_t alignment, size_t size);
void aclshmem_free(void *ptr);

/** Where a symmetric block lies. On CPUs the two sides are one heap.
 * @ingroup aclshmemx_malloc */
typedef enum { HOST_SIDE, DEVICE_SIDE } aclshmemx_mem_side_t;

/** @defgroup aclshmemx_malloc Allocates and frees symmetric memory of the host or of the device
 *
 * All PEs call these on the host, with the same arguments. They work as shmem_malloc() and
 * shmem_free() do, for `size` bytes or the block at `ptr`. `side` says where the block lies.
 *
 * @return The address of the block, or NULL if the size is 0 or there is no room.
 * @notes{aclshmem.h}
 * @{ */
void *aclshmemx_malloc(size_t size, aclshmemx_mem_side_t side);
void aclshmemx_free(void *ptr, aclshmemx_mem_side_t side);
/** @} */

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

/** @defgroup acl_engines The engines
 *
 * The engines' calls work in kernels and on the host, if their engine was chosen at init. They are
 * generic over the element type T: macros in C, and templates in C++. `elem_size` counts elements,
 * and a transfer has at most UINT32_MAX bytes. The remote range must be symmetric.
 *
 * `buf` and `ub_size` are the address and size of a workspace, which is checked and never touched.
 * For MTE it must hold one element. For the other engines it has at least 64 bytes, and is aligned
 * to 64. `sync_id` is any number, such as EVENT_ID0. `qp_idx` chooses one of the engine's queue
 * pairs (QPs), which two blocks must not use at once. The forms without it use QP 0.
 *
 * @copydetails aclshmem.h */

/** @defgroup aclshmemx_mte_put_nbi Copies data to or from another PE with the MTE engine
 *
 * A put starts a copy of `elem_size` elements from the local `src` to `dst` on PE `pe`, and a get
 * one from `src` on that PE to the local `dst`. Leave both buffers alone until aclshmem_quiet() has
 * completed the copy.
 * @topic{acl_engines}
 * @{ */
#ifdef ISOMEM_DOXYGEN
void aclshmemx_mte_put_nbi(T *dst, const T *src, buf, ub_size, elem_size, pe, sync_id);
void aclshmemx_mte_get_nbi(T *dst, const T *src, buf, ub_size, elem_size, pe, sync_id);
#endif
/** @} */

/** @defgroup aclshmemx_sdma_put_nbi Copies data to or from another PE with the SDMA engine
 *
 * A put starts a copy of `elem_size` elements from the local `src` to `dst` on PE `pe`, and a get
 * one from `src` on that PE to the local `dst`. Leave both buffers alone until the copy is
 * complete.
 *
 * A quiet waits until the earlier copies of its QP are complete. A notify_record returns at once,
 * and records the notify of aclshmemx_sdma_get_notify() when they are.
 * @topic{acl_engines}
 * @{ */
#ifdef ISOMEM_DOXYGEN
void aclshmemx_sdma_put_nbi(T *dst, const T *src, buf, ub_size, elem_size, pe, sync_id);
void aclshmemx_sdma_get_nbi(T *dst, const T *src, buf, ub_size, elem_size, pe, sync_id);
void aclshmemx_sdma_qp_put_nbi(T *dst, const T *src, buf, ub_size, elem_size, pe, qp_idx, sync_id);
void aclshmemx_sdma_qp_get_nbi(T *dst, const T *src, buf, ub_size, elem_size, pe, qp_idx, sync_id);
void aclshmemx_sdma_quiet(buf, ub_size, sync_id);
void aclshmemx_sdma_qp_quiet(buf, ub_size, qp_idx, sync_id);
void aclshmemx_sdma_notify_record(buf, ub_size, sync_id);
void aclshmemx_sdma_qp_notify_record(buf, ub_size, qp_idx, sync_id);
#endif
/** @} */

/** @defgroup aclshmemx_udma_put_nbi Copies data to or from another PE with the UDMA engine
 *
 * A put starts a copy of `elem_size` elements from the local `src` to `dst` on PE `pe`, and a get
 * one from `src` on that PE to the local `dst`. A put_signal then sets the uint64_t at `sig_addr`
 * on that PE to `value`. Leave the buffers alone until a quiet has completed the work towards `pe`.
 * aclshmemx_udma_quiet() does so on all QPs.
 *
 * A transfer may be given an aclshmemx_udma_op_config_t, such as ACLSHMEMX_UDMA_OP_CONFIG_SO: in C
 * as one more argument, and in C++ as in aclshmemx_udma_put_nbi<float, CONFIG>(...).
 *
 * A batch is a series of puts, or of gets, with the same PE, QP, `buf` and `sync_id`. Each call
 * takes an aclshmemx_defer_t last, except that the final one takes an aclshmemx_submit_t. In C this
 * follows the config, whose cqe is 1 only in the final call. A batch has at most
 * ACLSHMEMX_UDMA_MAX_BATCH calls.
 * @topic{acl_engines}
 * @{ */
#ifdef ISOMEM_DOXYGEN
void aclshmemx_udma_put_nbi(T *dst, const T *src, buf, ub_size, elem_size, pe, sync_id);
void aclshmemx_udma_get_nbi(T *dst, const T *src, buf, ub_size, elem_size, pe, sync_id);
void aclshmemx_udma_qp_put_nbi(T *dst, const T *src, buf, ub_size, elem_size, pe, qp_idx, sync_id);
void aclshmemx_udma_qp_get_nbi(T *dst, const T *src, buf, ub_size, elem_size, pe, qp_idx, sync_id);
void aclshmemx_udma_put_signal_nbi(T *dst, const T *src, elem_size, sig_addr, value, pe);
void aclshmemx_udma_qp_put_signal_nbi(T *dst, const T *src, elem_size, sig_addr, value, pe, qp_idx);
void aclshmemx_udma_quiet(int pe);
void aclshmemx_udma_qp_quiet(int pe, uint32_t qp_idx);
#endif
/** @} */

/** @defgroup aclshmemx_udma_atomic_fetch Updates a remote word atomically with the UDMA engine
 *
 * These calls read `dst` on PE `pe`, replace it with `value`, or combine it with `value`. An inc
 * adds 1, and a compare-swap replaces the word only if it equals `cond`. T is an integer of 4 or 8
 * bytes. The calls that return nothing are complete after aclshmemx_udma_quiet(). Each may be given
 * a config as aclshmemx_udma_put_nbi() may, whose cqe must be 1.
 *
 * @return The value that the word had before the call.
 * @topic{acl_engines}
 * @{ */
#ifdef ISOMEM_DOXYGEN
T aclshmemx_udma_atomic_fetch(T *dst, int pe);
void aclshmemx_udma_atomic_set(T *dst, T value, int pe);
T aclshmemx_udma_atomic_swap(T *dst, T value, int pe);
T aclshmemx_udma_atomic_compare_swap(T *dst, T cond, T value, int pe);
void aclshmemx_udma_atomic_inc(T *dst, int pe);
void aclshmemx_udma_atomic_add(T *dst, T value, int pe);
void aclshmemx_udma_atomic_and(T *dst, T value, int pe);
void aclshmemx_udma_atomic_or(T *dst, T value, int pe);
void aclshmemx_udma_atomic_xor(T *dst, T value, int pe);
T aclshmemx_udma_atomic_fetch_inc(T *dst, int pe);
T aclshmemx_udma_atomic_fetch_add(T *dst, T value, int pe);
T aclshmemx_udma_atomic_fetch_and(T *dst, T value, int pe);
T aclshmemx_udma_atomic_fetch_or(T *dst, T value, int pe);
T aclshmemx_udma_atomic_fetch_xor(T *dst, T value, int pe);
#endif
/** @} */

enum { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };

/** @defgroup aclshmemx_sdma_get_notify Gives the notify of an SDMA queue pair
 *
 * aclshmemx_sdma_qp_notify_record() records this notify, and aclrtWaitAndResetNotify() waits for
 * it.
 *
 * @return The notify of the QP `qp_idx`, which lasts until finalize.
 * @topic{acl_engines}
 * @{ */
aclrtNotify aclshmemx_sdma_get_notify(uint32_t qp_idx);
/** @} */

/** @brief The options of one UDMA operation.
 *
 * ACLSHMEMX_UDMA_OP_CONFIG_DEFAULT has a `cqe` of 1, and ACLSHMEMX_UDMA_OP_CONFIG_NO_CQE one of 0.
 * ACLSHMEMX_UDMA_OP_CONFIG_SO is the default with an `odr` of 7. Their other fields are 0.
 * @ingroup aclshmemx_udma_put_nbi */
typedef struct {
    /** 1 asks for a completion entry, and 0 for none. */
    uint32_t cqe;
    /** This is reserved, and must be 0. */
    uint32_t se;
    /** With 1, the operation waits until the earlier work of its queue pair is complete. */
    uint32_t fence;
    /** With 0, the order is relaxed. With 1 to 7, the operation takes effect after the earlier work
     * of its queue pair. */
    uint32_t odr;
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

/** The most calls in a batch.
 * @ingroup aclshmemx_udma_put_nbi */
#define ACLSHMEMX_UDMA_MAX_BATCH 32767
/** `ub_size` must have so many bytes for each call of a batch.
 * @ingroup aclshmemx_udma_put_nbi */
#define ACLSHMEMX_UDMA_ENTRY_SIZE 64

/** @brief One batch of UDMA operations.
 *
 * Zero it before its first use; a submit leaves it ready for the next. Its fields are not for
 * programs.
 * @ingroup aclshmemx_udma_put_nbi */
typedef struct {
    /** @cond */
    uint32_t entries;
    uint32_t is_get, qp_idx, sync_id;
    int pe;
    uintptr_t buf;
    /** @endcond */
} aclshmemx_submit_state_t;

/** @brief The last argument of a call that adds to a batch.
 * @ingroup aclshmemx_udma_put_nbi */
typedef struct {
    aclshmemx_submit_state_t *state; /**< The batch. */
} aclshmemx_defer_t;

/** @brief The last argument of the call that ends a batch.
 * @ingroup aclshmemx_udma_put_nbi */
typedef struct {
    aclshmemx_submit_state_t *state; /**< The batch. */
} aclshmemx_submit_t;

/* ---- Timing parts of a kernel ---- */

#define ACLSHMEM_CYCLE_PROF_FRAME_CNT 64

/* Each pair adds one call, and the time between them, to one of the calling block's frames. */
#define SHMEMI_PROF_START(frame) ISOMEM_ACL_ENTRY(prof_start)(frame)
#define SHMEMI_PROF_END(frame) ISOMEM_ACL_ENTRY(prof_end)(frame)

/** @brief The sums of one timer.
 * @ingroup SHMEMI_PROF_START */
typedef struct {
    uint64_t nanoseconds; /**< The time between the starts and their ends. */
    uint64_t calls;       /**< The number of starts that have had their end. */
} aclshmemx_prof_t;

/** @defgroup SHMEMI_PROF_START Times parts of a kernel
 *
 * Each block has 64 timers, which are called frames. A start and an end add one call, and the time
 * between them, to the calling block's `frame`. Frames belong to the process, so kernels that run
 * at the same time must use different ones.
 *
 * @return The sums of `frame` in the block `block`, which then start again from 0.
 * @notes{aclshmem.h}
 * @{ */
#ifdef ISOMEM_DOXYGEN
void SHMEMI_PROF_START(int frame);
void SHMEMI_PROF_END(int frame);
#endif
aclshmemx_prof_t aclshmemx_prof_take(int block, int frame);
/** @} */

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
