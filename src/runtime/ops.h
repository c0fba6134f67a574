/* The table that an instance starts with, in which every call goes straight to the library. */
#pragma once

#include "core/ops.h"

extern const struct instance_ops instance_ops_direct;
