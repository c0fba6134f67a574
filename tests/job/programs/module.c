/* A shared object that uses the library, as a Python extension does. */
#include <shmem.h>
#include <string.h>

void start(void) { shmem_init(); }
void stop(void) { shmem_finalize(); }

/* Returns nonzero if the put did not arrive. */
int put(const char *where, int *global)
{
    static int own;
    int me = shmem_my_pe(), next = (me + 1) % shmem_n_pes(), *block = shmem_malloc(sizeof *block);
    int *word = !strcmp(where, "heap") ? block : !strcmp(where, "global") ? global : &own;
    shmem_int_p(word, next + 1, next);
    shmem_barrier_all();
    return *word != me + 1;
}
