/* Tagged messages between the PEs' proxies. One thread at a time uses a messenger, and only closing
 * waits. */
#pragma once

#include "team/tagged.h"

struct messenger {
    struct instance *instance;
};

/* A send or a receive. It starts zeroed, and can be used again once it is done. */
struct messenger_request {
    _Atomic bool busy;
    bool is_receive;
    struct message_info info; /* of a receive that is done */
    struct message message;
};

/* Rings when a request may be done. It outlives the messenger, as a late callback needs it. */
extern struct doorbell messenger_doorbell;

void messenger_send(struct messenger *messenger, struct messenger_request *request, int pe, int tag,
                    const void *data, size_t bytes);
/* From one PE, or from MESSAGE_ANY_PE. */
void messenger_receive(struct messenger *messenger, struct messenger_request *request, int pe,
                       int tag, void *buffer, size_t bytes);

/* After a failure a request is never done, so the caller also looks at the instance's status. */
static inline bool messenger_is_done(struct messenger_request *request) { return !request->busy; }

/* Returns true if anything happened. */
bool messenger_progress(struct messenger *messenger, bool with_network);

/* Ends a request: a receive for which no PE has a message left, a send that has its receive, or any
 * after a failure. */
void messenger_finish(struct messenger *messenger, struct messenger_request *request);
