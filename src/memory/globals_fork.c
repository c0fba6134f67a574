/* A forked child must not share its parent's globals. It gets a copy, which is taken just before
 * the fork, since afterwards the parent runs on. Outside fork() the mapping is not inherited at
 * all, so a child made by a raw system call, which runs no handlers, cannot write to it either. */
#include "memory/globals.h"

#include "base/error.h"
#include "base/process.h"
#include "base/system.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

/* The fork in progress. */
static struct {
    pthread_mutex_t lock;
    pid_t parent;
    struct sigaction program_action; /* for SIGSEGV */
    bool was_blocked;
} pending = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* With libisomem.a, `pending` is itself among the globals, and the parent may change it before the
 * child has its copy. */
static THREAD_LOCAL int child_copy;
static THREAD_LOCAL bool catching;

/* After dlopen(), other libraries' handlers run before ours in the child, where the globals are not
 * mapped yet. This catches their first access, and maps the copy. It also serves a program that has
 * forbidden itself madvise() since it was loaded. */
static void on_fault(int signal, siginfo_t *info, void *context)
{
    const struct sigaction *program = &pending.program_action;
    if (getpid() != pending.parent) {
        process_enter_child();
        if (pending.was_blocked)
            sigaddset(&((ucontext_t *)context)->uc_sigmask, SIGSEGV);
    } else if (program->sa_handler == SIG_DFL || program->sa_handler == SIG_IGN) {
        sigaction(signal, program, NULL);
        raise(signal);
    } else if (program->sa_flags & SA_SIGINFO) {
        program->sa_sigaction(signal, info, context);
    } else {
        program->sa_handler(signal);
    }
}

/* Returns whether it was blocked before. */
static bool block_faults(bool blocked)
{
    sigset_t faults, before;
    sigemptyset(&faults);
    sigaddset(&faults, SIGSEGV);
    pthread_sigmask(blocked ? SIG_BLOCK : SIG_UNBLOCK, &faults, &before);
    return sigismember(&before, SIGSEGV);
}

static void begin_catching(void)
{
    pending.parent = getpid();
    pending.was_blocked = block_faults(false);
    sigaction(SIGSEGV, NULL, &pending.program_action);
    struct sigaction ours = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(SIGSEGV, &ours, NULL);
}

static void end_catching(void)
{
    struct sigaction current;
    if (!sigaction(SIGSEGV, NULL, &current) && current.sa_sigaction == on_fault)
        sigaction(SIGSEGV, &pending.program_action, NULL);
    if (pending.was_blocked)
        block_faults(true);
}

static void prepare(void)
{
    if (globals_get()->holds_libc)
        error_fatal("fork", "a program linked with -static would share the C library's variables "
                            "with its child; use posix_spawn() or system(), or link dynamically");
    pthread_mutex_lock(&pending.lock);
    if ((child_copy = globals_copy()) < 0)
        error_fatal(
            "fork",
            "cannot copy %zu bytes of variables for the child: %s; check 'ulimit -n' and '-f'",
            globals_get()->span.bytes, strerror(errno));
    catching = process_was_loaded_late() || !globals_set_inherited(true);
    if (catching)
        begin_catching();
}

static void resume_parent(void)
{
    if (catching)
        end_catching();
    else
        globals_set_inherited(false);
    system_descriptor_close(child_copy);
    pthread_mutex_unlock(&pending.lock);
}

static void enter_child(void)
{
    globals_adopt(child_copy);
    if (catching)
        end_catching();
    pending.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

void globals_watch_forks(void)
{
    static const struct fork_handlers handlers = {prepare, resume_parent, enter_child};
    process_around_fork(&handlers);
}
