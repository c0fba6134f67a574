#include "base/error.h"
#include "transport/post.h"

#include <stdio.h>
#include <stdlib.h>

/* Takes the lock, once the backlog leaves room. */
static struct peer *enter(struct remote *remote, int pe, const char *call)
{
    if (UNLIKELY(remote->backlog > BACKLOG_MOST)) {
        struct wait wait = wait_begin(remote->plan.policy, call);
        WAIT_UNTIL(&wait, remote->backlog <= BACKLOG_MOST);
    }
    pthread_mutex_lock(&remote->lock);
    return post_peer(remote, pe);
}

static void leave(struct remote *remote)
{
    if (!STAILQ_EMPTY(&remote->outbox))
        post_dispatch(remote);
    pthread_mutex_unlock(&remote->lock);
    if (UNLIKELY(remote->state == THREAD_SLEEPS))
        progress_remind(remote);
}

static uint64_t issue(struct remote *remote, struct peer *peer, struct record record,
                      const void *data, _Atomic int *unsent)
{
    post_record(remote, peer, record, data, unsent);
    if (!peer->is_open)
        LIST_INSERT_HEAD(&remote->open, peer, open);
    peer->is_open = true;
    return ++peer->issued;
}

static uint64_t ask(struct remote *remote, struct peer *peer, struct record record,
                    const void *data, void *dest)
{
    struct question *question = error_calloc(1, sizeof *question, "network");
    question->dest = dest;
    question->bytes = record.size;
    question->ticket = peer->asked = issue(remote, peer, record, data, NULL);
    STAILQ_INSERT_TAIL(&peer->questions, question, entry);
    remote->backlog += QUESTION_COST + record.size;
    return question->ticket;
}

static void await_ticket(struct remote *remote, const struct peer *peer, uint64_t ticket,
                         const char *call)
{
    /* Pairs with the release in inbox.c. */
    struct wait wait = wait_begin(remote->plan.policy, call);
    WAIT_UNTIL(&wait, atomic_load_explicit(&peer->completed, memory_order_acquire) >= ticket);
}

void remote_await_sent(struct remote *remote, const _Atomic int *unsent, const char *call)
{
    struct wait wait = wait_begin(remote->plan.policy, call);
    WAIT_UNTIL(&wait, !*unsent);
}

/* Pieces are equal, so that none is small, and hold whole elements of any type. */
static uint32_t piece_of(size_t left)
{
    if (LIKELY(left <= WIRE_BODY_MAX))
        return (uint32_t)left;
    return (uint32_t)size_round_up(left / size_divide_up(left, WIRE_BODY_MAX), CACHE_LINE);
}

static struct record atomic_record(uint64_t symaddr, const struct atomic_op *op, bool fetches,
                                   int pe, const char *call)
{
    if (UNLIKELY(symaddr & (op->bytes - 1)))
        error_fatal(call, "the word is not aligned to its %u bytes, which PE %d's machine requires",
                    op->bytes, pe);
    return (struct record){symaddr, op->bytes, fetches ? RECORD_FETCH : RECORD_ATOMIC,
                           (uint16_t)op->kind};
}

/* `signal` follows the last piece, unless its kind is 0. */
ALWAYS_INLINE void put(struct remote *remote, int pe, uint64_t symaddr, const char *source,
                       size_t bytes, struct record signal, uint64_t value, bool blocking,
                       const char *call)
{
    _Atomic int unsent = 0;
    bool sent = false;
    for (size_t done = 0; done < bytes;) {
        struct record record = {symaddr + done, piece_of(bytes - done), RECORD_PUT, 0};
        struct peer *peer = enter(remote, pe, call);
        issue(remote, peer, record, source + done, blocking ? &unsent : NULL);
        done += record.size;
        if (signal.kind && done == bytes)
            post_signal(remote, peer, signal, value);
        sent |= !STAILQ_EMPTY(&remote->outbox);
        leave(remote);
    }
    /* PEs that exchange data in bulk may never wait. Waking the thread for each packet then costs
     * more than looking ourselves (bench/workloads: matmul_allreduce). */
    if (sent)
        progress_listen(remote);
    if (unsent)
        remote_await_sent(remote, &unsent, call);
}

void remote_put(struct remote *remote, int pe, uint64_t symaddr, const void *source, size_t bytes,
                bool blocking, const char *call)
{
    put(remote, pe, symaddr, source, bytes, (struct record){0}, 0, blocking, call);
}

void remote_put_signal(struct remote *remote, int pe, uint64_t symaddr, const void *source,
                       size_t bytes, uint64_t word, const struct atomic_op *op, bool blocking,
                       const char *call)
{
    if (bytes)
        put(remote, pe, symaddr, source, bytes, atomic_record(word, op, false, pe, call), op->value,
            blocking, call);
    else
        remote_atomic(remote, pe, word, op, NULL, false, call);
}

void remote_get(struct remote *remote, int pe, uint64_t symaddr, void *dest, size_t bytes,
                bool blocking, const char *call)
{
    for (size_t done = 0; done < bytes;) {
        struct record record = {symaddr + done, piece_of(bytes - done), RECORD_GET, 0};
        struct peer *peer = enter(remote, pe, call);
        uint64_t ticket = ask(remote, peer, record, NULL, (char *)dest + done);
        done += record.size;
        if (done == bytes && (blocking || bytes > COALESCE_MOST))
            post_seal_all(remote);
        leave(remote);
        if (done == bytes && blocking)
            await_ticket(remote, peer, ticket, call);
    }
}

void remote_atomic(struct remote *remote, int pe, uint64_t symaddr, const struct atomic_op *op,
                   void *fetched, bool blocking, const char *call)
{
    struct record record = atomic_record(symaddr, op, fetched, pe, call);
    uint64_t operands[] = {op->value, op->expected};
    struct peer *peer = enter(remote, pe, call);
    uint64_t ticket = fetched ? ask(remote, peer, record, operands, fetched)
                              : issue(remote, peer, record, operands, NULL);
    if (fetched && blocking)
        post_seal_all(remote);
    leave(remote);
    if (fetched && blocking)
        await_ticket(remote, peer, ticket, call);
}

void remote_quiet(struct remote *remote, int pe, const char *call)
{
    struct goal {
        const struct peer *peer;
        uint64_t ticket;
    } few[16], *goals = few;
    size_t count = 0, open = 0;
    struct peer *peer;
    pthread_mutex_lock(&remote->lock);
    LIST_FOREACH (peer, &remote->open, open)
        open++;
    if (open > COUNT_OF(few))
        goals = error_calloc(open, sizeof *goals, call);
    LIST_FOREACH (peer, &remote->open, open) {
        if (pe != REMOTE_ALL && pe != peer->pe)
            continue;
        if (peer->asked != peer->issued)
            ask(remote, peer, (struct record){.kind = RECORD_FLUSH}, NULL, NULL);
        goals[count++] = (struct goal){peer, peer->issued};
    }
    post_seal_all(remote);
    leave(remote);
    for (size_t i = 0; i < count; i++)
        await_ticket(remote, goals[i].peer, goals[i].ticket, call);
    if (goals != few)
        free(goals);
}

void remote_flush(struct remote *remote)
{
    if (!atomic_load_explicit(&remote->holding, memory_order_relaxed))
        return;
    pthread_mutex_lock(&remote->lock);
    post_seal_all(remote);
    leave(remote);
}

void remote_send(struct remote *remote, int pe, uint64_t key, const void *data, size_t bytes,
                 _Atomic int *unsent, const char *call)
{
    size_t done = 0;
    do {
        struct record record = {key, piece_of(bytes - done), RECORD_LETTER, 0};
        struct peer *peer = enter(remote, pe, call);
        post_record(remote, peer, record, done ? (const char *)data + done : data, unsent);
        post_seal(remote, peer);
        leave(remote);
        done += record.size;
    } while (done < bytes);
}

static const void *sender_describe(const void *subject, char *text, size_t room)
{
    snprintf(text, room, "nothing has come from PE %d, on another machine", *(const int *)subject);
    return NULL;
}

void remote_receive(struct remote *remote, int pe, uint64_t key, size_t bytes, letter_reader *read,
                    void *user, const char *call)
{
    struct reader reader = {.key = key, .bytes = bytes, .read = read, .user = user, .call = call};
    pthread_mutex_lock(&remote->lock);
    inbox_add_reader(post_peer(remote, pe), &reader);
    pthread_mutex_unlock(&remote->lock);
    struct wait wait = wait_begin(remote->plan.policy, call);
    wait_describe(&wait, sender_describe, &pe);
    WAIT_UNTIL(&wait, reader.finished);
}
