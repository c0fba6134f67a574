#include "checkpoint/checkpoint.h"

#include "checkpoint/shipment.h"
#include "collective/collective.h"
#include "core/block.h"

#include <stdlib.h>

/* Checks the arguments, and finds the size and layout of the objects. */
static int measure(struct instance *instance, const struct checkpoint_call *what,
                   struct generation *generation)
{
    block_refuse(what->call);
    if (!what->name || strnlen(what->name, CHECKPOINT_NAME_MAX + 1) > CHECKPOINT_NAME_MAX)
        return failure_raise(instance, EINVAL, what->call,
                             "name is %s; give a text of up to %d bytes",
                             what->name ? "too long" : "a null pointer", CHECKPOINT_NAME_MAX);
    if (what->count && !what->objects)
        return failure_raise(instance, EINVAL, what->call,
                             "objects is a null pointer, but count is %zu; give a list",
                             what->count);
    uint64_t layout = 0;
    size_t bytes = 0;
    int status = instance_status(instance);
    for (size_t i = 0; i < what->count && !status; i++) {
        const struct checkpoint_object *object = &what->objects[i];
        char role[48];
        snprintf(role, sizeof role, "objects[%zu] at", i);
        status = buffer_check(instance, &(struct buffer){.at = object->address}, object->bytes,
                              role, what->call);
        bytes = size_min(bytes + object->bytes, BUFFER_BYTES_MOST);
        layout = hash_add(layout, &object->bytes, sizeof object->bytes);
    }
    *generation = (struct generation){0, instance->npes, (int64_t)bytes, (int64_t)(layout >> 1), 0};
    return status;
}

static uint64_t name_hash(const char *name) { return hash_add(0, name, strlen(name)); }

static int maximum(struct team *world, void *values, size_t bytes, const char *call)
{
    return collective_maximum(world, values, bytes / sizeof(int64_t), call);
}

/* ---- Saving ---- */

static struct checkpoint_copy *pack(struct copies *copies, const struct checkpoint_call *what,
                                    size_t bytes, int pe)
{
    struct checkpoint_copy *copy = copies_take(copies, bytes, pe);
    for (size_t i = 0, at = 0; copy && i < what->count; at += what->objects[i++].bytes)
        if (what->objects[i].bytes)
            memcpy(copy->data + at, what->objects[i].address, what->objects[i].bytes);
    return copy;
}

int checkpoint_save(struct instance *instance, const struct checkpoint_call *what)
{
    struct team *world = instance->teams->world;
    struct generation generation = {0};
    int status = measure(instance, what, &generation);
    if (status)
        return status;
    /* As in a barrier, all earlier puts belong to what is saved. */
    context_quiet(&instance->context, what->call);
    struct signature signature = {
        STEP_SAVE,
        {(uint64_t)generation.bytes, name_hash(what->name) ^ (uint64_t)generation.layout}};
    struct copies *copies = copies_named(what->name, what->call);
    /* The time of day orders the saves of jobs that are merged later. */
    int64_t now = clock_read(CLOCK_REALTIME), newest = copies_newest(copies, INT64_MAX).serial;
    generation.serial = now > newest ? now : newest + 1;
    if ((status = team_meet(world, &signature, what->call)) ||
        (status = maximum(world, &generation.serial, sizeof generation.serial, what->call)))
        return status;

    struct shipment shipment = {world, copies, &generation, .call = what->call};
    struct checkpoint_copy *own = pack(copies, what, (size_t)generation.bytes, instance->pe);
    shipment.lacks_memory = !own;
    if (own)
        copies_keep(copies, own, &generation);
    if (own && world->size > 1)
        shipment_send(&shipment, own, shipment_partner(world, instance->pe));
    for (int pe = 0; pe < world->size; pe++)
        if (pe != instance->pe && shipment_partner(world, pe) == instance->pe)
            shipment_receive(&shipment, pe, pe, true);
    status = shipment_run(&shipment);
    shipment_close(&shipment);
    /* A save that has been refused must not be found later. */
    if (own && status && !instance_status(instance))
        own->generation.serial = 0;
    if (status || (status = team_meet(world, &(struct signature){.step = STEP_FINISH}, what->call)))
        return status;
    copies_commit(copies, &generation);
    return 0;
}

/* ---- Restoring ---- */

/* The lowest and the highest PE that hold a copy. They are stored so that a maximum finds both, and
 * both are 0 if nobody does. */
struct holders {
    int64_t lowest_from_top, highest_plus_one;
};

static int lowest(struct holders holders) { return (int)(INT32_MAX - holders.lowest_from_top); }
static int highest(struct holders holders) { return (int)holders.highest_plus_one - 1; }

struct restore {
    struct team *world;
    struct copies *copies;
    const struct checkpoint_call *what;
    struct generation generation;
    struct holders *holders; /* by the PE that saved */
};

/* Finds the newest generation below a bound, and who holds its copies. */
static int survey(struct restore *restore, int64_t bound)
{
    struct generation *generation = &restore->generation;
    const char *call = restore->what->call;
    int64_t serial = copies_newest(restore->copies, bound).serial;
    int status = maximum(restore->world, &serial, sizeof serial, call);
    *generation = copies_newest(restore->copies, serial + 1);
    if (generation->serial != serial)
        *generation = (struct generation){0};
    if (status || (status = maximum(restore->world, generation, sizeof *generation, call)))
        return status;
    size_t npes = (size_t)generation->npes;
    free(restore->holders);
    restore->holders = error_calloc(npes, sizeof *restore->holders, call);
    const struct checkpoint_copy *copy;
    LIST_FOREACH (copy, &restore->copies->all, entry)
        if (serial && copy->generation.serial == serial)
            restore->holders[copy->origin] =
                (struct holders){INT32_MAX - restore->world->me, restore->world->me + 1};
    return maximum(restore->world, restore->holders, npes * sizeof *restore->holders, call);
}

/* A save that was cut short counts if it is whole. If it is not, the one before does. */
static int choose_generation(struct restore *restore)
{
    const struct generation *generation = &restore->generation;
    for (int64_t bound = INT64_MAX;; bound = generation->serial) {
        int status = survey(restore, bound), missing = 0;
        if (status)
            return status;
        if (!generation->serial)
            return error_set(ENOENT, "no PE holds a checkpoint named '%s'", restore->what->name);
        while (missing < generation->npes && restore->holders[missing].highest_plus_one)
            missing++;
        if (missing == generation->npes)
            return 0;
        if (generation->is_committed)
            return error_set(ENODATA,
                             "both copies of what PE %d saved as '%s' are gone, with the PEs that "
                             "held them; start again from other data",
                             missing, restore->what->name);
    }
}

struct wish {
    int64_t origin, bytes, layout;
};

static int check_wishes(const struct restore *restore, const struct wish *wishes)
{
    const struct generation *saved = &restore->generation;
    for (int pe = 0; pe < restore->world->size; pe++) {
        const struct wish *wish = &wishes[pe];
        if (wish->origin < CHECKPOINT_NO_PE || wish->origin >= saved->npes)
            return error_set(ERANGE,
                             "PE %d asks for what PE %d saved, but only PEs 0 to %d saved '%s'", pe,
                             (int)wish->origin, (int)saved->npes - 1, restore->what->name);
        if (wish->origin != CHECKPOINT_NO_PE && wish->layout != saved->layout)
            return error_set(EINVAL,
                             "the objects of PE %d have %zu bytes in all, and those saved as '%s' "
                             "have %zu; give the same sizes in the same order",
                             pe, (size_t)wish->bytes, restore->what->name, (size_t)saved->bytes);
    }
    return 0;
}

/* Adds a parcel if we are one of its two ends. Returns the copy if it arrives here. */
static struct checkpoint_copy *route(struct shipment *shipment, int origin, int from, int to,
                                     bool is_kept)
{
    int me = shipment->world->me;
    if (from == me && to != me)
        shipment_send(shipment, copies_find(shipment->copies, shipment->generation->serial, origin),
                      to);
    return to == me && from != me ? shipment_receive(shipment, origin, from, is_kept) : NULL;
}

/* Each PE gets what it asked for, and each copy that is left alone gets a second again. */
static int deliver(const struct restore *restore, const struct wish *wishes)
{
    struct team *world = restore->world;
    const struct checkpoint_call *what = restore->what;
    struct shipment shipment = {world, restore->copies, &restore->generation, .call = what->call};
    const struct checkpoint_copy *wanted =
        copies_find(restore->copies, restore->generation.serial, (int)wishes[world->me].origin);
    for (int pe = 0; pe < world->size; pe++) {
        int origin = (int)wishes[pe].origin;
        if (origin != CHECKPOINT_NO_PE && highest(restore->holders[origin]) != pe)
            wanted =
                route(&shipment, origin, lowest(restore->holders[origin]), pe, false) ?: wanted;
    }
    for (int origin = 0; origin < restore->generation.npes; origin++) {
        int holder = lowest(restore->holders[origin]);
        if (holder == highest(restore->holders[origin]))
            route(&shipment, origin, holder, shipment_partner(world, holder), true);
    }
    int status = shipment_run(&shipment);
    for (size_t i = 0, at = 0; !status && wanted && i < what->count; at += what->objects[i++].bytes)
        if (what->objects[i].bytes)
            memcpy(what->objects[i].address, wanted->data + at, what->objects[i].bytes);
    shipment_close(&shipment);
    return status;
}

int checkpoint_restore(struct instance *instance, const struct checkpoint_call *what, int origin,
                       int *npes)
{
    struct team *world = instance->teams->world;
    struct generation asked = {0};
    *npes = 0;
    int status = measure(instance, what, &asked);
    if (status)
        return status;
    context_quiet(&instance->context, what->call);
    struct restore restore = {world, copies_named(what->name, what->call), .what = what};
    struct wish *wishes = error_calloc((size_t)world->size, sizeof *wishes, what->call);
    struct wish own = {origin, asked.bytes, asked.layout};
    status = team_meet(world, &(struct signature){STEP_RESTORE, {0, name_hash(what->name)}},
                       what->call)
                 ?: collective_allgather(world, wishes, &own, sizeof own, what->call)
                 ?: choose_generation(&restore);
    *npes = (int)restore.generation.npes;
    /* No PE may write to another's objects before that one has filled them. */
    status = status ?: check_wishes(&restore, wishes) ?: deliver(&restore, wishes)
                 ?: team_meet(world, &(struct signature){.step = STEP_FINISH}, what->call);
    if (!status)
        copies_commit(restore.copies, &restore.generation);
    free(restore.holders);
    free(wishes);
    return status;
}
