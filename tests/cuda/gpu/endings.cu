/* Hard ways for a kernel's work to end, mostly on two machines. The argument names one. */
#include "support.cuh"

#include <csignal>
#include <cstring>
#include <shmemx.h>
#include <string>
#include <sys/mman.h>
#include <unistd.h>

using namespace shmemx;

/* Many times what a ring holds. */
constexpr unsigned numbers = 20 * ISOMEM_RING_SLOTS;

/* It leaves its requests behind, with no quiet. */
static __global__ void flood(unsigned *dest)
{
    for (auto i = unsigned(grid::rank()); i < numbers; i += unsigned(grid::size()))
        p(dest + i, i + 1, 1);
}

/* The blocks end up in each kind of wait: for a slot, an answer, a word, and a barrier. */
static __global__ void need_pe_1(unsigned *dest, uint64_t *word, int *statuses)
{
    unsigned index = grid::block_index();
    for (unsigned round = 0; index < 2 && !instance_status(); round++)
        if (index == 0)
            put<block>(dest, dest, numbers, 1);
        else
            atomic_add(word, 1, 1);
    if (index == 2)
        wait_until<block>(word, SHMEM_CMP_EQ, UINT64_MAX);
    barrier<grid>();
    sum<grid>(world(), dest + numbers, dest + numbers, numbers);
    statuses[index] = instance_status();
}

static cudaStream_t beside()
{
    cudaStream_t stream;
    CHECK(!cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

static void check_numbers(const unsigned *got)
{
    for (unsigned i = 0; i < numbers; i++)
        CHECK_EQUAL(got[i], i + 1);
}

/* PE 1 is stopped, proxy and all, while PE 0's kernel fills its ring. */
static void full_ring()
{
    static pid_t pid;
    pid = getpid();
    gpu_array<unsigned> dest(numbers);
    if (shmem_my_pe() == 0) {
        pid_t theirs = shmem_int_g(&pid, 1);
        cudaStream_t stream = beside();
        CHECK(!kill(theirs, SIGSTOP) && !launch(flood, 1, 40, 0, stream, dest.data));
        usleep(200'000);
        CHECK(!kill(theirs, SIGCONT) && !cudaStreamSynchronize(stream) &&
              !cudaStreamDestroy(stream));
    }
    std::vector<unsigned> got = dest.read();
    if (shmem_my_pe() == 1)
        check_numbers(got.data());
}

/* PE 1 is in finalize before PE 0's kernel has started. A copy of its heap outlives that. */
static void finalize_in_flight()
{
    auto *dest = static_cast<unsigned *>(shmemx_cuda_malloc_host(numbers * sizeof(unsigned)));
    CHECK(dest);
    bool receives = shmem_my_pe() == 1;
    void *kept = mremap(dest, 0, numbers * sizeof *dest, MREMAP_MAYMOVE);
    CHECK(kept != MAP_FAILED);
    cudaStream_t stream = beside();
    usleep(receives ? 0 : 100'000);
    CHECK(receives || !launch(flood, 2, 40, 0, stream, dest));
    shmem_finalize();
    CHECK(!cudaStreamDestroy(stream));
    if (receives)
        check_numbers(static_cast<unsigned *>(kept));
}

/* PE 1 dies, or only stops, under PE 0's kernel. If errors are returned the kernel must end. */
static void lose_pe(int signal, int expected)
{
    static pid_t pid;
    pid = getpid();
    auto *dest = static_cast<unsigned *>(shmemx_cuda_malloc(2 * sizeof(unsigned) * numbers));
    auto *word = static_cast<uint64_t *>(shmemx_cuda_malloc(sizeof(uint64_t)));
    auto *statuses = static_cast<int *>(shmemx_cuda_malloc(4 * sizeof(int)));
    CHECK(!cudaMemset(word, 0, sizeof *word));
    settle();
    if (shmem_my_pe() == 1) {
        shmem_uint64_wait_until(word, SHMEM_CMP_GT, 10);
        raise(signal);
    }
    pid_t theirs = shmem_int_g(&pid, 1);
    int got[4];
    CHECK(!launch(need_pe_1, 4, 1, 0, nullptr, dest, word, statuses) && !cudaDeviceSynchronize());
    CHECK(!cudaMemcpy(got, statuses, sizeof got, cudaMemcpyDefault));
    for (int status : got)
        CHECK_EQUAL(status, expected);
    if (signal == SIGSTOP)
        kill(theirs, SIGKILL);

    /* The GPU is still good for the survivor's next instance. */
    CHECK(!shmemx_instance_shrink() && !shmemx_cuda_init(SHMEMX_CUDA_ANY_DEVICE, 1 << 20));
    puts("the kernel ended");
    shmem_finalize();
}

/* Only PE 1 is wrong, and both must hear of it. The buffer is large enough for several blocks. */
static void spoil_collective(const std::string &name)
{
    constexpr size_t bytes = 100'000;
    auto *data = static_cast<char *>(shmemx_cuda_malloc(bytes + 1));
    int wrong = shmem_my_pe();
    /* An earlier failure could reach PE 0 while it is still allocating. */
    static int allocated;
    if (wrong)
        shmem_int_wait_until(&allocated, SHMEM_CMP_EQ, 1);
    else
        shmem_int_atomic_set(&allocated, 1, 1);
    shmemx_cuda_broadcast(SHMEM_TEAM_WORLD, data + (name == "returns_overlap" ? wrong : 0), data,
                          bytes - size_t(name == "returns_mismatch" ? wrong : 0),
                          name == "returns_root" ? 1 + wrong : 1, nullptr);
    CHECK(!cudaDeviceSynchronize());
    CHECK_EQUAL(shmemx_instance_status(), name == "returns_mismatch" ? -EPROTO : -EINVAL);
    shmem_finalize();
}

int main(int, char **argv)
{
    std::string name = argv[1];
    shmemx_init_attr_t attr{};
    bool spoils = name.rfind("returns", 0) == 0;
    attr.flags = spoils || name == "lost" || name == "lost_neighbour" || name == "stuck"
                     ? SHMEMX_INIT_RETURN_ERRORS
                     : 0;
    if (shmemx_init_attr(&attr) || shmemx_cuda_init(SHMEMX_CUDA_ANY_DEVICE, 1 << 20))
        return EXIT_FAILURE;
    if (name == "full_ring") {
        full_ring();
        shmem_finalize();
    } else if (name == "finalize") {
        finalize_in_flight();
    } else if (spoils) {
        spoil_collective(name);
    } else if (name.rfind("lost", 0) == 0) {
        lose_pe(SIGKILL, -ESRCH);
    } else {
        lose_pe(SIGSTOP, -ETIME);
    }
}
