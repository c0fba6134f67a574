/* Loads the UCX plugin, and opens its wire. */
#include "transport/wire.h"

#include "base/error.h"
#include "base/loader.h"
#include "base/plugin.h"
#include "base/process.h"
#include "base/settings.h"
#include "base/system.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

/* UCX takes over these signals as it loads. They go back to the program, unless the user has asked
 * for UCX's handlers. */
static const void *load_ucx(void)
{
    static const int signals[] = {SIGILL, SIGSEGV, SIGBUS, SIGFPE, SIGHUP};
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static const void *loaded;
    pthread_mutex_lock(&lock);
    if (!loaded) {
        struct sigaction actions[COUNT_OF(signals)];
        stack_t stack;
        sigaltstack(NULL, &stack);
        for (size_t i = 0; i < COUNT_OF(signals); i++)
            sigaction(signals[i], NULL, &actions[i]);
        /* UCX's hook of madvise() would enter the sanitizer on a thread that it has torn down. */
        if (process_has_thread_sanitizer() && !getenv("UCX_MEM_EVENTS"))
            settings_export("UCX_MEM_EVENTS", "no");
        loader_await();
        loaded = plugin_load("ucx");
        system_keep_main_thread();
        bool keeps_faults = getenv("UCX_HANDLE_ERRORS") || getenv("UCX_ERROR_SIGNALS");
        for (size_t i = 0; i < COUNT_OF(signals); i++)
            if (signals[i] == SIGHUP ? !getenv("UCX_DEBUG_SIGNO") : !keeps_faults)
                sigaction(signals[i], &actions[i], NULL);
        if (!keeps_faults)
            sigaltstack(&stack, NULL);
    }
    const void *operations = loaded;
    pthread_mutex_unlock(&lock);
    return operations;
}

static int name_interface(struct wire_plan *plan)
{
    struct interface *interfaces;
    int count = interfaces_list("", &interfaces);
    if (ip_is_loopback(&plan->own_address))
        strcpy(plan->interface, "lo");
    for (int i = 0; i < count; i++)
        if (ip_same_host(&interfaces[i].address, &plan->own_address))
            memcpy(plan->interface, interfaces[i].name, strcspn(interfaces[i].name, ":"));
    free(interfaces);
    return count < 0 ? count : 0;
}

int wire_ucx_open(const struct wire_plan *plan, const struct wire_operations **operations,
                  struct wire **wire)
{
    char why[WIRE_TEXT_MAX] = "";
    *wire = NULL;
    if (!(*operations = load_ucx()))
        return error_set(
            ENOTSUP, "UCX is missing, as %s; install UCX with its headers and build isomem again",
            error_text());
    struct wire_plan named = *plan;
    int status = name_interface(&named);
    if (status)
        return status;
    /* UCX starts a thread here. */
    sigset_t mask;
    system_block_signals(&mask);
    status = (*operations)->open(&named, wire, why);
    system_restore_signals(&mask);
    return status ? error_set(-status, "%s", why) : 0;
}
