/* The sums behind SHMEMI_PROF_START and SHMEMI_PROF_END. */
#include "front/aclshmem/front.h"
#include "kernel/launch.h"

#define FRAMES ACLSHMEM_CYCLE_PROF_FRAME_CNT

struct prof_frame {
    _Atomic int64_t started; /* 0 outside a pair */
    _Atomic uint64_t nanoseconds, calls;
};

/* Only the pages of blocks that are timed ever get memory. */
static struct prof_frame frames[BLOCKS_MAX][FRAMES];

static struct prof_frame *frame_of(int block, int frame, const char *call)
{
    if ((unsigned)block >= BLOCKS_MAX)
        error_fatal(call, "block %d is out of range; give 0 to %d", block, BLOCKS_MAX - 1);
    if ((unsigned)frame >= FRAMES)
        error_fatal(call, "frame %d is out of range; give 0 to %d", frame, FRAMES - 1);
    return &frames[block][frame];
}

void isomem_acl_prof_start(int frame)
{
    struct prof_frame *own = frame_of(block_index(), frame, "SHMEMI_PROF_START");
    /* The first store may fault the page in, which is no part of the program's time. */
    own->started = 0;
    atomic_store_explicit(&own->started, clock_now(), memory_order_relaxed);
}

void isomem_acl_prof_end(int frame)
{
    int64_t now = clock_now();
    struct prof_frame *own = frame_of(block_index(), frame, "SHMEMI_PROF_END");
    int64_t started = atomic_exchange(&own->started, 0);
    if (!started)
        error_fatal("SHMEMI_PROF_END",
                    "block %d has not started frame %d; put SHMEMI_PROF_START before it",
                    block_index(), frame);
    own->nanoseconds += (uint64_t)(now - started);
    own->calls++;
}

aclshmemx_prof_t aclshmemx_prof_take(int block, int frame)
{
    struct prof_frame *sums = frame_of(block, frame, CALL);
    return (aclshmemx_prof_t){atomic_exchange(&sums->nanoseconds, 0),
                              atomic_exchange(&sums->calls, 0)};
}
