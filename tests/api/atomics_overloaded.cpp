/* The overloads of <isomem/atomics.h> in C++. */
#include <shmemx.h>

extern "C" {
#include "cases.h"
}

CASE(an_overload_follows_the_type_of_the_word)
{
    static double real, fetched;
    static int with_sign;
    static unsigned without_sign;
    shmemx_atomic_add(&real, 1, next);
    shmemx_atomic_min(&with_sign, -1, next);
    shmemx_atomic_max(SHMEM_CTX_DEFAULT, &without_sign, ~0U, next);
    shmem_fence();
    shmemx_atomic_fetch_max_nbi(&fetched, &real, 2, next);
    shmem_quiet();
    CHECK(fetched == 1 && shmemx_atomic_fetch_add(SHMEM_CTX_DEFAULT, &real, 1, next) == 2);
    CHECK_EQUAL(shmemx_atomic_fetch_max(&with_sign, 0, next), -1);
    CHECK_EQUAL(shmemx_atomic_fetch_min(&without_sign, 0, next), ~0U);
}
