/* The race detector's state in this process, and its threads' loads and stores. It serves one
 * instance at a time, the oldest. */
#pragma once

#include "check/hooks.h"
#include "check/shadow.h"

struct detector {
    struct checker *_Atomic checker; /* NULL while it serves none */
    struct detector_control *control;
    struct shadow shadow;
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

/* The rest need the lock. This one returns NULL, and stops the detector, if there are too many. */
struct actor *detector_make_actor(void);

/* An access to memory of this process, symmetric or not. */
void detector_access(uintptr_t address, size_t bytes, const struct accessor *accessor);
void detector_access_symaddr(int pe, uint64_t symaddr, size_t bytes,
                             const struct accessor *accessor);

/* An access at the actor's present time. */
struct accessor detector_accessor(const struct actor *actor, bool write, unsigned site);

/* The calling thread starts another, or synchronizes with one. */
void detector_expect_threads(void);

/* Where an address lies in some PE's symmetric memory. Returns false if it does not. */
bool detector_locate(uintptr_t address, int *pe, uint64_t *symaddr);

/* The name of a synchronizing object, which all PEs that can reach it agree on. */
uint64_t detector_key(const void *object);
uint64_t detector_key_at(int pe, uint64_t symaddr);
