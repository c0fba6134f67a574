/* One measurement, and the kernels that carry it out. Each kind of device has its own kernels. */
#pragma once

#include <aclshmem.h>
#include <stdbool.h>

#define BLOCKS_MOST 32
#define WARM_UP_CALLS 100

/* Callers of the engines name their workspace by a number. */
#define WORKSPACE ((void *)1024)

enum engine_kind { ENGINE_MTE, ENGINE_SDMA, ENGINE_UDMA, ENGINE_RDMA, ENGINES };
enum operation_kind { OPERATION_PUT, OPERATION_GET, OPERATION_PUT_SIGNAL };

/* Block i uses QP i, the `bytes` at i * `stride` of `dest` and `source`, and signals[i]. It makes
 * WARM_UP_CALLS calls and a quiet, meets the other blocks, and then makes `calls` timed ones. */
struct point {
    enum engine_kind engine;
    enum operation_kind operation;
    int blocks, peer;
    char *dest, *source;
    size_t bytes, stride;
    size_t width; /* of an element: 1, 2, 4 or 8 */
    uint64_t *signals;
    uint64_t first_signal; /* each call, from the first of the warm-up, sends one more */
    uint32_t calls;
    uint32_t batch;  /* calls to each quiet; 0 for one quiet at the end */
    bool issue_only; /* that last quiet is outside the window */
    uint32_t workspace_bytes;
};

/* When a block's timed calls began and ended, in nanoseconds of a clock that all blocks share. */
struct timed_window {
    int64_t start, end;
};

/* Runs the kernel, waits for it, and fills in a window for each block. Returns 0 if all went well;
 * otherwise the reason has been printed. */
typedef int measure_function(const struct point *point, aclrtStream stream,
                             struct timed_window *windows);

measure_function cpu_measure;
