/* Private memory has no shadow, as it may lie anywhere and most of it is never a buffer. Two small
 * tables stand in for one. The first lists the buffers of unfinished operations, and the hooks test
 * every access against its span. The second is a hashed history of recent accesses, which finds a
 * race between two threads whichever of them comes first. */
#include "check/private_memory.h"

#include "base/hash.h"
#include "check/hooks.h"
#include "check/race_report.h"
#include "check/site.h"

#define UNFINISHED_MOST 256
/* An access is entered in the bucket of each granule that it touches. */
#define GRANULE 256
#define BUCKETS 512
#define WAYS 8

struct entry {
    _Atomic uintptr_t start, end; /* `end` is 0 if the entry is free */
    struct access_bits bits;
    uintptr_t place; /* a site if `bits.by_library`, or else the key of an instruction */
};

/* Indexed by `by_library`, so that loads and stores never push out a buffer. */
struct private_bucket {
    struct entry entries[2][WAYS];
    unsigned added[2];
};

static struct unfinished {
    struct range range;
    struct access access;
} unfinished[UNFINISHED_MOST];
static size_t unfinished_count;
static struct private_bucket history[BUCKETS];

bool isomem_race_keeps_history;

void private_memory_reset(void)
{
    unfinished_count = 0;
    if (isomem_race_keeps_history)
        private_memory_forget((struct range){0, UINTPTR_MAX});
}

void private_memory_keep_history(void) { isomem_race_keeps_history = true; }

/* ---- The history ---- */

static size_t bucket_count(struct range range)
{
    return size_min((range.start + range.bytes - 1) / GRANULE - range.start / GRANULE + 1, BUCKETS);
}

static struct private_bucket *bucket_at(struct range range, size_t i)
{
    size_t hashed = (range.start / GRANULE + i) * HASH_SPREAD >> 32;
    return &history[bucket_count(range) == BUCKETS ? i : hashed % BUCKETS];
}

static bool entry_overlaps(const struct entry *entry, struct range range)
{
    return range.start < entry->end && entry->start < range.start + range.bytes;
}

/* An instruction gets its site only now, as there are too many to number them all. */
static struct access access_of(const struct shadow *shadow, struct access_bits bits,
                               uintptr_t place)
{
    return (struct access){
        bits, bits.by_library ? (unsigned)place : site_of_instruction(shadow->checker, place), 0};
}

static void entries_check(const struct shadow *shadow, const struct entry *entries,
                          struct range range, const struct actor *actor, struct access_bits bits,
                          uintptr_t place)
{
    for (const struct entry *old = entries; old < entries + WAYS; old++) {
        if (!entry_overlaps(old, range) || !(old->bits.is_write || bits.is_write) ||
            shadow_is_known(shadow, old->bits, actor))
            continue;
        struct access earlier = access_of(shadow, old->bits, old->place);
        race_report(shadow, shadow->hb.pe, SYMADDR_NONE, &earlier,
                    &(struct accessor){access_of(shadow, bits, place), .actor = actor});
    }
}

static void bucket_add(struct private_bucket *bucket, struct range range, struct access_bits bits,
                       uintptr_t place)
{
    struct entry *entries = bucket->entries[bits.by_library], *entry = entries;
    uintptr_t end = range.start + range.bytes;
    /* A repeated access replaces its earlier entry. */
    while (entry < entries + WAYS && !(entry->place == place && entry->bits.actor == bits.actor &&
                                       entry->bits.is_write == bits.is_write &&
                                       entry->start >= range.start && entry->end <= end))
        entry++;
    if (entry == entries + WAYS)
        entry = &entries[bucket->added[bits.by_library]++ % WAYS];
    entry->bits = bits;
    entry->place = place;
    atomic_store_explicit(&entry->start, range.start, memory_order_relaxed);
    atomic_store_explicit(&entry->end, end, memory_order_relaxed);
}

static void history_access(const struct shadow *shadow, struct range range,
                           const struct actor *actor, struct access_bits bits, uintptr_t place)
{
    size_t count = bucket_count(range);
    for (size_t i = 0; i < count; i++) {
        const struct private_bucket *bucket = bucket_at(range, i);
        entries_check(shadow, bucket->entries[true], range, actor, bits, place);
        if (bits.by_library)
            entries_check(shadow, bucket->entries[false], range, actor, bits, place);
    }
    /* Two granules may share a bucket, where an operation must not find its own entry. */
    for (size_t i = 0; i < count; i++)
        bucket_add(bucket_at(range, i), range, bits, place);
}

void private_memory_note_run(const struct shadow *shadow, const struct actor *actor,
                             struct range range, uintptr_t key)
{
    struct access_bits bits = {actor->clock.ticks[actor->id], actor->id, .is_write = key & 1};
    history_access(shadow, range, actor, bits, key);
}

/* An entry that another thread is replacing may be cleared too, which at worst hides a race. */
void private_memory_forget(struct range range)
{
    for (size_t i = 0, count = bucket_count(range); i < count; i++) {
        struct private_bucket *bucket = bucket_at(range, i);
        for (size_t kind = 0; kind < COUNT_OF(bucket->entries); kind++)
            for (size_t way = 0; way < WAYS; way++)
                if (entry_overlaps(&bucket->entries[kind][way], range))
                    bucket->entries[kind][way].end = 0;
    }
}

/* ---- Unfinished operations ---- */

static void unfinished_publish_span(void)
{
    uintptr_t start = UINTPTR_MAX, end = 0;
    for (size_t i = 0; i < unfinished_count; i++) {
        start = size_min(start, unfinished[i].range.start);
        end = size_max(end, unfinished[i].range.start + unfinished[i].range.bytes);
    }
    isomem_race.unfinished = end ? (struct range){start, end - start} : (struct range){0};
}

void private_memory_complete(const struct shadow *shadow, const struct actor *actor)
{
    size_t kept = 0, count = unfinished_count;
    for (size_t i = 0; i < count; i++)
        if (!shadow_is_known(shadow, unfinished[i].access.bits, actor))
            unfinished[kept++] = unfinished[i];
    unfinished_count = kept;
    if (kept != count)
        unfinished_publish_span();
}

static bool unfinished_conflicts(const struct unfinished *buffer, struct range range, bool write)
{
    return range.start < buffer->range.start + buffer->range.bytes &&
           buffer->range.start < range.start + range.bytes &&
           (write || buffer->access.bits.is_write);
}

bool private_memory_may_be_unfinished(struct range range, bool write)
{
    for (size_t i = 0; i < unfinished_count; i++)
        if (unfinished_conflicts(&unfinished[i], range, write))
            return true;
    return false;
}

void private_memory_access(const struct shadow *shadow, struct range range,
                           const struct accessor *accessor)
{
    const struct access *access = &accessor->access;
    for (size_t i = 0; i < unfinished_count; i++)
        if (unfinished_conflicts(&unfinished[i], range, access->bits.is_write) &&
            !shadow_is_known(shadow, unfinished[i].access.bits, accessor->actor))
            race_report(shadow, shadow->hb.pe, SYMADDR_NONE, &unfinished[i].access, accessor);
    if (isomem_race_keeps_history && access->bits.by_library)
        history_access(shadow, range, accessor->actor, access->bits, access->site);
    if (!access->bits.is_record)
        return;
    size_t slot = unfinished_count < UNFINISHED_MOST ? unfinished_count++
                                                     : access->bits.when % UNFINISHED_MOST;
    unfinished[slot] = (struct unfinished){range, *access};
    unfinished_publish_span();
}
