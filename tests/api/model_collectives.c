/* Collectives. Any member's source can be made again from its number, so each works out its own
 * result alone. */
#include "models.h"

#define DEST_STRIDE 3
#define SOURCE_STRIDE 2
#define UNTOUCHED 999

struct model {
    const struct routine *routine;
    const struct party *party;
    size_t nelems, size;
    int me, root;
    char *expected;
};

static void source_element(const struct model *model, void *element, int member, size_t i)
{
    int pe = model->party->start + member * model->party->stride;
    element_make(model->routine->type, element, mix((uint64_t)pe + model->nelems) + i);
    /* A product of more factors would be rounded. */
    if (member >= 8 && model->routine->type.kind >= KIND_REAL && op_has(model->routine, "prod"))
        element_make_sign(model->routine->type, element, (uint64_t)pe + i);
}

/* In a collect the members give different amounts, and some nothing. */
static size_t count_of(const struct model *model, int member)
{
    return op_has(model->routine, "_collect") ? model->nelems * ((size_t)(member + 2) % 3) / 2
                                              : model->nelems;
}

static void model_exchange(const struct model *model)
{
    const struct routine *routine = model->routine;
    bool strided = op_has(routine, "alltoalls");
    size_t first = op_has(routine, "alltoall") ? (size_t)model->me * model->nelems : 0;
    char *to = model->expected;
    if (op_has(routine, "set_broadcast") && model->me == model->root)
        return;
    for (int member = 0; member < model->party->size; member++) {
        if (op_has(routine, "broadcast") && member != model->root)
            continue;
        for (size_t i = first, end = first + count_of(model, member); i < end; i++) {
            source_element(model, to, member, strided ? i * SOURCE_STRIDE : i);
            to += strided ? model->size * DEST_STRIDE : model->size;
        }
    }
}

static void model_reduction(const struct model *model)
{
    const struct routine *routine = model->routine;
    int members = op_has(routine, "inscan")   ? model->me + 1
                  : op_has(routine, "exscan") ? model->me
                                              : model->party->size;
    size_t first = op_has(routine, "scatter") ? (size_t)model->me * model->nelems : 0;
    memset(model->expected, 0, model->nelems * model->size);
    for (size_t i = 0; i < model->nelems; i++) {
        char *result = model->expected + i * model->size;
        for (int member = 0; member < members; member++) {
            _Alignas(ELEMENT_MOST) char element[ELEMENT_MOST];
            source_element(model, member ? element : result, member, first + i);
            if (member)
                element_combine(routine->type, routine->op + 1, result, element);
        }
    }
}

static void model_call(const struct model *model, void *source)
{
    static long sync[SHMEM_SYNC_SIZE];
    static long double work[SHMEM_REDUCE_MIN_WRKDATA_SIZE];
    const struct party *party = model->party;
    int returned = -1;
    model->routine->run(&(struct call){.team = party->team,
                                       .dest = party->dest,
                                       .source = source,
                                       .nelems = count_of(model, model->me),
                                       .dst = DEST_STRIDE,
                                       .sst = SOURCE_STRIDE,
                                       .PE_root = model->root,
                                       .PE_start = party->start,
                                       .logPE_stride = __builtin_ctz((unsigned)party->stride),
                                       .PE_size = party->size,
                                       .pSync = sync,
                                       .pWrk = work,
                                       .returned = &returned});
    bool old = op_has(model->routine, "_set_") || op_has(model->routine, "to_all");
    routine_expect(model->routine, returned == 0 || old, "the status");
    routine_expect(model->routine, sync[0] == SHMEM_SYNC_VALUE, "pSync");
}

void check_collective(const struct routine *routine, const struct party *party, size_t nelems,
                      bool in_place)
{
    struct type type = routine->type;
    bool all = op_has(routine, "alltoall"), strided = op_has(routine, "alltoalls");
    size_t each = nelems * (size_t)party->size;
    size_t sources =
        all || op_has(routine, "scatter") ? each * (strided ? SOURCE_STRIDE : 1) : nelems;
    size_t dests =
        2 + (all || op_has(routine, "collect") ? each * (strided ? DEST_STRIDE : 1) : nelems);
    struct model model = {routine,
                          party,
                          nelems,
                          type.bytes,
                          (me - party->start) / party->stride,
                          (int)((nelems + 1) % (size_t)party->size),
                          malloc(dests * type.bytes)};
    CHECK(model.expected);
    memset(model.expected, 0, dests * type.bytes);
    element_make(type, model.expected, UNTOUCHED);
    for (size_t done = 1; done < dests; done *= 2)
        memcpy(model.expected + done * type.bytes, model.expected,
               (done < dests - done ? done : dests - done) * type.bytes);
    memcpy(party->dest, model.expected, dests * type.bytes);
    char *source = in_place ? party->dest : party->source;
    for (size_t i = 0; i < sources; i++)
        source_element(&model, source + i * type.bytes, model.me, i);

    /* Every destination must be ready before any member begins. */
    shmem_team_sync(party->team);
    model_call(&model, source);
    /* Our source is ours again at once. */
    memset(party->source, 0, sources * type.bytes);
    (all || op_has(routine, "collect") || op_has(routine, "broadcast") ? model_exchange
                                                                       : model_reduction)(&model);
    char what[80];
    snprintf(what, sizeof what, "dest, for %zu elements%s on %d PEs,", nelems,
             in_place ? " in place" : "", party->size);
    routine_expect(routine, elements_equal(type, party->dest, model.expected, dests), what);
    free(model.expected);
}
