/* The commonest blocking collectives, where they take the staged algorithm and nothing about them
 * needs a closer look. The compiler makes a copy of that algorithm for each, which saves a
 * twentieth of their time (collbench: the rows of 8 and 256 bytes). */
#pragma once

#include "collective/collective.h"

/* Returns false, having done nothing, for any other call. */
bool small_run(struct team *team, const struct collective *what);
