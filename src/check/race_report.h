/* Puts a race into words. */
#pragma once

#include "check/shadow.h"

/* `symaddr` is SYMADDR_NONE for the private buffer of an operation. */
void race_report(const struct shadow *shadow, int pe, uint64_t symaddr, const struct access *old,
                 const struct accessor *accessor);
