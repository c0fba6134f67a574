/* A parser under test. libFuzzer drives it in a build with -DISOMEM_FUZZ=ON, and fuzz_seeded.c in
 * the suite. */
#pragma once

#include "check.h"

#include <stdint.h>
#include <string.h>

#define FUZZ_INPUT_MAX 2048

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Writes a well-formed input, and returns its size. */
size_t fuzz_example(uint8_t *out, unsigned *seed);

/* How many inputs got past the checks, and how many were stopped. */
extern long fuzz_accepted, fuzz_rejected;

struct input {
    const uint8_t *data;
    size_t left;
};

/* Past the end, the input is zeros. */
static inline void input_take(struct input *input, void *out, size_t bytes)
{
    size_t have = bytes < input->left ? bytes : input->left;
    memset(out, 0, bytes);
    if (have)
        memcpy(out, input->data, have);
    input->data += have;
    input->left -= have;
}

static inline uint8_t input_byte(struct input *input)
{
    uint8_t byte;
    input_take(input, &byte, 1);
    return byte;
}

static inline uint8_t *output_add(uint8_t *out, const void *data, size_t bytes)
{
    return (uint8_t *)memcpy(out, data, bytes) + bytes;
}
