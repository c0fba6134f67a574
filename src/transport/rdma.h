/* The transport in which puts and gets are RDMA writes and reads. It wraps the packets, and leaves
 * to them: atomics and signals, since a card's do not exclude a neighbour's; messages; streams of
 * tiny operations; and memory that is sparse or cannot be pinned.
 *
 *   rdma.c          opens, halts and closes; the thread that completes what callers leave behind
 *   rdma_rma.c      chooses the path of each operation, and keeps order across the two
 *   rdma_worker.c   follows transfers until they are complete
 *   rdma_keys.c     fetches and caches the keys of other PEs
 *   rdma_regions.c  registers our own memory, and serves its keys */
#pragma once

#include "base/mutex.h"
#include "transport/rdma_device.h"
#include "transport/transport.h"

/* Collective over the job. Wraps packets that travel on UCX's wire if every PE can use RDMA, and
 * otherwise leaves them as they are. After an error the caller still closes. */
int rdma_open(struct transport **transport);

#define RDMA_WORKERS_MAX 64

/* ---- Regions ----
 *
 * A segment is cut into regions, each registered when a peer first asks for its key. Allocation is
 * collective, so every PE knows from its own table which of a peer's keys are still good:
 *
 *   - A region that holds no block any more is deregistered, and its generation moves on.
 *   - A sparse block loses its pages, so the region's usable part shrinks to leave it out. That
 *     lasts until the region is empty.
 *   - A discard is not collective. So it keeps the pages of a registered region, and zeroes them.
 */

#define REGION_BYTES HUGE_PAGE

/* Offsets into a region. It is empty if `start` is not below `end`. */
struct rdma_region_range {
    uint32_t start, end;
};

struct rdma_region {
    _Atomic uint32_t generation;
    _Atomic uint32_t head, tail; /* bytes at each end that are not usable */
    uint32_t allocated;
    struct rdma_region_range registered;
    void *registration;
};

static inline struct rdma_region_range region_usable(const struct rdma_region *region)
{
    return (struct rdma_region_range){
        atomic_load_explicit(&region->head, memory_order_relaxed),
        REGION_BYTES - atomic_load_explicit(&region->tail, memory_order_relaxed)};
}

static inline bool part_holds(struct rdma_region_range part, size_t offset, size_t bytes)
{
    return offset >= part.start && offset + bytes <= part.end;
}

/* The header of a request, and of its reply, which has a key_reply as its body. */
struct key_request {
    uint64_t symaddr; /* of the region */
    uint64_t number;
    uint64_t wants_address;
};

/* A word that stays registered. A card answers a read only once it has written what it took before,
 * so reading this word shows that flushed puts are in memory. */
struct flush_word {
    uint64_t address;
    char key[RDMA_KEY_MAX];
};

struct key_reply {
    uint64_t base;                 /* the region's address at its owner */
    struct rdma_region_range part; /* empty if it is not registered */
    char key[RDMA_KEY_MAX];
    struct flush_word flush_word;
    char address[RDMA_ADDRESS_MAX]; /* sent only as far as it is used, and if it is wanted */
};

struct remote_key {
    SLIST_ENTRY(remote_key) entry;
    int pe;
    uint32_t generation;
    uint64_t symaddr, base;
    struct rdma_region_range part;
    void *key;     /* NULL if the owner has refused */
    int64_t retry; /* when to ask again after that */
};

/* ---- Workers ---- */

/* A flush is followed by a read of the target's flush word, and that by the signal if there is one.
 * Neither can start inside UCX's callback, so each is first marked as due. */
enum transfer_stage { STAGE_LAST, STAGE_FLUSHES, STAGE_READ_DUE, STAGE_READS, STAGE_SIGNAL_DUE };

/* A put, a get or a flush that is under way. */
struct rdma_transfer {
    TAILQ_ENTRY(rdma_transfer) entry;
    struct rdma_worker *worker;
    uint64_t number;
    int pe;
    unsigned pending; /* accesses, and one for the issuer while it adds more */
    void *registration;
    size_t registered_bytes;
    enum transfer_stage stage;
    bool has_signal;
    uint64_t flush_word; /* receives the read */
    struct transport_signal signal;
};

enum connection_kind { CONNECTION_NONE, CONNECTION_RDMA, CONNECTION_MESSAGES };

struct rdma_peer {
    _Atomic uint64_t last_packet, flushed; /* epochs */
    _Atomic enum connection_kind connection;
    bool is_written; /* since the last flush was started */
    SLIST_ENTRY(rdma_peer) written;
    uint64_t flush_address;
    void *flush_key;
};

/* A UCX worker with a lock of its own. Contexts that share one act as a single context. */
struct rdma_worker {
    struct rdma *rdma;
    size_t index, contexts;
    struct rdma_peer *peers;

    /* Order towards packets, kept without the lock. Each fence and each flush ends an epoch. These
     * are the last epochs in which a packet was issued, and that a fence or a whole flush ended. */
    _Atomic uint64_t epoch, last_packet, fenced, flushed;
    _Atomic unsigned tiny; /* operations since the last flush or wait */

    struct mutex lock;
    struct ucx_worker *handle; /* NULL until it is needed, and once halted */
    TAILQ_HEAD(transfers, rdma_transfer) transfers, spare;
    SLIST_HEAD(, rdma_peer) written;
    uint64_t issued;
    _Atomic size_t transfer_count, signal_count;
    _Atomic bool is_written; /* some peer is */
    bool has_stage_due;
    SLIST_HEAD(remote_keys, remote_key) * keys;
    size_t key_count;
};

struct rdma_context {
    struct transport_context base;
    struct rdma_worker *worker;
    bool coalesces;
};

struct rdma {
    struct transport base;
    struct transport *packets;
    struct transport_context *packet_context;
    const struct rdma_operations *operations;
    struct rdma_device *device;
    _Atomic size_t local_bytes; /* registered for transfers; counted only under a limit */
    _Atomic uint64_t key_requests;
    _Atomic unsigned explained; /* a bit for each detour that SHMEM_DEBUG has told of */

    pthread_mutex_t lock; /* for what follows, and for choosing a context's worker */
    struct rdma_region *regions[SEGMENT_GPU];
    size_t region_end[SEGMENT_GPU]; /* none from here on was ever registered */
    size_t registered_bytes;
    uint64_t *flush_page; /* holds the flush word, apart from anything that a key would expose */
    void *flush_registration;
    struct flush_word flush_word;

    /* The packets' lock guards these. */
    LIST_HEAD(, outgoing_reply) replies;
    LIST_HEAD(, key_wait) key_waits;

    struct rdma_worker *_Atomic workers[RDMA_WORKERS_MAX];
    size_t workers_most;

    pthread_t thread;
    int alarm; /* wakes the thread */
    bool running;
    _Atomic bool stopping, sleeping;
};

static inline int rdma_status(const struct rdma *rdma)
{
    return wait_policy_status(rdma->base.plan.policy);
}

static inline struct rdma_region *rdma_region(const struct rdma *rdma, uint64_t symaddr)
{
    return &rdma->regions[symaddr_segment(symaddr)][symaddr_offset(symaddr) / REGION_BYTES];
}

/* ---- rdma.c ---- */

/* For a failed instance: ends all that is under way on both paths, and returns the status. No lock
 * is held. */
int rdma_halt(struct rdma *rdma) __attribute__((cold));

static inline int rdma_checked(struct rdma *rdma, int status)
{
    return UNLIKELY(status) ? rdma_halt(rdma) : 0;
}

/* Says that the caller leaves transfers on this worker without waiting for them. */
void rdma_leave_behind(struct rdma_worker *worker);

enum detour {
    DETOUR_SPARSE,
    DETOUR_REGION,
    DETOUR_BUFFER,
    DETOUR_NEIGHBOUR,
    DETOUR_PEER,
    DETOUR_WORKER
};

/* Under SHMEM_DEBUG, says once for each reason why an operation goes by packets. */
void rdma_explain(struct rdma *rdma, enum detour detour, int pe);

/* ---- rdma_rma.c ---- */

int rdma_put(struct transport_context *context, int pe, uint64_t symaddr, const void *source,
             size_t bytes, unsigned flags, const char *call);
int rdma_put_signal(struct transport_context *context, int pe, uint64_t symaddr, const void *source,
                    size_t bytes, const struct transport_signal *signal, unsigned flags,
                    const char *call);
int rdma_get(struct transport_context *context, int pe, uint64_t symaddr, void *dest, size_t bytes,
             unsigned flags, const char *call);
int rdma_atomic(struct transport_context *context, int pe, uint64_t symaddr,
                const struct atomic_op *op, void *fetched, unsigned flags, const char *call);
int rdma_fence(struct transport_context *context, int pe, const char *call);
int rdma_flush(struct transport_context *context, int pe, const char *call);

/* Follows each packet that is issued and not known to be complete. */
void rdma_note_packet(struct rdma_worker *worker, int pe);

/* ---- rdma_worker.c: functions that take the lock themselves ---- */

struct rdma_worker *worker_create(struct rdma *rdma, size_t index);
void worker_destroy(struct rdma_worker *worker);
void worker_halt(struct rdma_worker *worker);

/* Takes the lock and returns 0; or, if the instance has failed, halts and returns its status. */
int worker_lock(struct rdma_worker *worker);

static inline void worker_unlock(struct rdma_worker *worker) { mutex_unlock(&worker->lock); }

/* Does nothing if another thread has the lock. Returns true if anything happened. */
bool worker_progress(struct rdma_worker *worker);

/* Waits for the transfers towards a PE, or TRANSPORT_ALL_PES, numbered from `first` to `last`. */
int worker_await(struct rdma_worker *worker, int pe, uint64_t first, uint64_t last,
                 const char *call);

/* Starts to flush a PE, or all. Gives the last number to wait for, or 0 if there is nothing. */
int worker_start_flush(struct rdma_worker *worker, int pe, uint64_t *last);

/* ---- rdma_worker.c: functions for which the lock is held ---- */

/* Decides `connection`. */
void worker_connect(struct rdma_worker *worker, int pe, const struct key_reply *reply);

struct rdma_transfer *transfer_begin(struct rdma_worker *worker, int pe);

/* These two return false if they cannot, and the data must go by packets. */
bool transfer_register(struct rdma_transfer *transfer, void *local, size_t bytes);
bool transfer_access(struct rdma_transfer *transfer, struct rdma_access access);

/* The signal is sent once all earlier puts towards the transfer's PE have arrived. */
void transfer_signal(struct rdma_transfer *transfer, const struct transport_signal *signal);

/* The issuer adds no more. Returns true if the transfer is complete, and so is gone. */
bool transfer_end(struct rdma_transfer *transfer);

/* ---- rdma_keys.c ---- */

/* The worker's lock is held for these two. NULL means that the key must be fetched. */
const struct remote_key *keys_find(struct rdma_worker *worker, int pe, uint64_t symaddr);
void keys_drop(struct rdma_worker *worker);

/* The packets' lock is held. Returns false for a reply that nobody has asked for. */
bool keys_take_reply(struct rdma *rdma, const struct key_request *request,
                     const struct transport_packet *packet);

/* Waits for one round trip, without the lock. */
int keys_fetch(struct rdma_worker *worker, int pe, uint64_t symaddr, const char *call);

/* ---- rdma_regions.c ---- */

int regions_open(struct rdma *rdma);

/* The packets are closed first. */
void regions_close(struct rdma *rdma);
