/* Syncs and collectives, as the checker sees them. */
#include "check/allocations.h"
#include "check/race.h"
#include "check/report.h"
#include "check/usage.h"
#include "check/wrapper.h"
#include "collective/job.h"

static struct checked_call meeting_begin(struct team *team, const char *call)
{
    struct checked_call checked = checked_call_begin(team->instance, call);
    if (!(checked.checker->mode & CHECK_FAULTS))
        return checked;
    unsigned other = atomic_exchange(&team->meeting_site, checked.site + 1);
    if (other)
        error_fatal(call,
                    "another thread is in %s on this team, at %s; let threads take turns, or "
                    "give each a team of its own",
                    site_call(checked.checker, other - 1),
                    site_line(checked.checker, other - 1).text);
    report_note_meeting(checked.checker, checked.site);
    return checked;
}

static void meeting_end(struct team *team, const struct checked_call *checked)
{
    team->meeting_site = 0;
    checked_call_end(checked, "collective");
}

static int checked_team_meet(struct team *team, const struct signature *signature,
                             const struct merge *merge, const char *call)
{
    struct checked_call checked = meeting_begin(team, call);
    if (signature->step == STEP_FINALIZE && checked.checker->usage)
        usage_finalize(checked.checker);
    unsigned round = race_arrive(checked.checker, team->key, true);
    int status = team_meet_direct(team, signature, merge, call);
    race_leave(checked.checker, team->key, round);
    meeting_end(team, &checked);
    return status;
}

static void touch_buffer(const struct checked_call *checked, const struct job *job, bool is_dest)
{
    const struct collective *what = job->what;
    bool is_root = what->root == job->team->me;
    size_t pes = (size_t)job->team->size;
    struct strides shape = {job->bytes, 1, 0, 0};
    if (what->step == STEP_ALLTOALL)
        shape = (struct strides){job->shape.bytes, job->shape.count * pes, job->shape.dest_step,
                                 job->shape.source_step};
    else if (what->step == STEP_BROADCAST && (is_dest ? is_root && what->skip_root : !is_root))
        return;
    else if (what->step == (is_dest ? STEP_FCOLLECT : STEP_REDUCE_SCATTER))
        shape.bytes *= pes;
    else if (what->step == STEP_COLLECT && is_dest)
        shape.bytes = *job->dest_bytes;
    const void *start = is_dest ? what->dest : what->source;
    size_t step = is_dest ? shape.dest_step : shape.source_step;
    size_t extent = strides_extent(&shape, step);
    if (step == shape.bytes)
        shape = (struct strides){extent, 1, 0, 0};
    allocations_check_local(checked->checker, start, extent, is_dest ? "dest" : "source",
                            checked->site);
    race_access(checked->checker, start, shape.bytes, shape.count, step, is_dest, checked->site);
}

/* The collective's own meeting compares the sizes, the root and a reduction's type. */
static struct signature buffers_of(const struct job *job)
{
    const struct collective *what = job->what;
    const struct space *space = &job->team->instance->space;
    uint32_t type = what->element;
    struct signature signature = {STEP_BUFFERS + type, {SYMADDR_NONE, SYMADDR_NONE}};
    if (job->bytes || what->step == STEP_COLLECT)
        signature.values[0] = space_symaddr(space, what->dest, 1);
    bool in_place = what->step == STEP_FCOLLECT &&
                    (what->source == what->dest ||
                     what->source == (char *)what->dest + (size_t)job->team->me * job->bytes);
    if (job->bytes && what->step != STEP_COLLECT && !in_place)
        signature.values[1] = space_symaddr(space, what->source, 1);
    return signature;
}

static int run_and_check(const struct checked_call *checked, struct job job)
{
    struct team *team = job.team;
    const struct collective *what = job.what;
    size_t collected = 0;
    job.dest_bytes = &collected;
    touch_buffer(checked, &job, false);
    /* A broadcast tells the others of its root, and the root of nobody. */
    unsigned round = race_arrive(checked->checker, team->key,
                                 what->step != STEP_BROADCAST || what->root == team->me);
    struct signature buffers = buffers_of(&job);
    int status = team_meet_direct(team, &buffers, NULL, what->call);
    race_leave(checked->checker, team->key, round);
    if (status || (status = job_run_direct(&job)))
        return status;
    touch_buffer(checked, &job, false);
    touch_buffer(checked, &job, true);
    return 0;
}

static int checked_collective(const struct job *job)
{
    struct checked_call checked = meeting_begin(job->team, job->what->call);
    int status =
        checked.checker->mode & CHECK_FAULTS ? run_and_check(&checked, *job) : job_run_direct(job);
    meeting_end(job->team, &checked);
    return status;
}

static void describe_collective(struct instance *instance, int pe,
                                const struct signature *signature, char *text, size_t room)
{
    struct checker *checker = checker_of(instance);
    uint64_t dest = signature->values[0], source = signature->values[1];
    struct phrase buffers = {""};
    if (signature->step >= STEP_BUFFERS && dest != SYMADDR_NONE)
        buffers =
            phrase_of(" (dest: %.140s; source: %.140s)", allocations_name(checker, dest).text,
                      source == SYMADDR_NONE ? "its own" : allocations_name(checker, source).text);
    unsigned site = report_meeting_of(checker, pe);
    snprintf(text, room, "%s%s%s", buffers.text, site ? " at " : "",
             site ? site_line(checker, site).text : "");
}

void wrapper_add_team_ops(struct instance_ops *ops)
{
    ops->team_meet = checked_team_meet;
    ops->collective = checked_collective;
    ops->describe_collective = describe_collective;
}
