#include "check/race_report.h"

#include "base/error.h"
#include "check/allocations.h"
#include "check/atomic_type.h"
#include "check/report.h"

static struct phrase touch_text(const struct shadow *shadow, const struct touch *touch)
{
    struct checker *checker = shadow->checker;
    const char *verb = touch->type ? "atomic" : touch->access.is_write ? "write" : "read";
    return phrase_of("%s by PE %d: %s at %s", verb,
                     checker->pes[order_rank_of(&shadow->order, touch->access.actor)],
                     site_call(checker, touch->site), site_line(checker, touch->site).text);
}

static struct phrase remedy(const struct shadow *shadow, const struct touch *old,
                            const struct toucher *toucher)
{
    const struct touch *new = &toucher->touch;
    const char *call = site_call(shadow->checker, old->site);
    if (old->type && new->type)
        return phrase_of("these differ in their %s, so they do not exclude each other; use the "
                         "same for both",
                         atomic_types_difference(old->type, new->type));
    const struct record *record =
        old->access.is_record ? order_find(&shadow->order, shadow_record_of(shadow, old->access))
                              : NULL;
    if (!record || record->tick > toucher->actor->clock.ticks[record->actor])
        return phrase_of("nothing orders them; put a barrier, a lock, or a signal and a wait "
                         "between them%s",
                         old->type || new->type ? ", or make both atomic" : "");
    if (old->access.is_local)
        return phrase_of("%s has this buffer until it is complete; call quiet on its context first",
                         call);
    bool same_pe = order_rank_of(&shadow->order, record->actor) == shadow->order.local_rank;
    if (same_pe && record->lane && record->lane == toucher->lane && new->access.is_write)
        return phrase_of("operations may overtake each other; call fence between them");
    return phrase_of("%s came first, but need not be complete; call quiet after it%s", call,
                     record->lane ? ", or fence if a flag to that PE follows" : "");
}

void race_report(const struct shadow *shadow, int local_rank, uint64_t symaddr,
                 const struct touch *old, const struct toucher *toucher)
{
    struct checker *checker = shadow->checker;
    if (!report_claim(checker, "race", old->site, toucher->touch.site))
        return;
    struct phrase where =
        symaddr == SYMADDR_NONE ? phrase_of("a local buffer") : allocations_name(checker, symaddr);
    char text[2 * ERROR_TEXT_MAX];
    snprintf(text, sizeof text, "data race on PE %d, in %s\n    %s\n    %s\n    %s",
             checker->pes[local_rank], where.text, touch_text(shadow, old).text,
             touch_text(shadow, &toucher->touch).text, remedy(shadow, old, toucher).text);
    error_print(text);
}
