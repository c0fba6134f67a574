/* A UCX worker and its endpoints, which both the wire and RDMA use. */
#include "device.h"

#include "base/clock.h"
#include "base/platform.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Closing an endpoint involves no peer, so this only guards against a fault of UCX. */
#define CLOSE_TIME (2 * SECOND)

static struct ucx_device *device_of(struct rdma_device *base)
{
    return CONTAINER_OF(base, struct ucx_device, base);
}

/* ---- Workers and endpoints ---- */

ucs_status_t ucx_worker_create(struct ucx_device *device, const struct rdma_handlers *handlers,
                               void *user, struct ucx_worker **created)
{
    struct ucx_worker *worker = calloc(1, sizeof *worker + (size_t)device->npes * sizeof(void *));
    if (!worker)
        return UCS_ERR_NO_MEMORY;
    *worker = (struct ucx_worker){.device = device, .handlers = handlers, .user = user};
    ucp_worker_params_t parameters = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                      .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    /* It warns of each of our defaults that no transport has taken. */
    ucx_quiet++;
    ucs_status_t status = ucp_worker_create(device->context, &parameters, &worker->worker);
    ucx_quiet--;
    if (status)
        free(worker);
    else
        *created = worker;
    return status;
}

void ucx_worker_lose(const struct ucx_worker *worker, int pe, ucs_status_t status)
{
    char why[WIRE_TEXT_MAX];
    snprintf(why, sizeof why,
             "%s; check the network and UCX_NET_DEVICES, or set ISOMEM_NETWORK=tcp",
             ucs_status_string(status));
    if (worker->handlers)
        worker->handlers->lost(worker->user, pe, why);
}

static void on_failure(void *argument, ucp_ep_h endpoint, ucs_status_t status)
{
    const struct ucx_worker *worker = argument;
    for (int pe = 0; pe < worker->device->npes; pe++)
        if (worker->endpoints[pe] == endpoint)
            ucx_worker_lose(worker, pe, status);
}

ucs_status_t ucx_worker_connect(struct ucx_worker *worker, int pe, const void *address)
{
    ucp_ep_params_t parameters = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                                UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                                UCP_EP_PARAM_FIELD_ERR_HANDLER,
                                  .address = address,
                                  .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                                  .err_handler = {on_failure, worker}};
    return ucp_ep_create(worker->worker, &parameters, &worker->endpoints[pe]);
}

/* Every PE has finished by now, or the job has failed: there is nothing to flush and no one to
 * tell. UCX would warn of each packet whose acknowledgement a quicker peer no longer sends. */
void ucx_worker_disconnect(struct ucx_worker *worker)
{
    ucp_request_param_t abrupt = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                  .flags = UCP_EP_CLOSE_FLAG_FORCE};
    worker->handlers = NULL;
    ucx_quiet++;
    for (int pe = 0; pe < worker->device->npes; pe++) {
        ucp_ep_h endpoint = worker->endpoints[pe];
        void *request = endpoint ? ucp_ep_close_nbx(endpoint, &abrupt) : NULL;
        if (!UCS_PTR_IS_PTR(request))
            continue;
        for (int64_t deadline = clock_deadline(CLOSE_TIME);
             ucp_request_check_status(request) == UCS_INPROGRESS && clock_now() < deadline;)
            ucp_worker_progress(worker->worker);
        ucp_request_free(request);
    }
    ucx_quiet--;
}

void ucx_worker_close(struct ucx_worker *worker)
{
    ucx_quiet++;
    ucp_worker_destroy(worker->worker);
    ucx_quiet--;
    free(worker);
}

static struct ucx_worker *worker_open(struct rdma_device *device,
                                      const struct rdma_handlers *handlers, void *user)
{
    struct ucx_worker *worker = NULL;
    ucx_worker_create(device_of(device), handlers, user, &worker);
    return worker;
}

static bool worker_progress(struct ucx_worker *worker)
{
    return ucp_worker_progress(worker->worker);
}

/* UCX 1.13 tells an endpoint's lanes only as text: a line has the transport, and then its uses. */
static int count_rdma_lanes(ucp_ep_h endpoint)
{
    char *report = NULL, *state;
    size_t bytes;
    FILE *file = open_memstream(&report, &bytes);
    if (!file)
        return 0;
    ucp_ep_print_info(endpoint, file);
    fclose(file);
    int found = 0;
    for (char *line = strtok_r(report, "\n", &state); line; line = strtok_r(NULL, "\n", &state))
        found += strstr(line, "lane[") && names_rdma(line) && strstr(line, " rma");
    free(report);
    return found;
}

static bool worker_connect(struct ucx_worker *worker, int pe, const void *address)
{
    ucx_quiet++;
    ucs_status_t status = ucx_worker_connect(worker, pe, address);
    ucx_quiet--;
    int lanes = status ? 0 : worker->device->emulates ? 1 : count_rdma_lanes(worker->endpoints[pe]);
    worker->has_several_lanes |= lanes > 1;
    return lanes;
}

/* ---- Memory ---- */

static void *register_memory(struct rdma_device *device, void *address, size_t bytes)
{
    ucp_mem_map_params_t parameters = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                     UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                     UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                       .address = address,
                                       .length = bytes,
                                       .memory_type = UCS_MEMORY_TYPE_HOST};
    ucp_mem_h registration;
    ucx_quiet++;
    ucs_status_t status = ucp_mem_map(device_of(device)->context, &parameters, &registration);
    ucx_quiet--;
    return status ? NULL : registration;
}

static void deregister_memory(struct rdma_device *device, void *registration)
{
    ucp_mem_unmap(device_of(device)->context, registration);
}

static size_t pack_key(struct rdma_device *device, void *registration, char key[RDMA_KEY_MAX])
{
    void *packed;
    size_t bytes;
    if (ucp_rkey_pack(device_of(device)->context, registration, &packed, &bytes))
        return 0;
    bytes = bytes <= RDMA_KEY_MAX ? bytes : 0;
    memcpy(key, packed, bytes);
    ucp_rkey_buffer_release(packed);
    return bytes;
}

static void *unpack_key(struct ucx_worker *worker, int pe, const void *packed)
{
    ucp_rkey_h key;
    return ucp_ep_rkey_unpack(worker->endpoints[pe], packed, &key) ? NULL : key;
}

static void destroy_key(void *key) { ucp_rkey_destroy(key); }

/* ---- Reads and writes ---- */

static void on_completed(void *request, ucs_status_t status, void *cookie)
{
    struct ucx_request ours = *(const struct ucx_request *)request;
    const struct ucx_worker *worker = ours.owner;
    ucp_request_free(request);
    if (status)
        ucx_worker_lose(worker, ours.pe, status);
    else if (worker->handlers)
        worker->handlers->completed(cookie);
}

static enum rdma_outcome outcome_of(struct ucx_worker *worker, int pe, void *request)
{
    if (!UCS_PTR_IS_PTR(request))
        return request ? RDMA_REFUSED : RDMA_COMPLETE;
    *(struct ucx_request *)request = (struct ucx_request){worker, pe};
    return RDMA_STARTED;
}

static enum rdma_outcome worker_access(struct ucx_worker *worker, const struct rdma_access *access)
{
    ucp_request_param_t parameters = {.op_attr_mask =
                                          UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                                          UCP_OP_ATTR_FIELD_MEMORY_TYPE |
                                          (access->registration ? UCP_OP_ATTR_FIELD_MEMH : 0),
                                      .cb.send = on_completed,
                                      .user_data = access->cookie,
                                      .memory_type = UCS_MEMORY_TYPE_HOST,
                                      .memh = access->registration};
    ucp_ep_h endpoint = worker->endpoints[access->pe];
    ucx_quiet++;
    void *request = access->is_put ? ucp_put_nbx(endpoint, access->local, access->bytes,
                                                 access->remote, access->key, &parameters)
                                   : ucp_get_nbx(endpoint, access->local, access->bytes,
                                                 access->remote, access->key, &parameters);
    ucx_quiet--;
    return outcome_of(worker, access->pe, request);
}

static enum rdma_outcome worker_flush(struct ucx_worker *worker, int pe, void *cookie)
{
    ucp_request_param_t parameters = {.op_attr_mask =
                                          UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                                      .cb.send = on_completed,
                                      .user_data = cookie};
    void *request = ucp_ep_flush_nbx(worker->endpoints[pe], &parameters);
    if (!UCS_PTR_IS_ERR(request))
        return outcome_of(worker, pe, request);
    ucx_worker_lose(worker, pe, UCS_PTR_STATUS(request));
    return RDMA_STARTED;
}

/* On one lane, a read that follows a flush cannot overtake what was flushed. On several, UCX's
 * strong fence makes each card write out what it has taken. */
static void worker_fence(struct ucx_worker *worker, int pe)
{
    ucs_status_t status = worker->has_several_lanes ? ucp_worker_fence(worker->worker) : UCS_OK;
    if (status)
        ucx_worker_lose(worker, pe, status);
}

const struct rdma_operations rdma_operations = {
    .hold = wire_hold_device,
    .release = device_release,
    .register_memory = register_memory,
    .deregister_memory = deregister_memory,
    .pack_key = pack_key,
    .worker_open = worker_open,
    .worker_disconnect = ucx_worker_disconnect,
    .worker_close = ucx_worker_close,
    .progress = worker_progress,
    .connect = worker_connect,
    .unpack_key = unpack_key,
    .destroy_key = destroy_key,
    .access = worker_access,
    .flush = worker_flush,
    .fence = worker_fence,
};
