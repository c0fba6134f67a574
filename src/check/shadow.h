/* The latest accesses to each byte of the machine's symmetric memory, and the test for a race. A
 * line of shadow stands for as many bytes of memory, and grows a chain if it must. */
#pragma once

#include "check/checker.h"
#include "check/vector_clock.h"

struct access {
    uint64_t when : 49; /* the actor's tick, or with `is_record` the number of a record */
    uint64_t actor : 11;
    uint64_t is_record : 1;
    uint64_t is_write : 1;
    uint64_t by_library : 1; /* rather than a load or a store */
    uint64_t is_local : 1;   /* the local buffer of an operation */
};

/* An access with all that a report needs. `type` is 0 unless it is atomic. */
struct touch {
    struct access access;
    unsigned site, type;
};

struct shadow {
    struct checker *checker;
    struct order order;
    struct line *lines;
    uint32_t *spare_used;
    size_t heap_lines, pe_lines;
};

/* Who touches, and what must take effect before it whether the actor knows that or not. */
struct toucher {
    struct touch touch;
    const struct actor *actor;
    const void *lane;
    uint64_t fenced;
};

size_t shadow_control_bytes(int count, size_t heap_bytes);
void shadow_open(struct shadow *shadow, struct checker *checker, struct order order);

/* Reports the races of an access, and notes it. Returns false if the shadow is full. */
bool shadow_touch(const struct shadow *shadow, int local_rank, uint64_t symaddr, size_t bytes,
                  const struct toucher *toucher);

/* The actor has read a word, and learns of the updates that made it so. `seen` may be NULL. */
void shadow_observe(const struct shadow *shadow, struct actor *actor, int local_rank,
                    uint64_t symaddr, const uint64_t *seen);

uint64_t shadow_record_of(const struct shadow *shadow, struct access access);
