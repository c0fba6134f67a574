#include "base/loader.h"

#include "base/cancel.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/exit.h"
#include "base/process.h"
#include "base/settings.h"
#include "base/system.h"

#include <dlfcn.h>
#include <stdlib.h>

struct loader_watch {
    struct settings settings;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool is_free;
};

static void *watch_loader(void *argument)
{
    struct loader_watch *watch = argument;
    struct timespec end = clock_timespec(clock_deadline(watch->settings.hang_timeout));
    pthread_mutex_lock(&watch->lock);
    while (!watch->is_free && !pthread_cond_timedwait(&watch->changed, &watch->lock, &end)) {}
    bool is_free = watch->is_free;
    pthread_mutex_unlock(&watch->lock);
    if (is_free)
        return NULL;
    error_warn("init",
               "has waited %g s for the dynamic loader, which another thread holds in dlopen(); a "
               "library's constructor must not wait for a thread that starts isomem",
               (double)watch->settings.hang_timeout / SECOND);
    /* error_fatal() may need the loader too, to find a line of source. */
    if (watch->settings.hang_abort)
        exit_now(EXIT_FAILURE);
    return NULL;
}

void loader_await(void)
{
    DEFER_CANCELLATION;
    struct loader_watch watch = {.lock = PTHREAD_MUTEX_INITIALIZER};
    settings_load(&watch.settings);
    if (!watch.settings.hang_timeout || process_thread_count() == 1)
        return;
    clock_condition_init(&watch.changed);
    pthread_t watcher;
    if (!system_thread_start(&watcher, "isomem-loader", watch_loader, &watch)) {
        dladdr((void *)loader_await, &(Dl_info){0});
        pthread_mutex_lock(&watch.lock);
        watch.is_free = true;
        pthread_cond_signal(&watch.changed);
        pthread_mutex_unlock(&watch.lock);
        pthread_join(watcher, NULL);
    }
    pthread_cond_destroy(&watch.changed);
}
