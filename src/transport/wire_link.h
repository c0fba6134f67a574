/* The socket wire for processes that share no job. There are no PEs: a link is one connection,
 * which either side may close, and whose loss concerns nobody else. Between the processes of a
 * machine, its frames go through shared memory.
 *
 * One thread at a time calls it. A link's handlers may send, withdraw, discard and reject. */
#pragma once

#include "transport/ring.h"
#include "transport/wire.h"

#define LINK_HEADER_MAX (4 * KIB + 64)
#define LINK_BODY_MAX MIB
#define LINK_PARTS_MAX 256
#define LINK_BOARD_BYTES RING_BOARD_BYTES

struct tcp_connection;

/* Whoever has all of it can connect. */
struct link_address {
    uint64_t secret;
    uint64_t machine;
    union ip_address socket; /* unknown if it has no port */
    uint32_t takes_local_calls;
};

struct link_plan {
    union ip_address own_address; /* unknown for no port */
    struct port_range ports;
    bool shares_memory;
    int64_t link_timeout;
    /* A caller has shown the secret. Returns what its handlers get as `user`, or NULL to refuse. */
    void *(*accepted)(void *user, struct tcp_connection *link);
    void *user;
    /* Links have `scatter` and no `destination`. In place of a PE, `lost` gets an errno, which is 0
     * if the other side has closed the link. `why` is NULL unless a call has failed. */
    const struct wire_handlers *handlers;
};

/* Returns 0, or -errno with an error text. The caller closes a wire that is not NULL. Without a
 * place for its address, the wire only makes calls. */
int wire_links_open(const struct link_plan *plan, struct wire **wire, struct link_address *address);

/* Its links must have been closed. */
void wire_links_close(struct wire *wire);

/* As those of struct wire_operations. */
bool wire_links_progress(struct wire *wire);
int wire_links_arm(struct wire *wire, bool *needs_polls);

/* Starts to write what was sent. Returns true if there was anything. */
bool wire_links_flush(struct wire *wire);

/* Starts to connect. Returns 0, or -errno with an error text. */
int wire_link_call(struct wire *wire, const struct link_address *address,
                   const struct wire_handlers *handlers, void *user, struct tcp_connection **link);

/* Reports the link's frames as sent, and calls no other handler. */
void wire_link_close(struct wire *wire, struct tcp_connection *link);

bool wire_link_is_local(const struct tcp_connection *link);

/* The process at the other end of a local link, or 0 if it has no number here. */
pid_t wire_link_process(const struct tcp_connection *link);

/* Memory that both ends of a local link share. It is NULL unless they are of the same user. */
void *wire_link_board(const struct tcp_connection *link);

/* Queues a frame until the next flush. The wire uses up the body's list. */
void wire_link_send(struct wire *wire, struct tcp_connection *link, const void *header,
                    size_t header_bytes, struct wire_list body, void *cookie);

/* Makes the wire let go of a frame's body. Returns true if none of the frame was written, and it is
 * then forgotten. Otherwise its rest goes out from a copy, and it is reported as sent. */
bool wire_link_withdraw(struct wire *wire, struct tcp_connection *link, void *cookie);

/* Drops the rest of the body that is arriving. Its frame is still reported as received. */
void wire_link_discard(struct tcp_connection *link);

/* For a handler that was given nonsense. Nothing more is received, and the link is lost. */
void wire_link_reject(struct tcp_connection *link);
