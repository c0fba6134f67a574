/* Each part goes straight from its sender to its receiver, which copies it or combines it with the
 * others. No byte moves twice, and only pairs wait for each other. */
#include "collective/algorithms/algorithms.h"
#include "message/inbox.h"

/* Where all send to all, a PE waits after so many, so that it floods nobody. */
#define PEERS_AT_ONCE 16
/* A member's inputs of one segment stay in its second-level cache, as far as these allow. */
#define INPUTS_WANTED (512 * KIB)
#define FAR_INPUT_LEAST (64 * KIB)
/* Of data that several neighbours read from the shelf. */
#define SHARED_SEGMENT (512 * KIB)

static void plan_moves(struct schedule *schedule, const struct exchange *what, const int *members,
                       int count, int me, struct segment_range segment)
{
    bool sends = exchange_sends(what, me), receives = exchange_receives(what, me);
    bool to_all = sends && what->receiver == EXCHANGE_ALL && !(what->pattern & SOURCE_HAS_PARTS);
    struct piece own = piece_of(&what->source, me, segment);
    struct buffer shared = schedule_share(schedule, own.data, own.bytes,
                                          to_all ? schedule->operation->team->sync.count - 1 : 0);
    for (int distance = 1; distance < count; distance++) {
        int to = (me + distance) % count, from = (me - distance + count) % count;
        struct piece in = piece_of(&what->dest, from, segment),
                     out = piece_of(&what->source, to, segment);
        if (distance % PEERS_AT_ONCE == 0 && what->sender == what->receiver)
            schedule_wait(schedule);
        if (receives && exchange_sends(what, from))
            schedule_receive(schedule, members[from], in.data, in.bytes);
        if (sends && exchange_receives(what, to))
            schedule_send(schedule, members[to], to_all ? shared : out.data, out.bytes);
    }
    if (sends && receives)
        schedule_copy(schedule, piece_of(&what->dest, me, segment).data.at, own.data.at, own.bytes);
}

static void plan_reduction(struct schedule *schedule, const struct exchange *what,
                           const int *members, int count, int me, struct segment_range segment)
{
    /* The result may replace the very data that the others read. */
    bool overwrites = what->pattern == ALLREDUCE && what->dest.base.at == what->source.base.at;
    bool receives = exchange_receives(what, me);
    size_t bytes = segment_bytes(segment, layout_bytes(&what->source, me));
    const char **inputs = schedule_table(schedule, (size_t)count, sizeof *inputs);
    inputs[me] = bytes_after(layout_at(&what->source, me), segment.start);
    for (int distance = 1; distance < count; distance++) {
        int to = (me + distance) % count, from = (me - distance + count) % count;
        if (receives)
            schedule_borrow(schedule, members[from], &inputs[from], bytes);
        if (exchange_receives(what, to))
            schedule_send(schedule, members[to],
                          buffer_after(layout_part(&what->source, to), segment.start),
                          segment_bytes(segment, layout_bytes(&what->source, to)))
                ->never_lends = overwrites;
    }
    if (overwrites)
        schedule_wait(schedule);
    if (receives)
        schedule_fold(schedule,
                      (struct fold){what->reducer, bytes_after(what->dest.base.at, segment.start),
                                    inputs, count, bytes, .to_partial = what->partial});
}

void pairwise_among(struct schedule *schedule, const struct exchange *exchange, const int *members,
                    int count, int me, struct segment_range segment)
{
    if (exchange->reducer)
        plan_reduction(schedule, exchange, members, count, me, segment);
    else
        plan_moves(schedule, exchange, members, count, me, segment);
}

/* Two members pass one buffer back and forth. But symmetric sources that fit the shared cache are
 * better read in place (collbench: reducescatter_1m_sym and reducescatter_16m_sym). */
size_t pair_segment_bytes(const struct operation *operation)
{
    size_t longest = operation->exchange.longest;
    return !(operation->signature.step & SIGNATURE_ANY_MEMORY) && longest >= MESSAGE_LENT_LEAST &&
                   longest < COPY_STREAM_FROM / 4
               ? MESSAGE_LENT_LEAST
               : INBOX_BODY_MAX;
}

/* Other moves need no segments, since a message has its own pieces. */
size_t pairwise_segment_bytes(const struct operation *operation)
{
    const struct team *team = operation->team;
    if (!operation->exchange.reducer)
        return operation->exchange.pattern & (BROADCAST | ALLGATHER) && team->machines->most > 2
                   ? SHARED_SEGMENT
                   : BUFFER_BYTES_MOST;
    size_t share = size_round_down(INPUTS_WANTED / (size_t)team->size, CACHE_LINE);
    return team->machines->count > 1
               ? size_max(size_min(share, TRANSPORT_BODY_MAX), FAR_INPUT_LEAST)
           : team->size > 2 ? size_max(share, INBOX_BODY_MAX)
                            : pair_segment_bytes(operation);
}

static void plan(struct schedule *schedule, struct segment_range segment)
{
    const struct team *team = schedule->operation->team;
    int *members = schedule_table(schedule, (size_t)team->size, sizeof *members);
    for (int member = 0; member < team->size; member++)
        members[member] = member;
    pairwise_among(schedule, &schedule->operation->exchange, members, team->size, team->me,
                   segment);
}

const struct algorithm algorithm_pairwise = {plan, .segment_bytes = pairwise_segment_bytes};
