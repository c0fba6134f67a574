/* A context as the checker sees it, and the operations that pass through it. */
#pragma once

#include "base/atomic.h"
#include "base/copy.h"
#include "base/mutex.h"
#include "check/checker.h"
#include "check/happens_before.h"
#include "core/element.h"

#define HELD_MOST 128

/* A transfer, an update of a word, or a put and then its signal. */
struct rma_op {
    const char *call;
    unsigned site;
    int pe, context_pe;
    bool is_get, is_signal;
    bool nonblocking, ordered, more; /* as RMA_NBI, RMA_ORDERED and RMA_MORE */
    bool reachable;                  /* its target is mapped */

    struct strides shape; /* no blocks if there is no transfer */
    void *dest;
    const void *source;
    uint64_t symaddr; /* of the remote side; SYMADDR_NONE for a constant */
    char *mapped;

    const void *word; /* NULL if there is no update */
    uint64_t word_symaddr;
    struct atomic_op update;
    enum element_type type;
    void *fetched;
};

static inline const void *op_local(const struct rma_op *op)
{
    return op->is_get ? op->dest : op->source;
}

static inline size_t op_step(const struct rma_op *op, bool remote)
{
    return remote == op->is_get ? op->shape.source_step : op->shape.dest_step;
}

static inline size_t op_extent(const struct rma_op *op, bool remote)
{
    return strides_extent(&op->shape, op_step(op, remote));
}

/* True if it is complete when its call returns. */
static inline bool op_returns_complete(const struct rma_op *op)
{
    return !op->nonblocking && (op->is_get || op->fetched);
}

/* Who may use a context. */
enum sharing { SHARING_FREE, SHARING_IN_TURNS, SHARING_NONE };

struct checked_context_plan {
    void *inner; /* the core's context */
    void (*perform)(void *context, const struct rma_op *op);
    enum sharing sharing;
    bool shared_domain; /* its atomics belong to the shared team's domain */
    enum context_kind kind;
};

struct checked_context {
    struct checker *checker;
    struct checked_context_plan plan;
    LIST_ENTRY(checked_context) entry;
    struct mutex lock;

    /* delay.c */
    struct held *held[HELD_MOST];
    int held_count;
    size_t held_bytes;
    uint64_t fences, random;

    /* usage.c */
    char qp_name[24]; /* empty unless it is a queue pair */
    bool per_pe;      /* blocks may share it if they aim at different PEs */
    unsigned creator;
    _Atomic unsigned inside, inside_site;
    struct context_user {
        uint64_t launch, when;
        int block;
        unsigned round, site;
    } * users;            /* by PE; only the first, unless `per_pe` */
    uint64_t launch;      /* the kernel launch that last gave it work */
    unsigned *unfinished; /* a queue pair's last site for each PE, plus one */
    unsigned batch_site;  /* likewise, of a deferred operation that nothing has followed */
    unsigned batch_thread;
    _Atomic unsigned wrong_quiet_site; /* likewise, of a quiet that went to `wrong_quiet` instead */
    const struct checked_context *_Atomic wrong_quiet;

    /* race.c */
    struct race_endpoint *endpoints; /* by PE */
    struct actor *notifier;
};

struct checked_context *checked_context_open(struct checker *checker,
                                             const struct checked_context_plan *plan);

/* Its work is complete. */
void checked_context_close(struct checked_context *context);

/* Checks the operation, and has it performed now or later. */
void checked_context_issue(struct checked_context *context, const struct rma_op *op);

/* Ends the caller's batch without an operation. */
void checked_context_submit(struct checked_context *context);

void checked_context_fence(struct checked_context *context, unsigned site);

/* `pe` may be TRANSPORT_ALL_PES. */
void checked_context_quiet(struct checked_context *context, int pe, unsigned site);

/* Whoever acquires `key` will know that the earlier work is complete. */
void checked_context_notify(struct checked_context *context, const void *key, unsigned site);
