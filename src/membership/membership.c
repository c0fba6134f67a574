#include "membership/membership.h"

#include "base/error.h"
#include "base/system.h"
#include "membership/links.h"
#include "membership/proposer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#define KEY "contact of a candidate"

struct membership {
    struct electorate electorate;
    void (*lost)(void *user, int pe, bool is_cut_off);
    void *user;
    struct roll *roll; /* NULL unless we are a candidate; only the thread uses it */
    struct proposer proposer;
    pthread_t thread;
    bool has_thread;
    int alarm; /* makes the thread look at the links again */
    _Atomic bool stopping, is_cancelled;
    _Atomic int unreachable;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t changed;
    struct links links;
    struct standing standing;
    struct pe_assignment placement;
    int placed_by;    /* the candidate that it came from */
    uint32_t retired; /* bits of candidates that have said what became of them */
    bool is_too_late; /* others have started without us */
    struct quorum_tally tally;
};

/* ---- With the lock held ---- */

static void send_standing(struct membership *membership, int candidate)
{
    struct standing *standing = &membership->standing;
    standing->linked = standing->cut = 0;
    for (int i = 0; i < membership->links.count; i++) {
        standing->linked |= (uint32_t)(membership->links.all[i].state == LINK_UP) << i;
        standing->cut |= (uint32_t)membership->links.all[i].is_cut << i;
    }
    links_send(&membership->links, candidate,
               (struct notice){NOTICE_STANDING, .length = sizeof *standing}, standing);
}

static void take_stage(struct membership *membership, enum stage stage)
{
    membership->standing.stage = stage;
    for (int i = 0; i < membership->links.count; i++)
        send_standing(membership, i);
    pthread_cond_broadcast(&membership->changed);
}

static void hear(struct membership *membership, struct news news)
{
    if (news.fate == FATE_MOVED) {
        membership->is_too_late = true;
        pthread_cond_broadcast(&membership->changed);
    } else if (news.fate != FATE_LEFT && news.pe != membership->electorate.plan.pe) {
        membership->lost(membership->user, news.pe, news.fate == FATE_CUT_OFF);
    }
}

static void on_news(struct membership *membership, int candidate, const char *body, size_t bytes)
{
    const struct electorate *electorate = &membership->electorate;
    for (struct news news; bytes >= sizeof news; bytes -= sizeof news, body += sizeof news) {
        memcpy(&news, body, sizeof news);
        if (news.pe == electorate->candidates[candidate].pe && news.fate >= FATE_LEFT)
            membership->retired |= 1U << candidate;
        if (news.pe >= 0 && news.pe < electorate->plan.npes)
            hear(membership, news);
    }
}

static void on_placement(struct membership *membership, int candidate, const char *body)
{
    struct pe_assignment placement;
    memcpy(&placement, body, sizeof placement);
    if (membership->standing.stage != STAGE_READY || placement.round != membership->standing.round)
        return;
    membership->placement = placement;
    membership->placed_by = candidate;
    membership->is_cancelled = false;
    membership->standing.accepted = placement.proposal;
    take_stage(membership, STAGE_JOINING);
}

static void on_message(void *user, int candidate, struct notice header, const char *body)
{
    struct membership *membership = user;
    const uint64_t *accepted = &membership->standing.accepted;
    if (header.type == NOTICE_NEWS)
        on_news(membership, candidate, body, header.length);
    else if (header.type == NOTICE_PLACEMENT && header.length == sizeof(struct pe_assignment))
        on_placement(membership, candidate, body);
    else if (header.type == NOTICE_TALLY && header.length == sizeof(struct quorum_tally))
        memcpy(&membership->tally, body, sizeof(struct quorum_tally));
    else if (header.type == NOTICE_CANCEL && header.length == sizeof *accepted &&
             !memcmp(body, accepted, sizeof *accepted))
        membership->is_cancelled = true;
}

static void on_link_changed(void *user, int candidate)
{
    struct membership *membership = user;
    const struct link *link = &membership->links.all[candidate];
    /* The room that is left on the link to a stopped candidate is for changes of the stage. */
    for (int i = 0; i < membership->links.count; i++)
        if (i == candidate || (membership->standing.stage == STAGE_READY &&
                               membership->links.all[i].state == LINK_UP &&
                               notice_has_room(membership->links.all[i].socket)))
            send_standing(membership, i);
    pthread_cond_broadcast(&membership->changed);
    /* Nobody else would tell us if the proposal has become hopeless. */
    if (link->is_cut && candidate == membership->placed_by)
        membership->is_cancelled = true;
    /* A candidate learns of the others from its roll. */
    if (link->is_cut && !membership->roll && !(membership->retired >> candidate & 1))
        hear(membership, (struct news){membership->electorate.candidates[candidate].pe,
                                       link->state == LINK_CLOSED ? FATE_LOST : FATE_CUT_OFF});
}

/* ---- The thread ---- */

static void on_roll_news(void *user, struct news news)
{
    struct membership *membership = user;
    pthread_mutex_lock(&membership->lock);
    hear(membership, news);
    pthread_mutex_unlock(&membership->lock);
}

/* Candidates on this machine have seen it themselves. */
static void vouch(void *user, int pe)
{
    struct membership *membership = user;
    pthread_mutex_lock(&membership->lock);
    for (int i = 0; i < membership->links.count; i++)
        if (membership->electorate.candidates[i].contact.machine != system_machine_id())
            links_send(&membership->links, i, (struct notice){NOTICE_ENDED, pe, 0, 0}, NULL);
    pthread_mutex_unlock(&membership->lock);
}

static void check_alarm(const struct membership *membership)
{
    if (system_descriptor_check(membership->alarm, "means of waking a thread"))
        error_fatal("init", "%s", error_text());
}

static void wake(const struct membership *membership)
{
    check_alarm(membership);
    eventfd_write(membership->alarm, 1);
}

static void *run(void *argument)
{
    enum { ALARM = CANDIDATES_MAX, ROLL, SPARES, SOURCES };
    struct membership *membership = argument;
    struct roll *roll = membership->roll;
    struct pollfd sources[SOURCES] = {
        [ALARM] = {membership->alarm, POLLIN, 0},
        [ROLL] = {roll ? listener_descriptor(roll->listener) : -1, POLLIN, 0}};
    for (int64_t due = NEVER; !membership->stopping;) {
        pthread_mutex_lock(&membership->lock);
        due = clock_earlier(due, links_watch(&membership->links, sources));
        pthread_mutex_unlock(&membership->lock);
        sources[SPARES] = (struct pollfd){membership->proposer.grant.socket, POLLIN, 0};
        poll(sources, SOURCES, clock_poll_timeout(due));
        if (sources[ALARM].revents) {
            check_alarm(membership);
            eventfd_read(membership->alarm, &(eventfd_t){0});
        }
        pthread_mutex_lock(&membership->lock);
        links_serve(&membership->links, sources);
        pthread_mutex_unlock(&membership->lock);
        due = roll ? roll_serve(roll) : NEVER;
        due = roll ? clock_earlier(due, proposer_act(&membership->proposer, roll)) : NEVER;
    }
    return NULL;
}

/* ---- Opening and closing ---- */

/* The first PE of each machine comes before any second one. */
static void choose_candidates(struct electorate *electorate)
{
    for (int pass = 0; pass < 2; pass++) {
        for (int pe = 0; pe < electorate->plan.npes && electorate->count < CANDIDATES_MAX; pe++) {
            if ((electorate->machines[pe] != pe) != pass)
                continue;
            if (pe == electorate->plan.pe)
                electorate->own = electorate->count;
            electorate->candidates[electorate->count++].pe = pe;
        }
    }
}

static int become_candidate(struct membership *membership, struct bootstrap *bootstrap)
{
    const struct electorate *electorate = &membership->electorate;
    struct listener *listener;
    struct contact contact;
    /* It may also run the hub of this instance and of the next, and have connections for data. */
    int status = system_reserve_descriptors(electorate->plan.npes)
                     ?: contact_listen(&listener, &contact, &electorate->plan);
    if (status)
        return status;
    system_reserve_descriptors(8 * electorate->plan.npes);
    membership->roll = roll_open(electorate, listener, vouch);
    return bootstrap_put(bootstrap, KEY, &contact, sizeof contact);
}

/* Every link is there before any PE returns from init, so that no death goes unseen. */
static int make_links(struct membership *membership, struct bootstrap *bootstrap)
{
    struct electorate *electorate = &membership->electorate;
    int status = 0;
    for (int i = 0; i < electorate->count && !status; i++)
        status = bootstrap_get_into(bootstrap, electorate->candidates[i].pe, KEY,
                                    &electorate->candidates[i].contact, sizeof(struct contact));
    for (int i = 0; i < electorate->count && !status; i++) {
        int socket = links_connect(electorate, i, bootstrap);
        if (socket < 0)
            return socket;
        pthread_mutex_lock(&membership->lock);
        links_add(&membership->links, socket);
        pthread_mutex_unlock(&membership->lock);
    }
    wake(membership);
    return status;
}

int membership_open(struct membership **opened, struct bootstrap *bootstrap,
                    const struct membership_plan *plan)
{
    static const struct link_handlers handlers = {on_message, on_link_changed};
    const struct bootstrap_plan *from = plan->bootstrap;
    size_t bytes = (size_t)from->npes * sizeof *plan->machines;
    struct membership *membership = *opened = error_calloc(1, sizeof *membership, "init");
    *membership = (struct membership){
        .electorate = {.plan = {from->pe, from->npes, "", "", .one_stream = from->one_stream,
                                .has_spares = *plan->launcher, .returns_errors = true,
                                .timeout = from->timeout, .link_timeout = from->link_timeout,
                                .wait_timeout = from->wait_timeout, .ports = from->ports,
                                .own_address = plan->own_address},
                       .machines = memcpy(error_calloc(bytes, 1, "init"), plan->machines, bytes),
                       .own = -1,
                       .tell = on_roll_news,
                       .user = membership},
        .lost = plan->lost,
        .user = plan->user,
        .proposer = {.grant = {.socket = -1}},
        .alarm = system_descriptor_own(eventfd(0, EFD_CLOEXEC)),
        .unreachable = -1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .links = {.electorate = &membership->electorate, .handlers = &handlers},
        .standing = {.stage = STAGE_MEMBER},
        .placed_by = -1};
    clock_condition_init(&membership->changed);
    if (membership->alarm < 0)
        return error_set_errno("cannot create an event descriptor");
    snprintf(membership->electorate.launcher, ADDRESS_TEXT_MAX, "%s", plan->launcher);
    choose_candidates(&membership->electorate);
    system_reserve_descriptors(membership->electorate.count);
    int status = membership->electorate.own < 0 ? 0 : become_candidate(membership, bootstrap);
    if (status ||
        (status = system_thread_start(&membership->thread, "isomem-members", run, membership)))
        return status;
    membership->has_thread = true;
    return bootstrap_fence(bootstrap, NULL, 0) ?: make_links(membership, bootstrap);
}

void membership_leave(struct membership *membership)
{
    if (atomic_exchange(&membership->stopping, true))
        return;
    if (membership->has_thread) {
        wake(membership);
        pthread_join(membership->thread, NULL);
    }
    if (membership->standing.stage < STAGE_JOINING)
        take_stage(membership, STAGE_LEFT);
    links_close(&membership->links);
    spares_done(&membership->proposer.grant);
    if (membership->roll)
        roll_close(membership->roll,
                   membership->standing.stage == STAGE_MOVED ? FATE_MOVED : FATE_LEFT);
}

void membership_close(struct membership *membership)
{
    if (!membership)
        return;
    membership_leave(membership);
    system_descriptor_close(membership->alarm);
    pthread_cond_destroy(&membership->changed);
    free(membership->electorate.machines);
    free(membership);
}

/* ---- Going on ---- */

struct bootstrap_plan membership_template(const struct membership *membership)
{
    return membership->electorate.plan;
}

void membership_note_unreachable(struct membership *membership, int pe)
{
    membership->unreachable = pe;
}

static int explain_failure(const struct membership *membership)
{
    const struct quorum_tally *tally = &membership->tally;
    if (membership->is_too_late)
        return error_set(ETIME, "the other survivors have started without this PE, which came too "
                                "late or was cut off; give init a longer timeout, or join them "
                                "with shmemx_instance_join");
    if (tally->voters)
        return error_set(
            ENOLINK,
            "this PE is in a minority: %d of the %d PEs that are not known to have "
            "ended came within %g s, and the others may go on as the job; to go on all "
            "the same, use shmemx_instance_join",
            tally->came, tally->voters, (double)membership->electorate.plan.timeout / SECOND);
    return error_set(ENOLINK,
                     "none of the %d PEs that can gather the survivors has found a majority with "
                     "this PE in time; to go on all the same, use shmemx_instance_join",
                     membership->electorate.count);
}

/* The candidates wait for the timeout, may wait half as long for spares, and take turns. */
static int64_t longest_wait(const struct membership *membership)
{
    const struct standing *standing = &membership->standing;
    int64_t timeout = membership->electorate.plan.timeout;
    bool has_spares = standing->wants_spares && *membership->electorate.launcher;
    return timeout + (has_spares ? timeout / 2 : 0) +
           (__builtin_popcount(standing->linked) + 1) * TURN_TIME;
}

static bool has_candidates(const struct membership *membership)
{
    for (int i = 0; i < membership->links.count; i++)
        if (membership->links.all[i].state != LINK_CLOSED)
            return true;
    return false;
}

int membership_await_placement(struct membership *membership, const struct contact *contact,
                               bool wants_spares, struct pe_assignment *placement,
                               const _Atomic bool **is_cancelled)
{
    struct standing *standing = &membership->standing;
    pthread_mutex_lock(&membership->lock);
    standing->round++;
    standing->failed = standing->accepted;
    standing->unreachable = membership->unreachable;
    standing->wants_spares = wants_spares;
    standing->contact = *contact;
    take_stage(membership, STAGE_READY);
    for (int64_t deadline = clock_deadline(longest_wait(membership));
         standing->stage == STAGE_READY && !membership->is_too_late && has_candidates(membership) &&
         clock_now() < deadline;) {
        struct timespec until = clock_timespec(clock_earlier(deadline, clock_deadline(TURN_TIME)));
        pthread_cond_timedwait(&membership->changed, &membership->lock, &until);
    }
    int status = standing->stage == STAGE_READY ? explain_failure(membership) : 0;
    if (status)
        take_stage(membership, STAGE_LEFT);
    *placement = membership->placement;
    *is_cancelled = &membership->is_cancelled;
    pthread_mutex_unlock(&membership->lock);
    return status;
}

void membership_conclude(struct membership *membership, bool has_started)
{
    pthread_mutex_lock(&membership->lock);
    if (!has_started)
        membership->standing.failed = membership->standing.accepted;
    take_stage(membership, has_started ? STAGE_MOVED : STAGE_LEFT);
    pthread_mutex_unlock(&membership->lock);
}
