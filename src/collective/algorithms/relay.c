/* Allgather and reduce-scatter across machines that have several members. On each machine, one
 * member is the relay of a part: it alone moves that part over the network, and shares it with its
 * neighbours. All members are relays, so a part crosses between two machines once, and in parallel
 * with the others. */
#include "collective/algorithms/algorithms.h"

static int relay_of(const struct machines *machines, int member, int machine)
{
    return machines->machine[member] == machine
               ? member
               : machines_members(
                     machines,
                     machine)[machines->position[member] % machines_size(machines, machine)];
}

static void send_to_neighbours(struct schedule *schedule, struct buffer data, size_t bytes)
{
    const struct team *team = schedule->operation->team;
    const int *neighbours = machines_members(team->machines, team->machines->machine[team->me]);
    data = schedule_share(schedule, data, bytes, team->sync.count - 1);
    for (int distance = 1; distance < team->sync.count; distance++)
        schedule_send(schedule, neighbours[(team->sync.me + distance) % team->sync.count], data,
                      bytes);
}

static void plan_allgather(struct schedule *schedule, const struct exchange *what,
                           struct segment_range segment)
{
    const struct team *team = schedule->operation->team;
    const struct machines *machines = team->machines;
    int me = team->me, here = machines->machine[me];
    struct piece own = piece_of(&what->source, me, segment);
    for (int member = 0; member < team->size; member++) {
        struct piece in = piece_of(&what->dest, member, segment);
        if (member != me &&
            (machines->machine[member] == here || relay_of(machines, member, here) == me))
            schedule_receive(schedule, member, in.data, in.bytes);
    }
    for (int distance = 1; distance < machines->count; distance++)
        schedule_send(schedule, relay_of(machines, me, (here + distance) % machines->count),
                      own.data, own.bytes);
    send_to_neighbours(schedule, own.data, own.bytes);
    schedule_copy(schedule, piece_of(&what->dest, me, segment).data.at, own.data.at, own.bytes);
    schedule_wait(schedule);
    for (int member = 0; member < team->size; member++) {
        struct piece piece = piece_of(&what->dest, member, segment);
        int relay = relay_of(machines, member, here);
        if (relay == me && member != me)
            send_to_neighbours(schedule, piece.data, piece.bytes);
        else if (relay != member)
            schedule_receive(schedule, relay, piece.data, piece.bytes);
    }
}

/* Gives this machine's partial result of a member's part. */
static struct buffer reduce_here(struct schedule *schedule, const struct exchange *what, int member,
                                 struct segment_range segment)
{
    const struct team *team = schedule->operation->team;
    const int *neighbours = machines_members(team->machines, team->machines->machine[team->me]);
    size_t bytes = segment_bytes(segment, layout_bytes(&what->source, member));
    struct buffer partial = schedule_scratch(schedule, reducer_widened(what->reducer, bytes));
    const char **inputs = schedule_table(schedule, (size_t)team->sync.count, sizeof *inputs);
    inputs[team->sync.me] = bytes_after(layout_at(&what->source, member), segment.start);
    for (int i = 0; i < team->sync.count; i++)
        if (i != team->sync.me)
            schedule_borrow(schedule, neighbours[i], &inputs[i], bytes);
    schedule_fold(schedule, (struct fold){what->reducer, partial.at, inputs, team->sync.count,
                                          bytes, .to_partial = true});
    return partial;
}

static void plan_reduce_scatter(struct schedule *schedule, const struct exchange *what,
                                struct segment_range segment)
{
    const struct team *team = schedule->operation->team;
    const struct machines *machines = team->machines;
    int me = team->me, here = machines->machine[me];
    const char **inputs = schedule_table(schedule, (size_t)machines->count, sizeof *inputs);
    for (int member = 0; member < team->size; member++)
        if (relay_of(machines, member, here) != me)
            schedule_send(schedule, relay_of(machines, member, here),
                          buffer_after(layout_part(&what->source, member), segment.start),
                          segment_bytes(segment, layout_bytes(&what->source, member)));
    for (int member = 0; member < team->size; member++) {
        size_t bytes = reducer_widened(what->reducer,
                                       segment_bytes(segment, layout_bytes(&what->source, member)));
        if (member == me)
            inputs[here] = reduce_here(schedule, what, member, segment).at;
        else if (relay_of(machines, member, here) == me)
            schedule_send(schedule, member, reduce_here(schedule, what, member, segment), bytes);
    }
    size_t bytes = segment_bytes(segment, layout_bytes(&what->source, me));
    for (int machine = 0; machine < machines->count; machine++)
        if (machine != here)
            schedule_borrow(schedule, relay_of(machines, me, machine), &inputs[machine],
                            reducer_widened(what->reducer, bytes));
    schedule_fold(schedule,
                  (struct fold){what->reducer, bytes_after(what->dest.base.at, segment.start),
                                inputs, machines->count, bytes, .from_partials = true});
}

static void plan(struct schedule *schedule, struct segment_range segment)
{
    const struct exchange *what = &schedule->operation->exchange;
    if (what->reducer)
        plan_reduce_scatter(schedule, what, segment);
    else
        plan_allgather(schedule, what, segment);
}

const struct algorithm algorithm_relay = {plan, .segment_bytes = pairwise_segment_bytes};
