/* The data of a point. It is reached only through the device's copy, so it may lie on any device.
 */
#pragma once

#include "device.h"

/* Fills this PE's source with words that no other PE, point or place has, and its target with the
 * opposite of what `sender` has for it. Returns 0 if all went well. */
int verify_prepare(const struct device_calls *device, const struct point *point, uint64_t number,
                   int pe, int sender);

/* Checks this PE's target and signals, and prints the first difference. */
bool verify_arrival(const struct device_calls *device, const struct point *point, uint64_t number,
                    int pe, int sender);
