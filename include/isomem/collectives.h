/* Collectives and messages on any memory. <shmemx.h> includes them. */
#ifndef ISOMEM_COLLECTIVES_H
#define ISOMEM_COLLECTIVES_H

#include <isomem/handles.h>
#include <isomem/reduction.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/** @defgroup collectives Collectives and messages on any memory
 *
 * A collective, a send or a receive blocks if its `request` is NULL. Otherwise it returns at once,
 * the work goes on while the caller computes, and the buffers belong to the library until the
 * request is complete. The buffers need not be symmetric. A team's collectives run in the order in
 * which they were started. Those of different teams, and messages, do not wait for each other.
 *
 * The calls act on the team's instance, even if that is not the thread's current one. A mismatch or
 * a bad argument ends the job, or with SHMEMX_INIT_RETURN_ERRORS fails the instance.
 *
 * @copydetails shmemx.h */

typedef struct shmemx_request *shmemx_request_t;

/** @brief One PE's part of a buffer.
 *
 * A table has one for each PE of the team, and is copied by the call. Both fields count bytes,
 * except in a reduce-scatter, where they count elements.
 * @ingroup shmemx_team_gather shmemx_team_alltoall shmemx_team_reduce */
typedef struct {
    size_t offset; /**< The distance from the start of the buffer to the part. */
    size_t count;  /**< The length of the part. */
} shmemx_part_t;

/** @defgroup own_teams Teams from a list, and teams that fail alone
 *
 * These calls act on the team's instance, even if that is not the thread's current one.
 *
 * @copydetails shmemx.h */

/** @defgroup shmemx_team_create Makes a team from a list of PEs
 *
 * `pes` has the numbers in `parent` of the `n_pes` members, in the order that they will have in the
 * new team, which is written to `*team`. Only these PEs make the call, and it does not wait. If the
 * same PEs make several teams, they must all make them in the same order. For such a team,
 * shmem_team_destroy() waits only until the collectives that the caller has started on it are
 * complete.
 *
 * @return 0, or a negative errno.
 * @topic{own_teams}
 * @{ */
int shmemx_team_create(shmem_team_t parent, const int *pes, int n_pes, shmem_team_t *team);
/** @} */

/** @defgroup shmemx_team_isolate Lets a team fail without failing its instance
 *
 * After this call a mismatch, a message that is too long, a deadlock, or a wait of more than
 * `timeout` seconds fails only `team`, on all its members. With a timeout of 0, that of the
 * instance applies. Each member makes the call before it uses the team, and it does not wait. The
 * instance must have SHMEMX_INIT_RETURN_ERRORS.
 *
 * @return 0, or a negative errno.
 * @topic{own_teams}
 * @{ */
int shmemx_team_isolate(shmem_team_t team, double timeout);
/** @} */

/** @defgroup shmemx_team_status Tells whether a team has failed, and why
 *
 * A team fails with its instance, or by itself after shmemx_team_isolate(). It can then still be
 * destroyed.
 *
 * @return 0 until `team` fails, and from then on the negative errno that all its calls and requests
 * give. shmemx_team_error_text() returns a text that says what happened.
 * @topic{own_teams}
 * @{ */
int shmemx_team_status(shmem_team_t team);
const char *shmemx_team_error_text(shmem_team_t team);
/** @} */

/** @defgroup shmemx_team_interrupt Fails an isolated team, so that its waits give up
 *
 * `team` fails with -EINTR on all its members. Any thread may call this. Unless `reason` is NULL,
 * it goes into the team's error text.
 *
 * @return 0, or a negative errno.
 * @topic{own_teams}
 * @{ */
int shmemx_team_interrupt(shmem_team_t team, const char *reason);
/** @} */

/** @defgroup shmemx_team_barrier Waits for all members of a team
 *
 * The call completes the operations of the default context, and is over when all members of `team`
 * have made it.
 *
 * @return 0, or a negative errno.
 * @topic{collectives}
 * @{ */
int shmemx_team_barrier(shmem_team_t team, shmemx_request_t *request);
/** @} */

/** @defgroup shmemx_team_broadcast Copies a buffer from one member of a team to all
 *
 * The `bytes` at `source` on the member `root` are copied to `dest` on every member of `team`, the
 * root included. Only the root's `source` is read, and it may be `dest`.
 *
 * @return 0, or a negative errno.
 * @topic{collectives}
 * @{ */
int shmemx_team_broadcast(shmem_team_t team, void *dest, const void *source, size_t bytes, int root,
                          shmemx_request_t *request);
/** @} */

/** @defgroup shmemx_team_gather Collects a part from each member of a team, or deals one to each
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
 * @return 0, or a negative errno.
 * @topic{collectives}
 * @{ */
int shmemx_team_gather(shmem_team_t team, void *dest, const void *source, size_t bytes,
                       const shmemx_part_t *parts, int root, shmemx_request_t *request);
int shmemx_team_allgather(shmem_team_t team, void *dest, const void *source, size_t bytes,
                          const shmemx_part_t *parts, shmemx_request_t *request);
int shmemx_team_scatter(shmem_team_t team, void *dest, const void *source, size_t bytes,
                        const shmemx_part_t *parts, int root, shmemx_request_t *request);
/** @} */

/** @defgroup shmemx_team_alltoall Sends a part of a buffer from each member of a team to each
 *
 * Part j of member i's `source` becomes part i of member j's `dest`. The two buffers must not
 * overlap.
 *
 * If both tables are NULL, each part has `bytes`, and they follow each other in the order of
 * `team`. For parts of different sizes, as in MPI's alltoallv, give both tables: `source_parts` for
 * what the caller sends, and `dest_parts` for what it receives. The count that member i sends to
 * member j must be the count that j expects from i.
 *
 * @return 0, or a negative errno.
 * @topic{collectives}
 * @{ */
int shmemx_team_alltoall(shmem_team_t team, void *dest, const void *source, size_t bytes,
                         const shmemx_part_t *dest_parts, const shmemx_part_t *source_parts,
                         shmemx_request_t *request);
/** @} */

/** @defgroup shmemx_team_reduce Combines the arrays of all members of a team
 *
 * Each member of `team` gives an array of `type` at `source`, and the arrays are combined element
 * by element with `op`. A reduce gives the `nelems` results to the member `root`, in `dest`. An
 * allreduce gives the same bits to every member. In both, `dest` may be `source`.
 *
 * In a reduce-scatter, `source` has a part for each member, and member i gets the combination of
 * everyone's part i. Each part has `nelems` elements, unless `parts` gives their places and counts.
 * `dest` may be the member's own part of `source`.
 *
 * @return 0, or a negative errno.
 * @topic{collectives}
 * @{ */
int shmemx_team_reduce(shmem_team_t team, void *dest, const void *source, size_t nelems,
                       shmemx_type_t type, shmemx_op_t op, int root, shmemx_request_t *request);
int shmemx_team_allreduce(shmem_team_t team, void *dest, const void *source, size_t nelems,
                          shmemx_type_t type, shmemx_op_t op, shmemx_request_t *request);
int shmemx_team_reduce_scatter(shmem_team_t team, void *dest, const void *source, size_t nelems,
                               const shmemx_part_t *parts, shmemx_type_t type, shmemx_op_t op,
                               shmemx_request_t *request);
/** @} */

/** In place of a PE's number: the receive takes a message from any member.
 * @ingroup shmemx_team_send */
#define SHMEMX_ANY_PE (-1)

/** @brief What a receive took.
 * @ingroup shmemx_team_send */
typedef struct {
    int pe;       /**< The sender's number in the team. */
    size_t bytes; /**< The length of the message. */
} shmemx_message_t;

/** @defgroup shmemx_team_send Sends a message to a member of a team, or receives one
 *
 * shmemx_team_send() sends the `bytes` at `source` to the member `pe` of `team`, with a `tag` of 0
 * or more. It may last until the matching receive has started.
 *
 * shmemx_team_recv() takes a message with that `tag` from the member `pe`, or from any member with
 * SHMEMX_ANY_PE, into the `bytes` at `dest`. The message may be shorter. Unless `message` is NULL,
 * it has the sender and the length by the time that the receive is complete. Messages of one
 * sender, team and tag arrive in order.
 *
 * @return 0, or a negative errno. A message that is longer than its receive is the error
 * -EMSGSIZE.
 * @topic{collectives}
 * @{ */
int shmemx_team_send(shmem_team_t team, const void *source, size_t bytes, int pe, int tag,
                     shmemx_request_t *request);
int shmemx_team_recv(shmem_team_t team, void *dest, size_t bytes, int pe, int tag,
                     shmemx_message_t *message, shmemx_request_t *request);
/** @} */

/** @defgroup shmemx_request_test Finds out whether a request is over, or waits for it
 *
 * shmemx_request_test() does not wait. shmemx_request_wait() waits for at most `timeout` seconds,
 * or without limit for 0. Once the request is over, either call frees it and sets `*request` to
 * NULL. Any thread may make these calls, but only one at a time for a request.
 *
 * A call that could not start leaves a request that gives its error, and need not be waited for.
 *
 * @return 0 if the request has succeeded or is NULL, and its negative errno if it has failed. While
 * it is under way, the test gives -EINPROGRESS and the wait -ETIME. These two print nothing, fail
 * nothing, and leave `*request` as it is. A request whose instance returned errors and is gone
 * gives -ESTALE.
 * @topic{collectives}
 * @{ */
int shmemx_request_test(shmemx_request_t *request);
int shmemx_request_wait(shmemx_request_t *request, double timeout);
/** @} */

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
