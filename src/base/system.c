#include "base/system.h"

#include "base/cancel.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <unistd.h>

#define SMALL_FILE 4096

char *system_read_file(const char *path, char *text, size_t room)
{
    DEFER_CANCELLATION;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t bytes = file < 0 ? 0 : read(file, text, room - 1);
    text[bytes < 0 ? 0 : bytes] = '\0';
    if (file >= 0)
        close(file);
    return text;
}

/* It does without a stream, as it may run before the C library's constructors. */
bool system_read_field(const char *path, const char *name, char value[FIELD_MAX])
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    char chunk[SMALL_FILE];
    size_t length = strlen(name), column = 0, used = 0;
    bool matches = true, found = false;
    for (ssize_t bytes; !found && (bytes = read(file, chunk, sizeof chunk)) > 0;) {
        for (const char *at = chunk; !found && at < chunk + bytes; at++) {
            if (*at == '\n') {
                found = matches && column >= length;
                matches = true;
                column = 0;
            } else if (column < length) {
                matches &= *at == name[column++];
            } else if (matches && used < FIELD_MAX - 1) {
                value[used++] = *at;
            }
        }
    }
    value[used] = '\0';
    close(file);
    return found;
}

long system_read_number(const char *path, const char *name)
{
    char value[FIELD_MAX];
    return system_read_field(path, name, value) ? strtol(value, NULL, 10) : -1;
}

bool system_write(int descriptor, const void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t written = write(descriptor, (const char *)data + done, bytes - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){descriptor, POLLOUT, 0}, 1, -1);
        else if (errno != EINTR)
            return false;
    }
    return true;
}

bool system_lock_stream(FILE *stream, int64_t span)
{
    for (int64_t start = clock_now(), waited; ftrylockfile(stream); clock_sleep(waited / 16))
        if ((waited = clock_now() - start) > span)
            return false;
    return true;
}

bool system_executable(char path[PATH_MAX])
{
    return realpath("/proc/thread-self/exe", path) ||
           realpath((const char *)getauxval(AT_EXECFN), path);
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

/* sysconf() makes this call too, and does not notice when it fails. */
size_t system_memory_total(void)
{
    struct sysinfo machine;
    return sysinfo(&machine) ? 0 : machine.totalram * machine.mem_unit;
}

size_t system_memory_available(void)
{
    long kib = system_read_number("/proc/meminfo", "MemAvailable:");
    size_t machine = kib < 0 ? 0 : (size_t)kib * KIB;
    return (size_t)cgroup_tightest("memory", memory_headroom, (double)machine);
}

size_t system_memory_limit(void)
{
    return (size_t)cgroup_tightest("memory", memory_limit, (double)system_memory_total());
}

/* Returns the file's count of kills, or -1 if it has none. */
static long oom_kills_in(const char *folder, const char *name)
{
    char path[PATH_MAX + NAME_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return system_read_number(path, "oom_kill ");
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

/* Without a boot id, as under gVisor or without /proc, a machine is known by its name and by the
 * moment at which its /dev was filled. Two that have the same name differ in that. */
static uint64_t kernel_id(void)
{
    char text[FIELD_MAX];
    if (*system_read_file("/proc/sys/kernel/random/boot_id", text, sizeof text))
        return hash_add(0, text, strlen(text));
    struct utsname names = {0};
    struct stat device = {0};
    uname(&names);
    stat("/dev/null", &device);
    return hash_add(hash_add(0, names.nodename, strlen(names.nodename)), &device.st_ctim,
                    sizeof device.st_ctim);
}

/* Where gVisor has no namespaces, the file is one of /proc with a new number at each look. */
static uint64_t network_namespace_id(void)
{
    static const char path[] = "/proc/thread-self/ns/net";
    struct statfs file_system;
    struct stat file;
    bool is_made_up = !statfs(path, &file_system) && file_system.f_type == PROC_SUPER_MAGIC;
    return is_made_up || stat(path, &file) ? 0 : file.st_ino;
}

uint64_t system_machine_id(void)
{
    uint64_t parts[] = {kernel_id(), network_namespace_id()};
    return hash_add(0, parts, sizeof parts);
}

void system_random(void *out, size_t bytes)
{
    if (getentropy(out, bytes))
        error_fatal("init",
                    "cannot get random bytes for keys: %s; let the sandbox allow getrandom()",
                    strerror(errno));
}
