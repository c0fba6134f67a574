/* Starting and stopping, and the counts of queue pairs that all instances of a process share. */
#include "base/process.h"
#include "front/aclshmem/front.h"
#include "runtime/ending.h"
#include "runtime/runtime.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define ALL_ENGINES                                                                                \
    (ACLSHMEM_DATA_OP_MTE | ACLSHMEM_DATA_OP_SDMA | ACLSHMEM_DATA_OP_ROCE | ACLSHMEM_DATA_OP_UDMA)
#define UDMA_WORKSPACE_LEAST 128

struct qp_counts {
    uint32_t sdma, udma, roce;
};

/* An instance counts from the beginning of its start, but the lock is not held while PEs meet:
 * threads may start different instances side by side. */
static struct {
    pthread_mutex_t lock;
    int instances;
    struct qp_counts counts;
} process = {PTHREAD_MUTEX_INITIALIZER, 0, {1, 1, 1}};

/* A forked child has no instance. */
static void counts_forget(void)
{
    process.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    if (process.instances)
        process.counts = (struct qp_counts){1, 1, 1};
    process.instances = 0;
}

__attribute__((constructor)) static void counts_watch_forks(void)
{
    process_on_fork(FORK_STATE, counts_forget);
}

static struct qp_counts counts_freeze(void)
{
    pthread_mutex_lock(&process.lock);
    process.instances++;
    struct qp_counts counts = process.counts;
    pthread_mutex_unlock(&process.lock);
    return counts;
}

/* After an init that failed, the counts stay for the next try. */
static void counts_thaw(bool finalized)
{
    pthread_mutex_lock(&process.lock);
    if (--process.instances == 0 && finalized)
        process.counts = (struct qp_counts){1, 1, 1};
    pthread_mutex_unlock(&process.lock);
}

static int counts_set(data_op_engine_type_t engine, uint32_t count)
{
    uint32_t *setting = engine == ACLSHMEM_DATA_OP_SDMA   ? &process.counts.sdma
                        : engine == ACLSHMEM_DATA_OP_UDMA ? &process.counts.udma
                        : engine == ACLSHMEM_DATA_OP_ROCE ? &process.counts.roce
                                                          : NULL;
    uint32_t most = engine == ACLSHMEM_DATA_OP_SDMA ? SDMA_QPS_MAX : ACLSHMEM_MAX_QP_NUM;
    if (!setting)
        return error_set(EINVAL,
                         "the engine %#x has no QPs; give one of ACLSHMEM_DATA_OP_SDMA, _UDMA "
                         "and _ROCE",
                         engine);
    if (count < 1 || count > most)
        return error_set(EINVAL, "%d QPs is out of range; this engine has 1 to %u", (int)count,
                         most);
    if (process.instances)
        return error_set(EBUSY, "the counts of QPs are frozen while an instance lives; call this "
                                "before init, or after the last finalize");
    *setting = count;
    return 0;
}

int aclshmemx_set_qp_num(data_op_engine_type_t engine, uint32_t qp_num)
{
    pthread_mutex_lock(&process.lock);
    int status = counts_set(engine, qp_num);
    pthread_mutex_unlock(&process.lock);
    return error_report(CALL, status);
}

/* No call touches a workspace, so there is nothing to keep. */
int aclshmemx_set_udma_config(uint64_t offset, uint32_t ub_size, uint32_t sync_id)
{
    (void)sync_id;
    int status = 0;
    if (ub_size < UDMA_WORKSPACE_LEAST)
        status = error_set(EINVAL, "ub_size is %u bytes; give at least %d", ub_size,
                           UDMA_WORKSPACE_LEAST);
    else if (offset % ISOMEM_ACL_WORKSPACE)
        status = error_set(EINVAL, "the offset is %" PRIu64 "; align it to %d bytes", offset,
                           ISOMEM_ACL_WORKSPACE);
    return error_report(CALL, status);
}

int aclshmemx_get_uniqueid(aclshmemx_uniqueid_t *id) { return call_get_uniqueid(id, NULL, CALL); }

static int attr_check(aclshmemx_bootstrap_t how, const aclshmemx_init_attr_t *attr)
{
    if (how != ACLSHMEMX_INIT_WITH_DEFAULT && how != ACLSHMEMX_INIT_WITH_UNIQUEID)
        return error_set(EINVAL, "%d is not ACLSHMEMX_INIT_WITH_DEFAULT or _UNIQUEID", (int)how);
    if (!attr)
        return error_set(EINVAL, "attr is a null pointer");
    if (!memchr(attr->ip_port, '\0', sizeof attr->ip_port))
        return error_set(EINVAL, "ip_port has no end within its %zu bytes; write tcp://HOST:PORT",
                         sizeof attr->ip_port);
    data_op_engine_type_t unknown = attr->option_attr.data_op_engine_type & ~ALL_ENGINES;
    if (unknown)
        return error_set(ENODEV,
                         "there is no engine %#x; combine ACLSHMEM_DATA_OP_MTE, _SDMA, _UDMA "
                         "and _ROCE",
                         unknown);
    return 0;
}

/* `settings` holds the address, if that comes from the environment. */
static int plan_meeting(struct runtime_plan *plan, aclshmemx_bootstrap_t how,
                        const aclshmemx_init_attr_t *attr, struct settings *settings)
{
    plan->pe = attr->my_pe;
    plan->npes = attr->n_pes;
    plan->timeout = attr->option_attr.init_timeout * SECOND;
    plan->link_timeout = attr->option_attr.link_timeout * SECOND;
    if (how == ACLSHMEMX_INIT_WITH_DEFAULT) {
        plan->address = attr->ip_port;
        return 0;
    }
    plan->id = attr->unique_id;
    if (plan->id)
        return 0;
    int status = settings_load(settings);
    plan->address = settings->session;
    if (!status && !*plan->address)
        return error_set(EINVAL, "unique_id is a null pointer and SHMEM_UID_SESSION_ID is not "
                                 "set; give one of them");
    return status;
}

static void pairs_open(struct queue_pairs *pairs, uint32_t count, struct instance *instance,
                       struct context_plan plan, const char *call)
{
    for (pairs->count = 0; pairs->count < count; pairs->count++) {
        plan.qp_index = (int)pairs->count;
        pairs->contexts[pairs->count] = context_create(instance, &plan);
        if (!pairs->contexts[pairs->count])
            error_fatal(call, "%s", error_text());
    }
}

/* The core destroys the contexts. */
static void front_close(struct instance *instance)
{
    free(instance->front);
    instance->front = NULL;
    counts_thaw(true);
}

static void front_open(struct instance *instance, const struct runtime_plan *plan, uint32_t sdma,
                       uint32_t udma)
{
    struct front *front = error_calloc(1, sizeof *front, plan->call);
    struct queue_pairs *engines = front->engines;
    if (plan->direct)
        engines[ISOMEM_ACL_MTE] = (struct queue_pairs){1, {&instance->context}};
    else
        pairs_open(&engines[ISOMEM_ACL_MTE], 1, instance, (struct context_plan){.direct = true},
                   plan->call);
    pairs_open(&engines[ISOMEM_ACL_SDMA], sdma, instance, (struct context_plan){.qp_kind = QP_SDMA},
               plan->call);
    pairs_open(&engines[ISOMEM_ACL_UDMA], udma, instance,
               (struct context_plan){.networked = plan->networked, .qp_kind = QP_UDMA}, plan->call);
    instance->front = front;
    instance_at_close(instance, front_close);
}

int aclshmemx_init_attr(aclshmemx_bootstrap_t how, const aclshmemx_init_attr_t *attr)
{
    struct runtime_plan plan = {.call = CALL};
    struct settings settings;
    int status = attr_check(how, attr);
    if (!status)
        status = plan_meeting(&plan, how, attr, &settings);
    if (status)
        return error_report(CALL, status);

    data_op_engine_type_t engines = attr->option_attr.data_op_engine_type | ACLSHMEM_DATA_OP_MTE;
    struct qp_counts counts = counts_freeze();
    plan.heap_bytes = attr->local_mem_size;
    plan.direct = engines == ACLSHMEM_DATA_OP_MTE;
    plan.networked = engines & ACLSHMEM_DATA_OP_ROCE;
    plan.agreed[0] = (struct agreed_value){"data_op_engine_type, with MTE's bit,", engines};
    plan.agreed[1] = (struct agreed_value){"the count of SDMA QPs", counts.sdma};
    plan.agreed[2] = (struct agreed_value){"the count of UDMA QPs", counts.udma};
    plan.agreed[3] = (struct agreed_value){"the count of ROCE QPs", counts.roce};
    struct instance *instance;
    status = runtime_start(&plan, &instance);
    if (status) {
        counts_thaw(false);
        return status;
    }
    uint32_t udma = engines & ACLSHMEM_DATA_OP_UDMA ? counts.udma : 0;
    front_open(instance, &plan, engines & ACLSHMEM_DATA_OP_SDMA ? counts.sdma : 0,
               plan.networked ? (uint32_t)size_max(counts.roce, udma) : udma);
    return 0;
}

int aclshmem_finalize(void)
{
    runtime_leave(CALL);
    return 0;
}

void aclshmem_global_exit(int status) { ending_exit_all(status, CALL); }
