/* What the algorithms across machines are built from.
 *
 * The leaders form a hypercube. If the machines are not a power of two, the first ones pair up: the
 * first of a pair stands for both at one vertex, and the second is its guest. Every collective
 * begins with the same messages, with or without data: from guest to host, both ways along each
 * dimension from the lowest up, and from host to guest. Each carries the signature. So PEs that
 * disagree always find out, and small data takes no further message. */
#pragma once

#include "collective/actions.h"
#include "collective/leaders.h"

#define VERTEX_ALL (-1)

struct hypercube {
    struct actions *actions;
    const struct leaders *leaders;
    int me;               /* in the team */
    int machine, vertex;  /* ours */
    int vertices;         /* at least 2 */
    int neighbours;       /* members on this machine */
    int twin;             /* the leader of the other machine at our vertex, or -1 */
    bool leads, is_guest; /* we lead our machine; it is a guest */
};

struct hypercube hypercube_of(struct actions *actions, const struct leaders *leaders, int me);

/* The vertex of a member's machine. EXCHANGE_ALL gives VERTEX_ALL. */
int hypercube_vertex_of(const struct hypercube *cube, int member);

/* `vertex` may be `vertices`, which gives the end. */
static inline int hypercube_first_machine(const struct hypercube *cube, int vertex)
{
    int pairs = cube->leaders->machines - cube->vertices;
    return vertex + (vertex < pairs ? vertex : pairs);
}

/* Where the vertex's members start in `leaders->members`. */
static inline int hypercube_first_member(const struct hypercube *cube, int vertex)
{
    return cube->leaders->first[hypercube_first_machine(cube, vertex)];
}

static inline int hypercube_members(const struct hypercube *cube, int vertex)
{
    return hypercube_first_member(cube, vertex + 1) - hypercube_first_member(cube, vertex);
}

/* The leader across one dimension. */
static inline int hypercube_partner(const struct hypercube *cube, int bit)
{
    return cube->leaders->members[hypercube_first_member(cube, cube->vertex ^ bit)];
}

/* The machine of the guest at our vertex, if there is one. */
static inline int hypercube_guest(const struct hypercube *cube)
{
    return hypercube_first_machine(cube, cube->vertex) + 1;
}

/* Whether a member, or any of EXCHANGE_ALL, is on a machine. */
static inline bool hypercube_holds(const struct hypercube *cube, int machine, int member)
{
    return member == EXCHANGE_ALL || cube->leaders->machine[member] == machine;
}

/* A member's number among those of our machine. EXCHANGE_ALL stays. */
int hypercube_local(const struct hypercube *cube, int member);

struct byte_range {
    size_t start, bytes;
};

/* One message each way, and a wait. */
void hypercube_swap(const struct hypercube *cube, int peer, const void *out, size_t out_bytes,
                    void *in, size_t in_bytes);

/* These two are for the leaders of a vertex with two machines, and do nothing for others. One sends
 * its `data`, and the other receives into its own. */
void hypercube_from_guest(const struct hypercube *cube, const void *data, size_t bytes);
void hypercube_to_guest(const struct hypercube *cube, const void *data, size_t bytes);

/* Copies from one member of this machine to one or to all. With no bytes it is a sync. */
void hypercube_pass_locally(const struct hypercube *cube, int sender, int receiver, void *dest,
                            const void *source, size_t bytes);

/* ---- Halving: a buffer is cut into a share for each vertex ----
 *
 * Along each dimension, from the lowest up, a vertex keeps half of what it had. So the shares lie
 * in the order of the vertices' reversed bits. `cuts` has their starts in that order, and the end.
 */

int hypercube_reversed(const struct hypercube *cube, int vertex);

/* What a vertex keeps after the dimension `bit`. */
struct byte_range hypercube_kept(const struct hypercube *cube, const size_t *cuts, int vertex,
                                 int bit);

/* Equal shares in whole units; or with an `owner`, all for that vertex. */
const size_t *hypercube_cuts(const struct hypercube *cube, size_t bytes, size_t unit, int owner);

/* Undoes a halving: the shares go to `receiver`, a vertex or VERTEX_ALL. Those that a halving from
 * the vertex `origin` has passed through a vertex do not go there again. */
void hypercube_rejoin(const struct hypercube *cube, char *buffer, const size_t *cuts, int receiver,
                      int origin);

/* ---- Packing: the members' parts, without gaps, machine by machine ---- */

struct packing {
    const struct layout *layout;
    struct part *parts;          /* by team number */
    struct byte_range *machines; /* by machine */
    size_t *cuts;                /* by vertex, in the order packed, and the end */
    size_t bytes;
    bool in_place; /* the layout is like this already, from `start` on */
    char *start;
};

/* With `halving` the vertices come in that order, and otherwise in their own. */
struct packing hypercube_packing(const struct hypercube *cube, const struct layout *layout,
                                 bool halving);

/* A buffer in the packed form, for a PE that has the layout's memory or not. It is that memory, if
 * it can be. */
char *packing_buffer(const struct hypercube *cube, const struct packing *packing, bool has_layout);
void packing_pack(const struct hypercube *cube, const struct packing *packing, char *buffer);
void packing_unpack(const struct hypercube *cube, const struct packing *packing,
                    const char *buffer);

/* Between the members of this machine and their leader, whose `data` holds the machine's parts. */
void packing_gather_locally(const struct hypercube *cube, const struct packing *packing, char *data,
                            const struct layout *source);
void packing_scatter_locally(const struct hypercube *cube, const struct packing *packing,
                             const char *data, const struct layout *dest);
