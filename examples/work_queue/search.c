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
    search->seen = workload_allocate(vertices + 8, sizeof *search->seen);
    search->touched = workload_allocate(vertices + 8, sizeof *search->touched);
    search->levels = workload_allocate(vertices, sizeof *search->levels);
    search->frontier = workload_allocate(vertices + 1, sizeof *search->frontier);
    search->found = workload_allocate(vertices, sizeof *search->found);
    search->found_counts = workload_allocate(npes, sizeof *search->found_counts);
}

void search_close(struct search *search)
{
    free(search->first);
    free(search->starts);
    free(search->edges);
    free(search->seen);
    free(search->touched);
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

/* No branch here can be mispredicted, and so it writes one place beyond the frontier. */
void search_accept(struct search *search, const uint32_t *vertices, size_t count)
{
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

void search_begin(struct search *search)
{
    int first = search->first[search->work.pe], end = search->first[search->work.pe + 1];
    memset(search->seen, false, search->vertices);
    memset(search->touched, false, search->vertices);
    for (int vertex = first; vertex < end; vertex++)
        search->levels[vertex] = UNREACHED;
    search->level = search->frontier_count = 0;
    if (search->root >= first && search->root < end)
        search_accept(search, &(uint32_t){search->root}, 1);
}

/* A store for each edge, and one sweep afterwards, is several times as fast as a test for each. */
static void touch_neighbours(const struct search *search)
{
    const uint32_t *frontier = search->frontier, *starts = search->starts, *edges = search->edges;
    uint8_t *touched = search->touched;
    for (int i = 0, count = search->frontier_count; i < count; i++) {
        if (i + 8 < count)
            __builtin_prefetch(edges + starts[frontier[i + 8]]);
        for (uint32_t edge = starts[frontier[i]], end = starts[frontier[i] + 1]; edge < end; edge++)
            touched[edges[edge]] = true;
    }
}

/* Lists a PE's vertices that are touched and not yet seen, looking at eight at a time. */
static int sweep(struct search *search, int pe, uint32_t *list)
{
    const uint8_t *touched = search->touched;
    uint8_t *seen = search->seen;
    int count = 0;
    for (int vertex = search->first[pe], end = search->first[pe + 1]; vertex < end; vertex += 8) {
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

int search_expand(struct search *search)
{
    touch_neighbours(search);
    int me = search->work.pe, level = ++search->level;
    int total = search->frontier_count = sweep(search, me, search->frontier);
    for (int i = 0; i < total; i++)
        search->levels[search->frontier[i]] = level;
    for (int pe = 0; pe < search->work.npes; pe++)
        if (pe != me)
            total += search->found_counts[pe] =
                sweep(search, pe, search->found + search->first[pe]);
    return total;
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
