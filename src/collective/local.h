/* Collectives of a team on one machine. Members read each other's buffers directly between two
 * meetings; data that fits in a note needs only one. */
#pragma once

#include "collective/job.h"

void local_run(const struct job *job);

/* Does a reduction that fits in a note, on any team. Returns false for others. */
bool local_reduce_in_note(const struct job *job);

/* Our share of reducing this machine's sources into its first member's dest, between meetings. */
void local_reduce_to_first(const struct job *job);
