/* Processes that have outlived their parent in the job, such as the program behind a wrapper
 * script. They have become our children. */
#pragma once

#include <sys/types.h>

/* All of our children, with a 0 at the end. The caller frees the list. */
pid_t *orphans_list(void);

/* Kills and reaps all our children but those of the list, which may be NULL. */
void orphans_end(const pid_t *kept);
