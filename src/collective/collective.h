/* Collectives that move data. In a kernel, every block makes the call. All give 0, or the status of
 * an instance or isolated team that has failed. */
#pragma once

#include "collective/exchange.h"
#include "core/element.h"

struct collective {
    enum step step; /* from STEP_BARRIER on */
    const char *call;
    void *dest;
    const void *source;
    size_t count;                         /* elements from one PE to one PE */
    size_t size;                          /* of an element; reductions take it from the type */
    ptrdiff_t dest_stride, source_stride; /* alltoall on symmetric buffers */
    int root;                             /* 0 if there is none */
    bool skip_root;                       /* a broadcast leaves the root's dest alone */
    bool any_memory;                      /* the buffers need not be symmetric */
    int type, op;                         /* reductions and scans */
    enum element_type element;            /* the others, for a tool */
    /* On any memory: tables of unequal parts in place of `count`, in elements; or NULL. */
    const struct part *dest_parts, *source_parts;
};

ALWAYS_INLINE struct collective collective_of(enum step step, const char *call, void *dest,
                                              const void *source, size_t count)
{
    return (struct collective){
        step, call, dest, source, count, .size = 1, .dest_stride = 1, .source_stride = 1};
}

int collective_run(struct team *team, const struct collective *collective);

/* With `request` NULL this is collective_run(). Otherwise it starts a collective on any memory,
 * and sets `*request` unless that fails. */
int collective_start(struct team *team, const struct collective *collective,
                     struct request **request);

struct prepared;
int collective_run_direct(struct prepared *prepared);

/* Publishes ordinary stores. */
int collective_sync(struct team *team, const char *call);

/* Also completes the default context. */
int collective_barrier(struct team *team, const char *call);

/* For the library's own use, inside a collective call: the least of all members' values. */
int collective_minimum(struct team *team, int32_t *value, const char *call);

/* The same for the greatest of each value. */
int collective_maximum(struct team *team, int64_t *values, size_t count, const char *call);

/* The same for `bytes` from each member, in the team's order. */
int collective_allgather(struct team *team, void *all, const void *own, size_t bytes,
                         const char *call);
