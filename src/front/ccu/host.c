/* <ccu.h>: endpoints, memory, channels and launches. */
#include "front/ccu/result.h"
#include "kernel/schedule.h"

CcuResult HcommEndpointCreate(uint32_t die, EndpointHandle *endpoint)
{
    if (!endpoint)
        return ccu_refuse_null("the place for the handle", __func__);
    *endpoint = 0;
    return ccu_report(__func__, endpoint_create(die, endpoint, __func__));
}

CcuResult HcommEndpointDestroy(EndpointHandle endpoint)
{
    if (ccu_is_recording())
        return ccu_report(__func__, error_set(EINVAL, "a kernel's function only records; destroy "
                                                      "the endpoint after the registration"));
    return ccu_report(__func__, schedule_destroy_endpoint(endpoint, __func__));
}

CcuResult HcommMemReg(EndpointHandle endpoint, void *address, uint64_t size)
{
    registry_lock();
    struct die_endpoint *found = registry_find(endpoint, REGISTRY_ENDPOINT);
    int status = found ? endpoint_register(found, address, size) : -ENOENT;
    registry_unlock();
    return ccu_report(__func__, status);
}

CcuResult HcommChannelCreate(EndpointHandle endpoint, int pe, ChannelHandle *channel)
{
    if (!channel)
        return ccu_refuse_null("the place for the handle", __func__);
    *channel = 0;
    registry_lock();
    struct die_endpoint *found = registry_find(endpoint, REGISTRY_ENDPOINT);
    int status = found ? channel_open(found, pe, channel, __func__) : -ENOENT;
    registry_unlock();
    return ccu_report(__func__, status);
}

CcuResult HcommChannelGetStatus(ChannelHandle channel, CcuChannelStatus *status)
{
    if (!status)
        return ccu_refuse_null("the place for the status", __func__);
    registry_lock();
    const struct channel *found = registry_find(channel, REGISTRY_CHANNEL);
    struct instance *instance = found ? found->registered.instance : NULL;
    bool ready = found && channel_is_ready(found);
    registry_unlock();
    *status = ready ? CCU_CHANNEL_READY : CCU_CHANNEL_CONNECTING;
    if (instance && !ready)
        instance_poll(instance, __func__);
    return ccu_report(__func__, instance ? 0 : -ENOENT);
}

CcuResult HcommCcuKernelLaunch(CcuKernelHandle kernel, const uint64_t *arguments, uint32_t count,
                               void *stream)
{
    return ccu_report(__func__, schedule_launch(kernel, arguments, count, stream, __func__));
}

CcuResult HcommCcuKernelDestroy(CcuKernelHandle kernel)
{
    return ccu_report(__func__, schedule_destroy(kernel, __func__));
}
