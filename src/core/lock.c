/* A queue lock. Each PE's word has two halves. On one PE, the lock's home, the first half holds the
 * last PE in the queue. On every PE the second half is its place in the queue: its successor and
 * two flags. Each waiter looks only at its own memory, and a hand-over is one remote update.
 * PEs are stored plus one, so that zero is nobody. */
#include "core/lock.h"

#include "core/inspect.h"
#include "core/rma.h"

#define QUEUED (UINT32_C(1) << 31)
#define WAITING (UINT32_C(1) << 30)
#define SUCCESSOR (WAITING - 1)

struct lock {
    struct instance *instance;
    uint32_t *last;
    _Atomic uint32_t *place;
    int home;
    uint32_t me;
    const char *call;
};

static struct lock lock_open(long *word, const char *call)
{
    struct instance *instance = instance_current(call);
    uint64_t place =
        context_target(&instance->context, word, sizeof *word, instance->pe, "the lock", call)
            .place;
    return (struct lock){instance,
                         (uint32_t *)word,
                         (_Atomic uint32_t *)word + 1,
                         (int)((uint32_t)(place / sizeof *word) % (uint32_t)instance->npes),
                         (uint32_t)instance->pe + 1,
                         call};
}

static uint32_t lock_change_last(const struct lock *lock, enum atomic_kind kind, uint32_t value,
                                 uint32_t expected)
{
    uint32_t old;
    rma_atomic(&lock->instance->context, lock->last,
               &(struct atomic_op){kind, sizeof old, value, expected}, &old, lock->home,
               RMA_BLOCKING, lock->call);
    if (old > (uint32_t)lock->instance->npes)
        error_fatal(lock->call,
                    "the lock at %p holds %u on PE %d; set it to 0 on every PE before "
                    "its first use, and then leave it alone",
                    (void *)lock->last, old, lock->home);
    return old;
}

static void lock_flip(const struct lock *lock, uint32_t whose, uint32_t bits)
{
    rma_atomic(&lock->instance->context, (const void *)lock->place,
               &(struct atomic_op){ATOMIC_XOR, sizeof bits, bits, 0}, NULL, (int)whose - 1,
               RMA_BLOCKING, lock->call);
    if (lock->instance->remote)
        remote_flush(lock->instance->remote);
}

/* A PE has one place in the queue, so its threads take turns. */
static bool lock_take_place(const struct lock *lock)
{
    uint32_t found = 0;
    if (atomic_compare_exchange_strong(lock->place, &found, QUEUED | WAITING))
        return true;
    if (!(found & QUEUED) || (found & SUCCESSOR) > (uint32_t)lock->instance->npes)
        error_fatal(lock->call,
                    "the lock at %p was not 0 before its first use; set it to 0 on "
                    "every PE",
                    (void *)lock->last);
    return false;
}

static void lock_leave_place(const struct lock *lock)
{
    atomic_store_explicit(lock->place, 0, memory_order_release);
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

void lock_set(long *word, const char *call)
{
    if (inspecting()) {
        inspect_lock(LOCK_SET, word, call);
        return;
    }
    struct lock lock = lock_open(word, call);
    struct wait wait = instance_wait(lock.instance, call);
    wait_describe(&wait, lock_describe, &(struct lock_wait){word, 0});
    WAIT_UNTIL(&wait, lock_take_place(&lock));
    uint32_t predecessor = lock_change_last(&lock, ATOMIC_SWAP, lock.me, 0);
    if (!predecessor)
        return;
    lock_flip(&lock, predecessor, lock.me);
    wait = instance_wait(lock.instance, call);
    wait_describe(&wait, lock_describe, &(struct lock_wait){word, predecessor});
    WAIT_UNTIL(&wait, !(*lock.place & WAITING));
}

bool lock_try(long *word, const char *call)
{
    if (inspecting())
        return inspect_lock(LOCK_TRY, word, call);
    struct lock lock = lock_open(word, call);
    if (lock_take_place(&lock)) {
        if (!lock_change_last(&lock, ATOMIC_COMPARE_SWAP, lock.me, 0))
            return true;
        lock_leave_place(&lock);
    }
    instance_poll(lock.instance, call);
    return false;
}

void lock_clear(long *word, const char *call)
{
    if (inspecting()) {
        inspect_lock(LOCK_CLEAR, word, call);
        return;
    }
    struct lock lock = lock_open(word, call);
    context_quiet(&lock.instance->context, call);
    uint32_t place = *lock.place;
    if (!(place & QUEUED))
        error_fatal(call, "this PE does not hold the lock at %p; set it first", (void *)word);
    if (!(place & SUCCESSOR) &&
        lock_change_last(&lock, ATOMIC_COMPARE_SWAP, 0, lock.me) != lock.me) {
        struct wait wait = instance_wait(lock.instance, call);
        WAIT_UNTIL(&wait, (place = *lock.place) & SUCCESSOR);
    }
    lock_leave_place(&lock);
    if (place & SUCCESSOR)
        lock_flip(&lock, place & SUCCESSOR, WAITING);
}
