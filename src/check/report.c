#include "check/report.h"

#include "base/error.h"
#include "base/exit.h"
#include "base/hash.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REPORTS_MAX 1000

struct report_control {
    _Atomic int count;
    _Atomic size_t keys;
    _Atomic uint64_t made[32 * REPORTS_MAX];
    _Atomic bool named[SITES_MAX];
};

struct meeting {
    _Alignas(CACHE_LINE) _Atomic unsigned site;
};

/* The process that made a report; a forked child has made none. */
static _Atomic pid_t reporter;
static _Atomic int exit_status;

size_t report_control_bytes(int count)
{
    return space_control_piece(sizeof(struct report_control)) +
           space_control_piece((size_t)count * sizeof(struct meeting));
}

void report_open(struct checker *checker)
{
    struct space *space = checker->space;
    checker->reports = checker_take_shared(checker, sizeof(struct report_control));
    checker->meetings = space_take_control(space, (size_t)space->count * sizeof(struct meeting));
}

static void note_status(int status, void *unused)
{
    (void)unused;
    exit_status = status & 0xff;
}

/* Runs after the program's exit handlers and destructors, and after the PE has left its job. */
__attribute__((destructor(101))) static void fail_if_reported(void)
{
    if (reporter && reporter == getpid() && !exit_status)
        exit_now(EXIT_FAILURE);
}

/* False if the key was there already. */
static bool key_add(struct report_control *control, uint64_t key)
{
    if (control->keys >= COUNT_OF(control->made) / 2)
        return false;
    for (size_t slot = key;; slot++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&control->made[slot % COUNT_OF(control->made)], &found,
                                           key | 1))
            return ++control->keys;
        if (found == (key | 1))
            return false;
    }
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return hash_add(hash, text, strlen(text));
}

bool report_claim(struct checker *checker, const char *kind, unsigned site, unsigned other)
{
    struct report_control *control = checker->reports;
    uint64_t sites = size_min(site, other) * SITES_MAX + size_max(site, other);
    /* A program that has met a failure may well skip what it would otherwise have to do. */
    if (instance_status(checker->instance) || control->count >= REPORTS_MAX ||
        !key_add(control, hash_text(sites, kind)))
        return false;
    control->named[site] = control->named[other] = true;
    /* The compiler may have made several sites of one line. */
    uint64_t lines =
        hash_text(0, site_line(checker, site).text) + hash_text(0, site_line(checker, other).text);
    if (!key_add(control, hash_text(lines, kind)))
        return false;
    if (atomic_exchange(&reporter, getpid()) == 0)
        on_exit(note_status, NULL);
    if (++control->count == REPORTS_MAX)
        error_warn("check", "%d places have been reported; the next is the last", REPORTS_MAX - 1);
    return true;
}

void report_fault(struct checker *checker, unsigned site, const char *format, ...)
{
    if (!report_claim(checker, format, site, site))
        return;
    char what[ERROR_TEXT_MAX], text[2 * ERROR_TEXT_MAX];
    va_list values;
    va_start(values, format);
    vsnprintf(what, sizeof what, format, values);
    va_end(values);
    snprintf(text, sizeof text, "PE %d: %s: %s\n    at %s", checker->pe, site_call(checker, site),
             what, site_line(checker, site).text);
    error_print(text);
}

bool report_has_named(const struct checker *checker, unsigned site)
{
    return checker->reports->named[site];
}

int report_status(const struct checker *checker, int status)
{
    return !(status & 0xff) && (reporter || checker->reports->count) ? EXIT_FAILURE : status;
}

void report_note_meeting(struct checker *checker, unsigned site)
{
    atomic_store_explicit(&checker->meetings[checker->space->local_rank].site, site,
                          memory_order_release);
}

unsigned report_meeting_of(const struct checker *checker, int pe)
{
    return checker->local_ranks[pe] < 0 ? 0 : checker->meetings[checker->local_ranks[pe]].site;
}
