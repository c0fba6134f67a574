/* A mixture-of-experts layer whose tokens, choices and results all follow from a seed, so that any
 * PE can say what any other must get, to the bit. The tests of the CPU and of the GPU share it. */
#pragma once

#include <isomem/moe.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define MEMBERS_MOST 16
#define EXPERTS_MOST 40
#define SLOTS_MOST 6

enum skew {
    EVEN,
    STEEP,
    ONE_EXPERT,
    ONE_PE,
    IDLE_SENDERS,
    IDLE_RECEIVER,
    UNUSED_SLOTS,
    ALL_IDLE,
    SKEWS
};

struct model {
    uint64_t seed;
    int members, machines[MEMBERS_MOST]; /* numbered in the order in which the team meets them */
    int expert_pes[EXPERTS_MOST];
    shmemx_moe_attr_t attr;
    int skew, top;
    size_t tokens[MEMBERS_MOST], hidden, scales;
    shmemx_row_type_t type, sum_type;
    bool has_addend; /* of the sums' type, with one scale */
};

/* A row that a PE gets. A flat row has no slot, and padding has no home. */
struct model_row {
    int home, slot;
    size_t token;
};

static inline uint64_t mix(uint64_t seed, uint64_t index)
{
    uint64_t bits = (seed + 1) * 0x9e3779b97f4a7c15U + index;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93U;
    return (bits ^ bits >> 29) * 0xd6e8feb86659fd93U >> 16;
}

/* ---- Numbers ---- */

static const struct format {
    int bytes, fraction_bits, bias;
} formats[] = {{4, 23, 127}, {2, 10, 15}, {2, 7, 127}, {1, 3, 7}, {1, 2, 15}};

static inline float decode(uint32_t bits, shmemx_row_type_t type)
{
    struct format format = formats[type];
    uint32_t sign = 1U << (8 * format.bytes - 1), one = 1U << format.fraction_bits;
    int exponent = (int)((bits & (sign - 1)) >> format.fraction_bits);
    float magnitude = ldexpf((float)(bits % one + (exponent ? one : 0)),
                             (exponent ? exponent : 1) - format.bias - format.fraction_bits);
    return bits & sign ? -magnitude : magnitude;
}

/* The nearest value of the type. None of the model's overflows. */
static inline float rounded(float value, shmemx_row_type_t type)
{
    int exponent, least = 2 - formats[type].bias;
    frexpf(value, &exponent);
    int unit = (exponent > least ? exponent : least) - 1 - formats[type].fraction_bits;
    return ldexpf(nearbyintf(ldexpf(value, -unit)), unit);
}

/* Of either sign and below 4. Those of float8 and half reach down to zero. */
static inline uint32_t value_bits(uint64_t row, size_t column, shmemx_row_type_t type)
{
    struct format format = formats[type];
    uint64_t bits = mix(row, column);
    int exponent = format.bias + 1 - (int)(bits >> 24 & 15);
    return (uint32_t)(bits >> 30 & 1) << (8 * format.bytes - 1) |
           (uint32_t)(exponent > 0 ? exponent : 0) << format.fraction_bits |
           (uint32_t)bits % (1U << format.fraction_bits);
}

static inline float factor_of(uint64_t seed, size_t index)
{
    return (float)(mix(~seed, index) % 1000) / 777;
}

static inline uint32_t bits_at(const shmemx_rows_t *rows, size_t row, size_t column)
{
    uint32_t bits = 0;
    size_t bytes = (size_t)formats[rows->type].bytes;
    memcpy(&bits, (const char *)rows->values + (row * rows->hidden + column) * bytes, bytes);
    return bits;
}

static inline void fill_row(const shmemx_rows_t *rows, size_t row, uint64_t seed)
{
    size_t bytes = (size_t)formats[rows->type].bytes;
    for (size_t column = 0; column < rows->hidden; column++) {
        uint32_t bits = value_bits(seed, column, rows->type);
        memcpy((char *)rows->values + (row * rows->hidden + column) * bytes, &bits, bytes);
    }
    for (size_t i = 0; i < rows->scales_per_row; i++)
        rows->scales[row * rows->scales_per_row + i] = factor_of(seed, i);
}

/* ---- The layer ---- */

/* Rows have up to about `widest` values. `members` and `machines` are set already. */
static inline void model_draw(struct model *model, uint64_t seed, int skew, size_t widest)
{
    int experts = 1 + (int)(mix(seed, 1) % EXPERTS_MOST), members = model->members;
    bool is_mapped = mix(seed, 2) % 2, is_flat = mix(seed, 3) % 3 == 0;
    for (int expert = 0; expert < experts; expert++)
        model->expert_pes[expert] = is_mapped
                                        ? (int)(mix(~seed, (uint64_t)expert) % (uint64_t)members)
                                        : expert * members / experts;
    model->attr.experts = experts;
    model->attr.expert_pes = is_mapped ? model->expert_pes : NULL;
    model->attr.layout = is_flat ? SHMEMX_MOE_FLAT : SHMEMX_MOE_GROUPED;
    model->attr.alignment = is_flat || mix(seed, 4) % 2 ? 0 : 1 + (int)(mix(seed, 5) % 5);
    model->seed = seed;
    model->skew = skew;
    model->has_addend = mix(seed, 14) % 3 == 0;
    model->top = 1 + (int)(mix(seed, 6) % SLOTS_MOST);
    model->type = mix(seed, 7) % 3 ? (shmemx_row_type_t)(mix(seed, 8) % 5) : SHMEMX_ROW_BFLOAT16;
    model->sum_type = model->type > SHMEMX_ROW_BFLOAT16 || mix(seed, 9) % 5 == 0
                          ? (shmemx_row_type_t)(mix(seed, 10) % 3)
                          : model->type;
    model->scales =
        model->type > SHMEMX_ROW_BFLOAT16 || mix(seed, 11) % 8 == 0 ? mix(seed, 12) % 4 : 0;
    size_t blocks = model->scales ? model->scales : 1;
    model->hidden = (1 + mix(seed, 13) % widest / blocks) * blocks;
    for (int member = 0; member < members; member++) {
        uint64_t bits = mix(seed, 100 + (uint64_t)member);
        model->tokens[member] =
            skew == ALL_IDLE || (skew == IDLE_SENDERS && bits >> 20 & 1) ? 0 : 1 + bits % 24;
    }
}

static inline uint64_t token_seed(const struct model *model, int home, size_t token)
{
    return mix(mix(model->seed, 1000 + (uint64_t)home), token);
}

static inline int model_choice(const struct model *model, int home, size_t token, int slot)
{
    uint64_t bits = mix(token_seed(model, home, token), (uint64_t)-slot - 1);
    int experts = model->attr.experts, expert = (int)(bits % (uint64_t)experts),
        special = (int)(model->seed % (uint64_t)experts);
    switch (model->skew) {
    case STEEP: return expert * expert / experts * expert / experts;
    case ONE_EXPERT: return special;
    case ONE_PE: return model->expert_pes[expert] == model->expert_pes[special] ? expert : special;
    case IDLE_RECEIVER:
        return model->expert_pes[expert] == model->expert_pes[special] ? -1 : expert;
    case UNUSED_SLOTS: return bits >> 20 & 1 ? -1 : expert;
    default: return expert;
    }
}

static inline float model_weight(const struct model *model, int home, size_t token, int slot)
{
    return factor_of(token_seed(model, home, token), 100 + (size_t)slot);
}

static inline int model_host(const struct model *model, int home, size_t token, int slot)
{
    int expert = model_choice(model, home, token, slot);
    return expert < 0 ? -1 : model->expert_pes[expert];
}

static inline bool model_visits(const struct model *model, int home, size_t token, int member)
{
    bool visits = false;
    for (int slot = 0; slot < model->top; slot++)
        visits |= model_host(model, home, token, slot) == member;
    return visits;
}

/* -1 unless the member has the expert. */
static inline int model_local(const struct model *model, int expert, int member)
{
    int local = 0;
    for (int other = 0; other < expert; other++)
        local += model->expert_pes[other] == member;
    return expert >= 0 && model->expert_pes[expert] == member ? local : -1;
}

#define ROWS_MOST (MEMBERS_MOST * 24 * SLOTS_MOST + EXPERTS_MOST * 5)

/* Lists a member's rows, and returns their number. */
static inline size_t model_rows(const struct model *model, int member, struct model_row *rows)
{
    bool is_flat = model->attr.layout == SHMEMX_MOE_FLAT;
    const struct model_row padding = {-1, 0, 0};
    size_t count = 0;
    for (int expert = 0; expert < (is_flat ? 1 : model->attr.experts); expert++) {
        for (int home = 0;
             (is_flat || model->expert_pes[expert] == member) && home < model->members; home++)
            for (size_t token = 0; token < model->tokens[home]; token++)
                for (int slot = 0; slot < (is_flat ? 1 : model->top); slot++) {
                    struct model_row row = {home, slot, token};
                    if (is_flat ? model_visits(model, home, token, member)
                                : model_choice(model, home, token, slot) == expert)
                        rows[count++] = row;
                }
        while (model->attr.alignment && count % (size_t)model->attr.alignment)
            rows[count++] = padding;
    }
    return count;
}

/* Of what an expert makes of a row. */
static inline uint64_t result_seed(const struct model *model, struct model_row row, int member)
{
    return mix(token_seed(model, row.home, row.token), (uint64_t)(member * SLOTS_MOST + row.slot)
                                                           << 32);
}

/* ---- Its sums ---- */

struct model_sum {
    const struct model *model;
    int home;
    size_t token, column;
    bool is_weighted; /* a flat row has the weight of its first slot */
};

static inline float sum_of_member(const struct model_sum *what, int member)
{
    const struct model *model = what->model;
    bool is_flat = model->attr.layout == SHMEMX_MOE_FLAT;
    volatile float sum = 0, term; /* so that no multiplication is fused with an addition */
    for (int slot = 0; slot < (is_flat ? 1 : model->top); slot++) {
        if (is_flat ? !model_visits(model, what->home, what->token, member)
                    : model_host(model, what->home, what->token, slot) != member)
            continue;
        struct model_row row = {what->home, slot, what->token};
        uint64_t seed = result_seed(model, row, member);
        term = decode(value_bits(seed, what->column, model->type), model->type);
        if (model->scales)
            term = term * factor_of(seed, what->column / (model->hidden / model->scales));
        if (what->is_weighted)
            term = term * model_weight(model, what->home, what->token, slot);
        sum = sum + term;
    }
    return sum;
}

static inline float sum_of_machine(const struct model_sum *what, int machine)
{
    const struct model *model = what->model;
    int members[MEMBERS_MOST], count = 0, place = 0;
    for (int member = 0; member < model->members; member++) {
        if (model->machines[member] == machine)
            members[count++] = member;
        place += member < what->home && model->machines[member] == model->machines[what->home];
    }
    float sum = count ? sum_of_member(what, members[place % count]) : 0;
    for (int i = 0; i < count; i++)
        if (i != place % count)
            sum += rounded(sum_of_member(what, members[i]), model->sum_type);
    return sum;
}

static inline float model_sum(const struct model_sum *what)
{
    const struct model *model = what->model;
    int own = model->machines[what->home];
    float sum = sum_of_machine(what, own);
    for (int machine = 0; machine < model->members; machine++)
        if (machine != own)
            sum += rounded(sum_of_machine(what, machine), model->sum_type);
    uint64_t seed = ~token_seed(model, what->home, what->token);
    volatile float added =
        decode(value_bits(seed, what->column, model->sum_type), model->sum_type) *
        factor_of(seed, 0);
    return rounded(model->has_addend ? sum + added : sum, model->sum_type);
}

/* ---- Comparing. Each gives the first row that is wrong, or -1. ---- */

/* Of a wide row, only some columns at each end and between are worth the model's time. */
static inline size_t next_column(size_t column, size_t hidden)
{
    return column < 2 || column + 3 >= hidden      ? column + 1
           : column + 1 + hidden / 12 < hidden - 2 ? column + 1 + hidden / 12
                                                   : hidden - 2;
}

static inline long wrong_dispatched(const struct model *model, const struct model_row *list,
                                    size_t count, const shmemx_rows_t *rows)
{
    for (size_t row = 0; row < count; row++) {
        bool is_padding = list[row].home < 0;
        uint64_t seed = token_seed(model, list[row].home, list[row].token);
        for (size_t column = 0; column < model->hidden; column = next_column(column, model->hidden))
            if (bits_at(rows, row, column) !=
                (is_padding ? 0 : value_bits(seed, column, model->type)))
                return (long)row;
        for (size_t i = 0; i < model->scales; i++)
            if (rows->scales[row * model->scales + i] != (is_padding ? 0 : factor_of(seed, i)))
                return (long)row;
    }
    return -1;
}

static inline long wrong_combined(const struct model *model, int home, bool is_weighted,
                                  const shmemx_rows_t *sums)
{
    for (size_t token = 0; token < model->tokens[home]; token++)
        for (size_t column = 0; column < model->hidden;
             column = next_column(column, model->hidden)) {
            struct model_sum what = {model, home, token, column, is_weighted};
            if (decode(bits_at(sums, token, column), sums->type) != model_sum(&what))
                return (long)token;
        }
    return -1;
}

/* Compares a routing's tables, which are in the host's memory. A wrong count gives `count`. */
static inline long wrong_routed(const struct model *model, int member, const struct model_row *list,
                                size_t count, const struct shmemx_routing *routing)
{
    bool is_flat = model->attr.layout == SHMEMX_MOE_FLAT;
    int64_t counts[EXPERTS_MOST] = {0};
    size_t entry = 0;
    for (size_t row = 0; row < count; row++)
        for (int i = 0; i < (is_flat ? model->top : 1); i++, entry++) {
            struct model_row at = list[row];
            int slot = is_flat ? i : at.slot;
            int local =
                at.home < 0
                    ? -1
                    : model_local(model, model_choice(model, at.home, at.token, slot), member);
            if (routing->experts[entry] != local ||
                routing->weights[entry] !=
                    (local < 0 ? 0 : model_weight(model, at.home, at.token, slot)) ||
                (!is_flat && local >= 0 &&
                 (routing->slots[row] != slot ||
                  routing->starts[local] + counts[local] != (int64_t)row)))
                return (long)row;
            if (local >= 0)
                counts[local]++;
        }
    int experts = 0;
    for (int expert = 0; expert < model->attr.experts; expert++)
        experts += model->expert_pes[expert] == member;
    return routing->local_experts == experts &&
                   !memcmp(counts, routing->counts, (size_t)experts * sizeof *counts) &&
                   (is_flat || routing->starts[experts] == (int64_t)count)
               ? -1
               : (long)count;
}

/* Machines have ISOMEM_NODE_SIZE of the job's PEs, in order. */
static inline void model_place(struct model *model, const int *pes, int members)
{
    const char *setting = getenv("ISOMEM_NODE_SIZE");
    int size = setting ? (int)strtol(setting, NULL, 10) : MEMBERS_MOST, machines = 0;
    model->members = members;
    for (int member = 0; member < members; member++) {
        int first = 0;
        while (pes[first] / size != pes[member] / size)
            first++;
        model->machines[member] = first == member ? machines++ : model->machines[first];
    }
}
