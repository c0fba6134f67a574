/* What the PEs of one machine know of each other's threads: who sleeps, and whether all fit on the
 * cores. */
#pragma once

#include "base/cpus.h"
#include "base/wait.h"
#include "boot/cause.h"
#include "memory/space.h"

#include <pthread.h>

/* See local/watch.h. */
struct node_life {
    pthread_mutex_t mutex;
    _Atomic bool is_held, has_died;
};

struct node_doorbell {
    _Alignas(CACHE_PAIR) struct doorbell doorbell;
    _Atomic bool has_left;
    uint64_t note;                 /* of its farewell */
    _Atomic int64_t failed_at;     /* 0 unless its instance has failed */
    _Atomic bool is_failure_shown; /* some neighbour has taken that for its end */
    struct node_life life;
};

struct node_load {
    _Atomic uint64_t cpus[CPUS_WORDS]; /* on which any PE may run */
    _Alignas(CACHE_PAIR) _Atomic int threads;
};

/* The first failure of a PE that stays. */
struct node_cause {
    _Alignas(CACHE_PAIR) _Atomic bool is_taken, is_written;
    struct cause cause;
};

struct node {
    struct node_load *load;
    struct node_doorbell *doorbells; /* by local rank */
    struct node_cause *cause;
    struct cpus own_set, job_set; /* empty if the kernel does not tell */
    int own_cpus, job_cpus;
    /* If PEs outnumber the cores, each has an even share of them as its home, and otherwise
     * CPUS_MOST. */
    size_t home;
    _Atomic int own_threads;
    _Atomic unsigned epoch; /* grows whenever `own_threads` changes, as with each launch */
};

size_t node_control_bytes(int count);

/* Every PE joins; once all have, each counts the CPUs that the job may use. */
void node_join(struct node *node, struct space *space);
void node_count_cpus(struct node *node, const struct space *space);

/* Counts threads that want a core of their own, besides each PE's first. */
void node_add_threads(struct node *node, int change);

/* Tells the neighbours that this PE has left, unless it has told them before. */
void node_leave(struct node *node, int local_rank, uint64_t note);
bool node_has_left(const struct node *node, int local_rank, uint64_t *note);

/* Where losses are not outlived: leaves this PE's cause for its neighbours, unless it has begun to
 * leave or one of them was first. The second call gives NULL while there is none. */
void node_tell_cause(struct node *node, int local_rank, const struct cause *cause);
const struct cause *node_cause(const struct node *node);

/* Where they are outlived: tells the neighbours that this PE's instance has failed. */
void node_fail(struct node *node, int local_rank);

/* Turns true, for good, when a caller that `cannot_hear` of failures in another way finds one that
 * is so old that its cause would have reached the caller by now. */
bool node_shows_failure(const struct node *node, int local_rank, bool cannot_hear);

/* How many threads there are for each core, rounded up. */
int node_crowd(const struct node *node);

static inline bool node_is_crowded(const struct node *node)
{
    return atomic_load_explicit(&node->load->threads, memory_order_relaxed) > node->job_cpus ||
           atomic_load_explicit(&node->own_threads, memory_order_relaxed) > node->own_cpus;
}

static inline struct doorbell *node_doorbell(const struct node *node, int local_rank)
{
    return &node->doorbells[local_rank].doorbell;
}
