/* Warm collectives, messages and puts allocate nothing, and cause no page faults. How much is under
 * way at once depends on timing, so a pool may still grow now and then. The test therefore asks for
 * some round in which no PE allocates or faults. */
#include "calls.h"

#include <stdatomic.h>
#include <sys/resource.h>

#define ROUNDS_MOST 100

static _Atomic long allocations;

#ifndef IS_SANITIZED
/* NOLINTBEGIN(bugprone-reserved-identifier): these are the C library's names for its allocator. */
__typeof__(malloc) __libc_malloc;
__typeof__(calloc) __libc_calloc, __libc_memalign;
__typeof__(realloc) __libc_realloc;
/* NOLINTEND(bugprone-reserved-identifier) */

void *malloc(size_t size) { return (void)allocations++, __libc_malloc(size); }
void *calloc(size_t nmemb, size_t size) { return (void)allocations++, __libc_calloc(nmemb, size); }
void *realloc(void *ptr, size_t size) { return (void)allocations++, __libc_realloc(ptr, size); }

void *aligned_alloc(size_t alignment, size_t size)
{
    return (void)allocations++, __libc_memalign(alignment, size);
}
#endif

static long events(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt + allocations;
}

static void make_calls(size_t bytes, char *private)
{
    static char target[PART_MOST];
    int next = (shmem_my_pe() + 1) % shmem_n_pes();
    shmemx_request_t request;
    for (int kind = 0; kind < COLLECTIVES; kind++) {
        CHECK(!call_one(kind, WORLD, bytes, 1, NULL));
        CHECK(!call_one(kind, WORLD, bytes, 1, &request) && !shmemx_request_wait(&request, 0));
    }
    CHECK(!shmemx_team_allreduce(WORLD, private, private, 4 * bytes, SHMEMX_TYPE_BFLOAT16,
                                 SHMEMX_OP_SUM, NULL));
    CHECK(!shmemx_team_recv(WORLD, private + bytes, bytes, SHMEMX_ANY_PE, 0, NULL, &request));
    CHECK(!shmemx_team_send(WORLD, private, bytes, next, 0, NULL));
    CHECK(!shmemx_request_wait(&request, 0));
    shmem_putmem(target, private, bytes, next);
    shmem_quiet();
    shmem_getmem(private, target, bytes, next);
}

SCENARIO(warm_calls)
{
    static long most;
    shmem_init();
    char *private = calloc(8, PART_MOST);
    CHECK(allocations);
    for (size_t bytes = 8; bytes <= PART_MOST; bytes *= 32) {
        int round = 0;
        do {
            long before = events();
            make_calls(bytes, private);
            most = events() - before;
            shmem_long_max_reduce(WORLD, &most, &most, 1);
            CHECK(++round < ROUNDS_MOST);
        } while (most);
    }
    free(private);
    shmem_finalize();
}

LISTED_TEST(warm_calls_allocate_nothing_and_cause_no_page_faults)
{
    SKIP_IF(*SANITIZE, "a sanitizer has its own allocator");
    assert_clean_both_ways(2, "warm_calls");
    assert_clean_both_ways(4, "warm_calls");
}
