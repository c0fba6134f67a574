/* SipHash-2-4, a keyed hash: it names things, and proves that a peer knows the job's key. */
#pragma once

#include "base/platform.h"

uint64_t hash_keyed(const uint64_t key[2], const void *data, size_t bytes);

/* Folds more data into a hash. */
static inline uint64_t hash_add(uint64_t hash, const void *data, size_t bytes)
{
    return hash_keyed((const uint64_t[2]){hash, 0}, data, bytes);
}
