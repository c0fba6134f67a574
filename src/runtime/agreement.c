#include "runtime/agreement.h"

#include "base/hash.h"
#include "check/checker.h"
#include "profile/profile.h"
#include "team/slot.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define KEY "settings"

/* What a PE publishes. The fields before `token` must be the same on all. */
struct peer_info {
    char version[16];
    uint64_t heap_asked; /* SIZE_MAX if it leaves that to us */
    uint64_t node_size, flipped;
    uint64_t check_mode;
    uint64_t returns_errors;
    uint64_t agreed[AGREED_MAX];
    uint64_t token;  /* of its listener for neighbours */
    uint64_t layout; /* of its globals; 0 if they cannot be shared */
};

/* The fence gives the least of each. A value is the same everywhere if its least is its greatest,
 * and the greatest is the complement of the least complement. */
enum word {
    WORD_HASH,
    WORD_HASH_COMPLEMENT,
    WORD_LAYOUT, /* among the PEs that can share their globals */
    WORD_LAYOUT_COMPLEMENT,
    WORD_FIRST_SHARING, /* the first of those PEs */
    WORD_SHARES_GLOBALS,
    WORD_HEAP_BYTES,
    WORD_TEAM_SLOTS,
    WORD_PROFILE_NUMBER_COMPLEMENT,
    WORDS
};

static int by_machine(const void *left, const void *right, void *user)
{
    const uint64_t *ids = user;
    int a = *(const int *)left, b = *(const int *)right;
    return ids[a] != ids[b] ? (ids[a] < ids[b] ? -1 : 1) : a - b;
}

int agreement_place_pes(struct instance *instance, struct neighbours *neighbours)
{
    size_t npes = (size_t)instance->npes, node_size = (size_t)instance->settings.node_size;
    uint64_t *ids = error_calloc(npes, sizeof *ids, "init");
    int status = bootstrap_map_machines(instance->bootstrap, ids);
    instance->machines = error_calloc(npes, sizeof(int), "init");
    instance->local_ranks = error_calloc(npes, sizeof(int), "init");
    int *sorted = instance->local_ranks;
    for (int pe = 0; pe < instance->npes; pe++)
        sorted[pe] = pe;
    qsort_r(sorted, npes, sizeof *sorted, by_machine, ids);
    for (size_t i = 0, first = 0; i < npes; i++) {
        if (ids[sorted[i]] != ids[sorted[first]] || i - first == node_size)
            first = i;
        instance->machines[sorted[i]] = sorted[first];
        instance->host_pes += ids[i] == ids[instance->pe];
    }
    free(ids);

    int machine = instance->machines[instance->pe];
    for (int pe = 0; pe < instance->npes; pe++)
        instance->local_ranks[pe] = instance->machines[pe] == machine ? neighbours->count++ : -1;
    neighbours->local_rank = instance->local_ranks[instance->pe];
    instance->neighbours = error_calloc((size_t)neighbours->count, sizeof(int), "init");
    for (int pe = 0; pe < instance->npes; pe++)
        if (instance->local_ranks[pe] >= 0)
            instance->neighbours[instance->local_ranks[pe]] = pe;
    if (!status && neighbours->count > NEIGHBOURS_MAX)
        return error_set(E2BIG, "%d PEs share a machine, and at most %d can", neighbours->count,
                         NEIGHBOURS_MAX);
    return status;
}

static int disagree(const char *what, uint64_t first, int pe, uint64_t other)
{
    char values[2][24] = {"unset", "unset"};
    if (first != SIZE_MAX)
        snprintf(values[0], sizeof values[0], "%" PRIu64, first);
    if (other != SIZE_MAX)
        snprintf(values[1], sizeof values[1], "%" PRIu64, other);
    return error_set(EINVAL, "%s is %s on PE 0 but %s on PE %d; give all PEs the same", what,
                     values[0], values[1], pe);
}

static int peer_info_compare(const struct peer_info *first, const struct peer_info *info, int pe,
                             const struct runtime_plan *plan)
{
    if (memcmp(info->version, first->version, sizeof info->version) != 0)
        return error_set(EPROTO,
                         "PE 0 has isomem %.16s but PE %d has %.16s; use one release for all",
                         first->version, pe, info->version);
    if (info->heap_asked != first->heap_asked)
        return disagree("the heap's size in bytes", first->heap_asked, pe, info->heap_asked);
    if (info->node_size != first->node_size)
        return disagree("ISOMEM_NODE_SIZE", first->node_size, pe, info->node_size);
    if (info->flipped != first->flipped)
        return disagree("ISOMEM_TEST_FLIP", first->flipped, pe, info->flipped);
    if (info->check_mode != first->check_mode)
        return error_set(EINVAL,
                         "PE 0 and PE %d differ in whether they check, profile or trace; give all "
                         "PEs the same ISOMEM_CHECK, ISOMEM_PROFILE and ISOMEM_TRACE, and the same "
                         "executable",
                         pe);
    if (info->returns_errors != first->returns_errors)
        return disagree("SHMEMX_INIT_RETURN_ERRORS", first->returns_errors, pe,
                        info->returns_errors);
    for (int i = 0; i < AGREED_MAX; i++)
        if (info->agreed[i] != first->agreed[i])
            return disagree(plan->agreed[i].name ? plan->agreed[i].name : "an option of init",
                            first->agreed[i], pe, info->agreed[i]);
    return 0;
}

/* The PEs are known to differ. One that differs from the first says how. The others learn that in a
 * fence that it never enters. */
static int name_difference(const struct instance *instance, const struct runtime_plan *plan,
                           const struct peer_info *ours, int first_sharing)
{
    struct peer_info first;
    int status = bootstrap_get_into(instance->bootstrap, 0, KEY, &first, sizeof first);
    if (status || (status = peer_info_compare(&first, ours, instance->pe, plan)))
        return status;
    if (ours->layout && (status = bootstrap_get_into(instance->bootstrap, first_sharing, KEY,
                                                     &first, sizeof first)))
        return status;
    if (ours->layout && ours->layout != first.layout)
        return error_set(ENOEXEC,
                         "PE %d and PE %d run executables whose global variables lie "
                         "differently; start the same executable on all",
                         first_sharing, instance->pe);
    return bootstrap_fence(instance->bootstrap, NULL, 0);
}

int agreement_reach(struct instance *instance, const struct runtime_plan *plan, uint64_t token,
                    struct neighbours *neighbours, struct agreement *agreement)
{
    const struct settings *settings = &instance->settings;
    struct peer_info info = {.version = ISOMEM_VERSION,
                             .heap_asked =
                                 plan->heap_bytes ? plan->heap_bytes : settings->heap_size,
                             .node_size = (uint64_t)settings->node_size,
                             .flipped = (uint64_t)settings->flipped,
                             .check_mode = checker_mode(settings) | profile_mode(settings),
                             .returns_errors = plan->returns_errors,
                             .token = token,
                             .layout = globals_why_private() ? 0 : globals_get()->layout | 1};
    for (int i = 0; i < AGREED_MAX; i++)
        info.agreed[i] = plan->agreed[i].value;
    uint64_t hash = hash_add(0, &info, offsetof(struct peer_info, token));
    uint64_t words[WORDS] = {
        [WORD_HASH] = hash,
        [WORD_HASH_COMPLEMENT] = ~hash,
        [WORD_LAYOUT] = info.layout ? info.layout : UINT64_MAX,
        [WORD_LAYOUT_COMPLEMENT] = ~info.layout,
        [WORD_FIRST_SHARING] = info.layout ? (uint64_t)instance->pe : UINT64_MAX,
        [WORD_SHARES_GLOBALS] = info.layout != 0,
        [WORD_HEAP_BYTES] =
            info.heap_asked != SIZE_MAX ? info.heap_asked : heap_default_size(neighbours->count),
        [WORD_TEAM_SLOTS] = slots_that_fit(neighbours->count),
        [WORD_PROFILE_NUMBER_COMPLEMENT] = ~profile_next_number()};
    int status = bootstrap_put(instance->bootstrap, KEY, &info, sizeof info);
    if (status || (status = bootstrap_fence(instance->bootstrap, words, WORDS)))
        return status;
    if (words[WORD_HASH] != ~words[WORD_HASH_COMPLEMENT] ||
        words[WORD_LAYOUT] < ~words[WORD_LAYOUT_COMPLEMENT])
        return name_difference(instance, plan, &info, (int)words[WORD_FIRST_SHARING]);

    if (words[WORD_HEAP_BYTES] > SIZE_MAX / 4)
        return error_set(ENOMEM, "a heap of %zu bytes is more than can be addressed",
                         words[WORD_HEAP_BYTES]);
    /* The same on every machine, whatever its page size. */
    agreement->heap_bytes = size_round_up(size_max(words[WORD_HEAP_BYTES], 1), 64 * KIB);
    agreement->team_slots = words[WORD_TEAM_SLOTS];
    agreement->profile_number = ~words[WORD_PROFILE_NUMBER_COMPLEMENT];
    agreement->with_globals = words[WORD_SHARES_GLOBALS];
    status = bootstrap_get_into(instance->bootstrap, instance->machines[instance->pe], KEY, &info,
                                sizeof info);
    neighbours->first = info.token;
    return status;
}
