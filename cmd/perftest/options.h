/* The command line. */
#pragma once

#include "device.h"

#define EXIT_USAGE 2
#define PES_HERE_MOST 1024

enum test { TEST_PUT, TEST_BI_PUT, TEST_GET, TEST_BI_GET, TEST_PUT_SIGNAL, TESTS };
enum metric { METRIC_BW, METRIC_LAT };
enum device_kind { DEVICE_CPU, DEVICE_CUDA };
enum analysis { ANALYSE_NONE, ANALYSE_PLOT, ANALYSE_MD };

#define DATATYPES 10

/* Each list ends in NULL. Those of tests and types have "all" after the last. */
extern const char *const engine_names[], *const test_names[], *const type_names[],
                                                                  *const metric_names[];
extern const size_t type_widths[DATATYPES];

/* Both ends count. */
struct number_range {
    int first, last;
};

/* What all PEs of a run must agree on. It has only ints, so it can be compared as bytes. */
struct plan {
    int device, engine, metric;
    struct number_range tests, types, blocks, exponents;
    int calls, batch, workspace_kib;
    int issuer; /* of one-way tests */
};

struct test_options {
    const char *program;
    struct plan plan;
    const struct device_calls *device;
    int analysis;
    int pes, pes_here, first_pe, first_device;
    const char *address;
};

/* Exits after --help, and with a reason after a mistake. */
struct test_options options_parse(int argc, char **argv);

/* The distance between the data of two blocks, which share no cache line. */
size_t block_stride(size_t bytes);

/* Of the source, and likewise of the target. */
size_t plan_buffer_bytes(const struct plan *plan);

/* Prints "PROGRAM: TEXT" on standard error. */
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));
