/* <shmemx.h>: streams, kernels and notifies. */
#include "core/block.h"
#include "front/common/calls.h"
#include "kernel/notify.h"

#include <errno.h>
#include <shmemx.h>
#include <stdlib.h>

int shmemx_stream_create(shmemx_stream_t *stream) { return call_stream_create(stream, CALL); }

int shmemx_stream_synchronize(shmemx_stream_t stream)
{
    return call_result(stream_synchronize((struct stream *)stream, CALL));
}
int shmemx_stream_destroy(shmemx_stream_t stream)
{
    return call_result(stream_destroy((struct stream *)stream, CALL));
}

void shmemx_launch(shmemx_stream_t stream, int blocks, void (*kernel)(void *args), const void *args,
                   size_t size)
{
    stream_launch((struct stream *)stream, blocks, kernel, args, size, CALL);
}

int shmemx_block_index(void) { return block_index(); }
int shmemx_block_count(void) { return block_current ? block_current->grid->blocks : 1; }
void shmemx_block_sync(void) { block_sync(CALL); }

int shmemx_notify_create(shmemx_notify_t *notify)
{
    if (!notify)
        return error_report(CALL, error_set(EINVAL, "notify is a null pointer"));
    *notify = error_calloc(1, sizeof(struct notify), CALL);
    return 0;
}

void shmemx_notify_destroy(shmemx_notify_t notify) { free(notify); }

void shmemx_notify_record(shmemx_notify_t notify, shmem_ctx_t ctx)
{
    notify_record(notify_from(notify, CALL), context_from(ctx, CALL), CALL);
}

int shmemx_notify_wait(shmemx_notify_t notify, double timeout, shmemx_stream_t stream)
{
    return call_result(notify_wait(notify_from(notify, CALL), (struct stream *)stream,
                                   timeout_from(timeout, CALL), CALL));
}
