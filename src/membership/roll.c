#include "membership/roll.h"

#include "base/error.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define NEWS_PER_MESSAGE 256
#define NEWS_RETRY (100 * MILLISECOND)

static int pe_of(const struct roll *roll, const struct roll_entry *entry)
{
    return (int)(entry - roll->entries);
}

static void set_fate(struct roll *roll, struct roll_entry *entry, enum fate fate)
{
    if (entry->fate == fate || entry->fate >= FATE_LEFT ||
        (entry->fate == FATE_LOST && fate == FATE_CUT_OFF))
        return;
    entry->fate = fate;
    roll->has_moved |= fate == FATE_MOVED;
    struct news news = {pe_of(roll, entry), fate};
    /* Nobody needs to hear of each PE that is done, or of more than one that has moved. */
    if (fate < FATE_LEFT ||
        (fate == FATE_MOVED &&
         (!roll->news_count || roll->news[roll->news_count - 1].fate != FATE_MOVED)))
        roll->news[roll->news_count++] = news;
    roll->electorate->tell(roll->electorate->user, news);
}

bool roll_knows_failed(const struct roll *roll, uint64_t proposal)
{
    for (size_t i = 0; i < FAILED_PROPOSALS_KEPT; i++)
        if (roll->failed[i] == proposal)
            return true;
    return false;
}

/* ---- What arrives ---- */

static void on_hello(void *user, struct listener_connection *connection,
                     const struct hub_hello *hello)
{
    struct roll *roll = user;
    if (hello->pe < 0 || hello->pe >= roll->electorate->plan.npes)
        listener_drop(roll->listener, connection);
    else
        connection->owner = &roll->entries[hello->pe];
}

/* A connection becomes a link with its first standing. Until then, its PE may give up on it. */
static void take_standing(struct roll *roll, struct listener_connection *connection,
                          const char *body)
{
    struct roll_entry *entry = connection->owner;
    struct standing *standing = &entry->standing, before = *standing;
    if (entry->connection != connection) {
        if (entry->connection)
            listener_drop(roll->listener, entry->connection);
        entry->connection = connection;
        entry->is_local = !connection->is_tcp;
        entry->send_error = 0;
        entry->placed_round = 0; /* a placement may have gone with the old link */
    }
    memcpy(standing, body, sizeof *standing);
    if (standing->stage != before.stage || standing->round != before.round)
        entry->changed_at = clock_now();
    if (standing->failed && !roll_knows_failed(roll, standing->failed)) {
        roll->failed[roll->failed_count++ % FAILED_PROPOSALS_KEPT] = standing->failed;
        roll->failed_at = clock_now();
    }
    if (standing->stage == STAGE_READY) {
        roll->is_troubled = true;
        roll->first_ready_at = roll->first_ready_at ?: clock_now();
    }
    if (standing->stage >= STAGE_MOVED)
        set_fate(roll, entry, standing->stage == STAGE_MOVED ? FATE_MOVED : FATE_LEFT);
}

static void on_message(void *user, struct listener_connection *connection, struct notice header,
                       const char *body)
{
    struct roll *roll = user;
    if (header.type == NOTICE_STANDING && header.length == sizeof(struct standing)) {
        take_standing(roll, connection, body);
    } else if (header.type == NOTICE_ENDED && header.value >= 0 &&
               header.value < roll->electorate->plan.npes) {
        roll->entries[header.value].has_ended = true;
        set_fate(roll, &roll->entries[header.value], FATE_LOST);
    }
}

static void on_lost(void *user, struct listener_connection *connection, int reason)
{
    struct roll *roll = user;
    struct roll_entry *entry = connection->owner;
    if (entry->connection != connection)
        return;
    entry->connection = NULL;
    entry->is_closed = connection->has_hung_up && !entry->send_error;
    reason = entry->send_error ?: reason;
    bool may_mend = !entry->is_closed && (reason == ECONNRESET || reason == EPIPE);
    entry->due = clock_now() + (may_mend ? electorate_mending_time(roll->electorate) : 0);
    roll->is_troubled |= entry->standing.stage < STAGE_MOVED;
    if (entry->is_closed)
        set_fate(roll, entry, FATE_LOST);
}

/* ---- What follows from it ---- */

/* Returns when it must be looked at again. */
static int64_t review(struct roll *roll, struct roll_entry *entry)
{
    const struct standing *standing = &entry->standing;
    bool is_placed =
        standing->stage == STAGE_MOVED ||
        (standing->stage == STAGE_JOINING && !roll_knows_failed(roll, standing->accepted));
    if (!entry->has_ended && (standing->stage == STAGE_LEFT || (entry->is_closed && !is_placed))) {
        entry->has_ended = true;
        if (entry->is_local && standing->stage != STAGE_LEFT)
            roll->vouch(roll->electorate->user, pe_of(roll, entry));
    }
    if (entry->connection || entry->fate || !standing->stage)
        return NEVER;
    if (clock_now() < entry->due)
        return entry->due;
    set_fate(roll, entry, FATE_CUT_OFF);
    return NEVER;
}

static bool is_candidate(const struct electorate *electorate, int pe)
{
    for (int i = 0; i < electorate->count; i++)
        if (electorate->candidates[i].pe == pe)
            return true;
    return false;
}

/* Only the first candidate that is left tells the news. A PE that dies with data unread resets its
 * link, which proves nothing, so the other links are best left silent. */
static bool tells_news(const struct roll *roll)
{
    for (int i = 0; i < roll->electorate->own; i++)
        if (!roll->entries[roll->electorate->candidates[i].pe].fate)
            return false;
    return true;
}

/* A socket gives its error once, and a read after that would look like the PE's end. */
void roll_send(struct roll_entry *entry, uint32_t type, const void *body, size_t bytes)
{
    if (!entry->connection || !notice_has_room(entry->connection->socket))
        return;
    int status = notice_send(entry->connection->socket,
                             (struct notice){type, .length = (uint32_t)bytes}, body);
    if (status && status != -EPIPE && !entry->is_local)
        entry->send_error = -status;
}

/* Returns false if some is left. */
static bool send_news(const struct roll *roll, struct roll_entry *entry)
{
    if (!entry->connection || entry->fate >= FATE_LEFT ||
        is_candidate(roll->electorate, pe_of(roll, entry)))
        return true;
    for (size_t count; (count = size_min(roll->news_count - entry->news_sent, NEWS_PER_MESSAGE));
         entry->news_sent += count) {
        if (!notice_has_room(entry->connection->socket))
            return false;
        roll_send(entry, NOTICE_NEWS, roll->news + entry->news_sent, count * sizeof *roll->news);
    }
    return true;
}

int64_t roll_serve(struct roll *roll)
{
    static const struct listener_handlers handlers = {on_hello, on_message, on_lost};
    listener_serve(roll->listener, &handlers, roll);
    if (!roll->is_troubled)
        return NEVER;
    int64_t again = NEVER;
    struct roll_entry *end = roll->entries + roll->electorate->plan.npes;
    for (struct roll_entry *entry = roll->entries; entry < end; entry++)
        again = clock_earlier(again, review(roll, entry));
    bool tells = tells_news(roll);
    for (struct roll_entry *entry = roll->entries; tells && entry < end; entry++)
        if (!send_news(roll, entry))
            again = clock_earlier(again, clock_deadline(NEWS_RETRY));
    return again;
}

/* ---- Opening and closing ---- */

struct roll *roll_open(const struct electorate *electorate, struct listener *listener,
                       void (*vouch)(void *user, int pe))
{
    size_t npes = (size_t)electorate->plan.npes;
    struct roll *roll = error_calloc(1, sizeof *roll, "init");
    *roll = (struct roll){electorate, listener, error_calloc(npes, sizeof *roll->entries, "init"),
                          .news = error_calloc(FATE_MOVED * npes, sizeof *roll->news, "init"),
                          .vouch = vouch};
    listener_expect(listener, electorate->plan.npes);
    return roll;
}

void roll_close(struct roll *roll, enum fate fate)
{
    const struct electorate *electorate = roll->electorate;
    struct news last = {electorate->plan.pe, roll->has_moved ? FATE_MOVED : fate};
    for (int pe = 0; pe < electorate->plan.npes; pe++)
        if (roll->entries[pe].fate < FATE_LEFT && !is_candidate(electorate, pe))
            roll_send(&roll->entries[pe], NOTICE_NEWS, &last, sizeof last);
    listener_close(roll->listener);
    free(roll->entries);
    free(roll->news);
    free(roll);
}
