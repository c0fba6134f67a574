#include "check/checked_context.h"

#include "base/error.h"
#include "base/hash.h"
#include "check/allocations.h"
#include "check/delay.h"
#include "check/race.h"
#include "check/report.h"
#include "check/usage.h"

#include <stdlib.h>

struct checked_context *checked_context_open(struct checker *checker,
                                             const struct checked_context_plan *plan)
{
    struct checked_context *context = error_calloc(1, sizeof *context, "check");
    *context = (struct checked_context){checker, *plan, .creator = check_thread_number()};
    mutex_init(&context->lock);
    mutex_lock(&checker->lock);
    int who[] = {checker->settings->check_seed, checker->pe, (int)checker->contexts_made++};
    context->random = hash_add(0, who, sizeof who);
    LIST_INSERT_HEAD(&checker->contexts, context, entry);
    mutex_unlock(&checker->lock);
    return context;
}

void checked_context_close(struct checked_context *context)
{
    mutex_lock(&context->checker->lock);
    LIST_REMOVE(context, entry);
    mutex_unlock(&context->checker->lock);
    race_forget_context(context);
    mutex_destroy(&context->lock);
    free(context->users);
    free(context->unfinished);
    free(context);
}

static void check_arguments(struct checker *checker, const struct rma_op *op)
{
    unsigned site = op->site;
    if (op->shape.count) {
        if (op->symaddr != SYMADDR_NONE)
            allocations_check(checker, op->symaddr, op_extent(op, true),
                              op->is_get ? "source" : "dest", op->pe, site);
        allocations_check_local(checker, op_local(op), op_extent(op, false),
                                op->is_get ? "dest" : "source", site);
    }
    if (!op->word)
        return;
    const char *role = op->is_signal ? "the signal" : "the word";
    uint32_t bytes = op->update.bytes;
    allocations_check(checker, op->word_symaddr, bytes, role, op->pe, site);
    if (op->word_symaddr & (bytes - 1))
        report_fault(checker, site,
                     "%s on PE %d is %s, which is misaligned; put it at a multiple of %u bytes",
                     role, op->pe, allocations_name(checker, op->word_symaddr).text, bytes);
}

void checked_context_issue(struct checked_context *context, const struct rma_op *op)
{
    struct checker *checker = context->checker;
    if (!(checker->mode & CHECK_FAULTS)) {
        context->plan.perform(context->plan.inner, op);
        return;
    }
    check_arguments(checker, op);
    usage_enter(context, op->site);
    bool races = checker->mode & CHECK_RACES;
    uint64_t signal = races ? race_issue(context, op) : 0;
    mutex_lock(&context->lock);
    usage_issue(context, op);
    /* The race detector must learn at once what a fetch has seen. */
    bool held = delay_take(context, op, signal, !(races && op->fetched));
    mutex_unlock(&context->lock);
    if (races && op->fetched) {
        struct rma_op at_once = *op;
        at_once.nonblocking = false;
        context->plan.perform(context->plan.inner, &at_once);
    } else if (!held) {
        context->plan.perform(context->plan.inner, op);
    }
    if (op->fetched)
        usage_note_sync();
    if (races && op->fetched)
        race_fetched(context, op);
    usage_leave(context);
}

void checked_context_submit(struct checked_context *context)
{
    mutex_lock(&context->lock);
    if (context->batch_thread == check_thread_number())
        context->batch_site = 0;
    mutex_unlock(&context->lock);
}

void checked_context_fence(struct checked_context *context, unsigned site)
{
    if (!(context->checker->mode & CHECK_FAULTS))
        return;
    usage_enter(context, site);
    race_fence(context);
    mutex_lock(&context->lock);
    context->fences++;
    mutex_unlock(&context->lock);
    usage_leave(context);
}

static void checked_context_complete(struct checked_context *context, int pe, unsigned site)
{
    mutex_lock(&context->lock);
    usage_complete(context, pe, site);
    delay_deliver(context, pe);
    mutex_unlock(&context->lock);
}

void checked_context_quiet(struct checked_context *context, int pe, unsigned site)
{
    if (!(context->checker->mode & CHECK_FAULTS))
        return;
    race_quiet(context, pe);
    checked_context_complete(context, pe, site);
}

void checked_context_notify(struct checked_context *context, const void *key, unsigned site)
{
    if (!(context->checker->mode & CHECK_FAULTS))
        return;
    race_notify(context, key);
    checked_context_complete(context, TRANSPORT_ALL_PES, site);
}
