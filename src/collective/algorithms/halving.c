/* Large reductions and broadcasts, as a reduce-scatter or scatter followed by an allgather or
 * gather.
 *
 * The members form a grid with a few dimensions of up to 8: first within each machine, and then
 * across the machines. Along each, a group cuts its range into slices, and each of its owners goes
 * on with one of them. So all of a machine's members share its work and its traffic. The slices
 * then come back the same way. Groups are those of span.h; the lowest may be ragged, and a member
 * beyond the size of the smallest owns nothing. */
#include "collective/algorithms/algorithms.h"
#include "message/inbox.h"

/* A smaller slice costs more in messages than it spreads the work. */
#define SLICE_LEAST (4 * KIB)
#define NEAR_SLICE (256 * KIB)
#define SEGMENT_MOST (8 * MIB)
#define DIMENSIONS_MAX 12

enum axis { WITHIN, ACROSS, AXES };

/* Where a member is on each axis: in which of the lowest groups, and where in that. */
struct grid_position {
    int group[AXES], position[AXES];
};

/* With no bits it is the position, and otherwise so many bits of the group's number. */
struct dimension {
    enum axis axis;
    int shift, bits;
};

struct member_grid {
    struct schedule *schedule;
    const struct exchange *what;
    const struct machines *machines;
    int depth[AXES], lowest_owners[AXES];
    int count;
    struct dimension dimensions[DIMENSIONS_MAX];
    struct grid_position me, root;
    bool has_root;
    struct buffer result; /* of the segment */
};

/* ---- The grid ---- */

static int machine_at(const struct member_grid *grid, const struct grid_position *place)
{
    return span_group(grid->machines->count, grid->depth[ACROSS], place->group[ACROSS]).first +
           place->position[ACROSS];
}

static struct span lowest_group(const struct member_grid *grid, const struct grid_position *place,
                                enum axis axis)
{
    int count = axis == ACROSS ? grid->machines->count
                               : machines_size(grid->machines, machine_at(grid, place));
    return span_group(count, grid->depth[axis], place->group[axis]);
}

static struct grid_position place_of(const struct member_grid *grid, int member)
{
    const struct machines *machines = grid->machines;
    int machine = machines->machine[member], local = machines_local(machines, member);
    struct grid_position place = {
        .group = {span_group_of(machines_size(machines, machine), grid->depth[WITHIN], local),
                  span_group_of(machines->count, grid->depth[ACROSS], machine)}};
    place.position[ACROSS] = machine - lowest_group(grid, &place, ACROSS).first;
    place.position[WITHIN] = local - lowest_group(grid, &place, WITHIN).first;
    return place;
}

static int index_in(const struct dimension *dimension, const struct grid_position *place)
{
    return dimension->bits
               ? place->group[dimension->axis] >> dimension->shift & ((1 << dimension->bits) - 1)
               : place->position[dimension->axis];
}

/* The member of our group along a dimension. */
static int member_in(const struct member_grid *grid, const struct dimension *dimension, int index)
{
    struct grid_position place = grid->me;
    if (dimension->bits)
        place.group[dimension->axis] ^= (index ^ index_in(dimension, &place)) << dimension->shift;
    else
        place.position[dimension->axis] = index;
    return machines_members(
        grid->machines,
        machine_at(grid,
                   &place))[lowest_group(grid, &place, WITHIN).first + place.position[WITHIN]];
}

static void add_axis(struct member_grid *grid, enum axis axis, int fewest, bool exists)
{
    int depth = grid->depth[axis] = span_depth(fewest, SPAN_BRANCHES);
    grid->lowest_owners[axis] = fewest >> depth;
    if (exists)
        grid->dimensions[grid->count++] = (struct dimension){axis, 0, 0};
    for (int shift = 0; shift < depth; shift += SPAN_LEVEL_BITS)
        grid->dimensions[grid->count++] = (struct dimension){
            axis, shift, (int)size_min((size_t)(depth - shift), SPAN_LEVEL_BITS)};
}

/* ---- One dimension ---- */

struct group {
    const struct dimension *dimension;
    int count, owners, me;
    int root; /* the member on the root's way; negative if that does not lead through this group */
    struct segment_range range;
};

static struct group group_along(const struct member_grid *grid, int level,
                                struct segment_range range)
{
    const struct dimension *dimension = &grid->dimensions[level];
    int bits = dimension->bits;
    size_t owners = (size_t)(bits ? 1 << bits : grid->lowest_owners[dimension->axis]);
    struct group group = {dimension,
                          bits ? 1 << bits : lowest_group(grid, &grid->me, dimension->axis).count,
                          (int)size_max(size_min(owners, range.bytes / SLICE_LEAST), 1),
                          index_in(dimension, &grid->me),
                          grid->has_root ? index_in(dimension, &grid->root) : -1,
                          range};
    for (const struct dimension *later = dimension + 1; later < grid->dimensions + grid->count;
         later++)
        group.root = index_in(later, &grid->me) == index_in(later, &grid->root) ? group.root : -1;
    return group;
}

static struct segment_range slice_of(const struct group *group, int owner)
{
    size_t bytes =
        size_round_up(size_divide_up(group->range.bytes, (size_t)group->owners), CACHE_LINE);
    size_t start = size_min((size_t)owner * bytes, group->range.bytes);
    return (struct segment_range){group->range.start + start,
                                  size_min(bytes, group->range.bytes - start)};
}

static size_t width(const struct member_grid *grid, size_t bytes, bool is_partial)
{
    return is_partial ? reducer_widened(grid->what->reducer, bytes) : bytes;
}

/* `ours` holds the group's range. Gives where an owner has the result for its slice. */
static struct buffer reduce_slices(const struct member_grid *grid, const struct group *group,
                                   struct buffer ours)
{
    struct schedule *schedule = grid->schedule;
    bool is_partial = group->dimension > grid->dimensions,
         is_last = group->dimension == &grid->dimensions[grid->count - 1];
    struct segment_range own = slice_of(group, group->me);
    const char **inputs = schedule_table(schedule, (size_t)group->count, sizeof *inputs);
    for (int distance = 0; distance < group->count; distance++) {
        int other = (group->me + distance) % group->count,
            member = member_in(grid, group->dimension, other);
        struct segment_range slice = slice_of(group, other);
        struct buffer data =
            buffer_after(ours, width(grid, slice.start - group->range.start, is_partial));
        if (!distance)
            inputs[other] = data.at;
        if (distance && group->me < group->owners)
            schedule_borrow(schedule, member, &inputs[other], width(grid, own.bytes, is_partial));
        if (distance && other < group->owners)
            schedule_send(schedule, member, data, width(grid, slice.bytes, is_partial));
    }
    if (group->me >= group->owners)
        return ours;
    struct buffer out = !is_last && grid->what->reducer->widen
                            ? schedule_scratch(schedule, width(grid, own.bytes, true))
                            : buffer_after(grid->result, own.start);
    schedule_fold(schedule, (struct fold){grid->what->reducer, out.at, inputs, group->count,
                                          own.bytes, is_partial, !is_last});
    return out;
}

static void scatter_slices(const struct member_grid *grid, const struct group *group)
{
    for (int owner = 0; group->root >= 0 && owner < group->owners; owner++) {
        struct segment_range slice = slice_of(group, owner);
        struct buffer data = buffer_after(grid->result, slice.start);
        if (group->me == group->root && owner != group->me)
            schedule_send(grid->schedule, member_in(grid, group->dimension, owner), data,
                          slice.bytes);
        if (group->me != group->root && owner == group->me) {
            schedule_receive(grid->schedule, member_in(grid, group->dimension, group->root), data,
                             slice.bytes);
            schedule_wait(grid->schedule);
        }
    }
}

/* A reduction's root wants the slices, and a broadcast's has them. */
static bool wants_slices(const struct member_grid *grid, const struct group *group, int index)
{
    return !grid->has_root || (index == group->root) == (grid->what->pattern == REDUCE);
}

static void gather_slices(const struct member_grid *grid, const struct group *group)
{
    struct segment_range own = slice_of(group, group->me);
    bool shares = group->dimension->axis == WITHIN && grid->what->pattern != REDUCE;
    struct buffer ours = schedule_share(grid->schedule, buffer_after(grid->result, own.start),
                                        own.bytes, shares ? group->count - 1 : 0);
    for (int distance = 1; distance < group->count; distance++) {
        int other = (group->me + distance) % group->count,
            member = member_in(grid, group->dimension, other);
        struct segment_range slice = slice_of(group, other);
        if (other < group->owners && wants_slices(grid, group, group->me))
            schedule_receive(grid->schedule, member, buffer_after(grid->result, slice.start),
                             slice.bytes);
        if (group->me < group->owners && wants_slices(grid, group, other))
            schedule_send(grid->schedule, member, ours, own.bytes);
    }
    schedule_wait(grid->schedule);
}

/* ---- A segment ---- */

static void plan(struct schedule *schedule, struct segment_range segment)
{
    const struct team *team = schedule->operation->team;
    const struct exchange *what = &schedule->operation->exchange;
    int root = what->pattern == BROADCAST ? what->sender : what->receiver;
    struct member_grid grid = {schedule, what, team->machines, .has_root = root != EXCHANGE_ALL};
    add_axis(&grid, WITHIN, team->machines->fewest, team->machines->most > 1 || team->size == 1);
    add_axis(&grid, ACROSS, team->machines->count, team->machines->count > 1);
    grid.me = place_of(&grid, team->me);
    grid.root = grid.has_root ? place_of(&grid, root) : grid.me;
    struct segment_range range = {0, segment_bytes(segment, what->longest)};
    struct buffer ours = buffer_after(what->source.base, segment.start),
                  dest = buffer_after(what->dest.base, segment.start);
    bool is_origin = what->pattern == BROADCAST && root == team->me;
    grid.result = is_origin                           ? ours
                  : exchange_receives(what, team->me) ? dest
                                                      : schedule_scratch(schedule, range.bytes);

    struct group groups[DIMENSIONS_MAX];
    int level = 0;
    for (bool owns = true; owns && level < grid.count; level++) {
        const struct group *group = &groups[level];
        groups[level] = group_along(&grid, level, range);
        if (what->reducer)
            ours = reduce_slices(&grid, group, ours);
        else
            scatter_slices(&grid, group);
        owns = group->me < group->owners;
        range = slice_of(group, group->me);
    }
    if (is_origin)
        schedule_copy(schedule, dest.at, ours.at, groups->range.bytes);
    while (level--)
        gather_slices(&grid, &groups[level]);
}

/* Each member's last slice is about as large as one message should be. */
static size_t segment_of(const struct operation *operation)
{
    const struct team *team = operation->team;
    size_t slice = team->machines->count > 1 ? TRANSPORT_BODY_MAX
                   : team->size > 2          ? NEAR_SLICE
                                             : pair_segment_bytes(operation);
    return size_min(slice * (size_t)team->size, SEGMENT_MOST);
}

const struct algorithm algorithm_halving = {plan, .segment_bytes = segment_of};
