/* One atomic operation on a word of mapped memory, whoever asked for it. */
#pragma once

#include "base/platform.h"

enum atomic_kind {
    ATOMIC_FETCH,
    ATOMIC_SET,
    ATOMIC_SWAP,
    ATOMIC_COMPARE_SWAP,
    ATOMIC_ADD,
    ATOMIC_AND,
    ATOMIC_OR,
    ATOMIC_XOR,
    ATOMIC_MIN, /* of unsigned integers */
    ATOMIC_MIN_SIGNED,
    ATOMIC_MIN_FLOAT,
    ATOMIC_MAX,
    ATOMIC_MAX_SIGNED,
    ATOMIC_MAX_FLOAT,
    ATOMIC_ADD_FLOAT,
    ATOMIC_KINDS
};

/* Values are the word's bits, whatever its type. */
struct atomic_op {
    enum atomic_kind kind;
    uint32_t bytes; /* 4 or 8 */
    uint64_t value, expected;
};

/* For the kinds from ATOMIC_MIN on, which take a loop of compare-and-swap. */
uint64_t atomic_apply_by_loop(void *word, unsigned bytes, enum atomic_kind kind, uint64_t value);

#define ATOMIC_APPLY(name, T)                                                                      \
    ALWAYS_INLINE T name(T *word, enum atomic_kind kind, T value, T expected)                      \
    {                                                                                              \
        switch (kind) {                                                                            \
        case ATOMIC_SET: __atomic_store_n(word, value, __ATOMIC_RELEASE); return 0;                \
        case ATOMIC_SWAP: return __atomic_exchange_n(word, value, __ATOMIC_ACQ_REL);               \
        case ATOMIC_COMPARE_SWAP: return __sync_val_compare_and_swap(word, expected, value);       \
        case ATOMIC_ADD: return __atomic_fetch_add(word, value, __ATOMIC_ACQ_REL);                 \
        case ATOMIC_AND: return __atomic_fetch_and(word, value, __ATOMIC_ACQ_REL);                 \
        case ATOMIC_OR: return __atomic_fetch_or(word, value, __ATOMIC_ACQ_REL);                   \
        case ATOMIC_XOR: return __atomic_fetch_xor(word, value, __ATOMIC_ACQ_REL);                 \
        case ATOMIC_FETCH: return __atomic_load_n(word, __ATOMIC_ACQUIRE);                         \
        default: return (T)atomic_apply_by_loop(word, sizeof(T), kind, value);                     \
        }                                                                                          \
    }
ATOMIC_APPLY(atomic_apply32, uint32_t)
ATOMIC_APPLY(atomic_apply64, uint64_t)

/* Returns the word's old value. Updates release, and pair with the acquire in every wait. */
ALWAYS_INLINE uint64_t atomic_apply(void *word, const struct atomic_op *op)
{
    return op->bytes == sizeof(uint32_t)
               ? atomic_apply32(word, op->kind, (uint32_t)op->value, (uint32_t)op->expected)
               : atomic_apply64(word, op->kind, op->value, op->expected);
}
