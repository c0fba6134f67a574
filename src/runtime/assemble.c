#include "runtime/assemble.h"

#include "base/system.h"
#include "check/checker.h"
#include "core/context.h"
#include "local/watch.h"
#include "membership/membership.h"
#include "profile/profile.h"
#include "runtime/agreement.h"
#include "runtime/ending.h"
#include "runtime/ops.h"
#include "runtime/rendezvous.h"
#include "team/team.h"

#include <errno.h>
#include <stdlib.h>

#define DESCRIPTORS_BESIDE_CONNECTIONS 32

static int open_space(struct instance *instance, const struct runtime_plan *plan,
                      struct agreement *agreement)
{
    uint64_t token;
    struct space_plan space = {.neighbours.listener = neighbours_listen(&token)};
    if (space.neighbours.listener < 0)
        return space.neighbours.listener;
    int status = agreement_place_pes(instance, &space.neighbours);
    if (!status)
        status = agreement_reach(instance, plan, token, &space.neighbours, agreement);
    if (!status) {
        int count = space.neighbours.count;
        space.heap_bytes = agreement->heap_bytes;
        space.with_globals = agreement->with_globals;
        space.control_bytes = node_control_bytes(count) + sizeof(struct share_control) +
                              messages_control_bytes(count) +
                              slot_table_control_bytes(count, agreement->team_slots) +
                              profile_control_bytes(&instance->settings) +
                              checker_control_bytes(checker_mode(&instance->settings),
                                                    instance->npes, count, space.heap_bytes);
        status = space_open(&instance->space, instance->bootstrap, &space);
    }
    system_descriptor_close(space.neighbours.listener);
    return status;
}

/* At the end of a large job, some PEs close their connections long before others do. */
static void on_unreachable(void *user, int pe, const char *why, bool is_silent)
{
    struct instance *instance = user;
    if (instance->has_left)
        return;
    if (instance->membership && is_silent)
        membership_note_unreachable(instance->membership, pe);
    if (!instance->policy.status)
        failure_note_lost(instance, pe, false);
    failure_raise(instance, ESRCH, "network", "PE %d is lost: %s", pe, why);
}

static void raise_loss(struct instance *instance, int pe, bool is_cut_off)
{
    /* A neighbour may have ended because its instance had failed, which is then the first cause. */
    failure_heed_neighbours(instance);
    failure_raise(instance, ESRCH, "network", "PE %d %s", pe,
                  notice_loss_text(is_cut_off ? ETIMEDOUT : ECONNRESET));
}

/* The server tells of a PE that has ended, and more exactly, but not of two that lose each other.
 * Where PEs may leave, it may also be gone. */
static void on_member_lost(void *user, int pe, bool is_cut_off)
{
    struct instance *instance = user;
    if (instance->outlives) {
        /* Who is cut off from whom, each pair finds out on its own connection. */
        if (!is_cut_off && failure_note_lost(instance, pe, true))
            instance->has_outlived = true;
        return;
    }
    if (failure_note_lost(instance, pe, !is_cut_off) && (is_cut_off || instance->may_leave) &&
        instance->live && !instance->has_left)
        raise_loss(instance, pe, is_cut_off);
}

void assemble_raise_early_losses(struct instance *instance)
{
    for (int pe = 0; instance->may_leave && !instance->outlives && pe < instance->npes; pe++)
        if (bootstrap_pe_state(instance->bootstrap, pe) == PE_LOST)
            raise_loss(instance, pe, false);
    failure_spread(instance);
}

static int open_membership(struct instance *instance, const struct bootstrap_plan *bootstrap,
                           union ip_address own_address)
{
    struct bootstrap_plan launcher = rendezvous_from_settings(&instance->settings);
    /* Spares are for the launcher's own instance and for those that follow it. */
    bool has_spares = launcher.hosted && (bootstrap->hosted || bootstrap->has_spares);
    struct membership_plan plan = {bootstrap,          has_spares ? launcher.address : "",
                                   instance->machines, own_address,
                                   on_member_lost,     instance};
    return membership_open(&instance->membership, instance->bootstrap, &plan);
}

static void on_neighbour_died(void *user, int local_rank)
{
    const struct instance *instance = user;
    on_member_lost(user, instance->neighbours[local_rank], false);
}

static void on_looked(void *instance) { failure_heed_neighbours(instance); }

/* Only the hub and the candidates see the end of a PE that is no candidate, and all may leave. Only
 * the hub tells of a neighbour's failure, which matters unless that is outlived. */
static int open_watch(struct instance *instance)
{
    if (!instance->may_leave || instance->space.count == 1 ||
        (instance->outlives && instance->npes <= CANDIDATES_MAX))
        return 0;
    struct watch_plan plan = {&instance->node, &instance->space, on_neighbour_died, on_looked,
                              instance};
    return watch_open(&instance->watch, &plan);
}

static void on_failed(void *instance, int code, const char *text)
{
    failure_record(instance, code, text);
}

static const char *cause_of_failure(void *user)
{
    const struct instance *instance = user;
    int status = instance->policy.status;
    return status && status != WAIT_JOB_ENDED && !instance->has_left ? instance->failure.text
                                                                     : NULL;
}

static void on_halted(void *instance)
{
    ((struct instance *)instance)->failure.awaits_halt = false;
}

static int open_network(struct instance *instance, struct transport_plan plan)
{
    instance->no_local_ranks = error_calloc((size_t)instance->npes, sizeof(int), "init");
    memset(instance->no_local_ranks, -1, (size_t)instance->npes * sizeof(int));
    plan.pe = instance->pe;
    plan.npes = instance->npes;
    plan.space = &instance->space;
    plan.policy = &instance->policy;
    plan.bootstrap = instance->bootstrap;
    plan.settings = &instance->settings;
    plan.machines = instance->machines;
    plan.returns_errors = instance->failure.returns;
    plan.connects_all = instance->may_leave;
    plan.lost = on_unreachable;
    plan.cause = instance->may_leave && !instance->outlives ? cause_of_failure : NULL;
    plan.halted = on_halted;
    plan.failed = on_failed;
    plan.user = instance;
    instance->space.heap.pager.is_gentle = true;
    int status = transport_open(&instance->transport, &plan);
    instance->failure.awaits_halt = plan.cause;
    return status;
}

static int open_checker(struct instance *instance, const struct runtime_plan *plan)
{
    /* A program that sizes its heap may need every byte. */
    if (checker_mode(&instance->settings) & CHECK_FAULTS && !plan->heap_bytes &&
        instance->settings.heap_size == SIZE_MAX)
        instance->space.heap.allocator.guard = ALLOCATOR_GRAIN;
    return checker_open(instance);
}

int assemble_instance(struct instance *instance, const struct runtime_plan *plan,
                      const struct bootstrap_plan *bootstrap)
{
    static const struct bootstrap_events events = {ending_on_job_end, on_failed};
    struct agreement agreement = {0};
    if (plan->outlives)
        bootstrap_outlive(instance->bootstrap);
    int status = open_space(instance, plan, &agreement);
    if (status)
        return status;
    bool has_network = plan->networked || instance->space.count < instance->npes;
    union ip_address own_address = ip_loopback();
    if (has_network &&
        (status = bootstrap_own_address(instance->bootstrap, instance->settings.network.interface,
                                        &own_address)))
        return status;
    /* These PEs all connect at once, and a connection without a descriptor ends the process. */
    int descriptors = 2 * instance->npes + DESCRIPTORS_BESIDE_CONNECTIONS;
    if (plan->may_leave && (status = system_require_descriptors(descriptors, instance->pe)))
        return status;
    /* The membership's thread asks these two who has left, and whether the instance has failed. */
    node_join(&instance->node, &instance->space);
    instance_open_policy(instance);
    if (plan->returns_errors &&
        (status = open_membership(instance, bootstrap, own_address) ?: open_watch(instance)))
        return status;
    engine_open(&instance->engine, &instance->space, &instance->node, &instance->policy);
    struct transport_plan network = {.own_address = own_address,
                                     .link_timeout = bootstrap->link_timeout};
    messages_open(instance, &network);
    requests_open(instance);
    if (has_network && (status = open_network(instance, network)))
        return status;
    teams_open(instance, agreement.team_slots);
    if ((status = open_checker(instance, plan) ?: profile_open(instance, agreement.profile_number)))
        return status;

    /* Nobody returns from init until all are sure to. */
    status = bootstrap_finish(instance->bootstrap, &events, instance);
    if (status || (status = checker_start(checker_of(instance))))
        return status;
    node_count_cpus(&instance->node, &instance->space);
    engine_enable(&instance->engine, instance->settings.engine_thread,
                  instance->host_pes - instance->space.count);
    context_open_default(
        instance, &(struct context_plan){.networked = plan->networked, .direct = plan->direct});
    return profile_start(instance);
}

void assemble_dismantle(struct instance *instance)
{
    watch_close(instance->watch);
    profile_stop(instance);
    requests_stop(instance);
    checker_close(checker_of(instance));
    instance->tool = NULL;
    instance->ops = &instance_ops_direct;
    engine_close(&instance->engine);
    if (instance->transport)
        transport_close(instance->transport);
    teams_close(instance);
    requests_close(instance);
    messages_close(instance);
    profile_close(instance);
    space_close(&instance->space);
    free(instance->local_ranks);
    free(instance->neighbours);
    free(instance->no_local_ranks);
    free(instance->machines);
}
