/* Spares: processes that oshrun keeps waiting in their init, each to take the place of a lost PE.
 * These are the two ends that call it; cmd/oshrun/spare_server.c answers them. */
#pragma once

#include "membership/protocol.h"

#define WANTED_MAY_WAIT 1 /* a flag of NOTICE_WANTED: spares that are starting are worth a wait */

/* Where the launcher whose hub is at `launcher` keeps its spares. */
struct address spares_address(const char *launcher);

/* Returns a greeted socket, or -errno with no error text. `pe` is a spare's number as the launcher
 * gave it, or -1 for a candidate. */
int spares_connect(const char *launcher, int pe);

/* ---- For a candidate ---- */

struct grant {
    int count; /* negative if more spares are starting, so that it pays to ask again */
    struct contact first;
    int socket;
};

/* Grants none if the launcher has none. The caller places each, and is done when the start is. */
struct grant spares_ask(const char *launcher, int wanted, bool may_wait);
void spares_place(const struct grant *grant, const struct pe_assignment *placement);
void spares_done(struct grant *grant);

/* True once one of them has died or started, so that the others need not wait for it. */
bool spares_have_ended(const struct grant *grant);

/* ---- For a spare ---- */

/* Waits for as long as it takes. Returns 0, or -errno with an error text. */
int spares_await_placement(int socket, const struct contact *own, struct pe_assignment *placement);

/* Tells the launcher that this spare will never become a PE. */
void spares_resign(int socket);
