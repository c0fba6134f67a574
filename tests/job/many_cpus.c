/* A library to preload, which stands in for a kernel with 2,048 CPUs and prints each binding. */
#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MASK_BYTES (2048 / 8)

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
int sched_getaffinity(pid_t process, size_t bytes, cpu_set_t *set)
{
    (void)process;
    if (bytes < MASK_BYTES) {
        errno = EINVAL;
        return -1;
    }
    memset(memset(set, 0, bytes), 0xff, MASK_BYTES);
    return 0;
}

int sched_setaffinity(pid_t process, size_t bytes, const cpu_set_t *set)
{
    (void)process;
    size_t first = 0;
    while (first < 8 * bytes && !CPU_ISSET_S(first, bytes, set))
        first++;
    dprintf(STDOUT_FILENO, "%d CPUs from %zu\n", CPU_COUNT_S(bytes, set), first);
    return 0;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
