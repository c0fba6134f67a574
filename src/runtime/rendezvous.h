/* Works out who we are and where the others are, from a plan, the settings or a launcher. */
#pragma once

#include "runtime/runtime.h"

/* `bootstrap` points into `texts`. */
struct rendezvous {
    struct bootstrap_plan bootstrap;
    struct {
        char address[ADDRESS_TEXT_MAX], key[SETTING_TEXT_MAX];
    } texts;
};

/* It switches the profile and the trace off for the child of a PE. */
int rendezvous_find(struct rendezvous *rendezvous, const struct runtime_plan *plan,
                    struct settings *settings);

/* What the settings alone say. */
struct bootstrap_plan rendezvous_from_settings(const struct settings *settings);

/* Asks oshrun, if it has started this process, to let the job go on when a PE dies. */
void rendezvous_outlive_pes(void);
