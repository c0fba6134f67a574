/* The descriptors that the library keeps. A program may close any of them, and open something else
 * under the same number, so each is recorded with the identity of its file. */
#include "base/system.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* Programs open from the lowest free number up, and seldom get this far. */
#define FIRST_NUMBER 512

/* A record is the file's identity with these bits, or 0 for a number that is not ours. */
#define RECORD_USED UINT64_C(1)
#define RECORD_INHERITED UINT64_C(2)

/* The table takes no lock and calls no malloc(), so that it is safe in fork and signal handlers. */
#define CHUNK_RECORDS 4096
static _Atomic uint64_t first_chunk[CHUNK_RECORDS];
static _Atomic uint64_t *_Atomic chunks[1024] = {first_chunk};
static _Atomic int owned;

/* NULL if the number has no record and none is to be made, or none can be. */
static _Atomic uint64_t *record_of(int descriptor, bool make)
{
    size_t index = (size_t)descriptor / CHUNK_RECORDS;
    if (descriptor < 0 || index >= COUNT_OF(chunks))
        return NULL;
    if (!chunks[index] && make) {
        void *chunk = mmap(NULL, sizeof first_chunk, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        _Atomic uint64_t *none = NULL;
        if (chunk != MAP_FAILED && !atomic_compare_exchange_strong(&chunks[index], &none, chunk))
            munmap(chunk, sizeof first_chunk);
    }
    return chunks[index] ? chunks[index] + descriptor % CHUNK_RECORDS : NULL;
}

static uint64_t recorded(int descriptor)
{
    _Atomic uint64_t *record = record_of(descriptor, false);
    return record ? *record : 0;
}

/* 0 if the descriptor is closed. All eventfds and epoll sets share one inode, so ours also carry a
 * signal number, which has no effect without O_ASYNC. */
static uint64_t identity_of(int descriptor)
{
    struct stat file;
    if (fstat(descriptor, &file))
        return 0;
    uint64_t facts[] = {file.st_dev, file.st_ino, (uint64_t)fcntl(descriptor, F_GETSIG)};
    return (hash_add(0, facts, sizeof facts) | RECORD_USED) & ~RECORD_INHERITED;
}

bool system_descriptor_is_ours(int descriptor)
{
    uint64_t record = recorded(descriptor);
    return record && (record & ~RECORD_INHERITED) == identity_of(descriptor);
}

bool system_descriptor_has_our_mark(int descriptor)
{
    return fcntl(descriptor, F_GETSIG) == SIGURG;
}

int system_descriptor_check(int descriptor, const char *what)
{
    if (system_descriptor_is_ours(descriptor))
        return 0;
    return error_set(EBADF,
                     "the program closed descriptor %d, which is isomem's %s; close unknown "
                     "descriptors before init or after finalize",
                     descriptor, what);
}

/* A copy under the first number from `least` that has no record. A number that the program closed
 * keeps its record until its holder lets go, so two holders never have the same. */
static int duplicate(int descriptor, int least)
{
    int copy;
    while ((copy = fcntl(descriptor, F_DUPFD_CLOEXEC, least)) >= 0 && recorded(copy)) {
        close(copy);
        least = copy + 1;
    }
    return copy;
}

static int move_aside(int descriptor)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    int least = (int)size_max(size_min(FIRST_NUMBER, limit.rlim_cur / 2), STDERR_FILENO + 1);
    bool usable = descriptor > STDERR_FILENO && !recorded(descriptor);
    int copy = usable && descriptor >= least ? -1 : duplicate(descriptor, least);
    if (copy < 0 && usable)
        return descriptor;
    if (copy < 0)
        copy = duplicate(descriptor, STDERR_FILENO + 1);
    close(descriptor);
    return copy;
}

static int take_over(int descriptor, uint64_t flags)
{
    if (descriptor < 0 || (descriptor = move_aside(descriptor)) < 0)
        return descriptor;
    _Atomic uint64_t *record = record_of(descriptor, true);
    fcntl(descriptor, F_SETSIG, SIGURG);
    uint64_t identity = identity_of(descriptor);
    if (!record || !identity) {
        int reason = record ? errno : EMFILE;
        close(descriptor);
        errno = reason;
        return -1;
    }
    *record = identity | flags;
    owned++;
    return descriptor;
}

static void close_in_child(void)
{
    for (size_t index = 0; index < COUNT_OF(chunks); index++)
        for (size_t i = 0; chunks[index] && i < CHUNK_RECORDS; i++)
            if (chunks[index][i] && !(chunks[index][i] & RECORD_INHERITED))
                system_descriptor_close((int)(index * CHUNK_RECORDS + i));
}

int system_descriptor_own(int descriptor)
{
    process_on_fork(FORK_DESCRIPTORS, close_in_child);
    return take_over(descriptor, 0);
}

int system_descriptor_own_inherited(int descriptor)
{
    return take_over(descriptor, RECORD_INHERITED);
}

void system_descriptor_close(int descriptor)
{
    if (descriptor < 0)
        return;
    if (!recorded(descriptor)) {
        close(descriptor);
        return;
    }
    if (system_descriptor_is_ours(descriptor))
        close(descriptor);
    *record_of(descriptor, false) = 0;
    owned--;
}

int system_reserve_descriptors(int count)
{
    const rlim_t left_to_program = 256;
    /* Earlier instances keep theirs, and the next is likely to need no more than they do. */
    rlim_t wanted = (rlim_t)count + 2 * (rlim_t)owned + left_to_program;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) || limit.rlim_cur >= wanted)
        return 0;
    if (limit.rlim_max < (rlim_t)count)
        return error_set(EMFILE,
                         "this job needs %d open files but the limit is %zu; raise "
                         "'ulimit -n'",
                         count, (size_t)limit.rlim_max);
    limit.rlim_cur = size_min(wanted, limit.rlim_max);
    return setrlimit(RLIMIT_NOFILE, &limit) ? error_set_errno("cannot raise 'ulimit -n'") : 0;
}

int system_require_descriptors(int count, int pe)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit))
        return 0;
    int missing = count, end = (int)size_min(limit.rlim_cur, INT_MAX / 2);
    for (int number = end; missing && number--;)
        missing -= fcntl(number, F_GETFD) < 0;
    if ((rlim_t)end + (rlim_t)missing > limit.rlim_max)
        return error_set(EMFILE,
                         "PE %d needs room for %d more open files, and is too near its limit of "
                         "%zu; raise 'ulimit -n'",
                         pe, count, (size_t)limit.rlim_max);
    return system_reserve_descriptors(missing ? end + missing : count);
}
