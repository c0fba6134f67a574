/* Races on memory that is not symmetric. One of the two accesses is always the library's, to the
 * local buffer of an operation. The detector's lock is held, except where a comment says not. */
#pragma once

#include "check/shadow.h"

void private_memory_reset(void);

/* From now on the process may have several threads, so a history of accesses is kept. Until then
 * only the buffers of unfinished operations matter. */
void private_memory_keep_history(void);

/* Checks an access against the unfinished operations and the history, and adds it to them. */
void private_memory_access(const struct shadow *shadow, struct range range,
                           const struct accessor *accessor);

/* The same for the history alone, and for loads or stores by the instruction `key` (hooks.h). */
void private_memory_note_run(const struct shadow *shadow, const struct actor *actor,
                             struct range range, uintptr_t key);

/* Drops the buffers of the operations that the actor knows to be complete. */
void private_memory_complete(const struct shadow *shadow, const struct actor *actor);

/* These two need no lock. The first never misses an operation of the calling thread. The second is
 * for memory that is freed, as its next owner need not synchronize with its last. */
bool private_memory_may_be_unfinished(struct range range, bool write);
void private_memory_forget(struct range range);
