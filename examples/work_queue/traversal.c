#include "traversal.h"

#include <stdio.h>
#include <stdlib.h>

enum direction { AS_IN_FILE, DIRECTED, UNDIRECTED };

static struct graph read_graph(const struct workload *work, enum direction direction)
{
    struct edge_list list;
    bool is_read = edge_list_read(&list, work->file);
    list.is_undirected = direction == AS_IN_FILE ? list.is_undirected : direction == UNDIRECTED;
    struct graph graph = is_read ? graph_of_list(&list) : (struct graph){0};
    free(list.ends);
    double size = (double)(mix(list.count, (uint64_t)list.vertices) >> 12);
    bool is_alike = work->largest(size) == size;
    if (work->largest(!is_read || !is_alike) == 0)
        return graph;
    graph_free(&graph);
    if (!is_read)
        workload_refuse(work, "%s", list.error);
    workload_refuse(work, "some PE cannot read the same %s; copy it to every machine", work->file);
}

void traversal_open(struct traversal *traversal, int argc, char **argv)
{
    static const char *const names[] = {"search", "pagerank"};
    static const char *const directions[] = {"auto", "directed", "undirected"};
    struct workload *work = &traversal->work;
    work->name = "work_queue";
    work->summary = "searches a graph breadth first or ranks its vertices, from a new root in "
                    "each round";
    work->file_meaning = "a list of edges, as SNAP's text or Matrix Market, in place of a "
                         "power-law graph";
    int scale = 14, degree = 16, algorithm = 0, direction = AS_IN_FILE;
    traversal->iterations = 10;
    const struct option_row options[] = {
        {"scale", &scale, 1, 26, "the graph has 2^scale vertices", NULL},
        {"degree", &degree, 1, 63, "their mean degree", NULL},
        {"algorithm", &algorithm, 0, 1, "what a run does", names},
        {"iterations", &traversal->iterations, 1, 10000, "of PageRank", NULL},
        {"edges", &direction, 0, 2, "how to take those of a file", directions},
        {0}};
    workload_parse(work, argc, argv, options);
    traversal->graph =
        work->file ? read_graph(work, direction) : graph_of_seed(scale, degree, work->seed);
    traversal->algorithm = algorithm ? &pagerank_algorithm : &search_algorithm;
    int vertices = traversal->graph.vertices;
    traversal->first = workload_allocate(work->npes + 1, sizeof *traversal->first);
    for (int pe = 0; pe <= work->npes; pe++)
        traversal->first[pe] = share_start(vertices, pe, work->npes);
    traversal->items = workload_allocate(vertices, traversal->algorithm->item_bytes);
    traversal->counts = workload_allocate(work->npes, sizeof *traversal->counts);
    traversal->algorithm->open(traversal);
}

void traversal_close(struct traversal *traversal)
{
    traversal->algorithm->close(traversal);
    graph_free(&traversal->graph);
    free(traversal->first);
    free(traversal->items);
    free(traversal->counts);
}

int64_t traversal_step(struct traversal *traversal, int64_t sum)
{
    double start = workload_now();
    int64_t term = traversal->algorithm->step(traversal, sum);
    traversal->step_seconds += workload_now() - start;
    return term;
}

/* The start of some edge, so that the root is never alone. */
static void prepare(void *state, uint64_t round)
{
    struct traversal *traversal = state;
    const struct graph *graph = &traversal->graph;
    traversal->round = round;
    traversal->root =
        graph_source(graph, mix(~traversal->work.seed, round) % graph->starts[graph->vertices]);
}

static void run_timed(void *state)
{
    struct traversal *traversal = state;
    double start = workload_now();
    traversal->run(traversal);
    traversal->run_seconds += workload_now() - start;
}

static bool check(void *state)
{
    struct traversal *traversal = state;
    return traversal->algorithm->check(traversal);
}

void traversal_measure(struct traversal *traversal, void (*run)(void *traversal))
{
    const struct graph *graph = &traversal->graph;
    double copies = graph->is_undirected ? 2 : 1;
    if (traversal->work.file && traversal->work.pe == 0)
        printf("%d vertices and %.0f %s edges\n", graph->vertices,
               graph->starts[graph->vertices] / copies,
               graph->is_undirected ? "undirected" : "directed");
    traversal->run = run;
    struct round_steps steps = {prepare, run_timed, check};
    double seconds = workload_measure(&traversal->work, &steps, traversal);
    double edges = traversal->edges_followed / copies / (double)(traversal->round + 1);
    workload_report(&traversal->work, seconds, "%.1f million edges/s, %.0f%% in the exchange",
                    edges / seconds * 1e-6,
                    100 * (1 - traversal->step_seconds / traversal->run_seconds));
}
