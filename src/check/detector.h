/* The race detector's state in this process, and its threads' loads and stores. It serves one
 * instance at a time, the oldest. */
#pragma once

#include "check/hooks.h"
#include "check/shadow.h"

#define UNFINISHED_MOST 256

/* A private buffer that an operation still has. */
struct unfinished {
    struct range range;
    struct touch touch;
    const void *lane;
};

struct detector {
    struct checker *_Atomic checker; /* NULL while it serves none */
    struct detector_control *control;
    struct shadow shadow;
    struct unfinished unfinished[UNFINISHED_MOST];
    size_t unfinished_count;
};

extern struct detector detector;

size_t detector_control_bytes(int count, size_t heap_bytes);
void detector_open(struct checker *checker);
void detector_start(struct checker *checker);
void detector_close(const struct checker *checker);

/* Takes the lock, notes the thread's loads and stores so far, and returns its actor. Returns NULL,
 * without the lock, if the detector is off or serves another checker; NULL stands for any. */
struct actor *detector_enter(const struct checker *checker);
void detector_leave(void);

/* The rest need the lock. This one returns NULL, and gives up, if there are too many. */
struct actor *detector_make_actor(void);

/* An access to memory of this process, symmetric or not. */
void detector_touch(uintptr_t address, size_t bytes, const struct toucher *toucher);
void detector_touch_symaddr(int local_rank, uint64_t symaddr, size_t bytes,
                            const struct toucher *toucher);

/* An access at the actor's present time. */
struct toucher detector_toucher(const struct actor *actor, bool write, unsigned site);

/* The operations of this lane are complete. */
void detector_finish_lane(const void *lane);

/* Where an address lies in some PE's symmetric memory. Returns false if it does not. */
bool detector_locate(uintptr_t address, int *local_rank, uint64_t *symaddr);

/* The name of a synchronising object, which all PEs that can reach it agree on. */
uint64_t detector_key(const void *object);
