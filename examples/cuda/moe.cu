/* A layer of a mixture of experts, in one kernel, on one machine or several. Each PE has some
 * tokens and one expert. A token goes to the two experts that its gate chooses, and comes back as
 * the weighted sum of their results. The host learns none of the routing.
 *
 * Block b of each PE deals with PE b: it dispatches the tokens for b's expert, computes on those
 * that came from b, and sends the results back. */
#include <shmem.h>
#include <shmemx_cuda.cuh>

#include <cmath>
#include <cstdio>
#include <cstdlib>

constexpr int tokens = 64, hidden = 128, chosen = 2, threads = 64, steps = 3;

struct row {
    float values[hidden];
};

/* What one PE keeps for one other. It is symmetric, so that the other can write to it. */
struct lane {
    row outgoing[tokens * chosen], incoming[tokens * chosen], returned[tokens * chosen];
    uint64_t dispatched; /* the step in the upper half, and the count of rows in the lower */
    uint64_t combined;   /* the step */
};

/* This PE's own. */
struct batch {
    row input[tokens], output[tokens];
    int places[tokens][chosen]; /* each choice's row in the lane of its expert */
};

/* A stand-in for a learned gate, which depends on the token's values. */
__host__ __device__ int expert_of(const row &token, int choice, int experts)
{
    return (int(token.values[0]) + choice * int(token.values[1])) % experts;
}

__host__ __device__ float weight_of(int choice) { return choice ? 0.25F : 0.75F; }

__host__ __device__ float expert(int number, const row &token, int i)
{
    return fmaxf(0, token.values[i] * float(number + 1) - token.values[(i + 1) % hidden]);
}

__global__ void layer(lane *lanes, batch *own, uint64_t step)
{
    using namespace shmemx;
    int me = my_pe(), peer = int(blockIdx.x), first = int(threadIdx.x);
    lane &ours = lanes[peer], &theirs = lanes[me]; /* the second names our lane on the peer */

    /* Dispatch: one put for all of an expert's tokens, whose signal carries their count. */
    int count = 0;
    for (int token = 0; token < tokens; token++) {
        for (int choice = 0; choice < chosen; choice++) {
            if (expert_of(own->input[token], choice, n_pes()) != peer)
                continue;
            for (int i = first; i < hidden; i += threads)
                ours.outgoing[count].values[i] = own->input[token].values[i];
            if (first == 0)
                own->places[token][choice] = count;
            count++;
        }
    }
    put_signal<block>(theirs.incoming, ours.outgoing, count, &theirs.dispatched, step << 32 | count,
                      SHMEM_SIGNAL_SET, peer);

    /* Compute, as soon as this one peer's tokens are here. */
    wait_until<block>(&ours.dispatched, SHMEM_CMP_GE, step << 32);
    count = int(uint32_t(ours.dispatched));
    for (int i = first; i < count * hidden; i += threads)
        ours.outgoing[i / hidden].values[i % hidden] =
            expert(me, ours.incoming[i / hidden], i % hidden);
    put_signal<block>(theirs.returned, ours.outgoing, count, &theirs.combined, step,
                      SHMEM_SIGNAL_SET, peer);

    /* Combine, once this PE's blocks have all had their answers. */
    wait_until<block>(&ours.combined, SHMEM_CMP_EQ, step);
    barrier<grid>({me, 1, 1});
    for (int i = int(grid::rank()); i < tokens * hidden; i += int(grid::size())) {
        int token = i / hidden;
        float sum = 0;
        for (int choice = 0; choice < chosen; choice++) {
            const lane &from = lanes[expert_of(own->input[token], choice, n_pes())];
            sum += weight_of(choice) * from.returned[own->places[token][choice]].values[i % hidden];
        }
        own->output[token].values[i % hidden] = sum;
    }
}

/* The values are small integers, so every sum is exact. */
static bool is_right(const batch &done, int experts)
{
    for (int token = 0; token < tokens; token++) {
        const row &input = done.input[token];
        for (int i = 0; i < hidden; i++) {
            float sum = 0;
            for (int choice = 0; choice < chosen; choice++)
                sum += weight_of(choice) * expert(expert_of(input, choice, experts), input, i);
            if (done.output[token].values[i] != sum)
                return false;
        }
    }
    return true;
}

int main()
{
    shmem_init();
    int me = shmem_my_pe(), npes = shmem_n_pes();
    size_t lane_bytes = npes * sizeof(lane);
    if (shmemx_cuda_init(SHMEMX_CUDA_ANY_DEVICE, lane_bytes + sizeof(batch) + 4096))
        return 1;
    auto *lanes = static_cast<lane *>(shmemx_cuda_malloc(lane_bytes));
    auto *own = static_cast<batch *>(shmemx_cuda_malloc(sizeof(batch)));
    if (!lanes || !own || cudaMemset(lanes, 0, lane_bytes) || cudaDeviceSynchronize())
        return 1;
    shmem_barrier_all(); /* all signals are clear before any is set */

    static batch on_host;
    bool right = true;
    unsigned state = me + 1;
    for (int step = 1; step <= steps; step++) {
        for (row &token : on_host.input)
            for (float &value : token.values)
                value = float(rand_r(&state) % 100);
        if (cudaMemcpy(own, &on_host, sizeof on_host, cudaMemcpyDefault) ||
            shmemx::launch(layer, npes, threads, 0, nullptr, lanes, own, step) ||
            cudaDeviceSynchronize() || cudaMemcpy(&on_host, own, sizeof on_host, cudaMemcpyDefault))
            shmem_global_exit(1);
        right &= is_right(on_host, npes);
    }
    printf("[%s] PE %d: %d steps of %d tokens among %d experts\n", right ? "SUCCESS" : "FAILED", me,
           steps, tokens, npes);
    shmem_finalize();
    return !right;
}
