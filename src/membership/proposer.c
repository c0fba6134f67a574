#include "membership/proposer.h"

#include "base/error.h"
#include "base/system.h"
#include "membership/quorum.h"

#include <stdlib.h>

/* How often the launcher is asked while a spare is starting. */
#define SPARES_RETRY (2 * MILLISECOND)

#define FOR_ENTRIES(entry, roll)                                                                   \
    for (struct roll_entry *entry = (roll)->entries;                                               \
         entry < (roll)->entries + (roll)->electorate->plan.npes; entry++)

static bool is_ready(const struct roll_entry *entry)
{
    return entry->connection && entry->standing.stage == STAGE_READY &&
           entry->standing.round != entry->placed_round;
}

/* ---- A proposal that is under way ---- */

static bool still_follows(const struct roll_entry *entry, uint64_t proposal)
{
    const struct standing *standing = &entry->standing;
    if (standing->stage == STAGE_MOVED)
        return true;
    return entry->connection && !is_ready(entry) && standing->stage != STAGE_LEFT &&
           (standing->stage != STAGE_JOINING || standing->accepted == proposal);
}

/* The new hub knows only the members that have reached it, and would wait for one that never will.
 */
static void watch_proposal(struct proposer *proposer, struct roll *roll)
{
    bool is_hopeless = spares_have_ended(&proposer->grant);
    FOR_ENTRIES(entry, roll)
    is_hopeless |= entry->is_proposed && !still_follows(entry, proposer->proposal);
    if (!is_hopeless)
        return;
    FOR_ENTRIES(entry, roll)
    {
        if (entry->is_proposed)
            roll_send(entry, NOTICE_CANCEL, &proposer->proposal, sizeof proposer->proposal);
        entry->is_proposed = false;
    }
    proposer->proposal = 0;
    spares_done(&proposer->grant);
}

/* ---- Waiting ---- */

/* The bits of the candidates that are ready. */
static uint32_t ready_candidates(const struct roll *roll)
{
    uint32_t bits = 0;
    for (int i = 0; i < roll->electorate->count; i++)
        bits |= (uint32_t)is_ready(&roll->entries[roll->electorate->candidates[i].pe]) << i;
    return bits;
}

/* Until when a PE is waited for. One that is ready is, while it is not yet known whether it reaches
 * the `candidates`. */
static int64_t due_of(const struct roll *roll, const struct roll_entry *entry, uint32_t candidates)
{
    const struct standing *standing = &entry->standing;
    int64_t timeout = roll->electorate->plan.timeout, due = roll->first_ready_at + timeout;
    if (entry->has_ended || entry->is_closed)
        return 0;
    if (is_ready(entry))
        return candidates & ~(standing->linked | standing->cut) ? due : 0;
    /* A start takes up to the timeout to fail, and its members come back one by one. */
    if (standing->stage >= STAGE_READY)
        due = (entry->changed_at > roll->failed_at ? entry->changed_at : roll->failed_at) + timeout;
    return entry->connection ? due : clock_earlier(due, entry->due);
}

/* Earlier candidates that some PE reaches, and that may therefore propose. */
static int count_earlier(const struct roll *roll)
{
    uint32_t reached = 0;
    FOR_ENTRIES(entry, roll)
    reached |= is_ready(entry) ? entry->standing.linked : 0;
    int count = 0;
    for (int i = 0; i < roll->electorate->own; i++) {
        const struct roll_entry *entry = &roll->entries[roll->electorate->candidates[i].pe];
        count += reached >> i & 1 && !entry->is_closed && !entry->has_ended;
    }
    return count;
}

/* ---- Proposing ---- */

/* The caller frees the result. */
static enum vote_state *count_votes(const struct roll *roll)
{
    const struct electorate *electorate = roll->electorate;
    int npes = electorate->plan.npes;
    enum vote_state *votes = error_calloc((size_t)npes, sizeof *votes, "shrink");
    struct rift *rifts = error_calloc((size_t)npes * (CANDIDATES_MAX + 1), sizeof *rifts, "shrink");
    size_t count = 0;
    for (int pe = 0; pe < npes; pe++) {
        const struct roll_entry *entry = &roll->entries[pe];
        votes[pe] = entry->has_ended ? VOTE_ENDED : is_ready(entry) ? VOTE_PRESENT : VOTE_ABSENT;
        if (votes[pe] != VOTE_PRESENT)
            continue;
        if (entry->standing.unreachable >= 0 && entry->standing.unreachable < npes)
            rifts[count++] = (struct rift){pe, entry->standing.unreachable};
        for (int i = 0; i < electorate->count; i++)
            if (!(entry->standing.linked >> i & 1))
                rifts[count++] = (struct rift){pe, electorate->candidates[i].pe};
    }
    quorum_close_rifts(votes, npes, electorate->machines, rifts, count);
    free(rifts);
    return votes;
}

static void send_tally(struct roll *roll, struct quorum_tally tally)
{
    FOR_ENTRIES(entry, roll)
    {
        if (is_ready(entry) && !entry->has_tally)
            roll_send(entry, NOTICE_TALLY, &tally, sizeof tally);
        entry->has_tally |= is_ready(entry);
    }
}

/* Spares take the lowest numbers that are free, and any gaps that are left close up. */
static void place(struct proposer *proposer, struct roll *roll, const enum vote_state *votes,
                  int present, const struct grant *grant)
{
    system_random(&proposer->proposal, sizeof proposer->proposal);
    struct pe_assignment placement = {proposer->proposal |= 1, .npes = present + grant->count};
    int spares = grant->count;
    FOR_ENTRIES(entry, roll)
    {
        bool is_present = entry->is_proposed = votes[entry - roll->entries] == VOTE_PRESENT;
        if (!is_present && !spares)
            continue;
        if (!placement.pe)
            placement.first = is_present ? entry->standing.contact : grant->first;
        if (is_present) {
            placement.round = entry->placed_round = entry->standing.round;
            roll_send(entry, NOTICE_PLACEMENT, &placement, sizeof placement);
        } else {
            spares_place(grant, &placement);
            spares--;
        }
        placement.pe++;
    }
}

/* Returns false if a spare is still starting. */
static bool propose(struct proposer *proposer, struct roll *roll, const enum vote_state *votes,
                    int present)
{
    const struct electorate *electorate = roll->electorate;
    bool wants_spares = true;
    FOR_ENTRIES(entry, roll)
    wants_spares &= !is_ready(entry) || entry->standing.wants_spares;
    spares_done(&proposer->grant);
    proposer->grant =
        spares_ask(electorate->launcher, wants_spares ? electorate->plan.npes - present : 0,
                   clock_now() < proposer->complete_at + electorate->plan.timeout / 2);
    bool is_granted = proposer->grant.count >= 0;
    if (is_granted)
        place(proposer, roll, votes, present, &proposer->grant);
    if (proposer->grant.count <= 0)
        spares_done(&proposer->grant);
    return is_granted;
}

int64_t proposer_act(struct proposer *proposer, struct roll *roll)
{
    if (roll->has_moved)
        spares_done(&proposer->grant);
    if (!roll->first_ready_at || roll->has_moved)
        return NEVER;
    if (proposer->proposal)
        watch_proposal(proposer, roll);
    int64_t now = clock_now(), due = 0, complete_at = proposer->complete_at ?: now;
    uint32_t candidates = ready_candidates(roll);
    FOR_ENTRIES(entry, roll)
    {
        int64_t own = due_of(roll, entry, candidates);
        due = own > due ? own : due;
    }
    proposer->complete_at = 0;
    if (due > now)
        return due;

    struct quorum_tally tally;
    enum vote_state *votes = count_votes(roll);
    int64_t again = NEVER, turn = complete_at + count_earlier(roll) * TURN_TIME;
    if (!quorum_holds(votes, roll->electorate->plan.npes, &tally.came, &tally.voters)) {
        send_tally(roll, tally);
    } else {
        proposer->complete_at = complete_at;
        if (now < turn)
            again = turn;
        else if (!propose(proposer, roll, votes, tally.came))
            again = now + SPARES_RETRY;
    }
    free(votes);
    return again;
}
