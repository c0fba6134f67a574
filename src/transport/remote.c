#include "transport/remote.h"

#include "base/error.h"

#include <errno.h>
#include <stdlib.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

/* No network is built in, so a job that needs one is refused and the rest is never reached. */
int remote_open(struct remote **remote, struct link *link, const struct remote_plan *plan)
{
    return error_set(ENOTSUP, "this job needs a network, and this build has none");
}

void remote_close(struct remote *remote) { abort(); }
void remote_put(struct remote *remote, int pe, uint64_t place, const void *source, size_t bytes,
                bool blocking, const char *call)
{
    abort();
}
void remote_get(struct remote *remote, int pe, uint64_t place, void *dest, size_t bytes,
                bool blocking, const char *call)
{
    abort();
}
void remote_atomic(struct remote *remote, int pe, uint64_t place, const struct atomic_op *op,
                   void *fetched, bool blocking, const char *call)
{
    abort();
}
void remote_quiet(struct remote *remote, int pe, const char *call) { abort(); }
void remote_flush(struct remote *remote) { abort(); }
bool remote_progress(struct remote *remote) { abort(); }
void remote_hand_over(struct remote *remote) { abort(); }
