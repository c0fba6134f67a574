/* PE 0 ends the job while the others do nothing but allocate, and their exit handlers do too. */
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>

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

int main(void)
{
    shmem_init();
    atexit(say_goodbye);
    shmem_barrier_all();
    if (shmem_my_pe() == 0)
        shmem_global_exit(0);
    for (size_t i = 0;; i++)
        allocate(100000 + i % 999);
}
