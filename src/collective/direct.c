#include "collective/direct.h"

/* Partial results stay in the first-level cache (peerbench: allreduce_1m). */
#define TILE (8 * KIB)
/* A member's share of a reduction is not so small that finding the buffers takes longer. */
#define SLICE_LEAST 512

/* What a member gives to the first sync. Sources differ in a gather in place, and a member of a
 * collect that gives nothing may pass any. */
struct notice {
    uint64_t source; /* in a reduction, the word for prepare_check_arrays() */
    size_t bytes;    /* in a collect */
};

static const struct signature finish = {.step = STEP_FINISH};

static int arrive(const struct prepared *prepared, uint64_t word)
{
    struct node_team *team = &prepared->team->node_team;
    *(struct notice *)node_team_data(team) = (struct notice){word, prepared->bytes};
    return node_team_arrive(team, &prepared->state.signature, prepared->state.call);
}

static int sync_with(const struct prepared *prepared, uint64_t word)
{
    int status = arrive(prepared, word);
    return status ? status : node_team_await(&prepared->team->node_team);
}

static uint64_t word_of(const struct prepared *prepared, int member)
{
    return *(const uint64_t *)node_team_data_of(&prepared->team->node_team, member,
                                                sizeof(uint64_t));
}

static char *address_on(const struct prepared *prepared, uint64_t symaddr, int member)
{
    if (symaddr == SYMADDR_NONE)
        return (char *)prepared->what->source;
    return space_at(&prepared->team->instance->space, symaddr,
                    prepared->team->node_team.members[member].local_rank);
}

static const char *source_of(const struct prepared *prepared, int member)
{
    return address_on(prepared, word_of(prepared, member), member);
}

static void copy(const struct prepared *prepared, void *dest, const void *source, size_t bytes)
{
    if (bytes && dest != source)
        engine_copy(&prepared->team->instance->engine, dest, source, bytes, NULL);
}

/* Each member starts with itself, so that they do not all read one PE's memory at once. */
static int in_turn(const struct prepared *prepared, int step)
{
    int member = prepared->team->me + step;
    return member < prepared->team->size ? member : member - prepared->team->size;
}

static int broadcast(const struct prepared *prepared)
{
    int status = sync_with(prepared, prepared->source);
    if (!status)
        copy(prepared, prepared->exchange.dest.base, source_of(prepared, prepared->what->root),
             prepared->bytes);
    return status;
}

/* Takes our part from every member. Our own is copied in halves during the two syncs, which hides
 * them (peerbench: alltoall_64k). */
static int gather(const struct prepared *prepared)
{
    const struct exchange *exchange = &prepared->exchange;
    struct node_team *team = &prepared->team->node_team;
    char *own = layout_at(&exchange->dest, team->me);
    const char *source = layout_at(&exchange->source, team->me);
    size_t bytes = prepared->bytes, half = size_round_down(bytes / 2, CACHE_LINE);
    int status = arrive(prepared, prepared->source);
    copy(prepared, own, source, half);
    if (status || (status = node_team_await(team)))
        return status;
    for (int step = 1; step < team->count; step++) {
        int member = in_turn(prepared, step);
        copy(prepared, layout_at(&exchange->dest, member),
             source_of(prepared, member) + layout_offset(&exchange->source, team->me), bytes);
    }
    status = node_team_arrive(team, &finish, prepared->state.call);
    copy(prepared, own + half, source + half, bytes - half);
    return status ? status : node_team_await(team);
}

static int collect(struct prepared *prepared)
{
    const struct node_team *team = &prepared->team->node_team;
    int status = sync_with(prepared, prepared->source);
    size_t total = 0, own_offset = 0;
    for (int member = 0; !status && member < team->count; member++) {
        const struct notice *notice = node_team_data_of(team, member, sizeof *notice);
        own_offset = member == team->me ? total : own_offset;
        total += notice->bytes;
    }
    if (status || (status = prepare_collected(prepared, total, own_offset)))
        return status;
    char *dest = prepared->what->dest;
    for (int member = 0; total && member < team->count; member++) {
        const struct notice *notice = node_team_data_of(team, member, sizeof *notice);
        copy(prepared, dest, source_of(prepared, member), notice->bytes);
        dest += notice->bytes;
    }
    return 0;
}

static int alltoall_strided(const struct prepared *prepared)
{
    const struct strides *shape = &prepared->shape;
    int status = sync_with(prepared, prepared->source);
    for (int step = 0; !status && prepared->bytes && step < prepared->team->size; step++) {
        int member = in_turn(prepared, step);
        char *dest =
            (char *)prepared->what->dest + (size_t)member * shape->count * shape->dest_step;
        const char *source = source_of(prepared, member) +
                             (size_t)prepared->team->me * shape->count * shape->source_step;
        copy_strided(dest, source, shape);
    }
    return status;
}

static void fold(const struct prepared *prepared, void *out, size_t offset, size_t bytes)
{
    int count = prepared->team->size;
    const char *inputs[count];
    for (int member = 0; member < count; member++)
        inputs[member] = address_on(prepared, prepared->source, member) + offset;
    reducer_fold(&prepared->reducer, out, inputs, count, bytes, false);
}

static void reduce_tile(const struct prepared *prepared, size_t offset, size_t bytes)
{
    char *result = (char *)prepared->what->dest + offset;
    fold(prepared, result, offset, bytes);
    for (int step = 1; step < prepared->team->size; step++)
        memcpy(address_on(prepared, prepared->dest, in_turn(prepared, step)) + offset, result,
               bytes);
}

static void scan_tile(const struct prepared *prepared, size_t offset, size_t bytes)
{
    _Alignas(CACHE_LINE) char tiles[2][TILE];
    memset(tiles[1], 0, bytes);
    for (int member = 0; member < prepared->team->size; member++) {
        char *after = tiles[member % 2], *before = tiles[(member + 1) % 2];
        const char *source = address_on(prepared, prepared->source, member) + offset;
        if (member)
            prepared->reducer.combine(after, before, source, bytes / prepared->reducer.bytes);
        else
            memcpy(after, source, bytes);
        memcpy(address_on(prepared, prepared->dest, member) + offset,
               prepared->what->step == STEP_INSCAN ? after : before, bytes);
    }
}

/* Each member computes one slice of the result for all, so working in place is safe. */
static int reduce(const struct prepared *prepared)
{
    const struct team *team = prepared->team;
    size_t bytes = prepared->bytes;
    int status = sync_with(prepared, prepared->state.arrays);
    if (status || (status = prepare_check_arrays(prepared, word_of(prepared, 0))))
        return status;
    if (prepared->what->step == STEP_REDUCE_SCATTER) {
        fold(prepared, prepared->what->dest, (size_t)team->me * bytes, bytes);
        return 0;
    }
    size_t slice = size_round_up(size_divide_up(bytes, (size_t)team->size), SLICE_LEAST);
    size_t start = (size_t)team->me * slice, end = size_min(start + slice, bytes);
    for (size_t offset = start; offset < end; offset += TILE)
        (prepared->what->step == STEP_REDUCE ? reduce_tile : scan_tile)(
            prepared, offset, size_min(TILE, end - offset));
    return 0;
}

int direct_run(struct prepared *prepared)
{
    enum step step = prepared->what->step;
    if (step == STEP_FCOLLECT || (step == STEP_ALLTOALL && !prepared->is_strided))
        return gather(prepared);
    int status = step == STEP_BROADCAST  ? broadcast(prepared)
                 : step == STEP_COLLECT  ? collect(prepared)
                 : step == STEP_ALLTOALL ? alltoall_strided(prepared)
                                         : reduce(prepared);
    /* Nobody leaves while another reads its buffers. */
    return status ? status
                  : node_team_sync(&prepared->team->node_team, &finish, prepared->state.call);
}
