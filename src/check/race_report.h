/* Puts a race into words. */
#pragma once

#include "check/shadow.h"

/* `place` is PLACE_NONE for the private buffer of an operation. */
void race_report(const struct shadow *shadow, int rank, uint64_t place, const struct touch *old,
                 const struct toucher *toucher);
