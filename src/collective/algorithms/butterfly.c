/* Small collectives across machines, and the agreement of all others. A machine's members bring
 * their data to its leader in one sync. The leaders then swap what they have, along the tree of
 * span.h from the bottom up, so that all end with everything. A second sync hands out the result.
 *
 * Whatever the collective, its greetings go between the same leaders in the same order. So members
 * that disagree always find out, and small data takes no further message. */
#include "collective/algorithms/algorithms.h"
#include "collective/algorithms/staged.h"

/* ---- Within a machine ---- */

static const struct exchange nothing = {BARRIER, EXCHANGE_ALL, .receiver = EXCHANGE_ALL};

/* It is a sync in any case. Data that is too large for that goes by messages. */
static void exchange_locally(struct schedule *schedule, const struct exchange *what)
{
    const struct team *team = schedule->operation->team;
    bool fits = staged_fits(what, team->sync.count);
    schedule_stage(schedule, fits ? what : &nothing);
    if (fits)
        return;
    pairwise_among(schedule, what,
                   machines_members(team->machines, team->machines->machine[team->me]),
                   team->sync.count, team->sync.me, (struct segment_range){0, what->longest});
    schedule_wait(schedule);
}

static void pass_locally(struct schedule *schedule, int sender, int receiver, struct buffer data,
                         size_t bytes)
{
    struct layout layout = layout_whole(data, bytes);
    exchange_locally(schedule, &(struct exchange){BROADCAST, sender, receiver, .dest = layout,
                                                  .source = layout, .longest = bytes});
}

/* ---- Between leaders ---- */

/* The two halves that a round joins. If ours is the smaller, our last machine has two partners. */
struct butterfly_round {
    struct span ours, theirs;
    int from, to[2]; /* leaders; negative for none */
};

static int count_rounds(const struct machines *machines) { return span_depth(machines->count, 1); }

/* Returns false if this PE has no part in the round. Rounds count down to 0, which joins all. */
static bool round_at(const struct team *team, int depth, struct butterfly_round *round)
{
    const struct machines *machines = team->machines;
    int machine = machines->machine[team->me];
    struct span both =
        span_group(machines->count, depth, span_group_of(machines->count, depth, machine));
    if (team->sync.me || both.count < 2)
        return false;
    bool is_second = span_holds(span_half(both, true), machine);
    struct span ours = span_half(both, is_second), theirs = span_half(both, !is_second);
    int index = machine - ours.first;
    int partner = *machines_members(
        machines, theirs.first + (index < theirs.count ? index : theirs.count - 1));
    bool has_second = theirs.count > ours.count && index == ours.count - 1;
    *round = (struct butterfly_round){
        ours,
        theirs,
        partner,
        {index < theirs.count ? partner : -1,
         has_second ? *machines_members(machines, theirs.first + index + 1) : -1}};
    return true;
}

/* The data that comes is borrowed if there is a view, and else received at `in`. The caller
 * waits. */
static void greet(struct schedule *schedule, const struct butterfly_round *round, struct buffer out,
                  size_t out_bytes, struct buffer in, const char **view, size_t in_bytes)
{
    schedule->greets = true;
    if (view)
        schedule_borrow(schedule, round->from, view, in_bytes);
    else
        schedule_receive(schedule, round->from, in, in_bytes);
    for (int i = 0; i < 2; i++)
        if (round->to[i] >= 0)
            schedule_send(schedule, round->to[i], out, out_bytes);
    schedule->greets = false;
}

static void greet_without_data(struct schedule *schedule, int depth)
{
    struct butterfly_round round;
    struct buffer none = buffer_private(NULL);
    if (round_at(schedule->operation->team, depth, &round))
        greet(schedule, &round, none, 0, none, NULL, 0);
}

/* Each machine has the bytes of `data` from its own entry of `starts` to the next. */
static void gather_among_leaders(struct schedule *schedule, struct buffer data,
                                 const size_t *starts)
{
    const struct team *team = schedule->operation->team;
    struct butterfly_round round;
    for (int depth = count_rounds(team->machines); depth--;) {
        if (!round_at(team, depth, &round))
            continue;
        const size_t *ours = &starts[round.ours.first], *theirs = &starts[round.theirs.first];
        greet(schedule, &round, buffer_after(data, *ours), ours[round.ours.count] - *ours,
              buffer_after(data, *theirs), NULL, theirs[round.theirs.count] - *theirs);
        schedule_wait(schedule);
    }
}

/* Both halves combine the same operands in the same order, and so get the same bits. */
static void reduce_among_leaders(struct schedule *schedule, struct buffer partial,
                                 struct buffer result, size_t bytes)
{
    const struct team *team = schedule->operation->team;
    const struct reducer *reducer = schedule->operation->exchange.reducer;
    size_t widened = reducer_widened(reducer, bytes);
    struct butterfly_round round;
    for (int depth = count_rounds(team->machines); depth--;) {
        if (!round_at(team, depth, &round))
            continue;
        const char **inputs = schedule_table(schedule, 2, sizeof *inputs);
        bool is_second = round.ours.first > round.theirs.first;
        inputs[is_second] = partial.at;
        greet(schedule, &round, partial, widened, partial, &inputs[!is_second], widened);
        schedule_wait(schedule);
        schedule_fold(schedule, (struct fold){reducer, depth ? partial.at : result.at, inputs, 2,
                                              bytes, true, depth > 0});
    }
}

void algorithm_agree(struct schedule *schedule)
{
    const struct team *team = schedule->operation->team;
    schedule_stage(schedule, &nothing);
    for (int depth = count_rounds(team->machines); depth--;) {
        greet_without_data(schedule, depth);
        schedule_wait(schedule);
    }
    if (team->machines->count > 1)
        schedule_stage(schedule, &nothing);
}

/* ---- All but alltoall ---- */

/* The members' parts without gaps, machine by machine. Gives the table, with the end as its last.
 */
static const struct part *pack_parts(struct schedule *schedule, const struct layout *layout)
{
    const struct team *team = schedule->operation->team;
    struct part *packed = schedule_table(schedule, (size_t)team->size + 1, sizeof *packed);
    packed[0].offset = 0;
    for (int i = 0; i < team->size; i++) {
        packed[i].count = layout_bytes(layout, team->machines->members[i]);
        packed[i + 1].offset = packed[i].offset + packed[i].count;
    }
    return packed;
}

/* Gives the leader all that the collective moves, in `all`. */
static void collect_moves(struct schedule *schedule, const struct exchange *what, struct buffer all,
                          size_t bytes, const struct part *packed)
{
    const struct team *team = schedule->operation->team;
    const struct machines *machines = team->machines;
    int here = machines->machine[team->me];
    size_t *starts = schedule_table(schedule, (size_t)machines->count + 1, sizeof *starts);
    for (int machine = 0; machine <= machines->count; machine++)
        starts[machine] = what->pattern & DEST_HAS_PARTS ? packed[machines->first[machine]].offset
                          : machine > machines->machine[what->sender] ? bytes
                                                                      : 0;
    if (what->pattern & DEST_HAS_PARTS)
        exchange_locally(schedule,
                         &(struct exchange){GATHER, EXCHANGE_ALL, 0,
                                            .dest = {all, .parts = &packed[machines->first[here]]},
                                            .source = what->source, .longest = what->longest});
    else if (machines->machine[what->sender] == here)
        pass_locally(schedule, machines_local(machines, what->sender), 0, all, bytes);
    else
        pass_locally(schedule, 0, 0, all, 0);
    gather_among_leaders(schedule, all, starts);
}

static void collect_reduction(struct schedule *schedule, const struct reducer *reducer,
                              struct buffer all, size_t bytes)
{
    struct buffer partial = schedule_scratch(schedule, reducer_widened(reducer, bytes));
    exchange_locally(schedule,
                     &(struct exchange){REDUCE, EXCHANGE_ALL, 0, true, layout_whole(partial, bytes),
                                        layout_whole(all, bytes), bytes, reducer});
    reduce_among_leaders(schedule, partial, all, bytes);
}

static void plan(struct schedule *schedule, struct segment_range segment)
{
    (void)segment;
    const struct exchange *what = &schedule->operation->exchange;
    const struct team *team = schedule->operation->team;
    const struct machines *machines = team->machines;
    if (what->pattern == BARRIER) {
        algorithm_agree(schedule);
        return;
    }
    bool packs = what->pattern & SOURCE_HAS_PARTS, unpacks = what->pattern & DEST_HAS_PARTS;
    const struct part *packed =
        packs || unpacks ? pack_parts(schedule, packs ? &what->source : &what->dest) : NULL;
    size_t bytes = packed ? packed[team->size].offset : what->longest;
    struct buffer all = schedule_scratch(schedule, bytes);
    for (int i = 0; packs && exchange_sends(what, team->me) && i < team->size; i++)
        schedule_copy(schedule, bytes_after(all.at, packed[i].offset),
                      layout_at(&what->source, machines->members[i]), packed[i].count);
    if (!packed && exchange_sends(what, team->me))
        schedule_copy(schedule, all.at, what->source.base.at, bytes);

    if (what->reducer)
        collect_reduction(schedule, what->reducer, all, bytes);
    else
        collect_moves(schedule, what, all, bytes, packed);
    if (what->receiver == EXCHANGE_ALL)
        pass_locally(schedule, 0, EXCHANGE_ALL, all, bytes);
    else if (machines->machine[what->receiver] == machines->machine[team->me])
        pass_locally(schedule, 0, machines_local(machines, what->receiver), all, bytes);
    else
        pass_locally(schedule, 0, 0, all, 0);

    for (int i = 0; unpacks && exchange_receives(what, team->me) && i < team->size; i++)
        schedule_copy(schedule, layout_at(&what->dest, machines->members[i]),
                      bytes_after(all.at, packed[i].offset), packed[i].count);
    struct part own = packs ? packed[machines->position[team->me]] : (struct part){0, bytes};
    if (!unpacks && exchange_receives(what, team->me) && !exchange_only_reads(what, team->me))
        schedule_copy(schedule, what->dest.base.at, bytes_after(all.at, own.offset), own.count);
}

const struct algorithm algorithm_butterfly = {plan, .is_agreement = true};

/* ---- Alltoall ----
 *
 * A leader keeps a block for each machine: the one that lies so many places after its own. In each
 * round, the blocks whose number has one bit set move that many machines on. In the end each block
 * holds what the machine so many places before has sent. A block has a row for each receiver and a
 * column for each sender, with room for the largest machine. */

static void move_blocks(struct schedule *schedule, struct buffer blocks, size_t block_bytes)
{
    const struct team *team = schedule->operation->team;
    const struct machines *machines = team->machines;
    int count = machines->count, here = machines->machine[team->me], depth = count_rounds(machines);
    struct buffer out = schedule_scratch(schedule, (size_t)count / 2 * block_bytes),
                  in = schedule_scratch(schedule, (size_t)count / 2 * block_bytes);
    for (int bit = 1; bit < count; bit *= 2) {
        size_t bytes = 0;
        for (int block = bit; block < count; block = (block + 1) | bit, bytes += block_bytes)
            schedule_copy(schedule, bytes_after(out.at, bytes),
                          bytes_after(blocks.at, (size_t)block * block_bytes), block_bytes);
        schedule_send(schedule, *machines_members(machines, (here + bit) % count), out, bytes);
        greet_without_data(schedule, --depth);
        schedule_receive(schedule, *machines_members(machines, (here - bit + count) % count), in,
                         bytes);
        schedule_wait(schedule);
        bytes = 0;
        for (int block = bit; block < count; block = (block + 1) | bit, bytes += block_bytes)
            schedule_copy(schedule, bytes_after(blocks.at, (size_t)block * block_bytes),
                          bytes_after(in.at, bytes), block_bytes);
    }
}

/* `all` has the source of each member of this machine, and gets the dest of each. */
static void transpose_as_leader(struct schedule *schedule, struct buffer all, size_t bytes)
{
    const struct team *team = schedule->operation->team;
    const struct machines *machines = team->machines;
    int count = machines->count, here = machines->machine[team->me];
    size_t row = (size_t)machines->most * bytes, block = (size_t)machines->most * row;
    size_t each = (size_t)team->size * bytes, neighbours = (size_t)team->sync.count;
    struct buffer blocks = schedule_scratch(schedule, (size_t)count * block);
    if (machines->fewest < machines->most)
        schedule_copy(schedule, blocks.at, NULL, (size_t)count * block);
    for (int member = 0; member < team->size; member++)
        schedule_copy_strided(
            schedule,
            bytes_after(blocks.at,
                        (size_t)((machines->machine[member] - here + count) % count) * block +
                            (size_t)machines_local(machines, member) * row),
            bytes_after(all.at, (size_t)member * bytes),
            (struct strides){bytes, neighbours, bytes, each});
    move_blocks(schedule, blocks, block);
    for (int member = 0; member < team->size; member++)
        schedule_copy_strided(
            schedule, bytes_after(all.at, (size_t)member * bytes),
            bytes_after(blocks.at,
                        (size_t)((here - machines->machine[member] + count) % count) * block +
                            (size_t)machines_local(machines, member) * bytes),
            (struct strides){bytes, neighbours, each, row});
}

static void plan_transpose(struct schedule *schedule, struct segment_range segment)
{
    (void)segment;
    const struct exchange *what = &schedule->operation->exchange;
    const struct team *team = schedule->operation->team;
    size_t each = (size_t)team->size * what->longest;
    struct layout all = {
        schedule_scratch(schedule, team->sync.me ? 0 : (size_t)team->sync.count * each), each, each,
        NULL};
    exchange_locally(schedule, &(struct exchange){GATHER, EXCHANGE_ALL, 0, .dest = all,
                                                  .source = layout_whole(what->source.base, each),
                                                  .longest = each});
    if (!team->sync.me)
        transpose_as_leader(schedule, all.base, what->longest);
    exchange_locally(schedule, &(struct exchange){SCATTER, 0, EXCHANGE_ALL,
                                                  .dest = layout_whole(what->dest.base, each),
                                                  .source = all, .longest = each});
}

const struct algorithm algorithm_transpose = {plan_transpose, .is_agreement = true};
