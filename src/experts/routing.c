/* A routing's tables, which a PE builds from the tickets that it has been sent. The loops over a
 * token's slots have no branches, since its choices cannot be predicted. */
#include "collective/float16.h"
#include "experts/experts.h"

#include <stdlib.h>

/* The tables of a few tokens all fit in one block. */
#define BLOCK_LEAST (4 * KIB)

struct routing_block {
    struct routing_block *next;
    size_t used, room;
    _Alignas(uint64_t) char data[];
};

/* Memory that goes with the routing. It is not zeroed. */
static void *take(struct routing *routing, size_t count, size_t size)
{
    size_t bytes = size_round_up(count * size, sizeof(uint64_t));
    struct routing_block *block = routing->blocks;
    if (!block || block->room - block->used < bytes) {
        size_t room = size_max(bytes, BLOCK_LEAST);
        if (!(block = malloc(sizeof *block + room)))
            pool_fail(room);
        *block = (struct routing_block){routing->blocks, 0, room};
        routing->blocks = block;
    }
    block->used += bytes;
    return block->data + block->used - bytes;
}

static void *take_zeros(struct routing *routing, size_t count, size_t size)
{
    return memset(take(routing, count, size), 0, count * size);
}

struct routing *routing_create(struct shmemx_moe *moe, const struct route_call *what)
{
    struct routing *routing = error_calloc(1, sizeof *routing, what->call);
    routing->shown =
        (struct shmemx_routing){what->tokens, .top = what->top, .local_experts = moe->local_count};
    routing->references = 1;
    routing->moe = moe;
    routing->number = moe->team->routings++;
    moe->references++;
    return routing;
}

void routing_release(struct routing *routing)
{
    if (--routing->references)
        return;
    for (struct routing_block *block = routing->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    moe_release(routing->moe);
    free(routing);
}

/* ---- The rows of this PE's experts ---- */

/* While the tables are filled, a choice of another PE's expert writes to a spare entry. So each
 * table has one more than it shows, and those by local expert have theirs in front. */
struct tables {
    int64_t *counts, *next_rows;
    size_t visits, choices;
    struct visit *next_visit;
    uint32_t next_place;
    int32_t *experts, *slots;
    float *weights;
};

static void count_choices(const struct routing *routing, const struct tickets *tickets,
                          struct tables *tables)
{
    const struct expert *experts = routing->moe->experts + 1;
    int top = routing->shown.top;
    for (size_t i = 0; i < tickets->count; i++) {
        const struct ticket *ticket = ticket_at(tickets, i, top);
        size_t here = 0;
        for (int slot = 0; slot < top; slot++) {
            int local = experts[ticket->choices[slot].expert].local;
            tables->counts[local]++;
            here += local >= 0;
        }
        tables->visits += here > 0;
        tables->choices += here;
    }
}

static void lay_out_groups(struct routing *routing, struct tables *tables)
{
    size_t experts = (size_t)routing->shown.local_experts, rows = 0;
    int64_t *starts = take(routing, experts + 1, sizeof *starts);
    tables->next_rows = (int64_t *)take(routing, experts + 1, sizeof *starts) + 1;
    for (size_t expert = 0; expert < experts; expert++) {
        starts[expert] = tables->next_rows[expert] = (int64_t)rows;
        rows += (size_t)tables->counts[expert];
        if (routing->moe->alignment > 1)
            rows = size_round_up(rows, (size_t)routing->moe->alignment);
    }
    starts[experts] = tables->next_rows[SHMEMX_NO_EXPERT] = (int64_t)rows;
    routing->shown.starts = starts;
    routing->shown.rows = rows;
}

static void make_tables(struct routing *routing, struct tables *tables)
{
    struct shmemx_routing *shown = &routing->shown;
    bool is_flat = routing->moe->layout == SHMEMX_MOE_FLAT;
    size_t entries = (shown->rows + 1) * (is_flat ? (size_t)shown->top : 1);
    shown->counts = tables->counts;
    shown->experts = tables->experts = take(routing, entries, sizeof *tables->experts);
    shown->weights = tables->weights = take(routing, entries, sizeof *tables->weights);
    tables->next_visit = take(routing, tables->visits + 1, sizeof *tables->next_visit);
    routing->places =
        take(routing, (is_flat ? shown->rows : tables->choices) + 1, sizeof(uint32_t));
    if (is_flat)
        return;
    shown->slots = tables->slots = take(routing, entries, sizeof *tables->slots);
    for (int expert = 0; expert < shown->local_experts; expert++)
        for (int64_t row = shown->starts[expert] + shown->counts[expert];
             row < shown->starts[expert + 1]; row++) {
            tables->experts[row] = SHMEMX_NO_EXPERT;
            tables->weights[row] = 0;
            tables->slots[row] = 0;
        }
}

/* These two enter a token's rows, and return how many it has on this PE. */
ALWAYS_INLINE uint32_t enter_grouped(const struct routing *routing, const struct ticket *ticket,
                                     const struct tables *tables)
{
    const struct expert *experts = routing->moe->experts + 1;
    uint32_t *places = routing->places + tables->next_place, count = 0;
    for (int slot = 0, top = routing->shown.top; slot < top; slot++) {
        int local = experts[ticket->choices[slot].expert].local;
        int64_t row = tables->next_rows[local];
        tables->next_rows[local] = row + (local >= 0);
        tables->experts[row] = local;
        tables->weights[row] = ticket->choices[slot].weight;
        tables->slots[row] = slot;
        places[count] = (uint32_t)row;
        count += local >= 0;
    }
    return count;
}

ALWAYS_INLINE uint32_t enter_flat(const struct routing *routing, const struct ticket *ticket,
                                  const struct tables *tables)
{
    const struct expert *experts = routing->moe->experts + 1;
    int top = routing->shown.top;
    size_t entry = tables->next_place * (size_t)top;
    bool is_here = false;
    for (int slot = 0; slot < top; slot++, entry++) {
        int local = experts[ticket->choices[slot].expert].local;
        uint32_t weight = float_to_bits(ticket->choices[slot].weight);
        tables->experts[entry] = local;
        tables->weights[entry] = float_from_bits(bits_select(local >= 0, weight, 0));
        is_here |= local >= 0;
    }
    routing->places[tables->next_place] = tables->next_place;
    return is_here;
}

static struct visits enter(const struct routing *routing, const struct tickets *tickets,
                           struct tables *tables)
{
    struct visit *first = tables->next_visit;
    for (size_t i = 0; i < tickets->count; i++) {
        const struct ticket *ticket = ticket_at(tickets, i, routing->shown.top);
        uint32_t rows = routing->moe->layout == SHMEMX_MOE_FLAT
                            ? enter_flat(routing, ticket, tables)
                            : enter_grouped(routing, ticket, tables);
        *tables->next_visit = (struct visit){ticket->token, ticket->position, tables->next_place};
        tables->next_visit += rows > 0;
        tables->next_place += rows;
    }
    tables->next_visit->first = tables->next_place;
    return (struct visits){first, (size_t)(tables->next_visit - first)};
}

static int build_own(struct routing *routing, const struct tickets *const *by_home,
                     const char *call)
{
    const struct team *team = routing->moe->team;
    size_t experts = (size_t)routing->shown.local_experts;
    struct tables tables = {.counts =
                                (int64_t *)take_zeros(routing, experts + 1, sizeof(int64_t)) + 1};
    for (int home = 0; home < team->size; home++)
        count_choices(routing, by_home[home], &tables);
    routing->shown.rows = tables.visits;
    if (routing->moe->layout == SHMEMX_MOE_GROUPED)
        lay_out_groups(routing, &tables);
    if (routing->shown.rows > INT32_MAX)
        return moe_refuse(team, call,
                          "this PE would get %zu rows, and can have %d; route smaller batches, or "
                          "lower the alignment",
                          routing->shown.rows, INT32_MAX);
    make_tables(routing, &tables);
    routing->own = take(routing, (size_t)team->size, sizeof *routing->own);
    for (int home = 0; home < team->size; home++)
        routing->own[home] = enter(routing, by_home[home], &tables);
    return 0;
}

/* ---- The tokens that it passes on ---- */

/* Lists the feeds below `limit` that need a token, and returns their number. `seen` has, by feed,
 * the `mark` of the last token that it needed. */
ALWAYS_INLINE size_t find_feeds(const struct routing *routing, const struct ticket *ticket,
                                unsigned limit, size_t *seen, size_t mark, unsigned *found)
{
    const struct expert *experts = routing->moe->experts + 1;
    const struct team *team = routing->moe->team;
    if (team->sync.count + team->machines->count < SET_BITS) {
        uint64_t set = 0;
        for (int slot = 0, top = routing->shown.top; slot < top; slot++)
            set |= set_of(experts[ticket->choices[slot].expert].feed); /* -1 is the last bit */
        return set_list(set & (set_of((int)limit) - 1), found);
    }
    size_t count = 0;
    seen[limit] = mark;
    for (int slot = 0, top = routing->shown.top; slot < top; slot++) {
        unsigned feed = (unsigned)experts[ticket->choices[slot].expert].feed;
        found[count] = feed = feed < limit ? feed : limit;
        count += seen[feed] != mark;
        seen[feed] = mark;
    }
    return count;
}

static struct relayed build_relayed(struct routing *routing, int home,
                                    const struct tickets *tickets)
{
    const struct team *team = routing->moe->team;
    unsigned near = (unsigned)team->sync.count, found[SHMEMX_MOE_TOP_MAX];
    unsigned limit = near + (home == team->me ? (unsigned)team->machines->count : 0);
    struct visits *feeds = take_zeros(routing, limit, sizeof *feeds);
    struct visits all = {take(routing, tickets->count, sizeof *all.at), tickets->count};
    size_t *seen = take_zeros(routing, limit + 1, sizeof *seen), mark = 0;
    for (size_t i = 0; i < tickets->count; i++) {
        const struct ticket *ticket = ticket_at(tickets, i, routing->shown.top);
        all.at[i] = (struct visit){ticket->token, ticket->position, 0};
        for (size_t left = limit > 1 ? find_feeds(routing, ticket, limit, seen, ++mark, found) : 0;
             left--;)
            feeds[found[left]].count++;
    }
    for (unsigned feed = 0; feed < limit; feed++)
        feeds[feed] = (struct visits){take(routing, feeds[feed].count, sizeof *all.at), 0};
    for (size_t i = 0; limit > 1 && i < tickets->count; i++) {
        const struct ticket *ticket = ticket_at(tickets, i, routing->shown.top);
        for (size_t left = find_feeds(routing, ticket, limit, seen, ++mark, found); left--;) {
            struct visits *feed = &feeds[found[left]];
            feed->at[feed->count++] = all.at[i];
            if (home == team->me && found[left] < near)
                routing->is_shared[i] = true;
        }
    }
    return (struct relayed){home, all, (int)limit, feeds};
}

int routing_build(struct routing *routing, const struct tickets *const *by_home, const char *call)
{
    const struct team *team = routing->moe->team;
    int status = build_own(routing, by_home, call);
    if (status)
        return status;
    routing->is_shared = take_zeros(routing, routing->shown.tokens, sizeof(bool));
    routing->relayed = take(routing, (size_t)team->size, sizeof *routing->relayed);
    for (int home = 0; home < team->size; home++) {
        const struct tickets *tickets = by_home[home];
        if (home != team->me && relay_here(team, home) == team->me)
            routing->relayed[routing->relayed_count++] = build_relayed(routing, home, tickets);
        if (tickets->count)
            routing->tokens_most =
                size_max(routing->tokens_most,
                         ticket_at(tickets, tickets->count - 1, routing->shown.top)->token + 1);
    }
    routing->relayed[routing->relayed_count++] =
        build_relayed(routing, team->me, by_home[team->me]);
    routing->is_complete = true;
    return 0;
}
