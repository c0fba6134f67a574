/* The host reads a word that a kernel keeps changing. The emulated GPU tears its copies. */
#include "../gpu/support.cuh"

/* Both halves of the first word count alike, until the second is set. */
static __global__ void count(uint64_t *words)
{
    for (uint64_t n = 1; !shmemx::g(words + 1, 0); n++, __nanosleep(100))
        shmemx::p(words, n << 32 | n, 0);
}

int main()
{
    start_gpu();
    auto *words = static_cast<uint64_t *>(shmemx_cuda_malloc(2 * sizeof(uint64_t)));
    CHECK(!cudaMemset(words, 0, 2 * sizeof *words));
    settle();
    count<<<1, 1>>>(words);
    uint64_t seen = 0;
    for (int i = 0; i < 40; i++) {
        seen =
            i % 2 ? shmem_signal_fetch(words) : shmem_signal_wait_until(words, SHMEM_CMP_GT, seen);
        CHECK_EQUAL(seen >> 32, uint32_t(seen));
    }
    shmem_uint64_atomic_set(words + 1, 1, 0);
    shmem_finalize();
}
