#include "collective/leaders.h"

#include "base/error.h"

#include <stdlib.h>

struct leaders *leaders_create(const int *pes, int size, const int *machine_of, int npes,
                               const char *call)
{
    struct leaders *leaders =
        error_calloc(1, sizeof *leaders + (3 * (size_t)size + 2) * sizeof(int), call);
    leaders->size = size;
    leaders->members = (int *)(leaders + 1);
    leaders->machine = leaders->members + size;
    leaders->first = leaders->machine + size;

    /* The members are sorted by counting. */
    int *numbers = error_calloc((size_t)npes, sizeof *numbers, call);
    for (int i = 0; i < size; i++) {
        int *number = &numbers[machine_of[pes[i]]];
        *number = *number ? *number : ++leaders->machines;
        leaders->machine[i] = *number - 1;
        leaders->first[*number + 1]++;
    }
    free(numbers);
    for (int machine = 1; machine < leaders->machines; machine++)
        leaders->first[machine + 1] += leaders->first[machine];
    leaders->contiguous = true;
    for (int i = 0; i < size; i++) {
        int position = leaders->first[leaders->machine[i] + 1]++;
        leaders->members[position] = i;
        leaders->contiguous &= position == i;
    }
    return leaders;
}
