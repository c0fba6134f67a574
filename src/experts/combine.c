/* One window of a combine.
 *
 * Each PE sums its rows of a token, and hands that to the relay of the token's home. A relay adds
 * its own rows and its neighbours' sums, and sends the result home. Between two neighbours, the
 * sums for other machines come first, in their homes' order, and then those for the neighbour
 * itself.
 *
 * A sum begins with the PE's own rows in the order of their slots, and goes on with the sums of its
 * neighbours and then of other machines, in the team's order. An addend comes last. */
#include "experts/experts.h"
#include "experts/sum.h"
#include "message/inbox.h"

/* The sums that one PE has sent for some tokens. */
struct partial {
    struct visits visits;
    const char *rows;
    bool rewrites;
};

/* A row for each of `tokens`, which is computed when the list gets there. */
struct summing {
    const struct token_transfer *transfer;
    char *dest;
    struct visits tokens, own;
    struct term *terms;
    bool has_addend;
    int partial_count;
    struct partial partials[];
};

/* Moves past the first visit, and returns it, if it is of this token. */
static const struct visit *take_visit(struct visits *visits, uint32_t token)
{
    if (!visits->count || visits->at->token != token)
        return NULL;
    visits->count--;
    return visits->at++;
}

static size_t list_terms(struct summing *summing, uint32_t token)
{
    const struct token_transfer *transfer = summing->transfer;
    const struct plane *scales = &transfer->source[PLANE_SCALES];
    const struct visit *own = take_visit(&summing->own, token);
    size_t count = 0;
    for (uint32_t place = own ? own->first : 0; own && place < own[1].first; place++) {
        uint32_t row = transfer->routing->places[place];
        summing->terms[count++] = (struct term){
            plane_row(transfer->source, row).at,
            scales->row_bytes ? (const float *)plane_row(scales, row).at : NULL,
            transfer->weights ? transfer->weights[row] : 1, .type = transfer->source_type};
    }
    for (int i = 0; i < summing->partial_count; i++) {
        struct partial *partial = &summing->partials[i];
        if (!take_visit(&partial->visits, token))
            continue;
        summing->terms[count++] =
            (struct term){partial->rows, NULL, 1, transfer->dest_type, partial->rewrites};
        partial->rows += transfer->dest->row_bytes;
    }
    if (summing->has_addend) {
        scales = &transfer->addend[PLANE_SCALES];
        summing->terms[count++] =
            (struct term){plane_row(transfer->addend, token).at, NULL,
                          scales->row_bytes ? *(const float *)plane_row(scales, token).at : 1,
                          .type = transfer->addend_type};
    }
    return count;
}

static int add_up(void *subject)
{
    struct summing *summing = subject;
    const struct token_transfer *transfer = summing->transfer;
    size_t scales = transfer->source[PLANE_SCALES].row_bytes / sizeof(float);
    struct sum sum = {summing->dest, transfer->dest_type, transfer->hidden,
                      transfer->hidden / size_max(scales, 1), .terms = summing->terms};
    for (size_t i = 0; i < summing->tokens.count; i++) {
        sum.dest = summing->dest + i * transfer->dest->row_bytes;
        sum.count = list_terms(summing, summing->tokens.at[i].token);
        sum_run(&sum, cpu_vector_level());
    }
    return 0;
}

/* ---- The plan ---- */

static struct summing *summing_of(struct schedule *schedule, struct visits tokens,
                                  struct visits own, int feeds)
{
    const struct token_transfer *transfer = schedule->operation->state;
    size_t head = sizeof(struct summing) + (size_t)feeds * sizeof(struct partial);
    size_t terms = (size_t)transfer->routing->shown.top + (size_t)feeds + 1;
    struct summing *summing = schedule_table(schedule, 1, head + terms * sizeof(struct term));
    *summing =
        (struct summing){transfer, NULL, tokens, own, .terms = (void *)((char *)summing + head)};
    return summing;
}

/* Posts the receives of the sums that a relay's feeds have for it. */
static struct summing *gather(struct schedule *schedule, const struct relayed *relayed,
                              struct segment_range window)
{
    const struct token_transfer *transfer = schedule->operation->state;
    const struct team *team = schedule->operation->team;
    struct summing *summing = summing_of(
        schedule, visits_within(relayed->all, window),
        visits_within(transfer->routing->own[relayed->home], window), relayed->feed_count);
    for (int feed = 0; feed < relayed->feed_count; feed++) {
        struct visits visits = visits_within(relayed->feeds[feed], window);
        int member = feed_member(team, feed);
        if (!visits.count && !(window_greets(team, window) && member != team->me))
            continue;
        struct partial *partial = &summing->partials[summing->partial_count++];
        size_t bytes = visits.count * transfer->dest->row_bytes;
        *partial =
            (struct partial){visits, .rewrites = transfer->rewrites && is_near(team, member) &&
                                                 bytes > INBOX_BODY_MAX};
        schedule_borrow(schedule, member, &partial->rows, bytes);
    }
    return summing;
}

/* True if the source's rows are the sums already, and follow each other. */
static bool is_summed(const struct summing *summing)
{
    const struct token_transfer *transfer = summing->transfer;
    return transfer->routing->moe->layout == SHMEMX_MOE_FLAT && !summing->partial_count &&
           !transfer->weights && transfer->source_type == transfer->dest_type &&
           !transfer->source[PLANE_SCALES].row_bytes;
}

static void send_sums(struct schedule *schedule, struct summing *summing, int member)
{
    const struct token_transfer *transfer = summing->transfer;
    const struct team *team = schedule->operation->team;
    size_t bytes = summing->tokens.count * transfer->dest->row_bytes;
    struct buffer data = {0};
    if (bytes && is_summed(summing)) {
        data = plane_row(transfer->source, summing->own.at->first);
        data = schedule_share(schedule, data, bytes, is_near(team, member) ? 2 : 0);
    } else if (bytes) {
        data = is_near(team, member) ? transfer_buffer_for_neighbours(schedule, bytes)
                                     : schedule_scratch(schedule, bytes);
        summing->dest = data.at;
        schedule_call(schedule, add_up, summing);
    }
    transfer_lend(schedule, member, data, bytes);
}

static void hand_to_relay(struct schedule *schedule, int home, struct segment_range window)
{
    const struct token_transfer *transfer = schedule->operation->state;
    struct visits own = visits_within(transfer->routing->own[home], window);
    if (own.count)
        send_sums(schedule, summing_of(schedule, own, own, 0),
                  relay_here(schedule->operation->team, home));
}

void combine_plan(struct schedule *schedule, struct segment_range window)
{
    const struct token_transfer *transfer = schedule->operation->state;
    const struct team *team = schedule->operation->team;
    const struct relayed *relayed = transfer->routing->relayed,
                         *own = relayed + transfer->routing->relayed_count - 1;
    for (int home = 0; team->machines->count > 1 && home < team->size; home++)
        if (!is_near(team, home) && relay_here(team, home) != team->me)
            hand_to_relay(schedule, home, window);
    for (int distance = 1; distance < team->sync.count; distance++)
        hand_to_relay(schedule, feed_member(team, (team->sync.me + distance) % team->sync.count),
                      window);
    for (; relayed < own; relayed++) {
        struct summing *summing = gather(schedule, relayed, window);
        if (summing->tokens.count || window_greets(team, window))
            send_sums(schedule, summing, relayed->home);
    }
    struct summing *result = gather(schedule, own, window);
    result->has_addend = transfer->addend->row_bytes;
    result->dest = plane_row(transfer->dest, window.start).at;
    schedule_call(schedule, add_up, result);
}
