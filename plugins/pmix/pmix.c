/* The calls of PMIx that a start needs. */
#include "base/plugin.h"
#include "boot/pmi.h"
#include "rejoin.h"

#include <pmix.h>
#include <stdio.h>
#include <unistd.h>

#define LOST_COUNT                                                                                 \
    "TIMEOUT in a script's later program, so give each program its own mpirun or srun"

static pmix_proc_t self;
static pmix_proc_t witness; /* a PE whose old keys this machine still has */
static char *local_peers;   /* such as "0,1,4,5" */
static int64_t deadline;    /* of the fence */
static int timeout_s, job_size;
static bool is_later; /* an earlier program has run as this rank */
static bool has_fenced;
static int rejoined = -1;
static _Atomic bool fenced;
static pmix_status_t fence_status;

static const char *fault_of(pmix_status_t status)
{
    return status == PMIX_SUCCESS ? NULL : PMIx_Error_string(status);
}

static pmix_status_t get(pmix_rank_t rank, const char *key, pmix_value_t **value)
{
    pmix_proc_t whose = self;
    whose.rank = rank;
    return PMIx_Get(&whose, key, NULL, 0, value);
}

static pmix_status_t get_number(pmix_rank_t rank, const char *key, int *number)
{
    pmix_value_t *value;
    pmix_status_t status = get(rank, key, &value);
    if (status == PMIX_SUCCESS) {
        *number = (int)value->data.uint32;
        PMIX_VALUE_RELEASE(value);
    }
    return status;
}

/* NULL if there is none. The caller frees it. */
static char *get_text(pmix_rank_t rank, const char *key)
{
    pmix_value_t *value;
    if (get(rank, key, &value))
        return NULL;
    char *text =
        value->type == PMIX_STRING && value->data.string ? strdup(value->data.string) : NULL;
    PMIX_VALUE_RELEASE(value);
    return text;
}

/* The first PE of another machine, or else this PE. */
static pmix_rank_t first_remote_rank(int npes)
{
    long rank = 0;
    for (char *at = local_peers; at && *at && strtol(at, &at, 10) == rank; at += *at == ',')
        rank++;
    return local_peers && rank < npes ? (pmix_rank_t)rank : self.rank;
}

static const char *plugin_open(int64_t timeout, int *pe, int *npes, int *local_pes)
{
    timeout_s = (int)((timeout + SECOND - 1) / SECOND);
    pmix_status_t status = PMIx_Init(&self, NULL, 0);
    *pe = (int)self.rank;
    if (status || (status = get_number(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, npes)))
        return fault_of(status);
    job_size = *npes;
    /* When a script's earlier program exits, a server of PMIx 4 forgets all about its rank, even
     * the host. Other machines keep its keys. */
    char *host = get_text(self.rank, PMIX_HOSTNAME);
    local_peers = get_text(PMIX_RANK_WILDCARD, PMIX_LOCAL_PEERS);
    is_later = !host;
    witness = self;
    witness.rank = host ? self.rank : first_remote_rank(*npes);
    free(host);
    return fault_of(get_number(PMIX_RANK_WILDCARD, PMIX_LOCAL_SIZE, local_pes));
}

/* The launcher gave every machine the whole map at start, so this sends nothing between them.
 * PMIX_NODEID would not do: neither Slurm nor Open MPI 4 tells that of another host. */
static const char *plugin_host(int pe, char name[HOST_TEXT_MAX])
{
    char *host = get_text((pmix_rank_t)pe, PMIX_HOSTNAME);
    snprintf(name, HOST_TEXT_MAX, "%s", host ?: "");
    free(host);
    return NULL;
}

/* Without this option, the launcher would wait until the key is put. */
static const char *plugin_was_put(const char *key, bool *found)
{
    static const pmix_info_t at_once = {.key = PMIX_IMMEDIATE,
                                        .value = {.type = PMIX_BOOL, .data.flag = true}};
    pmix_value_t *value;
    if ((*found = PMIx_Get(&witness, key, &at_once, 1, &value) == PMIX_SUCCESS))
        PMIX_VALUE_RELEASE(value);
    is_later |= *found;
    return NULL;
}

static const char *plugin_put(const char *key, const void *value, size_t bytes)
{
    pmix_value_t ours = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char *)value, bytes}};
    return fault_of(PMIx_Put(PMIX_GLOBAL, key, &ours));
}

static void on_fenced(pmix_status_t status, void *unused)
{
    (void)unused;
    fence_status = status;
    fenced = true;
}

/* A server that sees a rank disconnect before it has noted that rank's finalize counts one rank
 * fewer from then on, and a fence of "all ranks" ends too soon. Named ranks are counted afresh.
 * Their list grows with the job, so the first program does without. So does Slurm, which cannot
 * carry such a fence between machines. */
static pmix_status_t fence_begin(const pmix_info_t *option)
{
    if (!is_later || !strncmp(self.nspace, "slurm.", strlen("slurm.")))
        return PMIx_Fence_nb(NULL, 0, option, 1, on_fenced, NULL);
    pmix_proc_t *ranks = calloc((size_t)job_size, sizeof *ranks);
    if (!ranks)
        return PMIX_ERR_NOMEM;
    for (int rank = 0; rank < job_size; rank++) {
        ranks[rank] = self;
        ranks[rank].rank = (pmix_rank_t)rank;
    }
    pmix_status_t status = PMIx_Fence_nb(ranks, (size_t)job_size, option, 1, on_fenced, NULL);
    free(ranks);
    return status;
}

/* The launcher's daemons collect the values, once for each machine. Without that, a daemon may
 * answer a get from what it fetched before the latest put. */
static const char *plugin_begin_fence(void)
{
    static const pmix_info_t collect = {.key = PMIX_COLLECT_DATA,
                                        .value = {.type = PMIX_BOOL, .data.flag = true}};
    deadline = clock_deadline(timeout_s * SECOND);
    if (is_later && !has_fenced && local_peers &&
        (rejoined = rejoin(self.nspace, self.rank, local_peers, deadline)) < 0)
        return LOST_COUNT;
    has_fenced = true;
    fenced = false;
    pmix_status_t status = PMIx_Commit();
    if (status == PMIX_SUCCESS)
        status = fence_begin(&collect);
    if (status != PMIX_OPERATION_SUCCEEDED)
        return fault_of(status);
    on_fenced(PMIX_SUCCESS, NULL);
    return NULL;
}

static const char *plugin_test_fence(bool *done)
{
    /* A server may take a rank that finalized for one that died. Its fences then leave one out. */
    if (!(*done = fenced))
        return is_later && clock_now() > deadline ? LOST_COUNT : NULL;
    if (rejoined >= 0)
        close(rejoined);
    rejoined = -1;
    return fault_of(fence_status);
}

static const char *plugin_get(int pe, const char *key, void **value, size_t *bytes)
{
    pmix_value_t *theirs;
    pmix_proc_t whose = self;
    whose.rank = (pmix_rank_t)pe;
    /* A server that has lost a value would wait for it for ever. */
    pmix_info_t limit = {.key = PMIX_TIMEOUT,
                         .value = {.type = PMIX_INT, .data.integer = timeout_s}};
    pmix_status_t status = PMIx_Get(&whose, key, &limit, 1, &theirs);
    if (status)
        return fault_of(status);
    if (theirs->type != PMIX_BYTE_OBJECT)
        status = PMIX_ERR_TYPE_MISMATCH;
    else if (!(*value = malloc(*bytes = theirs->data.bo.size)))
        status = PMIX_ERR_NOMEM;
    else
        memcpy(*value, theirs->data.bo.bytes, *bytes);
    PMIX_VALUE_RELEASE(theirs);
    return fault_of(status);
}

/* PMIx counts its users, so this does not disturb an MPI library in the same process. The launcher
 * takes an exit without it for a crash, and ends whatever is left of a failed job. */
static void plugin_close(enum pmi_leaving why)
{
    if (why != PMI_LEAVES_FAILED)
        PMIx_Finalize(NULL, 0);
}

static const struct pmi_ops operations = {plugin_open, plugin_host,        plugin_was_put,
                                          plugin_put,  plugin_begin_fence, plugin_test_fence,
                                          plugin_get,  plugin_close};

PLUGIN_DEFINE(&operations);
