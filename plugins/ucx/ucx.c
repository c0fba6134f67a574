/* The wire, as UCX's eager active messages. */
#include "base/plugin.h"
#include "device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MESSAGE_ID 0
/* Where UCX pins memory, it is made to copy a larger body. It would otherwise register it, and a
 * failure would lose the packet, though packets are the way out for what cannot be pinned. */
#define CONTIGUOUS_MOST 128

struct wire {
    const struct wire_handlers *handlers;
    void *user;
    struct ucx_device *device;
    struct ucx_worker *worker;
    ucp_datatype_t copied; /* 0 if bodies are sent from where they lie */
    int descriptor;
    bool can_wake; /* every arrival makes the descriptor readable */
};

/* ---- A datatype that UCX has to copy. Its state is the body's address and size. ---- */

struct body {
    const char *start;
    size_t bytes;
};

static void *body_start(void *context, const void *buffer, size_t count)
{
    (void)context;
    struct body *body = malloc(sizeof *body);
    if (!body)
        abort(); /* UCX offers no way to fail here. */
    *body = (struct body){buffer, count};
    return body;
}

static size_t body_size(void *state) { return ((const struct body *)state)->bytes; }

static size_t body_pack(void *state, size_t offset, void *dest, size_t room)
{
    const struct body *body = state;
    size_t bytes = body->bytes - offset < room ? body->bytes - offset : room;
    memcpy(dest, body->start + offset, bytes);
    return bytes;
}

static const ucp_generic_dt_ops_t body_operations = {
    .start_pack = body_start, .packed_size = body_size, .pack = body_pack, .finish = free};

/* ---- The wire ---- */

static ucs_status_t on_message(void *argument, const void *header, size_t header_bytes, void *body,
                               size_t bytes, const ucp_am_recv_param_t *parameters)
{
    const struct wire *wire = argument;
    if (!(parameters->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV))
        wire->handlers->received(wire->user, header, header_bytes, body, bytes);
    return UCS_OK;
}

static void on_sent(void *request, ucs_status_t status, void *cookie)
{
    (void)status; /* a failure is also reported to on_lost() */
    const struct wire *wire = ((const struct ucx_request *)request)->owner;
    ucp_request_free(request);
    wire->handlers->sent(wire->user, cookie);
}

static void on_lost(void *user, int pe, const char *why)
{
    const struct wire *wire = user;
    wire->handlers->lost(wire->user, pe, why, false);
}

static void wire_close(struct wire *wire)
{
    if (wire->worker) {
        ucx_worker_disconnect(wire->worker);
        ucx_worker_close(wire->worker);
    }
    if (wire->copied)
        ucp_dt_destroy(wire->copied);
    device_release(&wire->device->base);
    free(wire);
}

static ucs_status_t keep_address(struct wire *wire)
{
    struct rdma_device *device = &wire->device->base;
    ucp_address_t *address;
    size_t bytes;
    ucs_status_t status = ucp_worker_get_address(wire->worker->worker, &address, &bytes);
    if (status)
        return status;
    if (bytes <= sizeof device->address)
        memcpy(device->address, address, device->address_bytes = bytes);
    ucp_worker_release_address(wire->worker->worker, address);
    return device->address_bytes ? UCS_OK : UCS_ERR_EXCEEDS_LIMIT;
}

static ucs_status_t wire_start(struct wire *wire)
{
    static const struct rdma_handlers handlers = {.lost = on_lost};
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = MESSAGE_ID,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = on_message,
        .arg = wire};
    wire->can_wake = device_can_wake(wire->device);
    ucs_status_t status;
    if ((status = ucx_worker_create(wire->device, &handlers, wire, &wire->worker)) ||
        (status = ucp_worker_set_am_recv_handler(wire->worker->worker, &handler)) ||
        (status = ucp_worker_get_efd(wire->worker->worker, &wire->descriptor)) ||
        (wire->device->pins &&
         (status = ucp_dt_create_generic(&body_operations, NULL, &wire->copied))))
        return status;
    return keep_address(wire);
}

static int wire_create(const struct wire_plan *plan, struct wire **created, char why[WIRE_TEXT_MAX])
{
    struct ucx_device *device;
    int error = device_open(plan, &device, why);
    if (error)
        return error;
    struct wire *wire = calloc(1, sizeof *wire);
    ucs_status_t status = UCS_ERR_NO_MEMORY;
    if (wire) {
        *wire = (struct wire){.handlers = plan->handlers, .user = plan->user, .device = device};
        if (!plan->npes || (status = wire_start(wire)) == UCS_OK) {
            *created = wire;
            return 0;
        }
        wire_close(wire);
    } else {
        device_release(&device->base);
    }
    snprintf(why, WIRE_TEXT_MAX,
             "UCX does not start: %s; check UCX_TLS and UCX_NET_DEVICES, or learn more with "
             "UCX_LOG_LEVEL=diag",
             ucs_status_string(status));
    return -ENETDOWN;
}

static const void *wire_address(const struct wire *wire, size_t *bytes)
{
    *bytes = wire->device->base.address_bytes;
    return wire->device->base.address;
}

static void wire_send(struct wire *wire, const struct wire_message *message)
{
    ucp_request_param_t parameters = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_CALLBACK |
                        UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_MEMORY_TYPE,
        .flags = UCP_AM_SEND_FLAG_EAGER,
        .cb.send = on_sent,
        .user_data = message->cookie,
        .datatype = wire->copied,
        .memory_type = UCS_MEMORY_TYPE_HOST};
    if (wire->copied && message->bytes > CONTIGUOUS_MOST)
        parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
    const ucp_ep_h *endpoint = &wire->worker->endpoints[message->pe];
    ucs_status_t status =
        *endpoint ? UCS_OK : ucx_worker_connect(wire->worker, message->pe, message->address);
    if (status == UCS_OK) {
        void *request =
            ucp_am_send_nbx(*endpoint, MESSAGE_ID, message->header, message->header_bytes,
                            message->body, message->bytes, &parameters);
        if (UCS_PTR_IS_PTR(request)) {
            ((struct ucx_request *)request)->owner = wire;
            return;
        }
        status = UCS_PTR_STATUS(request);
    }
    if (status != UCS_OK)
        ucx_worker_lose(wire->worker, message->pe, status);
    wire->handlers->sent(wire->user, message->cookie);
}

static bool wire_progress(struct wire *wire) { return ucp_worker_progress(wire->worker->worker); }

static int wire_arm(struct wire *wire, bool *needs_polls)
{
    *needs_polls = !wire->can_wake;
    return ucp_worker_arm(wire->worker->worker) == UCS_OK ? wire->descriptor : -1;
}

static void wire_describe(const struct wire *wire, char text[WIRE_TEXT_MAX])
{
    snprintf(text, WIRE_TEXT_MAX, "UCX %.20s:%.360s", ucp_get_version_string(),
             wire->device->resources);
}

/* Before 1.14, the TCP transport then fails an assertion. */
static bool wire_is_fragile(void)
{
    unsigned major, minor, release;
    ucp_get_version(&major, &minor, &release);
    return major == 1 && minor < 14;
}

struct rdma_device *wire_hold_device(struct wire *wire)
{
    wire->device->holders++;
    return &wire->device->base;
}

static const struct wire_operations operations = {wire_create,   wire_close,      wire_address,
                                                  wire_send,     wire_progress,   wire_arm,
                                                  wire_describe, wire_is_fragile, &rdma_operations};

PLUGIN_DEFINE(&operations);
