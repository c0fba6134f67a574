/* Asks the launcher who we are, and passes PE 0's invitation through it. */
#include "base/plugin.h"
#include "boot/cluster.h"

#include <pmix.h>

#define KEY "isomem.invitation"

static pmix_proc_t self;

static pmix_status_t get(pmix_rank_t rank, const char *key, pmix_value_t **value)
{
    pmix_proc_t whose = self;
    whose.rank = rank;
    return PMIx_Get(&whose, key, NULL, 0, value);
}

static pmix_status_t get_count(const char *key, int *count)
{
    pmix_value_t *value;
    pmix_status_t status = get(PMIX_RANK_WILDCARD, key, &value);
    if (status == PMIX_SUCCESS) {
        *count = (int)value->data.uint32;
        PMIX_VALUE_RELEASE(value);
    }
    return status;
}

static const char *cluster_open(int *pe, int *npes, int *neighbours)
{
    pmix_status_t status;
    if ((status = PMIx_Init(&self, NULL, 0)) || (status = get_count(PMIX_JOB_SIZE, npes)) ||
        (status = get_count(PMIX_LOCAL_SIZE, neighbours)))
        return PMIx_Error_string(status);
    *pe = (int)self.rank;
    return NULL;
}

static pmix_status_t share(struct invitation *invitation)
{
    pmix_value_t ours = {.type = PMIX_BYTE_OBJECT,
                         .data.bo = {(char *)invitation, sizeof *invitation}},
                 *theirs;
    pmix_info_t collect = {.key = PMIX_COLLECT_DATA,
                           .value = {.type = PMIX_BOOL, .data.flag = true}};
    pmix_status_t status;
    if ((self.rank == 0 && (status = PMIx_Put(PMIX_GLOBAL, KEY, &ours))) ||
        (status = PMIx_Commit()) || (status = PMIx_Fence(NULL, 0, &collect, 1)) ||
        (status = get(0, KEY, &theirs)))
        return status;
    if (theirs->type == PMIX_BYTE_OBJECT && theirs->data.bo.size == sizeof *invitation)
        memcpy(invitation, theirs->data.bo.bytes, sizeof *invitation);
    else
        status = PMIX_ERR_TYPE_MISMATCH;
    PMIX_VALUE_RELEASE(theirs);
    return status;
}

static const char *cluster_broadcast(struct invitation *invitation)
{
    pmix_status_t status = share(invitation);
    return status ? PMIx_Error_string(status) : NULL;
}

/* PMIx counts its users, so this does not disturb an MPI library in the same process. */
static void cluster_close(void) { PMIx_Finalize(NULL, 0); }

static const struct cluster_operations operations = {cluster_open, cluster_broadcast,
                                                     cluster_close};

PLUGIN_DEFINE(&operations);
