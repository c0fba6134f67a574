#include "local/node.h"

#include "base/clock.h"
#include "base/system.h"

/* Longer than the watch or a broken connection takes to tell of a death. */
#define FAILURE_HEAD_START (2 * SECOND)

size_t node_control_bytes(int count)
{
    return sizeof(struct node_load) + sizeof(struct node_cause) +
           (size_t)count * sizeof(struct node_doorbell);
}

void node_join(struct node *node, struct space *space)
{
    node->load = space_take_control(space, sizeof *node->load);
    node->cause = space_take_control(space, sizeof *node->cause);
    node->doorbells = space_take_control(space, (size_t)space->count * sizeof *node->doorbells);
    node->home = CPUS_MOST;
    node->own_cpus = cpus_allowed(&node->own_set);
    for (size_t i = 0; i < CPUS_WORDS; i++)
        atomic_fetch_or(&node->load->cpus[i], node->own_set.words[i]);
    node_add_threads(node, 1);
}

void node_count_cpus(struct node *node, const struct space *space)
{
    for (size_t i = 0; i < CPUS_WORDS; i++)
        node->job_set.words[i] = node->load->cpus[i];
    size_t cpus = size_max((size_t)cpus_count(&node->job_set), (size_t)node->own_cpus);
    node->job_cpus = (int)size_min(cpus, (size_t)system_cpu_quota());
    if ((size_t)space->count <= cpus || (size_t)node->own_cpus < cpus)
        return;
    node->home = cpus_next(&node->own_set, 0);
    for (size_t skip = (size_t)space->local_rank * cpus / (size_t)space->count; skip; skip--)
        node->home = cpus_next(&node->own_set, node->home + 1);
}

void node_add_threads(struct node *node, int change)
{
    node->own_threads += change;
    node->epoch++;
    node->load->threads += change;
}

void node_leave(struct node *node, int local_rank, uint64_t note)
{
    struct node_doorbell *own = &node->doorbells[local_rank];
    if (own->has_left)
        return;
    own->note = note;
    own->has_left = true;
    node->load->threads--;
}

bool node_has_left(const struct node *node, int local_rank, uint64_t *note)
{
    if (!node->doorbells[local_rank].has_left)
        return false;
    *note = node->doorbells[local_rank].note;
    return true;
}

void node_tell_cause(struct node *node, int local_rank, const struct cause *cause)
{
    if (node->doorbells[local_rank].has_left || atomic_exchange(&node->cause->is_taken, true))
        return;
    node->cause->cause = *cause;
    node->cause->is_written = true;
}

const struct cause *node_cause(const struct node *node)
{
    return node->cause->is_written ? &node->cause->cause : NULL;
}

void node_fail(struct node *node, int local_rank)
{
    node->doorbells[local_rank].failed_at = clock_now();
}

bool node_shows_failure(const struct node *node, int local_rank, bool cannot_hear)
{
    struct node_doorbell *other = &node->doorbells[local_rank];
    int64_t failed_at = other->failed_at;
    if (failed_at && cannot_hear && clock_now() - failed_at >= FAILURE_HEAD_START)
        other->is_failure_shown = true;
    return other->is_failure_shown;
}

int node_crowd(const struct node *node)
{
    /* A wait during init comes before the job's cores have been counted. */
    size_t job_cpus = size_max((size_t)node->job_cpus, 1);
    return (int)size_max(size_divide_up((size_t)node->load->threads, job_cpus),
                         size_divide_up((size_t)node->own_threads, (size_t)node->own_cpus));
}
