/* Where the inline routines go when they cannot do the work, and why a profiler still sees them.
 * This file must define none of the routines, or the compiler could bind its calls to ours. */
#include "core/fast.h"
#include "front/openshmem/define.h"

/* Returning a void expression is a GNU extension. */
#define FORWARD(result, name, op, T, parameters, arguments)                                        \
    result isomem_call##name parameters { return shmem##name arguments; }
ISOMEM_INLINE_ROUTINES(FORWARD)

void isomem_call_fence(void) { shmem_fence(); }
void isomem_call_quiet(void) { shmem_quiet(); }

typedef void routine(void);

#define PAIR(result, name, ...) {(routine *)shmem##name, (routine *)pshmem##name},

/* A routine that is not its profiling twin has been replaced. */
__attribute__((constructor)) static void look_for_profiler(void)
{
    static routine *const volatile pairs[][2] = {ISOMEM_INLINE_ROUTINES(PAIR) PAIR(void, _fence, )
                                                     PAIR(void, _quiet, )};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (pairs[i][0] != pairs[i][1])
            fast_forbid();
}
