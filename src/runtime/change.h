/* Changes of membership. Each is a start among processes that have the same list of handles. A
 * shrink gets that list from the survivors, and a spare gets its place in it from oshrun. All print
 * the reason of an error. */
#pragma once

#include "runtime/runtime.h"

#define HANDLE_BYTES 512

/* Opens a listener that serves one join, and describes it. */
int change_make_handle(void *handle, const char *call);

/* `handles` has `count` of them, one of which this process has made. */
int change_join(const struct runtime_plan *plan, const void *handles, int count);

/* Drops an instance whose errors are returned, and starts one among the PEs that do the same, if
 * they are a majority. */
int change_shrink(struct instance *instance, bool wants_spares, const char *call);

/* True if this init is the one in which a spare of oshrun waits. The second does that. */
bool change_is_spare(const struct runtime_plan *plan);
int change_start_spare(const struct runtime_plan *plan, struct instance **started);
