/* The calls that -fsanitize=thread puts before each load and store. */
#include "wrap.h"

ALWAYS_INLINE bool is_in(const struct range *range, uintptr_t address)
{
    return address - range->start < range->bytes;
}

ALWAYS_INLINE void note(const void *pointer, size_t bytes, bool write, const void *return_address)
{
    const struct isomem_race *race = &isomem_race_1;
    uintptr_t address = (uintptr_t)pointer, key = race_run_key(return_address, write);
    if (is_in(&race->symmetric[0], address) || is_in(&race->symmetric[1], address) ||
        is_in(&race->symmetric[2], address)) {
        struct race_run *runs = isomem_race_runs_1, *run = runs ? &runs[race_run_index(key)] : NULL;
        if (LIKELY(run && run->key == key && address <= run->end &&
                   address + bytes >= run->start)) {
            if (address + bytes > run->end)
                run->end = address + bytes;
            if (address < run->start)
                run->start = address;
            return;
        }
    } else if (LIKELY(address + bytes - 1 - race->unfinished.start >=
                      race->unfinished.bytes + bytes - 1)) {
        return;
    }
    isomem_race_access_1(address, bytes, key);
}

#define NOTE(pointer, bytes, write) note(pointer, bytes, write, __builtin_return_address(0))

#define HOOKS(prefix, bytes)                                                                       \
    void prefix##read##bytes(const void *address) { NOTE(address, bytes, false); }                 \
    void prefix##write##bytes(const void *address) { NOTE(address, bytes, true); }

HOOKS(__tsan_, 1)
HOOKS(__tsan_, 2)
HOOKS(__tsan_, 4)
HOOKS(__tsan_, 8)
HOOKS(__tsan_, 16)
HOOKS(__tsan_unaligned_, 2)
HOOKS(__tsan_unaligned_, 4)
HOOKS(__tsan_unaligned_, 8)
HOOKS(__tsan_unaligned_, 16)

#define NOTE_RANGE(pointer, bytes, write) ((bytes) ? NOTE(pointer, bytes, write) : (void)0)

void __tsan_read_range(const void *address, size_t bytes) { NOTE_RANGE(address, bytes, false); }
void __tsan_write_range(const void *address, size_t bytes) { NOTE_RANGE(address, bytes, true); }
void __tsan_vptr_read(const void *address) { NOTE(address, sizeof(void *), false); }

void __tsan_vptr_update(const void *address, const void *value)
{
    NOTE(address, sizeof value, true);
}

void __tsan_init(void) { isomem_race_want_1(); }

/* Reports name lines, not stacks. */
void __tsan_func_entry(const void *caller) { (void)caller; }
void __tsan_func_exit(void) {}

WRAP(memmove, void *, (void *dest, const void *source, size_t bytes))
{
    NOTE_RANGE(source, bytes, false);
    NOTE_RANGE(dest, bytes, true);
    return REAL(memmove)(dest, source, bytes);
}

WRAP(memcpy, void *, (void *dest, const void *source, size_t bytes))
__attribute__((alias("__wrap_memmove")));

WRAP(memset, void *, (void *dest, int value, size_t bytes))
{
    NOTE_RANGE(dest, bytes, true);
    return REAL(memset)(dest, value, bytes);
}

WRAP(memcmp, int, (const void *left, const void *right, size_t bytes))
{
    NOTE_RANGE(left, bytes, false);
    NOTE_RANGE(right, bytes, false);
    return REAL(memcmp)(left, right, bytes);
}

/* clang 15 and later call these instead. */
void *__tsan_memcpy(void *, const void *, size_t) __attribute__((alias("__wrap_memmove")));
void *__tsan_memmove(void *, const void *, size_t) __attribute__((alias("__wrap_memmove")));
void *__tsan_memset(void *, int, size_t) __attribute__((alias("__wrap_memset")));
