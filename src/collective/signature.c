#include "collective/signature.h"

#include "base/error.h"
#include "collective/reducer.h"
#include "core/instance.h"

#include <stdio.h>

#define CLAIM_TEXT_MAX 400

static const char *claim_describe(const struct claim *claim, char text[CLAIM_TEXT_MAX])
{
    size_t first = claim->signature.values[0], second = claim->signature.values[1];
    char *rest = text + snprintf(text, CLAIM_TEXT_MAX, "PE %d is in %.*s", claim->pe, CALL_NAME_MAX,
                                 claim->call);
    size_t room = CLAIM_TEXT_MAX - (size_t)(rest - text);
    switch (claim->signature.step) {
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
    case STEP_BROADCAST: snprintf(rest, room, " of %zu bytes from root %zu", first, second); break;
    case STEP_GPU_OPEN:
    case STEP_GPU_ALLOCATE:
    case STEP_GPU_ALLOCATE_HOST:
    case STEP_FCOLLECT:
    case STEP_ALLTOALL: snprintf(rest, room, " of %zu bytes", first); break;
    case STEP_REDUCE:
    case STEP_REDUCE_SCATTER:
    case STEP_INSCAN:
    case STEP_EXSCAN:
        snprintf(rest, room, " of %zu bytes (%s, %s)", first,
                 reducer_type_name(second / REDUCE_OPS), reducer_op_name(second % REDUCE_OPS));
        break;
    default: break;
    }
    struct instance *instance = instance_find();
    if (instance)
        OPS_EVENT(instance->ops, describe_collective, instance, claim->pe, &claim->signature,
                  text + strlen(text), CLAIM_TEXT_MAX - strlen(text));
    return text;
}

void signature_reject(struct claim ours, struct claim theirs)
{
    char one[CLAIM_TEXT_MAX], other[CLAIM_TEXT_MAX];
    error_fatal(ours.call,
                "%s, but %s; all PEs of a team must make the same collective calls, in "
                "the same order and with the same arguments",
                claim_describe(&ours, one), claim_describe(&theirs, other));
}
