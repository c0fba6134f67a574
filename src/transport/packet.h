/* What PEs send each other over the network. A packet is an envelope and a body. The body is the
 * data of the envelope's own record, or else a batch of records, each followed by its data and
 * padded to 8 bytes. */
#pragma once

#include "base/platform.h"

enum record_kind {
    RECORD_BATCH = 1, /* only in an envelope */
    RECORD_PUT,
    RECORD_GET,    /* of `size` bytes; answered */
    RECORD_ATOMIC, /* on `size` bytes; data: the value, and for a compare-swap the expected one */
    RECORD_FETCH,  /* the same, answered */
    RECORD_FLUSH,  /* answered, with no data */
    RECORD_ANSWER, /* to the oldest open question */
    RECORD_LETTER, /* `symaddr` is the key of a team */
};

struct record {
    uint64_t symaddr;
    uint32_t size; /* of the data that follows, unless the kind says otherwise */
    uint16_t kind, op;
};

struct envelope {
    uint64_t token; /* the receiver's, which only the job's PEs know */
    uint32_t from, sequence;
    struct record record;
    /* An atomic that follows the body, unless its kind is 0. It saves a large put's signal a
     * packet. Other envelopes are sent without it. */
    struct record signal;
    uint64_t signal_value;
};

#define ENVELOPE_SHORT offsetof(struct envelope, signal)

size_t record_data_bytes(const struct record *record);

static inline size_t record_padded(size_t bytes) { return (bytes + 7) & ~(size_t)7; }

/* Returns false to reject a record. */
typedef bool record_handler(void *user, const struct record *record, const char *data);

/* Hands over each record in turn. Returns false at the first that is malformed or rejected. A
 * record's data lies within the body; its place is the handler's to check. */
bool packet_parse(const struct record *first, const char *body, size_t bytes,
                  record_handler *handle, void *user);
