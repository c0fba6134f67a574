#include "check/site.h"

#include "base/cancel.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/loader.h"
#include "base/plugin.h"
#include "check/caller.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#define MODULES_MAX 64
#define MODULE_PATH_MAX 1024
#define CACHED 2048
#define NUMBER_BITS 16

struct site_record {
    uint64_t key;
    uintptr_t offset;
    int module;   /* negative if unknown */
    bool is_line; /* the module is a source file, and the offset a line of it */
    char call[60];
};

struct site_control {
    _Atomic bool lock;
    int module_count;
    unsigned count;
    uint16_t by_key[2 * SITES_MAX];
    char modules[MODULES_MAX][MODULE_PATH_MAX];
    struct site_record sites[SITES_MAX];
};

struct sites {
    struct site_control *control;
    _Atomic uint64_t cache[CACHED]; /* a hash of this process's addresses, above the number */
};

static pthread_mutex_t source_lock = PTHREAD_MUTEX_INITIALIZER;

struct phrase phrase_of(const char *format, ...)
{
    struct phrase phrase;
    va_list values;
    va_start(values, format);
    vsnprintf(phrase.text, sizeof phrase.text, format, values);
    va_end(values);
    return phrase;
}

size_t site_control_bytes(void) { return space_control_piece(sizeof(struct site_control)); }

void site_open(struct checker *checker)
{
    checker->sites = error_calloc(1, sizeof *checker->sites, "init");
    checker->sites->control = checker_take_shared(checker, sizeof(struct site_control));
}

static int module_number(struct site_control *control, const char *path)
{
    for (int i = 0; i < control->module_count; i++)
        if (!strcmp(control->modules[i], path))
            return i;
    if (control->module_count == MODULES_MAX)
        return -1;
    memcpy(control->modules[control->module_count], path, MODULE_PATH_MAX);
    return control->module_count++;
}

/* `path` has MODULE_PATH_MAX bytes, or is NULL if it is not known. */
static unsigned site_number(struct site_control *control, struct site_record site, const char *path,
                            const char *call)
{
    spinlock_acquire(&control->lock);
    site.module = path ? module_number(control, path) : -1;
    snprintf(site.call, sizeof site.call, "%s", call);
    site.key = hash_add(hash_add((uint64_t)site.module, &site.offset, sizeof site.offset), call,
                        strlen(call));
    size_t slot = site.key % COUNT_OF(control->by_key);
    while (control->by_key[slot] && control->sites[control->by_key[slot]].key != site.key)
        slot = (slot + 1) % COUNT_OF(control->by_key);
    if (!control->by_key[slot] && control->count < SITES_MAX - 1) {
        control->sites[++control->count] = site;
        control->by_key[slot] = (uint16_t)control->count;
    }
    unsigned number = control->by_key[slot];
    spinlock_release(&control->lock);
    return number;
}

static unsigned site_enter(struct site_control *control, uintptr_t address, const char *call)
{
    char path[MODULE_PATH_MAX];
    uintptr_t bias = 0;
    bool known = address && caller_module(address, path, sizeof path, &bias);
    return site_number(control, (struct site_record){.offset = address - bias}, known ? path : NULL,
                       call);
}

unsigned site_at(struct checker *checker, uintptr_t address, const char *call)
{
    uint64_t key = ((uintptr_t)call * HASH_SPREAD + address) * HASH_SPREAD >> NUMBER_BITS;
    _Atomic uint64_t *slot = &checker->sites->cache[(key >> 32) % CACHED];
    uint64_t cached = *slot;
    if (cached >> NUMBER_BITS != key)
        *slot = cached = key << NUMBER_BITS | site_enter(checker->sites->control, address, call);
    return (uint16_t)cached;
}

unsigned site_here(struct checker *checker, const char *call)
{
    if (!call_site.file)
        return site_at(checker, caller_address(), call);
    char path[MODULE_PATH_MAX] = "";
    snprintf(path, sizeof path, "%s", call_site.file);
    struct site_record site = {.offset = (uintptr_t)call_site.line, .is_line = true};
    return site_number(checker->sites->control, site, path, call_site.call);
}

const char *site_call(const struct checker *checker, unsigned site)
{
    return site ? checker->sites->control->sites[site].call : "a call";
}

/* The lock is held. NULL if the plugin is not there. */
static const struct source_operations *source_get(void)
{
    static const struct source_operations *source;
    static bool tried;
    if (!tried)
        source = plugin_load("source");
    tried = true;
    return source;
}

void site_prepare_lines(void)
{
    loader_await();
    pthread_mutex_lock(&source_lock);
    source_get();
    pthread_mutex_unlock(&source_lock);
}

struct phrase site_line(const struct checker *checker, unsigned number)
{
    const struct site_control *control = checker->sites->control;
    const struct site_record *site = &control->sites[number];
    if (!number || site->module < 0)
        return phrase_of("an unknown line");
    return site_line_in(control->modules[site->module], site->offset, site->is_line);
}

struct phrase site_line_in(const char *path, uintptr_t offset, bool is_line)
{
    DEFER_CANCELLATION;
    if (is_line)
        return phrase_of("%s:%d", basename(path), (int)offset);
    struct phrase line;
    pthread_mutex_lock(&source_lock);
    const struct source_operations *source = source_get();
    /* A return address may already belong to the next line. */
    if (!source || !source->line(path, offset - 1, line.text, sizeof line.text))
        line = phrase_of("%s+%#" PRIxPTR " (%s)", basename(path), offset - 1,
                         source ? "compile with -g" : "lines need libdw");
    pthread_mutex_unlock(&source_lock);
    return line;
}

struct variable site_variable(uintptr_t address)
{
    DEFER_CANCELLATION;
    static char path[MODULE_PATH_MAX];
    static uintptr_t bias;
    const struct variable *found = NULL;
    pthread_mutex_lock(&source_lock);
    const struct source_operations *source = source_get();
    if (source && (*path || caller_module(address, path, sizeof path, &bias)))
        found = source->variable(path, address - bias);
    pthread_mutex_unlock(&source_lock);
    return found ? (struct variable){found->address + bias, found->bytes, found->name}
                 : (struct variable){0};
}
