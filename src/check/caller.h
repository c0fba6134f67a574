/* Finds the program's call that the library is serving, with no help from the fronts. */
#pragma once

#include "base/platform.h"

/* The return address of that call. On a thread of ours, it is that of the kernel's launch. It is 0
 * if the library is linked statically, as its code cannot then be told from the program's. */
uintptr_t caller_find(void);

/* The file that holds a code address, and what the loader added to the addresses in it. Returns
 * false if there is none. */
bool caller_module(uintptr_t address, char *path, size_t room, uintptr_t *bias);
