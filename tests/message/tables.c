/* The matcher, the claims and the pool, each against a plain list. */
#include "message/claims.h"
#include "message/match.h"

#include "listed.h"

#define ITEMS 400
#define ROUNDS 30000

static struct item {
    struct message message;
    enum { FREE, POSTED, HELD } state;
    int order;
} items[ITEMS];

static bool fit(const struct message *receive, const struct message *held)
{
    return receive->key == held->key && receive->tag == held->tag &&
           (receive->pe == held->pe || receive->pe == MESSAGE_ANY_PE);
}

static struct message *first_match(const struct message *message, bool is_receive)
{
    struct item *first = NULL;
    for (struct item *item = items; item < items + ITEMS; item++)
        if (is_receive ? item->state == HELD && fit(message, &item->message)
                       : item->state == POSTED && fit(&item->message, message))
            first = first && first->order < item->order ? first : item;
    if (first)
        first->state = FREE;
    return first ? &first->message : NULL;
}

static void count_held(const struct message *held, void *count)
{
    assert_int_equal(((const struct item *)held)->state, HELD);
    ++*(int *)count;
}

LISTED_TEST(the_matcher_takes_the_first_that_fits)
{
    struct matcher matcher = {0};
    for (int round = 0; round < ROUNDS; round++) {
        struct item *item = &items[draw(ITEMS)];
        struct message *message = &item->message;
        if (item->state == POSTED && !draw(4)) {
            matcher_unpost(&matcher, message);
            item->state = FREE;
        }
        if (item->state != FREE)
            continue;
        bool is_receive = draw(2);
        message_of(message, is_receive && !draw(4) ? MESSAGE_ANY_PE : (int)draw(6), draw(4),
                   (int)draw(5), buffer_private(NULL), 0);
        struct message *expected = first_match(message, is_receive);
        assert_ptr_equal(
            is_receive ? matcher_take_held(&matcher, message)
                       : matcher_take_posted(&matcher, message->key, message->tag, message->pe),
            expected);
        if (expected)
            continue;
        (is_receive ? matcher_post : matcher_hold)(&matcher, message);
        item->state = is_receive ? POSTED : HELD;
        item->order = round;
    }
    int held = 0;
    matcher_visit_held(&matcher, count_held, &held);
    for (const struct item *item = items; item < items + ITEMS; item++)
        held -= item->state == HELD;
    assert_int_equal(held, 0);
    matcher_close(&matcher);
}

/* What a search walks through must not grow with what waits. */
LISTED_TEST(the_matchers_chains_stay_short)
{
    static struct message receives[100000];
    struct matcher matcher = {0};
    for (int i = 0; i < (int)COUNT_OF(receives); i++) {
        message_of(&receives[i], i % 50, (uint64_t)(i / 50 % 20), i / 1000, buffer_private(NULL),
                   0);
        matcher_post(&matcher, &receives[i]);
    }
    for (size_t i = 0; i < matcher.bucket_count; i++) {
        int length = 0;
        for (const struct match_queue *queue = matcher.buckets[i]; queue; queue = queue->next)
            length++;
        assert_in_range(length, 0, 12);
    }
    matcher_close(&matcher);
}

static bool conflicts(const struct claim_node *claim, const struct claim_node *wanted)
{
    return claim->start < wanted->end && wanted->start < claim->end &&
           (!wanted->queue || claim->queue != wanted->queue);
}

LISTED_TEST(a_claim_is_found_if_any_overlaps)
{
    static struct claim_node claims[ITEMS];
    struct claim_node *root = NULL;
    for (int round = 0; round < ROUNDS; round++) {
        struct claim_node *claim = &claims[draw(ITEMS)];
        if (claim->end)
            root = claims_remove(root, claim);
        *claim = (struct claim_node){0};
        uintptr_t start = draw(20000);
        struct claim_node wanted = {start, start + 1 + draw((size_t)1 << draw(9)),
                                    .queue = draw(2) ? &claims[draw(2)] : NULL};
        bool expected = false;
        for (const struct claim_node *other = claims; other < claims + ITEMS; other++)
            expected |= conflicts(other, &wanted);
        const struct claim_node *found = claims_find(root, wanted.start, wanted.end, wanted.queue);
        assert_true(found ? conflicts(found, &wanted) : !expected);
        if (draw(3)) {
            *claim = wanted;
            root = claims_add(root, claim);
        }
    }
}

LISTED_TEST(a_pools_blocks_do_not_overlap_and_few_stay_idle)
{
    static struct {
        unsigned char *at;
        size_t bytes;
    } blocks[64];
    struct pool pool = {0};
    for (int round = 0; round < ROUNDS / 10; round++) {
        size_t i = draw(COUNT_OF(blocks));
        if (blocks[i].at) {
            assert_true(blocks[i].at[0] == i && blocks[i].at[blocks[i].bytes - 1] == i);
            pool_give(&pool, blocks[i].at, blocks[i].bytes);
        }
        blocks[i].bytes = 1 + draw((size_t)1 << draw(28));
        blocks[i].at = pool_take(&pool, blocks[i].bytes);
        assert_int_equal((uintptr_t)blocks[i].at % CACHE_LINE, 0);
        blocks[i].at[0] = blocks[i].at[blocks[i].bytes - 1] = (unsigned char)i;
        assert_true(pool.idle_bytes <= 64 * MIB);
    }
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        free(blocks[i].at);
    pool_clear(&pool);
}
