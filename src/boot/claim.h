/* A launcher's variables make one process a PE, but that process's children inherit them. So at
 * init, a process claims them: it notes its id, and a hash of their values, in ISOMEM_CLAIMS. They
 * then mean nothing to a child, unless another launcher has given them new values. A script or a
 * debugger that starts the PE never calls init, and an exec keeps the id. */
#pragma once

#include <stdbool.h>

enum claim_kind {
    CLAIM_SETTINGS, /* ISOMEM_PE, ISOMEM_NPES and ISOMEM_ADDRESS */
    CLAIM_PMIX,
    CLAIM_PMI1,
    CLAIM_OTHERS, /* the variables of launcher_env.h */
    CLAIMS
};

/* True if these variables are those of a PE from which this process descends. */
bool claim_is_inherited(enum claim_kind claim);

/* Claims all that are set and not inherited. */
void claim_all(void);
