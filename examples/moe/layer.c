#include "layer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum routing { UNIFORM, SKEWED, IDLE_SENDER, IDLE_RECEIVER, ALL_IDLE, ONE_EXPERT, ROTATING };

static const char *const routings[] = {"uniform",  "skewed",     "idle-sender", "idle-receiver",
                                       "all-idle", "one-expert", "rotating"};

/* Values are worked on in pairs, which vectorises with no shuffles. */
typedef uint32_t pair __attribute__((may_alias));

union bits {
    uint32_t whole;
    float real;
};

static float low(pair both) { return (union bits){both << 16}.real; }
static float high(pair both) { return (union bits){both & 0xffff0000}.real; }

/* Rounds to nearest. The data has no NaN. */
static pair pack(float first, float second)
{
    return ((union bits){.real = first}.whole + 0x8000) >> 16 |
           (((union bits){.real = second}.whole + 0x8000) & 0xffff0000);
}

void layer_open(struct layer *layer, int argc, char **argv)
{
    layer->work.name = "moe";
    layer->work.summary = "sends tokens to the PEs of their experts, and combines the results";
    layer->tokens = 128, layer->hidden = 1024, layer->experts = 256, layer->top = 8;
    const struct option_row options[] = {
        {"tokens", &layer->tokens, 0, 1 << 24, "tokens of each PE", NULL},
        {"hidden", &layer->hidden, 2, 1 << 20, "bfloat16 values in a token, an even number", NULL},
        {"experts", &layer->experts, 1, 1 << 20, "experts, spread over the PEs", NULL},
        {"top", &layer->top, 1, TOP_MAX, "experts that each token goes to", NULL},
        {"routing", &layer->routing, 0, ROTATING, "who gets the tokens", routings},
        {"window", &layer->window, 1, 1 << 16, "tokens of each PE in one batch", NULL},
        {0}};
    workload_parse(&layer->work, argc, argv, options);
    workload_need_multiple(&layer->work, "hidden", layer->hidden, 2);
    if (layer->top > layer->experts)
        workload_refuse(&layer->work, "--top is %d, but there are only %d --experts", layer->top,
                        layer->experts);
    layer->output = workload_allocate(layer->tokens, layer->hidden * sizeof(bfloat16));
    layer->routes = workload_allocate(layer->tokens, sizeof(struct route));
    layer->choices = workload_allocate(layer->tokens, layer->top * sizeof(int64_t));
    layer->weights = workload_allocate(layer->tokens, layer->top * sizeof(float));
    layer->visits = workload_allocate(layer->tokens, layer->work.npes * sizeof(bool));
    layer->gains = workload_allocate(layer->experts, sizeof(float));
    for (int expert = 0; expert < layer->experts; expert++)
        layer->gains[expert] = (float)(0.5 + mix_fraction(layer->work.seed, expert));
}

void layer_close(struct layer *layer)
{
    free(layer->output);
    free(layer->routes);
    free(layer->choices);
    free(layer->weights);
    free(layer->visits);
    free(layer->gains);
}

static int expert_pe(const struct layer *layer, int expert)
{
    return share_owner(layer->experts, expert, layer->work.npes);
}

/* Stands in for a gating network. `chosen` is the PE that a lopsided routing singles out. */
static struct route route_draw(const struct layer *layer, enum routing routing, int chosen,
                               uint64_t seed)
{
    int first = share_start(layer->experts, chosen, layer->work.npes);
    int spared = share_start(layer->experts, chosen + 1, layer->work.npes) - first;
    if (routing != IDLE_RECEIVER || layer->experts - spared < layer->top)
        spared = 0;
    struct route route = {0};
    for (int k = 0, draw = 0; k < layer->top; draw++) {
        double where = mix_fraction(seed, draw);
        int place = (int)((routing == SKEWED ? pow(where, 6) : where) * (layer->experts - spared));
        int expert = (first + (routing == ONE_EXPERT ? 0 : spared + place)) % layer->experts;
        bool taken = false;
        for (int i = 0; i < k && routing != ONE_EXPERT; i++)
            taken |= route.experts[i] == expert;
        route.experts[k] = expert;
        route.weights[k] = (float)((0.5 + mix_fraction(~seed, k)) / layer->top);
        k += !taken;
    }
    return route;
}

static void layer_prepare(void *state, uint64_t round)
{
    struct layer *layer = state;
    int npes = layer->work.npes, hidden = layer->hidden, chosen = (int)(round / ROTATING % npes);
    enum routing routing = layer->routing == ROTATING ? (int)(round % ROTATING) : layer->routing;
    bool idle = routing == ALL_IDLE || (routing == IDLE_SENDER && chosen == layer->work.pe);
    layer->round = round;
    layer->count = idle ? 0 : layer->tokens;
    memset(layer->visits, false, (size_t)layer->count * npes);
    for (int token = 0; token < layer->count; token++) {
        uint64_t seed = mix(mix(mix(layer->work.seed, round), layer->work.pe), token);
        struct route route = layer->routes[token] = route_draw(layer, routing, chosen, seed);
        for (int k = 0; k < layer->top; k++) {
            int pe = expert_pe(layer, route.experts[k]);
            layer->choices[(size_t)token * layer->top + k] =
                pe == layer->work.pe ? -1 : route.experts[k];
            layer->weights[(size_t)token * layer->top + k] = route.weights[k];
            layer->visits[(size_t)token * npes + pe] = true;
        }
        /* Either sign, and a magnitude from 0.5 to 2. */
        bfloat16 *values = layer->input + (size_t)token * hidden;
        for (int i = 0; i < hidden; i++)
            values[i] =
                0x3f00 | (((uint32_t)seed + i) * ((uint32_t)(seed >> 32) | 1) >> 16 & 0x80ff);
    }
}

float layer_own_factor(const struct layer *layer, const struct route *route)
{
    float factor = 0;
    for (int k = 0; k < layer->top; k++)
        if (expert_pe(layer, route->experts[k]) == layer->work.pe)
            factor += route->weights[k] * layer->gains[route->experts[k]];
    return factor;
}

static void multiply(const struct layer *layer, bfloat16 *token, float factor)
{
    pair *values = (pair *)token;
    for (int i = 0, pairs = layer->hidden / 2; i < pairs; i++)
        values[i] = pack(factor * low(values[i]), factor * high(values[i]));
}

void layer_run_experts(const struct layer *layer, bfloat16 *token, const struct route *route)
{
    multiply(layer, token, layer_own_factor(layer, route));
}

void layer_run_local_experts(const struct layer *layer, bfloat16 *token, const int32_t *experts,
                             const float *weights)
{
    const float *gains =
        layer->gains + share_start(layer->experts, layer->work.pe, layer->work.npes);
    float factor = 0;
    for (int k = 0; k < layer->top; k++)
        factor += experts[k] < 0 ? 0 : weights[k] * gains[experts[k]];
    multiply(layer, token, factor);
}

void layer_combine(const struct layer *layer, int token, const bfloat16 *const *sums, int count)
{
    float factor = layer_own_factor(layer, &layer->routes[token]);
    const pair *in = (const pair *)layer_token(layer, token);
    pair *out = (pair *)(layer->output + (size_t)token * layer->hidden);
    int pairs = layer->hidden / 2;
    if (count == 1) {
        const pair *sum = (const pair *)sums[0];
        for (int i = 0; i < pairs; i++)
            out[i] = pack(factor * low(in[i]) + low(sum[i]), factor * high(in[i]) + high(sum[i]));
        return;
    }
    /* Any other number of sums is added up in float, a piece at a time. */
    enum { PIECE = 256 };
    for (int at = 0; at < pairs; at += PIECE) {
        float lows[PIECE] = {0}, highs[PIECE] = {0};
        int length = pairs - at < PIECE ? pairs - at : PIECE;
        for (int part = 0; part < count; part++) {
            const pair *sum = (const pair *)sums[part] + at;
            for (int i = 0; i < length; i++)
                lows[i] += low(sum[i]), highs[i] += high(sum[i]);
        }
        for (int i = 0; i < length; i++)
            out[at + i] =
                pack(factor * low(in[at + i]) + lows[i], factor * high(in[at + i]) + highs[i]);
    }
}

static bool layer_check(void *state)
{
    const struct layer *layer = state;
    for (int token = 0; token < layer->count; token++) {
        const struct route *route = &layer->routes[token];
        const bfloat16 *input = layer_token(layer, token);
        const bfloat16 *output = layer->output + (size_t)token * layer->hidden;
        float factor = 0;
        for (int k = 0; k < layer->top; k++)
            factor += route->weights[k] * layer->gains[route->experts[k]];
        /* The exchange rounds up to three times, each time by at most 1 part in 256. */
        int wrong = 0;
        for (int i = 0; i < layer->hidden; i++)
            wrong += !(fabsf(low(output[i]) - factor * low(input[i])) <=
                       fabsf(factor * low(input[i])) / 84);
        if (wrong) {
            fprintf(stderr, "PE %d, round %llu: %d values of token %d are wrong\n", layer->work.pe,
                    (unsigned long long)layer->round, wrong, token);
            return false;
        }
    }
    return true;
}

void layer_measure(struct layer *layer, void (*exchange)(void *layer))
{
    struct round_steps steps = {layer_prepare, exchange, layer_check};
    double seconds = workload_measure(&layer->work, &steps, layer);
    double rate = (double)layer->tokens * layer->work.npes / seconds;
    workload_report(&layer->work, seconds, "%.0f tokens/s, %.2f GB/s of tokens", rate,
                    rate * layer->hidden * sizeof(bfloat16) * 1e-9);
}
