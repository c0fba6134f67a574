/* The types and operators of reductions, which <shmemx.h> and <shmemx_cuda.h> both include. */
#ifndef ISOMEM_REDUCTION_H
#define ISOMEM_REDUCTION_H

/** @defgroup shmemx_type_t The type of the elements of a reduction
 *
 * Calls such as shmemx_team_allreduce() take one of these values.
 * @{ */
typedef enum {
    SHMEMX_TYPE_INT8,
    SHMEMX_TYPE_INT16,
    SHMEMX_TYPE_INT32,
    SHMEMX_TYPE_INT64,
    SHMEMX_TYPE_UINT8,
    SHMEMX_TYPE_UINT16,
    SHMEMX_TYPE_UINT32,
    SHMEMX_TYPE_UINT64,
    SHMEMX_TYPE_FLOAT,
    SHMEMX_TYPE_DOUBLE,
    SHMEMX_TYPE_LONG_DOUBLE,
    SHMEMX_TYPE_COMPLEX_FLOAT,
    SHMEMX_TYPE_COMPLEX_DOUBLE,
    SHMEMX_TYPE_HALF,    /**< reduced in float, and rounded once */
    SHMEMX_TYPE_BFLOAT16 /**< reduced in float, and rounded once */
} shmemx_type_t;
/** @} */

/** @defgroup shmemx_op_t The operator of a reduction
 *
 * Calls such as shmemx_team_allreduce() take one of these values. The bitwise operators take only
 * integers, and a minimum or a maximum takes no complex numbers.
 * @{ */
typedef enum {
    SHMEMX_OP_SUM,
    SHMEMX_OP_PROD,
    SHMEMX_OP_MIN,
    SHMEMX_OP_MAX,
    SHMEMX_OP_AND,
    SHMEMX_OP_OR,
    SHMEMX_OP_XOR,
    SHMEMX_OP_AVG /**< the sum over the number of PEs; not for integers */
} shmemx_op_t;
/** @} */

#endif
