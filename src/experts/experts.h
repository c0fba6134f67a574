/* Mixture-of-experts routing, dispatch and combine, as collectives with algorithms of their own.
 *
 *   moe.c       where the experts lie
 *   route.c     tells each PE of the tokens that concern it
 *   routing.c   turns what a PE was told into its tables
 *   transfer.c  checks and starts a dispatch or a combine, which dispatch.c and combine.c plan
 *   sum.c       the arithmetic
 *
 * The PE that has a token is its home. A home has a relay on each machine, and is its own on its
 * own. A token goes once to each relay that needs it, whose neighbours read it from there. Sums
 * come back the same way. Tokens move a window at a time, so the buffers have a fixed size and stay
 * in the caches. */
#pragma once

#include "collective/algorithms/algorithms.h"

#include <isomem/moe.h>

/* What a PE knows of one expert. */
struct expert {
    int member;
    int relay; /* of this PE, on the expert's machine */
    int local; /* its number on this PE, or SHMEMX_NO_EXPERT */
    int feed;  /* through which this PE reaches it, or -1 if it is here; see struct relayed */
};

struct shmemx_moe {
    _Atomic int references;
    shmem_team_t handle;
    struct team *team;
    uint64_t team_hash, hash; /* of how the team lies over machines, and of the attributes */
    shmemx_moe_layout_t layout;
    int alignment, count, local_count;
    /* By an expert's number plus one. The first stands for an unused slot. */
    struct expert experts[];
};

/* Returns NULL, with an error text, if the attributes make no sense. */
struct shmemx_moe *moe_create(struct team *team, const shmemx_moe_attr_t *attr, const char *call);
void moe_release(struct shmemx_moe *moe);

/* False if the layer was made for an earlier team that had the same handle. */
bool moe_is_of(const struct shmemx_moe *moe, const struct team *team);

/* Fails the instance, or the team if that is isolated, for a bad argument. */
#define moe_refuse(team, call, ...)                                                                \
    failure_raise_in((team)->instance, isolation_scope((team)->isolation), EINVAL, call,           \
                     __VA_ARGS__)

static inline int relay_of(const struct team *team, int home, int machine)
{
    const struct machines *machines = team->machines;
    return machines_members(
        machines, machine)[machines_local(machines, home) % machines_size(machines, machine)];
}

/* The relay of `home` on this PE's machine. */
static inline int relay_here(const struct team *team, int home)
{
    return relay_of(team, home, team->machines->machine[team->me]);
}

static inline bool is_near(const struct team *team, int member)
{
    return team->machines->machine[member] == team->machines->machine[team->me];
}

/* ---- Routings ---- */

/* A set of small numbers stays in a register, which is several times as quick as a table of marks
 * (bench/workloads: moe). */
#define SET_BITS 64

static inline uint64_t set_of(int number) { return (uint64_t)1 << number % (unsigned)SET_BITS; }

static inline size_t set_list(uint64_t set, unsigned *numbers)
{
    size_t count = 0;
    for (; set; set &= set - 1)
        numbers[count++] = (unsigned)__builtin_ctzll(set);
    return count;
}

/* A token, as its home describes it to a PE. */
struct ticket {
    uint32_t token;
    /* Among the tokens that the machine gets from that home. On the home's own machine, all count.
     */
    uint32_t position;
    struct slot_choice {
        int32_t expert;
        float weight;
    } choices[];
};

/* What a home sends to a PE: the tokens for its experts, and for a relay those of the whole
 * machine. A home gives itself all its tokens. */
struct tickets {
    size_t count;
    char data[];
};

static inline size_t ticket_bytes(int top)
{
    return sizeof(struct ticket) + (size_t)top * sizeof(struct slot_choice);
}

static inline struct ticket *ticket_at(const struct tickets *tickets, size_t index, int top)
{
    return (struct ticket *)(tickets->data + index * ticket_bytes(top));
}

struct visit {
    uint32_t token, position; /* as in a ticket */
    /* For this PE's experts: where the token's rows start in `places`. The next visit has the end.
     */
    uint32_t first;
};

/* Some tokens of one home, in their order. */
struct visits {
    struct visit *at;
    size_t count;
};

/* A home whose relay this PE is. */
struct relayed {
    int home;
    struct visits all;
    /* A feed is a PE to which the relay passes tokens on, and which answers with sums. The first
     * are the machine's members. If this PE is the home, its relays follow, by machine. */
    int feed_count;
    struct visits *feeds;
};

struct routing {
    struct shmemx_routing shown;
    _Atomic int references;
    _Atomic bool is_complete;
    struct shmemx_moe *moe;
    uint32_t number;    /* among those of the team, since two layers may look the same */
    size_t tokens_most; /* no token that concerns this PE has so high a number */
    struct visits *own; /* by home: the tokens for this PE's experts */
    uint32_t *places;   /* the numbers of their rows */
    bool *is_shared;    /* by this PE's token: a neighbour needs it */
    int relayed_count;
    struct relayed *relayed; /* by home, but this PE comes last */
    struct routing_block *blocks;
};

static inline int feed_member(const struct team *team, int feed)
{
    const struct machines *machines = team->machines;
    int machine = machines->machine[team->me], members = machines_size(machines, machine);
    return feed < members ? machines_members(machines, machine)[feed]
                          : relay_of(team, team->me, feed - members);
}

struct route_call {
    const char *call;
    const int64_t *experts;
    const float *weights;
    size_t tokens;
    int top;
};

int route_start(struct shmemx_moe *moe, const struct route_call *what, struct routing **routing,
                struct request **request);

struct routing *routing_create(struct shmemx_moe *moe, const struct route_call *what);
void routing_release(struct routing *routing);

/* Completes a routing from each home's tickets. */
int routing_build(struct routing *routing, const struct tickets *const *by_home, const char *call);

/* ---- Dispatch and combine ---- */

/* The values of some rows, or their scales. */
struct plane {
    struct buffer base;
    size_t row_bytes;
};

static inline struct buffer plane_row(const struct plane *plane, size_t row)
{
    return buffer_after(plane->base, row * plane->row_bytes);
}

enum { PLANE_VALUES, PLANE_SCALES, PLANES };

/* One dispatch or combine. Its segments count tokens. */
struct token_transfer {
    struct routing *routing;
    struct plane dest[PLANES], source[PLANES], addend[PLANES];
    shmemx_row_type_t dest_type, source_type, addend_type;
    size_t hidden;
    size_t window; /* in tokens; the same on all PEs */
    const float *weights;
    bool rewrites; /* what this PE alone has read of a neighbour's memory (cache.h) */
};

struct transfer_call {
    const char *call;
    enum step step;
    const shmemx_rows_t *dest, *source;
    const float *weights;
    const shmemx_rows_t *addend;
};

int transfer_start(struct routing *routing, const struct transfer_call *what,
                   struct request **request);

/* The visits whose tokens lie in a window. */
struct visits visits_within(struct visits visits, struct segment_range window);

/* A few PEs on as many machines compare their calls on the first message each way, so each pair
 * must have one, even if it is empty. */
static inline bool window_greets(const struct team *team, struct segment_range window)
{
    return !window.start && team_greets_all(team);
}

/* Memory for data that neighbours will read. */
struct buffer transfer_buffer_for_neighbours(struct schedule *schedule, size_t bytes);

/* Sends to a neighbour, which reads in place whatever it can. */
void transfer_lend(struct schedule *schedule, int member, struct buffer data, size_t bytes);

void dispatch_plan(struct schedule *schedule, struct segment_range window);
void combine_plan(struct schedule *schedule, struct segment_range window);
