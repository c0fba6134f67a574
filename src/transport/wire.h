/* A wire carries packets, reliably, in about the order sent: over TCP sockets, or through the UCX
 * plugin. One thread at a time calls it, and its handlers run inside those calls. */
#pragma once

#include "transport/transport.h"

#include <errno.h>
#include <sys/uio.h>

/* The largest body. With its header it fits one TCP segment of UCX. */
#define WIRE_BODY_MAX TRANSPORT_BODY_MAX
#define WIRE_HEADER_MAX 256
#define WIRE_TEXT_MAX 400

/* The error of a wire that would use RDMA if `ulimit -l` were higher. */
#define WIRE_LACKS_LOCKED_MEMORY ENOBUFS

enum wire_kind {
    WIRE_TCP,
    WIRE_UCX,      /* on whatever UCX offers, which includes its own TCP */
    WIRE_UCX_RDMA, /* on an RDMA device, or not at all */
};

/* The address of a wire over TCP sockets. */
struct tcp_address {
    union ip_address socket;
    uint64_t secret;
};

struct wire;
struct wire_plan;

/* The parts of memory in which a body lies. None of them is empty. */
struct wire_list {
    struct iovec *parts;
    size_t count;
    bool streams; /* they belong to a transfer that would only flush the caches */
};

struct wire_handlers {
    /* Neither pointer is aligned, and neither outlives the call. */
    void (*received)(void *user, const void *header, size_t header_bytes, const void *body,
                     size_t bytes);
    /* The buffers of this send are free. */
    void (*sent)(void *user, void *cookie);
    /* `why` ends with the remedy. `is_silent` says that its machine does not answer. No better
     * reason can then come, as it can if the PE has died, or left with the end of the job. */
    void (*lost)(void *user, int pe, const char *why, bool is_silent);
    /* A wire may ask this when it has a header, before the body. It then receives the body at the
     * address given, unless that is NULL, and passes the same address to `received`. */
    void *(*destination)(void *user, const void *header, size_t header_bytes, size_t bytes);
    /* Only for links (wire_link.h), which ask it for every body, and pass none to `received`. The
     * wire uses the list up. An empty one drops the body. */
    struct wire_list (*scatter)(void *user, const void *header, size_t header_bytes, size_t bytes);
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
    /* The plugin's entry. Returns 0, or -errno and fills in `why`. With no PEs it opens no port,
     * and can only describe itself. */
    int (*open)(const struct wire_plan *plan, struct wire **wire, char why[WIRE_TEXT_MAX]);
    void (*close)(struct wire *wire);
    const void *(*address)(const struct wire *wire, size_t *bytes);
    /* Never waits. */
    void (*send)(struct wire *wire, const struct wire_message *message);
    /* Returns true if anything happened. */
    bool (*progress)(struct wire *wire);
    /* Returns a descriptor that becomes readable when there is work, or -1 if there is some now. It
     * sets `needs_polls` if work may also come without that. */
    int (*arm)(struct wire *wire, bool *needs_polls);
    /* For UCX: the version, and the transports on offer. */
    void (*describe)(const struct wire *wire, char text[WIRE_TEXT_MAX]);
    /* For UCX: true if it may abort the process when a connection breaks while it is being made. */
    bool (*is_fragile)(void);
    const struct rdma_operations *rdma; /* only UCX has these */
};

struct wire_plan {
    int pe, npes;
    enum wire_kind kind;
    const struct wire_handlers *handlers;
    void *user;
    union ip_address own_address;
    int64_t link_timeout;
    bool returns_errors; /* the process is to go on after a connection has broken */
    const struct settings *settings;
    char interface[IF_NAMESIZE]; /* of our own address; wire_ucx_open() fills it in */
};

/* These return 0, or -errno with an error text. The caller closes a wire that is not NULL. */
int wire_tcp_open(const struct wire_plan *plan, const struct wire_operations **operations,
                  struct wire **wire);
int wire_ucx_open(const struct wire_plan *plan, const struct wire_operations **operations,
                  struct wire **wire);
