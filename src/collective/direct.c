#include "collective/direct.h"

#include "base/hash.h"
#include "collective/cache.h"

/* Partial results stay in the first-level cache (peerbench: allreduce_1m). */
#define TILE (8 * KIB)
/* A member's share of a reduction is not so small that finding the buffers takes longer. */
#define SLICE_LEAST 512

/* Larger sources have left the caches before they are written again (collbench: the rows of 16m).
 */
#define FRESH_MOST (4 * MIB)
/* In place of a source: it is neither an address nor a word of arrays. */
#define SOURCE_IS_FRESH (SYMADDR_NONE - 1)

/* What a member gives to the first sync. Sources differ in a gather in place, and a member of a
 * collect that gives nothing may pass any. */
struct notice {
    uint64_t source; /* in a reduction, the word for prepare_check_arrays() */
    size_t bytes;    /* in a collect */
};

static const struct signature finish = {.step = STEP_FINISH};

static uint64_t word_of(const struct prepared *prepared, int member)
{
    return *(const uint64_t *)node_team_data_of(&prepared->team->node_team, member,
                                                sizeof(uint64_t));
}

/* Where a program rewrites lines slowly that another core has read (cache.h), it is better not to
 * read them, unless they stay the same. Three words tell that well enough, since only speed depends
 * on it. This has been measured for pairs alone. */
static bool source_is_fresh(const struct prepared *prepared)
{
    struct team *team = prepared->team;
    const struct exchange *exchange = &prepared->exchange;
    size_t bytes = prepared->bytes;
    if (team->size != 2 || !cache_rewrites_slowly() || !exchange_sends(exchange, team->me) ||
        prepared->is_strided || prepared->what->step == STEP_COLLECT || bytes > FRESH_MOST)
        return false;
    const char *source = layout_at(&exchange->source, 1 - team->me);
    uint64_t before = team->last_sample, sample = (uintptr_t)source, word;
    for (size_t i = 0; i < 3; i++) {
        memcpy(&word, source + i * (bytes - sizeof word) / 2, sizeof word);
        sample = (sample ^ sample >> 32 ^ word) * HASH_SPREAD;
    }
    return (team->last_sample = sample) != before;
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

static void broadcast(const struct prepared *prepared)
{
    copy(prepared, prepared->exchange.dest.base, source_of(prepared, prepared->what->root),
         prepared->bytes);
}

static bool gathers(const struct prepared *prepared)
{
    enum step step = prepared->what->step;
    return step == STEP_FCOLLECT || (step == STEP_ALLTOALL && !prepared->is_strided);
}

/* Our own part is copied in halves during the two syncs, which hides them (peerbench:
 * alltoall_64k). */
static void copy_own_half(const struct prepared *prepared, bool second)
{
    const struct exchange *exchange = &prepared->exchange;
    int me = prepared->team->me;
    size_t half = size_round_down(prepared->bytes / 2, CACHE_LINE), start = second ? half : 0;
    copy(prepared, layout_at(&exchange->dest, me) + start, layout_at(&exchange->source, me) + start,
         second ? prepared->bytes - half : half);
}

static void gather_others(const struct prepared *prepared)
{
    const struct exchange *exchange = &prepared->exchange;
    for (int step = 1; step < prepared->team->size; step++) {
        int member = in_turn(prepared, step);
        copy(prepared, layout_at(&exchange->dest, member),
             source_of(prepared, member) + layout_offset(&exchange->source, prepared->team->me),
             prepared->bytes);
    }
}

static int collect(struct prepared *prepared)
{
    const struct node_team *team = &prepared->team->node_team;
    size_t total = 0, own_offset = 0;
    for (int member = 0; member < team->count; member++) {
        const struct notice *notice = node_team_data_of(team, member, sizeof *notice);
        own_offset = member == team->me ? total : own_offset;
        total += notice->bytes;
    }
    int status = prepare_collected(prepared, total, own_offset);
    if (status)
        return status;
    char *dest = prepared->what->dest;
    for (int member = 0; total && member < team->count; member++) {
        const struct notice *notice = node_team_data_of(team, member, sizeof *notice);
        copy(prepared, dest, source_of(prepared, member), notice->bytes);
        dest += notice->bytes;
    }
    return 0;
}

static void alltoall_strided(const struct prepared *prepared)
{
    const struct strides *shape = &prepared->shape;
    for (int step = 0; prepared->bytes && step < prepared->team->size; step++) {
        int member = in_turn(prepared, step);
        char *dest =
            (char *)prepared->what->dest + (size_t)member * shape->count * shape->dest_step;
        const char *source = source_of(prepared, member) +
                             (size_t)prepared->team->me * shape->count * shape->source_step;
        copy_strided(dest, source, shape);
    }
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
    int status = prepare_check_arrays(prepared, word_of(prepared, 0));
    if (status)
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

static int first_sync(const struct prepared *prepared)
{
    struct node_team *team = &prepared->team->node_team;
    bool fresh = source_is_fresh(prepared);
    uint64_t word = prepared->exchange.reducer ? prepared->state.arrays : prepared->source;
    *(struct notice *)node_team_data(team) =
        (struct notice){fresh ? SOURCE_IS_FRESH : word, prepared->bytes};
    int status = node_team_arrive(team, &prepared->state.signature, prepared->state.call);
    if (!fresh && gathers(prepared))
        copy_own_half(prepared, false);
    if (status || (status = node_team_await(team)))
        return status;
    return fresh || (team->count == 2 && word_of(prepared, 1 - team->me) == SOURCE_IS_FRESH)
               ? COLLECTIVE_DECLINED
               : 0;
}

int direct_run(struct prepared *prepared)
{
    struct node_team *team = &prepared->team->node_team;
    enum step step = prepared->what->step;
    int status = first_sync(prepared);
    if (status)
        return status;
    if (gathers(prepared))
        gather_others(prepared);
    else if (step == STEP_BROADCAST)
        broadcast(prepared);
    else if (step == STEP_ALLTOALL)
        alltoall_strided(prepared);
    else if ((status = step == STEP_COLLECT ? collect(prepared) : reduce(prepared)))
        return status;
    /* Nobody leaves while another reads its buffers. */
    status = node_team_arrive(team, &finish, prepared->state.call);
    if (gathers(prepared))
        copy_own_half(prepared, true);
    return status ? status : node_team_await(team);
}
