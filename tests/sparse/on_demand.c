/* Ordinary objects cost what is touched, get huge pages where they are used, and keep their pages
 * for a while when they are freed. */
#include "listed.h"

#include <glob.h>
#include <shmemx.h>
#include <sys/mman.h>

#define GIB (1024 * MIB)
#define COLLAPSE 25 /* MADV_COLLAPSE */

static size_t committed(void) { return shmemx_heap_usage().committed; }

/* Gives the pager's thread up to 20 seconds. */
#define CHECK_SOON(condition)                                                                      \
    for (int tries = 0; !(condition); tries++, usleep(2000))                                       \
    CHECK(tries < 10000)

/* The number after `name` in a file of /proc; 0 if it is not there. */
static size_t number_in(const char *path, const char *name)
{
    char text[4096] = "";
    FILE *file = fopen(path, "re");
    CHECK(file && fread(text, 1, sizeof text - 1, file) && !fclose(file));
    const char *line = strstr(text, name);
    return line ? strtoul(line + strlen(name), NULL, 10) : 0;
}

static size_t huge_bytes(void)
{
    return number_in("/proc/self/smaps_rollup", "ShmemPmdMapped:") * KIB;
}

static bool shared_memory_can_collapse(void)
{
    char *map = mmap(NULL, 8 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *frame = mmap(map + -(uintptr_t)map % (2 * MIB), 2 * MIB, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    *frame = 1;
    bool collapsed = !madvise(frame, 2 * MIB, COLLAPSE) && huge_bytes();
    munmap(map, 8 * MIB);
    return collapsed;
}

SCENARIO(reserve_generously)
{
    shmem_init();
    char *arrays[] = {shmem_malloc(256 * MIB), shmem_calloc(256, MIB), shmem_align(GIB, 256 * MIB),
                      shmem_malloc_with_hints(256 * MIB, SHMEM_MALLOC_ATOMICS_REMOTE)};
    for (int i = 0; i < 2000; i++)
        CHECK(shmem_calloc(1, 100 * KIB));
    CHECK_EQUAL(committed(), 0);

    /* One byte in every MiB, which then has to move. */
    for (size_t at = 0; at < 256 * MIB; at += MIB)
        arrays[0][at] = arrays[1][at] = 1;
    char *moved = shmem_realloc(arrays[1], 4 * GIB);
    CHECK(moved && moved != arrays[1] && moved[255 * MIB] == 1 && !moved[255 * MIB + 1]);
    usleep(20000);
    CHECK(committed() <= 3 * 256 * (size_t)sysconf(_SC_PAGESIZE));
    shmem_finalize();
}

LISTED_TEST(untouched_memory_costs_nothing)
{
    assert_clean(job_run(2, "reserve_generously", NULL));
}

SCENARIO(probe_the_size)
{
    shmem_init();
    size_t total = 0;
    for (size_t piece = GIB; piece >= MIB; piece /= 2)
        while (total + piece <= shmemx_heap_usage().reserved && shmem_malloc(piece)) {
            total += piece;
            CHECK_EQUAL(committed(), 0);
        }
    CHECK_EQUAL(total, shmemx_heap_usage().reserved);
    shmem_finalize();
}

LISTED_TEST(probing_the_heaps_size_costs_nothing)
{
    assert_clean(job_run(2, "probe_the_size", NULL));
}

/* Every PE adds to every page of PE 0's table, while that PE's pager replaces the pages. */
SCENARIO(use_part)
{
    const size_t used = 24 * MIB, step = 4 * KIB / sizeof(long);
    shmem_init();
    long *table = shmem_calloc(1, GIB), rounds = 0;
    do {
        for (size_t i = 0; i < used / sizeof *table; i += step)
            shmem_long_atomic_inc(&table[i], 0);
        CHECK(++rounds < 100000);
    } while (huge_bytes() < used);
    static long total;
    shmem_long_atomic_add(&total, rounds, 0);
    shmem_barrier_all();
    for (size_t i = 0; shmem_my_pe() == 0 && i < used / sizeof *table; i += step)
        CHECK_EQUAL(table[i], total);
    CHECK(committed() <= (shmem_my_pe() == 0 ? used + used / 2 + 2 * MIB : 2 * MIB));
    shmem_finalize();
}

LISTED_TEST(what_is_used_becomes_huge_pages_for_all_and_no_write_is_lost)
{
    SKIP_IF(!shared_memory_can_collapse(), "the kernel cannot collapse shared memory");
    assert_clean(job_run(2, "use_part", NULL));
}

SCENARIO(reuse)
{
    const size_t bytes = 40 * MIB;
    shmem_init();
    shmem_free(memset(shmem_malloc(bytes), 1, bytes));
    CHECK(committed() >= bytes);
    /* The pages exist before the program touches them again. Its page faults would not show that,
     * because a collapse that meets a writer unmaps its frame. */
    for (int round = 0; round < 4; round++) {
        char *array = round % 2 ? shmem_calloc(1, bytes) : shmem_malloc(bytes);
        CHECK(committed() >= bytes);
        CHECK(array[0] == (round % 2 ? 0 : 1) && !memcmp(array, array + 1, bytes - 1));
        shmem_free(memset(array, 1, bytes));
    }

    /* A block that takes a part of it keeps that part's pages. */
    char *part = memset(shmem_malloc(3 * MIB), 2, 3 * MIB);
    CHECK_SOON(committed() <= 4 * MIB);
    CHECK(part[0] == 2 && !memcmp(part, part + 1, 3 * MIB - 1));
    shmem_finalize();
}

LISTED_TEST(a_freed_array_keeps_its_pages_for_a_while) { assert_clean(job_run(1, "reuse", NULL)); }

static size_t pager_wakeups(void)
{
    glob_t threads;
    size_t count = 0;
    CHECK(!glob("/proc/self/task/*/status", 0, NULL, &threads));
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        char name[64] = "";
        FILE *file = fopen(threads.gl_pathv[i], "re");
        CHECK(file && fgets(name, sizeof name, file) && !fclose(file));
        if (strstr(name, "isomem-pager"))
            count += number_in(threads.gl_pathv[i], "\nvoluntary_ctxt_switches:");
    }
    globfree(&threads);
    return count;
}

SCENARIO(idle)
{
    shmem_init();
    memset(shmem_malloc(MIB), 1, MIB);
    CHECK_EQUAL(pager_wakeups(), 0);
    CHECK(shmem_malloc(GIB));
    usleep(300000);
    size_t before = pager_wakeups();
    usleep(300000);
    CHECK(before > 0 && pager_wakeups() - before <= 6);
    shmem_finalize();
}

LISTED_TEST(an_idle_program_is_left_alone) { assert_clean(job_run(1, "idle", NULL)); }
