#include "collective/inspect_team.h"

#include "check/allocations.h"
#include "check/atomic_type.h"
#include "check/race.h"
#include "check/report.h"
#include "check/usage.h"

static THREAD_LOCAL size_t collected;

static struct inspection meeting_begin(struct team *team, const char *call)
{
    struct inspection inspection = inspect_begin(team->instance, call);
    if (!(inspection.checker->mode & CHECK_FAULTS))
        return inspection;
    unsigned other = atomic_exchange(&team->meeting_site, inspection.site + 1);
    if (other)
        error_fatal(call,
                    "another thread is in %s on this team, at %s; let threads take turns, or "
                    "give each a team of its own",
                    site_call(inspection.checker, other - 1),
                    site_line(inspection.checker, other - 1).text);
    report_note_meeting(inspection.checker, inspection.site);
    return inspection;
}

static void meeting_end(struct team *team, const struct inspection *inspection)
{
    team->meeting_site = 0;
    inspect_end(inspection, "collective");
}

void inspect_meet(struct team *team, const struct signature *signature, const struct merge *merge,
                  const char *call)
{
    struct inspection inspection = meeting_begin(team, call);
    if (signature->step == STEP_FINALIZE && inspection.checker->usage)
        usage_finalize(inspection.checker);
    unsigned round = race_arrive(inspection.checker, team->key, true);
    team_meet(team, signature, merge, call);
    race_leave(inspection.checker, team->key, round);
    meeting_end(team, &inspection);
}

void inspect_job_dest(size_t bytes) { collected = bytes; }

static void touch_buffer(const struct inspection *inspection, const struct job *job, bool is_dest)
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
        shape.bytes = collected;
    const void *start = is_dest ? what->dest : what->source;
    size_t step = is_dest ? shape.dest_step : shape.source_step;
    size_t extent = strides_extent(&shape, step);
    if (step == shape.bytes)
        shape = (struct strides){extent, 1, 0, 0};
    allocations_check_local(inspection->checker, start, extent, is_dest ? "dest" : "source",
                            inspection->site);
    race_access(inspection->checker, start, shape.bytes, shape.count, step, is_dest,
                inspection->site);
}

/* The collective's own meeting compares the sizes, the root and a reduction's type. */
static struct signature buffers_of(const struct job *job)
{
    const struct collective *what = job->what;
    const struct space *space = &job->team->instance->space;
    uint32_t type = what->step < STEP_REDUCE ? atomic_type_named(what->call) : 0;
    struct signature signature = {STEP_BUFFERS + type, {SYMADDR_NONE, SYMADDR_NONE}};
    if (job->bytes || what->step == STEP_COLLECT)
        signature.values[0] = space_symaddr(space, what->dest, 1);
    bool in_place = what->step == STEP_FCOLLECT &&
                    what->source == (char *)what->dest + (size_t)job->team->me * job->bytes;
    if (job->bytes && what->step != STEP_COLLECT && !in_place)
        signature.values[1] = space_symaddr(space, what->source, 1);
    return signature;
}

void inspect_job(const struct job *job, void (*run)(const struct job *job))
{
    struct team *team = job->team;
    const struct collective *what = job->what;
    struct inspection inspection = meeting_begin(team, what->call);
    struct checker *checker = inspection.checker;
    if (!(checker->mode & CHECK_FAULTS)) {
        run(job);
        meeting_end(team, &inspection);
        return;
    }
    touch_buffer(&inspection, job, false);
    /* A broadcast tells the others of its root, and the root of nobody. */
    unsigned round =
        race_arrive(checker, team->key, what->step != STEP_BROADCAST || what->root == team->me);
    struct signature buffers = buffers_of(job);
    team_meet(team, &buffers, NULL, what->call);
    race_leave(checker, team->key, round);
    collected = 0;
    run(job);
    touch_buffer(&inspection, job, false);
    touch_buffer(&inspection, job, true);
    meeting_end(team, &inspection);
}
