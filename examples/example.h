/* How the aclshmem examples start and stop, in C and C++. Run one under oshrun with no arguments,
 * or start each PE by hand with N_PES PE IPPORT GNPUS FIRST_PE FIRST_NPU. */
#pragma once

#include <aclshmem.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXAMPLE_ARGUMENTS "N_PES PE IPPORT GNPUS FIRST_PE FIRST_NPU"

/* A workspace is an address in the block's scratch memory, and a size. */
#define WORKSPACE 1024
#define WORKSPACE_SIZE 1024

struct example {
    aclshmemx_init_attr_t attr;
    int device, pe, npes;
    aclrtStream stream;
};

/* A call that fails has said why. */
static inline void example_try(int status)
{
    if (status)
        exit(EXIT_FAILURE);
}

static inline void *example_calloc(size_t count, size_t size)
{
    void *block = aclshmem_calloc(count, size);
    example_try(!block);
    return block;
}

static inline int example_number(const char *name, const char *text, int least)
{
    char *end;
    long number = strtol(text, &end, 10);
    if (end == text || *end || number < least || number > INT32_MAX / 2) {
        fprintf(stderr, "%s is '%s'; give a whole number, %d or more\n", name, text, least);
        exit(2);
    }
    return (int)number;
}

static inline struct example example_parse(int argc, char **argv)
{
    struct example example;
    memset(&example, 0, sizeof example);
    if (argc == 1)
        return example;
    if (argc != 7) {
        fprintf(stderr, "usage: oshrun -np N %s\n   or: %s " EXAMPLE_ARGUMENTS "\n", argv[0],
                argv[0]);
        exit(2);
    }
    example.attr.n_pes = example_number("N_PES", argv[1], 1);
    example.attr.my_pe = example_number("PE", argv[2], 0);
    snprintf(example.attr.ip_port, sizeof example.attr.ip_port, "%s", argv[3]);
    example_number("FIRST_PE", argv[5], 0);
    example.device = example.attr.my_pe % example_number("GNPUS", argv[4], 1) +
                     example_number("FIRST_NPU", argv[6], 0);
    return example;
}

static inline void example_start(struct example *example, data_op_engine_type_t engine)
{
    example->attr.local_mem_size = 1 << 30;
    example->attr.option_attr.data_op_engine_type = engine;
    example_try(aclInit(NULL));
    example_try(aclrtSetDevice(example->device));
    example_try(aclrtCreateStream(&example->stream));
    example_try(aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &example->attr));
    example->pe = aclshmem_my_pe();
    example->npes = aclshmem_n_pes();
}

/* Returns the exit status. */
static inline int example_finish(const struct example *example, bool right)
{
    example_try(aclrtDestroyStream(example->stream));
    example_try(aclshmem_finalize());
    example_try(aclrtResetDevice(example->device));
    example_try(aclFinalize());
    printf(right ? "[SUCCESS] demo run success in pe %d\n" : "[FAILED] demo run failed in pe %d\n",
           example->pe);
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
