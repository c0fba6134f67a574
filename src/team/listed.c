/* Teams that their members make of a list, without waiting for each other. All must find the same
 * key, so each PE counts the teams that it has made of each set of PEs. A count can never be
 * dropped, since no PE knows how far the others have got. */
#include "base/hash.h"
#include "core/block.h"
#include "team/team.h"

#include <errno.h>
#include <stdlib.h>

struct set_count {
    uint64_t set; /* a hash; 0 marks a free entry */
    uint64_t teams;
};

/* The set's entry, or the free one where it belongs. */
static struct set_count *entry_of(const struct teams *teams, uint64_t set)
{
    size_t at = (set >> 1) % teams->set_room;
    while (teams->sets[at].set && teams->sets[at].set != set)
        at = (at + 1) % teams->set_room;
    return &teams->sets[at];
}

static struct set_count *count_of(struct teams *teams, uint64_t set, const char *call)
{
    struct set_count *old = teams->sets;
    size_t room = teams->set_room;
    if (4 * teams->set_count >= 3 * room) {
        teams->set_room = 2 * room + CACHE_LINE;
        teams->sets = error_calloc(teams->set_room, sizeof *old, call);
        for (size_t i = 0; i < room; i++)
            if (old[i].set)
                *entry_of(teams, old[i].set) = old[i];
        free(old);
    }
    struct set_count *entry = entry_of(teams, set);
    teams->set_count += !entry->set;
    entry->set = set;
    return entry;
}

static int check_list(const struct team *parent, const int *members, int size, const char *call)
{
    if (size < 1 || !members)
        return error_set(EINVAL, "pes is %p and n_pes is %d; list at least the caller",
                         (const void *)members, size);
    bool *listed = error_calloc((size_t)parent->size, sizeof *listed, call);
    int status = 0;
    for (int i = 0; !status && i < size; i++) {
        if ((unsigned)members[i] >= (unsigned)parent->size)
            status = error_set(EINVAL, "pes[%d] is %d; the parent team has PEs 0 to %d", i,
                               members[i], parent->size - 1);
        else if (listed[members[i]])
            status = error_set(EINVAL, "pes[%d] lists PE %d again; list each once", i, members[i]);
        else
            listed[members[i]] = true;
    }
    if (!status && !listed[parent->me])
        status = error_set(EINVAL, "the caller, PE %d, is not listed; only members make a team",
                           parent->me);
    free(listed);
    return status;
}

int team_create(struct team *parent, const int *members, int size, struct team **team,
                const char *call)
{
    struct instance *instance = parent->instance;
    *team = NULL;
    block_refuse(call);
    int status = instance_status(instance);
    if (status || (status = check_list(parent, members, size, call)))
        return status;
    int *pes = error_calloc((size_t)size, sizeof *pes, call);
    uint64_t set = 0;
    for (int i = 0; i < size; i++) {
        pes[i] = parent->pes[members[i]];
        set += hash_add(parent->identity.key, &pes[i], sizeof *pes);
    }
    pthread_mutex_lock(&instance->teams->lock);
    struct set_count *count = count_of(instance->teams, set | 1, call);
    uint64_t key = hash_add(count->set + count->teams, pes, (size_t)size * sizeof *pes);
    *team =
        team_make(instance, pes, size, (struct team_identity){key, count->set, count->teams}, call);
    if (*team) {
        count->teams++;
        (*team)->shared_domain = parent->shared_domain;
        LIST_INSERT_HEAD(&instance->teams->all, *team, entry);
    }
    pthread_mutex_unlock(&instance->teams->lock);
    return *team ? 0 : team_refuse_slot(instance);
}

bool team_is_gone(struct teams *teams, const struct team_identity *identity)
{
    pthread_mutex_lock(&teams->lock);
    bool is_gone =
        identity->set == TEAM_SPLIT || (identity->set && teams->set_room &&
                                        entry_of(teams, identity->set)->teams > identity->number);
    const struct team *team;
    LIST_FOREACH (team, &teams->all, entry)
        is_gone &= team->identity.key != identity->key;
    pthread_mutex_unlock(&teams->lock);
    return is_gone;
}
