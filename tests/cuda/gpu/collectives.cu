/* The five collectives against a model, on streams, in graphs and in kernels. With an argument, the
 * last PE makes the mistake that it numbers; collectives.cmake has the messages. */
#include "support.cuh"

#include <cmath>
#include <cstring>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <shmemx.h>

enum kind { ALLREDUCE, REDUCE_SCATTER, ALLGATHER, ALLTOALL, BROADCAST };

/* Where the buffers lie. Only the first two let data go straight to its place. */
enum memory { SYMMETRIC, IN_PLACE, PRIVATE, PRIVATE_DEST, SHIFTED, MEMORIES };
enum caller { STREAM, GRID, BLOCK, WARP, CALLERS };

/* With a heap of this size, the staging area takes 32 KiB in a round. */
constexpr size_t heap_bytes = 1 << 20, room = 320 << 10;
static char *heap_dest, *heap_source, *own_dest, *own_source;
static cudaStream_t stream;
static int me, npes;

template <class T> static void upload(void *dest, const std::vector<T> &values)
{
    CHECK(!cudaMemcpyAsync(dest, values.data(), values.size() * sizeof(T), cudaMemcpyDefault,
                           stream));
    CHECK(!cudaStreamSynchronize(stream));
}

template <class T> static std::vector<T> download(const T *source, size_t count)
{
    std::vector<T> values(count);
    CHECK(!cudaMemcpyAsync(values.data(), source, count * sizeof(T), cudaMemcpyDefault, stream));
    CHECK(!cudaStreamSynchronize(stream));
    return values;
}

template <class Scope>
static __global__ void in_kernel(kind what, shmemx::team members, int *dest, const int *source,
                                 size_t count, int root)
{
    switch (what) {
    case ALLREDUCE: return shmemx::allreduce<Scope>(members, dest, source, count, SHMEMX_OP_SUM);
    case REDUCE_SCATTER:
        return shmemx::reduce_scatter<Scope>(members, dest, source, count, SHMEMX_OP_SUM);
    case ALLGATHER: return shmemx::allgather<Scope>(members, dest, source, count);
    case ALLTOALL: return shmemx::alltoall<Scope>(members, dest, source, count);
    case BROADCAST: return shmemx::broadcast<Scope>(members, dest, source, count, root);
    }
}

static void start(caller by, kind what, shmem_team_t team, int *dest, const int *source,
                  size_t count, int root)
{
    size_t bytes = count * sizeof(int);
    if (by != STREAM)
        CHECK(!shmemx::launch(by == GRID    ? in_kernel<shmemx::grid>
                              : by == BLOCK ? in_kernel<shmemx::block>
                                            : in_kernel<shmemx::warp>,
                              by == GRID ? 3 : 1, by == WARP ? 7 : 33, 0, stream, what,
                              shmemx_cuda_team(team), dest, source, count, root));
    else if (what == ALLREDUCE)
        shmemx_cuda_allreduce(team, dest, source, count, SHMEMX_TYPE_INT32, SHMEMX_OP_SUM, stream);
    else if (what == REDUCE_SCATTER)
        shmemx_cuda_reduce_scatter(team, dest, source, count, SHMEMX_TYPE_INT32, SHMEMX_OP_SUM,
                                   stream);
    else if (what == ALLGATHER)
        shmemx_cuda_allgather(team, dest, source, bytes, stream);
    else if (what == ALLTOALL)
        shmemx_cuda_alltoall(team, dest, source, bytes, stream);
    else
        shmemx_cuda_broadcast(team, dest, source, bytes, root, stream);
}

static int given(int member, size_t i) { return int(i * 7) + member * 1000003; }

static int expected(kind what, int rank, int size, size_t count, int root, size_t i)
{
    int total = 0;
    switch (what) {
    case ALLGATHER: return given(int(i / count), i % count);
    case ALLTOALL: return given(int(i / count), size_t(rank) * count + i % count);
    case BROADCAST: return given(root, i);
    default:
        for (int member = 0; member < size; member++)
            total += given(member, what == ALLREDUCE ? i : size_t(rank) * count + i);
        return total;
    }
}

/* The hosts do not meet here, so each call must itself wait for the members that are late. */
static void test_one(caller by, kind what, memory where, shmem_team_t team, size_t count)
{
    int rank = shmem_team_my_pe(team), size = shmem_team_n_pes(team), root = int(count) % size;
    size_t all = count * size_t(size), own = count * size_t(rank);
    size_t dest_count = what == ALLGATHER || what == ALLTOALL ? all : count;
    size_t source_count = what == REDUCE_SCATTER || what == ALLTOALL ? all : count;
    auto *dest =
        reinterpret_cast<int *>(where == PRIVATE || where == PRIVATE_DEST ? own_dest : heap_dest);
    auto *source = reinterpret_cast<int *>(where == PRIVATE ? own_source : heap_source);
    if (where == SHIFTED)
        dest += rank, source += size - rank;
    bool shares = where == IN_PLACE && what != ALLTOALL;
    if (shares && what == REDUCE_SCATTER)
        dest = source + own;
    else if (shares)
        source = dest + (what == ALLGATHER ? own : 0);

    upload(dest, std::vector<int>(dest_count + 1, -1));
    std::vector<int> values(source_count);
    for (size_t i = 0; i < source_count; i++)
        values[i] = given(rank, i);
    upload(source, values);
    int beyond = download(dest + dest_count, 1)[0];
    start(by, what, team, dest, what == BROADCAST && rank != root ? nullptr : source, count, root);
    std::vector<int> got = download(dest, dest_count + 1);
    for (size_t i = 0; i < dest_count; i++)
        CHECK_EQUAL(got[i], expected(what, rank, size, count, root, i));
    CHECK_EQUAL(got[dest_count], beyond);
    CHECK(shares || download(source, source_count) == values);
}

static void test_shapes()
{
    const size_t counts[] = {1, 67, 0, 260, 15, 1001, 4};
    int turn = 0;
    for (int what = ALLREDUCE; what <= BROADCAST; what++) {
        /* Members may also differ in who makes the call. */
        for (int where = 0; where < MEMORIES; where++, turn++)
            test_one(caller((turn + me * (turn % 2)) % CALLERS), kind(what), memory(where),
                     SHMEM_TEAM_WORLD, counts[turn % 7]);
        /* Several blocks, three rounds, and a broadcast in slices. */
        size_t count =
            (what == BROADCAST ? 65600 : 17000 / size_t(what == ALLREDUCE ? 1 : npes)) + 1;
        test_one(STREAM, kind(what), SYMMETRIC, SHMEM_TEAM_WORLD, count);
        test_one(what % 2 ? STREAM : GRID, kind(what), PRIVATE, SHMEM_TEAM_WORLD, count);
    }
}

/* Every other PE, backwards, between calls of all. */
static void test_teams()
{
    std::vector<int> pes;
    for (int pe = npes - 1; pe >= 0; pe--)
        if (pe % 2 == me % 2)
            pes.push_back(pe);
    shmem_team_t team;
    CHECK(!shmemx_team_create(SHMEM_TEAM_WORLD, pes.data(), int(pes.size()), &team));
    for (int what = ALLREDUCE; what <= BROADCAST; what++)
        test_one(STREAM, kind(what), what % 2 ? SYMMETRIC : PRIVATE, team, 33);
    test_one(BLOCK, ALLTOALL, PRIVATE, SHMEM_TEAM_WORLD, 33);
    shmem_team_destroy(team);
}

/* The host's allreduce is the model. The values are exact in any order. */
template <class T>
static void test_type(shmemx_type_t type, std::vector<shmemx_op_t> ops, size_t parts = 1)
{
    constexpr size_t count = 38;
    std::vector<T> values(count), model(count);
    for (size_t i = 0; i < count; i++)
        values[i] = T(int((i * 5 + size_t(me) * 3) % 7) - 3);
    if constexpr (!std::is_integral_v<T>) {
        values[0] = T(me % 2 ? -0.0F : 0.0F);
        values[count - 1] = values[1] = T(me == npes / 2 ? NAN : 1.0F);
    }
    upload(heap_source, values);
    for (shmemx_op_t op : ops) {
        shmemx_cuda_allreduce(SHMEM_TEAM_WORLD, heap_dest, heap_source, count / parts, type, op,
                              stream);
        std::vector<T> got = download(reinterpret_cast<T *>(heap_dest), count);
        CHECK(!shmemx_team_allreduce(SHMEM_TEAM_WORLD, model.data(), values.data(), count / parts,
                                     type, op, nullptr));
        for (size_t i = 0; i < count; i++)
            CHECK(std::isnan(float(model[i]))
                      ? std::isnan(float(got[i]))
                      : float(got[i]) == float(model[i]) &&
                            std::signbit(float(got[i])) == std::signbit(float(model[i])));
    }
}

static void test_types()
{
    const std::vector<shmemx_op_t> real{SHMEMX_OP_SUM, SHMEMX_OP_PROD, SHMEMX_OP_MIN, SHMEMX_OP_MAX,
                                        SHMEMX_OP_AVG};
    test_type<int8_t>(SHMEMX_TYPE_INT8, {SHMEMX_OP_MIN, SHMEMX_OP_PROD});
    test_type<int16_t>(SHMEMX_TYPE_INT16, {SHMEMX_OP_MAX});
    test_type<int32_t>(SHMEMX_TYPE_INT32, {SHMEMX_OP_MIN, SHMEMX_OP_AND});
    test_type<int64_t>(SHMEMX_TYPE_INT64, {SHMEMX_OP_MAX, SHMEMX_OP_XOR});
    test_type<uint8_t>(SHMEMX_TYPE_UINT8, {SHMEMX_OP_MIN, SHMEMX_OP_OR});
    test_type<uint16_t>(SHMEMX_TYPE_UINT16, {SHMEMX_OP_MAX});
    test_type<uint32_t>(SHMEMX_TYPE_UINT32, {SHMEMX_OP_MIN});
    test_type<uint64_t>(SHMEMX_TYPE_UINT64, {SHMEMX_OP_MAX, SHMEMX_OP_SUM});
    test_type<float>(SHMEMX_TYPE_FLOAT, real);
    test_type<double>(SHMEMX_TYPE_DOUBLE, {SHMEMX_OP_MIN, SHMEMX_OP_AVG});
    test_type<__half>(SHMEMX_TYPE_HALF, {SHMEMX_OP_MAX, SHMEMX_OP_AVG});
    test_type<__nv_bfloat16>(SHMEMX_TYPE_BFLOAT16, {SHMEMX_OP_PROD});
    test_type<float>(SHMEMX_TYPE_COMPLEX_FLOAT, {SHMEMX_OP_SUM}, 2);
    test_type<double>(SHMEMX_TYPE_COMPLEX_DOUBLE, {SHMEMX_OP_SUM}, 2);
}

template <class T> static __global__ void sum_in_kernel(T *values, size_t count)
{
    shmemx::sum(shmemx::world(), values, values, count);
}

/* Adding 1 to `large` changes nothing in T, but adding 2 does. */
template <class T> static void test_rounds_once(shmemx_type_t type, float large)
{
    constexpr size_t count = 19;
    auto *values = reinterpret_cast<T *>(heap_dest);
    for (bool on_stream : {true, false}) {
        upload(values, std::vector<T>(count, T(me ? 1.0F : large)));
        if (on_stream)
            shmemx_cuda_allreduce(SHMEM_TEAM_WORLD, values, values, count, type, SHMEMX_OP_SUM,
                                  stream);
        else
            CHECK(!shmemx::launch(sum_in_kernel<T>, 1, 5, 0, stream, values, count));
        for (T got : download(values, count))
            CHECK(float(got) == float(T(large + float(npes - 1))));
    }
}

struct triple {
    int x, y, z;
    __device__ triple operator+(triple other) const
    {
        return {x + other.x, y + other.y, z + other.z};
    }
};

/* A type of the program's own, of an odd size, in shared memory. */
static __global__ void sum_triples(int *got)
{
    __shared__ triple values[20];
    values[threadIdx.x] = {1, shmemx::my_pe(), int(threadIdx.x)};
    shmemx::sum(shmemx::world(), values, values, 20);
    if (threadIdx.x == 0)
        got[0] = values[19].x, got[1] = values[19].y, got[2] = values[19].z;
}

static void test_own_type()
{
    auto *got = reinterpret_cast<int *>(own_dest);
    CHECK(!shmemx::launch(sum_triples, 1, 20, 0, stream, got));
    CHECK((download(got, 3) == std::vector<int>{npes, npes * (npes - 1) / 2, 19 * npes}));
}

/* Every call on a stream, each feeding the next. A replay multiplies the result by `growth`. */
static void test_graph(unsigned replays)
{
    auto *flag = reinterpret_cast<uint64_t *>(heap_dest), *inbox = flag + 1, *all = flag + 2;
    auto *value = reinterpret_cast<uint64_t *>(own_source), *parts = value + 1;
    shmem_team_t world = SHMEM_TEAM_WORLD;
    upload(flag, std::vector<uint64_t>{0});
    upload(value, std::vector<uint64_t>{1});
    settle();
    CHECK(!cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    shmemx_cuda_putmem(inbox, value, 8, next_pe(), stream);
    shmemx_cuda_signal(flag, 1, SHMEM_SIGNAL_ADD, next_pe(), stream);
    shmemx_cuda_signal_wait_until(flag, SHMEM_CMP_EQ, 1, stream);
    shmemx_cuda_signal(flag, 0, SHMEM_SIGNAL_SET, me, stream);
    shmemx_cuda_notify_record(3, stream);
    shmemx_cuda_notify_wait(3, 0, stream);
    shmemx_cuda_allgather(world, all, inbox, 8, stream);
    shmemx_cuda_alltoall(world, parts, all, 8, stream);
    shmemx_cuda_reduce_scatter(world, value, parts, 1, SHMEMX_TYPE_UINT64, SHMEMX_OP_SUM, stream);
    shmemx_cuda_allreduce(world, value, value, 1, SHMEMX_TYPE_UINT64, SHMEMX_OP_SUM, stream);
    shmemx_cuda_broadcast(world, inbox, value, 8, npes - 1, stream);
    shmemx_cuda_getmem(value, inbox, 8, previous_pe(), stream);
    shmemx_cuda_barrier(world, stream);
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    CHECK(!cudaStreamEndCapture(stream, &graph) && !cudaGraphInstantiate(&replay, graph, 0));
    CHECK_EQUAL(download(value, 1)[0], 1);
    uint64_t growth = uint64_t(npes) * uint64_t(npes), wanted = 0;
    for (unsigned i = 0; i < replays; i++) {
        if (i % 4 == 0)
            upload(value, std::vector<uint64_t>{wanted = i + 1});
        CHECK(!cudaGraphLaunch(replay, stream));
        wanted *= growth;
        if (i % 4 == 3)
            CHECK_EQUAL(download(value, 1)[0], wanted);
    }
    CHECK(!shmemx_cuda_synchronize(stream));
    CHECK(!cudaGraphExecDestroy(replay) && !cudaGraphDestroy(graph));
}

static void make_mistake(int number)
{
    shmem_team_t world = SHMEM_TEAM_WORLD;
    auto reduce = [=](void *dest, size_t count, shmemx_type_t type, shmemx_op_t op) {
        shmemx_cuda_allreduce(world, dest, heap_source, count, type, op, stream);
    };
    char pageable[32];
    /* This leaves a signature that fits the others' next call. */
    if (number == 13)
        reduce(heap_dest, 4, SHMEMX_TYPE_FLOAT, SHMEMX_OP_SUM);
    switch (me == npes - 1 ? number : -1) {
    case 0: reduce(heap_dest, 5, SHMEMX_TYPE_FLOAT, SHMEMX_OP_SUM); break;
    case 1: reduce(heap_dest, 4, SHMEMX_TYPE_INT32, SHMEMX_OP_SUM); break;
    case 2: shmemx_cuda_broadcast(world, heap_dest, heap_dest, 16, 0, stream); break;
    case 3: reduce(heap_dest, 4, SHMEMX_TYPE_FLOAT, SHMEMX_OP_XOR); break;
    case 4: reduce(heap_dest, 4, SHMEMX_TYPE_LONG_DOUBLE, SHMEMX_OP_SUM); break;
    case 5: reduce(heap_dest, 4, SHMEMX_TYPE_COMPLEX_FLOAT, SHMEMX_OP_PROD); break;
    case 6: reduce(heap_dest + 2, 4, SHMEMX_TYPE_FLOAT, SHMEMX_OP_SUM); break;
    case 7: reduce(heap_source + 4, 4, SHMEMX_TYPE_FLOAT, SHMEMX_OP_SUM); break;
    case 8: reduce(own_dest, SIZE_MAX / 2, SHMEMX_TYPE_FLOAT, SHMEMX_OP_SUM); break;
    case 9: shmemx_cuda_alltoall(world, heap_dest, pageable, 4, stream); break;
    case 10: shmemx_cuda_allgather(world, heap_dest + room - 4, own_source, 4, stream); break;
    case 11: shmemx_cuda_broadcast(world, heap_dest, heap_dest, 4, npes, stream); break;
    case 12:
        start(BLOCK, BROADCAST, world, reinterpret_cast<int *>(heap_dest), nullptr, 4, -1);
        break;
    case 13: shmemx_cuda_barrier(world, stream), shmemx_cuda_barrier(world, stream); break;
    default: reduce(heap_dest, 4, SHMEMX_TYPE_FLOAT, SHMEMX_OP_SUM);
    }
    settle();
    CHECK(!"the mistake was noticed");
}

int main(int argc, char **argv)
{
    shmem_init();
    if (shmemx_cuda_init(SHMEMX_CUDA_ANY_DEVICE, heap_bytes))
        return EXIT_FAILURE;
    me = shmem_my_pe(), npes = shmem_n_pes();
    heap_dest = static_cast<char *>(shmemx_cuda_malloc(room));
    heap_source = static_cast<char *>(shmemx_cuda_malloc(room));
    CHECK(!cudaMalloc(&own_dest, room) && !cudaMalloc(&own_source, room));
    CHECK(!cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    if (argc > 1)
        make_mistake(int(strtol(argv[1], nullptr, 10)));
    test_shapes();
    test_teams();
    test_types();
    test_rounds_once<__half>(SHMEMX_TYPE_HALF, 2048);
    test_rounds_once<__nv_bfloat16>(SHMEMX_TYPE_BFLOAT16, 256);
    test_own_type();
    const char *replays = getenv("GRAPH_REPLAYS");
    test_graph(replays ? unsigned(strtoul(replays, nullptr, 10)) : 8);
    shmem_finalize();
}
