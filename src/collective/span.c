#include "collective/span.h"

#include <stdlib.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

/* No job spans machines without a network, so none of this is reached. */
struct span *span_open(const struct team *team, const char *call) { abort(); }
void span_close(struct span *span) {}
void span_meet(struct team *team, const struct signature *signature, const struct merge *merge,
               const char *call)
{
    abort();
}
void span_run(const struct job *job) { abort(); }
