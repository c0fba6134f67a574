/* The checker as a wrapper round the tables of core/ops.h. Each entry tells the checker of a call,
 * and passes it on to the library's direct function. */
#pragma once

#include "check/checker.h"

/* These replace entries: those of teams are in team_ops.c, those that open and close a context in
 * context_ops.c, and the rest in instance_ops.c. */
void wrapper_add_instance_ops(struct instance_ops *ops);
void wrapper_add_context_ops(struct instance_ops *ops);
void wrapper_add_team_ops(struct instance_ops *ops);

/* One call of the program's. */
struct checked_call {
    struct checker *checker;
    const char *call;
    unsigned site;
};

struct checked_call checked_call_enter(const struct instance *instance, const char *call);

/* The same for a call that may wait for another PE. It first delivers what others wait for. */
struct checked_call checked_call_begin(const struct instance *instance, const char *call);
