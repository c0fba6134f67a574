#include "collective/staged.h"

#include "collective/cache.h"

/* A pair's pieces stay in the second-level cache. If only one member sends, they are small enough
 * for the other to copy one while the next is being staged (collbench: broadcast_64k_malloc). */
#define PAIR_PIECE_LEAST (16 * KIB)
#define PAIR_PIECE_MOST (64 * KIB)
/* Pieces hold whole elements of any type. */
#define UNIT 16

/* What comes before each piece of an alltoall whose parts are unequal. */
struct piece_header {
    size_t bytes;   /* of the whole part */
    size_t longest; /* of the sender's parts */
};

static bool is_one_way(const struct exchange *what)
{
    return what->sender != EXCHANGE_ALL || what->receiver != EXCHANGE_ALL;
}

static size_t pair_piece(const struct exchange *what)
{
    size_t eighth = size_round_down(what->longest / 8, KIB);
    return is_one_way(what) ? size_min(size_max(eighth, PAIR_PIECE_LEAST), PAIR_PIECE_MOST)
                            : PAIR_PIECE_MOST;
}

void staged_begin(struct staged *staged, struct node_team *team, const struct exchange *what,
                  struct call_state *state)
{
    size_t members = (size_t)team->count, longest = what->longest, piece = team->staging_bytes;
    size_t pieces = what->distinct && members > 2 ? members - 1 : 1;
    bool unequal = exchange_is_alltoall(what) && what->source.parts;
    bool sliced = what->kind != EXCHANGE_MOVE && !what->distinct && members > 1 &&
                  longest * members > STAGED_WHOLE_MOST &&
                  (members > 2 || (what->reducer->widen && !what->partial));
    if (members == 2)
        piece = size_min(piece, pair_piece(what));
    if (sliced)
        piece = size_round_down(piece, members * UNIT);
    else if (pieces > 1)
        piece = size_round_down(piece / pieces, UNIT);
    if (!unequal)
        piece = size_min(piece, longest);
    size_t total = pieces * piece;
    *staged = (struct staged){team,
                              what,
                              state,
                              0,
                              longest,
                              .piece = piece - (unequal ? sizeof(struct piece_header) : 0),
                              .stride = piece,
                              .in_line = total <= SYNC_LINE_DATA && !state->arrays ? total : 0,
                              .unequal = unequal,
                              .sliced = sliced};
}

/* How much of a part this round moves. */
static size_t piece_bytes(const struct staged *staged, size_t part_bytes)
{
    return part_bytes > staged->done ? size_min(part_bytes - staged->done, staged->piece) : 0;
}

static char *piece_at(const struct staged *staged, const struct layout *layout, int member)
{
    return bytes_after(layout->base, layout_offset(layout, member) + staged->done);
}

/* A sender's pieces start with that for the next member. */
static size_t piece_offset(const struct staged *staged, int sender, int receiver)
{
    if (!staged->what->distinct)
        return 0;
    int distance = receiver - sender + (receiver < sender ? staged->team->count : 0);
    return (size_t)(distance - 1) * staged->stride;
}

static const char *piece_from(const struct staged *staged, int sender)
{
    const struct node_team *team = staged->team;
    const char *start = staged->in_line ? node_team_data_of(team, sender, staged->in_line)
                                        : node_team_staging(team, sender, team->turn);
    return start + piece_offset(staged, sender, team->me);
}

static char *next_staging(const struct node_team *team)
{
    return node_team_staging(team, team->me, team->turn + 1);
}

/* Whether this member alone reads what it takes, and the sender writes there next. */
static bool hands_back(const struct staged *staged)
{
    const struct exchange *what = staged->what;
    return staged->team->count == 2 ? is_one_way(what)
                                    : what->distinct || what->receiver != EXCHANGE_ALL;
}

static void copy_some(void *dest, const void *source, size_t bytes)
{
    if (bytes && dest != source)
        copy_bytes(dest, source, bytes);
}

/* The bytes of this round's piece that one member reduces. `stride` is the most that any does. */
struct slice {
    size_t offset, bytes, stride;
};

static struct slice slice_of(const struct staged *staged, int member)
{
    size_t bytes = piece_bytes(staged, staged->longest);
    size_t stride = size_round_up(size_divide_up(bytes, (size_t)staged->team->count), UNIT);
    size_t offset = size_min((size_t)member * stride, bytes);
    return (struct slice){offset, size_min(stride, bytes - offset), stride};
}

static void stage_distinct(const struct staged *staged, char *staging)
{
    const struct layout *source = &staged->what->source;
    for (int member = 0; member < staged->team->count; member++) {
        if (member == staged->team->me)
            continue;
        char *to = staging + piece_offset(staged, staged->team->me, member);
        size_t bytes = layout_bytes(source, member);
        if (staged->unequal) {
            *(struct piece_header *)to = (struct piece_header){bytes, staged->longest};
            to += sizeof(struct piece_header);
        }
        copy_some(to, piece_at(staged, source, member), piece_bytes(staged, bytes));
    }
}

static void stage(const struct staged *staged)
{
    const struct exchange *what = staged->what;
    const struct node_team *team = staged->team;
    char *staging = staged->in_line ? node_team_data(team) : next_staging(team);
    const char *source = piece_at(staged, &what->source, 0);
    size_t bytes = piece_bytes(staged, what->source.bytes);
    if (what->distinct) {
        stage_distinct(staged, staging);
    } else if (staged->sliced) {
        struct slice own = slice_of(staged, team->me);
        size_t end = own.offset + own.bytes;
        copy_some(staging, source, own.offset);
        copy_some(staging + end, source + end, bytes - end);
    } else if (team->count > 2 && what->receiver == EXCHANGE_ALL) {
        cache_write_for_several(staging, source, bytes);
    } else if (what->receiver != team->me) {
        copy_some(staging, source, bytes);
    }
}

static int arrive(struct staged *staged)
{
    const struct exchange *what = staged->what;
    struct node_team *team = staged->team;
    const struct call_state *state = staged->state;
    int me = team->me;
    bool sends = exchange_sends(what, me) && !staged->spreading;
    if (sends && team->count > 1)
        stage(staged);
    if (state->arrays)
        memcpy(node_team_data(team), &state->arrays, sizeof state->arrays);
    team->turn += !staged->in_line || staged->spreading;
    int status = node_team_arrive(team, &state->signature, state->call);
    /* Our own part is copied while the others arrive. */
    if (sends && what->kind == EXCHANGE_MOVE && exchange_receives(what, me))
        copy_some(piece_at(staged, &what->dest, me), piece_at(staged, &what->source, me),
                  piece_bytes(staged, layout_bytes(&what->source, me)));
    return status;
}

static int take_moves(struct staged *staged)
{
    const struct exchange *what = staged->what;
    const struct node_team *team = staged->team;
    /* Each member starts after itself, so that they do not all read one buffer at once. */
    for (int step = 1; step < team->count; step++) {
        int sender = team->me + step - (team->me + step < team->count ? 0 : team->count);
        if (!exchange_sends(what, sender))
            continue;
        const char *from = piece_from(staged, sender);
        size_t bytes = layout_bytes(&what->dest, sender);
        if (staged->unequal) {
            struct piece_header header = *(const struct piece_header *)from;
            if (header.bytes != bytes)
                return signature_reject_length(team->instance, team->members[sender].pe,
                                               header.bytes, bytes, staged->state->call);
            staged->longest = size_max(staged->longest, header.longest);
            from += sizeof header;
        }
        copy_some(piece_at(staged, &what->dest, sender), from, piece_bytes(staged, bytes));
        if (hands_back(staged))
            cache_finish_reading(from, piece_bytes(staged, bytes));
    }
    return 0;
}

static void list_inputs(const struct staged *staged, size_t offset, const char **inputs)
{
    const struct node_team *team = staged->team;
    for (int member = 0; member < team->count; member++) {
        inputs[member] =
            offset + (member == team->me ? piece_at(staged, &staged->what->source, member)
                                         : piece_from(staged, member));
        __builtin_prefetch(inputs[member]);
    }
}

static void finish_reading(const struct node_team *team, const char **inputs, size_t bytes)
{
    for (int member = 0; member < team->count; member++)
        if (member != team->me)
            cache_finish_reading(inputs[member], bytes);
}

/* From bytes of the source to bytes of the result. */
static size_t result_bytes(const struct exchange *what, size_t bytes)
{
    return what->partial && what->reducer->widen ? 2 * bytes : bytes;
}

static void reduce_whole(const struct staged *staged)
{
    const struct exchange *what = staged->what;
    const struct node_team *team = staged->team;
    size_t bytes = piece_bytes(staged, layout_bytes(&what->source, team->me));
    if (!bytes)
        return;
    const char *inputs[team->count];
    list_inputs(staged, 0, inputs);
    int count =
        what->kind == EXCHANGE_REDUCE ? team->count : team->me + (what->kind == EXCHANGE_INSCAN);
    reducer_fold(what->reducer, what->dest.base + result_bytes(what, staged->done), inputs, count,
                 bytes, what->partial);
    if (hands_back(staged))
        finish_reading(team, inputs, bytes);
}

/* In a pair the next buffer is the one being read, so a result replaces its input. */
static size_t result_offset(const struct staged *staged, struct slice slice)
{
    if (staged->what->kind != EXCHANGE_REDUCE)
        return (size_t)staged->team->me * slice.stride;
    return staged->team->count == 2 ? slice.offset : 0;
}

static void take_slice(const struct staged *staged, int member, const char *staging)
{
    const struct exchange *what = staged->what;
    struct slice slice = slice_of(staged, member);
    if (exchange_receives(what, staged->team->me))
        copy_some(what->dest.base + result_bytes(what, staged->done + slice.offset),
                  staging + result_offset(staged, slice), result_bytes(what, slice.bytes));
}

/* Leaves the result in our staging buffer; a scan leaves one for each member. */
static void reduce_slice(const struct staged *staged)
{
    const struct exchange *what = staged->what;
    const struct node_team *team = staged->team;
    struct slice own = slice_of(staged, team->me);
    const char *inputs[team->count];
    list_inputs(staged, own.offset, inputs);
    char *results = next_staging(team);
    if (what->kind == EXCHANGE_REDUCE) {
        reducer_fold(what->reducer, results + result_offset(staged, own), inputs, team->count,
                     own.bytes, what->partial);
    } else {
        for (int member = 0; member < team->count; member++, results += own.stride) {
            int count = member + (what->kind == EXCHANGE_INSCAN);
            const char *operands[] = {count > 1 ? results - own.stride : inputs[0],
                                      inputs[count ? count - 1 : 0]};
            reducer_fold(what->reducer, results, operands, count < 2 ? count : 2, own.bytes, false);
        }
    }
    if (team->count > 2)
        finish_reading(team, inputs, own.bytes);
    /* After the next sync, the other member of a pair may write here. */
    take_slice(staged, team->me, next_staging(team));
}

static void take_slices(const struct staged *staged)
{
    const struct node_team *team = staged->team;
    for (int step = 1; step < team->count; step++) {
        int member = (team->me + step) % team->count;
        take_slice(staged, member, node_team_staging(team, member, team->turn));
    }
}

/* What follows a sync. */
static int take(struct staged *staged)
{
    const struct exchange *what = staged->what;
    struct call_state *state = staged->state;
    int status = 0;
    if (state->arrays)
        memcpy(&state->arrays, node_team_data_of(staged->team, 0, sizeof state->arrays),
               sizeof state->arrays);
    if (staged->sliced && (staged->spreading = !staged->spreading)) {
        reduce_slice(staged);
        return ADVANCE_MOVED;
    }
    if (exchange_receives(what, staged->team->me)) {
        if (what->kind == EXCHANGE_MOVE)
            status = take_moves(staged);
        else if (staged->sliced)
            take_slices(staged);
        else
            reduce_whole(staged);
    }
    staged->done += staged->piece;
    return status ? status : staged->done < staged->longest ? ADVANCE_MOVED : ADVANCE_DONE;
}

int staged_advance(struct staged *staged)
{
    bool moved = !staged->arrived;
    int result = moved ? arrive(staged) : 0;
    staged->arrived = true;
    if (result || (result = node_team_test(staged->team)))
        return result == ADVANCE_WAITING && moved ? ADVANCE_MOVED : result;
    staged->arrived = false;
    return take(staged);
}

__attribute__((flatten)) int staged_run(struct node_team *team, const struct exchange *what,
                                        struct call_state *state)
{
    struct staged staged;
    staged_begin(&staged, team, what, state);
    int result;
    do {
        if (LIKELY(!(result = arrive(&staged)) && !(result = node_team_await(team))))
            result = take(&staged);
    } while (result == ADVANCE_MOVED);
    return result;
}
