/* NVRTC compiles <shmemx_device.cuh> with no other header, for each architecture. */
#include "check.h"

#include <nvrtc.h>
#include <stdlib.h>
#include <string.h>

/* A program may have its own names for the standard types, as CuPy's do. */
static const char source[] =
    "typedef long uint64_t;\n"
    "#include <shmemx_device.cuh>\n"
    "using namespace shmemx_device;\n"
    "extern \"C\" __global__ void kernel(shmemx_cuda_view_t job, float *dest, float *source,\n"
    "                                  unsigned long long *word)\n"
    "{\n"
    "    int next = (my_pe(job) + 1) % n_pes(job);\n"
    "    put_signal<block>(job, dest, source, 4096, word, 1, SHMEM_SIGNAL_ADD, next);\n"
    "    wait_until<block>(job, word, SHMEM_CMP_GE, 1);\n"
    "    p(job, dest, g(job, source, next) + *ptr(job, source, my_pe(job)), next);\n"
    "    atomic_compare_swap(job, word, atomic_add(job, word, 1, next), 0, next);\n"
    "    atomic_add_nbi(job, dest, atomic_min(job, dest, 1, next), next);\n"
    "    if (test(job, word, SHMEM_CMP_EQ, 0) || instance_status(job))\n"
    "        notify_record(job, 0);\n"
    "    fence<warp>(job);\n"
    "    sum<grid>(job, world(job), dest, source, 4096);\n"
    "}\n";

static void compile(const char *architecture)
{
    nvrtcProgram program;
    CHECK_EQUAL(nvrtcCreateProgram(&program, source, "kernel.cu", 0, NULL, NULL), NVRTC_SUCCESS);
    nvrtcResult result = nvrtcCompileProgram(
        program, 3, (const char *[]){"-std=c++17", "-I" INCLUDE_DIR, architecture});
    size_t bytes = 0;
    nvrtcGetProgramLogSize(program, &bytes);
    char *text = malloc(bytes);
    nvrtcGetProgramLog(program, text);
    fputs(text, stderr);
    CHECK(result == NVRTC_SUCCESS && !*text);
    free(text);

    nvrtcGetPTXSize(program, &bytes);
    CHECK(text = malloc(bytes));
    nvrtcGetPTX(program, text);
    CHECK(strstr(text, "membar.sys") || strstr(text, "fence.sc.sys"));
    CHECK(strstr(text, ".sys.cas.b64"));
    /* Nothing is left for a linker. */
    CHECK(!strstr(text, ".extern"));
    free(text);
    nvrtcDestroyProgram(&program);
}

int main(void)
{
    compile("-arch=compute_80");
    compile("-arch=compute_90");
}
