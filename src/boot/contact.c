#include "boot/contact.h"

#include "base/system.h"
#include "boot/client.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Gives the addresses that others may try, and the one to listen at. */
static int contact_list(struct contact *contact, const char *name, union ip_address *where)
{
    struct interface *interfaces;
    int count = interfaces_list(name, &interfaces);
    if (count > 0 && *name)
        *where = interfaces->address;
    for (int i = 0; i < count && !*name && contact->count < COUNT_OF(contact->addresses); i++)
        if (!ip_is_link_local(&interfaces[i].address))
            contact->addresses[contact->count++] = interfaces[i].address;
    free(interfaces);
    return count < 0 ? count : 0;
}

static int contact_listen_tcp(struct listener *listener, struct contact *contact,
                              const struct bootstrap_plan *plan)
{
    union ip_address where = plan->own_address;
    int status = ip_is_known(&where) ? 0 : contact_list(contact, plan->network.interface, &where);
    if (status)
        return status;
    if (ip_is_known(&where))
        contact->addresses[contact->count++] = where;
    bool is_wide = !ip_is_known(&where);
    int socket = socket_listen_in_range(&where, plan->ports);
    if (socket < 0)
        return socket;
    if (is_wide)
        listener_add_wide_socket(listener, socket);
    else
        listener_add_socket(listener, socket, true);
    for (size_t i = 0; i < contact->count; i++)
        contact->addresses[i] = ip_with_port(contact->addresses[i], ip_port(&where));
    return 0;
}

int contact_listen(struct listener **listener, struct contact *contact,
                   const struct bootstrap_plan *plan)
{
    memset(contact, 0, sizeof *contact);
    contact->machine = system_machine_id();
    system_random(&contact->token, sizeof contact->token);
    secret_make_text(contact->key);
    struct address local;
    address_from_token(&local, contact->token);
    *listener = NULL;
    int status = listener_open(
        listener, &(struct listener_options){&local, contact->key, plan->link_timeout});
    if (!status && !ip_is_loopback(&plan->own_address) &&
        (status = contact_listen_tcp(*listener, contact, plan))) {
        listener_close(*listener);
        *listener = NULL;
    }
    return status;
}

int contact_add_addresses(struct contact *contact) { return contact_list(contact, "", NULL); }

static size_t contact_count(const struct contact *contact)
{
    return size_min(contact->count, COUNT_OF(contact->addresses));
}

static bool contact_is_on(const struct contact *contact, const struct interface *network)
{
    for (size_t i = 0; i < contact_count(contact); i++)
        if (interface_reaches(network, &contact->addresses[i]))
            return true;
    return false;
}

static int count_on(const struct contact *contacts, int count, const struct interface *network)
{
    int on = 0;
    for (int i = 0; i < count; i++)
        on += contact_is_on(&contacts[i], network);
    return on;
}

int contact_prefer_shared(struct contact *contact, const struct contact *others, int count)
{
    struct interface *interfaces;
    int networks = interfaces_list("", &interfaces), scores[COUNT_OF(contact->addresses)];
    for (size_t i = 0; networks >= 0 && i < contact_count(contact); i++) {
        union ip_address address = contact->addresses[i];
        int score = 0;
        for (int network = 0; network < networks && !score; network++)
            if (interface_reaches(&interfaces[network], &address))
                score = count_on(others, count, &interfaces[network]);
        size_t at = i;
        for (; at && scores[at - 1] < score; at--) {
            scores[at] = scores[at - 1];
            contact->addresses[at] = contact->addresses[at - 1];
        }
        scores[at] = score;
        contact->addresses[at] = address;
    }
    free(interfaces);
    return networks < 0 ? networks : 0;
}

enum reach { REACH_SAME_NETWORK, REACH_ROUTED, REACH_NONE };

/* An address that we have too, as on a container bridge, would lead back to this machine. */
static enum reach address_reach(const union ip_address *address, const struct interface *interfaces,
                                int count)
{
    enum reach reach = REACH_ROUTED;
    for (int i = 0; i < count; i++) {
        if (ip_same_host(&interfaces[i].address, address))
            return REACH_NONE;
        reach = interface_reaches(&interfaces[i], address) ? REACH_SAME_NETWORK : reach;
    }
    return reach;
}

int contact_greet(const struct contact *contact, int socket, const struct bootstrap_plan *plan,
                  int64_t deadline)
{
    char key[SECRET_TEXT_MAX] = "";
    memcpy(key, contact->key, sizeof key - 1);
    int status = socket < 0 ? socket : notice_greet(socket, key, client_hello(plan), deadline);
    if (status)
        system_descriptor_close(socket);
    return status ? status : socket;
}

static int contact_connect_tcp(const struct contact *contact, const struct bootstrap_plan *plan,
                               int64_t deadline)
{
    struct interface *interfaces;
    int count = interfaces_list("", &interfaces);
    if (count < 0)
        return count;
    int socket = -ENETUNREACH;
    char tried[ERROR_TEXT_MAX / 2] = "";
    for (enum reach reach = 0; reach < REACH_NONE; reach++) {
        for (size_t i = 0; i < contact_count(contact); i++) {
            union ip_address where = ip_seen_from(contact->addresses[i], &plan->own_address);
            if (socket >= 0 || address_reach(&where, interfaces, count) != reach)
                continue;
            socket = socket_connect(&where.any, ip_size(&where),
                                    clock_earlier(deadline, clock_deadline(CONNECT_TIME)));
            if (socket >= 0)
                socket_tune(socket, plan->link_timeout);
            if ((socket = contact_greet(contact, socket, plan, deadline)) < 0)
                snprintf(strchr(tried, '\0'), sizeof tried - strlen(tried), "%s%s: %s",
                         *tried ? ", " : "", ip_text(&where).text, strerror(-socket));
        }
    }
    free(interfaces);
    return socket >= 0 ? socket
                       : error_set(-socket, "%s", *tried ? tried : "it has no address of its own");
}

int contact_connect(const struct contact *contact, const struct bootstrap_plan *plan,
                    int64_t deadline)
{
    if (contact->machine != system_machine_id())
        return contact_connect_tcp(contact, plan, deadline);
    struct resolved_address local = address_resolve_token(contact->token);
    int socket = contact_greet(contact, resolved_connect_local(&local, deadline), plan, deadline);
    return socket >= 0 ? socket : error_set(-socket, "its local socket: %s", strerror(-socket));
}

int contact_reach(const struct contact *contact, const struct bootstrap_plan *plan,
                  struct bootstrap *bootstrap, int64_t deadline)
{
    bool is_far = contact->machine != system_machine_id();
    for (int64_t pause = MILLISECOND;; pause = clock_earlier(2 * pause, 100 * MILLISECOND)) {
        int socket = contact_connect(contact, plan, deadline);
        if (socket >= 0 || !is_far || socket == -EACCES || !contact->count ||
            clock_now() + pause >= deadline || client_status(bootstrap))
            return socket;
        clock_sleep(pause);
    }
}
