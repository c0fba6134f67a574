/* Every typed routine, for every type and in every form. */
#include "models.h"

#include <ctype.h>

#define NELEMS 3

static void check_collectives(const struct routine *list)
{
    static long double dest[PARTY_ELEMENTS(NELEMS, PES_MOST)], source[COUNT_OF(dest)];
    struct party party = {SHMEM_TEAM_WORLD, 0, 1, npes, (char *)dest, (char *)source};
    for (; list->name; list++)
        check_collective(list, &party, NELEMS, false);
}

/* The models go by the lists' word for what a routine does, so that word is checked too. */
CASE(each_routine_is_listed_with_the_operation_in_its_name)
{
    const struct routine *lists[] = {named_rma,     named_waits,     named_collectives,
                                     named_old_rma, named_old_waits, named_old_collectives};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for (const struct routine *routine = lists[i]; routine->name; routine++) {
            char name[80], *end = name;
            for (const char *at = routine->name + strlen("shmem"); *at; at++)
                if (!strncmp(at, "mem", 3))
                    at += 2;
                else if (!isdigit(*at))
                    *end++ = *at;
            *end = 0;
            const char *op = routine->op + (op_has(routine, "_set_") ? strlen("_set") : 0);
            routine_expect(routine, strlen(name) >= strlen(op) && !strcmp(end - strlen(op), op),
                           "the operation");
        }
    }
}

CASE(transfers_and_atomics_by_name)
{
    for (int on_globals = 0; on_globals < 2; on_globals++) {
        check_rma(named_rma, SHMEM_CTX_DEFAULT, next, on_globals);
        check_rma(named_old_rma, SHMEM_CTX_DEFAULT, next, on_globals);
        check_rma(inlined_rma, SHMEM_CTX_DEFAULT, next, on_globals);
    }
}

CASE(transfers_and_atomics_in_contexts)
{
    shmem_ctx_t ctx;
    CHECK(!shmem_ctx_create(SHMEM_CTX_PRIVATE, &ctx));
    check_rma(named_context, ctx, next, false);
    shmem_ctx_destroy(ctx);

    shmem_team_t team = team_reversed();
    CHECK(!shmem_team_create_ctx(team, 0, &ctx));
    check_rma(named_context, ctx, npes - 1 - next, true);
    shmem_team_destroy(team);
}

CASE(waits_and_tests_by_name)
{
    check_waits(named_waits);
    check_waits(named_old_waits);
}

CASE(collectives_by_name)
{
    check_collectives(named_collectives);
    check_collectives(named_old_collectives);
}

/* Choosing a routine by type does not depend on the job, so large jobs skip the slower part. */
static void check_by_type(const struct routine *rma, const struct routine *context,
                          const struct routine *waits, const struct routine *collectives)
{
    check_rma(rma, SHMEM_CTX_DEFAULT, next, false);
    check_rma(context, SHMEM_CTX_DEFAULT, next, true);
    if (npes > 3)
        return;
    check_waits(waits);
    check_collectives(collectives);
}

CASE(generic_macros)
{
    check_by_type(generic_rma, generic_context, generic_waits, generic_collectives);
}

#ifdef WITH_CXX
CASE(overloads)
{
    check_by_type(overloaded_rma, overloaded_context, overloaded_waits, overloaded_collectives);
}
#endif
