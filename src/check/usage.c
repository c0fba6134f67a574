#include "check/usage.h"

#include "base/error.h"
#include "check/allocations.h"
#include "check/report.h"

#include <stdlib.h>

#define RETIRED 1021

struct held_lock {
    uint64_t symaddr;
    unsigned thread, site;
    LIST_ENTRY(held_lock) entry;
};

struct retired {
    void *_Atomic record;
    const char *kind;
    unsigned site;
};

struct usage {
    pthread_mutex_t lock;
    LIST_HEAD(, held_lock) locks;
    struct retired retired[RETIRED];
};

/* Orders blocks' uses of contexts against what they hear. */
static _Atomic uint64_t moment;

void usage_open(struct checker *checker)
{
    checker->usage = error_calloc(1, sizeof *checker->usage, "init");
    pthread_mutex_init(&checker->usage->lock, NULL);
}

void usage_close(struct checker *checker)
{
    struct usage *usage = checker->usage;
    if (!usage)
        return;
    for (size_t i = 0; i < RETIRED; i++)
        free(usage->retired[i].record);
    for (struct held_lock *lock = LIST_FIRST(&usage->locks), *next; lock; lock = next) {
        next = LIST_NEXT(lock, entry);
        free(lock);
    }
    free(usage);
}

void usage_enter(struct queue *queue, unsigned site)
{
    if (queue->plan.sharing == SHARING_FREE || check_thread.launch)
        return;
    if (queue->plan.sharing == SHARING_NONE && queue->creator != check_thread_number())
        report_fault(queue->checker, site,
                     "the context is private to the thread that created it; create one in each "
                     "thread, or leave out SHMEM_CTX_PRIVATE");
    else if (queue->inside && !*queue->qp_name)
        report_fault(queue->checker, site,
                     "another thread is using this serialized context, at %s; take turns, or "
                     "leave out SHMEM_CTX_SERIALIZED",
                     site_line(queue->checker, queue->inside_site).text);
    queue->inside_site = site;
    queue->inside++;
}

void usage_leave(struct queue *queue)
{
    if (queue->plan.sharing != SHARING_FREE && !check_thread.launch)
        queue->inside--;
}

void usage_hear(void)
{
    if (check_thread.launch)
        check_thread.heard = ++moment;
}

/* Whether two blocks really overlap is chance, so we ask whether anything kept them apart. */
static void check_turn(struct queue *queue, int pe, unsigned site)
{
    const struct check_thread *me = &check_thread;
    if (!queue->users)
        queue->users = error_calloc((size_t)queue->checker->npes, sizeof *queue->users, "check");
    struct queue_user *last = &queue->users[queue->per_pe ? pe : 0];
    if (last->launch == me->launch && last->block != me->block && last->round == me->round &&
        me->heard < last->when)
        report_fault(queue->checker, site,
                     "blocks %d and %d use %s at once, the other at %s; give each block its own",
                     me->block, last->block, *queue->qp_name ? queue->qp_name : "one context",
                     site_line(queue->checker, last->site).text);
    *last = (struct queue_user){me->launch, ++moment, me->block, me->round, site};
}

void usage_need(struct checker *checker, enum feature feature, unsigned site)
{
    enum chip chip = checker->settings->chip;
    if (feature == FEATURE_SDMA_PUT && chip == CHIP_ASCEND950)
        report_fault(checker, site, "Ascend950 has no SDMA put; let the target get, or use UDMA");
    else if (feature != FEATURE_SDMA_PUT && (chip == CHIP_A2 || chip == CHIP_A3))
        report_fault(checker, site, "%s has no %s; use SDMA or MTE", chip == CHIP_A2 ? "A2" : "A3",
                     feature == FEATURE_CCU ? "CCU" : "UDMA");
}

static void refuse_on_host(struct checker *checker, const void *address, unsigned site)
{
    uint64_t symaddr = space_symaddr(checker->space, address, 1);
    if (symaddr != SYMADDR_NONE && allocations_is_on_host(checker, symaddr))
        report_fault(checker, site,
                     "Ascend950's UDMA reaches no host memory, such as %s; use MTE, or DEVICE_SIDE",
                     allocations_name(checker, symaddr).text);
}

void usage_issue(struct queue *queue, const struct operation *operation)
{
    if (operation->more || queue->batch_thread == check_thread_number()) {
        queue->batch_site = operation->more ? operation->site + 1 : 0;
        queue->batch_thread = check_thread_number();
    }
    if (*queue->qp_name && (queue->per_pe || !operation->is_get))
        usage_need(queue->checker, queue->per_pe ? FEATURE_UDMA : FEATURE_SDMA_PUT,
                   operation->site);
    if (queue->per_pe && queue->checker->settings->chip == CHIP_ASCEND950) {
        refuse_on_host(queue->checker, operation->dest, operation->site);
        refuse_on_host(queue->checker, operation->source, operation->site);
        refuse_on_host(queue->checker, operation->word, operation->site);
    }
    if (queue->plan.sharing == SHARING_FREE || !check_thread.launch)
        return;
    queue->launch = check_thread.launch;
    /* UDMA's atomics name no QP, so blocks cannot keep them apart; only the chip minds. */
    if (!queue->per_pe || operation->shape.count ||
        queue->checker->settings->chip == CHIP_ASCEND950)
        check_turn(queue, operation->pe, operation->site);
    if (queue->unfinished && !operation_returns_complete(operation)) {
        queue->unfinished[operation->pe] = operation->site + 1;
        queue->stray_site = 0;
        check_thread.qp = queue;
        check_thread.qp_pe = operation->pe;
    }
}

static void check_batch(struct queue *queue)
{
    if (queue->batch_site)
        report_fault(queue->checker, queue->batch_site - 1,
                     "this call is deferred, and its batch was never submitted; end the batch "
                     "with a call that submits it");
    queue->batch_site = 0;
}

void usage_complete(struct queue *queue, int pe, unsigned site)
{
    if (queue->batch_thread == check_thread_number() &&
        (pe == QUEUE_ALL_PES || !queue->unfinished || queue->unfinished[pe]))
        check_batch(queue);
    if (!queue->unfinished)
        return;
    bool had_work = false;
    for (int i = 0; i < queue->checker->npes; i++) {
        if (pe == QUEUE_ALL_PES || pe == i) {
            had_work |= queue->unfinished[i] != 0;
            queue->unfinished[i] = 0;
        }
    }
    struct queue *meant = check_thread.launch ? check_thread.qp : NULL;
    if (meant && !had_work) {
        meant->stray =
            pe != QUEUE_ALL_PES && meant->per_pe && check_thread.qp_pe != pe ? meant : queue;
        meant->stray_site = site + 1;
    }
}

void usage_name_qp(struct queue *queue, bool is_udma, int index)
{
    queue->per_pe = is_udma;
    snprintf(queue->qp_name, sizeof queue->qp_name, "%s QP %d", is_udma ? "UDMA" : "SDMA", index);
    queue->plan.sharing = SHARING_IN_TURNS;
    queue->unfinished = error_calloc((size_t)queue->checker->npes, sizeof(unsigned), "check");
}

static void report_unfinished(struct queue *queue, int pe)
{
    struct checker *checker = queue->checker;
    unsigned site = queue->unfinished[pe] - 1;
    if (report_has_named(checker, site))
        return;
    if (!queue->stray_site)
        report_fault(checker, site,
                     "the kernel ended with this work towards PE %d on %s neither quieted nor "
                     "notified; do one of them before it returns",
                     pe, queue->qp_name);
    else if (queue->stray == queue)
        report_fault(checker, site, "this work goes to PE %d, but %s at %s is for another PE", pe,
                     site_call(checker, queue->stray_site - 1),
                     site_line(checker, queue->stray_site - 1).text);
    else
        report_fault(checker, site,
                     "this work is on %s, but %s at %s is for %s; name the same QP in both",
                     queue->qp_name, site_call(checker, queue->stray_site - 1),
                     site_line(checker, queue->stray_site - 1).text, queue->stray->qp_name);
}

void usage_end_kernel(struct checker *checker, uint64_t launch)
{
    struct queue *queue;
    pthread_mutex_lock(&checker->lock);
    LIST_FOREACH (queue, &checker->queues, entry) {
        pthread_mutex_lock(&queue->lock);
        for (int pe = 0; queue->unfinished && queue->launch == launch && pe < checker->npes; pe++) {
            check_batch(queue);
            if (queue->unfinished[pe])
                report_unfinished(queue, pe);
            queue->unfinished[pe] = 0;
        }
        pthread_mutex_unlock(&queue->lock);
    }
    pthread_mutex_unlock(&checker->lock);
}

static struct held_lock *lock_find(struct usage *usage, uint64_t symaddr)
{
    struct held_lock *lock;
    LIST_FOREACH (lock, &usage->locks, entry)
        if (lock->symaddr == symaddr)
            break;
    return lock;
}

void usage_want_lock(struct checker *checker, uint64_t symaddr, unsigned site)
{
    pthread_mutex_lock(&checker->usage->lock);
    const struct held_lock *found = lock_find(checker->usage, symaddr);
    struct held_lock lock = found ? *found : (struct held_lock){0};
    pthread_mutex_unlock(&checker->usage->lock);
    if (lock.thread == check_thread_number())
        error_fatal(site_call(checker, site),
                    "this thread has held the lock in %s since %s; locks are not reentrant, so "
                    "clear it first",
                    allocations_name(checker, symaddr).text, site_line(checker, lock.site).text);
}

void usage_take_lock(struct checker *checker, uint64_t symaddr, unsigned site)
{
    struct held_lock *lock = error_calloc(1, sizeof *lock, "check");
    *lock = (struct held_lock){symaddr, check_thread_number(), .site = site};
    pthread_mutex_lock(&checker->usage->lock);
    LIST_INSERT_HEAD(&checker->usage->locks, lock, entry);
    pthread_mutex_unlock(&checker->usage->lock);
    usage_hear();
}

void usage_drop_lock(struct checker *checker, uint64_t symaddr)
{
    pthread_mutex_lock(&checker->usage->lock);
    struct held_lock *lock = lock_find(checker->usage, symaddr);
    if (lock)
        LIST_REMOVE(lock, entry);
    pthread_mutex_unlock(&checker->usage->lock);
    free(lock);
}

void usage_finalize(struct checker *checker)
{
    const struct held_lock *lock;
    LIST_FOREACH (lock, &checker->usage->locks, entry)
        report_fault(checker, lock->site, "the lock in %s is still held at finalize; clear it",
                     allocations_name(checker, lock->symaddr).text);
}

void usage_retire(struct checker *checker, void *record, const char *kind, unsigned site)
{
    struct retired *slot = &checker->usage->retired[(uintptr_t)record % RETIRED];
    pthread_mutex_lock(&checker->usage->lock);
    slot->kind = kind;
    slot->site = site;
    free(atomic_exchange(&slot->record, record));
    pthread_mutex_unlock(&checker->usage->lock);
}

void usage_check_handle(struct checker *checker, const void *handle, const char *call)
{
    const struct retired *slot = &checker->usage->retired[(uintptr_t)handle % RETIRED];
    if (handle && slot->record == handle)
        error_fatal(call, "the %s was destroyed by %s at %s; destroy it after its last use",
                    slot->kind, site_call(checker, slot->site),
                    site_line(checker, slot->site).text);
}
