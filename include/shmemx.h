/* isomem's extensions to OpenSHMEM. A call that fails prints the reason, and shmemx_error_text()
 * then has it too. Timeouts are in seconds. docs/reference.md leads to the manual for these
 * calls. */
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

/* ---- Starting without a launcher, and several instances in one process ----
 *
 * An instance is one running job: a set of PEs, with their heap and their teams. */

typedef struct {
    char bytes[512];
} shmemx_uniqueid_t;

/* A lost PE, a mismatched collective or a wait beyond wait_timeout fails the instance, and does
 * not end the job. A failure that the program never looks at is reported when it ends. */
#define SHMEMX_INIT_RETURN_ERRORS 1
/* Each PE may leave when it is done. This needs the flag above, and an address, an id or join
 * handles. */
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

/** Makes an id by which processes find each other.
 *
 * One process fills in `*id`, and the program carries its bytes to the others, which all pass it to
 * shmemx_init_attr(). The id of shmemx_get_uniqueid() serves one machine. That of
 * shmemx_get_uniqueid_at() serves several: PE 0 will listen at `address`, which has the form
 * "tcp://HOST:PORT".
 *
 * Returns 0, or a negative errno. */
int shmemx_get_uniqueid(shmemx_uniqueid_t *id);
int shmemx_get_uniqueid_at(shmemx_uniqueid_t *id, const char *address);

/** Starts a new instance.
 *
 * All `n_pes` processes call this, each with its own `my_pe`, and meet through the address or the
 * id in `attr`. With neither, the launcher or the settings say who the PEs are, as they do for
 * shmem_init(). The new instance becomes this thread's current one, and shmem_finalize() stops it.
 *
 * The flags are SHMEMX_INIT_RETURN_ERRORS, SHMEMX_INIT_MAY_LEAVE and SHMEMX_INIT_OUTLIVE.
 *
 * Returns 0, or a negative errno. */
int shmemx_init_attr(const shmemx_init_attr_t *attr);

/** Gives or chooses the instance that this thread uses.
 *
 * A process can be in several instances, and the calls of each thread go to its current one.
 * shmemx_instance_use() makes `instance` the current one. A thread that has chosen none uses the
 * oldest.
 *
 * Returns the current instance, or NULL if there is none. */
shmemx_instance_t shmemx_instance_current(void);
void shmemx_instance_use(shmemx_instance_t instance);

/* ---- Failure as a result ----
 *
 * Only an instance that was started with SHMEMX_INIT_RETURN_ERRORS outlives a failure, and only
 * such an instance can be interrupted, dropped or shrunk. docs/failures.md has the details. */

/** Tells whether the current instance has failed, and why.
 *
 * Once an instance has failed, all calls that communicate return at once with its status.
 * shmemx_instance_error_text() says what happened, and in which call.
 *
 * Returns 0 and an empty text until the first failure. From then on the status is one of these:
 *
 * - -ESRCH if a PE was lost.
 * - -EPROTO if PEs made different collective calls.
 * - -EINVAL or -EMSGSIZE if a collective or a message had a bad argument.
 * - -ETIME if a wait took longer than the instance's wait_timeout, or can never end.
 * - -EINTR if a PE interrupted the instance, or -ECONNABORTED if one dropped it.
 * - -ESTALE if a PE used a team or a context of an earlier instance. */
int shmemx_instance_status(void);
const char *shmemx_instance_error_text(void);

/** Says why a call failed.
 *
 * The call needs no instance, so it also explains an init that failed. If a call failed because
 * its instance has, ask shmemx_instance_error_text() instead.
 *
 * Returns the reason for this thread's last negative result. The text belongs to the library, and
 * the thread's next failure replaces it. */
const char *shmemx_error_text(void);

/** Lists the PEs that the current instance has lost.
 *
 * The call writes up to `room` of their numbers to `pes`. The list grows as more losses are
 * noticed.
 *
 * Returns how many PEs are known to be lost, which may be more than `room`. */
int shmemx_instance_lost_pes(int *pes, int room);

/** Fails an instance, so that its waits give up.
 *
 * `instance` fails with -EINTR on all its PEs. Any thread may call this, but no signal handler.
 * Unless `reason` is NULL, it goes into the error text of every PE.
 *
 * Returns 0, or a negative errno. */
int shmemx_instance_interrupt(shmemx_instance_t instance, const char *reason);

/** Drops the current instance without waiting for other PEs.
 *
 * The heap, teams and contexts of the instance go with it. On the other PEs it fails with
 * -ECONNABORTED, unless it has failed already.
 *
 * Returns 0, or a negative errno. */
int shmemx_instance_abort(void);

/** Starts a new instance among the PEs that survive.
 *
 * Both calls drop the current instance, and start a new one with an empty heap among the PEs that
 * make the call. These must be a majority of the PEs that are not known to have ended, so at most
 * one group goes on. The caller's other threads must have left isomem's calls.
 *
 * After shmemx_instance_shrink() the PEs keep their order, and are numbered from 0 again. In
 * shmemx_instance_replace() the spares of oshrun --spares take the numbers of the missing PEs, and
 * their init returns as that PE. Where the spares run out, the job shrinks.
 *
 * Returns 0, or a negative errno, after which the process has no instance. A PE in a minority gets
 * -ENOLINK, and one that the others have left out gets -ETIME. */
int shmemx_instance_shrink(void);
int shmemx_instance_replace(void);

/* ---- Leaving before the others ----
 *
 * These calls need an instance that was started with SHMEMX_INIT_MAY_LEAVE. */

/** Ends this PE's part in an instance that goes on for the others.
 *
 * The call hands over what this PE has sent, and gives the other PEs the number `note`, which they
 * read with shmemx_instance_has_left(). It waits for at most `timeout` seconds, or without limit
 * for 0. On this PE `instance` then fails with -ECONNABORTED, and shmemx_instance_abort() or
 * shmem_finalize() drops it.
 *
 * Returns 0, or a negative errno. If the time runs out, it is -EBUSY while a send or a collective
 * is still open, and otherwise -ETIME. These two print nothing, and the call may be repeated. With
 * SHMEMX_INIT_OUTLIVE it is -EINPROGRESS if all is sent, and only the answer of another machine is
 * missing. A PE that then gives up and drops the instance fails no other. */
int shmemx_instance_leave(shmemx_instance_t instance, uint64_t note, double timeout);

/* The note of a PE that was lost, under SHMEMX_INIT_OUTLIVE. Its last messages may be missing. */
#define SHMEMX_NOTE_LOST UINT64_MAX

/** Tells whether a PE has left an instance.
 *
 * Once PE `pe` has left `instance`, all its messages have arrived. Unless `note` is NULL, it then
 * gets the number which that PE gave to shmemx_instance_leave(), or SHMEMX_NOTE_LOST.
 *
 * Returns 1 if the PE has left, 0 if it has not, or a negative errno for a bad argument. */
int shmemx_instance_has_left(shmemx_instance_t instance, int pe, uint64_t *note);

/* ---- Any change of membership ---- */

typedef struct {
    char bytes[512];
} shmemx_join_handle_t;

/** Makes a handle by which other processes join with this one.
 *
 * The call fills in `*handle`, which serves one shmemx_instance_join(). The program carries its
 * bytes to the other processes, and keeps them from strangers, since they hold a key. The call
 * needs no instance.
 *
 * Returns 0, or a negative errno. */
int shmemx_get_join_handle(shmemx_join_handle_t *handle);

/** Starts a new instance among any set of processes.
 *
 * Each process gives the same `n_pes` `handles`, which come from shmemx_get_join_handle(), and is
 * numbered by the place of its own. The new instance becomes this thread's current one, and other
 * instances stay as they are. `attr` may be NULL. Its my_pe, n_pes, address and id are not used.
 *
 * Returns 0, or a negative errno. */
int shmemx_instance_join(const shmemx_join_handle_t *handles, int n_pes,
                         const shmemx_init_attr_t *attr);

/* ---- Data that outlives a PE ---- */

typedef struct {
    void *address; /* symmetric, or any other memory of the host */
    size_t size;   /* in bytes; the same on all PEs */
} shmemx_object_t;

#define SHMEMX_NO_PE (-1)

/** Saves data so that it survives the loss of a PE.
 *
 * All PEs call this, and it acts as a barrier. Each PE keeps a copy of its `count` `objects`, and
 * gives another to a partner, which is on another machine if there is one. The copies replace the
 * last save under `name`, but only once all PEs have theirs. They belong to the processes, and
 * outlive the instance. A name has up to 255 bytes.
 *
 * Returns 0, or a negative errno. */
int shmemx_checkpoint_save(const char *name, const shmemx_object_t *objects, size_t count);

/** Fetches data that a PE has saved.
 *
 * All PEs call this, and it acts as a barrier. It fills the `count` `objects` with those that PE
 * `pe` saved under `name`, by its number at that time. A PE that wants nothing gives SHMEMX_NO_PE.
 * Unless `n_pes` is NULL, it gets how many PEs saved.
 *
 * Returns 0, or a negative errno. All PEs get -ENODATA if both copies of some PE's data are gone.
 * They get -ENOENT, which prints nothing, if nothing was saved. */
int shmemx_checkpoint_restore(const char *name, const shmemx_object_t *objects, size_t count,
                              int pe, int *n_pes);

/* ---- Memory that follows need ---- */

/* For shmem_malloc_with_hints(): the object starts as zeros, and on each PE it costs only the pages
 * that are touched there. */
#define SHMEMX_MALLOC_SPARSE 0x10000L

/** Gives a part of the heap back to the system.
 *
 * The `size` bytes at `ptr`, which lie in one object of the heap, become zeros on this PE alone,
 * and their pages are freed. The object stays allocated. This suits objects that were made with
 * SHMEMX_MALLOC_SPARSE.
 *
 * Returns 0, or a negative errno. */
int shmemx_heap_discard(void *ptr, size_t size);

/* Bytes of this PE's heap. */
typedef struct {
    size_t reserved;  /* its size */
    size_t allocated; /* in objects that are not yet freed */
    size_t committed; /* in pages that exist, as the kernel counts them */
    size_t peak;      /* the most that was ever committed */
} shmemx_heap_usage_t;

/** Tells how much of this PE's heap is in use.
 *
 * The call does not communicate.
 *
 * Returns the figures of the current instance, in bytes. */
shmemx_heap_usage_t shmemx_heap_usage(void);

/* ---- Waits with a deadline ---- */

/** Waits for a word, but only until a deadline.
 *
 * As in shmem_wait_until(), the caller waits until its symmetric word `*ivar` or `*sig_addr`
 * compares with `cmp_value` as `cmp` says. It waits for at most `timeout` seconds, or without limit
 * for 0. Unless `seen` is NULL, it gets the last value that was read, whatever the result.
 *
 * Returns 0, or the status of an instance that has failed. If the time runs out it returns -ETIME,
 * which prints nothing and fails nothing. */
int shmemx_int_wait_until_timed(int *ivar, int cmp, int cmp_value, double timeout, int *seen);
int shmemx_long_wait_until_timed(long *ivar, int cmp, long cmp_value, double timeout, long *seen);
int shmemx_signal_wait_until_timed(uint64_t *sig_addr, int cmp, uint64_t cmp_value, double timeout,
                                   uint64_t *seen);

/** Names the line of a script for which this thread waits.
 *
 * This is for an interpreter, which waits in short slices so that it can take signals. Until a call
 * with a NULL `file`, reports show this thread's waits as the call `call` at line `line` of `file`.
 * If `is_endless` is not 0, the waits count as having no deadline. The strings must last until
 * then. */
void shmemx_set_wait_site(const char *call, const char *file, int line, int is_endless);

/* ---- Streams and kernels ---- */

/** Makes a stream, waits for it, and frees it.
 *
 * The kernels and calls that are put on a stream run in order, beside the host's code. What is put
 * on the stream NULL runs at once.
 *
 * shmemx_stream_create() sets `*stream` to a new stream, and may be called before init.
 * shmemx_stream_synchronize() waits for all the work that was put on `stream`.
 * shmemx_stream_destroy() waits likewise, and then frees the stream.
 *
 * Returns 0, or a negative errno. A synchronize gives -ETIME if a shmemx_notify_wait() on the
 * stream ran out of time. */
int shmemx_stream_create(shmemx_stream_t *stream);
int shmemx_stream_synchronize(shmemx_stream_t stream);
int shmemx_stream_destroy(shmemx_stream_t stream);

/** Runs a function as a kernel of several blocks.
 *
 * The call puts `kernel` on `stream`, where it runs as 1 to 1024 `blocks`, all at the same time.
 * They share a copy of the `size` bytes at `args`. With a size of 0 they get the pointer itself. In
 * a kernel every block makes each collective call, and together they count as their PE. */
void shmemx_launch(shmemx_stream_t stream, int blocks, void (*kernel)(void *args), const void *args,
                   size_t size);

/** Tells a block its place in a kernel, and waits for the other blocks.
 *
 * shmemx_block_sync() is a barrier among the blocks of this launch, on this PE alone. Host code
 * counts as block 0 of 1.
 *
 * Returns the caller's number, counted from 0, from shmemx_block_index(), and the number of blocks
 * from shmemx_block_count(). */
int shmemx_block_index(void);
int shmemx_block_count(void);
void shmemx_block_sync(void);

/* ---- Notifies ---- */

/** Makes and frees a notify.
 *
 * A notify lets a stream wait for transfers that were issued elsewhere in the same process.
 * shmemx_notify_create() sets `*notify` to a new one. shmemx_notify_destroy() frees one on which no
 * record or wait is under way.
 *
 * Returns 0, or a negative errno. */
int shmemx_notify_create(shmemx_notify_t *notify);
void shmemx_notify_destroy(shmemx_notify_t notify);

/** Records a notify once a context's operations are complete.
 *
 * The call returns at once. When the operations that were issued on `ctx` before it are complete,
 * `notify` gets one record, which lets one shmemx_notify_wait() go on. */
void shmemx_notify_record(shmemx_notify_t notify, shmem_ctx_t ctx);

/** Holds back a stream until a notify is recorded.
 *
 * `stream` waits for one record of `notify`, and uses it up. It waits for at most `timeout`
 * seconds, or without limit for 0.
 *
 * Returns 0, or a negative errno. If the time runs out, -ETIME comes from this call on the stream
 * NULL, and otherwise from the stream's next synchronize. */
int shmemx_notify_wait(shmemx_notify_t notify, double timeout, shmemx_stream_t stream);

/* ---- Reductions with the type and operator as values ---- */

/** Combines symmetric arrays whose type and operator are chosen at run time.
 *
 * All members of `team` make these calls, which block. `dest` and `source` are symmetric, and hold
 * elements of `type`, which are combined by `op`.
 *
 * shmemx_reduce() gives every member the combination of all members' `nelems` elements, and `dest`
 * may be `source`. In shmemx_reduce_scatter(), `source` has a part of `nelems` elements for each
 * member, and member i gets the combination of everyone's part i. Its buffers must not overlap.
 *
 * Returns 0, or a negative errno. */
int shmemx_reduce(shmem_team_t team, void *dest, const void *source, size_t nelems,
                  shmemx_type_t type, shmemx_op_t op);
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

/** Makes a team from a list of PEs.
 *
 * `pes` has the numbers in `parent` of the `n_pes` members, in the order that they will have in the
 * new team, which is written to `*team`. Only these PEs make the call, and it does not wait. If the
 * same PEs make several teams, they must all make them in the same order. For such a team,
 * shmem_team_destroy() waits only until the collectives that the caller has started on it are
 * complete.
 *
 * Returns 0, or a negative errno. */
int shmemx_team_create(shmem_team_t parent, const int *pes, int n_pes, shmem_team_t *team);

/** Lets a team fail without failing its instance.
 *
 * After this call a mismatch, a message that is too long, a deadlock, or a wait of more than
 * `timeout` seconds fails only `team`, on all its members. With a timeout of 0, that of the
 * instance applies. Each member makes the call before it uses the team, and it does not wait. The
 * instance must have SHMEMX_INIT_RETURN_ERRORS.
 *
 * Returns 0, or a negative errno. */
int shmemx_team_isolate(shmem_team_t team, double timeout);

/** Tells whether a team has failed, and why.
 *
 * A team fails with its instance, or by itself after shmemx_team_isolate(). It can then still be
 * destroyed.
 *
 * Returns 0 until `team` fails, and from then on the negative errno that all its calls and requests
 * give. shmemx_team_error_text() returns a text that says what happened. */
int shmemx_team_status(shmem_team_t team);
const char *shmemx_team_error_text(shmem_team_t team);

/** Fails an isolated team, so that its waits give up.
 *
 * `team` fails with -EINTR on all its members. Any thread may call this. Unless `reason` is NULL,
 * it goes into the team's error text.
 *
 * Returns 0, or a negative errno. */
int shmemx_team_interrupt(shmem_team_t team, const char *reason);

/** Waits for all members of a team.
 *
 * The call completes the operations of the default context, and is over when all members of `team`
 * have made it.
 *
 * Returns 0, or a negative errno. */
int shmemx_team_barrier(shmem_team_t team, shmemx_request_t *request);

/** Copies a buffer from one member of a team to all.
 *
 * The `bytes` at `source` on the member `root` are copied to `dest` on every member of `team`, the
 * root included. Only the root's `source` is read, and it may be `dest`.
 *
 * Returns 0, or a negative errno. */
int shmemx_team_broadcast(shmem_team_t team, void *dest, const void *source, size_t bytes, int root,
                          shmemx_request_t *request);

/** Collects one part from each member of a team, or deals one out to each.
 *
 * A gather copies each member's `source` into its part of `dest` on the member `root`, and an
 * allgather does so on every member of `team`. A scatter copies each part of the root's `source` to
 * that member's `dest`.
 *
 * If `parts` is NULL, each part has `bytes`, and they follow each other in the team's order.
 * Otherwise `parts` gives the place and size of each, and `bytes` is not used. All members then
 * pass the same counts.
 *
 * The smaller buffer may be the member's own part of the larger. A buffer that only the root uses
 * may be NULL on the other members.
 *
 * Returns 0, or a negative errno. */
int shmemx_team_gather(shmem_team_t team, void *dest, const void *source, size_t bytes,
                       const shmemx_part_t *parts, int root, shmemx_request_t *request);
int shmemx_team_allgather(shmem_team_t team, void *dest, const void *source, size_t bytes,
                          const shmemx_part_t *parts, shmemx_request_t *request);
int shmemx_team_scatter(shmem_team_t team, void *dest, const void *source, size_t bytes,
                        const shmemx_part_t *parts, int root, shmemx_request_t *request);

/** Sends a part of a buffer from each member of a team to each.
 *
 * Part j of member i's `source` becomes part i of member j's `dest`. The two buffers must not
 * overlap.
 *
 * If both tables are NULL, each part has `bytes`, and they follow each other in the order of
 * `team`. For parts of different sizes, as in MPI's alltoallv, give both tables: `source_parts` for
 * what the caller sends, and `dest_parts` for what it receives. The count that member i sends to
 * member j must be the count that j expects from i.
 *
 * Returns 0, or a negative errno. */
int shmemx_team_alltoall(shmem_team_t team, void *dest, const void *source, size_t bytes,
                         const shmemx_part_t *dest_parts, const shmemx_part_t *source_parts,
                         shmemx_request_t *request);

/** Combines the arrays of all members of a team.
 *
 * Each member of `team` gives an array of `type` at `source`, and the arrays are combined element
 * by element with `op`. A reduce gives the `nelems` results to the member `root`, in `dest`. An
 * allreduce gives the same bits to every member. In both, `dest` may be `source`.
 *
 * In a reduce-scatter, `source` has a part for each member, and member i gets the combination of
 * everyone's part i. Each part has `nelems` elements, unless `parts` gives their places and counts.
 * `dest` may be the member's own part of `source`.
 *
 * Returns 0, or a negative errno. */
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

/** Sends a message to a member of a team, or receives one.
 *
 * shmemx_team_send() sends the `bytes` at `source` to the member `pe` of `team`, with a `tag` of 0
 * or more. It may last until the matching receive has started.
 *
 * shmemx_team_recv() takes a message with that `tag` from the member `pe`, or from any member with
 * SHMEMX_ANY_PE, into the `bytes` at `dest`. The message may be shorter. Unless `message` is NULL,
 * it has the sender and the length by the time that the receive is complete. Messages of one
 * sender, team and tag arrive in order.
 *
 * Returns 0, or a negative errno. A message that is longer than its receive is the error
 * -EMSGSIZE. */
int shmemx_team_send(shmem_team_t team, const void *source, size_t bytes, int pe, int tag,
                     shmemx_request_t *request);
int shmemx_team_recv(shmem_team_t team, void *dest, size_t bytes, int pe, int tag,
                     shmemx_message_t *message, shmemx_request_t *request);

/** Finds out whether a request is over, or waits for it.
 *
 * shmemx_request_test() does not wait. shmemx_request_wait() waits for at most `timeout` seconds,
 * or without limit for 0. Once the request is over, either call frees it and sets `*request` to
 * NULL. Any thread may make these calls, but only one at a time for a request.
 *
 * A call that could not start leaves a request that gives its error, and need not be waited for.
 *
 * Returns 0 if the request has succeeded or is NULL, and its negative errno if it has failed. While
 * it is under way, the test gives -EINPROGRESS and the wait -ETIME. These two print nothing, fail
 * nothing, and leave `*request` as it is. A request whose instance returned errors and is gone
 * gives -ESTALE. */
int shmemx_request_test(shmemx_request_t *request);
int shmemx_request_wait(shmemx_request_t *request, double timeout);

/* ---- Calls in a stream's order ----
 *
 * These calls put their work on `stream` and return, or with the stream NULL do it at once. To put
 * any other call on a stream, launch a kernel of one block. */

/** Puts a transfer or a wait on a stream.
 *
 * When `stream` reaches it, each call does what shmem_putmem(), shmem_getmem(), shmem_put_signal()
 * or shmem_signal_wait_until() does with the same arguments. `nelems` counts bytes. A put is
 * complete before the stream goes on. The buffers must last until then. */
void shmemx_putmem_on_stream(void *dest, const void *source, size_t nelems, int pe,
                             shmemx_stream_t stream);
void shmemx_getmem_on_stream(void *dest, const void *source, size_t nelems, int pe,
                             shmemx_stream_t stream);
void shmemx_putmem_signal_on_stream(void *dest, const void *source, size_t nelems,
                                    uint64_t *sig_addr, uint64_t signal, int sig_op, int pe,
                                    shmemx_stream_t stream);
void shmemx_signal_wait_until_on_stream(uint64_t *sig_addr, int cmp, uint64_t cmp_value,
                                        shmemx_stream_t stream);

/** Puts a collective on a stream.
 *
 * When `stream` reaches it, each call does what shmem_barrier_all(), shmem_team_sync(),
 * shmem_broadcast(), shmem_collect(), shmem_fcollect(), shmem_alltoall() or shmemx_reduce() does
 * with the same arguments. `nelems` counts bytes, except in the reduction. The buffers are
 * symmetric, and must last until the stream has gone on. */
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
