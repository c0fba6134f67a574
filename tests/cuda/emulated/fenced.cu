/* A correct program in which the fences of the device headers matter. `fences` takes them out. */
#include <aclshmem.hpp>

#include "../gpu/support.cuh"

using namespace shmemx;

/* The first and the last block share a ring. */
constexpr unsigned blocks = 9, rounds = 2 * ISOMEM_RING_SLOTS;

struct area {
    int own[blocks], inbox[blocks], copy[blocks];
    uint64_t flag;
};

static __global__ void signals(unsigned *failed, area *a, int how)
{
    int peer = 1 - my_pe();
    put_signal(a->inbox, &peer, 1, &a->flag, 1, SHMEM_SIGNAL_SET, peer);
    if (how == 0)
        wait_until(&a->flag, SHMEM_CMP_EQ, 1);
    while (how == 1 && !test(&a->flag, SHMEM_CMP_EQ, 1)) {}
    while (how == 2 && !aclshmem_uint64_atomic_fetch(&a->flag, my_pe())) {}
    EXPECT(a->inbox[0] == my_pe());
}

template <class Scope> static __global__ void barriers(unsigned *failed, area *a)
{
    unsigned me = blockIdx.x, next = (me + 1) % gridDim.x;
    int peer = 1 - my_pe();
    a->own[me] = 7;
    put(a->inbox + me, a->own + me, 1, peer);
    barrier<Scope>();
    get(a->copy + me, a->own + next, 1, peer);
    EXPECT(a->own[next] == 7 && a->inbox[next] == 7 && a->copy[me] == 7);
}

/* The blocks use each other's slots again. */
static __global__ void rings(unsigned *failed, area *a, bool gets)
{
    unsigned me = blockIdx.x;
    for (unsigned round = 0; me % (blocks - 1) == 0 && round < rounds; round++)
        if (gets)
            get(a->copy + me, a->own + me, 1, 1 - my_pe());
        else
            put(a->inbox + me, a->own + me, 1, 1 - my_pe());
    EXPECT(a->copy[me] == 0);
}

template <class Kernel, class... Arguments>
static void on_new_area(Kernel kernel, unsigned count, Arguments... arguments)
{
    gpu_array<area> fresh(1);
    run(kernel, count, 1, fresh.data, arguments...);
}

int main()
{
    aclshmemx_init_attr_t attr{};
    attr.local_mem_size = 1 << 20;
    CHECK(!aclshmemx_init_attr(ACLSHMEMX_INIT_WITH_DEFAULT, &attr));
    for (int how = 0; how < 3; how++)
        on_new_area(signals, 1, how);
    on_new_area(barriers<block>, 1);
    on_new_area(barriers<grid>, blocks);
    on_new_area(rings, blocks, false);
    on_new_area(rings, blocks, true);
    aclshmem_finalize();
}
