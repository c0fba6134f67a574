#include "sweep.h"

#include "report.h"
#include "verify.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define HEAP_LEAST ((size_t)1 << 30)
#define HEAP_SPARE ((size_t)16 << 20)
#define SIGNALS_PER_POINT 1000000

/* Symmetric, in the host's memory. */
struct sweep_control {
    uint64_t failed_point; /* counted from 1; whoever finds a difference tells all */
    struct plan plan;
};

struct size_sweep {
    const struct test_options *options;
    int pe;
    aclrtStream stream;
    char *source, *dest; /* on the device, and so are the signals */
    uint64_t *signals;
    struct sweep_control *control;
    uint64_t number; /* of the point, from 0 */
    bool failed;
};

/* The library has printed the reason. */
static void require(bool succeeded)
{
    if (!succeeded)
        aclshmem_global_exit(EXIT_FAILURE);
}

static int join(const struct test_options *options, int pe)
{
    static const data_op_engine_type_t engines[] = {ACLSHMEM_DATA_OP_MTE, ACLSHMEM_DATA_OP_SDMA,
                                                    ACLSHMEM_DATA_OP_UDMA, ACLSHMEM_DATA_OP_ROCE};
    const struct plan *plan = &options->plan;
    size_t heap = 2 * plan_buffer_bytes(plan) + HEAP_SPARE;
    aclshmemx_init_attr_t attr = {.my_pe = pe,
                                  .n_pes = options->pes,
                                  .local_mem_size = heap > HEAP_LEAST ? heap : HEAP_LEAST,
                                  .option_attr.data_op_engine_type = engines[plan->engine]};
    snprintf(attr.ip_port, sizeof attr.ip_port, "%s", options->address);
    if (aclInit(NULL) || options->device->choose(options->first_device + pe - options->first_pe) ||
        (plan->engine != ENGINE_MTE &&
         aclshmemx_set_qp_num(engines[plan->engine], (uint32_t)plan->blocks.last)))
        return -EINVAL;
    int status = options->device->init(ACLSHMEMX_INIT_WITH_DEFAULT, &attr);
    if (status == -EADDRINUSE)
        complain("the port of %s is busy, perhaps with another run; wait for that, or give a free "
                 "one with -ipport tcp://HOST:PORT",
                 options->address);
    return status;
}

static void compare_plans(const struct size_sweep *sweep)
{
    const struct plan *own = &sweep->options->plan;
    struct plan first;
    require(!aclrtMemcpy(&sweep->control->plan, sizeof *own, own, sizeof *own,
                         ACL_MEMCPY_HOST_TO_DEVICE));
    aclshmem_barrier_all();
    aclshmem_getmem(&first, &sweep->control->plan, sizeof first, 0);
    if (memcmp(&first, own, sizeof first) != 0) {
        complain("PE %d was asked for another test than PE 0; give all hosts the same options, "
                 "but for -gnpus, -fpe, -fnpu and -a",
                 sweep->pe);
        aclshmem_global_exit(EXIT_USAGE);
    }
}

static bool is_two_way(int test) { return test == TEST_BI_PUT || test == TEST_BI_GET; }

static bool issues(const struct size_sweep *sweep, int test, int pe)
{
    return is_two_way(test) || pe == sweep->options->plan.issuer;
}

/* Collective. True if the data was right on all PEs. */
static bool agree(const struct size_sweep *sweep, bool right)
{
    uint64_t *word = &sweep->control->failed_point, current = sweep->number + 1, failed;
    for (int pe = 0; !right && pe < sweep->options->pes; pe++)
        aclshmem_putmem(word, &current, sizeof current, pe);
    aclshmem_barrier_all();
    require(!aclrtMemcpy(&failed, sizeof failed, word, sizeof failed, ACL_MEMCPY_DEVICE_TO_HOST));
    return failed != current;
}

static void run_point(struct size_sweep *sweep, struct test_report *report, int test,
                      const struct point *point)
{
    int pe = sweep->pe, previous = (pe + sweep->options->pes - 1) % sweep->options->pes;
    bool gets = point->operation == OPERATION_GET;
    int sender = gets ? point->peer : previous;
    const struct device_calls *device = sweep->options->device;
    struct timed_window windows[BLOCKS_MOST] = {0};

    report_measuring(report, point, sweep->number);
    require(!verify_prepare(device, point, sweep->number, pe, sender));
    aclshmem_barrier_all();
    if (issues(sweep, test, pe))
        require(!device->measure(point, sweep->stream, windows));
    aclshmem_barrier_all();
    report_checking(report);
    bool receives = issues(sweep, test, gets ? pe : previous);
    bool verified =
        agree(sweep, !receives || verify_arrival(device, point, sweep->number, pe, sender));
    report_point(report, point, windows, verified);
    sweep->failed |= !verified;
    sweep->number++;
}

/* The exponents whose sizes hold an element. */
static struct number_range exponents_for(const struct plan *plan, int type)
{
    int least = __builtin_ctzl(type_widths[type]);
    return (struct number_range){plan->exponents.first > least ? plan->exponents.first : least,
                                 plan->exponents.last};
}

static void run_series(struct size_sweep *sweep, int test, int type)
{
    static const enum operation_kind operations[] = {OPERATION_PUT, OPERATION_PUT, OPERATION_GET,
                                                     OPERATION_GET, OPERATION_PUT_SIGNAL};
    const struct plan *plan = &sweep->options->plan;
    struct number_range exponents = exponents_for(plan, type);
    if (exponents.last < exponents.first)
        return;
    struct point point = {.engine = (enum engine_kind)plan->engine,
                          .operation = operations[test],
                          .peer = (sweep->pe + 1) % sweep->options->pes,
                          .dest = sweep->dest,
                          .source = sweep->source,
                          .width = type_widths[type],
                          .signals = sweep->signals,
                          .calls = (uint32_t)plan->calls,
                          .batch = (uint32_t)plan->batch,
                          .issue_only = plan->metric == METRIC_LAT,
                          .workspace_bytes = (uint32_t)plan->workspace_kib * 1024};
    struct test_report report;
    report_begin(&report, sweep->options, test, type, sweep->pe, issues(sweep, test, sweep->pe));
    for (point.blocks = plan->blocks.first; point.blocks <= plan->blocks.last; point.blocks++) {
        for (int exponent = exponents.first; exponent <= exponents.last; exponent++) {
            point.bytes = (size_t)1 << exponent;
            point.stride = block_stride(point.bytes);
            point.first_signal = sweep->number * SIGNALS_PER_POINT + 1;
            run_point(sweep, &report, test, &point);
        }
    }
    sweep->failed |= !report_end(&report);
    aclshmem_barrier_all(); /* keeps the other PEs' last lines out of the table */
}

int sweep_run(const struct test_options *options, int pe)
{
    report_start(options, pe);
    if (join(options, pe))
        return EXIT_NOT_STARTED;
    const struct plan *plan = &options->plan;
    struct size_sweep sweep = {.options = options, .pe = pe};
    require((sweep.control = aclshmem_calloc(1, sizeof *sweep.control)));
    compare_plans(&sweep);
    require((sweep.source = options->device->allocate(plan_buffer_bytes(plan))));
    require((sweep.dest = options->device->allocate(plan_buffer_bytes(plan))));
    require((sweep.signals = options->device->allocate(BLOCKS_MOST * sizeof *sweep.signals)));
    require(!aclrtCreateStream(&sweep.stream));

    for (int test = plan->tests.first; test <= plan->tests.last; test++)
        for (int type = plan->types.first; type <= plan->types.last; type++)
            run_series(&sweep, test, type);

    aclrtDestroyStream(sweep.stream);
    aclshmem_finalize();
    aclrtResetDevice(options->first_device + pe - options->first_pe);
    aclFinalize();
    if (sweep.failed)
        printf("[FAILED] %s_perftest failed in pe %d\n", engine_names[plan->engine], pe);
    else
        printf("[SUCCESS] %s_perftest done in pe %d\n", engine_names[plan->engine], pe);
    return sweep.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
