/* An MCS queue lock. Each PE's word has two halves. On one PE, the lock's home, the first half
 * holds the last PE in the queue. On every PE the second half is its queue node: its successor and
 * two flags. Each waiter polls only its own memory, and passing the lock on is one remote update.
 * PEs are stored plus one, so that zero means none.
 *
 * A few PEs on one machine use the home's first half as a ticket lock instead. All then poll one
 * cache line, which would not scale, but passing the lock moves a third fewer lines (peerbench:
 * lock). */
#include "core/lock.h"

#include "core/poll.h"
#include "core/rma.h"

#define QUEUED (UINT32_C(1) << 31)
#define WAITING (UINT32_C(1) << 30)
#define SUCCESSOR (WAITING - 1)

#define TICKET_PES_MOST 8

struct ticket_lock {
    _Atomic uint16_t serving, next;
};

struct lock {
    struct instance *instance;
    uint32_t *last;
    _Atomic uint32_t *queue_node;
    int home;
    uint32_t me;
    const char *call;
    struct ticket_lock *tickets; /* NULL for a queue */
};

static struct lock lock_open(struct instance *instance, long *word, const char *call)
{
    uint64_t symaddr =
        context_target(&instance->context, word, sizeof *word, instance->pe, "the lock", call)
            .symaddr;
    int home = (int)((uint32_t)(symaddr / sizeof *word) % (uint32_t)instance->npes);
    bool few = instance->npes <= TICKET_PES_MOST && !instance->transport;
    return (struct lock){instance,
                         (uint32_t *)word,
                         (_Atomic uint32_t *)word + 1,
                         home,
                         (uint32_t)instance->pe + 1,
                         call,
                         few ? (struct ticket_lock *)space_at(&instance->space, symaddr, home)
                             : NULL};
}

static _Noreturn void lock_reject_initial_value(const struct lock *lock)
{
    error_fatal(lock->call,
                "the lock at %p was not 0 before its first use; set it to 0 on every PE, and then "
                "leave it alone",
                (void *)lock->last);
}

static uint32_t lock_change_last(const struct lock *lock, enum atomic_kind kind, uint32_t value,
                                 uint32_t expected)
{
    uint32_t old;
    rma_atomic_direct(&lock->instance->context, lock->last,
                      &(struct atomic_op){kind, sizeof old, value, expected}, &old, lock->home,
                      RMA_BLOCKING, lock->call);
    if (old > (uint32_t)lock->instance->npes)
        lock_reject_initial_value(lock);
    return old;
}

static void lock_flip(const struct lock *lock, uint32_t whose, uint32_t bits)
{
    rma_atomic_direct(&lock->instance->context, (const void *)lock->queue_node,
                      &(struct atomic_op){ATOMIC_XOR, sizeof bits, bits, 0}, NULL, (int)whose - 1,
                      RMA_BLOCKING, lock->call);
    if (lock->instance->transport)
        transport_push(lock->instance->transport);
}

/* A PE has one queue node, so its threads take turns. */
static bool lock_take_node(const struct lock *lock)
{
    uint32_t found = 0;
    if (atomic_compare_exchange_strong(lock->queue_node, &found, QUEUED | WAITING))
        return true;
    if (!(found & QUEUED) || (found & SUCCESSOR) > (uint32_t)lock->instance->npes)
        lock_reject_initial_value(lock);
    return false;
}

static void lock_leave_node(const struct lock *lock)
{
    atomic_store_explicit(lock->queue_node, 0, memory_order_release);
}

struct lock_wait {
    const long *word;
    uint32_t predecessor;
};

static const void *lock_describe(const void *subject, char *text, size_t room)
{
    const struct lock_wait *what = subject;
    if (what->predecessor)
        snprintf(text, room, "is a lock that PE %u must clear first", what->predecessor - 1);
    else
        snprintf(text, room, "is a lock that this PE already holds or waits for");
    return what->word;
}

static const void *ticket_describe(const void *subject, char *text, size_t room)
{
    const struct lock *lock = subject;
    snprintf(text, room, "is a lock that another PE must clear first; %d hold it or wait for it",
             (uint16_t)(lock->tickets->next - lock->tickets->serving));
    return lock->last;
}

static int ticket_await(const struct lock *lock)
{
    uint16_t ticket = lock->tickets->next++;
    if ((uint16_t)(ticket - lock->tickets->serving) >= lock->instance->npes)
        lock_reject_initial_value(lock);
    struct wait wait = instance_wait(lock->instance, lock->call);
    wait_describe(&wait, ticket_describe, lock);
    return WAIT_UNTIL(&wait, lock->tickets->serving == ticket);
}

static bool ticket_try(const struct lock *lock)
{
    uint16_t ticket = lock->tickets->serving;
    return atomic_compare_exchange_strong(&lock->tickets->next, &ticket, ticket + 1);
}

static void ticket_pass_on(const struct lock *lock)
{
    /* Pairs with the load in ticket_await(). */
    atomic_store_explicit(&lock->tickets->serving, lock->tickets->serving + 1,
                          memory_order_release);
    for (int local_rank = 0; local_rank < lock->instance->npes; local_rank++)
        doorbell_ring(node_doorbell(&lock->instance->node, local_rank));
}

int lock_set_direct(struct instance *instance, long *word, const char *call)
{
    if (UNLIKELY(instance_status(instance)))
        return instance_status(instance);
    struct lock lock = lock_open(instance, word, call);
    struct wait wait = instance_wait(instance, call);
    wait_describe(&wait, lock_describe, &(struct lock_wait){word, 0});
    int status = WAIT_UNTIL(&wait, lock_take_node(&lock));
    if (status || lock.tickets)
        return status ?: ticket_await(&lock);
    uint32_t predecessor = lock_change_last(&lock, ATOMIC_SWAP, lock.me, 0);
    if (!predecessor)
        return instance_status(instance);
    lock_flip(&lock, predecessor, lock.me);
    wait = instance_wait(instance, call);
    wait_describe(&wait, lock_describe, &(struct lock_wait){word, predecessor});
    return WAIT_UNTIL(&wait, !(*lock.queue_node & WAITING));
}

int lock_test_direct(struct instance *instance, long *word, const char *call)
{
    if (UNLIKELY(instance_status(instance)))
        return instance_status(instance);
    struct lock lock = lock_open(instance, word, call);
    if (lock_take_node(&lock)) {
        if (lock.tickets ? ticket_try(&lock)
                         : !lock_change_last(&lock, ATOMIC_COMPARE_SWAP, lock.me, 0)) {
            poll_end();
            return instance_status(instance);
        }
        lock_leave_node(&lock);
    }
    struct wait wait = instance_wait(instance, call);
    poll_failed(instance, &wait);
    return instance_status(instance) ?: 1;
}

int lock_clear_direct(struct instance *instance, long *word, const char *call)
{
    int status = context_quiet_direct(&instance->context, TRANSPORT_ALL_PES, call);
    if (UNLIKELY(status || (status = instance_status(instance))))
        return status;
    struct lock lock = lock_open(instance, word, call);
    uint32_t queue_node = *lock.queue_node;
    if (!(queue_node & QUEUED))
        error_fatal(call, "this PE does not hold the lock at %p; set it first", (void *)word);
    if (lock.tickets) {
        ticket_pass_on(&lock);
    } else if (!(queue_node & SUCCESSOR) &&
               lock_change_last(&lock, ATOMIC_COMPARE_SWAP, 0, lock.me) != lock.me) {
        struct wait wait = instance_wait(instance, call);
        status = WAIT_UNTIL(&wait, (queue_node = *lock.queue_node) & SUCCESSOR);
    }
    lock_leave_node(&lock);
    if (queue_node & SUCCESSOR)
        lock_flip(&lock, queue_node & SUCCESSOR, WAITING);
    return status;
}
