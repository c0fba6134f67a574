/* Linked round a program's init, replace and finalize. It fails if a thread, descriptor or shared
 * mapping of an instance outlives that instance. */
#include "check.h"

#include <dirent.h>
#include <shmemx.h>
#include <stdlib.h>
#include <string.h>

/* A line for each thread, descriptor and shared mapping. */
struct holdings {
    char text[1 << 16];
};

static struct holdings before_init;

static void holdings_add(struct holdings *holdings, const char *kind, const char *name)
{
    size_t used = strlen(holdings->text);
    CHECK(snprintf(holdings->text + used, sizeof holdings->text - used, "%s %s\n", kind, name) <
          (int)(sizeof holdings->text - used));
}

static void add_threads(struct holdings *holdings)
{
    DIR *folder = opendir("/proc/self/task");
    CHECK(folder);
    for (const struct dirent *entry; (entry = readdir(folder));)
        holdings_add(holdings, "thread", entry->d_name);
    closedir(folder);
}

/* The memory of the program's global variables belongs to the process. */
static int is_globals(const char *name) { return strstr(name, "isomem-globals") != NULL; }

static void add_descriptors(struct holdings *holdings)
{
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        char target[256] = "";
        if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) > 0 &&
            !is_globals(target))
            holdings_add(holdings, "descriptor", target);
    }
    closedir(folder);
}

static void add_mappings(struct holdings *holdings)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    for (char line[4096], access[8], inode[32]; fgets(line, sizeof line, maps);)
        if (sscanf(line, "%*s %7s %*s %*s %31s", access, inode) == 2 && access[3] == 's' &&
            !is_globals(line))
            holdings_add(holdings, "mapping of inode", inode);
    fclose(maps);
}

static void holdings_list(struct holdings *holdings)
{
    strcpy(holdings->text, "\n");
    add_threads(holdings);
    add_descriptors(holdings);
    add_mappings(holdings);
}

static int holdings_have(const struct holdings *holdings, const char *line)
{
    char whole[512];
    snprintf(whole, sizeof whole, "\n%s\n", line);
    return strstr(holdings->text, whole) != NULL;
}

/* Returns something new since init, or NULL. With `old`, it must be in that too, and have a name
 * that no other object can have. */
static const char *find_leftover(const struct holdings *old)
{
    static struct holdings now;
    holdings_list(&now);
    char *rest;
    for (char *line = strtok_r(now.text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        if (!holdings_have(&before_init, line) &&
            (!old ||
             (holdings_have(old, line) && !strstr(line, "anon_inode") && !strstr(line, "/memfd:"))))
            return line;
    return NULL;
}

/* A thread that has been joined stays in /proc for a moment. */
static void check_nothing_left(const struct holdings *old)
{
    const char *line;
    for (int tries = 0; (line = find_leftover(old)) && tries < 1000; tries++)
        usleep(1000);
    if (line)
        fprintf(stderr, "left behind: %s\n", line);
    CHECK(!line);
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names. */
int __real_shmemx_init_attr(const shmemx_init_attr_t *attr), __real_shmemx_instance_replace(void);
int __wrap_shmemx_init_attr(const shmemx_init_attr_t *attr), __wrap_shmemx_instance_replace(void);
void __real_shmem_finalize(void), __wrap_shmem_finalize(void);

int __wrap_shmemx_init_attr(const shmemx_init_attr_t *attr)
{
    holdings_list(&before_init);
    return __real_shmemx_init_attr(attr);
}

int __wrap_shmemx_instance_replace(void)
{
    static struct holdings old;
    holdings_list(&old);
    int status = __real_shmemx_instance_replace();
    check_nothing_left(&old);
    return status;
}

void __wrap_shmem_finalize(void)
{
    __real_shmem_finalize();
    check_nothing_left(NULL);
}
/* NOLINTEND(bugprone-reserved-identifier) */
