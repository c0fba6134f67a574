#include "check/shadow.h"

#include "check/atomic_type.h"
#include "check/race_report.h"

#define LINE_BYTES 64
#define WAYS 3
#define HEAP_WATCHED (64 * GIB)
#define SPARE_LINES (UINT32_C(1) << 26)
/* How far back we look for the update that set the value that a wait saw. */
#define SETS_SEARCHED 16

struct line {
    uint64_t masks[WAYS]; /* of the bytes; 0 if the way is free */
    struct access accesses[WAYS];
    uint16_t sites[WAYS], types[WAYS];
    uint32_t next; /* among the spare lines, which come first */
};
_Static_assert(sizeof(struct line) == LINE_BYTES, "the shadow is as large as the memory");

static size_t lines_for(size_t bytes) { return size_divide_up(bytes, LINE_BYTES); }

static size_t heap_lines(size_t heap_bytes)
{
    return lines_for(size_min(heap_bytes, HEAP_WATCHED));
}

size_t shadow_control_bytes(int count, size_t heap_bytes)
{
    size_t each = heap_lines(heap_bytes) + lines_for(globals_get()->span.bytes);
    return space_control_piece((SPARE_LINES + (size_t)count * each) * sizeof(struct line));
}

void shadow_open(struct shadow *shadow, struct checker *checker, struct order order)
{
    struct space *space = checker->space;
    struct line *lines = space_take_control(
        space, shadow_control_bytes(space->count, space->segments[SEGMENT_HEAP].range.bytes));
    size_t heap = heap_lines(space->segments[SEGMENT_HEAP].range.bytes);
    /* Spare line 0 would read as the end of a chain, so it holds the count. */
    *shadow = (struct shadow){checker,      order, lines,
                              &lines->next, heap,  heap + lines_for(globals_get()->span.bytes)};
}

/* NULL beyond what is watched. */
static struct line *line_at(const struct shadow *shadow, int local_rank, uint64_t symaddr)
{
    bool global = symaddr_segment(symaddr) == SEGMENT_GLOBALS;
    size_t index = symaddr_offset(symaddr) / LINE_BYTES + (global ? shadow->heap_lines : 0);
    if (index >= (global ? shadow->pe_lines : shadow->heap_lines))
        return NULL;
    return &shadow->lines[SPARE_LINES + (size_t)local_rank * shadow->pe_lines + index];
}

static struct line *line_next(const struct shadow *shadow, const struct line *line)
{
    return line->next ? &shadow->lines[line->next] : NULL;
}

uint64_t shadow_record_of(const struct shadow *shadow, struct access access)
{
    return (uint64_t)access.when << RANK_BITS |
           (uint64_t)order_rank_of(&shadow->order, access.actor);
}

static bool comes_before(const struct shadow *shadow, struct access old, const struct toucher *new)
{
    if (!old.is_record)
        return old.when <= new->actor->clock.ticks[old.actor];
    uint64_t name = shadow_record_of(shadow, old);
    if (order_knows(&shadow->order, new->actor, name))
        return true;
    return !old.is_local && name <= new->fenced && (name ^ new->fenced) % (1U << RANK_BITS) == 0 &&
           order_find(&shadow->order, name)->lane == new->lane;
}

static bool conflict(const struct shadow *shadow, const struct touch *a, const struct touch *b)
{
    if (!(a->access.is_write || b->access.is_write) || atomic_types_agree(a->type, b->type))
        return false;
    /* Loads and stores of one PE's threads are ThreadSanitizer's business. */
    return a->access.by_library || b->access.by_library ||
           order_rank_of(&shadow->order, a->access.actor) !=
               order_rank_of(&shadow->order, b->access.actor);
}

/* True if whatever races with `old` from now on would race with `new` too. */
static bool covers(const struct touch *new, const struct touch *old)
{
    return (new->access.is_write || !old->access.is_write) &&
           (!new->type || new->type == old->type) &&
           (new->access.by_library || !old->access.by_library);
}

/* Returns true if `old` need not be kept for these bytes. */
static bool meet(const struct shadow *shadow, int local_rank, uint64_t symaddr,
                 const struct touch *old, const struct toucher *toucher)
{
    const struct touch *new = &toucher->touch;
    bool ordered = comes_before(shadow, old->access, toucher);
    if (!ordered && conflict(shadow, old, new))
        race_report(shadow, local_rank, symaddr, old, toucher);
    /* A loop's unordered atomics would otherwise pile up. */
    bool repeats = old->access.actor == new->access.actor && old->site == new->site;
    if (!(ordered || repeats) || !covers(new, old))
        return false;
    if (!old->access.is_record || !old->access.is_write)
        return true;
    /* Whoever waits for this word must still find all that the old update had to tell. */
    const struct record *told = order_find(&shadow->order, shadow_record_of(shadow, old->access));
    if (told && told->tick > toucher->actor->clock.ticks[told->actor])
        return false;
    struct record *record = new->access.is_record
                                ? order_find(&shadow->order, shadow_record_of(shadow, new->access))
                                : NULL;
    if (record && !(ordered && record->on_word) && record != told)
        record->on_word = shadow_record_of(shadow, old->access);
    return true;
}

static bool is_same(const struct touch *a, const struct touch *b)
{
    return a->site == b->site && a->type == b->type &&
           !__builtin_memcmp(&a->access, &b->access, sizeof a->access);
}

static bool line_touch(const struct shadow *shadow, struct line *line, int local_rank,
                       uint64_t symaddr, uint64_t mask, const struct toucher *toucher)
{
    struct line *home = NULL, *last = line;
    int way = 0;
    bool merges = false;
    for (; line; last = line, line = line_next(shadow, line)) {
        for (int i = 0; i < WAYS; i++) {
            struct touch old = {line->accesses[i], line->sites[i], line->types[i]};
            uint64_t both = line->masks[i] & mask;
            bool same = line->masks[i] && is_same(&old, &toucher->touch);
            if (both && !same &&
                meet(shadow, local_rank, symaddr + (uint64_t)__builtin_ctzll(both), &old, toucher))
                line->masks[i] &= ~mask;
            if (!merges && (same || (!home && !line->masks[i]))) {
                home = line;
                way = i;
                merges = same;
            }
        }
    }
    if (!home && *shadow->spare_used == SPARE_LINES - 1)
        return false;
    if (!home)
        home = &shadow->lines[last->next = ++*shadow->spare_used];
    home->masks[way] |= mask;
    home->accesses[way] = toucher->touch.access;
    home->sites[way] = (uint16_t)toucher->touch.site;
    home->types[way] = (uint16_t)toucher->touch.type;
    return true;
}

/* A short chain, without its links. */
struct picture {
    struct line lines[2];
    size_t count; /* 0 if the chain is longer */
};

static struct picture picture_take(const struct shadow *shadow, const struct line *line)
{
    struct picture picture = {.count = 0};
    for (; line && picture.count < COUNT_OF(picture.lines); line = line_next(shadow, line))
        picture.lines[picture.count++] = *line;
    picture.count = line ? 0 : picture.count;
    return picture;
}

static bool picture_matches(const struct shadow *shadow, const struct picture *picture,
                            const struct line *line)
{
    for (size_t i = 0; i < picture->count; i++, line = line_next(shadow, line))
        if (!line || __builtin_memcmp(line, &picture->lines[i], offsetof(struct line, next)) != 0)
            return false;
    return !line;
}

/* Neighbouring lines mostly have one history, and so the same fate. Returns the lines done. */
static size_t repeat_change(const struct shadow *shadow, struct line *first, size_t most,
                            const struct picture *before, const struct picture *after)
{
    size_t done = 0;
    for (; done < most && picture_matches(shadow, before, first + done); done++) {
        struct line *line = first + done;
        for (size_t i = 0; line && i < after->count; i++, line = line_next(shadow, line))
            __builtin_memcpy(line, &after->lines[i], offsetof(struct line, next));
    }
    return done;
}

bool shadow_touch(const struct shadow *shadow, int local_rank, uint64_t symaddr, size_t bytes,
                  const struct toucher *toucher)
{
    for (struct line *line; bytes && (line = line_at(shadow, local_rank, symaddr));) {
        size_t skipped = symaddr % LINE_BYTES, taken = size_min(bytes, LINE_BYTES - skipped);
        uint64_t mask = UINT64_MAX >> (LINE_BYTES - taken) << skipped;
        size_t more = skipped ? 0 : (bytes - taken) / LINE_BYTES;
        struct picture before = more ? picture_take(shadow, line) : (struct picture){.count = 0};
        if (!line_touch(shadow, line, local_rank, symaddr - skipped, mask, toucher))
            return false;
        if (before.count && line_at(shadow, local_rank, symaddr + more * LINE_BYTES)) {
            struct picture after = picture_take(shadow, line);
            if (after.count == before.count)
                taken += LINE_BYTES * repeat_change(shadow, line + 1, more, &before, &after);
        }
        symaddr += taken;
        bytes -= taken;
    }
    return true;
}

/* Returns true if the update, or one shortly before it, set the word to `value`. */
static bool learn_setter(const struct order *order, struct actor *actor, uint64_t name,
                         uint64_t value)
{
    const struct record *record = order_find(order, name);
    for (int i = 0; i < SETS_SEARCHED && record && record->sets; i++) {
        if (record->value == value) {
            order_learn_update(order, actor, record->name, false);
            return true;
        }
        record = order_find(order, record->on_word);
    }
    return false;
}

/* With `seen`, learns only of updates that set that value, and returns true if there was one. */
static bool learn_updates(const struct shadow *shadow, struct actor *actor, const struct line *line,
                          uint64_t byte, const uint64_t *seen)
{
    bool found = false;
    for (; line; line = line_next(shadow, line)) {
        for (int i = 0; i < WAYS; i++) {
            struct access access = line->accesses[i];
            if (!(line->masks[i] >> byte & 1) || !access.is_record || !access.is_write)
                continue;
            uint64_t name = shadow_record_of(shadow, access);
            const struct record *record = order_find(&shadow->order, name);
            if (seen && record && record->sets)
                found |= learn_setter(&shadow->order, actor, name, *seen);
            else
                order_learn_update(&shadow->order, actor, name, true);
        }
    }
    return found;
}

void shadow_observe(const struct shadow *shadow, struct actor *actor, int local_rank,
                    uint64_t symaddr, const uint64_t *seen)
{
    const struct line *line = line_at(shadow, local_rank, symaddr);
    if (!learn_updates(shadow, actor, line, symaddr % LINE_BYTES, seen) && seen)
        learn_updates(shadow, actor, line, symaddr % LINE_BYTES, NULL);
}
