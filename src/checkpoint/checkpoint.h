/* Data that outlives a PE. Each PE's objects are kept twice, by itself and by a partner. A save
 * adds a new generation, and drops the old one only once all PEs have the new one.
 *
 * Both calls are collective over the world. They give 0, the status of a failed instance, or an
 * error with a text, which is then the same on all PEs. */
#pragma once

#include "core/instance.h"

#define CHECKPOINT_NAME_MAX 255
#define CHECKPOINT_NO_PE (-1)

struct checkpoint_object {
    void *address;
    size_t bytes;
};

struct checkpoint_call {
    const char *call, *name;
    const struct checkpoint_object *objects;
    size_t count;
};

int checkpoint_save(struct instance *instance, const struct checkpoint_call *what);

/* Fills the objects with those that PE `origin` saved. `npes` gets how many PEs did, also after an
 * error. -ENOENT says that no save has been completed, and -ENODATA that a PE's copies are gone. */
int checkpoint_restore(struct instance *instance, const struct checkpoint_call *what, int origin,
                       int *npes);
