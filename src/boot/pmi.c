#include "boot/pmi.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/loader.h"
#include "base/plugin.h"
#include "base/system.h"
#include "boot/client.h"
#include "boot/contact.h"
#include "boot/pmi1.h"
#include "boot/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define CONTACT_KEY "contact"
/* Each costs a request to the launcher, so a larger job is judged by a sample. */
#define CONTACTS_COMPARED_MOST 32
#define CLOSED_TEXT                                                                                \
    "the program closed the descriptors by which PMIx reaches the launcher; under mpirun and "     \
    "srun, close unknown descriptors only before the first init"

/* The interface stays open from the first init until the process exits, because MPI cannot start in
 * a process that has closed it. One instance at a time uses it. */
static struct {
    const struct pmi_ops *ops;
    int pe, npes, local_pes;
    pid_t opener;
    _Atomic bool may_close;
    /* The starts that this PE has made, in this process and in those that its script ran before.
     * The count is part of each key, since a launcher never forgets one. */
    unsigned starts;
    /* PMIx does not say which descriptors it has. Once they are closed, its calls wait for ever,
     * and write to whichever files have their numbers. A program that closes them closes this one
     * too, which is opened next. Its inode is 0 if there is none. */
    int sentinel;
    ino_t sentinel_inode;
} pmi;

static ino_t inode_of(int descriptor)
{
    struct stat file;
    return !fstat(descriptor, &file) && S_ISSOCK(file.st_mode) ? file.st_ino : 0;
}

static void sentinel_open(void)
{
    int first = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    pmi.sentinel = first;
    if (first >= 0 && first <= STDERR_FILENO) {
        pmi.sentinel = fcntl(first, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        close(first);
    }
    pmi.sentinel_inode = inode_of(pmi.sentinel);
}

static bool sentinel_is_closed(void)
{
    return pmi.sentinel_inode && inode_of(pmi.sentinel) != pmi.sentinel_inode;
}

bool pmi_is_used(void) { return pmi.opener == getpid(); }

void pmi_leave(enum pmi_leaving why)
{
    if (!pmi_is_used() || !atomic_exchange(&pmi.may_close, false))
        return;
    if (!sentinel_is_closed())
        pmi.ops->close(why);
    else if (why != PMI_LEAVES_FAILED)
        error_warn("exit", CLOSED_TEXT);
}

static int pmi_result(const char *fault)
{
    if (fault && pmi.ops == &pmi1_ops)
        return error_set(ECOMM, "%s", fault);
    return fault ? error_set(ECOMM,
                             "PMIx failed with %s; if no PE died, check that the launcher and "
                             "isomem use compatible versions of it",
                             fault)
                 : 0;
}

static const char *full_key(char full[PMI_KEY_MAX], unsigned start, const char *key)
{
    snprintf(full, PMI_KEY_MAX, "isomem.%u.%s", start, key);
    return full;
}

static int pmi_count_starts(void)
{
    char full[PMI_KEY_MAX];
    for (bool found = true; found; pmi.starts += found) {
        const char *fault = pmi.ops->was_put(full_key(full, pmi.starts + 1, CONTACT_KEY), &found);
        if (fault)
            return pmi_result(fault);
    }
    return 0;
}

static int pmi_open(enum pmi_kind kind, int64_t timeout)
{
    loader_await();
    if (!(pmi.ops = kind == PMI_KIND_PMI1 ? &pmi1_ops : plugin_load("pmix")))
        return error_set(ENOTSUP,
                         "this launcher offers PMIx, but %s; install PMIx with its headers and "
                         "build isomem again, or use srun --mpi=pmi2 or MPICH's mpiexec",
                         error_text());
    sigset_t before;
    /* PMIx starts threads, which must take none of the program's signals. */
    if (kind == PMI_KIND_PMIX)
        system_block_signals(&before);
    int status = pmi_result(pmi.ops->open(timeout, &pmi.pe, &pmi.npes, &pmi.local_pes));
    if (kind == PMI_KIND_PMIX)
        system_restore_signals(&before);
    if (status)
        return status;
    pmi.sentinel_inode = 0;
    if (kind == PMI_KIND_PMIX)
        sentinel_open();
    pmi.starts = 0;
    pmi.opener = getpid();
    pmi.may_close = true;
    return pmi_count_starts();
}

int pmi_find(struct bootstrap_plan *plan, enum pmi_kind kind)
{
    int status = pmi_is_used() ? 0 : pmi_open(kind, plan->timeout);
    if (!status && sentinel_is_closed())
        status = error_set(EBADF, CLOSED_TEXT);
    plan->pe = pmi.pe;
    plan->npes = pmi.npes;
    plan->by_pmi = plan->one_stream = true;
    plan->hosted = false;
    return status;
}

static int pmi_put(struct bootstrap *bootstrap, const char *key, const void *value, size_t bytes)
{
    (void)bootstrap;
    char full[PMI_KEY_MAX];
    return pmi_result(pmi.ops->put(full_key(full, pmi.starts, key), value, bytes));
}

static int pmi_get(struct bootstrap *bootstrap, int pe, const char *key, void **value,
                   size_t *bytes)
{
    (void)bootstrap;
    char full[PMI_KEY_MAX];
    return pmi_result(pmi.ops->get(pe, full_key(full, pmi.starts, key), value, bytes));
}

/* Launchers ignore the timeout that a fence can carry, so the deadline is ours. */
static int pmi_commit(struct bootstrap *bootstrap)
{
    bool done = false;
    int status = pmi_result(pmi.ops->begin_fence());
    for (int64_t start = clock_now();
         !status && !(status = pmi_result(pmi.ops->test_fence(&done))) && !done;) {
        int64_t now = clock_now();
        status = now < bootstrap->deadline
                     ? client_status(bootstrap)
                     : error_set(ETIME,
                                 "not all of the %d PEs called init in time; see whether one has "
                                 "exited, or raise ISOMEM_INIT_TIMEOUT",
                                 bootstrap->npes);
        clock_sleep(clock_earlier((now - start) / 16 + 50 * MICROSECOND, 10 * MILLISECOND));
    }
    /* Neither interface can be closed in mid-fence. The launcher then ends the job as we exit. */
    if (!done)
        pmi.may_close = false;
    return status;
}

/* A VPN or a direct cable may join us to the parent and not to the rest of the job. */
static int prefer_shared_networks(struct bootstrap *bootstrap, struct contact *parent)
{
    if (parent->count < 2 || parent->machine == system_machine_id() || bootstrap->npes < 3)
        return 0;
    int count = (int)size_min((size_t)bootstrap->npes, CONTACTS_COMPARED_MOST), status = 0;
    struct contact *others = error_calloc((size_t)count, sizeof *others, "init");
    for (int i = 0; i < count && !status; i++)
        status = bootstrap_get_into(bootstrap, i * (bootstrap->npes - 1) / (count - 1), CONTACT_KEY,
                                    &others[i], sizeof *others);
    if (!status)
        status = contact_prefer_shared(parent, others, count);
    free(others);
    return status;
}

/* Returns the socket, or -errno with an error text. */
static int connect_to_parent(struct bootstrap *bootstrap, const struct bootstrap_plan *plan)
{
    struct contact contact;
    int parent = tree_parent(plan->pe);
    int socket = bootstrap_get_into(bootstrap, parent, CONTACT_KEY, &contact, sizeof contact);
    if (socket < 0 || (socket = prefer_shared_networks(bootstrap, &contact)) < 0)
        return socket;
    if ((socket = contact_connect(&contact, plan, bootstrap->deadline)) < 0)
        return error_set(-socket,
                         "cannot reach PE %d (%s); let the machines reach each other by TCP, or "
                         "give ISOMEM_PORTS a range that the firewall lets through",
                         parent, error_text());
    bootstrap->own_address = ip_towards_peer(socket);
    return socket;
}

static int pmi_bootstrap_open(struct bootstrap *bootstrap, const struct bootstrap_plan *plan)
{
    bootstrap->server = "the thread that watches the other PEs";
    pmi.starts++;
    struct tree_plan tree = {plan->pe, plan->npes, plan->returns_errors, .parent = -1};
    struct contact contact;
    struct bootstrap_plan listening = *plan;
    if (pmi.local_pes == pmi.npes || tree_parent(plan->npes - 1) < plan->pe)
        listening.own_address = ip_loopback(); /* No other machine will call. */
    int status = contact_listen(&tree.listener, &contact, &listening);
    if (status)
        return status;
    if (pmi.local_pes != pmi.npes && !contact.count)
        status = contact_add_addresses(&contact);
    store_put(&bootstrap->own, CONTACT_KEY, &contact, sizeof contact);
    if (!status && !(status = pmi_put(bootstrap, CONTACT_KEY, &contact, sizeof contact)))
        status = pmi_commit(bootstrap);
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
    bootstrap->listener = tree.listener;
    /* After this the tree is whole, so that a refusal reaches everyone. */
    return bootstrap_fence(bootstrap, NULL, 0);
}

static int pmi_map_machines(struct bootstrap *bootstrap, uint64_t *machines)
{
    int status = 0;
    bool told = true;
    for (int pe = 0; pe < bootstrap->npes && told && !status; pe++) {
        char host[HOST_TEXT_MAX] = "";
        status = pmi_result(pmi.ops->host(pe, host));
        machines[pe] = hash_add(0, host, strlen(host));
        told = *host;
    }
    /* This costs a request for each PE. */
    for (int pe = 0; pe < bootstrap->npes && !told && !status; pe++) {
        struct contact contact = {0};
        status = bootstrap_get_into(bootstrap, pe, CONTACT_KEY, &contact, sizeof contact);
        machines[pe] = contact.machine;
    }
    return status;
}

static void pmi_bootstrap_close(struct bootstrap *bootstrap)
{
    if (bootstrap->state)
        tree_stop(bootstrap->state);
}

const struct bootstrap_ops pmi_bootstrap_ops = {.open = pmi_bootstrap_open,
                                                .map_machines = pmi_map_machines,
                                                .put = pmi_put,
                                                .commit = pmi_commit,
                                                .get = pmi_get,
                                                .close = pmi_bootstrap_close};
