/* What the hooks that `oshcc --check` links into a program (plugins/race) ask of the library. */
#pragma once

#include "memory/globals.h"

#pragma GCC visibility push(default)

struct isomem_race {
    struct range symmetric[3]; /* all heaps, our variables, and the other PEs' */
    struct range unfinished;   /* spans the private buffers of unfinished operations */
};

extern struct isomem_race isomem_race;

/* Contiguous bytes that one instruction has accessed since its thread last synchronized. */
struct race_run {
    uintptr_t key, start, end;
};

#define RACE_RUNS 256

/* Indexed by race_run_index(). NULL before the thread's first access. */
extern THREAD_LOCAL struct race_run *isomem_race_runs;

/* The same for private memory. NULL until the process has several threads. */
struct race_private_runs {
    struct race_run runs[RACE_RUNS];
    bool is_full; /* a new run may overwrite an old one, as no more are kept */
};

extern THREAD_LOCAL struct race_private_runs *isomem_race_private_runs;
extern bool isomem_race_keeps_history; /* of accesses to private memory */

/* Before init: the program is instrumented. */
void isomem_race_want(void);

/* For an access that extends no run. The first also takes those within `unfinished`. */
void isomem_race_access(uintptr_t address, size_t bytes, uintptr_t key);
void isomem_race_private_access(uintptr_t address, size_t bytes, uintptr_t key);

/* Private memory is about to be freed. This takes no lock, so an allocator may call it. */
void isomem_race_forget(const void *start, size_t bytes);

/* True for an address in the library's code. */
bool isomem_race_is_library(uintptr_t address);

/* What a thread did before a release comes before what another does after a later acquire of the
 * same object. */
void isomem_race_release(const void *object);
void isomem_race_acquire(const void *object);

/* Around a barrier. The first returns the round, which the second takes. */
unsigned isomem_race_arrive(const void *object);
void isomem_race_leave(const void *object, unsigned round);

#pragma GCC visibility pop

static inline uintptr_t race_run_key(const void *return_address, bool write)
{
    return (uintptr_t)return_address * 2 + write;
}

static inline size_t race_run_index(uintptr_t key) { return (key >> 3 ^ key << 7) % RACE_RUNS; }
