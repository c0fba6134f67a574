#include "boot/hub.h"

#include "base/clock.h"
#include "base/system.h"
#include "boot/store.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* A launcher learns how a PE died just after its socket closes, unless a script wraps the PE. */
#define CAUSE_GRACE (200 * MILLISECOND)

struct hub_member {
    struct listener_connection *connection; /* NULL when not connected */
    uint64_t stream;
    bool gathered, left;
    bool told;      /* of the refusal in force */
    bool finalized; /* what its process does now is its own business */
    bool refused;   /* its last start was, and the reason has been printed */
    bool exited;
    bool exiting; /* it is running its exit handlers after the job has ended */
    struct store values;
};

struct hub {
    struct listener *listener;
    bool for_launcher, done, ended, started, departed;
    bool returns_errors; /* the present instance goes on without a lost PE */
    bool failed;         /* that instance has failed */
    bool has_reason;     /* other than a loss, which its PEs may have outlived */
    bool outlives_pes; /* some instance of the launcher's job does, perhaps one with its own hub */
    bool lost_one;     /* an instance has gone on without a PE */
    bool awaits_pe_0;  /* the PE that runs this hub has not connected to it yet */
    int npes, gathered, left, told;
    struct hub_member *members;
    char *parts;
    struct notice round; /* the type and length of what is being gathered */
    char refusal[ERROR_TEXT_MAX];
    struct job_outcome outcome;
    int64_t deadline; /* when the outcome takes effect, unless all have left by then */
};

static int hub_pe(const struct hub *hub, const struct hub_member *member)
{
    return (int)(member - hub->members);
}

/* Of the connected PEs from `first` on that share a standard error, one prints. */
static uint32_t hub_prints(const struct hub *hub, int pe, int first)
{
    const struct hub_member *member = &hub->members[pe];
    for (int other = pe - 1; other >= first; other--)
        if (hub->members[other].connection && hub->members[other].stream == member->stream)
            return 0;
    return FLAG_PRINT;
}

/* PE 0 comes last: on hearing, it may exit, and this hub with it. Once an instance has failed there
 * may be a message for each PE, more than the socket of a stopped one holds. */
static void hub_broadcast(struct hub *hub, struct notice header, const char *text, bool print)
{
    uint32_t flags = header.flags;
    for (int pe = hub->npes - 1; pe >= 0; pe--) {
        const struct listener_connection *connection = hub->members[pe].connection;
        if (!connection || (hub->failed && !notice_has_room(connection->socket)))
            continue;
        header.flags = flags | (print ? hub_prints(hub, pe, 0) : 0);
        notice_send_text(hub->members[pe].connection->socket, header, text);
    }
}

/* Sends the present instance's PEs a last message, and forgets them. */
static void hub_release(struct hub *hub, uint32_t type, const char *text)
{
    /* A PE that starts again at once must not find the old hub still listening. */
    if (!hub->for_launcher)
        listener_stop_listening(hub->listener);
    hub_broadcast(hub, (struct notice){.type = type}, text, true);
    for (struct hub_member *member = hub->members; member < hub->members + hub->npes; member++) {
        if (member->connection)
            listener_drop(hub->listener, member->connection);
        member->connection = NULL;
        member->gathered = member->left = false;
        store_clear(&member->values);
    }
    hub->gathered = hub->left = 0;
    hub->started = hub->departed = hub->failed = hub->has_reason = false;
    hub->done = !hub->for_launcher;
}

static void hub_mark_told(struct hub *hub, struct hub_member *member)
{
    hub->told += !member->told;
    member->told = member->refused = true;
    if (hub->told < hub->npes)
        return;
    for (int pe = 0; pe < hub->npes; pe++)
        hub->members[pe].told = false;
    hub->told = 0;
}

/* Fails the start of all who are here. A launcher's hub also tells those who come later. */
static void hub_refuse(struct hub *hub, const char *text)
{
    if (text != hub->refusal)
        snprintf(hub->refusal, sizeof hub->refusal, "%s", text);
    /* Closing now would leave PE 0 connecting to its own hub until its time is up. */
    if (hub->awaits_pe_0)
        return;
    for (struct hub_member *member = hub->members; member < hub->members + hub->npes; member++)
        if (member->connection)
            hub_mark_told(hub, member);
    hub_release(hub, NOTICE_REFUSE, hub->refusal);
}

static void hub_end(struct hub *hub, uint32_t flags)
{
    hub->ended = true;
    hub->deadline = NEVER;
    hub_broadcast(hub, (struct notice){NOTICE_END, hub->outcome.status, flags, 0},
                  hub->outcome.text, !hub->for_launcher);
}

void hub_abort(struct hub *hub, int status, const char *text)
{
    if (hub->ended)
        return;
    /* A PE that failed before keeps its status, though the one that waited for it gives the reason.
     */
    hub->outcome.status = hub->deadline == NEVER ? status : hub->outcome.status;
    snprintf(hub->outcome.text, sizeof hub->outcome.text, "%s", text);
    hub_end(hub, 0);
}

/* Sets the outcome, to take effect after `grace`, unless one is due sooner. With no `fate`,
 * nothing is said. */
static void hub_schedule_end(struct hub *hub, int status, int64_t grace, int pe, const char *fate)
{
    if (hub->ended || clock_now() + grace >= hub->deadline)
        return;
    hub->deadline = clock_now() + grace;
    hub->outcome.status = status;
    *hub->outcome.text = '\0';
    if (fate)
        snprintf(hub->outcome.text, sizeof hub->outcome.text, "PE %d %.900s", pe, fate);
}

static void hub_refuse_missing(struct hub *hub)
{
    char list[256] = "";
    int missing = 0;
    for (int pe = 0; pe < hub->npes; pe++)
        if (!hub->members[pe].gathered && missing++ < 16)
            snprintf(strchr(list, '\0'), sizeof list - strlen(list), "%sPE %d", *list ? ", " : "",
                     pe);
    error_set(ETIME,
              "%d of %d PEs did not come in time (%s%s); start them all with the same "
              "address and key, or raise ISOMEM_INIT_TIMEOUT",
              missing, hub->npes, list, missing > 16 ? ", ..." : "");
    hub_refuse(hub, error_text());
}

static int hub_check_hello(const struct hub *hub, const struct hub_hello *hello)
{
    if (hello->protocol != NOTICE_PROTOCOL)
        return error_set(EPROTO,
                         "PE %d speaks protocol %d of isomem and the job %d; use one release "
                         "for all",
                         hello->pe, hello->protocol, NOTICE_PROTOCOL);
    if (hello->npes != hub->npes || hello->pe < 0 || hello->pe >= hub->npes)
        return error_set(EINVAL, "PE %d expects %d PEs but %s expects %d; give all the same count",
                         hello->pe, hello->npes, hub->for_launcher ? "oshrun" : "PE 0", hub->npes);
    if (hub->members[hello->pe].connection)
        return error_set(EEXIST, "two processes claim to be PE %d; give each its own number",
                         hello->pe);
    if (hub->ended)
        return error_set(ECANCELED, "the job has ended");
    for (int pe = 0; hub->for_launcher && pe < hub->npes; pe++) {
        if (hub->members[pe].exited && hub->lost_one)
            return error_set(ESRCH,
                             "PE %d is gone, so the launcher's PEs cannot start again; call "
                             "shmemx_instance_shrink, or give an address or a unique id",
                             pe);
        if (hub->members[pe].exited)
            return error_set(ESRCH, "PE %d has exited without joining; every PE must call init",
                             pe);
    }
    return 0;
}

static void hub_on_hello(void *user, struct listener_connection *connection,
                         const struct hub_hello *hello)
{
    struct hub *hub = user;
    hub->outlives_pes |= hello->returns_errors != 0;
    if (hello->npes == HELLO_NO_MEMBER)
        return;
    /* The PEs may start afresh after a failure, and need not wait for the slowest to drop out. */
    if (hub->failed && hub->for_launcher)
        hub_release(hub, NOTICE_RELEASE, "");
    int status = hub_check_hello(hub, hello);
    if (!status && !hub->told) {
        struct hub_member *member = connection->owner = &hub->members[hello->pe];
        store_clear(&member->values);
        hub->returns_errors = hello->returns_errors;
        *member = (struct hub_member){.connection = connection, .stream = hello->stream};
        if (hub->awaits_pe_0 && hello->pe == 0) {
            hub->awaits_pe_0 = false;
            if (*hub->refusal)
                hub_refuse(hub, hub->refusal);
        }
        return;
    }
    bool late = hub->told && hello->pe >= 0 && hello->pe < hub->npes;
    struct notice header = {NOTICE_REFUSE, .flags = late || hub->ended ? 0 : FLAG_PRINT};
    notice_send_text(connection->socket, header, late ? hub->refusal : error_text());
    listener_drop(hub->listener, connection);
    if (late) {
        hub_mark_told(hub, &hub->members[hello->pe]);
    } else if (!hub->started && !hub->ended) {
        hub_refuse(hub, error_text());
        if (status == -ESRCH)
            hub_mark_told(hub, &hub->members[hello->pe]);
    }
}

/* Answers a gather or a fence, once every PE has sent its part. */
static void hub_gather(struct hub *hub, struct hub_member *member, struct notice header,
                       const char *part)
{
    size_t size = header.length, npes = (size_t)hub->npes;
    if (!hub->gathered) {
        free(hub->parts);
        hub->parts = error_calloc(npes, size, "hub");
        hub->round = (struct notice){header.type, .length = header.length};
    }
    if (member->gathered || header.type != hub->round.type || size != hub->round.length ||
        npes * size > UINT32_MAX) {
        hub_refuse(hub, "the PEs do not start alike; use one release of isomem for all");
        return;
    }
    memcpy(hub->parts + (size_t)hub_pe(hub, member) * size, part, size);
    member->gathered = true;
    if (++hub->gathered < hub->npes)
        return;
    hub->gathered = 0;
    hub->started = true;
    listener_narrow(hub->listener);
    struct notice answer = hub->round;
    if (answer.type == NOTICE_GATHER)
        answer.length *= (uint32_t)npes;
    for (size_t pe = 1; answer.type == NOTICE_FENCE && pe < npes; pe++)
        notice_take_least(hub->parts, hub->parts + pe * size, size);
    /* PE 0 comes last, as in hub_broadcast(). */
    for (int pe = hub->npes - 1; pe >= 0; pe--) {
        hub->members[pe].gathered = false;
        answer.flags = hub_prints(hub, pe, 1);
        if (hub->members[pe].connection)
            notice_send(hub->members[pe].connection->socket, answer, hub->parts);
    }
}

static void hub_put(struct hub_member *member, const char *body, size_t bytes)
{
    size_t key_bytes = strlen(body) + 1;
    if (key_bytes < bytes)
        store_put(&member->values, body, body + key_bytes, bytes - key_bytes);
}

static void hub_get(const struct hub *hub, const struct hub_member *member, int pe, const char *key)
{
    size_t bytes = 0;
    const void *value =
        pe >= 0 && pe < hub->npes ? store_get(&hub->members[pe].values, key, &bytes) : NULL;
    notice_send(member->connection->socket, (struct notice){NOTICE_GET, pe, 0, (uint32_t)bytes},
                value);
}

/* A PE has begun to exit without finalize. */
static void hub_note_departure(struct hub *hub, int pe, int status)
{
    if (!hub->departed)
        hub_broadcast(hub, (struct notice){NOTICE_GONE, pe, (uint32_t)status, 0}, "", false);
    hub->departed = true;
    char fate[64];
    snprintf(fate, sizeof fate, "exited with status %d before finalize", status);
    if (status && status != GONE_WITH_FINALIZE)
        hub_schedule_end(hub, status, EXIT_GRACE, pe, fate);
}

static void hub_leave(struct hub *hub, struct hub_member *member, int status)
{
    if (member->left)
        return;
    member->left = true;
    member->finalized = status == LEAVE_FINALIZED;
    if (++hub->left == hub->npes) {
        hub->deadline = NEVER;
        for (int pe = 0; pe < hub->npes; pe++)
            hub->members[pe].finalized = true;
        hub->outlives_pes &= !hub->returns_errors;
        hub_release(hub, NOTICE_RELEASE, "");
    } else if (status != LEAVE_FINALIZED) {
        hub_note_departure(hub, hub_pe(hub, member), status);
    }
}

/* Tells every PE that the instance has failed, and why. */
static void hub_fail(struct hub *hub, struct notice header, const char *text)
{
    /* All must hear if PE 0 drops the instance, or they would take the end of its hub for its
     * death. */
    if (!hub->has_reason || header.type == NOTICE_LOST ||
        (header.type == NOTICE_ABORTED && !header.value))
        hub_broadcast(hub, header, text, false);
    hub->failed = true;
    hub->has_reason |= header.type != NOTICE_LOST;
}

static void hub_disconnect(struct hub *hub, struct hub_member *member)
{
    listener_drop(hub->listener, member->connection);
    member->connection = NULL;
    hub->done |= !hub->for_launcher && member == hub->members;
}

static void hub_lose(struct hub *hub, struct hub_member *member, const char *fate)
{
    char text[ERROR_TEXT_MAX];
    snprintf(text, sizeof text, "PE %d %s", hub_pe(hub, member), fate);
    hub->lost_one = true;
    hub_disconnect(hub, member);
    hub_fail(hub, (struct notice){NOTICE_LOST, hub_pe(hub, member), 0, 0}, text);
}

static void hub_on_farewell(struct hub *hub, struct hub_member *member)
{
    struct notice answer = {.type = NOTICE_FAREWELL};
    if (member == hub->members) {
        listener_stop_listening(hub->listener);
        hub_broadcast(hub, answer, "", false);
    } else {
        notice_send(member->connection->socket, answer, NULL);
    }
    hub_disconnect(hub, member);
}

static void hub_on_message(void *user, struct listener_connection *connection, struct notice header,
                           const char *body)
{
    struct hub *hub = user;
    struct hub_member *member = connection->owner;
    struct job_outcome *outcome = &hub->outcome;
    if (header.type == NOTICE_WAITING && member && !*outcome->waiting)
        snprintf(outcome->waiting, sizeof outcome->waiting, "PE %d: %.100s", hub_pe(hub, member),
                 body);
    if (header.type == NOTICE_EXITING && member)
        member->exiting = true;
    if (header.type == NOTICE_END)
        hub_abort(hub, header.value, body);
    if (!member)
        listener_drop(hub->listener, connection);
    if (!member || hub->ended)
        return;
    switch (header.type) {
    case NOTICE_GATHER:
    case NOTICE_FENCE: hub_gather(hub, member, header, body); break;
    case NOTICE_PUT: hub_put(member, body, header.length); break;
    case NOTICE_GET: hub_get(hub, member, header.value, body); break;
    case NOTICE_GONE: hub_note_departure(hub, hub_pe(hub, member), (int)header.flags); break;
    case NOTICE_FAIL: hub_fail(hub, header, body); break;
    case NOTICE_ABORTED:
        header.value = hub_pe(hub, member);
        hub_disconnect(hub, member);
        hub_fail(hub, header, body);
        break;
    case NOTICE_FAREWELL: hub_on_farewell(hub, member); break;
    case NOTICE_TIMED_OUT: hub_refuse_missing(hub); break;
    case NOTICE_REFUSE: hub_refuse(hub, body); break;
    case NOTICE_LEAVE: hub_leave(hub, member, header.value); break;
    default: break;
    }
}

static void hub_on_lost(void *user, struct listener_connection *connection, int reason)
{
    struct hub *hub = user;
    struct hub_member *member = connection->owner;
    if (!member)
        return;
    if (hub->returns_errors && hub->started && !hub->ended) {
        hub_lose(hub, member, notice_loss_text(reason));
        return;
    }
    hub_disconnect(hub, member);
    hub_schedule_end(hub, EXIT_FAILURE, hub->for_launcher ? CAUSE_GRACE : 0, hub_pe(hub, member),
                     notice_loss_text(reason));
}

void hub_describe_exit(int wait_status, const char *cause, char *fate, size_t room)
{
    int signal = WTERMSIG(wait_status);
    if (WIFSIGNALED(wait_status))
        snprintf(fate, room, "was killed by signal %d (%s)%s%s", signal, strsignal(signal),
                 cause ? ": " : "", cause ? cause : "");
    else
        snprintf(fate, room, "exited with status %d", WEXITSTATUS(wait_status));
}

bool hub_note_exit(struct hub *hub, int pe, int wait_status, const char *words)
{
    struct hub_member *member = &hub->members[pe];
    /* Its last message may say that it has dropped the instance, and so is not lost. */
    for (char byte; hub->returns_errors && member->connection &&
                    recv(member->connection->socket, &byte, 1, MSG_PEEK | MSG_DONTWAIT) > 0;)
        hub_serve(hub);
    bool killed = WIFSIGNALED(wait_status);
    bool goes_on = !hub->ended && (hub->started ? hub->returns_errors : hub->outlives_pes);
    int status = killed ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
    member->exited = true;
    char fate[ERROR_TEXT_MAX / 2];
    snprintf(fate, sizeof fate, "%s%s", words,
             !killed && hub->started && !goes_on ? " before finalize" : "");

    if (goes_on && hub->started) {
        /* A process that the PE forked may hold the connection open. */
        if (member->connection)
            hub_lose(hub, member, fate);
    } else if (!goes_on && (killed || hub->started)) {
        hub_schedule_end(hub, status ? status : EXIT_FAILURE, 0, pe, fate);
    } else if (!hub->ended) {
        if (status && !member->finalized && !goes_on)
            hub_schedule_end(hub, status, EXIT_GRACE, pe, member->refused ? NULL : fate);
        error_set(ESRCH, "PE %d %s without joining; every PE must call init", pe, fate);
        if (!hub->told)
            hub_refuse(hub, error_text());
    }
    return goes_on;
}

bool hub_is_exiting(const struct hub *hub, int pe) { return hub->members[pe].exiting; }

void hub_serve(struct hub *hub)
{
    static const struct listener_handlers handlers = {hub_on_hello, hub_on_message, hub_on_lost};
    listener_serve(hub->listener, &handlers, hub);
    if (clock_now() >= hub->deadline)
        hub_end(hub, FLAG_LOST);
}

int hub_open(struct hub **opened, struct listener *listener, int npes, bool for_launcher)
{
    /* A launcher has two pipes for each PE; PE 0 holds a socket and two segments for each. */
    int status = system_reserve_descriptors(4 * npes);
    if (status) {
        listener_close(listener);
        return status;
    }
    listener_expect(listener, npes);
    struct hub *hub = *opened = error_calloc(1, sizeof *hub, "hub");
    *hub = (struct hub){.listener = listener,
                        .for_launcher = for_launcher,
                        .awaits_pe_0 = !for_launcher,
                        .npes = npes,
                        .members = error_calloc((size_t)npes, sizeof *hub->members, "hub"),
                        .deadline = NEVER};
    return 0;
}

void hub_close(struct hub *hub)
{
    listener_close(hub->listener);
    for (int pe = 0; pe < hub->npes; pe++)
        store_clear(&hub->members[pe].values);
    free(hub->members);
    free(hub->parts);
    free(hub);
}

int hub_descriptor(const struct hub *hub) { return listener_descriptor(hub->listener); }
int64_t hub_deadline(const struct hub *hub) { return hub->deadline; }
bool hub_is_done(const struct hub *hub) { return hub->done; }
bool hub_has_failed(const struct hub *hub) { return hub->failed; }
const struct job_outcome *hub_outcome(const struct hub *hub)
{
    return hub->ended ? &hub->outcome : NULL;
}
