#include "transport/ring.h"

#include "base/clock.h"
#include "base/copy.h"
#include "base/error.h"
#include "base/system.h"
#include "memory/memfd.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* A smaller lane is slower, and a larger one no faster (endpointbench without process_vm_readv). */
#define LANE_BYTES MIB
/* The other side learns of progress in steps of this size. */
#define STEP_BYTES (32 * KIB)
/* Between cores that share no cache, writing past the caches is five times as fast, and between
 * others it is half as fast. So a writer times a lane's worth of large writes, and if those took
 * longer than this, it writes the next lanes past the caches. */
#define LANE_TIME_MOST (220 * MICROSECOND)
#define STREAMED_LANES 32

/* How many bytes one side has moved, and whether the other wants to be woken when that changes. */
struct cursor {
    _Alignas(CACHE_PAIR) _Atomic uint64_t position;
    _Alignas(CACHE_PAIR) _Atomic uint32_t is_awaited;
};

struct lane {
    struct cursor written, read;
    _Alignas(4 * KIB) char data[LANE_BYTES];
};

#define MEMORY_BYTES (2 * sizeof(struct lane) + RING_BOARD_BYTES)

struct link_ring {
    int socket;
    struct lane *lanes, *out, *in;
    uint64_t written, read; /* our own positions, of which the memory has only copies */
    uint64_t freed;         /* how far the other side was last seen to have read */
    uint64_t streams_until; /* a value of `written` */
    size_t timed_bytes;
    int64_t timed_span;
};

static struct link_ring *ring_map(int socket, int memory, int side)
{
    struct lane *lanes = mmap(NULL, MEMORY_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, memory, 0);
    if (lanes == MAP_FAILED)
        return NULL;
    madvise(lanes, MEMORY_BYTES, MADV_DONTFORK);
    struct link_ring *ring = error_calloc(1, sizeof *ring, "endpoint");
    *ring = (struct link_ring){
        .socket = socket, .lanes = lanes, .out = lanes + side, .in = lanes + 1 - side};
    return ring;
}

int ring_create(int socket, struct link_ring **ring)
{
    /* ftruncate() beyond the limit would kill us. */
    if (MEMORY_BYTES > memfd_largest())
        return error_set(EFBIG, "a connection needs a file of %zu bytes; raise 'ulimit -f'",
                         MEMORY_BYTES);
    int memory = memfd_create("isomem-link", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (memory >= 0 && !ftruncate(memory, MEMORY_BYTES) &&
        !fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) &&
        (*ring = ring_map(socket, memory, 0)))
        return memory;
    int status = error_set_errno("cannot create the shared memory of a connection");
    system_descriptor_close(memory);
    return status;
}

/* A file that could shrink, or lack huge pages, would let the other side send us SIGBUS. */
struct link_ring *ring_attach(int socket, int memory)
{
    struct stat file;
    struct statfs system;
    int seals = fcntl(memory, F_GET_SEALS);
    if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(memory, &file) ||
        file.st_size != MEMORY_BYTES || fstatfs(memory, &system) || system.f_type != TMPFS_MAGIC)
        return NULL;
    return ring_map(socket, memory, 1);
}

void ring_close(struct link_ring *ring)
{
    munmap(ring->lanes, MEMORY_BYTES);
    free(ring);
}

void *ring_board(const struct link_ring *ring) { return ring->lanes + 2; }

/* Pairs with ring_arm(): the other side sees the position, or we see that it waits. */
static void publish(const struct link_ring *ring, struct cursor *cursor, uint64_t position)
{
    atomic_store(&cursor->position, position);
    if (UNLIKELY(atomic_load(&cursor->is_awaited)) && atomic_exchange(&cursor->is_awaited, 0) &&
        system_descriptor_has_our_mark(ring->socket))
        send(ring->socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

enum direction { WRITE, READ };

/* Moves up to `most` bytes between the parts and the lane, from our position on. */
static ssize_t move(struct link_ring *ring, enum direction direction, const struct iovec *parts,
                    size_t count, uint64_t most, bool streams)
{
    if (UNLIKELY(!most || most > LANE_BYTES)) {
        errno = most ? EPROTO : EAGAIN;
        return -1;
    }
    struct lane *lane = direction == WRITE ? ring->out : ring->in;
    struct cursor *cursor = direction == WRITE ? &lane->written : &lane->read;
    uint64_t *position = direction == WRITE ? &ring->written : &ring->read;
    uint64_t start = *position, at = start, shown = start, end = start + most;
    for (const struct iovec *part = parts; part < parts + count && at != end; part++) {
        for (size_t done = 0, bytes; done < part->iov_len && at != end; done += bytes) {
            char *own = (char *)part->iov_base + done, *shared = lane->data + at % LANE_BYTES;
            bytes = size_min(size_min(part->iov_len - done, end - at),
                             size_min(LANE_BYTES - at % LANE_BYTES, STEP_BYTES));
            char *dest = direction == WRITE ? shared : own;
            const char *source = direction == WRITE ? own : shared;
            if (streams && bytes >= KIB)
                copy_streaming(dest, source, bytes);
            else
                memcpy(dest, source, bytes);
            if ((at += bytes) - shown >= STEP_BYTES)
                publish(ring, cursor, shown = at);
        }
    }
    if (at != shown)
        publish(ring, cursor, at);
    *position = at;
    return (ssize_t)(at - start);
}

static uint64_t room_of(struct link_ring *ring)
{
    if (ring->written - ring->freed > LANE_BYTES / 2)
        ring->freed = atomic_load(&ring->out->read.position);
    return LANE_BYTES - (ring->written - ring->freed);
}

static uint64_t data_of(const struct link_ring *ring)
{
    return atomic_load(&ring->in->written.position) - ring->read;
}

static bool list_is_large(const struct iovec *parts, size_t count)
{
    size_t bytes = 0;
    for (size_t i = 0; i < count && bytes < STEP_BYTES; i++)
        bytes += parts[i].iov_len;
    return bytes >= STEP_BYTES;
}

ssize_t ring_write(struct link_ring *ring, const struct iovec *parts, size_t count)
{
    bool is_large = list_is_large(parts, count);
    if (!is_large || ring->written < ring->streams_until)
        return move(ring, WRITE, parts, count, room_of(ring), is_large);
    int64_t start = clock_now();
    ssize_t written = move(ring, WRITE, parts, count, room_of(ring), false);
    if (written <= 0)
        return written;
    ring->timed_span += clock_now() - start;
    if ((ring->timed_bytes += (size_t)written) >= LANE_BYTES) {
        if (ring->timed_span > LANE_TIME_MOST * (int64_t)ring->timed_bytes / (int64_t)LANE_BYTES)
            ring->streams_until = ring->written + STREAMED_LANES * LANE_BYTES;
        ring->timed_bytes = 0;
        ring->timed_span = 0;
    }
    return written;
}

ssize_t ring_read(struct link_ring *ring, const struct iovec *parts, size_t count, bool streams)
{
    return move(ring, READ, parts, count, data_of(ring), streams);
}

bool ring_has_data(const struct link_ring *ring) { return data_of(ring); }
bool ring_has_room(struct link_ring *ring) { return room_of(ring); }

bool ring_arm(struct link_ring *ring, bool wants_room)
{
    atomic_store(&ring->in->written.is_awaited, 1);
    atomic_store(&ring->out->read.is_awaited, wants_room);
    return !data_of(ring) && !(wants_room && room_of(ring));
}
