#include "local/node.h"

#include "base/system.h"

size_t node_control_bytes(int count)
{
    return sizeof(struct node_load) + (size_t)count * sizeof(struct node_doorbell);
}

void node_join(struct node *node, struct space *space)
{
    node->load = space_take_control(space, sizeof *node->load);
    node->doorbells = space_take_control(space, (size_t)space->count * sizeof *node->doorbells);
    CPU_ZERO(&node->own_set);
    sched_getaffinity(0, sizeof node->own_set, &node->own_set);
    node->own_cpus = CPU_COUNT(&node->own_set);
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &node->own_set))
            atomic_fetch_or(&node->load->cpus[cpu / 64], UINT64_C(1) << cpu % 64);
    node_add_threads(node, 1);
}

void node_count_cpus(struct node *node)
{
    CPU_ZERO(&node->job_set);
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (node->load->cpus[cpu / 64] >> cpu % 64 & 1)
            CPU_SET(cpu, &node->job_set);
    node->job_cpus = (int)size_min((size_t)CPU_COUNT(&node->job_set), (size_t)system_cpu_quota());
}

void node_add_threads(struct node *node, int change)
{
    node->own_threads += change;
    node->epoch++;
    node->load->threads += change;
}

int node_crowd(const struct node *node)
{
    /* A wait during init comes before the job's cores have been counted. */
    size_t job_cpus = size_max((size_t)node->job_cpus, 1);
    return (int)size_max(size_divide_up((size_t)node->load->threads, job_cpus),
                         size_divide_up((size_t)node->own_threads, (size_t)node->own_cpus));
}
