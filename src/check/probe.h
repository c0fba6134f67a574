/* The search for sends, receives and collectives that can never complete. It is always on, and
 * spans machines. Only threads that have waited for a while take part in it. */
#pragma once

#include "check/hang.h"

void probe_open(struct checker *checker);
void probe_close(struct checker *checker);

/* Comes before each sleep of a wait whose row is up to date. */
void probe_step(struct checker *checker, const struct wait *wait, struct hang_row *row,
                int64_t now);
