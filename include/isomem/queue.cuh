/** A distributed queue for CUDA kernels. Any thread pushes and pops by itself, in its own GPU's
 * memory, and a collective call of the whole grid moves the batches. docs/queues.md has an example.
 * @file */
#ifndef ISOMEM_QUEUE_CUH
#define ISOMEM_QUEUE_CUH

#include <shmemx.h>
#include <shmemx_cuda.cuh>

/** The most items that a queue holds from one PE for one other.
 * @ingroup shmemx-queue_create */
#define SHMEMX_CUDA_QUEUE_CAPACITY_MAX (1 << 28)

namespace shmemx
{
namespace detail
{
/* What a PE knows of another member. A count may overshoot, since threads add before they look. */
struct queue_lane {
    unsigned pushed;          /* into the outbox for it */
    unsigned arrived, popped; /* of the inbox from it */
    unsigned has_room;        /* it has emptied its inbox from this PE */
    unsigned news;            /* its queue_news, as of the last finish */
};

enum queue_news : unsigned { queue_has_work = 1, queue_has_moved = 2 };
} // namespace detail

/* Kernels take it by value. Its fields are the library's. */
template <class T> struct queue {
    team members;
    int me;
    unsigned capacity;
    T *outboxes, *inboxes; /* by member */
    detail::queue_lane *lanes;
    unsigned *was_refused, *was_used; /* since the last finish */
};

/** @defgroup shmemx-queue_create Makes a queue for kernels
 *
 * The host sets `*made` to a queue for the team `members`, whose PEs are evenly spaced. Each member
 * has room for `capacity` items to each member, and as many from each. All PEs of the job make the
 * call, with the same type and capacity. One that is in no team gives SHMEM_TEAM_INVALID, and only
 * destroys the result.
 *
 * @return 0, or prints the reason and returns a negative errno.
 * @notes{queue.cuh}
 * @{ */
template <class T> static int queue_create(shmem_team_t members, size_t capacity, queue<T> *made)
{
    static_assert(std::is_trivially_copyable_v<T> && sizeof(T) <= 16384 && alignof(T) <= 256,
                  "an item is plain data of at most 16 KiB");
    const char *call = "shmemx::queue_create";
    if (!made)
        return isomem_cuda_complain(call, EINVAL, "the queue is a null pointer");
    *made = {};
    auto items = int64_t(capacity > SHMEMX_CUDA_QUEUE_CAPACITY_MAX ? 0 : capacity);
    auto size = int64_t(sizeof(T));
    int64_t most[] = {shmem_team_n_pes(members), items, -items, size, -size};
    if (int status = shmemx_team_allreduce(SHMEM_TEAM_WORLD, most, most, 5, SHMEMX_TYPE_INT64,
                                           SHMEMX_OP_MAX, nullptr))
        return status;
    if (most[0] < 1 || !most[2] || most[1] != -most[2] || most[3] != -most[4])
        return isomem_cuda_complain(call, EINVAL,
                                    "this PE gives a capacity of %zu and items of %zu bytes; give "
                                    "a team, and on all PEs one type and one capacity of 1 to %d",
                                    capacity, sizeof(T), SHMEMX_CUDA_QUEUE_CAPACITY_MAX);
    size_t count = size_t(most[0]), boxes = count * capacity;
    size_t head = (2 * sizeof(unsigned) + count * sizeof(detail::queue_lane) + 255) / 256 * 256;
    auto *words = static_cast<unsigned *>(shmemx_cuda_malloc(head + 2 * boxes * sizeof(T)));
    if (!words)
        return -ENOMEM;
    cudaError_t error = cudaMemset(words, 0, head);
    error = error ? error : cudaStreamSynchronize(nullptr);
    T *outboxes = reinterpret_cast<T *>(reinterpret_cast<char *>(words) + head);
    *made = {members == SHMEM_TEAM_INVALID ? team{} : shmemx_cuda_team(members),
             shmem_team_my_pe(members),
             unsigned(capacity),
             outboxes,
             outboxes + boxes,
             reinterpret_cast<detail::queue_lane *>(words + 2),
             words,
             words + 1};
    return error ? isomem_cuda_complain(call, EIO, "CUDA refuses: %s", cudaGetErrorString(error))
                 : 0;
}
/** @} */

/** @defgroup shmemx-queue_destroy Frees a queue for kernels
 *
 * All PEs of the job call this on the host. It waits for all work on every PE's GPU, and then frees
 * `q`.
 * @notes{queue.cuh}
 * @{ */
template <class T> static void queue_destroy(const queue<T> &q) { shmemx_cuda_free(q.was_refused); }
/** @} */

/** @defgroup shmemx-queue_push Sends an item to a PE, in a kernel
 *
 * Any thread may copy an `item` into `q` for the member `pe`. It travels in a later
 * shmemx::queue_finish().
 *
 * @return `true`. If there is no room before the next finish, it does nothing and returns false.
 * @notes{queue.cuh}
 * @{ */
template <class T>
ISOMEM_DEVICE bool queue_push(const queue<T> &q, const detail::same<T> &item, int pe)
{
    if (unsigned(pe) >= unsigned(q.members.size))
        detail::fail(ISOMEM_CUDA_JOB, ISOMEM_CUDA_BAD_PE, "shmemx::queue_push", pe, nullptr,
                     unsigned(q.members.size));
    unsigned *pushed = &q.lanes[pe].pushed;
    unsigned at = detail::load(pushed) < q.capacity ? atomicAdd(pushed, 1U) : q.capacity;
    if (at >= q.capacity) {
        detail::store(q.was_refused, 1U);
        return false;
    }
    q.outboxes[size_t(pe) * q.capacity + at] = item;
    return true;
}
/** @} */

/** @defgroup shmemx-queue_pop Takes an item that has arrived, in a kernel
 *
 * Any thread may move one item that an earlier shmemx::queue_finish() has brought from `q` to
 * `*item`.
 *
 * @return True, or false if there is none.
 * @notes{queue.cuh}
 * @{ */
template <class T> ISOMEM_DEVICE bool queue_pop(const queue<T> &q, T *item)
{
    unsigned size = unsigned(q.members.size);
    for (unsigned step = 0; step < size; step++) {
        unsigned from = (grid::block_index() + step) % size;
        detail::queue_lane &lane = q.lanes[from];
        unsigned arrived = lane.arrived;
        unsigned at = detail::load(&lane.popped) < arrived ? atomicAdd(&lane.popped, 1U) : arrived;
        if (at >= arrived)
            continue;
        if (!detail::load(q.was_used))
            detail::store(q.was_used, 1U);
        *item = q.inboxes[size_t(from) * q.capacity + at];
        return true;
    }
    return false;
}
/** @} */

namespace detail
{
template <class T> ISOMEM_DEVICE int queue_pe(const queue<T> &q, unsigned member)
{
    return q.members.start + int(member) * q.members.stride;
}

/* Tells each member whether it may send, and returns this PE's news. */
template <class T> ISOMEM_DEVICE unsigned queue_offer_room(const queue<T> &q)
{
    unsigned news = (*q.was_refused ? queue_has_work : 0U) | (*q.was_used ? queue_has_moved : 0U);
    for (unsigned member = 0; member < unsigned(q.members.size); member++) {
        const queue_lane &lane = q.lanes[member];
        bool is_empty = lane.popped >= lane.arrived;
        news |= lane.pushed || !is_empty ? queue_has_work : 0U;
        p(&q.lanes[q.me].has_room, unsigned(is_empty), queue_pe(q, member));
    }
    *q.was_refused = *q.was_used = 0;
    return news;
}

/* A block sends the batch for one member, if that has room. */
template <class T> ISOMEM_DEVICE void queue_send(const queue<T> &q, unsigned member)
{
    queue_lane &lane = q.lanes[member];
    unsigned count = !lane.has_room ? 0 : lane.pushed < q.capacity ? lane.pushed : q.capacity;
    if (!count)
        return;
    int pe = queue_pe(q, member);
    put<block>(q.inboxes + size_t(q.me) * q.capacity, q.outboxes + size_t(member) * q.capacity,
               count, pe, "shmemx::queue_finish");
    block::sync();
    if (block::rank() != 0)
        return;
    lane.pushed = 0;
    p(&q.lanes[q.me].arrived, count, pe);
    p(&q.lanes[q.me].popped, 0U, pe);
}
} // namespace detail

/** @defgroup shmemx-queue_finish Moves the batches of a queue, in a kernel
 *
 * The call moves the batches of `q` for which the targets have room. All threads of the grid make
 * it, on all members, in a kernel that shmemx::launch() has started.
 *
 * @return The same result to all:
 *
 * - 1 if some member has items to pop or to send, or was refused a push. Pop, push, and call again.
 * - 0 if the phase is over.
 * - -ENOSPC if no member has popped since the last call, and no batch can move. Nothing is lost.
 * - The error of an instance that has failed.
 * @notes{queue.cuh}
 * @{ */
template <class T> ISOMEM_DEVICE int queue_finish(const queue<T> &q)
{
    const char *call = "shmemx::queue_finish";
    unsigned size = unsigned(q.members.size), news = 0;
    bool leads = grid::rank() == 0;
    barrier<grid>(q.members, call);
    if (leads)
        news = detail::queue_offer_room(q);
    barrier<grid>(q.members, call);
    /* This comes before any batch leaves, since that changes the counts. */
    for (unsigned member = 0; leads && member < size; member++)
        news |= q.lanes[member].has_room && q.lanes[member].pushed ? detail::queue_has_moved : 0U;
    for (unsigned member = 0; leads && member < size; member++)
        p(&q.lanes[q.me].news, news, detail::queue_pe(q, member));
    barrier<grid>(q.members, call);
    for (unsigned member = 0; member < size; member++)
        news |= q.lanes[member].news;
    if (int status = detail::status(ISOMEM_CUDA_JOB, false))
        return status;
    if (!(news & detail::queue_has_work))
        return 0;
    for (unsigned member = grid::block_index(); member < size; member += grid::blocks())
        detail::queue_send(q, member);
    barrier<grid>(q.members, call);
    return news & detail::queue_has_moved ? 1 : -ENOSPC;
}
/** @} */
} // namespace shmemx

#endif
