#include "check/allocations.h"

#include "base/error.h"
#include "check/report.h"

#include <ctype.h>
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

/* A range that starts this near the end of a block was meant for that block. */
#define NEAR (2 * ALLOCATOR_GRAIN)

struct allocation {
    uint64_t symaddr;
    size_t bytes;
    unsigned made_at, freed_at;
    bool freed, on_host;
    const char *variable;
};

/* A freed block stays until a new one overlaps it. */
struct allocations {
    pthread_mutex_t lock;
    void *tree;
};

/* Moves on whenever an object ceases to be. */
static _Atomic uint64_t generation = 1;

static THREAD_LOCAL struct {
    const struct checker *checker;
    uint64_t generation;
    struct range good[4];
    unsigned next;
} recent;

static int by_symaddr(const void *left, const void *right)
{
    const struct allocation *a = left, *b = right;
    return a->symaddr + a->bytes <= b->symaddr ? -1 : b->symaddr + b->bytes <= a->symaddr;
}

static struct allocation *tree_find(struct allocations *all, uint64_t symaddr, size_t bytes)
{
    struct allocation **found =
        tfind(&(struct allocation){.symaddr = symaddr, .bytes = bytes}, &all->tree, by_symaddr);
    return found ? *found : NULL;
}

void allocations_open(struct checker *checker)
{
    checker->allocations = error_calloc(1, sizeof *checker->allocations, "init");
    pthread_mutex_init(&checker->allocations->lock, NULL);
}

void allocations_close(struct checker *checker)
{
    generation++;
    if (checker->allocations)
        tdestroy(checker->allocations->tree, free);
    free(checker->allocations);
}

void allocations_add(struct checker *checker, uint64_t symaddr, size_t bytes, unsigned site)
{
    struct allocations *all = checker->allocations;
    struct allocation *block = error_calloc(1, sizeof *block, "check");
    *block = (struct allocation){symaddr, bytes, .made_at = site};
    pthread_mutex_lock(&all->lock);
    for (struct allocation *old; (old = tree_find(all, symaddr, bytes)); free(old))
        tdelete(old, &all->tree, by_symaddr);
    tsearch(block, &all->tree, by_symaddr);
    pthread_mutex_unlock(&all->lock);
}

void allocations_remove(struct checker *checker, uint64_t symaddr, unsigned site)
{
    pthread_mutex_lock(&checker->allocations->lock);
    struct allocation *block = tree_find(checker->allocations, symaddr, 1);
    if (block) {
        block->freed = true;
        block->freed_at = site;
    }
    generation++;
    pthread_mutex_unlock(&checker->allocations->lock);
}

void allocations_place_on_host(struct checker *checker, uint64_t symaddr)
{
    pthread_mutex_lock(&checker->allocations->lock);
    tree_find(checker->allocations, symaddr, 1)->on_host = true;
    pthread_mutex_unlock(&checker->allocations->lock);
}

bool allocations_is_on_host(struct checker *checker, uint64_t symaddr)
{
    pthread_mutex_lock(&checker->allocations->lock);
    const struct allocation *block = tree_find(checker->allocations, symaddr, 1);
    bool on_host = block && block->on_host;
    pthread_mutex_unlock(&checker->allocations->lock);
    return on_host;
}

/* The object at a place, or the block that ends just before it. It has no bytes if there is none.
 */
static struct allocation object_at(struct checker *checker, uint64_t symaddr)
{
    struct allocation object = {0};
    if (symaddr_segment(symaddr) == SEGMENT_GLOBALS) {
        uintptr_t address =
            checker->space->segments[SEGMENT_GLOBALS].range.start + symaddr_offset(symaddr);
        struct variable variable = site_variable(address);
        return (struct allocation){symaddr - (address - variable.address), variable.bytes,
                                   .variable = variable.name};
    }
    if (!checker->allocations)
        return object;
    pthread_mutex_lock(&checker->allocations->lock);
    for (size_t back = 0; !object.bytes && back <= size_min(symaddr, NEAR); back++) {
        const struct allocation *block = tree_find(checker->allocations, symaddr - back, 1);
        object = block ? *block : object;
    }
    pthread_mutex_unlock(&checker->allocations->lock);
    return object;
}

static struct phrase object_name(struct checker *checker, const struct allocation *object)
{
    if (object->variable) {
        /* gcc numbers a function's statics, as in inbox.1. */
        const char *name = object->variable, *dot = strrchr(name, '.');
        size_t length = dot && isdigit((unsigned char)dot[1]) ? (size_t)(dot - name) : strlen(name);
        return phrase_of("'%.*s' (%zu bytes)", (int)length, name, object->bytes);
    }
    return phrase_of("the %zu bytes allocated at %s", object->bytes,
                     site_line(checker, object->made_at).text);
}

struct phrase allocations_name(struct checker *checker, uint64_t symaddr)
{
    struct allocation object = object_at(checker, symaddr);
    if (!object.bytes)
        return phrase_of("byte %" PRIu64 " of the %s", symaddr_offset(symaddr),
                         symaddr_segment(symaddr) == SEGMENT_GLOBALS ? "global variables" : "heap");
    return phrase_of("byte %" PRIu64 " of %s", symaddr - object.symaddr,
                     object_name(checker, &object).text);
}

struct phrase allocations_origin(struct checker *checker, uint64_t symaddr)
{
    struct allocation object = object_at(checker, symaddr);
    if (!object.bytes)
        return (struct phrase){""};
    return phrase_of(" (%s at %.300s)", object.freed ? "freed" : "allocated",
                     site_line(checker, object.freed ? object.freed_at : object.made_at).text);
}

void allocations_check(struct checker *checker, uint64_t symaddr, size_t bytes, const char *role,
                       int pe, unsigned site)
{
    if (recent.checker != checker || recent.generation != generation)
        recent = (__typeof__(recent)){.checker = checker, .generation = generation};
    for (size_t i = 0; i < COUNT_OF(recent.good); i++)
        if (range_holds(recent.good[i], symaddr, bytes))
            return;
    struct allocation object = object_at(checker, symaddr);
    struct range range = {object.symaddr, object.bytes};
    if (!object.bytes && symaddr_segment(symaddr) == SEGMENT_GLOBALS)
        range = (struct range){symaddr, bytes}; /* the executable may be stripped */
    if (!object.freed && range_holds(range, symaddr, bytes))
        recent.good[recent.next++ % COUNT_OF(recent.good)] = range;
    else if (report_has_named(checker, site))
        return;
    else if (!object.bytes)
        report_fault(checker, site, "%s on PE %d is %s, in no allocation; check the index", role,
                     pe, allocations_name(checker, symaddr).text);
    else if (object.freed)
        report_fault(checker, site, "%s on PE %d is %s and freed at %s; free them later", role, pe,
                     allocations_name(checker, symaddr).text,
                     site_line(checker, object.freed_at).text);
    else
        report_fault(checker, site,
                     "%s on PE %d is bytes %" PRIu64 " to %" PRIu64
                     " of %s, so it runs past the end; check the index and the count",
                     role, pe, symaddr - object.symaddr, symaddr - object.symaddr + bytes - 1,
                     object_name(checker, &object).text);
}

void allocations_check_local(struct checker *checker, const void *buffer, size_t bytes,
                             const char *role, unsigned site)
{
    uint64_t symaddr = space_symaddr(checker->space, buffer, bytes);
    if (bytes && symaddr != SYMADDR_NONE)
        allocations_check(checker, symaddr, bytes, role, checker->pe, site);
}
