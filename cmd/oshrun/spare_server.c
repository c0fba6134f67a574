#include "spare_server.h"

#include "base/error.h"
#include "membership/spares.h"

#include <string.h>
#include <sys/socket.h>

/* Spares that are kept ready. More are started when they are wanted. */
#define WAITING_LEAST 1

enum spare_state {
    SPARE_STARTING,
    SPARE_WAITING,
    SPARE_GRANTED, /* a candidate is about to place it */
    SPARE_JOINING, /* it comes back if that start fails */
    SPARE_USED,
    SPARE_GONE,
};

struct spare {
    enum spare_state state;
    struct listener_connection *connection;
    const struct listener_connection
        *taker;     /* the candidate that it was granted to last, or NULL */
    bool is_placed; /* by that one */
    struct contact contact;
};

struct spare_server {
    struct listener *listener;
    struct spare_events events;
    int npes, most, started;
    bool has_failed; /* a spare has ended by itself, so others are started only when wanted */
    struct spare spares[];
};

#define FOR_SPARES(spare, server)                                                                  \
    for (struct spare *spare = (server)->spares; spare < (server)->spares + (server)->started;     \
         spare++)

static int count_in(struct spare_server *server, enum spare_state first, enum spare_state last)
{
    int count = 0;
    FOR_SPARES(spare, server)
    count += spare->state >= first && spare->state <= last;
    return count;
}

static void start_enough(struct spare_server *server, int least)
{
    while (server->started < server->most &&
           count_in(server, SPARE_STARTING, SPARE_JOINING) < least)
        if (server->events.start(server->events.user, server->started))
            server->started++;
        else
            server->most = server->started;
}

static void grant(struct spare_server *server, const struct listener_connection *taker,
                  struct notice request)
{
    start_enough(server, request.value);
    int waiting = count_in(server, SPARE_WAITING, SPARE_WAITING), granted = 0;
    bool waits = request.flags & WANTED_MAY_WAIT && waiting < request.value &&
                 count_in(server, SPARE_STARTING, SPARE_JOINING) > waiting;
    struct contact first = {0};
    FOR_SPARES(spare, server)
    {
        if (waits || spare->state != SPARE_WAITING || granted == request.value)
            continue;
        first = granted++ ? first : spare->contact;
        spare->state = SPARE_GRANTED;
        spare->taker = taker;
        spare->is_placed = false;
    }
    notice_send(taker->socket,
                (struct notice){NOTICE_GRANTED, waits ? -1 : granted, 0, sizeof first}, &first);
}

static void place(struct spare_server *server, const struct listener_connection *taker,
                  struct notice header, const char *body)
{
    struct pe_assignment placement;
    memcpy(&placement, body, sizeof placement);
    FOR_SPARES(spare, server)
    {
        if (spare->taker != taker || spare->is_placed)
            continue;
        spare->is_placed = true;
        if (spare->state == SPARE_GRANTED) {
            spare->state = SPARE_JOINING;
            notice_send(spare->connection->socket, header, body);
            server->events.placed(server->events.user, (int)(spare - server->spares), placement.pe);
        }
        return;
    }
}

/* Its candidate learns that nobody needs to wait for this spare to join. */
static void hang_up(struct spare *spare, enum spare_state state)
{
    if (spare->taker)
        shutdown(spare->taker->socket, SHUT_WR);
    spare->connection = NULL;
    spare->state = state;
}

static void on_hello(void *user, struct listener_connection *connection,
                     const struct hub_hello *hello)
{
    struct spare_server *server = user;
    int64_t number = (int64_t)hello->pe - server->npes;
    if (number < 0)
        return;
    if (number >= server->started || server->spares[number].state != SPARE_STARTING ||
        server->spares[number].connection) {
        listener_drop(server->listener, connection);
        return;
    }
    connection->owner = &server->spares[number];
    server->spares[number].connection = connection;
}

static void on_message(void *user, struct listener_connection *connection, struct notice header,
                       const char *body)
{
    struct spare_server *server = user;
    struct spare *spare = connection->owner;
    if (spare && header.type == NOTICE_SPARE && header.length == sizeof spare->contact &&
        spare->state != SPARE_GONE) {
        memcpy(&spare->contact, body, sizeof spare->contact);
        spare->state = SPARE_WAITING;
    } else if (spare && header.type == NOTICE_REFUSE) {
        hang_up(spare, SPARE_GONE);
        listener_drop(server->listener, connection);
    } else if (!spare && header.type == NOTICE_WANTED) {
        grant(server, connection, header);
    } else if (!spare && header.type == NOTICE_PLACEMENT &&
               header.length == sizeof(struct pe_assignment)) {
        place(server, connection, header, body);
    }
}

static void on_lost(void *user, struct listener_connection *connection, int reason)
{
    (void)reason;
    struct spare_server *server = user;
    FOR_SPARES(spare, server)
    {
        if (spare->connection == connection) {
            hang_up(spare, spare->state == SPARE_JOINING ? SPARE_USED : SPARE_GONE);
        } else if (spare->taker == connection) {
            spare->taker = NULL;
            spare->state = spare->state == SPARE_GRANTED ? SPARE_WAITING : spare->state;
        }
    }
}

int spare_server_open(struct spare_server **opened, const char *launcher, int npes, int most,
                      struct spare_events events)
{
    struct address address = spares_address(launcher);
    struct listener *listener;
    int status = listener_open(&listener, &(struct listener_options){&address, "", 0});
    if (status)
        return status;
    struct spare_server *server = *opened =
        error_calloc(1, sizeof *server + (size_t)most * sizeof *server->spares, "oshrun");
    *server = (struct spare_server){listener, events, npes, .most = most};
    return 0;
}

int spare_server_descriptor(const struct spare_server *server)
{
    return listener_descriptor(server->listener);
}

void spare_server_serve(struct spare_server *server)
{
    static const struct listener_handlers handlers = {on_hello, on_message, on_lost};
    listener_serve(server->listener, &handlers, server);
    start_enough(server, server->has_failed ? 0 : WAITING_LEAST);
}

bool spare_server_is_pe(const struct spare_server *server, int spare)
{
    return server->spares[spare].state == SPARE_JOINING ||
           server->spares[spare].state == SPARE_USED;
}

void spare_server_note_exit(struct spare_server *server, int spare)
{
    server->has_failed |= !spare_server_is_pe(server, spare);
    server->spares[spare].state = SPARE_GONE;
}
