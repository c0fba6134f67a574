#include "base/process.h"

#include "base/cancel.h"
#include "base/error.h"
#include "base/system.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define STAGES (FORK_STATE + 1)
#define HANDLERS_PER_STAGE 16
#ifndef STAGES_ARE_INSTRUMENTED
#define STAGES_ARE_INSTRUMENTED 0
#endif

typedef void (*handler_fn)(void);

static _Atomic handler_fn child_handlers[STAGES][HANDLERS_PER_STAGE];
static const struct fork_handlers no_handlers;
static const struct fork_handlers *_Atomic globals_handlers = &no_handlers;
static const struct link_map *executable; /* NULL unless we were loaded late */

/* Set from the beginning of a fork until its handlers have run, in the parent or the child. */
static THREAD_LOCAL const struct fork_handlers *forking;

void process_on_fork(enum fork_stage stage, void (*handler)(void))
{
    for (int i = 0; i < HANDLERS_PER_STAGE; i++) {
        handler_fn found = NULL;
        if (atomic_compare_exchange_strong(&child_handlers[stage][i], &found, handler) ||
            found == handler)
            return;
    }
    error_fatal("init", "more than %d fork handlers; this is a bug in isomem", HANDLERS_PER_STAGE);
}

void process_around_fork(const struct fork_handlers *handlers) { globals_handlers = handlers; }

static void process_prepare_fork(void)
{
    forking = globals_handlers;
    if (forking->prepare)
        forking->prepare();
}

static void process_resume_parent(void)
{
    const struct fork_handlers *handlers = forking;
    forking = NULL;
    if (handlers && handlers->parent)
        handlers->parent();
}

static void enter_globals(void)
{
    const struct fork_handlers *handlers = forking;
    if (!handlers)
        return;
    forking = &no_handlers;
    if (handlers->child)
        handlers->child();
}

void process_enter_child(void)
{
    if (!forking)
        return;
    enter_globals();
    forking = NULL;
    for (int stage = 0; stage < STAGES; stage++)
        for (int i = 0; i < HANDLERS_PER_STAGE && child_handlers[stage][i]; i++)
            child_handlers[stage][i]();
}

/* What glibc's pthread_atfork() is made of. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __register_atfork(handler_fn prepare, handler_fn parent, handler_fn child, void *object);
extern void *__dso_handle;
/* Every sanitizer has the first. ThreadSanitizer has the second, and so has our race checker. */
__attribute__((weak)) void __sanitizer_set_report_path(const char *path), __tsan_init(void);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

bool process_has_sanitizer(void) { return __sanitizer_set_report_path; }
bool process_has_thread_sanitizer(void) { return process_has_sanitizer() && __tsan_init; }

/* In a build with ThreadSanitizer, the child must have its own globals before the sanitizer's
 * handler runs, since clang puts the sanitizer's state among them. The stages are instrumented, and
 * can run only after that handler. */
void process_register(void);

void process_register(void)
{
    static atomic_flag registered = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&registered))
        __register_atfork(process_prepare_fork, process_resume_parent,
                          STAGES_ARE_INSTRUMENTED ? enter_globals : process_enter_child,
                          __dso_handle);
}

/* libisomem.so is first because the loader initialises it first (-z initfirst). libisomem.a is
 * first because the executable's calls arrive here, even one from an allocator that starts before
 * any constructor. The shared library does not export this. */
__attribute__((weak, visibility("default"))) int pthread_atfork(handler_fn prepare,
                                                                handler_fn parent, handler_fn child)
{
    process_register();
    return __register_atfork(prepare, parent, child, __dso_handle);
}

static pid_t (*next_bare_fork)(void);

/* The shared library exports this as _Fork(), which runs no handlers by itself. */
__attribute__((visibility("default"))) pid_t process_bare_fork(void);

pid_t process_bare_fork(void)
{
    if (!next_bare_fork) {
        errno = ENOSYS;
        return -1;
    }
    process_prepare_fork();
    pid_t child = next_bare_fork();
    int reason = errno;
    if (child)
        process_resume_parent();
    else
        process_enter_child();
    errno = reason;
    return child;
}

__attribute__((constructor(101))) static void process_load(void)
{
    process_register();
    /* clang's runtime has not started yet, and would crash in any call that it intercepts. */
    if (process_has_thread_sanitizer())
        __tsan_init();
    if (STAGES_ARE_INSTRUMENTED)
        __register_atfork(NULL, NULL, process_enter_child, __dso_handle);
    struct link_map *object = NULL;
    bool is_shared_library =
        dladdr1(&no_handlers, &(Dl_info){0}, (void **)&object, RTLD_DL_LINKMAP) && object->l_prev;
    if (!is_shared_library)
        return;
    next_bare_fork = (pid_t(*)(void))dlsym(RTLD_NEXT, "_Fork");
    /* The C library sets this in its own constructor, which -z initfirst puts after ours. */
    if (!environ)
        return;
    while (object->l_prev)
        object = object->l_prev;
    executable = object;
}

bool process_was_loaded_late(void) { return executable; }

/* Every dynamic executable that calls pthread_atfork() names one of these among its symbols. */
static bool executable_names_atfork(void)
{
    const char *names = NULL;
    size_t bytes = 0;
    for (const ElfW(Dyn) *entry = executable->l_ld; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_STRSZ)
            bytes = entry->d_un.d_val;
        /* The loader relocates the entry, unless the linker made it read-only. */
        if (entry->d_tag == DT_STRTAB)
            names = (const char *)entry->d_un.d_ptr +
                    (entry->d_un.d_ptr < executable->l_addr ? executable->l_addr : 0);
    }
    return names && (memmem(names, bytes, "__register_atfork", sizeof "__register_atfork") ||
                     memmem(names, bytes, "pthread_atfork", sizeof "pthread_atfork"));
}

bool process_has_earlier_fork_handlers(void) { return executable && executable_names_atfork(); }

int process_thread_count(void)
{
    long count = system_read_number("/proc/self/status", "Threads:");
    return count < 0 ? 0 : (int)count;
}

pid_t process_thread_id(void) { return (pid_t)syscall(SYS_gettid); }

/* opendir() would need malloc(). */
int process_find_thread(bool (*matches)(long thread, void *user), void *user)
{
    DEFER_CANCELLATION;
    int threads = open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (threads < 0)
        return -1;
    /* The caller is one of them, so a list without any is no answer. */
    int found = -1;
    struct dirent64 room[2];
    long bytes = 0;
    while (found < 1 && (bytes = syscall(SYS_getdents64, threads, room, sizeof room)) > 0) {
        for (const char *at = (char *)room; found < 1 && at < (char *)room + bytes;) {
            const struct dirent64 *entry = (const void *)at;
            if (*entry->d_name != '.')
                found = matches(strtol(entry->d_name, NULL, 10), user);
            at += entry->d_reclen;
        }
    }
    close(threads);
    return bytes < 0 ? -1 : found;
}

bool process_thread_call(long thread, struct system_call *call)
{
    char path[64], text[256], *rest;
    snprintf(path, sizeof path, "/proc/self/task/%ld/syscall", thread);
    call->number = strtol(system_read_file(path, text, sizeof text), &rest, 10);
    for (size_t i = 0; i < COUNT_OF(call->arguments); i++)
        call->arguments[i] = strtoul(rest, &rest, 16);
    call->stack = strtoul(rest, NULL, 16);
    return call->stack;
}

bool process_thread_field(long thread, const char *name, char value[FIELD_MAX])
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%ld/status", thread);
    return system_read_field(path, name, value);
}
