#include "check/race_report.h"

#include "base/error.h"
#include "check/allocations.h"
#include "check/atomic_type.h"
#include "check/report.h"

static struct phrase access_text(const struct shadow *shadow, const struct access *access)
{
    struct checker *checker = shadow->checker;
    const char *verb = access->type ? "atomic" : access->bits.is_write ? "write" : "read";
    return phrase_of("%s by PE %d: %s at %s", verb, hb_pe_of(&shadow->hb, access->bits.actor),
                     site_call(checker, access->site), site_line(checker, access->site).text);
}

/* The calls that order and complete each kind of context, and why the usual ones do not. */
static const struct ordering_advice {
    const char *fence, *quiet, *reason;
} advice_for[] = {
    [CONTEXT_DEFAULT] = {"fence", "quiet", ""},
    [CONTEXT_CREATED] = {"shmem_ctx_fence", "shmem_ctx_quiet",
                         "; shmem_quiet, shmem_fence, barriers and locks act only on the default "
                         "context"},
    [CONTEXT_QUEUE_PAIR] = {NULL, "its queue pair's quiet",
                            "; barriers and other quiets do not complete it"},
};

static struct phrase remedy(const struct shadow *shadow, const struct access *old,
                            const struct accessor *accessor)
{
    const struct access *new = &accessor->access;
    const char *call = site_call(shadow->checker, old->site);
    if (old->type && new->type)
        return phrase_of("these differ in their %s, so they do not exclude each other; use the "
                         "same for both",
                         atomic_types_difference(old->type, new->type));
    const struct op_record *record =
        old->bits.is_record ? hb_find(&shadow->hb, shadow_record_of(shadow, old->bits)) : NULL;
    if (!record || !hb_knows_call(accessor->actor, record))
        return phrase_of("nothing orders them; put a barrier, a lock, or a signal and a wait "
                         "between them%s",
                         old->type || new->type ? ", or make both atomic" : "");
    const struct ordering_advice *advice = &advice_for[record->context_kind];
    if (old->bits.is_local)
        return phrase_of("%s has this buffer until it is complete; call %s first%s", call,
                         advice->quiet, advice->reason);
    if (!advice->fence || !record->endpoint)
        return phrase_of("%s came first, but need not be complete; call %s after it%s", call,
                         advice->quiet, advice->reason);
    bool same_pe = hb_pe_of(&shadow->hb, record->actor) == shadow->hb.pe;
    if (same_pe && record->endpoint == accessor->endpoint && new->bits.is_write)
        return phrase_of("operations may overtake each other; call %s between them%s",
                         advice->fence, advice->reason);
    return phrase_of("%s came first, but need not be complete; call %s after it, or %s if a flag "
                     "to that PE follows on its context%s",
                     call, advice->quiet, advice->fence, advice->reason);
}

void race_report(const struct shadow *shadow, int pe, uint64_t symaddr, const struct access *old,
                 const struct accessor *accessor)
{
    struct checker *checker = shadow->checker;
    if (!report_claim(checker, "race", old->site, accessor->access.site))
        return;
    struct phrase where =
        symaddr == SYMADDR_NONE ? phrase_of("a local buffer") : allocations_name(checker, symaddr);
    char text[2 * ERROR_TEXT_MAX];
    snprintf(text, sizeof text, "data race on PE %d, in %s\n    %s\n    %s\n    %s", pe, where.text,
             access_text(shadow, old).text, access_text(shadow, &accessor->access).text,
             remedy(shadow, old, accessor).text);
    error_print(text);
}
