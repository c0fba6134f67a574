#include "check/caller.h"

#include "check/checker.h"
#include "check/hooks.h"

#include <link.h>
#include <string.h>
#include <unistd.h>

static struct range our_code;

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
        return readlink("/proc/thread-self/exe", path, room - 1) > 0;
    return module.name && snprintf(path, room, "%s", module.name) > 0;
}

/* Linked into the executable, our code cannot be told from the program's. */
static void find_our_code(void)
{
    struct module module = module_find((uintptr_t)find_our_code);
    if (module.name && *module.name)
        our_code = module.segment;
}

bool isomem_race_is_library(uintptr_t address)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_our_code);
    return range_holds(our_code, address, 1);
}

uintptr_t caller_address(void)
{
    uintptr_t address = (uintptr_t)call_return_address;
    return check_thread.launch && isomem_race_is_library(address)
               ? (uintptr_t)check_thread.launched_at
               : address;
}
