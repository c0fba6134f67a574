/* Answers the requests of one peer. The wire reads and writes a region's memory in place. */
#include "base/error.h"
#include "endpoint/endpoint.h"
#include "endpoint/gpu_copy.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- Replies ---- */

static struct answer *answer_add(struct session *session, const struct link_reply *reply,
                                 size_t room)
{
    size_t bytes = sizeof(struct answer) + room;
    struct answer *answer = pool_take(&session->server->pump.pool, bytes);
    *answer = (struct answer){.reply = *reply, .allocated = bytes};
    LIST_INSERT_HEAD(&session->answers, answer, entry);
    session->answer_count++;
    return answer;
}

static void answer_send(struct session *session, struct answer *answer, size_t part_count)
{
    wire_link_send(session->server->pump.wire, session->link, &answer->reply, sizeof answer->reply,
                   (struct wire_list){.parts = answer->parts, .count = part_count}, answer);
}

void session_reply(struct session *session, const struct link_reply *reply)
{
    answer_send(session, answer_add(session, reply, 0), 0);
}

static void on_sent(void *user, void *cookie)
{
    struct session *session = user;
    struct answer *answer = cookie;
    LIST_REMOVE(answer, entry);
    session->answer_count--;
    pool_give(&session->server->pump.pool, answer, answer->allocated);
}

/* ---- Reads and writes ---- */

static enum refusal copy_request(struct link_request *request, const void *header, size_t bytes)
{
    memset(request, 0, REQUEST_START);
    memcpy(request, header, size_min(bytes, sizeof *request));
    return bytes < REQUEST_START     ? REFUSAL_CUT_SHORT
           : bytes > sizeof *request ? REFUSAL_MALFORMED
                                     : REFUSAL_NONE;
}

static enum refusal find_region(const struct session *session, const struct link_request *request,
                                bool writes, struct shmemx_region **region)
{
    if (!(*region = region_find(session->server, request)))
        return REFUSAL_STALE;
    return writes && !((*region)->descriptor.flags & SHMEMX_REGION_WRITABLE) ? REFUSAL_READ_ONLY
                                                                             : REFUSAL_NONE;
}

/* Fills in the session's parts, and gives their size. */
static enum refusal locate(struct session *session, const struct link_request *request, size_t rest,
                           struct shmemx_region **region, size_t *total)
{
    if (!rest || rest % sizeof(struct remote_range))
        return REFUSAL_CUT_SHORT;
    enum refusal refusal = find_region(session, request, request->kind != REQUEST_READ, region);
    if (refusal)
        return refusal;
    session->part_count = rest / sizeof(struct remote_range);
    *total = 0;
    for (size_t i = 0; i < session->part_count; i++) {
        struct remote_range range = request->ranges[i];
        if (!range_fits(range.offset, range.bytes, (*region)->descriptor.bytes))
            return REFUSAL_OUT_OF_RANGE;
        if (!range.bytes || range.bytes > LINK_BODY_MAX - *total)
            return REFUSAL_MALFORMED;
        session->parts[i] = (struct iovec){(*region)->start + range.offset, range.bytes};
        *total += range.bytes;
    }
    return REFUSAL_NONE;
}

/* Replies, unless it refuses. */
static enum refusal serve_read(struct session *session, const struct link_request *request,
                               size_t rest)
{
    struct shmemx_region *region;
    size_t total;
    enum refusal refusal = locate(session, request, rest, &region, &total);
    if (refusal)
        return refusal;
    size_t count = session->part_count, listed = count * sizeof(struct iovec);
    struct answer *answer =
        answer_add(session, &(struct link_reply){.id = request->id},
                   region->gpu == NO_GPU ? listed : sizeof(struct iovec) + total);
    answer->source = region;
    if (region->gpu == NO_GPU) {
        memcpy(answer->parts, session->parts, listed);
    } else {
        answer->parts[0] = (struct iovec){answer->parts + 1, total};
        if (gpu_copy_gather(region->gpu, answer->parts + 1, session->parts, count))
            answer->reply.refusal = REFUSAL_GPU_FAILED;
        count = !answer->reply.refusal;
    }
    answer_send(session, answer, count);
    return REFUSAL_NONE;
}

static struct wire_list on_scatter(void *user, const void *header, size_t header_bytes,
                                   size_t bytes)
{
    struct session *session = user;
    struct link_request request;
    struct shmemx_region *region = NULL;
    size_t total = 0;
    enum refusal refusal = copy_request(&request, header, header_bytes);
    if (!refusal && request.kind != REQUEST_WRITE)
        refusal = REFUSAL_MALFORMED;
    refusal = refusal ?: locate(session, &request, header_bytes - REQUEST_START, &region, &total);
    if (!refusal && total != bytes)
        refusal = bytes < total ? REFUSAL_CUT_SHORT : REFUSAL_MALFORMED;
    if ((session->refusal = refusal))
        return (struct wire_list){0};
    session->target = region;
    if (region->gpu == NO_GPU)
        return (struct wire_list){session->parts, session->part_count, request.streams};
    session->stage = (struct iovec){pool_take(&session->server->pump.pool, bytes), bytes};
    session->stage_left = session->stage;
    return (struct wire_list){.parts = &session->stage_left, .count = 1};
}

static enum refusal end_write(struct session *session)
{
    void *stage = session->stage.iov_base;
    if (stage && session->target &&
        gpu_copy_scatter(session->target->gpu, stage, session->parts, session->part_count))
        session->refusal = REFUSAL_GPU_FAILED;
    if (stage)
        pool_give(&session->server->pump.pool, stage, session->stage.iov_len);
    session->stage.iov_base = NULL;
    session->target = NULL;
    return session->refusal;
}

bool session_forget(struct session *session, const struct shmemx_region *region)
{
    bool leaves_work = grant_take_back(session, region);
    if (session->target == region) {
        wire_link_discard(session->link);
        session->target = NULL;
        session->refusal = REFUSAL_STALE;
    }
    struct answer *answer;
    LIST_FOREACH (answer, &session->answers, entry) {
        if (answer->source != region)
            continue;
        answer->source = NULL;
        if (wire_link_withdraw(session->server->pump.wire, session->link, answer)) {
            answer->reply.refusal = REFUSAL_STALE;
            answer_send(session, answer, 0);
            leaves_work = true;
        }
    }
    return leaves_work;
}

/* ---- Writes whose data is lent ---- */

static void take_loan(void *user, size_t index)
{
    struct taking *taking = &((struct server *)user)->takings[index];
    const struct session *session = taking->session;
    if (session && !loan_take(taking->loan, session->lender, session->sender, taking->parts,
                              taking->count, taking->bytes))
        taking->reply.refusal = REFUSAL_NOT_TAKEN;
}

static void take_loans(struct server *server)
{
    helper_share(&server->pump.helper, server->taking_count, take_loan, server);
    for (size_t i = 0; i < server->taking_count; i++)
        if (server->takings[i].session)
            session_reply(server->takings[i].session, &server->takings[i].reply);
    server->taking_count = 0;
}

/* Will reply, unless it refuses. */
static enum refusal serve_take(struct session *session, const struct link_request *request,
                               size_t rest)
{
    struct server *server = session->server;
    struct shmemx_region *region;
    size_t total;
    enum refusal refusal = locate(session, request, rest, &region, &total);
    if (refusal)
        return refusal;
    if (!session->loans || request->loan >= LOANS || region->gpu != NO_GPU)
        return REFUSAL_NOT_TAKEN;
    if (server->taking_count == BATCH_MOST)
        take_loans(server);
    struct taking *taking = &server->takings[server->taking_count++];
    taking->session = session;
    taking->loan = &session->loans[request->loan];
    taking->reply = (struct link_reply){.id = request->id};
    taking->count = session->part_count;
    taking->bytes = total;
    memcpy(taking->parts, session->parts, taking->count * sizeof *taking->parts);
    return REFUSAL_NONE;
}

/* ---- Other requests ---- */

static enum refusal serve_atomic(const struct session *session, const struct link_request *request,
                                 uint64_t *old)
{
    const struct word_access *word = &request->word;
    struct shmemx_region *region;
    if ((word->op.bytes != 4 && word->op.bytes != 8) || (unsigned)word->op.kind >= ATOMIC_KINDS)
        return REFUSAL_MALFORMED;
    enum refusal refusal = find_region(session, request, word->op.kind != ATOMIC_FETCH, &region);
    if (refusal)
        return refusal;
    if (!range_fits(word->offset, word->op.bytes, region->descriptor.bytes))
        return REFUSAL_OUT_OF_RANGE;
    if (region->gpu != NO_GPU)
        return REFUSAL_ATOMIC_ON_GPU;
    if ((uintptr_t)(region->start + word->offset) % word->op.bytes)
        return REFUSAL_MISALIGNED;
    *old = atomic_apply(region->start + word->offset, &word->op);
    return REFUSAL_NONE;
}

static enum refusal expect(size_t bytes, size_t wanted)
{
    return bytes < wanted ? REFUSAL_CUT_SHORT : bytes > wanted ? REFUSAL_MALFORMED : REFUSAL_NONE;
}

/* For a request without a body. `rest` is the size of its union. */
static enum refusal serve(struct session *session, const struct link_request *request, size_t rest,
                          struct link_reply *reply)
{
    const struct shmemx_endpoint *endpoint = endpoint_of_server(session->server);
    switch (request->kind) {
    case REQUEST_HELLO:
        if (rest == sizeof request->sender)
            session->sender = request->sender;
        reply->value = endpoint->address.id;
        reply->borrower = session->loans ? getpid() : 0;
        reply->has_card = endpoint->card != NULL;
        return expect(rest, sizeof request->sender);
    case REQUEST_READ: return serve_read(session, request, rest);
    case REQUEST_WRITE: return REFUSAL_CUT_SHORT;
    case REQUEST_TAKE: return serve_take(session, request, rest);
    case REQUEST_ATOMIC:
        return expect(rest, sizeof request->word) ?: serve_atomic(session, request, &reply->value);
    case REQUEST_NOTIFY:
        return inbox_add(session->server, session->sender, request->notification, rest);
    case REQUEST_GRANT:
        return expect(rest, sizeof request->pair) ?: grant_give(session, request, reply);
    case REQUEST_HANG_UP: grant_hang_up(session); return REFUSAL_NONE;
    default: return REFUSAL_MALFORMED;
    }
}

static void on_received(void *user, const void *header, size_t header_bytes, const void *body,
                        size_t bytes)
{
    (void)body;
    struct session *session = user;
    struct link_request request;
    /* A peer that asks and never reads would fill our memory. */
    if (session->answer_count > 2 * REQUESTS_MOST) {
        wire_link_reject(session->link);
        return;
    }
    enum refusal refusal = copy_request(
        &request, header, bytes ? size_min(header_bytes, REQUEST_START) : header_bytes);
    struct link_reply reply = {.id = request.id};
    if (bytes)
        refusal = end_write(session);
    else if (!refusal)
        refusal = serve(session, &request, header_bytes - REQUEST_START, &reply);
    reply.refusal = refusal;
    if (refusal || (request.kind != REQUEST_READ && request.kind != REQUEST_TAKE))
        session_reply(session, &reply);
}

/* ---- Sessions that come and go ---- */

static void *on_accepted(void *user, struct tcp_connection *link)
{
    struct server *server = user;
    struct session *session = calloc(1, sizeof *session);
    if (!session)
        return NULL;
    session->server = server;
    session->link = link;
    /* Another user could have us read a process that it may not read itself, so it has no board. */
    if (wire_link_is_local(link) && (session->lender = wire_link_process(link)))
        session->loans = wire_link_board(link);
    LIST_INSERT_HEAD(&server->sessions, session, entry);
    return session;
}

static void on_lost(void *user, int error, const char *why, bool is_silent)
{
    (void)error, (void)why, (void)is_silent;
    struct session *session = user;
    for (size_t i = 0; i < session->server->taking_count; i++)
        if (session->server->takings[i].session == session)
            session->server->takings[i].session = NULL;
    session->target = NULL;
    end_write(session);
    grant_hang_up(session);
    LIST_REMOVE(session, entry);
    free(session);
}

static bool take_turn(struct pump *pump)
{
    struct server *server = CONTAINER_OF(pump, struct server, pump);
    bool moved = wire_links_progress(pump->wire);
    /* The rest of a batch is usually right behind its first request. */
    for (int i = 0; i < 2 * BATCH_MOST && server->taking_count % BATCH_MOST; i++)
        if (!wire_links_progress(pump->wire))
            break;
    if (server->taking_count)
        take_loans(server);
    return wire_links_flush(pump->wire) || moved;
}

int server_open(struct server *server, struct link_plan plan, struct link_address *address)
{
    static const struct wire_handlers handlers = {
        .received = on_received, .sent = on_sent, .lost = on_lost, .scatter = on_scatter};
    STAILQ_INIT(&server->inbox);
    plan.accepted = on_accepted;
    plan.user = server;
    plan.handlers = &handlers;
    return pump_open(&server->pump, &plan, take_turn, "isomem-serve", address);
}

void server_close(struct server *server)
{
    pump_stop(&server->pump);
    for (struct session *session = LIST_FIRST(&server->sessions), *next; session; session = next) {
        next = LIST_NEXT(session, entry);
        wire_link_close(server->pump.wire, session->link);
        on_lost(session, 0, NULL, false);
    }
    server_free_regions(server);
    inbox_clear(server);
    pump_close(&server->pump);
}
