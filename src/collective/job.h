/* A collective whose arguments have been checked. */
#pragma once

#include "collective/collective.h"

struct job {
    struct team *team;
    const struct collective *what;
    struct signature signature;
    size_t bytes;          /* `count` elements */
    uint64_t dest, source; /* places; a constant source has none */
    struct reducer reducer;
    struct strides shape; /* alltoall: the part for one PE */
    size_t *dest_bytes;   /* unless NULL, gets how much a collect writes */
};

int job_run_direct(const struct job *job);

/* What a member of a collect writes in its note. One that gives nothing may pass any source, so
 * each says where its own is. */
struct part {
    uint64_t symaddr;
    size_t bytes, offset;
};

/* Where a member's arrays are. Sources differ in a gather in place. */
struct places {
    uint64_t dest, source;
};

/* A reduction would otherwise use whatever lies at our places on the others. `first` are those of
 * the team's first member. */
static inline void job_check_arrays(const struct job *job, const struct places *first)
{
    if (UNLIKELY(job->bytes && (first->dest != job->dest || first->source != job->source)))
        error_fatal(job->what->call,
                    "%s is not the one that PE %d gives; all PEs of a reduction "
                    "must pass the same arrays",
                    first->dest != job->dest ? "dest" : "source", job->team->pes[0]);
}

/* A collect learns its total late, and where its own part goes. */
void job_check_dest(const struct job *job, size_t bytes, size_t own_offset);

/* A place in the memory of a member on this machine. */
static inline char *job_at(const struct job *job, uint64_t symaddr, int member)
{
    if (symaddr == SYMADDR_NONE)
        return (char *)job->what->source;
    return space_at(&job->team->instance->space, symaddr,
                    job->team->group.members[member].local_rank);
}

static inline void job_copy(const struct job *job, void *dest, const void *source, size_t bytes)
{
    if (bytes && dest != source)
        engine_copy(&job->team->instance->engine, dest, source, bytes, NULL);
}

/* A later meeting of this machine's members. */
static inline void job_finish(const struct job *job)
{
    group_finish(&job->team->group, job->what->call);
}
