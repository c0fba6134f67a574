/* Launching a schedule: one pass that only checks, on the caller, and one that moves data, on the
 * stream. */
#include "front/ccu/schedule.h"

#include "core/block.h"
#include "core/rma.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define CHANNEL_BITS 64

/* One launch's state, in one allocation. Each array is indexed from 1. */
struct replay {
    struct ccu_schedule *schedule;
    const uint64_t *arguments;
    uint64_t *variables;
    /* While checking, the bits that are set. While moving, the channels that have work for the
     * event: channel i is bit i % CHANNEL_BITS. */
    uint64_t *events;
    char *buffers;
    size_t state_bytes; /* of the variables and events */
    max_align_t room[];
};

static struct replay *replay_create(struct ccu_schedule *schedule, const uint64_t *arguments,
                                    const char *call)
{
    size_t variables = schedule->operands[OPERAND_VARIABLE] + 1;
    size_t state = variables + schedule->operands[OPERAND_EVENT] + 1;
    size_t buffer_bytes = schedule->operands[OPERAND_BUFFER] * SCHEDULE_BUFFER_BYTES;
    size_t argument_bytes = schedule->argument_count * sizeof *arguments;
    struct replay *replay = error_calloc(
        1, sizeof *replay + buffer_bytes + state * sizeof(uint64_t) + argument_bytes, call);
    replay->schedule = schedule;
    replay->buffers = (char *)replay->room;
    replay->variables = (uint64_t *)(replay->buffers + buffer_bytes);
    replay->events = replay->variables + variables;
    replay->state_bytes = state * sizeof(uint64_t);
    if (argument_bytes)
        replay->arguments = memcpy(replay->variables + state, arguments, argument_bytes);
    return replay;
}

static struct channel *replay_channel(const struct replay *replay, const struct ccu_operation *op)
{
    return replay->schedule->channels[op->channel - 1];
}

static char *replay_address(const struct replay *replay, struct location at)
{
    uint64_t address = replay->variables[at.address];
    return at.buffer ? replay->buffers + (at.buffer - 1) * SCHEDULE_BUFFER_BYTES + address
                     : (char *)address;
}

/* ---- Checking ---- */

static bool any_endpoint_holds(const struct instance *instance, uint64_t address, size_t bytes)
{
    for (struct die_endpoint *at = NULL; (at = registry_next(at, REGISTRY_ENDPOINT));)
        if (at->registered.instance == instance && endpoint_holds(at, address, bytes))
            return true;
    return false;
}

static int check_local(const struct replay *replay, const struct ccu_operation *op,
                       struct location at, const char *role)
{
    uint64_t address = replay->variables[at.address], bytes = replay->variables[op->bytes];
    if (at.buffer) {
        if (bytes <= SCHEDULE_BUFFER_BYTES && address <= SCHEDULE_BUFFER_BYTES - bytes)
            return 0;
        return error_set(EINVAL,
                         "%" PRIu64 " bytes at offset %" PRIu64 " do not fit a buffer of %d; move "
                         "them in pieces",
                         bytes, address, SCHEDULE_BUFFER_BYTES);
    }
    if (op->channel ? endpoint_holds(replay_channel(replay, op)->endpoint, address, bytes)
                    : any_endpoint_holds(replay->schedule->registered.instance, address, bytes))
        return 0;
    return error_set(EFAULT,
                     "the %s, %" PRIu64 " bytes at %#" PRIx64 ", is not inside one range of "
                     "registered memory; give it to HcommMemReg%s",
                     role, bytes, address, op->channel ? " for the channel's endpoint" : "");
}

static int check_remote(const struct replay *replay, const struct ccu_operation *op,
                        struct location at, const char *role)
{
    struct channel *channel = replay_channel(replay, op);
    uint64_t address = replay->variables[at.address], bytes = replay->variables[op->bytes];
    if (channel_reaches(channel, address, bytes, op->call))
        return 0;
    bool symmetric =
        space_symaddr(&channel->registered.instance->space, (void *)address, 1) != SYMADDR_NONE;
    return error_set(
        EFAULT,
        "the %s, %" PRIu64 " bytes at %#" PRIx64 ", is not inside one range that PE %d "
        "has registered; %s",
        role, bytes, address, channel->pe,
        symmetric ? "give it to HcommMemReg there first" : "a remote address must be symmetric");
}

static int check_elements(const struct replay *replay, const struct ccu_operation *op)
{
    uint64_t dest = replay->variables[op->dest.address], bytes = replay->variables[op->bytes];
    uint64_t source = replay->variables[op->source.address];
    if ((dest | source | bytes) % op->reducer.bytes)
        return error_set(EINVAL,
                         "the addresses %#" PRIx64 " and %#" PRIx64 " and the length %" PRIu64
                         " must be multiples of the element's %zu bytes",
                         dest, source, bytes, op->reducer.bytes);
    return 0;
}

static int check_operation(struct replay *replay, const struct ccu_operation *op)
{
    if (op->code == OP_NOTIFY || op->code == OP_NOTIFY_WAIT)
        return 0;
    if (op->code == OP_EVENT_WAIT) {
        unsigned missing = op->mask & ~(unsigned)replay->events[op->event];
        return missing ? error_set(EINVAL,
                                   "no earlier operation sets the bits %#x of the event, so the "
                                   "wait would never end; check the masks",
                                   missing)
                       : 0;
    }
    replay->events[op->event] |= op->mask;
    if (!replay->variables[op->bytes])
        return 0;
    bool writes = op->code == OP_WRITE || op->code == OP_REDUCE;
    int status =
        (op->code == OP_READ ? check_remote : check_local)(replay, op, op->source, "source");
    status = status ?: (writes ? check_remote : check_local)(replay, op, op->dest, "destination");
    return status || op->code != OP_REDUCE ? status : check_elements(replay, op);
}

/* ---- Moving ---- */

static void complete_channels(const struct ccu_schedule *schedule, uint64_t bits, const char *call)
{
    for (; bits; bits &= bits - 1)
        for (size_t i = (size_t)__builtin_ctzll(bits); i < schedule->channel_count;
             i += CHANNEL_BITS)
            context_quiet_pe(schedule->channels[i]->context, schedule->channels[i]->pe, call);
}

static void copy_locally(struct instance *instance, char *dest, const char *source, size_t bytes)
{
    /* The engine splits a copy among cores, which overlapping ranges cannot bear. */
    if ((uintptr_t)dest - (uintptr_t)source < bytes || (uintptr_t)source - (uintptr_t)dest < bytes)
        copy_bytes(dest, source, bytes);
    else
        engine_copy(&instance->engine, dest, source, bytes, NULL);
}

static void move_data(struct replay *replay, const struct ccu_operation *op)
{
    size_t bytes = replay->variables[op->bytes];
    if (!bytes)
        return;
    char *dest = replay_address(replay, op->dest);
    const char *source = replay_address(replay, op->source);
    if (op->code == OP_COPY) {
        copy_locally(replay->schedule->registered.instance, dest, source, bytes);
        return;
    }
    struct channel *channel = replay_channel(replay, op);
    replay->events[op->event] |= UINT64_C(1) << (op->channel - 1) % CHANNEL_BITS;
    if (op->code == OP_REDUCE)
        channel_reduce(channel, dest, source, bytes, &op->reducer, op->call);
    else
        (op->code == OP_WRITE ? rma_put : rma_get)(channel->context, dest, source, bytes,
                                                   channel->pe, RMA_NBI, op->call);
}

static int run_operation(struct replay *replay, const struct ccu_operation *op)
{
    switch (op->code) {
    case OP_NOTIFY:
        channel_notify(replay_channel(replay, op), (unsigned)op->value, op->call);
        break;
    case OP_NOTIFY_WAIT:
        channel_await(replay_channel(replay, op), (unsigned)op->value, op->call);
        break;
    case OP_EVENT_WAIT:
        complete_channels(replay->schedule, replay->events[op->event], op->call);
        replay->events[op->event] = 0;
        break;
    default: move_data(replay, op);
    }
    return instance_status(replay->schedule->registered.instance);
}

/* ---- Both passes ---- */

/* Does arithmetic or steers a loop, for which it may move `at`. */
ALWAYS_INLINE int compute(struct replay *replay, const struct ccu_operation *op, size_t *at)
{
    uint64_t *result = &replay->variables[op->result];
    uint64_t left = replay->variables[op->left], right = replay->variables[op->right];
    switch (op->code) {
    case OP_ADD: *result = left + right; break;
    case OP_SUBTRACT: *result = left - right; break;
    case OP_MULTIPLY: *result = left * right; break;
    case OP_DIVIDE:
    case OP_REMAINDER:
        if (!right)
            return error_set(EINVAL, "it divides %" PRIu64 " by 0", left);
        *result = op->code == OP_DIVIDE ? left / right : left % right;
        break;
    case OP_MIN: *result = size_min(left, right); break;
    case OP_MAX: *result = size_max(left, right); break;
    case OP_CONSTANT: *result = op->value; break;
    case OP_ARGUMENT: *result = replay->arguments[op->value]; break;
    case OP_ASSIGN: *result = left; break;
    case OP_LOOP:
        if (left > SCHEDULE_TURNS_MAX)
            return error_set(EINVAL,
                             "%" PRIu64 " turns are more than %" PRIu32 "; the count may "
                             "have gone below 0",
                             left, SCHEDULE_TURNS_MAX);
        result[0] = result[1] = 0;
        result[2] = left;
        *at = left ? *at : op->partner;
        break;
    default: result[0] = ++result[1]; *at = result[1] < result[2] ? op->partner : *at;
    }
    return 0;
}

static int blame(const struct ccu_schedule *schedule, size_t at, int status)
{
    char reason[ERROR_TEXT_MAX];
    snprintf(reason, sizeof reason, "%s", error_text());
    const char *call = schedule->operations[at].call;
    size_t ordinal = 0;
    for (size_t i = 0; i <= at; i++)
        ordinal += schedule->operations[i].call == call;
    return error_set(-status, "%s number %zu of the kernel: %s", call, ordinal, reason);
}

ALWAYS_INLINE int replay_pass(struct replay *replay,
                              int (*act)(struct replay *, const struct ccu_operation *))
{
    const struct ccu_schedule *schedule = replay->schedule;
    for (size_t at = 0; at < schedule->count; at++) {
        const struct ccu_operation *op = &schedule->operations[at];
        int status = op->code <= OP_END ? compute(replay, op, &at) : act(replay, op);
        if (UNLIKELY(status))
            return blame(schedule, at, status);
    }
    return 0;
}

static void replay_run(void *argument)
{
    struct replay *replay = argument;
    struct ccu_schedule *schedule = replay->schedule;
    struct doorbell *doorbell = schedule->registered.instance->policy.doorbell;
    memset(replay->variables, 0, replay->state_bytes);
    replay_pass(replay, run_operation);
    for (size_t i = 0; i < schedule->channel_count; i++)
        context_quiet_pe(schedule->channels[i]->context, schedule->channels[i]->pe,
                         "HcommCcuKernelLaunch");
    free(replay);
    /* From here on the schedule may be gone. */
    schedule->running--;
    doorbell_ring(doorbell);
}

static int check_launch(const struct ccu_schedule *schedule, const uint64_t *arguments,
                        size_t count, const char *call)
{
    if (instance_status(schedule->registered.instance))
        return instance_status(schedule->registered.instance);
    if (count < schedule->argument_count)
        return error_set(EINVAL, "the kernel uses %zu arguments, but the launch has %zu",
                         schedule->argument_count, count);
    if (count && !arguments)
        return error_set(EFAULT, "the arguments are a null pointer");
    for (size_t i = 0; i < schedule->channel_count; i++)
        if (!channel_is_ready(schedule->channels[i]))
            return error_set(EAGAIN,
                             "PE %d has not created its end of the channel; wait until "
                             "HcommChannelGetStatus says that it is ready",
                             schedule->channels[i]->pe);
    return schedule_check_instance(&schedule->registered, call);
}

int schedule_launch(uint64_t handle, const uint64_t *arguments, size_t count, struct stream *stream,
                    const char *call)
{
    block_refuse(call);
    struct instance *current = instance_find();
    if (current)
        OPS_EVENT(current->ops, ccu_launched, current, call);
    struct replay *replay = NULL;
    registry_lock();
    struct ccu_schedule *schedule = registry_find(handle, REGISTRY_SCHEDULE);
    int status = schedule ? check_launch(schedule, arguments, count, call) : -ENOENT;
    if (!status) {
        replay = replay_create(schedule, arguments, call);
        status = replay_pass(replay, check_operation);
    }
    if (!status)
        schedule->running++;
    registry_unlock();
    if (status) {
        free(replay);
        return status;
    }
    stream_launch(stream, 1, replay_run, replay, 0, call);
    return instance_status(instance_current(call));
}
