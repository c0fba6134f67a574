/* Finds what is worth changing. Each finding has a stake: about how much shorter the run could be.
 */
#include "profile/report.h"

#include <stdlib.h>

/* A finding needs a stake of more than this part of the run. */
#define STAKE_PARTS 25
/* A loop has at least so many calls on each PE that runs it, and a small call at most so many
 * bytes.
 */
#define LOOP_CALLS 200
#define SMALL_BYTES 1024
/* A hot target gets so many times as much as the mean of the other PEs. */
#define HOT_FACTOR 3

struct advice {
    const struct job *job;
    int count;
    int64_t stakes[ADVICE_MOST];
    char **sentences;
};

/* Takes over the sentence. */
static void advice_add(struct advice *advice, int64_t stake, char *sentence)
{
    int at = advice->count;
    while (at && advice->stakes[at - 1] < stake)
        at--;
    if (at == ADVICE_MOST || stake <= advice->job->elapsed / STAKE_PARTS) {
        free(sentence);
        return;
    }
    if (advice->count == ADVICE_MOST)
        free(advice->sentences[--advice->count]);
    for (int i = advice->count++; i > at; i--) {
        advice->stakes[i] = advice->stakes[i - 1];
        advice->sentences[i] = advice->sentences[i - 1];
    }
    advice->stakes[at] = stake;
    advice->sentences[at] = sentence;
}

static struct phrase row_name(const struct row *row)
{
    struct phrase name = strcmp(row->line, "-") ? phrase_of("%s at %s", row->call, row->line)
                                                : phrase_of("%s", row->call);
    text_clean(name.text);
    return name;
}

/* ---- PEs ---- */

/* A PE that is late because of its own calls has those as its finding. */
static void find_late_pes(struct advice *advice)
{
    const struct job *job = advice->job;
    int64_t computed = 0, waited_least = INT64_MAX, stake = 0;
    for (int pe = 0; pe < job->npes; pe++) {
        computed += job_computed(job, pe);
        if (job->pes[pe].has_come)
            waited_least = clock_earlier(waited_least, job->pes[pe].waited);
    }
    int late = -1;
    for (int pe = 0; pe < job->npes; pe++) {
        int64_t own = job_computed(job, pe), others = (computed - own) / (job->pes_come - 1);
        int64_t delay =
            clock_earlier(job->pes[pe].delay_in_rounds + job->pes[pe].delay_in_pairs, own - others);
        if (delay > stake)
            late = pe, stake = delay;
    }
    if (late >= 0) {
        const struct job_pe *pe = &job->pes[late];
        int64_t own = job_computed(job, late);
        bool has_row = pe->delay_row.lead > (float)pe->kept_waiting / 4;
        advice_add(
            advice, stake,
            text_format("PE %d is late: it computes for %s and the others for %s on average, "
                        "and they wait %s in all for it%s%s; give it less of the work.",
                        late, text_time(own).text,
                        text_time((computed - own) / (job->pes_come - 1)).text,
                        text_time(pe->kept_waiting).text, has_row ? ", most of all in " : "",
                        has_row ? row_name(&job->rows[pe->delay_row.value]).text : ""));
    }
    /* Part of such waiting is the time that messages take, which their lines account for. */
    int64_t delays = 0, longest = 0;
    for (int pe = 0; pe < job->npes; pe++) {
        delays += job->pes[pe].delay_in_rounds;
        longest = time_max(longest, job->pes[pe].delay_in_rounds);
    }
    int64_t in_turns = clock_earlier(waited_least, delays - longest);
    advice_add(advice, in_turns,
               text_format("The PEs take turns at being late, and each waits %s or more for the "
                           "others; even out the work of each step, or synchronize less often.",
                           text_time(in_turns).text));
}

static bool is_hot(const struct job *job, uint64_t own, uint64_t all)
{
    return own / HOT_FACTOR >= (all - own) / size_max((size_t)job->npes - 1, 1) && own;
}

static void find_hot_target(struct advice *advice)
{
    const struct job *job = advice->job;
    uint64_t calls = 0, bytes = 0;
    for (int pe = 0; pe < job->npes; pe++) {
        calls += job->pes[pe].calls_to;
        bytes += job->pes[pe].bytes_to;
    }
    /* Counts decide which PEs are hot, since one stall can make any PE the slowest target. */
    int hot = -1;
    bool by_calls = false;
    for (int i = 0; i < job->npes; i++) {
        const struct job_pe *each = &job->pes[i];
        bool has_calls = each->calls_to >= LOOP_CALLS && is_hot(job, each->calls_to, calls);
        bool has_bytes = each->bytes_to >= MIB && is_hot(job, each->bytes_to, bytes);
        if (each->callers >= 2 && (has_calls || has_bytes) &&
            (hot < 0 || each->time_to > job->pes[hot].time_to)) {
            hot = i;
            by_calls = has_calls;
        }
    }
    if (hot < 0)
        return;
    const struct job_pe *pe = &job->pes[hot];
    advice_add(
        advice, pe->time_to_most,
        text_format("PE %d is a hot target: %d PEs aim %s of the job's %s at it, which takes "
                    "them %s in all; spread its data over the PEs, or combine updates first.",
                    hot, pe->callers,
                    by_calls ? text_percent((double)pe->calls_to, (double)calls).text
                             : text_percent((double)pe->bytes_to, (double)bytes).text,
                    by_calls ? "calls" : "bytes", text_time(pe->time_to).text));
}

/* ---- Lines ---- */

struct diagnosis {
    const char *what, *remedy;
};

static struct diagnosis diagnose_loop(enum kind kind)
{
    switch (kind) {
    case KIND_FETCH:
        return (struct diagnosis){"is a blocking atomic in a loop",
                                  "use one that fetches nothing or its _nbi form, or push the "
                                  "updates to a queue"};
    case KIND_GET:
        return (struct diagnosis){"is a small blocking read in a loop",
                                  "get a whole array at once, or use the _nbi form and one quiet"};
    case KIND_GET_NBI:
        return (struct diagnosis){"is a small read in a loop", "get a whole array at once"};
    case KIND_PUT:
    case KIND_UPDATE:
        return (struct diagnosis){"is a small write in a loop",
                                  "put a whole array at once, or push the updates to a queue"};
    case KIND_ORDER:
        return (struct diagnosis){"completes or orders operations in a loop",
                                  "do so once, after many of them"};
    case KIND_SEND:
    case KIND_RECEIVE:
        return (struct diagnosis){"is a small message in a loop",
                                  "send fewer and larger ones, or use a queue"};
    case KIND_COLLECTIVE:
        return (struct diagnosis){"is a small collective in a loop",
                                  "merge several into one, or synchronize less often"};
    default: return (struct diagnosis){0};
    }
}

static struct diagnosis diagnose(const struct row *row)
{
    const struct totals *totals = &row->totals;
    bool is_loop = totals->calls / (uint64_t)row->pes >= LOOP_CALLS &&
                   totals->bytes / totals->calls <= SMALL_BYTES;
    if (row->kind == KIND_LOCK)
        return (struct diagnosis){"spends its time on a lock",
                                  "hold it for less time, use several, or use atomics instead"};
    if (totals->polled > totals->time / 2 && (row->kind == KIND_GET || row->kind == KIND_FETCH))
        return (struct diagnosis){row->kind == KIND_FETCH
                                      ? "is a blocking atomic in a loop that finds the same value"
                                      : "reads the same value in a loop",
                                  "keep a copy, or have the writer put to this PE and wait there"};
    if (row->kind == KIND_WAIT || (totals->polled > totals->time / 2))
        return (struct diagnosis){totals->polls ? "polls" : "waits",
                                  "start what it waits for earlier, or compute meanwhile"};
    if (is_loop && diagnose_loop(row->kind).what)
        return diagnose_loop(row->kind);
    if (row->kind == KIND_QUEUE)
        return (struct diagnosis){"exchanges the items of a queue",
                                  "combine items before they are pushed, or use fewer phases"};
    if (totals->bytes / totals->calls > SMALL_BYTES)
        return (struct diagnosis){"moves much data",
                                  "move less, or start it without blocking and compute meanwhile"};
    return (struct diagnosis){"is slow", "call it less often, or compute meanwhile"};
}

/* The time that a line waits for a late PE belongs to that PE's finding. In a loop of messages it
 * is mostly their own latency. */
static void find_slow_line(struct advice *advice, const struct row *row)
{
    const struct totals *totals = &row->totals;
    if (!totals->time)
        return;
    bool is_latency = (row->kind == KIND_SEND || row->kind == KIND_RECEIVE) &&
                      totals->time / (int64_t)totals->calls < 100 * MICROSECOND;
    double own = is_latency ? 1 : 1 - (double)totals->blamed / (double)totals->time;
    struct diagnosis diagnosis = diagnose(row);
    /* A wait may be the effect of another PE's loop, which then comes first. */
    int64_t stake = (int64_t)((double)row->time_most * own) / (row->kind == KIND_WAIT ? 2 : 1);
    advice_add(advice, stake,
               text_format("%s %s: %s %s, and %s of the run on PE %d; %s.", row_name(row).text,
                           diagnosis.what, text_count(totals->calls).text,
                           totals->calls == 1 ? "call" : "calls",
                           text_percent((double)row->time_most, (double)advice->job->elapsed).text,
                           row->slowest_pe, diagnosis.remedy));
}

int advice_find(const struct job *job, char *sentences[ADVICE_MOST])
{
    struct advice advice = {job, .sentences = sentences};
    if (job->pes_come > 1) {
        find_late_pes(&advice);
        find_hot_target(&advice);
    }
    for (uint32_t i = 0; i < job->row_count; i++)
        find_slow_line(&advice, &job->rows[i]);
    if (!advice.count)
        sentences[advice.count++] =
            text_format("Nothing in the communication stands out; look at the program's own code.");
    return advice.count;
}
