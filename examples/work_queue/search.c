/* Breadth-first search. An item is a vertex that a PE has found for the first time. */
#include "traversal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UNREACHED (-1)

struct search {
    uint8_t *seen;      /* by vertex: this PE has found it or been sent it */
    uint8_t *touched;   /* by vertex: this PE has followed an edge to it */
    int *levels;        /* by vertex of this PE: the result */
    int level;          /* of the frontier */
    uint32_t *frontier; /* this PE's vertices at that level */
    int frontier_count;
};

static void open_search(struct traversal *traversal)
{
    struct search *search = traversal->state = workload_allocate(1, sizeof *search);
    int vertices = traversal->graph.vertices;
    search->seen = workload_allocate(vertices + 8, sizeof *search->seen);
    search->touched = workload_allocate(vertices + 8, sizeof *search->touched);
    search->levels = workload_allocate(vertices, sizeof *search->levels);
    search->frontier = workload_allocate(vertices + 1, sizeof *search->frontier);
}

static void close_search(struct traversal *traversal)
{
    struct search *search = traversal->state;
    free(search->seen);
    free(search->touched);
    free(search->levels);
    free(search->frontier);
    free(search);
}

/* No branch here can be mispredicted, and so it writes one place beyond the frontier. */
static void accept_vertices(struct traversal *traversal, const void *items, size_t count)
{
    struct search *search = traversal->state;
    const uint32_t *vertices = items;
    uint32_t *start = search->frontier + search->frontier_count, *end = start;
    uint8_t *seen = search->seen;
    for (size_t i = 0; i < count; i++) {
        uint32_t vertex = *end = vertices[i];
        end += !seen[vertex];
        seen[vertex] = true;
    }
    for (int level = search->level; start < end; start++)
        search->levels[*start] = level;
    search->frontier_count = (int)(end - search->frontier);
}

/* Forgets the last search, and puts the root into its owner's frontier. */
static void begin(struct traversal *traversal)
{
    struct search *search = traversal->state;
    int me = traversal->work.pe, first = traversal->first[me], end = traversal->first[me + 1];
    memset(search->seen, false, traversal->graph.vertices);
    memset(search->touched, false, traversal->graph.vertices);
    for (int vertex = first; vertex < end; vertex++)
        search->levels[vertex] = UNREACHED;
    search->level = search->frontier_count = 0;
    if (traversal->root >= first && traversal->root < end)
        accept_vertices(traversal, &(uint32_t){traversal->root}, 1);
}

/* A store for each edge, and one sweep afterwards, is several times as fast as a test for each. */
static void touch_neighbours(const struct search *search, const struct graph *graph)
{
    const uint32_t *frontier = search->frontier, *starts = graph->starts, *edges = graph->edges;
    uint8_t *touched = search->touched;
    for (int i = 0, count = search->frontier_count; i < count; i++) {
        if (i + 8 < count)
            __builtin_prefetch(edges + starts[frontier[i + 8]]);
        for (uint32_t edge = starts[frontier[i]], end = starts[frontier[i] + 1]; edge < end; edge++)
            touched[edges[edge]] = true;
    }
}

/* Lists the vertices of a range that are touched and not yet seen, looking at eight at a time. */
static int sweep(struct search *search, int first, int end, uint32_t *list)
{
    const uint8_t *touched = search->touched;
    uint8_t *seen = search->seen;
    int count = 0;
    for (int vertex = first; vertex < end; vertex += 8) {
        uint64_t old, fresh;
        memcpy(&old, seen + vertex, 8);
        memcpy(&fresh, touched + vertex, 8);
        fresh &= ~old & (end - vertex < 8 ? (UINT64_C(1) << 8 * (end - vertex)) - 1 : UINT64_MAX);
        if (!fresh)
            continue;
        memcpy(seen + vertex, &(uint64_t){old | fresh}, 8);
        for (; fresh; fresh &= fresh - 1)
            list[count++] = vertex + __builtin_ctzll(fresh) / 8;
    }
    return count;
}

/* Follows the frontier's edges. This PE's own new vertices become the next frontier, and the
 * others' are the items. The term is how many there are in all. */
static int64_t step(struct traversal *traversal, int64_t sum)
{
    struct search *search = traversal->state;
    const int *first = traversal->first;
    if (!sum)
        begin(traversal);
    touch_neighbours(search, &traversal->graph);
    int me = traversal->work.pe, level = ++search->level;
    int total = search->frontier_count = sweep(search, first[me], first[me + 1], search->frontier);
    for (int i = 0; i < total; i++)
        search->levels[search->frontier[i]] = level;
    for (int pe = 0; pe < traversal->work.npes; pe++)
        if (pe != me)
            total += traversal->counts[pe] =
                sweep(search, first[pe], first[pe + 1], (uint32_t *)traversal->items + first[pe]);
    return total;
}

/* The textbook search of the whole graph. */
static bool check(struct traversal *traversal)
{
    const struct graph *graph = &traversal->graph;
    const int *ours = ((struct search *)traversal->state)->levels;
    int *levels = workload_allocate(graph->vertices, 2 * sizeof *levels);
    int *queue = levels + graph->vertices, head = 0, tail = 0;
    for (int vertex = 0; vertex < graph->vertices; vertex++)
        levels[vertex] = UNREACHED;
    levels[queue[tail++] = traversal->root] = 0;
    while (head < tail) {
        int vertex = queue[head++];
        for (uint32_t i = graph->starts[vertex]; i < graph->starts[vertex + 1]; i++)
            if (levels[graph->edges[i]] == UNREACHED)
                levels[queue[tail++] = (int)graph->edges[i]] = levels[vertex] + 1;
        traversal->edges_followed += graph->starts[vertex + 1] - graph->starts[vertex];
    }
    int me = traversal->work.pe, vertex = traversal->first[me], end = traversal->first[me + 1];
    while (vertex < end && ours[vertex] == levels[vertex])
        vertex++;
    if (vertex < end)
        fprintf(stderr, "PE %d, round %llu: vertex %d has level %d, not %d\n", me,
                (unsigned long long)traversal->round, vertex, ours[vertex], levels[vertex]);
    free(levels);
    return vertex == end;
}

const struct algorithm search_algorithm = {sizeof(uint32_t), open_search, close_search, step,
                                           accept_vertices,  check};
