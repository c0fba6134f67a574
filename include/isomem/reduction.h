/* The types and operators of reductions, which <shmemx.h> and <shmemx_cuda.h> both include. */
#ifndef ISOMEM_REDUCTION_H
#define ISOMEM_REDUCTION_H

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
    SHMEMX_TYPE_HALF,    /* these two are reduced in float, */
    SHMEMX_TYPE_BFLOAT16 /* and rounded once */
} shmemx_type_t;

typedef enum {
    SHMEMX_OP_SUM,
    SHMEMX_OP_PROD,
    SHMEMX_OP_MIN,
    SHMEMX_OP_MAX,
    SHMEMX_OP_AND,
    SHMEMX_OP_OR,
    SHMEMX_OP_XOR,
    SHMEMX_OP_AVG /* the sum over the number of PEs; not for integers */
} shmemx_op_t;

#endif
