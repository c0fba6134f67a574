#include "transport/wire.h"

#include "base/error.h"
#include "base/plugin.h"
#include "base/system.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

/* UCX reads some of these as it loads, so they can only go through the environment. They are set
 * for the moment of opening, and only where the user has not. */
static const char *const defaults[][2] = {
    /* It would take over the program's fault signals, and patch munmap(). */
    {"UCX_HANDLE_ERRORS", "none"},
    {"UCX_DEBUG_SIGNO", "0"},
    {"UCX_ERROR_SIGNALS", ""},
    {"UCX_MEM_EVENTS", "no"},
    {"UCX_MEM_MMAP_HOOK_MODE", "none"},
    {"UCX_WARN_UNUSED_ENV_VARS", "n"},
    /* Neighbours have our own shared memory. */
    {"UCX_TLS", "^sm"},
    /* One system call for each message (peerbench: put_1m). A pool starts with two buffers. */
    {"UCX_TCP_TX_SEG_SIZE", "256k"},
    {"UCX_TCP_RX_SEG_SIZE", "256k"},
    {"UCX_TCP_TX_BUFS_GROW", "2"},
    {"UCX_TCP_RX_BUFS_GROW", "2"},
    {"UCX_TCP_ALLOC", "mmap,heap"},
    {"UCX_TCP_MAX_NUM_EPS", "inf"},
    {"UCX_ZCOPY_THRESH", "16k"},
    {"UCX_NET_DEVICES", "lo"}, /* the last; only for a job on one machine */
};

int wire_ucx_open(const struct wire_plan *plan, const struct wire_operations **operations,
                  struct wire **wire)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    bool ours[COUNT_OF(defaults)] = {false};
    char why[WIRE_TEXT_MAX] = "";
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < COUNT_OF(defaults) - !plan->loopback; i++)
        ours[i] = !getenv(defaults[i][0]) && !setenv(defaults[i][0], defaults[i][1], false);
    sigset_t mask;
    system_block_signals(&mask);
    *operations = plugin_load("ucx");
    *wire = *operations ? (*operations)->open(plan->npes, plan->handlers, plan->user, why) : NULL;
    system_restore_signals(&mask);
    for (size_t i = 0; i < COUNT_OF(defaults); i++)
        if (ours[i])
            unsetenv(defaults[i][0]);
    pthread_mutex_unlock(&lock);
    if (!*operations)
        return error_set(
            ENOTSUP,
            "the network needs UCX, but %s; install UCX with its headers and build isomem again, "
            "or set ISOMEM_NETWORK=tcp",
            error_text());
    return *wire ? 0
                 : error_set(ENETDOWN, "UCX does not start: %s; check UCX_TLS and UCX_NET_DEVICES",
                             why);
}
