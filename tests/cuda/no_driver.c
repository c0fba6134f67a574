/* The real CUDA plugin, on a machine that has no NVIDIA driver. */
#include "listed.h"

#include <dlfcn.h>
#include <errno.h>
#include <shmem.h>
#include <shmemx_cuda.h>

SCENARIO(refused)
{
    shmem_init();
    CHECK_EQUAL(shmemx_cuda_init(SHMEMX_CUDA_ANY_DEVICE, 0), -ENOPKG);
    shmem_finalize();
}

LISTED_TEST(one_pe_says_what_to_install)
{
    if (dlopen("libcuda.so.1", RTLD_LAZY)) {
        print_message("this machine has an NVIDIA driver\n");
        skip();
    }
    const struct process *job = job_run(2, "refused", NULL);
    assert_contains(job->err, "shmemx_cuda_init", "libcuda.so.1", "install the NVIDIA driver");
    assert_int_equal(count_text(job->err, "\n"), 1);
    assert_int_equal(job->status, 0);
}
