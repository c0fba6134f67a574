#include "core/wait_until.h"

#include "base/hash.h"
#include "core/inspect.h"

#include <inttypes.h>

/* Signed words are extended, and have their top bit flipped, so that all compare as unsigned. */
#define SIGN (UINT64_C(1) << 63)

/* The acquires pair with the release in atomic_apply(), and with the writer's fence. */
ALWAYS_INLINE uint64_t word_load(const struct wait_until *until, const char *word)
{
    if (LIKELY(until->bytes == sizeof(uint64_t)))
        return __atomic_load_n((const uint64_t *)word, __ATOMIC_ACQUIRE) ^
               (until->is_signed ? SIGN : 0);
    if (until->bytes == sizeof(uint32_t)) {
        uint32_t value = __atomic_load_n((const uint32_t *)word, __ATOMIC_ACQUIRE);
        return until->is_signed ? (uint64_t)(int32_t)value ^ SIGN : value;
    }
    uint16_t value = __atomic_load_n((const uint16_t *)word, __ATOMIC_ACQUIRE);
    return until->is_signed ? (uint64_t)(int16_t)value ^ SIGN : value;
}

ALWAYS_INLINE bool compare(int comparison, uint64_t word, uint64_t value)
{
    enum { LESS = 1, SAME = 2, MORE = 4 };
    static const uint8_t accepted[] = {
        [COMPARE_EQ] = SAME,        [COMPARE_NE] = LESS | MORE, [COMPARE_GT] = MORE,
        [COMPARE_GE] = MORE | SAME, [COMPARE_LT] = LESS,        [COMPARE_LE] = LESS | SAME};
    return accepted[comparison] >> ((word >= value) + (word > value)) & 1;
}

static bool included(const struct wait_until *until, size_t i)
{
    return !until->excluded || !until->excluded[i];
}

ALWAYS_INLINE uint64_t word_value(const struct wait_until *until, uint64_t loaded)
{
    return loaded ^ (until->is_signed ? SIGN : 0);
}

ALWAYS_INLINE bool meets(const struct wait_until *until, const void *at, uint64_t word,
                         uint64_t value)
{
    return compare(until->comparison, word, value) &&
           (!inspecting() || inspect_watch_met(until, at, word_value(until, word)));
}

static bool holds(const struct wait_until *until, size_t i)
{
    const char *at = (const char *)until->words + i * until->bytes;
    return meets(until, at, word_load(until, at),
                 word_load(until, (const char *)until->values + i * until->value_step));
}

/* Speaks of the first word that does not hold. */
static const void *wait_until_describe(const void *subject, char *text, size_t room)
{
    static const char *const operators[] = {"", "==", "!=", ">", ">=", "<", "<="};
    const struct wait_until *until = subject;
    const char *first = NULL;
    size_t more = 0;
    for (size_t i = 0; i < until->count; i++) {
        const char *at = (const char *)until->words + i * until->bytes;
        uint64_t word = word_load(until, at);
        uint64_t value = word_load(until, (const char *)until->values + i * until->value_step);
        if (!included(until, i) || compare(until->comparison, word, value))
            continue;
        if (!first)
            snprintf(text, room,
                     until->is_signed ? "is %" PRId64 ", and must be %s %" PRId64
                                      : "is %" PRIu64 ", and must be %s %" PRIu64,
                     word_value(until, word), operators[until->comparison],
                     word_value(until, value));
        more += first != NULL;
        first = first ? first : at;
    }
    if (more)
        snprintf(text + strlen(text), room - strlen(text), "; %zu more of the %zu words fail too",
                 more, until->count);
    return first;
}

ALWAYS_INLINE struct wait wait_until_wait(const struct wait_until *until, struct instance *instance)
{
    struct wait wait = instance_wait(instance, until->call);
    wait_describe(&wait, wait_until_describe, until);
    return wait;
}

ALWAYS_INLINE void wait_until_end(const struct wait_until *until, struct instance *instance,
                                  struct wait *wait, bool met)
{
    wait_end(wait);
    if (met && !until->block)
        wait_poll_end();
    if (inspecting())
        inspect_watch_end(instance, until);
}

static struct instance *wait_until_check(const struct wait_until *until)
{
    struct instance *instance = instance_current(until->call);
    size_t bytes = size_multiply(until->count, until->bytes);
    if (UNLIKELY(until->comparison < COMPARE_EQ || until->comparison > COMPARE_LE))
        error_fatal(until->call, "%d is not a comparison; use a SHMEM_CMP_ constant",
                    until->comparison);
    if (UNLIKELY(bytes && space_symaddr(&instance->space, until->words, bytes) == SYMADDR_NONE))
        space_reject(&instance->space, until->words, bytes, "the awaited variable", until->call);
    /* What we hold back may be what the writer is waiting for. */
    if (UNLIKELY(instance->remote))
        remote_flush(instance->remote);
    if (inspecting())
        inspect_watch_begin(instance, until);
    return instance;
}

/* After a look that found nothing. Returns true if the caller should look again. */
static bool wait_until_again(const struct wait_until *until, struct instance *instance,
                             struct wait *wait)
{
    if (until->block)
        wait_step(wait);
    else
        instance_poll(instance, until->call);
    return until->block;
}

ALWAYS_INLINE bool wait_until_word(const struct wait_until *until, int64_t deadline, uint64_t *seen)
{
    struct instance *instance = wait_until_check(until);
    struct wait wait = wait_until_wait(until, instance);
    uint64_t word, value = word_load(until, until->values);
    wait.has_deadline = deadline != NEVER;
    bool met;
    do
        met = meets(until, until->words, word = word_load(until, until->words), value);
    while (!met && (deadline == NEVER || clock_now() < deadline) &&
           wait_until_again(until, instance, &wait));
    wait_until_end(until, instance, &wait, met);
    if (seen)
        *seen = word_value(until, word);
    return met;
}

bool wait_until_one(const struct wait_until *until, uint64_t *seen)
{
    return wait_until_word(until, NEVER, seen);
}

bool wait_until_deadline(const struct wait_until *until, int64_t deadline, uint64_t *seen)
{
    return wait_until_word(until, deadline, seen);
}

bool wait_until_all(const struct wait_until *until)
{
    struct instance *instance = wait_until_check(until);
    struct wait wait = wait_until_wait(until, instance);
    size_t i = 0;
    do
        while (i < until->count && (!included(until, i) || holds(until, i)))
            i++;
    while (i < until->count && wait_until_again(until, instance, &wait));
    wait_until_end(until, instance, &wait, i == until->count);
    return i == until->count;
}

/* Finds up to `most` words that hold, going round from `start`. */
static size_t wait_until_several(const struct wait_until *until, size_t start, size_t *indices,
                                 size_t most)
{
    struct instance *instance = wait_until_check(until);
    struct wait wait = wait_until_wait(until, instance);
    size_t found = 0;
    bool any_included = false;
    do {
        for (size_t n = 0, i = start; n < until->count && found < most; n++) {
            any_included |= included(until, i);
            if (included(until, i) && holds(until, i))
                indices[found++] = i;
            i = i + 1 < until->count ? i + 1 : 0;
        }
    } while (!found && any_included && wait_until_again(until, instance, &wait));
    wait_until_end(until, instance, &wait, found);
    return found;
}

size_t wait_until_any(const struct wait_until *until)
{
    /* A start that went round in step with the calls could starve a word when a program
     * alternates between arrays, so it is drawn at random. */
    static THREAD_LOCAL uint64_t state;
    size_t index = SIZE_MAX;
    wait_until_several(until, until->count ? (random_next(&state) >> 24) % until->count : 0, &index,
                       1);
    return index;
}

size_t wait_until_some(const struct wait_until *until, size_t *indices)
{
    return wait_until_several(until, 0, indices, SIZE_MAX);
}
