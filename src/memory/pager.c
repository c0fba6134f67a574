#include "memory/pager_thread.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1, which is newer than some C libraries */
#endif
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

/* Smaller blocks keep their pages for good when freed, since they tend to be allocated again. */
#define RETURN_FROM (32 * MIB)
/* Below this, zeroing a range costs less than asking the kernel which of its pages exist. */
#define ZERO_ALL_BELOW (32 * KIB)
#define ALLOWANCE_LASTS (100 * MILLISECOND)

void pager_open(struct pager *pager, struct memfd memfd, size_t bytes, int sharers)
{
    *pager = (struct pager){
        .memfd = memfd,
        .bytes = bytes,
        .sharers = sharers,
        .frames = error_calloc(bytes / HUGE_PAGE + 1, sizeof(struct heap_frame), "init"),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .sweep_due = NEVER};
    clock_condition_init(&pager->changed);
}

void pager_close(struct pager *pager)
{
    pthread_mutex_lock(&pager->lock);
    pager->stopping = true;
    pthread_cond_broadcast(&pager->changed);
    pthread_mutex_unlock(&pager->lock);
    if (pager->started)
        pthread_join(pager->thread, NULL);
    pthread_cond_destroy(&pager->changed);
    pthread_mutex_destroy(&pager->lock);
    free(pager->frames);
    system_descriptor_close(pager->memfd.descriptor);
}

/* Takes the lock at a moment when no collapse is under way. One would put back pages that we
 * remove, and on some kernels makes its frame look like a hole. */
static void pager_pause(struct pager *pager)
{
    pthread_mutex_lock(&pager->lock);
    pager->pausing++;
    while (pager->collapsing)
        pthread_cond_wait(&pager->changed, &pager->lock);
    pager->pausing--;
}

static void pager_resume(struct pager *pager) { pthread_mutex_unlock(&pager->lock); }

size_t pager_allowance(struct pager *pager)
{
    int64_t now = clock_now();
    if (now >= pager->allowance_expires) {
        pager->allowance = system_memory_available() / 8 / (size_t)pager->sharers;
        pager->allowance_expires = now + ALLOWANCE_LASTS;
    }
    return pager->allowance;
}

int pager_collapse(const struct pager *pager, size_t frame)
{
    /* Only a range that holds a page can collapse. Populating makes one without a store, which
     * would race with the program's. The kernel holds writers back while it copies the pages. */
    char *start = pager->memfd.start + frame * HUGE_PAGE;
    return madvise(start, 1, MADV_POPULATE_WRITE) || madvise(start, HUGE_PAGE, MADV_COLLAPSE)
               ? errno
               : 0;
}

int pager_fill(const struct pager *pager, size_t frame)
{
    char *start = pager->memfd.start + frame * HUGE_PAGE;
    return madvise(start, HUGE_PAGE, MADV_POPULATE_WRITE) ? errno : 0;
}

/* The frames that a range overlaps, and those that it covers. */
static struct run frames_touched(size_t offset, size_t bytes)
{
    return (struct run){offset / HUGE_PAGE, size_divide_up(offset + bytes, HUGE_PAGE)};
}

static struct run frames_covered(size_t offset, size_t bytes)
{
    return (struct run){size_divide_up(offset, HUGE_PAGE), (offset + bytes) / HUGE_PAGE};
}

static void pager_extend(struct pager *pager, size_t end)
{
    if (end > atomic_load_explicit(&pager->end, memory_order_relaxed))
        pager->end = end;
}

static void frame_reclaim(struct pager *pager, struct heap_frame *frame)
{
    if (!frame->freed)
        return;
    frame->freed = 0;
    pager->freed_frames--;
    pager->rescan |= frame->state == FRAME_WATCHED || frame->state == FRAME_DENSE;
}

static bool reaches_into(const struct pager *pager, size_t end, size_t frame)
{
    return end >= frame * HUGE_PAGE + COLLAPSE_FROM && (frame + 1) * HUGE_PAGE <= pager->bytes;
}

void pager_use(struct pager *pager, size_t offset, size_t bytes)
{
    size_t end = offset + bytes;
    pager_extend(pager, end);
    struct run touched = frames_touched(offset, bytes);
    /* Most small blocks change nothing (peerbench: malloc_free). A sweep clears `freed` last. */
    const struct heap_frame *first = &pager->frames[touched.start];
    if (touched.end == touched.start + 1 && bytes < COLLAPSE_FROM && !first->freed &&
        (first->state != FRAME_UNUSED || !reaches_into(pager, end, touched.start)))
        return;

    pthread_mutex_lock(&pager->lock);
    bool watching_more = false;
    for (size_t i = touched.start; i < touched.end; i++) {
        struct heap_frame *frame = &pager->frames[i];
        frame_reclaim(pager, frame);
        if (bytes >= COLLAPSE_FROM)
            frame->starts_block = i == touched.start;
        if ((frame->state == FRAME_UNUSED || frame->state == FRAME_SMALL) &&
            reaches_into(pager, end, i)) {
            frame->state = FRAME_WATCHED;
            frame->failures = 0;
            watching_more = true;
        }
    }
    if (watching_more)
        pager_watch_more(pager);
    pthread_mutex_unlock(&pager->lock);
}

void pager_mark_sparse(struct pager *pager, size_t offset, size_t bytes, bool sparse)
{
    pager_extend(pager, offset + bytes);
    struct run touched = frames_touched(offset, bytes);
    pthread_mutex_lock(&pager->lock);
    for (size_t i = touched.start; i < touched.end; i++) {
        frame_reclaim(pager, &pager->frames[i]);
        pager->frames[i].sparse_blocks += sparse ? 1 : -1;
    }
    pthread_mutex_unlock(&pager->lock);
}

size_t pager_committed_now(const struct pager *pager)
{
    return memfd_committed(&pager->memfd,
                           size_min(size_round_up(pager->end, HUGE_PAGE), pager->bytes));
}

/* Only we take pages away, so a look before each time finds the exact peak. */
static size_t pager_count(struct pager *pager)
{
    size_t committed = pager_committed_now(pager);
    pager->peak = size_max(pager->peak, committed);
    return committed;
}

size_t pager_committed(struct pager *pager, size_t *peak)
{
    pager_pause(pager);
    size_t committed = pager_count(pager);
    *peak = pager->peak;
    pager_resume(pager);
    return committed;
}

static void frames_note_removal(struct pager *pager, size_t offset, size_t bytes)
{
    struct run touched = frames_touched(offset, bytes), covered = frames_covered(offset, bytes);
    for (size_t i = touched.start; i < touched.end; i++) {
        struct heap_frame *frame = &pager->frames[i];
        /* Collapsing a frame that lost only some of its pages would bring them back. */
        if (frame->state != FRAME_UNUSED)
            frame->state = i >= covered.start && i < covered.end ? FRAME_UNUSED : FRAME_SMALL;
        frame_reclaim(pager, frame);
    }
}

void pager_release_locked(struct pager *pager, size_t offset, size_t bytes)
{
    pager_count(pager);
    memfd_release(&pager->memfd, (struct run){offset, offset + bytes});
    frames_note_removal(pager, offset, bytes);
}

void pager_release(struct pager *pager, size_t offset, size_t bytes)
{
    pager_pause(pager);
    pager_release_locked(pager, offset, bytes);
    pager_resume(pager);
}

void pager_remove(struct pager *pager, size_t offset, size_t bytes)
{
    if (!bytes)
        return;
    pager_pause(pager);
    pager_count(pager);
    memfd_remove(&pager->memfd, (struct run){offset, offset + bytes});
    frames_note_removal(pager, offset, bytes);
    pager_resume(pager);
}

/* Whether more frames may keep their pages though nobody uses them. */
static bool pager_may_keep(struct pager *pager, size_t frames)
{
    size_t most = size_min((pager->freed_frames + frames) * HUGE_PAGE, pager_committed_now(pager));
    return most < RETURN_FROM || most <= pager_allowance(pager);
}

void pager_retire(struct pager *pager, size_t offset, size_t bytes)
{
    if (bytes < RETURN_FROM)
        return;
    struct run covered = frames_covered(offset, bytes);
    size_t count = covered.end - covered.start;
    pager_pause(pager);
    if (pager_may_keep(pager, count) && pager_schedule_sweep(pager)) {
        for (size_t i = covered.start; i < covered.end; i++)
            pager->frames[i].freed = 1;
        pager->freed_frames += count;
    } else {
        pager_release_locked(pager, covered.start * HUGE_PAGE, count * HUGE_PAGE);
    }
    pager_resume(pager);
}

void pager_zero(struct pager *pager, size_t offset, size_t bytes)
{
    if (bytes < ZERO_ALL_BELOW) {
        memset(pager->memfd.start + offset, 0, bytes);
        return;
    }
    pager_pause(pager);
    memfd_zero(&pager->memfd, (struct run){offset, offset + bytes});
    pager_resume(pager);
}

void pager_copy(struct pager *pager, size_t to, size_t from, size_t bytes)
{
    char *start = pager->memfd.start;
    pager_pause(pager);
    struct run data = {.end = from};
    while (memfd_find_data(&pager->memfd, (struct run){data.end, from + bytes}, &data))
        memcpy(start + to + (data.start - from), start + data.start, data.end - data.start);
    pager_resume(pager);
}

void pager_populate(struct pager *pager, size_t offset, size_t bytes)
{
    struct run covered = frames_covered(offset, bytes);
    pager_pause(pager);
    for (size_t i = covered.start; i < covered.end; i++)
        if (pager->frames[i].state != FRAME_HUGE && !pager_collapse(pager, i))
            pager->frames[i].state = FRAME_HUGE;
    size_t first = size_round_down(offset, system_page_size());
    madvise(pager->memfd.start + first, offset + bytes - first, MADV_POPULATE_WRITE);
    pager_resume(pager);
}
