/* What one PE has recorded, as the bytes that it sends to PE 0. All PEs run the same release. In
 * order: the head; each place, with its call and its file as two strings; each team, with its
 * buckets; and each peer that has had anything to do with this PE. */
#pragma once

#include "profile/rounds.h"

struct summary_head {
    int64_t elapsed;
    int64_t inside; /* the time in the library, of the thread that had most */
    uint32_t places, teams, peers;
    uint32_t is_thinned; /* its trace has reached the limit */
    uint64_t sizes[FLOWS][SIZE_CLASSES];
};

struct summary_place {
    struct totals totals;
    int64_t thread_time; /* of the thread that had most */
    uint64_t offset;
    uint32_t kind, is_line;
};

struct summary_team {
    uint64_t key, rounds;
    uint32_t size, buckets;
};

struct summary_peer {
    uint64_t pe;
    struct peer_totals totals;
};

/* A summary ends with this byte, unlike events of the trace. */
#define SUMMARY_MARK 'S'

/* The caller frees the result. */
char *summary_make(struct profiler *profiler, size_t *bytes);
