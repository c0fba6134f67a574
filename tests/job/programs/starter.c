/* A module whose constructor waits for a thread that starts the library. dlopen() holds the
 * loader's lock meanwhile. */
#include <pthread.h>
#include <shmem.h>
#include <stdio.h>

static void *start(void *unused)
{
    shmem_init_thread(SHMEM_THREAD_MULTIPLE, &(int){0});
    return unused;
}

__attribute__((constructor)) static void start_in_a_thread(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, start, NULL) || pthread_join(thread, NULL))
        return;
    shmem_barrier_all();
    printf("[started]");
    shmem_finalize();
}
