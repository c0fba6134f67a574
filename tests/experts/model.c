/* Seeded layers against the model, forward and backward, on teams that lie unevenly over the
 * machines. Two batches are under way at a time. An argument gives the number of rounds. */
#include "model.h"
#include "check.h"

#define SYMMETRIC_BYTES (256 * MIB)
/* A row of this width fills a good part of a window, so a batch has several. */
#define WIDE 12000

struct batch {
    struct model model;
    int me;
    shmemx_routing_t routing;
    shmemx_request_t handle, *request; /* the second is NULL if the calls block */
    shmemx_rows_t tokens, rows, sums;
    struct model_row list[ROWS_MOST];
    size_t count;
    float flat_weights[ROWS_MOST], gates[24];
    char *symmetric; /* the next free byte, or NULL if its rows are private */
};

static void *take(struct batch *batch, size_t bytes)
{
    if (!batch->symmetric)
        return bytes ? memset(malloc(bytes), 0x7f, bytes) : NULL;
    batch->symmetric += (bytes + 3) / 4 * 4;
    return memset(batch->symmetric - (bytes + 3) / 4 * 4, 0x7f, bytes);
}

static shmemx_rows_t rows_of(struct batch *batch, size_t count, shmemx_row_type_t type,
                             size_t scales)
{
    size_t hidden = batch->model.hidden;
    void *values = take(batch, count * hidden * (size_t)formats[type].bytes);
    return (shmemx_rows_t){
        values, count, hidden, type, scales ? take(batch, count * scales * sizeof(float)) : NULL,
        scales};
}

static void await(struct batch *batch) { CHECK(!shmemx_request_wait(batch->request, 0)); }

static void route(struct batch *batch, shmem_team_t team)
{
    const struct model *model = &batch->model;
    int64_t experts[24 * SLOTS_MOST];
    float weights[24 * SLOTS_MOST];
    size_t tokens = model->tokens[batch->me], index = 0;
    batch->tokens = rows_of(batch, tokens, model->type, model->scales);
    batch->sums = rows_of(batch, tokens, model->sum_type, 0);
    for (size_t token = 0; token < tokens; token++) {
        fill_row(&batch->tokens, token, token_seed(model, batch->me, token));
        for (int slot = 0; slot < model->top; slot++, index++) {
            experts[index] = model_choice(model, batch->me, token, slot);
            weights[index] = model_weight(model, batch->me, token, slot);
        }
    }
    shmemx_moe_t moe;
    CHECK(!shmemx_moe_create(team, &model->attr, &moe));
    CHECK(!shmemx_moe_route(moe, experts, weights, tokens, model->top, &batch->routing,
                            batch->request));
    shmemx_moe_destroy(moe);
}

static void check_routing(struct batch *batch)
{
    const struct model *model = &batch->model;
    await(batch);
    batch->count = model_rows(model, batch->me, batch->list);
    CHECK_EQUAL(batch->routing->rows, batch->count);
    CHECK_EQUAL(wrong_routed(model, batch->me, batch->list, batch->count, batch->routing), -1);
    batch->rows = rows_of(batch, batch->count, model->type, model->scales);
}

static void combine(struct batch *batch, bool is_weighted, bool is_last)
{
    const struct model *model = &batch->model;
    await(batch);
    CHECK_EQUAL(wrong_dispatched(model, batch->list, batch->count, &batch->rows), -1);
    for (size_t row = 0; row < batch->count; row++) {
        struct model_row at = batch->list[row];
        fill_row(&batch->rows, row, result_seed(model, at, batch->me));
        batch->flat_weights[row] = model_weight(model, at.home, at.token, 0);
    }
    const float *weights =
        model->attr.layout == SHMEMX_MOE_FLAT ? batch->flat_weights : batch->routing->weights;
    shmemx_rows_t addend = batch->sums;
    addend.scales = batch->gates;
    addend.scales_per_row = 1;
    for (size_t token = 0; model->has_addend && token < addend.count; token++)
        fill_row(&addend, token, ~token_seed(model, batch->me, token));
    CHECK(!shmemx_moe_combine(batch->routing, &batch->sums, &batch->rows,
                              is_weighted ? weights : NULL, model->has_addend ? &addend : NULL,
                              batch->request));
    if (is_last)
        shmemx_routing_destroy(batch->routing);
}

static void run(struct batch *batches, shmem_team_t team)
{
    struct batch *end = batches + 2, *batch;
    for (batch = batches; batch < end; batch++)
        route(batch, team);
    for (batch = batches; batch < end; batch++)
        check_routing(batch);
    /* The backward pass dispatches gradients by the same routing, and combines with no weights. */
    for (int is_backward = 0; is_backward < 2; is_backward++) {
        for (batch = batches; batch < end; batch++)
            CHECK(
                !shmemx_moe_dispatch(batch->routing, &batch->rows, &batch->tokens, batch->request));
        for (batch = batches; batch < end; batch++)
            combine(batch, !is_backward, is_backward);
        for (batch = batches; batch < end; batch++) {
            await(batch);
            CHECK_EQUAL(wrong_combined(&batch->model, batch->me, !is_backward, &batch->sums), -1);
        }
    }
    for (batch = batches; batch < end; batch++) {
        void *blocks[] = {batch->tokens.values, batch->tokens.scales, batch->rows.values,
                          batch->rows.scales, batch->sums.values};
        for (size_t i = 0; !batch->symmetric && i < sizeof blocks / sizeof *blocks; i++)
            free(blocks[i]);
    }
}

/* Every other team has only some of the PEs, and all are in a shuffled order. */
static int draw_team(uint64_t seed, int *pes)
{
    int npes = shmem_n_pes();
    for (int i = 0; i < npes; i++) {
        int other = (int)(mix(seed, (uint64_t)i) % (uint64_t)(i + 1));
        pes[i] = i;
        pes[i] = pes[other];
        pes[other] = i;
    }
    return seed % 2 ? npes : npes - (int)(mix(seed, 99) % (uint64_t)(npes / 2 + 1));
}

int main(int argc, char **argv)
{
    CHECK(!shmemx_init_attr(&(shmemx_init_attr_t){.flags = SHMEMX_INIT_RETURN_ERRORS}));
    char *symmetric = shmem_malloc(2 * SYMMETRIC_BYTES);
    static struct batch batches[2];
    for (long round = 0; round < (argc > 1 ? strtol(argv[1], NULL, 10) : 2 * SKEWS); round++) {
        uint64_t seed = mix((uint64_t)round, (uint64_t)shmem_n_pes());
        int pes[MEMBERS_MOST] = {0}, members = draw_team(seed, pes), me = 0;
        while (me < members && pes[me] != shmem_my_pe())
            me++;
        if (me == members)
            continue;
        shmem_team_t team;
        CHECK(!shmemx_team_create(SHMEM_TEAM_WORLD, pes, members, &team));
        if (round % 5 == 4)
            CHECK(!shmemx_team_isolate(team, 0));
        for (int i = 0; i < 2; i++) {
            struct batch *batch = &batches[i];
            uint64_t own = mix(seed, 1000 + (uint64_t)(me * 2 + i));
            model_place(&batch->model, pes, members);
            model_draw(&batch->model, seed + (uint64_t)i, (int)((round + 3L * i) % SKEWS),
                       i ? WIDE : 150);
            batch->me = me;
            batch->request = own % 3 ? &batch->handle : NULL;
            batch->symmetric = own / 3 % 2 ? symmetric + (size_t)i * SYMMETRIC_BYTES : NULL;
        }
        run(batches, team);
        shmem_team_destroy(team);
    }
    shmem_free(symmetric);
    shmem_finalize();
}
