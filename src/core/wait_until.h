/* Testing and waiting for words of this PE's symmetric memory that others write. */
#pragma once

#include "core/instance.h"

/* The values are those of SHMEM_CMP_*. */
enum comparison { COMPARE_EQ = 1, COMPARE_NE, COMPARE_GT, COMPARE_GE, COMPARE_LT, COMPARE_LE };

struct wait_until {
    const void *words;
    size_t count;
    const int *excluded; /* a nonzero entry leaves its word out; may be NULL */
    size_t bytes;        /* of each word: 2, 4 or 8 */
    bool is_signed;
    int comparison;
    const void *values; /* what to compare with */
    size_t value_step;  /* 0 if one value serves all words */
    bool block;         /* wait, rather than test */
    const char *call;
};

/* For one word. `seen`, unless NULL, gets the value that was compared last. */
bool wait_until_one(const struct wait_until *until, uint64_t *seen);

/* The same, but a wait gives up at the deadline. */
bool wait_until_deadline(const struct wait_until *until, int64_t deadline, uint64_t *seen);

bool wait_until_all(const struct wait_until *until);

/* The index of a word that holds, or SIZE_MAX. Successive calls start at different words. */
size_t wait_until_any(const struct wait_until *until);

size_t wait_until_some(const struct wait_until *until, size_t *indices);
