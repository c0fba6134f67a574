/* Keeps the record that the inline calls in <isomem/inline.h> read. While its ranges are empty,
 * they all come into the library. */
#pragma once

#include "core/instance.h"

/* The record serves an instance that came first, for as long as it is the only one. */
void fast_add(const struct instance *instance);
void fast_remove(const struct instance *instance);

/* The instance has failed, so its calls must come into the library. */
void fast_disown(const struct instance *instance);

/* For a forked child. */
void fast_forget(void);

/* For a tool that must see every call. It lasts for the life of the process. */
void fast_forbid(void);

/* The default context has queued work, so from now on a quiet is more than a fence. */
void fast_forbid_quiet(void);
