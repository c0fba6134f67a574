/* Finds the end of a phase, in waves of votes.
 *
 * A PE's vote is the number of batches that it has sent, less those that it has used, plus one
 * unless it is idle. A batch that left after its sender's vote counts only after its receiver's. So
 * a sum of 0 means that all were idle, and that nothing was under way which could wake one of them.
 *
 * A PE casts a phase's first vote at once, and that travels with its last batches. It casts each
 * later one when it is idle. If no handler pushes, the second wave is usually the last.
 *
 * The first PEs of the team are the roots of trees. Sums go up the trees, from each root to every
 * other, and down again. */
#include "queue/queue.h"

/* The most roots, and the most children of a PE. */
#define RADIX 8
#define OWN_BIT (1U << RADIX)

static int first_child(int member) { return RADIX * (member + 1); }

static int parent_of(int member) { return member / RADIX - 1; }

/* A bit for each of the next members that exist. */
static unsigned bits_from(const struct team *team, int first)
{
    int count = team->size - first;
    return count <= 0 ? 0 : (1U << (count < RADIX ? count : RADIX)) - 1;
}

static bool is_complete(const struct team *team, const struct tally *all)
{
    return all->heard == (team->me < RADIX ? bits_from(team, 0) : OWN_BIT);
}

static void add(struct tally *tally, struct vote vote, unsigned bit)
{
    tally->sum.open += vote.open;
    tally->sum.term += vote.term;
    tally->heard |= bit;
}

static void send_vote(struct queue *queue, const struct vote *vote, int member)
{
    const struct team *team = queue->team;
    /* The lane's place holds the sender's number in the team. */
    struct batch_header header = {BATCH_VOTE, .lane = (uint32_t)team->me,
                                  .wave = queue->votes.wave};
    if (member < team->size && member != team->me)
        batches_notify(queue, header, vote, team->pes[member]);
}

static void add_to_all(struct queue *queue, uint32_t wave, struct vote vote, unsigned bit)
{
    struct tally *all = &queue->votes.all[wave % 2];
    add(all, vote, bit);
    if (!is_complete(queue->team, all))
        return;
    for (int child = 0; child < RADIX; child++)
        send_vote(queue, &all->sum, first_child(queue->team->me) + child);
    queues_note_change(queue->queues);
}

static void add_from_below(struct queue *queue, struct vote vote, unsigned bit)
{
    struct tally *below = &queue->votes.below;
    int me = queue->team->me;
    add(below, vote, bit);
    if (below->heard != (bits_from(queue->team, first_child(me)) | OWN_BIT))
        return;
    if (me >= RADIX) {
        send_vote(queue, &below->sum, parent_of(me));
    } else {
        for (int step = 1; step < RADIX; step++)
            send_vote(queue, &below->sum, (me + step) % RADIX);
        add_to_all(queue, queue->votes.wave, below->sum, 1U << me);
    }
    *below = (struct tally){0};
}

void votes_cast(struct queue *queue, bool is_idle)
{
    struct votes *votes = &queue->votes;
    struct vote vote = {votes->open + !is_idle, (uint64_t)queue->term};
    votes->open -= votes->ahead;
    votes->ahead = 0;
    votes->wave++;
    votes->is_awaited = true;
    queue_set_quiet(queue, is_idle);
    add_from_below(queue, vote, OWN_BIT);
}

void votes_receive(struct queue *queue, const queue_batch *batch)
{
    int me = queue->team->me, member = (int)batch->header.lane;
    struct vote vote;
    memcpy(&vote, batch->items, sizeof vote);
    if (parent_of(member) == me)
        add_from_below(queue, vote, 1U << member % RADIX);
    else
        add_to_all(queue, batch->header.wave, vote, me < RADIX ? 1U << member : OWN_BIT);
}

void votes_count_use(struct queue *queue, const queue_batch *batch)
{
    if (batch->header.wave == queue->votes.wave + 1)
        queue->votes.ahead++;
    else
        queue->votes.open--;
}

bool votes_take_result(struct queue *queue, struct vote *result)
{
    struct votes *votes = &queue->votes;
    struct tally *all = &votes->all[votes->wave % 2];
    if (!votes->is_awaited || !is_complete(queue->team, all))
        return false;
    /* After the last wave, nobody must depend on this PE to move its messages on. */
    if (!all->sum.open && !STAILQ_EMPTY(&queue->sending))
        return false;
    *result = all->sum;
    *all = (struct tally){0};
    votes->is_awaited = false;
    return true;
}

bool votes_need(const struct queue *queue, int member)
{
    const struct votes *votes = &queue->votes;
    const struct tally *all = &votes->all[votes->wave % 2];
    int me = queue->team->me;
    if (!votes->is_awaited || member == me)
        return false;
    if (votes->below.heard & OWN_BIT)
        return parent_of(member) == me && !(votes->below.heard & 1U << member % RADIX);
    return me < RADIX ? member < RADIX && !(all->heard & 1U << member)
                      : member == parent_of(me) && !all->heard;
}
