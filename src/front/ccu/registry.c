#include "front/ccu/registry.h"

#include <errno.h>
#include <inttypes.h>

static struct mutex lock = MUTEX_INITIALIZER;

/* Newest first, so a launch finds its schedule before the channels that it was built on. */
static LIST_HEAD(, registered) objects;

/* Far from the small numbers that get passed by mistake, such as a PE. */
static uint64_t last_handle = UINT64_C(0xcc0) << 32;

void registry_lock(void) { mutex_lock(&lock); }
void registry_unlock(void) { mutex_unlock(&lock); }

/* Releases what an instance leaves behind. None of its launches is running. */
static void registry_close(struct instance *instance)
{
    registry_lock();
    for (struct registered *at = LIST_FIRST(&objects), *next; at; at = next) {
        next = LIST_NEXT(at, entry);
        if (at->instance == instance) {
            registry_remove(at);
            at->release(at);
        }
    }
    registry_unlock();
}

void registry_add(struct registered *object)
{
    instance_at_close(object->instance, registry_close);
    object->handle = ++last_handle;
    LIST_INSERT_HEAD(&objects, object, entry);
}

void registry_remove(struct registered *object) { LIST_REMOVE(object, entry); }

void *registry_next(const void *after, enum registry_kind kind)
{
    struct registered *at =
        after ? LIST_NEXT((const struct registered *)after, entry) : LIST_FIRST(&objects);
    while (at && at->kind != kind)
        at = LIST_NEXT(at, entry);
    return at;
}

void *registry_find(uint64_t handle, enum registry_kind kind)
{
    static const char *const names[] = {"an endpoint", "a channel", "a kernel"};
    for (struct registered *at = NULL; (at = registry_next(at, kind));)
        if (at->handle == handle)
            return at;
    error_set(ENOENT, "%#" PRIx64 " is not the handle of %s; it may have been destroyed", handle,
              names[kind]);
    return NULL;
}
