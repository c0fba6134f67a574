#include "boot/hub.h"

#include "base/clock.h"
#include "base/system.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

/* After a PE exits with an error, the others get this long to print theirs and do the same. */
#define EXIT_GRACE (400 * MILLISECOND)
/* A launcher learns how a PE died just after its socket closes, unless a script wraps the PE. */
#define CAUSE_GRACE (200 * MILLISECOND)

struct member {
    struct caller *caller; /* NULL when not connected */
    uint64_t stream;
    bool gathered, left;
    bool told;      /* of the refusal in force */
    bool finalized; /* what its process does now is its own business */
    bool refused;   /* its last start was, and the reason has been printed */
    bool exited;
};

struct hub {
    struct door *door;
    bool for_launcher, done, ended, started, departed;
    bool awaits_host; /* the PE that runs this hub has not called it yet */
    int npes, gathered, left, told;
    struct member *members;
    char *parts;
    uint32_t part_size;
    char refusal[ERROR_TEXT_MAX];
    struct verdict verdict;
    int64_t deadline; /* when the verdict takes effect, unless all have left by then */
};

static int hub_pe(const struct hub *hub, const struct member *member)
{
    return (int)(member - hub->members);
}

/* Of the connected PEs from `first` on that share a standard error, one speaks. */
static uint32_t hub_speaks(const struct hub *hub, int pe, int first)
{
    const struct member *member = &hub->members[pe];
    for (int other = pe - 1; other >= first; other--)
        if (hub->members[other].caller && hub->members[other].stream == member->stream)
            return 0;
    return FLAG_SPEAK;
}

/* PE 0 comes last: on hearing, it may exit, and this hub with it. */
static void hub_broadcast(struct hub *hub, struct message header, const char *text, bool speak)
{
    uint32_t flags = header.flags;
    for (int pe = hub->npes - 1; pe >= 0; pe--) {
        if (!hub->members[pe].caller)
            continue;
        header.flags = flags | (speak ? hub_speaks(hub, pe, 0) : 0);
        message_send_text(hub->members[pe].caller->socket, header, text);
    }
}

/* Ends one init's life at the hub with a last message. */
static void hub_dismiss(struct hub *hub, uint32_t type, const char *text)
{
    /* A PE that starts again at once must not find the old hub still listening. */
    if (!hub->for_launcher)
        door_stop_listening(hub->door);
    hub_broadcast(hub, (struct message){.type = type}, text, true);
    for (struct member *member = hub->members; member < hub->members + hub->npes; member++) {
        if (member->caller)
            door_drop(hub->door, member->caller);
        member->caller = NULL;
        member->gathered = member->left = false;
    }
    hub->gathered = hub->left = 0;
    hub->started = hub->departed = false;
    hub->done = !hub->for_launcher;
}

static void hub_mark_told(struct hub *hub, struct member *member)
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
    /* Closing now would leave PE 0 calling its own hub until its time is up. */
    if (hub->awaits_host)
        return;
    for (struct member *member = hub->members; member < hub->members + hub->npes; member++)
        if (member->caller)
            hub_mark_told(hub, member);
    hub_dismiss(hub, MESSAGE_REFUSE, hub->refusal);
}

static void hub_end(struct hub *hub, uint32_t flags)
{
    hub->ended = true;
    hub->deadline = NEVER;
    hub_broadcast(hub, (struct message){MESSAGE_END, hub->verdict.status, flags, 0},
                  hub->verdict.text, !hub->for_launcher);
}

/* Sets the verdict, to take effect after `grace`, unless one is due sooner. With no `fate`,
 * nothing is said. */
static void hub_condemn(struct hub *hub, int status, int64_t grace, int pe, const char *fate)
{
    if (hub->ended || clock_now() + grace >= hub->deadline)
        return;
    hub->deadline = clock_now() + grace;
    hub->verdict.status = status;
    *hub->verdict.text = '\0';
    if (fate)
        snprintf(hub->verdict.text, sizeof hub->verdict.text, "PE %d %.900s", pe, fate);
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

static int hub_check_hello(const struct hub *hub, const struct hello *hello)
{
    if (hello->protocol != MESSAGE_PROTOCOL)
        return error_set(EPROTO,
                         "PE %d speaks protocol %d of isomem and the job %d; use one release "
                         "for all",
                         hello->pe, hello->protocol, MESSAGE_PROTOCOL);
    if (hello->npes != hub->npes || hello->pe < 0 || hello->pe >= hub->npes)
        return error_set(EINVAL, "PE %d expects %d PEs but %s expects %d; give all the same count",
                         hello->pe, hello->npes, hub->for_launcher ? "oshrun" : "PE 0", hub->npes);
    if (hub->members[hello->pe].caller)
        return error_set(EEXIST, "two processes claim to be PE %d; give each its own number",
                         hello->pe);
    if (hub->ended)
        return error_set(ECANCELED, "the job has ended");
    for (int pe = 0; hub->for_launcher && pe < hub->npes; pe++)
        if (hub->members[pe].exited)
            return error_set(ESRCH, "PE %d has exited without joining; every PE must call init",
                             pe);
    return 0;
}

static void hub_on_hello(void *user, struct caller *caller, const struct hello *hello)
{
    struct hub *hub = user;
    if (hello->npes == HELLO_BYSTANDER)
        return;
    int status = hub_check_hello(hub, hello);
    if (!status && !hub->told) {
        struct member *member = caller->owner = &hub->members[hello->pe];
        *member = (struct member){.caller = caller, .stream = hello->stream};
        if (hub->awaits_host && hello->pe == 0) {
            hub->awaits_host = false;
            if (*hub->refusal)
                hub_refuse(hub, hub->refusal);
        }
        return;
    }
    bool late = hub->told && hello->pe >= 0 && hello->pe < hub->npes;
    struct message header = {MESSAGE_REFUSE, .flags = late || hub->ended ? 0 : FLAG_SPEAK};
    message_send_text(caller->socket, header, late ? hub->refusal : error_text());
    door_drop(hub->door, caller);
    if (late) {
        hub_mark_told(hub, &hub->members[hello->pe]);
    } else if (!hub->started && !hub->ended) {
        hub_refuse(hub, error_text());
        if (status == -ESRCH)
            hub_mark_told(hub, &hub->members[hello->pe]);
    }
}

static void hub_gather(struct hub *hub, struct member *member, uint32_t size, const char *part)
{
    if (!hub->gathered) {
        free(hub->parts);
        hub->parts = error_calloc((size_t)hub->npes, size, "hub");
        hub->part_size = size;
    }
    if (member->gathered || size != hub->part_size || (size_t)hub->npes * size > UINT32_MAX) {
        hub_refuse(hub, "the PEs do not start alike; use one release of isomem for all");
        return;
    }
    memcpy(hub->parts + (size_t)hub_pe(hub, member) * size, part, size);
    member->gathered = true;
    if (++hub->gathered < hub->npes)
        return;
    hub->gathered = 0;
    hub->started = true;
    for (int pe = 0; pe < hub->npes; pe++) {
        hub->members[pe].gathered = false;
        struct message header = {MESSAGE_GATHER, 0, hub_speaks(hub, pe, 1),
                                 (uint32_t)hub->npes * size};
        if (hub->members[pe].caller)
            message_send(hub->members[pe].caller->socket, header, hub->parts);
    }
}

static void hub_leave(struct hub *hub, struct member *member, int status)
{
    if (member->left)
        return;
    member->left = true;
    member->finalized = status == LEAVE_FINALIZED;
    if (++hub->left == hub->npes) {
        hub->deadline = NEVER;
        for (int pe = 0; pe < hub->npes; pe++)
            hub->members[pe].finalized = true;
        hub_dismiss(hub, MESSAGE_RELEASE, "");
    } else if (status != LEAVE_FINALIZED) {
        struct message gone = {MESSAGE_GONE, hub_pe(hub, member), (uint32_t)status, 0};
        if (!hub->departed)
            hub_broadcast(hub, gone, "", false);
        hub->departed = true;
        char fate[64];
        snprintf(fate, sizeof fate, "exited with status %d before finalize", status);
        if (status)
            hub_condemn(hub, status, EXIT_GRACE, hub_pe(hub, member), fate);
    }
}

static void hub_on_message(void *user, struct caller *caller, struct message header,
                           const char *body)
{
    struct hub *hub = user;
    struct member *member = caller->owner;
    struct verdict *verdict = &hub->verdict;
    if (header.type == MESSAGE_WAITING && member && !*verdict->waiting)
        snprintf(verdict->waiting, sizeof verdict->waiting, "PE %d: %.100s", hub_pe(hub, member),
                 body);
    if (header.type == MESSAGE_END && !hub->ended) {
        /* A PE that failed before keeps its status, though the one that waited for it speaks. */
        verdict->status = hub->deadline == NEVER ? header.value : verdict->status;
        snprintf(verdict->text, sizeof verdict->text, "%s", body);
        hub_end(hub, 0);
    }
    if (!member)
        door_drop(hub->door, caller);
    if (!member || hub->ended)
        return;
    switch (header.type) {
    case MESSAGE_GATHER: hub_gather(hub, member, header.length, body); break;
    case MESSAGE_IMPATIENT: hub_refuse_missing(hub); break;
    case MESSAGE_REFUSE: hub_refuse(hub, body); break;
    case MESSAGE_LEAVE: hub_leave(hub, member, header.value); break;
    default: break;
    }
}

static void hub_on_lost(void *user, struct caller *caller, int reason)
{
    struct hub *hub = user;
    struct member *member = caller->owner;
    if (!member)
        return;
    member->caller = NULL;
    hub->done |= !hub->for_launcher && member == hub->members;
    hub_condemn(hub, EXIT_FAILURE, hub->for_launcher ? CAUSE_GRACE : 0, hub_pe(hub, member),
                message_loss_text(reason));
}

void hub_note_exit(struct hub *hub, int pe, int wait_status, const char *cause)
{
    struct member *member = &hub->members[pe];
    char fate[400];
    int status = WEXITSTATUS(wait_status);
    member->exited = true;
    if (WIFSIGNALED(wait_status)) {
        int signal = WTERMSIG(wait_status);
        snprintf(fate, sizeof fate, "was killed by signal %d (%s)%s%s", signal, strsignal(signal),
                 cause ? ": " : "", cause ? cause : "");
        hub_condemn(hub, 128 + signal, 0, pe, fate);
    } else if (hub->started) {
        snprintf(fate, sizeof fate, "exited with status %d before finalize", status);
        hub_condemn(hub, status ? status : EXIT_FAILURE, 0, pe, fate);
    } else if (!hub->ended) {
        snprintf(fate, sizeof fate, "exited with status %d", status);
        if (status && !member->finalized)
            hub_condemn(hub, status, EXIT_GRACE, pe, member->refused ? NULL : fate);
        error_set(ESRCH, "PE %d %s without joining; every PE must call init", pe, fate);
        if (!hub->told)
            hub_refuse(hub, error_text());
    }
}

void hub_serve(struct hub *hub)
{
    door_serve(hub->door);
    if (clock_now() >= hub->deadline)
        hub_end(hub, FLAG_LOST);
}

int hub_open(struct hub **opened, struct door_options options, int npes, bool for_launcher)
{
    static const struct door_handlers handlers = {hub_on_hello, hub_on_message, hub_on_lost};
    /* A launcher has two pipes for each PE; PE 0 holds a socket and two segments for each. */
    int status = system_reserve_descriptors(4 * npes);
    if (status)
        return status;
    struct hub *hub = error_calloc(1, sizeof *hub, "hub");
    *hub = (struct hub){.for_launcher = for_launcher,
                        .awaits_host = !for_launcher,
                        .npes = npes,
                        .deadline = NEVER};
    if ((status = door_open(&hub->door, &options, &handlers, hub))) {
        free(hub);
        return status;
    }
    hub->members = error_calloc((size_t)npes, sizeof *hub->members, "hub");
    *opened = hub;
    return 0;
}

void hub_close(struct hub *hub)
{
    door_close(hub->door);
    free(hub->members);
    free(hub->parts);
    free(hub);
}

int hub_descriptor(const struct hub *hub) { return door_descriptor(hub->door); }
int64_t hub_deadline(const struct hub *hub) { return hub->deadline; }
bool hub_is_done(const struct hub *hub) { return hub->done; }
const struct verdict *hub_verdict(const struct hub *hub)
{
    return hub->ended ? &hub->verdict : NULL;
}
