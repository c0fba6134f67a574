/* Delivers operations as late as the rules allow, and out of order.
 *
 * An operation is held until a quiet, or until one that a fence puts behind it must go. A correct
 * program must still finish, so two more things release it: a word that some PE has waited for or
 * polled is delivered at once, and nothing is held for longer than a tenth of a second. */
#pragma once

#include "check/queue.h"

size_t delay_control_bytes(void);
void delay_open(struct checker *checker);

/* The queue's lock is held for these two. The first returns true if it has taken the operation, and
 * otherwise has delivered all that must come before it. */
bool delay_take(struct queue *queue, const struct operation *operation, bool may_hold);
void delay_deliver(struct queue *queue, int pe);

/* Returns true if operations remain. */
bool delay_deliver_due(struct checker *checker);

/* Some PE waits for these bytes to change. */
void delay_expect(struct checker *checker, uint64_t symaddr, size_t bytes);

/* True if a word only seemed to hold `seen`, because a put to it is on its way. */
bool delay_is_poison(const void *word, size_t bytes, uint64_t seen);
