/* Finds out whether the transports in use can wake a sleeping thread. Those of EFA cannot, yet UCP
 * reports success when they are armed. Only UCT, the layer below it, tells. */
#include "device.h"

#include <stdio.h>
#include <string.h>
#include <uct/api/uct.h>

struct inquiry {
    const char *resources; /* each as " TRANSPORT/DEVICE " */
    uct_worker_h worker;
    char asked[WIRE_TEXT_MAX]; /* the transports, each as " NAME/", since all devices agree */
    bool all_wake;
};

static bool interface_wakes(uct_md_h domain, uct_worker_h worker,
                            const uct_tl_resource_desc_t *resource)
{
    uct_iface_params_t parameters = {.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                                                   UCT_IFACE_PARAM_FIELD_DEVICE,
                                     .open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
                                     .mode.device = {resource->tl_name, resource->dev_name}};
    uct_iface_config_t *config;
    uct_iface_h interface;
    if (uct_md_iface_config_read(domain, resource->tl_name, NULL, NULL, &config))
        return false;
    ucs_status_t status = uct_iface_open(domain, worker, &parameters, config, &interface);
    uct_config_release(config);
    if (status)
        return false;
    uct_iface_attr_t attributes;
    status = uct_iface_query(interface, &attributes);
    uct_iface_close(interface);
    return !status && attributes.cap.event_flags & UCT_IFACE_FLAG_EVENT_RECV;
}

static void ask_resource(struct inquiry *inquiry, uct_md_h domain,
                         const uct_tl_resource_desc_t *resource)
{
    char name[sizeof resource->tl_name + sizeof resource->dev_name + 4];
    snprintf(name, sizeof name, " %s/%s ", resource->tl_name, resource->dev_name);
    if (resource->dev_type != UCT_DEVICE_TYPE_NET || !strstr(inquiry->resources, name))
        return;
    strchr(name, '/')[1] = '\0';
    if (strstr(inquiry->asked, name))
        return;
    strncat(inquiry->asked, name, sizeof inquiry->asked - strlen(inquiry->asked) - 1);
    inquiry->all_wake &= interface_wakes(domain, inquiry->worker, resource);
}

static void ask_domain(struct inquiry *inquiry, uct_component_h component, const char *name)
{
    uct_md_config_t *config;
    uct_md_h domain;
    if (uct_md_config_read(component, NULL, NULL, &config))
        return;
    ucs_status_t status = uct_md_open(component, name, config, &domain);
    uct_config_release(config);
    if (status)
        return;
    uct_tl_resource_desc_t *resources;
    unsigned count;
    if (!uct_md_query_tl_resources(domain, &resources, &count)) {
        for (unsigned i = 0; i < count; i++)
            ask_resource(inquiry, domain, &resources[i]);
        uct_release_tl_resource_list(resources);
    }
    uct_md_close(domain);
}

static void ask_component(struct inquiry *inquiry, uct_component_h component)
{
    uct_component_attr_t attributes = {.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT};
    if (uct_component_query(component, &attributes) || !attributes.md_resource_count)
        return;
    uct_md_resource_desc_t domains[attributes.md_resource_count];
    attributes.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES;
    attributes.md_resources = domains;
    if (uct_component_query(component, &attributes))
        return;
    for (size_t i = 0; i < COUNT_OF(domains); i++) {
        /* A network's domain is named after its device, or like its transport. */
        char name[sizeof domains->md_name + 2];
        snprintf(name, sizeof name, "/%s:", domains[i].md_name);
        if (strstr(inquiry->resources, name) || !strcmp(domains[i].md_name, "tcp"))
            ask_domain(inquiry, component, domains[i].md_name);
    }
}

bool device_can_wake(const struct ucx_device *device)
{
    struct inquiry inquiry = {.resources = device->resources, .all_wake = true};
    ucs_async_context_t *async;
    uct_component_h *components;
    unsigned count;
    if (ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK, &async))
        return false;
    ucx_quiet++;
    if (!uct_worker_create(async, UCS_THREAD_MODE_SINGLE, &inquiry.worker)) {
        if (!uct_query_components(&components, &count)) {
            for (unsigned i = 0; i < count; i++)
                ask_component(&inquiry, components[i]);
            uct_release_component_list(components);
        }
        uct_worker_destroy(inquiry.worker);
    }
    ucx_quiet--;
    ucs_async_context_destroy(async);
    return *inquiry.asked && inquiry.all_wake;
}
