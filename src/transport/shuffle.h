/* A transport for the project's own tests. It lies on top of another, and delays and reorders what
 * passes through as far as transport.h allows, so code that assumes an order fails on it. The
 * interface is reliable, so an operation that it drops is one that is sent again much later. */
#pragma once

#include "transport/transport.h"

/* Replaces `*transport` with one that owns it, also after an error. With `ignores_fences` it breaks
 * the interface, to show that the tests would notice a missing fence. */
int shuffle_open(struct transport **transport, unsigned seed, bool ignores_fences);
