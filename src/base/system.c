#include "base/system.h"

#include "base/error.h"
#include "base/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define SMALL_FILE 4096

char *system_read_file(const char *path, char *text, size_t room)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t bytes = file < 0 ? 0 : read(file, text, room - 1);
    text[bytes < 0 ? 0 : bytes] = '\0';
    if (file >= 0)
        close(file);
    return text;
}

/* Returns the `index`th number in a file of a control group, or 0. */
static double cgroup_number(const char *folder, const char *file, int index)
{
    char path[PATH_MAX + NAME_MAX], text[SMALL_FILE];
    snprintf(path, sizeof path, "%s/%s", folder, file);
    char *at = system_read_file(path, text, sizeof text);
    long long number = strtoll(at, &at, 10);
    return (double)(index ? strtoll(at, NULL, 10) : number);
}

/* The least positive number that `read` finds from our control group up to the root, or with
 * `nearest` the first. Version 1 has a tree for each controller, version 2 one for all. */
static double cgroup_search(const char *controller, double (*read)(const char *), double limit,
                            bool nearest)
{
    char text[SMALL_FILE], *state;
    for (char *line =
             strtok_r(system_read_file("/proc/self/cgroup", text, sizeof text), "\n", &state);
         line; line = strtok_r(NULL, "\n", &state)) {
        strsep(&line, ":");
        const char *names = strsep(&line, ":");
        if (!line || (*names && (strcspn(names, ",") != strlen(controller) ||
                                 strncmp(names, controller, strlen(controller)) != 0)))
            continue;
        char folder[PATH_MAX];
        int root = snprintf(folder, sizeof folder, "/sys/fs/cgroup/%s", names);
        snprintf(folder + root, sizeof folder - (size_t)root, "%s", line[1] ? line : "");
        for (char *end = strchr(folder, '\0'); end; end = strrchr(folder + root, '/')) {
            *end = '\0';
            double found = read(folder);
            if (found > 0 && nearest)
                return found;
            limit = found > 0 && found < limit ? found : limit;
        }
    }
    return limit;
}

static double cgroup_tightest(const char *controller, double (*read)(const char *), double limit)
{
    return cgroup_search(controller, read, limit, false);
}

static double cpu_limit(const char *folder)
{
    double quota = cgroup_number(folder, "cpu.max", 0);
    if (quota > 0)
        return quota / cgroup_number(folder, "cpu.max", 1);
    quota = cgroup_number(folder, "cpu.cfs_quota_us", 0);
    return quota > 0 ? quota / cgroup_number(folder, "cpu.cfs_period_us", 0) : 0;
}

static double memory_limit(const char *folder)
{
    return cgroup_number(folder, "memory.max", 0) +
           cgroup_number(folder, "memory.limit_in_bytes", 0);
}

static double memory_headroom(const char *folder)
{
    double limit = memory_limit(folder);
    if (limit <= 0)
        return 0;
    double used = cgroup_number(folder, "memory.current", 0) +
                  cgroup_number(folder, "memory.usage_in_bytes", 0);
    return limit > used ? limit - used : 1;
}

int system_cpu_quota(void)
{
    double quota = cgroup_tightest("cpu", cpu_limit, INT_MAX);
    return (int)quota + ((int)quota < quota);
}

size_t system_page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }
size_t system_memory_total(void) { return (size_t)sysconf(_SC_PHYS_PAGES) * system_page_size(); }

size_t system_memory_available(void)
{
    char text[SMALL_FILE];
    const char *line =
        strstr(system_read_file("/proc/meminfo", text, sizeof text), "MemAvailable:");
    size_t machine = line ? strtoull(strchr(line, ' '), NULL, 10) * KIB : 0;
    return (size_t)cgroup_tightest("memory", memory_headroom, (double)machine);
}

size_t system_memory_limit(void)
{
    return (size_t)cgroup_tightest("memory", memory_limit, (double)system_memory_total());
}

/* Returns the file's count of kills, or -1 if it has none. */
static long oom_kills_in(const char *folder, const char *name)
{
    char path[PATH_MAX + NAME_MAX], line[128];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    long kills = -1;
    while (file && fgets(line, sizeof line, file))
        if (!strncmp(line, "oom_kill ", strlen("oom_kill ")))
            kills = strtol(strchr(line, ' '), NULL, 10);
    if (file)
        fclose(file);
    return kills;
}

/* One more than the count, so that 0 means that this group keeps none. */
static double oom_kills_plus_one(const char *folder)
{
    long kills = oom_kills_in(folder, "memory.events");
    return (double)(kills < 0 ? oom_kills_in(folder, "memory.oom_control") : kills) + 1;
}

struct oom_kills system_oom_kills(void)
{
    return (struct oom_kills){(long)cgroup_search("memory", oom_kills_plus_one, 0, true) - 1,
                              oom_kills_in("/proc", "vmstat")};
}

uint64_t system_machine_id(void)
{
    char text[SMALL_FILE];
    system_read_file("/proc/sys/kernel/random/boot_id", text, sizeof text);
    struct stat network = {0};
    stat("/proc/thread-self/ns/net", &network);
    return hash_add(network.st_ino, text, strlen(text));
}

void system_random(void *out, size_t bytes)
{
    if (getentropy(out, bytes))
        error_fatal("getentropy", "%s", strerror(errno));
}
