#include "base/settings.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A kind of value: how to read it, and what to tell someone whose text is not one. */
struct setting_kind {
    bool (*parse)(const char *text, void *value);
    const char *expected;
};

struct setting {
    const char *name;
    const char *old_name; /* counts when `name` is unset */
    const struct setting_kind *kind;
    size_t offset;
    const char *fallback;
    const char *meaning; /* NULL for one that only isomem or its tests set, which is not listed */
};

static const char *skip_space(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

/* A decimal point is a point whatever locale the program has chosen. */
static bool parse_real(const char *text, long double *value, const char **rest)
{
    text = skip_space(text);
    text += *text == '+';
    if (!isdigit((unsigned char)text[*text == '.']))
        return false;
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    char *end;
    *value = strtold_l(text, &end, plain);
    freelocale(plain);
    *rest = skip_space(end);
    return true;
}

bool settings_parse_size(const char *text, size_t *size)
{
    static const char units[] = "bkmgt";
    long double value;
    if (!parse_real(text, &value, &text))
        return false;
    if (*text) {
        const char *unit = strchr(units, tolower((unsigned char)*text));
        if (!unit)
            return false;
        value *= (long double)((size_t)1 << 10 * (unit - units));
    }
    if (value >= 0x1p62L)
        return false;
    *size = (size_t)value;
    *size += (long double)*size < value;
    return true;
}

bool settings_parse_int(const char *text, int least, int most, int *value)
{
    char *end;
    long number = strtol(text, &end, 10);
    if (end == text || *skip_space(end) || number < least || number > most)
        return false;
    *value = (int)number;
    return true;
}

static bool parse_size(const char *text, void *value) { return settings_parse_size(text, value); }

static bool parse_count(const char *text, void *value)
{
    return settings_parse_int(text, 0, JOB_PES_MAX, value);
}

static bool parse_seconds(const char *text, void *value)
{
    long double seconds;
    if (!parse_real(text, &seconds, &text) || seconds > 1e9L)
        return false;
    /* 0 means no limit, so nothing else may round to it. */
    int64_t span = (int64_t)(seconds * SECOND);
    *(int64_t *)value = span ? span : seconds > 0;
    return !*text || !strcasecmp(text, "s");
}

static bool parse_choice(const char *text, void *value)
{
    static const char *const words[] = {"0", "1", "off", "on", "no", "yes", "false", "true"};
    *(enum choice *)value = CHOICE_AUTO;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (!strcasecmp(text, words[i]))
            *(enum choice *)value = i % 2 ? CHOICE_ON : CHOICE_OFF;
    return *(enum choice *)value != CHOICE_AUTO || !strcasecmp(text, "auto");
}

static bool parse_switch(const char *text, void *value)
{
    enum choice choice;
    bool known = parse_choice(text, &choice) && choice != CHOICE_AUTO;
    *(bool *)value = choice == CHOICE_ON;
    return known;
}

/* The standard lets any value switch these on. A plain "off" still means off. */
static bool parse_presence(const char *text, void *value)
{
    enum choice choice;
    *(bool *)value = !parse_choice(text, &choice) || choice != CHOICE_OFF;
    return true;
}

static bool parse_chip(const char *text, void *value)
{
    static const char *const names[] = {"none", "A2", "A3", "Ascend950"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (!strcasecmp(text, names[i])) {
            *(enum chip *)value = (enum chip)i;
            return true;
        }
    }
    return false;
}

static bool parse_network(const char *text, void *value)
{
    struct network_setting *network = value;
    *network =
        (struct network_setting){.kind = strcasecmp(text, "ucx") ? NETWORK_AUTO : NETWORK_UCX};
    if (strncasecmp(text, "tcp", strlen("tcp")) != 0)
        return network->kind == NETWORK_UCX || !strcasecmp(text, "auto");
    network->kind = NETWORK_TCP;
    text = skip_space(text + strlen("tcp"));
    if (*text != ':')
        return !*text;
    int length =
        snprintf(network->interface, sizeof network->interface, "%s", skip_space(text + 1));
    return length > 0 && length < (int)sizeof network->interface;
}

/* People write a range with a hyphen, a colon or two dots, as their other tools do. */
static bool parse_ports(const char *text, void *value)
{
    struct port_range *ports = value;
    char first[SETTING_TEXT_MAX];
    size_t length = strcspn(text, "-:.");
    snprintf(first, sizeof first, "%.*s", (int)length, text);
    const char *rest = text + length;
    const char *last = !*rest ? first : rest + (strncmp(rest, "..", 2) ? 1 : 2);
    return (*rest != '.' || rest[1] == '.') &&
           settings_parse_int(first, 1, UINT16_MAX, &ports->first) &&
           settings_parse_int(last, ports->first, UINT16_MAX, &ports->last);
}

static bool parse_text(const char *text, void *value)
{
    snprintf(value, SETTING_TEXT_MAX, "%s", text);
    return true;
}

static bool parse_nothing(const char *text, void *value)
{
    (void)text, (void)value;
    return true;
}

static const struct setting_kind SIZE = {parse_size, "a size such as 512M or 1.5G"};
static const struct setting_kind COUNT = {parse_count, "a whole number from 0 to 1048576"};
static const struct setting_kind SECONDS = {parse_seconds, "a number of seconds such as 30 or 0.5"};
static const struct setting_kind CHOICE = {parse_choice, "on, off or auto"};
static const struct setting_kind SWITCH = {parse_switch, "on or off"};
static const struct setting_kind PRESENCE = {parse_presence, "any short text"};
static const struct setting_kind CHIP = {parse_chip, "A2, A3, Ascend950 or none"};
static const struct setting_kind NETWORK = {parse_network,
                                            "auto, ucx, tcp, or tcp:INTERFACE such as tcp:eth0"};
static const struct setting_kind PORTS = {parse_ports, "a range of ports such as 7001-7999"};
static const struct setting_kind TEXT = {parse_text, "a text of under 320 bytes"};
static const struct setting_kind SECRET = {parse_text, "a text of under 320 bytes"};
static const struct setting_kind EXPORTED = {parse_nothing, "nothing, since isomem sets it"};

#define FIELD(name) offsetof(struct settings, name)

static const struct setting table[] = {
    {"SHMEM_SYMMETRIC_SIZE", "SMA_SYMMETRIC_SIZE", &SIZE, FIELD(heap_size), NULL,
     "Bytes in each PE's heap. Unset, the heap is larger than the machine's memory."},
    {"SHMEM_VERSION", "SMA_VERSION", &PRESENCE, FIELD(version), "off",
     "Print the library's version at start."},
    {"SHMEM_INFO", "SMA_INFO", &PRESENCE, FIELD(info), "off",
     "Print this list at start, and each PE's use of its heap at the end."},
    {"SHMEM_DEBUG", "SMA_DEBUG", &PRESENCE, FIELD(debug), "off",
     "Each PE prints its heap, neighbours and engine at start."},
    {"SHMEM_UID_SESSION_ID", NULL, &TEXT, FIELD(session), NULL,
     "HOST:PORT of PE 0, put into unique ids. Unset, an id serves one machine."},
    {"ISOMEM_SPARSE_HEAP", NULL, &SWITCH, FIELD(sparse_heap), "off",
     "Every heap object holds exactly the pages that are touched, as with SHMEMX_MALLOC_SPARSE."},
    {"ISOMEM_ENGINE_THREAD", NULL, &CHOICE, FIELD(engine_thread), "auto",
     "Run large non-blocking transfers on a thread. auto: if each PE has a spare core."},
    {"ISOMEM_ADDRESS", NULL, &TEXT, FIELD(address), NULL,
     "tcp://HOST:PORT where PEs started by hand meet. PE 0 listens there."},
    {"ISOMEM_PE", NULL, &COUNT, FIELD(pe), NULL, "This PE's number. oshrun sets it."},
    {"ISOMEM_NPES", NULL, &COUNT, FIELD(npes), NULL, "The number of PEs. oshrun sets it."},
    {"ISOMEM_JOB_KEY", NULL, &SECRET, FIELD(job_key), NULL,
     "A secret that all PEs share. Needed to meet at an address that is not loopback."},
    {"ISOMEM_INIT_TIMEOUT", NULL, &SECONDS, FIELD(init_timeout), "60",
     "Seconds that PEs started by hand wait for each other. 0: no limit."},
    {"ISOMEM_LINK_TIMEOUT", NULL, &SECONDS, FIELD(link_timeout), "30",
     "Seconds of silence after which another machine counts as lost. 0: no limit."},
    {"ISOMEM_NETWORK", NULL, &NETWORK, FIELD(network), "auto",
     "tcp, tcp:INTERFACE or ucx. auto: RDMA if all machines have a device, or else tcp."},
    {"ISOMEM_PORTS", NULL, &PORTS, FIELD(ports), NULL,
     "FIRST-LAST: the TCP ports at which PEs may listen. Unset, the system chooses."},
    {"ISOMEM_NODE_SIZE", NULL, &COUNT, FIELD(node_size), "0",
     "Treat every so many PEs of a machine as a machine of their own. 0: do not."},
    {"ISOMEM_RDMA", NULL, &CHOICE, FIELD(rdma), "auto",
     "Puts and gets between machines use RDMA. auto: if all PEs can. on: or else init fails."},
    {"ISOMEM_RUN_ALONE", NULL, &SWITCH, FIELD(run_alone), "off",
     "Each process that srun, mpirun or their like starts is a job of one PE."},
    {"ISOMEM_MPI_ALONE", NULL, &SWITCH, FIELD(mpi_alone), "off",
     "oshrun lets its PEs start MPI, each as rank 0 of 1."},
    {"ISOMEM_LAUNCHER", NULL, &TEXT, FIELD(launcher), NULL,
     "The srun, mpirun or prterun to which oshrun hands a job for other hosts. local: never."},
    {"ISOMEM_HANG_TIMEOUT", NULL, &SECONDS, FIELD(hang_timeout), "60",
     "Seconds after which a wait prints what every PE waits for. 0: never."},
    {"ISOMEM_HANG_ABORT", NULL, &SWITCH, FIELD(hang_abort), "off",
     "End the job after printing that."},
    {"ISOMEM_CHECK", NULL, &SWITCH, FIELD(check), "off",
     "Report the program's mistakes, and deliver its operations late. oshrun --check sets it."},
    {"ISOMEM_CHECK_SEED", NULL, &COUNT, FIELD(check_seed), "1",
     "Chooses the checker's order of delivery. 0: deliver at once."},
    {"ISOMEM_CHECK_CHIP", NULL, &CHIP, FIELD(chip), "none",
     "Check, and also report what A2, A3 or Ascend950 would refuse."},
    {"ISOMEM_PROFILE", NULL, &SWITCH, FIELD(profile), "off",
     "Print where the job's time went, at finalize. oshrun --profile sets it."},
    {"ISOMEM_PROFILE_HTML", NULL, &TEXT, FIELD(profile_html), NULL,
     "Profile, and also write the report to this page. oshrun --profile-html sets it."},
    {"ISOMEM_TRACE", NULL, &TEXT, FIELD(trace), NULL,
     "Write operations and waits to this file, for Perfetto. oshrun --trace sets it."},
    {"ISOMEM_TRACE_LIMIT", NULL, &SIZE, FIELD(trace_limit), "256M",
     "The most bytes in the job's trace. 0: no limit."},
    {"ISOMEM_CUDA_TIMEOUT", NULL, &SECONDS, FIELD(cuda_timeout), "60",
     "Seconds after which a wait or barrier on a GPU ends the job. 0: no limit."},
    {"ISOMEM_CLAIMS", NULL, &EXPORTED, 0, NULL, NULL},
    {"ISOMEM_PMI_FD", NULL, &EXPORTED, 0, NULL, NULL},
    {"ISOMEM_TEST_SHUFFLE", NULL, &COUNT, FIELD(shuffle_seed), "0", NULL},
    {"ISOMEM_TEST_IGNORE_FENCES", NULL, &SWITCH, FIELD(shuffle_ignores_fences), "off", NULL},
    {"ISOMEM_TEST_FLIP", NULL, &COUNT, FIELD(flipped), "0", NULL},
    {"ISOMEM_TEST_EMULATE_RDMA", NULL, &SWITCH, FIELD(emulates_rdma), "off", NULL},
};

/* Finds the setting's text without surrounding space, and the name that it came under.
 * Blank counts as unset, except where being set at all is the value. */
static int setting_find(const struct setting *setting, const char **name, const char **text)
{
    *name = setting->old_name && !getenv(setting->name) ? setting->old_name : setting->name;
    const char *found = getenv(*name);
    *text = found ? skip_space(found) : "";
    size_t length = strlen(*text);
    while (length && isspace((unsigned char)(*text)[length - 1]))
        length--;
    return length || (found && setting->kind == &PRESENCE) ? (int)length : -1;
}

static int setting_load(const struct setting *setting, void *value)
{
    if (setting->fallback)
        setting->kind->parse(setting->fallback, value);
    const char *name, *text;
    int length = setting_find(setting, &name, &text);
    if (length < 0)
        return 0;
    char trimmed[SETTING_TEXT_MAX];
    if (snprintf(trimmed, sizeof trimmed, "%.*s", length, text) < SETTING_TEXT_MAX &&
        setting->kind->parse(trimmed, value))
        return 0;
    return error_set(EINVAL, "%s is '%s'; set it to %s", name,
                     setting->kind == &SECRET ? "..." : trimmed, setting->kind->expected);
}

int settings_load(struct settings *settings)
{
    *settings = (struct settings){.heap_size = SIZE_MAX, .pe = -1, .npes = -1};
    int status = 0;
    for (const struct setting *setting = table; setting < table + COUNT_OF(table); setting++)
        if (setting_load(setting, (char *)settings + setting->offset))
            status = -EINVAL;
    return status;
}

void settings_print(FILE *out)
{
    for (const struct setting *setting = table; setting < table + COUNT_OF(table); setting++) {
        if (!setting->meaning)
            continue;
        const char *name, *text;
        int length = setting_find(setting, &name, &text);
        if (length >= 0 && setting->kind == &SECRET)
            fprintf(out, "  %-24s (set)\n", name);
        else if (length >= 0)
            fprintf(out, "  %-24s %.*s\n", name, length, text);
        else if (setting->fallback)
            fprintf(out, "  %-24s %s (default)\n", setting->name, setting->fallback);
        else
            fprintf(out, "  %-24s (unset)\n", setting->name);
        fprintf(out, "      %s\n", setting->meaning);
    }
}

void settings_warn_unknown(const char *call)
{
    for (char **entry = environ; *entry; entry++) {
        if (strncasecmp(*entry, "ISOMEM_", strlen("ISOMEM_")) != 0)
            continue;
        size_t length = strcspn(*entry, "=");
        bool known = false;
        for (size_t i = 0; i < COUNT_OF(table); i++)
            known |= strlen(table[i].name) == length && !strncmp(table[i].name, *entry, length);
        if (!known)
            error_warn(call, "%.*s is not a setting and has no effect; oshinfo lists them",
                       (int)length, *entry);
    }
}

int settings_variable_int(const char *name, int least, int fallback)
{
    const char *text = getenv(name);
    if (text)
        settings_parse_int(text, least, INT_MAX, &fallback);
    return fallback;
}

uint64_t settings_hash_variable(uint64_t hash, const char *name)
{
    const char *text = getenv(name);
    return text ? hash_add(hash_add(hash, name, strlen(name)), text, strlen(text)) : hash;
}

void settings_export(const char *name, const char *format, ...)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    /* Each list holds the one before it behind its end, so that no checker reports them as leaks.
     */
    static char **last_list;
    char value[SETTING_TEXT_MAX];
    va_list values;
    va_start(values, format);
    vsnprintf(value, sizeof value, format, values);
    va_end(values);
    pthread_mutex_lock(&lock);
    if (!getenv(name)) {
        size_t count = 0, bytes = strlen(name) + sizeof "=";
        while (environ && environ[count])
            count++;
        char **list = error_calloc((count + 3) * sizeof *list + bytes, 1, "init");
        for (size_t i = 0; i < count; i++)
            list[i] = environ[i];
        snprintf(list[count] = (char *)(list + count + 3), bytes, "%s=", name);
        list[count + 2] = (char *)last_list;
        __atomic_store_n(&environ, last_list = list, __ATOMIC_RELEASE);
    }
    /* The variable exists, so this only replaces one pointer. */
    if (setenv(name, value, true))
        error_fatal("init", "no memory is left");
    pthread_mutex_unlock(&lock);
}
