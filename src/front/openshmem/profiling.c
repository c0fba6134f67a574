/* Where the inline routines go when they cannot do the work, and why a profiler still sees them.
 * This file must define none of the routines, or the compiler could bind its calls to ours. */
#include "core/fast.h"
#include "front/openshmem/define.h"

static bool profiled;

/* Without a profiler these do the work themselves, so that the return address is the program's. */
#define FORWARD(result, name, op, T, parameters, arguments)                                        \
    result isomem_call##name parameters                                                            \
    {                                                                                              \
        const struct routine self = SELF("shmem" #name, T, SHMEM_CTX_DEFAULT);                     \
        return profiled ? shmem##name arguments : (result)BODY##op(T);                             \
    }
ISOMEM_INLINE_ROUTINES(FORWARD)

void isomem_call_fence(void)
{
    const char *call = call_enter("shmem_fence", CALLER);
    if (profiled)
        shmem_fence();
    else
        context_fence(context_default(call), call);
}

void isomem_call_quiet(void)
{
    const char *call = call_enter("shmem_quiet", CALLER);
    if (profiled)
        shmem_quiet();
    else
        context_quiet(context_default(call), call);
}

typedef void function(void);

#define PAIR(result, name, ...) {(function *)shmem##name, (function *)pshmem##name},

/* A routine that is not its profiling twin has been replaced. */
__attribute__((constructor)) static void look_for_profiler(void)
{
    static function *const volatile pairs[][2] = {ISOMEM_INLINE_ROUTINES(PAIR) PAIR(void, _fence, )
                                                      PAIR(void, _quiet, )};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        profiled |= pairs[i][0] != pairs[i][1];
    if (profiled)
        fast_forbid();
}
