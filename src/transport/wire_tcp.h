/* The wire as plain TCP sockets. Unlike UCX's, it receives a body straight into its destination,
 * and polls a busy connection with one system call instead of two.
 *
 *   wire_tcp.c         makes, accepts, polls and closes connections
 *   wire_tcp_stream.c  writes and reads the frames of one connection
 *   wire_link.c        adds connections that belong to no job */
#pragma once

#include "base/clock.h"
#include "base/pool.h"
#include "transport/ring.h"
#include "transport/wire_link.h"

#include <sys/queue.h>

/* A read takes this much beyond the body in progress. A frame that fits is handled in place. */
#define READ_AHEAD (17 * KIB)

/* The program may close a socket of ours. A write then fails, unless the program has meanwhile got
 * the same number for a socket of its own, which takes hundreds of system calls. Asking before
 * every write would cost a twentieth of a round trip, so an answer is trusted for this long. */
#define OWNERSHIP_TRUSTED (20 * MICROSECOND)

struct tcp_hello {
    uint64_t secret; /* the listener's */
    uint64_t pe;
};

/* A frame is this, the header and the body. */
struct prefix {
    uint32_t header_bytes, bytes;
};

struct tcp_frame {
    STAILQ_ENTRY(tcp_frame) entry;
    struct prefix prefix;
    struct iovec parts[3]; /* what is left to write */
    struct wire_list list; /* and then this */
    char *copy;            /* of a body that was withdrawn */
    void *cookie;          /* NULL for a hello */
};

struct tcp_connection {
    TAILQ_ENTRY(tcp_connection) entry;
    int socket;
    int64_t owned_at; /* when the descriptor was last seen to be ours */
    int pe;           /* negative until its hello has come */
    const struct wire_handlers *handlers;
    void *user;
    struct tcp_hello hello;
    STAILQ_HEAD(, tcp_frame) frames;
    /* For one that we make: where to, and when we give up. The deadline is 0 once it is made. */
    union ip_address callee;
    int64_t deadline;
    int write_error;  /* with which a write has found that the other side has closed */
    bool awaits_room; /* epoll reports when the socket can be written */
    bool is_retired;  /* closes once its frames are written */

    /* For links. */
    struct link_ring *ring; /* carries the frames in place of the socket */
    TAILQ_ENTRY(tcp_connection) awake_entry, unflushed_entry;
    unsigned idle_polls;
    bool is_local, is_awake, is_unflushed, is_rejected;

    /* The body that is arriving: how much is missing, and where that goes. */
    size_t body_bytes, body_due;
    struct wire_list list;
    struct iovec only_part;
    char *body; /* NULL for a link */
    bool owns_body;
    /* The start of a frame that has not arrived whole, up to the end of its header. */
    size_t start_bytes;
    char start[];
};

TAILQ_HEAD(connections, tcp_connection);

struct wire {
    struct wire_plan plan;
    struct tcp_address address;
    struct link_set *links; /* NULL in a job */
    size_t header_most, body_most;
    int listener, local_listener, epoll, timer;
    bool cannot_accept; /* there was no descriptor for a link, so it is tried at every poll */
    struct connections known, strangers;
    struct connections closed; /* freed when no epoll event can name them */
    int stranger_count, calling_count;
    struct tcp_route {
        struct tcp_connection *connection; /* the one that we send on */
        bool is_lost;
    } * routes;
    /* The connection of the latest arrivals, and how many it has had in a row. While it is hot, we
     * read it at every poll, and epoll does not watch it. */
    struct tcp_connection *latest;
    unsigned streak, polls;
    bool is_hot;
    struct pool pool;
    char buffer[sizeof(struct prefix) + LINK_HEADER_MAX + READ_AHEAD];
};

static inline size_t list_bytes(const struct wire_list *list)
{
    size_t bytes = 0;
    for (size_t i = 0; i < list->count; i++)
        bytes += list->parts[i].iov_len;
    return bytes;
}

/* These return 0, or -errno with an error text. The wire must be closed even then. */
int tcp_create(const struct wire_plan *plan, struct wire **wire);
int tcp_listen(struct wire *wire, struct port_range ports);
int tcp_watch_listener(struct wire *wire, int listener);

void tcp_close(struct wire *wire);
bool tcp_progress(struct wire *wire);
int tcp_arm(struct wire *wire, bool *needs_polls);

/* Starts or stops the checks for silence. */
void tcp_run_timer(struct wire *wire, bool runs);

struct tcp_connection *tcp_connection_add(struct wire *wire, int socket, int pe);

/* Starts a connection, with its hello. Returns 0 or -errno. */
int tcp_call(struct wire *wire, int pe, const struct tcp_address *address,
             struct tcp_connection **connection);

/* Has epoll report when the socket can be written, or no longer. */
void tcp_await_room(struct wire *wire, struct tcp_connection *connection, bool awaits);

/* The connection's memory stays valid until the end of the next poll. */
void tcp_connection_close(struct wire *wire, struct tcp_connection *connection);

/* Closes it too. `error` is an errno, or 0 if the other side has closed it. */
void tcp_connection_fail(struct wire *wire, struct tcp_connection *connection, int error);

/* Notes that a connection of ours is made, or given up. */
static inline void tcp_end_call(struct wire *wire, struct tcp_connection *connection)
{
    wire->calling_count -= connection->deadline != 0;
    connection->deadline = 0;
}

/* Ends the job if the program has closed the socket. Asks only if the last answer has this age. */
void tcp_check_ownership(struct tcp_connection *connection, int64_t age);

/* Queues a frame, which the caller fills in. */
struct tcp_frame *tcp_frame_add(struct wire *wire, struct tcp_connection *connection);

/* Frees the first frame, and reports it as sent. */
void tcp_frame_end(struct wire *wire, struct tcp_connection *connection);

/* Writes once. What is left goes out when epoll finds room, in turns with what we receive. */
void tcp_write(struct wire *wire, struct tcp_connection *connection);

/* Reads what has arrived, up to about one frame. Returns true if anything happened. */
bool tcp_read(struct wire *wire, struct tcp_connection *connection);

/* ---- What links do in place of a job's connections ---- */

/* Returns true once a local caller has shown the secret and a ring. It closes one that does not. */
bool link_take_local_hello(struct wire *wire, struct tcp_connection *link);
void link_accept(struct wire *wire, struct tcp_connection *link);
void link_serve_ring(struct wire *wire, struct tcp_connection *link);
void link_fail(struct wire *wire, struct tcp_connection *link, int error);
void link_review_timer(struct wire *wire);
