/* The pager's background thread. The kernel announces no page faults, so the thread polls the
 * heap's count of pages: often while that grows, ever more rarely while it does not, and not at all
 * once every allocated frame is a huge page. */
#include "memory/pager_thread.h"

#include "base/clock.h"
#include "base/system.h"

#include <errno.h>
#include <sys/mman.h>

/* The time between looks. A program that computes may begin to fill an array at any moment; one
 * that sleeps should not be woken (habitbench: scratch_filled). */
#define INTERVAL_LEAST (500 * MICROSECOND)
#define INTERVAL_MOST_BUSY (64 * MILLISECOND)
#define INTERVAL_MOST_IDLE (16 * SECOND)
/* The thread rests at least this many times as long as it searched. */
#define REST_RATIO 16
/* A freed block loses its pages in the second sweep that finds it. */
#define SWEEP_INTERVAL SECOND

/* Ahead of a program that writes an array in order we create huge pages, which saves 512 faults and
 * a copy for each: half as many as it has filled, and at most this many. */
#define AHEAD_SHARE 2
#define AHEAD_MOST ((size_t)8)
/* A frame whose pages begin with a run this long is taken to be filled in order. */
#define IN_ORDER_FROM (64 * KIB)
/* While the heap grows, the thread looks again after collapsing for this long. */
#define CATCH_UP_SPAN (2 * MILLISECOND)
/* A collapse that takes longer has had to get its memory from a hypervisor, and the program would
 * need hundreds of passes to gain that time back. The thread then goes ahead with small pages if
 * those are quicker, and rests after each frame that it catches up on (habitbench: scratch_filled).
 */
#define COLLAPSE_SLOW (2 * MILLISECOND)
#define FAILURES_MOST 3

/* What the thread remembers from one look to the next. */
struct poller {
    int64_t interval, due;
    int64_t cpu_time;    /* of the process */
    size_t committed[2]; /* before and after the last scan */
    int64_t paging_time; /* spent in this look on making pages */
    /* What the latest frame of a huge page, and of small ones, has cost. */
    int64_t huge_time, small_time;
    int64_t rests_until; /* it does not catch up before then */
    bool is_behind;      /* a dense frame waits for that rest to end */
    bool ever_collapsed, unsupported;
};

struct frame_use {
    size_t resident, leading; /* bytes in all, and in the run that begins the frame */
};

static struct frame_use frame_use_of(const struct pager *pager, size_t index)
{
    unsigned char resident[HUGE_PAGE / (4 * KIB)];
    struct frame_use use = {0};
    size_t page = system_page_size();
    if (mincore(pager->memfd.start + index * HUGE_PAGE, HUGE_PAGE, resident))
        return use;
    for (size_t i = 0; i < HUGE_PAGE / page; i++) {
        use.resident += (resident[i] & 1) * page;
        use.leading = use.resident == (i + 1) * page ? use.resident : use.leading;
    }
    return use;
}

static bool frame_is_candidate(const struct heap_frame *frame)
{
    return (frame->state == FRAME_WATCHED || frame->state == FRAME_DENSE) && !frame->freed &&
           !frame->sparse_blocks;
}

/* Runs `make` on a frame, and lets go of the lock meanwhile. Returns its result, or -1 if the frame
 * has ceased to be a candidate. A success records the time that it took. */
static int frame_make_pages(struct pager *pager, struct poller *poller, size_t index,
                            int (*make)(const struct pager *pager, size_t frame), int64_t *time)
{
    int64_t start = clock_read(CLOCK_THREAD_CPUTIME_ID);
    while (pager->pausing) {
        pthread_mutex_unlock(&pager->lock);
        clock_sleep(INTERVAL_LEAST);
        pthread_mutex_lock(&pager->lock);
    }
    if (!frame_is_candidate(&pager->frames[index]) || pager->stopping)
        return -1;
    pager->collapsing = true;
    pthread_mutex_unlock(&pager->lock);
    int failure = make(pager, index);
    pthread_mutex_lock(&pager->lock);
    pager->collapsing = false;
    pthread_cond_broadcast(&pager->changed);
    int64_t taken = clock_read(CLOCK_THREAD_CPUTIME_ID) - start;
    poller->paging_time += taken;
    *time = failure ? *time : taken;
    return failure;
}

/* Returns true if the frame is now a huge page. */
static bool frame_collapse(struct pager *pager, struct poller *poller, size_t index)
{
    struct heap_frame *frame = &pager->frames[index];
    int failure = frame_make_pages(pager, poller, index, pager_collapse, &poller->huge_time);
    if (failure < 0)
        return false;

    /* The kernel refuses for now while a page is locked or pinned, or it has no huge page. */
    poller->unsupported = failure == EINVAL && !poller->ever_collapsed;
    poller->ever_collapsed |= !failure;
    if (!failure)
        frame->state = FRAME_HUGE;
    else if (++frame->failures == FAILURES_MOST)
        frame->state = FRAME_SMALL;
    else
        pager->rescan = true;
    return !failure;
}

/* Gives pages to a frame that the program is about to fill. Returns true if it has them now. */
static bool frame_prepare(struct pager *pager, struct poller *poller, size_t index)
{
    if (poller->huge_time <= COLLAPSE_SLOW || poller->huge_time <= poller->small_time)
        return frame_collapse(pager, poller, index);
    if (frame_make_pages(pager, poller, index, pager_fill, &poller->small_time))
        return false;
    pager->frames[index].state = FRAME_DENSE;
    return true;
}

/* How many frames of the same block are in use just before a frame, counting to `most`. */
static size_t frames_filled_before(const struct pager *pager, size_t index, size_t most)
{
    size_t count = 0;
    for (; count < most && index > 0 && !pager->frames[index].starts_block; count++) {
        enum frame_state state = pager->frames[--index].state;
        if (state != FRAME_HUGE && state != FRAME_DENSE)
            break;
    }
    return count;
}

/* Returns true if the program is filling the frame in order, and we went ahead of it. */
static bool frame_examine(struct pager *pager, struct poller *poller, size_t index, bool growing)
{
    struct frame_use use = frame_use_of(pager, index);
    if (use.resident >= COLLAPSE_FROM)
        pager->frames[index].state = FRAME_DENSE;
    size_t filled = frames_filled_before(pager, index, AHEAD_SHARE * AHEAD_MOST);
    if (!growing || filled < AHEAD_SHARE || use.leading < IN_ORDER_FROM ||
        use.leading == HUGE_PAGE || pager_allowance(pager) < AHEAD_MOST * HUGE_PAGE)
        return false;
    /* This frame itself would not collapse while the program is faulting its pages in. */
    size_t count = 0;
    for (size_t i = index + 1; i <= index + filled / AHEAD_SHARE; i++) {
        if (pager->frames[i].state != FRAME_WATCHED || pager->frames[i].starts_block)
            break;
        count += frame_prepare(pager, poller, i);
    }
    return count;
}

/* Finds the frames that have become dense. Returns true if it went ahead of the program. */
static bool pager_scan(struct pager *pager, struct poller *poller, bool growing)
{
    bool went_ahead = false;
    size_t data = 0; /* no page lies between the current frame and this offset */
    for (size_t i = 0; i * HUGE_PAGE < pager->end && !pager->stopping; i++) {
        if (pager->frames[i].state != FRAME_WATCHED || !frame_is_candidate(&pager->frames[i]))
            continue;
        if (data <= i * HUGE_PAGE)
            data = memfd_skip_hole(&pager->memfd, i * HUGE_PAGE);
        if (data / HUGE_PAGE != i)
            continue;
        if (frame_examine(pager, poller, i, growing)) {
            went_ahead = true;
            /* The program may have filled this frame meanwhile, and gone beyond the new ones. */
            frame_examine(pager, poller, i, false);
        }
        /* A long scan must not hold up an allocation. */
        pthread_mutex_unlock(&pager->lock);
        pthread_mutex_lock(&pager->lock);
    }
    return went_ahead;
}

/* Collapses dense frames until `deadline`. Returns false if no frame is left to watch. */
static bool pager_collapse_dense(struct pager *pager, struct poller *poller, int64_t deadline)
{
    bool watching = false;
    for (size_t i = 0; i * HUGE_PAGE < pager->end && !poller->unsupported; i++) {
        const struct heap_frame *frame = &pager->frames[i];
        if (frame->state == FRAME_DENSE && frame_is_candidate(frame)) {
            int64_t now = clock_now();
            if (now < poller->rests_until)
                return poller->is_behind = true;
            if (now >= deadline)
                return pager->rescan = true;
            if (frame_collapse(pager, poller, i) &&
                (pager->is_gentle || poller->huge_time > COLLAPSE_SLOW))
                poller->rests_until = clock_deadline(poller->huge_time * REST_RATIO);
        }
        watching |= frame->state == FRAME_WATCHED || frame->state == FRAME_DENSE;
    }
    return watching && !poller->unsupported;
}

static void pager_look(struct pager *pager, struct poller *poller)
{
    int64_t start = clock_read(CLOCK_THREAD_CPUTIME_ID);
    size_t committed = pager_committed_now(pager);
    bool changed = committed != poller->committed[0] || pager->rescan, watching = true;
    poller->paging_time = 0;
    if (changed || (poller->is_behind && clock_now() >= poller->rests_until)) {
        pager->rescan = poller->is_behind = false;
        bool growing = committed > poller->committed[1];
        /* Staying ahead of the program saves more than catching up behind it. */
        bool went_ahead = pager_scan(pager, poller, growing);
        int64_t deadline = went_ahead ? 0 : growing ? clock_now() + CATCH_UP_SPAN : NEVER;
        watching = pager_collapse_dense(pager, poller, deadline);
        poller->committed[0] = committed;
        poller->committed[1] = pager_committed_now(pager);
    }

    int64_t used = clock_read(CLOCK_PROCESS_CPUTIME_ID);
    int64_t most =
        used - poller->cpu_time > poller->interval / 16 ? INTERVAL_MOST_BUSY : INTERVAL_MOST_IDLE;
    poller->cpu_time = used;
    poller->interval = changed ? INTERVAL_LEAST : clock_earlier(2 * poller->interval, most);
    int64_t rest = (clock_read(CLOCK_THREAD_CPUTIME_ID) - start - poller->paging_time) * REST_RATIO;
    poller->due =
        watching ? clock_deadline(rest > poller->interval ? rest : poller->interval) : NEVER;
    if (poller->is_behind)
        poller->due = clock_earlier(poller->due, poller->rests_until);
}

static void pager_sweep(struct pager *pager)
{
    for (size_t i = 0; i * HUGE_PAGE < pager->end; i++) {
        size_t first = i;
        while (pager->frames[i].freed > 1)
            i++;
        if (i > first)
            pager_release_locked(pager, first * HUGE_PAGE, (i - first) * HUGE_PAGE);
        if (pager->frames[i].freed)
            pager->frames[i].freed++;
    }
    pager->sweep_due = pager->freed_frames ? clock_now() + SWEEP_INTERVAL : NEVER;
}

static void *pager_run(void *argument)
{
    struct pager *pager = argument;
    struct poller poller = {.due = NEVER};
    pthread_mutex_lock(&pager->lock);
    while (!pager->stopping) {
        int64_t now = clock_now();
        if (pager->woken && !poller.unsupported) {
            pager->rescan = true;
            poller.interval = INTERVAL_LEAST;
            poller.due = clock_earlier(poller.due, now + INTERVAL_LEAST);
        }
        pager->woken = false;
        int64_t due = clock_earlier(poller.due, pager->sweep_due);
        struct timespec deadline = clock_timespec(due);
        if (now >= pager->sweep_due)
            pager_sweep(pager);
        else if (now >= poller.due)
            pager_look(pager, &poller);
        else
            pthread_cond_timedwait(&pager->changed, &pager->lock, &deadline);
    }
    pthread_mutex_unlock(&pager->lock);
    return NULL;
}

static bool pager_start(struct pager *pager)
{
    if (!pager->started)
        pager->started = !system_thread_start(&pager->thread, "isomem-pager", pager_run, pager);
    return pager->started;
}

void pager_watch_more(struct pager *pager)
{
    pager->woken = true;
    pthread_cond_broadcast(&pager->changed);
    pager_start(pager);
}

bool pager_schedule_sweep(struct pager *pager)
{
    if (pager->sweep_due == NEVER) {
        pager->sweep_due = clock_now() + SWEEP_INTERVAL;
        pthread_cond_broadcast(&pager->changed);
    }
    return pager_start(pager);
}
