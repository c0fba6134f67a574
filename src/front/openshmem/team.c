/* Teams and their collectives. */
#include "front/openshmem/define.h"

ISOMEM_TEAM_ROUTINES(DEFINE)

ROUTINE(void, shmem_barrier_all, (void)) { call_barrier_all(CALL); }
ROUTINE(void, shmem_sync_all, (void)) { collective_sync(team_from(SHMEM_TEAM_WORLD, CALL), CALL); }

ROUTINE(int, shmem_team_sync, (shmem_team_t team))
{
    return call_result(collective_sync(team_from(team, CALL), CALL));
}

ROUTINE(int, shmem_team_my_pe, (shmem_team_t team)) { return call_team_my_pe(team, CALL); }
ROUTINE(int, shmem_team_n_pes, (shmem_team_t team)) { return call_team_n_pes(team, CALL); }
ROUTINE(void, shmem_team_destroy, (shmem_team_t team)) { call_team_destroy(team, CALL); }

ROUTINE(int, shmem_team_get_config,
        (shmem_team_t team, long config_mask, shmem_team_config_t *config))
{
    return call_team_get_config(team, config_mask, config, CALL);
}

ROUTINE(int, shmem_team_translate_pe, (shmem_team_t src_team, int src_pe, shmem_team_t dest_team))
{
    return call_team_translate(src_team, src_pe, dest_team, CALL);
}

ROUTINE(int, shmem_team_split_strided,
        (shmem_team_t parent_team, int start, int stride, int size,
         const shmem_team_config_t *config, long config_mask, shmem_team_t *new_team))
{
    return call_team_split(parent_team, (struct triple){start, stride, size},
                           (struct new_team){config, config_mask, new_team}, CALL);
}

ROUTINE(int, shmem_team_split_2d,
        (shmem_team_t parent_team, int xrange, const shmem_team_config_t *xaxis_config,
         long xaxis_mask, shmem_team_t *xaxis_team, const shmem_team_config_t *yaxis_config,
         long yaxis_mask, shmem_team_t *yaxis_team))
{
    return call_team_split_2d(parent_team, xrange,
                              (struct new_team){xaxis_config, xaxis_mask, xaxis_team},
                              (struct new_team){yaxis_config, yaxis_mask, yaxis_team}, CALL);
}

ROUTINE(void *, shmem_team_ptr, (shmem_team_t team, const void *dest, int pe))
{
    return call_pointer(dest, call_team_translate(team, pe, SHMEM_TEAM_WORLD, CALL), CALL);
}
