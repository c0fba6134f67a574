/* How a PE's process ends: by exit with or without finalize, by a global exit, or by a fatal error
 * on any PE. */
#pragma once

#include "core/instance.h"

/* Called by every init. */
void ending_install(void);
void ending_note_start(const struct instance *instance);

/* The number that this thread's messages give while it is starting an instance; -1 afterwards. */
void ending_name_pe(int pe);

/* The bootstrap's event. It does not return. */
void ending_on_job_end(void *user, struct bootstrap *bootstrap, const struct job_end *end);

/* True if a call of this PE has given up, or it has work under way that a failure would spoil. */
bool ending_failure_would_matter(const struct instance *instance);

/* For an instance that has failed, as the program lets go of it. Unless the program has looked at
 * the failure, this prints it; unless a call has returned it, the exit status will not be 0. */
void ending_report_failure(const struct instance *instance, const char *call);

/* Ends the job. The caller ends as by exit(). */
_Noreturn void ending_exit_all(int status, const char *call);

/* True in the exit handlers of a job that has ended. A finalize then has nothing to do. */
bool ending_has_begun(void);

/* True in a signal handler from which a finalize could deadlock. The PE then leaves as it exits. */
bool ending_defers_finalize(void);

/* A finalize with no instance is an error before the first init, and otherwise harmless. */
void ending_note_extra_finalize(const char *call);

/* Names the messages that no receive has taken. They turn an exit status of 0 into a failure. */
void ending_report_unreceived(struct instance *instance, const char *call);
