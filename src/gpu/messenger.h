/* Tagged messages between the PEs' proxies. They go through the transport if the job has one, and
 * otherwise through shared memory. One thread at a time uses a messenger, and only closing waits.
 */
#pragma once

#include "collective/message.h"

struct messenger {
    struct instance *instance;
    struct team team; /* only names the PEs, and keeps our tags apart from the program's */
};

/* A send or a receive. It starts zeroed, and can be used again once it is done. */
struct messenger_request {
    _Atomic bool busy;
    bool is_receive;
    int tag;
    struct message_info info; /* of a receive that is done */
    struct request *local;
    struct transport_request network;
};

/* Rings when a request may be done. It outlives the messenger, as a late callback needs it. */
extern struct doorbell messenger_doorbell;

void messenger_open(struct messenger *messenger, struct instance *instance);

void messenger_send(struct messenger *messenger, struct messenger_request *request, int pe, int tag,
                    const void *data, size_t bytes);
/* From one PE, or from MESSAGE_ANY_PE. */
void messenger_receive(struct messenger *messenger, struct messenger_request *request, int pe,
                       int tag, void *buffer, size_t bytes);

/* A request that has failed with its instance is done too, so the caller looks at the status. */
bool messenger_is_done(struct messenger_request *request);

/* Returns true if anything happened. */
bool messenger_progress(struct messenger *messenger);

/* Ends a request: a receive for which no PE has a message left, a send that has its receive, or any
 * after a failure. Receives with one tag are ended in the order posted. */
void messenger_finish(struct messenger *messenger, struct messenger_request *request);
