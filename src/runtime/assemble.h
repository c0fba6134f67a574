/* Builds an instance together with the other PEs, and takes it apart. */
#pragma once

#include "runtime/runtime.h"

/* The instance has its numbers, settings and bootstrap. After an error the caller still dismantles.
 */
int assemble_instance(struct instance *instance, const struct runtime_plan *plan,
                      const struct bootstrap_plan *bootstrap);

/* Involves no other PE. */
void assemble_dismantle(struct instance *instance);
