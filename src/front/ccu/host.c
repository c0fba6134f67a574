/* <ccu.h>: endpoints, memory, channels and launches. */
#include "core/poll.h"
#include "front/ccu/result.h"
#include "front/ccu/schedule.h"

CcuResult HcommEndpointCreate(uint32_t die, EndpointHandle *endpoint)
{
    if (!endpoint)
        return ccu_refuse_null("the place for the handle", CALL);
    *endpoint = 0;
    return ccu_report(CALL, endpoint_create(die, endpoint, CALL));
}

CcuResult HcommEndpointDestroy(EndpointHandle endpoint)
{
    if (ccu_is_recording())
        return ccu_report(CALL, error_set(EINVAL, "a kernel's function only records; destroy "
                                                  "the endpoint after the registration"));
    return ccu_report(CALL, schedule_destroy_endpoint(endpoint, CALL));
}

CcuResult HcommMemReg(EndpointHandle endpoint, void *address, uint64_t size)
{
    registry_lock();
    struct die_endpoint *found = registry_find(endpoint, REGISTRY_ENDPOINT);
    int status = found ? endpoint_register(found, address, size) : -ENOENT;
    registry_unlock();
    return ccu_report(CALL, status);
}

CcuResult HcommChannelCreate(EndpointHandle endpoint, int pe, ChannelHandle *channel)
{
    if (!channel)
        return ccu_refuse_null("the place for the handle", CALL);
    *channel = 0;
    registry_lock();
    struct die_endpoint *found = registry_find(endpoint, REGISTRY_ENDPOINT);
    int status = found ? channel_open(found, pe, channel, CALL) : -ENOENT;
    registry_unlock();
    return ccu_report(CALL, status);
}

CcuResult HcommChannelGetStatus(ChannelHandle channel, CcuChannelStatus *status)
{
    if (!status)
        return ccu_refuse_null("the place for the status", CALL);
    registry_lock();
    const struct channel *found = registry_find(channel, REGISTRY_CHANNEL);
    struct instance *instance = found ? found->registered.instance : NULL;
    bool ready = found && channel_is_ready(found);
    registry_unlock();
    *status = ready ? CCU_CHANNEL_READY : CCU_CHANNEL_CONNECTING;
    if (instance && !ready) {
        struct wait wait = instance_wait(instance, CALL);
        poll_failed(instance, &wait);
    }
    return ccu_report(CALL, instance ? instance_status(instance) : -ENOENT);
}

CcuResult HcommCcuKernelLaunch(CcuKernelHandle kernel, const uint64_t *arguments, uint32_t count,
                               void *stream)
{
    return ccu_report(CALL, schedule_launch(kernel, arguments, count, stream, CALL));
}

CcuResult HcommCcuKernelDestroy(CcuKernelHandle kernel)
{
    return ccu_report(CALL, schedule_destroy(kernel, CALL));
}
