/* The timed loops, as kernels on CPUs. */
#include "point.h"

#include <time.h>

#define INLINE static inline __attribute__((always_inline))

/* A constant `width` leaves one of the four. */
#define TYPED(call, point, width, ...)                                                             \
    ((width) == 1   ? call((uint8_t *)(point)->dest, (uint8_t *)(point)->source, __VA_ARGS__)      \
     : (width) == 2 ? call((uint16_t *)(point)->dest, (uint16_t *)(point)->source, __VA_ARGS__)    \
     : (width) == 4 ? call((uint32_t *)(point)->dest, (uint32_t *)(point)->source, __VA_ARGS__)    \
                    : call((uint64_t *)(point)->dest, (uint64_t *)(point)->source, __VA_ARGS__))

#define TRANSFER(put, get, point, width, ...)                                                      \
    ((point)->operation == OPERATION_GET                                                           \
         ? TYPED(get, point, width, WORKSPACE, (point)->workspace_bytes, (point)->bytes / (width), \
                 (point)->peer, __VA_ARGS__)                                                       \
         : TYPED(put, point, width, WORKSPACE, (point)->workspace_bytes, (point)->bytes / (width), \
                 (point)->peer, __VA_ARGS__))

#define UDMA(...) TRANSFER(aclshmemx_udma_qp_put_nbi, aclshmemx_udma_qp_get_nbi, __VA_ARGS__)

struct point_launch {
    struct point point;
    struct timed_window *windows;
};

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

/* MTE and SDMA have no signal of their own, so the high-level call stands in. */
INLINE void send_signals(struct point *point, size_t width, uint32_t qp, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++, point->first_signal++)
        if (point->engine >= ENGINE_UDMA)
            TYPED(aclshmemx_udma_qp_put_signal_nbi, point, width, point->bytes / width,
                  point->signals, point->first_signal, point->peer, qp);
        else
            aclshmem_putmem_signal_nbi(point->dest, point->source, point->bytes, point->signals,
                                       point->first_signal, ACLSHMEM_SIGNAL_SET, point->peer);
}

INLINE void send_batch(const struct point *point, size_t width, uint32_t qp, uint32_t count)
{
    aclshmemx_submit_state_t state = {0};
    aclshmemx_defer_t defer = {&state};
    aclshmemx_submit_t submit = {&state};
    for (uint32_t i = 1; i < count; i++)
        UDMA(point, width, qp, EVENT_ID0, ACLSHMEMX_UDMA_OP_CONFIG_NO_CQE, defer);
    UDMA(point, width, qp, EVENT_ID0, ACLSHMEMX_UDMA_OP_CONFIG_DEFAULT, submit);
}

INLINE void issue(struct point *point, size_t width, uint32_t qp, uint32_t count)
{
    if (point->operation == OPERATION_PUT_SIGNAL)
        send_signals(point, width, qp, count);
    else if (point->engine == ENGINE_MTE)
        for (uint32_t i = 0; i < count; i++)
            TRANSFER(aclshmemx_mte_put_nbi, aclshmemx_mte_get_nbi, point, width, EVENT_ID0);
    else if (point->engine == ENGINE_SDMA)
        for (uint32_t i = 0; i < count; i++)
            TRANSFER(aclshmemx_sdma_qp_put_nbi, aclshmemx_sdma_qp_get_nbi, point, width, qp,
                     EVENT_ID0);
    else if (point->batch > 1)
        send_batch(point, width, qp, count);
    else
        for (uint32_t i = 0; i < count; i++)
            UDMA(point, width, qp, EVENT_ID0);
}

INLINE void quiet(const struct point *point, uint32_t qp)
{
    if (point->engine >= ENGINE_UDMA)
        aclshmemx_udma_qp_quiet(point->peer, qp);
    else if (point->engine == ENGINE_SDMA && point->operation != OPERATION_PUT_SIGNAL)
        aclshmemx_sdma_qp_quiet(WORKSPACE, point->workspace_bytes, qp, EVENT_ID0);
    else
        aclshmem_quiet();
}

/* Takes the point by value, so that its fields stay in registers across the calls. */
INLINE struct timed_window run_typed(struct point point, size_t width, uint32_t qp, uint32_t calls)
{
    struct timed_window window = {now(), 0};
    for (uint32_t count; calls; calls -= count) {
        count = point.batch && point.batch < calls ? point.batch : calls;
        issue(&point, width, qp, count);
        if (point.issue_only)
            window.end = now();
        quiet(&point, qp);
    }
    if (!point.issue_only)
        window.end = now();
    return window;
}

static struct timed_window run(const struct point *point, uint32_t qp, uint32_t calls)
{
    switch (point->width) {
    case 1: return run_typed(*point, 1, qp, calls);
    case 2: return run_typed(*point, 2, qp, calls);
    case 4: return run_typed(*point, 4, qp, calls);
    default: return run_typed(*point, 8, qp, calls);
    }
}

static void kernel(void *arguments)
{
    const struct point_launch *launch = arguments;
    uint32_t block = (uint32_t)shmemx_block_index();
    struct point point = launch->point;
    point.dest += block * point.stride;
    point.source += block * point.stride;
    point.signals += block;
    run(&point, block, WARM_UP_CALLS);
    point.first_signal += WARM_UP_CALLS;
    shmemx_block_sync();
    launch->windows[block] = run(&point, block, point.calls);
}

int cpu_measure(const struct point *point, aclrtStream stream, struct timed_window *windows)
{
    shmemx_launch(stream, point->blocks, kernel, &(struct point_launch){*point, windows},
                  sizeof(struct point_launch));
    return aclrtSynchronizeStream(stream);
}
