/* Makes lists of `struct routine` from those of <isomem/routines.h>. Include it last: it turns the
 * parameters' names into macros. */
#pragma once

#include "routine.h"

#include <limits.h>
#include <string.h>

#ifdef __cplusplus
#include <type_traits>

#define KIND(T)                                                                                    \
    (std::is_floating_point_v<T> ? KIND_REAL                                                       \
     : std::is_signed_v<T>       ? KIND_SIGNED                                                     \
     : std::is_unsigned_v<T>     ? KIND_UNSIGNED                                                   \
                                 : KIND_COMPLEX)

/* The comma of a void expression is the built-in one, which keeps nothing. */
struct keeper {
    void *where;
};
template <typename T> static void operator,(T kept, keeper to)
{
    memcpy(to.where, &kept, sizeof kept);
}
#define KEEP(result, expression) (void)((expression), keeper{call->returned})
#else
/* clang-format off */
#define KIND(T) \
    _Generic((__typeof__(T) *)0, float *: KIND_REAL, double *: KIND_REAL, \
             long double *: KIND_REAL, isomem_complexf *: KIND_COMPLEX, \
             isomem_complexd *: KIND_COMPLEX, char *: CHAR_MIN ? KIND_SIGNED : KIND_UNSIGNED, \
             signed char *: KIND_SIGNED, short *: KIND_SIGNED, int *: KIND_SIGNED, \
             long *: KIND_SIGNED, long long *: KIND_SIGNED, default: KIND_UNSIGNED)
/* clang-format on */

#define KEEP(result, expression)                                                                   \
    __auto_type kept = __builtin_choose_expr(__builtin_types_compatible_p(result, void),           \
                                             ((void)(expression), 0), expression);                 \
    memcpy(call->returned, &kept, sizeof kept)
#endif

/* clang-format off */
#define ADAPTER(adapter, result, T, function, arguments) \
    static void adapter(const struct call *call) \
    { \
        typedef __typeof__(T) element __attribute__((unused)); \
        KEEP(result, function arguments); \
    }

/* A generic name uses the tables of types itself, so it must expand after the list has. */
#define NOTHING()
#define AFTERWARDS(...) __VA_ARGS__

#define BY_NAME(result, name, op, T, parameters, arguments) \
    ADAPTER(plain##name, result, T, shmem##name, arguments)
#define BY_NAME_IN_CONTEXT(result, name, op, T, parameters, arguments) \
    ADAPTER(context##name, result, T, shmem_ctx##name, (call->ctx, ISOMEM_UNPACK arguments))
#define BY_TYPE(result, name, op, T, parameters, arguments) \
    ADAPTER NOTHING() (plain##name, result, T, shmem##op, arguments)
#define BY_TYPE_IN_CONTEXT(result, name, op, T, parameters, arguments) \
    ADAPTER NOTHING() (context##name, result, T, shmem##op, (call->ctx, ISOMEM_UNPACK arguments))

#define ROW(result, name, op, T, ...) {"shmem" #name, #op, {KIND(T), sizeof(T)}, plain##name},
#define CONTEXT_ROW(result, name, op, T, ...) \
    {"shmem_ctx" #name, #op, {KIND(T), sizeof(T)}, context##name},
#define LIST(list, ROWS, ADAPT, ENTER) \
    AFTERWARDS(ROWS(ADAPT)) const struct routine list[] = {ROWS(ENTER) {0, 0, {KIND_REAL, 0}, 0}};

#define OLD_ATOMICS(F) \
    ISOMEM_OLD_EXTENDED_AMO_TYPES(ISOMEM_OLD_EXTENDED_AMO, F) ISOMEM_INTS(ISOMEM_OLD_AMO, F)
#define GENERIC_CONTEXT(F) ISOMEM_CONTEXT_OVERLOADS(F) ISOMEM_SIGNALS(F)
#define GENERIC_RMA(F) GENERIC_CONTEXT(F) OLD_ATOMICS(F)
#define GENERIC_WAITS(F) ISOMEM_WAIT_DISTINCT(ISOMEM_WAITS, F)
#define GENERIC_COLLECTIVES(F) \
    ISOMEM_RMA_DISTINCT(ISOMEM_TYPED_EXCHANGES, F) \
    ISOMEM_BITWISE_DISTINCT(ISOMEM_BITWISE_REDUCE, F) \
    ISOMEM_RMA_DISTINCT(ISOMEM_ORDERED_REDUCE, F) \
    ISOMEM_SUM_DISTINCT(ISOMEM_SUM_REDUCE, F)
/* clang-format on */

#define dest ((element *)call->dest)
#define source ((const element *)call->source)
#define fetch ((element *)call->fetch)
#define pWrk ((element *)call->pWrk)
#define value (*(const element *)call->value)
#define cond (*(const element *)call->cond)
#define team call->team
#define nelems call->nelems
#define bsize call->bsize
#define nblocks call->nblocks
#define indices call->indices
#define dst call->dst
#define sst call->sst
#define sig_addr call->sig_addr
#define signal call->signal
#define sig_op call->sig_op
#define status call->status
#define pe call->pe
#define cmp call->cmp
#define PE_root call->PE_root
#define PE_start call->PE_start
#define logPE_stride call->logPE_stride
#define PE_size call->PE_size
#define pSync call->pSync
#define nreduce ((int)nelems)
#define ivar dest
#define ivars dest
#define cmp_value value
#define cmp_values source
