#include "collective/hypercube.h"

struct hypercube hypercube_of(struct actions *actions, const struct leaders *leaders, int me)
{
    int machine = leaders->machine[me];
    struct hypercube cube = {actions,
                             leaders,
                             me,
                             machine,
                             .vertices = 1 << (31 - __builtin_clz((unsigned)leaders->machines)),
                             .neighbours = leaders_count(leaders, machine),
                             .twin = -1,
                             .leads = *leaders_members(leaders, machine) == me};
    cube.vertex = hypercube_vertex_of(&cube, me);
    if (cube.vertex < leaders->machines - cube.vertices) {
        cube.twin = *leaders_members(leaders, machine ^ 1);
        cube.is_guest = machine & 1;
    }
    return cube;
}

int hypercube_vertex_of(const struct hypercube *cube, int member)
{
    if (member == EXCHANGE_ALL)
        return VERTEX_ALL;
    int machine = cube->leaders->machine[member], pairs = cube->leaders->machines - cube->vertices;
    return machine < 2 * pairs ? machine / 2 : machine - pairs;
}

int hypercube_local(const struct hypercube *cube, int member)
{
    int local = 0;
    while (member != EXCHANGE_ALL && leaders_members(cube->leaders, cube->machine)[local] != member)
        local++;
    return member == EXCHANGE_ALL ? member : local;
}

void hypercube_swap(const struct hypercube *cube, int peer, const void *out, size_t out_bytes,
                    void *in, size_t in_bytes)
{
    actions_send(cube->actions, peer, out, out_bytes);
    actions_receive(cube->actions, peer, in, in_bytes);
    actions_wait(cube->actions);
}

static void pass_to_twin(const struct hypercube *cube, bool sends, const void *data, size_t bytes)
{
    if (cube->twin < 0)
        return;
    if (sends)
        actions_send(cube->actions, cube->twin, data, bytes);
    else
        actions_receive(cube->actions, cube->twin, (void *)data, bytes);
    actions_wait(cube->actions);
}

void hypercube_from_guest(const struct hypercube *cube, const void *data, size_t bytes)
{
    pass_to_twin(cube, cube->is_guest, data, bytes);
}

void hypercube_to_guest(const struct hypercube *cube, const void *data, size_t bytes)
{
    pass_to_twin(cube, !cube->is_guest, data, bytes);
}

void hypercube_pass_locally(const struct hypercube *cube, int sender, int receiver, void *dest,
                            const void *source, size_t bytes)
{
    if (cube->neighbours == 1) {
        actions_copy(cube->actions, dest, source, bytes);
        return;
    }
    actions_local(
        cube->actions,
        &(struct exchange){EXCHANGE_MOVE, sender, receiver, .dest = {.base = dest, .bytes = bytes},
                           .source = {.base = (char *)source, .bytes = bytes}, .longest = bytes});
}

int hypercube_reversed(const struct hypercube *cube, int vertex)
{
    int reversed = 0;
    for (int bit = 1; bit < cube->vertices; bit *= 2)
        reversed = 2 * reversed + !!(vertex & bit);
    return reversed;
}

struct byte_range hypercube_kept(const struct hypercube *cube, const size_t *cuts, int vertex,
                                 int bit)
{
    int shares = cube->vertices / (2 * bit), first = hypercube_reversed(cube, vertex) & -shares;
    return (struct byte_range){cuts[first], cuts[first + shares] - cuts[first]};
}

const size_t *hypercube_cuts(const struct hypercube *cube, size_t bytes, size_t unit, int owner)
{
    size_t vertices = (size_t)cube->vertices;
    size_t *cuts = actions_table(cube->actions, vertices + 1, sizeof *cuts);
    size_t share = size_round_up(size_divide_up(bytes, vertices), unit);
    size_t owned = owner == VERTEX_ALL ? 0 : (size_t)hypercube_reversed(cube, owner);
    for (size_t i = 1; i <= vertices; i++)
        cuts[i] = owner == VERTEX_ALL ? size_min(i * share, bytes) : i > owned ? bytes : 0;
    return cuts;
}

static bool rejoin_wants(int vertex, int bit, int receiver, int origin)
{
    return (receiver == VERTEX_ALL || (vertex ^ receiver) < bit) &&
           (origin == VERTEX_ALL || (vertex ^ origin) >= bit);
}

void hypercube_rejoin(const struct hypercube *cube, char *buffer, const size_t *cuts, int receiver,
                      int origin)
{
    for (int bit = cube->vertices / 2; bit; bit /= 2) {
        struct byte_range ours = hypercube_kept(cube, cuts, cube->vertex, bit);
        struct byte_range theirs = hypercube_kept(cube, cuts, cube->vertex ^ bit, bit);
        int partner = hypercube_partner(cube, bit);
        if (rejoin_wants(cube->vertex, bit, receiver, origin))
            actions_receive(cube->actions, partner, bytes_after(buffer, theirs.start),
                            theirs.bytes);
        if (rejoin_wants(cube->vertex ^ bit, bit, receiver, origin))
            actions_send(cube->actions, partner, bytes_after(buffer, ours.start), ours.bytes);
        actions_wait(cube->actions);
    }
}

static void pack_machine(const struct hypercube *cube, struct packing *packing, int machine)
{
    size_t start = packing->bytes;
    for (int i = 0; i < leaders_count(cube->leaders, machine); i++) {
        int member = leaders_members(cube->leaders, machine)[i];
        size_t bytes = layout_bytes(packing->layout, member);
        char *at = layout_at(packing->layout, member);
        if (!packing->bytes)
            packing->start = at;
        packing->in_place &= !bytes || at == bytes_after(packing->start, packing->bytes);
        packing->parts[member] = (struct part){packing->bytes, bytes};
        packing->bytes += bytes;
    }
    packing->machines[machine] = (struct byte_range){start, packing->bytes - start};
}

struct packing hypercube_packing(const struct hypercube *cube, const struct layout *layout,
                                 bool halving)
{
    const struct leaders *leaders = cube->leaders;
    struct packing packing = {
        layout, actions_table(cube->actions, (size_t)leaders->size, sizeof *packing.parts),
        actions_table(cube->actions, (size_t)leaders->machines, sizeof *packing.machines),
        actions_table(cube->actions, (size_t)cube->vertices + 1, sizeof *packing.cuts),
        .in_place = true};
    for (int i = 0; i < cube->vertices; i++) {
        int vertex = halving ? hypercube_reversed(cube, i) : i;
        for (int machine = hypercube_first_machine(cube, vertex);
             machine < hypercube_first_machine(cube, vertex + 1); machine++)
            pack_machine(cube, &packing, machine);
        packing.cuts[i + 1] = packing.bytes;
    }
    return packing;
}

char *packing_buffer(const struct hypercube *cube, const struct packing *packing, bool has_layout)
{
    return has_layout && packing->in_place ? packing->start
                                           : actions_scratch(cube->actions, packing->bytes);
}

void packing_pack(const struct hypercube *cube, const struct packing *packing, char *buffer)
{
    for (int member = 0; !packing->in_place && member < cube->leaders->size; member++)
        actions_copy(cube->actions, bytes_after(buffer, packing->parts[member].offset),
                     layout_at(packing->layout, member), packing->parts[member].count);
}

void packing_unpack(const struct hypercube *cube, const struct packing *packing, const char *buffer)
{
    for (int member = 0; !packing->in_place && member < cube->leaders->size; member++)
        actions_copy(cube->actions, layout_at(packing->layout, member),
                     bytes_after(buffer, packing->parts[member].offset),
                     packing->parts[member].count);
}

/* The parts of this machine's members in `data`. */
static struct layout local_layout(const struct hypercube *cube, const struct packing *packing,
                                  const char *data, size_t *longest)
{
    struct part *parts = actions_table(cube->actions, (size_t)cube->neighbours, sizeof *parts);
    for (int i = 0; i < cube->neighbours; i++) {
        parts[i] = packing->parts[leaders_members(cube->leaders, cube->machine)[i]];
        parts[i].offset -= packing->machines[cube->machine].start;
        *longest = size_max(*longest, parts[i].count);
    }
    return (struct layout){.base = (char *)data, .parts = parts};
}

void packing_gather_locally(const struct hypercube *cube, const struct packing *packing, char *data,
                            const struct layout *source)
{
    struct exchange gather = {EXCHANGE_MOVE, EXCHANGE_ALL, 0, .source = *source};
    gather.dest = local_layout(cube, packing, data, &gather.longest);
    actions_local(cube->actions, &gather);
}

void packing_scatter_locally(const struct hypercube *cube, const struct packing *packing,
                             const char *data, const struct layout *dest)
{
    if (cube->neighbours == 1) {
        actions_copy(cube->actions, dest->base, data, dest->bytes);
        return;
    }
    struct exchange scatter = {EXCHANGE_MOVE, 0, EXCHANGE_ALL, .distinct = true, .dest = *dest};
    scatter.source = local_layout(cube, packing, data, &scatter.longest);
    actions_local(cube->actions, &scatter);
}
