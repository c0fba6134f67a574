/* The speed of the emulated GPU. Build it with `oshc++ --emulate`. */
#include <chrono>
#include <cuda.h>
#include <shmem.h>
#include <shmemx_cuda.cuh>

constexpr int side = 256, tile = 16, count = side * side;

static __global__ void multiply(float *product, const float *a, const float *b)
{
    __shared__ float rows[tile][tile], columns[tile][tile];
    unsigned x = threadIdx.x, y = threadIdx.y;
    unsigned row = blockIdx.y * tile + y, column = blockIdx.x * tile + x;
    float sum = 0;
    for (unsigned first = 0; first < side; first += tile) {
        rows[y][x] = a[row * side + first + x];
        columns[y][x] = b[(first + y) * side + column];
        __syncthreads();
        for (int i = 0; i < tile; i++)
            sum += rows[y][i] * columns[i][x];
        __syncthreads();
    }
    product[row * side + column] = sum;
}

static __global__ void communicate(float *dest, float *source)
{
    using namespace shmemx;
    for (int round = 0; round < 50; round++) {
        sum<grid>(world(), source, source, count);
        put<grid>(dest, source, count, (my_pe() + 1) % n_pes());
    }
}

template <class Launch> static void measure(const char *name, Launch launch)
{
    uint64_t before = isomem_emulator_instructions();
    auto start = std::chrono::steady_clock::now();
    launch();
    if (cudaDeviceSynchronize())
        shmem_global_exit(1);
    std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    printf("%s: %.0f million instructions a second\n", name,
           double(isomem_emulator_instructions() - before) / time.count());
}

int main()
{
    shmem_init();
    if (shmemx_cuda_init(SHMEMX_CUDA_ANY_DEVICE, 1 << 20))
        return 1;
    auto *a = static_cast<float *>(shmemx_cuda_malloc(count * sizeof(float)));
    auto *b = static_cast<float *>(shmemx_cuda_malloc(count * sizeof(float)));
    cudaMemset(a, 0, count * sizeof(float));
    measure("matrix product",
            [=] { multiply<<<dim3(side / tile, side / tile), dim3(tile, tile)>>>(b, a, a); });
    measure("sum and put", [=] { shmemx::launch(communicate, 8, 256, 0, nullptr, b, a); });
    shmem_finalize();
}
