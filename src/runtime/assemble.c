#include "runtime/assemble.h"

#include "base/system.h"
#include "check/checker.h"
#include "collective/team.h"
#include "core/context.h"
#include "runtime/ops.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

/* What each PE tells all others. */
struct card {
    char version[16];
    uint64_t machine;
    uint64_t listener;
    uint64_t heap_asked; /* SIZE_MAX if it leaves that to us */
    uint64_t heap_room;  /* what it can have by default */
    uint64_t layout;     /* of its globals; 0 if they cannot be shared */
    uint64_t node_size;
    uint64_t check_mode;
    uint64_t agreed[AGREED_MAX];
};

static struct card card_write(const struct instance *instance, const struct runtime_plan *plan)
{
    const struct globals *globals = globals_get();
    struct card card = {.version = ISOMEM_VERSION,
                        .machine = system_machine_id(),
                        .heap_asked =
                            plan->heap_bytes ? plan->heap_bytes : instance->settings.heap_size,
                        .layout = globals_why_private() ? 0 : globals->layout | 1,
                        .node_size = (uint64_t)instance->settings.node_size,
                        .check_mode = checker_mode(&instance->settings)};
    if (card.heap_asked == SIZE_MAX)
        card.heap_room = heap_default_size((int)size_min((size_t)instance->npes, NEIGHBOURS_MAX));
    for (int i = 0; i < AGREED_MAX; i++)
        card.agreed[i] = plan->agreed[i].value;
    return card;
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

static int card_compare(const struct card *first, const struct card *card, int pe,
                        const struct runtime_plan *plan)
{
    if (memcmp(card->version, first->version, sizeof card->version) != 0)
        return error_set(EPROTO,
                         "PE 0 has isomem %.16s but PE %d has %.16s; use one release for all",
                         first->version, pe, card->version);
    if (card->heap_asked != first->heap_asked)
        return disagree("the heap's size in bytes", first->heap_asked, pe, card->heap_asked);
    if (card->node_size != first->node_size)
        return disagree("ISOMEM_NODE_SIZE", first->node_size, pe, card->node_size);
    if (card->check_mode != first->check_mode)
        return error_set(EINVAL,
                         "PE 0 and PE %d differ in whether they check or trace; give all PEs the "
                         "same ISOMEM_CHECK and ISOMEM_TRACE, and the same executable",
                         pe);
    for (int i = 0; i < AGREED_MAX; i++)
        if (card->agreed[i] != first->agreed[i])
            return disagree(plan->agreed[i].name ? plan->agreed[i].name : "an option of init",
                            first->agreed[i], pe, card->agreed[i]);
    if (card->layout && first->layout && card->layout != first->layout)
        return error_set(ENOEXEC,
                         "PE 0 and PE %d run executables whose global variables lie "
                         "differently; start the same executable on all",
                         pe);
    return 0;
}

static int by_machine(const void *left, const void *right, void *user)
{
    const struct card *cards = user;
    int a = *(const int *)left, b = *(const int *)right;
    return cards[a].machine != cards[b].machine ? (cards[a].machine < cards[b].machine ? -1 : 1)
                                                : a - b;
}

/* Fills in `machines` and `local_ranks`, and our place among the neighbours. */
static void place_pes(struct instance *instance, struct card *cards, struct neighbours *neighbours)
{
    size_t npes = (size_t)instance->npes;
    instance->machines = error_calloc(npes, sizeof(int), "init");
    instance->local_ranks = error_calloc(npes, sizeof(int), "init");
    int *order = instance->local_ranks;
    for (int pe = 0; pe < instance->npes; pe++)
        order[pe] = pe;
    qsort_r(order, npes, sizeof *order, by_machine, cards);
    for (size_t i = 0, first = 0; i < npes; i++) {
        if (cards[order[i]].machine != cards[order[first]].machine || i - first == cards->node_size)
            first = i;
        instance->machines[order[i]] = order[first];
    }

    int machine = instance->machines[instance->pe];
    for (int pe = 0; pe < instance->npes; pe++)
        instance->local_ranks[pe] = instance->machines[pe] == machine ? neighbours->count++ : -1;
    neighbours->local_rank = instance->local_ranks[instance->pe];
    neighbours->first = cards[machine].listener;
}

static int plan_space(struct instance *instance, const struct runtime_plan *plan,
                      struct card *cards, struct space_plan *space)
{
    size_t heap_bytes = cards->heap_asked;
    space->with_globals = true;
    for (int pe = 0; pe < instance->npes; pe++) {
        int status = card_compare(cards, &cards[pe], pe, plan);
        if (status)
            return status;
        if (cards->heap_asked == SIZE_MAX)
            heap_bytes = size_min(heap_bytes, cards[pe].heap_room);
        space->with_globals &= cards[pe].layout != 0;
    }
    if (heap_bytes > SIZE_MAX / 4)
        return error_set(ENOMEM, "a heap of %zu bytes is more than can be addressed", heap_bytes);
    /* The same on every machine, whatever its page size. */
    space->heap_bytes = size_round_up(size_max(heap_bytes, 1), 64 * KIB);

    place_pes(instance, cards, &space->neighbours);
    int count = space->neighbours.count;
    if (count > NEIGHBOURS_MAX)
        return error_set(E2BIG, "%d PEs share a machine, and at most %d can", count,
                         NEIGHBOURS_MAX);
    space->control_bytes = node_control_bytes(count) + sizeof(struct share_control) +
                           seating_control_bytes(count) +
                           checker_control_bytes((unsigned)cards->check_mode, instance->npes, count,
                                                 space->heap_bytes);
    return 0;
}

static int open_space(struct instance *instance, const struct runtime_plan *plan, bool *one_machine)
{
    struct card card = card_write(instance, plan);
    struct space_plan space = {.neighbours.listener = neighbours_listen(&card.listener)};
    if (space.neighbours.listener < 0)
        return space.neighbours.listener;
    struct card *cards = error_calloc((size_t)instance->npes, sizeof *cards, "init");
    int status = link_gather(instance->link, &card, sizeof card, cards);
    if (!status)
        status = plan_space(instance, plan, cards, &space);
    for (int pe = 0; pe < instance->npes; pe++)
        *one_machine &= cards[pe].machine == card.machine;
    free(cards);
    if (!status)
        status = space_open(&instance->space, instance->link, &space);
    system_descriptor_close(space.neighbours.listener);
    return status;
}

static void on_unreachable(void *instance, int pe, const char *why)
{
    failure_raise(instance, ESRCH, "network",
                  "PE %d is lost: %s; check the network, and UCX_NET_DEVICES", pe, why);
}

static int open_network(struct instance *instance, bool one_machine)
{
    instance->no_local_ranks = error_calloc((size_t)instance->npes, sizeof(int), "init");
    memset(instance->no_local_ranks, -1, (size_t)instance->npes * sizeof(int));
    struct transport_plan plan = {.pe = instance->pe,
                                  .npes = instance->npes,
                                  .space = &instance->space,
                                  .policy = &instance->policy,
                                  .link = instance->link,
                                  .settings = &instance->settings,
                                  .loopback = one_machine,
                                  .lost = on_unreachable,
                                  .user = instance};
    return transport_open(&instance->transport, &plan);
}

static int open_checker(struct instance *instance, const struct runtime_plan *plan)
{
    /* A program that sizes its heap may need every byte. */
    if (checker_mode(&instance->settings) & CHECK_FAULTS && !plan->heap_bytes &&
        instance->settings.heap_size == SIZE_MAX)
        instance->space.heap.allocator.guard = ALLOCATOR_GRAIN;
    return checker_open(instance);
}

int assemble_instance(struct instance *instance, const struct runtime_plan *plan)
{
    instance->ops = &instance_ops_direct;
    bool one_machine = true;
    int status = open_space(instance, plan, &one_machine);
    if (status)
        return status;
    node_join(&instance->node, &instance->space);
    instance_open_policy(instance);
    engine_open(&instance->engine, &instance->space, &instance->node, &instance->policy);
    if ((plan->networked || instance->space.count < instance->npes) &&
        (status = open_network(instance, one_machine)))
        return status;
    teams_open(instance);
    if ((status = open_checker(instance, plan)))
        return status;

    /* Nobody returns from init until all are sure to. */
    char *ready = error_calloc((size_t)instance->npes, 1, "init");
    status = link_gather(instance->link, "", 1, ready);
    free(ready);
    if (status || (status = checker_start(checker_of(instance))))
        return status;
    node_take_stock(&instance->node);
    engine_enable(&instance->engine, instance->settings.engine_thread);
    teams_connect(instance);
    context_open_default(
        instance, &(struct context_plan){.networked = plan->networked, .direct = plan->direct});
    return link_watch(instance->link);
}

void assemble_dismantle(struct instance *instance)
{
    checker_close(checker_of(instance));
    instance->tool = NULL;
    instance->ops = &instance_ops_direct;
    engine_close(&instance->engine);
    if (instance->transport)
        transport_close(instance->transport);
    teams_close(instance);
    space_close(&instance->space);
    free(instance->local_ranks);
    free(instance->no_local_ranks);
    free(instance->machines);
}
