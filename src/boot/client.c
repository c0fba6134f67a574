#include "boot/client.h"

#include "base/cancel.h"
#include "base/clock.h"
#include "base/exit.h"
#include "base/hash.h"
#include "base/system.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

struct hub_hello client_hello(const struct bootstrap_plan *plan)
{
    struct stat file = {0};
    fstat(STDERR_FILENO, &file);
    uint64_t identity[] = {file.st_dev, file.st_ino};
    return (struct hub_hello){
        .stream = plan->one_stream ? 0 : hash_add(system_machine_id(), identity, sizeof identity),
        .pe = plan->pe,
        .npes = plan->npes,
        .returns_errors = plan->returns_errors};
}

int client_check_socket(const struct bootstrap *bootstrap)
{
    return system_descriptor_check(bootstrap->socket, "connection to the other PEs");
}

void client_send(struct bootstrap *bootstrap, struct notice header, const void *body)
{
    DEFER_CANCELLATION;
    if (bootstrap->socket < 0 || !system_descriptor_is_ours(bootstrap->socket))
        return;
    pthread_mutex_lock(&bootstrap->sending);
    notice_send(bootstrap->socket, header, body);
    pthread_mutex_unlock(&bootstrap->sending);
}

void client_send_text(struct bootstrap *bootstrap, struct notice header, const char *text)
{
    header.length = (uint32_t)strnlen(text, ERROR_TEXT_MAX - 1);
    client_send(bootstrap, header, text);
}

void client_note_failure(struct bootstrap *bootstrap)
{
    pthread_mutex_lock(&bootstrap->lock);
    bootstrap->failed = true;
    pthread_cond_broadcast(&bootstrap->changed);
    pthread_mutex_unlock(&bootstrap->lock);
}

/* ---- The reading thread ---- */

static void client_close(struct bootstrap *bootstrap, int code, const char *text, bool muted)
{
    pthread_mutex_lock(&bootstrap->lock);
    bootstrap->closed = -code;
    bootstrap->was_refused = !bootstrap->running && !bootstrap->disconnected;
    bootstrap->muted = muted;
    snprintf(bootstrap->why, sizeof bootstrap->why, "%s", text);
    pthread_cond_broadcast(&bootstrap->changed);
    pthread_mutex_unlock(&bootstrap->lock);
}

static void client_on_answer(struct bootstrap *bootstrap, struct notice header, char **body)
{
    pthread_mutex_lock(&bootstrap->lock);
    free(bootstrap->answer_body);
    bootstrap->answer = header;
    bootstrap->answer_body = *body;
    *body = NULL;
    if (header.type == NOTICE_GATHER)
        bootstrap->prints_if_server_is_lost = header.flags & FLAG_PRINT;
    /* A quicker PE may end the job at once, and that must not look like a failed start. */
    bootstrap->running |= header.type == NOTICE_FENCE && bootstrap->finishing;
    pthread_cond_broadcast(&bootstrap->changed);
    pthread_mutex_unlock(&bootstrap->lock);
}

static void client_on_end(struct bootstrap *bootstrap, struct notice header, const char *text)
{
    if (!bootstrap->running && header.type == NOTICE_END && bootstrap->hosted)
        exit_now(header.value);
    struct job_end end = {header.type == NOTICE_END ? header.value : EXIT_FAILURE, text,
                          header.flags & FLAG_LOST, header.flags & FLAG_PRINT};
    if (bootstrap->running)
        bootstrap->events->ended(bootstrap->user, bootstrap, &end);
    client_close(bootstrap, ECANCELED, text, !end.print);
}

static void client_on_failure(struct bootstrap *bootstrap, struct notice header, const char *text)
{
    /* The membership and the transport tell of such losses. They know whether more can come. */
    if (header.type == NOTICE_LOST && bootstrap->outlives && bootstrap->running)
        return;
    int code = header.type == NOTICE_FAIL   ? header.value
               : header.type == NOTICE_LOST ? ESRCH
                                            : ECONNABORTED;
    /* This counts even if we have heard the PE's farewell or excused its end. */
    if (header.type != NOTICE_FAIL && header.value >= 0 && header.value < bootstrap->npes &&
        bootstrap->states[header.value] != PE_LOST && bootstrap->states[header.value] != PE_ABORTED)
        bootstrap->states[header.value] = header.type == NOTICE_LOST ? PE_LOST : PE_ABORTED;
    if (!bootstrap->running) {
        client_close(bootstrap, code, text, false);
        return;
    }
    bootstrap->events->failed(bootstrap->user, code, text);
    client_note_failure(bootstrap);
}

/* A PE's time may run out just as the others finish their start. */
static void client_on_refusal(struct bootstrap *bootstrap, struct notice header, const char *text)
{
    if (!bootstrap->running || !bootstrap->returns_errors) {
        client_on_end(bootstrap, header, text);
        return;
    }
    client_on_failure(bootstrap, (struct notice){NOTICE_FAIL, ETIME, 0, 0}, text);
    client_close(bootstrap, ETIME, text, false);
}

static void client_on_disconnect(struct bootstrap *bootstrap, int reason)
{
    char text[ERROR_TEXT_MAX];
    bootstrap->disconnected = true;
    if (bootstrap->closing || !bootstrap->running) {
        snprintf(text, sizeof text, "lost %s during the start: %s", bootstrap->server,
                 strerror(reason));
        client_close(bootstrap, reason, text, false);
        return;
    }
    snprintf(text, sizeof text, "%s %s", bootstrap->server, notice_loss_text(reason));
    if (bootstrap->returns_errors && !bootstrap->hosted) {
        /* The hub ran in PE 0. */
        client_on_failure(bootstrap, (struct notice){.type = NOTICE_LOST}, text);
        client_close(bootstrap, ESRCH, text, false);
        return;
    }
    uint32_t flags = FLAG_LOST | (bootstrap->prints_if_server_is_lost ? FLAG_PRINT : 0);
    client_on_end(bootstrap, (struct notice){NOTICE_END, EXIT_FAILURE, flags, 0}, text);
}

static void client_on_message(struct bootstrap *bootstrap, struct notice header, char **body)
{
    switch (header.type) {
    case NOTICE_GATHER:
    case NOTICE_FENCE:
    case NOTICE_GET: client_on_answer(bootstrap, header, body); break;
    case NOTICE_RELEASE: client_close(bootstrap, ESHUTDOWN, "all PEs have left", false); break;
    case NOTICE_FAREWELL: client_close(bootstrap, ESHUTDOWN, "PE 0 has left", false); break;
    case NOTICE_FAIL:
    case NOTICE_LOST:
    case NOTICE_ABORTED: client_on_failure(bootstrap, header, *body); break;
    case NOTICE_GONE:
        if (bootstrap->departed || header.value == bootstrap->pe)
            break;
        bootstrap->departure = (struct departure){header.value, (int)(header.flags & 0xff),
                                                  header.flags == GONE_WITH_FINALIZE, clock_now()};
        bootstrap->departed = true;
        break;
    case NOTICE_REFUSE: client_on_refusal(bootstrap, header, *body); break;
    default: client_on_end(bootstrap, header, *body);
    }
}

/* This thread alone sets `running` and `closed`, so it reads them without the lock. */
static void *client_read(void *argument)
{
    struct bootstrap *bootstrap = argument;
    size_t most = NOTICE_BODY_MAX + (size_t)bootstrap->npes * sizeof(uint64_t);
    while (!bootstrap->closed) {
        struct notice header;
        char *body;
        /* If the program has closed the socket, its number may now be the program's. */
        poll(&(struct pollfd){bootstrap->socket, POLLIN, 0}, 1, -1);
        if (client_check_socket(bootstrap))
            error_fatal("init", "%s", error_text());
        int status = notice_receive(bootstrap->socket, &header, &body, most, NEVER);
        if (status)
            client_on_disconnect(bootstrap, -status);
        else
            client_on_message(bootstrap, header, &body);
        free(body);
    }
    return NULL;
}

int client_start(struct bootstrap *bootstrap)
{
    int status = system_thread_start(&bootstrap->reader, "isomem-boot", client_read, bootstrap);
    bootstrap->has_reader = !status;
    return status;
}

void client_stop(struct bootstrap *bootstrap)
{
    if (bootstrap->has_reader) {
        if (client_check_socket(bootstrap))
            error_fatal("finalize", "%s", error_text());
        shutdown(bootstrap->socket, SHUT_RD);
        pthread_join(bootstrap->reader, NULL);
    }
    system_descriptor_close(bootstrap->socket);
    free(bootstrap->answer_body);
}

/* ---- Waiting for it ---- */

/* The lock is held. Returns false once the deadline has passed. */
static bool client_sleep(struct bootstrap *bootstrap, int64_t deadline)
{
    int64_t end = clock_earlier(deadline, clock_deadline(bootstrap->is_cancelled ? LOOK_EVERY : 0));
    struct timespec until = clock_timespec(end);
    return pthread_cond_timedwait(&bootstrap->changed, &bootstrap->lock, &until) != ETIMEDOUT ||
           end < deadline;
}

/* The lock is held. */
static int client_error(const struct bootstrap *bootstrap)
{
    if (!bootstrap->closed && bootstrap->is_cancelled && *bootstrap->is_cancelled)
        return error_set(ECANCELED, "a PE was lost on its way to the new instance");
    if (!bootstrap->closed)
        return 0;
    error_set(-bootstrap->closed, "%s", bootstrap->why);
    if (bootstrap->muted)
        error_mute();
    return bootstrap->closed;
}

int client_status(struct bootstrap *bootstrap)
{
    pthread_mutex_lock(&bootstrap->lock);
    int status = client_error(bootstrap);
    pthread_mutex_unlock(&bootstrap->lock);
    return status;
}

/* The lock is held. Returns -ETIME at the deadline. */
static int client_await_answer(struct bootstrap *bootstrap, int64_t deadline)
{
    while (!bootstrap->answer.type && !client_error(bootstrap) && !bootstrap->failed)
        if (!client_sleep(bootstrap, deadline))
            return error_set(ETIME, "lost %s during the start: %s", bootstrap->server,
                             strerror(ETIME));
    if (bootstrap->answer.type)
        return 0;
    return client_error(bootstrap) ?: error_set(ECANCELED, "the instance has failed");
}

int client_request(struct bootstrap *bootstrap, struct notice header, const void *body,
                   char **answer, size_t *bytes)
{
    if (client_check_socket(bootstrap))
        error_fatal("network", "%s", error_text());
    /* Answers carry no number, so one request is under way at a time. */
    pthread_mutex_lock(&bootstrap->requesting);
    client_send(bootstrap, header, body);
    pthread_mutex_lock(&bootstrap->lock);
    int64_t deadline = bootstrap->running ? clock_deadline(bootstrap->wait_timeout)
                                          : clock_earlier(bootstrap->deadline,
                                                          clock_deadline(bootstrap->step_timeout));
    int status = bootstrap->gave_up ? error_set(ECANCELED, "the instance has failed")
                                    : client_await_answer(bootstrap, deadline);
    /* The answer may still come, and the next request must not take it for its own. */
    bootstrap->gave_up = status && bootstrap->running;
    bool timed_out = status == -ETIME && bootstrap->running;
    if (timed_out) {
        error_set(ETIME, "%s did not give a PE's address within the wait_timeout of %g s",
                  bootstrap->server, (double)bootstrap->wait_timeout / SECOND);
    } else if (status == -ETIME) {
        /* The server knows who is missing, and says so in its refusal. */
        client_send(bootstrap, (struct notice){.type = NOTICE_TIMED_OUT}, NULL);
        status = client_await_answer(bootstrap, clock_deadline(ANSWER_TIME));
    }
    /* All have come. From here on, one that dies is noticed, and one that is slow may be. */
    bootstrap->deadline = NEVER;
    bootstrap->is_cancelled = NULL;
    *answer = bootstrap->answer_body;
    *bytes = bootstrap->answer.length;
    bootstrap->answer_body = NULL;
    bootstrap->answer = (struct notice){0};
    pthread_mutex_unlock(&bootstrap->lock);
    pthread_mutex_unlock(&bootstrap->requesting);
    if (timed_out && bootstrap->returns_errors) {
        bootstrap->events->failed(bootstrap->user, ETIME, error_text());
        bootstrap_fail(bootstrap, ETIME, error_text());
    }
    return status;
}

bool client_await_close(struct bootstrap *bootstrap, int64_t deadline)
{
    bool in_time = true;
    pthread_mutex_lock(&bootstrap->lock);
    while (in_time && bootstrap->has_reader && !bootstrap->closed && !bootstrap->failed)
        in_time = client_sleep(bootstrap, deadline);
    pthread_mutex_unlock(&bootstrap->lock);
    return in_time;
}
