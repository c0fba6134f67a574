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

/* Gives a time to each use of a context by a block, and to each synchronization of a block. */
static _Atomic uint64_t event_count;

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

void usage_enter(struct checked_context *context, unsigned site)
{
    if (context->plan.sharing == SHARING_FREE || check_thread.launch)
        return;
    if (context->plan.sharing == SHARING_NONE && context->creator != check_thread_number())
        report_fault(context->checker, site,
                     "the context is private to the thread that created it; create one in each "
                     "thread, or leave out SHMEM_CTX_PRIVATE");
    else if (context->inside && !*context->qp_name)
        report_fault(context->checker, site,
                     "another thread is using this serialized context, at %s; take turns, or "
                     "leave out SHMEM_CTX_SERIALIZED",
                     site_line(context->checker, context->inside_site).text);
    context->inside_site = site;
    context->inside++;
}

void usage_leave(struct checked_context *context)
{
    if (context->plan.sharing != SHARING_FREE && !check_thread.launch)
        context->inside--;
}

void usage_note_sync(void)
{
    if (check_thread.launch)
        check_thread.synced_at = ++event_count;
}

/* Whether two blocks overlap in time is chance, so this tests whether anything ordered them. */
static void check_turn(struct checked_context *context, int pe, unsigned site)
{
    const struct check_thread *me = &check_thread;
    if (!context->users)
        context->users =
            error_calloc((size_t)context->checker->npes, sizeof *context->users, "check");
    struct context_user *last = &context->users[context->per_pe ? pe : 0];
    if (last->launch == me->launch && last->block != me->block && last->round == me->round &&
        me->synced_at < last->when)
        report_fault(context->checker, site,
                     "blocks %d and %d use %s at once, the other at %s; give each block its own",
                     me->block, last->block, *context->qp_name ? context->qp_name : "one context",
                     site_line(context->checker, last->site).text);
    *last = (struct context_user){me->launch, ++event_count, me->block, me->round, site};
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

void usage_issue(struct checked_context *context, const struct rma_op *op)
{
    if (op->more || context->batch_thread == check_thread_number()) {
        context->batch_site = op->more ? op->site + 1 : 0;
        context->batch_thread = check_thread_number();
    }
    if (*context->qp_name && (context->per_pe || !op->is_get))
        usage_need(context->checker, context->per_pe ? FEATURE_UDMA : FEATURE_SDMA_PUT, op->site);
    if (context->per_pe && context->checker->settings->chip == CHIP_ASCEND950) {
        refuse_on_host(context->checker, op->dest, op->site);
        refuse_on_host(context->checker, op->source, op->site);
        refuse_on_host(context->checker, op->word, op->site);
    }
    if (context->plan.sharing == SHARING_FREE || !check_thread.launch)
        return;
    context->launch = check_thread.launch;
    /* UDMA's atomics name no QP, so blocks cannot keep them apart. Only Ascend950 forbids that. */
    if (!context->per_pe || op->shape.count || context->checker->settings->chip == CHIP_ASCEND950)
        check_turn(context, op->pe, op->site);
    if (context->unfinished && !op_returns_complete(op)) {
        context->unfinished[op->pe] = op->site + 1;
        context->wrong_quiet_site = 0;
        check_thread.qp = context;
        check_thread.qp_pe = op->pe;
    }
}

static void check_batch(struct checked_context *context)
{
    if (context->batch_site)
        report_fault(context->checker, context->batch_site - 1,
                     "this call is deferred, and its batch was never submitted; end the batch "
                     "with a call that submits it");
    context->batch_site = 0;
}

void usage_complete(struct checked_context *context, int pe, unsigned site)
{
    if (context->batch_thread == check_thread_number() &&
        (pe == TRANSPORT_ALL_PES || !context->unfinished || context->unfinished[pe]))
        check_batch(context);
    if (!context->unfinished)
        return;
    bool had_work = false;
    for (int i = 0; i < context->checker->npes; i++) {
        if (pe == TRANSPORT_ALL_PES || pe == i) {
            had_work |= context->unfinished[i] != 0;
            context->unfinished[i] = 0;
        }
    }
    struct checked_context *meant = check_thread.launch ? check_thread.qp : NULL;
    if (meant && !had_work) {
        meant->wrong_quiet =
            pe != TRANSPORT_ALL_PES && meant->per_pe && check_thread.qp_pe != pe ? meant : context;
        meant->wrong_quiet_site = site + 1;
    }
}

void usage_name_qp(struct checked_context *context, bool is_udma, int index)
{
    context->per_pe = is_udma;
    snprintf(context->qp_name, sizeof context->qp_name, "%s QP %d", is_udma ? "UDMA" : "SDMA",
             index);
    context->plan.sharing = SHARING_IN_TURNS;
    context->unfinished = error_calloc((size_t)context->checker->npes, sizeof(unsigned), "check");
}

static void report_unfinished(struct checked_context *context, int pe)
{
    struct checker *checker = context->checker;
    unsigned site = context->unfinished[pe] - 1;
    if (report_has_named(checker, site))
        return;
    if (!context->wrong_quiet_site)
        report_fault(checker, site,
                     "the kernel ended with this work towards PE %d on %s neither quieted nor "
                     "notified; do one of them before it returns",
                     pe, context->qp_name);
    else if (context->wrong_quiet == context)
        report_fault(checker, site, "this work goes to PE %d, but %s at %s is for another PE", pe,
                     site_call(checker, context->wrong_quiet_site - 1),
                     site_line(checker, context->wrong_quiet_site - 1).text);
    else
        report_fault(
            checker, site, "this work is on %s, but %s at %s is for %s; name the same QP in both",
            context->qp_name, site_call(checker, context->wrong_quiet_site - 1),
            site_line(checker, context->wrong_quiet_site - 1).text, context->wrong_quiet->qp_name);
}

void usage_end_kernel(struct checker *checker, uint64_t launch)
{
    struct checked_context *context;
    mutex_lock(&checker->lock);
    LIST_FOREACH (context, &checker->contexts, entry) {
        mutex_lock(&context->lock);
        for (int pe = 0; context->unfinished && context->launch == launch && pe < checker->npes;
             pe++) {
            check_batch(context);
            if (context->unfinished[pe])
                report_unfinished(context, pe);
            context->unfinished[pe] = 0;
        }
        mutex_unlock(&context->lock);
    }
    mutex_unlock(&checker->lock);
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
    usage_note_sync();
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
