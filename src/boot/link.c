#include "boot/link.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/system.h"
#include "base/wait.h"
#include "boot/cluster.h"
#include "boot/hub.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* How long a hub that is alive may take to answer. */
#define ANSWER_TIME (700 * MILLISECOND)

struct link {
    int pe, npes;
    int socket; /* negative if there is no hub, or it has dismissed us */
    bool hosted;
    bool heir; /* speaks if the hub is lost */
    int64_t deadline;
    pthread_mutex_t sending;
    pthread_t watcher, hub_thread;
    bool runs_hub;
    _Atomic bool stop_hub;
    struct hub *hub;
    struct departure departure;
    _Atomic bool departed;
};

static void link_send(struct link *link, struct message header, const char *text)
{
    pthread_mutex_lock(&link->sending);
    message_send_text(link->socket, header, text);
    pthread_mutex_unlock(&link->sending);
}

static void link_hang_up(struct link *link)
{
    system_descriptor_close(link->socket);
    link->socket = -1;
}

/* Reads a message whose body is a text, or else `bytes` long. */
static int link_read(struct link *link, struct message *header, void *body, size_t bytes,
                     char text[ERROR_TEXT_MAX], int64_t deadline)
{
    int status = message_read(link->socket, header, sizeof *header, deadline);
    if (status)
        return status;
    memset(text, 0, ERROR_TEXT_MAX);
    bool is_text = header->type != MESSAGE_CHALLENGE && header->type != MESSAGE_WELCOME &&
                   header->type != MESSAGE_GATHER;
    if (header->type < MESSAGE_CHALLENGE || header->type > MESSAGE_RELEASE ||
        (is_text ? header->length >= ERROR_TEXT_MAX : header->length != bytes))
        return -EPROTO;
    return message_read(link->socket, is_text ? text : body, header->length, deadline);
}

static const char *link_hub_name(const struct link *link)
{
    return link->hosted ? "oshrun" : "PE 0";
}

/* Reads the next message of the start, which is `type` unless the start has failed. */
static int link_expect(struct link *link, uint32_t type, void *body, size_t bytes)
{
    char text[ERROR_TEXT_MAX];
    struct message header;
    int status = link_read(link, &header, body, bytes, text, link->deadline);
    if (status == -ETIME) {
        link_send(link, (struct message){.type = MESSAGE_IMPATIENT}, "");
        link->deadline = clock_deadline(ANSWER_TIME);
        status = link_read(link, &header, body, bytes, text, link->deadline);
    }
    if (!status && header.type == type) {
        link->heir = header.flags & FLAG_SPEAK;
        return 0;
    }
    link_hang_up(link);
    if (status)
        return error_set(-status, "lost %s during the start: %s", link_hub_name(link),
                         strerror(-status));
    if (header.type == MESSAGE_END && link->hosted)
        error_exit(header.value);
    status = error_set(ECANCELED, "%s", text);
    if (!(header.flags & FLAG_SPEAK))
        error_mute();
    return status;
}

static uint64_t stream_identity(void)
{
    struct stat file = {0};
    fstat(STDERR_FILENO, &file);
    uint64_t identity[] = {file.st_dev, file.st_ino};
    return hash_add(system_machine_id(), identity, sizeof identity);
}

/* Each side proves the key to the other. Leaves no error text. */
static int link_greet(struct link *link, const struct meeting *meeting, int64_t deadline)
{
    char text[ERROR_TEXT_MAX];
    struct message header;
    struct secret key = secret_from_text(meeting->key), theirs;
    int status = link_read(link, &header, &theirs, sizeof theirs, text, deadline);
    if (status || header.type != MESSAGE_CHALLENGE)
        return status ? status : header.type == MESSAGE_DENIED ? -EACCES : -EPROTO;

    struct hello hello = {.nonce = secret_random(),
                          .stream = meeting->one_stream ? 0 : stream_identity(),
                          .protocol = MESSAGE_PROTOCOL,
                          .pe = link->pe,
                          .npes = link->npes};
    hello.proof = message_member_proof(key, theirs, &hello);
    message_send(link->socket, (struct message){MESSAGE_HELLO, .length = sizeof hello}, &hello);
    if ((status = link_read(link, &header, &theirs, sizeof theirs, text, deadline)))
        return status;
    return header.type == MESSAGE_WELCOME &&
                   secret_equal(theirs, message_hub_proof(key, hello.nonce))
               ? 0
               : -EACCES;
}

static int link_call(struct link *link, const struct endpoint *endpoint,
                     const struct meeting *meeting)
{
    bool local = endpoint->local_size && !(endpoint->tcp_size && *meeting->key);
    link->socket = local ? socket_connect(&endpoint->local, endpoint->local_size, link->deadline)
                         : socket_connect(&endpoint->tcp, endpoint->tcp_size, link->deadline);
    if (link->socket < 0)
        return link->socket;
    if (!local)
        socket_tune(link->socket, meeting->link_timeout);
    int status = local && !socket_is_our_user(link->socket)
                     ? -EPERM
                     : link_greet(link, meeting, link->deadline);
    if (status)
        link_hang_up(link);
    return status;
}

/* PEs started by hand come in any order, so we call until PE 0 answers. */
static int link_connect(struct link *link, const struct address *address,
                        const struct endpoint *endpoint, const struct meeting *meeting)
{
    for (int64_t pause = 100 * MICROSECOND;; pause += pause < 50 * MILLISECOND ? pause / 2 : 0) {
        int status = link_call(link, endpoint, meeting);
        if (!status)
            return 0;
        if (status == -EPERM)
            return error_set(EPERM, "the job at %s is another user's; choose another port",
                             address->text);
        if (status == -EACCES)
            return error_set(EACCES,
                             "the job at %s has another key; give all PEs the same "
                             "ISOMEM_JOB_KEY or unique id",
                             address->text);
        if (link->hosted && status != -EINTR)
            return error_set(-status,
                             "cannot reach oshrun at %s: %s; unset ISOMEM_ADDRESS to run "
                             "without it",
                             address->text, strerror(-status));
        if (clock_now() >= link->deadline)
            return error_set(ETIME,
                             "PE 0 did not answer at %s within %g s (%s); start it with the "
                             "same address, or raise ISOMEM_INIT_TIMEOUT",
                             address->text, (double)meeting->timeout / SECOND, strerror(-status));
        clock_sleep(pause);
    }
}

static void *link_run_hub(void *argument)
{
    struct link *link = argument;
    while (!hub_is_done(link->hub) && !link->stop_hub) {
        int64_t deadline = hub_deadline(link->hub);
        poll(&(struct pollfd){hub_descriptor(link->hub), POLLIN, 0}, 1,
             deadline == NEVER ? 1000 : clock_poll_timeout(deadline));
        hub_serve(link->hub);
    }
    return NULL;
}

static int link_start_hub(struct link *link, const struct address *address,
                          const struct meeting *meeting)
{
    struct door_options options = {address, meeting->key, meeting->link_timeout};
    int status = hub_open(&link->hub, options, link->npes, false);
    if (!status)
        status = system_thread_start(&link->hub_thread, "isomem-hub", link_run_hub, link);
    link->runs_hub = !status;
    return status;
}

static struct link *link_create(const struct meeting *meeting)
{
    struct link *link = error_calloc(1, sizeof *link, "init");
    link->pe = meeting->pe;
    link->npes = meeting->npes;
    link->socket = -1;
    link->hosted = meeting->hosted;
    link->deadline = meeting->hosted ? NEVER : clock_deadline(meeting->timeout);
    pthread_mutex_init(&link->sending, NULL);
    return link;
}

static void link_destroy(struct link *link)
{
    link->stop_hub = true;
    link_hang_up(link);
    if (link->runs_hub)
        pthread_join(link->hub_thread, NULL);
    if (link->hub)
        hub_close(link->hub);
    pthread_mutex_destroy(&link->sending);
    free(link);
}

static int link_join(struct link *link, const struct meeting *meeting)
{
    struct address address;
    struct endpoint endpoint;
    int status;
    if ((status = address_parse(&address, meeting->address)) ||
        (status = address_resolve(&address, &endpoint)))
        return status;
    if (!endpoint.local_size && !*meeting->key)
        return error_set(EACCES,
                         "%s is not a loopback address, so others could join; set "
                         "ISOMEM_JOB_KEY to the same secret for all PEs",
                         address.text);
    if (link->pe == 0 && !link->hosted && (status = link_start_hub(link, &address, meeting)))
        return status;
    return link_connect(link, &address, &endpoint, meeting);
}

int link_open(struct link **link, const struct meeting *meeting)
{
    *link = link_create(meeting);
    return *meeting->address ? link_join(*link, meeting) : 0;
}

int link_gather(struct link *link, const void *mine, size_t bytes, void *all)
{
    if (link->socket < 0) {
        memcpy(all, mine, bytes);
        return 0;
    }
    message_send(link->socket, (struct message){MESSAGE_GATHER, .length = (uint32_t)bytes}, mine);
    int status = link_expect(link, MESSAGE_GATHER, all, bytes * (size_t)link->npes);
    /* All have come. From here on, one that dies is noticed, and one that is slow may be. */
    link->deadline = NEVER;
    return status;
}

int link_await(struct link *link, int descriptor)
{
    struct pollfd both[] = {{descriptor, POLLIN, 0}, {link->socket, POLLIN, 0}};
    while (poll(both, COUNT_OF(both), -1) <= 0) {}
    return both[1].revents ? link_expect(link, 0, NULL, 0) : 0;
}

void link_abandon(struct link *link)
{
    if (link->socket >= 0) {
        link_send(link, (struct message){.type = MESSAGE_REFUSE}, error_text());
        link->deadline = clock_deadline(ANSWER_TIME);
        /* The hub's answer holds the first PE's reason, and says whether we print it. */
        while (!link_expect(link, MESSAGE_GONE, NULL, 0)) {}
    }
    link_destroy(link);
}

static _Noreturn void link_obey_end(struct link *link, struct message header, const char *text)
{
    /* A PE that is about to wait for the lost one gets a moment to say where. */
    const char *call = NULL;
    for (int i = 0; header.flags & FLAG_LOST && i < 10 && !(call = wait_sleeping_call()); i++)
        clock_sleep(10 * MILLISECOND);
    if (call && link->hosted)
        link_send(link, (struct message){.type = MESSAGE_WAITING}, call);
    if (header.flags & FLAG_SPEAK && *text) {
        char line[2 * ERROR_TEXT_MAX];
        snprintf(line, sizeof line, "PE %d: %s: %s", link->pe, call ? call : "", text);
        error_print(call ? line : text);
    }
    if (!header.value)
        cluster_leave();
    error_exit(header.value);
}

static void *link_listen(void *argument)
{
    struct link *link = argument;
    for (;;) {
        char text[ERROR_TEXT_MAX];
        struct message header;
        int status = link_read(link, &header, NULL, 0, text, NEVER);
        if (status) {
            snprintf(text, sizeof text, "%s %s", link_hub_name(link), message_loss_text(-status));
            uint32_t flags = FLAG_LOST | (link->heir ? FLAG_SPEAK : 0);
            link_obey_end(link, (struct message){MESSAGE_END, EXIT_FAILURE, flags, 0}, text);
        }
        if (header.type == MESSAGE_RELEASE)
            return NULL;
        if (header.type != MESSAGE_GONE) {
            header.value = header.type == MESSAGE_END ? header.value : EXIT_FAILURE;
            link_obey_end(link, header, text);
        }
        if (!link->departed)
            link->departure = (struct departure){header.value, (int)header.flags, clock_now()};
        link->departed = true;
    }
}

int link_watch(struct link *link)
{
    return link->socket < 0 ? 0
                            : system_thread_start(&link->watcher, "isomem-link", link_listen, link);
}

const struct departure *link_departure(const struct link *link)
{
    return link->departed ? &link->departure : NULL;
}

void link_leave(struct link *link, int status)
{
    if (link->socket >= 0) {
        link_send(link, (struct message){MESSAGE_LEAVE, status, 0, 0}, "");
        pthread_join(link->watcher, NULL);
    }
    link_destroy(link);
}

void link_end_job(struct link *link, int status, const char *text)
{
    if (link->socket >= 0) {
        /* The hub picks the first of all reasons, and its answer ends this process. */
        link_send(link, (struct message){MESSAGE_END, status, 0, 0}, text);
        for (int64_t deadline = clock_deadline(ANSWER_TIME); clock_now() < deadline;)
            clock_sleep(deadline - clock_now());
    }
    if (*text)
        error_print(text);
    error_exit(status);
}

bool link_tell_launcher(const struct meeting *meeting, int status, const char *text)
{
    if (!meeting->hosted)
        return false;
    struct link *link = link_create(meeting);
    link->npes = HELLO_BYSTANDER;
    bool heard = !link_join(link, meeting);
    if (heard) {
        char none;
        link_send(link, (struct message){MESSAGE_END, status, 0, 0}, text);
        message_read(link->socket, &none, 1, clock_deadline(ANSWER_TIME));
    }
    link_destroy(link);
    return heard;
}
