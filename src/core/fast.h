/* Keeps the record that the inline calls in <isomem/inline.h> read. While its ranges are empty,
 * they all come into the library. */
#pragma once

#include "core/instance.h"

/* `instance` is the process's only one, or NULL. */
void fast_serve(const struct instance *instance);

/* For a tool that must see every call. It lasts for the life of the process. */
void fast_forbid(void);

/* The default context has queued work, so from now on a quiet is more than a fence. */
void fast_forbid_quiet(void);
