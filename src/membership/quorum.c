#include "membership/quorum.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

struct machine {
    int size;       /* PEs that are present */
    int cut_off;    /* machines that it cannot reach */
    int last_other; /* the latest of those, plus one */
};

static int by_ends(const void *left, const void *right)
{
    const struct rift *a = left, *b = right;
    return a->pe != b->pe ? a->pe - b->pe : a->other - b->other;
}

/* Returns the machine to leave out, or -1. The rifts are between machines, both ways, and sorted.
 */
static int worst_machine(struct machine *all, int npes, const struct rift *rifts, size_t count)
{
    for (int i = 0; i < npes; i++)
        all[i].cut_off = all[i].last_other = 0;
    for (const struct rift *rift = rifts; rift < rifts + count; rift++) {
        struct machine *machine = &all[rift->pe];
        if (machine->size && all[rift->other].size && machine->last_other != rift->other + 1)
            machine->cut_off++;
        machine->last_other = rift->other + 1;
    }
    int worst = 0;
    for (int i = 1; i < npes; i++)
        if (all[i].cut_off != all[worst].cut_off ? all[i].cut_off > all[worst].cut_off
                                                 : all[i].size <= all[worst].size)
            worst = i;
    return all[worst].cut_off ? worst : -1;
}

void quorum_close_rifts(enum vote_state *votes, int npes, const int *machines,
                        const struct rift *rifts, size_t count)
{
    struct machine *all = error_calloc((size_t)npes, sizeof *all, "shrink");
    struct rift *between = error_calloc(2 * count, sizeof *between, "shrink");
    size_t open = 0;
    for (int pe = 0; pe < npes; pe++)
        all[machines[pe]].size += votes[pe] == VOTE_PRESENT;
    for (const struct rift *rift = rifts; rift < rifts + count; rift++) {
        int one = machines[rift->pe], other = machines[rift->other];
        if (one == other || votes[rift->pe] != VOTE_PRESENT || votes[rift->other] != VOTE_PRESENT)
            continue;
        between[open++] = (struct rift){one, other};
        between[open++] = (struct rift){other, one};
    }
    qsort(between, open, sizeof *between, by_ends);
    for (int worst; (worst = worst_machine(all, npes, between, open)) >= 0;)
        all[worst].size = 0;
    for (int pe = 0; pe < npes; pe++)
        if (votes[pe] == VOTE_PRESENT && !all[machines[pe]].size)
            votes[pe] = VOTE_ABSENT;
    free(between);
    free(all);
}

bool quorum_holds(const enum vote_state *votes, int npes, int *present, int *voters)
{
    bool has_lowest = false;
    *present = *voters = 0;
    for (int pe = 0; pe < npes; pe++) {
        has_lowest |= !*voters && votes[pe] == VOTE_PRESENT;
        *present += votes[pe] == VOTE_PRESENT;
        *voters += votes[pe] != VOTE_ENDED;
    }
    return 2 * *present + has_lowest > *voters;
}
