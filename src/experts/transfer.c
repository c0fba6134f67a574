/* What a dispatch and a combine have in common: the checks of their rows, and their windows. */
#include "collective/queue.h"
#include "core/block.h"
#include "experts/experts.h"
#include "experts/sum.h"
#include "message/cache.h"
#include "message/inbox.h"

/* A window has about so many bytes of one home's tokens. The sums of two windows for all neighbours
 * should fit on the shelf (bench/workloads: moe). */
#define WINDOW_LEAST (64 * KIB)
#define WINDOW_MOST TRANSPORT_BODY_MAX
#define WINDOWS_WANTED (SHELF_BLOCKS * SHELF_BLOCK * 3 / 8)

#define HIDDEN_MOST ((size_t)1 << 28)

/* ---- Checks ---- */

static int check_format(const struct team *team, const shmemx_rows_t *rows, const char *role,
                        const char *call)
{
    if (!rows)
        return moe_refuse(team, call, "%s is a null pointer; describe its rows", role);
    if ((unsigned)rows->type > SHMEMX_ROW_FLOAT8_E5M2)
        return moe_refuse(team, call, "%s has the type %d; use a SHMEMX_ROW_ constant", role,
                          (int)rows->type);
    if (!rows->hidden || rows->hidden > HIDDEN_MOST)
        return moe_refuse(team, call, "%s has %zu values in a row; give 1 to %zu", role,
                          rows->hidden, HIDDEN_MOST);
    if (rows->scales_per_row ? rows->hidden % rows->scales_per_row != 0 : rows->scales != NULL)
        return moe_refuse(team, call,
                          "%s has %zu scales for each row of %zu values; give a number that "
                          "divides the row into equal blocks",
                          role, rows->scales_per_row, rows->hidden);
    return 0;
}

static int check_formats(const struct team *team, const struct transfer_call *what)
{
    const shmemx_rows_t *dest = what->dest, *source = what->source;
    int status = check_format(team, dest, "dest", what->call)
                     ?: check_format(team, source, "source", what->call);
    if (status)
        return status;
    if (dest->hidden != source->hidden)
        return moe_refuse(team, what->call,
                          "dest has %zu values in a row, but source has %zu; give the same",
                          dest->hidden, source->hidden);
    if (what->step == STEP_COMBINE && (row_type_bytes(dest->type) == 1 || dest->scales_per_row))
        return moe_refuse(team, what->call,
                          "dest is float8 or has scales; sums are float, half or bfloat16");
    if (what->step == STEP_DISPATCH &&
        (dest->type != source->type || dest->scales_per_row != source->scales_per_row))
        return moe_refuse(team, what->call,
                          "dest and source differ in their type or their scales; a dispatch only "
                          "copies, so give the same");
    return 0;
}

/* `needed` is how many of the rows are used. */
static int make_planes(const struct team *team, struct plane *planes, const shmemx_rows_t *rows,
                       size_t needed, const char *role, const char *call)
{
    if (rows->count < needed)
        return moe_refuse(team, call, "%s has %zu rows, but the routing needs %zu; give more", role,
                          rows->count, needed);
    planes[PLANE_VALUES] =
        (struct plane){buffer_private(rows->values), rows->hidden * row_type_bytes(rows->type)};
    planes[PLANE_SCALES] =
        (struct plane){buffer_private(rows->scales), rows->scales_per_row * sizeof(float)};
    int status = 0;
    for (struct plane *plane = planes; !status && plane < planes + PLANES; plane++)
        status = buffer_check(team->instance, &plane->base, needed * plane->row_bytes,
                              plane == planes ? role : "scales", call);
    return status;
}

static struct range plane_range(const struct plane *plane, size_t rows)
{
    return (struct range){(uintptr_t)plane->base.at, rows * plane->row_bytes};
}

static bool overlaps(struct range one, struct range other)
{
    return buffers_overlap((void *)one.start, one.bytes, (void *)other.start, other.bytes);
}

static int fill(struct token_transfer *transfer, struct custom_operation *custom,
                const struct transfer_call *what)
{
    const struct shmemx_routing *shown = &transfer->routing->shown;
    const struct team *team = transfer->routing->moe->team;
    size_t written = what->step == STEP_DISPATCH ? shown->rows : shown->tokens,
           read = what->step == STEP_DISPATCH ? shown->tokens : shown->rows;
    int status =
        make_planes(team, transfer->dest, what->dest, written, "dest", what->call)
            ?: make_planes(team, transfer->source, what->source, read, "source", what->call);
    if (!status && what->weights)
        status = buffer_check(team->instance, &(struct buffer){.at = (char *)what->weights},
                              read * sizeof(float), "weights", what->call);
    if (status)
        return status;
    custom->source = plane_range(transfer->source, read);
    for (int plane = 0; plane < PLANES; plane++) {
        struct range dest = custom->dests[plane] = plane_range(&transfer->dest[plane], written);
        const char *other =
            overlaps(dest, custom->source) ? "source"
            : overlaps(dest, plane_range(&transfer->source[PLANE_SCALES], read))
                ? "the scales of source"
            : overlaps(dest, (struct range){(uintptr_t)what->weights,
                                            what->weights ? read * sizeof(float) : 0})
                ? "weights"
            : plane && overlaps(dest, custom->dests[PLANE_VALUES]) ? "its scales"
                                                                   : NULL;
        if (other)
            return moe_refuse(team, what->call, "dest and %s overlap; give each its own memory",
                              other);
    }
    transfer->dest_type = what->dest->type;
    transfer->source_type = what->source->type;
    transfer->hidden = what->dest->hidden;
    transfer->weights = what->weights;
    return 0;
}

static int fill_addend(struct token_transfer *transfer, const shmemx_rows_t *addend,
                       const char *call)
{
    const struct team *team = transfer->routing->moe->team;
    size_t tokens = transfer->routing->shown.tokens;
    int status = check_format(team, addend, "addend", call)
                     ?: make_planes(team, transfer->addend, addend, tokens, "addend", call);
    if (status)
        return status;
    if (addend->hidden != transfer->hidden || addend->scales_per_row > 1)
        return moe_refuse(team, call,
                          "addend has %zu values and %zu scales in a row; give %zu values, and one "
                          "scale or none",
                          addend->hidden, addend->scales_per_row, transfer->hidden);
    const struct plane *dest = transfer->dest, *added = transfer->addend;
    if ((dest->base.at != added->base.at || addend->type != transfer->dest_type) &&
        buffers_overlap(dest->base.at, tokens * dest->row_bytes, added->base.at,
                        tokens * added->row_bytes))
        return moe_refuse(team, call,
                          "dest and addend overlap in part; give the same rows, or others");
    if (overlaps(plane_range(dest, tokens), plane_range(&added[PLANE_SCALES], tokens)))
        return moe_refuse(team, call,
                          "dest and the scales of addend overlap; give each its own memory");
    transfer->addend_type = addend->type;
    return 0;
}

/* ---- Starting ---- */

static size_t window_tokens(const struct team *team, size_t row_bytes)
{
    size_t others = size_max((size_t)team->size - 1, 1);
    size_t bytes = team->machines->most == 1 ? WINDOW_MOST : WINDOWS_WANTED / others;
    return size_max(size_min(size_max(bytes, WINDOW_LEAST), WINDOW_MOST) / row_bytes, 1);
}

/* Flat rows may be lent from the program's own memory. Where a failure returns, the program has
 * that back while a neighbour may still be at it. An isolated team lends only from the shelf. */
static bool may_rewrite(const struct shmemx_moe *moe)
{
    const struct team *team = moe->team;
    return cache_wants_dirtying(&team->instance->settings) &&
           (moe->layout == SHMEMX_MOE_GROUPED || team->isolation ||
            !team->instance->failure.returns);
}

static size_t window_of(const struct operation *operation)
{
    return ((const struct token_transfer *)operation->state)->window;
}

/* What travels has the format of dest, in both directions. */
static struct signature signature_of(const struct token_transfer *transfer, enum step step)
{
    const struct routing *routing = transfer->routing;
    uint64_t format[] = {transfer->dest_type, transfer->dest[PLANE_SCALES].row_bytes};
    uint32_t hash = (uint32_t)(hash_add(routing->moe->hash, format, sizeof format) >> 32);
    return (struct signature){
        step, {transfer->dest[PLANE_VALUES].row_bytes, (uint64_t)routing->number << 32 | hash}};
}

static void release(void *state) { routing_release(((struct token_transfer *)state)->routing); }

int transfer_start(struct routing *routing, const struct transfer_call *what,
                   struct request **request)
{
    static const struct algorithm dispatch = {dispatch_plan, window_of, .meets_all = true},
                                  combine = {combine_plan, window_of, .meets_all = true};
    struct team *team = routing->moe->team;
    block_refuse(what->call);
    int status = team_status(team);
    if (!status && !routing->is_complete)
        status = moe_refuse(team, what->call,
                            "the routing is not complete; wait for the request of its route first");
    struct token_transfer transfer = {.routing = routing};
    struct custom_operation custom = {.state_bytes = sizeof transfer, .release = release};
    if (status || (status = check_formats(team, what) ?: fill(&transfer, &custom, what)) ||
        (what->addend && (status = fill_addend(&transfer, what->addend, what->call))))
        return status;
    transfer.window = window_tokens(team, transfer.dest[PLANE_VALUES].row_bytes +
                                              transfer.dest[PLANE_SCALES].row_bytes);
    transfer.rewrites = may_rewrite(routing->moe);
    custom.operation = (struct operation){
        team,
        signature_of(&transfer, what->step),
        what->call,
        {ALLTOALL_UNEQUAL, EXCHANGE_ALL, EXCHANGE_ALL, .longest = routing->tokens_most},
        what->step == STEP_DISPATCH ? &dispatch : &combine,
        &transfer};
    routing->references++;
    return queue_run_custom(&custom, request);
}

/* ---- For the plans ---- */

/* How many of the visits come before a token. */
static size_t count_before(struct visits visits, size_t token)
{
    size_t low = 0, high = visits.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (visits.at[middle].token < token)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct visits visits_within(struct visits visits, struct segment_range window)
{
    size_t first = count_before(visits, window.start);
    struct visits rest = {visits.at + first, size_min(visits.count - first, window.bytes)};
    return (struct visits){rest.at, count_before(rest, window.start + window.bytes)};
}

struct buffer transfer_buffer_for_neighbours(struct schedule *schedule, size_t bytes)
{
    struct buffer shelf = schedule_shelf(schedule, bytes);
    return shelf.at ? shelf : schedule_scratch(schedule, bytes);
}

void transfer_lend(struct schedule *schedule, int member, struct buffer data, size_t bytes)
{
    schedule_send(schedule, member, data, bytes)->is_one_of_many = true;
}
