/* What the tests of membership share. */
#pragma once

#include "../job/jobs.h"

#include <errno.h>
#include <signal.h>

/* `timeout` is init's, in seconds; 0 for the default. */
static inline void init_returning(double timeout)
{
    CHECK(!shmemx_init_attr(
        &(shmemx_init_attr_t){.flags = SHMEMX_INIT_RETURN_ERRORS, .timeout = timeout}));
}

/* All PEs call it. Those for which `dies` holds are killed, and the rest see the failure. */
static inline void lose_pes(bool dies)
{
    shmem_barrier_all();
    if (dies)
        raise(SIGKILL);
    CHECK_EQUAL(shmemx_team_barrier(SHMEM_TEAM_WORLD, NULL), -ESRCH);
}

static inline void assert_outlived(const struct process *job, const char *line, int count)
{
    if (job->status || count_text(job->out, line) != count || strstr(job->err, "failed:"))
        fail_msg("status %d, and %d times '%s':\n%s%s", job->status, count_text(job->out, line),
                 line, job->out, job->err);
}
