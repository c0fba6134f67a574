/* Handles for endpoints, channels and schedules. They are numbers that are never used twice, so a
 * stale or invented one is refused without being followed. */
#pragma once

#include "core/instance.h"

enum registry_kind { REGISTRY_ENDPOINT, REGISTRY_CHANNEL, REGISTRY_SCHEDULE };

/* The first member of each such object. */
struct registered {
    enum registry_kind kind;
    struct instance *instance;
    /* Frees the object's private memory. Symmetric memory and contexts go with the instance. */
    void (*release)(void *object);
    uint64_t handle;
    LIST_ENTRY(registered) entry;
};

/* Held around all calls below. It also guards what the objects change after they are
 * made, except during a replay. */
void registry_lock(void);
void registry_unlock(void);

void registry_add(struct registered *object);
void registry_remove(struct registered *object);

/* NULL, with an error text, if there is none. */
void *registry_find(uint64_t handle, enum registry_kind kind);

/* The next object of a kind, or with `after` NULL the first. */
void *registry_next(const void *after, enum registry_kind kind);
