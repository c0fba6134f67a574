/* A correct program in which each fence of the device headers matters. `fences` takes them out. */
#include <aclshmem.hpp>

#include "../gpu/support.cuh"

using namespace shmemx;

constexpr unsigned blocks = 3;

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
    /* The next barrier counts on this. The checker would not see that an atomic is stale. */
    EXPECT(ISOMEM_CUDA_JOB->control->blocks_arrived == 0);
}

/* ---- The checker does not see the host. So below, a job's pinned records lie in GPU memory, and a
 * block plays the library's thread. Each block has a role, and `data` must pass between them. ----
 */

using detail::load;
using detail::store;

struct mock {
    isomem_cuda_view view;
    isomem_cuda_control control;
    isomem_cuda_peer peer;
    isomem_cuda_fault fault;
    isomem_cuda_inbox inbox;
    isomem_ring ring;
    isomem_ring_producers producers;
    isomem_ring_totals totals;
    int status, data, copy, flag;
};

static __global__ void connect(unsigned *, mock *m)
{
    m->peer.heap = reinterpret_cast<char *>(m);
    m->view.npes = 1, m->view.peers = &m->peer, m->view.control = &m->control;
    m->view.fault = &m->fault, m->view.status = &m->status, m->view.inbox = &m->inbox;
    m->view.rings = {1, 0, &m->ring, nullptr, &m->producers, &m->totals};
}

template <class Word> static __device__ void release(Word *word)
{
    __threadfence_system();
    store(word, 1);
}

template <class Word> static __device__ void acquire(const Word *word)
{
    while (!load(word)) {}
    __threadfence_system();
}

/* Both the proxy and another thread's quiet see what came before a request. */
static __global__ void posts(unsigned *failed, mock *m)
{
    if (blockIdx.x == 0)
        m->data = 7, isomem_ring_post(&m->view.rings, 0, 0, false);
    if (blockIdx.x == 1)
        acquire(&m->ring.posted[0]);
    while (blockIdx.x == 2 && !isomem_rings_busy(&m->view.rings)) {}
    EXPECT(m->data == 7);
}

/* The last block knows of the answer only from the count that the second has copied. */
static __global__ void answers(unsigned *failed, mock *m)
{
    if (blockIdx.x == 0)
        m->data = 7, release(&m->ring.completed);
    while (blockIdx.x == 1 && !isomem_ring_has_completed(&m->view.rings, 0, 1)) {}
    if (blockIdx.x == 2) {
        while (!load(&m->producers.completed)) {}
        detail::await_completion(&m->view, 0, 1);
        EXPECT(m->data == 7);
    }
}

static __global__ void reuses_a_slot(unsigned *failed, mock *m)
{
    if (blockIdx.x == 0) {
        store(&m->ring.completed, 1);
        EXPECT(m->data == 0);
        isomem_ring_release(&m->view.rings, 0, 0);
    } else if (blockIdx.x == 1) {
        detail::await_slot(&m->view, 0, ISOMEM_RING_SLOTS);
        m->data = 7;
    }
}

/* A quiet that finds the rings settled relies on what an earlier one has seen. */
static __global__ void settles(unsigned *failed, mock *m)
{
    if (blockIdx.x == 0)
        m->data = 7, isomem_rings_settle(&m->view.rings, 1);
    else
        acquire(&m->totals.completed);
    EXPECT(m->data == 7);
}

/* The last block to come to a barrier must see the others' requests, before any other fence. */
static __global__ void arrives(unsigned *failed, mock *m)
{
    if (blockIdx.x == 0)
        m->data = 7, release(&m->flag);
    while (!load(&m->flag)) {}
    detail::arrive_by_ring(&m->view, {0, 1, 1});
    EXPECT(m->data == 7);
}

static __global__ void reports(unsigned *failed, mock *m)
{
    if (blockIdx.x == 0)
        detail::expire(&m->view, ISOMEM_CUDA_BARRIER_EXPIRED, "call", 7);
    if (blockIdx.x == 1) {
        acquire(&m->fault.kind);
        EXPECT(m->fault.pe == 7);
        store(&m->status, -1);
    }
}

static __global__ void serves(unsigned *failed, mock *m)
{
    if (blockIdx.x == 0) {
        m->data = 7;
        m->inbox.errands[0] = {reinterpret_cast<char *>(&m->copy),
                               reinterpret_cast<char *>(&m->data),
                               0,
                               0,
                               sizeof(int),
                               ISOMEM_RING_PUT};
        release(&m->inbox.offered);
        acquire(&m->inbox.served[0]);
        EXPECT(m->copy == 7);
    }
    while (!load(&m->inbox.served[0]))
        detail::make_progress(&m->view);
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
    for (auto kernel : {posts, answers, reuses_a_slot, settles, arrives, reports, serves}) {
        gpu_array<mock> fresh(1);
        run(connect, 1, 1, fresh.data);
        run(kernel, blocks, 1, fresh.data);
    }
    return aclshmem_finalize();
}
