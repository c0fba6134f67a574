/* Every call of <shmemx_cuda.cuh>, with its values checked. An argument shortens the longest
 * copies. */
#include "support.cuh"

#include <dlfcn.h>

using namespace shmemx;

/* The emulated GPU is slow, and shows no more with more. */
#ifdef __NVCC__
constexpr unsigned rounds = 100, atomic_threads = 64;
#else
constexpr unsigned rounds = 12, atomic_threads = 10;
#endif

/* A full warp and a short one, in more than one dimension. */
static const dim3 odd_threads(5, 3, 3);

static ISOMEM_DEVICE int next() { return (my_pe() + 1) % n_pes(); }
static ISOMEM_DEVICE int previous() { return (my_pe() + n_pes() - 1) % n_pes(); }
static __host__ __device__ uint8_t pattern(int pe, size_t i)
{
    return uint8_t((i * 7 + pe * 31) % 251 + 1);
}

/* Case i has a slot of its own. Together they have every pair of alignments, and many lengths. */
constexpr unsigned cases = 256, slot = 8192;
static __host__ __device__ size_t case_dest(unsigned i) { return size_t{i} * slot + i % 16; }
static __host__ __device__ size_t case_source(unsigned i) { return i / 16; }
static __host__ __device__ size_t case_bytes(unsigned i) { return i * 37 % (i % 3 ? 90 : 8000); }

template <class Scope>
static __global__ void copy_cases(unsigned *, uint8_t *dest, const uint8_t *source, unsigned count,
                                  bool gets)
{
    size_t first = 0, step = 1;
    if (std::is_same_v<Scope, thread>)
        first = grid::rank(), step = grid::size();
    if (std::is_same_v<Scope, warp>)
        first = grid::block_index() * 2 + block::rank() / 32, step = grid::blocks() * 2;
    if (std::is_same_v<Scope, block>)
        first = grid::block_index(), step = grid::blocks();
    for (auto i = unsigned(first); i < count; i += unsigned(step))
        if (gets)
            get<Scope>(dest + case_dest(i), source + case_source(i), case_bytes(i), previous());
        else
            put<Scope>(dest + case_dest(i), source + case_source(i), case_bytes(i), next());
}

template <class Scope> static void test_copies()
{
    std::vector<uint8_t> values(slot), expected(size_t{cases} * slot);
    for (size_t i = 0; i < slot; i++)
        values[i] = pattern(shmem_my_pe(), i);
    /* Towards another machine each case takes a round trip, and only the local alignment matters.
     */
    unsigned count = shmem_team_n_pes(SHMEM_TEAM_SHARED) < shmem_n_pes() ? 40 : cases;
    for (unsigned i = 0; i < count; i++)
        for (size_t j = 0; j < case_bytes(i); j++)
            expected[case_dest(i) + j] = pattern(previous_pe(), case_source(i) + j);
    gpu_array<uint8_t> source(values);
    for (bool gets : {false, true}) {
        gpu_array<uint8_t> dest(expected.size());
        run(copy_cases<Scope>, dim3(1, 3), odd_threads, dest.data, source.data, count, gets);
        CHECK(dest.read() == expected);
    }
}

static __global__ void elements(unsigned *failed, double *numbers, int16_t *small)
{
    int elsewhere = 0;
    EXPECT(ptr(numbers, my_pe()) == numbers && !ptr(numbers, n_pes()) && !ptr(&elsewhere, 0));
    p(numbers, my_pe() + 0.5, next());
    if (double *theirs = ptr(numbers, next()))
        theirs[1] = my_pe();
    else
        p(numbers + 1, my_pe(), next());
    p(small + 5, -3, next());
    int16_t own[3] = {1, 2, int16_t(my_pe())};
    put(small + 1, own, 3, next());
    put(small, nullptr, 0, next());
    fence();
    barrier();
    EXPECT(numbers[0] == previous() + 0.5 && numbers[1] == previous());
    EXPECT(g(numbers, next()) == my_pe() + 0.5);
    EXPECT(small[0] == 0 && small[1] == 1 && small[3] == previous() && small[4] == 0);
    EXPECT(g(small + 5, next()) == -3 && small[6] == 0 && !instance_status());
}

template <class T> static ISOMEM_DEVICE void each_atomic(unsigned *failed, T *word)
{
    atomic_set(word, 12, next());
    EXPECT(atomic_add(word, T(-2), next()) == 12 && atomic_or(word, 5, next()) == 10);
    EXPECT(atomic_and(word, 6, next()) == 15 && atomic_xor(word, 3, next()) == 6);
    EXPECT(atomic_compare_swap(word, 4, 9, next()) == 5 &&
           atomic_compare_swap(word, 5, 8, next()) == 5);
    EXPECT(atomic_swap(word, T(-1), next()) == 8 && atomic_fetch(word, next()) == T(-1));
}

static __global__ void atomics(unsigned *failed, uint64_t *words, int *narrow, float *real,
                               unsigned *tickets)
{
    atomic_add(tickets + atomic_add(words, 1, 0), 1, 0);
    if (grid::rank() == 0) {
        each_atomic(failed, words + 1);
        each_atomic(failed, narrow);
        EXPECT(atomic_swap(real, 1.5F, next()) == 0 && atomic_fetch(real, next()) == 1.5F);
        EXPECT(g(narrow + 1, next()) == 0);
    }
}

static void test_atomics()
{
    gpu_array<uint64_t> words(2);
    gpu_array<int> narrow(2);
    gpu_array<float> real(1);
    gpu_array<unsigned> tickets(size_t(shmem_n_pes()) * 4 * atomic_threads);
    run(atomics, 4, atomic_threads, words.data, narrow.data, real.data, tickets.data);
    for (unsigned drawn : tickets.read())
        CHECK_EQUAL(drawn, shmem_my_pe() == 0);
}

/* The word starts as zero. Its type decides whether -1 is the least or the largest value. */
template <class T> static ISOMEM_DEVICE void min_and_max(unsigned *failed, T *word)
{
    constexpr bool is_signed = T(-1) < T(1);
    EXPECT(atomic_max(word, 5, next()) == 0 && atomic_min(word, T(-1), next()) == 5);
    EXPECT(atomic_max(word, T(-2), next()) == (is_signed ? T(-1) : 5));
    EXPECT(atomic_min(word, 3, next()) == (is_signed ? T(-1) : T(-2)));
    EXPECT(atomic_swap(word, 0, next()) == (is_signed ? T(-1) : 3));
}

template <class T> static ISOMEM_DEVICE void special_values(unsigned *failed, T *word)
{
    using bits = detail::bits_of<T>;
    auto of = [](bits pattern) { return detail::bit_cast<T>(pattern); };
    auto take = [=] { return detail::bit_cast<bits>(atomic_swap(word, 0, next())); };
    constexpr bits sign = bits{1} << (8 * sizeof(T) - 1), nan = sign - 1;
    atomic_min(word, of(sign), next());
    EXPECT(detail::bit_cast<bits>(atomic_max(word, 0, next())) == sign && take() == 0);
    atomic_min(word, of(nan), next());
    atomic_max(word, 1, next());
    atomic_min(word, -1, next());
    EXPECT(take() == nan);
    /* These are subnormal. */
    atomic_add(word, of(3), next());
    atomic_add(word, of(sign | 1), next());
    EXPECT(take() == 2);
}

static __global__ void arithmetic(unsigned *failed, int *narrow, uint64_t *wide, float *floats,
                                  double *doubles)
{
    int number = my_pe() * int(grid::size()) + int(grid::rank());
    atomic_add_nbi(floats + 1, 0.5F, 0);
    atomic_add_nbi(floats + 2, 0x1p-120F, 0);
    atomic_add(doubles + 1, 0.25, 0);
    atomic_max_nbi(doubles + 2, number, 0);
    atomic_min_nbi(narrow + 1, -number, 0);
    quiet();
    if (grid::rank() == 0) {
        min_and_max(failed, narrow);
        min_and_max(failed, wide);
        min_and_max(failed, floats);
        special_values(failed, floats);
        special_values(failed, doubles);
    }
}

static void test_arithmetic()
{
    gpu_array<int> narrow(2);
    gpu_array<uint64_t> wide(1);
    gpu_array<float> floats(3);
    gpu_array<double> doubles(3);
    run(arithmetic, 2, 5, narrow.data, wide.data, floats.data, doubles.data);
    int threads = 2 * 5 * shmem_n_pes();
    CHECK_EQUAL(shmem_g(floats.data + 1, 0), threads * 0.5);
    CHECK_EQUAL(shmem_g(floats.data + 2, 0), threads * 0x1p-120);
    CHECK_EQUAL(shmem_g(doubles.data + 1, 0), threads * 0.25);
    CHECK_EQUAL(shmem_g(doubles.data + 2, 0), threads - 1);
    CHECK_EQUAL(shmem_g(narrow.data + 1, 0), 1 - threads);
    settle();
}

/* Numbered payloads of varied size go round the ring. None may be stale when its signal comes. */
constexpr unsigned payload_most = 3000;

template <class Scope>
static __global__ void ring(unsigned *failed, unsigned *inbox, unsigned *outbox, uint64_t *signals,
                            int op)
{
    for (unsigned round = 1; round <= rounds; round++) {
        unsigned count = round * 977 % payload_most;
        for (unsigned i = Scope::rank(); i < count; i += Scope::size())
            outbox[i] = round * payload_most + i;
        wait_until<Scope>(signals + 1, SHMEM_CMP_EQ, round - 1);
        put_signal<Scope>(inbox, outbox, count, signals, op == SHMEM_SIGNAL_ADD ? 1 : round, op,
                          next());
        uint64_t seen = wait_until<Scope>(signals, SHMEM_CMP_GE, round);
        EXPECT(Scope::rank() || seen == round);
        EXPECT(test(signals, SHMEM_CMP_LE, round) && !test(signals, SHMEM_CMP_LT, round));
        EXPECT(test(signals, SHMEM_CMP_GT, round - 1) && !test(signals, SHMEM_CMP_NE, round));
        for (unsigned i = Scope::rank(); i < count; i += Scope::size())
            EXPECT(inbox[i] == round * payload_most + i);
        shmemx::signal<Scope>(signals + 1, round, SHMEM_SIGNAL_SET, previous());
    }
}

template <class Scope> static void test_ring(dim3 threads, int op)
{
    gpu_array<unsigned> inbox(payload_most), outbox(payload_most);
    gpu_array<uint64_t> signals(2);
    run(ring<Scope>, 1, threads, inbox.data, outbox.data, signals.data, op);
}

/* One thread is still in a call of its own when the first comes to the block's. */
static __global__ void straggler(unsigned *failed, int *numbers)
{
    if (block::rank() == block::size() - 1) {
        p(numbers, 7, next());
        EXPECT(g(numbers, next()) == 7);
        p(numbers, 8, next());
        quiet();
    }
    put<block>(numbers + 1, numbers + 2, 1, next());
}

constexpr size_t part = 301;

template <class Scope>
static __global__ void collectives(unsigned *failed, team members, int index, float *all,
                                   float *own)
{
    EXPECT(team_my_pe(members) == index && team_my_pe(world()) == my_pe());
    if (index < 0) {
        EXPECT(team_n_pes(members) == -1 && team_translate_pe(world(), 0, members) == -1);
        return;
    }
    EXPECT(team_translate_pe(members, index, world()) == my_pe());
    size_t size = team_n_pes(members);
    for (size_t round = 0; round < 4; round++) {
        float *mine = round % 2 ? all + index * part : own;
        for (size_t i = Scope::rank(); i < part; i += Scope::size())
            mine[i] = float(index * part + i + round);
        allgather<Scope>(members, all, mine, part);
        for (size_t i = Scope::rank(); i < size * part; i += Scope::size())
            EXPECT(all[i] == float(i + round));
        float *total = round % 2 ? all : own;
        sum<Scope>(members, total, all, round == 2 ? 1 : part);
        for (size_t i = Scope::rank(); i < (round == 2 ? 1 : part); i += Scope::size())
            EXPECT(total[i] == float(size * (i + round)));
        sum<Scope, float>(members, nullptr, nullptr, 0);
        allgather<Scope, float>(members, nullptr, nullptr, 0);
    }
}

static void test_collectives(int start, int stride, int size)
{
    shmem_team_t made;
    CHECK_EQUAL(shmem_team_split_strided(SHMEM_TEAM_WORLD, start, stride, size, nullptr, 0, &made),
                0);
    gpu_array<float> all(part * size_t(size)), own(part);
    team members = shmemx_cuda_team(made);
    run(collectives<block>, 1, odd_threads, members, shmem_team_my_pe(made), all.data, own.data);
    run(collectives<grid>, dim3(1, 1, 3), 40, members, shmem_team_my_pe(made), all.data, own.data);
    shmem_team_destroy(made);
}

/* Many elements, out of line, and through the freestanding calls. */
template <class Scope>
static __global__ void in_bulk(unsigned *, shmemx_cuda_view_t job, unsigned *sent,
                               unsigned *fetched, unsigned *own, size_t bulk)
{
    namespace device = shmemx_device;
    int next = (device::my_pe(job) + 1) % device::n_pes(job);
    device::put<Scope>(job, sent, own + 1, bulk - 1, next);
    device::barrier<Scope>(job, device::world(job));
    device::get<Scope>(job, fetched + 1, sent, bulk - 1, next);
    device::sum<Scope>(job, device::world(job), own, own, bulk);
}

template <class Scope> static void test_bulk(unsigned blocks, size_t bulk)
{
    auto me = unsigned(shmem_my_pe()), npes = unsigned(shmem_n_pes());
    std::vector<unsigned> values(bulk);
    for (unsigned i = 0; i < bulk; i++)
        values[i] = i + me;
    gpu_array<unsigned> own(values), sent(bulk), fetched(bulk);
    run(in_bulk<Scope>, blocks, 4, shmemx_cuda_view(), sent.data, fetched.data, own.data, bulk);
    std::vector<unsigned> back = fetched.read(), sums = own.read();
    for (unsigned i = 0; i < bulk; i++)
        CHECK(back[i] == (i ? i + me : 0) && sums[i] == npes * i + npes * (npes - 1) / 2);
}

static __global__ void produce(int *dest, int *source, size_t count)
{
    for (size_t i = block::rank(); i < count; i += block::size())
        source[i] = my_pe() + 100;
    put<block>(dest, source, count, next());
    notify_record<block>(7);
}

/* Nothing waits on the host until the end, so only the streams keep the order. */
static void test_streams()
{
    constexpr size_t count = 1 << 16, bytes = count * sizeof(int);
    gpu_array<int> made(count), first(count), second(count), third(count);
    gpu_array<uint64_t> flags(2);
    auto *on_host = static_cast<int *>(shmemx_cuda_malloc_host(bytes));
    cudaStream_t one{}, other{};
    CHECK(on_host && !cudaStreamCreate(&one) && !cudaStreamCreate(&other));

    CHECK_EQUAL(launch(produce, 1, 64, 0, one, first.data, made.data, count), 0);
    shmemx_cuda_notify_wait(7, 0, other);
    shmemx_cuda_signal(flags.data, 1, SHMEM_SIGNAL_ADD, next_pe(), other);
    shmemx_cuda_signal_wait_until(flags.data, SHMEM_CMP_EQ, 1, other);
    shmemx_cuda_putmem(second.data, first.data, bytes, previous_pe(), other);
    shmemx_cuda_notify_record(0, other);
    shmemx_cuda_notify_wait(0, 30, one);
    shmemx_cuda_barrier(SHMEM_TEAM_WORLD, one);
    shmemx_cuda_getmem(third.data, second.data, bytes, next_pe(), one);
    shmemx_cuda_putmem(on_host, third.data, bytes, next_pe(), one);
    shmemx_cuda_signal(flags.data + 1, 5, SHMEM_SIGNAL_SET, next_pe(), one);
    shmemx_cuda_signal_wait_until(flags.data + 1, SHMEM_CMP_GT, 4, one);
    CHECK_EQUAL(cudaStreamSynchronize(one), cudaSuccess);

    CHECK(std::vector<int>(on_host, on_host + count) ==
          std::vector<int>(count, shmem_my_pe() + 100));
    CHECK(!cudaStreamDestroy(one) && !cudaStreamDestroy(other));
    shmemx_cuda_free(on_host);
}

/* A shared object with kernels of its own, which comes after init and starts nothing. */
static void test_late_library()
{
    void *library = dlopen(LATE_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    CHECK(library);
    gpu_array<int> number(1);
    CHECK_EQUAL(reinterpret_cast<int (*)(int *)>(dlsym(library, "send_number"))(number.data), 0);
    CHECK_EQUAL(number.read()[0], previous_pe() + 1);
    CHECK_EQUAL(dlclose(library), 0);
}

static void test_elements()
{
    gpu_array<double> numbers(2);
    gpu_array<int16_t> small(7);
    run(elements, 1, 1, numbers.data, small.data);
    gpu_array<int> three(3);
    run(straggler, 1, 33, three.data);
    CHECK_EQUAL(launch(elements, 1 << 20, 256, 0, nullptr, nullptr, nullptr, nullptr), -E2BIG);
}

int main(int argc, char **argv)
{
    /* By default it is more than a ring holds. */
    size_t bulk = argc > 1 ? strtoul(argv[1], nullptr, 10) : 1'200'001;
    start_gpu();
    int npes = shmem_n_pes();
    test_elements();
    test_copies<thread>();
    test_copies<warp>();
    test_copies<block>();
    test_copies<grid>();
    test_atomics();
    test_arithmetic();
    test_ring<warp>(20, SHMEM_SIGNAL_ADD);
    test_ring<block>(odd_threads, SHMEM_SIGNAL_SET);
    test_collectives(0, 1, npes);
    test_collectives(npes - 1, -1, npes);
    test_collectives(npes - 1, -2, (npes + 1) / 2);
    test_bulk<block>(1, bulk);
    test_bulk<grid>(3, bulk);
    test_streams();
    test_late_library();
    shmem_finalize();
}
