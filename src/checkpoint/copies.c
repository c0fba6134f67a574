#include "checkpoint/copies.h"

#include "base/error.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static LIST_HEAD(, copies) names;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

struct copies *copies_named(const char *name, const char *call)
{
    struct copies *copies;
    pthread_mutex_lock(&lock);
    LIST_FOREACH (copies, &names, entry)
        if (!strcmp(copies->name, name))
            break;
    if (!copies) {
        copies = error_calloc(1, sizeof *copies + strlen(name) + 1, call);
        memcpy(copies->name, name, strlen(name));
        LIST_INSERT_HEAD(&names, copies, entry);
    }
    pthread_mutex_unlock(&lock);
    return copies;
}

struct checkpoint_copy *copies_take(struct copies *copies, size_t bytes, int origin)
{
    struct checkpoint_copy *copy;
    LIST_FOREACH (copy, &copies->all, entry)
        if (!copy->generation.serial && (size_t)copy->generation.bytes == bytes)
            break;
    if (copy)
        LIST_REMOVE(copy, entry);
    else if (!(copy = malloc(sizeof *copy + bytes)))
        return NULL;
    copy->origin = origin;
    return copy;
}

void copies_keep(struct copies *copies, struct checkpoint_copy *copy,
                 const struct generation *generation)
{
    copy->generation = *generation;
    LIST_INSERT_HEAD(&copies->all, copy, entry);
}

struct checkpoint_copy *copies_find(const struct copies *copies, int64_t serial, int origin)
{
    struct checkpoint_copy *copy;
    LIST_FOREACH (copy, &copies->all, entry)
        if (copy->generation.serial == serial && copy->origin == origin)
            break;
    return copy;
}

struct generation copies_newest(const struct copies *copies, int64_t bound)
{
    struct generation newest = {0};
    const struct checkpoint_copy *copy;
    LIST_FOREACH (copy, &copies->all, entry)
        if (copy->generation.serial > newest.serial && copy->generation.serial < bound)
            newest = copy->generation;
    return newest;
}

void copies_commit(struct copies *copies, const struct generation *generation)
{
    for (struct checkpoint_copy *copy = LIST_FIRST(&copies->all), *next; copy; copy = next) {
        next = LIST_NEXT(copy, entry);
        if (copy->generation.serial == generation->serial) {
            copy->generation.is_committed = true;
        } else if (copy->generation.serial && copy->generation.bytes == generation->bytes) {
            copy->generation.serial = 0;
        } else {
            LIST_REMOVE(copy, entry);
            free(copy);
        }
    }
}
