/* How the PEs that are left of a failed instance agree on the next one, so that at most one group
 * goes on.
 *
 * At the start, up to 16 PEs become candidates, and every PE keeps a link to each of them. On those
 * it states its standing whenever that changes. A candidate that sees a majority ready proposes a
 * group, by sending each member its placement. The members then start an instance as they would
 * from a list of handles. Several candidates may propose, but two groups cannot both start:
 *
 * - A PE accepts one placement at a time, and another only if the start is certain to have failed.
 * - A start needs all of its members, and any two majorities share one.
 * - A PE is left out of the count only if it has ended with no placement open. It tells of a
 *   placement before it acts on it, and its kernel closes the link after that, in order.
 *
 * PE to candidate:   STANDING   body: struct standing
 *                    ENDED      value: a PE whose end the sender has seen on its own machine
 * candidate to PE:   PLACEMENT  body: struct pe_assignment
 *                    CANCEL     body: the id of a proposal that cannot succeed
 *                    TALLY      body: struct quorum_tally, which is no majority
 *                    NEWS       body: several struct news, for a PE that is no candidate
 *
 * spare to launcher: SPARE      body: its contact. The answer is a PLACEMENT. The spare hangs up
 *                               once it has started, or else sends SPARE again
 *                    REFUSE     it cannot start, and is not to be placed again
 * candidate to launcher:
 *                    WANTED     value: how many spares. The answer is GRANTED, with that value for
 *                               how many it gets, or -1 to ask again; body: the first one's contact
 *                    PLACEMENT  one for each spare that was granted, in order. The launcher hangs
 *                               up when one of them has */
#pragma once

#include "boot/contact.h"

#define CANDIDATES_MAX 16

enum stage {
    STAGE_UNKNOWN, /* nothing has been heard of it */
    STAGE_MEMBER,
    STAGE_READY,   /* it waits for a placement */
    STAGE_JOINING, /* it has accepted one, and may have started with it */
    STAGE_MOVED,   /* it has started with it */
    STAGE_LEFT,    /* it will accept none */
};

struct standing {
    uint32_t stage;
    uint32_t round;       /* how often it has been ready */
    uint64_t accepted;    /* the proposal of its last placement */
    uint64_t failed;      /* a proposal that is certain to have failed, or 0 */
    uint32_t linked, cut; /* bits of candidates: those that it reaches, and those it has given up */
    int32_t unreachable;  /* a PE to which its data did not get through, or -1 */
    uint32_t wants_spares;  /* lost PEs are to be replaced */
    struct contact contact; /* of its handle */
};

struct pe_assignment {
    uint64_t proposal;
    uint32_t round; /* of the standing that this answers */
    int32_t pe, npes;
    struct contact first;
};

struct quorum_tally {
    int32_t came, voters;
};

/* What became of a PE that is gone from the instance. */
enum fate { FATE_NONE, FATE_LOST, FATE_CUT_OFF, FATE_LEFT, FATE_MOVED };

struct news {
    int32_t pe, fate;
};

/* What the parts of one PE's membership know alike. It does not change. */
struct electorate {
    struct bootstrap_plan plan;      /* the instance's */
    char launcher[ADDRESS_TEXT_MAX]; /* where spares are had; empty if nowhere */
    int *machines;                   /* by PE: the first PE of its machine */
    int count, own;                  /* candidates, and our place among them or -1 */
    struct candidate {
        int pe;
        struct contact contact;
    } candidates[CANDIDATES_MAX];
    void (*tell)(void *user, struct news news);
    void *user;
};

/* A candidate gives each earlier one this long to propose, in case that one is stopped. */
#define TURN_TIME (500 * MILLISECOND)

/* How long a link that was reset may take to be made again. */
static inline int64_t electorate_mending_time(const struct electorate *electorate)
{
    return electorate->plan.link_timeout ?: electorate->plan.timeout;
}
