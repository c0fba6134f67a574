#include "graph.h"

#include <stdlib.h>

typedef uint32_t end_finder(const void *source, uint64_t index);

/* Edge i has the ends 2 * i and 2 * i + 1. The graph has its size and kind already. */
static struct graph build(struct graph graph, size_t count, end_finder *find, const void *source)
{
    size_t step = graph.is_undirected ? 1 : 2;
    graph.starts = workload_allocate(graph.vertices + 1, sizeof *graph.starts);
    graph.edges = workload_allocate(2 * count / step, sizeof *graph.edges);
    for (size_t end = 0; end < 2 * count; end += step)
        graph.starts[find(source, end)]++;
    for (int vertex = 0; vertex < graph.vertices; vertex++)
        graph.starts[vertex + 1] += graph.starts[vertex];
    for (size_t end = 0; end < 2 * count; end += step)
        graph.edges[--graph.starts[find(source, end)]] = find(source, end ^ 1);
    return graph;
}

static uint32_t listed_end(const void *ends, uint64_t index)
{
    return (uint32_t)((const uint64_t *)ends)[index];
}

struct graph graph_of_list(const struct edge_list *list)
{
    return build((struct graph){list->vertices, .is_undirected = list->is_undirected}, list->count,
                 listed_end, list->ends);
}

struct recipe {
    uint32_t vertices;
    uint64_t seed;
};

/* The cube gives degrees that follow a power law with exponent 2.5, and the scrambling spreads the
 * hubs over the PEs. */
static uint32_t seeded_end(const void *source, uint64_t index)
{
    const struct recipe *recipe = source;
    double where = mix_fraction(recipe->seed, index);
    uint32_t rank = (uint32_t)(where * where * where * recipe->vertices);
    return rank * 0x9e3779b1U & (recipe->vertices - 1);
}

struct graph graph_of_seed(int scale, int degree, uint64_t seed)
{
    struct recipe recipe = {1U << scale, seed};
    return build((struct graph){1 << scale, .is_undirected = true},
                 (size_t)recipe.vertices * degree / 2, seeded_end, &recipe);
}

int graph_source(const struct graph *graph, uint32_t edge)
{
    int low = 0, high = graph->vertices;
    while (high - low > 1) {
        int middle = low + (high - low) / 2;
        *(graph->starts[middle] <= edge ? &low : &high) = middle;
    }
    return low;
}

void graph_free(struct graph *graph)
{
    free(graph->starts);
    free(graph->edges);
}
