/* allocates [unwind]: PE 0 ends the job while the others do nothing but allocate, or unwind their
 * stacks. Exit handlers allocate too. */
#include <execinfo.h>
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>

#define DEPTH 5000

static void allocate(size_t bytes)
{
    void *volatile block = malloc(bytes);
    free(block);
}

static void say_goodbye(void)
{
    allocate(100000);
    printf("[handler]");
}

/* So deep a stack keeps the thread in the unwinder until it is forced out. */
static int unwind(int depth) /* NOLINT(misc-no-recursion) */
{
    static void *frames[DEPTH];
    volatile int found = depth ? unwind(depth - 1) : 0;
    if (depth)
        return found;
    for (;;)
        backtrace(frames, DEPTH);
}

int main(int argc, char **argv)
{
    (void)argv;
    shmem_init();
    atexit(say_goodbye);
    shmem_barrier_all();
    if (shmem_my_pe() == 0)
        shmem_global_exit(0);
    if (argc > 1)
        return unwind(DEPTH);
    for (size_t i = 0;; i++)
        allocate(100000 + i % 999);
}
