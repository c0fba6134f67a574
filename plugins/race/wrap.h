/* The linker sends the program's calls of a name to __wrap_NAME, which may call __real_NAME. Other
 * libraries' calls are left alone. CMakeLists.txt collects the lines that begin with WRAP. */
#pragma once

#include "check/hooks.h"

#define WRAP(name, result, parameters)                                                             \
    result __real_##name parameters;                                                               \
    result __wrap_##name parameters

#define REAL(name) __real_##name

#define release isomem_race_release
#define acquire isomem_race_acquire
