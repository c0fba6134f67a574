/* Reductions and scans across machines. They work in chunks, which bounds the memory in transit. */
#include "collective/local.h"
#include "collective/span.h"

#include <stdlib.h>

#define CHUNK (2 * MIB)

/* The machine's members sum into their leader's dest, and read the result from there. */
static void reduce(const struct job *job, struct mail *mail)
{
    const struct reducer *reducer = &job->reducer;
    char *dest = job->what->dest;
    bool alone = job->team->group.count == 1;
    const char *input = alone ? job->what->source : dest;
    if (!alone)
        local_reduce_to_first(job);
    job_finish(job);
    for (size_t at = 0; job->team->group.me == 0 && at < job->bytes; at += CHUNK)
        span_allreduce(mail, dest + at, input + at,
                       size_min(CHUNK, job->bytes - at) / reducer->bytes, reducer);
    job_finish(job);
    job_copy(job, dest, job_at(job, job->dest, 0), job->bytes);
}

/* Gives each member of this machine what it is due of the result's bytes from `at` on. */
static void hand_out(const struct job *job, const char *result, size_t at, size_t bytes)
{
    const struct group *group = &job->team->group;
    for (int i = 0; i < group->count; i++) {
        size_t own =
            job->what->step == STEP_REDUCE ? 0 : (size_t)group->members[i].index * job->bytes;
        size_t start = size_max(at, own), end = size_min(at + bytes, own + job->bytes);
        if (start < end)
            memcpy(job_at(job, job->dest, i) + (start - own), result + (start - at), end - start);
    }
}

/* For partial results that no dest can hold: those of a reduce-scatter, and sums kept in float. */
static void reduce_as_leader(const struct job *job, struct mail *mail)
{
    const struct reducer *reducer = &job->reducer;
    struct reducer partial =
        reducer->widen ? reducer_find(REDUCE_FLOAT, job->what->op, mail->call) : *reducer;
    size_t total = job->bytes * (job->what->step == STEP_REDUCE ? 1 : (size_t)job->team->size);
    size_t most = size_min(total, CHUNK / 2);
    char *sums = error_calloc(3, most, mail->call), *rounded = sums + 2 * most;
    for (size_t at = 0; at < total; at += most) {
        size_t bytes = size_min(most, total - at), count = bytes / reducer->bytes;
        if (reducer->widen)
            reducer->widen(sums, job_at(job, job->source, 0) + at, count);
        else
            memcpy(sums, job_at(job, job->source, 0) + at, bytes);
        for (int i = 1; i < job->team->group.count; i++)
            reducer->combine(sums, sums, job_at(job, job->source, i) + at, count);
        span_allreduce(mail, sums, sums, count, &partial);
        if (reducer->widen)
            reducer->narrow(rounded, sums, count);
        hand_out(job, reducer->widen ? rounded : sums, at, bytes);
    }
    free(sums);
}

/* A machine's members need not be adjacent in the team, so all members take part in each step. */
static void scan_chunk(const struct job *job, struct mail *mail, size_t at, size_t bytes)
{
    char *dest = (char *)job->what->dest + at;
    int me = job->team->me, size = job->team->size;
    job_copy(job, dest, (const char *)job->what->source + at, bytes);
    for (int distance = 1; distance < size; distance *= 2) {
        if (me + distance < size)
            mail_send(mail, me + distance, dest, bytes);
        mail_settle(mail);
        if (me >= distance)
            mail_combine(mail, me - distance, bytes / job->reducer.bytes,
                         (struct combination){dest, dest, &job->reducer, true});
    }
    if (job->what->step == STEP_INSCAN)
        return;
    if (me + 1 < size)
        mail_send(mail, me + 1, dest, bytes);
    mail_settle(mail);
    if (me)
        mail_receive(mail, me - 1, dest, bytes);
    else
        memset(dest, 0, bytes);
}

static void keep_first(void *out, const void *a, const void *b, size_t count)
{
    (void)b;
    memmove(out, a, count * sizeof(struct places));
}

/* The first member's places come with the meeting, so the check costs no message. */
static void meet_on_same_arrays(const struct job *job)
{
    _Alignas(16) struct places first[NOTE_DATA / sizeof(struct places)];
    *(struct places *)group_data(&job->team->group) = (struct places){job->dest, job->source};
    span_meet(job->team, &job->signature, &(struct merge){keep_first, 1, sizeof *first, first},
              job->what->call);
    job_check_arrays(job, first);
}

void span_reduce(const struct job *job)
{
    struct mail mail = {job->team, job->what->call, 0};
    enum step step = job->what->step;
    if (step == STEP_REDUCE && local_reduce_in_note(job))
        return;
    meet_on_same_arrays(job);
    if (!job->bytes)
        return;
    if (step == STEP_INSCAN || step == STEP_EXSCAN) {
        for (size_t at = 0; at < job->bytes; at += CHUNK) {
            /* Early members would run ahead, and pile their letters up at the late ones. */
            if (at)
                span_meet(job->team, &(struct signature){.step = STEP_FINISH}, NULL, mail.call);
            scan_chunk(job, &mail, at, size_min(CHUNK, job->bytes - at));
        }
    } else if (step == STEP_REDUCE && !job->reducer.widen) {
        reduce(job, &mail);
    } else if (job->team->group.me == 0) {
        reduce_as_leader(job, &mail);
    }
    job_finish(job);
}
