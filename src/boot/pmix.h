/* A start by mpirun or srun. PMIx says who we are and where each PE runs, and carries what the PEs
 * publish. pmix.c implements bootstrap.h with it. */
#pragma once

#include "boot/bootstrap.h"

#define HOST_TEXT_MAX 256

/* What the PMIx plugin does. A call that gives a text gives NULL, or what went wrong. */
struct pmix_ops {
    const char *(*open)(int *pe, int *npes, int *local_pes);
    const char *(*host)(int pe, char name[HOST_TEXT_MAX]);
    const char *(*put)(const char *key, const void *value, size_t bytes);
    /* Collective. `done` runs on a thread of PMIx, once all that was put can be fetched. */
    const char *(*fence)(void (*done)(const char *fault));
    /* The caller frees the value. */
    const char *(*get)(int pe, const char *key, void **value, size_t *bytes);
    void (*close)(void);
};

/* Fills in the plan's numbers, for a process whose launcher offers PMIx. */
int pmix_find(struct bootstrap_plan *plan);

/* Tells the launcher that this process is about to exit on purpose. */
void pmix_leave(void);

/* True if a launcher with PMIx started this process. Such a launcher kills all processes as soon as
 * one has exited with a failure. */
bool pmix_is_used(void);
