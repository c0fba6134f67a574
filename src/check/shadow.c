#include "check/shadow.h"

#include "check/atomic_type.h"
#include "check/race_report.h"

#define LINE_BYTES 64
#define WAYS 3
#define HEAP_CHECKED_MOST (64 * GIB)
#define SPARE_LINES (UINT32_C(1) << 26)
/* How far back we look for the update that set the value that a wait saw. */
#define SETS_SEARCHED 16

struct line {
    uint64_t masks[WAYS]; /* of the bytes; 0 if the way is free */
    struct access_bits accesses[WAYS];
    uint16_t sites[WAYS], types[WAYS];
    uint32_t next; /* among the spare lines, which come first */
};
_Static_assert(sizeof(struct line) == LINE_BYTES, "the shadow is as large as the memory");

static size_t lines_for(size_t bytes) { return size_divide_up(bytes, LINE_BYTES); }

static size_t heap_lines(size_t heap_bytes)
{
    return lines_for(size_min(heap_bytes, HEAP_CHECKED_MOST));
}

size_t shadow_control_bytes(int count, size_t heap_bytes)
{
    size_t each = heap_lines(heap_bytes) + lines_for(globals_get()->span.bytes);
    return space_control_piece((SPARE_LINES + (size_t)count * each) * sizeof(struct line));
}

void shadow_open(struct shadow *shadow, struct checker *checker, struct happens_before hb)
{
    struct space *space = checker->space;
    struct line *lines = checker_take_shared(
        checker, shadow_control_bytes(checker->npes, space->segments[SEGMENT_HEAP].range.bytes));
    size_t heap = heap_lines(space->segments[SEGMENT_HEAP].range.bytes);
    /* Spare line 0 would read as the end of a chain, so it holds the count. */
    *shadow = (struct shadow){checker,      hb,   lines,
                              &lines->next, heap, heap + lines_for(globals_get()->span.bytes)};
}

/* NULL beyond what is watched. */
static struct line *line_at(const struct shadow *shadow, int pe, uint64_t symaddr)
{
    bool global = symaddr_segment(symaddr) == SEGMENT_GLOBALS;
    size_t index = symaddr_offset(symaddr) / LINE_BYTES + (global ? shadow->heap_lines : 0);
    if (index >= (global ? shadow->pe_lines : shadow->heap_lines))
        return NULL;
    return &shadow->lines[SPARE_LINES + (size_t)pe * shadow->pe_lines + index];
}

static struct line *line_next(const struct shadow *shadow, const struct line *line)
{
    return line->next ? &shadow->lines[line->next] : NULL;
}

uint64_t shadow_record_of(const struct shadow *shadow, struct access_bits bits)
{
    return (uint64_t)bits.when << PE_BITS | (uint64_t)hb_pe_of(&shadow->hb, bits.actor);
}

bool shadow_is_known(const struct shadow *shadow, struct access_bits bits,
                     const struct actor *actor)
{
    return bits.is_record ? hb_knows(&shadow->hb, actor, shadow_record_of(shadow, bits), STAMP_SELF)
                          : bits.when <= actor->clock.ticks[bits.actor];
}

static bool comes_before(const struct shadow *shadow, struct access_bits old,
                         const struct accessor *new)
{
    if (shadow_is_known(shadow, old, new->actor))
        return true;
    if (!old.is_record || old.is_local || !new->endpoint ||
        hb_pe_of(&shadow->hb, old.actor) != shadow->hb.pe)
        return false;
    uint64_t name = shadow_record_of(shadow, old);
    return hb_find(&shadow->hb, name)->endpoint ==
           new->endpoint &&hb_knows(&shadow->hb, new->actor, name, STAMP_FENCE);
}

static bool conflict(const struct shadow *shadow, const struct access *a, const struct access *b)
{
    if (!(a->bits.is_write || b->bits.is_write) || atomic_types_agree(a->type, b->type))
        return false;
    /* Races between loads and stores of one PE's threads are left to ThreadSanitizer. */
    return a->bits.by_library || b->bits.by_library ||
           hb_pe_of(&shadow->hb, a->bits.actor) != hb_pe_of(&shadow->hb, b->bits.actor);
}

/* True if whatever races with `old` from now on would race with `new` too. */
static bool covers(const struct access *new, const struct access *old)
{
    return (new->bits.is_write || !old->bits.is_write) && (!new->type || new->type == old->type) &&
           (new->bits.by_library || !old->bits.by_library);
}

/* Returns true if `old` need not be kept for these bytes. */
static bool check_against(const struct shadow *shadow, int pe, uint64_t symaddr,
                          const struct access *old, const struct accessor *accessor)
{
    const struct access *new = &accessor->access;
    bool ordered = comes_before(shadow, old->bits, accessor);
    if (!ordered && conflict(shadow, old, new))
        race_report(shadow, pe, symaddr, old, accessor);
    /* A loop's unordered atomics would otherwise pile up. */
    bool repeats = old->bits.actor == new->bits.actor && old->site == new->site;
    if (!(ordered || repeats) || !covers(new, old))
        return false;
    if (!old->bits.is_record || !old->bits.is_write)
        return true;
    /* A thread that waits for this word must still be able to find the old update. */
    const struct op_record *update = hb_find(&shadow->hb, shadow_record_of(shadow, old->bits));
    if (update && !hb_knows_call(accessor->actor, update))
        return false;
    struct op_record *record =
        new->bits.is_record ? hb_find(&shadow->hb, shadow_record_of(shadow, new->bits)) : NULL;
    if (record && !(ordered && record->on_word) && record != update)
        record->on_word = shadow_record_of(shadow, old->bits);
    return true;
}

static bool is_same(const struct access *a, const struct access *b)
{
    return a->site == b->site && a->type == b->type &&
           !__builtin_memcmp(&a->bits, &b->bits, sizeof a->bits);
}

static bool line_access(const struct shadow *shadow, struct line *line, int pe, uint64_t symaddr,
                        uint64_t mask, const struct accessor *accessor)
{
    struct line *home = NULL, *last = line;
    int way = 0;
    bool merges = false;
    for (; line; last = line, line = line_next(shadow, line)) {
        for (int i = 0; i < WAYS; i++) {
            struct access old = {line->accesses[i], line->sites[i], line->types[i]};
            uint64_t both = line->masks[i] & mask;
            bool same = line->masks[i] && is_same(&old, &accessor->access);
            if (both && !same &&
                check_against(shadow, pe, symaddr + (uint64_t)__builtin_ctzll(both), &old,
                              accessor))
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
    home->accesses[way] = accessor->access.bits;
    home->sites[way] = (uint16_t)accessor->access.site;
    home->types[way] = (uint16_t)accessor->access.type;
    return true;
}

/* A copy of a short chain of lines. */
struct chain_copy {
    struct line lines[2];
    size_t count; /* 0 if the chain is longer */
};

static struct chain_copy chain_copy_make(const struct shadow *shadow, const struct line *line)
{
    struct chain_copy chain_copy = {.count = 0};
    for (; line && chain_copy.count < COUNT_OF(chain_copy.lines); line = line_next(shadow, line))
        chain_copy.lines[chain_copy.count++] = *line;
    chain_copy.count = line ? 0 : chain_copy.count;
    return chain_copy;
}

static bool chain_copy_matches(const struct shadow *shadow, const struct chain_copy *chain_copy,
                               const struct line *line)
{
    for (size_t i = 0; i < chain_copy->count; i++, line = line_next(shadow, line))
        if (!line ||
            __builtin_memcmp(line, &chain_copy->lines[i], offsetof(struct line, next)) != 0)
            return false;
    return !line;
}

/* Adjacent lines that were equal before an access are equal after it, so the result is copied.
 * Returns the number of lines done. */
static size_t repeat_change(const struct shadow *shadow, struct line *first, size_t most,
                            const struct chain_copy *before, const struct chain_copy *after)
{
    size_t done = 0;
    for (; done < most && chain_copy_matches(shadow, before, first + done); done++) {
        struct line *line = first + done;
        for (size_t i = 0; line && i < after->count; i++, line = line_next(shadow, line))
            __builtin_memcpy(line, &after->lines[i], offsetof(struct line, next));
    }
    return done;
}

bool shadow_access(const struct shadow *shadow, int pe, uint64_t symaddr, size_t bytes,
                   const struct accessor *accessor)
{
    for (struct line *line; bytes && (line = line_at(shadow, pe, symaddr));) {
        size_t skipped = symaddr % LINE_BYTES, taken = size_min(bytes, LINE_BYTES - skipped);
        uint64_t mask = UINT64_MAX >> (LINE_BYTES - taken) << skipped;
        size_t more = skipped ? 0 : (bytes - taken) / LINE_BYTES;
        struct chain_copy before =
            more ? chain_copy_make(shadow, line) : (struct chain_copy){.count = 0};
        if (!line_access(shadow, line, pe, symaddr - skipped, mask, accessor))
            return false;
        if (before.count && line_at(shadow, pe, symaddr + more * LINE_BYTES)) {
            struct chain_copy after = chain_copy_make(shadow, line);
            if (after.count == before.count)
                taken += LINE_BYTES * repeat_change(shadow, line + 1, more, &before, &after);
        }
        symaddr += taken;
        bytes -= taken;
    }
    return true;
}

/* Returns true if the update, or one shortly before it, set the word to `value`. */
static bool learn_setter(const struct happens_before *hb, struct actor *actor, uint64_t name,
                         uint64_t value)
{
    const struct op_record *record = hb_find(hb, name);
    for (int i = 0; i < SETS_SEARCHED && record && record->sets; i++) {
        if (record->value == value) {
            hb_learn_update(hb, actor, record->name, false);
            return true;
        }
        record = hb_find(hb, record->on_word);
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
            struct access_bits bits = line->accesses[i];
            if (!(line->masks[i] >> byte & 1) || !bits.is_record || !bits.is_write)
                continue;
            uint64_t name = shadow_record_of(shadow, bits);
            const struct op_record *record = hb_find(&shadow->hb, name);
            if (seen && record && record->sets)
                found |= learn_setter(&shadow->hb, actor, name, *seen);
            else
                hb_learn_update(&shadow->hb, actor, name, true);
        }
    }
    return found;
}

void shadow_observe(const struct shadow *shadow, struct actor *actor, int pe, uint64_t symaddr,
                    const uint64_t *seen)
{
    const struct line *line = line_at(shadow, pe, symaddr);
    if (!learn_updates(shadow, actor, line, symaddr % LINE_BYTES, seen) && seen)
        learn_updates(shadow, actor, line, symaddr % LINE_BYTES, NULL);
}
