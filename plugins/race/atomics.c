/* What -fsanitize=thread calls in place of C11 atomics. Each counts as a release and an acquire,
 * whatever its order, so that fences need no account of their own. */
#include "wrap.h"

#define ORDER __attribute__((unused)) int

/* clang-format off */
#define UPDATE(bits, name, builtin) \
    uint##bits##_t __tsan_atomic##bits##name(uint##bits##_t *word, uint##bits##_t value, ORDER a) \
    { \
        release(word); \
        value = builtin(word, value, __ATOMIC_SEQ_CST); \
        acquire(word); \
        return value; \
    }

#define ATOMICS(bits, T) \
    T __tsan_atomic##bits##_load(const T *word, ORDER a) \
    { \
        T value = __atomic_load_n(word, __ATOMIC_SEQ_CST); \
        acquire(word); \
        return value; \
    } \
    void __tsan_atomic##bits##_store(T *word, T value, ORDER a) \
    { \
        release(word); \
        __atomic_store_n(word, value, __ATOMIC_SEQ_CST); \
    } \
    T __tsan_atomic##bits##_compare_exchange_val(T *word, T expected, T value, ORDER a, ORDER b) \
    { \
        release(word); \
        value = __sync_val_compare_and_swap(word, expected, value); \
        acquire(word); \
        return value; \
    } \
    int __tsan_atomic##bits##_compare_exchange_strong(T *word, T *expected, T value, int a, int b) \
    { \
        T wanted = *expected; \
        *expected = __tsan_atomic##bits##_compare_exchange_val(word, wanted, value, a, b); \
        return *expected == wanted; \
    } \
    int __tsan_atomic##bits##_compare_exchange_weak(T *word, T *expected, T value, int a, int b) \
    { \
        return __tsan_atomic##bits##_compare_exchange_strong(word, expected, value, a, b); \
    } \
    UPDATE(bits, _exchange, __atomic_exchange_n) \
    UPDATE(bits, _fetch_add, __atomic_fetch_add) \
    UPDATE(bits, _fetch_sub, __atomic_fetch_sub) \
    UPDATE(bits, _fetch_and, __atomic_fetch_and) \
    UPDATE(bits, _fetch_or, __atomic_fetch_or) \
    UPDATE(bits, _fetch_xor, __atomic_fetch_xor) \
    UPDATE(bits, _fetch_nand, __atomic_fetch_nand)

ATOMICS(8, uint8_t)
ATOMICS(16, uint16_t)
ATOMICS(32, uint32_t)
ATOMICS(64, uint64_t)
/* clang-format on */

void __tsan_atomic_thread_fence(ORDER a) { atomic_thread_fence(memory_order_seq_cst); }
void __tsan_atomic_signal_fence(ORDER a) { atomic_signal_fence(memory_order_seq_cst); }
