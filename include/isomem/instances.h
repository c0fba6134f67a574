/* Instances, their failures and their changes of membership. <shmemx.h> includes them. */
#ifndef ISOMEM_INSTANCES_H
#define ISOMEM_INSTANCES_H

#include <isomem/handles.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/** @defgroup instances Starting without a launcher, and several instances in one process
 *
 * An instance is one running job: a set of PEs, with their heap and their teams.
 *
 * @copydetails shmemx.h */

/** @brief An id by which processes find each other.
 * @ingroup shmemx_get_uniqueid */
typedef struct {
    char bytes[512]; /**< The library's own. Copy them whole. */
} shmemx_uniqueid_t;

/** A lost PE, a mismatched collective or a wait beyond wait_timeout fails the instance, and does
 * not end the job. A failure that the program never looks at is reported when it ends.
 * @ingroup shmemx_init_attr */
#define SHMEMX_INIT_RETURN_ERRORS 1
/** Each PE may leave when it is done. This needs SHMEMX_INIT_RETURN_ERRORS, and an address, an id
 * or join handles.
 * @ingroup shmemx_init_attr */
#define SHMEMX_INIT_MAY_LEAVE 2
/** With the other two flags, a PE that is lost counts as having left, and the instance goes on. A
 * send or a receive whose PE has left gives -ESRCH, and fails nothing else.
 * @ingroup shmemx_init_attr */
#define SHMEMX_INIT_OUTLIVE 4

/** @brief How an instance starts.
 *
 * Zero it, and then set what you need.
 * @ingroup shmemx_init_attr shmemx_instance_join */
typedef struct {
    /** The caller's number in the new instance, counted from 0. */
    int my_pe;
    /** The number of PEs in the new instance. */
    int n_pes;
    /** Where PE 0 listens for the others, as `tcp://HOST:PORT`. */
    const char *address;
    /** An id from shmemx_get_uniqueid(), to meet by in place of an address. */
    const shmemx_uniqueid_t *id;
    /** The bytes of each PE's heap. With 0, the setting SHMEM_SYMMETRIC_SIZE applies. */
    size_t heap_size;
    /** The seconds to wait for the other PEs. With 0, the setting ISOMEM_INIT_TIMEOUT applies. */
    double timeout;
    /** 0, or a sum of the SHMEMX_INIT_ flags that shmemx_init_attr() describes. */
    uint64_t flags;
    /** The seconds that any later call may wait, or 0 for no limit. */
    double wait_timeout;
} shmemx_init_attr_t;

/** @defgroup shmemx_get_uniqueid Makes an id by which processes find each other
 *
 * One process fills in `*id`, and the program carries its bytes to the others, which all pass it to
 * shmemx_init_attr(). The id of shmemx_get_uniqueid() serves one machine. That of
 * shmemx_get_uniqueid_at() serves several: PE 0 will listen at `address`, which has the form
 * `tcp://HOST:PORT`.
 *
 * @return 0, or a negative errno.
 * @topic{instances}
 * @{ */
int shmemx_get_uniqueid(shmemx_uniqueid_t *id);
int shmemx_get_uniqueid_at(shmemx_uniqueid_t *id, const char *address);
/** @} */

/** @defgroup shmemx_init_attr Starts a new instance
 *
 * All `n_pes` processes call this, each with its own `my_pe`, and meet through the address or the
 * id in `attr`. With neither, the launcher or the settings say who the PEs are, as they do for
 * shmem_init(). The new instance becomes this thread's current one, and shmem_finalize() stops it.
 *
 * The flags are SHMEMX_INIT_RETURN_ERRORS, SHMEMX_INIT_MAY_LEAVE and SHMEMX_INIT_OUTLIVE.
 *
 * @return 0, or a negative errno.
 * @topic{instances}
 * @{ */
int shmemx_init_attr(const shmemx_init_attr_t *attr);
/** @} */

/** @defgroup shmemx_instance_current Gives or chooses the instance that this thread uses
 *
 * A process can be in several instances, and the calls of each thread go to its current one.
 * shmemx_instance_use() makes `instance` the current one. A thread that has chosen none uses the
 * oldest.
 *
 * @return The current instance, or NULL if there is none.
 * @topic{instances}
 * @{ */
shmemx_instance_t shmemx_instance_current(void);
void shmemx_instance_use(shmemx_instance_t instance);
/** @} */

/** @defgroup failures Failure as a result
 *
 * Only an instance that was started with SHMEMX_INIT_RETURN_ERRORS outlives a failure, and only
 * such an instance can be interrupted, dropped or shrunk. docs/failures.md has the details.
 *
 * @copydetails shmemx.h */

/** @defgroup shmemx_instance_status Tells whether the current instance has failed, and why
 *
 * Once an instance has failed, all calls that communicate return at once with its status.
 * shmemx_instance_error_text() says what happened, and in which call.
 *
 * @return 0 and an empty text until the first failure. From then on the status is one of these:
 *
 * - -ESRCH if a PE was lost.
 * - -EPROTO if PEs made different collective calls.
 * - -EINVAL or -EMSGSIZE if a collective or a message had a bad argument.
 * - -ETIME if a wait took longer than the instance's wait_timeout, or can never end.
 * - -EINTR if a PE interrupted the instance, or -ECONNABORTED if one dropped it.
 * - -ESTALE if a PE used a team or a context of an earlier instance.
 * @topic{failures}
 * @{ */
int shmemx_instance_status(void);
const char *shmemx_instance_error_text(void);
/** @} */

/** @defgroup shmemx_error_text Says why a call failed
 *
 * The call needs no instance, so it also explains an init that failed. If a call failed because
 * its instance has, ask shmemx_instance_error_text() instead.
 *
 * @return The reason for this thread's last negative result. The text belongs to the library, and
 * the thread's next failure replaces it.
 * @topic{failures}
 * @{ */
const char *shmemx_error_text(void);
/** @} */

/** @defgroup shmemx_instance_lost_pes Lists the PEs that the current instance has lost
 *
 * The call writes up to `room` of their numbers to `pes`. The list grows as more losses are
 * noticed.
 *
 * @return How many PEs are known to be lost, which may be more than `room`.
 * @topic{failures}
 * @{ */
int shmemx_instance_lost_pes(int *pes, int room);
/** @} */

/** @defgroup shmemx_instance_interrupt Fails an instance, so that its waits give up
 *
 * `instance` fails with -EINTR on all its PEs. Any thread may call this, but no signal handler.
 * Unless `reason` is NULL, it goes into the error text of every PE.
 *
 * @return 0, or a negative errno.
 * @topic{failures}
 * @{ */
int shmemx_instance_interrupt(shmemx_instance_t instance, const char *reason);
/** @} */

/** @defgroup shmemx_instance_abort Drops the current instance without waiting for other PEs
 *
 * The heap, teams and contexts of the instance go with it. On the other PEs it fails with
 * -ECONNABORTED, unless it has failed already.
 *
 * @return 0, or a negative errno.
 * @topic{failures}
 * @{ */
int shmemx_instance_abort(void);
/** @} */

/** @defgroup shmemx_instance_shrink Starts a new instance among the PEs that survive
 *
 * Both calls drop the current instance, and start a new one with an empty heap among the PEs that
 * make the call. These must be a majority of the PEs that are not known to have ended, so at most
 * one group goes on. The caller's other threads must have left isomem's calls.
 *
 * After shmemx_instance_shrink() the PEs keep their order, and are numbered from 0 again. In
 * shmemx_instance_replace() the spares of oshrun --spares take the numbers of the missing PEs, and
 * their init returns as that PE. Where the spares run out, the job shrinks.
 *
 * @return 0, or a negative errno, after which the process has no instance. A PE in a minority gets
 * -ENOLINK, one that the others have left out gets -ETIME, and one that has left gets -EINVAL.
 * @topic{failures}
 * @{ */
int shmemx_instance_shrink(void);
int shmemx_instance_replace(void);
/** @} */

/** @defgroup leaving Leaving before the others
 *
 * These calls need an instance that was started with SHMEMX_INIT_MAY_LEAVE.
 *
 * @copydetails shmemx.h */

/** @defgroup shmemx_instance_leave Ends this PE's part in an instance that goes on for the others
 *
 * The call hands over what this PE has sent, and gives the other PEs the number `note`, which they
 * read with shmemx_instance_has_left(). It waits for at most `timeout` seconds, or without limit
 * for 0. On this PE `instance` then fails with -ECONNABORTED, unless another failure comes at the
 * same moment, and shmemx_instance_abort() or shmem_finalize() drops it.
 *
 * @return 0, or a negative errno. If the time runs out, it is -EBUSY while a send or a collective
 * is still open, and otherwise -ETIME. These two print nothing, and the call may be repeated. With
 * SHMEMX_INIT_OUTLIVE it is -EINPROGRESS if all is sent, and only the answer of another machine is
 * missing. A PE that then gives up and drops the instance fails no other.
 * @topic{leaving}
 * @{ */
int shmemx_instance_leave(shmemx_instance_t instance, uint64_t note, double timeout);
/** @} */

/** The note of a PE that was lost, under SHMEMX_INIT_OUTLIVE. Its last messages may be missing.
 * @ingroup shmemx_instance_has_left */
#define SHMEMX_NOTE_LOST UINT64_MAX

/** @defgroup shmemx_instance_has_left Tells whether a PE has left an instance
 *
 * Once PE `pe` has left `instance`, all its messages have arrived. Unless `note` is NULL, it then
 * gets the number which that PE gave to shmemx_instance_leave(), or SHMEMX_NOTE_LOST.
 *
 * @return 1 if the PE has left, 0 if it has not, or a negative errno for a bad argument.
 * @topic{leaving}
 * @{ */
int shmemx_instance_has_left(shmemx_instance_t instance, int pe, uint64_t *note);
/** @} */

/** @defgroup joining Any change of membership
 * @copydetails shmemx.h */

/** @brief A handle by which other processes join with this one.
 * @ingroup shmemx_get_join_handle */
typedef struct {
    char bytes[512]; /**< The library's own. Copy them whole. */
} shmemx_join_handle_t;

/** @defgroup shmemx_get_join_handle Makes a handle by which other processes join with this one
 *
 * The call fills in `*handle`, which serves one shmemx_instance_join(). The program carries its
 * bytes to the other processes, and keeps them from strangers, since they hold a key. The call
 * needs no instance.
 *
 * @return 0, or a negative errno.
 * @topic{joining}
 * @{ */
int shmemx_get_join_handle(shmemx_join_handle_t *handle);
/** @} */

/** @defgroup shmemx_instance_join Starts a new instance among any set of processes
 *
 * Each process gives the same `n_pes` `handles`, which come from shmemx_get_join_handle(), and is
 * numbered by the place of its own. The new instance becomes this thread's current one, and other
 * instances stay as they are. `attr` may be NULL. Its my_pe, n_pes, address and id are not used.
 *
 * @return 0, or a negative errno.
 * @topic{joining}
 * @{ */
int shmemx_instance_join(const shmemx_join_handle_t *handles, int n_pes,
                         const shmemx_init_attr_t *attr);
/** @} */

/** @defgroup checkpoints Data that outlives a PE
 * @copydetails shmemx.h */

/** @brief One object of a checkpoint.
 * @ingroup shmemx_checkpoint_save shmemx_checkpoint_restore */
typedef struct {
    void *address; /**< Where the object lies, in symmetric or any other memory of the host. */
    size_t size;   /**< Its size in bytes, which is the same on all PEs. */
} shmemx_object_t;

/** In place of a PE's number: the caller fetches nothing.
 * @ingroup shmemx_checkpoint_restore */
#define SHMEMX_NO_PE (-1)

/** @defgroup shmemx_checkpoint_save Saves data so that it survives the loss of a PE
 *
 * All PEs call this, and it acts as a barrier. Each PE keeps a copy of its `count` `objects`, and
 * gives another to a partner, which is on another machine if there is one. The copies replace the
 * last save under `name`, but only once all PEs have theirs. They belong to the processes, and
 * outlive the instance. A name has up to 255 bytes.
 *
 * @return 0, or a negative errno.
 * @topic{checkpoints}
 * @{ */
int shmemx_checkpoint_save(const char *name, const shmemx_object_t *objects, size_t count);
/** @} */

/** @defgroup shmemx_checkpoint_restore Fetches data that a PE has saved
 *
 * All PEs call this, and it acts as a barrier. It fills the `count` `objects` with those that PE
 * `pe` saved under `name`, by its number at that time. A PE that wants nothing gives SHMEMX_NO_PE.
 * Unless `n_pes` is NULL, it gets how many PEs saved.
 *
 * @return 0, or a negative errno. All PEs get -ENODATA if both copies of some PE's data are gone.
 * They get -ENOENT, which prints nothing, if nothing was saved.
 * @topic{checkpoints}
 * @{ */
int shmemx_checkpoint_restore(const char *name, const shmemx_object_t *objects, size_t count,
                              int pe, int *n_pes);
/** @} */

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
