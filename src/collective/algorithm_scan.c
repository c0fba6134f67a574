/* Scans across machines. No type whose partial results are wider has one. */
#include "collective/algorithms.h"

/* Returns the combination of all vertices before ours, or NULL for the first. */
static const char *scan_among_hosts(const struct hypercube *cube, const struct exchange *what,
                                    const char *total)
{
    struct actions *actions = cube->actions;
    size_t bytes = what->longest;
    char *theirs = actions_scratch(actions, bytes), *totals = actions_scratch(actions, bytes);
    char *before = NULL;
    for (int bit = 1; bit < cube->vertices; bit *= 2, total = totals) {
        bool upper = cube->vertex & bit, last = 2 * bit == cube->vertices;
        hypercube_swap(cube, hypercube_partner(cube, bit), total, last && upper ? 0 : bytes, theirs,
                       last && !upper ? 0 : bytes);
        if (!last)
            actions_combine(actions, what->reducer, totals, upper ? theirs : total,
                            upper ? total : theirs, bytes);
        if (upper && before) {
            actions_combine(actions, what->reducer, before, theirs, before, bytes);
        } else if (upper) {
            before = theirs;
            theirs = actions_scratch(actions, bytes);
        }
    }
    return before;
}

/* The same for the machines before ours. `total` is that of our machine. */
static const char *scan_among_leaders(const struct hypercube *cube, const struct exchange *what,
                                      const char *total)
{
    if (cube->twin < 0)
        return scan_among_hosts(cube, what, total);
    size_t bytes = what->longest;
    char *twins = actions_scratch(cube->actions, bytes);
    hypercube_from_guest(cube, cube->is_guest ? total : twins, bytes);
    if (cube->is_guest) {
        hypercube_to_guest(cube, twins, bytes);
        return twins;
    }
    actions_combine(cube->actions, what->reducer, twins, total, twins, bytes);
    const char *before = scan_among_hosts(cube, what, twins);
    if (before)
        actions_combine(cube->actions, what->reducer, twins, before, total, bytes);
    hypercube_to_guest(cube, before ? twins : total, bytes);
    return before;
}

/* Each machine scans by itself, once its leader has added what comes before to its own source. */
static void scan_by_machines(const struct hypercube *cube, const struct exchange *what)
{
    struct actions *actions = cube->actions;
    size_t bytes = what->longest;
    char *dest = what->dest.base, *source = what->source.base;
    if (cube->neighbours == 1) {
        const char *before = scan_among_leaders(cube, what, source);
        if (what->kind == EXCHANGE_INSCAN && before)
            actions_combine(actions, what->reducer, dest, before, source, bytes);
        else if (what->kind == EXCHANGE_INSCAN || before)
            actions_copy(actions, dest, before ? before : source, bytes);
        else
            actions_zero(actions, dest, bytes);
        return;
    }
    struct exchange sum = *what, scan = *what;
    sum.kind = EXCHANGE_REDUCE;
    sum.receiver = 0;
    sum.dest.base = cube->leads ? actions_scratch(actions, bytes) : NULL;
    actions_local(actions, &sum);
    const char *before = cube->leads ? scan_among_leaders(cube, what, sum.dest.base) : NULL;
    if (before) {
        scan.source.base = sum.dest.base;
        actions_combine(actions, what->reducer, scan.source.base, before, source, bytes);
    }
    actions_local(actions, &scan);
    if (before && what->kind == EXCHANGE_EXSCAN)
        actions_copy(actions, dest, before, bytes);
}

/* Where the machines' members alternate in the team, no machine has a total that is of use. Each
 * member then scans one slice for all, between two alltoalls. */
static void scan_by_slices(const struct hypercube *cube, const struct exchange *what)
{
    struct actions *actions = cube->actions;
    size_t bytes = what->longest, size = (size_t)cube->leaders->size;
    size_t slice = size_round_up(size_divide_up(bytes, size), what->reducer->bytes);
    struct layout padded = {actions_scratch(actions, size * slice), slice, slice, NULL};
    /* A first slice of zeros makes the same sums serve an exclusive scan. */
    char *zeros = actions_scratch(actions, (size + 1) * slice);
    struct layout slices = {bytes_after(zeros, slice), slice, slice, NULL};
    actions_copy(actions, padded.base, what->source.base, bytes);
    actions_zero(actions, bytes_after(padded.base, bytes), size * slice - bytes);
    actions_zero(actions, zeros, slice);
    struct exchange alltoall = {EXCHANGE_MOVE,  EXCHANGE_ALL,     EXCHANGE_ALL,    .distinct = true,
                                .dest = slices, .source = padded, .longest = slice};
    algorithm_alltoall(cube, &alltoall);
    for (int member = 1; member < cube->leaders->size; member++)
        actions_combine(actions, what->reducer, layout_at(&slices, member),
                        layout_at(&slices, member - 1), layout_at(&slices, member), slice);
    alltoall.dest = padded;
    alltoall.source.base = what->kind == EXCHANGE_INSCAN ? slices.base : zeros;
    algorithm_alltoall(cube, &alltoall);
    actions_copy(actions, what->dest.base, padded.base, bytes);
}

void algorithm_scan(const struct hypercube *cube, const struct exchange *what)
{
    (cube->leaders->contiguous ? scan_by_machines : scan_by_slices)(cube, what);
}
