/* A process can hold the library more than once: as libisomem.a in the executable or in modules,
 * and as libisomem.so. */
#pragma once

#include <stdbool.h>

/* True if no other copy is in the executable, or was loaded before this one. */
bool first_copy_is_ours(void);
