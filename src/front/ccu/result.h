/* From the core's errors to CCU's. */
#pragma once

#include "core/instance.h"

#include <ccu.h>
#include <errno.h>

static inline CcuResult ccu_result(int status)
{
    switch (-status) {
    case 0: return CCU_SUCCESS;
    case EFAULT: return CCU_E_PTR;
    case ENOENT: return CCU_E_NOT_FOUND;
    case EAGAIN: return CCU_E_NOT_READY;
    case ENOMEM:
    case ENOSPC: return CCU_E_MEMORY;
    default: return CCU_E_PARA;
    }
}

static inline CcuResult ccu_report(const char *call, int status)
{
    struct instance *instance = instance_find();
    if (status && instance && instance_status(instance)) {
        failure_notice(instance, FAILURE_RETURNED);
        return CCU_E_FAILED;
    }
    return ccu_result(error_report(call, status));
}

static inline CcuResult ccu_refuse_null(const char *what, const char *call)
{
    return ccu_report(call, error_set(EFAULT, "%s is a null pointer", what));
}

/* True while this thread is inside a kernel's function. */
bool ccu_is_recording(void);
