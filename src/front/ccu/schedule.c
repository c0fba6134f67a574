#include "front/ccu/schedule.h"

#include "core/block.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

/* An operand's handle is its schedule's serial, then its kind, then its index. */
#define INDEX_BITS 24
#define KIND_BITS 2

/* A loop keeps its own count of turns, and its limit, in the two variables after its result. */
#define LOOP_VARIABLES 2

void schedule_discard(void *object)
{
    struct ccu_schedule *schedule = object;
    free(schedule->operations);
    free(schedule->channels);
    free(schedule);
}

struct ccu_schedule *schedule_begin(const char *call)
{
    static _Atomic uint64_t serial;
    struct instance *instance = instance_current(call);
    struct ccu_schedule *schedule = error_calloc(1, sizeof *schedule, call);
    schedule->registered =
        (struct registered){.kind = REGISTRY_SCHEDULE, .instance = instance, schedule_discard};
    schedule->serial = ++serial;
    return schedule;
}

int schedule_fail(struct ccu_schedule *schedule, int status)
{
    if (!schedule->status)
        schedule->status = status;
    return status;
}

static uint64_t operand_base(const struct ccu_schedule *schedule, enum operand_kind kind)
{
    return (schedule->serial << KIND_BITS | kind) << INDEX_BITS;
}

static const char *const operand_names[] = {"variable", "event", "buffer"};

uint64_t schedule_operand(struct ccu_schedule *schedule, enum operand_kind kind)
{
    size_t most = kind == OPERAND_BUFFER ? SCHEDULE_BUFFERS_MAX : SCHEDULE_OPERATIONS_MAX;
    if (schedule->operands[kind] < most)
        return operand_base(schedule, kind) + ++schedule->operands[kind];
    schedule_fail(schedule, error_set(ENOSPC, "a kernel can have at most %zu %ss; use a loop", most,
                                      operand_names[kind]));
    return 0;
}

/* Turns a handle into an index. */
static int resolve(const struct ccu_schedule *schedule, uint64_t *operand, enum operand_kind kind,
                   const char *role)
{
    uint64_t index = *operand - operand_base(schedule, kind);
    if (index - 1 >= schedule->operands[kind])
        return error_set(ENOENT,
                         "%s is %#" PRIx64 ", which is no %s of this kernel; create it in "
                         "the kernel's function",
                         role, *operand, operand_names[kind]);
    *operand = index;
    return 0;
}

static int resolve_variable(const struct ccu_schedule *schedule, uint64_t *operand,
                            const char *role)
{
    return resolve(schedule, operand, OPERAND_VARIABLE, role);
}

static int resolve_location(const struct ccu_schedule *schedule, struct location *at,
                            const char *role)
{
    int status = resolve_variable(schedule, &at->address, role);
    return status || !at->buffer ? status : resolve(schedule, &at->buffer, OPERAND_BUFFER, role);
}

static int resolve_event(const struct ccu_schedule *schedule, struct ccu_operation *op)
{
    int status = resolve(schedule, &op->event, OPERAND_EVENT, "the event");
    return status || op->mask ? status : error_set(EINVAL, "the mask is 0; give at least one bit");
}

static void *grow(void *array, size_t count, size_t size, const char *call)
{
    void *grown = reallocarray(array, count, size);
    if (!grown)
        error_exhausted(call, "out of memory for a schedule of %zu entries", count);
    return grown;
}

int schedule_check_instance(const struct registered *object, const char *call)
{
    return object->instance == instance_current(call)
               ? 0
               : error_set(EINVAL, "the handle belongs to another instance; make that one current");
}

static int resolve_channel(struct ccu_schedule *schedule, struct ccu_operation *op)
{
    registry_lock();
    struct channel *channel = registry_find(op->channel, REGISTRY_CHANNEL);
    int status = channel ? schedule_check_instance(&channel->registered, op->call) : -ENOENT;
    registry_unlock();
    if (status)
        return status;
    size_t index = 0;
    while (index < schedule->channel_count && schedule->channels[index] != channel)
        index++;
    if (index == schedule->channel_count) {
        schedule->channels =
            grow(schedule->channels, ++schedule->channel_count, sizeof(struct channel *), op->call);
        schedule->channels[index] = channel;
    }
    op->channel = index + 1;
    return 0;
}

static int resolve_transfer(struct ccu_schedule *schedule, struct ccu_operation *op)
{
    int status = op->code == OP_COPY ? 0 : resolve_channel(schedule, op);
    status = status ?: resolve_location(schedule, &op->dest, "the destination");
    status = status ?: resolve_location(schedule, &op->source, "the source");
    status = status ?: resolve_variable(schedule, &op->bytes, "the length");
    return status ?: resolve_event(schedule, op);
}

static int open_loop(struct ccu_schedule *schedule, struct ccu_operation *op)
{
    int status = resolve_variable(schedule, &op->left, "the count");
    status = status ?: resolve_variable(schedule, &op->result, "the turn");
    if (status)
        return status;
    schedule->operands[OPERAND_VARIABLE] += LOOP_VARIABLES;
    /* Until the loop ends, its partner is the one around it. */
    op->partner = schedule->open_loop;
    schedule->open_loop = schedule->count + 1;
    return 0;
}

static int close_loop(struct ccu_schedule *schedule, struct ccu_operation *op)
{
    if (!schedule->open_loop)
        return error_set(EINVAL, "no loop has begun");
    op->partner = schedule->open_loop - 1;
    struct ccu_operation *loop = &schedule->operations[op->partner];
    op->result = loop->result;
    schedule->open_loop = loop->partner;
    loop->partner = schedule->count;
    return 0;
}

static int resolve_operation(struct ccu_schedule *schedule, struct ccu_operation *op)
{
    int status = 0;
    switch (op->code) {
    case OP_LOOP: return open_loop(schedule, op);
    case OP_END: return close_loop(schedule, op);
    case OP_WRITE:
    case OP_READ:
    case OP_REDUCE:
    case OP_COPY: return resolve_transfer(schedule, op);
    case OP_EVENT_WAIT: return resolve_event(schedule, op);
    case OP_NOTIFY:
    case OP_NOTIFY_WAIT:
        if (op->value >= CHANNEL_NOTIFIES)
            return error_set(EINVAL, "notify %" PRIu64 " is out of range; a channel has 0 to %d",
                             op->value, CHANNEL_NOTIFIES - 1);
        return resolve_channel(schedule, op);
    case OP_ARGUMENT:
        if (op->value >= SCHEDULE_ARGUMENTS_MAX)
            return error_set(EINVAL, "argument %" PRIu64 " is out of range; a launch has 0 to %d",
                             op->value, SCHEDULE_ARGUMENTS_MAX - 1);
        schedule->argument_count = size_max(schedule->argument_count, op->value + 1);
        break;
    case OP_CONSTANT: break;
    case OP_ASSIGN: status = resolve_variable(schedule, &op->left, "the source"); break;
    default:
        status = resolve_variable(schedule, &op->left, "the left operand")
                     ?: resolve_variable(schedule, &op->right, "the right operand");
    }
    return status ?: resolve_variable(schedule, &op->result, "the destination");
}

int schedule_record(struct ccu_schedule *schedule, struct ccu_operation operation)
{
    if (schedule->count == SCHEDULE_OPERATIONS_MAX)
        return schedule_fail(
            schedule, error_set(ENOSPC, "a kernel can have at most %d operations; use a loop",
                                SCHEDULE_OPERATIONS_MAX));
    int status = resolve_operation(schedule, &operation);
    if (status)
        return schedule_fail(schedule, status);
    if (schedule->count == schedule->capacity) {
        schedule->capacity = size_max(2 * schedule->capacity, 16);
        schedule->operations =
            grow(schedule->operations, schedule->capacity, sizeof operation, operation.call);
    }
    schedule->operations[schedule->count++] = operation;
    return 0;
}

static int schedule_verdict(const struct ccu_schedule *schedule)
{
    if (schedule->status)
        return error_set(-schedule->status, "a call in the kernel's function failed");
    if (schedule->open_loop)
        return error_set(EINVAL, "the loop at operation %zu has no end", schedule->open_loop);
    for (size_t i = 1; i < schedule->channel_count; i++) {
        const struct channel *first = schedule->channels[0], *other = schedule->channels[i];
        if (other->endpoint->die != first->endpoint->die)
            return error_set(EINVAL,
                             "the channel to PE %d is on die %" PRIu32 " but that to PE %d on die "
                             "%" PRIu32 "; write one kernel for each die",
                             first->pe, first->endpoint->die, other->pe, other->endpoint->die);
    }
    return 0;
}

int schedule_finish(struct ccu_schedule *schedule, uint64_t *handle)
{
    int status = schedule_verdict(schedule);
    if (status) {
        schedule_discard(schedule);
        return status;
    }
    registry_lock();
    registry_add(&schedule->registered);
    *handle = schedule->registered.handle;
    registry_unlock();
    return 0;
}

/* The registry's lock is held, but is let go meanwhile: a launch may be waiting for another. */
static void schedule_retire(struct ccu_schedule *schedule, const char *call)
{
    registry_remove(&schedule->registered);
    registry_unlock();
    struct wait wait = instance_wait(schedule->registered.instance, call);
    wait.outlasts_failure = true;
    WAIT_UNTIL(&wait, !schedule->running);
    schedule_discard(schedule);
    registry_lock();
}

int schedule_destroy(uint64_t handle, const char *call)
{
    block_refuse(call);
    registry_lock();
    struct ccu_schedule *schedule = registry_find(handle, REGISTRY_SCHEDULE);
    int status = schedule ? 0 : -ENOENT;
    if (schedule)
        schedule_retire(schedule, call);
    registry_unlock();
    return status;
}

static struct ccu_schedule *schedule_using(const struct die_endpoint *endpoint)
{
    for (struct ccu_schedule *at = NULL; (at = registry_next(at, REGISTRY_SCHEDULE));)
        for (size_t i = 0; i < at->channel_count; i++)
            if (at->channels[i]->endpoint == endpoint)
                return at;
    return NULL;
}

int schedule_destroy_endpoint(uint64_t handle, const char *call)
{
    block_refuse(call);
    registry_lock();
    struct die_endpoint *endpoint = registry_find(handle, REGISTRY_ENDPOINT);
    int status = endpoint ? schedule_check_instance(&endpoint->registered, call) : -ENOENT;
    for (struct ccu_schedule *user; !status && (user = schedule_using(endpoint));)
        schedule_retire(user, call);
    registry_unlock();
    if (!status)
        endpoint_destroy(endpoint, call);
    return status;
}
