/* What the two halves of the pager share. The caller of each function holds the pager's lock. */
#pragma once

#include "memory/pager.h"

/* These two start the thread if need be. The second returns false if it cannot start. */
void pager_watch_more(struct pager *pager);
bool pager_schedule_sweep(struct pager *pager);

/* pager_release(), for a caller that has the lock and knows that no collapse is under way. */
void pager_release_locked(struct pager *pager, size_t offset, size_t bytes);

/* The bytes in existing pages. */
size_t pager_committed_now(const struct pager *pager);

/* How many bytes this PE may hold in pages that the program is not using. */
size_t pager_allowance(struct pager *pager);

/* Makes one frame a huge page, keeping its contents. Returns 0 or an errno, and needs no lock. */
int pager_collapse(const struct pager *pager, size_t frame);

/* The same for giving one frame all its small pages. */
int pager_fill(const struct pager *pager, size_t frame);
