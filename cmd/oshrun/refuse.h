/* What oshrun says about how it was called. */
#pragma once

#include "base/platform.h"

/* Ends oshrun for a mistake. */
_Noreturn void refuse(const char *format, ...) PRINTF_LIKE(1, 2);

/* Says that something on the command line has no effect on this job. */
void note_unused(const char *format, ...) PRINTF_LIKE(1, 2);
