/* A process can hold the library more than once: as libisomem.a in the executable or in modules,
 * and as libisomem.so. */
#pragma once

#include <stdbool.h>

/* True if this copy is the first one: that in the executable, or else the first to call this. */
bool first_copy_claim(void);
