/* A PE's connection to the hub of its job. A job of one PE without a launcher has no hub, and
 * these calls then do the obvious. */
#pragma once

#include "boot/address.h"

struct link;

struct meeting {
    int pe, npes;
    const char *address; /* empty for a job of one PE */
    const char *key;     /* empty for none */
    bool hosted;         /* a launcher runs the hub, rather than PE 0 */
    bool one_stream;     /* a launcher merges the PEs' standard errors */
    int64_t timeout, link_timeout;
};

/* Starting. After any error the caller ends with link_abandon(). */
int link_open(struct link **link, const struct meeting *meeting);

/* Gives every PE's `bytes`, at most MESSAGE_BODY_MAX, in the order of their numbers. */
int link_gather(struct link *link, const void *mine, size_t bytes, void *all);

/* Waits until `descriptor` is readable. Fails if the start fails elsewhere meanwhile. */
int link_await(struct link *link, int descriptor);

/* Fails the start of all other PEs with this thread's error text, and frees the link. */
void link_abandon(struct link *link);

/* Ends the start. From here on a thread listens, and ends this process when the job ends. */
int link_watch(struct link *link);

struct departure {
    int pe, status;
    int64_t heard; /* when */
};

/* The first PE that is exiting without finalize, or NULL. */
const struct departure *link_departure(const struct link *link);

/* Returns when all PEs have left, and frees the link. `status` is LEAVE_FINALIZED, or that of an
 * exit without finalize. */
void link_leave(struct link *link, int status);

/* Ends every PE with this status. The text, unless empty, is printed once. */
_Noreturn void link_end_job(struct link *link, int status, const char *text);

/* The same for a process outside init and finalize. Returns false if no launcher heard it. */
bool link_tell_launcher(const struct meeting *meeting, int status, const char *text);
