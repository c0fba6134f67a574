/* The few values that one PE has put at start, by key. */
#pragma once

#include "base/platform.h"

/* Starts zeroed. */
struct store {
    int count;
    struct stored {
        char *key; /* the value follows its zero byte */
        size_t bytes;
    } values[8];
};

/* Ignores a value that has no room, which no PE of ours sends. */
void store_put(struct store *store, const char *key, const void *value, size_t bytes);

/* NULL if there is none. The value is not aligned. */
const void *store_get(const struct store *store, const char *key, size_t *bytes);

void store_clear(struct store *store);
