/* Testing and waiting for words of this PE's symmetric memory that others write. */
#pragma once

#include "core/instance.h"

/* The values are those of SHMEM_CMP_*. */
enum comparison { COMPARE_EQ = 1, COMPARE_NE, COMPARE_GT, COMPARE_GE, COMPARE_LT, COMPARE_LE };

/* How many of the words must meet the condition. UNTIL_ONE is for a single word. UNTIL_ANY starts
 * at a different word in successive calls. */
enum wait_goal { UNTIL_ONE, UNTIL_ALL, UNTIL_ANY, UNTIL_SOME };

struct wait_until {
    const char *call;
    enum wait_goal goal;
    bool blocking; /* a wait, rather than a test */
    const void *words;
    size_t count;
    size_t bytes; /* of each word: 2, 4 or 8 */
    bool is_signed;
    int comparison;
    const void *values; /* what to compare with */

    /* The rest may be 0. */
    size_t value_step;   /* 0 if one value serves all words */
    const int *excluded; /* a nonzero entry leaves its word out */
    size_t *indices;     /* UNTIL_ANY and UNTIL_SOME: gets those of the words found */
    int64_t deadline;    /* UNTIL_ONE: when the wait ends in any case */
    uint64_t *seen;      /* UNTIL_ONE: gets the value that was compared last */
    /* For a tool: sees each word that meets the condition, and says whether that counts. */
    bool (*accept)(const struct wait_until *until, const void *word, uint64_t value);
};

/* On the current instance. Returns how many words it found, which for UNTIL_ALL is 1 or 0; or the
 * status of a failed instance. */
ptrdiff_t wait_until(const struct wait_until *until);
ptrdiff_t wait_until_direct(struct instance *instance, const struct wait_until *until);
