/* <shmemx.h>: calls in a stream's order. Each is a kernel of one block. */
#include "front/common/calls.h"
#include "kernel/stream.h"

#include <shmemx.h>

struct stream_call {
    struct collective what; /* also the buffers, size and name of a transfer */
    struct team *team;
    int pe;
    struct signal signal;
    int comparison;
};

static void enqueue(shmemx_stream_t stream, void (*run)(void *), struct stream_call call)
{
    stream_launch((struct stream *)stream, 1, run, &call, sizeof call, call.what.call);
}

/* What follows on the stream may count on the data having arrived. */
static void run_put(void *arguments)
{
    const struct stream_call *call = arguments;
    const struct collective *what = &call->what;
    struct context *context = context_default(what->call);
    if (call->signal.word)
        rma_put_signal(context, what->dest, what->source, what->count, &call->signal, call->pe,
                       RMA_BLOCKING, what->call);
    else
        rma_put(context, what->dest, what->source, what->count, call->pe, RMA_BLOCKING, what->call);
    context_quiet_pe(context, call->pe, what->call);
}

static void run_get(void *arguments)
{
    const struct stream_call *call = arguments;
    const struct collective *what = &call->what;
    rma_get(context_default(what->call), what->dest, what->source, what->count, call->pe,
            RMA_BLOCKING, what->call);
}

static void run_wait(void *arguments)
{
    const struct stream_call *call = arguments;
    call_signal_wait(call->signal.word, call->comparison, call->signal.value, call->what.call);
}

static void run_barrier(void *arguments)
{
    call_barrier_all(((const struct stream_call *)arguments)->what.call);
}

static void run_collective(void *arguments)
{
    const struct stream_call *call = arguments;
    if (call->what.step == STEP_SYNC)
        collective_sync(call->team, call->what.call);
    else
        collective_run(call->team, &call->what);
}

static struct collective on_bytes(enum step step, void *dest, const void *source, size_t bytes,
                                  const char *call)
{
    return (struct collective){
        step, call, dest, source, bytes, 1, .dest_stride = 1, .source_stride = 1};
}

static void enqueue_collective(shmemx_stream_t stream, shmem_team_t team, struct collective what)
{
    enqueue(stream, run_collective, (struct stream_call){what, .team = team_from(team, what.call)});
}

void shmemx_putmem_on_stream(void *dest, const void *source, size_t nelems, int pe,
                             shmemx_stream_t stream)
{
    enqueue(stream, run_put,
            (struct stream_call){on_bytes(0, dest, source, nelems, CALL), .pe = pe});
}

void shmemx_getmem_on_stream(void *dest, const void *source, size_t nelems, int pe,
                             shmemx_stream_t stream)
{
    enqueue(stream, run_get,
            (struct stream_call){on_bytes(0, dest, source, nelems, CALL), .pe = pe});
}

void shmemx_putmem_signal_on_stream(void *dest, const void *source, size_t nelems,
                                    uint64_t *sig_addr, uint64_t signal, int sig_op, int pe,
                                    shmemx_stream_t stream)
{
    if (!instance_status(instance_current(CALL)))
        context_target(context_default(CALL), sig_addr, sizeof *sig_addr, pe, "the signal", CALL);
    enqueue(stream, run_put,
            (struct stream_call){on_bytes(0, dest, source, nelems, CALL), .pe = pe,
                                 .signal = signal_from(sig_addr, signal, sig_op, CALL)});
}

void shmemx_signal_wait_until_on_stream(uint64_t *sig_addr, int cmp, uint64_t cmp_value,
                                        shmemx_stream_t stream)
{
    enqueue(stream, run_wait,
            (struct stream_call){
                .what.call = CALL, .signal = {sig_addr, cmp_value, false}, .comparison = cmp});
}

void shmemx_barrier_all_on_stream(shmemx_stream_t stream)
{
    enqueue(stream, run_barrier, (struct stream_call){.what.call = CALL});
}

void shmemx_team_sync_on_stream(shmem_team_t team, shmemx_stream_t stream)
{
    enqueue_collective(stream, team, (struct collective){STEP_SYNC, .call = CALL});
}

void shmemx_broadcastmem_on_stream(shmem_team_t team, void *dest, const void *source, size_t nelems,
                                   int PE_root, shmemx_stream_t stream)
{
    struct collective what = on_bytes(STEP_BROADCAST, dest, source, nelems, CALL);
    what.root = PE_root;
    enqueue_collective(stream, team, what);
}

void shmemx_collectmem_on_stream(shmem_team_t team, void *dest, const void *source, size_t nelems,
                                 shmemx_stream_t stream)
{
    enqueue_collective(stream, team, on_bytes(STEP_COLLECT, dest, source, nelems, CALL));
}

void shmemx_fcollectmem_on_stream(shmem_team_t team, void *dest, const void *source, size_t nelems,
                                  shmemx_stream_t stream)
{
    enqueue_collective(stream, team, on_bytes(STEP_FCOLLECT, dest, source, nelems, CALL));
}

void shmemx_alltoallmem_on_stream(shmem_team_t team, void *dest, const void *source, size_t nelems,
                                  shmemx_stream_t stream)
{
    enqueue_collective(stream, team, on_bytes(STEP_ALLTOALL, dest, source, nelems, CALL));
}

void shmemx_reduce_on_stream(shmem_team_t team, void *dest, const void *source, size_t nelems,
                             shmemx_type_t type, shmemx_op_t op, shmemx_stream_t stream)
{
    enqueue_collective(stream, team,
                       (struct collective){STEP_ALLREDUCE, CALL, dest, source, nelems,
                                           .type = (int)type, .op = (int)op});
}
