/* The unwinder takes microseconds. So we note the size of each of our frames that it passes, and
 * from then on step through those ourselves. */
#include "check/caller.h"

#include "base/hash.h"
#include "check/checker.h"

#include <gnu/libc-version.h>
#include <link.h>
#include <string.h>
#include <unistd.h>
#include <unwind.h>

#define FRAMES 8192
#define SIZE_BITS 16
#define OUTSIDE ((1U << SIZE_BITS) - 1)

/* A return address, and below it the words in that function's frame, or OUTSIDE. */
static _Atomic uint64_t frames[FRAMES];
static struct range our_code, libc_code;

struct module {
    uintptr_t address, bias;
    struct range segment;
    const char *name;
};

static int module_match(struct dl_phdr_info *info, size_t size, void *user)
{
    (void)size;
    struct module *module = user;
    for (int i = 0; i < info->dlpi_phnum; i++) {
        struct range segment = {info->dlpi_addr + info->dlpi_phdr[i].p_vaddr,
                                info->dlpi_phdr[i].p_memsz};
        if (info->dlpi_phdr[i].p_type == PT_LOAD && range_holds(segment, module->address, 1)) {
            *module = (struct module){module->address, info->dlpi_addr, segment, info->dlpi_name};
            return 1;
        }
    }
    return 0;
}

static struct module module_find(uintptr_t address)
{
    struct module module = {.address = address};
    dl_iterate_phdr(module_match, &module);
    return module;
}

bool caller_module(uintptr_t address, char *path, size_t room, uintptr_t *bias)
{
    struct module module = module_find(address);
    memset(path, 0, room);
    *bias = module.bias;
    if (module.name && !*module.name)
        return readlink("/proc/self/exe", path, room - 1) > 0;
    return module.name && snprintf(path, room, "%s", module.name) > 0;
}

static void find_code(void)
{
    our_code = module_find((uintptr_t)find_code).segment;
    libc_code = module_find((uintptr_t)gnu_get_libc_version).segment;
}

static _Atomic uint64_t *frame_slot(uintptr_t address)
{
    return &frames[(address * HASH_SPREAD >> 32) % FRAMES];
}

static void frame_note(uintptr_t address, uintptr_t words)
{
    if (words && words <= OUTSIDE)
        atomic_store_explicit(frame_slot(address), address << SIZE_BITS | words,
                              memory_order_release);
}

struct walk {
    uintptr_t address, stack;
    bool outside;
};

static _Unwind_Reason_Code walk_step(struct _Unwind_Context *frame, void *user)
{
    struct walk *walk = user;
    uintptr_t address = _Unwind_GetIP(frame), stack = _Unwind_GetCFA(frame);
    bool ours = range_holds(our_code, address, 1);
    if (walk->address)
        frame_note(walk->address, (stack - walk->stack) / sizeof stack);
    /* A sanitizer's own frames come before ours. */
    if (ours || walk->address)
        *walk = (struct walk){address, stack, !ours};
    return walk->outside ? _URC_END_OF_STACK : _URC_NO_REASON;
}

/* Returns 0 at the first word that is not a return address seen before, as it is after a frame
 * whose size varies, and on processors that keep that address elsewhere. */
__attribute__((no_sanitize("address"))) static uintptr_t walk_known(const uintptr_t *slot)
{
    for (;;) {
        uint64_t known = atomic_load_explicit(frame_slot(*slot), memory_order_acquire);
        if (!known || known >> SIZE_BITS != *slot)
            return 0;
        if ((known & OUTSIDE) == OUTSIDE)
            return *slot;
        slot += known & OUTSIDE;
    }
}

__attribute__((noinline)) uintptr_t caller_find(void)
{
    uintptr_t address = walk_known((const uintptr_t *)__builtin_frame_address(0) + 1);
    if (!address) {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        pthread_once(&once, find_code);
        struct walk walk = {0};
        _Unwind_Backtrace(walk_step, &walk);
        address = walk.outside ? walk.address : 0;
        if (address)
            frame_note(address, OUTSIDE);
    }
    return !address || range_holds(libc_code, address, 1) ? check_thread.origin : address;
}
