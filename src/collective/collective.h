/* Collectives that move data. In a kernel, every block makes the call. */
#pragma once

#include "collective/team.h"
#include "core/element.h"

struct collective {
    enum step step; /* from STEP_BROADCAST on */
    const char *call;
    void *dest;
    const void *source;
    size_t count; /* elements from one PE; for alltoall and reduce-scatter, to one PE */
    size_t size;  /* of an element; reductions take it from the type */
    ptrdiff_t dest_stride, source_stride; /* alltoall */
    int root;                             /* broadcast */
    bool skip_root;                       /* leave the root's dest alone */
    int type, op;                         /* reductions and scans */
    enum element_type element;            /* the others, for a tool */
};

void collective_run(struct team *team, const struct collective *collective);

/* Publishes ordinary stores. */
void collective_sync(struct team *team, const char *call);

/* Also completes the default context. */
void collective_barrier(struct team *team, const char *call);
