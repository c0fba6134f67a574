/* Valid as C99, C11 and C++: the headers take no common name, and cause no warning. */
#include <mpp/pshmem.h>
#include <mpp/shmem.h>
#include <mpp/shmemx.h>

#if SHMEM_MAJOR_VERSION != 1 || _SHMEM_MINOR_VERSION != 6
#error the version is wrong
#endif

__extension__ static double _Complex part, sum;
static shmem_ctx_t ctx = SHMEM_CTX_DEFAULT;
static long I, complex, pSync[SHMEM_BARRIER_SYNC_SIZE];

int main(void)
{
    shmem_init();
    __real__ part = 1;
    __imag__ part = 2;
    shmem_complexd_sum_reduce(SHMEM_TEAM_WORLD, &sum, &part, 1);
    shmem_long_p(&I, 1, shmem_my_pe());
#if defined(__cplusplus) || __STDC_VERSION__ >= 201112L
    shmem_atomic_add(ctx, &complex, shmem_g(&I, 0), 0);
    shmem_sync(SHMEM_TEAM_WORLD);
#else
    shmem_ctx_long_atomic_add(ctx, &complex, 1, 0);
#endif
    shmem_sync(0, 0, shmem_n_pes(), pSync);
    int wrong = (int)__real__ sum != shmem_n_pes() || (int)__imag__ sum != 2 * shmem_n_pes();
    shmem_finalize();
    return wrong;
}
