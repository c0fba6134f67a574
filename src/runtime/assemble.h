/* Builds an instance together with the other PEs, and takes it apart. */
#pragma once

#include "runtime/runtime.h"

/* The instance has its numbers, settings and bootstrap. After an error the caller still dismantles.
 */
int assemble_instance(struct instance *instance, const struct runtime_plan *plan,
                      const struct bootstrap_plan *bootstrap);

/* For an instance that has just been published. Quicker PEs may have been running for a while, and
 * if PE 0 has left, no server tells of one that has died. */
void assemble_raise_early_losses(struct instance *instance);

/* Involves no other PE. */
void assemble_dismantle(struct instance *instance);
