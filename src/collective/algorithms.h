/* The collectives across machines. Each writes what the member `me` must do for an exchange, whose
 * members are those of the whole team. A machine's members first bring their data to their leader,
 * the leaders exchange it (hypercube.h), and each passes the result on. */
#pragma once

#include "collective/hypercube.h"

/* Any exchange. */
void algorithm_plan(struct actions *actions, const struct leaders *leaders, int me,
                    const struct exchange *what);

/* An alltoall of equal parts, each of which has this shape. */
void algorithm_plan_strided(struct actions *actions, const struct leaders *leaders, int me,
                            const struct exchange *what, const struct strides *shape);

/* Those that algorithm_plan() chooses from. */
void algorithm_alltoall(const struct hypercube *cube, const struct exchange *what);
void algorithm_reduce(const struct hypercube *cube, const struct exchange *what);
void algorithm_scan(const struct hypercube *cube, const struct exchange *what);
