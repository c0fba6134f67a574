/* The bytes that programs hand to each other: an endpoint's address, and a region's descriptor. */
#pragma once

#include "transport/wire_link.h"

/* It also stands for the packets of protocol.h. */
#define FORMAT_VERSION 1

struct stamp {
    char name[6];
    uint16_t version;
    uint64_t checksum; /* of all that follows */
};

struct endpoint_address {
    struct stamp stamp;
    uint64_t id;
    struct link_address link;
};

#define REGION_ON_GPU 2

struct descriptor {
    struct stamp stamp;
    uint64_t owner, key, bytes;
    uint32_t slot, flags;
    uint64_t start, seal_address; /* in the owner's process */
};

/* What the owner keeps at the seal's address until it revokes the region. */
static inline uint64_t descriptor_seal(const struct descriptor *descriptor)
{
    return ~descriptor->stamp.checksum | 1;
}

void endpoint_address_stamp(struct endpoint_address *address);
void descriptor_stamp(struct descriptor *descriptor);

/* These return 0, or -EINVAL with an error text. */
int endpoint_address_parse(const void *data, size_t bytes, struct endpoint_address *address);
int descriptor_parse(const void *data, size_t bytes, struct descriptor *descriptor);
