/* Hashes, and cheap random numbers. */
#pragma once

#include "base/platform.h"

/* 2^64 over the golden ratio. Multiplying by it spreads a word's bits into the high ones. */
#define HASH_SPREAD UINT64_C(0x9e3779b97f4a7c15)

/* Steps a generator, and returns its state. Only the high bits are any good. */
static inline uint64_t random_next(uint64_t *state)
{
    return *state = *state * 6364136223846793005U + 1442695040888963407U;
}

/* SipHash-2-4: it names things, and proves that a peer knows the job's key. */
uint64_t hash_keyed(const uint64_t key[2], const void *data, size_t bytes);

/* Folds more data into a hash. */
static inline uint64_t hash_add(uint64_t hash, const void *data, size_t bytes)
{
    return hash_keyed((const uint64_t[2]){hash, 0}, data, bytes);
}
