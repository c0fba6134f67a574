#include "search.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An end of an edge. The cube gives degrees that follow a power law with exponent 2.5, and the
 * scrambling spreads the hubs over the PEs. */
static uint32_t edge_end(const struct search *search, uint64_t index)
{
    double where = mix_fraction(search->work.seed, index);
    uint32_t rank = (uint32_t)(where * where * where * search->vertices);
    return rank * 0x9e3779b1U & (search->vertices - 1);
}

static void make_graph(struct search *search)
{
    size_t ends = (size_t)search->vertices * search->degree / 2 * 2;
    uint32_t *starts = search->starts = workload_allocate(search->vertices + 1, sizeof *starts);
    search->edges = workload_allocate(ends, sizeof *search->edges);
    for (size_t end = 0; end < ends; end++)
        starts[edge_end(search, end)]++;
    for (int vertex = 0; vertex < search->vertices; vertex++)
        starts[vertex + 1] += starts[vertex];
    for (size_t end = 0; end < ends; end++)
        search->edges[--starts[edge_end(search, end)]] = edge_end(search, end ^ 1);
}

void search_open(struct search *search, int argc, char **argv)
{
    search->work.name = "work_queue";
    search->work.summary =
        "searches a power-law graph breadth first, from a new root in each round";
    search->scale = 14, search->degree = 16;
    const struct option_row options[] = {
        {"scale", &search->scale, 1, 26, "the graph has 2^scale vertices", NULL},
        {"degree", &search->degree, 1, 63, "their mean degree", NULL},
        {0}};
    workload_parse(&search->work, argc, argv, options);
    int npes = search->work.npes, vertices = search->vertices = 1 << search->scale;
    search->first = workload_allocate(npes + 1, sizeof *search->first);
    for (int pe = 0; pe <= npes; pe++)
        search->first[pe] = share_start(vertices, pe, npes);
    make_graph(search);
    search->seen = workload_allocate(vertices, sizeof *search->seen);
    search->levels = workload_allocate(vertices, sizeof *search->levels);
    search->frontier = workload_allocate(2 * (size_t)vertices + 2, sizeof *search->frontier);
    search->found = workload_allocate(vertices, sizeof *search->found);
    search->found_counts = workload_allocate(npes, sizeof *search->found_counts);
}

void search_close(struct search *search)
{
    free(search->first);
    free(search->starts);
    free(search->edges);
    free(search->seen);
    free(search->levels);
    free(search->frontier);
    free(search->found);
    free(search->found_counts);
}

/* An end of some edge, so that the root is never alone. */
static void search_prepare(void *state, uint64_t round)
{
    struct search *search = state;
    search->round = round;
    search->root =
        (int)search->edges[mix(~search->work.seed, round) % search->starts[search->vertices]];
}

static void enter(struct search *search, const uint32_t *vertices, int count)
{
    for (int i = 0; i < count; i++)
        search->levels[vertices[i]] = search->level;
    memmove(search->frontier + search->frontier_count, vertices, count * sizeof *vertices);
    search->frontier_count += count;
}

/* Keeps the unseen ones, and returns the new end of the list. It has no branch to mispredict, and
 * so writes one place beyond the end. */
static uint32_t *keep_unseen(uint8_t *restrict seen, uint32_t *restrict end, const uint32_t *from,
                             const uint32_t *to)
{
    for (; from < to; from++) {
        uint32_t vertex = *end = *from;
        end += !seen[vertex];
        seen[vertex] = true;
    }
    return end;
}

void search_accept(struct search *search, const uint32_t *vertices, size_t count)
{
    uint32_t *fresh = search->frontier + search->frontier_count;
    enter(search, fresh,
          (int)(keep_unseen(search->seen, fresh, vertices, vertices + count) - fresh));
}

void search_begin(struct search *search)
{
    int first = search->first[search->work.pe], end = search->first[search->work.pe + 1];
    memset(search->seen, false, search->vertices);
    for (int vertex = first; vertex < end; vertex++)
        search->levels[vertex] = UNREACHED;
    search->level = search->frontier_count = 0;
    if (search->root >= first && search->root < end)
        search_accept(search, &(uint32_t){search->root}, 1);
}

int search_expand(struct search *search)
{
    const uint32_t *frontier = search->frontier, *starts = search->starts, *edges = search->edges;
    int count = search->frontier_count, me = search->work.pe, npes = search->work.npes;
    uint32_t *fresh = search->frontier + count, *end = fresh;
    for (int i = 0; i < count; i++) {
        if (i + 8 < count)
            __builtin_prefetch(edges + starts[frontier[i + 8]]);
        end = keep_unseen(search->seen, end, edges + starts[frontier[i]],
                          edges + starts[frontier[i] + 1]);
    }

    int *counts = memset(search->found_counts, 0, npes * sizeof *counts);
    for (const uint32_t *vertex = fresh; vertex < end; vertex++) {
        size_t owner = (uint64_t)*vertex * npes >> search->scale;
        search->found[search->first[owner] + counts[owner]++] = *vertex;
    }
    search->level++;
    search->frontier_count = 0;
    enter(search, search->found + search->first[me], counts[me]);
    counts[me] = 0;
    return (int)(end - fresh);
}

/* The textbook search of the whole graph. */
static bool search_check(void *state)
{
    struct search *search = state;
    int *levels = workload_allocate(search->vertices, 2 * sizeof *levels);
    int *queue = levels + search->vertices, head = 0, tail = 0;
    for (int vertex = 0; vertex < search->vertices; vertex++)
        levels[vertex] = UNREACHED;
    levels[queue[tail++] = search->root] = 0;
    while (head < tail) {
        int vertex = queue[head++];
        for (uint32_t i = search->starts[vertex]; i < search->starts[vertex + 1]; i++)
            if (levels[search->edges[i]] == UNREACHED)
                levels[queue[tail++] = (int)search->edges[i]] = levels[vertex] + 1;
        search->edges_followed += (search->starts[vertex + 1] - search->starts[vertex]) / 2.0;
    }
    int vertex = search->first[search->work.pe], end = search->first[search->work.pe + 1];
    while (vertex < end && search->levels[vertex] == levels[vertex])
        vertex++;
    if (vertex < end)
        fprintf(stderr, "PE %d, round %llu: vertex %d has level %d, not %d\n", search->work.pe,
                (unsigned long long)search->round, vertex, search->levels[vertex], levels[vertex]);
    free(levels);
    return vertex == end;
}

void search_measure(struct search *search, void (*explore)(void *search))
{
    struct round_steps steps = {search_prepare, explore, search_check};
    double seconds = workload_measure(&search->work, &steps, search);
    workload_report(&search->work, seconds, "%.1f million edges/s",
                    search->edges_followed / (double)(search->round + 1) / seconds * 1e-6);
}
