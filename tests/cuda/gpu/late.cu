/* A shared object for kernels.cu. */
#include <shmemx_cuda.cuh>

static __global__ void send(int *number)
{
    shmemx::p(number, shmemx::my_pe() + 1, (shmemx::my_pe() + 1) % shmemx::n_pes());
}

extern "C" __attribute__((visibility("default"))) int send_number(int *number)
{
    return shmemx::launch(send, 1, 1, 0, nullptr, number);
}
