#include "boot/pmix.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/plugin.h"
#include "base/system.h"
#include "boot/client.h"
#include "boot/contact.h"
#include "boot/tree.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KEY_MAX 64

/* PMIx stays open from the first init until the process exits, because Open MPI cannot start in a
 * process that has closed it. One instance at a time uses it. */
static struct {
    const struct pmix_ops *ops;
    int pe, npes, local_pes;
    _Atomic pid_t opener; /* 0 once it is closed, or cannot be */
    unsigned starts;      /* part of each key, since PMIx never forgets one */
    _Atomic bool fenced;
    const char *fence_fault;
} pmix;

bool pmix_is_used(void) { return pmix.npes; }

void pmix_leave(void)
{
    if (atomic_exchange(&pmix.opener, 0) == getpid())
        pmix.ops->close();
}

static int pmix_result(const char *fault)
{
    return fault ? error_set(ECOMM,
                             "PMIx failed with %s; if no PE died, check that the launcher and "
                             "isomem use compatible versions of it",
                             fault)
                 : 0;
}

static int pmix_open(void)
{
    if (!(pmix.ops = plugin_load("pmix")))
        return error_set(ENOTSUP,
                         "a start by mpirun or srun needs PMIx, but %s; install PMIx with its "
                         "headers and build isomem again",
                         error_text());
    int npes;
    sigset_t before;
    system_block_signals(&before);
    int status = pmix_result(pmix.ops->open(&pmix.pe, &npes, &pmix.local_pes));
    system_restore_signals(&before);
    if (status)
        return status;
    pmix.npes = npes;
    pmix.opener = getpid();
    return 0;
}

int pmix_find(struct bootstrap_plan *plan)
{
    int status = pmix.npes ? 0 : pmix_open();
    plan->pe = pmix.pe;
    plan->npes = pmix.npes;
    plan->by_pmix = plan->one_stream = true;
    plan->hosted = false;
    return status;
}

static const char *full_key(char full[KEY_MAX], const char *key)
{
    snprintf(full, KEY_MAX, "isomem.%u.%s", pmix.starts, key);
    return full;
}

static int pmix_put(struct bootstrap *bootstrap, const char *key, const void *value, size_t bytes)
{
    (void)bootstrap;
    char full[KEY_MAX];
    return pmix_result(pmix.ops->put(full_key(full, key), value, bytes));
}

static int pmix_get(struct bootstrap *bootstrap, int pe, const char *key, void **value,
                    size_t *bytes)
{
    (void)bootstrap;
    char full[KEY_MAX];
    return pmix_result(pmix.ops->get(pe, full_key(full, key), value, bytes));
}

static void pmix_on_fenced(const char *fault)
{
    pmix.fence_fault = fault;
    pmix.fenced = true;
}

/* Launchers ignore the timeout that a fence can carry, so the deadline is ours. */
static int pmix_commit(struct bootstrap *bootstrap)
{
    pmix.fenced = false;
    int status = pmix_result(pmix.ops->fence(pmix_on_fenced));
    for (int64_t start = clock_now(); !status && !pmix.fenced;) {
        int64_t now = clock_now();
        status = now < bootstrap->deadline
                     ? client_status(bootstrap)
                     : error_set(ETIME,
                                 "not all of the %d PEs called init in time; see whether one has "
                                 "exited, or raise ISOMEM_INIT_TIMEOUT",
                                 bootstrap->npes);
        clock_sleep(clock_earlier((now - start) / 16 + 50 * MICROSECOND, 10 * MILLISECOND));
    }
    /* PMIx cannot be closed in mid-fence. The launcher then ends the job as we exit. */
    if (status)
        pmix.opener = 0;
    return status ? status : pmix_result(pmix.fence_fault);
}

/* Returns the socket, or -errno with an error text. */
static int connect_to_parent(struct bootstrap *bootstrap, const struct bootstrap_plan *plan)
{
    struct contact contact;
    int parent = tree_parent(plan->pe);
    int socket = bootstrap_get_into(bootstrap, parent, "contact", &contact, sizeof contact);
    if (socket < 0 || (socket = contact_connect(&contact, client_hello(plan), plan->link_timeout,
                                                bootstrap->deadline)) >= 0)
        return socket;
    return error_set(-socket,
                     "cannot reach PE %d at any of its machine's %d addresses: %s; let the "
                     "machines reach each other by TCP",
                     parent, contact.count, strerror(-socket));
}

static int pmix_bootstrap_open(struct bootstrap *bootstrap, const struct bootstrap_plan *plan)
{
    bootstrap->server = "the thread that watches the other PEs";
    pmix.starts++;
    struct tree_plan tree = {plan->pe, plan->npes, plan->returns_errors, .parent = -1};
    struct contact contact;
    int status =
        contact_listen(&tree.listener, &contact, pmix.local_pes < pmix.npes, plan->link_timeout);
    if (status)
        return status;
    if (!(status = pmix_put(bootstrap, "contact", &contact, sizeof contact)))
        status = pmix_commit(bootstrap);
    if (!status && plan->pe && (tree.parent = connect_to_parent(bootstrap, plan)) < 0)
        status = tree.parent;
    int pair[2];
    if (!status && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair))
        status = error_set_errno("cannot open a local socket");
    if (status) {
        system_descriptor_close(tree.parent);
        listener_close(tree.listener);
        return status;
    }
    bootstrap->socket = system_descriptor_own(pair[0]);
    tree.own = system_descriptor_own(pair[1]);
    struct tree *started;
    status = tree_start(&started, &tree);
    bootstrap->state = started;
    if (status || (status = client_start(bootstrap)))
        return status;
    /* After this the tree is whole, so that a refusal reaches everyone. */
    return bootstrap_fence(bootstrap, NULL, 0);
}

static int pmix_map_machines(struct bootstrap *bootstrap, uint64_t *machines)
{
    const char *fault = NULL;
    for (int pe = 0; pe < bootstrap->npes && !fault; pe++) {
        char host[HOST_TEXT_MAX] = "";
        fault = pmix.ops->host(pe, host);
        machines[pe] = hash_add(0, host, strlen(host));
    }
    return pmix_result(fault);
}

static void pmix_bootstrap_close(struct bootstrap *bootstrap)
{
    if (bootstrap->state)
        tree_stop(bootstrap->state);
}

const struct bootstrap_ops pmix_bootstrap_ops = {.open = pmix_bootstrap_open,
                                                 .map_machines = pmix_map_machines,
                                                 .put = pmix_put,
                                                 .commit = pmix_commit,
                                                 .get = pmix_get,
                                                 .close = pmix_bootstrap_close};
