/* The symmetric heap's collective calls. If the PEs ask for different things, the instance
 * fails. Those of a failed instance give NULL. */
#pragma once

#include "memory/heap.h"

/* An alignment of 0 means the usual one. Returns NULL on all PEs, and says why, if there is no
 * room. A request for no bytes returns NULL at once. */
void *symmetric_allocate(const struct heap_request *request, const char *call);

void *symmetric_resize(void *block, size_t bytes, const char *call);
void symmetric_free(void *block, const char *call);
