#include "core/failure.h"

#include "core/instance.h"

#include <stdarg.h>

int failure_raise(struct instance *instance, int code, const char *call, const char *format, ...)
{
    char text[ERROR_TEXT_MAX];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    struct failure *failure = &instance->failure;
    if (!failure->returns)
        error_fatal(call, "%s", text);

    pthread_mutex_lock(&failure->lock);
    if (!instance_status(instance)) {
        snprintf(failure->text, sizeof failure->text, "PE %d: %s: %.900s", instance->pe, call,
                 text);
        instance->policy.status = -code;
    }
    pthread_mutex_unlock(&failure->lock);
    doorbell_ring_surely(instance->policy.doorbell);
    return instance_status(instance);
}
