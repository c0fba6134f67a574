/* A graph, made from a seed or read from a file. */
#pragma once

#include "../workload/workload.h"

/* The edges from v lead to edges[starts[v]] up to edges[starts[v + 1]]. */
struct graph {
    int vertices;
    bool is_undirected; /* each edge is there in both directions */
    uint32_t *starts, *edges;
};

#define GRAPH_VERTICES_MOST (1 << 28)
#define GRAPH_EDGES_MOST INT32_MAX

/* The two ends of edge i are ends[2 * i] and ends[2 * i + 1]. */
struct edge_list {
    int vertices;
    bool is_undirected;
    size_t count;
    uint64_t *ends;
    char error[400];
};

/* Reads SNAP's text or Matrix Market's coordinates. Returns false, with `error` set, if it cannot.
 * Either way the caller frees `ends`. */
bool edge_list_read(struct edge_list *list, const char *path);

struct graph graph_of_list(const struct edge_list *list);

/* An undirected graph whose degrees follow a power law. */
struct graph graph_of_seed(int scale, int degree, uint64_t seed);

/* The vertex at which an edge starts. */
int graph_source(const struct graph *graph, uint32_t edge);

void graph_free(struct graph *graph);
