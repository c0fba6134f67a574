/* Reductions across machines. Whatever the size, elements are combined in one order: a machine's
 * members in the team's order, then host and guest, and then along each dimension from the lowest
 * up, with the lower vertex on the left. */
#include "collective/algorithms.h"

/* Smaller data is exchanged whole along each dimension. Larger is halved and rejoined, which takes
 * twice the steps and a fraction of the bytes. Two vertices save no bytes by that, only arithmetic
 * (collbench: allreduce_64k, allreduce_1m). */
#define HALVE_FROM (32 * KIB)
#define HALVE_TWO_FROM (256 * KIB)

/* Ranges and sizes are in bytes of the source, though partial results may be wider. */
struct reduction {
    const struct hypercube *cube;
    const struct reducer *reducer;
    size_t bytes;
    const char *ours; /* what this vertex has so far */
    bool is_partial;  /* as opposed to being a source */
    char *work;       /* for partial results; NULL until it is needed */
};

static size_t widened(const struct reduction *reduction, size_t bytes, bool partial)
{
    return partial && reduction->reducer->widen ? 2 * bytes : bytes;
}

static char *work_buffer(struct reduction *reduction)
{
    if (!reduction->work)
        reduction->work =
            actions_scratch(reduction->cube->actions, widened(reduction, reduction->bytes, true));
    return reduction->work;
}

static void now_in_work(struct reduction *reduction)
{
    reduction->ours = reduction->work;
    reduction->is_partial = true;
}

static void send_ours(const struct reduction *reduction, int peer, struct byte_range range)
{
    bool partial = reduction->is_partial;
    actions_send(reduction->cube->actions, peer,
                 bytes_after(reduction->ours, widened(reduction, range.start, partial)),
                 widened(reduction, range.bytes, partial));
}

/* `how` says where the range's result goes, and what the peer sends. */
static void combine_theirs(const struct reduction *reduction, int peer, struct byte_range range,
                           struct combination how)
{
    how.reducer = reduction->reducer;
    how.ours = bytes_after(reduction->ours, widened(reduction, range.start, reduction->is_partial));
    how.ours_partial = reduction->is_partial;
    actions_receive_combining(reduction->cube->actions, peer, range.bytes / how.reducer->bytes,
                              how);
    actions_wait(reduction->cube->actions);
}

/* Brings the sources of our machine to its leader, and those of our vertex to its host. */
static void reduce_at_vertex(struct reduction *reduction)
{
    const struct hypercube *cube = reduction->cube;
    struct byte_range all = {0, reduction->bytes};
    if (cube->neighbours > 1) {
        actions_local(
            cube->actions,
            &(struct exchange){EXCHANGE_REDUCE, EXCHANGE_ALL, 0, .partial = true,
                               .dest = {.base = cube->leads ? work_buffer(reduction) : NULL},
                               .source = {.base = (char *)reduction->ours, .bytes = all.bytes},
                               .longest = all.bytes, .reducer = reduction->reducer});
        now_in_work(reduction);
    }
    if (!cube->leads || cube->twin < 0)
        return;
    if (cube->is_guest) {
        send_ours(reduction, cube->twin, all);
        actions_wait(cube->actions);
        return;
    }
    combine_theirs(reduction, cube->twin, all,
                   (struct combination){
                       .out = work_buffer(reduction),
                       .theirs_partial = leaders_count(cube->leaders, hypercube_guest(cube)) > 1});
    now_in_work(reduction);
}

/* Sends `given` and combines `kept`. The last dimension leaves that at `result`. */
static void reduce_along(struct reduction *reduction, int bit, struct byte_range given,
                         struct byte_range kept, char *result)
{
    const struct hypercube *cube = reduction->cube;
    int partner = hypercube_partner(cube, bit);
    bool last = 2 * bit == cube->vertices;
    send_ours(reduction, partner, given);
    combine_theirs(
        reduction, partner, kept,
        (struct combination){
            .out = last ? result
                        : bytes_after(work_buffer(reduction), widened(reduction, kept.start, true)),
            .theirs_partial = bit > 1 || hypercube_members(cube, cube->vertex ^ bit) > 1,
            .theirs_first = cube->vertex & bit,
            .finish = last});
    now_in_work(reduction);
}

/* Both partners combine the same operands in the same order, and so get the same bits. */
static void reduce_whole(struct reduction *reduction, char *result)
{
    const struct hypercube *cube = reduction->cube;
    struct byte_range all = {0, reduction->bytes};
    /* What is being sent must hold still, so each dimension writes another buffer. */
    char *spare = NULL;
    if (reduction->ours == result && cube->vertices == 2) {
        actions_copy(cube->actions, work_buffer(reduction), result, all.bytes);
        reduction->ours = reduction->work;
    }
    for (int bit = 1; bit < cube->vertices; bit *= 2) {
        char *in_use = reduction->work;
        reduction->work = spare;
        spare = in_use;
        reduce_along(reduction, bit, all, all, result);
    }
}

/* Our vertex's share goes to `result`. */
static void reduce_by_halves(struct reduction *reduction, const size_t *cuts, char *result)
{
    const struct hypercube *cube = reduction->cube;
    for (int bit = 1; bit < cube->vertices; bit *= 2)
        reduce_along(reduction, bit, hypercube_kept(cube, cuts, cube->vertex ^ bit, bit),
                     hypercube_kept(cube, cuts, cube->vertex, bit), result);
}

static struct byte_range own_share(const struct hypercube *cube, const size_t *cuts)
{
    return hypercube_kept(cube, cuts, cube->vertex, cube->vertices / 2);
}

static void reduce_scatter(const struct hypercube *cube, const struct exchange *what)
{
    struct packing packing = hypercube_packing(cube, &what->source, true);
    char *source = packing_buffer(cube, &packing, true);
    packing_pack(cube, &packing, source);
    struct reduction reduction = {cube, what->reducer, packing.bytes, .ours = source};
    reduce_at_vertex(&reduction);
    char *result = NULL; /* of our vertex; for a guest, of our machine */
    if (cube->leads) {
        struct byte_range share = own_share(cube, packing.cuts);
        size_t guest_bytes = cube->twin < 0 ? 0 : packing.machines[hypercube_guest(cube)].bytes;
        result = hypercube_members(cube, cube->vertex) == 1
                     ? what->dest.base
                     : actions_scratch(cube->actions, share.bytes);
        if (!cube->is_guest)
            reduce_by_halves(&reduction, packing.cuts, result);
        hypercube_to_guest(
            cube, bytes_after(result, cube->is_guest ? 0 : share.bytes - guest_bytes), guest_bytes);
    }
    packing_scatter_locally(cube, &packing, result, &what->dest);
}

void algorithm_reduce(const struct hypercube *cube, const struct exchange *what)
{
    if (what->distinct) {
        reduce_scatter(cube, what);
        return;
    }
    size_t bytes = what->longest;
    int receiver = hypercube_vertex_of(cube, what->receiver);
    bool two = cube->vertices == 2;
    bool halves = two ? receiver == VERTEX_ALL && bytes >= HALVE_TWO_FROM : bytes >= HALVE_FROM;
    bool whole = !halves && receiver == VERTEX_ALL;
    char *result = exchange_receives(what, cube->me) || !cube->leads
                       ? what->dest.base
                       : actions_scratch(cube->actions, bytes);
    struct reduction reduction = {cube, what->reducer, bytes, .ours = what->source.base,
                                  .work = whole || what->reducer->widen ? NULL : result};
    reduce_at_vertex(&reduction);
    if (cube->leads && !cube->is_guest && whole) {
        reduce_whole(&reduction, result);
    } else if (cube->leads && !cube->is_guest) {
        const size_t *cuts =
            hypercube_cuts(cube, bytes, CACHE_LINE, halves ? VERTEX_ALL : receiver);
        reduce_by_halves(&reduction, cuts, bytes_after(result, own_share(cube, cuts).start));
        if (halves)
            hypercube_rejoin(cube, result, cuts, receiver, VERTEX_ALL);
    }
    if (cube->leads)
        hypercube_to_guest(
            cube, result, hypercube_holds(cube, hypercube_guest(cube), what->receiver) ? bytes : 0);
    bool here = hypercube_holds(cube, cube->machine, what->receiver);
    int local = here ? hypercube_local(cube, what->receiver) : 0;
    hypercube_pass_locally(cube, 0, local, result, result, local ? bytes : 0);
}
