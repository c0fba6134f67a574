/* The distributed queue of <isomem/queue.h>, on messages.
 *
 * A thread gathers items in lanes of its own. A lane leads to one PE, or in a large team to a relay
 * on another machine, which deals the items out to its neighbours. A full lane leaves as a batch.
 * A link may have only a few batches' worth unacknowledged. Whenever half of that has gathered, a
 * batch asks to be acknowledged after use.
 *
 * A handler's push cannot wait, so its batch joins the link's backlog. To bound that, batches have
 * levels, each with links of its own. The program pushes generation 0, the handler of generation g
 * pushes g + 1, and each generation has a level towards a relay and one towards the target. A PE
 * takes no batch while the levels that it would feed have a backlog. The last generation feeds
 * itself and is always taken, so no cycle of waits can form. A PE at which it piles up halts the
 * pushes of generation 0 in the whole team until that is over.
 *
 * A phase ends by the votes of votes.c.
 *
 * The lock of the instance's messages guards everything, except a lane's `at` and `end`, which only
 * its thread writes. All memory but the queue's record is scratch, and goes with the instance. */
#pragma once

#include "collective/collective.h"

#include <isomem/queue.h>

#define GENERATIONS 4
#define LEVELS (2 * GENERATIONS)
/* In place of a generation: what is pushed too late for this phase waits for the next. */
#define GENERATION_LATE GENERATIONS
#define QUEUE_RECEIVES 4

typedef struct isomem_queue_lane queue_lane;
typedef struct isomem_queue_batch queue_batch;

enum batch_kind { BATCH_ITEMS, BATCH_ACKNOWLEDGEMENT, BATCH_HALT, BATCH_RESUME, BATCH_VOTE };

/* It starts each message. */
struct batch_header {
    uint8_t kind, level;
    uint16_t phase;
    uint32_t lane;   /* with the level, the link of the items' sender */
    uint32_t wave;   /* the last that the sender has voted in; or that of a vote */
    uint32_t credit; /* unless it is 0, the items are acknowledged with this number */
};

struct isomem_queue_batch {
    struct message message;
    struct messages *messages;
    struct queue *queue; /* NULL for a receive whose queue is gone */
    STAILQ_ENTRY(isomem_queue_batch) entry;
    struct batch_header header;
    char *items;
    size_t bytes;
    int sender; /* in the job */
    bool is_received;
    bool is_old; /* in a lane: the last sweep has left items in it */
    _Alignas(sizeof(struct batch_header)) char data[];
};

STAILQ_HEAD(batch_list, isomem_queue_batch);

/* The numbers are in bytes, with an overhead for each batch. */
struct queue_link {
    uint32_t unacknowledged, unasked; /* the second is part of the first */
    struct batch_list backlog;
};

/* Sums over some PEs. Both wrap round. */
struct vote {
    uint64_t open, term;
};

struct tally {
    struct vote sum;
    unsigned heard; /* a bit for each voter */
};

struct votes {
    uint32_t wave;   /* the last that this PE has voted in */
    bool is_awaited; /* the result of that is not yet taken */
    uint64_t open;   /* batches that this PE has sent, less those that it has used */
    uint64_t ahead;  /* used, but not yet counted, since their sender had voted once more */
    struct tally below, all[2]; /* the second by the wave's parity */
};

/* The lanes of one thread in one generation. */
struct queue_writer {
    struct queue_writer *next;
    const void *thread;
    int generation;
    queue_lane lanes[];
};

/* The queues of one instance, and the thread that moves them on while the program is elsewhere. */
struct queues {
    struct instance *instance;
    LIST_HEAD(, queue) all;
    _Atomic int count;
    _Atomic int64_t next_number;
    _Atomic uint64_t changes; /* grows whenever a waiter may be able to go on */
    bool is_handling;
    pthread_t thread;
    _Atomic bool stopping;
    struct doorbell doorbell;
};

struct queue {
    struct shmemx_queue head;
    struct queues *queues;
    struct messages *messages;
    struct team *team;
    LIST_ENTRY(queue) entry;
    shmemx_queue_attr_t attr;
    uint64_t key;
    bool is_checked; /* some PE runs under the checker */
    _Atomic bool is_destroyed;

    int lane_count;
    int *lane_pes; /* by lane: the team's number of the PE that it leads to */
    struct queue_writer *writers;
    struct queue_link *links;  /* by level, and then by lane */
    int backlogs[LEVELS];      /* batches, in all links of a level */
    int awaited;               /* acknowledgements */
    int halts;                 /* PEs that have halted generation 0 */
    bool is_halting;           /* this PE is one of them */
    struct batch_list sending; /* with the layer of messages */

    queue_batch *receives[QUEUE_RECEIVES]; /* those that are posted */
    struct batch_list arrived;             /* and not yet looked at */
    struct batch_list ready[LEVELS];
    struct batch_list early, late; /* for the next phase: from other PEs, and from this one */
    queue_batch *popping;          /* has some items left */
    int popped_generation;

    uint16_t phase;
    bool has_pushed, is_finishing;
    bool is_quiet; /* it has voted as idle in this wave, and has taken no batch since */
    struct votes votes;
    int64_t term;
    int64_t finish_timeout, finish_began; /* the second is of the latest call */
    int result;                           /* of a finish, for the other blocks */
};

/* Fails the instance, or the team if that is isolated, for a bad argument. */
#define queue_refuse(team, call, ...)                                                              \
    failure_raise_in((team)->instance, isolation_scope((team)->isolation), EINVAL, call,           \
                     __VA_ARGS__)

/* ---- queue.c and calls.c: each does what its public call says. ---- */

/* `timeout` is the attributes' finish_timeout, in nanoseconds. */
int queue_create(struct team *team, const shmemx_queue_attr_t *attr, int64_t timeout,
                 struct queue **made, const char *call);
void queue_destroy(struct queue *queue, const char *call);
int queue_push(struct queue *queue, const char *items, size_t bytes, int pe, const char *call);
ptrdiff_t queue_pop(struct queue *queue, char *items, size_t most, const char *call);
int queue_flush(struct queue *queue, const char *call);
int queue_finish(struct queue *queue, int64_t *sum, const char *call);

/* Gives an error if this thread is in a handler. */
int queue_refuse_handler(struct team *team, const char *call);

/* Gives items to the program's handler. */
void queue_handle(struct queue *queue, const void *items, size_t bytes);

/* Makes every thread look up its lanes again. */
void queue_renew_serial(struct queue *queue);

/* Reads what the wires have for this PE. It must not have the lock. */
void queues_listen(struct queues *queues);

/* ---- The rest needs the lock. ---- */

static inline void queues_note_change(struct queues *queues)
{
    queues->changes++;
    doorbell_ring(queues->instance->policy.doorbell);
}

static inline int queue_level(const struct queue *queue, int generation, int lane)
{
    return 2 * generation + (lane < queue->head.direct_lanes);
}

static inline struct queue_link *queue_link_of(const struct queue *queue, int level, int lane)
{
    return &queue->links[(size_t)level * (size_t)queue->lane_count + (size_t)lane];
}

/* Says whether this PE may add work to the phase, and so in which lanes a push belongs. */
static inline void queue_set_quiet(struct queue *queue, bool is_quiet)
{
    if (queue->is_quiet != is_quiet)
        queue_renew_serial(queue);
    queue->is_quiet = is_quiet;
}

/* ---- lanes.c ---- */

/* The bytes of a full batch. */
size_t lanes_batch_bytes(const struct queue *queue, int lane);

/* `thread` stands for the writer: it is a thread's isomem_queue_recent, or the queue for a relay.
 */
struct queue_writer *lanes_find(struct queue *queue, const void *thread, int generation);

/* Copies items for `pe` until its lane is full, and returns how many bytes it has taken. */
size_t lanes_append(struct queue *queue, struct queue_writer *writer, const char *items,
                    size_t bytes, int pe);

/* If the lane is full, its batch leaves. Only the lane's own thread may call this. */
void lanes_send_full(struct queue *queue, struct queue_writer *writer, int lane);

enum sweep {
    SWEEP_OLD, /* items that the last sweep has seen too */
    SWEEP_ALL,
    SWEEP_LATE, /* those for the next phase, and no others */
};

/* Sends copies of partial batches where links have room. Returns true if items are left. */
bool lanes_sweep(struct queue *queue, enum sweep sweep);

/* Deals out the items of a batch for a relay. */
void lanes_relay(struct queue *queue, const queue_batch *batch);

void lanes_close(struct queue *queue);

/* ---- batches.c ---- */

/* A batch with room for so many bytes of items. */
queue_batch *batches_make(struct queue *queue, size_t bytes);

bool batches_may_leave(const struct queue *queue, int level, int lane);

/* Takes over a batch, which leaves as soon as its link has room. */
void batches_submit(struct queue *queue, queue_batch *batch, int generation, int lane);

/* Takes in what has arrived, and does a relay's work. */
void batches_advance(struct queue *queue);

/* Gives a batch whose items may be handled or popped now, or NULL. Release it after use. */
queue_batch *batches_take(struct queue *queue);
void batches_release(struct queue *queue, queue_batch *batch);

/* True if the PE has nothing to take, to send or to be acknowledged, except what is in lanes. */
bool batches_are_settled(const struct queue *queue);

/* True while a push of generation 0 must wait for room in this lane. */
bool batches_are_behind(const struct queue *queue, int lane);

/* Sends a message that is no batch of items. `pe` is the job's number, and `vote` may be NULL. */
void batches_notify(struct queue *queue, struct batch_header header, const struct vote *vote,
                    int pe);

void batches_begin_phase(struct queue *queue);
void batches_open(struct queue *queue);
void batches_close(struct queue *queue);

/* ---- votes.c ---- */

/* Begins this PE's next wave. */
void votes_cast(struct queue *queue, bool is_idle);

void votes_receive(struct queue *queue, const queue_batch *batch);

/* Counts a batch that this PE has used. */
void votes_count_use(struct queue *queue, const queue_batch *batch);

/* Gives the sums of this PE's wave once, if that has ended. The phase is over if none is open. */
bool votes_take_result(struct queue *queue, struct vote *result);

/* True if the wave cannot end here without a message from that member. */
bool votes_need(const struct queue *queue, int member);
