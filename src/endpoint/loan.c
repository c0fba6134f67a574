#include "endpoint/loan.h"

#include "base/process.h"
#include "base/system.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define RECALL_PAUSE (20 * MICROSECOND)

/* The letter of the thread's state, or 0 if /proc does not tell. */
static char state_of(pid_t process, uint64_t thread)
{
    char path[64], value[FIELD_MAX];
    snprintf(path, sizeof path, "/proc/%d/task/%d/status", process, (int)thread);
    return system_read_field(path, "State:", value) ? value[strspn(value, " \t")] : '\0';
}

bool loan_can_watch(pid_t owner)
{
    return system_read_number("/proc/self/status", "Pid:") == getpid() &&
           state_of(owner, (uint64_t)owner);
}

void loan_offer(struct loan *loan, const uint64_t *id, const struct iovec *parts, size_t count)
{
    static const uint64_t zero;
    loan->id = id;
    memcpy(loan->parts, parts, count * sizeof *parts);
    loan->parts[count] = (struct iovec){(void *)&zero, sizeof zero};
}

/* A thread that is stopped, traced, frozen or dead is outside of the kernel's copy. */
static bool may_be_copying(pid_t process, uint64_t thread)
{
    char state = state_of(process, thread);
    return state ? state == 'R' || state == 'D' : !syscall(SYS_tgkill, process, (pid_t)thread, 0);
}

void loan_recall(struct loan *loan, pid_t owner)
{
    /* Pairs with the update in loan_take(): the kernel sees no first part, or we see the copier. */
    __atomic_store_n(&loan->parts[0].iov_base, NULL, __ATOMIC_SEQ_CST);
    for (uint64_t thread; (thread = loan->copier) && may_be_copying(owner, thread);)
        clock_sleep(RECALL_PAUSE);
}

bool loan_take(struct loan *loan, pid_t writer, uint64_t writer_id, struct iovec *parts,
               size_t count, size_t bytes)
{
    uint64_t id = 0;
    if (process_vm_readv(writer, &(struct iovec){&id, sizeof id}, 1,
                         &(struct iovec){(void *)loan->id, sizeof id}, 1, 0) < 0 ||
        id != writer_id)
        return false;
    parts[count] = (struct iovec){(void *)&loan->copier, sizeof loan->copier};
    /* Unlike C's atomics, this is a full barrier, which also holds back the kernel's plain loads.
     */
    __sync_fetch_and_or((uint64_t *)&loan->copier, (uint64_t)process_thread_id());
    ssize_t got = process_vm_readv(writer, parts, count + 1, loan->parts, count + 1, 0);
    loan->copier = 0;
    return got == (ssize_t)(bytes + sizeof loan->copier);
}
