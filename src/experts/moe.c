/* A layer: on which PE each expert lies, and how this PE reaches it. */
#include "experts/experts.h"

#include <stdlib.h>

static int member_of(const shmemx_moe_attr_t *attr, int expert, int members)
{
    return attr->expert_pes ? attr->expert_pes[expert]
                            : (int)((int64_t)expert * members / attr->experts);
}

static int check(const struct team *team, const shmemx_moe_attr_t *attr)
{
    if (attr->experts < 1 || attr->experts > SHMEMX_MOE_EXPERTS_MAX)
        return error_set(EINVAL, "the layer has %d experts; give 1 to %d", attr->experts,
                         SHMEMX_MOE_EXPERTS_MAX);
    if (attr->layout != SHMEMX_MOE_GROUPED && attr->layout != SHMEMX_MOE_FLAT)
        return error_set(EINVAL, "%d is not a layout; use SHMEMX_MOE_GROUPED or SHMEMX_MOE_FLAT",
                         (int)attr->layout);
    if (attr->alignment < 0 || (attr->alignment > 1 && attr->layout == SHMEMX_MOE_FLAT))
        return error_set(EINVAL, "the alignment is %d; %s", attr->alignment,
                         attr->alignment < 0 ? "give a number of rows, or 0 for none"
                                             : "give 0, as flat rows have no groups");
    for (int expert = 0; expert < attr->experts; expert++) {
        int member = member_of(attr, expert, team->size);
        if (member < 0 || member >= team->size)
            return error_set(EINVAL, "expert %d is put on PE %d; the team has PEs 0 to %d", expert,
                             member, team->size - 1);
    }
    return 0;
}

static uint64_t hash_team(const struct team *team)
{
    return hash_add((uint64_t)team->me, team->machines->machine, (size_t)team->size * sizeof(int));
}

static struct expert locate(struct shmemx_moe *moe, int member)
{
    const struct team *team = moe->team;
    const struct machines *machines = team->machines;
    int machine = machines->machine[member];
    int feed = is_near(team, member)
                   ? machines_local(machines, member)
                   : machines_size(machines, machines->machine[team->me]) + machine;
    return member == team->me
               ? (struct expert){member, member, moe->local_count++, -1}
               : (struct expert){member, relay_of(team, team->me, machine), SHMEMX_NO_EXPERT, feed};
}

struct shmemx_moe *moe_create(struct team *team, const shmemx_moe_attr_t *attr, const char *call)
{
    if (check(team, attr))
        return NULL;
    struct shmemx_moe *moe =
        error_calloc(1, sizeof *moe + ((size_t)attr->experts + 1) * sizeof *moe->experts, call);
    moe->references = 1;
    moe->team = team;
    moe->team_hash = hash_team(team);
    moe->layout = attr->layout;
    moe->alignment = attr->alignment ?: 1;
    moe->count = attr->experts;
    moe->hash = (uint64_t)moe->alignment << 1 | moe->layout;
    moe->experts[0] = (struct expert){team->me, team->me, SHMEMX_NO_EXPERT, -1};
    for (int expert = 0; expert < attr->experts; expert++) {
        int member = member_of(attr, expert, team->size);
        moe->experts[expert + 1] = locate(moe, member);
        moe->hash = hash_add(moe->hash, &member, sizeof member);
    }
    return moe;
}

void moe_release(struct shmemx_moe *moe)
{
    if (!--moe->references)
        free(moe);
}

bool moe_is_of(const struct shmemx_moe *moe, const struct team *team)
{
    return moe->team == team && moe->team_hash == hash_team(team);
}
