/** Dispatch and combine for a mixture of experts, on any team and any memory of the host.
 *
 * Route, dispatch and combine are collectives of the layer's team, and follow the rules of those in
 * <shmemx.h>: with `request` NULL a call blocks, and otherwise its rows belong to the library until
 * the request is complete. They return 0 or a negative errno. A mismatch or a bad argument ends the
 * job, or with SHMEMX_INIT_RETURN_ERRORS fails the instance. docs/experts.md has the details.
 * @file */
#ifndef ISOMEM_MOE_H
#define ISOMEM_MOE_H

#include <shmemx.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/** The most experts of a layer.
 * @ingroup shmemx_moe_create */
#define SHMEMX_MOE_EXPERTS_MAX (1 << 20)
/** The most experts that one token may choose.
 * @ingroup shmemx_moe_route */
#define SHMEMX_MOE_TOP_MAX 256

/** In place of an expert's number: the token does not use this slot.
 * @ingroup shmemx_moe_route */
#define SHMEMX_NO_EXPERT (-1)

/** How a dispatch arranges the rows that a PE gets.
 * @ingroup shmemx_moe_create */
typedef enum {
    /** A row for each choice of one of the PE's experts: by expert, then by PE, token and slot. */
    SHMEMX_MOE_GROUPED,
    /** A row for each token that chose any of the PE's experts: by PE, and then by token. */
    SHMEMX_MOE_FLAT
} shmemx_moe_layout_t;

/** @brief The experts of a layer, and the layout of their rows.
 *
 * Zero it, and then set what you need. It is the same on all PEs.
 * @ingroup shmemx_moe_create shmemx_cuda_moe_create */
typedef struct {
    /** The number of experts in the layer, on all PEs together. */
    int experts;
    /** For each expert, its PE in the team. With NULL, expert e lies on PE e * n_pes / experts. A
     * PE's own experts have local numbers from 0, in the order of their numbers in the layer. */
    const int *expert_pes;
    /** SHMEMX_MOE_GROUPED or SHMEMX_MOE_FLAT, which shmemx_moe_create() describes. */
    shmemx_moe_layout_t layout;
    /** Each expert's group of rows starts at a multiple of so many rows. 0 counts as 1. */
    int alignment;
} shmemx_moe_attr_t;

/** Where the experts of a layer lie. Layers with the same attributes can share one.
 * @ingroup shmemx_moe_create */
typedef struct shmemx_moe *shmemx_moe_t;

/** @brief Where the tokens of one batch go.
 *
 * A shmemx_routing_t points to a structure whose fields the program may read. They describe this
 * PE, once the route is complete.
 * @ingroup shmemx_moe_route */
typedef const struct shmemx_routing {
    /** The number of tokens that this PE gave. */
    size_t tokens;
    /** The number of rows that it gets, with the padding between and behind the groups. */
    size_t rows;
    /** The number of slots of each token, each of which may choose an expert. */
    int top;
    /** The number of experts on this PE. */
    int local_experts;
    /** For each local expert, how often it was chosen. */
    const int64_t *counts;
    /** In the grouped layout, the first row of each local expert. One more entry equals `rows`. */
    const int64_t *starts;
    /** The local numbers of the experts: one for each grouped row, and `top` for each flat row.
     * Padding, and a slot whose expert is not on this PE, have SHMEMX_NO_EXPERT. */
    const int32_t *experts;
    /** The weight of each entry of `experts`, which is 0 for SHMEMX_NO_EXPERT. */
    const float *weights;
    /** In the grouped layout, for each row the slot in which its token chose the expert. */
    const int32_t *slots;
} * shmemx_routing_t;

/** @defgroup shmemx_row_type_t The type of the values in the experts' rows
 *
 * Each shmemx_rows_t has one of these types.
 * @{ */
typedef enum {
    SHMEMX_ROW_FLOAT,
    SHMEMX_ROW_HALF,
    SHMEMX_ROW_BFLOAT16,
    SHMEMX_ROW_FLOAT8_E4M3, /**< the kind that has no infinities */
    SHMEMX_ROW_FLOAT8_E5M2
} shmemx_row_type_t;
/** @} */

/** @brief A matrix whose rows follow each other with no gaps.
 *
 * Zero it, and then set what you need.
 * @ingroup shmemx_moe_dispatch shmemx_moe_combine shmemx_cuda_moe_dispatch shmemx_cuda_moe_combine
 */
typedef struct {
    /** The address of the first row. */
    void *values;
    /** The number of rows that the matrix has room for. */
    size_t count;
    /** The number of values in a row. */
    size_t hidden;
    /** The type of the values. */
    shmemx_row_type_t type;
    /** NULL, or the scales of each row in turn. They divide the row into equal blocks, and multiply
     * the values of their block. */
    float *scales;
    /** The number of scales that each row has. */
    size_t scales_per_row;
} shmemx_rows_t;

/** @defgroup shmemx_moe_create Makes and frees a layer of experts
 *
 * shmemx_moe_create() sets `*moe` to a layer on `team`, which must outlast its use. It copies
 * `attr`, which says where the experts lie. shmemx_moe_destroy() frees a layer, or does nothing for
 * NULL, and its routings stay usable. Neither call communicates.
 *
 * @return 0. If the attributes make no sense, it prints why and returns -EINVAL.
 * @notes{moe.h}
 * @{ */
int shmemx_moe_create(shmem_team_t team, const shmemx_moe_attr_t *attr, shmemx_moe_t *moe);
void shmemx_moe_destroy(shmemx_moe_t moe);
/** @} */

/** @defgroup shmemx_moe_route Works out where the tokens of a batch go
 *
 * `experts` and `weights` have `top` slots for each of this PE's `tokens`, and are copied by the
 * call. Each slot names an expert of `moe`, or is SHMEMX_NO_EXPERT. With `weights` NULL, all
 * weights are 1. PEs may have different numbers of tokens, but give the same `top`. `*routing` is
 * set at once, or to NULL if the call fails.
 *
 * shmemx_routing_destroy() frees a routing, or does nothing for NULL. It does not communicate, and
 * open requests go on.
 *
 * @return 0, or a negative errno.
 * @notes{moe.h}
 * @{ */
int shmemx_moe_route(shmemx_moe_t moe, const int64_t *experts, const float *weights, size_t tokens,
                     int top, shmemx_routing_t *routing, shmemx_request_t *request);
void shmemx_routing_destroy(shmemx_routing_t routing);
/** @} */

/** @defgroup shmemx_moe_dispatch Sends each token to the PEs of its experts
 *
 * `source` has a row for each token that this PE gave to `routing`. `dest` gets the rows for this
 * PE's experts, with their scales and in the same format. Rows of padding become zeros.
 *
 * @return 0, or a negative errno.
 * @notes{moe.h}
 * @{ */
int shmemx_moe_dispatch(shmemx_routing_t routing, const shmemx_rows_t *dest,
                        const shmemx_rows_t *source, shmemx_request_t *request);
/** @} */

/** @defgroup shmemx_moe_combine Brings the experts' results back to their tokens, and sums them
 *
 * Each token of `routing` gets in `dest` the sum of its rows in all PEs' `source`. `weights` has a
 * factor for each of this PE's rows, such as a grouped routing's own, or is NULL for none.
 * `addend`, unless NULL, has one more term for each token, such as the result of a shared expert.
 * It may have one scale for each row, and may be `dest`.
 *
 * Sums are taken in float, in an order that depends only on the routing and the machines, and are
 * rounded to the type of `dest` wherever they leave a PE. That type is not float8, and `dest` has
 * no scales.
 *
 * @return 0, or a negative errno.
 * @notes{moe.h}
 * @{ */
int shmemx_moe_combine(shmemx_routing_t routing, const shmemx_rows_t *dest,
                       const shmemx_rows_t *source, const float *weights,
                       const shmemx_rows_t *addend, shmemx_request_t *request);
/** @} */

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
