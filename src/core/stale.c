#include "core/stale.h"

#include <errno.h>
#include <stdlib.h>

struct tombstone {
    void *cleared[2];
    LIST_ENTRY(tombstone) entry;
};

/* Nothing is looked up here. The list shows LeakSanitizer that the records are meant to stay. */
static LIST_HEAD(, tombstone) tombstones;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void stale_bury(const struct instance *instance, void *record)
{
    if (!instance->failure.returns) {
        free(record);
        return;
    }
    struct tombstone *tombstone = memset(record, 0, sizeof *tombstone);
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&tombstones, tombstone, entry);
    pthread_mutex_unlock(&lock);
}

void stale_free(void *record)
{
    pthread_mutex_lock(&lock);
    LIST_REMOVE((struct tombstone *)record, entry);
    pthread_mutex_unlock(&lock);
    free(record);
}

static int stale_describe(const char *kind)
{
    return error_set(ESTALE,
                     "the %s is of an instance that is gone, as after a shrink; make a new one in "
                     "the present instance",
                     kind);
}

int stale_report(const char *kind, const char *call)
{
    return error_report(call, stale_describe(kind));
}

void stale_raise(struct instance *current, const char *kind, const char *call)
{
    int status = stale_describe(kind);
    if (current->failure.returns && !current->policy.status)
        error_report(call, status);
    failure_raise(current, -status, call, "%s", error_text());
}
