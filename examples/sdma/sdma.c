/* An allgather by a kernel of 40 blocks, each on an SDMA queue pair of its own. run.sh starts it.
 */
#include "../example.h"

#include <time.h>

#define PES_MOST 8
#define SEGMENT ((size_t)16 << 20) /* elements that each PE contributes */
#define BLOCKS 40
#define TIMED_ROUNDS 9

struct args {
    const struct type *type;
    void *data; /* a segment for each PE */
    bool get;
};

/* What the kernels and the checks need to know of an element type. */
struct type {
    const char *name;
    size_t size;
    void (*send)(void *data, size_t first, int pe);
    void (*move)(const struct args *args, size_t first, size_t count, int pe, int qp);
    void (*fill)(void *data, int pe, unsigned step);
    size_t (*count_wrong)(const void *data, int pe, unsigned step);
};

/* Each step has new values, so that one which moves nothing cannot pass. They fit in a float. */
static uint32_t value(size_t index, unsigned step)
{
    return ((uint32_t)index * 2654435761U >> 9) + (uint32_t)(index / SEGMENT) + step * PES_MOST;
}

/* clang-format off */
#define DEFINE_TYPE(name, T) \
    static void name##_send(void *data, size_t first, int pe) \
    { \
        T *part = (T *)data + first; \
        aclshmemx_sdma_put_nbi(part, part, WORKSPACE, WORKSPACE_SIZE, SEGMENT, pe, EVENT_ID0); \
    } \
    static void name##_move(const struct args *args, size_t first, size_t count, int pe, int qp) \
    { \
        T *part = (T *)args->data + first; \
        if (args->get) \
            aclshmemx_sdma_qp_get_nbi(part, part, WORKSPACE, WORKSPACE_SIZE, count, pe, qp, \
                                      EVENT_ID0); \
        else \
            aclshmemx_sdma_qp_put_nbi(part, part, WORKSPACE, WORKSPACE_SIZE, count, pe, qp, \
                                      EVENT_ID0); \
    } \
    static void name##_fill(void *data, int pe, unsigned step) \
    { \
        for (size_t i = pe * SEGMENT; i < (pe + 1) * SEGMENT; i++) \
            ((T *)data)[i] = (T)value(i, step); \
    } \
    static size_t name##_count_wrong(const void *data, int pe, unsigned step) \
    { \
        size_t wrong = 0; \
        for (size_t i = pe * SEGMENT; i < (pe + 1) * SEGMENT; i++) \
            wrong += ((const T *)data)[i] != (T)value(i, step); \
        return wrong; \
    } \
    static const struct type name##_type = {#name, sizeof(T), name##_send, name##_move, \
                                            name##_fill, name##_count_wrong};
DEFINE_TYPE(int, int)
DEFINE_TYPE(uint8, uint8_t)
DEFINE_TYPE(int64, int64_t)
DEFINE_TYPE(fp32, float)
/* clang-format on */

/* One block sends our segment to the next PE, on QP 0. */
static void send_kernel(void *arguments)
{
    const struct args *args = arguments;
    int me = aclshmem_my_pe();
    args->type->send(args->data, me * SEGMENT, (me + 1) % aclshmem_n_pes());
    aclshmemx_sdma_quiet(WORKSPACE, WORKSPACE_SIZE, EVENT_ID0);
}

/* Each block moves its share of a segment for every peer. The first blocks take the remainder. */
static void allgather_kernel(void *arguments)
{
    const struct args *args = arguments;
    int me = aclshmem_my_pe(), npes = aclshmem_n_pes(), block = shmemx_block_index();
    size_t share = SEGMENT / BLOCKS, remainder = SEGMENT % BLOCKS;
    bool longer = (size_t)block < remainder;
    size_t first = block * share + (longer ? (size_t)block : remainder);
    for (int step = 1; step < npes; step++) {
        int peer = (me + step) % npes, owner = args->get ? peer : me;
        args->type->move(args, owner * SEGMENT + first, share + longer, peer, block);
    }
    aclshmemx_sdma_qp_quiet(WORKSPACE, WORKSPACE_SIZE, block, EVENT_ID0);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* These two return the seconds until every PE has finished. */
static double run(const struct example *example, void (*kernel)(void *), int blocks,
                  const struct args *args)
{
    aclshmem_barrier_all();
    double start = now();
    shmemx_launch(example->stream, blocks, kernel, args, sizeof *args);
    example_try(aclrtSynchronizeStream(example->stream));
    aclshmem_barrier_all();
    return now() - start;
}

static double run_memcpy(const struct example *example, const struct args *args)
{
    char *data = args->data;
    size_t bytes = SEGMENT * args->type->size;
    aclshmem_barrier_all();
    double start = now();
    for (int pe = 0; pe < example->npes; pe++)
        if (pe != example->pe)
            memcpy(data + pe * bytes, data + example->pe * bytes, bytes);
    aclshmem_barrier_all();
    return now() - start;
}

static bool check(const struct example *example, const struct args *args, int owner, unsigned step,
                  const char *what)
{
    size_t wrong = args->type->count_wrong(args->data, owner, step);
    if (wrong)
        printf("pe %d: %s left %zu wrong elements from pe %d\n", example->pe, what, wrong, owner);
    return !wrong;
}

static int by_value(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The two take turns, so that both meet the same machine. */
static void measure(const struct example *example, const struct args *args)
{
    double kernel[TIMED_ROUNDS], plain[TIMED_ROUNDS];
    for (int round = 0; round < TIMED_ROUNDS; round++) {
        plain[round] = run_memcpy(example, args);
        kernel[round] = run(example, allgather_kernel, BLOCKS, args);
    }
    qsort(kernel, TIMED_ROUNDS, sizeof *kernel, by_value);
    qsort(plain, TIMED_ROUNDS, sizeof *plain, by_value);
    double gigabytes = 1e-9 * example->npes * (example->npes - 1) * SEGMENT * args->type->size;
    double ours = gigabytes / kernel[TIMED_ROUNDS / 2],
           theirs = gigabytes / plain[TIMED_ROUNDS / 2];
    if (example->pe == 0)
        printf("allgather by %s, %d PEs, %d QPs, %s: %.1f GB/s; memcpy by %d processes: %.1f GB/s "
               "(%.0f%%)\n",
               args->get ? "get" : "put", example->npes, BLOCKS, args->type->name, ours,
               example->npes, theirs, 100 * ours / theirs);
}

static bool allgather(const struct example *example, struct args args, unsigned step)
{
    args.type->fill(args.data, example->pe, step);
    run(example, allgather_kernel, BLOCKS, &args);
    bool right = true;
    for (int pe = 0; pe < example->npes; pe++)
        right &= check(example, &args, pe, step, args.get ? "get" : "put");
    measure(example, &args);
    return right;
}

static const struct type *find_type(const char *name)
{
    const struct type *types[] = {&int_type, &uint8_type, &int64_type, &fp32_type};
    for (size_t i = 0; i < sizeof types / sizeof *types; i++)
        if (!strcasecmp(name, types[i]->name))
            return types[i];
    fprintf(stderr, "TYPE is '%s'; give int, uint8, int64 or fp32\n", name);
    exit(2);
}

/* `table` lists a device for each PE of the job, such as "4,5,6,7". */
static int find_device(char *table, const aclshmemx_init_attr_t *attr)
{
    int count = 0, device = 0;
    for (char *entry = strtok(table, ", "); entry; entry = strtok(NULL, ", ")) {
        int number = example_number("an entry of PE_TABLE", entry, 0);
        device = count++ == attr->my_pe ? number : device;
    }
    if (count < attr->n_pes) {
        fprintf(stderr, "PE_TABLE names %d devices; give one for each of the %d PEs\n", count,
                attr->n_pes);
        exit(2);
    }
    return device;
}

int main(int argc, char **argv)
{
    if (argc != 8 && argc != 9) {
        fprintf(stderr, "usage: %s PES PE IPPORT GNPUS FIRST_PE FIRST_NPU TYPE [PE_TABLE]\n",
                argv[0]);
        return 2;
    }
    struct example example = example_parse(7, argv);
    struct args args = {.type = find_type(argv[7])};
    if (argc == 9 && *argv[8])
        example.device = find_device(argv[8], &example.attr);
    if (example.attr.n_pes < 2 || example.attr.n_pes > PES_MOST) {
        fprintf(stderr, "PES is %d; give 2 to %d\n", example.attr.n_pes, PES_MOST);
        return 2;
    }
    example_try(aclshmemx_set_qp_num(ACLSHMEM_DATA_OP_SDMA, BLOCKS));
    example_start(&example, ACLSHMEM_DATA_OP_SDMA);
    args.data = example_calloc(PES_MOST * SEGMENT, args.type->size);

    args.type->fill(args.data, example.pe, 1);
    run(&example, send_kernel, 1, &args);
    bool right = check(&example, &args, (example.pe + example.npes - 1) % example.npes, 1, "QP 0");
    right &= allgather(&example, args, 2);
    args.get = true;
    right &= allgather(&example, args, 3);

    aclshmem_free(args.data);
    return example_finish(&example, right);
}
