/* Seeded layers on the GPU, against the model and against the CPU's calls, to the bit. An argument
 * gives the number of replayed layers, or names a mistake for PE 1 to make instead. With a second
 * one, errors are returned. */
#include "../../experts/model.h"
#include "support.cuh"

/* A program's own names may be those of the header's insides. */
struct expert;
struct member;
struct tables;
extern int threads, route, check;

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

    /* The first row starts `skip` values into the memory. */
    matrix(size_t count, size_t hidden, shmemx_row_type_t type, size_t each, size_t skip = 0)
        : values((skip + count * hidden) * size_t(formats[type].bytes)),
          scales(count * each), host{values.host.data() + skip * size_t(formats[type].bytes),
                                     count,
                                     hidden,
                                     type,
                                     each ? scales.host.data() : nullptr,
                                     each},
          gpu{values.gpu + skip * size_t(formats[type].bytes),
              count,
              hidden,
              type,
              each ? scales.gpu : nullptr,
              each}
    {
    }

    void fill(uint64_t seed) const
    {
        for (size_t row = 0; row < host.count; row++)
            fill_row(&host, row, mix(seed, row));
        upload();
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
    shmemx_routing copy{layer.tokens[shmem_my_pe()],
                        count,
                        layer.top,
                        routing->local_experts,
                        counts.data(),
                        starts.data(),
                        experts.data(),
                        weights.data(),
                        slots.data()};
    CHECK_EQUAL(wrong_routed(&layer, shmem_my_pe(), list, count, &copy), -1);
}

/* Forward, and then backward: with no weights. */
static void exchange(const model &layer, const model_row *list, shmemx_routing_t cpu,
                     shmemx_cuda_routing_t gpu)
{
    int me = shmem_my_pe();
    size_t hidden = layer.hidden;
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
    CHECK(!shmemx_cuda_moe_dispatch(gpu, &rows.gpu, &tokens.gpu, nullptr));
    CHECK_EQUAL(cudaDeviceSynchronize(), cudaSuccess);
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
    experts.upload(), weights.upload();

    /* The stage is small, so that a batch has several windows. */
    shmemx_cuda_moe_capacity_t capacity{24, layer.top, layer.seed % 2 * cpu->rows,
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

/* ---- Graphs, teams, and routings that are live together ---- */

static uint64_t draw(uint64_t &state, uint64_t limit) { return (state = mix(state, 1)) % limit; }

/* Some tokens' choices, and their routing on the CPU. */
struct batch {
    size_t tokens;
    int top;
    mirrored<int64_t> experts;
    mirrored<float> weights;
    shmemx_routing_t cpu = nullptr;

    batch(size_t count, int slots)
        : tokens(count), top(slots), experts(count * size_t(top)), weights(count * size_t(top))
    {
    }
    ~batch() { shmemx_routing_destroy(cpu); }

    void choose(shmemx_moe_t moe, int expert_count, uint64_t seed)
    {
        for (size_t i = 0; i < tokens * size_t(top); i++) {
            experts.host[i] = int64_t(mix(seed, i) % uint64_t(expert_count + 1)) - 1;
            weights.host[i] = factor_of(seed, i);
        }
        experts.upload(), weights.upload();
        CHECK(!cudaDeviceSynchronize());
        shmemx_routing_destroy(cpu);
        CHECK(!shmemx_moe_route(moe, experts.host.data(), weights.host.data(), tokens, top, &cpu,
                                nullptr));
    }

    int route(shmemx_cuda_routing_t gpu, cudaStream_t stream) const
    {
        return shmemx_cuda_moe_route(gpu, experts.gpu, weights.gpu, tokens, stream);
    }
};

/* Each buffer has a spare row, which must stay as it is. The sums are added in place. */
static void compare(const model &layer, const batch &routed, shmemx_cuda_routing_t gpu,
                    uint64_t &own)
{
    matrix tokens(routed.tokens + 1, layer.hidden, layer.type, layer.scales, draw(own, 2)),
        rows(routed.cpu->rows + 1, layer.hidden, layer.type, layer.scales, draw(own, 2) * 3),
        sums(routed.tokens + 1, layer.hidden, layer.sum_type, 0, draw(own, 2) * 5);
    tokens.fill(own), rows.fill(own + 1), sums.fill(own + 2);
    tokens.gpu.count -= draw(own, 2);
    bool is_flat = layer.attr.layout == SHMEMX_MOE_FLAT;
    CHECK(!shmemx_cuda_moe_dispatch(gpu, &rows.gpu, &tokens.gpu, nullptr));
    CHECK(!shmemx_cuda_moe_combine(gpu, &sums.gpu, &rows.gpu, is_flat ? nullptr : gpu->weights,
                                   &sums.gpu, nullptr));
    CHECK(!shmemx_moe_dispatch(routed.cpu, &rows.host, &tokens.host, nullptr));
    CHECK(!shmemx_moe_combine(routed.cpu, &sums.host, &rows.host,
                              is_flat ? nullptr : routed.cpu->weights, &sums.host, nullptr));
    rows.check_both_agree(), sums.check_both_agree();
}

/* Two graphs fill one routing with different numbers of tokens, while another routing is live. */
static void replay(const model &layer, shmem_team_t team, shmemx_cuda_moe_t on_gpu, int top,
                   size_t most)
{
    uint64_t own = mix(layer.seed, uint64_t(shmem_my_pe()));
    batch batches[] = {{most, top}, {draw(own, most), top}}, beside{draw(own, most), top};
    shmemx_moe_t moe;
    shmemx_cuda_routing_t replayed, other;
    cudaStream_t stream;
    cudaGraphExec_t graphs[2];
    CHECK(!shmemx_moe_create(team, &layer.attr, &moe) && !cudaStreamCreate(&stream));
    /* As a library has that is loaded after shmemx_cuda_init(). */
    shmemx::detail::registration late;
    CHECK(!shmemx_cuda_routing_create(on_gpu, &replayed));
    CHECK(!shmemx_cuda_routing_create(on_gpu, &other));
    for (int i = 0; i < 2; i++) {
        cudaGraph_t graph = nullptr;
        CHECK(!cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        CHECK(!batches[i].route(replayed, stream) && !cudaStreamEndCapture(stream, &graph));
        CHECK(!cudaGraphInstantiate(&graphs[i], graph, 0) && !cudaGraphDestroy(graph));
    }
    beside.choose(moe, layer.attr.experts, own);
    CHECK(!beside.route(other, stream));
    for (int i : {0, 1}) {
        batches[i].choose(moe, layer.attr.experts, mix(own, 2));
        CHECK(!cudaGraphLaunch(graphs[i], stream));
        compare(layer, batches[i], replayed, own);
    }
    compare(layer, beside, other, own);
    CHECK(!cudaGraphExecDestroy(graphs[0]) && !cudaGraphExecDestroy(graphs[1]) &&
          !cudaStreamDestroy(stream));
    shmemx_cuda_routing_destroy(replayed);
    shmemx_cuda_routing_destroy(other);
    shmemx_moe_destroy(moe);
}

/* The teams are: all PEs backwards, all but the first, and the even and the odd ones. */
static void replay_on_team(int round)
{
    int count = shmem_n_pes();
    shmem_team_t team, across = SHMEM_TEAM_INVALID;
    if (round % 3 == 0 || count == 1)
        shmem_team_split_strided(SHMEM_TEAM_WORLD, count - 1, -1, count, nullptr, 0, &team);
    else if (round % 3 == 1)
        shmem_team_split_strided(SHMEM_TEAM_WORLD, 1, 1, count - 1, nullptr, 0, &team);
    else
        shmem_team_split_2d(SHMEM_TEAM_WORLD, 2, nullptr, 0, &across, nullptr, 0, &team);
    model layer{};
    layer.members = std::max(shmem_team_n_pes(team), 1);
    model_draw(&layer, mix(uint64_t(round), uint64_t(count) + 100), EVEN, 40);
    int top = round % 4 == 1 ? SHMEMX_CUDA_MOE_TOP_MAX : layer.top;
    /* Later rounds have more choices than one warp takes. */
    size_t most = round < 3 ? 5 : 1 + mix(layer.seed, 0) % size_t(700 / top);
    shmemx_cuda_moe_capacity_t capacity{most, top, 0, size_t(layer.members) * 1001};
    shmemx_cuda_moe_t on_gpu;
    CHECK(!shmemx_cuda_moe_create(team, &layer.attr, &capacity, &on_gpu));
    if (team != SHMEM_TEAM_INVALID)
        replay(layer, team, on_gpu, top, most);
    shmemx_cuda_moe_destroy(on_gpu);
    shmem_team_destroy(team);
    shmem_team_destroy(across);
}

/* ---- Mistakes ---- */

/* Each PE has an expert, and two tokens whose four slots all choose PE 1's. */
struct small_layer {
    shmemx_moe_attr_t attr{shmem_n_pes(), nullptr, SHMEMX_MOE_GROUPED, 0};
    size_t count = 4 * size_t(shmem_n_pes());
    shmemx_cuda_moe_capacity_t capacity{2, 2, count - makes("capacity"), 4096};
    shmemx_cuda_moe_t moe;
    shmemx_cuda_routing_t routings[2];
    batch chosen{2, 2};
    matrix tokens{2, 8, SHMEMX_ROW_FLOAT, 1}, rows{count, 8, SHMEMX_ROW_FLOAT, 1},
        sums{2, 8, SHMEMX_ROW_FLOAT, 0};

    small_layer()
    {
        chosen.experts.host = {1, 1, makes("expert") ? int64_t{1} << 32 : 1, 1, 0};
        chosen.experts.upload();
        CHECK(!shmemx_cuda_moe_create(SHMEM_TEAM_WORLD, &attr, &capacity, &moe));
        for (shmemx_cuda_routing_t &routing : routings)
            CHECK(!shmemx_cuda_routing_create(moe, &routing));
    }
};

/* What the host can see is refused, and the job goes on. */
static void refuse()
{
    small_layer layer;
    shmemx_cuda_routing_t routing = layer.routings[0];
    auto dispatch = [&](shmemx_rows_t dest, shmemx_rows_t source) {
        return shmemx_cuda_moe_dispatch(routing, &dest, &source, nullptr);
    };
    auto combine = [&](const float *weights, shmemx_rows_t addend) {
        return shmemx_cuda_moe_combine(routing, &layer.sums.gpu, &layer.rows.gpu, weights, &addend,
                                       nullptr);
    };
    auto with_scales = [](shmemx_rows_t rows, void *scales) {
        rows.scales = static_cast<float *>(scales);
        return rows;
    };
    const batch &chosen = layer.chosen;
    const shmemx_rows_t &tokens = layer.tokens.gpu, &rows = layer.rows.gpu;
    matrix wide(1, 1024, SHMEMX_ROW_FLOAT, 0), wide_too(1, 1024, SHMEMX_ROW_FLOAT, 0);
    shmemx_cuda_moe_t moe;
    layer.capacity.tokens += size_t(shmem_my_pe());
    for (int status : {
             shmemx_cuda_moe_create(SHMEM_TEAM_WORLD, &layer.attr, &layer.capacity, &moe),
             shmemx_cuda_moe_route(routing, chosen.experts.gpu, nullptr, 3, nullptr),
             shmemx_cuda_moe_route(routing, chosen.experts.host.data(), nullptr, 2, nullptr),
             shmemx_cuda_moe_route(routing, chosen.experts.gpu, chosen.weights.host.data(), 2,
                                   nullptr),
             dispatch(wide.gpu, wide_too.gpu),
             dispatch(rows, layer.tokens.host),
             dispatch(rows, with_scales(tokens, layer.tokens.host.scales)),
             dispatch(rows, with_scales(tokens, reinterpret_cast<char *>(tokens.scales) + 1)),
             dispatch(rows, with_scales(tokens, rows.scales)),
             dispatch(with_scales(rows, rows.values), tokens),
             combine(chosen.weights.host.data(), tokens),
             combine(static_cast<float *>(layer.sums.gpu.values), tokens),
             combine(nullptr, with_scales(tokens, layer.sums.gpu.values)),
         })
        CHECK_EQUAL(status, -EINVAL);
    settle();
    for (shmemx_cuda_routing_t each : layer.routings)
        shmemx_cuda_routing_destroy(each);
    shmemx_cuda_moe_destroy(layer.moe);
}

static void stay_in_barriers_if(const char *name)
{
    for (int i = 0; makes(name) && i < 100; i++)
        shmemx_cuda_barrier(SHMEM_TEAM_WORLD, nullptr);
    if (makes(name))
        cudaDeviceSynchronize();
}

/* Returns only if the instance has failed. */
static void make_mistake()
{
    small_layer layer;
    /* An earlier failure could reach a PE while it is still making the layer. */
    static int ready;
    shmem_int_atomic_inc(&ready, 1);
    if (shmem_my_pe() == 1)
        shmem_int_wait_until(&ready, SHMEM_CMP_EQ, shmem_n_pes());
    shmemx_cuda_routing_t routing = layer.routings[0];
    shmemx_rows_t tokens = layer.tokens.gpu, rows = layer.rows.gpu, sums = layer.sums.gpu;
    tokens.count -= makes("tokens"), rows.count -= makes("room"), sums.count -= makes("sums");
    tokens.hidden = rows.hidden = sums.hidden = makes("hidden") ? 4 : 8;
    stay_in_barriers_if("no_route");
    if (!makes("missing")) {
        CHECK(!layer.chosen.route(layer.routings[makes("routing")], nullptr));
        CHECK(!shmemx_cuda_moe_dispatch(routing, &rows, &tokens, nullptr));
        /* The last signature is the one that the others expect next. */
        stay_in_barriers_if("barrier");
        CHECK(!shmemx_cuda_moe_dispatch(routing, &rows, &tokens, nullptr));
        CHECK(!shmemx_cuda_moe_combine(routing, &sums, &rows, nullptr, nullptr, nullptr));
    } else {
        shmem_int_wait_until(&ready, SHMEM_CMP_EQ, -1);
    }
    CHECK_EQUAL(cudaDeviceSynchronize(), cudaSuccess);
    /* The program's own kernels go by these, so they may not lead out of a buffer. */
    for (const int64_t *table : {routing->rows, routing->counts, routing->starts + 1})
        CHECK(size_t(download(table, 1)[0]) <= rows.count - makes("capacity"));
    puts("the program goes on");
    CHECK_EQUAL(shmemx_instance_status(), strcmp(mistake, "no_route") ? -EINVAL : -EPROTO);
}

int main(int argc, char **argv)
{
    shmemx_init_attr_t attr{};
    attr.flags = argc > 2 ? SHMEMX_INIT_RETURN_ERRORS : 0;
    CHECK(!shmemx_init_attr(&attr) && !shmemx_cuda_init(SHMEMX_CUDA_ANY_DEVICE, 16 << 20));
    int replays = argc > 1 ? atoi(argv[1]) : 0;
    if (argc > 1 && !replays) {
        mistake = argv[1];
        make_mistake();
    }
    if (replays && shmem_n_pes() > 1)
        refuse();
    for (int round = 0; round < replays; round++)
        replay_on_team(round);
    int pes[MEMBERS_MOST];
    for (int pe = 0; pe < MEMBERS_MOST; pe++)
        pes[pe] = pe;
    for (int round = 0; argc == 1 && round < SKEWS; round++) {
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
