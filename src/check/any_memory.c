#include "check/any_memory.h"

#include "base/hash.h"
#include "check/allocations.h"
#include "check/race.h"
#include "check/report.h"
#include "collective/buffers.h"
#include "collective/queue.h"
#include "team/tagged.h"

#include <stdlib.h>

struct used_range {
    const char *start;
    size_t bytes;
    bool is_dest;
};

/* What one call uses. A request keeps it until the program finishes that. */
struct use {
    unsigned site;
    uint64_t key;      /* under which the race detector orders the two sides; see use_end() */
    bool receives;     /* what the other side did before its call is known afterwards */
    uint64_t checksum; /* of the sources */
    size_t count;
    struct used_range ranges[];
};

static struct use *use_create(const struct checked_call *checked, size_t room, uint64_t key)
{
    struct use *use = error_calloc(1, sizeof *use + room * sizeof *use->ranges, checked->call);
    *use = (struct use){checked->site, key, .receives = true};
    return use;
}

static void use_add_layout(struct use *use, const struct layout *layout, const struct team *team,
                           bool is_dest)
{
    for (int member = 0; member < team->size; member++)
        if (layout->parts || layout->step || member == team->me)
            use->ranges[use->count++] = (struct used_range){layout_at(layout, member),
                                                            layout_bytes(layout, member), is_dest};
}

static struct use *use_of_collective(const struct checked_call *checked,
                                     const struct prepared *prepared)
{
    const struct team *team = prepared->operation.team;
    const struct exchange *exchange = &prepared->operation.exchange;
    struct use *use = use_create(checked, 2 * (size_t)team->size, race_key_of(team) + 1);
    if (exchange_sends(exchange, team->me))
        use_add_layout(use, &exchange->source, team, false);
    size_t sources = use->count;
    if (exchange_receives(exchange, team->me))
        use_add_layout(use, &exchange->dest, team, true);
    /* A source that is in place counts as dest. */
    const char *own = layout_at(&exchange->dest, team->me);
    for (size_t i = 0; use->count > sources && i < sources; i++)
        use->ranges[i].is_dest = use->ranges[i].start == own && exchange->reducer;
    return use;
}

static uint64_t use_checksum(const struct use *use)
{
    uint64_t sum = 0;
    for (const struct used_range *range = use->ranges; range < use->ranges + use->count; range++)
        if (!range->is_dest && range->bytes)
            sum = hash_add(sum, range->start, range->bytes);
    return sum;
}

static void use_touch(struct checker *checker, const struct use *use)
{
    for (const struct used_range *range = use->ranges; range < use->ranges + use->count; range++) {
        allocations_check_local(checker, range->start, range->bytes,
                                range->is_dest ? "dest" : "source", use->site);
        race_access(checker, range->start, range->bytes, 1, 0, range->is_dest, use->site);
    }
}

static void use_begin(struct checker *checker, struct use *use, bool sends, bool has_request)
{
    use_touch(checker, use);
    if (sends)
        race_synchronize(checker, use->key, false);
    if (has_request)
        use->checksum = use_checksum(use);
}

/* Calls that overlap in time share a key, which may hide a race but never invents one. */
static void use_end(struct checker *checker, struct use *use, int status)
{
    if (!status && use->receives)
        race_synchronize(checker, use->key, true);
    if (!status)
        use_touch(checker, use);
    free(use);
}

/* `request` is NULL after a call that blocks. */
static void use_hand_on(struct checker *checker, struct use *use, struct request **request,
                        int status)
{
    if (request && !status)
        (*request)->tool = use;
    else
        use_end(checker, use, status);
}

int any_memory_run(const struct checked_call *checked, struct prepared *prepared)
{
    struct use *use = use_of_collective(checked, prepared);
    use_begin(checked->checker, use, true, false);
    int status = collective_run_direct(prepared);
    use_end(checked->checker, use, status);
    return status;
}

static int start_and_check(const struct checked_call *checked, struct team *team,
                           const struct collective *what, struct request **request)
{
    struct prepared prepared;
    struct part *parts = error_calloc(2 * (size_t)team->size, sizeof *parts, what->call);
    int status = prepare(&prepared, team, what, parts);
    if (!status) {
        struct use *use = use_of_collective(checked, &prepared);
        report_note_meeting(checked->checker, checked->site);
        use_begin(checked->checker, use, true, true);
        status = queue_start_direct(team, what, request);
        use_hand_on(checked->checker, use, request, status);
    }
    free(parts);
    return status;
}

static int checked_collective_start(struct team *team, const struct collective *what,
                                    struct request **request)
{
    struct checked_call checked = checked_call_begin(team->instance, what->call);
    return start_and_check(&checked, team, what, request);
}

static int send_or_receive_and_check(const struct checked_call *checked, struct team *team,
                                     const struct message_call *what)
{
    int status = tagged_check(team, what, &(struct buffer){0});
    if (status)
        return status;
    int receiver_and_tag[] = {what->is_send ? what->pe : team->me, what->tag};
    struct use *use = use_create(
        checked, 1, hash_add(race_key_of(team), receiver_and_tag, sizeof receiver_and_tag));
    use->receives = !what->is_send;
    use->ranges[use->count++] = (struct used_range){what->buffer, what->bytes, !what->is_send};
    use_begin(checked->checker, use, what->is_send, what->request);
    status = tagged_run_direct(team, what);
    use_hand_on(checked->checker, use, what->request, status);
    return status;
}

static int checked_message(struct team *team, const struct message_call *what)
{
    struct checked_call checked = checked_call_begin(team->instance, what->call);
    return send_or_receive_and_check(&checked, team, what);
}

static int checked_request_finish(struct request **handle, int64_t timeout, const char *call)
{
    struct checked_call checked = checked_call_begin((*handle)->instance, call);
    struct use *use = (*handle)->tool;
    (*handle)->tool = NULL;
    int status = request_finish_direct(handle, timeout, call);
    if (*handle) {
        (*handle)->tool = use;
    } else if (use) {
        if (!status && use->checksum != use_checksum(use))
            report_fault(checked.checker, use->site,
                         "source was changed while the request was under way; wait for it first");
        use_end(checked.checker, use, status);
    }
    return status;
}

void any_memory_finalize(struct checker *checker)
{
    struct requests *requests = checker->instance->requests;
    const struct request *request;
    mutex_lock(&requests->lock);
    LIST_FOREACH (request, &requests->handles, entry)
        if (request->tool)
            report_fault(checker, ((const struct use *)request->tool)->site,
                         "its request is still open at finalize; wait for it, or test it until it "
                         "is complete");
    mutex_unlock(&requests->lock);
}

void any_memory_add_ops(struct instance_ops *ops)
{
    ops->collective_start = checked_collective_start;
    ops->message = checked_message;
    ops->request_finish = checked_request_finish;
}
