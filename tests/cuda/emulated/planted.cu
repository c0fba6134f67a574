/* Mistakes for the checker, each with a mended twin, on two PEs. The first argument names one, and
 * a second one mends it. A comment of cases' names marks each line that their reports must give. */
#include "../gpu/support.cuh"

#include <cooperative_groups.h>
#include <cuda/atomic>
#include <string>

using namespace shmemx;

constexpr int count = 64;

struct job {
    bool mended;
    int *data, *other, *plain;
    uint64_t *flag;
};

#define KERNEL(name) static __global__ void name([[maybe_unused]] job j)
#define T int(threadIdx.x)

/* clang-format off */
KERNEL(no_syncthreads)
{
    __shared__ int tile[count];
    tile[T] = T; /* no_syncthreads */
    if (j.mended) __syncthreads();
    j.data[T] = tile[count - 1 - T]; /* no_syncthreads */
}

KERNEL(no_syncwarp)
{
    __shared__ int tile[count];
    tile[T] = T; /* no_syncwarp */
    if (j.mended) __syncwarp();
    j.data[T] = tile[T ^ 1]; /* no_syncwarp */
}

KERNEL(other_warp)
{
    j.other[T] = T; /* other_warp */
    j.mended ? __syncthreads() : __syncwarp();
    j.data[T] = j.other[T ^ 32]; /* other_warp */
}

KERNEL(plain_add)
{
    if (j.mended) atomicAdd(j.data, 1);
    else *j.data += 1; /* plain_add */
}

KERNEL(block_atomic)
{
    j.mended ? atomicAdd(j.data, 1) : atomicAdd_block(j.data, 1); /* block_atomic */
}

KERNEL(device_atomic)
{
    j.mended ? atomicAdd_system(ptr(j.data, 0), 1) : atomicAdd(ptr(j.data, 0), 1); /* device_atomic */
}

static __device__ void fence_of(int scope)
{
    if (scope == 1) __threadfence_block();
    if (scope == 2) __threadfence();
    if (scope == 3) __threadfence_system();
}

/* Between two blocks, or two PEs. */
template <int Release, int Acquire, bool Across> KERNEL(handover)
{
    int *data = Across ? ptr(j.data, 1) : j.data;
    volatile uint64_t *flag = Across ? ptr(j.flag, 1) : j.flag;
    if ((Across ? my_pe() : blockIdx.x) == 0) {
        *data = 7; /* no_release no_acquire block_fence narrow_release narrow_acquire */
        fence_of(j.mended ? 2 + Across : Release);
        *flag = 1;
    } else {
        while (!*flag) {}
        fence_of(j.mended ? 2 + Across : Acquire);
        *j.other = *data; /* no_release no_acquire block_fence narrow_release narrow_acquire */
    }
}

KERNEL(relaxed_flag)
{
    cuda::atomic_ref<uint64_t, cuda::thread_scope_device> flag(*j.flag);
    if (blockIdx.x == 0) {
        *j.data = 7; /* relaxed_flag */
        flag.store(1, j.mended ? cuda::memory_order_release : cuda::memory_order_relaxed);
    } else {
        while (!flag.load(cuda::memory_order_acquire)) {}
        *j.other = *j.data; /* relaxed_flag */
    }
}

KERNEL(no_grid_sync)
{
    j.data[blockIdx.x] = 1; /* no_grid_sync */
    j.mended ? cooperative_groups::this_grid().sync() : __syncthreads();
    j.other[blockIdx.x] = j.data[1 - blockIdx.x]; /* no_grid_sync */
}

KERNEL(early_signal)
{
    int peer = 1 - my_pe();
    ptr(j.data, peer)[T] = T; /* early_signal */
    if (j.mended) __syncthreads();
    if (T == 0) shmemx::signal(j.flag, 1, SHMEM_SIGNAL_SET, peer);
    wait_until<block>(j.flag, SHMEM_CMP_EQ, 1);
    j.other[T] = j.data[T]; /* early_signal */
}

KERNEL(no_wait)
{
    put_signal<block>(j.data, j.other, count, j.flag, 1, SHMEM_SIGNAL_SET, 1 - my_pe()); /* no_wait */
    if (j.mended) wait_until<block>(j.flag, SHMEM_CMP_EQ, 1);
    j.plain[T] = j.data[T]; /* no_wait */
}

KERNEL(proxy_no_fence)
{
    if (my_pe()) return put_signal<block>(j.data, j.other, count, j.flag, 1, SHMEM_SIGNAL_SET, 0);
    while (!*static_cast<volatile uint64_t *>(j.flag)) {}
    if (j.mended) __threadfence_system();
    j.plain[T] = j.data[T]; /* proxy_no_fence */
}

KERNEL(one_waits)
{
    put_signal<block>(j.data, j.other, count, j.flag, 1, SHMEM_SIGNAL_SET, 1 - my_pe()); /* one_waits */
    if (j.mended || T == 0) wait_until(j.flag, SHMEM_CMP_EQ, 1);
    j.plain[T] = j.data[T]; /* one_waits */
}

KERNEL(no_fence)
{
    put(j.data, j.other, 1, 1 - my_pe()); /* no_fence */
    if (j.mended) fence();
    p(j.flag, 1, 1 - my_pe());
    wait_until(j.flag, SHMEM_CMP_EQ, 1);
    *j.plain = *j.data; /* no_fence */
}

KERNEL(reuse)
{
    for (uint64_t round = 1; round <= 2; round++) {
        if (my_pe() == 0) {
            put_signal<block>(j.data, j.other, count, j.flag, round, SHMEM_SIGNAL_SET, 1); /* reuse */
            wait_until<block>(j.flag, SHMEM_CMP_EQ, round);
        } else {
            wait_until<block>(j.flag, SHMEM_CMP_EQ, round);
            if (!j.mended) shmemx::signal<block>(j.flag, round, SHMEM_SIGNAL_SET, 0);
            j.plain[T] = j.data[T]; /* reuse */
            if (j.mended) shmemx::signal<block>(j.flag, round, SHMEM_SIGNAL_SET, 0);
        }
    }
}

KERNEL(early_get)
{
    j.data[T] = T; /* early_get */
    if (j.mended) barrier<block>();
    get<block>(j.other, j.data, count, 1 - my_pe()); /* early_get */
}

KERNEL(same_dest)
{
    put(j.data + (j.mended ? my_pe() : 0), j.other, 1, 0); /* same_dest */
}

KERNEL(put_overrun)
{
    put<block>(j.data, j.data, my_pe() * (count + !j.mended), 0); /* put_overrun */
}

KERNEL(heap_overrun) { j.data[T + !j.mended] = 1; /* heap_overrun */ }
KERNEL(malloc_overrun) { j.plain[T + !j.mended] = 1; /* malloc_overrun host_pointer */ }
KERNEL(misaligned) { *reinterpret_cast<uint64_t *>(j.data + !j.mended) = 1; /* misaligned */ }
KERNEL(produce) { j.data[T] = T; /* streams no_stream_wait late_memset freed */ }
KERNEL(consume) { j.other[T] = j.data[T]; /* streams */ }
KERNEL(greet) { p(j.data, 1, 1 - my_pe()); /* peer_memset */ }

KERNEL(shared_overrun)
{
    __shared__ volatile int tile[count];
    tile[T + !j.mended] = T; /* shared_overrun */
}

KERNEL(divergent)
{
    if (T == 0 && !j.mended) __syncwarp(); /* divergent */
    __syncthreads(); /* divergent */
}

KERNEL(both_wait)
{
    if (!j.mended || my_pe()) wait_until(j.flag, SHMEM_CMP_EQ, 1); /* both_wait */
    shmemx::signal(j.flag, 1, SHMEM_SIGNAL_SET, 1 - my_pe());
}

KERNEL(not_resident)
{
    atomicAdd(j.data, 1);
    while (*static_cast<volatile int *>(j.data) < int(gridDim.x)) {} /* not_resident */
}

KERNEL(await_flag) { wait_until(j.flag, SHMEM_CMP_EQ, 1); /* lazy_loading one_connection free_waits */ }
KERNEL(raise_flag) { shmemx::signal(j.flag, 1, SHMEM_SIGNAL_SET, my_pe()); }

KERNEL(full_grid)
{
    if (blockIdx.x == 0) shmemx::signal(j.flag, 1, SHMEM_SIGNAL_ADD, 1 - my_pe());
    if (j.mended) wait_until(j.flag, SHMEM_CMP_EQ, 1);
    while (!*static_cast<volatile uint64_t *>(j.flag)) {} /* full_grid */
}

static void on_streams(const std::string &name, job j, cudaStream_t one, cudaStream_t other)
{
    cudaFuncAttributes unused;
    cudaEvent_t event;
    CHECK(!cudaEventCreate(&event));
    if (name == "streams") {
        produce<<<1, count, 0, one>>>(j);
        if (j.mended) cudaEventRecord(event, one), cudaStreamWaitEvent(other, event);
        consume<<<1, count, 0, other>>>(j);
    } else if (name == "no_stream_wait") {
        produce<<<1, count, 0, one>>>(j);
        shmemx_cuda_getmem(j.other, j.data, 256, shmem_my_pe(), j.mended ? one : other); /* no_stream_wait */
    } else if (name == "peer_memset") {
        cudaMemset(j.data, 0, 256); /* peer_memset */
        if (j.mended) shmemx_cuda_barrier(SHMEM_TEAM_WORLD, nullptr);
        greet<<<1, 1>>>(j);
    } else if (name == "late_memset") {
        cudaMemset(j.data, 0, 256); /* late_memset */
        produce<<<1, count, 0, j.mended ? nullptr : one>>>(j);
    } else {
        if (j.mended || name != "lazy_loading") cudaFuncGetAttributes(&unused, raise_flag);
        await_flag<<<1, 1, 0, one>>>(j);
        if (name == "free_waits" && !j.mended) cudaFree(j.plain); /* free_waits */
        if (name == "one_connection" && !j.mended) cudaEventRecord(event, one);
        raise_flag<<<1, 1, 0, other>>>(j); /* lazy_loading */
    }
}

static void start(const std::string &name, job j)
{
    const struct {
        const char *name;
        void (*kernel)(job);
        unsigned blocks, threads;
    } all[] = {
#define CASE(name, blocks, threads) {#name, name, blocks, threads}
        CASE(no_syncthreads, 1, count), CASE(no_syncwarp, 1, count), CASE(other_warp, 1, count),
        CASE(plain_add, 2, 1), CASE(block_atomic, 2, 1), CASE(device_atomic, 1, 1),
        CASE(relaxed_flag, 2, 1), CASE(no_grid_sync, 2, 1), CASE(early_signal, 1, count),
        CASE(no_wait, 1, count), CASE(one_waits, 1, count), CASE(no_fence, 1, 1),
        CASE(reuse, 1, count), CASE(early_get, 1, count), CASE(same_dest, 1, 1),
        CASE(put_overrun, 1, count), CASE(heap_overrun, 1, count), CASE(malloc_overrun, 1, count),
        CASE(misaligned, 1, 1), CASE(shared_overrun, 1, count), CASE(divergent, 1, count),
        CASE(both_wait, 1, 1), CASE(full_grid, 32, 1),
        {"no_release", handover<0, 2, false>, 2, 1}, {"no_acquire", handover<2, 0, false>, 2, 1},
        {"block_fence", handover<1, 2, false>, 2, 1}, {"narrow_release", handover<2, 3, true>, 1, 1},
        {"narrow_acquire", handover<3, 2, true>, 1, 1}, CASE(proxy_no_fence, 1, count),
        {"host_pointer", malloc_overrun, 1, 1}, {"freed", produce, 1, 1}};
    for (const auto &each : all)
        if (name == each.name)
            return void(launch(each.kernel, each.blocks, each.threads, 0, nullptr, j));
    if (name == "not_resident")
        return not_resident<<<32 + !j.mended, 1>>>(j); /* not_resident */
    cudaStream_t one, other;
    CHECK(!cudaStreamCreateWithFlags(&one, cudaStreamNonBlocking));
    CHECK(!cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking));
    on_streams(name, j, one, other);
}
/* clang-format on */

static void run_case(const std::string &name, bool mended)
{
    gpu_array<int> data(count), other(count);
    gpu_array<uint64_t> flag(1);
    job j{mended, data.data, other.data, nullptr, flag.data};
    CHECK(!cudaMalloc(&j.plain, count * sizeof(int)));
    static int on_host[count];
    if (name == "host_pointer" && !j.mended)
        j.plain = on_host;
    if (name == "freed" && !j.mended)
        shmemx_cuda_free(j.data = static_cast<int *>(shmemx_cuda_malloc(sizeof(int))));
    /* What the proxy has finished before a launch is in order, so here the sender comes second. */
    bool is_second = name == "proxy_no_fence" && shmem_my_pe() == 1;
    if (is_second)
        shmem_sync_all();
    start(name, j);
    CHECK(!cudaGetLastError());
    /* Both PEs have launched before either waits, or the checker would take them to be in order. */
    if (!is_second)
        shmem_sync_all();
    settle();
}

int main(int argc, char **argv)
{
    start_gpu();
    run_case(argv[1], argc > 2);
    shmem_finalize();
}
