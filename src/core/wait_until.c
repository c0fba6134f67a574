#include "core/wait_until.h"

#include "base/hash.h"
#include "core/poll.h"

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
           (LIKELY(!until->accept) || until->accept(until, at, word_value(until, word)));
}

static bool holds(const struct wait_until *until, size_t i)
{
    const char *at = (const char *)until->words + i * until->bytes;
    return meets(until, at, word_load(until, at),
                 word_load(until, (const char *)until->values + i * until->value_step));
}

/* Describes the first word that does not meet the condition. */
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

/* After a test that found nothing. Returns true if the caller should test again. */
static bool should_retry(struct instance *instance, const struct wait_until *until,
                         struct wait *wait)
{
    if (until->blocking)
        return !wait_step(wait);
    poll_failed(instance, wait);
    return false;
}

ALWAYS_INLINE size_t find_one(struct instance *instance, const struct wait_until *until,
                              struct wait *wait)
{
    uint64_t word, value = word_load(until, until->values);
    wait->has_deadline = until->deadline;
    bool met;
    do
        met = meets(until, until->words, word = word_load(until, until->words), value);
    while (!met && (!until->deadline || clock_now() < until->deadline) &&
           should_retry(instance, until, wait));
    if (until->seen && !instance_status(instance))
        *until->seen = word_value(until, word);
    return met;
}

static size_t find_all(struct instance *instance, const struct wait_until *until, struct wait *wait)
{
    size_t i = 0;
    do
        while (i < until->count && (!included(until, i) || holds(until, i)))
            i++;
    while (i < until->count && should_retry(instance, until, wait));
    return i == until->count;
}

static size_t find_several(struct instance *instance, const struct wait_until *until,
                           struct wait *wait)
{
    /* A start that advanced with each call could starve a word when a program
     * alternates between arrays, so it is drawn at random. */
    static THREAD_LOCAL uint64_t state;
    bool any = until->goal == UNTIL_ANY, some_included = false;
    size_t start = any && until->count ? (random_next(&state) >> 24) % until->count : 0, found = 0;
    do {
        for (size_t n = 0, i = start; n < until->count && !(any && found); n++) {
            some_included |= included(until, i);
            if (included(until, i) && holds(until, i))
                until->indices[found++] = i;
            i = i + 1 < until->count ? i + 1 : 0;
        }
    } while (!found && some_included && should_retry(instance, until, wait));
    return found;
}

ptrdiff_t wait_until_direct(struct instance *instance, const struct wait_until *until)
{
    /* The writer may be waiting for an operation that we hold for coalescing. */
    if (UNLIKELY(instance->transport))
        transport_push(instance->transport);
    struct wait wait = instance_wait(instance, until->call);
    wait_describe(&wait, wait_until_describe, until);
    int64_t began = UNLIKELY(until->deadline) ? clock_now() : 0;
    size_t found = LIKELY(until->goal == UNTIL_ONE) ? find_one(instance, until, &wait)
                   : until->goal == UNTIL_ALL       ? find_all(instance, until, &wait)
                                                    : find_several(instance, until, &wait);
    wait_end(&wait);
    if (UNLIKELY(until->deadline) && !found)
        poll_timed_out(instance, &wait, began);
    else if (found && (until->deadline || (!until->blocking && !until->seen)))
        poll_end();
    return instance_status(instance) ?: (ptrdiff_t)found;
}

ptrdiff_t wait_until(const struct wait_until *until)
{
    struct instance *instance = instance_current(until->call);
    if (UNLIKELY(instance_status(instance)))
        return instance_status(instance);
    size_t bytes = size_multiply(until->count, until->bytes);
    if (UNLIKELY(until->comparison < COMPARE_EQ || until->comparison > COMPARE_LE))
        error_fatal(until->call, "%d is not a comparison; use a SHMEM_CMP_ constant",
                    until->comparison);
    if (UNLIKELY(bytes && space_symaddr(&instance->space, until->words, bytes) == SYMADDR_NONE) &&
        space_symaddr_any(&instance->space, until->words, bytes) == SYMADDR_NONE)
        space_reject(&instance->space, until->words, bytes, "the awaited variable", until->call);
    return instance->ops->wait_until(instance, until);
}
