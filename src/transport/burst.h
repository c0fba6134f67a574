/* Decides whether a small operation leaves at once, or is held to share a packet.
 *
 * Holding is right if another operation or a wait follows soon, and wrong if the program goes on to
 * compute. Programs repeat themselves, so we predict that from earlier bursts. A burst is a run of
 * operations that ends in a wait or a pause. Its candidates for being the last are its first few
 * operations, the first ones that turn to another PE, and flags: signals, and the first operation
 * after a fence. A candidate leaves at once if a pause has lately followed the one in its position.
 */
#pragma once

#include "base/clock.h"
#include "base/platform.h"

/* Several times the cost of sending a packet (habitbench: wavefront). */
#define BURST_PAUSE (25 * MICROSECOND)
/* Each kind of operation is a candidate until the burst has had this many. */
#define BURST_FIRST_FEW 4
#define BURST_NEW_TARGETS 32
#define BURST_CANDIDATES 64
/* A needless packet costs microseconds and a held flag a millisecond, so one pause outweighs this
 * many bursts without one. */
#define BURST_PATIENCE 8

/* Starts zeroed, which predicts a pause after every candidate. */
struct burst {
    unsigned candidates; /* so far in this burst */
    int pe;              /* the last candidate's target */
    int64_t since;       /* when the last operation ended, if it was a candidate; otherwise 0 */
    uint8_t without_pause[BURST_CANDIDATES];
};

static inline bool burst_is_candidate(const struct burst *burst, int pe, bool is_flag)
{
    return burst->candidates < (is_flag           ? BURST_CANDIDATES
                                : pe != burst->pe ? BURST_NEW_TARGETS
                                                  : BURST_FIRST_FEW);
}

/* For the start of an operation or a wait, if `since` is set. */
static inline void burst_learn(struct burst *burst, int64_t now)
{
    uint8_t *count = &burst->without_pause[burst->candidates - 1];
    bool paused = now - burst->since >= BURST_PAUSE;
    *count = paused ? 0 : *count + (*count < BURST_PATIENCE);
    burst->candidates = paused ? 0 : burst->candidates;
    burst->since = 0;
}

/* Counts a candidate, and returns true if it should leave now. The caller then sets `since`. */
static inline bool burst_add_candidate(struct burst *burst, int pe)
{
    burst->pe = pe;
    return burst->without_pause[burst->candidates++] < BURST_PATIENCE;
}

static inline void burst_end(struct burst *burst)
{
    if (burst->since)
        burst_learn(burst, clock_now());
    burst->candidates = 0;
}
