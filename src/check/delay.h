/* Delivers operations as late as the rules allow, and out of order.
 *
 * An operation is held until a quiet, or until one that is fenced behind it is delivered. A correct
 * program must still finish, so nothing is held for over a tenth of a second, and an update of a
 * word that some PE has waited for or polled is not held. The exception is a put whose signal
 * adds: later ones may overtake it until its own PE waits. */
#pragma once

#include "check/checked_context.h"

size_t delay_control_bytes(void);
void delay_open(struct checker *checker);

/* The context's lock is held for these two. The first returns true if it has taken the operation,
 * and otherwise has delivered all that must come before it. `signal` is from race_issue(). */
bool delay_take(struct checked_context *context, const struct rma_op *op, uint64_t signal,
                bool may_hold);
void delay_deliver(struct checked_context *context, int pe);

/* Returns true if operations remain. */
bool delay_deliver_due(struct checker *checker);

/* Delivers the puts whose signals some PE waits for. */
void delay_deliver_awaited(struct checker *checker);

/* Some PE waits for these bytes to change. */
void delay_expect(struct checker *checker, uint64_t symaddr, size_t bytes);

/* True if a word only seemed to hold `seen`, because a put to it is on its way. */
bool delay_is_poison(const void *word, size_t bytes, uint64_t seen);
