/* Alltoall across machines. Small parts go through the leaders, in a logarithmic number of
 * messages. Larger ones go straight to their PEs, since leaders would only add copies. */
#include "collective/algorithms.h"

/* Up to here, sending a part several times costs less than a message of its own. */
#define SMALL_PART_MOST 512
/* A leader's buffer for all parts of its machine. */
#define SMALL_TOTAL_MOST (4 * MIB)
/* A PE waits after sending to this many, so that it floods nobody. */
#define PEERS_AT_ONCE 16

/* A matrix of parts, with a row for each receiver and a column for each sender. Both are in the
 * order of `leaders->members`. */
struct matrix {
    char *data;
    size_t rows, row_bytes;
};

static struct matrix matrix_of(const struct hypercube *cube, size_t rows, size_t row_bytes)
{
    return (struct matrix){actions_scratch(cube->actions, rows * row_bytes), rows, row_bytes};
}

static size_t matrix_bytes(struct matrix matrix) { return matrix.rows * matrix.row_bytes; }

/* Copies the rows of `from` from `first` on into `to`, starting `offset` bytes into each row. */
static void matrix_insert(const struct hypercube *cube, struct matrix to, size_t offset,
                          struct matrix from, size_t first)
{
    actions_copy_strided(cube->actions, bytes_after(to.data, offset),
                         bytes_after(from.data, first * from.row_bytes),
                         (struct strides){from.row_bytes, to.rows, to.row_bytes, from.row_bytes});
}

static struct matrix matrix_join(const struct hypercube *cube, struct matrix ours, size_t first,
                                 struct matrix theirs, bool theirs_first)
{
    struct matrix joined = matrix_of(cube, theirs.rows, ours.row_bytes + theirs.row_bytes);
    matrix_insert(cube, joined, theirs_first ? theirs.row_bytes : 0, ours, first);
    matrix_insert(cube, joined, theirs_first ? 0 : ours.row_bytes, theirs, 0);
    return joined;
}

/* `cuts` counts rows, in the order of a halving. Each dimension halves the rows and doubles the
 * columns. */
static struct matrix transpose_among_hosts(const struct hypercube *cube, struct matrix ours,
                                           const size_t *cuts, size_t part_bytes)
{
    size_t first_row = 0;
    for (int bit = 1; bit < cube->vertices; bit *= 2) {
        struct byte_range kept = hypercube_kept(cube, cuts, cube->vertex, bit);
        struct byte_range given = hypercube_kept(cube, cuts, cube->vertex ^ bit, bit);
        int others = (cube->vertex ^ bit) & -bit;
        int senders =
            hypercube_first_member(cube, others + bit) - hypercube_first_member(cube, others);
        struct matrix theirs = matrix_of(cube, kept.bytes, (size_t)senders * part_bytes);
        hypercube_swap(cube, hypercube_partner(cube, bit),
                       bytes_after(ours.data, (given.start - first_row) * ours.row_bytes),
                       given.bytes * ours.row_bytes, theirs.data, matrix_bytes(theirs));
        ours = matrix_join(cube, ours, kept.start - first_row, theirs, cube->vertex & bit);
        first_row = kept.start;
    }
    return ours;
}

/* From the sources of this machine's members, one after the other, to their dests. */
static char *transpose_as_leader(const struct hypercube *cube, const char *sources, size_t bytes)
{
    const struct leaders *leaders = cube->leaders;
    size_t size = (size_t)leaders->size, local = (size_t)cube->neighbours;
    /* With parts of one byte, a packing counts members. */
    struct packing rows = hypercube_packing(cube, &(struct layout){.bytes = 1}, true);
    struct matrix ours = matrix_of(cube, size, local * bytes);
    for (size_t member = 0; member < size; member++)
        actions_copy_strided(cube->actions,
                             bytes_after(ours.data, rows.parts[member].offset * ours.row_bytes),
                             bytes_after(sources, member * bytes),
                             (struct strides){bytes, local, bytes, size * bytes});
    size_t guests = cube->twin < 0 ? 0 : (size_t)leaders_count(leaders, hypercube_guest(cube));
    if (cube->is_guest) {
        hypercube_from_guest(cube, ours.data, matrix_bytes(ours));
        ours = matrix_of(cube, local, size * bytes);
        hypercube_to_guest(cube, ours.data, matrix_bytes(ours));
    } else {
        if (guests) {
            struct matrix theirs = matrix_of(cube, size, guests * bytes);
            hypercube_from_guest(cube, theirs.data, matrix_bytes(theirs));
            ours = matrix_join(cube, ours, 0, theirs, false);
        }
        ours = transpose_among_hosts(cube, ours, rows.cuts, bytes);
        hypercube_to_guest(cube, bytes_after(ours.data, local * ours.row_bytes),
                           guests * ours.row_bytes);
    }
    if (leaders->contiguous)
        return ours.data;
    struct matrix sorted = matrix_of(cube, local, size * bytes);
    for (size_t column = 0; column < size; column++)
        actions_copy_strided(cube->actions,
                             bytes_after(sorted.data, (size_t)leaders->members[column] * bytes),
                             bytes_after(ours.data, column * bytes),
                             (struct strides){bytes, local, size * bytes, size * bytes});
    return sorted.data;
}

static void through_leaders(const struct hypercube *cube, const struct exchange *what)
{
    size_t bytes = what->longest, each = (size_t)cube->leaders->size * bytes;
    if (cube->neighbours == 1) {
        actions_copy(cube->actions, what->dest.base,
                     transpose_as_leader(cube, what->source.base, bytes), each);
        return;
    }
    struct layout all = {.bytes = each, .step = each};
    if (cube->leads)
        all.base = actions_scratch(cube->actions, (size_t)cube->neighbours * each);
    actions_local(cube->actions,
                  &(struct exchange){EXCHANGE_MOVE, EXCHANGE_ALL, 0, .dest = all,
                                     .source = {.base = what->source.base, .bytes = each},
                                     .longest = each});
    if (cube->leads)
        all.base = transpose_as_leader(cube, all.base, bytes);
    actions_local(cube->actions,
                  &(struct exchange){EXCHANGE_MOVE, 0, EXCHANGE_ALL, .distinct = true,
                                     .dest = {.base = what->dest.base, .bytes = each},
                                     .source = all, .longest = each});
}

static struct layout local_parts(const struct hypercube *cube, struct layout layout)
{
    const int *members = leaders_members(cube->leaders, cube->machine);
    struct part *parts = actions_table(cube->actions, (size_t)cube->neighbours, sizeof *parts);
    for (int i = 0; i < cube->neighbours; i++)
        parts[i] =
            (struct part){layout_offset(&layout, members[i]), layout_bytes(&layout, members[i])};
    return (struct layout){.base = layout.base, .parts = parts};
}

static void among_neighbours(const struct hypercube *cube, const struct exchange *what)
{
    struct exchange local = *what;
    local.dest = local_parts(cube, what->dest);
    local.source = local_parts(cube, what->source);
    local.longest = 0;
    for (int i = 0; i < cube->neighbours; i++)
        local.longest = size_max(local.longest, local.source.parts[i].count);
    actions_local(cube->actions, &local);
}

static void send_part(const struct hypercube *cube, const struct exchange *what, int member)
{
    actions_send(cube->actions, member, layout_at(&what->source, member),
                 layout_bytes(&what->source, member));
}

static void receive_part(const struct hypercube *cube, const struct exchange *what, int member)
{
    actions_receive(cube->actions, member, layout_at(&what->dest, member),
                    layout_bytes(&what->dest, member));
}

/* The messages with which every collective begins carry the parts of the two PEs. `done` gets the
 * members that are thereby dealt with. */
static void first_messages(const struct hypercube *cube, const struct exchange *what, bool *done)
{
    if (cube->twin >= 0) {
        (cube->is_guest ? send_part : receive_part)(cube, what, cube->twin);
        actions_wait(cube->actions);
        done[cube->twin] = true;
    }
    for (int bit = 1; !cube->is_guest && bit < cube->vertices; bit *= 2) {
        int partner = hypercube_partner(cube, bit);
        send_part(cube, what, partner);
        receive_part(cube, what, partner);
        done[partner] = true;
        if (2 * bit < cube->vertices || cube->twin >= 0)
            actions_wait(cube->actions);
    }
    if (cube->twin >= 0)
        (cube->is_guest ? receive_part : send_part)(cube, what, cube->twin);
}

static void directly(const struct hypercube *cube, const struct exchange *what)
{
    const struct leaders *leaders = cube->leaders;
    int me = cube->me, size = leaders->size;
    bool *done = actions_table(cube->actions, (size_t)size, sizeof *done);
    if (cube->neighbours > 1)
        among_neighbours(cube, what);
    if (cube->leads)
        first_messages(cube, what, done);
    for (int distance = 1; distance < size; distance++) {
        int to = (me + distance) % size, from = (me - distance + size) % size;
        if (distance % PEERS_AT_ONCE == 0)
            actions_wait(cube->actions);
        if (!done[from] && leaders->machine[from] != cube->machine)
            receive_part(cube, what, from);
        if (!done[to] && leaders->machine[to] != cube->machine)
            send_part(cube, what, to);
    }
    if (cube->neighbours == 1)
        actions_copy(cube->actions, layout_at(&what->dest, me), layout_at(&what->source, me),
                     layout_bytes(&what->source, me));
    actions_wait(cube->actions);
}

void algorithm_alltoall(const struct hypercube *cube, const struct exchange *what)
{
    size_t size = (size_t)cube->leaders->size;
    size_t each_machine = size_divide_up(size, (size_t)cube->leaders->machines);
    if (!what->source.parts && size > 3 && what->longest <= SMALL_PART_MOST &&
        what->longest * size * each_machine <= SMALL_TOTAL_MOST)
        through_leaders(cube, what);
    else
        directly(cube, what);
}

void algorithm_plan_strided(struct actions *actions, const struct leaders *leaders, int me,
                            const struct exchange *what, const struct strides *shape)
{
    size_t bytes = shape->bytes, count = shape->count * (size_t)leaders->size;
    struct exchange packed = *what;
    packed.dest.base = actions_scratch(actions, count * bytes);
    packed.source.base = actions_scratch(actions, count * bytes);
    actions_copy_strided(actions, packed.source.base, what->source.base,
                         (struct strides){bytes, count, bytes, shape->source_step});
    algorithm_plan(actions, leaders, me, &packed);
    actions_copy_strided(actions, what->dest.base, packed.dest.base,
                         (struct strides){bytes, count, shape->dest_step, bytes});
}
