#include "collective/executor.h"

#include "base/hash.h"
#include "base/sanitizer.h"
#include "collective/algorithms/staged.h"

#include <errno.h>
#include <stdio.h>

_Static_assert(sizeof(struct greeting) == MESSAGE_NOTE_BYTES, "a greeting is a message's note");

/* The data of each strand and signature has a tag of its own, below this one. */
#define TAG_GREETING (-1)
#define TAG_HASH_BITS 28

static struct messages *messages_of(const struct executor *executor)
{
    return executor->operation->team->instance->messages;
}

/* ---- Planning ---- */

static bool sends_to_other(const struct exchange *exchange, int member)
{
    return exchange->pattern & (INSCAN | EXSCAN)
               ? !member
               : exchange_sends(exchange, member) && exchange_receives(exchange, !member);
}

/* Two members on two machines need no barrier to agree: the first message each way is a greeting
 * (collbench: the rows of 8 bytes to 64k). If data goes only one way, an empty one goes back. */
static bool greets_with_data(const struct executor *executor)
{
    const struct team *team = executor->operation->team;
    return team_greets_all(team) && (team->size == 2 || executor->algorithm->meets_all) &&
           !executor->algorithm->is_agreement &&
           !(team->instance->settings.flipped & SHORTCUT_PAIR);
}

static int plan(struct executor *executor, struct strand *strand)
{
    const struct operation *operation = executor->operation;
    struct schedule *schedule = &strand->schedule;
    int me = operation->team->me;
    strand->next = strand->receives = strand->sends = strand->borrows = 0;
    if (strand == executor->strands && !executor->algorithm->is_agreement) {
        algorithm_agree(schedule);
        strand->segment = executor->segments;
        return 0;
    }
    if (!strand->segment && executor->must_greet[ACTION_SEND] && !executor->algorithm->meets_all) {
        if (!sends_to_other(&operation->exchange, me))
            schedule_send(schedule, !me, buffer_private(NULL), 0);
        if (!sends_to_other(&operation->exchange, !me))
            schedule_receive(schedule, !me, buffer_private(NULL), 0);
    }
    executor->algorithm->plan(
        schedule,
        (struct segment_range){strand->segment * executor->segment_bytes, executor->segment_bytes});
    strand->segment += DATA_STRANDS;
    return UNLIKELY(schedule->lacking)
               ? messages_refuse_scratch(messages_of(executor), schedule->lacking, operation->call)
               : 0;
}

static void begin(struct executor *executor, const struct operation *operation,
                  const struct algorithm *algorithm)
{
    executor->operation = operation;
    executor->algorithm = algorithm;
    executor->segment_bytes =
        algorithm->segment_bytes ? algorithm->segment_bytes(operation) : BUFFER_BYTES_MOST;
    executor->segments = operation->exchange.longest <= executor->segment_bytes
                             ? 1
                             : size_divide_up(operation->exchange.longest, executor->segment_bytes);
    executor->strand_count =
        algorithm->is_agreement ? 1 : 1 + (int)size_min(executor->segments, DATA_STRANDS);
    executor->has_greeting = false;
    executor->greeted = 0;
    bool greets = greets_with_data(executor);
    executor->must_greet[ACTION_SEND] = executor->must_greet[ACTION_RECEIVE] =
        greets ? operation->team->size - 1 : 0;
    for (int i = 0; i < executor->strand_count; i++) {
        struct strand *strand = &executor->strands[i];
        strand->schedule = (struct schedule){.operation = operation};
        strand->segment = i ? (size_t)i - 1 : greets ? executor->segments : 0;
        strand->next = strand->receives = strand->sends = strand->borrows = 0;
        strand->is_staging = false;
    }
}

void executor_begin(struct executor *executor, const struct operation *operation)
{
    begin(executor, operation, algorithm_choose(operation));
}

/* ---- Messages ---- */

static char *greeting_of(struct executor *executor)
{
    if (!executor->has_greeting) {
        memset(&executor->ours, 0, sizeof executor->ours);
        executor->ours.signature = executor->operation->signature;
        memcpy(executor->ours.call, executor->operation->call,
               strnlen(executor->operation->call, CALL_NAME_MAX - 1));
        executor->has_greeting = true;
    }
    return (char *)&executor->ours;
}

/* Data is tagged by the signature, so it meets no receive of a member that disagrees. */
static void start_message(struct executor *executor, struct strand *strand, struct action *action)
{
    const struct operation *operation = executor->operation;
    struct message *message = &action->message;
    bool sends = action->kind == ACTION_SEND;
    if (executor->must_greet[action->kind]) {
        executor->must_greet[action->kind]--;
        action->greets = true;
    }
    int hash = (int)(signature_hash(&operation->signature) >> (64 - TAG_HASH_BITS));
    message->key = operation->team->identity.key;
    message->tag =
        TAG_GREETING -
        (action->greets ? 0 : 1 + hash * (DATA_STRANDS + 1) + (int)(strand - executor->strands));
    message->never_lends |=
        UNLIKELY(operation->team->isolation) && message->buffer.memory != MEMORY_SHELF;
    if (action->greets)
        message->note = sends ? greeting_of(executor)
                              : (char *)&executor->theirs[executor->greeted++ % GREETED_MOST];
    (sends ? message_send : message_receive)(messages_of(executor), message);
}

static bool is_message(const struct action *action) { return action->kind <= ACTION_RECEIVE; }

/* Starts all messages in a row under one lock, so that those for one machine leave together. */
static void start_messages(struct executor *executor, struct strand *strand)
{
    for (struct action *action; strand->next < strand->schedule.count &&
                                (is_message(action = &strand->schedule.list[strand->next]) ||
                                 action->kind == ACTION_SCRATCH);
         strand->next++)
        if (is_message(action))
            start_message(executor, strand, action);
}

static int give_back(struct executor *executor, struct action *first, const struct action *end)
{
    int status = messages_lock(messages_of(executor));
    if (UNLIKELY(status))
        return status;
    for (struct action *action = first; action < end; action++)
        if (action->kind == ACTION_RECEIVE)
            message_give_back(messages_of(executor), &action->message);
    messages_unlock(messages_of(executor));
    return 0;
}

/* `peer` may have nothing else to do than to help. The engine streams what is large by itself. */
static int copy_run(struct instance *instance, void *dest, const void *source, size_t bytes,
                    bool streams, struct doorbell *peer)
{
    if (!streams || bytes >= COPY_STREAM_FROM)
        return engine_copy(&instance->engine, dest, source, bytes, peer);
    copy_streaming(dest, source, bytes);
    return 0;
}

static int settle_receive(struct executor *executor, struct action *action)
{
    const struct operation *operation = executor->operation;
    struct team *team = operation->team;
    struct instance *instance = team->instance;
    struct message *message = &action->message;
    const struct greeting *theirs = (const struct greeting *)message->note;
    if (action->greets && UNLIKELY(!signatures_agree(&theirs->signature, &operation->signature)))
        return signature_reject(
            team, (struct mismatch_side){instance->pe, operation->signature, operation->call},
            (struct mismatch_side){message->pe, theirs->signature, theirs->call});
    if (UNLIKELY(message->total != message->bytes) && message->bytes != SIZE_MAX)
        return signature_reject_length(team, message->pe, message->total, message->bytes,
                                       operation->call);
    team->received.messages++;
    *(instance->local_ranks[message->pe] < 0 ? &team->received.far_bytes
                                             : &team->received.near_bytes) += message->total;
    if (action->view)
        *action->view = message->data;
    if (action->view || message->data == message->buffer.at)
        return 0;
    return copy_run(instance, message->buffer.at, message->data, message->bytes, message->streams,
                    node_doorbell(&instance->node, instance->local_ranks[message->pe]))
               ?: give_back(executor, action, action + 1);
}

/* Moves the cursor past the messages of one kind that are done. */
static int settle(struct executor *executor, struct strand *strand, enum action_kind kind)
{
    size_t *cursor = kind == ACTION_SEND ? &strand->sends : &strand->receives;
    for (; *cursor < strand->next; ++*cursor) {
        struct action *action = &strand->schedule.list[*cursor];
        if (action->kind != kind)
            continue;
        if (!message_is_done(&action->message))
            return ADVANCE_WAITING;
        int status = kind == ACTION_RECEIVE ? settle_receive(executor, action) : 0;
        if (UNLIKELY(status))
            return status;
    }
    return ADVANCE_DONE;
}

/* Receives come first, since our sends may be waiting for the other side's. */
static int settle_all(struct executor *executor, struct strand *strand)
{
    return settle(executor, strand, ACTION_RECEIVE) ?: settle(executor, strand, ACTION_SEND);
}

/* ---- Other actions ---- */

static int fold(struct executor *executor, struct strand *strand, struct action *action)
{
    int result = settle(executor, strand, ACTION_RECEIVE);
    if (result)
        return result;
    if (action->kind == ACTION_FOLD)
        reducer_fold(&action->fold);
    else if ((result = action->call.run(action->call.subject)))
        return result;
    struct action *first = &strand->schedule.list[strand->borrows];
    strand->borrows = strand->next;
    return give_back(executor, first, action);
}

static int copy(const struct executor *executor, const struct action *action)
{
    const struct strides *shape = &action->copy.shape;
    if (!action->copy.source)
        memset(action->copy.dest, 0, shape->bytes);
    else if (shape->count != 1)
        copy_strided(action->copy.dest, action->copy.source, shape);
    else
        return copy_run(executor->operation->team->instance, action->copy.dest, action->copy.source,
                        shape->bytes, action->copy.streams, NULL);
    return 0;
}

static int stage(const struct executor *executor, struct strand *strand,
                 const struct action *action)
{
    const struct operation *operation = executor->operation;
    int result = strand->is_staging ? 0
                                    : staged_give(operation->team, &action->stage,
                                                  &operation->signature, operation->call);
    if (!result && !(result = sync_test(&operation->team->sync)))
        staged_take(operation->team, &action->stage);
    strand->is_staging = result;
    return result;
}

/* Plans the next segment if the list is at its end, and starts the messages that are next. */
static int start_next(struct executor *executor, struct strand *strand)
{
    int status = messages_lock(messages_of(executor));
    if (UNLIKELY(status))
        return status;
    if (strand->next == strand->schedule.count) {
        schedule_clear(&strand->schedule);
        strand->next = 0;
        if (strand->segment < executor->segments)
            status = plan(executor, strand);
    }
    if (!status)
        start_messages(executor, strand);
    messages_unlock(messages_of(executor));
    return status;
}

static int perform(struct executor *executor, struct strand *strand)
{
    if (strand->next == strand->schedule.count)
        return settle_all(executor, strand) ?: start_next(executor, strand);
    struct action *action = &strand->schedule.list[strand->next];
    int result;
    switch (action->kind) {
    case ACTION_WAIT: result = settle_all(executor, strand); break;
    case ACTION_CALL:
    case ACTION_FOLD: result = fold(executor, strand, action); break;
    case ACTION_COPY: result = copy(executor, action); break;
    case ACTION_STAGE: result = stage(executor, strand, action); break;
    default: return start_next(executor, strand);
    }
    strand->next += !result;
    return result;
}

static bool is_finished(const struct executor *executor, const struct strand *strand)
{
    return !strand->schedule.count && strand->segment >= executor->segments;
}

int executor_advance(struct executor *executor)
{
    bool moved = false, waits = false;
    for (struct strand *strand = executor->strands;
         strand < executor->strands + executor->strand_count; strand++) {
        /* A strand stops after one segment, so that the others and the wires get their turn. */
        size_t segment = strand->segment;
        int result = 0;
        while (!is_finished(executor, strand) && strand->segment <= segment + DATA_STRANDS &&
               !(result = perform(executor, strand)))
            moved = true;
        if (UNLIKELY(result < 0))
            return result;
        waits |= !is_finished(executor, strand);
    }
    return !waits ? ADVANCE_DONE : moved ? ADVANCE_MOVED : ADVANCE_WAITING;
}

/* ---- Abandoning ---- */

/* Returns true once nothing of the list is left. An action that is done with becomes a wait. */
static bool abandon_strand(struct executor *executor, struct strand *strand)
{
    struct schedule *schedule = &strand->schedule;
    bool is_free = true;
    for (size_t i = 0; i < strand->next; i++) {
        struct action *action = &schedule->list[i];
        bool sends = action->kind == ACTION_SEND,
             is_done = is_message(action) && message_is_done(&action->message);
        if (is_done && !sends)
            message_give_back(messages_of(executor), &action->message);
        if (!is_message(action) || is_done)
            continue;
        if (!isolation_abandon(executor->operation->team->isolation, &action->message, sends)) {
            is_free = false;
            continue;
        }
        if (sends && action->message.buffer.memory == MEMORY_SHELF)
            schedule_keep_shelf(schedule);
        action->kind = ACTION_WAIT;
    }
    if (is_free) {
        schedule_clear(schedule);
        strand->next = 0;
    }
    return is_free;
}

bool executor_abandon(struct executor *executor)
{
    if (messages_lock(messages_of(executor)))
        return false;
    bool is_free = true;
    for (int i = 0; i < executor->strand_count; i++)
        is_free &= abandon_strand(executor, &executor->strands[i]);
    messages_unlock(messages_of(executor));
    return is_free;
}

/* The instance or the team has failed. */
__attribute__((cold, noinline)) static int give_up(struct executor *executor)
{
    struct team *team = executor->operation->team;
    struct wait wait = instance_wait(team->instance, executor->operation->call);
    wait.has_deadline = true;
    return instance_status(team->instance) || WAIT_UNTIL(&wait, executor_abandon(executor))
               ? messages_halt(messages_of(executor))
               : team_status(team);
}

/* ---- Waiting ---- */

/* A message that the strand cannot do without, or NULL. */
static const struct action *missing_message(const struct strand *strand)
{
    for (int kind = ACTION_RECEIVE; kind >= ACTION_SEND; kind--)
        for (const struct action *at = strand->schedule.list;
             at && at < strand->schedule.list + strand->next; at++)
            if ((int)at->kind == kind && !message_is_done(&at->message))
                return at;
    return NULL;
}

const void *executor_describe(const void *subject, char *text, size_t room)
{
    const struct executor *executor = subject;
    const struct team *team = executor->operation->team;
    for (const struct strand *strand = executor->strands;
         strand < executor->strands + executor->strand_count; strand++) {
        const struct action *missing = missing_message(strand);
        if (strand->is_staging)
            return sync_describe(&team->sync, text, room);
        if (missing) {
            snprintf(text, room, "waits for PE %d%s", missing->message.pe,
                     team->instance->local_ranks[missing->message.pe] < 0 ? ", on another machine"
                                                                          : "");
            break;
        }
    }
    return NULL;
}

void executor_depends(const void *subject, struct dependencies *dependencies)
{
    const struct executor *executor = subject;
    dependencies->team = executor->operation->team;
    for (const struct strand *strand = executor->strands;
         strand < executor->strands + executor->strand_count; strand++) {
        const struct action *missing = missing_message(strand);
        if (strand->is_staging)
            sync_depends(&executor->operation->team->sync, dependencies);
        else if (missing)
            dependencies->add(dependencies, missing->message.pe);
    }
}

__attribute__((noinline)) static int run_schedules(const struct operation *operation,
                                                   const struct algorithm *algorithm)
{
    struct executor executor;
    begin(&executor, operation, algorithm);
    int result = ADVANCE_MOVED;
    while (result == ADVANCE_MOVED) {
        struct wait wait = team_wait(operation->team, operation->call);
        wait_describe(&wait, executor_describe, &executor);
        wait.depends = executor_depends;
        result =
            WAIT_UNTIL(&wait, (result = executor_advance(&executor)) != ADVANCE_WAITING) ?: result;
    }
    sanitizer_follow_network();
    return UNLIKELY(result) ? give_up(&executor) : 0;
}

int executor_run(const struct operation *operation)
{
    int status = team_ready(operation->team, operation->call);
    if (UNLIKELY(status))
        return status;
    const struct algorithm *algorithm = algorithm_choose(operation);
    /* That schedule is one action, so it needs no list (collbench: the rows of 8 bytes to 4k). */
    if (LIKELY(algorithm == &algorithm_staged))
        return UNLIKELY(staged_may_lend(operation))
                   ? staged_run_or_lend(operation)
                   : staged_run(operation->team, &operation->exchange, &operation->signature,
                                operation->call);
    return run_schedules(operation, algorithm);
}
