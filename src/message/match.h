/* Finds the receive for a message, and the message for a receive, in constant time. There is a
 * queue for each key, tag and sender, and one more for each key and tag with any sender. A message
 * that is held for its receive waits in both. */
#pragma once

#include "base/pool.h"
#include "message/message.h"

TAILQ_HEAD(message_list, message);

struct match_queue {
    struct match_queue *next; /* in its bucket */
    uint64_t key;
    int tag, pe;
    struct message_list posted, held;
};

/* Starts zeroed. */
struct matcher {
    struct match_queue **buckets;
    size_t bucket_count, queue_count;
    size_t posted_for_any;
    uint64_t posts;
    struct pool pool;
};

void matcher_close(struct matcher *matcher);

/* These two take what they find out of the matcher, or give NULL. The first that came is taken. */
struct message *matcher_take_posted(struct matcher *matcher, uint64_t key, int tag, int pe);
struct message *matcher_take_held(struct matcher *matcher, const struct message *receive);

void matcher_post(struct matcher *matcher, struct message *receive);
void matcher_unpost(struct matcher *matcher, struct message *receive);
void matcher_hold(struct matcher *matcher, struct message *held);

/* Calls `visit` for each message that is held. */
void matcher_visit_held(const struct matcher *matcher,
                        void (*visit)(const struct message *held, void *user), void *user);
