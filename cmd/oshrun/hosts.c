#include "hosts.h"

#include "base/error.h"
#include "base/settings.h"
#include "boot/ip.h"
#include "refuse.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <limits.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#define HOSTS_MOST 32768
#define FILE_MOST (64 * MIB)
#define NAME_MOST 255
#define SPACES " \t"

static struct host *hosts_find(const struct hosts *hosts, const char *name)
{
    /* From the end, as repeated names mostly follow each other. */
    for (int i = hosts->count; i--;)
        if (!strcasecmp(hosts->list[i].name, name))
            return &hosts->list[i];
    return NULL;
}

static void hosts_add(struct hosts *hosts, struct host mention)
{
    struct host *host = hosts_find(hosts, mention.name);
    if (!hosts->list)
        hosts->list = error_calloc(HOSTS_MOST, sizeof *hosts->list, "oshrun");
    if (!host) {
        if (hosts->count == HOSTS_MOST)
            refuse("more than %d hosts are named; use srun or mpirun itself", HOSTS_MOST);
        host = &hosts->list[hosts->count++];
        size_t bytes = strlen(mention.name) + 1;
        host->name = memcpy(error_calloc(bytes, 1, "oshrun"), mention.name, bytes);
    }
    host->slots = host->slots > JOB_PES_MAX ? host->slots : host->slots + mention.slots;
    host->max_slots = mention.max_slots ? mention.max_slots : host->max_slots;
    host->counted |= mention.counted;
}

/* The name goes to ssh in the end, so it must not look like an option. */
static bool is_name(const char *name)
{
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) || (name[length] && strchr("._-@", name[length])))
        length++;
    return length && length <= NAME_MOST && !name[length] && *name != '-';
}

static int count_parse(const char *text, int least, const char *where)
{
    int count;
    if (!text || !settings_parse_int(text, least, JOB_PES_MAX, &count))
        refuse("%s: '%.40s' is no count of slots; give %d to %d", where, text ? text : "", least,
               JOB_PES_MAX);
    return count;
}

static bool is_either(const char *word, const char *one, const char *other)
{
    return !strcasecmp(word, one) || !strcasecmp(word, other);
}

/* It is unknown unless the text is an address in numbers. An IPv6 one may end in "%INTERFACE". */
static union ip_address address_from(const char *text)
{
    struct addrinfo *found;
    if (getaddrinfo(text, NULL, &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &found))
        return (union ip_address){0};
    union ip_address address = ip_from_sockaddr(found->ai_addr);
    freeaddrinfo(found);
    return address;
}

static bool is_ipv6(const char *name)
{
    union ip_address address = address_from(name);
    return strchr(name, ':') && ip_is_known(&address);
}

/* Cuts "NAME:N" or "[IPV6]:N" in two, and returns the count. NULL if there is none. */
static char *name_split(char **name)
{
    char *end = **name == '[' ? strchr(*name, ']') : NULL;
    if (end && (!end[1] || end[1] == ':')) {
        *end = '\0';
        *name += is_ipv6(*name + 1);
        return end[1] ? end + 2 : NULL;
    }
    char *colon = is_ipv6(*name) ? NULL : strchr(*name, ':');
    if (colon)
        *colon++ = '\0';
    return colon;
}

/* Takes "NAME[:N] [N] [slots=N] [max_slots=N]". Ignores a blank entry. */
static void entry_parse(struct hosts *hosts, char *entry, const char *where)
{
    char *state, *name = strtok_r(entry, SPACES, &state);
    if (!name)
        return;
    char *count = name_split(&name);
    if (!is_name(name) && !is_ipv6(name))
        refuse("%s: '%.80s' is no host name or address%s", where, name,
               strchr(name, '[') ? "; write the range out, as scontrol show hostnames does" : "");
    struct host host = {name, 1, .counted = count};
    if (count)
        host.slots = count_parse(*count ? count : strtok_r(NULL, SPACES, &state), 0, where);
    for (char *word; (word = strtok_r(NULL, SPACES "=", &state));) {
        if (!host.max_slots && is_either(word, "max_slots", "max-slots")) {
            host.max_slots = count_parse(strtok_r(NULL, SPACES "=", &state), 1, where);
            continue;
        }
        if (host.counted)
            refuse("%s: '%.40s' follows the count of %s; write HOST slots=N, and part hosts by "
                   "commas or lines",
                   where, word, name);
        if (is_either(word, "slots", "cpu"))
            word = strtok_r(NULL, SPACES "=", &state);
        else if (!isdigit((unsigned char)*word))
            refuse("%s: '%.40s' after %s is not understood; write HOST slots=N, and part hosts by "
                   "commas or lines",
                   where, word, name);
        host.slots = count_parse(word, 0, where);
        host.counted = true;
    }
    if (host.max_slots && (!host.counted || host.slots > host.max_slots))
        host.slots = host.max_slots;
    hosts_add(hosts, host);
}

static void entries_parse(struct hosts *hosts, char *text, const char *where)
{
    for (char *entry; (entry = strsep(&text, ",\r\n"));)
        entry_parse(hosts, entry, where);
}

void hosts_add_list(struct hosts *hosts, const char *text)
{
    size_t bytes = strlen(text) + 1;
    char *copy = memcpy(error_calloc(bytes, 1, "oshrun"), text, bytes);
    entries_parse(hosts, copy, "--host");
    free(copy);
    if (!hosts->count)
        refuse("--host names no host");
}

/* Windows saves UTF-16 when its shell redirects output. Frees `text`, and updates `bytes`. */
static char *utf16_decode(char *text, size_t *bytes, const char *path)
{
    size_t room = 2 * *bytes;
    char *decoded = error_calloc(room + 1, 1, "oshrun"), *from = text, *to = decoded;
    iconv_t decoder = iconv_open("UTF-8", "UTF-16");
    if (decoder == (iconv_t)-1 || iconv(decoder, &from, bytes, &to, &room) == (size_t)-1)
        refuse("cannot decode the host file %s from UTF-16; save it as UTF-8", path);
    iconv_close(decoder);
    free(text);
    *bytes = (size_t)(to - decoded);
    return decoded;
}

static char *file_read(const char *path)
{
    FILE *file = fopen(path, "re");
    char *text = error_calloc(FILE_MOST + 1, 1, "oshrun");
    size_t bytes = file ? fread(text, 1, FILE_MOST, file) : 0;
    if (!file || ferror(file))
        refuse("cannot read the host file %s: %s", path, strerror(errno));
    fclose(file);
    bool is_whole = bytes < FILE_MOST;
    if (is_whole && (!strncmp(text, "\xFF\xFE", 2) || !strncmp(text, "\xFE\xFF", 2)))
        text = utf16_decode(text, &bytes, path);
    if (!is_whole || bytes != strlen(text))
        refuse("the host file %s is not text of under %zu MiB", path, FILE_MOST / MIB);
    return text;
}

void hosts_add_file(struct hosts *hosts, const char *path)
{
    char *text = file_read(path), where[PATH_MAX + 32];
    char *line = text + (strncmp(text, "\xEF\xBB\xBF", 3) ? 0 : 3);
    for (int number = 1; *line; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (!strncmp(end, "\r\n", 2) ? 2 : *end != '\0');
        *end = '\0';
        line[strcspn(line, "#")] = '\0';
        snprintf(where, sizeof where, "%s, line %d", path, number);
        entries_parse(hosts, line, where);
        line = next;
    }
    free(text);
    if (!hosts->count)
        refuse("the host file %s names no host", path);
}

void hosts_choose(struct hosts *chosen, const struct hosts *known)
{
    for (struct host *host = chosen->list; host < chosen->list + chosen->count; host++) {
        const struct host *listed = hosts_find(known, host->name);
        if (!listed)
            refuse("--host names %s, which the host file does not; give only one of them",
                   host->name);
        host->slots = host->counted || host->slots > 1 ? host->slots : listed->slots;
        host->max_slots = listed->max_slots;
    }
}

/* How many PEs a host may get. One with no slots gets none. */
static int host_limit(const struct host *host, int wanted)
{
    return !host->slots                                  ? 0
           : host->max_slots && host->max_slots < wanted ? host->max_slots
                                                         : wanted;
}

/* Gives out PEs, `step` at a time, until each host has `limit` or, if that is 0, its slots. Returns
 * how many are left. */
static int hosts_deal(struct hosts *hosts, int left, int step, int limit)
{
    for (int before = -1; left && left != before;) {
        before = left;
        for (struct host *host = hosts->list; host < hosts->list + hosts->count; host++) {
            int room = host_limit(host, limit ? limit : host->slots) - host->npes;
            int given = room < step ? room : step;
            given = left < given ? left : given;
            host->npes += given;
            left -= given;
        }
    }
    return left;
}

void hosts_place(struct hosts *hosts, int npes, int per_host, bool in_turn)
{
    int left = hosts_deal(hosts, npes, in_turn ? 1 : INT_MAX, per_host);
    if (!per_host)
        left = hosts_deal(hosts, left, 1, INT_MAX);
    if (left)
        refuse("the hosts have room for %d of the %d PEs; name more hosts, or allow more on each",
               npes - left, npes);
    int kept = 0;
    for (int i = 0; i < hosts->count; i++) {
        if (hosts->list[i].npes)
            hosts->list[kept++] = hosts->list[i];
        else
            free(hosts->list[i].name);
    }
    hosts->count = kept;
}

static bool address_is_local(const union ip_address *address)
{
    if (ip_is_loopback(address))
        return true;
    struct interface *interfaces;
    int count = interfaces_list("", &interfaces);
    if (count < 0)
        refuse("cannot tell whether %s is this host (%s); write localhost, or a host's name",
               ip_text(address).text, error_text());
    bool found = false;
    for (int i = 0; i < count; i++)
        found |= ip_same_host(&interfaces[i].address, address);
    free(interfaces);
    return found;
}

const char *host_own_name(void)
{
    static struct utsname system;
    if (!*system.nodename && uname(&system))
        refuse("cannot learn this host's name: %s; write localhost for it", strerror(errno));
    return system.nodename;
}

bool host_is_local(const char *name)
{
    union ip_address address = address_from(name);
    if (ip_is_known(&address))
        return address_is_local(&address);
    if (is_either(name, "localhost", "localhost.localdomain"))
        return true;
    const char *ours = host_own_name();
    /* One of the two may lack the domain. */
    size_t length = strlen(name) < strlen(ours) ? strlen(name) : strlen(ours);
    return !strncasecmp(name, ours, length) && (!name[length] || name[length] == '.') &&
           (!ours[length] || ours[length] == '.');
}
