/* An algorithm on a graph, without its communication. Each PE owns a range of the vertices, and
 * follows their edges. In each step it lists items for the other PEs, which accept them. */
#pragma once

#include "graph.h"

struct traversal;

struct algorithm {
    size_t item_bytes;
    void (*open)(struct traversal *traversal);
    void (*close)(struct traversal *traversal);
    int64_t (*step)(struct traversal *traversal, int64_t sum); /* as traversal_step() */
    void (*accept)(struct traversal *traversal, const void *items, size_t count);
    /* Compares with a serial run, and adds to `edges_followed`. */
    bool (*check)(struct traversal *traversal);
};

extern const struct algorithm search_algorithm, pagerank_algorithm;

struct traversal {
    struct workload work;
    const struct algorithm *algorithm;
    void *state;    /* the algorithm's */
    int iterations; /* of PageRank */

    /* Every PE has the whole graph for the serial check, and otherwise reads only its own edges. */
    struct graph graph;
    int *first; /* by PE, and one more: its first vertex */
    int root;
    uint64_t round;

    /* The last step's items for PE p start at item first[p]. There is at most one for a vertex. */
    char *items;
    int *counts;

    void (*run)(void *traversal);
    double edges_followed;            /* by the serial runs, over all rounds */
    double run_seconds, step_seconds; /* over all runs */
};

void traversal_open(struct traversal *traversal, int argc, char **argv);
void traversal_close(struct traversal *traversal);

/* Runs the rounds and prints the result. `run` gets the traversal, and makes all its steps. */
void traversal_measure(struct traversal *traversal, void (*run)(void *traversal));

/* Makes one step, and returns this PE's term of a sum. `sum` is that of the step before, and 0
 * begins a run. A sum of 0 ends the run, and then no PE has listed any items. */
int64_t traversal_step(struct traversal *traversal, int64_t sum);
