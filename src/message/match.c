#include "message/match.h"

#include "base/hash.h"

#include <stdlib.h>

#define BUCKETS_LEAST 64

static struct match_queue **bucket_of(const struct matcher *matcher, uint64_t key, int tag, int pe)
{
    uint64_t hash =
        (key * HASH_SPREAD ^ ((uint64_t)(uint32_t)tag << 21 ^ (uint32_t)pe)) * HASH_SPREAD;
    return &matcher->buckets[(hash >> 32) * matcher->bucket_count >> 32];
}

static struct match_queue *queue_find(const struct matcher *matcher, uint64_t key, int tag, int pe)
{
    struct match_queue *queue = matcher->queue_count ? *bucket_of(matcher, key, tag, pe) : NULL;
    while (queue && (queue->key != key || queue->tag != tag || queue->pe != pe))
        queue = queue->next;
    return queue;
}

static void queue_link(struct matcher *matcher, struct match_queue *queue)
{
    struct match_queue **bucket = bucket_of(matcher, queue->key, queue->tag, queue->pe);
    queue->next = *bucket;
    *bucket = queue;
}

__attribute__((noinline)) static void grow(struct matcher *matcher)
{
    struct match_queue **old = matcher->buckets;
    size_t count = matcher->bucket_count;
    matcher->bucket_count = size_max(2 * count, BUCKETS_LEAST);
    matcher->buckets = error_calloc(matcher->bucket_count, sizeof(void *), "receive");
    for (size_t i = 0; i < count; i++) {
        for (struct match_queue *queue; (queue = old[i]);) {
            old[i] = queue->next;
            queue_link(matcher, queue);
        }
    }
    free(old);
}

static struct match_queue *queue_make(struct matcher *matcher, uint64_t key, int tag, int pe)
{
    struct match_queue *queue = queue_find(matcher, key, tag, pe);
    if (queue)
        return queue;
    if (UNLIKELY(++matcher->queue_count > matcher->bucket_count))
        grow(matcher);
    queue = pool_take(&matcher->pool, sizeof *queue);
    queue->key = key;
    queue->tag = tag;
    queue->pe = pe;
    TAILQ_INIT(&queue->posted);
    TAILQ_INIT(&queue->held);
    queue_link(matcher, queue);
    return queue;
}

static void queue_drop_if_empty(struct matcher *matcher, struct match_queue *queue)
{
    if (!TAILQ_EMPTY(&queue->posted) || !TAILQ_EMPTY(&queue->held))
        return;
    struct match_queue **link = bucket_of(matcher, queue->key, queue->tag, queue->pe);
    while (*link != queue)
        link = &(*link)->next;
    *link = queue->next;
    matcher->queue_count--;
    pool_give(&matcher->pool, queue, sizeof *queue);
}

void matcher_close(struct matcher *matcher)
{
    for (size_t i = 0; i < matcher->bucket_count; i++) {
        for (struct match_queue *queue; (queue = matcher->buckets[i]); free(queue))
            matcher->buckets[i] = queue->next;
    }
    free(matcher->buckets);
    pool_clear(&matcher->pool);
}

void matcher_post(struct matcher *matcher, struct message *receive)
{
    receive->state.queue = queue_make(matcher, receive->key, receive->tag, receive->pe);
    receive->state.order = matcher->posts++;
    matcher->posted_for_any += receive->pe == MESSAGE_ANY_PE;
    TAILQ_INSERT_TAIL(&receive->state.queue->posted, receive, state.entry);
}

void matcher_unpost(struct matcher *matcher, struct message *receive)
{
    TAILQ_REMOVE(&receive->state.queue->posted, receive, state.entry);
    queue_drop_if_empty(matcher, receive->state.queue);
    receive->state.queue = NULL;
    matcher->posted_for_any -= receive->pe == MESSAGE_ANY_PE;
}

static struct message *first_posted(const struct matcher *matcher, uint64_t key, int tag, int pe)
{
    struct match_queue *queue = queue_find(matcher, key, tag, pe);
    return queue ? TAILQ_FIRST(&queue->posted) : NULL;
}

struct message *matcher_take_posted(struct matcher *matcher, uint64_t key, int tag, int pe)
{
    struct message *receive = first_posted(matcher, key, tag, pe);
    struct message *any =
        matcher->posted_for_any ? first_posted(matcher, key, tag, MESSAGE_ANY_PE) : NULL;
    if (any && (!receive || any->state.order < receive->state.order))
        receive = any;
    if (receive)
        matcher_unpost(matcher, receive);
    return receive;
}

/* A held message is in no list of posted ones, but may be in its sender's list of incomplete ones.
 * So it waits here by links of its own. */
void matcher_hold(struct matcher *matcher, struct message *held)
{
    held->state.queue = queue_make(matcher, held->key, held->tag, held->pe);
    TAILQ_INSERT_TAIL(&held->state.queue->held, held, state.held_entry);
    held->state.any_queue =
        held->tag < 0 ? NULL : queue_make(matcher, held->key, held->tag, MESSAGE_ANY_PE);
    if (held->state.any_queue)
        TAILQ_INSERT_TAIL(&held->state.any_queue->held, held, state.any_entry);
}

struct message *matcher_take_held(struct matcher *matcher, const struct message *receive)
{
    struct match_queue *queue = queue_find(matcher, receive->key, receive->tag, receive->pe);
    struct message *held = queue ? TAILQ_FIRST(&queue->held) : NULL;
    if (!held)
        return NULL;
    TAILQ_REMOVE(&held->state.queue->held, held, state.held_entry);
    queue_drop_if_empty(matcher, held->state.queue);
    if (held->state.any_queue) {
        TAILQ_REMOVE(&held->state.any_queue->held, held, state.any_entry);
        queue_drop_if_empty(matcher, held->state.any_queue);
    }
    held->state.queue = NULL;
    return held;
}

void matcher_visit_held(const struct matcher *matcher,
                        void (*visit)(const struct message *held, void *user), void *user)
{
    for (size_t i = 0; i < matcher->bucket_count; i++) {
        for (const struct match_queue *queue = matcher->buckets[i]; queue; queue = queue->next) {
            const struct message *held;
            if (queue->pe != MESSAGE_ANY_PE)
                TAILQ_FOREACH (held, &queue->held, state.held_entry)
                    visit(held, user);
        }
    }
}
