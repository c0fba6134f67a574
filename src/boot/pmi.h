/* A start by a launcher that has a process management interface, PMIx or PMI-1. That says who we
 * are and where each PE runs, and carries what the PEs publish. pmi.c implements bootstrap.h with
 * either. */
#pragma once

#include "boot/bootstrap.h"

#define HOST_TEXT_MAX 256
#define PMI_KEY_MAX 48

/* Why a process leaves its launcher. */
enum pmi_leaving {
    PMI_LEAVES_ALONE,    /* it exits, and other processes may go on */
    PMI_LEAVES_WITH_ALL, /* a PE has called for a global exit */
    PMI_LEAVES_FAILED,   /* all PEs end for a failure */
};

/* A call that gives a text gives NULL, or what went wrong. */
struct pmi_ops {
    /* `timeout` limits the wait for an answer. `local_pes` is 0 if the launcher does not tell. */
    const char *(*open)(int64_t timeout, int *pe, int *npes, int *local_pes);
    /* The name is equal for PEs of one machine. It is empty if the launcher does not tell. */
    const char *(*host)(int pe, char name[HOST_TEXT_MAX]);
    /* Whether a key that every PE puts is left from an earlier program of the job. */
    const char *(*was_put)(const char *key, bool *found);
    const char *(*put)(const char *key, const void *value, size_t bytes);
    /* Collective. All that was put can be fetched once `test_fence` has set `done`. */
    const char *(*begin_fence)(void);
    const char *(*test_fence)(bool *done);
    /* The caller frees the value. */
    const char *(*get)(int pe, const char *key, void **value, size_t *bytes);
    void (*close)(enum pmi_leaving why);
};

enum pmi_kind { PMI_KIND_PMIX, PMI_KIND_PMI1 };

/* Fills in the plan's numbers. Once pmi_is_used(), the kind makes no difference. */
int pmi_find(struct bootstrap_plan *plan, enum pmi_kind kind);

/* Tells the launcher that this process is about to exit. */
void pmi_leave(enum pmi_leaving why);

/* True if this process has started through such a launcher, which may kill all processes as soon as
 * one has exited with a failure. */
bool pmi_is_used(void);
