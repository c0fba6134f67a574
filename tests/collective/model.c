#include "model.h"

#include "../api/elements.h"

#include <errno.h>
#include <math.h>

#define MARGIN 64
#define UNTOUCHED 0xa5
/* The elements of a reduction repeat after a prime number. */
#define PERIOD 61

size_t random_below(uint64_t *state, size_t limit) { return mix(++*state) % limit; }

void random_team_make(struct random_team *team, uint64_t *state)
{
    bool in_order = !random_below(state, 3);
    for (int i = 0; i < npes; i++) {
        int other = in_order ? i : (int)random_below(state, (size_t)i + 1);
        team->pes[i] = team->pes[other];
        team->pes[other] = i;
    }
    team->size = random_below(state, 2) ? npes : 1 + (int)random_below(state, (size_t)npes);
    team->me = -1;
    team->handle = SHMEM_TEAM_INVALID;
    for (int i = 0; i < team->size; i++)
        team->me = team->pes[i] == me ? i : team->me;
    if (team->me >= 0)
        CHECK(!shmemx_team_create(SHMEM_TEAM_WORLD, team->pes, team->size, &team->handle));
    CHECK_EQUAL(shmem_team_my_pe(team->handle), team->me);
}

static bool reduces(const struct random_call *call)
{
    return call->kind >= REDUCE && call->kind <= REDUCE_SCATTER;
}

static size_t element_bytes(const struct random_call *call)
{
    static const size_t bytes[] = {
        [SHMEMX_TYPE_INT8] = 1,    [SHMEMX_TYPE_INT32] = 4,  [SHMEMX_TYPE_INT64] = 8,
        [SHMEMX_TYPE_FLOAT] = 4,   [SHMEMX_TYPE_DOUBLE] = 8, [SHMEMX_TYPE_HALF] = 2,
        [SHMEMX_TYPE_BFLOAT16] = 2};
    return reduces(call) ? bytes[call->type] : 1;
}

void random_call_draw(struct random_call *call, const struct random_team *team, int tag,
                      uint64_t *state)
{
    static const shmemx_type_t types[] = {
        SHMEMX_TYPE_INT8,   SHMEMX_TYPE_INT32, SHMEMX_TYPE_INT64,   SHMEMX_TYPE_FLOAT,
        SHMEMX_TYPE_DOUBLE, SHMEMX_TYPE_HALF,  SHMEMX_TYPE_BFLOAT16};
    static const shmemx_op_t ops[] = {SHMEMX_OP_SUM, SHMEMX_OP_PROD, SHMEMX_OP_MIN, SHMEMX_OP_MAX,
                                      SHMEMX_OP_AVG};
    static const size_t sizes[] = {1, 9, 33, 600, 5000, 40 * KIB, 150 * KIB, 700 * KIB};
    *call = (struct random_call){team, .tag = tag};
    call->kind = (enum call_kind)random_below(state, CALL_KINDS);
    call->seed = mix(++*state);
    call->root = (int)random_below(state, (size_t)team->size);
    call->type = types[random_below(state, COUNT_OF(types))];
    call->op = ops[random_below(state, COUNT_OF(ops) - (call->type < SHMEMX_TYPE_FLOAT))];
    size_t most = sizes[random_below(state, COUNT_OF(sizes))];
    bool whole = call->kind == BROADCAST || call->kind == REDUCE || call->kind == ALLREDUCE;
    if (!whole && call->kind != SHIFT && most * (size_t)team->size > 2 * MIB)
        most = 2 * MIB / (size_t)team->size;
    call->count = random_below(state, most) / element_bytes(call);
    call->unequal = !whole && random_below(state, 2);
    call->in_place = call->kind < SHIFT && call->kind != ALLTOALL && !random_below(state, 3);
}

/* ---- What the data is ---- */

/* A part's seed depends only on the members for which the parts of that call differ. */
static uint64_t part_seed(const struct random_call *call, int from, int to)
{
    enum call_kind kind = call->kind;
    bool by_sender = kind == GATHER || kind == ALLGATHER || kind == ALLTOALL || kind >= SHIFT;
    bool by_receiver = kind == SCATTER || kind == ALLTOALL || kind == REDUCE_SCATTER;
    return mix(call->seed + (uint64_t)(by_sender * from * PES_MOST + by_receiver * to));
}

static size_t part_count(const struct random_call *call, int from, int to)
{
    uint64_t seed = part_seed(call, from, to);
    return !call->unequal ? call->count : seed % 4 ? seed / 4 % (call->count + 1) : 0;
}

/* A 16-bit float with `digits` bits after the point, for a value that is 0 or normal. */
static uint16_t float16_of(float value, int digits)
{
    int exponent, bias = (1 << (14 - digits)) - 1;
    float fraction = frexpf(fabsf(value), &exponent);
    long bits = ((long)(exponent + bias - 2) << digits) + lrintf(ldexpf(fraction, digits + 1));
    return value == 0 ? 0 : (uint16_t)(bits | (value < 0) << 15);
}

static void element_store(const struct random_call *call, char *to, int value, int divisor)
{
    union {
        int64_t integer; /* its first bytes are the narrower types' */
        float single;
        double twice;
        uint16_t half;
    } element = {value};
    float single = (float)value / (float)divisor;
    if (call->type == SHMEMX_TYPE_FLOAT)
        element.single = single;
    else if (call->type == SHMEMX_TYPE_DOUBLE)
        element.twice = (double)value / divisor;
    else if (call->type >= SHMEMX_TYPE_HALF)
        element.half = float16_of(single, call->type == SHMEMX_TYPE_HALF ? 10 : 7);
    memcpy(to, &element, element_bytes(call));
}

/* Small enough that every result but the average is exact in every type. */
static int operand(const struct random_call *call, int from, int to, size_t index)
{
    uint64_t random = mix(part_seed(call, from, to) + (uint64_t)from * PERIOD + index);
    return call->op == SHMEMX_OP_PROD ? (int)(random % 2) * 2 - 1 : (int)(random % 7) - 3;
}

static int combined(const struct random_call *call, int to, size_t index)
{
    int result = operand(call, 0, to, index);
    for (int from = 1; from < call->team->size; from++) {
        int value = operand(call, from, to, index);
        if (call->op == SHMEMX_OP_MIN || call->op == SHMEMX_OP_MAX)
            result = (value < result) == (call->op == SHMEMX_OP_MIN) ? value : result;
        else
            result = call->op == SHMEMX_OP_PROD ? result * value : result + value;
    }
    return result;
}

/* With `from` -1, the result of a reduction. */
static void part_fill(const struct random_call *call, char *part, int from, int to)
{
    size_t count = part_count(call, from, to), size = element_bytes(call);
    if (!reduces(call)) {
        pattern_fill(part, count, part_seed(call, from, to));
        return;
    }
    for (size_t i = 0; i < count && i < PERIOD; i++)
        element_store(call, part + i * size,
                      from < 0 ? combined(call, to, i) : operand(call, from, to, i),
                      from < 0 && call->op == SHMEMX_OP_AVG ? call->team->size : 1);
    for (size_t i = PERIOD; i < count; i += PERIOD)
        memcpy(part + i * size, part, (count - i < PERIOD ? count - i : PERIOD) * size);
}

/* ---- Where it lies ---- */

static bool dest_has_parts(const struct random_call *call)
{
    return call->kind == GATHER || call->kind == ALLGATHER || call->kind == ALLTOALL ||
           call->kind == FROM_ANY;
}

static bool source_has_parts(const struct random_call *call)
{
    return call->kind == SCATTER || call->kind == ALLTOALL || call->kind == REDUCE_SCATTER;
}

static bool gives(const struct random_call *call)
{
    return (call->kind != BROADCAST && call->kind != SCATTER) || call->team->me == call->root;
}

static bool takes(const struct random_call *call)
{
    return (call->kind != GATHER && call->kind != REDUCE && call->kind != FROM_ANY) ||
           call->team->me == call->root;
}

static int sender_of(const struct random_call *call)
{
    int size = call->team->size;
    return call->kind == SHIFT ? (call->team->me + size - call->root) % size : call->root;
}

/* Unequal parts lie in order, in reverse, or with gaps. Returns the bytes that they span. */
static size_t lay_out(const struct random_call *call, shmemx_part_t *parts, bool is_dest)
{
    int size = call->team->size, self = call->team->me;
    if (!(is_dest ? dest_has_parts : source_has_parts)(call))
        return part_count(call, is_dest ? sender_of(call) : self, self) * element_bytes(call);
    uint64_t style = call->unequal ? mix(call->seed + (uint64_t)self) % 3 : 0;
    size_t end = 0;
    for (int i = 0; i < size; i++) {
        int member = style == 1 ? size - 1 - i : i;
        size_t count = is_dest ? part_count(call, member, self) : part_count(call, self, member);
        parts[member] = (shmemx_part_t){end, count};
        end += (call->kind == FROM_ANY ? call->count : count) + (style == 2 ? 3 : 0);
    }
    return end * element_bytes(call);
}

static void make_buffers(struct random_call *call)
{
    int self = call->team->me;
    size_t size = element_bytes(call), source_bytes = lay_out(call, call->source_parts, false);
    call->dest_bytes = lay_out(call, call->dest_parts, true);
    call->bytes = source_bytes + call->dest_bytes + 3 * (size_t)MARGIN;
    CHECK((call->memory = malloc(2 * call->bytes)));
    call->expected = call->memory + call->bytes;
    memset(call->memory, UNTOUCHED, call->bytes);
    uint64_t skew = mix(call->seed - (uint64_t)self);
    call->source = call->memory + MARGIN - skew % 16;
    call->dest = call->source + source_bytes + MARGIN - skew / 16 % 16;
    if (call->in_place && source_has_parts(call))
        call->dest = call->source + call->source_parts[self].offset * size;
    else if (call->in_place)
        call->source = call->dest + call->dest_parts[self].offset;

    for (int to = 0; gives(call) && to < (source_has_parts(call) ? call->team->size : 1); to++)
        part_fill(call, call->source + call->source_parts[to].offset * size, self, to);
    memcpy(call->expected, call->memory, call->bytes);
    char *expected = call->expected + (call->dest - call->memory);
    if (!takes(call) || call->kind == BARRIER || call->kind == FROM_ANY)
        return;
    if (!dest_has_parts(call))
        part_fill(call, expected, reduces(call) ? -1 : sender_of(call), self);
    for (int from = 0; dest_has_parts(call) && from < call->team->size; from++)
        part_fill(call, expected + call->dest_parts[from].offset, from, self);
}

/* ---- Calling ---- */

static int start_messages(struct random_call *call, bool blocks)
{
    const struct random_team *team = call->team;
    bool shifts = call->kind == SHIFT;
    int receives = shifts ? 1 : takes(call) * team->size;
    int status = shmemx_team_send(team->handle, call->source, part_count(call, team->me, 0),
                                  shifts ? (team->me + call->root) % team->size : call->root,
                                  call->tag, blocks && !receives ? NULL : call->requests);
    for (int i = 0; !status && i < receives; i++)
        status = shmemx_team_recv(team->handle, call->dest + call->dest_parts[i].offset,
                                  shifts ? call->dest_bytes : call->count,
                                  shifts ? sender_of(call) : SHMEMX_ANY_PE, call->tag,
                                  &call->messages[i], blocks ? NULL : &call->requests[i + 1]);
    return status;
}

static int start(struct random_call *call, bool blocks)
{
    shmem_team_t team = call->team->handle;
    shmemx_request_t *request = blocks ? NULL : call->requests;
    char *dest = takes(call) ? call->dest : NULL, *source = gives(call) ? call->source : NULL;
    const shmemx_part_t *to = call->unequal ? call->dest_parts : NULL;
    const shmemx_part_t *from = call->unequal ? call->source_parts : NULL;
    size_t count = call->count;
    switch (call->kind) {
    case BARRIER: return shmemx_team_barrier(team, request);
    case BROADCAST: return shmemx_team_broadcast(team, dest, source, count, call->root, request);
    case GATHER: return shmemx_team_gather(team, dest, source, count, to, call->root, request);
    case ALLGATHER: return shmemx_team_allgather(team, dest, source, count, to, request);
    case SCATTER: return shmemx_team_scatter(team, dest, source, count, from, call->root, request);
    case ALLTOALL: return shmemx_team_alltoall(team, dest, source, count, to, from, request);
    case REDUCE:
        return shmemx_team_reduce(team, dest, source, count, call->type, call->op, call->root,
                                  request);
    case ALLREDUCE:
        return shmemx_team_allreduce(team, dest, source, count, call->type, call->op, request);
    case REDUCE_SCATTER:
        return shmemx_team_reduce_scatter(team, dest, source, count, from, call->type, call->op,
                                          request);
    default: return start_messages(call, blocks);
    }
}

void random_call_start(struct random_call *call, bool blocks)
{
    make_buffers(call);
    CHECK_EQUAL(start(call, blocks), 0);
}

/* Only now is it known which receive took whose message. */
static void expect_messages(struct random_call *call)
{
    uint64_t senders = 0;
    for (int i = 0; i < (call->kind == SHIFT ? 1 : call->team->size); i++) {
        int from = call->messages[i].pe;
        CHECK(from >= 0 && from < call->team->size && !(senders >> from & 1));
        CHECK(call->kind == FROM_ANY || from == sender_of(call));
        senders |= UINT64_C(1) << from;
        CHECK_EQUAL(call->messages[i].bytes, part_count(call, from, 0));
        part_fill(call, call->expected + (call->dest - call->memory) + call->dest_parts[i].offset,
                  from, 0);
    }
}

void random_call_finish(struct random_call *call, bool by_testing)
{
    for (size_t i = 0; i < COUNT_OF(call->requests); i++) {
        int status;
        while ((status = by_testing ? shmemx_request_test(&call->requests[i])
                                    : shmemx_request_wait(&call->requests[i], 0)) == -EINPROGRESS) {
        }
        CHECK(!status && !call->requests[i]);
    }
    if (call->kind >= SHIFT && takes(call))
        expect_messages(call);
    bool right = !memcmp(call->memory, call->expected, call->bytes);
    if (!right)
        fprintf(stderr,
                "member %d of %d: kind %d, count %zu, root %d, unequal %d, in place %d, type %d, "
                "op %d\n",
                call->team->me, call->team->size, call->kind, call->count, call->root,
                call->unequal, call->in_place, call->type, call->op);
    CHECK(right);
    free(call->memory);
}
