/* Sets of CPUs, on a pretend kernel that has more than a cpu_set_t holds. */
#include "listed.h"
#include "local/node.h"

#include <sched.h>

static size_t kernel_cpus = CPUS_MOST;
static struct cpus affinity;

/* These two take the place of the C library's. */
int sched_getaffinity(pid_t pid, size_t cpusetsize, cpu_set_t *cpuset)
{
    (void)pid;
    if (cpusetsize * 8 < kernel_cpus) {
        errno = EINVAL;
        return -1;
    }
    memcpy(cpuset, &affinity, sizeof affinity);
    return 0;
}

int sched_setaffinity(pid_t pid, size_t cpusetsize, const cpu_set_t *cpuset)
{
    (void)pid;
    affinity = (struct cpus){0};
    memcpy(&affinity, cpuset, size_min(cpusetsize, sizeof affinity));
    return 0;
}

LISTED_TEST(sets_follow_a_model)
{
    for (int round = 0; round < 100; round++) {
        bool model[CPUS_MOST + 1] = {0};
        struct cpus set = {0}, found;
        int count = 0;
        for (uint64_t left = 1 + (draw(CPUS_MOST) >> draw(12)); left; left--) {
            size_t cpu = left == 2 ? CPUS_MOST - 1 : draw(CPUS_MOST);
            cpus_add(&set, cpu);
            count += !model[cpu];
            model[cpu] = true;
        }
        cpus_add(&set, CPUS_MOST);
        assert_true(cpus_bind(&set));
        assert_int_equal(cpus_allowed(&found), count);
        for (size_t cpu = 0; cpu <= CPUS_MOST; cpu++)
            assert_int_equal(cpus_has(&found, cpu), model[cpu]);
        CPUS_FOREACH (cpu, &found) {
            assert_true(model[cpu]);
            count--;
        }
        assert_int_equal(count, 0);
    }
}

/* Two PEs join, each with one of these CPUs. */
static struct node *join_pair(size_t first, size_t second)
{
    static _Alignas(CACHE_PAIR) char control[64 * KIB];
    static struct node nodes[2];
    memset(control, 0, sizeof control);
    memset(nodes, 0, sizeof nodes);
    for (int i = 0; i < 2; i++) {
        affinity = (struct cpus){0};
        cpus_add(&affinity, i ? second : first);
        node_join(&nodes[i], &(struct space){.count = 2,
                                             .control = {control, sizeof control, sizeof control}});
    }
    node_count_cpus(nodes, &(struct space){.count = 2});
    return nodes;
}

LISTED_TEST(pes_on_high_cpus_are_counted)
{
    const struct node *node = join_pair(1024, CPUS_MOST - 1);
    assert_int_equal(node->own_cpus, 1);
    assert_int_equal(cpus_count(&node->job_set), 2);
    assert_true(cpus_has(&node->own_set, 1024) && cpus_has(&node->job_set, CPUS_MOST - 1));
}

LISTED_TEST(beyond_the_largest_set_all_cpus_count_and_none_is_named)
{
    kernel_cpus = (size_t)8 * CPUS_MOST;
    const struct node *node = join_pair(0, 1);
    kernel_cpus = CPUS_MOST;
    assert_int_equal(node->own_cpus, sysconf(_SC_NPROCESSORS_ONLN));
    assert_int_equal(cpus_count(&node->job_set), 0);
    assert_in_range(node_crowd(node), 1, 2);
}
