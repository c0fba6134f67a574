/* Carries out one collective, without ever having to wait. A blocking call does the same from its
 * own thread.
 *
 * The work runs in strands, each of which follows a schedule, and then plans its next segment. The
 * first strand is the agreement: a barrier that compares the members' signatures, so that a
 * mismatch is found whichever algorithms they have chosen. Small data rides on it. Large data moves
 * beside it on the other strands, and so never waits for the whole team. */
#pragma once

#include "collective/algorithms/algorithms.h"

#define DATA_STRANDS 2

/* What a greeting carries. */
struct greeting {
    struct signature signature;
    char call[CALL_NAME_MAX];
};

struct executor {
    const struct operation *operation;
    const struct algorithm *algorithm;
    size_t segment_bytes, segments;
    bool has_greeting; /* `ours` is filled in */
    int must_greet[2]; /* so many of the next sends do, and of the next receives */
    unsigned greeted;  /* the receives that have greeted, which take turns in `theirs` */
    int strand_count;
    struct strand {
        struct schedule schedule;
        size_t segment; /* the next to plan; `segments` or more if there is none */
        /* Positions in the list: the next action, and the first that may be unsettled. */
        size_t next, receives, sends, borrows;
        bool is_staging;
    } strands[1 + DATA_STRANDS];
    struct greeting ours, theirs[GREETED_MOST];
};

/* The operation must last until the end. */
void executor_begin(struct executor *executor, const struct operation *operation);

/* Gives an enum advance. After an error the caller halts the messages, and drops the executor. */
int executor_advance(struct executor *executor);

/* From the beginning to the end, after the team's earlier collectives, waiting as it must. */
int executor_run(const struct operation *operation);

wait_describer executor_describe;
wait_dependencies executor_depends;

/* Instead of advancing, once an isolated team has failed. Returns true when the library is done
 * with the call's buffers. */
bool executor_abandon(struct executor *executor);
