#include "options.h"

#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define GIB ((size_t)1 << 30)
#define BUFFERS_MOST (40 * GIB)
#define PES_DEFAULT 2
#define PES_MOST (1 << 20)
#define WORKSPACE_KIB_MOST (1 << 20)

const char *const engine_names[] = {"mte", "sdma", "udma", "rdma", NULL};
const char *const test_names[] = {"put", "bi_put", "get", "bi_get", "put_signal", "all", NULL};
const char *const type_names[] = {"float", "char",   "int8",   "int16",  "int32", "int64",
                                  "uint8", "uint16", "uint32", "uint64", "all",   NULL};
const size_t type_widths[] = {4, 1, 1, 2, 4, 8, 1, 2, 4, 8};
const char *const metric_names[] = {"bw", "lat", NULL};
static const char *const analysis_names[] = {"none", "plot", "md", NULL};

static const char *const device_names[] = {"cpu", "cuda", NULL};

static const char help[] =
    "Measures and verifies one engine's transfers. Starts its own PEs, prints a table,\n"
    "and writes CSV files to output/.\n"
    "\n"
    "  --engine NAME             mte, sdma, udma or rdma [from the program's name, or udma]\n"
    "  --device KIND             cpu or cuda [cpu]\n"
    "  -t, --test-type TEST      put, bi_put, get, bi_get, put_signal or all [put]\n"
    "  -d, --datatype TYPE       float, char, int8 to int64, uint8 to uint64, or all [float]\n"
    "  -b, --block-size N        1 to 32 blocks, each with its own QP and data [1; mte 32]\n"
    "  --block-range MIN MAX     each count of blocks in turn; only mte heeds it\n"
    "  -e, --exponent E          2^E bytes for each block\n"
    "  --exponent-range MIN MAX  each exponent in turn [3 17]\n"
    "  --loop-count N            timed calls, after 100 to warm up [1000]\n"
    "  --ub-size KIB             the workspace; a batch needs 64 bytes for each call [16]\n"
    "  --metric bw|lat           lat times only the issuing of puts [bw]\n"
    "  --batch N                 a quiet after each N calls; 0: one at the end [0]\n"
    "  -a, --analyse WHAT        none, plot, or md for plots and a report [none]\n"
    "  -pes N                    PEs in all [2]\n"
    "  -gnpus N                  PEs on this host [2]\n"
    "  -fpe PE                   the first PE on this host [0]\n"
    "  -fnpu DEVICE              the first device on this host [0]\n"
    "  -ipport tcp://HOST:PORT   where PE 0 listens [tcp://127.0.0.1:8768]\n"
    "  -h, --help; --version\n"
    "\n"
    "With a loopback address and no -fpe, either of -pes and -gnpus sets the other.\n"
    "SHMEM_CYCLE_PROF_PE names the PE that issues one-way tests [0].\n";

enum {
    ENGINE = UCHAR_MAX + 1,
    DEVICE,
    BLOCK_RANGE,
    EXPONENT_RANGE,
    LOOP_COUNT,
    UB_SIZE,
    METRIC,
    BATCH,
    PES,
    GNPUS,
    FPE,
    FNPU,
    IPPORT,
    VERSION
};

static const struct option table[] = {
    {"engine", required_argument, NULL, ENGINE},
    {"device", required_argument, NULL, DEVICE},
    {"test-type", required_argument, NULL, 't'},
    {"datatype", required_argument, NULL, 'd'},
    {"block-size", required_argument, NULL, 'b'},
    {"block-range", required_argument, NULL, BLOCK_RANGE},
    {"exponent", required_argument, NULL, 'e'},
    {"exponent-range", required_argument, NULL, EXPONENT_RANGE},
    {"loop-count", required_argument, NULL, LOOP_COUNT},
    {"ub-size", required_argument, NULL, UB_SIZE},
    {"metric", required_argument, NULL, METRIC},
    {"batch", required_argument, NULL, BATCH},
    {"analyse", required_argument, NULL, 'a'},
    {"pes", required_argument, NULL, PES},
    {"gnpus", required_argument, NULL, GNPUS},
    {"fpe", required_argument, NULL, FPE},
    {"fnpu", required_argument, NULL, FNPU},
    {"ipport", required_argument, NULL, IPPORT},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, VERSION},
    {0},
};

void complain(const char *format, ...)
{
    char text[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, text);
}

#define refuse(...) (complain(__VA_ARGS__), exit(EXIT_USAGE))

static int number(const char *option, const char *text, int least, int most)
{
    char *end;
    long value = strtol(text, &end, 10);
    bool found = end != text;
    while (isspace((unsigned char)*end))
        end++;
    if (!found || *end || value < least || value > most)
        refuse("%s is '%s'; give a whole number from %d to %d", option, text, least, most);
    return (int)value;
}

static int choice(const char *option, const char *text, const char *const *names)
{
    char list[256] = "";
    for (int i = 0; names[i]; i++) {
        if (!strcasecmp(text, names[i]))
            return i;
        size_t used = strlen(list);
        snprintf(list + used, sizeof list - used, "%s%s",
                 !i             ? ""
                 : names[i + 1] ? ", "
                                : " or ",
                 names[i]);
    }
    refuse("%s is '%s'; give %s", option, text, list);
}

static struct number_range only(int value) { return (struct number_range){value, value}; }

static struct number_range one_or_all(int value, int all)
{
    return value == all ? (struct number_range){0, all - 1} : only(value);
}

/* Takes the second value from the command line. */
static struct number_range range(const char *option, char **argv, int least, int most)
{
    const char *second = argv[optind];
    if (!second || (second[0] == '-' && !isdigit((unsigned char)second[1])))
        refuse("%s takes two values, MIN and MAX", option);
    optind++;
    struct number_range span = {number(option, optarg, least, most),
                                number(option, second, least, most)};
    if (span.first > span.last)
        refuse("%s is %d to %d; give the smaller first", option, span.first, span.last);
    return span;
}

/* What can be judged only when all options are known. */
struct pending {
    struct number_range block_range;
    const char *batch;
    bool has_first_pe;
};

static void take(struct test_options *options, struct pending *pending, int code, char **argv)
{
    struct plan *plan = &options->plan;
    switch (code) {
    case ENGINE: plan->engine = choice("--engine", optarg, engine_names); break;
    case DEVICE: plan->device = choice("--device", optarg, device_names); break;
    case 't': plan->tests = one_or_all(choice("--test-type", optarg, test_names), TESTS); break;
    case 'd': plan->types = one_or_all(choice("--datatype", optarg, type_names), DATATYPES); break;
    case 'b': plan->blocks = only(number("--block-size", optarg, 1, BLOCKS_MOST)); break;
    case BLOCK_RANGE: pending->block_range = range("--block-range", argv, 1, INT_MAX); break;
    case 'e': plan->exponents = only(number("--exponent", optarg, 0, 62)); break;
    case EXPONENT_RANGE: plan->exponents = range("--exponent-range", argv, 0, 62); break;
    case LOOP_COUNT: plan->calls = number("--loop-count", optarg, 1, INT_MAX); break;
    case UB_SIZE: plan->workspace_kib = number("--ub-size", optarg, 1, WORKSPACE_KIB_MOST); break;
    case METRIC: plan->metric = choice("--metric", optarg, metric_names); break;
    case BATCH: pending->batch = optarg; break;
    case 'a': options->analysis = choice("--analyse", optarg, analysis_names); break;
    case PES: options->pes = number("-pes", optarg, 1, PES_MOST); break;
    case GNPUS: options->pes_here = number("-gnpus", optarg, 1, PES_HERE_MOST); break;
    case FPE:
        options->first_pe = number("-fpe", optarg, 0, PES_MOST - 1);
        pending->has_first_pe = true;
        break;
    case FNPU: options->first_device = number("-fnpu", optarg, 0, PES_MOST - 1); break;
    case IPPORT: options->address = optarg; break;
    case 'h': printf("Usage: %s [OPTION]...\n%s", options->program, help); exit(EXIT_SUCCESS);
    case VERSION: printf("%s (isomem) " ISOMEM_VERSION "\n", options->program); exit(EXIT_SUCCESS);
    default: refuse("see '%s --help'", options->program);
    }
}

size_t block_stride(size_t bytes) { return bytes < 128 ? 128 : bytes; }

size_t plan_buffer_bytes(const struct plan *plan)
{
    return block_stride((size_t)1 << plan->exponents.last) * (size_t)plan->blocks.last;
}

static void check_sizes(const struct test_options *options)
{
    const struct plan *plan = &options->plan;
    int exponent = plan->exponents.last;
    size_t bytes = (size_t)1 << exponent;
    if (bytes > BUFFERS_MOST / 2 / (size_t)plan->blocks.last)
        refuse("%d x 2^%d bytes, for source and for target, are more than 40 GiB; lower the "
               "exponent or the count of blocks",
               plan->blocks.last, exponent);
    if (plan->engine != ENGINE_MTE && bytes > UINT32_MAX)
        refuse("one %s transfer is less than 4 GiB; give an exponent of at most 31",
               engine_names[plan->engine]);
    size_t needed = 2 * plan_buffer_bytes(plan) * (size_t)options->pes_here;
    size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    if (plan->device == DEVICE_CPU && needed > memory)
        refuse("the PEs here need %.1f GiB, and the machine has %.1f; lower the exponent or the "
               "count of blocks",
               (double)needed / GIB, (double)memory / GIB);
    if (plan->types.first == plan->types.last && bytes < type_widths[plan->types.first])
        refuse("2^%d bytes hold no %s; raise the exponent, or give '-d char'", exponent,
               type_names[plan->types.first]);
}

static void check_plan(const struct plan *plan)
{
    if (plan->metric == METRIC_LAT && plan->tests.last != TEST_PUT)
        refuse("--metric lat times only puts; give '-t put'");
    if (plan->engine != ENGINE_MTE && plan->blocks.last > 1 && plan->tests.last == TEST_PUT_SIGNAL)
        refuse("put_signal, which '-t all' includes, runs on one QP, not %d; give '-b 1' or "
               "another test",
               plan->blocks.last);
    if (plan->batch > ACLSHMEMX_UDMA_MAX_BATCH)
        refuse("a batch has at most %d calls, and not %d; lower --batch or --loop-count",
               ACLSHMEMX_UDMA_MAX_BATCH, plan->batch);
    int batch_bytes = plan->batch * ACLSHMEMX_UDMA_ENTRY_SIZE;
    if (batch_bytes > plan->workspace_kib * 1024)
        refuse("a batch of %d does not fit a workspace of %d KiB; give '--ub-size %d'", plan->batch,
               plan->workspace_kib, (batch_bytes + 1023) / 1024);
}

static bool is_loopback(const char *address)
{
    const char *scheme_end = strstr(address, "://");
    const char *host = scheme_end ? scheme_end + strlen("://") : address + strspn(address, " ");
    return !strncmp(host, "127.", 4) || !strncasecmp(host, "localhost:", 10) ||
           !strncmp(host, "[::1]", 5);
}

static void settle_pes(struct test_options *options, bool one_machine)
{
    if (one_machine && !options->pes)
        options->pes = options->pes_here;
    if (one_machine && !options->pes_here)
        options->pes_here = options->pes;
    options->pes = options->pes ?: PES_DEFAULT;
    options->pes_here = options->pes_here ?: PES_DEFAULT;
    if (options->pes_here > PES_HERE_MOST)
        refuse("-pes is %d, and one host starts at most %d; give each its own -gnpus and -fpe",
               options->pes, PES_HERE_MOST);
    if (options->first_pe >= options->pes)
        refuse("-fpe is %d, but -pes %d has PEs 0 to %d", options->first_pe, options->pes,
               options->pes - 1);
    if (options->pes_here > options->pes - options->first_pe)
        options->pes_here = options->pes - options->first_pe;
}

static void settle(struct test_options *options, const struct pending *pending)
{
    struct plan *plan = &options->plan;
    if (plan->engine == ENGINE_MTE && pending->block_range.first)
        plan->blocks = pending->block_range;
    if (plan->blocks.last > BLOCKS_MOST)
        refuse("--block-range ends at %d; give 1 to %d", plan->blocks.last, BLOCKS_MOST);
    if (!plan->blocks.first)
        plan->blocks = only(plan->engine == ENGINE_MTE ? BLOCKS_MOST : 1);
    if (pending->batch && plan->metric != METRIC_LAT)
        plan->batch = number("--batch", pending->batch, 0, INT_MAX);
    if (plan->batch > plan->calls)
        plan->batch = plan->calls;
    settle_pes(options, !pending->has_first_pe && is_loopback(options->address));
    if (!*options->address || strlen(options->address) >= ACLSHMEM_MAX_IP_PORT_LEN)
        refuse("-ipport has %zu characters; write tcp://HOST:PORT", strlen(options->address));
    const char *issuer = getenv("SHMEM_CYCLE_PROF_PE");
    if (issuer && *issuer)
        plan->issuer = number("SHMEM_CYCLE_PROF_PE", issuer, 0, options->pes - 1);
}

static void *allocate_pages(size_t bytes) { return aclshmem_align(4096, bytes); }

static const struct device_calls *load_device(int kind)
{
    static const struct device_calls cpu = {aclrtSetDevice, aclshmemx_init_attr, allocate_pages,
                                            aclrtMemcpy, cpu_measure};
    if (kind == DEVICE_CPU)
        return &cpu;
    void *library = dlopen(CUDA_DEVICE_LIBRARY, RTLD_NOW);
    const struct device_calls *cuda = library ? dlsym(library, CUDA_DEVICE_NAME) : NULL;
    if (!cuda)
        refuse("%s; for '--device cuda', build isomem where the CUDA toolkit is installed",
               dlerror());
    return cuda;
}

struct test_options options_parse(int argc, char **argv)
{
    struct test_options options = {
        .program = program_invocation_short_name,
        .plan = {.engine = ENGINE_UDMA, .exponents = {3, 17}, .calls = 1000, .workspace_kib = 16},
        .address = "tcp://127.0.0.1:8768"};
    for (int engine = 0; engine < ENGINES; engine++)
        if (!strncmp(options.program, engine_names[engine], strlen(engine_names[engine])))
            options.plan.engine = engine;

    struct pending pending = {0};
    argv[0] = program_invocation_short_name;
    for (int code; (code = getopt_long_only(argc, argv, "+t:d:b:e:a:h", table, NULL)) != -1;)
        take(&options, &pending, code, argv);
    if (optind < argc)
        refuse("'%s' belongs to no option; see '%s --help'", argv[optind], options.program);
    settle(&options, &pending);
    check_plan(&options.plan);
    check_sizes(&options);
    options.device = load_device(options.plan.device);
    return options;
}
