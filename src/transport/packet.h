/* The format of what PEs send each other. A packet is a header and a body. The body is the data of
 * the header's own record, or else a batch of records, each followed by its data and padded to 8
 * bytes. */
#pragma once

#include "boot/cause.h"
#include "transport/transport.h"

enum packet_kind {
    PACKET_BATCH = 1, /* only in a header */
    PACKET_PUT,
    PACKET_GET,     /* of `size` bytes; gets a reply */
    PACKET_ATOMIC,  /* on `size` bytes; data: the value, and for a compare-swap the expected one */
    PACKET_FETCH,   /* the same, with a reply */
    PACKET_FLUSH,   /* gets an empty reply */
    PACKET_REPLY,   /* to the oldest record that still awaits one */
    PACKET_CARRIED, /* only in a header: a packet of another layer, for the port `op` */
    /* These two are only in a header too, and count as they arrive, whatever their number. */
    PACKET_CAUSE, /* the sender's instance has failed, and it will close; body: struct cause */
    PACKET_CAUSE_HEARD,
};

enum packet_port { PORT_MESSAGES, PORT_KEYS, PORTS };

struct packet_record {
    uint64_t symaddr;
    uint32_t size; /* of the data that follows, unless the kind says otherwise */
    uint16_t kind, op;
};

struct packet_header {
    uint64_t token; /* the receiver's, which only the job's PEs know */
    uint32_t from, sequence;
    struct packet_record record;
    /* Sent only as far as it is used. */
    union {
        /* An atomic that follows the body, which saves a large put's signal a packet. */
        struct {
            struct packet_record record;
            uint64_t value;
        } signal;
        _Alignas(uint64_t) char carried[TRANSPORT_HEADER_MAX];
    };
};

#define PACKET_HEADER_SHORT offsetof(struct packet_header, signal)
#define PACKET_HEADER_SIGNAL (offsetof(struct packet_header, signal.value) + sizeof(uint64_t))

static inline size_t packet_data_bytes(const struct packet_record *record)
{
    switch (record->kind) {
    case PACKET_GET:
    case PACKET_FLUSH: return 0;
    case PACKET_ATOMIC:
    case PACKET_FETCH: return (record->op == ATOMIC_COMPARE_SWAP ? 2 : 1) * sizeof(uint64_t);
    default: return record->size;
    }
}

static inline size_t packet_padded(size_t bytes) { return (bytes + 7) & ~(size_t)7; }

/* Returns false to reject a record. */
typedef bool packet_handler(void *user, const struct packet_record *record, const char *data);

/* Hands over each record in turn, of any packet but a carried one. Returns false at the first that
 * is malformed or rejected. A record's data lies within the body; the handler checks its address.
 */
bool packet_parse(const struct packet_record *first, const char *body, size_t bytes,
                  packet_handler *handle, void *user);
