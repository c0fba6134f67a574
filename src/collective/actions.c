#include "collective/actions.h"

#include "base/error.h"

#include <stdlib.h>

struct scratch {
    struct scratch *next;
    _Alignas(16) char data[];
};

void actions_clear(struct actions *actions)
{
    for (struct scratch *scratch; (scratch = actions->scratch); free(scratch))
        actions->scratch = scratch->next;
    actions->count = actions->lacking = 0;
}

void actions_free(struct actions *actions)
{
    actions_clear(actions);
    free(actions->list);
}

static char *keep(struct actions *actions, struct scratch *scratch)
{
    scratch->next = actions->scratch;
    actions->scratch = scratch;
    return scratch->data;
}

char *actions_scratch(struct actions *actions, size_t bytes)
{
    struct scratch *scratch = bytes < PTRDIFF_MAX / 2 ? malloc(sizeof *scratch + bytes) : NULL;
    if (scratch)
        return keep(actions, scratch);
    actions->lacking = bytes;
    return NULL;
}

void *actions_table(struct actions *actions, size_t count, size_t size)
{
    return keep(actions, error_calloc(1, sizeof(struct scratch) + count * size, actions->call));
}

static struct action *add(struct actions *actions, enum action_kind kind)
{
    if (actions->count == actions->room) {
        actions->room = size_max(8, 2 * actions->room);
        struct action *list = error_calloc(actions->room, sizeof *list, actions->call);
        if (actions->count)
            memcpy(list, actions->list, actions->count * sizeof *list);
        free(actions->list);
        actions->list = list;
    }
    actions->list[actions->count].kind = kind;
    return &actions->list[actions->count++];
}

static struct action *add_range(struct actions *actions, enum action_kind kind, int peer,
                                const void *data, size_t bytes)
{
    struct action *action = add(actions, kind);
    action->peer = peer;
    action->data = (char *)data;
    action->bytes = bytes;
    action->how.reducer = NULL;
    return action;
}

void actions_send(struct actions *actions, int peer, const void *data, size_t bytes)
{
    add_range(actions, ACTION_SEND, peer, data, bytes);
}

void actions_receive(struct actions *actions, int peer, void *data, size_t bytes)
{
    add_range(actions, ACTION_RECEIVE, peer, data, bytes);
}

void actions_receive_combining(struct actions *actions, int peer, size_t count,
                               struct combination how)
{
    size_t bytes = count * reducer_element_bytes(how.reducer, how.theirs_partial);
    add_range(actions, ACTION_RECEIVE, peer, NULL, bytes)->how = how;
}

void actions_wait(struct actions *actions) { add(actions, ACTION_WAIT); }

void actions_copy_strided(struct actions *actions, void *dest, const void *source,
                          struct strides shape)
{
    if (!shape.bytes || !shape.count)
        return;
    struct action *action = add(actions, ACTION_COPY);
    action->copy.dest = dest;
    action->copy.source = source;
    action->copy.shape = shape;
}

void actions_copy(struct actions *actions, void *dest, const void *source, size_t bytes)
{
    if (dest != source)
        actions_copy_strided(actions, dest, source, (struct strides){bytes, 1, 0, 0});
}

void actions_zero(struct actions *actions, void *dest, size_t bytes)
{
    if (bytes)
        add_range(actions, ACTION_ZERO, 0, dest, bytes);
}

void actions_combine(struct actions *actions, const struct reducer *reducer, void *out,
                     const void *first, const void *second, size_t bytes)
{
    add_range(actions, ACTION_COMBINE, 0, second, bytes)->how =
        (struct combination){.reducer = reducer, .out = out, .ours = first};
}

void actions_local(struct actions *actions, const struct exchange *exchange)
{
    add(actions, ACTION_LOCAL)->local = *exchange;
}
