/* The pages behind one PE's heap. A page exists only once it is touched, and starts small, since
 * most kernels give shared memory no huge pages by themselves. A background thread then collapses
 * each frame that is mostly in use into a huge page, and frees the pages of large blocks that were
 * freed and not allocated again. A frame is an aligned range of the size of a huge page. */
#pragma once

#include "memory/memfd.h"

#include <pthread.h>

#define HUGE_PAGE (2 * MIB)
/* A frame with this much in use becomes a huge page. */
#define COLLAPSE_FROM (HUGE_PAGE / 4 * 3)

enum frame_state {
    FRAME_UNUSED,  /* too little of it was allocated to be worth watching */
    FRAME_WATCHED, /* it has small pages or none */
    FRAME_DENSE,   /* it has enough small pages, and waits to be collapsed */
    FRAME_HUGE,
    FRAME_SMALL, /* it stays as it is until it is allocated again */
};

struct heap_frame {
    /* These two change under the pager's lock; pager_use() reads them without it. */
    _Atomic uint8_t state;
    _Atomic uint8_t freed;  /* 0 unless it lies in a freed block; else 1 + the sweeps since */
    bool starts_block;      /* a large block begins in it */
    uint8_t failures;       /* of attempts to collapse it */
    uint16_t sparse_blocks; /* that overlap it; they must keep their holes */
};

struct pager {
    struct memfd memfd;
    size_t bytes;
    int sharers; /* PEs that draw on this machine's memory */
    struct heap_frame *frames;
    _Atomic size_t end; /* of the highest block so far */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t peak;         /* the most that was committed before pages were freed */
    size_t freed_frames; /* that wait to be used again */
    size_t allowance;    /* see pager_allowance() */
    int64_t allowance_expires, sweep_due;

    pthread_t thread;
    bool started, stopping;
    bool woken;      /* new frames are watched, so the thread should look soon and often */
    bool rescan;     /* a frame may be ready, though no page was added */
    bool collapsing; /* the thread is making pages now, without the lock */
    int pausing;     /* threads that wait for `collapsing` to end */
    /* PEs of other machines wait whenever this one loses its core, so the thread also rests after
     * catching up. Huge pages then come later (peerbench over TCP: its first rows). */
    _Atomic bool is_gentle;
};

/* Takes over the memfd, of `bytes`, whose mapping starts at a multiple of HUGE_PAGE. */
void pager_open(struct pager *pager, struct memfd memfd, size_t bytes, int sharers);
void pager_close(struct pager *pager);

/* The next three tell the pager about blocks; the caller serialises them. */

/* The range is now an ordinary block. */
void pager_use(struct pager *pager, size_t offset, size_t bytes);

/* The range has left an ordinary block. A large one keeps its pages for a second or two. */
void pager_retire(struct pager *pager, size_t offset, size_t bytes);

/* The range begins or ceases to be a sparse block. */
void pager_mark_sparse(struct pager *pager, size_t offset, size_t bytes, bool sparse);

/* Frees every page that lies wholly in a range whose contents no longer matter. */
void pager_release(struct pager *pager, size_t offset, size_t bytes);

/* Zeroes a range to the byte, and frees every page that lies wholly in it. */
void pager_remove(struct pager *pager, size_t offset, size_t bytes);

/* Zeroes a range, keeping the pages that it has. A large range gains none. */
void pager_zero(struct pager *pager, size_t offset, size_t bytes);

/* Copies between ranges that do not overlap. It skips the holes, so `to` must be zeroed. */
void pager_copy(struct pager *pager, size_t to, size_t from, size_t bytes);

/* Gives a range all its pages now, as huge ones where it can: for memory that is to be pinned,
 * which cannot be collapsed afterwards. */
void pager_populate(struct pager *pager, size_t offset, size_t bytes);

/* The bytes in existing pages, by the kernel's count; and the most that there ever were. */
size_t pager_committed(struct pager *pager, size_t *peak);
