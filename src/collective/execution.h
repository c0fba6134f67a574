/* Carries out one exchange at a time for a team, without ever having to wait: on one machine by
 * staging, and across machines from a list of actions. */
#pragma once

#include "collective/actions.h"
#include "collective/staged.h"

struct team;

/* Starts zeroed. It keeps its memory from one collective to the next. */
struct execution {
    struct call_state *state;
    struct actions actions;
    size_t next;
    bool is_staging;
    struct staged staged;
    struct transfer *transfers; /* the sends and receives since the last wait */
    int started, room;
};

/* `shape` is that of each part of a strided alltoall, and otherwise NULL. The arguments must last
 * until the end. */
int execution_begin(struct team *team, const struct exchange *what, const struct strides *shape,
                    struct call_state *state);

/* See advance.h. */
int execution_advance(struct team *team);

/* After the instance has failed: lets go of the caller's buffers. */
void execution_abandon(struct team *team);

/* From the beginning to the end, waiting as it must. */
int execution_run(struct team *team, const struct exchange *what, const struct strides *shape,
                  struct call_state *state);

/* For wait_describe(), with the team as the subject. */
const void *execution_describe(const void *subject, char *text, size_t room);

void execution_close(struct execution *execution);
