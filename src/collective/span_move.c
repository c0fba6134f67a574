/* Broadcast, collect and alltoall across machines. After a first meeting, which checks that all
 * agree and are ready, data is put straight to where it belongs. An empty letter behind it says
 * that it is there. */
#include "collective/span.h"
#include "core/rma.h"

#include <stdlib.h>

static void put_dest(const struct job *job, int to, size_t offset, const void *data, size_t bytes)
{
    const struct team *team = job->team;
    transport_put(team->instance->context.network, team->pes[to], job->dest + offset, data, bytes,
                  TRANSPORT_MORE, job->what->call);
}

/* Tells a member that what we have put there has arrived. */
static void announce(struct mail *mail, int to)
{
    transport_fence(mail->team->instance->context.network, mail->team->pes[to], mail->call);
    mail_send(mail, to, NULL, 0);
}

/* A binomial tree, in which the root stands in for its machine's leader. */
static void broadcast(const struct job *job, struct mail *mail)
{
    const struct collective *what = job->what;
    const struct team *team = job->team;
    const struct span *span = team->span;
    int home = span->machine[what->root], machines = span->machines;
    int distance = (span->mine - home + machines) % machines;
    if (team->me == (distance ? span_leader(team, span->mine) : what->root)) {
        int bit = 1;
        while (bit <= distance)
            bit *= 2;
        int parent = distance - bit / 2;
        if (distance)
            mail_receive(mail, parent ? span_leader(team, (home + parent) % machines) : what->root,
                         NULL, 0);
        for (; distance + bit < machines; bit *= 2) {
            int child = span_leader(team, (span->mine + bit) % machines);
            put_dest(job, child, 0, distance ? what->dest : what->source, job->bytes);
            announce(mail, child);
        }
    }
    if (distance)
        job_finish(job);
    int holder = 0;
    while (!distance && team->group.members[holder].index != what->root)
        holder++;
    if (team->me != what->root || !what->skip_root)
        job_copy(job, what->dest, job_at(job, distance ? job->dest : job->source, holder),
                 job->bytes);
}

/* Sends the parts of `count` machines from ours on, joining those that are adjacent. */
static void put_parts(const struct job *job, int to, const size_t *offsets, int count)
{
    const struct span *span = job->team->span;
    const char *dest = job->what->dest;
    size_t start = 0, end = 0;
    for (int i = 0; i < count; i++) {
        int machine = (span->mine + i) % span->machines;
        for (int at = span->first[machine]; at < span->first[machine + 1]; at++) {
            int member = span->members[at];
            if (offsets[member] != end) {
                put_dest(job, to, start, dest + start, end - start);
                start = offsets[member];
            }
            end = offsets[member + 1];
        }
    }
    put_dest(job, to, start, dest + start, end - start);
}

static size_t *part_offset(const struct group *group, int member)
{
    return &((struct part *)group_data_of(group, member))->offset;
}

/* Each step doubles the run of machines whose parts a leader has. Returns the total. */
static size_t collect_as_leader(const struct job *job, struct mail *mail)
{
    const struct team *team = job->team;
    const struct group *group = &team->group;
    size_t *offsets = error_calloc((size_t)team->size + 1, sizeof *offsets, mail->call);
    bool fixed = job->what->step == STEP_FCOLLECT;
    for (int i = 0; i < group->count; i++)
        offsets[group->members[i].index + 1] =
            ((const struct part *)group_data_of(group, i))->bytes;
    if (!fixed) {
        struct reducer sum = reducer_find(REDUCE_UINT64, REDUCE_SUM, mail->call);
        span_allreduce(mail, offsets + 1, offsets + 1, (size_t)team->size, &sum);
    }
    for (int i = 0; i < team->size; i++)
        offsets[i + 1] = offsets[i] + (fixed ? job->bytes : offsets[i + 1]);
    size_t total = offsets[team->size];
    job_check_dest(job, total, offsets[team->me]);
    /* The members wait, so their notes can take the answer. */
    for (int i = 0; i < group->count; i++)
        *part_offset(group, i) = offsets[group->members[i].index];

    for (int i = 0; total && i < group->count; i++) {
        const struct part *part = group_data_of(group, i);
        job_copy(job, (char *)job->what->dest + offsets[group->members[i].index],
                 job_at(job, part->symaddr, i), part->bytes);
    }
    int machines = team->span->machines, mine = team->span->mine;
    for (int have = 1; total && have < machines; have *= 2) {
        int to = span_leader(team, (mine - have + machines) % machines);
        put_parts(job, to, offsets, have < machines - have ? have : machines - have);
        announce(mail, to);
        mail_receive(mail, span_leader(team, (mine + have) % machines), NULL, 0);
    }
    free(offsets);
    return total;
}

static void collect(const struct job *job, struct mail *mail)
{
    struct group *group = &job->team->group;
    *(struct part *)group_data(group) = (struct part){job->source, job->bytes, 0};
    job_finish(job);
    const size_t *own_offset = part_offset(group, group->me);
    if (group->me == 0) {
        size_t total = collect_as_leader(job, mail);
        *(size_t *)group_data(group) = total;
    }
    job_finish(job);
    size_t total = *(const size_t *)group_data_of(group, 0);
    job_check_dest(job, total, *own_offset);
    job_copy(job, job->what->dest, job_at(job, job->dest, 0), total);
}

/* Every pair has data of its own, so going through leaders would only add copies. */
static void alltoall(const struct job *job)
{
    struct team *team = job->team;
    struct context *context = &team->instance->context;
    const struct strides *shape = &job->shape;
    char *dest = (char *)job->what->dest + (size_t)team->me * shape->count * shape->dest_step;
    for (int step = 1; step <= team->size; step++) {
        int to = (team->me + step) % team->size;
        const char *source =
            (const char *)job->what->source + (size_t)to * shape->count * shape->source_step;
        rma_put_strided_direct(context, dest, source, shape, team->pes[to], job->what->call);
    }
    context_quiet_direct(context, TRANSPORT_ALL_PES, job->what->call);
    span_meet(team, &(struct signature){.step = STEP_FINISH}, NULL, job->what->call);
}

void span_move(const struct job *job)
{
    struct mail mail = {job->team, job->what->call, 0};
    enum step step = job->what->step;
    struct job in_place = *job;
    if (step == STEP_FCOLLECT && job->dest == job->source) {
        /* The others' parts would overwrite the source. */
        size_t offset = (size_t)job->team->me * job->bytes;
        job_copy(job, (char *)job->what->dest + offset, job->what->source, job->bytes);
        in_place.source += offset;
        job = &in_place;
    }
    span_meet(job->team, &job->signature, NULL, mail.call);
    if (!job->bytes && step != STEP_COLLECT)
        return;
    if (step == STEP_BROADCAST)
        broadcast(job, &mail);
    else if (step == STEP_ALLTOALL)
        alltoall(job);
    else
        collect(job, &mail);
    mail_settle(&mail);
    job_finish(job);
}
