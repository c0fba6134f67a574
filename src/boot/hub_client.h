/* A PE's side of the hub. hub_client.c implements bootstrap.h with it. */
#pragma once

#include "boot/bootstrap.h"

/* Connects to the plan's address and greets. Returns the socket, or -errno with an error text. */
int hub_connect(const struct bootstrap_plan *plan, int64_t deadline);
