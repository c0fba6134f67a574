#include "core/watch.h"

#include "base/hash.h"
#include "core/inspect.h"

#include <inttypes.h>

/* Signed words are extended, and have their top bit flipped, so that all compare as unsigned. */
#define SIGN (UINT64_C(1) << 63)

/* The acquires pair with the release in atomic_apply(), and with the writer's fence. */
ALWAYS_INLINE uint64_t word_load(const struct watch *watch, const char *word)
{
    if (LIKELY(watch->bytes == sizeof(uint64_t)))
        return __atomic_load_n((const uint64_t *)word, __ATOMIC_ACQUIRE) ^
               (watch->is_signed ? SIGN : 0);
    if (watch->bytes == sizeof(uint32_t)) {
        uint32_t value = __atomic_load_n((const uint32_t *)word, __ATOMIC_ACQUIRE);
        return watch->is_signed ? (uint64_t)(int32_t)value ^ SIGN : value;
    }
    uint16_t value = __atomic_load_n((const uint16_t *)word, __ATOMIC_ACQUIRE);
    return watch->is_signed ? (uint64_t)(int16_t)value ^ SIGN : value;
}

ALWAYS_INLINE bool compare(int comparison, uint64_t word, uint64_t value)
{
    enum { LESS = 1, SAME = 2, MORE = 4 };
    static const uint8_t accepted[] = {
        [COMPARE_EQ] = SAME,        [COMPARE_NE] = LESS | MORE, [COMPARE_GT] = MORE,
        [COMPARE_GE] = MORE | SAME, [COMPARE_LT] = LESS,        [COMPARE_LE] = LESS | SAME};
    return accepted[comparison] >> ((word >= value) + (word > value)) & 1;
}

static bool included(const struct watch *watch, size_t i)
{
    return !watch->excluded || !watch->excluded[i];
}

ALWAYS_INLINE uint64_t word_value(const struct watch *watch, uint64_t loaded)
{
    return loaded ^ (watch->is_signed ? SIGN : 0);
}

ALWAYS_INLINE bool meets(const struct watch *watch, const void *at, uint64_t word, uint64_t value)
{
    return compare(watch->comparison, word, value) &&
           (!inspecting() || inspect_watch_met(watch, at, word_value(watch, word)));
}

static bool holds(const struct watch *watch, size_t i)
{
    const char *at = (const char *)watch->words + i * watch->bytes;
    return meets(watch, at, word_load(watch, at),
                 word_load(watch, (const char *)watch->values + i * watch->value_step));
}

/* Speaks of the first word that does not hold. */
static const void *watch_describe(const void *subject, char *text, size_t room)
{
    static const char *const operators[] = {"", "==", "!=", ">", ">=", "<", "<="};
    const struct watch *watch = subject;
    const char *first = NULL;
    size_t more = 0;
    for (size_t i = 0; i < watch->count; i++) {
        const char *at = (const char *)watch->words + i * watch->bytes;
        uint64_t word = word_load(watch, at);
        uint64_t value = word_load(watch, (const char *)watch->values + i * watch->value_step);
        if (!included(watch, i) || compare(watch->comparison, word, value))
            continue;
        if (!first)
            snprintf(text, room,
                     watch->is_signed ? "is %" PRId64 ", and must be %s %" PRId64
                                      : "is %" PRIu64 ", and must be %s %" PRIu64,
                     word_value(watch, word), operators[watch->comparison],
                     word_value(watch, value));
        more += first != NULL;
        first = first ? first : at;
    }
    if (more)
        snprintf(text + strlen(text), room - strlen(text), "; %zu more of the %zu words fail too",
                 more, watch->count);
    return first;
}

ALWAYS_INLINE struct wait watch_wait(const struct watch *watch, struct instance *instance)
{
    struct wait wait = instance_wait(instance, watch->call);
    wait_describe(&wait, watch_describe, watch);
    return wait;
}

ALWAYS_INLINE void watch_end(const struct watch *watch, struct instance *instance,
                             struct wait *wait)
{
    wait_end(wait);
    if (inspecting())
        inspect_watch_end(instance, watch);
}

static struct instance *watch_check(const struct watch *watch)
{
    struct instance *instance = instance_current(watch->call);
    size_t bytes = size_multiply(watch->count, watch->bytes);
    if (UNLIKELY(watch->comparison < COMPARE_EQ || watch->comparison > COMPARE_LE))
        error_fatal(watch->call, "%d is not a comparison; use a SHMEM_CMP_ constant",
                    watch->comparison);
    if (UNLIKELY(bytes && space_place(&instance->space, watch->words, bytes) == PLACE_NONE))
        space_reject(&instance->space, watch->words, bytes, "the awaited variable", watch->call);
    /* What we hold back may be what the writer is waiting for. */
    if (UNLIKELY(instance->remote))
        remote_flush(instance->remote);
    if (inspecting())
        inspect_watch_begin(instance, watch);
    return instance;
}

/* After a look that found nothing. Returns true if the caller should look again. */
static bool watch_again(const struct watch *watch, struct instance *instance, struct wait *wait)
{
    if (watch->block)
        wait_step(wait);
    else
        instance_poll(instance, watch->call);
    return watch->block;
}

ALWAYS_INLINE bool watch_word(const struct watch *watch, int64_t deadline, uint64_t *seen)
{
    struct instance *instance = watch_check(watch);
    struct wait wait = watch_wait(watch, instance);
    uint64_t word, value = word_load(watch, watch->values);
    wait.has_deadline = deadline != NEVER;
    bool met;
    do
        met = meets(watch, watch->words, word = word_load(watch, watch->words), value);
    while (!met && (deadline == NEVER || clock_now() < deadline) &&
           watch_again(watch, instance, &wait));
    watch_end(watch, instance, &wait);
    if (seen)
        *seen = word_value(watch, word);
    return met;
}

bool watch_one(const struct watch *watch, uint64_t *seen) { return watch_word(watch, NEVER, seen); }

bool watch_one_until(const struct watch *watch, int64_t deadline, uint64_t *seen)
{
    return watch_word(watch, deadline, seen);
}

bool watch_all(const struct watch *watch)
{
    struct instance *instance = watch_check(watch);
    struct wait wait = watch_wait(watch, instance);
    size_t i = 0;
    do
        while (i < watch->count && (!included(watch, i) || holds(watch, i)))
            i++;
    while (i < watch->count && watch_again(watch, instance, &wait));
    watch_end(watch, instance, &wait);
    return i == watch->count;
}

/* Finds up to `most` words that hold, going round from `start`. */
static size_t watch_several(const struct watch *watch, size_t start, size_t *indices, size_t most)
{
    struct instance *instance = watch_check(watch);
    struct wait wait = watch_wait(watch, instance);
    size_t found = 0;
    bool any_included = false;
    do {
        for (size_t n = 0, i = start; n < watch->count && found < most; n++) {
            any_included |= included(watch, i);
            if (included(watch, i) && holds(watch, i))
                indices[found++] = i;
            i = i + 1 < watch->count ? i + 1 : 0;
        }
    } while (!found && any_included && watch_again(watch, instance, &wait));
    watch_end(watch, instance, &wait);
    return found;
}

size_t watch_any(const struct watch *watch)
{
    /* A start that went round in step with the calls could starve a word when a program
     * alternates between arrays, so it is drawn at random. */
    static THREAD_LOCAL uint64_t state;
    size_t index = SIZE_MAX;
    watch_several(watch, watch->count ? (random_next(&state) >> 24) % watch->count : 0, &index, 1);
    return index;
}

size_t watch_some(const struct watch *watch, size_t *indices)
{
    return watch_several(watch, 0, indices, SIZE_MAX);
}
