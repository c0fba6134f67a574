#include "boot/store.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

void store_put(struct store *store, const char *key, const void *value, size_t bytes)
{
    if (store->count == COUNT_OF(store->values))
        return;
    char *copy = error_calloc(strlen(key) + 1 + bytes, 1, "init");
    memcpy(stpcpy(copy, key) + 1, value, bytes);
    store->values[store->count++] = (struct stored){copy, bytes};
}

const void *store_get(const struct store *store, const char *key, size_t *bytes)
{
    for (const struct stored *at = store->values; at < store->values + store->count; at++) {
        if (!strcmp(at->key, key)) {
            *bytes = at->bytes;
            return at->key + strlen(key) + 1;
        }
    }
    return NULL;
}

void store_clear(struct store *store)
{
    while (store->count)
        free(store->values[--store->count].key);
}
