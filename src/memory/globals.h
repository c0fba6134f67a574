/* The executable's global variables. They are moved onto a memfd as the library loads, so that the
 * PEs of a machine can map each other's. */
#pragma once

#include "memory/memfd.h"
#include "memory/range.h"

#define GLOBALS_RANGES_MAX 8

struct globals {
    struct memfd memfd; /* its descriptor is negative if they were not moved */
    struct range span;  /* what the memfd mirrors, gaps included */
    int count, constant_count;
    struct range writable[GLOBALS_RANGES_MAX];
    struct range constant[GLOBALS_RANGES_MAX];
    uint64_t layout; /* equal for executables whose variables lie alike */
    bool holds_libc; /* the program is linked with -static */
};

const struct globals *globals_get(void);

/* Init calls this before it starts a thread. If the program has closed the memfd, it moves the
 * variables onto a new one where that is safe. */
void globals_prepare(void);

/* NULL if other PEs can map them now, and otherwise the reason, to follow "are private: ". */
const char *globals_why_private(void);

/* Counts the instances whose PEs have mapped them. They cannot move while there is one. */
void globals_count_instance(int change);

bool globals_hold(uintptr_t address, size_t bytes);

/* Constants stay where they are. Every PE has the same, so reading our own serves for all. */
bool globals_hold_constant(uintptr_t address, size_t bytes);

/* The rest is for globals_fork.c. */

/* Returns a new memfd with a copy of the variables, or -1 with errno set. */
int globals_copy(void);

/* Maps a copy in place of the variables, and closes the memfd that they were on. */
void globals_adopt(int memfd);

/* Says whether a child process inherits the variables' mapping, which it would share with us.
 * Returns false if the kernel refuses. */
bool globals_set_inherited(bool inherited);

/* Makes fork() give the child a copy. */
void globals_watch_forks(void);
