/* Test cases that all PEs of a job run together. A program runs all of its cases, or those named on
 * its command line. They hold whether or not the PEs share memory. */
#pragma once

#include "check.h"

#include <shmemx.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define CASE(name)                                                                                 \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void register_##name(void) { case_register(#name, name); } \
    static void name(void)

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define PES_MOST 64

/* This PE, the job's size, and our neighbours in a ring. */
extern int me, npes, next, previous;

void case_register(const char *name, void (*run)(void));

void pattern_fill(void *buffer, size_t bytes, uint64_t seed);
bool pattern_holds(const void *buffer, size_t bytes, uint64_t seed);

/* The world in reverse order. */
shmem_team_t team_reversed(void);
