/* On two machines: PE 1's proxy must go on serving while the program captures a graph. */
#include "support.cuh"

static void put_during_capture()
{
    gpu_array<long> words(4);
    const std::vector<long> values{1, 2, 3, 4};
    bool captures = shmem_my_pe() == 1;
    cudaStream_t stream;
    cudaGraph_t graph;
    CHECK(!cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CHECK(!captures || !cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    shmem_sync_all();
    if (!captures)
        shmem_long_put(words.data, values.data(), values.size(), 1), shmem_quiet();
    shmem_sync_all();
    CHECK(!captures || !cudaStreamEndCapture(stream, &graph));
    CHECK((words.read() == values) == captures);
}

int main()
{
    start_gpu();
    put_during_capture();
    shmem_finalize();
}
