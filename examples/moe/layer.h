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
    int tokens, hidden, experts, top, window, blocks, routing;

    uint64_t round;
    int count; /* this PE's tokens in this round */
    bfloat16 *input, *output;
    struct route *routes;
    bool *visits; /* by token and PE: the PE has some of the token's experts */
    float *gains; /* by expert */
};

/* Reads the options, and allocates. `window` and `blocks` hold their defaults. */
void layer_open(struct layer *layer, int argc, char **argv);
void layer_close(struct layer *layer);

/* Runs the rounds and prints the result. `exchange` gets the layer, and makes its `output`. */
void layer_measure(struct layer *layer, void (*exchange)(void *layer));

/* Replaces a token by the weighted sum of the outputs of this PE's experts. */
void layer_run_experts(const struct layer *layer, bfloat16 *token, const struct route *route);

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
