#include "memory/globals.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/first_copy.h"
#include "base/hash.h"
#include "base/process.h"
#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* This file copies and maps by raw system calls. Sanitizers intercept the library functions, and
 * would object to reading the gaps between variables. */

#define PAGE_PRESENT_OR_SWAPPED (UINT64_C(3) << 62)

static struct globals globals = {.memfd.descriptor = -1};
static uintptr_t initialised_end[GLOBALS_RANGES_MAX]; /* beyond it, untouched pages are zero */
static const char *why_not_moved;
static _Atomic int instance_count;

static void add_writable(const ElfW(Phdr) * header, uintptr_t base, struct range relro)
{
    size_t page = system_page_size();
    uintptr_t start = size_round_down(base + header->p_vaddr, page);
    uintptr_t end = size_round_up(base + header->p_vaddr + header->p_memsz, page);
    if (relro.bytes && range_holds((struct range){start, end - start}, relro.start, 1))
        start = size_round_down(relro.start + relro.bytes, page);
    if (start >= end)
        return;
    uint64_t shape[] = {header->p_vaddr, header->p_filesz, header->p_memsz};
    globals.layout = hash_add(globals.layout, shape, sizeof shape);
    initialised_end[globals.count] = base + header->p_vaddr + header->p_filesz;
    globals.writable[globals.count++] = (struct range){start, end - start};
    globals.span = (struct range){globals.writable[0].start, end - globals.writable[0].start};
}

/* The first object that the loader lists is the executable. */
static int find_ranges(struct dl_phdr_info *program, size_t size, void *unused)
{
    (void)size, (void)unused;
    const ElfW(Phdr) *first = program->dlpi_phdr, *end = first + program->dlpi_phnum;
    struct range relro = {0};
    globals.holds_libc = true;
    for (const ElfW(Phdr) *header = first; header < end; header++) {
        if (header->p_type == PT_GNU_RELRO)
            relro = (struct range){program->dlpi_addr + header->p_vaddr, header->p_memsz};
        globals.holds_libc &= header->p_type != PT_INTERP;
    }
    for (const ElfW(Phdr) *header = first; header < end; header++) {
        if (header->p_type != PT_LOAD)
            continue;
        if (header->p_flags & PF_W && globals.count < GLOBALS_RANGES_MAX)
            add_writable(header, program->dlpi_addr, relro);
        else if (!(header->p_flags & PF_W) && globals.constant_count < GLOBALS_RANGES_MAX)
            globals.constant[globals.constant_count++] =
                (struct range){program->dlpi_addr + header->p_vaddr, header->p_memsz};
    }
    return 1;
}

static bool save(int memfd, uintptr_t start, uintptr_t end)
{
    while (start < end) {
        long saved = syscall(SYS_pwrite64, memfd, start, end - start, start - globals.span.start);
        if (saved <= 0)
            return false;
        start += (uintptr_t)saved;
    }
    return true;
}

__attribute__((no_sanitize("address", "thread"))) static bool page_is_zero(uintptr_t start,
                                                                           size_t page)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < page / sizeof bits; i++)
        bits |= ((const uint64_t *)start)[i];
    return !bits;
}

/* Saves the pages of zeroed variables that were ever touched, so a huge array costs nothing. If the
 * kernel does not tell which those are, we read them all. */
static bool save_touched(int memfd, int pagemap, uintptr_t start, uintptr_t end)
{
    size_t page = system_page_size();
    uint64_t entries[512];
    while (start < end) {
        size_t count = size_min((end - start) / page, COUNT_OF(entries));
        size_t bytes = count * sizeof *entries;
        bool known = syscall(SYS_pread64, pagemap, entries, bytes,
                             start / page * sizeof *entries) == (long)bytes;
        bool all_zero = true;
        for (size_t i = 0; i < count; i++, start += page) {
            if (known ? !(entries[i] & PAGE_PRESENT_OR_SWAPPED) : page_is_zero(start, page))
                continue;
            all_zero = false;
            if (!save(memfd, start, start + page))
                return false;
        }
        /* Under gVisor, reading has created these pages. */
        if (!known && all_zero)
            syscall(SYS_madvise, start - count * page, count * page, MADV_DONTNEED);
    }
    return true;
}

static bool save_from_executable(int memfd)
{
    int pagemap = open("/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC);
    bool saved = true;
    for (int i = 0; i < globals.count && saved; i++) {
        struct range range = globals.writable[i];
        uintptr_t zeroed =
            size_max(size_round_up(initialised_end[i], system_page_size()), range.start);
        saved = save(memfd, range.start, zeroed) &&
                save_touched(memfd, pagemap, zeroed, range.start + range.bytes);
    }
    if (pagemap >= 0)
        close(pagemap);
    return saved;
}

static bool save_from_memfd(int memfd)
{
    for (int i = 0; i < globals.count; i++) {
        size_t start = globals.writable[i].start - globals.span.start;
        size_t end = start + globals.writable[i].bytes;
        struct run data = {.end = start};
        while (memfd_find_data(&globals.memfd, (struct run){data.end, end}, &data))
            if (!save(memfd, globals.span.start + data.start, globals.span.start + data.end))
                return false;
    }
    return true;
}

int globals_copy(void)
{
    int memfd = memfd_open("isomem-globals", globals.span.bytes);
    if (memfd < 0) {
        errno = -memfd;
        return -1;
    }
    if (globals.memfd.descriptor < 0 ? save_from_executable(memfd) : save_from_memfd(memfd))
        return memfd;
    int reason = errno;
    system_descriptor_close(memfd);
    errno = reason;
    return -1;
}

bool globals_set_inherited(bool inherited)
{
    /* A sanitizer starts its symbolizer by a raw fork, in which it needs its own variables. */
    int advice = inherited || process_has_sanitizer() ? MADV_DOFORK : MADV_DONTFORK;
    bool done = true;
    for (int i = 0; i < globals.count; i++)
        done &= !syscall(SYS_madvise, globals.writable[i].start, globals.writable[i].bytes, advice);
    return done;
}

void globals_adopt(int memfd)
{
    for (int i = 0; i < globals.count; i++) {
        struct range range = globals.writable[i];
        if (syscall(SYS_mmap, range.start, range.bytes, PROT_READ | PROT_WRITE,
                    MAP_SHARED | MAP_FIXED, memfd, range.start - globals.span.start) == -1)
            error_fatal("load", "cannot map the program's %zu bytes of variables", range.bytes);
    }
    globals_set_inherited(false);
    system_descriptor_close(globals.memfd.descriptor);
    globals.memfd = (struct memfd){memfd, (char *)globals.span.start};
    instance_count = 0;
}

/* A write between the copy and the new mapping would be lost, so the caller is the only thread. */
static bool globals_move(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int memfd = globals_copy();
    if (memfd >= 0)
        globals_adopt(memfd);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return memfd >= 0;
}

/* glibc has this since 2.32. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
extern char __libc_single_threaded __attribute__((weak));

/* Runs after process.c's constructor and before all others, which may start threads. */
__attribute__((constructor(102))) static void globals_load(void)
{
    dl_iterate_phdr(find_ranges, NULL);
    int threads = !&__libc_single_threaded ? process_thread_count()
                  : __libc_single_threaded ? 1
                                           : 2;
    /* A second move would miss the pages that nothing has touched since the first. */
    if (!first_copy_claim())
        why_not_moved = "the process holds another copy of isomem, which has them; link all its "
                        "parts with libisomem.so";
    else if (!threads)
        why_not_moved = "without /proc, isomem cannot tell whether the program has threads; mount "
                        "it, or use glibc 2.32 or later";
    else if (threads > 1)
        why_not_moved = "isomem was loaded after the program had started threads";
    else if (process_has_earlier_fork_handlers())
        /* They would lock their data only after we had copied it for the child. */
        why_not_moved = "isomem was loaded by dlopen() into an executable with fork handlers, "
                        "which would make fork() unsafe; link the executable with isomem";
    else if (globals_move())
        globals_watch_forks();
    else
        why_not_moved = "they could not be shared; check 'ulimit -f' and '-n', and that a sandbox "
                        "allows pwrite()";
}

const struct globals *globals_get(void) { return &globals; }

void globals_prepare(void)
{
    if (why_not_moved || instance_count || system_descriptor_is_ours(globals.memfd.descriptor))
        return;
    /* The kernel counts a thread for a moment after it was joined. */
    for (int i = 0; i < 20 && process_thread_count() > 1; i++)
        clock_sleep(MILLISECOND);
    if (process_thread_count() == 1)
        globals_move();
}

const char *globals_why_private(void)
{
    if (why_not_moved || system_descriptor_is_ours(globals.memfd.descriptor))
        return why_not_moved;
    return "the program closed their descriptor, and at init had other threads or another "
           "instance; close descriptors before starting either";
}

void globals_count_instance(int change) { instance_count += change; }

static bool any_holds(const struct range *ranges, int count, uintptr_t address, size_t bytes)
{
    for (int i = 0; i < count; i++)
        if (range_holds(ranges[i], address, bytes))
            return true;
    return false;
}

bool globals_hold(uintptr_t address, size_t bytes)
{
    return any_holds(globals.writable, globals.count, address, bytes);
}

bool globals_hold_constant(uintptr_t address, size_t bytes)
{
    return any_holds(globals.constant, globals.constant_count, address, bytes);
}
