/* Syncs and collectives, as the checker sees them. */
#include "check/allocations.h"
#include "check/any_memory.h"
#include "check/race.h"
#include "check/report.h"
#include "check/usage.h"
#include "check/wrapper.h"

static struct checked_call collective_begin(struct team *team, const char *call)
{
    struct checked_call checked = checked_call_begin(team->instance, call);
    unsigned other = atomic_exchange(&team->meeting_site, checked.site + 1);
    if (other && !exit_runs_handlers())
        error_fatal(call,
                    "another thread is in %s on this team, at %s; let threads take turns, or "
                    "give each a team of its own",
                    site_call(checked.checker, other - 1),
                    site_line(checked.checker, other - 1).text);
    report_note_meeting(checked.checker, checked.site);
    return checked;
}

static int checked_team_meet(struct team *team, const struct signature *signature, const char *call)
{
    struct checked_call checked = collective_begin(team, call);
    if (signature->step == STEP_FINALIZE && !instance_status(team->instance)) {
        usage_finalize(checked.checker);
        any_memory_finalize(checked.checker);
    }
    unsigned round = race_arrive(checked.checker, race_key_of(team), true);
    int status = team_meet_direct(team, signature, call);
    race_leave(checked.checker, race_key_of(team), round);
    team->meeting_site = 0;
    return status;
}

static void touch_buffer(const struct checked_call *checked, const struct prepared *prepared,
                         bool is_dest)
{
    const struct collective *what = prepared->what;
    bool is_root = what->root == prepared->operation.team->me;
    size_t pes = (size_t)prepared->operation.team->size;
    struct strides shape = {prepared->bytes, 1, 0, 0};
    if (prepared->is_strided)
        shape = (struct strides){prepared->shape.bytes, prepared->shape.count * pes,
                                 prepared->shape.dest_step, prepared->shape.source_step};
    else if (what->step == STEP_BROADCAST && (is_dest ? is_root && what->skip_root : !is_root))
        return;
    else if (what->step == STEP_ALLTOALL ||
             what->step == (is_dest ? STEP_FCOLLECT : STEP_REDUCE_SCATTER))
        shape.bytes *= pes;
    else if (what->step == STEP_COLLECT && is_dest)
        shape.bytes = prepared->operation.exchange.dest.bytes;
    const void *start = is_dest ? what->dest : what->source;
    size_t step = is_dest ? shape.dest_step : shape.source_step;
    size_t extent = strides_extent(&shape, step);
    if (step == shape.bytes)
        shape = (struct strides){extent, 1, 0, 0};
    allocations_check_local(checked->checker, start, extent, is_dest ? "dest" : "source",
                            checked->site);
    race_access(checked->checker, start, shape.bytes, shape.count, step, is_dest, checked->site);
}

/* The collective's own signature compares the sizes, the root and a reduction's type. */
static struct signature buffers_of(const struct prepared *prepared)
{
    const struct collective *what = prepared->what;
    const struct space *space = &prepared->operation.team->instance->space;
    uint32_t type = what->element;
    struct signature signature = {STEP_BUFFERS + type, {SYMADDR_NONE, SYMADDR_NONE}};
    if (prepared->bytes || what->step == STEP_COLLECT)
        signature.values[0] = space_symaddr(space, what->dest, 1);
    bool in_place = what->step == STEP_FCOLLECT &&
                    (what->source == what->dest ||
                     what->source == (char *)what->dest +
                                         (size_t)prepared->operation.team->me * prepared->bytes);
    if (prepared->bytes && what->step != STEP_COLLECT && !in_place)
        signature.values[1] = space_symaddr(space, what->source, 1);
    return signature;
}

static int run_and_check(const struct checked_call *checked, struct prepared *prepared)
{
    struct team *team = prepared->operation.team;
    const struct collective *what = prepared->what;
    if (what->any_memory)
        return any_memory_run(checked, prepared);
    touch_buffer(checked, prepared, false);
    /* A broadcast tells the others of its root, and the root of nobody. */
    unsigned round = race_arrive(checked->checker, race_key_of(team),
                                 what->step != STEP_BROADCAST || what->root == team->me);
    struct signature buffers = buffers_of(prepared);
    int status = team_meet_direct(team, &buffers, what->call);
    race_leave(checked->checker, race_key_of(team), round);
    if (status || (status = collective_run_direct(prepared)))
        return status;
    touch_buffer(checked, prepared, false);
    touch_buffer(checked, prepared, true);
    return 0;
}

static int checked_collective(struct prepared *prepared)
{
    struct checked_call checked = collective_begin(prepared->operation.team, prepared->what->call);
    int status = run_and_check(&checked, prepared);
    prepared->operation.team->meeting_site = 0;
    return status;
}

static void describe_collective(struct instance *instance, int pe,
                                const struct signature *signature, char *text, size_t room)
{
    struct checker *checker = checker_of(instance);
    uint64_t dest = signature->values[0], source = signature->values[1];
    struct phrase buffers = {""};
    if (signature_step(signature) >= STEP_BUFFERS && dest != SYMADDR_NONE)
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
    any_memory_add_ops(ops);
}
