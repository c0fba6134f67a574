/* The calls of PMIx that a start needs. */
#include "boot/pmix.h"
#include "base/plugin.h"

#include <pmix.h>
#include <stdio.h>

static pmix_proc_t self;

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

static const char *plugin_open(int *pe, int *npes, int *local_pes)
{
    pmix_status_t status = PMIx_Init(&self, NULL, 0);
    *pe = (int)self.rank;
    if (status || (status = get_number(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, npes)))
        return fault_of(status);
    return fault_of(get_number(PMIX_RANK_WILDCARD, PMIX_LOCAL_SIZE, local_pes));
}

/* The launcher gave every machine the whole map at start, so this sends nothing between them.
 * PMIX_NODEID would not do: neither Slurm nor Open MPI 4 tells that of another host. */
static const char *plugin_host(int pe, char name[HOST_TEXT_MAX])
{
    pmix_value_t *host;
    pmix_status_t status = get((pmix_rank_t)pe, PMIX_HOSTNAME, &host);
    if (status)
        return fault_of(status);
    if (host->type != PMIX_STRING)
        status = PMIX_ERR_TYPE_MISMATCH;
    else
        snprintf(name, HOST_TEXT_MAX, "%s", host->data.string);
    PMIX_VALUE_RELEASE(host);
    return fault_of(status);
}

static const char *plugin_put(const char *key, const void *value, size_t bytes)
{
    pmix_value_t ours = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char *)value, bytes}};
    return fault_of(PMIx_Put(PMIX_GLOBAL, key, &ours));
}

static void on_fenced(pmix_status_t status, void *done)
{
    ((void (*)(const char *))done)(fault_of(status));
}

/* The launcher's daemons collect the values, once for each machine. Without that, a daemon may
 * answer a get from what it fetched before the latest put. */
static const char *plugin_fence(void (*done)(const char *fault))
{
    static const pmix_info_t collect = {.key = PMIX_COLLECT_DATA,
                                        .value = {.type = PMIX_BOOL, .data.flag = true}};
    pmix_status_t status = PMIx_Commit();
    if (status == PMIX_SUCCESS)
        status = PMIx_Fence_nb(NULL, 0, &collect, 1, on_fenced, (void *)done);
    if (status != PMIX_OPERATION_SUCCEEDED)
        return fault_of(status);
    done(NULL);
    return NULL;
}

static const char *plugin_get(int pe, const char *key, void **value, size_t *bytes)
{
    pmix_value_t *theirs;
    pmix_status_t status = get((pmix_rank_t)pe, key, &theirs);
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

/* PMIx counts its users, so this does not disturb an MPI library in the same process. */
static void plugin_close(void) { PMIx_Finalize(NULL, 0); }

static const struct pmix_ops operations = {plugin_open,  plugin_host, plugin_put,
                                           plugin_fence, plugin_get,  plugin_close};

PLUGIN_DEFINE(&operations);
