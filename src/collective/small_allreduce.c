#include "collective/small_allreduce.h"

#include "collective/buffers.h"
#include "collective/prepare.h"

static int run(struct team *whole, const struct collective *what, const struct reducer *reducer,
               size_t bytes, uint64_t arrays)
{
    struct node_team *team = &whole->node_team;
    struct signature signature = {STEP_REDUCE | (what->any_memory ? SIGNATURE_ANY_MEMORY : 0),
                                  {bytes, signature_detail(0, what->type, what->op)}};
    bool in_line = bytes <= SYNC_LINE_DATA;
    if (in_line) {
        copy_bytes(node_team_data(team), what->source, bytes);
    } else {
        memcpy(node_team_staging(team, team->me, ++team->turn), what->source, bytes);
        memcpy(node_team_data(team), &arrays, sizeof arrays);
    }
    int status = node_team_arrive(team, &signature, what->call);
    const int count = team->count;
    const char *inputs[count];
    for (int member = 0; member < count; member++)
        inputs[member] = member == team->me ? what->source
                         : in_line          ? node_team_data_of(team, member, bytes)
                                            : node_team_staging(team, member, team->turn);
    if (UNLIKELY(status || (status = node_team_await(team))))
        return status;
    if (count == 2 && !reducer->widen && !reducer->divide)
        reducer->combine(what->dest, inputs[0], inputs[1], what->count);
    else
        reducer_fold(reducer, what->dest, inputs, count, bytes, false);
    uint64_t first = arrays ? *(const uint64_t *)node_team_data_of(team, 0, sizeof first) : 0;
    return LIKELY(first == arrays) ? 0 : prepare_reject_arrays(whole, first, arrays, what->call);
}

int small_allreduce(struct team *team, const struct collective *what)
{
    struct reducer reducer;
    if (what->count - 1 >= STAGED_WHOLE_MOST || team->leaders || !team_is_ready(team) ||
        !reducer_find(&reducer, what->type, what->op) || instance_status(team->instance))
        return COLLECTIVE_DECLINED;
    reducer.members = team->size;
    size_t bytes = what->count * reducer.bytes;
    if (bytes * (size_t)team->size > STAGED_WHOLE_MOST || bytes > team->node_team.staging_bytes ||
        (what->dest != what->source && buffers_overlap(what->dest, bytes, what->source, bytes)))
        return COLLECTIVE_DECLINED;
    if (what->any_memory)
        return what->dest && what->source ? run(team, what, &reducer, bytes, 0)
                                          : COLLECTIVE_DECLINED;
    uint64_t dest = space_symaddr(&team->instance->space, what->dest, bytes);
    uint64_t source = space_symaddr(&team->instance->space, what->source, bytes);
    if (dest == SYMADDR_NONE || source == SYMADDR_NONE)
        return COLLECTIVE_DECLINED;
    return run(team, what, &reducer, bytes,
               bytes > SYNC_LINE_DATA ? prepare_arrays(dest, source) : 0);
}
