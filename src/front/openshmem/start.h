/* What a call that may return a request gives to the program. */
#pragma once

#include "front/common/calls.h"

#include <shmemx.h>

/* A request that could not start is its errno, which no address is as small as. So it needs no
 * freeing by a program that has taken the error from the start. */
static inline int start_result(int status, shmemx_request_t *request)
{
    if (UNLIKELY(status) && request)
        *request = (shmemx_request_t)(uintptr_t)-status;
    return call_result(status);
}
