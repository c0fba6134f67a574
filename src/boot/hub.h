/* The hub of a job: PEs meet at it, and it tells them all when one fails. It runs in the launcher,
 * or else on a thread of PE 0. No data passes through it. */
#pragma once

#include "base/error.h"
#include "boot/door.h"

struct hub;

/* Why the job ended. */
struct verdict {
    int status;
    char text[ERROR_TEXT_MAX];    /* empty for an exit that was asked for */
    char waiting[ERROR_TEXT_MAX]; /* who was waiting for a lost PE, if anyone */
};

/* A launcher's hub serves one init after another, and leaves all printing to the launcher. */
int hub_open(struct hub **hub, struct door_options options, int npes, bool for_launcher);
void hub_close(struct hub *hub);

/* Call hub_serve() when the descriptor is readable or the deadline has come. */
int hub_descriptor(const struct hub *hub);
int64_t hub_deadline(const struct hub *hub);
void hub_serve(struct hub *hub);

/* True once PE 0's hub has said its last word. */
bool hub_is_done(const struct hub *hub);

/* NULL while the job goes on. */
const struct verdict *hub_verdict(const struct hub *hub);

/* The launcher reports each PE's end, as wait() gave it. `cause`, unless NULL, says why it was
 * killed. */
void hub_note_exit(struct hub *hub, int pe, int wait_status, const char *cause);
