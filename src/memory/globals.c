#include "memory/globals.h"

#include "base/error.h"
#include "base/hash.h"
#include "memory/segment.h"

#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/single_threaded.h>
#include <sys/syscall.h>
#include <unistd.h>

/* This file copies and maps by raw system calls. Sanitizers intercept the library functions, and
 * would object to reading the gaps between variables. */

#define PAGE_PRESENT_OR_SWAPPED (UINT64_C(3) << 62)

static struct globals globals = {.segment = -1};
static uintptr_t initialised_end[GLOBALS_RANGES_MAX]; /* beyond it, untouched pages are zero */
static bool holds_libc;

static size_t page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

static void add_writable(const ElfW(Phdr) * header, uintptr_t base, struct range relro)
{
    size_t page = page_size();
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
    holds_libc = true;
    for (const ElfW(Phdr) *header = first; header < end; header++) {
        if (header->p_type == PT_GNU_RELRO)
            relro = (struct range){program->dlpi_addr + header->p_vaddr, header->p_memsz};
        holds_libc &= header->p_type != PT_INTERP;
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

static bool save(int segment, uintptr_t start, uintptr_t end)
{
    while (start < end) {
        long saved = syscall(SYS_pwrite64, segment, start, end - start, start - globals.span.start);
        if (saved <= 0)
            return false;
        start += (uintptr_t)saved;
    }
    return true;
}

/* Saves the pages of zeroed variables that were ever touched, so a huge array costs nothing. */
static bool save_touched(int segment, int pagemap, uintptr_t start, uintptr_t end)
{
    size_t page = page_size();
    uint64_t entries[512];
    while (start < end) {
        size_t count = size_min((end - start) / page, COUNT_OF(entries));
        size_t bytes = count * sizeof *entries;
        bool known = syscall(SYS_pread64, pagemap, entries, bytes,
                             start / page * sizeof *entries) == (long)bytes;
        for (size_t i = 0; i < count; i++, start += page)
            if ((!known || entries[i] & PAGE_PRESENT_OR_SWAPPED) &&
                !save(segment, start, start + page))
                return false;
    }
    return true;
}

static bool save_from_executable(int segment)
{
    int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    bool saved = true;
    for (int i = 0; i < globals.count && saved; i++) {
        struct range range = globals.writable[i];
        uintptr_t zeroed = size_max(size_round_up(initialised_end[i], page_size()), range.start);
        saved = save(segment, range.start, zeroed) &&
                save_touched(segment, pagemap, zeroed, range.start + range.bytes);
    }
    if (pagemap >= 0)
        close(pagemap);
    return saved;
}

static bool save_from_segment(int segment)
{
    off_t end = 0;
    for (off_t start; (start = lseek(globals.segment, end, SEEK_DATA)) >= 0;) {
        end = lseek(globals.segment, start, SEEK_HOLE);
        if (!save(segment, globals.span.start + (size_t)start, globals.span.start + (size_t)end))
            return false;
    }
    return true;
}

static void move_onto(int segment)
{
    for (int i = 0; i < globals.count; i++) {
        struct range range = globals.writable[i];
        if (syscall(SYS_mmap, range.start, range.bytes, PROT_READ | PROT_WRITE,
                    MAP_SHARED | MAP_FIXED, segment, range.start - globals.span.start) == -1)
            error_fatal("load", "cannot map the program's %zu bytes of variables", range.bytes);
    }
    globals.segment = segment;
}

/* A child would share its parent's variables. It gets a copy that is taken just before the fork,
 * since afterwards the parent runs on. */
static THREAD_LOCAL int child_segment;

static void copy_for_child(void)
{
    if (holds_libc)
        error_fatal("fork", "a program linked with -static would share the C library's variables "
                            "with its child; use posix_spawn() or system(), or link dynamically");
    child_segment = segment_create("isomem-globals", globals.span.bytes);
    if (child_segment < 0 || !save_from_segment(child_segment))
        error_fatal("fork", "cannot copy %zu bytes of variables for the child", globals.span.bytes);
}

static void drop_copy(void) { close(child_segment); }

static void adopt_copy(void)
{
    int inherited = globals.segment;
    move_onto(child_segment);
    close(inherited);
}

/* Runs before other constructors, which may start threads: a write between the copy and the move
 * would be lost. That also makes its handler the first in a child, before any other writes. */
__attribute__((constructor(101))) static void globals_move(void)
{
    dl_iterate_phdr(find_ranges, NULL);
    globals.why_not = "isomem was loaded after the program had started threads";
    if (!__libc_single_threaded)
        return;
    globals.why_not = "they could not be shared; check 'ulimit -f' and '-n'";
    int segment = segment_create("isomem-globals", globals.span.bytes);
    if (segment < 0)
        return;
    if (!save_from_executable(segment)) {
        close(segment);
        return;
    }
    move_onto(segment);
    pthread_atfork(copy_for_child, drop_copy, adopt_copy);
}

const struct globals *globals_get(void) { return &globals; }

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
