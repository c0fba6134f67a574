/* Not for programs: what the inline calls read. */
#ifndef ISOMEM_FAST_H
#define ISOMEM_FAST_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ISOMEM_HELPER extern __inline __attribute__((__gnu_inline__, __always_inline__))

struct isomem_fast_range {
    uintptr_t start;
    size_t bytes;
    uintptr_t mapped; /* the copy of PE `first_pe` */
    size_t stride;
};

struct isomem_fast {
    unsigned first_pe, pes; /* with no PEs, every call goes into the library */
    unsigned quiet_is_fence;
    unsigned gpu_buffers; /* a transfer's local buffer may be GPU memory */
    struct isomem_fast_range heap, globals;
} __attribute__((__aligned__(128)));

extern struct isomem_fast isomem_fast __attribute__((__visibility__("default")));

/* Counts a thread's inline fetches. One in 256 goes into the library, which so learns of a loop
 * that waits. */
extern __thread unsigned char isomem_fetches
    __attribute__((__visibility__("default"), __tls_model__("initial-exec")));

ISOMEM_HELPER int isomem_fast_within(const struct isomem_fast_range *range, const void *address,
                                     size_t rank, uintptr_t *mapped)
{
    size_t offset = (uintptr_t)address - range->start;
    if (__builtin_expect(offset >= range->bytes, 0))
        return 0;
    *mapped = range->mapped + rank * range->stride + offset;
    return 1;
}

/* Sets `mapped` to a PE's copy of one element. Returns 0 if the library must decide. */
ISOMEM_HELPER int isomem_fast_find(const void *address, int pe, uintptr_t *mapped)
{
    const struct isomem_fast *fast = &isomem_fast;
    size_t rank = (unsigned)pe - fast->first_pe;
    if (__builtin_expect(rank >= fast->pes, 0))
        return 0;
    /* Linux maps the heap above the executable. Where it does not, globals take the slow way. */
    if ((uintptr_t)address >= fast->heap.start)
        return isomem_fast_within(&fast->heap, address, rank, mapped);
    return isomem_fast_within(&fast->globals, address, rank, mapped);
}

#define ISOMEM_COPY_ONCE_MOST 63

/* One load and one store, at any alignment and with any compiler flags. */
#define ISOMEM_COPY_AS(T, dest, source)                                                            \
    do {                                                                                           \
        typedef T __attribute__((__may_alias__, __aligned__(1))) isomem_unit;                      \
        *(volatile isomem_unit *)(dest) = *(const isomem_unit *)(source);                          \
    } while (0)

typedef uint64_t isomem_word_pair __attribute__((__vector_size__(16)));

/* Programs wait on words that a put wrote, and then reset them. memmove() covers a short range with
 * stores that overlap, which can show half of a word, or write it again after the reset. So up to
 * ISOMEM_COPY_ONCE_MOST bytes, each element is written by exactly one store. */
ISOMEM_HELPER void isomem_copy_bytes(void *dest, const void *source, size_t bytes)
{
    char *to = (char *)dest;
    const char *from = (const char *)source;
    size_t at;
    if (bytes == 8) {
        ISOMEM_COPY_AS(uint64_t, to, from);
        return;
    }
    if (bytes == 4) {
        ISOMEM_COPY_AS(uint32_t, to, from);
        return;
    }
    /* A copy from the front would spoil a source that the destination starts within. */
    if (bytes > ISOMEM_COPY_ONCE_MOST || (uintptr_t)to - (uintptr_t)from - 1 < bytes - 1) {
        __builtin_memmove(dest, source, bytes);
        return;
    }
    for (at = 0; at + 16 <= bytes; at += 16)
        ISOMEM_COPY_AS(isomem_word_pair, to + at, from + at);
    if (bytes & 8)
        ISOMEM_COPY_AS(uint64_t, to + at, from + at);
    if (bytes & 4)
        ISOMEM_COPY_AS(uint32_t, to + (bytes & ~7UL), from + (bytes & ~7UL));
    if (bytes & 2)
        ISOMEM_COPY_AS(uint16_t, to + (bytes & ~3UL), from + (bytes & ~3UL));
    if (bytes & 1)
        to[bytes - 1] = from[bytes - 1];
}

/* Earlier accesses come before later stores. */
ISOMEM_HELPER void isomem_fence_stores(void)
{
#if defined(__x86_64__)
    __asm__ __volatile__("" ::: "memory");
#else
    __atomic_thread_fence(__ATOMIC_ACQ_REL);
#endif
}

/* Earlier accesses come before all later ones. Some compilers would choose mfence, which takes
 * several times as long. The word is the far end of the red zone: valgrind objects beyond it. */
ISOMEM_HELPER void isomem_fence_all(void)
{
#if defined(__x86_64__)
    __asm__ __volatile__("{lock addl $0, -128(%%rsp)|lock add DWORD PTR [rsp-128], 0}" ::
                             : "memory", "cc");
#else
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

#ifdef __cplusplus
}
#endif

#endif
