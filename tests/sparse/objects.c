/* Sparse objects cost what is touched, and nothing else about them differs. */
#include "check.h"

#include <shmemx.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* The pages at the edges of a range, and the count's own coarseness. */
#define SLACK (4 * (size_t)sysconf(_SC_PAGESIZE))

static size_t committed(void) { return shmemx_heap_usage().committed; }
static bool near(size_t a, size_t b) { return a <= b + SLACK && b <= a + SLACK; }
static char *sparse(size_t bytes) { return shmem_malloc_with_hints(bytes, SHMEMX_MALLOC_SPARSE); }

static bool all_are(const char *bytes, size_t count, char value)
{
    return !count || (bytes[0] == value && !memcmp(bytes, bytes + 1, count - 1));
}

static void the_query_follows_use(void)
{
    shmemx_heap_usage_t before = shmemx_heap_usage();
    char *object = sparse(64 * MIB);
    CHECK_EQUAL(shmemx_heap_usage().allocated, before.allocated + 64 * MIB);
    CHECK(shmemx_heap_usage().reserved >= 64 * MIB);
    CHECK_EQUAL(committed(), before.committed);

    size_t used = 2 * MIB * (size_t)(1 + shmem_my_pe() % 4);
    memset(object + MIB, 1, used);
    /* No query in between: the peak must not depend on being watched. */
    CHECK_EQUAL(shmemx_heap_discard(object + MIB, MIB), 0);
    CHECK(near(committed(), before.committed + used - MIB));
    CHECK(near(shmemx_heap_usage().peak, before.committed + used));

    shmem_free(object);
    CHECK_EQUAL(shmemx_heap_usage().allocated, before.allocated);
    CHECK(near(committed(), before.committed));
}

static void a_put_commits_at_its_target(void)
{
    char *object = sparse(64 * MIB), *source = malloc(MIB);
    size_t before = committed();
    memset(source, 7, MIB);
    shmem_barrier_all();
    if (shmem_my_pe() == shmem_n_pes() - 1)
        shmem_putmem(object + 32 * MIB, source, MIB, 0);
    shmem_barrier_all();
    CHECK(near(committed(), before + (shmem_my_pe() == 0 ? MIB : 0)));
    CHECK(shmem_my_pe() != 0 || all_are(object + 32 * MIB, MIB, 7));
    shmem_free(object);
    free(source);
}

static void resizing_keeps_the_holes(void)
{
    char *object = sparse(64 * MIB + 100), *wall = sparse(1);
    size_t before = committed();
    memset(object + 5, 1, MIB);
    memset(object + 63 * MIB, 2, MIB + 100);

    char *moved = shmem_realloc(object, 128 * MIB);
    CHECK(moved && moved != object);
    CHECK(near(committed(), before + 2 * MIB));
    CHECK(moved[4] == 0 && all_are(moved + 5, MIB, 1) && moved[MIB + 5] == 0);
    CHECK(all_are(moved + 63 * MIB, MIB + 100, 2) && moved[64 * MIB + 100] == 0);

    CHECK(shmem_realloc(moved, 160 * MIB) == moved);
    CHECK(near(committed(), before + 2 * MIB));
    CHECK(shmem_realloc(moved, 2 * MIB) == moved);
    CHECK(near(committed(), before + MIB));
    shmem_free(wall);
    shmem_free(moved);
}

static void pages_of_a_freed_object_are_not_inherited(void)
{
    char *dense = shmem_malloc(8 * MIB);
    memset(dense, 1, 8 * MIB);
    shmem_free(dense);
    size_t before = committed();
    char *object = sparse(8 * MIB);
    CHECK(object == dense);
    CHECK(near(committed(), before - 8 * MIB));
    CHECK(all_are(object, 8 * MIB, 0));
    shmem_free(object);
}

/* Seeded ranges against a private copy, between neighbours that share the edge pages. */
static void discarding_is_exact_to_the_byte(long hints)
{
    const size_t bytes = 300000;
    char *left = shmem_malloc(64), *object = shmem_malloc_with_hints(bytes, hints);
    char *right = shmem_malloc(64), *model = calloc(bytes, 1);
    memset(left, 9, 64);
    memset(right, 9, 64);
    memset(object, 0, bytes);
    unsigned seed = 1;
    for (int step = 0; step < 200; step++) {
        size_t start = step < 2 ? 0 : (size_t)rand_r(&seed) % bytes;
        size_t count = step < 2 ? bytes : (size_t)rand_r(&seed) % (bytes - start) >> step % 7 * 2;
        if (step % 2)
            CHECK_EQUAL(shmemx_heap_discard(object + start, count), 0);
        else
            memset(object + start, step | 1, count);
        memset(model + start, step % 2 ? 0 : step | 1, count);
        CHECK(!memcmp(object, model, bytes));
    }
    shmem_free(object);
    CHECK(all_are(left, 64, 9) && all_are(right, 64, 9));
    shmem_free(right);
    shmem_free(left);
    free(model);
}

int main(void)
{
    shmem_init();
    the_query_follows_use();
    a_put_commits_at_its_target();
    resizing_keeps_the_holes();
    pages_of_a_freed_object_are_not_inherited();
    discarding_is_exact_to_the_byte(SHMEMX_MALLOC_SPARSE);
    discarding_is_exact_to_the_byte(0);
    shmem_finalize();
}
