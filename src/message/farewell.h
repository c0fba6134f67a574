/* A PE may leave an instance that goes on. Its farewell follows all of its messages, so whoever has
 * heard it knows that no more will come. Neighbours read it in shared memory, so they need not be
 * in the library. On other machines the network thread answers it, and from then on takes the end
 * of the connection for no loss. A PE that has said farewell is owed none and no answer either, so
 * it takes the end of any PE on another machine for no loss.
 *
 * In an instance that outlives its PEs, a loss counts as a farewell, though it may come in the
 * middle of a message. Once all that the PE has sent is read, it is gone, and its transfers are
 * cut. */
#pragma once

#include "message/message.h"

/* Gives 0 or the instance's status. At the deadline it gives -EBUSY if a send or a collective is
 * open, and otherwise -ETIME; it may then be called again. An instance that outlives its PEs gives
 * -EINPROGRESS if only answers are missing. */
int farewell_say(struct messages *messages, uint64_t note, int64_t deadline, const char *call);

/* If it has, all that the PE has sent is matched or held on return. `note` may be NULL. */
bool farewell_has_come(struct messages *messages, int pe, uint64_t *note);

/* ---- Outliving ---- */

/* Frees the inbox of a cell that a neighbour has died in. Returns true if there was one. */
bool farewell_mend_inbox(struct messages *messages);

/* Returns true if the PE is gone, and cuts the sends to it. This and the next need the lock. */
bool farewell_is_final(struct messages *messages, int pe);

/* Withdraws a receive from a PE that is gone. Returns false if it can complete without that PE. */
bool farewell_cut_receive(struct messages *messages, struct message *receive);
