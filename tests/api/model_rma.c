/* Transfers, atomics and signals. Each routine has a slot of its own, so all run between one pair
 * of barriers. Then each PE replays on plain memory what it did, and what was done to it. */
#include "models.h"

#define ELEMENTS 12
#define SLOTS_MOST 640
#define SIGNAL_SENT UINT64_C(0x100000005)

struct slot {
    _Alignas(ELEMENT_MOST) char local[ELEMENTS * ELEMENT_MOST], remote[ELEMENTS * ELEMENT_MOST];
    char returned[ELEMENT_MOST], cond[ELEMENT_MOST];
    uint64_t signal;
};

void routine_expect(const struct routine *routine, bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "PE %d of %d: %s: %s is wrong\n", me, npes, routine->name, what);
    _exit(CHECK_FAILED);
}

const struct routine *routine_find(const struct routine *list, const char *name)
{
    while (list->name && strcmp(list->name, name) != 0)
        list++;
    CHECK(list->name);
    return list;
}

/* Comparisons succeed, and signals add, on every other try. */
static void slot_fill(struct slot *slot, struct type type, int pe, bool other)
{
    *slot = (struct slot){.signal = 1000 + (uint64_t)pe};
    elements_make(type, slot->local, ELEMENTS, (uint64_t)pe + PES_MOST);
    elements_make(type, slot->remote, ELEMENTS, (uint64_t)pe);
    elements_make(type, slot->cond, 1, other ? 999 : (uint64_t)((pe + 1) % npes));
}

static bool reads(const struct routine *routine)
{
    return op_has(routine, "get") || !strcmp(routine->op, "_g") || !strcmp(routine->op, "_fetch") ||
           !strcmp(routine->op, "_atomic_fetch") || !strcmp(routine->op, "_atomic_fetch_nbi");
}

static struct call call_make(const struct routine *routine, struct slot *origin,
                             struct slot *target, bool other)
{
    return (struct call){.dest = reads(routine) ? origin->local : target->remote,
                         .source = reads(routine) ? target->remote : origin->local,
                         .fetch = origin->returned,
                         .value = origin->local,
                         .cond = origin->cond,
                         .nelems = 3,
                         .bsize = 2,
                         .nblocks = 3,
                         .dst = 4,
                         .sst = 3,
                         .sig_addr = &target->signal,
                         .signal = SIGNAL_SENT,
                         .sig_op = other ? SHMEM_SIGNAL_ADD : SHMEM_SIGNAL_SET};
}

static void model_transfer(const struct routine *routine, const struct call *call)
{
    size_t size = routine->type.bytes;
    bool strided = op_has(routine, "_i"), blocked = op_has(routine, "_ib");
    size_t blocks = blocked ? call->nblocks : strided ? call->nelems : 1;
    size_t block = blocked ? call->bsize : strided ? 1 : call->nelems;
    for (size_t i = 0; i < blocks; i++)
        memcpy((char *)call->dest + i * (size_t)call->dst * size,
               (const char *)call->source + i * (size_t)call->sst * size, block * size);
}

static void model_element(const struct routine *routine, const struct call *call, char *word)
{
    struct type type = routine->type;
    if (reads(routine) || op_has(routine, "_f") || op_has(routine, "swap"))
        memcpy(call->fetch, word, type.bytes);
    if (reads(routine))
        return;
    const char *logic = op_has(routine, "_and")   ? "and"
                        : op_has(routine, "_or")  ? "or"
                        : op_has(routine, "_xor") ? "xor"
                        : op_has(routine, "add")  ? "sum"
                                                  : NULL;
    bool compares = op_has(routine, "compare") || op_has(routine, "cswap");
    if (logic)
        element_combine(type, logic, word, call->value);
    else if (op_has(routine, "inc"))
        element_combine(type, "sum", word, &(uint64_t){1});
    else if (!compares || elements_equal(type, word, call->cond, 1))
        memcpy(word, call->value, type.bytes);
}

static void model(const struct routine *routine, struct slot *origin, struct slot *target,
                  bool other)
{
    struct call call = call_make(routine, origin, target, other);
    bool transfers = op_has(routine, "put") || op_has(routine, "get");
    if (transfers)
        model_transfer(routine, &call);
    if (op_has(routine, "signal"))
        target->signal =
            SIGNAL_SENT + ((transfers ? other : op_has(routine, "add")) ? target->signal : 0);
    else if (!transfers)
        model_element(routine, &call, target->remote);
}

static void slot_check(const struct routine *routine, const struct slot *slot, bool other)
{
    struct slot before, mine, after;
    struct type type = routine->type;
    slot_fill(&before, type, previous, other);
    slot_fill(&mine, type, me, other);
    slot_fill(&after, type, next, other);
    model(routine, &before, &mine, other);
    model(routine, &mine, &after, other);
    routine_expect(routine, elements_equal(type, slot->remote, mine.remote, ELEMENTS),
                   "the target");
    routine_expect(routine, elements_equal(type, slot->local, mine.local, ELEMENTS), "the origin");
    routine_expect(routine, elements_equal(type, slot->returned, mine.returned, 1), "the result");
    routine_expect(routine, slot->signal == mine.signal, "the signal");
}

void check_rma(const struct routine *list, shmem_ctx_t ctx, int target, bool on_globals)
{
    static struct slot globals[SLOTS_MOST];
    struct slot *slots = on_globals ? globals : shmem_malloc(sizeof globals);
    size_t count = 0;
    for (; list[count].name; count++) {
        CHECK(count < SLOTS_MOST);
        slot_fill(&slots[count], list[count].type, me, on_globals);
    }
    shmem_barrier_all();
    for (size_t i = 0; i < count; i++) {
        struct call call = call_make(&list[i], &slots[i], &slots[i], on_globals);
        call.ctx = ctx;
        call.pe = target;
        call.returned = op_has(&list[i], "_nbi") ? (void *)&(int){0} : slots[i].returned;
        list[i].run(&call);
    }
    shmem_ctx_quiet(ctx);
    shmem_barrier_all();
    for (size_t i = 0; i < count; i++)
        slot_check(&list[i], &slots[i], on_globals);
    if (!on_globals)
        shmem_free(slots);
}
