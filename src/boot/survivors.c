#include "boot/survivors.h"

#include "base/clock.h"
#include "base/system.h"
#include "boot/client.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#define CANDIDATES_MAX 16
#define KEY "contact among survivors"

struct survivors {
    struct bootstrap *bootstrap;
    struct bootstrap_plan plan;
    bool tcp;
    struct listener *listener; /* NULL unless we are a candidate */
    int count;
    struct candidate {
        int pe;
        struct contact contact;
    } candidates[CANDIDATES_MAX];
};

/* The body of MESSAGE_SURVIVOR. A PE sends the contact at which it could run the new hub, and gets
 * its new number and the new PE 0's contact. */
struct placement {
    int32_t pe, npes;
    struct contact contact;
};

int survivors_open(struct survivors **opened, struct bootstrap *bootstrap,
                   const struct bootstrap_plan *plan, const int *machines, bool tcp)
{
    struct survivors *survivors = *opened = error_calloc(1, sizeof *survivors, "init");
    *survivors = (struct survivors){bootstrap,
                                    {plan->pe, plan->npes, "", "", .one_stream = plan->one_stream,
                                     .returns_errors = true, .timeout = plan->timeout,
                                     .link_timeout = plan->link_timeout},
                                    .tcp = tcp};
    /* The first PE of each machine comes before any second one. */
    bool chosen = false;
    for (int pass = 0; pass < 2; pass++) {
        for (int pe = 0; pe < plan->npes && survivors->count < CANDIDATES_MAX; pe++) {
            if ((machines[pe] != pe) != pass)
                continue;
            survivors->candidates[survivors->count++].pe = pe;
            chosen |= pe == plan->pe;
        }
    }
    if (!chosen)
        return 0;
    struct contact contact;
    int status = contact_listen(&survivors->listener, &contact, tcp, plan->link_timeout);
    return status ? status : bootstrap_put(bootstrap, KEY, &contact, sizeof contact);
}

int survivors_fetch(struct survivors *survivors)
{
    int status = 0;
    for (int i = 0; i < survivors->count && !status; i++)
        status = bootstrap_get_into(survivors->bootstrap, survivors->candidates[i].pe, KEY,
                                    &survivors->candidates[i].contact, sizeof(struct contact));
    return status;
}

void survivors_close(struct survivors *survivors)
{
    if (survivors && survivors->listener)
        listener_close(survivors->listener);
    free(survivors);
}

/* ---- The candidate that the others report to ---- */

struct census {
    struct survivors *survivors;
    struct report {
        struct connection *connection;
        bool came, died;
        struct contact *contact;
    } * reports; /* by old number */
};

static void census_on_hello(void *user, struct connection *connection, const struct hello *hello)
{
    struct census *census = user;
    if (hello->pe < 0 || hello->pe >= census->survivors->plan.npes ||
        census->reports[hello->pe].connection) {
        listener_drop(census->survivors->listener, connection);
        return;
    }
    connection->owner = &census->reports[hello->pe];
    census->reports[hello->pe].connection = connection;
}

static void report_take(struct report *report, const void *contact)
{
    if (!report->contact)
        report->contact = error_calloc(1, sizeof *report->contact, "init");
    memcpy(report->contact, contact, sizeof *report->contact);
    report->came = true;
}

static void census_on_message(void *user, struct connection *connection, struct message header,
                              const char *body)
{
    (void)user;
    if (header.type == MESSAGE_SURVIVOR && header.length == sizeof(struct placement))
        report_take(connection->owner, body + offsetof(struct placement, contact));
}

static void census_on_lost(void *user, struct connection *connection, int reason)
{
    (void)user, (void)reason;
    struct report *report = connection->owner;
    *report = (struct report){.died = true, .contact = report->contact};
}

static bool census_is_complete(const struct census *census)
{
    const struct survivors *survivors = census->survivors;
    for (int pe = 0; pe < survivors->plan.npes; pe++)
        if (!census->reports[pe].came && !census->reports[pe].died &&
            bootstrap_pe_state(survivors->bootstrap, pe) == PE_PRESENT)
            return false;
    return true;
}

static void census_answer(struct census *census, struct placement *ours)
{
    const struct bootstrap_plan *plan = &census->survivors->plan;
    struct placement placement = {0};
    for (int pe = plan->npes; pe--;) {
        placement.npes += census->reports[pe].came;
        if (census->reports[pe].came)
            placement.contact = *census->reports[pe].contact;
    }
    for (int pe = 0; pe < plan->npes; pe++) {
        const struct report *report = &census->reports[pe];
        if (pe == plan->pe)
            *ours = placement;
        else if (report->came)
            message_send(report->connection->socket,
                         (struct message){MESSAGE_SURVIVOR, .length = sizeof placement},
                         &placement);
        placement.pe += report->came;
        free(report->contact);
    }
}

/* The candidates before us, of which there are `skipped`, did not answer. */
static int census_take(struct survivors *survivors, int skipped, struct placement *placement)
{
    static const struct listener_handlers handlers = {census_on_hello, census_on_message,
                                                      census_on_lost};
    const int look_every_ms = 10;
    const struct bootstrap_plan *plan = &survivors->plan;
    for (int pe = 0; pe < plan->npes; pe++)
        if (bootstrap_pe_state(survivors->bootstrap, pe) == PE_SHRUNK)
            return error_set(ETIME, "the other survivors have started without this PE, which came "
                                    "too late; give init a longer timeout");
    int status = system_reserve_descriptors(plan->npes);
    if (status)
        return status;
    struct census census = {survivors,
                            error_calloc((size_t)plan->npes, sizeof *census.reports, "init")};
    report_take(&census.reports[plan->pe], &placement->contact);
    for (int i = 0; i < skipped; i++)
        census.reports[survivors->candidates[i].pe].died = true;
    for (int64_t deadline = clock_deadline(plan->timeout);
         !census_is_complete(&census) && clock_now() < deadline;) {
        poll(&(struct pollfd){listener_descriptor(survivors->listener), POLLIN, 0}, 1,
             look_every_ms);
        listener_serve(survivors->listener, &handlers, &census);
    }
    census_answer(&census, placement);
    free(census.reports);
    return 0;
}

/* ---- The others ---- */

/* The candidate answers only once it has noticed the failure too, and has waited for the rest. */
static int report_to(const struct survivors *survivors, const struct candidate *candidate,
                     struct placement *placement)
{
    const struct bootstrap_plan *plan = &survivors->plan;
    int socket = contact_connect(&candidate->contact, client_hello(plan), plan->link_timeout,
                                 clock_deadline(plan->timeout));
    if (socket < 0)
        return socket;
    struct {
        struct message header;
        struct placement placement;
    } answer;
    message_send(socket, (struct message){MESSAGE_SURVIVOR, .length = sizeof *placement},
                 placement);
    int status = message_read(socket, &answer, sizeof answer, clock_deadline(2 * plan->timeout));
    system_descriptor_close(socket);
    if (!status)
        *placement = answer.placement;
    return status;
}

static int survivors_place(struct survivors *survivors, struct placement *placement)
{
    for (int i = 0; i < survivors->count; i++) {
        const struct candidate *candidate = &survivors->candidates[i];
        if (candidate->pe == survivors->plan.pe)
            return census_take(survivors, i, placement);
        if (bootstrap_pe_state(survivors->bootstrap, candidate->pe) != PE_PRESENT)
            continue;
        int status = report_to(survivors, candidate, placement);
        if (status == -ETIME)
            return error_set(ETIME,
                             "PE %d is alive but did not shrink in time; every survivor must, or "
                             "else abort",
                             candidate->pe);
        if (!status)
            return 0;
    }
    return error_set(ESRCH,
                     "none of the %d PEs that could gather the survivors is left; start the new "
                     "instance with an address or a unique id",
                     survivors->count);
}

int survivors_gather(struct survivors *survivors, struct bootstrap_plan *plan,
                     struct contact *first)
{
    *plan = survivors->plan;
    struct placement placement = {0};
    int status =
        contact_listen(&plan->listener, &placement.contact, survivors->tcp, plan->link_timeout);
    if (status)
        return status;
    if ((status = survivors_place(survivors, &placement)) || placement.pe) {
        listener_close(plan->listener);
        plan->listener = NULL;
    }
    plan->pe = placement.pe;
    plan->npes = placement.npes;
    *first = placement.contact;
    plan->contact = first;
    return status;
}
