/* Collectives and messages on any memory, and their requests, as the checker sees them. */
#pragma once

#include "check/wrapper.h"
#include "collective/prepare.h"

void any_memory_add_ops(struct instance_ops *ops);

/* Runs a collective that blocks. */
int any_memory_run(const struct checked_call *checked, struct prepared *prepared);

/* Reports the requests that the program has not finished. */
void any_memory_finalize(struct checker *checker);
