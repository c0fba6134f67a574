/* An instance is one PE's membership of one job. All state hangs off it; a process may hold
 * several. runtime/ starts and stops them. */
#pragma once

#include "base/call.h"
#include "base/error.h"
#include "base/mutex.h"
#include "core/failure.h"
#include "core/ops.h"
#include "local/engine.h"
#include "transport/transport.h"

#define INSTANCES_MAX 1024

struct instance;
struct team;

/* A stream of operations that is ordered and completed by itself: OpenSHMEM's context, and a queue
 * pair. */
struct context {
    const struct context_ops *ops;
    struct instance *instance;
    int npes;
    const int *pes; /* from the context's numbers to the job's; NULL if they are the same */
    const int
        *local_ranks; /* from the job's numbers to neighbours' ranks; negative: use the network */
    bool queues;      /* large non-blocking transfers go to the engine thread */
    struct ring ring;
    struct transport_context *network; /* NULL unless the job uses a network */
    struct team *team;                 /* NULL for the world */
    long options;
    void *tool; /* belongs to whoever replaced `ops` */
    LIST_ENTRY(context) entry, team_entry;
};

struct instance {
    _Atomic bool live;
    bool taken; /* from the beginning of its start to the end of its stop */
    int pe, npes;
    const struct instance_ops *ops;
    struct context context; /* the default one */
    struct space space;
    struct node node;
    struct engine engine;
    struct transport *transport; /* NULL unless the job uses a network */
    struct wait_policy policy;
    struct failure failure;
    struct bootstrap *bootstrap;
    struct membership *membership; /* NULL unless errors are returned */
    struct watch *watch;           /* NULL unless the membership could miss a neighbour's death */
    size_t heap_asked;             /* by its init; 0 if that left it to the settings */
    int *local_ranks;              /* by PE: its rank on this machine, or -1 */
    int *neighbours;               /* the other way: by local rank, the PE */
    int *no_local_ranks; /* all -1, for contexts that use the network even between neighbours */
    int *machines;       /* by PE: the first PE of its machine */
    int host_pes;        /* those on this host, whatever machines ISOMEM_NODE_SIZE pretends */
    struct mutex lock;
    LIST_HEAD(, context) contexts;
    int context_count;
    struct messages *messages;
    struct requests *requests;
    struct teams *teams;
    /* Moves requests and messages on while a thread waits. Returns true if any moved. */
    bool (*help)(struct instance *instance);
    void *tool;                /* belongs to whoever replaced `ops` */
    struct profiler *profiler; /* NULL unless the job is profiled or traced */
    struct gpu *gpu;           /* NULL until the program asks for one, and so are the next two */
    bool (*gpu_holds)(const struct gpu *gpu, const void *address);
    bool (*gpu_hides)(const struct gpu *gpu, const void *address); /* from the host */
    _Atomic int tasks; /* launched on streams and not finished */
    int inits;
    bool finalizing;         /* some thread is in a finalize */
    _Atomic bool is_leaving; /* that is the last, and the PE will start nothing more */
    _Atomic bool has_left;   /* alone, or all PEs have come that far; it needs none of them */
    bool may_leave;          /* a PE may go before the others; see message/farewell.h */
    bool outlives;           /* a PE that is lost counts as one that has left */
    _Atomic bool has_outlived, is_quitting; /* some PE has died; this one has tried to leave */
    bool by_launcher;
    bool finalize_at_exit;
    void *front;                                    /* belongs to the front that started it */
    void (*at_close[4])(struct instance *instance); /* at most one for each front */
    struct settings settings;
};

extern struct instance instances[INSTANCES_MAX];
extern _Atomic int instances_used; /* no later record has ever been taken */
extern struct instance *_Atomic instance_default;
extern THREAD_LOCAL struct instance *instance_chosen;

/* The one that this thread chose, or else the process's oldest, or NULL. */
static inline struct instance *instance_find(void)
{
    struct instance *chosen = instance_chosen;
    return chosen && atomic_load_explicit(&chosen->live, memory_order_relaxed) ? chosen
                                                                               : instance_default;
}

_Noreturn void instance_reject(const char *call) __attribute__((cold));

/* Ends the job if there is none. */
static inline struct instance *instance_current(const char *call)
{
    struct instance *instance = instance_find();
    if (UNLIKELY(!instance))
        instance_reject(call);
    return instance;
}

/* Returns a zeroed record, or NULL with an error text. */
struct instance *instance_reserve(void);

/* Makes it this thread's current one. */
void instance_publish(struct instance *instance);

/* Hides it from calls; the record stays taken until it is released. */
void instance_withdraw(struct instance *instance);
void instance_release(struct instance *instance);

/* A forked child is not a PE. */
void instance_forget_all(void);
bool instance_was_forked(void);
bool instance_has_existed(void);

/* Has `run` called once in the last finalize, when all work is complete and before contexts and
 * memory go. Asking again changes nothing. */
void instance_at_close(struct instance *instance, void (*run)(struct instance *instance));
void instance_run_at_close(struct instance *instance);

/* Frees a context or a team, unless a tool takes it over. */
void instance_free_handle(struct instance *instance, void *handle, const char *kind,
                          const char *call);

/* Sets up `policy`, once the node is joined. */
void instance_open_policy(struct instance *instance);

/* True if the PE has said farewell, is lost and outlived, or is a neighbour whose failure no hub
 * can tell of. `note` may be NULL. */
bool instance_pe_has_left(const struct instance *instance, int pe, uint64_t *note);

/* A wait may be for someone else than a PE that has left, so it gets this long to end. */
#define DEPARTURE_GRACE (300 * MILLISECOND)

/* True if a PE has exited without finalize. The second ends the job if a wait then lasts.
 * If that PE has only deferred its finalize, our last finalize goes on without it instead. */
bool instance_has_departure(const struct instance *instance);
void instance_judge_departure(struct instance *instance, int64_t since, int64_t now,
                              const char *call);

static inline struct wait instance_wait(struct instance *instance, const char *call)
{
    return wait_begin(&instance->policy, call);
}

/* 0 until the instance fails, and from then on the negative errno that all its calls give. */
static inline int instance_status(const struct instance *instance)
{
    return UNLIKELY(atomic_load_explicit(&instance->policy.status, memory_order_relaxed))
               ? failure_meet(instance)
               : 0;
}
