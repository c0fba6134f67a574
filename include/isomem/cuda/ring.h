/* Not for programs: the rings that carry requests for unmapped PEs to the proxy, a thread of the
 * host. Kernels and the library both use this code.
 *
 * A ring has many producers and one consumer. Requests are numbered by tickets, and ticket t uses
 * slot t % ISOMEM_RING_SLOTS, which holds the request and its data.
 *
 *   producer   reserves tickets, waits until a ticket's slot is free, fills it, and posts it
 *   consumer   takes the requests in order, and counts those whose target has answered
 *   producer   reads the answer, if it wants one, and releases the slot
 *
 * A slot is free once its last request is both complete and released. A producer that holds several
 * tickets reserves them at once, and no more than there are slots. It then waits only for producers
 * with earlier tickets, so a full ring cannot deadlock.
 *
 * Only plain loads and stores touch the pinned memory, because PCIe carries no atomics. What the
 * producers share lies in their own memory. Nothing here waits; each side does that in its own way.
 */
#ifndef ISOMEM_CUDA_RING_H
#define ISOMEM_CUDA_RING_H

#include <isomem/cuda/base.h>

#define ISOMEM_RING_SLOTS 16
/* The room for a request, which its data follows. */
#define ISOMEM_RING_HEADER 128
/* Data may start up to so many bytes late, so that it is aligned as the producer's buffer is. */
#define ISOMEM_RING_SKEW 16

enum isomem_ring_kind {
    /* On one word of 4 or 8 bytes. The first two also take 1 or 2. */
    ISOMEM_RING_FETCH,
    ISOMEM_RING_SET,
    ISOMEM_RING_SWAP,
    ISOMEM_RING_COMPARE_SWAP,
    ISOMEM_RING_ADD,
    ISOMEM_RING_AND,
    ISOMEM_RING_OR,
    ISOMEM_RING_XOR,
    ISOMEM_RING_MIN, /* of unsigned integers */
    ISOMEM_RING_MIN_SIGNED,
    ISOMEM_RING_MIN_FLOAT,
    ISOMEM_RING_MAX,
    ISOMEM_RING_MAX_SIGNED,
    ISOMEM_RING_MAX_FLOAT,
    ISOMEM_RING_ADD_FLOAT,

    ISOMEM_RING_PUT,
    ISOMEM_RING_GET,
    ISOMEM_RING_ARRIVE, /* sets the target's count of the barriers that this PE has entered */
};

/* The segments of a symaddr that kernels can name. */
#define ISOMEM_RING_HOST_HEAP ((isomem_u64)0)
#define ISOMEM_RING_GPU_HEAP ((isomem_u64)2 << 62)

/* One ring's requests to one PE take effect in order. */
struct isomem_ring_request {
    isomem_u64 symaddr, value, expected;
    unsigned bytes;
    int pe;
    unsigned kind;
    unsigned char skew;
    bool fetches; /* the word's old value becomes the slot's data */
    bool ordered; /* it also follows the ring's requests to other PEs */
};

/* In pinned memory. Each side writes its own cache lines. */
struct isomem_ring {
    isomem_u64 posted[ISOMEM_RING_SLOTS]; /* the ticket that was last posted there, plus one */
    isomem_u64 completed, unused[15];
};

/* In the producers' memory. */
struct isomem_ring_producers {
    isomem_u64 reserved;
    isomem_u64 completed; /* a recent copy of the ring's, which saves reading across the bus */
    isomem_u64 turns[ISOMEM_RING_SLOTS]; /* the ticket that may use each slot next, less the slot */
};

/* Lets a quiet see at one glance that no ring has work. */
struct isomem_ring_totals {
    isomem_u64 posted;
    isomem_u64 completed; /* a value of `posted` at which all requests have since completed */
};

/* A set of rings. All memory starts zeroed, except the slots. */
struct isomem_rings {
    unsigned count;
    unsigned chunk; /* the most data that a request has */
    struct isomem_ring *rings;
    char *slots;
    struct isomem_ring_producers *producers;
    struct isomem_ring_totals *totals;
};

/* On a GPU the three accesses are relaxed, and the fence gives them their order. So a kernel that
 * has waited for one of the tests below must fence before it goes on. */
#ifdef __CUDA_ARCH__
#define ISOMEM_RING_LOAD(word) (*(const volatile isomem_u64 *)(word))
#define ISOMEM_RING_STORE(word, value) (*(volatile isomem_u64 *)(word) = (value))
#define ISOMEM_RING_INCREASE(word, value) atomicAdd((unsigned long long *)(word), value)
#define ISOMEM_RING_FENCE() __threadfence_system()
#else
#define ISOMEM_RING_LOAD(word) __atomic_load_n(word, __ATOMIC_ACQUIRE)
#define ISOMEM_RING_STORE(word, value) __atomic_store_n(word, value, __ATOMIC_RELEASE)
#define ISOMEM_RING_INCREASE(word, value) __atomic_fetch_add(word, value, __ATOMIC_ACQ_REL)
#define ISOMEM_RING_FENCE() ((void)0)
#endif

ISOMEM_CUDA_SHARED size_t isomem_ring_slot_bytes(unsigned chunk)
{
    return (size_t)2 * ISOMEM_RING_HEADER + chunk;
}

ISOMEM_CUDA_SHARED struct isomem_ring_request *isomem_ring_slot(const struct isomem_rings *set,
                                                                unsigned ring, isomem_u64 ticket)
{
    unsigned slot = ring * ISOMEM_RING_SLOTS + (unsigned)ticket % ISOMEM_RING_SLOTS;
    return (struct isomem_ring_request *)(set->slots + slot * isomem_ring_slot_bytes(set->chunk));
}

ISOMEM_CUDA_SHARED char *isomem_ring_data(void *slot, unsigned skew)
{
    return (char *)slot + ISOMEM_RING_HEADER + skew;
}

/* ---- For producers ---- */

/* Returns the first of `count` tickets in a row. */
ISOMEM_CUDA_SHARED isomem_u64 isomem_ring_reserve(const struct isomem_rings *set, unsigned ring,
                                                  unsigned count)
{
    return ISOMEM_RING_INCREASE(&set->producers[ring].reserved, count);
}

ISOMEM_CUDA_SHARED isomem_u64 isomem_ring_reserved(const struct isomem_rings *set, unsigned ring)
{
    return ISOMEM_RING_LOAD(&set->producers[ring].reserved);
}

/* True if all tickets below `end` are complete. */
ISOMEM_CUDA_SHARED bool isomem_ring_has_completed(const struct isomem_rings *set, unsigned ring,
                                                  isomem_u64 end)
{
    if (ISOMEM_RING_LOAD(&set->producers[ring].completed) >= end)
        return true;
    isomem_u64 completed = ISOMEM_RING_LOAD(&set->rings[ring].completed);
    if (completed < end)
        return false;
    /* Passes on the release of isomem_ring_complete(). An older count may win, which only costs
     * another read. */
    ISOMEM_RING_FENCE();
    ISOMEM_RING_STORE(&set->producers[ring].completed, completed);
    return true;
}

/* A ticket's slot is free once this holds, and then isomem_ring_needs() tickets have completed. In
 * that order, only one producer for each slot reads across the bus. */
ISOMEM_CUDA_SHARED bool isomem_ring_is_released(const struct isomem_rings *set, unsigned ring,
                                                isomem_u64 ticket)
{
    return ISOMEM_RING_LOAD(&set->producers[ring].turns[ticket % ISOMEM_RING_SLOTS]) ==
           ticket - ticket % ISOMEM_RING_SLOTS;
}

ISOMEM_CUDA_SHARED isomem_u64 isomem_ring_needs(isomem_u64 ticket)
{
    return ticket < ISOMEM_RING_SLOTS ? 0 : ticket - ISOMEM_RING_SLOTS + 1;
}

/* Unless it `keeps` the slot to read an answer, this releases it too. */
ISOMEM_CUDA_SHARED void isomem_ring_post(const struct isomem_rings *set, unsigned ring,
                                         isomem_u64 ticket, bool keeps)
{
    unsigned slot = (unsigned)ticket % ISOMEM_RING_SLOTS;
    /* Pairs with the acquires in isomem_ring_is_posted() and isomem_rings_busy(). */
    ISOMEM_RING_FENCE();
    ISOMEM_RING_STORE(&set->rings[ring].posted[slot], ticket + 1);
    ISOMEM_RING_INCREASE(&set->totals->posted, 1);
    if (!keeps)
        ISOMEM_RING_STORE(&set->producers[ring].turns[slot], ticket - slot + ISOMEM_RING_SLOTS);
}

ISOMEM_CUDA_SHARED void isomem_ring_release(const struct isomem_rings *set, unsigned ring,
                                            isomem_u64 ticket)
{
    /* Pairs with the acquire after isomem_ring_is_released(): the answer has been read. */
    ISOMEM_RING_FENCE();
    ISOMEM_RING_STORE(&set->producers[ring].turns[ticket % ISOMEM_RING_SLOTS],
                      ticket - ticket % ISOMEM_RING_SLOTS + ISOMEM_RING_SLOTS);
}

/* Returns 0 if all that has been posted is known to be complete. Otherwise a quiet waits for each
 * ring's reserved tickets, and then gives the result to isomem_rings_settle(). */
ISOMEM_CUDA_SHARED isomem_u64 isomem_rings_busy(const struct isomem_rings *set)
{
    isomem_u64 posted = ISOMEM_RING_LOAD(&set->totals->posted);
    if (ISOMEM_RING_LOAD(&set->totals->completed) >= posted)
        return 0;
    ISOMEM_RING_FENCE();
    return posted;
}

ISOMEM_CUDA_SHARED void isomem_rings_settle(const struct isomem_rings *set, isomem_u64 posted)
{
    ISOMEM_RING_FENCE();
    ISOMEM_RING_STORE(&set->totals->completed, posted);
}

/* ---- For the host ---- */

ISOMEM_CUDA_SHARED bool isomem_ring_is_posted(const struct isomem_ring *ring, isomem_u64 ticket)
{
    return ISOMEM_RING_LOAD(&ring->posted[ticket % ISOMEM_RING_SLOTS]) == ticket + 1;
}

/* Says that all tickets below `end` are complete, and that their answers are in their slots. */
ISOMEM_CUDA_SHARED void isomem_ring_complete(struct isomem_ring *ring, isomem_u64 end)
{
    ISOMEM_RING_STORE(&ring->completed, end);
}

/* One past the last ticket that has been posted, for a thread that cannot read `reserved`. */
ISOMEM_CUDA_SHARED isomem_u64 isomem_ring_posted_end(const struct isomem_ring *ring)
{
    isomem_u64 end = 0;
    for (int slot = 0; slot < ISOMEM_RING_SLOTS; slot++) {
        isomem_u64 posted = ISOMEM_RING_LOAD(&ring->posted[slot]);
        end = posted > end ? posted : end;
    }
    return end;
}

#endif
