/* One PE's profiler, and what its parts share. */
#pragma once

#include "profile/profile.h"

#include <stdio.h>

/* What a call does. One call may make spans of several kinds, as a barrier makes a quiet and a
 * sync. Its number of calls is that of the kind which comes last here. */
enum kind {
    KIND_ORDER,
    KIND_WAIT,
    KIND_PUT,
    KIND_GET_NBI,
    KIND_GET,
    KIND_UPDATE, /* an atomic that does not wait for a result */
    KIND_FETCH,
    KIND_LOCK,
    KIND_SEND,
    KIND_RECEIVE,
    KIND_QUEUE,
    KIND_BATCH, /* of a queue, as it leaves */
    KIND_COLLECTIVE,
    KIND_EXPERTS,
    KIND_KERNEL, /* this and the next are the program's own code, and only traced */
    KIND_HANDLER,
    KINDS
};

/* The sorts of traffic that are counted apart. */
enum flow { FLOW_ONE_SIDED, FLOW_MESSAGES, FLOW_COLLECTIVES, FLOWS };

static inline enum flow flow_of(enum kind kind)
{
    return kind >= KIND_COLLECTIVE ? FLOW_COLLECTIVES
           : kind >= KIND_SEND     ? FLOW_MESSAGES
                                   : FLOW_ONE_SIDED;
}

/* Sizes are counted by their number of binary digits. */
#define SIZE_CLASSES 65

/* What has passed between this PE and one other. */
struct peer_totals {
    uint64_t bytes[FLOWS][2]; /* to it, and from it */
    uint64_t calls;           /* that were aimed at it, collectives aside */
    int64_t time;             /* of those calls */
    int64_t waited;           /* for its messages, or for it to take ours */
};

/* What the calls from one place have done. Times are nanoseconds. */
struct totals {
    uint64_t calls, bytes, polls;
    int64_t time;
    int64_t polled; /* the part of the time that was in loops of polls */
    int64_t blamed; /* the part that waited for a PE which is known */
    /* As far as they were timed, the calls' symmetric addresses and PEs lie in these ranges. */
    uint64_t address_first, address_last;
    int pe_first, pe_last;
};

#define TOTALS_EMPTY ((struct totals){.address_first = UINT64_MAX, .pe_first = INT_MAX})

static inline void totals_add(struct totals *sum, const struct totals *part)
{
    sum->calls += part->calls;
    sum->bytes += part->bytes;
    sum->polls += part->polls;
    sum->time += part->time;
    sum->polled += part->polled;
    sum->blamed += part->blamed;
    sum->address_first = size_min(sum->address_first, part->address_first);
    sum->address_last = size_max(sum->address_last, part->address_last);
    sum->pe_first = part->pe_first < sum->pe_first ? part->pe_first : sum->pe_first;
    sum->pe_last = part->pe_last > sum->pe_last ? part->pe_last : sum->pe_last;
}

static inline int64_t time_max(int64_t a, int64_t b) { return a > b ? a : b; }

/* A call, and where the program makes it. */
struct place {
    struct place *next;
    uintptr_t key; /* a return address, or a hash of an interpreter's call and line */
    const char *library_call;
    enum kind kind;
    uint32_t number;
    char *call;
    char *file;      /* empty if it is not known */
    uint64_t offset; /* in a binary; or with `is_line`, the line of a source file */
    bool is_line;
    char *event_fields; /* for the trace */
};

struct profiler {
    struct instance *instance;
    uint64_t serial; /* no other profiler of the process has had it */
    unsigned mode;
    struct instance_ops ops, inner;
    const struct context_ops *_Atomic inner_context;
    int64_t clock_cost;
    int64_t began, elapsed; /* by profile_clock(); the second is set when recording ends */
    _Atomic bool has_started, has_ended, has_reported;
    _Atomic bool traces_all; /* so every call is timed */

    pthread_mutex_t lock; /* for the lists, the threads' tables, and the teams' buckets */
    struct recorder *recorders;
    struct place *places;
    uint32_t place_count;
    struct rounds *rounds;
    int rounds_count;

    struct trace *trace; /* NULL unless one is wanted */
    struct courier *courier;
    struct job *job;       /* the rest is PE 0's */
    char *_Atomic summary; /* its own, once its recording has ended */
    int page;              /* a descriptor, or negative */
    char page_path[SETTING_TEXT_MAX + 16], trace_path[SETTING_TEXT_MAX + 16];
};

/* Set by shmem_pcontrol(). */
extern _Atomic bool profile_is_paused;

/* A clock that stands still meanwhile. */
int64_t profile_clock(void);

/* These replace the entries of `profiler->ops`. */
void profiler_wrap_contexts(struct instance_ops *ops);
void profiler_wrap_instance(struct instance_ops *ops);
