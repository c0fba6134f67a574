/* This is the diffusing search of Chandy, Misra and Haas. A PE whose threads all wait starts a
 * wave: it asks each PE that could end one of those waits. If all threads of that PE wait too, it
 * joins the wave and asks on. It answers the first who asked once all of its own questions are
 * answered and nothing has moved meanwhile, and any others at once. A PE that could still act never
 * answers. So if the first PE gets all its answers, no wait in the wave can ever end.
 *
 * A PE that has finalized, or has destroyed the team, answers whatever its threads do. If another
 * thread of the first PE could act, its wave is for one wait, and asks only for such answers.
 *
 * A probe follows all messages that were sent before it, so none that is on its way is overlooked.
 * A PE is in one wave at a time, and leaves it for a later one. */
#include "check/probe.h"

#include "base/hash.h"
#include "check/site.h"
#include "check/threads.h"
#include "team/team.h"

#include <stdlib.h>
#include <string.h>

#define FIRST_WAVE_AFTER SECOND
#define FIRST_WAVE_OF_POLLS_AFTER (2 * SECOND)
/* A wave must have time to pass through all PEs in turn before the next displaces it. */
#define WAVE_PERIOD SECOND
#define WAVE_PERIOD_PER_PE (2 * MILLISECOND)
/* A thread that is blocked may be waiting for one of the library's, but not for this long. */
#define STILL_LEAST (100 * MILLISECOND)
#define REPORT_MAX (3 * KIB)

struct wave {
    uint64_t number;
    int first_pe;
    bool only_informs; /* that these waits have been reported */
    bool is_narrow;    /* for one wait; nobody joins it */
};

/* Who waits for what. */
struct report {
    bool has_polls, has_isolated;
    int left_out; /* PEs for which there was no room */
    char text[REPORT_MAX];
};

/* An answer is sent as far as its text goes, and a question without the report. */
struct probe {
    struct wave wave;
    bool is_answer;
    struct team_identity team; /* on which the PE that is asked would have to act; or zeros */
    struct report report;
};

_Static_assert(sizeof(struct probe) <= PROBE_BYTES_MAX, "an answer is one probe");

enum phase { PHASE_OUT, PHASE_ASKED, PHASE_JOINED, PHASE_ANSWERED };

struct search {
    struct checker *checker;
    struct messages *messages;
    struct mutex lock; /* for a step, and these; it comes before all other locks */
    uint64_t threads, moves, reported_threads;
    const struct hang_row *narrow_row; /* the wait of a narrow wave; `threads` is its version */
    uint64_t *asked;                   /* by PE: a hash of the latest question */

    /* The lock of messages guards the rest. */
    _Atomic enum phase phase;
    _Atomic int64_t next_wave;
    struct wave wave;
    _Atomic uint64_t waves; /* counts those that we have been in */
    int asker;              /* the first; negative if the wave is ours */
    int unanswered;         /* of our questions */
    _Atomic int owed;       /* answers to the other askers */
    int *owed_to;           /* by PE */
    uint64_t activity;
    int64_t heard_at;
    struct report report;
};

/* A test has waves start early, and at random distances. */
static int64_t patience(const struct search *search, int64_t span)
{
    return search->checker->settings->flipped & SHORTCUT_PATIENCE ? span >> (4 + clock_now() % 13)
                                                                  : span;
}

static void plan_wave(struct search *search, int64_t span)
{
    search->next_wave =
        clock_now() + patience(search, span) + search->checker->npes * WAVE_PERIOD_PER_PE;
}

/* ---- Reports ---- */

static void report_add(struct report *report, const char *text, int pes)
{
    size_t used = strlen(report->text), length = strlen(text);
    if (strstr(report->text, text))
        return;
    if (used + length < sizeof report->text)
        memcpy(report->text + used, text, length + 1);
    else
        report->left_out += pes;
}

/* The lock of messages is held. */
static void report_add_unmatched(struct search *search, struct report *report)
{
    char list[sizeof(struct phrase) / 2];
    if (messages_describe_unmatched(search->messages, list, sizeof list))
        report_add(
            report,
            phrase_of("\n        PE %d has no receive for %s", search->checker->pe, list).text, 0);
}

static void report_merge(struct report *report, const struct report *other)
{
    int pes = 0;
    for (const char *at = other->text; (at = strstr(at, "\n    PE ")); at++)
        pes++;
    report->has_polls |= other->has_polls;
    report->has_isolated |= other->has_isolated;
    report->left_out += other->left_out;
    report_add(report, other->text, pes);
}

/* ---- Probes that arrive, with the lock of messages ---- */

static void send_answer(struct search *search, int pe, struct wave wave,
                        const struct report *report)
{
    struct probe answer;
    memset(&answer, 0, sizeof answer);
    memcpy(&answer.wave, &wave, sizeof wave);
    answer.is_answer = true;
    if (report)
        answer.report = *report;
    messages_send_probe(search->messages, pe, &answer,
                        offsetof(struct probe, report.text) + strlen(answer.report.text));
}

static bool has_finalized(const struct instance *instance)
{
    return instance->is_leaving && !instance->requests->pending;
}

/* Returns false unless this PE will never act for the asker, whatever its threads do. */
static bool answer_for_good(struct search *search, int pe, const struct probe *question)
{
    struct instance *instance = search->checker->instance;
    bool is_gone = team_is_gone(instance->teams, &question->team);
    if (!is_gone && !has_finalized(instance))
        return false;
    struct report report = {0};
    report_add(&report,
               phrase_of("\n    PE %d: %s", instance->pe,
                         is_gone ? "has destroyed that team, or has listed its PEs in another order"
                                 : "is in its finalize")
                   .text,
               1);
    report_add_unmatched(search, &report);
    send_answer(search, pe, question->wave, &report);
    return true;
}

static void enter_wave(struct search *search, struct wave wave, int asker)
{
    if (search->owed)
        memset(search->owed_to, 0, (size_t)search->checker->npes * sizeof *search->owed_to);
    search->wave = wave;
    search->waves++;
    search->asker = asker;
    search->unanswered = 0;
    search->owed = 0;
    search->report = (struct report){0};
    search->phase = PHASE_ASKED;
    plan_wave(search, WAVE_PERIOD);
}

static void on_probe(void *user, int pe, const void *data, size_t bytes)
{
    struct search *search = user;
    struct probe probe = {0};
    memcpy(&probe, data, size_min(bytes, offsetof(struct probe, report.text[REPORT_MAX - 1])));
    const struct wave *ours = &search->wave, *theirs = &probe.wave;
    bool is_ours = theirs->number == ours->number && theirs->first_pe == ours->first_pe;
    if (probe.is_answer && is_ours) {
        search->unanswered--;
        if (search->heard_at < clock_now())
            search->heard_at = clock_now();
        report_merge(&search->report, &probe.report);
    } else if (probe.is_answer || answer_for_good(search, pe, &probe) || theirs->is_narrow) {
        return;
    } else if (is_ours) {
        if (!search->owed_to)
            search->owed_to = error_calloc((size_t)search->checker->npes, sizeof(int), "wait");
        search->owed_to[pe]++;
        search->owed++;
    } else if (theirs->number > ours->number ||
               (theirs->number == ours->number && theirs->first_pe < ours->first_pe)) {
        enter_wave(search, *theirs, pe);
    }
    doorbell_ring_surely(search->checker->instance->policy.doorbell);
}

/* ---- The steps of a waiting thread ---- */

/* Takes the lock of messages, unless the PE has left that wave or has had any other traffic. */
static bool lock_if_still(struct search *search, uint64_t waves)
{
    if (messages_lock(search->messages))
        return false;
    bool is_still = search->waves == waves && search->phase != PHASE_OUT &&
                    search->activity == messages_activity(search->messages);
    if (!is_still && search->waves == waves)
        search->phase = PHASE_OUT;
    if (!is_still)
        messages_unlock(search->messages);
    return is_still;
}

struct asking {
    struct dependencies dependencies;
    struct search *search;
    uint64_t waves;
};

static void ask(struct dependencies *dependencies, int pe)
{
    const struct asking *asking = CONTAINER_OF(dependencies, struct asking, dependencies);
    struct search *search = asking->search;
    uint64_t hash = hash_add(asking->waves, &dependencies->team, sizeof(void *));
    if ((pe != DEPENDS_ON_NOBODY && search->asked[pe] == hash) ||
        !lock_if_still(search, asking->waves))
        return;
    struct probe question;
    memset(&question, 0, offsetof(struct probe, report));
    memcpy(&question.wave, &search->wave, sizeof question.wave);
    if (dependencies->team)
        question.team = dependencies->team->identity;
    /* A PE that has left will never act. Any other question that is not sent stays unanswered. */
    bool has_left =
        pe != DEPENDS_ON_NOBODY && instance_pe_has_left(search->checker->instance, pe, NULL);
    search->unanswered += !has_left;
    if (has_left) {
        search->heard_at = clock_now();
        report_add(&search->report, phrase_of("\n    PE %d: has left", pe).text, 1);
    } else if (pe != DEPENDS_ON_NOBODY) {
        search->asked[pe] = hash;
        messages_send_probe(search->messages, pe, &question, offsetof(struct probe, report));
    }
    messages_unlock(search->messages);
}

static bool is_stuck(const struct hang_facts *facts)
{
    return facts->has_dependencies && (facts->polls || !facts->has_deadline);
}

/* Notes how things stand, and asks for the collectives that are queued. */
static void join(struct search *search, struct asking *asking, const struct hang_row *row)
{
    struct checker *checker = search->checker;
    struct requests *requests = checker->instance->requests;
    int64_t tested_after = NEVER;
    search->threads = threads_state(hang_own_table(checker), is_stuck, &tested_after);
    search->moves = requests_activity(requests, NULL);
    search->narrow_row = NULL;
    if (messages_lock(search->messages))
        return;
    if (search->waves == asking->waves) {
        if (!search->threads && search->asker < 0 && !search->wave.only_informs &&
            !row->facts.polls) {
            search->wave.is_narrow = true;
            search->narrow_row = row;
            search->threads = row->facts.version;
        }
        search->phase = search->threads ? PHASE_JOINED : PHASE_OUT;
        search->activity = messages_activity(search->messages);
        search->heard_at = clock_now() + patience(search, STILL_LEAST);
        if (search->wave.only_informs)
            search->reported_threads = search->threads;
    }
    messages_unlock(search->messages);
    if (!search->narrow_row)
        requests_activity(requests, &asking->dependencies);
}

static void pay_answers(struct search *search, uint64_t waves)
{
    if (!lock_if_still(search, waves))
        return;
    for (int pe = 0; search->owed; pe++)
        for (; search->owed_to[pe]; search->owed_to[pe]--, search->owed--)
            send_answer(search, pe, search->wave, NULL);
    messages_unlock(search->messages);
}

static void start_wave(struct search *search, bool only_informs)
{
    if (messages_lock(search->messages))
        return;
    enter_wave(search,
               (struct wave){search->wave.number + 1, search->checker->pe, only_informs, false},
               -1);
    messages_unlock(search->messages);
}

/* A loop of polls may give up by itself, so that is only reported. The failure of an isolated team
 * may free the other waits, so they leave the conclusion to one of that team's. */
static void conclude(struct search *search, const struct report *report, const struct wait *wait,
                     const struct hang_row *row)
{
    struct checker *checker = search->checker;
    if (report->has_polls ? search->reported_threads == search->threads
                          : report->has_isolated && !wait->scope)
        return;
    char text[sizeof *report + 2 * sizeof(struct phrase)];
    snprintf(text, sizeof text, "%s%s%s",
             report->has_polls ? "deadlock, unless a PE that polls gives up; the job goes on"
                               : "deadlock: these waits can never end",
             report->text,
             report->left_out ? phrase_of("\n    and %d more PEs", report->left_out).text : "");
    error_print(text);
    if (report->has_polls)
        start_wave(search, true);
    else
        failure_raise_in(
            checker->instance, wait->scope, ETIME, wait->call,
            "this wait can never end%s%s%s; look for a wrong tag, team or order of calls, "
            "and post a receive with a request before a send that must wait for it",
            *row->facts.text ? " (" : "", row->facts.text, *row->facts.text ? ")" : "");
}

/* True if each wait of the wave has asked, and has been tested since `heard_at`. */
static bool all_have_tested(struct search *search, uint64_t waves, int64_t heard_at,
                            struct report *report)
{
    const struct hang_pe *table = hang_own_table(search->checker);
    struct hang_facts facts;
    for (const struct hang_row *row = table->rows; row < table->rows + table->used; row++) {
        if ((search->narrow_row && row != search->narrow_row) || !hang_read(row, &facts))
            continue;
        if (row->waves != waves || facts.tested_after <= heard_at)
            return false;
        report->has_polls |= facts.polls;
        report->has_isolated |= facts.is_isolated && !facts.polls;
    }
    return true;
}

static bool has_moved(struct search *search)
{
    int64_t tested_after = NEVER;
    return requests_activity(search->checker->instance->requests, NULL) != search->moves ||
           search->threads != (search->narrow_row ? search->narrow_row->facts.version
                                                  : threads_state(hang_own_table(search->checker),
                                                                  is_stuck, &tested_after));
}

/* Answers the first who asked, if all threads have asked and been answered, and still wait. */
static void finish(struct search *search, uint64_t waves, const struct wait *wait,
                   const struct hang_row *row)
{
    if (!lock_if_still(search, waves))
        return;
    /* A wait that has asked nobody depends on the PE's other threads. */
    int64_t heard_at = search->unanswered || (search->narrow_row && !*search->report.text)
                           ? NEVER
                           : search->heard_at;
    messages_unlock(search->messages);
    struct report report = {0};
    if (!all_have_tested(search, waves, heard_at, &report))
        return;
    bool is_isolated = report.has_isolated;
    if (is_isolated && !wait->scope && search->asker < 0)
        return;
    if (has_moved(search))
        search->phase = PHASE_OUT;
    else
        hang_describe_pe(search->checker, report.text, sizeof report.text / 2);
    if (!lock_if_still(search, waves))
        return;
    report_add_unmatched(search, &report);
    report_merge(&report, &search->report);
    search->phase = PHASE_ANSWERED;
    bool concludes = search->asker < 0 && !search->wave.only_informs;
    if (search->asker >= 0)
        send_answer(search, search->asker, search->wave, &report);
    /* The first PE may also wait for a busy one. Its waves must not keep ours from starting. */
    if (search->asker >= 0 && !search->wave.only_informs)
        plan_wave(search, WAVE_PERIOD / (is_isolated ? 4 : 2));
    messages_unlock(search->messages);
    if (concludes)
        conclude(search, &report, wait, row);
}

/* Nobody needs what a PE would do after its finalize, so that is no wait to ask about. Such a PE
 * takes part only for its open requests. */
void probe_step(struct checker *checker, const struct wait *wait, struct hang_row *row, int64_t now)
{
    struct search *search = checker->search;
    bool is_leaving = checker->instance->is_leaving;
    if (!is_stuck(&row->facts) || has_finalized(checker->instance))
        return;
    mutex_lock(&search->lock);
    if (!is_leaving && now >= search->next_wave &&
        now - row->since >=
            patience(search, wait->polls ? FIRST_WAVE_OF_POLLS_AFTER : FIRST_WAVE_AFTER))
        start_wave(search, false);
    struct asking asking = {{ask, NULL}, search, search->waves};
    if (search->phase == PHASE_ASKED)
        join(search, &asking, row);
    bool takes_part = !search->narrow_row || search->narrow_row == row;
    if (takes_part && search->phase == PHASE_JOINED && row->waves != asking.waves) {
        row->waves = asking.waves;
        asking.dependencies.team = NULL;
        if (!is_leaving)
            wait->depends(wait->subject, &asking.dependencies);
    }
    if (!search->narrow_row && search->phase >= PHASE_JOINED && search->owed)
        pay_answers(search, asking.waves);
    if (takes_part && search->phase == PHASE_JOINED)
        finish(search, asking.waves, wait, row);
    mutex_unlock(&search->lock);
}

void probe_open(struct checker *checker)
{
    struct search *search = checker->search = error_calloc(1, sizeof *search, "init");
    search->checker = checker;
    search->messages = checker->instance->messages;
    search->asked = error_calloc((size_t)checker->npes, sizeof *search->asked, "init");
    mutex_init(&search->lock);
    messages_handle_probes(search->messages, on_probe, search);
}

void probe_close(struct checker *checker)
{
    if (!checker->search)
        return;
    messages_handle_probes(checker->search->messages, NULL, NULL);
    free(checker->search->owed_to);
    free(checker->search->asked);
    free(checker->search);
}
