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
    struct listener *listener; /* NULL unless we are a candidate */
    int count;
    struct candidate {
        int pe;
        struct contact contact;
    } candidates[CANDIDATES_MAX];
};

/* The body of NOTICE_SURVIVOR. A PE sends the contact at which it could run the new hub, and gets
 * its new number and the new PE 0's contact. */
struct placement {
    int32_t pe, npes;
    struct contact contact;
};

int survivors_open(struct survivors **opened, struct bootstrap *bootstrap,
                   const struct bootstrap_plan *plan, const int *machines,
                   union ip_address own_address)
{
    struct survivors *survivors = *opened = error_calloc(1, sizeof *survivors, "init");
    *survivors = (struct survivors){
        bootstrap,
        {plan->pe, plan->npes, "", "", .one_stream = plan->one_stream, .returns_errors = true,
         .timeout = plan->timeout, .link_timeout = plan->link_timeout,
         .wait_timeout = plan->wait_timeout, .ports = plan->ports, .own_address = own_address},
        .listener = NULL};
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
    struct contact contact;
    int status = 0;
    if (chosen && !(status = contact_listen(&survivors->listener, &contact, &survivors->plan)))
        status = bootstrap_put(bootstrap, KEY, &contact, sizeof contact);
    status = status ?: bootstrap_fence(bootstrap, NULL, 0);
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

struct gathering {
    struct survivors *survivors;
    struct report {
        struct connection *connection;
        bool came, died;
        struct contact *contact;
    } * reports; /* by old number */
};

static void gathering_on_hello(void *user, struct connection *connection, const struct hello *hello)
{
    struct gathering *gathering = user;
    if (hello->pe < 0 || hello->pe >= gathering->survivors->plan.npes ||
        gathering->reports[hello->pe].connection) {
        listener_drop(gathering->survivors->listener, connection);
        return;
    }
    connection->owner = &gathering->reports[hello->pe];
    gathering->reports[hello->pe].connection = connection;
}

static void report_take(struct report *report, const void *contact)
{
    if (!report->contact)
        report->contact = error_calloc(1, sizeof *report->contact, "init");
    memcpy(report->contact, contact, sizeof *report->contact);
    report->came = true;
}

static void gathering_on_message(void *user, struct connection *connection, struct notice header,
                                 const char *body)
{
    (void)user;
    if (header.type == NOTICE_SURVIVOR && header.length == sizeof(struct placement))
        report_take(connection->owner, body + offsetof(struct placement, contact));
}

static void gathering_on_lost(void *user, struct connection *connection, int reason)
{
    (void)user, (void)reason;
    struct report *report = connection->owner;
    *report = (struct report){.died = true, .contact = report->contact};
}

static bool gathering_is_complete(const struct gathering *gathering)
{
    const struct survivors *survivors = gathering->survivors;
    for (int pe = 0; pe < survivors->plan.npes; pe++)
        if (!gathering->reports[pe].came && !gathering->reports[pe].died &&
            bootstrap_pe_state(survivors->bootstrap, pe) == PE_PRESENT)
            return false;
    return true;
}

static int survivors_check_not_late(const struct survivors *survivors)
{
    for (int pe = 0; pe < survivors->plan.npes; pe++)
        if (bootstrap_pe_state(survivors->bootstrap, pe) == PE_SHRUNK)
            return error_set(ETIME, "the other survivors have started without this PE, which came "
                                    "too late; give init a longer timeout");
    return 0;
}

/* A candidate that did not answer has died, or has just started without us. The server is about to
 * say which. */
static void survivors_await_states(const struct survivors *survivors, int skipped)
{
    int64_t deadline = clock_deadline(ANSWER_TIME);
    for (int i = 0; i < skipped; i++)
        while (bootstrap_pe_state(survivors->bootstrap, survivors->candidates[i].pe) ==
                   PE_PRESENT &&
               bootstrap_is_connected(survivors->bootstrap) && clock_now() < deadline)
            clock_sleep(MILLISECOND);
}

static void gathering_answer(struct gathering *gathering, struct placement *ours)
{
    const struct bootstrap_plan *plan = &gathering->survivors->plan;
    struct placement placement = {0};
    for (int pe = plan->npes; pe--;) {
        placement.npes += gathering->reports[pe].came;
        if (gathering->reports[pe].came)
            placement.contact = *gathering->reports[pe].contact;
    }
    for (int pe = 0; pe < plan->npes; pe++) {
        const struct report *report = &gathering->reports[pe];
        if (pe == plan->pe)
            *ours = placement;
        else if (report->came)
            notice_send(report->connection->socket,
                        (struct notice){NOTICE_SURVIVOR, .length = sizeof placement}, &placement);
        placement.pe += report->came;
    }
}

/* The listener may serve another gathering. */
static void gathering_close(struct gathering *gathering)
{
    for (int pe = 0; pe < gathering->survivors->plan.npes; pe++) {
        if (gathering->reports[pe].connection)
            listener_drop(gathering->survivors->listener, gathering->reports[pe].connection);
        free(gathering->reports[pe].contact);
    }
    free(gathering->reports);
}

/* The candidates before us, of which there are `skipped`, did not answer. */
static int gathering_lead(struct survivors *survivors, int skipped, struct placement *placement)
{
    static const struct listener_handlers handlers = {gathering_on_hello, gathering_on_message,
                                                      gathering_on_lost};
    const int look_every_ms = 10;
    const struct bootstrap_plan *plan = &survivors->plan;
    survivors_await_states(survivors, skipped);
    int status;
    if ((status = survivors_check_not_late(survivors)) ||
        (status = system_reserve_descriptors(plan->npes)))
        return status;
    struct gathering gathering = {
        survivors, error_calloc((size_t)plan->npes, sizeof *gathering.reports, "init")};
    report_take(&gathering.reports[plan->pe], &placement->contact);
    for (int i = 0; i < skipped; i++)
        gathering.reports[survivors->candidates[i].pe].died = true;
    for (int64_t deadline = clock_deadline(plan->timeout);
         !gathering_is_complete(&gathering) && clock_now() < deadline;) {
        poll(&(struct pollfd){listener_descriptor(survivors->listener), POLLIN, 0}, 1,
             look_every_ms);
        listener_serve(survivors->listener, &handlers, &gathering);
    }
    if (!(status = survivors_check_not_late(survivors)))
        gathering_answer(&gathering, placement);
    gathering_close(&gathering);
    return status;
}

/* ---- The others ---- */

/* The candidate answers only once it has noticed the failure too, and has waited for the rest. */
static int report_to(const struct survivors *survivors, const struct candidate *candidate,
                     struct placement *placement)
{
    const struct bootstrap_plan *plan = &survivors->plan;
    int socket = contact_connect(&candidate->contact, plan, clock_deadline(plan->timeout));
    if (socket < 0)
        return socket;
    struct {
        struct notice header;
        struct placement placement;
    } answer;
    notice_send(socket, (struct notice){NOTICE_SURVIVOR, .length = sizeof *placement}, placement);
    int status = notice_read(socket, &answer, sizeof answer, clock_deadline(2 * plan->timeout));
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
            return gathering_lead(survivors, i, placement);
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
    return survivors_check_not_late(survivors)
               ?: error_set(
                      ESRCH,
                      "none of the %d PEs that could gather the survivors is left; start the new "
                      "instance with an address or a unique id",
                      survivors->count);
}

int survivors_gather(struct survivors *survivors, struct bootstrap_plan *plan,
                     struct contact *first)
{
    *plan = survivors->plan;
    struct placement placement = {0};
    int status = contact_listen(&plan->listener, &placement.contact, plan);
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
