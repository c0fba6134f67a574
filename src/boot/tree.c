/* A fence and the count of those that have left climb to the root, and its answer comes down. So
 * does the end of the job, which lets the root pick one reason. A failure that is returned spreads
 * in all directions. When a PE dies the tree falls into parts, each of which holds a neighbour of
 * the dead PE, so every survivor hears of it. */
#include "boot/tree.h"

#include "base/system.h"
#include "boot/hub.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SLOT_PARENT = TREE_CHILDREN, SLOT_OWN, SLOTS };

struct tree {
    int pe;
    bool returns_errors, done, departed;
    struct listener *listener;
    pthread_t thread;
    /* The children, the parent and our own client. That comes last, as it may exit on hearing. */
    struct slot {
        struct listener_connection *connection;
        int pe;
    } slots[SLOTS];
    int below; /* the children and our own client */
    int joined, fenced, left;
    uint64_t least[BOOTSTRAP_WORDS_MAX + 1];
    int64_t deadline; /* the root's: when the job ends for `departure`, unless all have left */
    struct notice departure;
};

static void slot_send(const struct slot *slot, struct notice header, const void *body)
{
    if (slot->connection)
        notice_send(slot->connection->socket, header, body);
}

/* `own_flags` are added for our own client. */
static void tree_send_down(struct tree *tree, struct notice header, const void *body,
                           uint32_t own_flags)
{
    for (int i = 0; i < TREE_CHILDREN; i++)
        slot_send(&tree->slots[i], header, body);
    header.flags |= own_flags;
    slot_send(&tree->slots[SLOT_OWN], header, body);
    tree->done |=
        header.type == NOTICE_RELEASE || header.type == NOTICE_END || header.type == NOTICE_REFUSE;
}

/* Passes a message towards the root, which answers it. */
static void tree_send_up(struct tree *tree, struct notice header, const void *body)
{
    if (tree->slots[SLOT_PARENT].connection) {
        slot_send(&tree->slots[SLOT_PARENT], header, body);
        return;
    }
    if (header.type == NOTICE_GONE && header.flags && header.flags != GONE_WITH_FINALIZE &&
        tree->deadline == NEVER) {
        tree->deadline = clock_deadline(EXIT_GRACE);
        tree->departure = header;
    }
    if (header.type == NOTICE_GONE && tree->departed)
        return;
    tree->departed |= header.type == NOTICE_GONE;
    /* A PE that failed before keeps its status, though the one that waited for it gives the reason.
     */
    if (header.type == NOTICE_END && tree->deadline != NEVER)
        header.value = (int)tree->departure.flags;
    header.type = header.type == NOTICE_LEAVE ? NOTICE_RELEASE : header.type;
    bool has_reason = header.type == NOTICE_END || header.type == NOTICE_REFUSE;
    tree_send_down(tree, header, body, has_reason ? FLAG_PRINT : 0);
}

/* A stopped PE whose socket is full has had many such messages, and must not stop us too. */
static void tree_spread(const struct tree *tree, const struct slot *from, struct notice header,
                        const void *body)
{
    for (const struct slot *slot = tree->slots; slot < tree->slots + SLOTS; slot++)
        if (slot != from && slot->connection && notice_has_room(slot->connection->socket))
            slot_send(slot, header, body);
}

static struct notice with_text(uint32_t type, int value, const char *text)
{
    return (struct notice){type, value, 0, (uint32_t)strlen(text)};
}

static void tree_fence(struct tree *tree, struct notice header, const char *body)
{
    header.length = (uint32_t)size_min(header.length, sizeof tree->least);
    if (!tree->fenced)
        memset(tree->least, UINT8_MAX, sizeof tree->least);
    notice_take_least(tree->least, body, header.length);
    if (++tree->fenced < tree->below)
        return;
    tree->fenced = 0;
    tree_send_up(tree, header, tree->least);
}

static void tree_leave(struct tree *tree, const struct slot *slot, int status)
{
    if (status != LEAVE_FINALIZED)
        tree_send_up(tree, (struct notice){NOTICE_GONE, slot->pe, (uint32_t)status, 0}, NULL);
    if (++tree->left == tree->below)
        tree_send_up(tree, (struct notice){NOTICE_LEAVE, LEAVE_FINALIZED, 0, 0}, NULL);
}

/* A node whose children have all connected leaves it to those further down to say who has not. */
static void tree_refuse_missing(struct tree *tree)
{
    for (int i = 0; i < tree->below - 1; i++) {
        if (tree->slots[i].connection)
            continue;
        error_set(ETIME,
                  "PE %d did not connect to PE %d in time; let the machines reach each other by "
                  "TCP, or raise ISOMEM_INIT_TIMEOUT",
                  tree->slots[i].pe, tree->pe);
        tree_send_up(tree, with_text(NOTICE_REFUSE, 0, error_text()), error_text());
        return;
    }
}

static void tree_disconnect(struct tree *tree, struct slot *slot)
{
    listener_drop(tree->listener, slot->connection);
    slot->connection = NULL;
    tree->done |= slot == &tree->slots[SLOT_OWN];
}

static void tree_on_hello(void *user, struct listener_connection *connection,
                          const struct hub_hello *hello)
{
    struct tree *tree = user;
    int64_t index = (int64_t)hello->pe - tree->slots[0].pe;
    if (index < 0 || index >= tree->below - 1 || tree->slots[index].connection) {
        listener_drop(tree->listener, connection);
        return;
    }
    tree->slots[index].connection = connection;
    connection->owner = &tree->slots[index];
    if (++tree->joined == tree->below - 1)
        listener_stop_listening(tree->listener);
}

static void tree_on_message(void *user, struct listener_connection *connection,
                            struct notice header, const char *body)
{
    struct tree *tree = user;
    struct slot *slot = connection->owner;
    if (tree->done)
        return;
    if (header.type == NOTICE_FAIL || header.type == NOTICE_LOST || header.type == NOTICE_ABORTED) {
        tree_spread(tree, slot, header, body);
        if (header.type == NOTICE_ABORTED && header.value == slot->pe)
            tree_disconnect(tree, slot);
    } else if (slot == &tree->slots[SLOT_PARENT]) {
        tree_send_down(tree, header, body, 0);
    } else if (header.type == NOTICE_FENCE) {
        tree_fence(tree, header, body);
    } else if (header.type == NOTICE_LEAVE) {
        tree_leave(tree, slot, header.value);
    } else if (header.type == NOTICE_TIMED_OUT) {
        tree_refuse_missing(tree);
    } else {
        tree_send_up(tree, header, body);
    }
}

static void tree_on_lost(void *user, struct listener_connection *connection, int reason)
{
    struct tree *tree = user;
    struct slot *slot = connection->owner;
    tree_disconnect(tree, slot);
    if (tree->done)
        return;
    char text[ERROR_TEXT_MAX];
    snprintf(text, sizeof text, "PE %d %s", slot->pe, notice_loss_text(reason));
    struct notice end = with_text(NOTICE_END, EXIT_FAILURE, text);
    if (tree->returns_errors) {
        tree_spread(tree, slot, with_text(NOTICE_LOST, slot->pe, text), text);
    } else if (slot != &tree->slots[SLOT_PARENT]) {
        tree_send_up(tree, end, text);
    } else {
        /* The root prints the reason, unless it is the one that died, or the network has parted us
         * from it. Then the first of the orphans does. */
        bool first = tree->pe == slot->pe * TREE_CHILDREN + 1;
        tree_send_down(tree, end, text,
                       first && (!slot->pe || reason != ECONNRESET) ? FLAG_PRINT : 0);
    }
}

static void *tree_run(void *argument)
{
    static const struct listener_handlers handlers = {tree_on_hello, tree_on_message, tree_on_lost};
    struct tree *tree = argument;
    while (!tree->done) {
        poll(&(struct pollfd){listener_descriptor(tree->listener), POLLIN, 0}, 1,
             clock_poll_timeout(tree->deadline));
        listener_serve(tree->listener, &handlers, tree);
        if (!tree->done && clock_now() >= tree->deadline) {
            error_set(ESRCH, "PE %d exited with status %u before finalize", tree->departure.value,
                      tree->departure.flags);
            tree_send_up(tree, with_text(NOTICE_END, 0, error_text()), error_text());
        }
    }
    return NULL;
}

static void tree_connect(struct tree *tree, int index, int pe, int socket)
{
    struct slot *slot = &tree->slots[index];
    slot->pe = pe;
    if (socket < 0)
        return;
    slot->connection = listener_add_connection(tree->listener, socket);
    slot->connection->owner = slot;
}

int tree_start(struct tree **started, const struct tree_plan *plan)
{
    struct tree *tree = error_calloc(1, sizeof *tree, "init");
    *tree = (struct tree){.pe = plan->pe,
                          .returns_errors = plan->returns_errors,
                          .listener = plan->listener,
                          .below = 1,
                          .deadline = NEVER};
    for (int i = 0; i < TREE_CHILDREN; i++) {
        tree->slots[i].pe = plan->pe * TREE_CHILDREN + 1 + i;
        tree->below += tree->slots[i].pe < plan->npes;
    }
    if (tree->below == 1)
        listener_stop_listening(tree->listener);
    tree_connect(tree, SLOT_PARENT, tree_parent(plan->pe), plan->parent);
    tree_connect(tree, SLOT_OWN, plan->pe, plan->own);
    int status = system_thread_start(&tree->thread, "isomem-tree", tree_run, tree);
    if (status) {
        listener_close(tree->listener);
        free(tree);
    }
    *started = status ? NULL : tree;
    return status;
}

void tree_stop(struct tree *tree)
{
    pthread_join(tree->thread, NULL);
    listener_close(tree->listener);
    free(tree);
}
