/* The packets on a link. The side that has connected sends requests, and the owner replies to each.
 * The owner checks every request by itself, so it trusts nothing that a peer has checked. The peer
 * remembers where a reply's data belongs, so an owner cannot choose the address. */
#pragma once

#include "base/atomic.h"
#include "endpoint/card.h"
#include "transport/wire_link.h"

#include <isomem/endpoint.h>

/* A peer may have this many requests without a reply, which bounds what an owner holds for it. */
#define REQUESTS_MOST 64

enum request_kind {
    REQUEST_HELLO,  /* the reply's value is the owner's id */
    REQUEST_READ,   /* the reply has the data as its body */
    REQUEST_WRITE,  /* it has the data as its body */
    REQUEST_TAKE,   /* a write whose data is lent (loan.h) */
    REQUEST_ATOMIC, /* the reply's value is the old word */
    REQUEST_NOTIFY,
    REQUEST_GRANT,  /* the reply's value is the region's key for the card */
    REQUEST_HANG_UP /* the peer has closed its queue pair */
};

/* A range of a region. */
struct remote_range {
    uint64_t offset, bytes;
};

/* It ends with the part of the union that is in use. */
struct link_request {
    uint64_t id;
    uint16_t kind;
    uint8_t streams; /* as a wire_list's */
    uint8_t loan;
    uint32_t slot;
    uint64_t key;
    union {
        uint64_t sender;
        struct remote_range ranges[LINK_PARTS_MAX];
        struct word_access {
            uint64_t offset;
            struct atomic_op op;
        } word;
        char notification[SHMEMX_NOTIFICATION_MAX];
        struct pair_address pair;
    };
};

#define REQUEST_START offsetof(struct link_request, sender)
_Static_assert(sizeof(struct link_request) <= LINK_HEADER_MAX, "a request is a frame's header");

enum refusal {
    REFUSAL_NONE,
    REFUSAL_CUT_SHORT,
    REFUSAL_MALFORMED,
    REFUSAL_STALE,
    REFUSAL_READ_ONLY,
    REFUSAL_OUT_OF_RANGE,
    REFUSAL_MISALIGNED,
    REFUSAL_ATOMIC_ON_GPU,
    REFUSAL_GPU_FAILED,
    REFUSAL_INBOX_FULL,
    REFUSAL_NO_CARD,
    REFUSAL_NOT_TAKEN,
    REFUSALS
};

/* With this id, the owner says unasked that it has closed the queue pair of this value's nonce. */
#define REPLY_HUNG_UP UINT64_MAX

struct link_reply {
    uint64_t id, value;
    uint32_t refusal;
    /* For a hello: whether the owner has a card, and its process if that takes loans. */
    uint32_t has_card;
    int64_t borrower;
    struct pair_address pair; /* for a grant */
};

static inline bool range_fits(uint64_t offset, uint64_t bytes, uint64_t room)
{
    return bytes <= room && offset <= room - bytes;
}
