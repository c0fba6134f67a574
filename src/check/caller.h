/* From the return address of the program's call to a place in one of its files. */
#pragma once

#include "base/platform.h"

/* The return address of the call that this thread is serving, or 0. A kernel's last call may return
 * straight into the library, and then this is the address of the kernel's launch. */
uintptr_t caller_address(void);

/* The file that holds a code address, and what the loader added to the addresses in it. Returns
 * false if there is none. */
bool caller_module(uintptr_t address, char *path, size_t room, uintptr_t *bias);
