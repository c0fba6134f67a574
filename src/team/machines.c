#include "team/machines.h"

#include "base/error.h"

#include <stdlib.h>

struct machines *machines_create(const int *pes, int size, const int *machine_of, const char *call)
{
    struct machines *machines =
        error_calloc(1, sizeof *machines + (4 * (size_t)size + 2) * sizeof(int), call);
    machines->members = (int *)(machines + 1);
    machines->machine = machines->members + size;
    machines->position = machines->machine + size;
    machines->first = machines->position + size;

    /* The members are sorted by counting. */
    size_t highest = 0;
    for (int i = 0; i < size; i++)
        highest = size_max(highest, (size_t)machine_of[pes[i]]);
    int *numbers = error_calloc(highest + 1, sizeof *numbers, call);
    for (int i = 0; i < size; i++) {
        int *number = &numbers[machine_of[pes[i]]];
        *number = *number ? *number : ++machines->count;
        machines->machine[i] = *number - 1;
        machines->first[*number + 1]++;
    }
    free(numbers);
    for (int machine = 1; machine < machines->count; machine++)
        machines->first[machine + 1] += machines->first[machine];
    for (int i = 0; i < size; i++) {
        machines->position[i] = machines->first[machines->machine[i] + 1]++;
        machines->members[machines->position[i]] = i;
    }
    machines->fewest = size;
    for (int machine = 0; machine < machines->count; machine++) {
        int count = machines_size(machines, machine);
        machines->fewest = count < machines->fewest ? count : machines->fewest;
        machines->most = count > machines->most ? count : machines->most;
    }
    return machines;
}
