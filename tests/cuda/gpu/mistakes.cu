/* PE 1 makes the mistake that the argument numbers, in a kernel. mistakes.cmake has the messages.
 */
#include <aclshmem.hpp>

#include "support.cuh"

using namespace shmemx;

static __global__ void in_one_thread(int mistake, uint64_t *words, uint64_t *unpinned)
{
    if (grid::block_index() != 1 || block::rank() != 2)
        return;
    uint64_t own = 0;
    switch (mistake) {
    case 0: p(words, 1, 9); break;
    case 1: put(&own, words, 1, 0); break;
    case 2: get(words, words, 1 << 30, 0); break;
    case 3: get(words, words, SIZE_MAX / 4, 0); break;
    case 4: p(unpinned, 1, 0); break;
    case 5: atomic_add(reinterpret_cast<uint64_t *>(uintptr_t(words) + 4), 1, 0); break;
    case 6: test(words, 77, 1); break;
    case 7: shmemx::signal(words, 1, 77, 0); break;
    case 8: notify_record(128); break;
    case 9: barrier(team{0, 1, 1}); break;
    case 10: wait_until(reinterpret_cast<int *>(words), SHMEM_CMP_LT, -5); break;
    default: barrier(); break;
    }
}

static __global__ void in_blocks(int mistake, uint64_t *words)
{
    switch (mistake) {
    case 12: barrier<block>(); break;
    case 13:
        if (grid::block_index())
            barrier<grid>();
        break;
    case 14: aclshmemx_sdma_qp_put_nbi(words, words, 1024, 64, 1, 0, 5, EVENT_ID0); break;
    case 15: aclshmemx_sdma_put_nbi(words, words, 1000, 64, 1, 0, EVENT_ID0); break;
    case 16: aclshmemx_udma_quiet(0); break;
    case 17: sum(world(), words + 1, words, 2); break;
    case 18: allgather(world(), words, words, 1); break;
    case 19: aclshmem_uint64_iput(words, words, 0, 1, 2, 0); break;
    case 20: SHMEMI_PROF_START(64); break;
    case 21: SHMEMI_PROF_END(3); break;
    case 23: allgather(world(), words + 2, words, 1); break;
    case 24: sum(world(), words, words + 2, 2); break;
    default: aclshmemi_kernel_abort("%d of %.2f in %s, 100%% %#lx\n", -7, 2.5F, "kernel", 255L);
    }
}

int main(int, char **argv)
{
    int mistake = int(strtol(argv[1], nullptr, 10));
    aclshmemx_init_attr_t attr{};
    attr.local_mem_size = 1 << 20;
    attr.option_attr.data_op_engine_type = ACLSHMEM_DATA_OP_SDMA;
    if (aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attr))
        return EXIT_FAILURE;
    gpu_array<uint64_t> words(3);
    auto *unpinned = static_cast<uint64_t *>(shmem_malloc(8));
    if (shmem_my_pe() == 1 && mistake < 12)
        launch(in_one_thread, 2, 4, 0, nullptr, mistake, words.data, unpinned);
    else if (shmem_my_pe() == 1)
        launch(in_blocks, 3, 4, 0, nullptr, mistake, words.data);
    settle();
    CHECK(!"the mistake was noticed");
}
