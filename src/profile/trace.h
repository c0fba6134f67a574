/* Writes spans as JSON trace events, which Perfetto opens. The job has one file. PE 0 and its
 * neighbours append to it themselves, so that they lose nothing when the job ends at once. The
 * courier brings the events of the other machines.
 *
 * Each PE has an equal share of the limit. Once it has used half of that, it keeps only long
 * events.
 */
#pragma once

#include "profile/profiler.h"

struct recorder;

/* A launching thread's blocks have the tracks that follow its own. */
#define TRACKS_PER_THREAD 2048

static inline unsigned trace_track_of_thread(unsigned thread) { return thread * TRACKS_PER_THREAD; }

static inline unsigned trace_track_of_block(unsigned launcher, int block)
{
    return trace_track_of_thread(launcher) + 1 + (unsigned)block;
}

struct trace_event {
    const struct place *place;
    int64_t start, end;
    int pe; /* the other end, or negative */
    size_t bytes;
    int team_size;  /* 0 unless it is a collective */
    uint64_t polls; /* 0 unless it stands for a loop of them */
};

size_t trace_control_bytes(void);

/* As profile_open() and profile_start(). */
int trace_open(struct profiler *profiler);
int trace_start(struct profiler *profiler);

/* Gives a place's `event_fields`, which the caller frees. */
char *trace_describe(const struct place *place);

void trace_add(struct recorder *recorder, const struct trace_event *event);

/* Writes what has gathered. On another machine than PE 0's it returns that instead, if there is
 * any, and the caller frees it. Takes NULL too. */
char *trace_flush(struct trace *trace, size_t *bytes);

/* On PE 0, for what another machine's flush has returned. */
void trace_append(struct trace *trace, const char *text, size_t bytes);

/* True if the limit has made this PE leave events out. */
bool trace_is_thinned(struct trace *trace);

/* True if this PE could not write to the file. */
bool trace_has_failed(struct trace *trace);

/* Writes the rest. The first may run in a signal handler. Both take NULL too. */
void trace_end(struct trace *trace);
void trace_close(struct trace *trace);
