/* A context as the checker sees it, and the operations that pass through it. */
#pragma once

#include "base/atomic.h"
#include "base/copy.h"
#include "check/checker.h"
#include "core/element.h"

#define QUEUE_ALL_PES (-1)
#define HELD_MOST 128

/* A transfer, an update of a word, or a put and then its signal. */
struct operation {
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

static inline const void *operation_local(const struct operation *operation)
{
    return operation->is_get ? operation->dest : operation->source;
}

static inline size_t operation_step(const struct operation *operation, bool remote)
{
    return remote == operation->is_get ? operation->shape.source_step : operation->shape.dest_step;
}

static inline size_t operation_extent(const struct operation *operation, bool remote)
{
    return strides_extent(&operation->shape, operation_step(operation, remote));
}

/* True if it is complete when its call returns. */
static inline bool operation_returns_complete(const struct operation *operation)
{
    return !operation->nonblocking && (operation->is_get || operation->fetched);
}

/* Who may use a context. */
enum sharing { SHARING_FREE, SHARING_IN_TURNS, SHARING_NONE };

struct queue_plan {
    void *context;
    void (*perform)(void *context, const struct operation *operation);
    enum sharing sharing;
    bool shared_domain; /* its atomics belong to the shared team's domain */
};

struct queue {
    struct checker *checker;
    struct queue_plan plan;
    LIST_ENTRY(queue) entry;
    pthread_mutex_t lock;

    /* late.c */
    struct held *held[HELD_MOST];
    int held_count;
    size_t held_bytes;
    uint64_t fences, random;

    /* usage.c */
    char qp_name[24]; /* empty unless it is a queue pair */
    bool per_pe;      /* blocks may share it if they aim at different PEs */
    unsigned creator;
    _Atomic unsigned inside, inside_site;
    struct queue_user {
        uint64_t launch, when;
        int block;
        unsigned round, site;
    } * users;            /* by PE; only the first, unless `per_pe` */
    uint64_t launch;      /* that last gave it work */
    unsigned *unfinished; /* a queue pair's last site for each PE, plus one */
    unsigned batch_site;  /* likewise, of a deferred operation that nothing has followed */
    unsigned batch_thread;
    _Atomic unsigned stray_site; /* likewise, of a quiet that went to `stray` instead */
    const struct queue *_Atomic stray;

    /* race.c */
    struct lane *lanes; /* by PE */
    struct actor *notifier;
};

struct queue *queue_open(struct checker *checker, const struct queue_plan *plan);

/* Its work is complete. */
void queue_close(struct queue *queue);

/* Checks the operation, and has it performed now or later. */
void queue_issue(struct queue *queue, const struct operation *operation);

/* Ends the caller's batch without an operation. */
void queue_submit(struct queue *queue);

void queue_fence(struct queue *queue, unsigned site);

/* `pe` may be QUEUE_ALL_PES. */
void queue_quiet(struct queue *queue, int pe, unsigned site);

/* Whoever acquires `key` will know that the earlier work is complete. */
void queue_notify(struct queue *queue, const void *key, unsigned site);
