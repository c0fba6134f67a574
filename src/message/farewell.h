/* A PE may leave an instance that goes on. Its farewell follows all of its messages, so whoever has
 * heard it knows that no more will come. Neighbours read it in shared memory, so they need not be
 * in the library. On other machines the network thread answers it, and from then on takes the end
 * of the connection for no loss. */
#pragma once

#include "message/message.h"

/* Gives 0 or the instance's status. At the deadline it gives -EBUSY if a send or a collective is
 * open, and otherwise -ETIME; it may then be called again. */
int farewell_say(struct messages *messages, uint64_t note, int64_t deadline, const char *call);

/* If it has, all that the PE has sent is matched or held on return. `note` may be NULL. */
bool farewell_has_come(struct messages *messages, int pe, uint64_t *note);
