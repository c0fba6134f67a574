/* The high-level calls that have no element type: memory, teams and ordering. */
#include "front/aclshmem/front.h"
#include "team/symmetric.h"

void *aclshmem_malloc(size_t size)
{
    return symmetric_allocate(&(struct heap_request){.bytes = size}, CALL);
}

void *aclshmem_calloc(size_t count, size_t size) { return call_calloc(count, size, CALL); }
void *aclshmem_align(size_t alignment, size_t size) { return call_align(alignment, size, CALL); }
void aclshmem_free(void *ptr) { symmetric_free(ptr, CALL); }

static void side_check(aclshmemx_mem_side_t side, const char *call)
{
    if (side != HOST_SIDE && side != DEVICE_SIDE)
        error_fatal(call, "the side is %d; give HOST_SIDE or DEVICE_SIDE", (int)side);
}

void *aclshmemx_malloc(size_t size, aclshmemx_mem_side_t side)
{
    side_check(side, CALL);
    void *block = symmetric_allocate(&(struct heap_request){.bytes = size}, CALL);
    struct instance *instance = instance_current(CALL);
    if (block && side == HOST_SIDE)
        OPS_EVENT(instance->ops, placed_on_host, instance, block);
    return block;
}

void aclshmemx_free(void *ptr, aclshmemx_mem_side_t side)
{
    side_check(side, CALL);
    symmetric_free(ptr, CALL);
}

int aclshmem_my_pe(void) { return instance_current(CALL)->pe; }
int aclshmem_n_pes(void) { return instance_current(CALL)->npes; }
void *aclshmem_ptr(const void *dest, int pe) { return call_pointer(dest, pe, CALL); }

int aclshmem_team_my_pe(aclshmem_team_t team) { return call_team_my_pe(team, CALL); }
int aclshmem_team_n_pes(aclshmem_team_t team) { return call_team_n_pes(team, CALL); }
void aclshmem_team_destroy(aclshmem_team_t team) { call_team_destroy(team, CALL); }

int aclshmem_team_get_config(aclshmem_team_t team, long config_mask, aclshmem_team_config_t *config)
{
    return call_team_get_config(team, config_mask, config, CALL);
}

int aclshmem_team_translate_pe(aclshmem_team_t src_team, int src_pe, aclshmem_team_t dest_team)
{
    return call_team_translate(src_team, src_pe, dest_team, CALL);
}

int aclshmem_team_split_strided(aclshmem_team_t parent_team, int start, int stride, int size,
                                const aclshmem_team_config_t *config, long config_mask,
                                aclshmem_team_t *new_team)
{
    return call_team_split(parent_team, (struct triple){start, stride, size},
                           (struct new_team){config, config_mask, new_team}, CALL);
}

int aclshmem_team_split_2d(aclshmem_team_t parent_team, int xrange,
                           const aclshmem_team_config_t *xaxis_config, long xaxis_mask,
                           aclshmem_team_t *xaxis_team, const aclshmem_team_config_t *yaxis_config,
                           long yaxis_mask, aclshmem_team_t *yaxis_team)
{
    return call_team_split_2d(parent_team, xrange,
                              (struct new_team){xaxis_config, xaxis_mask, xaxis_team},
                              (struct new_team){yaxis_config, yaxis_mask, yaxis_team}, CALL);
}

int aclshmem_team_sync(aclshmem_team_t team)
{
    return call_result(collective_sync(team_from(team, CALL), CALL));
}

void aclshmem_sync_all(void) { collective_sync(team_from(SHMEM_TEAM_WORLD, CALL), CALL); }

/* Beside another engine, MTE has a context of its own. */
static void mte_quiet(const char *call)
{
    const struct instance *instance = instance_current(call);
    const struct front *front = instance->front;
    if (front && front->engines[ISOMEM_ACL_MTE].contexts[0] != &instance->context)
        context_quiet(front->engines[ISOMEM_ACL_MTE].contexts[0], call);
}

void aclshmem_fence(void)
{
    mte_quiet(CALL);
    context_fence(context_default(CALL), CALL);
}

void aclshmem_quiet(void)
{
    mte_quiet(CALL);
    context_quiet(context_default(CALL), CALL);
}

void aclshmem_barrier_all(void)
{
    mte_quiet(CALL);
    call_barrier_all(CALL);
}

uint64_t aclshmem_signal_fetch(const uint64_t *sig_addr)
{
    return call_signal_fetch(sig_addr, CALL);
}

uint64_t aclshmem_signal_wait_until(uint64_t *sig_addr, int cmp, uint64_t cmp_value)
{
    return call_signal_wait(sig_addr, cmp, cmp_value, CALL);
}
