/* Who has waited for whom. A message names its PE, and job.c has seen to those. */
#include "profile/job.h"

#include <math.h>
#include <stdlib.h>

/* The writer of a word is looked for if a PE has waited for more than this part of the run. */
#define AWAITED_PARTS 200

void blame_add(struct job *job, int waiter, int awaited, int64_t time)
{
    job_cell(job, waiter, awaited)->waited += time;
    job->pes[waiter].waited += time;
    job->pes[awaited].kept_waiting += time;
}

static void blame_at(struct job *job, int waiter, int awaited, uint32_t row, int64_t time)
{
    blame_add(job, waiter, awaited, time);
    job->rows[row].totals.blamed += time;
    majority_add(&job->pes[awaited].delay_row, row, (float)time);
}

/* ---- Collectives ---- */

static int by_key(const void *left, const void *right)
{
    uint64_t a = ((const struct job_team *)left)->team.key;
    uint64_t b = ((const struct job_team *)right)->team.key;
    return (a > b) - (a < b);
}

static void blame_bucket(struct job *job, const struct job_team *members, size_t count, size_t at)
{
    const struct job_team *last = members;
    for (const struct job_team *member = members; member < members + count; member++) {
        if (isnan(member->buckets[at].span))
            return;
        if (member->buckets[at].span < last->buckets[at].span)
            last = member;
    }
    int64_t most = 0;
    for (const struct job_team *member = members; member < members + count; member++) {
        const struct bucket *bucket = &member->buckets[at];
        int64_t lost = clock_earlier((int64_t)bucket->waited,
                                     (int64_t)(bucket->span - last->buckets[at].span));
        if (lost > 0)
            blame_at(job, member->pe, last->pe,
                     job->pes[member->pe].places[bucket->place.value].row, lost);
        most = time_max(most, lost);
    }
    job->pes[last->pe].delay_in_rounds += most;
}

/* A team is left out unless all its members have told of the same rounds. */
static void blame_rounds(struct job *job)
{
    if (job->team_count)
        qsort(job->teams, job->team_count, sizeof *job->teams, by_key);
    for (size_t first = 0, end = 0; first < job->team_count; first = end) {
        const struct summary_team *team = &job->teams[first].team;
        bool agree = true;
        for (; end < job->team_count && job->teams[end].team.key == team->key; end++)
            agree &= job->teams[end].team.rounds == team->rounds &&
                     job->teams[end].team.buckets == team->buckets;
        for (size_t at = 0; agree && end - first == team->size && at < team->buckets; at++)
            blame_bucket(job, &job->teams[first], end - first, at);
    }
}

/* ---- Words ---- */

static bool may_write(const struct job_place *place, const struct totals *awaited)
{
    const struct totals *written = &place->totals;
    return (place->kind == KIND_PUT || place->kind == KIND_UPDATE || place->kind == KIND_FETCH) &&
           written->address_first <= awaited->address_last &&
           awaited->address_first <= written->address_last &&
           written->pe_first <= awaited->pe_last && awaited->pe_first <= written->pe_last;
}

/* The one other PE that has written where a place has waited, or -1. */
static int only_writer(const struct job *job, int waiter, const struct totals *awaited)
{
    int writer = -1;
    for (int pe = 0; pe < job->npes; pe++) {
        for (uint32_t i = 0; pe != waiter && pe != writer && i < job->pes[pe].place_count; i++) {
            if (!may_write(&job->pes[pe].places[i], awaited))
                continue;
            if (writer >= 0)
                return -1;
            writer = pe;
        }
    }
    return writer;
}

static void blame_words(struct job *job, int pe)
{
    for (uint32_t i = 0; i < job->pes[pe].place_count; i++) {
        const struct job_place *place = &job->pes[pe].places[i];
        int64_t time = place->kind == KIND_WAIT ? place->totals.time : place->totals.polled;
        int writer =
            time > job->elapsed / AWAITED_PARTS ? only_writer(job, pe, &place->totals) : -1;
        if (writer < 0)
            continue;
        blame_at(job, pe, writer, place->row, time);
        job->pes[writer].delay_in_pairs = time_max(job->pes[writer].delay_in_pairs, time);
    }
}

void blame_finish(struct job *job)
{
    blame_rounds(job);
    for (int pe = 0; pe < job->npes; pe++)
        blame_words(job, pe);
}
