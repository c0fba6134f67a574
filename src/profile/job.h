/* The profile of the whole job, which PE 0 builds from the PEs' summaries. Times are nanoseconds.
 */
#pragma once

#include "profile/summary.h"

/* The matrices have at most so many rows. In a larger job each stands for several PEs. */
#define GROUPS_MOST 64

/* One routine at one line, on all PEs. */
struct row {
    char *call, *line;
    enum kind kind;
    uint64_t calls_by_kind[KINDS];
    struct totals totals;
    int pes;           /* that have made the call */
    int64_t time_most; /* of one thread */
    int slowest_pe;    /* which has that thread */
    int latest_pe;     /* whose summary was merged last, and its thread's time */
    int64_t latest_time;
};

/* What is kept of a PE's place, to find who has written a word that another PE awaited. */
struct job_place {
    uint32_t row;
    enum kind kind;
    struct totals totals;
};

struct job_team {
    struct summary_team team;
    int pe;
    struct bucket *buckets;
};

struct job_pe {
    bool has_come;
    int64_t elapsed, inside;
    uint64_t sent, received; /* bytes, to and from other PEs */
    /* The other PEs' calls that were aimed at it, and how many PEs made them. */
    uint64_t calls_to, bytes_to;
    int64_t time_to, time_to_most; /* in all, and of one PE */
    int callers;
    int64_t waited;       /* for PEs that are known */
    int64_t kept_waiting; /* the other way, summed over the PEs */
    /* The same for the PE that has waited longest: in each collective, and in all other calls. */
    int64_t delay_in_rounds, delay_in_pairs;
    struct majority delay_row; /* where most of it was waited */
    struct job_place *places;
    uint32_t place_count;
};

/* From one group of PEs to another. */
struct cell {
    uint64_t bytes[FLOWS], calls;
    int64_t waited;
};

struct job {
    int npes, machines;
    bool is_crowded; /* PE 0's machine has more PEs than cores */
    int pes_come, pes_thinned;
    int64_t elapsed; /* the longest of any PE */
    int64_t time;    /* of all rows */
    struct job_pe *pes;
    struct row *rows;
    uint32_t row_count;
    void *rows_by_place, *rows_by_line; /* trees of tsearch() */
    struct job_team *teams;
    size_t team_count;
    uint64_t sizes[FLOWS][SIZE_CLASSES];
    int group_size, groups;
    struct cell *cells;
};

struct job *job_create(int npes, int machines);
void job_add(struct job *job, int pe, const char *summary);
void job_free(struct job *job);

static inline struct cell *job_cell(const struct job *job, int from_pe, int to_pe)
{
    return &job->cells[from_pe / job->group_size * job->groups + to_pe / job->group_size];
}

/* The time in which the PE was outside the library. */
static inline int64_t job_computed(const struct job *job, int pe)
{
    return job->pes[pe].elapsed - job->pes[pe].inside;
}

/* ---- blame.c ---- */

/* Notes that one PE has waited for another. */
void blame_add(struct job *job, int waiter, int awaited, int64_t time);

/* Once all summaries are in: blames the waits in collectives, and those on words. */
void blame_finish(struct job *job);
