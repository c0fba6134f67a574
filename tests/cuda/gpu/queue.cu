/* Seeded phases of a queue in kernels. An item's way follows from its value, so the host can work
 * out which items its PE must get. */
#include "support.cuh"

#include <isomem/queue.cuh>

using u64 = unsigned long long;
constexpr unsigned blocks = 2, threads = 8;

struct item {
    u64 value;
    unsigned hops;
};

struct plan {
    unsigned seed, items, hops; /* the items are those of one thread */
    bool all_to_one;
};

__host__ __device__ inline u64 mix(u64 bits)
{
    bits = (bits ^ bits >> 32 ^ 0x5eed) * 0xd6e8feb86659fd93U;
    return bits ^ bits >> 29;
}

__host__ __device__ inline item first_item(plan how, int pe, size_t thread, unsigned index)
{
    return {mix(u64{how.seed} << 48 | u64(pe) << 32 | thread << 16 | index), how.hops};
}

__host__ __device__ inline int target_of(plan how, item it, int npes)
{
    return how.all_to_one ? npes - 1 : int(it.value % u64(npes));
}

/* A thread passes on what it pops, and holds at most one item for which there was no room. */
__global__ void pass_on(unsigned *failed, shmemx::queue<item> queue, plan how, u64 *tally)
{
    int npes = queue.members.size, status = 0;
    unsigned started = 0;
    bool holds = false;
    item held{};
    do {
        for (; started < how.items; started++) {
            item it = first_item(how, queue.me, shmemx::grid::rank(), started);
            if (!shmemx::queue_push(queue, it, target_of(how, it, npes)))
                break;
        }
        while ((!holds || shmemx::queue_push(queue, held, target_of(how, held, npes))) &&
               (holds = shmemx::queue_pop(queue, &held))) {
            EXPECT(target_of(how, held, npes) == queue.me);
            atomicAdd(&tally[0], u64{1});
            atomicAdd(&tally[1], mix(held.value));
            holds = held.hops > 0;
            held = {mix(held.value), held.hops - 1};
        }
    } while ((status = shmemx::queue_finish(queue)) > 0);
    EXPECT(status == 0 && !holds && started == how.items);
}

static void check_phase(const shmemx::queue<item> &queue, plan how)
{
    gpu_array<u64> tally(2);
    run(pass_on, blocks, threads, queue, how, tally.data);
    u64 count = 0, sum = 0;
    for (int pe = 0; pe < queue.members.size; pe++) {
        for (unsigned i = 0; i < blocks * threads * how.items; i++) {
            item it = first_item(how, pe, i / how.items, i % how.items);
            for (unsigned hop = 0; hop <= how.hops; hop++, it.value = mix(it.value))
                if (target_of(how, it, queue.members.size) == queue.me)
                    count++, sum += mix(it.value);
        }
    }
    std::vector<u64> got = tally.read();
    CHECK_EQUAL(got[0], count);
    CHECK(got[1] == sum);
}

/* Nobody pops at first, so the queue jams. All its items are still there. */
__global__ void jam(unsigned *failed, shmemx::queue<item> queue)
{
    int next = (queue.me + 1) % queue.members.size, status = 1;
    unsigned pushed = 0, popped = 0;
    for (; status == 1; status = shmemx::queue_finish(queue))
        while (shmemx::queue_push(queue, item{}, next))
            pushed++;
    EXPECT(status == -ENOSPC && pushed == 2 * queue.capacity);
    do {
        for (item it{}; shmemx::queue_pop(queue, &it);)
            popped++;
    } while ((status = shmemx::queue_finish(queue)) > 0);
    EXPECT(status == 0 && popped == pushed);
}

int main()
{
    start_gpu();
    int npes = shmem_n_pes();
    shmemx::queue<item> small, large, of_half;
    CHECK(!shmemx::queue_create(SHMEM_TEAM_WORLD, 19, &small));
    CHECK(!shmemx::queue_create(SHMEM_TEAM_WORLD, 200, &large));
    check_phase(small, {1, 0, 0, false});
    check_phase(small, {2, 5, 0, false});
    check_phase(small, {3, 3, 0, true});
    check_phase(large, {4, 2, 3, false});
    run(jam, 1, 1, small);

    /* The even PEs have one team, and the odd ones another. */
    shmem_team_t row, column;
    CHECK(!shmem_team_split_2d(SHMEM_TEAM_WORLD, npes < 2 ? 1 : 2, nullptr, 0, &row, nullptr, 0,
                               &column));
    CHECK(!shmemx::queue_create(column, 50, &of_half));
    check_phase(of_half, {5, 1, 1, false});
    for (const auto &queue : {small, large, of_half})
        shmemx::queue_destroy(queue);
    shmem_finalize();
}
