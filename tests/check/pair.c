#include "pair.h"

#include <stdio.h>
#include <string.h>

#define PAIRS_MOST 128

int me;
bool fixed;
int x, y, flag, other_flag, data[64];
uint64_t signal_word;
long lock, other_lock;

static struct {
    const char *name, *words;
    int pes;
    void (*run)(void);
} pairs[PAIRS_MOST];
static int pair_count;

void pair_register(const char *name, int pes, const char *words, void (*run)(void))
{
    pairs[pair_count].name = name;
    pairs[pair_count].words = words;
    pairs[pair_count].pes = pes;
    pairs[pair_count++].run = run;
}

void pair_expect(const char *file, int line)
{
    if (!fixed)
        dprintf(1, "%s:%d\n", strrchr(file, '/') ? strrchr(file, '/') + 1 : file, line);
}

__attribute__((weak)) void pair_start(void)
{
    int provided;
    shmem_init_thread(SHMEM_THREAD_MULTIPLE, &provided);
}

int main(int argc, char **argv)
{
    for (int i = 0; i < pair_count; i++) {
        if (argc < 3) {
            printf("%s %d %s\n", pairs[i].name, pairs[i].pes, pairs[i].words);
        } else if (!strcmp(pairs[i].name, argv[1])) {
            fixed = !strcmp(argv[2], "fixed");
            pair_start();
            me = shmem_my_pe();
            pairs[i].run();
            shmem_finalize();
            return 0;
        }
    }
    return argc >= 3;
}
