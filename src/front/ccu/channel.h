/* Endpoints, their registered memory, and channels between the endpoints of two PEs.
 *
 * An endpoint is a block of the symmetric heap. It holds a mailbox for each peer, and the list of
 * what this PE has registered, which only grows and which peers fetch when they need it. All access
 * to a peer goes through core/rma.h, so a channel may cross the network. */
#pragma once

#include "collective/reducer.h"
#include "core/rma.h"
#include "front/ccu/registry.h"

#define CHANNEL_NOTIFIES 16
#define ENDPOINT_REGIONS 1024

/* Of addresses, or of places if they are a peer's. */
struct region_list {
    struct range *regions;
    size_t count;
    size_t recent; /* the last match, which is tried first */
};

struct die_endpoint {
    struct registered registered;
    uint32_t die;
    struct endpoint_shared *shared;
    struct region_list own;
    struct channel **channels; /* by PE */
};

struct channel {
    struct registered registered;
    struct die_endpoint *endpoint;
    int pe;
    struct context *context;
    struct region_list peers;
    _Atomic uint64_t waited[CHANNEL_NOTIFIES];
};

/* Both are collective, and take the registry's lock themselves. No schedule may be using an
 * endpoint that is destroyed. */
int endpoint_create(uint32_t die, uint64_t *handle, const char *call);
void endpoint_destroy(struct die_endpoint *endpoint, const char *call);

/* ---- With the registry's lock ---- */

int endpoint_register(struct die_endpoint *endpoint, const void *address, size_t bytes);
bool endpoint_holds(struct die_endpoint *endpoint, uint64_t address, size_t bytes);

int channel_open(struct die_endpoint *endpoint, int pe, uint64_t *handle, const char *call);

/* True once the peer has opened its end. */
bool channel_is_ready(const struct channel *channel);

/* Whether the peer has registered its copy of this range. */
bool channel_reaches(struct channel *channel, uint64_t address, size_t bytes, const char *call);

/* ---- Without it ---- */

/* The notify follows the channel's earlier work, and satisfies one wait. */
void channel_notify(struct channel *channel, unsigned index, const char *call);
void channel_await(struct channel *channel, unsigned index, const char *call);

/* Combines `source` into the peer's `dest`, which is aligned to an element. Complete after a quiet,
 * and atomic with respect to other reductions through this endpoint. */
void channel_reduce(struct channel *channel, char *dest, const char *source, size_t bytes,
                    const struct reducer *reducer, const char *call);
