/* Contexts: creating them, finding the targets of their operations, ordering and completing them.
 */
#pragma once

#include "core/instance.h"

#define CONTEXTS_MAX 65536

/* The contexts of one team. The instance's lock guards it. */
LIST_HEAD(context_list, context);

struct context_plan {
    struct team *team; /* NULL for the world, and then the next three are ignored */
    const int *pes;
    int npes;
    struct context_list *team_contexts;
    long options;
    bool networked;     /* even between neighbours; the instance must have a network */
    bool direct;        /* the caller does every copy, even with an engine thread */
    bool shared_domain; /* the team descends from the shared team */

    /* These are only for a tool. */
    bool has_handle; /* the program names it in shmem_ctx_ calls */
    enum { QP_NONE, QP_SDMA, QP_UDMA } qp_kind;
    int qp_index;
};

void context_open_default(struct instance *instance, const struct context_plan *plan);

/* Returns NULL, with an error text, at the limit. */
struct context *context_create(struct instance *instance, const struct context_plan *plan);

/* These complete the contexts' work first. */
void context_destroy(struct context *context, const char *call);
void context_destroy_team(struct context_list *contexts, const char *call);
void context_destroy_all(struct instance *instance, const char *call);

void context_quiet_all(struct instance *instance, const char *call);

static inline struct context *context_default(const char *call)
{
    return &instance_current(call)->context;
}

_Noreturn void context_reject_pe(const struct context *context, int pe, const char *call)
    __attribute__((cold));

/* From the context's numbering to the job's. */
ALWAYS_INLINE int context_pe(const struct context *context, int pe, const char *call)
{
    if (UNLIKELY((unsigned)pe >= (unsigned)context->npes))
        context_reject_pe(context, pe, call);
    return UNLIKELY(context->pes) ? context->pes[pe] : pe;
}

/* These give 0, or the status of a failed instance. `job_pe` may be TRANSPORT_ALL_PES. */
int context_fence_direct(struct context *context, const char *call);
int context_quiet_direct(struct context *context, int job_pe, const char *call);

static inline int context_fence(struct context *context, const char *call)
{
    return context->ops->fence(context, call);
}

/* Ends a batch (RMA_MORE) that has no last operation. */
static inline int context_submit(struct context *context, const char *call)
{
    return context->ops->submit(context, call);
}

static inline int context_quiet(struct context *context, const char *call)
{
    return context->ops->quiet(context, TRANSPORT_ALL_PES, call);
}

static inline int context_quiet_pe(struct context *context, int pe, const char *call)
{
    if (UNLIKELY(instance_status(context->instance)))
        return context_quiet(context, call);
    return context->ops->quiet(context, context_pe(context, pe, call), call);
}

/* The other end of an operation. */
struct target {
    int pe;
    uint64_t symaddr;
    char *mapped;              /* NULL if it is reached through the network */
    struct doorbell *doorbell; /* likewise */
};

/* Ends the job unless the PE exists and the range is symmetric. */
ALWAYS_INLINE struct target context_target(const struct context *context, const void *address,
                                           size_t bytes, int pe, const char *role, const char *call)
{
    const struct instance *instance = context->instance;
    struct target target = {context_pe(context, pe, call),
                            space_symaddr(&instance->space, address, bytes), NULL, NULL};
    if (UNLIKELY(target.symaddr == SYMADDR_NONE))
        space_reject(&instance->space, address, bytes, role, call);
    int local_rank = context->local_ranks[target.pe];
    if (LIKELY(local_rank >= 0)) {
        target.mapped = space_at(&instance->space, target.symaddr, local_rank);
        target.doorbell = node_doorbell(&instance->node, local_rank);
    }
    return target;
}

/* Puts work behind the context's earlier work. */
void context_queue(struct context *context, const struct work_request *work, bool wake,
                   const char *call);

/* A pointer for loads and stores to a PE's copy of an object, or NULL if there is none. */
void *context_pointer(const struct instance *instance, const void *address, int pe);
