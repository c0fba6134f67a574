#include "runtime/assemble.h"

#include "base/system.h"
#include "boot/survivors.h"
#include "check/checker.h"
#include "collective/team.h"
#include "core/context.h"
#include "runtime/agreement.h"
#include "runtime/ending.h"
#include "runtime/ops.h"

#include <errno.h>
#include <stdlib.h>

static int open_space(struct instance *instance, const struct runtime_plan *plan,
                      const struct bootstrap_plan *bootstrap, struct agreement *agreement)
{
    uint64_t token;
    struct space_plan space = {.neighbours.listener = neighbours_listen(&token)};
    if (space.neighbours.listener < 0)
        return space.neighbours.listener;
    int status = agreement_place_pes(instance, &space.neighbours, agreement);
    if (!status && plan->returns_errors)
        status = survivors_open(&instance->survivors, instance->bootstrap, bootstrap,
                                instance->machines, !agreement->one_machine);
    if (!status)
        status = agreement_reach(instance, plan, token, &space.neighbours, agreement);
    if (!status && plan->returns_errors)
        status = survivors_fetch(instance->survivors);
    if (!status) {
        int count = space.neighbours.count;
        space.heap_bytes = agreement->heap_bytes;
        space.with_globals = agreement->with_globals;
        space.control_bytes = node_control_bytes(count) + sizeof(struct share_control) +
                              teams_control_bytes(count) +
                              checker_control_bytes(checker_mode(&instance->settings),
                                                    instance->npes, count, space.heap_bytes);
        status = space_open(&instance->space, instance->bootstrap, &space);
    }
    system_descriptor_close(space.neighbours.listener);
    return status;
}

static void on_unreachable(void *instance, int pe, const char *why)
{
    failure_raise(instance, ESRCH, "network",
                  "PE %d is lost: %s; check the network, and ISOMEM_NETWORK or UCX_NET_DEVICES", pe,
                  why);
}

static int open_network(struct instance *instance, bool one_machine)
{
    instance->no_local_ranks = error_calloc((size_t)instance->npes, sizeof(int), "init");
    memset(instance->no_local_ranks, -1, (size_t)instance->npes * sizeof(int));
    struct transport_plan plan = {.pe = instance->pe,
                                  .npes = instance->npes,
                                  .space = &instance->space,
                                  .policy = &instance->policy,
                                  .bootstrap = instance->bootstrap,
                                  .settings = &instance->settings,
                                  .loopback = one_machine,
                                  .lost = on_unreachable,
                                  .user = instance};
    instance->space.heap.pager.is_gentle = true;
    return transport_open(&instance->transport, &plan);
}

static int open_checker(struct instance *instance, const struct runtime_plan *plan)
{
    /* A program that sizes its heap may need every byte. */
    if (checker_mode(&instance->settings) & CHECK_FAULTS && !plan->heap_bytes &&
        instance->settings.heap_size == SIZE_MAX)
        instance->space.heap.allocator.guard = ALLOCATOR_GRAIN;
    return checker_open(instance);
}

static void on_failed(void *instance, int code, const char *text)
{
    failure_record(instance, code, text);
}

int assemble_instance(struct instance *instance, const struct runtime_plan *plan,
                      const struct bootstrap_plan *bootstrap)
{
    static const struct bootstrap_events events = {ending_on_job_end, on_failed};
    struct agreement agreement = {0};
    int status = open_space(instance, plan, bootstrap, &agreement);
    if (status)
        return status;
    node_join(&instance->node, &instance->space);
    instance_open_policy(instance);
    engine_open(&instance->engine, &instance->space, &instance->node, &instance->policy);
    if ((plan->networked || instance->space.count < instance->npes) &&
        (status = open_network(instance, agreement.one_machine)))
        return status;
    teams_open(instance);
    if ((status = open_checker(instance, plan)))
        return status;

    /* Nobody returns from init until all are sure to. */
    status = bootstrap_finish(instance->bootstrap, &events, instance);
    if (status || (status = checker_start(checker_of(instance))))
        return status;
    node_count_cpus(&instance->node);
    engine_enable(&instance->engine, instance->settings.engine_thread);
    context_open_default(
        instance, &(struct context_plan){.networked = plan->networked, .direct = plan->direct});
    return 0;
}

void assemble_dismantle(struct instance *instance)
{
    teams_stop(instance);
    checker_close(checker_of(instance));
    instance->tool = NULL;
    instance->ops = &instance_ops_direct;
    engine_close(&instance->engine);
    if (instance->transport)
        transport_close(instance->transport);
    teams_close(instance);
    space_close(&instance->space);
    free(instance->local_ranks);
    free(instance->no_local_ranks);
    free(instance->machines);
}
