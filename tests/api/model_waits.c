/* Waits and tests on words that are set already, with every comparison and several masks. */
#include "models.h"

#define WORDS 5

static bool holds(const struct routine *routine, const struct call *call, size_t i)
{
    size_t at = i * routine->type.bytes;
    const void *value = op_has(routine, "vector") ? (const char *)call->source + at : call->value;
    int order = element_order(routine->type, (const char *)call->dest + at, value);
    switch (strcmp(routine->op, "_wait") ? call->cmp : SHMEM_CMP_NE) {
    case SHMEM_CMP_EQ: return order == 0;
    case SHMEM_CMP_NE: return order != 0;
    case SHMEM_CMP_GT: return order > 0;
    case SHMEM_CMP_GE: return order >= 0;
    case SHMEM_CMP_LT: return order < 0;
    default: return order <= 0;
    }
}

/* Returns false if the routine would wait for ever, and so was not called. */
static bool try_wait(const struct routine *routine, struct call call)
{
    bool any = op_has(routine, "any"), some = op_has(routine, "some");
    bool several = any || some || op_has(routine, "all");
    unsigned included = 0, ready = 0;
    for (size_t i = 0; i < (several ? call.nelems : 1); i++) {
        included |= (unsigned)(!several || !call.status || !call.status[i]) << i;
        ready |= (unsigned)holds(routine, &call, i) << i & included;
    }
    if (op_has(routine, "wait") && (any || some ? included && !ready : ready != included))
        return false;

    size_t returned = 0, indices[WORDS];
    call.returned = &returned;
    call.indices = indices;
    routine->run(&call);
    unsigned listed = 0;
    for (size_t i = 0; some && i < returned && i < WORDS; i++)
        listed += 1U << indices[i];
    bool right = some  ? listed == ready
                 : any ? (ready ? returned < WORDS && ready >> returned & 1 : returned == SIZE_MAX)
                       : op_has(routine, "wait") || returned == (ready == included);
    routine_expect(routine, right, "the result");
    return true;
}

void check_waits(const struct routine *list)
{
    static const int masks[][WORDS] = {{1, 0, 0, 7, 0}, {1, 1, 1, 1, 0}, {1, 1, 1, 1, 1}};
    static uint64_t words[WORDS];
    uint64_t values[WORDS];
    for (const struct routine *routine = list; routine->name; routine++) {
        int called = 0;
        /* PEs share the tries, as a failed test gives up the core. */
        for (int try = me; try < 24 || !called; try += try < 24 ? npes : 1) {
            size_t size = routine->type.bytes;
            elements_make(routine->type, words, WORDS, (uint64_t)try);
            elements_make(routine->type, values, WORDS, (uint64_t)(try % 5 ? try + 1 : try));
            memcpy((char *)values + 2 * size, (char *)words + 2 * size, size);
            struct call call = {.dest = words,
                                .source = values,
                                .value = (char *)values + (size_t)(try % WORDS) * size,
                                .nelems = try == 23 ? 0 : WORDS,
                                .status = try / 6 % 4 ? masks[try / 6 % 4 - 1] : NULL,
                                .cmp = SHMEM_CMP_EQ + try % 6};
            called += try_wait(routine, call);
        }
    }
}
