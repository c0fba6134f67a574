/* Teams, contexts and requests that the program may still hold when their instance is gone. Where
 * errors are returned, a program goes on after that, so the records stay and say that they are
 * stale. Each has the pointer to its instance in one of its first two words. */
#pragma once

#include "core/instance.h"

/* Frees a record that its instance has finished with, or keeps it with those two words cleared. */
void stale_bury(const struct instance *instance, void *record);

/* For a stale record that the program lets go of. */
void stale_free(void *record);

/* Prints that a `kind`, such as "team", is stale, and returns -ESTALE. */
int stale_report(const char *kind, const char *call) __attribute__((cold));

/* The same for a call that cannot return the error, so that it fails the current instance. */
void stale_raise(struct instance *current, const char *kind, const char *call)
    __attribute__((cold));
