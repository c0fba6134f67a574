/* First-come, first-served locks in one symmetric word. The calls give 0, or the status of a failed
 * instance, and then the lock is not held. A test gives 1 if the lock is taken already. */
#pragma once

#include "core/instance.h"

int lock_set_direct(struct instance *instance, long *word, const char *call);
int lock_test_direct(struct instance *instance, long *word, const char *call);
int lock_clear_direct(struct instance *instance, long *word, const char *call);

static inline int lock_set(long *word, const char *call)
{
    struct instance *instance = instance_current(call);
    return instance->ops->lock_set(instance, word, call);
}

static inline int lock_test(long *word, const char *call)
{
    struct instance *instance = instance_current(call);
    return instance->ops->lock_test(instance, word, call);
}

static inline int lock_clear(long *word, const char *call)
{
    struct instance *instance = instance_current(call);
    return instance->ops->lock_clear(instance, word, call);
}
