/* The wire, as UCX's eager active messages. */
#include "base/plugin.h"
#include "transport/wire.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>

#define MESSAGE_ID 0

struct wire {
    const struct wire_handlers *handlers;
    void *user;
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_address_t *address;
    size_t address_bytes;
    int descriptor;
    int npes;
    ucp_ep_h endpoints[];
};

/* What UCX keeps for us in each request. */
struct request {
    struct wire *wire;
};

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
    (void)status; /* a failure is also reported to on_failure() */
    const struct wire *wire = ((const struct request *)request)->wire;
    ucp_request_free(request);
    wire->handlers->sent(wire->user, cookie);
}

static void on_failure(void *argument, ucp_ep_h endpoint, ucs_status_t status)
{
    const struct wire *wire = argument;
    for (int pe = 0; pe < wire->npes; pe++)
        if (wire->endpoints[pe] == endpoint)
            wire->handlers->lost(wire->user, pe, ucs_status_string(status));
}

static void wire_close(struct wire *wire)
{
    /* Every PE has finished by now, so there is nothing to flush and no one to tell. */
    ucp_request_param_t abrupt = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                  .flags = UCP_EP_CLOSE_FLAG_FORCE};
    for (int pe = 0; pe < wire->npes; pe++) {
        void *request = wire->endpoints[pe] ? ucp_ep_close_nbx(wire->endpoints[pe], &abrupt) : NULL;
        if (!UCS_PTR_IS_PTR(request))
            continue;
        while (ucp_request_check_status(request) == UCS_INPROGRESS)
            ucp_worker_progress(wire->worker);
        ucp_request_free(request);
    }
    if (wire->address)
        ucp_worker_release_address(wire->worker, wire->address);
    if (wire->worker)
        ucp_worker_destroy(wire->worker);
    if (wire->context)
        ucp_cleanup(wire->context);
    free(wire);
}

static ucs_status_t wire_start(struct wire *wire)
{
    ucp_params_t context = {.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_REQUEST_SIZE,
                            .features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP,
                            .request_size = sizeof(struct request)};
    ucp_worker_params_t worker = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = MESSAGE_ID,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = on_message,
        .arg = wire};
    ucs_status_t status = ucp_init(&context, NULL, &wire->context);
    if (status || !wire->npes)
        return status;
    if ((status = ucp_worker_create(wire->context, &worker, &wire->worker)) ||
        (status = ucp_worker_set_am_recv_handler(wire->worker, &handler)) ||
        (status = ucp_worker_get_efd(wire->worker, &wire->descriptor)))
        return status;
    return ucp_worker_get_address(wire->worker, &wire->address, &wire->address_bytes);
}

static struct wire *wire_create(int npes, const struct wire_handlers *handlers, void *user,
                                char why[WIRE_TEXT_MAX])
{
    struct wire *wire = calloc(1, sizeof *wire + (size_t)npes * sizeof(void *));
    ucs_status_t status = UCS_ERR_NO_MEMORY;
    if (wire) {
        *wire = (struct wire){.handlers = handlers, .user = user, .npes = npes};
        if ((status = wire_start(wire)) == UCS_OK)
            return wire;
        wire_close(wire);
    }
    snprintf(why, WIRE_TEXT_MAX, "%s", ucs_status_string(status));
    return NULL;
}

static const void *wire_address(const struct wire *wire, size_t *bytes)
{
    *bytes = wire->address_bytes;
    return wire->address;
}

static ucs_status_t wire_connect(struct wire *wire, int pe, const void *address)
{
    ucp_ep_params_t endpoint = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                              UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                              UCP_EP_PARAM_FIELD_ERR_HANDLER,
                                .address = address,
                                .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                                .err_handler = {on_failure, wire}};
    return wire->endpoints[pe] ? UCS_OK
                               : ucp_ep_create(wire->worker, &endpoint, &wire->endpoints[pe]);
}

static void wire_send(struct wire *wire, const struct wire_message *message)
{
    ucp_request_param_t parameters = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FIELD_CALLBACK |
                        UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_MEMORY_TYPE,
        .flags = UCP_AM_SEND_FLAG_EAGER,
        .cb.send = on_sent,
        .user_data = message->cookie,
        .memory_type = UCS_MEMORY_TYPE_HOST};
    ucs_status_t status = wire_connect(wire, message->pe, message->address);
    if (status == UCS_OK) {
        void *request =
            ucp_am_send_nbx(wire->endpoints[message->pe], MESSAGE_ID, message->header,
                            message->header_bytes, message->body, message->bytes, &parameters);
        if (UCS_PTR_IS_PTR(request)) {
            ((struct request *)request)->wire = wire;
            return;
        }
        status = UCS_PTR_STATUS(request);
    }
    if (status != UCS_OK)
        wire->handlers->lost(wire->user, message->pe, ucs_status_string(status));
    wire->handlers->sent(wire->user, message->cookie);
}

static bool wire_progress(struct wire *wire) { return ucp_worker_progress(wire->worker); }
static int wire_arm(struct wire *wire)
{
    return ucp_worker_arm(wire->worker) == UCS_OK ? wire->descriptor : -1;
}

/* UCX lists its resources only as text, in lines that end in TRANSPORT/DEVICE. */
static void wire_describe(const struct wire *wire, char text[WIRE_TEXT_MAX])
{
    char *report = NULL, *state;
    size_t bytes;
    FILE *file = open_memstream(&report, &bytes);
    snprintf(text, WIRE_TEXT_MAX, "UCX %s:", ucp_get_version_string());
    if (!file)
        return;
    ucp_context_print_info(wire->context, file);
    fclose(file);
    for (char *line = strtok_r(report, "\n", &state); line; line = strtok_r(NULL, "\n", &state))
        if (strstr(line, "resource"))
            snprintf(strchr(text, '\0'), WIRE_TEXT_MAX - strlen(text), "%s", strrchr(line, ' '));
    free(report);
}

static const struct wire_operations operations = {
    wire_create, wire_close, wire_address, wire_send, wire_progress, wire_arm, wire_describe};

PLUGIN_DEFINE(&operations);
