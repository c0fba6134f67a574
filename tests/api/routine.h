/* The typed routines as data. Each has an adapter that takes its arguments from one record, so one
 * model of an operation checks it for all types and in all forms. */
#pragma once

#include "elements.h"

#include <shmem.h>

struct call {
    shmem_ctx_t ctx;
    shmem_team_t team;
    void *dest, *fetch;
    const void *source, *value, *cond;
    size_t nelems, bsize, nblocks, *indices;
    ptrdiff_t dst, sst;
    uint64_t *sig_addr, signal;
    const int *status;
    int pe, sig_op, cmp, PE_root, PE_start, logPE_stride, PE_size;
    long *pSync;
    void *pWrk, *returned;
};

/* A list of them ends with one that has no name. */
struct routine {
    const char *name, *op;
    struct type type;
    void (*run)(const struct call *call);
};

#ifdef __cplusplus
extern "C" {
#endif

extern const struct routine named_rma[], named_context[], named_waits[], named_collectives[];
extern const struct routine named_old_rma[], named_old_waits[], named_old_collectives[];
extern const struct routine inlined_rma[];
extern const struct routine generic_rma[], generic_context[], generic_waits[];
extern const struct routine generic_collectives[];
extern const struct routine overloaded_rma[], overloaded_context[], overloaded_waits[];
extern const struct routine overloaded_collectives[];

#ifdef __cplusplus
}
#endif
