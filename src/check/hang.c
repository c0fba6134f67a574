#include "check/hang.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/process.h"
#include "check/allocations.h"
#include "check/probe.h"
#include "core/block.h"
#include "core/poll.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SHOWN_AFTER (200 * MILLISECOND)
#define LINES_MOST 200

static size_t control_bytes(int count)
{
    return sizeof(struct hang_control) + (size_t)count * sizeof(struct hang_pe);
}

size_t hang_control_bytes(int count) { return space_control_piece(control_bytes(count)); }

void hang_open(struct checker *checker)
{
    checker->hangs = space_take_control(checker->space, control_bytes(checker->space->count));
}

bool hang_read(const struct hang_row *row, struct hang_facts *facts)
{
    _Atomic bool *lock = (_Atomic bool *)&row->lock;
    spinlock_acquire(lock);
    bool shown = row->since && row->updated_at >= row->since && row->expires_at > clock_now();
    *facts = row->facts;
    spinlock_release(lock);
    return shown;
}

struct hang_row *hang_row_of(struct hang_pe *table, pid_t thread)
{
    int64_t now = clock_now();
    for (struct hang_row *row = table->rows; row < table->rows + table->used; row++)
        if (row->since && row->thread == thread && row->expires_at > now)
            return row;
    return NULL;
}

/* Neighbouring PEs, or blocks, that wait for the same. */
struct hang_line {
    int pe, last_pe, last_block;
    bool waits;
    struct hang_facts facts;
};

static bool lines_say_the_same(const struct hang_line *a, const struct hang_line *b)
{
    return a->waits == b->waits && a->facts.site == b->facts.site &&
           a->facts.polls == b->facts.polls && a->facts.symaddr == b->facts.symaddr &&
           !strcmp(a->facts.text, b->facts.text);
}

static bool line_absorb(struct hang_line *line, const struct hang_line *next)
{
    if (!lines_say_the_same(line, next))
        return false;
    if (next->pe == line->pe && line->last_block >= 0 && next->facts.block == line->last_block + 1)
        line->last_block++;
    else if (next->pe == line->last_pe + 1 && line->last_block < 0 && next->facts.block < 0)
        line->last_pe++;
    else
        return false;
    return true;
}

static struct phrase span_text(const char *noun, int first, int last)
{
    return first == last ? phrase_of("%s %d", noun, first)
                         : phrase_of("%ss %d-%d", noun, first, last);
}

static void line_print(struct checker *checker, const struct hang_line *line, FILE *out)
{
    const struct hang_facts *facts = &line->facts;
    fprintf(out, "\n    %s", span_text("PE", line->pe, line->last_pe).text);
    if (facts->block >= 0)
        fprintf(out, ", %s", span_text("block", facts->block, line->last_block).text);
    if (!line->waits) {
        fputs(": not in a long wait", out);
        return;
    }
    fprintf(out, ": %s%s at %s", facts->polls && !facts->is_sliced ? "a loop of " : "",
            site_call(checker, facts->site), site_line(checker, facts->site).text);
    if (facts->symaddr != SYMADDR_NONE)
        fprintf(out, "\n        %s %s", allocations_name(checker, facts->symaddr).text,
                facts->text);
    else if (*facts->text)
        fprintf(out, "\n        %s", facts->text);
}

static int by_block(const void *left, const void *right)
{
    return ((const struct hang_line *)left)->facts.block -
           ((const struct hang_line *)right)->facts.block;
}

/* Gives at least one line. */
static size_t lines_of_pe(struct checker *checker, int local_rank, struct hang_line *lines)
{
    struct hang_pe *table = &checker->hangs->pes[local_rank];
    int pe = checker->pes[local_rank];
    size_t count = 0;
    for (int i = 0; i < table->used; i++) {
        struct hang_facts facts;
        if (hang_read(&table->rows[i], &facts))
            lines[count++] = (struct hang_line){pe, pe, facts.block, true, facts};
    }
    if (!count)
        lines[count++] = (struct hang_line){pe, pe, -1, false, {.block = -1}};
    qsort(lines, count, sizeof *lines, by_block);
    return count;
}

/* Writes the lines of a run of local ranks. */
static void lines_print(struct checker *checker, int first, int end, FILE *out)
{
    size_t printed = 0;
    struct hang_line *lines = error_calloc(HANG_ROWS_PER_PE, sizeof *lines, "wait"),
                     open = {.pe = -1};
    for (int local_rank = first; local_rank < end; local_rank++) {
        size_t count = lines_of_pe(checker, local_rank, lines);
        for (size_t i = 0; i < count; i++) {
            if (open.pe >= 0 && line_absorb(&open, &lines[i]))
                continue;
            /* Those that do not wait are the likely cause, so they are never left out. */
            if (open.pe >= 0 && (!open.waits || printed++ < LINES_MOST))
                line_print(checker, &open, out);
            open = lines[i];
        }
    }
    line_print(checker, &open, out);
    if (printed > LINES_MOST)
        fprintf(out, "\n    and %zu more waits", printed - LINES_MOST);
    free(lines);
}

void hang_describe_pe(struct checker *checker, char *text, size_t room)
{
    FILE *out = fmemopen(text, room, "w");
    if (!out)
        return;
    lines_print(checker, checker->space->local_rank, checker->space->local_rank + 1, out);
    fclose(out);
}

void hang_print(struct checker *checker, const char *heading)
{
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        return;
    fputs(heading, out);
    lines_print(checker, 0, checker->space->count, out);
    if (!checker_sees_all(checker))
        fputs("\n    PEs on other machines have tables of their own.", out);
    fclose(out);
    error_print(text);
    free(text);
}

/* A thread has one row. That of a loop of polls stays until the thread waits again, or until it
 * has expired and another takes it. */
static struct hang_row *row_take(struct hang_pe *table, int64_t since, int64_t now)
{
    pid_t thread = process_thread_id();
    struct hang_row *own = hang_row_of(table, thread);
    if (own && own->since == since)
        return own;
    for (int i = own ? (int)(own - table->rows) : 0; i < HANG_ROWS_PER_PE; i++) {
        struct hang_row *row = &table->rows[i];
        spinlock_acquire(&row->lock);
        bool takes = !row->since || row->expires_at <= now || row->thread == thread;
        if (takes) {
            row->updated_at = 0;
            row->expires_at = NEVER;
            row->thread = thread;
            row->since = since;
        }
        spinlock_release(&row->lock);
        if (!takes)
            continue;
        for (int used = table->used; used <= i;)
            atomic_compare_exchange_weak(&table->used, &used, i + 1);
        return row;
    }
    return NULL;
}

static void row_update(struct checker *checker, struct hang_row *row, const struct wait *wait,
                       int64_t now)
{
    struct hang_facts facts = {
        .tested_after = wait->tested_after,
        .block = block_current ? block_current->index : -1,
        .has_deadline = wait->has_deadline || (wait->scope && wait->scope->timeout),
        .has_dependencies = wait->depends,
        .polls = wait->polls,
        .is_isolated = wait->scope,
        .is_sliced = call_site.file,
        .is_endless = call_site.is_endless,
        .site = row->updated_at && !wait->polls ? row->facts.site : site_here(checker, wait->call)};
    const void *object =
        wait->describe ? wait->describe(wait->subject, facts.text, sizeof facts.text) : NULL;
    facts.symaddr = object ? space_symaddr(checker->space, object, 1) : SYMADDR_NONE;
    facts.version = hash_add((uint64_t)row->since, facts.text, strlen(facts.text));
    spinlock_acquire(&row->lock);
    row->facts = facts;
    row->updated_at = now;
    row->expires_at = wait->polls ? now + POLL_GAP_LONGEST : NEVER;
    spinlock_release(&row->lock);
}

/* Each table doubles the timeout, for jobs that often wait long for good reasons. */
static void hang_report(struct checker *checker, const char *call, int64_t since, int64_t now)
{
    struct hang_control *control = checker->hangs;
    int64_t timeout = checker->settings->hang_timeout, printed_at = control->printed_at;
    if (!timeout || since <= printed_at || (now - since) >> control->tables < timeout ||
        !atomic_compare_exchange_strong(&control->printed_at, &printed_at, now))
        return;
    control->tables++;
    bool aborts = checker->settings->hang_abort;
    hang_print(checker, phrase_of("PE %d has waited for %.3g s%s", checker->pe,
                                  (double)(now - since) / SECOND,
                                  aborts ? "" : ", and goes on waiting (ISOMEM_HANG_TIMEOUT)")
                            .text);
    if (aborts)
        failure_raise(checker->instance, ETIME, call,
                      "the wait is too long, and ISOMEM_HANG_ABORT ends the job");
}

void hang_before_sleep(struct instance *instance, struct wait *wait, int64_t now)
{
    struct checker *checker = checker_of(instance);
    int64_t timeout = checker->settings->hang_timeout;
    if (!wait->shown) {
        if (now - wait->idle_since < clock_earlier(SHOWN_AFTER, timeout ? timeout / 4 : NEVER) &&
            !(checker->settings->flipped & SHORTCUT_PATIENCE))
            return;
        struct hang_row *row = row_take(hang_own_table(checker), wait->idle_since, now);
        if (!row)
            return;
        wait->shown = &row->since;
    }
    struct hang_row *row = CONTAINER_OF(wait->shown, struct hang_row, since);
    row_update(checker, row, wait, now);
    if (instance_status(instance) || (wait->has_deadline && !wait->polls))
        return;
    hang_report(checker, wait->call, row->since, now);
    probe_step(checker, wait, row, now);
}
