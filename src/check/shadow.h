/* The latest accesses to each byte of the job's symmetric memory, and the test for a race. Each
 * 64 bytes of memory have one line of shadow, with a chain of spare lines if it overflows. */
#pragma once

#include "check/checker.h"
#include "check/happens_before.h"

struct access_bits {
    uint64_t when : 49; /* the actor's tick, or with `is_record` the number of a record */
    uint64_t actor : 11;
    uint64_t is_record : 1;
    uint64_t is_write : 1;
    uint64_t by_library : 1; /* rather than a load or a store */
    uint64_t is_local : 1;   /* the local buffer of an operation */
};

/* An access with all that a report needs. `type` is 0 unless it is atomic. */
struct access {
    struct access_bits bits;
    unsigned site, type;
};

struct shadow {
    struct checker *checker;
    struct happens_before hb;
    struct line *lines;
    uint32_t *spare_used;
    size_t heap_lines, pe_lines;
};

/* A new access, and who makes it. */
struct accessor {
    struct access access;
    const struct actor *actor;
    const void *endpoint; /* of a remote access: as in struct op_record */
};

size_t shadow_control_bytes(int count, size_t heap_bytes);
void shadow_open(struct shadow *shadow, struct checker *checker, struct happens_before hb);

/* Reports the races of an access, and notes it. Returns false if the shadow is full. */
bool shadow_access(const struct shadow *shadow, int pe, uint64_t symaddr, size_t bytes,
                   const struct accessor *accessor);

/* The actor has read a word, and learns of the updates that gave it its value. `seen` may be NULL.
 */
void shadow_observe(const struct shadow *shadow, struct actor *actor, int pe, uint64_t symaddr,
                    const uint64_t *seen);

uint64_t shadow_record_of(const struct shadow *shadow, struct access_bits bits);

/* True if the access ended before what the actor does now. */
bool shadow_is_known(const struct shadow *shadow, struct access_bits bits,
                     const struct actor *actor);
