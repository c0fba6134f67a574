#include "message/isolation.h"

#include "message/farewell.h"
#include "message/protocol.h"

#include <stdio.h>
#include <stdlib.h>

/* A transfer that has begun goes on whatever the other PE's program does, unless that is stopped.
 */
#define DRAIN_TIME (5 * SECOND)
/* Other traffic must not keep a call that only asks for the status. */
#define LISTEN_ROUNDS 256

_Static_assert(!offsetof(struct isolation, scope), "a pointer to one is a pointer to the other");

static struct isolation *find_in(struct isolation *first, uint64_t key)
{
    while (first && first->key != key)
        first = LIST_NEXT(first, entry);
    return first;
}

bool isolation_has_failed(const struct messages *messages, uint64_t key)
{
    return find_in(LIST_FIRST(&messages->failed), key);
}

static int fail_scope(struct wait_scope *scope, int code, const char *call, const char *text)
{
    struct isolation *isolation = (struct isolation *)scope;
    int status = messages_lock(isolation->messages);
    if (status)
        return status;
    status = isolation_fail(isolation, code, call, text);
    messages_unlock(isolation->messages);
    return status;
}

static struct isolation *add(struct messages *messages, uint64_t key)
{
    struct isolation *isolation = error_calloc(1, sizeof *isolation, "isolate");
    *isolation = (struct isolation){{.fail = fail_scope}, messages, .key = key};
    LIST_INSERT_HEAD(&messages->isolated, isolation, entry);
    return isolation;
}

struct isolation *isolation_enter(struct messages *messages, uint64_t key, const int *pes, int size,
                                  int64_t timeout)
{
    if (messages_lock(messages))
        return NULL;
    struct isolation *isolation = find_in(LIST_FIRST(&messages->failed), key) ?: add(messages, key);
    isolation->pes = pes;
    isolation->size = size;
    isolation->scope.timeout = timeout;
    messages_unlock(messages);
    return isolation;
}

void isolation_leave(struct isolation *isolation)
{
    mutex_lock(&isolation->messages->lock);
    isolation->pes = NULL;
    isolation->size = 0;
    mutex_unlock(&isolation->messages->lock);
}

void isolation_listen(struct isolation *isolation)
{
    for (int rounds = LISTEN_ROUNDS; rounds && !isolation->scope.status; rounds--)
        if (!messages_progress(isolation->messages))
            return;
}

int isolation_meet(struct isolation *isolation)
{
    int status = isolation_status(isolation);
    if (status && !isolation->was_seen)
        isolation->was_met = true;
    return status;
}

/* ---- Failing ---- */

static void record(struct isolation *isolation, int code, const char *text, size_t bytes)
{
    struct messages *messages = isolation->messages;
    isolation->text = error_calloc(bytes + 1, 1, "isolate");
    if (bytes)
        memcpy(isolation->text, text, bytes);
    isolation->scope.status = -code;
    LIST_REMOVE(isolation, entry);
    LIST_INSERT_HEAD(&messages->failed, isolation, entry);
    receive_drop_held(messages, isolation->key);
    doorbell_ring_surely(messages->instance->policy.doorbell);
}

int isolation_fail(struct isolation *isolation, int code, const char *call, const char *text)
{
    struct messages *messages = isolation->messages;
    if (isolation->scope.status)
        return isolation->scope.status;
    char line[ERROR_TEXT_MAX];
    snprintf(line, sizeof line, "PE %d: %s: %.900s", messages->instance->pe, call, text);
    record(isolation, code, line, strlen(line));
    for (const int *pe = isolation->pes; pe && pe < isolation->pes + isolation->size; pe++) {
        if (*pe == messages->instance->pe)
            continue;
        struct correspondent *to = correspondent_of(messages, *pe);
        to->needs_flush = true;
        wire_send_copy(messages, to, &(struct header){PACKET_FAILED, code, .key = isolation->key},
                       line, strlen(line));
    }
    return -code;
}

bool isolation_on_packet(struct messages *messages, const struct transport_packet *packet)
{
    const struct header *header = packet->header;
    if (header->tag < 1 || header->tag > ERRNO_MOST || packet->bytes >= ERROR_TEXT_MAX)
        return false;
    if (!isolation_has_failed(messages, header->key))
        record(find_in(LIST_FIRST(&messages->isolated), header->key) ?: add(messages, header->key),
               header->tag, packet->body, packet->bytes);
    return true;
}

bool isolation_abandon(struct isolation *isolation, struct message *message, bool is_send)
{
    struct messages *messages = isolation->messages;
    /* A send that is cut completes by itself. */
    if (farewell_is_final(messages, message->pe))
        return !is_send && farewell_cut_receive(messages, message);
    if (is_send ? send_abandon(messages, message) : message_cancel(messages, message))
        return true;
    isolation->drain_deadline = isolation->drain_deadline ?: clock_deadline(DRAIN_TIME);
    if (clock_now() > isolation->drain_deadline)
        failure_raise(messages->instance, ETIME, "message",
                      "a team has failed (%.600s), and a transfer of it with PE %d has not ended "
                      "within %d s; that PE may be stopped",
                      isolation->text, message->pe, (int)(DRAIN_TIME / SECOND));
    return false;
}

/* ---- Closing ---- */

static void free_all(struct isolation *first)
{
    for (struct isolation *isolation = first, *next; isolation; isolation = next) {
        next = LIST_NEXT(isolation, entry);
        if (isolation->was_met && !isolation->was_seen)
            error_warn("team",
                       "a team has failed, and the program never asked why, so its results may be "
                       "wrong (%.700s); check shmemx_team_status()",
                       isolation->text);
        free(isolation->text);
        free(isolation);
    }
}

void isolations_close(struct messages *messages)
{
    free_all(LIST_FIRST(&messages->isolated));
    free_all(LIST_FIRST(&messages->failed));
}
