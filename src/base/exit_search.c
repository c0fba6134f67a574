/* Looks for another thread that is in exit(), by the return address that exit() has left on its
 * stack. A signal would give a sure answer, but also end the sleeps of all threads with EINTR. */
#include "base/exit.h"
#include "base/process.h"

#include <sys/auxv.h>
#include <sys/syscall.h>
#include <sys/uio.h>

/* So much of each stack is read, a piece at a time. The reader may be on a small signal stack. */
#define DEPTH (1 << 20)
#define PIECE 512

/* A thread of ours that has searched may have kept what it found on its own stack. */
static _Atomic pid_t our_searcher;

/* The kernel keeps some random bytes above the main thread's stack, and glibc a list of mutexes
 * above any other. Returns 0 if it is not known. */
static uintptr_t stack_top(long thread)
{
    uintptr_t list = 0;
    if (thread == getpid())
        return getauxval(AT_RANDOM);
    syscall(SYS_get_robust_list, thread, &list, &(size_t){0});
    return list;
}

/* The kernel does the reading, as the thread may end and its stack go. */
static bool stack_shows_exit(uintptr_t from, intptr_t step, size_t bytes)
{
    uintptr_t words[PIECE / sizeof(uintptr_t)];
    long self = process_thread_id();
    for (size_t done = 0; done < bytes; done += PIECE, from += (uintptr_t)step) {
        long got = syscall(SYS_process_vm_readv, self, &(struct iovec){words, PIECE}, 1L,
                           &(struct iovec){(void *)from, PIECE}, 1L, 0L);
        if (got <= 0)
            return false;
        if (exit_returns_to_any(words, (size_t)got / sizeof *words))
            return true;
    }
    return false;
}

struct thread_search {
    pid_t passed_over, found;
};

static bool seems_to_be_in_exit(long thread, void *user)
{
    struct thread_search *search = user;
    if (thread == search->passed_over || thread == our_searcher || thread == process_thread_id())
        return false;
    search->found = (pid_t)thread;
    struct system_call call;
    uintptr_t top = stack_top(thread);
    if (process_thread_call(thread, &call))
        return stack_shows_exit(call.stack, PIECE, size_min(top - call.stack, DEPTH));
    return top && stack_shows_exit(top - top % PIECE, -PIECE, DEPTH);
}

pid_t exit_search(pid_t passed_over)
{
    if (system_thread_is_ours())
        our_searcher = process_thread_id();
    struct thread_search search = {passed_over, 0};
    return process_find_thread(seems_to_be_in_exit, &search) > 0 ? search.found : 0;
}
