/* The tables through which the program's calls go. A tool that checks or profiles replaces entries
 * with its own, which look at a call and pass it on.
 *
 * Behind each entry is a function of the library, most with names that end in _direct. What the
 * library does on its own behalf within a call uses those, so a tool does not take it for the
 * program's. */
#pragma once

#include "base/atomic.h"
#include "base/copy.h"

struct collective;
struct context;
struct context_plan;
struct instance;
struct kernel;
struct message_call;
struct notify;
struct prepared;
struct queue;
struct request;
struct route_call;
struct routing;
struct shmemx_moe;
struct signal;
struct signature;
struct team;
struct transfer_call;
struct wait;
struct wait_until;

/* Each is described at its caller, in rma.h or context.h. */
struct context_ops {
    int (*put)(struct context *context, void *dest, const void *source, size_t bytes, int pe,
               unsigned flags, const char *call);
    int (*get)(struct context *context, void *dest, const void *source, size_t bytes, int pe,
               unsigned flags, const char *call);
    int (*put_strided)(struct context *context, void *dest, const void *source,
                       const struct strides *shape, int pe, const char *call);
    int (*get_strided)(struct context *context, void *dest, const void *source,
                       const struct strides *shape, int pe, const char *call);
    int (*put_signal)(struct context *context, void *dest, const void *source, size_t bytes,
                      const struct signal *signal, int pe, unsigned flags, const char *call);
    int (*atomic)(struct context *context, const void *word, const struct atomic_op *op,
                  void *fetched, int pe, unsigned flags, const char *call);
    int (*fence)(struct context *context, const char *call);
    int (*submit)(struct context *context, const char *call);
    int (*quiet)(struct context *context, int job_pe, const char *call);
};

extern const struct context_ops context_ops_direct;

struct instance_ops {
    ptrdiff_t (*wait_until)(struct instance *instance, const struct wait_until *until);
    int (*lock_set)(struct instance *instance, long *word, const char *call);
    int (*lock_test)(struct instance *instance, long *word, const char *call);
    int (*lock_clear)(struct instance *instance, long *word, const char *call);
    int (*team_meet)(struct team *team, const struct signature *signature, const char *call);
    int (*team_minimum)(struct team *team, int32_t *value, const char *call);
    int (*collective)(struct prepared *prepared);
    int (*collective_start)(struct team *team, const struct collective *what,
                            struct request **request);
    int (*message)(struct team *team, const struct message_call *what);
    int (*request_finish)(struct request **handle, int64_t timeout, const char *call);
    int (*experts_route)(struct shmemx_moe *moe, const struct route_call *what,
                         struct routing **routing, struct request **request);
    int (*experts_transfer)(struct routing *routing, const struct transfer_call *what,
                            struct request **request);
    int (*queue_push)(struct queue *queue, const char *items, size_t bytes, int pe,
                      const char *call);
    ptrdiff_t (*queue_pop)(struct queue *queue, char *items, size_t most, const char *call);
    int (*queue_flush)(struct queue *queue, const char *call);
    int (*queue_finish)(struct queue *queue, int64_t *sum, const char *call);
    void (*queue_handle)(struct queue *queue, const void *items, size_t bytes);
    void (*launch)(const struct kernel *kernel);
    int (*block_sync)(const char *call);
    void (*notify_record)(struct notify *notify, struct context *context, const char *call);

    /* The rest are events. They have no work of their own, and are NULL unless a tool listens. */

    /* The first may replace the context's table. */
    void (*context_opened)(struct context *context, const struct context_plan *plan);
    void (*context_closing)(struct context *context);
    /* Takes over a context, team or request that would be freed, since the program may still hold
     * its address as a handle. */
    void (*retire_handle)(struct instance *instance, void *handle, const char *kind,
                          const char *call);
    /* Comes before a context or a team is used. */
    void (*handle_used)(struct instance *instance, const void *handle, const char *call);
    /* Either block may be NULL. */
    void (*heap_changed)(struct instance *instance, const void *freed, const void *allocated,
                         size_t bytes, const char *call);
    /* A new block stands for the host's memory, and not the accelerator's. */
    void (*placed_on_host)(struct instance *instance, const void *block);
    /* The program copies within its own memory. */
    void (*copied)(struct instance *instance, void *dest, const void *source, size_t bytes,
                   const char *call);
    void (*ccu_launched)(struct instance *instance, const char *call);
    /* Stands in for small_run(), which otherwise only runs if `collective` is the direct one. */
    bool (*collective_small)(struct team *team, const struct collective *what);
    /* A queue's batch of items leaves for a PE of the job. The lock of messages is held. */
    void (*batch_left)(struct instance *instance, int pe, size_t bytes);
    /* What a thread did before a release comes before what follows a later acquire. */
    void (*release)(const void *object);
    void (*acquire)(const void *object);
    /* Comes before each sleep of a call that waits. */
    void (*sleeping)(struct instance *instance, struct wait *wait, int64_t now);
    /* Writes where the heap's object at `symaddr` was allocated or freed, for an error's text. */
    void (*describe_object)(struct instance *instance, uint64_t symaddr, char *text, size_t room);
    /* Appends what the tool knows of a PE's collective call to the text of a mismatch. */
    void (*describe_collective)(struct instance *instance, int pe,
                                const struct signature *signature, char *text, size_t room);
};

#define OPS_EVENT(ops, event, ...) (UNLIKELY((ops)->event) ? (ops)->event(__VA_ARGS__) : (void)0)
