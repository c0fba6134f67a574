/* A layer of a mixture of experts, on one machine or several. Each token goes to the two experts
 * that its gate chooses, and comes back as the weighted sum of their results. The host learns none
 * of the routing, so it captures the layer once, as a CUDA graph, and replays that for each batch.
 */
#include <isomem/moe.cuh>

#include <cmath>
#include <cstdio>
#include <cstdlib>

constexpr int tokens = 32, hidden = 64, top = 2, experts_per_pe = 2, steps = 3;

struct row {
    float values[hidden];
};

struct batch {
    row input[tokens], output[tokens];
    int64_t experts[tokens][top];
    float weights[tokens][top];
};

/* A stand-in for a learned gate, which depends on the token's values. */
__host__ __device__ int expert_of(const row &token, int slot, int experts)
{
    return (int(token.values[0]) + slot * int(token.values[1])) % experts;
}

__host__ __device__ float weight_of(int slot) { return slot ? 0.25F : 0.75F; }

__host__ __device__ float expert(int number, float value)
{
    return fmaxf(0, value * float(number + 1) - 50);
}

__global__ void gate(batch *own, int experts)
{
    int token = int(blockIdx.x), slot = int(threadIdx.x);
    own->experts[token][slot] = expert_of(own->input[token], slot, experts);
    own->weights[token][slot] = weight_of(slot);
}

/* The rows lie expert by expert, and each block runs one of this PE's. */
__global__ void run_experts(row *rows, const int64_t *starts, int first_expert)
{
    for (int64_t at = starts[blockIdx.x]; at < starts[blockIdx.x + 1]; at++)
        rows[at].values[threadIdx.x] =
            expert(first_expert + int(blockIdx.x), rows[at].values[threadIdx.x]);
}

/* The values are small integers, so every sum is exact. */
static bool is_right(const batch &done, int experts)
{
    for (int token = 0; token < tokens; token++) {
        const row &input = done.input[token];
        for (int i = 0; i < hidden; i++) {
            float sum = 0;
            for (int slot = 0; slot < top; slot++)
                sum += weight_of(slot) * expert(expert_of(input, slot, experts), input.values[i]);
            if (done.output[token].values[i] != sum)
                return false;
        }
    }
    return true;
}

static void must(int status)
{
    if (status)
        shmem_global_exit(1);
}

static shmemx_rows_t rows_at(row *rows, size_t count)
{
    return {rows, count, hidden, SHMEMX_ROW_FLOAT, nullptr, 0};
}

int main()
{
    shmem_init();
    int me = shmem_my_pe(), experts = experts_per_pe * shmem_n_pes();
    must(shmemx_cuda_init(SHMEMX_CUDA_ANY_DEVICE, 4 << 20));
    size_t most_rows = size_t(shmem_n_pes()) * tokens * top;
    shmemx_moe_attr_t attr = {experts, nullptr, SHMEMX_MOE_GROUPED, 0};
    shmemx_cuda_moe_capacity_t capacity = {tokens, top, most_rows, 1 << 20};
    shmemx_cuda_moe_t moe;
    shmemx_cuda_routing_t routing;
    must(shmemx_cuda_moe_create(SHMEM_TEAM_WORLD, &attr, &capacity, &moe));
    must(shmemx_cuda_routing_create(moe, &routing));

    batch *own;
    row *arrived;
    cudaStream_t stream;
    must(cudaMalloc(&own, sizeof *own));
    must(cudaMalloc(&arrived, most_rows * sizeof(row)));
    must(cudaStreamCreate(&stream));
    shmemx_rows_t input = rows_at(own->input, tokens), output = rows_at(own->output, tokens),
                  rows = rows_at(arrived, most_rows);

    cudaGraph_t graph;
    cudaGraphExec_t layer;
    must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    gate<<<tokens, top, 0, stream>>>(own, experts);
    must(shmemx_cuda_moe_route(routing, *own->experts, *own->weights, tokens, stream));
    must(shmemx_cuda_moe_dispatch(routing, &rows, &input, stream));
    run_experts<<<experts_per_pe, hidden, 0, stream>>>(arrived, routing->starts,
                                                       experts_per_pe * me);
    must(shmemx_cuda_moe_combine(routing, &output, &rows, routing->weights, nullptr, stream));
    must(cudaStreamEndCapture(stream, &graph));
    must(cudaGraphInstantiate(&layer, graph, 0));

    static batch on_host;
    bool right = true;
    unsigned state = me + 1;
    for (int step = 0; step < steps; step++) {
        for (row &token : on_host.input)
            for (float &value : token.values)
                value = float(rand_r(&state) % 100);
        must(cudaMemcpy(own, &on_host, sizeof on_host, cudaMemcpyDefault) ||
             cudaGraphLaunch(layer, stream) || cudaStreamSynchronize(stream) ||
             cudaMemcpy(&on_host, own, sizeof on_host, cudaMemcpyDefault));
        right &= is_right(on_host, experts);
    }
    printf("[%s] PE %d: %d steps of %d tokens among %d experts\n", right ? "SUCCESS" : "FAILED", me,
           steps, tokens, experts);
    shmemx_cuda_routing_destroy(routing);
    shmemx_cuda_moe_destroy(moe);
    shmem_finalize();
    return !right;
}
