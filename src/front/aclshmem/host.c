/* The host's runtime calls. */
#include "front/aclshmem/front.h"

#include <errno.h>

/* Nothing lasts longer than an instance, so these two have no work. */
aclError aclInit(const char *config_path)
{
    (void)config_path;
    return 0;
}

aclError aclFinalize(void) { return 0; }

/* Every device's number stands for this machine's CPUs. */
static int device_check(int32_t device, const char *call)
{
    return error_report(
        call, device < 0 ? error_set(ENODEV, "the device is %d; give 0 or more", device) : 0);
}

aclError aclrtSetDevice(int32_t device) { return device_check(device, CALL); }
aclError aclrtResetDevice(int32_t device) { return device_check(device, CALL); }

aclError aclrtCreateStream(aclrtStream *stream) { return call_stream_create(stream, CALL); }

aclError aclrtSynchronizeStream(aclrtStream stream)
{
    return call_result(stream_synchronize((struct stream *)stream, CALL));
}

aclError aclrtDestroyStream(aclrtStream stream)
{
    return call_result(stream_destroy((struct stream *)stream, CALL));
}

aclError aclrtMemcpy(void *dst, size_t dst_size, const void *src, size_t size, aclrtMemcpyKind kind)
{
    int status = 0;
    if ((unsigned)kind > ACL_MEMCPY_DEVICE_TO_DEVICE)
        status = error_set(EINVAL, "%d is not one of the ACL_MEMCPY_ kinds", (int)kind);
    else if (size > dst_size)
        status = error_set(EINVAL, "%zu bytes do not fit into a dst of %zu", size, dst_size);
    else if (size && (!dst || !src))
        status = error_set(EINVAL, "%s is a null pointer, with %zu bytes to move",
                           dst ? "src" : "dst", size);
    else if (size)
        memmove(dst, src, size);
    struct instance *instance = instance_find();
    if (!status && instance)
        OPS_EVENT(instance->ops, copied, instance, dst, src, size, CALL);
    return error_report(CALL, status);
}

aclError aclrtWaitAndResetNotify(aclrtNotify notify, aclrtStream stream, uint32_t timeout)
{
    return call_result(
        notify_wait(notify_from(notify, CALL), (struct stream *)stream, timeout * SECOND, CALL));
}
