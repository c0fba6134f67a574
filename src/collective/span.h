/* Collectives of a team that spans machines. */
#pragma once

#include "collective/job.h"

struct span *span_open(const struct team *team, const char *call);
void span_close(struct span *span);

void span_meet(struct team *team, const struct signature *signature, const struct merge *merge,
               const char *call);
void span_run(const struct job *job);
