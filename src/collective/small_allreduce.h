/* A short way for the collective whose latency matters most: a small allreduce on one machine. It
 * does what prepare.c and staged.c would do, in a third of the instructions, so members may differ
 * in which way they take (collbench: allreduce_8, allreduce_256). */
#pragma once

#include "collective/collective.h"

/* Gives COLLECTIVE_DECLINED, having done nothing, if the call is large, unusual or wrong. */
int small_allreduce(struct team *team, const struct collective *what);
