#include "cases.h"

#include "elements.h"

int me, npes, next, previous;

static struct {
    const char *name;
    void (*run)(void);
} cases[128];
static size_t case_count;

void case_register(const char *name, void (*run)(void))
{
    CHECK(case_count < COUNT_OF(cases));
    cases[case_count].name = name;
    cases[case_count++].run = run;
}

/* It repeats after a prime number of bytes, so no shift by whole chunks goes unnoticed. */
#define PERIOD 4093

static void pattern_start(unsigned char start[PERIOD], size_t bytes, uint64_t seed)
{
    elements_make((struct type){KIND_UNSIGNED, 1}, start, bytes < PERIOD ? bytes : PERIOD, seed);
}

void pattern_fill(void *buffer, size_t bytes, uint64_t seed)
{
    unsigned char start[PERIOD];
    pattern_start(start, bytes, seed);
    for (size_t at = 0; at < bytes; at += PERIOD)
        memcpy((char *)buffer + at, start, bytes - at < PERIOD ? bytes - at : PERIOD);
}

bool pattern_holds(const void *buffer, size_t bytes, uint64_t seed)
{
    unsigned char start[PERIOD];
    pattern_start(start, bytes, seed);
    for (size_t at = 0; at < bytes; at += PERIOD)
        if (memcmp((const char *)buffer + at, start, bytes - at < PERIOD ? bytes - at : PERIOD) !=
            0)
            return false;
    return true;
}

shmem_team_t team_reversed(void)
{
    shmem_team_t team;
    CHECK(!shmem_team_split_strided(SHMEM_TEAM_WORLD, npes - 1, -1, npes, NULL, 0, &team));
    return team;
}

int main(int argc, char **argv)
{
    shmem_init();
    me = shmem_my_pe();
    npes = shmem_n_pes();
    next = (me + 1) % npes;
    previous = (me + npes - 1) % npes;
    CHECK(npes <= PES_MOST);
    int ran = 0;
    for (size_t i = 0; i < case_count; i++) {
        bool chosen = argc == 1;
        for (int word = 1; word < argc; word++)
            chosen |= !strcmp(argv[word], cases[i].name);
        if (!chosen)
            continue;
        if (me == 0)
            dprintf(STDOUT_FILENO, "%s\n", cases[i].name);
        cases[i].run();
        shmem_barrier_all();
        ran++;
    }
    CHECK(ran && ran >= argc - 1);
    shmem_finalize();
    return 0;
}
