/* Passes the PEs' output on in whole lines. */
#pragma once

#include <stdint.h>

/* Takes over the reading end of a pipe, whose lines go to `sink`. */
void relay_add(int source, int sink);

/* Readable when relay_serve() has work. */
int relay_descriptor(void);

/* Returns when it wants to be called again even without input. */
int64_t relay_serve(void);

/* Passes on all that is left. */
void relay_finish(void);
