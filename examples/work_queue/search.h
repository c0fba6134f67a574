/* Breadth-first search over a power-law graph, without its communication. Each PE owns a range of
 * the vertices, and follows their edges. */
#pragma once

#include "../workload/workload.h"

#define UNREACHED (-1)

struct search {
    struct workload work;
    int scale, degree;

    int vertices;
    int *first; /* by PE, and one more: its first vertex */
    /* The neighbours of v are edges[starts[v]] up to edges[starts[v + 1]]. Every PE makes the whole
     * graph for the serial check; the search reads only its own vertices' edges. */
    uint32_t *starts, *edges;
    int root;
    uint64_t round;

    uint8_t *seen;      /* by vertex: this PE has found it or been sent it */
    uint8_t *touched;   /* by vertex: this PE has followed an edge to it */
    int *levels;        /* by vertex of this PE: the result */
    int level;          /* of the frontier */
    uint32_t *frontier; /* this PE's vertices at that level */
    int frontier_count;
    uint32_t *found; /* what the last expansion found for PE p starts at found[first[p]] */
    int *found_counts;
    double edges_followed; /* by the serial searches, over all rounds */
};

void search_open(struct search *search, int argc, char **argv);
void search_close(struct search *search);

/* Runs the rounds and prints the result. `explore` gets the search, and makes its `levels`. */
void search_measure(struct search *search, void (*explore)(void *search));

/* Forgets the last search, and puts the root into its owner's frontier. */
void search_begin(struct search *search);

/* Follows the frontier's edges. This PE's own new vertices become the next frontier, and the
 * others' go to `found`; each vertex is found at most once. Returns how many there are in all. */
int search_expand(struct search *search);

/* Adds the vertices that others found for this PE to the frontier, unless they are known. */
void search_accept(struct search *search, const uint32_t *vertices, size_t count);

/* The most vertices that the others can send one PE. */
static inline size_t search_most_incoming(const struct search *search)
{
    return (size_t)search->first[1] * (search->work.npes - 1) + 1;
}
