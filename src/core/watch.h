/* Testing and waiting for words of this PE's symmetric memory that others write. */
#pragma once

#include "core/instance.h"

/* The values are those of SHMEM_CMP_*. */
enum comparison { COMPARE_EQ = 1, COMPARE_NE, COMPARE_GT, COMPARE_GE, COMPARE_LT, COMPARE_LE };

struct watch {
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
bool watch_one(const struct watch *watch, uint64_t *seen);

/* The same, but a wait gives up at the deadline. */
bool watch_one_until(const struct watch *watch, int64_t deadline, uint64_t *seen);

bool watch_all(const struct watch *watch);

/* The index of a word that holds, or SIZE_MAX. Successive calls start at different words. */
size_t watch_any(const struct watch *watch);

size_t watch_some(const struct watch *watch, size_t *indices);
