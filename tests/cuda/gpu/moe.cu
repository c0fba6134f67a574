/* Seeded layers on the GPU, against the model and against the CPU's calls, to the bit. An argument
 * names a mistake for PE 1 to make instead. */
#include "../../experts/model.h"
#include "support.cuh"

#include <isomem/moe.cuh>

static const char *mistake = "";
static bool makes(const char *name) { return shmem_my_pe() == 1 && !strcmp(mistake, name); }

/* Memory of the host, and as much on the GPU. */
template <class T> struct mirrored {
    std::vector<T> host;
    T *gpu = nullptr;

    explicit mirrored(size_t count) : host(count + 1)
    {
        CHECK_EQUAL(cudaMalloc(&gpu, host.size() * sizeof(T)), cudaSuccess);
    }
    mirrored(const mirrored &) = delete;
    ~mirrored() { cudaFree(gpu); }

    void upload() const
    {
        CHECK_EQUAL(cudaMemcpy(gpu, host.data(), host.size() * sizeof(T), cudaMemcpyDefault),
                    cudaSuccess);
    }
};

template <class T> static std::vector<T> download(const T *gpu, size_t count)
{
    std::vector<T> values(count + 1);
    if (gpu && count)
        CHECK_EQUAL(cudaMemcpy(values.data(), gpu, count * sizeof(T), cudaMemcpyDefault),
                    cudaSuccess);
    return values;
}

struct matrix {
    mirrored<char> values;
    mirrored<float> scales;
    shmemx_rows_t host, gpu;

    matrix(size_t count, size_t hidden, shmemx_row_type_t type, size_t each)
        : values(count * hidden * size_t(formats[type].bytes)), scales(count * each),
          host{values.host.data(), count, hidden, type, each ? scales.host.data() : nullptr, each},
          gpu{values.gpu, count, hidden, type, each ? scales.gpu : nullptr, each}
    {
    }

    void upload() const { values.upload(), scales.upload(); }

    void check_both_agree() const
    {
        CHECK(download(values.gpu, values.host.size() - 1) == values.host);
        CHECK(download(scales.gpu, scales.host.size() - 1) == scales.host);
    }
};

static void check_tables(const model &layer, const model_row *list, size_t count,
                         shmemx_cuda_routing_t routing)
{
    size_t entries = count * size_t(layer.attr.layout == SHMEMX_MOE_FLAT ? layer.top : 1),
           groups = size_t(routing->local_experts);
    CHECK_EQUAL(download(routing->rows, 1)[0], count);
    auto counts = download(routing->counts, groups), starts = download(routing->starts, groups + 1);
    auto experts = download(routing->experts, entries), slots = download(routing->slots, count);
    auto weights = download(routing->weights, entries);
    shmemx_routing copy{routing->tokens,        count,          layer.top,
                        routing->local_experts, counts.data(),  starts.data(),
                        experts.data(),         weights.data(), slots.data()};
    CHECK_EQUAL(wrong_routed(&layer, shmem_my_pe(), list, count, &copy), -1);
}

/* PE 0 repeats a dispatch while PE 1 is in barriers, so the last signature is the expected one. */
static void dispatch_alone(shmemx_cuda_routing_t gpu, const matrix &rows, const matrix &tokens)
{
    if (shmem_my_pe() == 0)
        shmemx_cuda_moe_dispatch(gpu, &rows.gpu, &tokens.gpu, nullptr);
    for (int i = 0; makes("barrier") && i < 100; i++)
        shmemx_cuda_barrier(SHMEM_TEAM_WORLD, nullptr);
    cudaDeviceSynchronize();
    shmem_global_exit(0);
}

/* Forward, and then backward: with no weights. */
static void exchange(const model &layer, const model_row *list, shmemx_routing_t cpu,
                     shmemx_cuda_routing_t gpu)
{
    int me = shmem_my_pe();
    size_t hidden = layer.hidden * (makes("hidden") ? 2 : 1);
    matrix tokens(cpu->tokens, hidden, layer.type, layer.scales),
        rows(cpu->rows, hidden, layer.type, layer.scales),
        sums(cpu->tokens, hidden, layer.sum_type, 0),
        addend(cpu->tokens, hidden, layer.sum_type, 1);
    mirrored<float> weights(cpu->rows);
    for (size_t token = 0; token < cpu->tokens; token++) {
        fill_row(&tokens.host, token, token_seed(&layer, me, token));
        fill_row(&addend.host, token, ~token_seed(&layer, me, token));
    }
    tokens.upload(), addend.upload();
    rows.gpu.count -= makes("room");
    CHECK(!shmemx_cuda_moe_dispatch(gpu, &rows.gpu, &tokens.gpu, nullptr));
    CHECK_EQUAL(cudaDeviceSynchronize(), cudaSuccess);
    if (!strcmp(mistake, "barrier"))
        dispatch_alone(gpu, rows, tokens);
    CHECK(!shmemx_moe_dispatch(cpu, &rows.host, &tokens.host, nullptr));
    CHECK_EQUAL(wrong_dispatched(&layer, list, cpu->rows, &rows.host), -1);
    rows.check_both_agree();
    for (size_t row = 0; row < cpu->rows; row++) {
        fill_row(&rows.host, row, result_seed(&layer, list[row], me));
        weights.host[row] = model_weight(&layer, list[row].home, list[row].token, list[row].slot);
    }
    rows.upload(), weights.upload();
    for (bool weighted : {true, false}) {
        CHECK(!shmemx_cuda_moe_combine(gpu, &sums.gpu, &rows.gpu, weighted ? weights.gpu : nullptr,
                                       layer.has_addend ? &addend.gpu : nullptr, nullptr));
        CHECK(!shmemx_moe_combine(cpu, &sums.host, &rows.host,
                                  weighted ? weights.host.data() : nullptr,
                                  layer.has_addend ? &addend.host : nullptr, nullptr));
        CHECK_EQUAL(wrong_combined(&layer, me, weighted, &sums.host), -1);
        sums.check_both_agree();
    }
}

static void run_layer(const model &layer)
{
    int me = shmem_my_pe();
    size_t tokens = layer.tokens[me], top = size_t(layer.top);
    mirrored<int64_t> experts(tokens * top);
    mirrored<float> weights(tokens * top);
    for (size_t i = 0; i < tokens * top; i++) {
        experts.host[i] = model_choice(&layer, me, i / top, int(i % top));
        weights.host[i] = model_weight(&layer, me, i / top, int(i % top));
    }
    shmemx_moe_t moe;
    shmemx_routing_t cpu;
    CHECK(!shmemx_moe_create(SHMEM_TEAM_WORLD, &layer.attr, &moe));
    CHECK(!shmemx_moe_route(moe, experts.host.data(), weights.host.data(), tokens, layer.top, &cpu,
                            nullptr));
    experts.host[0] = makes("expert") ? 99 : experts.host[0];
    experts.upload(), weights.upload();

    /* The stage is small, so that a batch has several windows. */
    shmemx_cuda_moe_capacity_t capacity{24, layer.top,
                                        makes("capacity") ? 1 : layer.seed % 2 * cpu->rows,
                                        size_t(layer.members) * 6000};
    shmemx_cuda_moe_t on_gpu;
    shmemx_cuda_routing_t gpu;
    CHECK(!shmemx_cuda_moe_create(SHMEM_TEAM_WORLD, &layer.attr, &capacity, &on_gpu));
    CHECK(!shmemx_cuda_routing_create(on_gpu, &gpu));
    CHECK(!shmemx_cuda_moe_route(gpu, experts.gpu, weights.gpu, tokens, nullptr));
    static model_row list[ROWS_MOST];
    check_tables(layer, list, model_rows(&layer, me, list), gpu);
    exchange(layer, list, cpu, gpu);
    settle();
    shmemx_cuda_routing_destroy(gpu);
    shmemx_cuda_moe_destroy(on_gpu);
    shmemx_routing_destroy(cpu);
    shmemx_moe_destroy(moe);
}

int main(int argc, char **argv)
{
    start_gpu();
    mistake = argc > 1 ? argv[1] : "";
    int pes[MEMBERS_MOST];
    for (int pe = 0; pe < MEMBERS_MOST; pe++)
        pes[pe] = pe;
    for (int round = 0; round < SKEWS; round++) {
        model layer{};
        model_place(&layer, pes, shmem_n_pes());
        model_draw(&layer, mix(uint64_t(round), uint64_t(shmem_n_pes())), round, 100);
        /* Whole vectors have a path of their own. */
        if (round % 3 == 0 && !layer.scales)
            layer.hidden = (layer.hidden + 7) / 8 * 8;
        run_layer(layer);
    }
    shmem_finalize();
}
