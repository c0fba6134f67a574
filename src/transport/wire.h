/* A wire carries packets, reliably, in about the order sent: over TCP sockets, or through the UCX
 * plugin. One thread at a time calls it, and its handlers run inside those calls. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The largest body. With its header it fits one TCP segment of UCX. */
#define WIRE_BODY_MAX ((size_t)255 << 10)
#define WIRE_HEADER_MAX 256
#define WIRE_TEXT_MAX 400

struct wire;
struct wire_plan;

struct wire_handlers {
    /* Neither pointer is aligned, and neither outlives the call. */
    void (*received)(void *user, const void *header, size_t header_bytes, const void *body,
                     size_t bytes);
    /* The buffers of this send are free. */
    void (*sent)(void *user, void *cookie);
    void (*lost)(void *user, int pe, const char *why);
    /* A wire may ask this when it has a header, before the body. It then receives the body at the
     * address given, unless that is NULL, and passes the same address to `received`. */
    void *(*destination)(void *user, const void *header, size_t header_bytes, size_t bytes);
};

struct wire_message {
    int pe;
    const void *address; /* used to connect, the first time */
    const void *header, *body;
    size_t header_bytes, bytes;
    void *cookie;
    bool more; /* the next call sends to the same PE, so this one need not start */
};

struct wire_operations {
    /* The plugin's entry. Returns NULL and fills in `why` if it fails. With no PEs it opens no
     * port, and can only describe itself. */
    struct wire *(*open)(const struct wire_plan *plan, char why[WIRE_TEXT_MAX]);
    void (*close)(struct wire *wire);
    const void *(*address)(const struct wire *wire, size_t *bytes);
    /* Never waits. */
    void (*send)(struct wire *wire, const struct wire_message *message);
    /* Returns true if anything happened. */
    bool (*progress)(struct wire *wire);
    /* Returns a descriptor that becomes readable when there is work, or -1 if there is some now. */
    int (*arm)(struct wire *wire);
    /* For UCX: the version, and the transports on offer. */
    void (*describe)(const struct wire *wire, char text[WIRE_TEXT_MAX]);
    const struct rdma_operations *rdma; /* only UCX has these */
};

struct wire_plan {
    int pe, npes;
    bool loopback; /* all PEs are on this machine */
    const struct wire_handlers *handlers;
    void *user;
    /* For plain TCP: the settings ISOMEM_NETWORK and ISOMEM_LINK_TIMEOUT. */
    const char *interface;
    int64_t link_timeout;
    const struct settings *settings; /* for UCX */
};

/* These return 0, or -errno with an error text. The caller closes a wire that is not NULL. */
int wire_tcp_open(const struct wire_plan *plan, const struct wire_operations **operations,
                  struct wire **wire);
int wire_ucx_open(const struct wire_plan *plan, const struct wire_operations **operations,
                  struct wire **wire);
