/* The events of the race detector. Each does nothing unless the program was built with
 * `oshcc --check`, and all its PEs share a machine. check/hooks.h has those of threads. */
#pragma once

#include "check/queue.h"

bool race_is_wanted(void);
size_t race_control_bytes(int count, size_t heap_bytes);
void race_open(struct checker *checker);
void race_start(struct checker *checker);
void race_close(struct checker *checker);

void race_issue(struct queue *queue, const struct operation *operation);
void race_fetched(struct queue *queue, const struct operation *operation);
void race_fence(struct queue *queue);
void race_quiet(struct queue *queue, int pe);
void race_notify(struct queue *queue, const void *key);
void race_forget_queue(struct queue *queue);

/* A wait or test has found `seen` in a word of this PE. */
void race_observe(struct checker *checker, const void *word, uint64_t seen);

/* The library reads or writes this PE's memory, and is done when the call returns. */
void race_access(struct checker *checker, const void *start, size_t bytes, size_t count,
                 size_t step, bool write, unsigned site);

void race_lock(struct checker *checker, uint64_t symaddr, bool taken);

/* A release, or an acquire, on a key that all PEs compute alike. */
void race_synchronize(struct checker *checker, uint64_t key, bool acquires);

/* Around a team's meeting. Only those that `tell` are known to the others afterwards. */
unsigned race_arrive(struct checker *checker, uint64_t team, bool tells);
void race_leave(struct checker *checker, uint64_t team, unsigned round);
