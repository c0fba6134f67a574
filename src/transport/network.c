#include "transport/network.h"

#include "base/error.h"
#include "base/system.h"
#include "boot/bootstrap.h"

#include <dirent.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- This machine's interfaces ---- */

static bool is_bridge(const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/sys/class/net/%s/bridge", name);
    return !access(path, F_OK);
}

static bool is_ipv4(const struct ifaddrs *entry)
{
    return entry->ifa_addr && entry->ifa_addr->sa_family == AF_INET;
}

static bool leads_out(const struct ifaddrs *entry)
{
    const struct sockaddr_in6 *ipv6 = (const void *)entry->ifa_addr;
    return (entry->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING &&
           (is_ipv4(entry) ||
            (ipv6 && ipv6->sin6_family == AF_INET6 && !IN6_IS_ADDR_LINKLOCAL(&ipv6->sin6_addr)));
}

struct survey {
    bool found;       /* an IPv4 address */
    bool has_another; /* interface besides the one with that address */
    struct in_addr address;
};

/* Looks at the named interface, or else at those that may lead to other machines. Bridges count
 * only if there is nothing else, since mostly containers and virtual machines hang on them. */
static struct survey survey_interfaces(const char *name)
{
    struct survey survey = {0};
    struct ifaddrs *all;
    if (getifaddrs(&all))
        return survey;
    const char *first = NULL;
    for (int bridges = 0; bridges < 2 && !first; bridges++) {
        for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next) {
            if (*name ? strcmp(entry->ifa_name, name) != 0
                      : !leads_out(entry) || is_bridge(entry->ifa_name) != bridges)
                continue;
            first = first ?: entry->ifa_name;
            survey.has_another |= strcmp(entry->ifa_name, first) != 0;
            if (!survey.found && (survey.found = is_ipv4(entry)))
                survey.address = ((const struct sockaddr_in *)entry->ifa_addr)->sin_addr;
        }
    }
    freeifaddrs(all);
    return survey;
}

int network_address(const char *interface, bool loopback, struct in_addr *address)
{
    if (loopback && !*interface) {
        address->s_addr = htonl(INADDR_LOOPBACK);
        return 0;
    }
    struct survey survey = survey_interfaces(interface);
    *address = survey.address;
    if (survey.found)
        return 0;
    if (*interface)
        return error_set(ENETDOWN,
                         "ISOMEM_NETWORK names the interface '%s', which has no IPv4 address on "
                         "this machine; 'ip address' lists those that do",
                         interface);
    return error_set(ENETDOWN, "no network interface has an IPv4 address; set ISOMEM_NETWORK=ucx");
}

static bool has_rdma_device(void)
{
    DIR *folder = opendir("/sys/class/infiniband");
    if (!folder)
        return false;
    bool found = false;
    for (const struct dirent *entry; (entry = readdir(folder));)
        found |= entry->d_name[0] != '.';
    closedir(folder);
    return found;
}

/* ---- What the user has told UCX ---- */

/* True for NAME=VALUE that chooses a transport or an interface, or tunes TCP, such as its ports. */
static bool directs_ucx(const char *line)
{
    static const char *const starts[] = {"UCX_TLS", "UCX_NET_DEVICES", "UCX_TCP_"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (!strncmp(line, starts[i], strlen(starts[i])))
            return true;
    return false;
}

static bool file_directs_ucx(const char *folder)
{
    if (!folder)
        return false;
    char path[PATH_MAX], line[256];
    snprintf(path, sizeof path, "%s/ucx.conf", folder);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = directs_ucx(line + strspn(line, " \t"));
    fclose(file);
    return found;
}

static bool user_directs_ucx(void)
{
    for (char **entry = environ; *entry; entry++)
        if (directs_ucx(*entry))
            return true;
    return file_directs_ucx("/etc/ucx") || file_directs_ucx(getenv("HOME")) ||
           file_directs_ucx(getenv("UCX_CONFIG_DIR")) || file_directs_ucx(".");
}

/* ---- Choosing ---- */

const char *network_need_for_ucx(const struct settings *settings, bool loopback)
{
    if (settings->rdma == CHOICE_ON)
        return "ISOMEM_RDMA is on";
    if (settings->network.kind != NETWORK_AUTO)
        return settings->network.kind == NETWORK_UCX ? "ISOMEM_NETWORK asks for it" : NULL;
    if (has_rdma_device())
        return "this machine has an RDMA device";
    if (user_directs_ucx())
        return "UCX_TLS, UCX_NET_DEVICES or a UCX_TCP_ variable is set";
    if (loopback)
        return NULL;
    struct survey survey = survey_interfaces("");
    return !survey.found        ? "no interface has an IPv4 address"
           : survey.has_another ? "this machine has several interfaces"
                                : NULL;
}

int network_choose(const struct transport_plan *plan, bool *uses_ucx)
{
    if (plan->settings->rdma == CHOICE_ON && plan->settings->network.kind == NETWORK_TCP)
        return error_set(EINVAL, "ISOMEM_RDMA is on, but ISOMEM_NETWORK is tcp; unset one of them");
    /* The first PE that needs UCX, and the first that was told to use TCP. */
    uint64_t pe = (uint64_t)plan->pe, none = UINT64_MAX;
    uint64_t first[] = {network_need_for_ucx(plan->settings, plan->loopback) ? pe : none,
                        plan->settings->network.kind == NETWORK_TCP ? pe : none};
    int status = bootstrap_fence(plan->bootstrap, first, COUNT_OF(first));
    *uses_ucx = first[0] != none;
    if (!status && *uses_ucx && first[1] != none)
        return error_set(EINVAL,
                         "PE %d has ISOMEM_NETWORK=tcp, but PE %d would use UCX; give all PEs the "
                         "same ISOMEM_NETWORK",
                         (int)first[1], (int)first[0]);
    return status;
}
