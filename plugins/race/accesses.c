/* The calls that -fsanitize=thread puts before each load and store. */
#include "wrap.h"

ALWAYS_INLINE bool is_in(const struct range *range, uintptr_t address)
{
    return address - range->start < range->bytes;
}

ALWAYS_INLINE bool run_extend(struct race_run *run, uintptr_t key, uintptr_t address, size_t bytes)
{
    if (UNLIKELY(run->key != key || address > run->end || address + bytes < run->start))
        return false;
    if (address + bytes > run->end)
        run->end = address + bytes;
    if (address < run->start)
        run->start = address;
    return true;
}

ALWAYS_INLINE void note_unfinished(uintptr_t address, size_t bytes, uintptr_t key)
{
    const struct range *span = &isomem_race.unfinished;
    if (UNLIKELY(address + bytes - 1 - span->start < span->bytes + bytes - 1))
        isomem_race_access(address, bytes, key);
}

/* A function of its own, so that the hooks need no stack frame. */
__attribute__((noinline)) static void begin_private_run(uintptr_t address, size_t bytes,
                                                        uintptr_t key)
{
    isomem_race_private_access(address, bytes, key);
    note_unfinished(address, bytes, key);
}

ALWAYS_INLINE void note_private(uintptr_t address, size_t bytes, uintptr_t key)
{
    struct race_private_runs *table = isomem_race_private_runs;
    struct race_run *run = table ? &table->runs[race_run_index(key)] : NULL;
    if (run && !run_extend(run, key, address, bytes)) {
        if (!table->is_full || !run->key) {
            begin_private_run(address, bytes, key);
            return;
        }
        *run = (struct race_run){key, address, address + bytes};
    }
    note_unfinished(address, bytes, key);
}

ALWAYS_INLINE void note(const void *pointer, size_t bytes, bool write, const void *return_address)
{
    const struct isomem_race *race = &isomem_race;
    uintptr_t address = (uintptr_t)pointer, key = race_run_key(return_address, write);
    if (!is_in(&race->symmetric[0], address) && !is_in(&race->symmetric[1], address) &&
        !is_in(&race->symmetric[2], address)) {
        note_private(address, bytes, key);
        return;
    }
    struct race_run *runs = isomem_race_runs;
    if (UNLIKELY(!runs || !run_extend(&runs[race_run_index(key)], key, address, bytes)))
        isomem_race_access(address, bytes, key);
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

void __tsan_init(void) { isomem_race_want(); }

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

WRAP(munmap, int, (void *start, size_t bytes))
{
    isomem_race_forget(start, bytes);
    return REAL(munmap)(start, bytes);
}

/* clang 15 and later call these instead. */
void *__tsan_memcpy(void *, const void *, size_t) __attribute__((alias("__wrap_memmove")));
void *__tsan_memmove(void *, const void *, size_t) __attribute__((alias("__wrap_memmove")));
void *__tsan_memset(void *, int, size_t) __attribute__((alias("__wrap_memset")));
