/* Uneven needs, the setting for unchanged programs, the report at the end, and mistakes. */
#include "listed.h"

#include <errno.h>
#include <shmemx.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Asks the kernel page by page, so that the library's own count is checked too. */
static size_t resident_bytes(void *start, size_t bytes)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), resident = 0;
    unsigned char *present = malloc(bytes / page);
    CHECK_EQUAL(mincore(start, bytes, present), 0);
    for (size_t i = 0; i < bytes / page; i++)
        resident += (present[i] & 1) * page;
    free(present);
    return resident;
}

/* Four PEs need 1, 1, 1 and 10 units. PE 0 prints how much of what is committed they use. */
static void need_unevenly(size_t unit, long hints)
{
    static size_t totals[2];
    shmem_init();
    char *object = hints ? shmem_malloc_with_hints(10 * unit, hints) : shmem_calloc(10, unit);
    totals[0] = shmem_my_pe() == 3 ? 10 * unit : unit;
    memset(object, 1, totals[0]);
    totals[1] = shmemx_heap_usage().committed;
    /* The pager may be adding to an ordinary object meanwhile. */
    if (hints)
        CHECK_EQUAL(resident_bytes(object, 10 * unit), totals[1]);
    shmem_size_sum_reduce(SHMEM_TEAM_WORLD, totals, totals, 2);
    if (shmem_my_pe() == 0)
        printf("%.2f%% of %zu committed bytes are used\n",
               100.0 * (double)totals[0] / (double)totals[1], totals[1]);
    shmem_finalize();
}

SCENARIO(uneven_hinted) { need_unevenly(4 * MIB, SHMEMX_MALLOC_SPARSE); }
SCENARIO(uneven_unchanged) { need_unevenly(4 * MIB, 0); }
/* Takes 13 GiB, so it is run by hand: oshrun -np 4 sparse_jobs uneven_full_size. */
SCENARIO(uneven_full_size) { need_unevenly(1024 * MIB, SHMEMX_MALLOC_SPARSE); }

static double percent_used(const char *scenario, const char *setting)
{
    struct process *job = job_run(4, scenario, WORDS(setting));
    assert_clean(job);
    return strtod(job->out, NULL);
}

LISTED_TEST(uneven_needs_waste_nothing)
{
    assert_true(percent_used("uneven_hinted", "ISOMEM_SPARSE_HEAP=off") >= 95);
    assert_true(percent_used("uneven_unchanged", "ISOMEM_SPARSE_HEAP= On") >= 95);
    assert_true(percent_used("uneven_unchanged", "ISOMEM_SPARSE_HEAP=off") >= 80);
}

LISTED_TEST(a_bad_setting_is_named)
{
    assert_reported(job_run(2, "uneven_hinted", WORDS("ISOMEM_SPARSE_HEAP=auto")),
                    "ISOMEM_SPARSE_HEAP is 'auto'", "on or off");
}

SCENARIO(use_and_discard)
{
    shmem_init();
    char *object = shmem_malloc_with_hints(8 * MIB, SHMEMX_MALLOC_SPARSE);
    memset(object, 1, 2 * MIB * (size_t)(shmem_my_pe() + 1));
    CHECK_EQUAL(shmemx_heap_discard(object, 2 * MIB), 0);
    shmem_finalize();
}

LISTED_TEST(info_prints_each_heap_at_the_end)
{
    struct process *job =
        job_run(2, "use_and_discard", WORDS("SHMEM_INFO=1", "SHMEM_SYMMETRIC_SIZE=16M"));
    assert_clean(job);
    assert_contains(
        job->out,
        "PE 0: heap bytes: 16777216 reserved, 8388608 allocated, 0 committed, 2097152 peak\n",
        "PE 1: heap bytes: 16777216 reserved, 8388608 allocated, 2097152 committed, 4194304 "
        "peak\n");
    assert_string_equal(job_run(2, "use_and_discard", NULL)->out, "");
}

SCENARIO(bad_discards)
{
    static char global = 1;
    shmem_init();
    char *object = shmem_malloc(100), *freed = shmem_malloc(100);
    shmem_free(freed);
    object[99] = 1;
    CHECK_EQUAL(shmemx_heap_discard(NULL, 0), 0);
    CHECK_EQUAL(shmemx_heap_discard(&global, 1), -EINVAL);
    CHECK_EQUAL(shmemx_heap_discard(freed, 1), -EINVAL);
    CHECK_EQUAL(shmemx_heap_discard(object + 90, 11), -EINVAL);
    CHECK_EQUAL(shmemx_heap_discard(object + 1, SIZE_MAX), -EINVAL);
    CHECK(global == 1 && object[99] == 1);
    shmem_finalize();
}

LISTED_TEST(a_bad_range_is_refused_and_left_alone)
{
    struct process *job = job_run(1, "bad_discards", NULL);
    assert_int_equal(job->status, 0);
    assert_int_equal(count_text(job->err, "PE 0: shmemx_heap_discard"), 4);
    assert_contains(job->err, "is in no block", "11 bytes from byte 90", "a block of 100");
}
