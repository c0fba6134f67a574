#include "team/signature.h"

#include "base/error.h"
#include "team/team.h"

#include <errno.h>
#include <stdio.h>

#define CLAIM_TEXT_MAX 400

const char *reduce_type_name(size_t type)
{
    static const char *const names[REDUCE_TYPES] = {
        "int8",        "int16",         "int32",          "int64", "uint8",
        "uint16",      "uint32",        "uint64",         "float", "double",
        "long double", "complex float", "complex double", "half",  "bfloat16"};
    return type < REDUCE_TYPES ? names[type] : "?";
}

const char *reduce_op_name(size_t op)
{
    static const char *const names[REDUCE_OPS] = {"sum", "prod", "min", "max",
                                                  "and", "or",   "xor", "avg"};
    return op < REDUCE_OPS ? names[op] : "?";
}

/* `rest` follows the name of a collective that moves data. */
static void describe_data(const struct signature *signature, char *rest, size_t room)
{
    uint32_t step = signature_step(signature);
    size_t detail = signature->values[1] & ~(SIGNATURE_SOURCE_MASK | SIGNATURE_DEST_MASK),
           root = detail >> 16;
    char size[48], operation[48] = "", towards[32] = "";
    if (!(signature->step & SIGNATURE_UNEQUAL))
        snprintf(size, sizeof size, "%zu bytes", (size_t)signature->values[0]);
    else
        snprintf(size, sizeof size,
                 step == STEP_ALLTOALL ? "unequal parts" : "parts whose counts hash to %04x",
                 (unsigned)(signature->values[0] >> 48));
    if (step >= STEP_ALLREDUCE)
        snprintf(operation, sizeof operation, " (%s, %s)",
                 reduce_type_name(detail >> 8 & UINT8_MAX), reduce_op_name(detail & UINT8_MAX));
    if (step == STEP_BROADCAST || step == STEP_SCATTER)
        snprintf(towards, sizeof towards, " from root %zu", root);
    else if (step == STEP_GATHER || step == STEP_REDUCE)
        snprintf(towards, sizeof towards, " to root %zu", root);
    snprintf(rest, room, " of %s%s%s", size, operation, towards);
}

static const char *claim_describe(struct instance *instance, const struct mismatch_side *claim,
                                  char text[CLAIM_TEXT_MAX])
{
    size_t first = claim->signature.values[0], second = claim->signature.values[1];
    char *rest = text + snprintf(text, CLAIM_TEXT_MAX, "PE %d is in %.*s", claim->pe, CALL_NAME_MAX,
                                 claim->call);
    size_t room = CLAIM_TEXT_MAX - (size_t)(rest - text);
    uint32_t step = signature_step(&claim->signature);
    switch (step) {
    case STEP_ALLOCATE:
        snprintf(rest, room, second ? " of %zu bytes aligned to %zu" : " of %zu bytes", first,
                 second);
        break;
    case STEP_RESIZE:
        snprintf(rest, room, " to %zu bytes of the block at heap offset %zu", first, second);
        break;
    case STEP_GPU_FREE:
    case STEP_FREE:
        snprintf(rest, room, " of the block of %zu bytes at heap offset %zu", first, second);
        break;
    case STEP_SPLIT:
        snprintf(rest, room, " with start %d, stride %d and size %d", (int)(second >> 32),
                 (int)second, (int)first);
        break;
    case STEP_SAVE:
        snprintf(rest, room, " of %zu bytes, whose name and sizes hash to %04zx", first,
                 second >> 48);
        break;
    case STEP_RESTORE:
        snprintf(rest, room, " with a name that hashes to %04zx", second >> 48);
        break;
    case STEP_ROUTE:
        snprintf(rest, room, " with top %zu, for a layer whose attributes hash to %04zx", first,
                 second >> 48);
        break;
    case STEP_DISPATCH:
    case STEP_COMBINE:
        snprintf(rest, room,
                 " by routing number %zu, of rows of %zu bytes whose format hashes to %04zx",
                 second >> 32, first, second & UINT16_MAX);
        break;
    case STEP_GPU_OPEN:
    case STEP_GPU_ALLOCATE:
    case STEP_GPU_ALLOCATE_HOST: snprintf(rest, room, " of %zu bytes", first); break;
    default:
        if (step > STEP_BARRIER && step < STEP_BUFFERS && step != STEP_COLLECT)
            describe_data(&claim->signature, rest, room);
    }
    OPS_EVENT(instance->ops, describe_collective, instance, claim->pe, &claim->signature,
              text + strlen(text), CLAIM_TEXT_MAX - strlen(text));
    return text;
}

int signature_reject(const struct team *team, struct mismatch_side ours,
                     struct mismatch_side theirs)
{
    struct instance *instance = team->instance;
    struct wait_scope *scope = isolation_scope(team->isolation);
    char one[CLAIM_TEXT_MAX], other[CLAIM_TEXT_MAX];
    uint64_t differing = ours.signature.values[1] ^ theirs.signature.values[1];
    uint32_t step = signature_step(&ours.signature);
    if (step >= STEP_ALLREDUCE && step < STEP_BUFFERS &&
        ours.signature.step == theirs.signature.step &&
        ours.signature.values[0] == theirs.signature.values[0] &&
        !(differing & ~(SIGNATURE_SOURCE_MASK | SIGNATURE_DEST_MASK)))
        return failure_raise_in(
            instance, scope, EPROTO, ours.call,
            "%s is not the one that PE %d gives; all PEs of a reduction must pass the same arrays",
            differing & SIGNATURE_DEST_MASK ? "dest" : "source", theirs.pe);
    return failure_raise_in(instance, scope, EPROTO, ours.call,
                            "%s, but %s; all PEs of a team must make the same collective calls, in "
                            "the same order and with the same arguments",
                            claim_describe(instance, &ours, one),
                            claim_describe(instance, &theirs, other));
}

int signature_reject_length(const struct team *team, int sender, size_t sent, size_t expected,
                            const char *call)
{
    return failure_raise_in(team->instance, isolation_scope(team->isolation), EPROTO, call,
                            "PE %d sends %zu bytes to PE %d, which expects %zu; both must give the "
                            "same count for that part",
                            sender, sent, team->instance->pe, expected);
}
