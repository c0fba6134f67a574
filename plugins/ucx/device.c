#include "device.h"

#include "base/settings.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucs/debug/log_def.h>
#include <unistd.h>

/* Under `ulimit -l`, UCX's own buffers get half, and at least this much: with short queues, the
 * wire and one worker pin about 10 MiB for each device. */
#define OWN_BUFFERS_LEAST (24 * MIB)
#define LOCKED_LEAST (32 * MIB)
#define SHORT_QUEUES_BELOW GIB
#define LOCKED_PER_WORKER (128 * MIB)

_Thread_local int ucx_quiet;

static ucs_log_func_rc_t filter_log(const char *file, unsigned line, const char *function,
                                    ucs_log_level_t level,
                                    const ucs_log_component_config_t *component,
                                    const char *message, va_list arguments)
{
    (void)file, (void)line, (void)function, (void)message, (void)arguments;
    return ucx_quiet && level != UCS_LOG_LEVEL_FATAL && component->log_level <= UCS_LOG_LEVEL_WARN
               ? UCS_LOG_FUNC_RC_STOP
               : UCS_LOG_FUNC_RC_CONTINUE;
}

static void install_filter(void) { ucs_log_push_handler(filter_log); }

bool names_rdma(const char *text)
{
    return strstr(text, "rc_verbs/") || strstr(text, "rc_mlx5/") || strstr(text, "dc_mlx5/") ||
           strstr(text, "srd/") || strstr(text, "ugni_rdma/");
}

/* SIZE_MAX if there is no limit, or if the kernel lets this process exceed it. */
static size_t locked_memory_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) || limit.rlim_cur == RLIM_INFINITY)
        return SIZE_MAX;
    size_t more = limit.rlim_cur + MIB;
    void *probe = mmap(NULL, more, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (probe == MAP_FAILED)
        return limit.rlim_cur;
    bool exempt = !mlock2(probe, more, MLOCK_ONFAULT);
    munmap(probe, more);
    return exempt ? SIZE_MAX : limit.rlim_cur;
}

/* ---- Configuration ---- */

struct configuration {
    ucp_config_t *config;
    char *listing; /* of UCP's own variables; those that nobody has set are commented out */
};

static ucs_status_t configuration_read(struct configuration *configuration)
{
    ucs_status_t status = ucp_config_read(NULL, NULL, &configuration->config);
    size_t bytes;
    FILE *file = status ? NULL : open_memstream(&configuration->listing, &bytes);
    if (file) {
        fputc('\n', file);
        ucp_config_print(configuration->config, file, NULL,
                         UCS_CONFIG_PRINT_CONFIG | UCS_CONFIG_PRINT_COMMENT_DEFAULT);
        fclose(file);
    }
    return status;
}

/* True if the environment sets the variable, under any prefix; or a ucx.conf does, for one of UCP's
 * own. */
static bool is_set(const struct configuration *configuration, const char *name)
{
    char text[80];
    snprintf(text, sizeof text, "\nUCX_%s=", name);
    if (configuration->listing && strstr(configuration->listing, text))
        return true;
    for (char **entry = environ; *entry; entry++)
        if (!strncmp(*entry, "UCX_", 4) && strstr(*entry, text + strlen("\nUCX")))
            return true;
    return false;
}

/* UCX 1.13 knows a transport's own variables without its prefix, and later versions with it. */
static void set_default(const struct configuration *configuration, const char *prefix,
                        const char *name, const char *value)
{
    if (is_set(configuration, name))
        return;
    char full[80];
    snprintf(full, sizeof full, "%s%s", prefix, name);
    ucp_config_modify(configuration->config, name, value);
    if (*prefix)
        ucp_config_modify(configuration->config, full, value);
}

/* Takes UCX's own TCP out of the transports, whatever UCX_TLS says. */
static void forbid_tcp(const struct configuration *configuration)
{
    const char *line = configuration->listing ? strstr(configuration->listing, "\nUCX_TLS=") : NULL;
    char given[WIRE_TEXT_MAX] = "all", kept[sizeof given + sizeof ",tcp"] = "self", *state;
    if (line)
        sscanf(line, " UCX_TLS=%399[^\n]", given);
    if (*given == '^' || !strcmp(given, "all")) {
        snprintf(kept, sizeof kept, "%s,tcp", *given == '^' ? given : "^sm");
    } else {
        for (char *name = strtok_r(given, ",", &state); name; name = strtok_r(NULL, ",", &state))
            if (!strstr(name, "tcp") && strcmp(name, "self") != 0)
                snprintf(strchr(kept, '\0'), sizeof kept - strlen(kept), ",%s", name);
    }
    ucp_config_modify(configuration->config, "TLS", kept);
}

static void configure_for_tcp(const struct configuration *configuration,
                              const struct wire_plan *plan)
{
    struct port_range ports = plan->settings->ports;
    char range[32];
    snprintf(range, sizeof range, "%d-%d", ports.first, ports.last);
    if (ports.first)
        set_default(configuration, "TCP_", "PORT_RANGE", range);
    /* One system call for each message (peerbench: put_1m). UCX refuses to send segments larger
     * than it receives, so the two go together. A pool starts with two buffers. */
    if (!is_set(configuration, "TX_SEG_SIZE") && !is_set(configuration, "RX_SEG_SIZE")) {
        set_default(configuration, "TCP_", "TX_SEG_SIZE", "256k");
        set_default(configuration, "TCP_", "RX_SEG_SIZE", "256k");
    }
    set_default(configuration, "TCP_", "TX_BUFS_GROW", "2");
    set_default(configuration, "TCP_", "RX_BUFS_GROW", "2");
    set_default(configuration, "TCP_", "ALLOC", "mmap,heap");
    set_default(configuration, "TCP_", "MAX_NUM_EPS", "inf");
    /* UCX 1.13 may fail an assertion if a connection breaks amid data that it has not copied. */
    set_default(configuration, "", "ZCOPY_THRESH", plan->returns_errors ? "inf" : "16k");
    /* There is nothing to register, and the cache would patch munmap(). */
    set_default(configuration, "", "RCACHE_ENABLE", "n");
}

/* Of what UCX's own buffers leave, symmetric memory gets half and local buffers in use a quarter.
 * The last quarter is for the moment in which the cache has grown and not yet evicted. */
static void share_locked_memory(struct rdma_device *device, size_t limit)
{
    device->symmetric_most = device->local_most = device->workers_most = SIZE_MAX;
    if (limit == SIZE_MAX || limit < LOCKED_LEAST)
        return;
    size_t own = size_max(limit / 2, OWN_BUFFERS_LEAST);
    device->symmetric_most = (limit - own) / 2;
    device->local_most = (limit - own) / 4;
    device->workers_most = size_max(own / LOCKED_PER_WORKER, 2) - 1;
}

static void configure_for_limit(const struct configuration *configuration,
                                const struct rdma_device *device, size_t limit)
{
    char cached[32];
    snprintf(cached, sizeof cached, "%zu", device->symmetric_most + device->local_most);
    set_default(configuration, "", "RCACHE_MAX_SIZE", cached);
    /* UCX 1.13 knows these by the first prefix, and later versions by the others. */
    static const char *const prefixes[] = {"IB_",      "RC_VERBS_", "RC_MLX5_",
                                           "DC_MLX5_", "UD_VERBS_", "UD_MLX5_"};
    for (size_t i = 0; i < COUNT_OF(prefixes) && limit < SHORT_QUEUES_BELOW; i++) {
        set_default(configuration, prefixes[i], "RX_QUEUE_LEN", "256");
        set_default(configuration, prefixes[i], "RX_BUFS_GROW", "288");
        set_default(configuration, prefixes[i], "TX_BUFS_GROW", "64");
    }
}

/* ---- Opening ---- */

/* UCX lists its resources only as text, in lines that end in TRANSPORT/DEVICE. */
static void list_resources(struct ucx_device *device)
{
    char *report = NULL, *state, *text = device->resources;
    size_t bytes;
    FILE *file = open_memstream(&report, &bytes);
    *text = '\0';
    device->pins = device->has_rdma = device->has_tcp = false;
    if (!file)
        return;
    ucp_context_print_info(device->context, file);
    fclose(file);
    device->has_rdma = names_rdma(report);
    device->has_tcp = strstr(report, " tcp/");
    device->pins = device->has_rdma || strstr(report, " ud_");
    for (char *line = strtok_r(report, "\n", &state); line; line = strtok_r(NULL, "\n", &state))
        if (strstr(line, "resource"))
            snprintf(strchr(text, '\0'), sizeof device->resources - 1 - strlen(text), "%s",
                     strrchr(line, ' '));
    memcpy(strchr(text, '\0'), " ", sizeof " ");
    free(report);
}

static bool may_use_tcp(const struct wire_plan *plan)
{
    return plan->kind == WIRE_UCX || plan->settings->emulates_rdma;
}

enum attempt { FOR_RDMA, FOR_TCP, FOR_TCP_ONLY };

static ucs_status_t open_context(struct ucx_device *device, const struct wire_plan *plan,
                                 enum attempt attempt, size_t limit)
{
    struct configuration configuration = {0};
    ucs_status_t status = configuration_read(&configuration);
    if (status)
        return status;
    /* Neighbours have our own shared memory. */
    set_default(&configuration, "", "TLS", "^sm");
    if (attempt == FOR_TCP_ONLY)
        ucp_config_modify(configuration.config, "TLS", "tcp,self");
    if (!may_use_tcp(plan))
        forbid_tcp(&configuration);
    /* UCX's TCP stays on the job's interface, and a job on one machine stays off the network. */
    if (*plan->interface && (attempt != FOR_RDMA || !strcmp(plan->interface, "lo")))
        set_default(&configuration, "", "NET_DEVICES", plan->interface);
    /* Versions whose fence is always weak do not know this. */
    if (attempt == FOR_RDMA)
        set_default(&configuration, "", "FENCE_MODE", "strong");
    if (attempt != FOR_RDMA)
        configure_for_tcp(&configuration, plan);
    else if (device->base.local_most != SIZE_MAX)
        configure_for_limit(&configuration, &device->base, limit);
    bool accesses = device->emulates || (attempt == FOR_RDMA && plan->settings->rdma != CHOICE_OFF);
    ucp_params_t parameters = {
        .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_REQUEST_SIZE |
                      UCP_PARAM_FIELD_ESTIMATED_NUM_EPS | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
        .features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP | (accesses ? UCP_FEATURE_RMA : 0),
        .request_size = sizeof(struct ucx_request),
        .estimated_num_eps = size_max((size_t)plan->npes, 1),
        .mt_workers_shared = accesses};
    if (device->context)
        ucp_cleanup(device->context);
    device->context = NULL;
    /* The job has its own sockets if this fails. */
    ucx_quiet += !may_use_tcp(plan);
    status = ucp_init(&parameters, configuration.config, &device->context);
    ucx_quiet -= !may_use_tcp(plan);
    if (!status)
        list_resources(device);
    ucp_config_release(configuration.config);
    free(configuration.listing);
    return status;
}

static int refuse(char why[WIRE_TEXT_MAX], ucs_status_t status)
{
    snprintf(why, WIRE_TEXT_MAX, "UCX does not start: %s; check UCX_TLS and UCX_NET_DEVICES",
             ucs_status_string(status));
    return -ENETDOWN;
}

/* What is best for TCP harms RDMA, and only an open context tells which of them UCX will use. So
 * a machine with a device may open two in turn. A context opens no port. */
static int choose_context(struct ucx_device *device, const struct wire_plan *plan,
                          char why[WIRE_TEXT_MAX])
{
    struct rdma_device *base = &device->base;
    size_t limit = locked_memory_limit();
    bool has_device = !access("/dev/infiniband", F_OK);
    share_locked_memory(base, limit);
    ucs_status_t status = has_device ? open_context(device, plan, FOR_RDMA, limit) : UCS_OK;
    if (status)
        return refuse(why, status);
    if ((base->lacks_locked_memory = device->pins && limit < LOCKED_LEAST))
        snprintf(base->why_not, WIRE_TEXT_MAX,
                 "'ulimit -l' allows %zu KiB of locked memory, and RDMA needs at least %zu; raise "
                 "it, best to unlimited, or set ISOMEM_NETWORK=tcp",
                 limit / KIB, LOCKED_LEAST / KIB);
    else if (!device->has_rdma && !device->emulates)
        strcpy(base->why_not,
               has_device ? "UCX offers no transport with remote reads and writes; check UCX_TLS "
                            "and UCX_NET_DEVICES"
                          : "this machine has no RDMA device");
    else if (plan->settings->rdma == CHOICE_OFF)
        strcpy(base->why_not, "ISOMEM_RDMA is off");
    bool is_usable = device->pins && !base->lacks_locked_memory;
    if (is_usable && (may_use_tcp(plan) || !device->has_tcp))
        return 0;
    if (!may_use_tcp(plan) || (device->pins && !device->has_tcp)) {
        strcpy(why, is_usable ? "UCX_TLS does not let UCX do without its TCP" : base->why_not);
        return base->lacks_locked_memory ? -WIRE_LACKS_LOCKED_MEMORY : -ENODEV;
    }
    status = open_context(device, plan, device->pins ? FOR_TCP_ONLY : FOR_TCP, limit);
    return status ? refuse(why, status) : 0;
}

int device_open(const struct wire_plan *plan, struct ucx_device **opened, char why[WIRE_TEXT_MAX])
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_filter);
    struct ucx_device *device = *opened = calloc(1, sizeof *device);
    if (!device)
        return refuse(why, UCS_ERR_NO_MEMORY);
    device->holders = 1;
    device->npes = plan->npes;
    device->emulates = plan->settings->emulates_rdma;
    int status = choose_context(device, plan, why);
    if (status)
        device_release(&device->base);
    return status;
}

void device_release(struct rdma_device *base)
{
    struct ucx_device *device = CONTAINER_OF(base, struct ucx_device, base);
    if (--device->holders)
        return;
    ucx_quiet++;
    if (device->context)
        ucp_cleanup(device->context);
    ucx_quiet--;
    free(device);
}
