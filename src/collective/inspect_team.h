/* Collectives, as the checker sees them. See core/inspect.h. */
#pragma once

#include "collective/job.h"
#include "core/inspect.h"

INSPECTION void inspect_meet(struct team *team, const struct signature *signature,
                             const struct merge *merge, const char *call);

INSPECTION void inspect_job(const struct job *job, void (*run)(const struct job *job));

/* A collect has learnt how much it will write. */
INSPECTION void inspect_job_dest(size_t bytes);
