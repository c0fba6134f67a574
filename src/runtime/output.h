/* The C library holds back output that goes to a file or a pipe, and a PE that is killed takes it
 * along. So from the first init on, standard output is written line by line, as on a terminal. A
 * program that has chosen its own buffering keeps it. */
#pragma once

void output_watch(void);

/* The buffering stays, since the program may have asked for the same in the meantime. */
static inline void output_unwatch(void) {}
