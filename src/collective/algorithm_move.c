/* Sync, broadcast, gather and scatter across machines, and the choice of an algorithm. */
#include "collective/algorithms.h"

/* A larger broadcast is scattered and then gathered by all, so that no PE sends it more than
 * twice. That takes twice the steps. */
#define SCATTER_BROADCAST_FROM (128 * KIB)

/* Each dimension halves what the vertex `origin` has. */
static void scatter_by_halves(const struct hypercube *cube, char *buffer, const size_t *cuts,
                              int origin)
{
    int distance = cube->vertex ^ origin;
    for (int bit = 1; bit < cube->vertices; bit *= 2) {
        struct byte_range ours = hypercube_kept(cube, cuts, cube->vertex, bit);
        struct byte_range theirs = hypercube_kept(cube, cuts, cube->vertex ^ bit, bit);
        hypercube_swap(cube, hypercube_partner(cube, bit), bytes_after(buffer, theirs.start),
                       distance < bit ? theirs.bytes : 0, bytes_after(buffer, ours.start),
                       (distance ^ bit) < bit ? ours.bytes : 0);
    }
}

static void broadcast_among_hosts(const struct hypercube *cube, char *buffer, size_t bytes,
                                  int origin)
{
    if (bytes >= SCATTER_BROADCAST_FROM && cube->vertices > 4) {
        const size_t *cuts = hypercube_cuts(cube, bytes, CACHE_LINE, VERTEX_ALL);
        scatter_by_halves(cube, buffer, cuts, origin);
        hypercube_rejoin(cube, buffer, cuts, VERTEX_ALL, origin);
        return;
    }
    int distance = cube->vertex ^ origin;
    for (int bit = 1; bit < cube->vertices; bit *= 2)
        hypercube_swap(cube, hypercube_partner(cube, bit), buffer, distance < bit ? bytes : 0,
                       buffer, (distance ^ bit) < bit ? bytes : 0);
}

/* With no bytes, this is the team's sync. */
static void broadcast(const struct hypercube *cube, const struct exchange *what)
{
    int root = what->sender;
    size_t bytes = what->longest;
    char *dest = what->dest.base, *buffer = cube->me == root ? what->source.base : dest;
    bool home = hypercube_holds(cube, cube->machine, root);
    hypercube_pass_locally(cube, home ? hypercube_local(cube, root) : 0, EXCHANGE_ALL, dest, buffer,
                           home ? bytes : 0);
    if (cube->leads) {
        bool from_guest = hypercube_holds(cube, hypercube_guest(cube), root);
        hypercube_from_guest(cube, buffer, from_guest ? bytes : 0);
        if (!cube->is_guest)
            broadcast_among_hosts(cube, buffer, bytes, hypercube_vertex_of(cube, root));
        hypercube_to_guest(cube, buffer, from_guest ? 0 : bytes);
    }
    hypercube_pass_locally(cube, 0, EXCHANGE_ALL, dest, dest, home ? 0 : bytes);
}

/* What the vertices hold that differ from this one only below `bit`. */
static struct byte_range gathered(const size_t *cuts, int vertex, int bit)
{
    int first = vertex & -bit;
    return (struct byte_range){cuts[first], cuts[first + bit] - cuts[first]};
}

/* Each dimension doubles what a vertex has, or what one on the way to `receiver` has. `own`, unless
 * NULL, is our vertex's data, which is not in the buffer yet. */
static void gather_by_doubling(const struct hypercube *cube, char *buffer, const size_t *cuts,
                               int receiver, const char *own)
{
    int distance = receiver == VERTEX_ALL ? 0 : cube->vertex ^ receiver;
    for (int bit = 1; bit < cube->vertices; bit *= 2, own = NULL) {
        struct byte_range ours = gathered(cuts, cube->vertex, bit);
        struct byte_range theirs = gathered(cuts, cube->vertex ^ bit, bit);
        bool receives = distance % (2 * bit) == 0;
        bool sends = receiver == VERTEX_ALL || distance % (2 * bit) == bit;
        int partner = hypercube_partner(cube, bit);
        char *place = bytes_after(buffer, ours.start);
        actions_send(cube->actions, partner, own ? own : place, sends ? ours.bytes : 0);
        actions_receive(cube->actions, partner, bytes_after(buffer, theirs.start),
                        receives ? theirs.bytes : 0);
        if (own && receives)
            actions_copy(cube->actions, place, own, ours.bytes);
        actions_wait(cube->actions);
    }
}

static void gather(const struct hypercube *cube, const struct exchange *what)
{
    struct packing packing = hypercube_packing(cube, &what->dest, false);
    bool receives = exchange_receives(what, cube->me);
    char *buffer = receives || cube->leads ? packing_buffer(cube, &packing, receives) : NULL;
    char *local = bytes_after(buffer, packing.machines[cube->machine].start);
    const char *own = cube->neighbours == 1 && cube->twin < 0 ? what->source.base : NULL;
    if (cube->neighbours > 1)
        packing_gather_locally(cube, &packing, local, &what->source);
    else if (!own)
        actions_copy(cube->actions, local, what->source.base, what->source.bytes);
    if (cube->leads) {
        struct byte_range guest =
            cube->twin < 0 ? (struct byte_range){0, 0} : packing.machines[hypercube_guest(cube)];
        hypercube_from_guest(cube, bytes_after(buffer, guest.start), guest.bytes);
        if (!cube->is_guest)
            gather_by_doubling(cube, buffer, packing.cuts,
                               hypercube_vertex_of(cube, what->receiver), own);
        hypercube_to_guest(
            cube, buffer,
            hypercube_holds(cube, hypercube_guest(cube), what->receiver) ? packing.bytes : 0);
    }
    bool here = hypercube_holds(cube, cube->machine, what->receiver);
    int receiver = here ? hypercube_local(cube, what->receiver) : 0;
    hypercube_pass_locally(cube, 0, receiver, buffer, buffer, receiver ? packing.bytes : 0);
    if (receives)
        packing_unpack(cube, &packing, buffer);
}

static void scatter(const struct hypercube *cube, const struct exchange *what)
{
    struct packing packing = hypercube_packing(cube, &what->source, true);
    int root = what->sender;
    bool is_root = cube->me == root;
    char *buffer = is_root || cube->leads ? packing_buffer(cube, &packing, is_root) : NULL;
    if (is_root)
        packing_pack(cube, &packing, buffer);
    int sender = hypercube_holds(cube, cube->machine, root) ? hypercube_local(cube, root) : 0;
    hypercube_pass_locally(cube, sender, 0, buffer, buffer, sender ? packing.bytes : 0);
    if (cube->leads) {
        bool from_guest = hypercube_holds(cube, hypercube_guest(cube), root);
        hypercube_from_guest(cube, buffer, from_guest ? packing.bytes : 0);
        if (!cube->is_guest)
            scatter_by_halves(cube, buffer, packing.cuts, hypercube_vertex_of(cube, root));
        struct byte_range guest = cube->twin < 0 || from_guest
                                      ? (struct byte_range){0, 0}
                                      : packing.machines[hypercube_guest(cube)];
        hypercube_to_guest(cube, bytes_after(buffer, guest.start), guest.bytes);
    }
    packing_scatter_locally(
        cube, &packing, bytes_after(buffer, packing.machines[cube->machine].start), &what->dest);
}

void algorithm_plan(struct actions *actions, const struct leaders *leaders, int me,
                    const struct exchange *what)
{
    struct hypercube cube = hypercube_of(actions, leaders, me);
    if (what->kind == EXCHANGE_REDUCE)
        algorithm_reduce(&cube, what);
    else if (what->kind != EXCHANGE_MOVE)
        algorithm_scan(&cube, what);
    else if (exchange_is_alltoall(what))
        algorithm_alltoall(&cube, what);
    else if (what->distinct)
        scatter(&cube, what);
    else if (what->sender == EXCHANGE_ALL)
        gather(&cube, what);
    else
        broadcast(&cube, what);
}
