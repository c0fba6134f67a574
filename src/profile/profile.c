#include "profile/profile.h"

#include "base/cancel.h"
#include "base/system.h"
#include "core/fast.h"
#include "profile/courier.h"
#include "profile/recorder.h"
#include "profile/report.h"
#include "profile/trace.h"

#include <fcntl.h>
#include <isomem/profile.h>
#include <stdlib.h>
#include <sys/stat.h>

#define CLOCK_READINGS 64

static _Atomic uint64_t profilers_made, latest_number;

/* ---- shmem_pcontrol() ---- */

_Atomic bool profile_is_paused;

/* While recording is paused this holds the clock's reading, and otherwise how far it is behind. Its
 * lowest bit says which. */
static _Atomic int64_t clock_state;

static int64_t clock_of(int64_t state) { return state & 1 ? state / 2 : clock_now() - state / 2; }

int64_t profile_clock(void) { return clock_of(clock_state); }

void profile_control(int level)
{
    bool pauses = level <= 0;
    for (int64_t state = clock_state; (state & 1) != pauses;)
        if (atomic_compare_exchange_weak(&clock_state, &state,
                                         2 * (clock_now() - state / 2) + pauses))
            break;
    profile_is_paused = pauses;
    const struct instance *instance = instance_find();
    if (instance && instance->profiler)
        recorder_end_polls(recorder_of(instance->profiler));
}

int isomem_profile_is_on(void) { return profilers_made && !profile_is_paused; }

/* ---- Starting ---- */

unsigned profile_mode(const struct settings *settings)
{
    return (settings->profile || *settings->profile_html ? PROFILE_REPORT : 0) |
           (*settings->trace ? PROFILE_TRACE : 0);
}

size_t profile_control_bytes(const struct settings *settings)
{
    return *settings->trace ? trace_control_bytes() : 0;
}

/* What a span takes that has nothing in it. */
static int64_t measure_clock(void)
{
    int64_t least = INT64_MAX;
    for (int i = 0; i < 4; i++) {
        int64_t start = clock_now(), end = start;
        for (int reading = 0; reading < CLOCK_READINGS; reading++)
            end = clock_now();
        least = clock_earlier(least, (end - start) / CLOCK_READINGS);
    }
    return least;
}

uint64_t profile_next_number(void) { return latest_number + 1; }

/* Another thread may have started an instance since the PEs agreed. */
static uint64_t take_number(uint64_t agreed)
{
    uint64_t latest = latest_number;
    while (!atomic_compare_exchange_weak(&latest_number, &latest, size_max(agreed, latest + 1))) {}
    return size_max(agreed, latest + 1);
}

static bool is_same_file(int descriptor, const char *path)
{
    struct stat first, second;
    return !fstat(descriptor, &first) && !stat(path, &second) && S_ISREG(first.st_mode) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static int open_outputs(struct profiler *profiler, uint64_t number)
{
    const struct instance *instance = profiler->instance;
    const struct settings *settings = &instance->settings;
    char suffix[16] = "";
    int machines = 0;
    if (number > 1)
        snprintf(suffix, sizeof suffix, ".%u", (unsigned)number);
    snprintf(profiler->trace_path, sizeof profiler->trace_path, "%s%s", settings->trace, suffix);
    snprintf(profiler->page_path, sizeof profiler->page_path, "%s%s", settings->profile_html,
             suffix);
    for (int pe = 0; pe < instance->npes; pe++)
        machines += instance->machines[pe] == pe;
    site_prepare_lines();
    profiler->job = job_create(instance->npes, machines);
    if (!*settings->profile_html)
        return 0;
    profiler->page = system_descriptor_own(
        open(profiler->page_path, O_WRONLY | O_CLOEXEC | O_CREAT | O_TRUNC, 0666));
    if (profiler->page < 0)
        return error_set_errno("cannot write the profile to %s", profiler->page_path);
    if (*settings->trace && is_same_file(profiler->page, profiler->trace_path))
        return error_set(EINVAL, "the profile's page and the trace are both %s; name two files",
                         settings->trace);
    return 0;
}

int profile_open(struct instance *instance, uint64_t number)
{
    unsigned mode = profile_mode(&instance->settings);
    if (!mode)
        return 0;
    struct profiler *profiler = instance->profiler = error_calloc(1, sizeof *profiler, "init");
    *profiler = (struct profiler){instance,       ++profilers_made, mode,
                                  *instance->ops, *instance->ops,   .clock_cost = measure_clock(),
                                  .page = -1};
    pthread_mutex_init(&profiler->lock, NULL);
    profiler_wrap_contexts(&profiler->ops);
    profiler_wrap_instance(&profiler->ops);
    instance->ops = &profiler->ops;
    fast_forbid();
    number = take_number(number);
    int status = instance->pe ? 0 : open_outputs(profiler, number);
    return status ?: mode & PROFILE_TRACE ? trace_open(profiler) : 0;
}

int profile_start(struct instance *instance)
{
    struct profiler *profiler = instance->profiler;
    if (!profiler)
        return 0;
    int status = (profiler->trace ? trace_start(profiler) : 0) ?: courier_start(profiler);
    profiler->began = profile_clock();
    profiler->has_started = !status;
    return status;
}

/* ---- Reporting ---- */

static void write_page(struct profiler *profiler, FILE *report)
{
    char *page;
    size_t bytes;
    FILE *out = text_open(&page, &bytes);
    page_write(profiler->job, program_invocation_short_name, out);
    fclose(out);
    errno = EBADF;
    if (system_descriptor_is_ours(profiler->page) && system_write(profiler->page, page, bytes))
        fprintf(report, "\n\nwrote %s", profiler->page_path);
    else
        fprintf(report, "\n\ncannot write the profile to %s: %s", profiler->page_path,
                strerror(errno));
    free(page);
}

static void tell_of_trace(const struct profiler *profiler, FILE *out)
{
    const struct job *job = profiler->job;
    bool has_report = profiler->mode & PROFILE_REPORT;
    fprintf(out, "%s%s %s", has_report ? "\n\n" : "",
            trace_has_failed(profiler->trace) ? "could not write all of" : "wrote",
            profiler->trace_path);
    if (!has_report)
        report_write_bytes(job, out);
    if (!has_report && job->pes_come < job->npes)
        fprintf(out, "\nthese are the bytes of only %d of the %d PEs", job->pes_come, job->npes);
    if (job->pes_thinned)
        fprintf(out,
                "\n%d of the PEs left calls out, to keep the trace within %s; raise "
                "ISOMEM_TRACE_LIMIT, or choose a part with shmem_pcontrol()",
                job->pes_thinned, text_bytes(profiler->instance->settings.trace_limit).text);
}

static void report(struct profiler *profiler)
{
    job_add(profiler->job, 0, profiler->summary);
    profiler->job->is_crowded = profiler->instance->space.count > profiler->instance->node.job_cpus;
    blame_finish(profiler->job);

    char *text;
    size_t bytes;
    FILE *out = text_open(&text, &bytes);
    if (profiler->mode & PROFILE_REPORT)
        report_write(profiler->job, out);
    if (profiler->page >= 0)
        write_page(profiler, out);
    if (profiler->trace)
        tell_of_trace(profiler, out);
    fclose(out);
    error_print(text);
    free(text);
}

/* ---- Ending ---- */

void profile_hand_in(struct instance *instance, int64_t patience)
{
    struct profiler *profiler = instance->profiler;
    if (!profiler || !profiler->has_started || atomic_exchange(&profiler->has_ended, true))
        return;
    DEFER_CANCELLATION;
    profiler->elapsed = profile_clock() - profiler->began;
    recorder_end_polls(recorder_of(profiler));
    if (instance->pe)
        courier_hand_in(profiler->courier, patience);
    else
        profiler->summary = summary_make(profiler, &(size_t){0});
}

void isomem_profile_hand_in(void)
{
    struct instance *instance = instance_find();
    if (instance)
        profile_hand_in(instance, PROFILE_PATIENCE_ALONE);
}

void profile_finish(struct instance *instance, int64_t patience)
{
    struct profiler *profiler = instance->profiler;
    profile_hand_in(instance, patience);
    if (!profiler || !profiler->summary || atomic_exchange(&profiler->has_reported, true))
        return;
    DEFER_CANCELLATION;
    courier_collect(profiler->courier, patience);
    trace_flush(profiler->trace, NULL);
    report(profiler);
}

void profile_abandon(struct instance *instance)
{
    struct profiler *profiler = instance->profiler;
    if (!profiler)
        return;
    trace_end(profiler->trace);
    if (!instance->pe && profiler->mode & PROFILE_REPORT &&
        !atomic_exchange(&profiler->has_reported, true))
        error_print("there is no profile, as the job has ended before its finalize");
}

void profile_stop(struct instance *instance)
{
    if (!instance->profiler)
        return;
    profile_finish(instance, 0);
    courier_stop(instance->profiler->courier);
    trace_end(instance->profiler->trace);
}

void profile_close(struct instance *instance)
{
    struct profiler *profiler = instance->profiler;
    if (!profiler)
        return;
    instance->profiler = NULL;
    courier_close(profiler->courier);
    trace_close(profiler->trace);
    free(profiler->summary);
    job_free(profiler->job);
    rounds_free(profiler);
    recorders_free(profiler);
    system_descriptor_close(profiler->page);
    pthread_mutex_destroy(&profiler->lock);
    free(profiler);
}
