/* PageRank. Ranks are in fixed point, so the order in which shares arrive does not change them. */
#include "traversal.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WHOLE (UINT64_C(1) << 62) /* the sum of all ranks */
#define DAMPING_PERCENT 85
#define TOLERANCE 1e-6

struct __attribute__((packed)) share {
    uint32_t vertex;
    uint64_t amount;
};

struct pagerank {
    int iteration;
    uint64_t *ranks;  /* by vertex of this PE: the result */
    uint64_t *inflow; /* by vertex: what the current iteration has brought it */
};

static void open_pagerank(struct traversal *traversal)
{
    struct pagerank *pagerank = traversal->state = workload_allocate(1, sizeof *pagerank);
    pagerank->ranks = workload_allocate(traversal->graph.vertices, sizeof *pagerank->ranks);
    pagerank->inflow = workload_allocate(traversal->graph.vertices, sizeof *pagerank->inflow);
}

static void close_pagerank(struct traversal *traversal)
{
    struct pagerank *pagerank = traversal->state;
    free(pagerank->ranks);
    free(pagerank->inflow);
    free(pagerank);
}

static void accept_shares(struct traversal *traversal, const void *items, size_t count)
{
    uint64_t *inflow = ((struct pagerank *)traversal->state)->inflow;
    for (const struct share *share = items; count--; share++)
        inflow[share->vertex] += share->amount;
}

static uint64_t damp(uint64_t amount) { return amount / 100 * DAMPING_PERCENT; }

/* Sends each own vertex's rank along its edges. Returns the rank of those that have none. */
static uint64_t spread(const struct traversal *traversal, int first, int end)
{
    const struct pagerank *pagerank = traversal->state;
    const uint32_t *starts = traversal->graph.starts, *edges = traversal->graph.edges;
    uint64_t *inflow = pagerank->inflow, dangling = 0;
    for (int vertex = first; vertex < end; vertex++) {
        uint32_t edge = starts[vertex], last = starts[vertex + 1];
        uint64_t rank = pagerank->ranks[vertex], amount = edge < last ? rank / (last - edge) : 0;
        dangling += edge < last ? 0 : rank;
        for (; edge < last; edge++)
            inflow[edges[edge]] += amount;
    }
    return dangling;
}

static int list_shares(const struct traversal *traversal, int pe)
{
    uint64_t *inflow = ((struct pagerank *)traversal->state)->inflow;
    struct share *shares = (struct share *)traversal->items + traversal->first[pe];
    int count = 0;
    for (int vertex = traversal->first[pe], end = traversal->first[pe + 1]; vertex < end;
         vertex++) {
        shares[count] = (struct share){(uint32_t)vertex, inflow[vertex]};
        count += inflow[vertex] != 0;
        inflow[vertex] = 0;
    }
    return count;
}

/* Half of the rank starts at the root, so that each round has new data. A PE's term is the rank of
 * its vertices without edges, which all vertices share, plus 1 so that the run goes on. */
static int64_t step(struct traversal *traversal, int64_t sum)
{
    struct pagerank *pagerank = traversal->state;
    int me = traversal->work.pe, npes = traversal->work.npes;
    int first = traversal->first[me], end = traversal->first[me + 1];
    uint64_t base = (sum ? WHOLE - damp(WHOLE) + damp((uint64_t)(sum - npes)) : WHOLE / 2) /
                    (uint64_t)traversal->graph.vertices;
    for (int vertex = first; vertex < end; vertex++) {
        pagerank->ranks[vertex] = base + damp(pagerank->inflow[vertex]);
        pagerank->inflow[vertex] = 0;
    }
    if (!sum && traversal->root >= first && traversal->root < end)
        pagerank->ranks[traversal->root] += WHOLE / 2;
    pagerank->iteration = sum ? pagerank->iteration + 1 : 0;
    memset(traversal->counts, 0, npes * sizeof *traversal->counts);
    if (pagerank->iteration == traversal->iterations)
        return 0;
    uint64_t dangling = spread(traversal, first, end);
    for (int pe = 0; pe < npes; pe++)
        if (pe != me)
            traversal->counts[pe] = list_shares(traversal, pe);
    return (int64_t)dangling + 1;
}

static void iterate_serially(const struct graph *graph, double *ranks, double *inflow)
{
    double dangling = 0, damping = DAMPING_PERCENT / 100.0;
    for (int vertex = 0; vertex < graph->vertices; vertex++) {
        uint32_t degree = graph->starts[vertex + 1] - graph->starts[vertex];
        dangling += degree ? 0 : ranks[vertex];
        for (uint32_t i = 0; i < degree; i++)
            inflow[graph->edges[graph->starts[vertex] + i]] += ranks[vertex] / degree;
    }
    for (int vertex = 0; vertex < graph->vertices; vertex++) {
        ranks[vertex] =
            (1 - damping + damping * dangling) / graph->vertices + damping * inflow[vertex];
        inflow[vertex] = 0;
    }
}

/* The textbook iteration on the whole graph, in floating point. */
static bool check(struct traversal *traversal)
{
    const struct graph *graph = &traversal->graph;
    const uint64_t *ours = ((struct pagerank *)traversal->state)->ranks;
    double *ranks = workload_allocate(graph->vertices, 2 * sizeof *ranks);
    for (int vertex = 0; vertex < graph->vertices; vertex++)
        ranks[vertex] = 0.5 / graph->vertices + (vertex == traversal->root ? 0.5 : 0);
    for (int i = 0; i < traversal->iterations; i++)
        iterate_serially(graph, ranks, ranks + graph->vertices);
    traversal->edges_followed += (double)graph->starts[graph->vertices] * traversal->iterations;
    int me = traversal->work.pe, vertex = traversal->first[me], end = traversal->first[me + 1];
    while (vertex < end && fabs((double)ours[vertex] / WHOLE / ranks[vertex] - 1) < TOLERANCE)
        vertex++;
    if (vertex < end)
        fprintf(stderr, "PE %d, round %llu: vertex %d has rank %.9g, not %.9g\n", me,
                (unsigned long long)traversal->round, vertex, (double)ours[vertex] / WHOLE,
                ranks[vertex]);
    free(ranks);
    return vertex == end;
}

const struct algorithm pagerank_algorithm = {
    sizeof(struct share), open_pagerank, close_pagerank, step, accept_shares, check};
