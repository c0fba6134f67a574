/* One window of a dispatch, for the values and then for the scales.
 *
 * A home offers its tokens to its neighbours, and sends them to its relays. A relay offers what it
 * gets to its own neighbours. Each PE then copies from there into the rows of its experts. Between
 * two neighbours, a home's own tokens come first, and then the relayed ones in their homes' order.
 */
#include "base/copy_pieces.h"
#include "experts/experts.h"

/* One plane of one window. */
struct pass {
    struct schedule *schedule;
    const struct team *team;
    const struct routing *routing;
    const struct plane *dest, *source;
    struct segment_range window;
};

/* A copy of the rows of some visits, which runs when the list gets there. */
struct copying {
    const struct routing *routing;
    struct visits visits;
    size_t row_bytes;
    char *dest;
    const char *source;
    uint32_t source_position; /* of the first row of `source` */
    bool streams;
};

static struct copying *copying_of(const struct pass *pass, struct visits visits, char *dest,
                                  const char *source)
{
    struct copying *copying = schedule_table(pass->schedule, 1, sizeof *copying);
    *copying =
        (struct copying){pass->routing, visits, pass->dest->row_bytes, dest, .source = source};
    return copying;
}

/* ---- The copies ---- */

static int pack(void *subject)
{
    const struct copying *what = subject;
    for (size_t i = 0, bytes = what->row_bytes; i < what->visits.count; i++)
        memcpy(what->dest + i * bytes, what->source + what->visits.at[i].token * bytes, bytes);
    return 0;
}

/* A token that no neighbour needs leaves a gap. */
static int shelve(void *subject)
{
    const struct copying *what = subject;
    for (size_t i = 0, bytes = what->row_bytes; i < what->visits.count; i++)
        if (what->routing->is_shared[what->visits.at[i].token])
            memcpy(what->dest + i * bytes, what->source + i * bytes, bytes);
    return 0;
}

static int spread(void *subject)
{
    const struct copying *what = subject;
    const uint32_t *places = what->routing->places;
    const struct visit *end = what->visits.at + what->visits.count;
    size_t bytes = what->row_bytes;
    for (const struct visit *visit = what->visits.at; visit < end; visit++) {
        const char *row = what->source + (visit->position - what->source_position) * bytes;
        for (uint32_t place = visit->first; place < visit[1].first; place++)
            if (what->streams)
                copy_streaming_piece(what->dest + places[place] * bytes, row, bytes);
            else
                memcpy(what->dest + places[place] * bytes, row, bytes);
    }
    if (what->streams)
        copy_streaming_end();
    return 0;
}

static int clear_padding(void *subject)
{
    const struct copying *what = subject;
    const struct shmemx_routing *shown = &what->routing->shown;
    for (int expert = 0; expert < shown->local_experts; expert++) {
        size_t first = (size_t)(shown->starts[expert] + shown->counts[expert]),
               end = (size_t)shown->starts[expert + 1];
        if (first < end)
            memset(what->dest + first * what->row_bytes, 0, (end - first) * what->row_bytes);
    }
    return 0;
}

static int do_nothing(void *subject)
{
    (void)subject;
    return 0;
}

/* ---- The plan ---- */

/* How many rows lie from the first of the visits to the last. */
static size_t span_of(struct visits visits)
{
    return visits.count ? visits.at[visits.count - 1].position - visits.at->position + 1 : 0;
}

/* The caller says where the rows come from, and then has spread() called. */
static struct copying *spreading_of(const struct pass *pass, struct visits visits,
                                    uint32_t position)
{
    struct copying *copying = copying_of(pass, visits, pass->dest->base.at, NULL);
    copying->source_position = position;
    /* The other PEs' rows are likely to be as many, and want the same caches (moebench:
     * 64_128_7168). */
    size_t bytes = pass->routing->shown.rows * copying->row_bytes;
    copying->streams = copying->row_bytes >= KIB && bytes >= COPY_STREAM_FROM / 4 &&
                       bytes * (size_t)pass->team->sync.count >= COPY_STREAM_FROM * 5 / 4;
    return copying;
}

static bool has_readers(const struct pass *pass, const struct relayed *relayed)
{
    for (int feed = 0; feed < pass->team->sync.count; feed++)
        if (visits_within(relayed->feeds[feed], pass->window).count)
            return true;
    return false;
}

/* `block` has the rows of `all`. */
static void offer(const struct pass *pass, const struct relayed *relayed, struct visits all,
                  struct buffer block)
{
    size_t bytes = pass->dest->row_bytes;
    for (int feed = 0; feed < pass->team->sync.count; feed++) {
        struct visits wanted = visits_within(relayed->feeds[feed], pass->window);
        if (wanted.count)
            transfer_lend(pass->schedule, feed_member(pass->team, feed),
                          buffer_after(block, (wanted.at->position - all.at->position) * bytes),
                          span_of(wanted) * bytes);
    }
}

static void offer_own(const struct pass *pass, const struct relayed *own)
{
    if (!has_readers(pass, own))
        return;
    struct visits all = visits_within(own->all, pass->window);
    struct buffer block = plane_row(pass->source, all.at->token), shelf = {0};
    if (block.memory == MEMORY_PRIVATE || pass->team->isolation)
        shelf = schedule_shelf(pass->schedule, all.count * pass->source->row_bytes);
    if (shelf.at)
        schedule_call(pass->schedule, shelve, copying_of(pass, all, shelf.at, block.at));
    offer(pass, own, all, shelf.at ? shelf : block);
}

/* Tokens that follow each other leave from where they lie. */
static void send_to_relays(const struct pass *pass, const struct relayed *own)
{
    const struct machines *machines = pass->team->machines;
    for (int distance = 1; distance < machines->count; distance++) {
        int machine = (machines->machine[pass->team->me] + distance) % machines->count;
        struct visits wanted =
            visits_within(own->feeds[pass->team->sync.count + machine], pass->window);
        size_t bytes = wanted.count * pass->source->row_bytes;
        struct buffer data = plane_row(pass->source, wanted.count ? wanted.at->token : 0);
        if (span_of(wanted) > wanted.count) {
            data = schedule_scratch(pass->schedule, bytes);
            schedule_call(pass->schedule, pack,
                          copying_of(pass, wanted, data.at, pass->source->base.at));
        }
        if (wanted.count || window_greets(pass->team, pass->window))
            schedule_send(pass->schedule, relay_of(pass->team, pass->team->me, machine), data,
                          bytes);
    }
}

/* What a relay has yet to do with the tokens of one home. */
struct arrival {
    struct buffer block;       /* has no address unless neighbours read it */
    struct copying *spreading; /* NULL if the rows arrive in their place */
};

static struct arrival receive_relayed(const struct pass *pass, const struct relayed *relayed)
{
    struct visits all = visits_within(relayed->all, pass->window),
                  own = visits_within(pass->routing->own[relayed->home], pass->window);
    size_t bytes = all.count * pass->dest->row_bytes;
    if (!all.count) {
        if (window_greets(pass->team, pass->window))
            schedule_receive(pass->schedule, relayed->home, buffer_private(NULL), 0);
        return (struct arrival){0};
    }
    bool is_read = has_readers(pass, relayed);
    if (!is_read && pass->routing->moe->layout == SHMEMX_MOE_FLAT) {
        schedule_receive(pass->schedule, relayed->home, plane_row(pass->dest, own.at->first),
                         bytes);
        return (struct arrival){0};
    }
    struct buffer block = is_read ? transfer_buffer_for_neighbours(pass->schedule, bytes)
                                  : schedule_scratch(pass->schedule, bytes);
    schedule_receive(pass->schedule, relayed->home, block, bytes);
    struct copying *spreading = spreading_of(pass, own, all.at->position);
    spreading->source = block.at;
    return (struct arrival){is_read ? block : buffer_private(NULL), spreading};
}

static void relay(const struct pass *pass)
{
    const struct relayed *relayed = pass->routing->relayed;
    int count = pass->routing->relayed_count - 1;
    if (!count)
        return;
    struct arrival *arrivals = schedule_table(pass->schedule, (size_t)count, sizeof *arrivals);
    for (int i = 0; i < count; i++)
        arrivals[i] = receive_relayed(pass, &relayed[i]);
    schedule_call(pass->schedule, do_nothing, NULL); /* it waits for the receives */
    for (int i = 0; i < count; i++)
        if (arrivals[i].block.at)
            offer(pass, &relayed[i], visits_within(relayed[i].all, pass->window),
                  arrivals[i].block);
    for (int i = 0; i < count; i++)
        if (arrivals[i].spreading)
            schedule_call(pass->schedule, spread, arrivals[i].spreading);
}

/* Copies a home's tokens from where `holder`, on this machine, has them. */
static void take(const struct pass *pass, int home, int holder)
{
    struct visits visits = visits_within(pass->routing->own[home], pass->window);
    if (!visits.count)
        return;
    struct copying *spreading = spreading_of(pass, visits, visits.at->position);
    if (holder == pass->team->me)
        spreading->source = plane_row(pass->source, visits.at->token).at;
    else
        schedule_borrow(pass->schedule, holder, &spreading->source,
                        span_of(visits) * spreading->row_bytes);
    schedule_call(pass->schedule, spread, spreading);
}

static void plan_plane(const struct pass *pass)
{
    const struct team *team = pass->team;
    const struct relayed *own = &pass->routing->relayed[pass->routing->relayed_count - 1];
    offer_own(pass, own);
    send_to_relays(pass, own);
    take(pass, team->me, team->me);
    relay(pass);
    for (int distance = 1; distance < team->sync.count; distance++) {
        int home = feed_member(team, (team->sync.me + distance) % team->sync.count);
        take(pass, home, home);
    }
    for (int home = 0; team->machines->count > 1 && home < team->size; home++)
        if (!is_near(team, home) && relay_here(team, home) != team->me)
            take(pass, home, relay_here(team, home));
    if (!pass->window.start && pass->routing->moe->alignment > 1)
        schedule_call(pass->schedule, clear_padding,
                      copying_of(pass, (struct visits){0}, pass->dest->base.at, NULL));
}

void dispatch_plan(struct schedule *schedule, struct segment_range window)
{
    const struct token_transfer *transfer = schedule->operation->state;
    for (int plane = 0; plane < PLANES && transfer->dest[plane].row_bytes; plane++)
        plan_plane(&(struct pass){schedule, schedule->operation->team, transfer->routing,
                                  &transfer->dest[plane], &transfer->source[plane], window});
}
