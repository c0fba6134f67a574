/* The hub of a job: PEs connect to it, exchange addresses through it, and hear from it when one
 * fails. It runs in the launcher,
 * or else on a thread of PE 0. No data passes through it. */
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "boot/listener.h"

/* After a PE exits with an error, the others get this long to print theirs and do the same. */
#define EXIT_GRACE (400 * MILLISECOND)

struct hub;

/* Why the job ended. */
struct job_outcome {
    int status;
    char text[ERROR_TEXT_MAX];    /* empty for an exit that was asked for */
    char waiting[ERROR_TEXT_MAX]; /* who was waiting for a lost PE, if anyone */
};

/* Takes over the listener, even if it fails. A launcher's hub serves one init after another, and
 * leaves all printing to the launcher. */
int hub_open(struct hub **hub, struct listener *listener, int npes, bool for_launcher);
void hub_close(struct hub *hub);

/* Call hub_serve() when the descriptor is readable or the deadline has come. */
int hub_descriptor(const struct hub *hub);
int64_t hub_deadline(const struct hub *hub);
void hub_serve(struct hub *hub);

/* True once PE 0's hub has sent its last message. */
bool hub_is_done(const struct hub *hub);

/* True once an instance whose errors are returned has failed. */
bool hub_has_failed(const struct hub *hub);

/* NULL while the job goes on. */
const struct job_outcome *hub_outcome(const struct hub *hub);

/* Gives words such as "was killed by signal 9" for a status of wait(). `cause`, unless NULL, says
 * why the process was killed. */
void hub_describe_exit(int wait_status, const char *cause, char *fate, size_t room);

/* The launcher reports each PE's end, in those words. Returns true if the program asked to go on
 * without lost PEs. */
bool hub_note_exit(struct hub *hub, int pe, int wait_status, const char *words);

/* The launcher ends the job, unless that has ended already. */
void hub_abort(struct hub *hub, int status, const char *text);

/* True if the PE is running its exit handlers, and will end by itself. */
bool hub_is_exiting(const struct hub *hub, int pe);
