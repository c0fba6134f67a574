#include "collective/local.h"

/* Partial results stay in the first-level cache (peerbench: allreduce_1m). */
#define TILE (8 * KIB)
/* A member's share of a reduction is not so small that finding the buffers takes longer. */
#define SLICE_LEAST 512

static void meet(const struct job *job)
{
    group_meet(&job->team->group, &job->signature, NULL, job->what->call);
}

static void note_places(const struct job *job)
{
    *(struct places *)group_data(&job->team->group) = (struct places){job->dest, job->source};
}

static void meet_with_places(const struct job *job)
{
    note_places(job);
    meet(job);
}

static const struct places *places_of(const struct job *job, int member)
{
    return group_data_of(&job->team->group, member);
}

static void meet_on_same_arrays(const struct job *job)
{
    meet_with_places(job);
    job_check_arrays(job, places_of(job, 0));
}

/* Meets, and returns true if the sources came along in the notes. */
static bool meet_with_source(const struct job *job, bool contribute)
{
    if (job->bytes > NOTE_DATA) {
        meet_with_places(job);
        return false;
    }
    if (contribute && job->bytes)
        copy_bytes(group_data(&job->team->group), job->what->source, job->bytes);
    meet(job);
    return true;
}

static const char *source_of(const struct job *job, int member, bool in_note)
{
    return in_note ? group_data_of(&job->team->group, member)
                   : job_at(job, places_of(job, member)->source, member);
}

/* Each member starts with itself, so that they do not all read one PE's memory at once. */
static int in_turn(const struct job *job, int step)
{
    int member = job->team->me + step;
    return member < job->team->size ? member : member - job->team->size;
}

static bool broadcast(const struct job *job)
{
    const struct collective *what = job->what;
    bool is_root = what->root == job->team->me, in_note = meet_with_source(job, is_root);
    if (!is_root || !what->skip_root)
        job_copy(job, what->dest, source_of(job, what->root, in_note), job->bytes);
    return in_note;
}

/* Takes a part from every member, at `offset` in its source. Our own is copied in halves during
 * the two meetings, which hides them (peerbench: alltoall_64k). */
static bool gather(const struct job *job, size_t offset)
{
    static const struct signature finish = {.step = STEP_FINISH};
    struct group *group = &job->team->group;
    char *dest = job->what->dest, *own = dest + (size_t)group->me * job->bytes;
    const char *source = (const char *)job->what->source + offset;
    size_t half = size_round_down(job->bytes / 2, CACHE_LINE);

    note_places(job);
    group_arrive(group, &job->signature, job->what->call);
    job_copy(job, own, source, half);
    group_await(group, &job->signature, NULL);
    for (int step = 1; step < group->count; step++) {
        int member = in_turn(job, step);
        job_copy(job, dest + (size_t)member * job->bytes, source_of(job, member, false) + offset,
                 job->bytes);
    }
    group_arrive(group, &finish, job->what->call);
    job_copy(job, own + half, source + half, job->bytes - half);
    group_await(group, &finish, NULL);
    return true;
}

static bool fcollect(const struct job *job)
{
    if (job->bytes > NOTE_DATA)
        return gather(job, 0);
    meet_with_source(job, true);
    for (int member = 0; job->bytes && member < job->team->size; member++)
        job_copy(job, (char *)job->what->dest + (size_t)member * job->bytes,
                 source_of(job, member, true), job->bytes);
    return true;
}

static bool collect(const struct job *job)
{
    const struct group *group = &job->team->group;
    *(struct part *)group_data(group) = (struct part){job->source, job->bytes, 0};
    meet(job);
    size_t total = 0, own_offset = 0;
    for (int member = 0; member < group->count; member++) {
        own_offset = member == group->me ? total : own_offset;
        total += ((const struct part *)group_data_of(group, member))->bytes;
    }
    job_check_dest(job, total, own_offset);
    char *dest = job->what->dest;
    for (int member = 0; total && member < group->count; member++) {
        const struct part *part = group_data_of(group, member);
        job_copy(job, dest, job_at(job, part->symaddr, member), part->bytes);
        dest += part->bytes;
    }
    return false;
}

static bool alltoall(const struct job *job)
{
    const struct strides *shape = &job->shape;
    if (job->bytes && shape->dest_step == shape->bytes && shape->source_step == shape->bytes)
        return gather(job, (size_t)job->team->me * job->bytes);
    meet_with_places(job);
    for (int step = 0; job->bytes && step < job->team->size; step++) {
        int member = in_turn(job, step);
        char *dest = (char *)job->what->dest + (size_t)member * shape->count * shape->dest_step;
        const char *source = source_of(job, member, false) +
                             (size_t)job->team->me * shape->count * shape->source_step;
        copy_strided(dest, source, shape);
    }
    return false;
}

/* Combines all members' sources at `offset`, in the members' order, so that the result does not
 * depend on who computes it. `out` may be a source only if it is the first member's. */
static void fold(const struct job *job, void *out, size_t offset, size_t bytes)
{
    const struct reducer *reducer = &job->reducer;
    size_t count = bytes / reducer->bytes;
    float wide[TILE / sizeof(uint16_t)];
    void *into = reducer->widen ? wide : out;
    const void *sofar = job_at(job, job->source, 0) + offset;
    if (reducer->widen) {
        reducer->widen(wide, sofar, count);
        sofar = wide;
    }
    for (int member = 1; member < job->team->group.count; member++, sofar = into)
        reducer->combine(into, sofar, job_at(job, job->source, member) + offset, count);
    if (reducer->widen)
        reducer->narrow(out, wide, count);
    else if (sofar != out)
        memmove(out, sofar, bytes);
}

static void reduce_tile(const struct job *job, size_t offset, size_t bytes)
{
    _Alignas(CACHE_LINE) char tile[TILE];
    bool in_place = job->dest == job->source && job->team->size > 2;
    char *result = in_place ? tile : (char *)job->what->dest + offset;
    fold(job, result, offset, bytes);
    for (int step = in_place ? 0 : 1; step < job->team->size; step++)
        memcpy(job_at(job, job->dest, in_turn(job, step)) + offset, result, bytes);
}

static void scan_tile(const struct job *job, size_t offset, size_t bytes)
{
    _Alignas(CACHE_LINE) char tiles[2][TILE];
    memset(tiles[1], 0, bytes);
    for (int member = 0; member < job->team->size; member++) {
        char *after = tiles[member % 2], *before = tiles[(member + 1) % 2];
        const char *source = job_at(job, job->source, member) + offset;
        if (member)
            job->reducer.combine(after, before, source, bytes / job->reducer.bytes);
        else
            memcpy(after, source, bytes);
        memcpy(job_at(job, job->dest, member) + offset,
               job->what->step == STEP_INSCAN ? after : before, bytes);
    }
}

typedef void tile_function(const struct job *job, size_t offset, size_t bytes);

/* Each member computes one slice of the result for all, so working in place is safe. */
static void own_slice(const struct job *job, tile_function *tile)
{
    const struct group *group = &job->team->group;
    size_t slice = size_round_up(size_divide_up(job->bytes, (size_t)group->count), SLICE_LEAST);
    size_t start = (size_t)group->me * slice, end = size_min(start + slice, job->bytes);
    for (size_t offset = start; offset < end; offset += TILE)
        tile(job, offset, size_min(TILE, end - offset));
}

static bool by_slices(const struct job *job, tile_function *tile)
{
    meet_on_same_arrays(job);
    own_slice(job, tile);
    return false;
}

static void reduce_tile_to_first(const struct job *job, size_t offset, size_t bytes)
{
    fold(job, job_at(job, job->dest, 0) + offset, offset, bytes);
}

void local_reduce_to_first(const struct job *job) { own_slice(job, reduce_tile_to_first); }

bool local_reduce_in_note(const struct job *job)
{
    if (job->bytes > NOTE_DATA || !job->bytes || job->reducer.widen)
        return false;
    _Alignas(16) char result[NOTE_DATA];
    copy_bytes(group_data(&job->team->group), job->what->source, job->bytes);
    team_meet_direct(job->team, &job->signature,
                     &(struct merge){job->reducer.combine, job->what->count, job->bytes, result},
                     job->what->call);
    copy_bytes(job->what->dest, result, job->bytes);
    return true;
}

static bool reduce_scatter(const struct job *job)
{
    meet_on_same_arrays(job);
    for (size_t offset = 0; offset < job->bytes; offset += TILE)
        fold(job, (char *)job->what->dest + offset, (size_t)job->team->me * job->bytes + offset,
             size_min(TILE, job->bytes - offset));
    return false;
}

/* Returns true if no member reads another's buffers any more. */
static bool exchange(const struct job *job)
{
    switch (job->what->step) {
    case STEP_BROADCAST: return broadcast(job);
    case STEP_COLLECT: return collect(job);
    case STEP_FCOLLECT: return fcollect(job);
    case STEP_ALLTOALL: return alltoall(job);
    case STEP_REDUCE: return local_reduce_in_note(job) || by_slices(job, reduce_tile);
    case STEP_REDUCE_SCATTER: return reduce_scatter(job);
    default: return by_slices(job, scan_tile);
    }
}

void local_run(const struct job *job)
{
    if (!exchange(job))
        job_finish(job);
}
