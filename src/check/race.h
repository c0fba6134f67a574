/* The events that the race detector takes. Each does nothing unless the program was built with
 * `oshcc --check`, and all its PEs share a machine. The events of threads are in hooks.h. */
#pragma once

#include "check/checked_context.h"

bool race_is_wanted(void);
size_t race_control_bytes(int count, size_t heap_bytes);
void race_open(struct checker *checker);
void race_start(struct checker *checker);
void race_close(struct checker *checker);

/* Returns a name for race_set_held() if the operation is a put with a signal, or else 0. */
uint64_t race_issue(struct checked_context *context, const struct rma_op *op);

/* While a signal is held back, a wait on its word does not complete its put. */
void race_set_held(uint64_t signal, bool held);

void race_fetched(struct checked_context *context, const struct rma_op *op);
void race_fence(struct checked_context *context);
void race_quiet(struct checked_context *context, int pe);
void race_notify(struct checked_context *context, const void *key);
void race_forget_context(struct checked_context *context);

/* A wait or test has found `seen` in a word of this PE. */
void race_observe(struct checker *checker, const void *word, uint64_t seen);

/* The library reads or writes this PE's memory, and is done when the call returns. */
void race_access(struct checker *checker, const void *start, size_t bytes, size_t count,
                 size_t step, bool write, unsigned site);

void race_lock(struct checker *checker, uint64_t symaddr, bool taken);

/* A release, or an acquire, on a key that all PEs compute alike. */
void race_synchronize(struct checker *checker, uint64_t key, bool acquires);

/* The teams of different machines may have the same key, but not the same first PE. */
uint64_t race_key_of(const struct team *team);

/* Around a team's sync. Only a PE that `releases` happens before the others afterwards. */
unsigned race_arrive(struct checker *checker, uint64_t team, bool releases);
void race_leave(struct checker *checker, uint64_t team, unsigned round);
