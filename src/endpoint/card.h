/* What the verbs plugin offers: one port of an RDMA card, with reliable queue pairs.
 *
 * Endpoints cannot use UCX for this. Its keys cover whole pages, allow writes, and live on in its
 * cache, but a region's key must have the region's bounds and rights, and end with it. */
#pragma once

#include "boot/ip.h"

/* The reads and writes that a queue pair holds at a time. */
#define PAIR_DEPTH 1024
#define CARD_BATCH_MAX 256

struct card;
struct queue_pair;

struct pair_address {
    uint8_t gid[16];
    uint64_t nonce; /* random; it tells a pair from earlier ones that had its number */
    uint32_t number;
    uint16_t lid;
    uint8_t mtu, reads;
};

/* Registered memory. The handle is NULL if there is none. */
struct card_memory {
    void *handle;
    uint32_t local_key, remote_key;
};

enum card_rights { CARD_LOCAL, CARD_REMOTE_READ, CARD_REMOTE_WRITE };

struct card_access {
    void *local;
    uint64_t remote;
    size_t bytes;
};

struct card_batch {
    bool is_write;
    uint32_t local_key, remote_key;
    const struct card_access *accesses;
    size_t count; /* it takes one more place than this in the pair */
};

/* One thread at a time uses a pair. The functions that make something give NULL if they cannot. */
struct card_operations {
    /* Prefers the port that has this IP address, which may be unknown. */
    struct card *(*open)(const union ip_address *near);
    void (*close)(struct card *card);

    struct card_memory (*register_memory)(struct card *card, void *start, size_t bytes,
                                          enum card_rights rights);
    /* When this returns, the card no longer touches the memory. */
    void (*deregister_memory)(void *handle);

    /* The caller has set the address's nonce. Only a pair that `serves` can be read and written
     * through, and only one that does not can post. */
    struct queue_pair *(*pair_open)(struct card *card, bool serves, struct pair_address *address);
    bool (*pair_connect)(struct queue_pair *pair, const struct pair_address *other);
    /* When this returns, nothing that was posted touches local memory. */
    void (*pair_close)(struct queue_pair *pair);

    /* Batches complete in order, and writes are then in the other side's memory. */
    bool (*post)(struct queue_pair *pair, const struct card_batch *batch);
    /* Returns 1 if the oldest batch has completed, 0 if not, and -1 if the pair has failed. */
    int (*poll)(struct queue_pair *pair);
};
