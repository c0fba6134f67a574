/* isomem's extensions to OpenSHMEM. Calls that return int give 0, or print the reason and give a
 * negative errno. docs/reference.md has the details. */
#ifndef ISOMEM_SHMEMX_H
#define ISOMEM_SHMEMX_H

#include <isomem/atomics.h>
#include <isomem/endpoint.h>
#include <isomem/reduction.h>
#include <shmem.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- Starting without a launcher, and several instances in one process ---- */

typedef struct {
    char bytes[512];
} shmemx_uniqueid_t;

/* A lost PE, a mismatched collective or a passed wait_timeout fails the instance, not the job. A
 * failure that the program never looks at is reported when it ends. */
#define SHMEMX_INIT_RETURN_ERRORS 1
/* With that flag, and an address, an id or handles: each PE leaves when it is done. */
#define SHMEMX_INIT_MAY_LEAVE 2
/* With both flags: a PE that is lost counts as having left, and the instance goes on. A send or a
 * receive whose PE has left gives -ESRCH, and fails nothing else. */
#define SHMEMX_INIT_OUTLIVE 4

/* Zero it, and then set what you need. */
typedef struct {
    int my_pe, n_pes;
    const char *address;         /* "tcp://HOST:PORT", where PE 0 listens */
    const shmemx_uniqueid_t *id; /* instead of an address */
    size_t heap_size;            /* in bytes; 0 for the default */
    double timeout;              /* seconds to wait for the other PEs; 0 for the default */
    uint64_t flags;              /* SHMEMX_INIT_ flags */
    double wait_timeout;         /* seconds that any later call may wait; 0 for no limit */
} shmemx_init_attr_t;

/* One process makes the id, and the program carries it to the others. */
int shmemx_get_uniqueid(shmemx_uniqueid_t *id);

/* An id that serves several machines. PE 0 will listen at `address`, "tcp://HOST:PORT". */
int shmemx_get_uniqueid_at(shmemx_uniqueid_t *id, const char *address);

/* Starts a new instance and makes it this thread's current one. shmem_finalize() stops it. */
int shmemx_init_attr(const shmemx_init_attr_t *attr);

/* All calls of a thread go to its current instance. NULL if there is none. */
shmemx_instance_t shmemx_instance_current(void);
void shmemx_instance_use(shmemx_instance_t instance);

/* ---- Failure as a result, for an instance with SHMEMX_INIT_RETURN_ERRORS ---- */

/* 0 until the current instance fails. From then on it is the error with which all calls that
 * communicate return at once: -ESRCH for a lost PE, -EPROTO for a mismatch, -ETIME, -EINTR, or
 * -ECONNABORTED if a PE dropped the instance. The text says what happened, and is empty before. */
int shmemx_instance_status(void);
const char *shmemx_instance_error_text(void);

/* The reason for this thread's last negative result, such as that of a failed init. */
const char *shmemx_error_text(void);

/* Returns how many PEs are known to be lost, and writes up to `room` of their numbers. */
int shmemx_instance_lost_pes(int *pes, int room);

/* Fails an instance with -EINTR, from any thread, so that its waits give up. The reason, unless
 * NULL, goes into every PE's text. */
int shmemx_instance_interrupt(shmemx_instance_t instance, const char *reason);

/* Drops the current instance, with its heap, teams and contexts, and waits for no other PE. */
int shmemx_instance_abort(void);

/* Drops it too, and starts a new one among the PEs that call this. They keep their order. They must
 * be a majority of the PEs that are not known to have ended, so at most one group goes on. A PE in
 * a minority gets -ENOLINK, and one that the others have left out gets -ETIME. */
int shmemx_instance_shrink(void);

/* The same, but the spares of `oshrun --spares` take the numbers of the PEs that are missing. Their
 * init returns as that PE. Where the spares run out, the job shrinks. */
int shmemx_instance_replace(void);

/* ---- Leaving before the others, for an instance with SHMEMX_INIT_MAY_LEAVE ---- */

/* Hands over what this PE has sent, and ends its part in the instance, which goes on for the
 * others. Here it fails with -ECONNABORTED, and shmemx_instance_abort() or shmem_finalize() then
 * drops it. After `timeout` seconds, unless that is 0, the call gives -EBUSY if a send or a
 * collective is still open, and otherwise -ETIME. These two print nothing, and the call may be
 * repeated. With SHMEMX_INIT_OUTLIVE it gives -EINPROGRESS if all is sent, and only the answer of
 * another machine is missing. A PE that then gives up and drops the instance fails no other. */
int shmemx_instance_leave(shmemx_instance_t instance, uint64_t note, double timeout);

/* The note of a PE that was lost, under SHMEMX_INIT_OUTLIVE. Its last messages may be missing. */
#define SHMEMX_NOTE_LOST UINT64_MAX

/* 1 if the PE has left, and then all its messages have arrived, and `note`, unless NULL, gets its
 * note. Otherwise 0. */
int shmemx_instance_has_left(shmemx_instance_t instance, int pe, uint64_t *note);

/* ---- Any change of membership ---- */

typedef struct {
    char bytes[512];
} shmemx_join_handle_t;

/* Makes a handle of this process, for one join. The program carries it to the other processes, and
 * keeps it from strangers, since it holds a key. It needs no instance. */
int shmemx_get_join_handle(shmemx_join_handle_t *handle);

/* Starts a new instance among the processes that give this same list, numbered in its order, and
 * makes it this thread's current one. Other instances stay as they are. `attr` may be NULL; its
 * my_pe, n_pes, address and id are not used. */
int shmemx_instance_join(const shmemx_join_handle_t *handles, int n_pes,
                         const shmemx_init_attr_t *attr);

/* ---- Data that outlives a PE ---- */

typedef struct {
    void *address; /* symmetric, or any other memory of the host */
    size_t size;   /* in bytes; the same on all PEs */
} shmemx_object_t;

#define SHMEMX_NO_PE (-1)

/* Collective, and a barrier. Each PE keeps a copy of its objects, and gives another to a partner,
 * which is on another machine if there is one. They replace the last save of that name, but only
 * once all PEs have theirs. The copies belong to the processes, and outlive the instance. */
int shmemx_checkpoint_save(const char *name, const shmemx_object_t *objects, size_t count);

/* Collective, and a barrier. Fills the objects with those that PE `pe` saved, by its number at that
 * time; SHMEMX_NO_PE asks for none. `n_pes`, unless NULL, gets how many PEs saved. All PEs get
 * -ENODATA if both copies of some PE are gone, and -ENOENT, in silence, if nothing was saved. */
int shmemx_checkpoint_restore(const char *name, const shmemx_object_t *objects, size_t count,
                              int pe, int *n_pes);

/* ---- Memory that follows need ---- */

/* For shmem_malloc_with_hints(): the object starts as zeros, and on each PE it costs only the pages
 * that are touched there. */
#define SHMEMX_MALLOC_SPARSE 0x10000L

/* Zeroes a range of one heap object on this PE alone, and gives its pages back to the system. */
int shmemx_heap_discard(void *ptr, size_t size);

/* Bytes of this PE's heap. */
typedef struct {
    size_t reserved;  /* its size */
    size_t allocated; /* in objects that are not yet freed */
    size_t committed; /* in pages that exist, as the kernel counts them */
    size_t peak;      /* the most that was ever committed */
} shmemx_heap_usage_t;

shmemx_heap_usage_t shmemx_heap_usage(void);

/* ---- Waits with a deadline ---- */

/* As the waits of the standard, for at most `timeout` seconds unless that is 0. They give -ETIME,
 * and print nothing, if the time runs out. `seen`, unless NULL, gets the last value either way. */
int shmemx_int_wait_until_timed(int *ivar, int cmp, int cmp_value, double timeout, int *seen);
int shmemx_long_wait_until_timed(long *ivar, int cmp, long cmp_value, double timeout, long *seen);
int shmemx_signal_wait_until_timed(uint64_t *sig_addr, int cmp, uint64_t cmp_value, double timeout,
                                   uint64_t *seen);

/* For an interpreter, which waits in short slices so that it can take signals. Until a call with a
 * NULL `file`, the table of waits shows this thread's waits as `call` at this line. With
 * `is_endless` they count as having no deadline. The strings must last until then. */
void shmemx_set_wait_site(const char *call, const char *file, int line, int is_endless);

/* ---- Streams and kernels ---- */

/* What is put on a stream runs in order, beside the host. On the stream NULL it runs at once. */
int shmemx_stream_create(shmemx_stream_t *stream);
int shmemx_stream_synchronize(shmemx_stream_t stream);
int shmemx_stream_destroy(shmemx_stream_t stream);

/* Runs kernel() as 1 to 1024 blocks, all at the same time. They share a copy of `size` bytes of
 * `args`; with a size of 0 they get the pointer itself. In a kernel every block makes each
 * collective call, and together they count as their PE. */
void shmemx_launch(shmemx_stream_t stream, int blocks, void (*kernel)(void *args), const void *args,
                   size_t size);

/* Host code counts as block 0 of 1. */
int shmemx_block_index(void);
int shmemx_block_count(void);
void shmemx_block_sync(void);

/* ---- Notifies ---- */

int shmemx_notify_create(shmemx_notify_t *notify);
void shmemx_notify_destroy(shmemx_notify_t notify);

/* Takes effect when the context's earlier operations are complete. Does not block. */
void shmemx_notify_record(shmemx_notify_t notify, shmem_ctx_t ctx);

/* Holds back the stream until one record, which it uses up. A timeout in seconds, unless 0, gives
 * -ETIME: from this call on the stream NULL, and otherwise from the next synchronize. */
int shmemx_notify_wait(shmemx_notify_t notify, double timeout, shmemx_stream_t stream);

/* ---- Reductions with the type and operator as values ---- */

int shmemx_reduce(shmem_team_t team, void *dest, const void *source, size_t nelems,
                  shmemx_type_t type, shmemx_op_t op);

/* `source` holds `nelems` for each PE. PE i gets the reduction of everyone's part i. */
int shmemx_reduce_scatter(shmem_team_t team, void *dest, const void *source, size_t nelems,
                          shmemx_type_t type, shmemx_op_t op);

/* ---- Collectives and messages on any memory ----
 *
 * These act on the team's instance, whichever is current. With `request` NULL a call blocks.
 * Otherwise it returns at once, the work goes on while the caller computes, and the buffers belong
 * to the library until the request is complete. A team's collectives run in the order started;
 * those of different teams, and messages, do not wait for each other. A mismatch or a bad argument
 * ends the job, or with SHMEMX_INIT_RETURN_ERRORS fails the instance. */

typedef struct shmemx_request *shmemx_request_t;

/* One PE's part of a buffer. A table has one for each PE of the team, and is copied by the call. */
typedef struct {
    size_t offset, count; /* in bytes; for a reduce-scatter, in elements */
} shmemx_part_t;

/* Makes a team of these PEs of `parent`, in this order. Only they call it, and it does not wait.
 * Teams of the same PEs pair up in the order made. shmem_team_destroy() waits only until the
 * collectives that the caller has started on it are complete. */
int shmemx_team_create(shmem_team_t parent, const int *pes, int n_pes, shmem_team_t *team);

/* Makes a team fail by itself: a mismatch, a message that is too long, a deadlock, or a wait of
 * more than `timeout` seconds then fails only this team, on all its members. With a timeout of 0,
 * the instance's holds. Each member calls this before it uses the team, and it does not wait. The
 * instance must return errors. */
int shmemx_team_isolate(shmem_team_t team, double timeout);

/* 0 until the team or its instance fails. From then on it is the error that all the team's calls
 * and requests give, and the text says what happened. The team can still be destroyed. */
int shmemx_team_status(shmem_team_t team);
const char *shmemx_team_error_text(shmem_team_t team);

/* Fails an isolated team with -EINTR, from any thread. The reason may be NULL. */
int shmemx_team_interrupt(shmem_team_t team, const char *reason);

/* Also completes the default context. */
int shmemx_team_barrier(shmem_team_t team, shmemx_request_t *request);

/* Only the root's `source` is read. It may be `dest`, which the root gets too. */
int shmemx_team_broadcast(shmem_team_t team, void *dest, const void *source, size_t bytes, int root,
                          shmemx_request_t *request);

/* Each PE's part has `bytes`, and they follow each other. Or `parts`, unless NULL, gives their
 * places, and `bytes` is not used; all PEs then pass the same counts. A PE's own part may be in
 * place. A buffer that only the root uses may be NULL elsewhere. */
int shmemx_team_gather(shmem_team_t team, void *dest, const void *source, size_t bytes,
                       const shmemx_part_t *parts, int root, shmemx_request_t *request);
int shmemx_team_allgather(shmem_team_t team, void *dest, const void *source, size_t bytes,
                          const shmemx_part_t *parts, shmemx_request_t *request);
int shmemx_team_scatter(shmem_team_t team, void *dest, const void *source, size_t bytes,
                        const shmemx_part_t *parts, int root, shmemx_request_t *request);

/* Both tables or neither. A PE's source_parts[j].count is PE j's dest_parts[].count for it. */
int shmemx_team_alltoall(shmem_team_t team, void *dest, const void *source, size_t bytes,
                         const shmemx_part_t *dest_parts, const shmemx_part_t *source_parts,
                         shmemx_request_t *request);

/* `dest` may be `source`; in a reduce-scatter, the PE's own part of it. */
int shmemx_team_reduce(shmem_team_t team, void *dest, const void *source, size_t nelems,
                       shmemx_type_t type, shmemx_op_t op, int root, shmemx_request_t *request);
int shmemx_team_allreduce(shmem_team_t team, void *dest, const void *source, size_t nelems,
                          shmemx_type_t type, shmemx_op_t op, shmemx_request_t *request);
int shmemx_team_reduce_scatter(shmem_team_t team, void *dest, const void *source, size_t nelems,
                               const shmemx_part_t *parts, shmemx_type_t type, shmemx_op_t op,
                               shmemx_request_t *request);

#define SHMEMX_ANY_PE (-1)

/* What a receive took. */
typedef struct {
    int pe; /* the sender, in the team */
    size_t bytes;
} shmemx_message_t;

/* A tag is 0 or more. Messages of one sender, team and tag arrive in order. A send may last until
 * its receive has started. A message longer than the receive's `bytes` is an error, -EMSGSIZE.
 * `message`, unless NULL, is filled in by the time that the receive is complete. */
int shmemx_team_send(shmem_team_t team, const void *source, size_t bytes, int pe, int tag,
                     shmemx_request_t *request);
int shmemx_team_recv(shmem_team_t team, void *dest, size_t bytes, int pe, int tag,
                     shmemx_message_t *message, shmemx_request_t *request);

/* While a request is under way, the test gives -EINPROGRESS, and the wait -ETIME after `timeout`
 * seconds unless that is 0; these print nothing, fail nothing, and leave `*request` as it is. Once
 * it is over they give 0 or the instance's status, free it and set `*request` to NULL. A call that
 * could not start leaves a request that gives its error, and need not be waited for. A NULL
 * request gives 0. Any thread may call them, one at a time for a request. A request whose instance
 * returned errors and is gone gives -ESTALE. */
int shmemx_request_test(shmemx_request_t *request);
int shmemx_request_wait(shmemx_request_t *request, double timeout);

/* ---- Calls in a stream's order. For any other, launch a kernel of one block. ---- */

void shmemx_putmem_on_stream(void *dest, const void *source, size_t nelems, int pe,
                             shmemx_stream_t stream);
void shmemx_getmem_on_stream(void *dest, const void *source, size_t nelems, int pe,
                             shmemx_stream_t stream);
void shmemx_putmem_signal_on_stream(void *dest, const void *source, size_t nelems,
                                    uint64_t *sig_addr, uint64_t signal, int sig_op, int pe,
                                    shmemx_stream_t stream);
void shmemx_signal_wait_until_on_stream(uint64_t *sig_addr, int cmp, uint64_t cmp_value,
                                        shmemx_stream_t stream);
void shmemx_barrier_all_on_stream(shmemx_stream_t stream);
void shmemx_team_sync_on_stream(shmem_team_t team, shmemx_stream_t stream);
void shmemx_broadcastmem_on_stream(shmem_team_t team, void *dest, const void *source, size_t nelems,
                                   int PE_root, shmemx_stream_t stream);
void shmemx_collectmem_on_stream(shmem_team_t team, void *dest, const void *source, size_t nelems,
                                 shmemx_stream_t stream);
void shmemx_fcollectmem_on_stream(shmem_team_t team, void *dest, const void *source, size_t nelems,
                                  shmemx_stream_t stream);
void shmemx_alltoallmem_on_stream(shmem_team_t team, void *dest, const void *source, size_t nelems,
                                  shmemx_stream_t stream);
void shmemx_reduce_on_stream(shmem_team_t team, void *dest, const void *source, size_t nelems,
                             shmemx_type_t type, shmemx_op_t op, shmemx_stream_t stream);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
