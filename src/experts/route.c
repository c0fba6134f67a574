/* The exchange that makes a routing: each home sends every PE its tickets, in one message. */
#include "collective/queue.h"
#include "core/block.h"
#include "experts/experts.h"

#include <inttypes.h>
#include <stdlib.h>

/* What a home has for one PE. */
struct parcel {
    struct tickets *tickets;
    size_t count;
    int relay;         /* of this PE, on that one's machine */
    size_t last_token; /* that was addressed to it, plus one */
};

struct route {
    struct routing *routing;
    const char *call;
    struct parcel *parcels; /* by member */
    char *all_tickets;
    const struct tickets **arrived; /* by member */
};

static int check(const struct shmemx_moe *moe, const struct route_call *what)
{
    const struct team *team = moe->team;
    if (what->top < 1 || what->top > SHMEMX_MOE_TOP_MAX)
        return moe_refuse(team, what->call, "top is %d; give 1 to %d", what->top,
                          SHMEMX_MOE_TOP_MAX);
    size_t top = (size_t)what->top, slots = size_multiply(what->tokens, top);
    if (slots > INT32_MAX)
        return moe_refuse(team, what->call,
                          "%zu tokens of %zu slots are more than %d slots; route smaller batches",
                          what->tokens, top, INT32_MAX);
    int status = buffer_check(team->instance, &(struct buffer){.at = (char *)what->experts},
                              slots * sizeof *what->experts, "experts", what->call);
    if (!status && what->weights)
        status = buffer_check(team->instance, &(struct buffer){.at = (char *)what->weights},
                              slots * sizeof *what->weights, "weights", what->call);
    for (size_t i = 0; !status && i < slots; i++)
        if (UNLIKELY(what->experts[i] < SHMEMX_NO_EXPERT || what->experts[i] >= moe->count))
            status = moe_refuse(team, what->call,
                                "token %zu chooses expert %" PRId64 " in slot %zu; the layer has "
                                "experts 0 to %d, and -1 leaves a slot unused",
                                i / top, what->experts[i], i % top, moe->count - 1);
    return status;
}

/* ---- Writing the tickets ---- */

/* Lists the other PEs that get a token's ticket, and returns their number. The loops over its slots
 * have no branches, since the choices cannot be predicted. */
ALWAYS_INLINE size_t address(const struct shmemx_moe *moe, const struct route_call *what,
                             size_t token, struct parcel *parcels, unsigned *found)
{
    const int64_t *choices = what->experts + token * (size_t)what->top;
    const struct expert *experts = moe->experts + 1;
    if (moe->team->size <= SET_BITS) {
        uint64_t set = 0;
        for (int slot = 0; slot < what->top; slot++)
            set |= set_of(experts[choices[slot]].member) | set_of(experts[choices[slot]].relay);
        return set_list(set & ~set_of(moe->team->me), found);
    }
    size_t count = 0;
    parcels[moe->team->me].last_token = token + 1;
    for (int i = 0; i < 2 * what->top; i++) {
        const struct expert *expert = &experts[choices[i / 2]];
        struct parcel *parcel = &parcels[found[count] = i % 2 ? expert->relay : expert->member];
        count += parcel->last_token != token + 1;
        parcel->last_token = token + 1;
    }
    return count;
}

static size_t parcel_bytes(const struct parcel *parcel, int top)
{
    return sizeof(struct tickets) + parcel->count * ticket_bytes(top);
}

static void size_parcels(struct route *route, const struct route_call *what, unsigned *found)
{
    const struct shmemx_moe *moe = route->routing->moe;
    struct parcel *parcels = route->parcels, *end = parcels + moe->team->size;
    for (size_t token = 0; token < what->tokens; token++)
        for (size_t i = address(moe, what, token, parcels, found); i--;)
            parcels[found[i]].count++;
    parcels[moe->team->me].count = what->tokens;
    size_t bytes = 0;
    for (const struct parcel *parcel = parcels; parcel < end; parcel++)
        bytes += parcel_bytes(parcel, what->top);
    char *next = route->all_tickets = malloc(size_max(bytes, 1));
    if (!next)
        pool_fail(bytes);
    for (struct parcel *parcel = parcels; parcel < end; parcel++) {
        parcel->tickets = (struct tickets *)next;
        parcel->tickets->count = parcel->last_token = 0;
        parcel->relay =
            relay_of(moe->team, moe->team->me, moe->team->machines->machine[parcel - parcels]);
        next += parcel_bytes(parcel, what->top);
    }
}

static void write_tickets(struct route *route, const struct route_call *what)
{
    const struct shmemx_moe *moe = route->routing->moe;
    struct parcel *parcels = route->parcels;
    unsigned found[2 * SHMEMX_MOE_TOP_MAX + 1];
    size_parcels(route, what, found);
    int top = what->top, me = moe->team->me;
    for (size_t token = 0, index = 0; token < what->tokens; token++) {
        struct ticket *own = ticket_at(parcels[me].tickets, parcels[me].tickets->count++, top);
        own->token = own->position = (uint32_t)token;
        for (int slot = 0; slot < top; slot++, index++)
            own->choices[slot] = (struct slot_choice){(int32_t)what->experts[index],
                                                      what->weights ? what->weights[index] : 1};
        size_t count = address(moe, what, token, parcels, found);
        for (size_t i = 0; i < count; i++) {
            struct tickets *tickets = parcels[found[i]].tickets;
            struct ticket *ticket = ticket_at(tickets, tickets->count, top);
            memcpy(ticket, own, ticket_bytes(top));
            int relay = parcels[found[i]].relay;
            if (relay != me)
                ticket->position = (uint32_t)parcels[relay].tickets->count;
        }
        for (size_t i = 0; i < count; i++)
            parcels[found[i]].tickets->count++;
    }
}

/* ---- Exchanging them ---- */

static int build(void *subject)
{
    const struct route *route = subject;
    return routing_build(route->routing, route->arrived, route->call);
}

static void plan(struct schedule *schedule, struct segment_range all)
{
    (void)all;
    struct route *route = schedule->operation->state;
    const struct team *team = schedule->operation->team;
    route->arrived = schedule_table(schedule, (size_t)team->size, sizeof(void *));
    route->arrived[team->me] = route->parcels[team->me].tickets;
    for (int distance = 1; distance < team->size; distance++) {
        int to = (team->me + distance) % team->size,
            from = (team->me - distance + team->size) % team->size;
        schedule_borrow(schedule, from, (const char **)&route->arrived[from], SIZE_MAX);
        schedule_send(schedule, to, buffer_private(route->parcels[to].tickets),
                      parcel_bytes(&route->parcels[to], route->routing->shown.top));
    }
    schedule_call(schedule, build, route);
}

static void release(void *state)
{
    struct route *route = state;
    free(route->all_tickets);
    free(route->parcels);
    routing_release(route->routing);
}

int route_start(struct shmemx_moe *moe, const struct route_call *what, struct routing **routing,
                struct request **request)
{
    static const struct algorithm algorithm = {plan, .meets_all = true};
    struct team *team = moe->team;
    block_refuse(what->call);
    int status = team_status(team) ?: check(moe, what);
    if (status)
        return status;
    struct route route = {routing_create(moe, what), what->call,
                          .parcels =
                              error_calloc((size_t)team->size, sizeof *route.parcels, what->call)};
    route.routing->references++;
    write_tickets(&route, what);
    struct operation operation = {
        team,       {STEP_ROUTE, {(uint64_t)what->top, moe->hash}},
        what->call, {ALLTOALL_UNEQUAL, EXCHANGE_ALL, .receiver = EXCHANGE_ALL},
        &algorithm, &route};
    status = queue_run_custom(
        &(struct custom_operation){operation, sizeof route, .release = release}, request);
    if (status)
        routing_release(route.routing);
    else
        *routing = route.routing;
    return status;
}
