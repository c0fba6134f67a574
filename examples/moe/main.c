/* A mixture-of-experts layer: route, dispatch, run the experts, and combine. A token travels once
 * to each other PE that has any of its experts, and comes back as one sum. */
#include "../workload/job.h"
#include "layer.h"

#include <isomem/moe.h>
#include <stdlib.h>

struct program {
    struct layer layer;
    shmemx_moe_t moe;
    bfloat16 *rows;
    float *own_factors; /* by token of a batch */
};

static shmemx_rows_t rows_at(const struct layer *layer, bfloat16 *values, size_t count)
{
    return (shmemx_rows_t){values, count, layer->hidden, .type = SHMEMX_ROW_BFLOAT16};
}

static void run_batch(const struct program *program, size_t first, size_t count)
{
    const struct layer *layer = &program->layer;
    size_t top = layer->top, hidden = layer->hidden;
    shmemx_routing_t routing;
    shmemx_moe_route(program->moe, layer->choices + first * top, layer->weights + first * top,
                     count, layer->top, &routing, NULL);
    shmemx_rows_t input = rows_at(layer, layer->input + first * hidden, count),
                  output = rows_at(layer, layer->output + first * hidden, count),
                  rows = rows_at(layer, program->rows, routing->rows);
    shmemx_moe_dispatch(routing, &rows, &input, NULL);
    for (size_t row = 0; row < routing->rows; row++)
        layer_run_local_experts(layer, program->rows + row * hidden, routing->experts + row * top,
                                routing->weights + row * top);
    /* What its own PE's experts make of a token is added on the way, as a shared expert's would be.
     */
    for (size_t token = 0; token < count; token++)
        program->own_factors[token] = layer_own_factor(layer, &layer->routes[first + token]);
    input.scales = program->own_factors;
    input.scales_per_row = 1;
    shmemx_moe_combine(routing, &output, &rows, NULL, &input, NULL);
    shmemx_routing_destroy(routing);
}

/* These experts do so little that it pays to keep a batch's rows in the caches. */
static void exchange(void *state)
{
    const struct program *program = state;
    const struct layer *layer = &program->layer;
    for (int first = 0; first < layer->tokens; first += layer->window) {
        int left = layer->count > first ? layer->count - first : 0;
        run_batch(program, first, left < layer->window ? left : layer->window);
    }
}

int main(int argc, char **argv)
{
    struct program program = {.layer = {.work = job_start(), .window = 64}};
    struct layer *layer = &program.layer;
    layer_open(layer, argc, argv);
    shmemx_moe_attr_t attr = {.experts = layer->experts, .layout = SHMEMX_MOE_FLAT};
    if (shmemx_moe_create(SHMEM_TEAM_WORLD, &attr, &program.moe))
        return 1;
    /* Any memory would do, but neighbours read symmetric rows where they lie. */
    size_t npes = layer->work.npes, row_bytes = layer->hidden * sizeof(bfloat16);
    layer->input = job_need(&layer->work, shmem_malloc((layer->tokens + 1) * row_bytes));
    program.rows = job_need(&layer->work, shmem_malloc(npes * layer->window * row_bytes));
    program.own_factors = workload_allocate(layer->window, sizeof(float));

    layer_measure(layer, exchange);

    free(program.own_factors);
    shmem_free(program.rows);
    shmem_free(layer->input);
    shmemx_moe_destroy(program.moe);
    layer_close(layer);
    shmem_finalize();
}
