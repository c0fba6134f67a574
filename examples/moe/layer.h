/* A mixture-of-experts layer without its communication: tokens, routing, experts and the check. */
#pragma once

#include "../workload/workload.h"

#define TOP_MAX 16

typedef uint16_t bfloat16;

/* The experts that a token goes to, and the weights of their outputs. */
struct route {
    int32_t experts[TOP_MAX];
    float weights[TOP_MAX];
};

struct layer {
    struct workload work;
    int tokens, hidden, experts, top, window, routing;

    uint64_t round;
    int count;                /* this PE's tokens in this round */
    bfloat16 *input, *output; /* the program allocates the first */
    struct route *routes;
    /* The same as two matrices with `top` columns, but with -1 for this PE's own experts. */
    int64_t *choices;
    float *weights;
    bool *visits; /* by token and PE: the PE has some of the token's experts */
    float *gains; /* by expert */
};

/* Reads the options, and allocates. `window` holds its default. */
void layer_open(struct layer *layer, int argc, char **argv);
void layer_close(struct layer *layer);

/* Runs the rounds and prints the result. `exchange` gets the layer, and makes its `output`. */
void layer_measure(struct layer *layer, void (*exchange)(void *layer));

/* What this PE's experts multiply a token by, with their weights. They do no more than that, so
 * that the exchange is what takes the time. */
float layer_own_factor(const struct layer *layer, const struct route *route);

/* Replaces a token by the weighted sum of the outputs of this PE's experts. */
void layer_run_experts(const struct layer *layer, bfloat16 *token, const struct route *route);

/* The same for a token whose experts have this PE's own numbers, or else -1. */
void layer_run_local_experts(const struct layer *layer, bfloat16 *token, const int32_t *experts,
                             const float *weights);

/* Makes a token's output from other PEs' sums, and from the experts that it has on this PE. */
void layer_combine(const struct layer *layer, int token, const bfloat16 *const *sums, int count);

static inline const bfloat16 *layer_token(const struct layer *layer, int token)
{
    return layer->input + (size_t)token * layer->hidden;
}

/* A token travels once to each other PE that has any of its experts. */
static inline bool layer_sends(const struct layer *layer, int token, int pe)
{
    return pe != layer->work.pe && layer->visits[(size_t)token * layer->work.npes + pe];
}

/* A message is a route and a token, padded to whole cache lines. */
static inline size_t layer_message_bytes(const struct layer *layer)
{
    return (sizeof(struct route) + layer->hidden * sizeof(bfloat16) + 63) / 64 * 64;
}
