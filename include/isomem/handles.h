/* Not for programs: the handles and constants that all of isomem's interfaces share. */
#ifndef ISOMEM_HANDLES_H
#define ISOMEM_HANDLES_H

#ifndef __CUDACC_RTC__
#include <stddef.h>
#include <stdint.h>
#endif

typedef struct isomem_ctx *shmem_ctx_t;
typedef struct isomem_team *shmem_team_t;
typedef struct isomem_stream *shmemx_stream_t;
typedef struct isomem_notify *shmemx_notify_t;
typedef struct isomem_instance *shmemx_instance_t;

/** @brief The configuration of a team.
 *
 * A mask with SHMEM_TEAM_NUM_CONTEXTS chooses its one field.
 * @ingroup shmem_team_get_config shmem_team_split_strided */
typedef struct {
    int num_contexts; /**< How many contexts the team will have. This hint changes nothing. */
} shmem_team_config_t;

#define SHMEM_CTX_INVALID ((shmem_ctx_t)0)
#define SHMEM_CTX_DEFAULT ((shmem_ctx_t)1)

#define SHMEM_TEAM_INVALID ((shmem_team_t)0)
#define SHMEM_TEAM_WORLD ((shmem_team_t)1)
#define SHMEM_TEAM_SHARED ((shmem_team_t)2)
#define SHMEM_TEAM_NUM_CONTEXTS 1L

#define SHMEM_CMP_EQ 1
#define SHMEM_CMP_NE 2
#define SHMEM_CMP_GT 3
#define SHMEM_CMP_GE 4
#define SHMEM_CMP_LT 5
#define SHMEM_CMP_LE 6

#define SHMEM_SIGNAL_SET 0
#define SHMEM_SIGNAL_ADD 1

#endif
