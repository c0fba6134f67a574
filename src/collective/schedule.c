#include "collective/schedule.h"

#define ACTIONS_LEAST 14

static struct messages *messages_of(const struct schedule *schedule)
{
    return schedule->operation->team->instance->messages;
}

void schedule_clear(struct schedule *schedule)
{
    for (size_t i = 0; i < schedule->count; i++) {
        const struct action *action = &schedule->list[i];
        if (action->kind == ACTION_SCRATCH && action->scratch.shelf_bytes)
            messages_give_shelf(messages_of(schedule), action->scratch.at,
                                action->scratch.shelf_bytes);
        else if (action->kind == ACTION_SCRATCH)
            messages_give_scratch(messages_of(schedule), action->scratch.at);
    }
    if (schedule->list)
        messages_give_scratch(messages_of(schedule), schedule->list);
    schedule->list = NULL;
    schedule->count = schedule->room = 0;
}

static struct action *add(struct schedule *schedule, enum action_kind kind)
{
    if (!schedule->list || schedule->count == schedule->room) {
        struct action *old = schedule->list;
        schedule->room = size_max(ACTIONS_LEAST, 2 * schedule->room);
        schedule->list = messages_need_scratch(messages_of(schedule), schedule->room * sizeof *old);
        if (old) {
            memcpy(schedule->list, old, schedule->count * sizeof *old);
            messages_give_scratch(messages_of(schedule), old);
        }
    }
    struct action *action = &schedule->list[schedule->count++];
    action->kind = kind;
    action->greets = schedule->greets;
    action->view = NULL;
    return action;
}

static void *hold(struct schedule *schedule, void *at, size_t shelf_bytes)
{
    struct action *action = add(schedule, ACTION_SCRATCH);
    action->scratch.shelf_bytes = shelf_bytes;
    return action->scratch.at = at;
}

void schedule_keep_shelf(struct schedule *schedule)
{
    for (struct action *at = schedule->list; at < schedule->list + schedule->count; at++)
        if (at->kind == ACTION_SCRATCH && at->scratch.shelf_bytes)
            at->kind = ACTION_WAIT;
}

struct buffer schedule_scratch(struct schedule *schedule, size_t bytes)
{
    void *scratch = messages_take_scratch(messages_of(schedule), bytes);
    if (!scratch)
        schedule->lacking = bytes;
    return buffer_private(scratch ? hold(schedule, scratch, 0) : NULL);
}

void *schedule_table(struct schedule *schedule, size_t count, size_t size)
{
    return hold(schedule, messages_need_scratch(messages_of(schedule), count * size), 0);
}

struct buffer schedule_shelf(struct schedule *schedule, size_t bytes)
{
    void *shelf = messages_take_shelf(messages_of(schedule), bytes);
    return (struct buffer){shelf ? hold(schedule, shelf, bytes) : NULL, MEMORY_SHELF};
}

struct buffer schedule_share(struct schedule *schedule, struct buffer data, size_t bytes,
                             int neighbours)
{
    char *copy =
        neighbours > 1 && data.memory == MEMORY_PRIVATE ? schedule_shelf(schedule, bytes).at : NULL;
    if (!copy)
        return data;
    schedule_copy_strided(schedule, copy, data.at, (struct strides){bytes, 1, 0, 0});
    return (struct buffer){copy, MEMORY_SHELF};
}

/* The executor gives the message its key and tag. */
static struct action *add_message(struct schedule *schedule, enum action_kind kind, int member,
                                  struct buffer data, size_t bytes)
{
    struct action *action = add(schedule, kind);
    message_of(&action->message, schedule->operation->team->pes[member], 0, 0, data, bytes);
    return action;
}

struct message *schedule_send(struct schedule *schedule, int member, struct buffer data,
                              size_t bytes)
{
    const struct exchange *exchange = &schedule->operation->exchange;
    struct message *send = &add_message(schedule, ACTION_SEND, member, data, bytes)->message;
    send->is_one_of_many = schedule->operation->team->sync.count > 2;
    send->is_exchanged = schedule->operation->team->size > 2 ||
                         (exchange->sender == EXCHANGE_ALL && exchange->receiver == EXCHANGE_ALL);
    return send;
}

void schedule_receive(struct schedule *schedule, int member, struct buffer data, size_t bytes)
{
    struct message *receive = &add_message(schedule, ACTION_RECEIVE, member, data, bytes)->message;
    receive->may_borrow = true;
    receive->streams = operation_streams(schedule->operation);
}

void schedule_borrow(struct schedule *schedule, int member, const char **view, size_t bytes)
{
    add_message(schedule, ACTION_RECEIVE, member, buffer_private(NULL), bytes)->view = view;
}

void schedule_wait(struct schedule *schedule) { add(schedule, ACTION_WAIT); }

void schedule_fold(struct schedule *schedule, struct fold fold)
{
    add(schedule, ACTION_FOLD)->fold = fold;
}

void schedule_call(struct schedule *schedule, schedule_function *run, void *subject)
{
    struct action *action = add(schedule, ACTION_CALL);
    action->call.run = run;
    action->call.subject = subject;
}

static struct action *add_copy(struct schedule *schedule, void *dest, const void *source,
                               struct strides shape)
{
    struct action *action = add(schedule, ACTION_COPY);
    action->copy.dest = dest;
    action->copy.source = source;
    action->copy.shape = shape;
    action->copy.streams = false;
    return action;
}

void schedule_copy_strided(struct schedule *schedule, void *dest, const void *source,
                           struct strides shape)
{
    add_copy(schedule, dest, source, shape);
}

/* A copy that goes on where the last one ended is joined to it. */
void schedule_copy(struct schedule *schedule, void *dest, const void *source, size_t bytes)
{
    struct action *last = schedule->count ? &schedule->list[schedule->count - 1] : NULL;
    if (dest == source || !bytes)
        return;
    if (last && last->kind == ACTION_COPY && last->copy.shape.count == 1 && last->copy.source &&
        dest == bytes_after(last->copy.dest, last->copy.shape.bytes) &&
        source == bytes_after(last->copy.source, last->copy.shape.bytes))
        last->copy.shape.bytes += bytes;
    else
        add_copy(schedule, dest, source, (struct strides){bytes, 1, 0, 0})->copy.streams =
            operation_streams(schedule->operation);
}

void schedule_stage(struct schedule *schedule, const struct exchange *exchange)
{
    add(schedule, ACTION_STAGE)->stage = *exchange;
}
